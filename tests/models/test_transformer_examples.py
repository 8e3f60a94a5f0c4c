"""The examples that train and fine-tune transformers, with TensorFlow as the judge."""

import fcntl
import os
import runpy
import subprocess
import sys
import time
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tenon
from oracle import BUILD
from oracle.records import example, write_records

ROOT = Path(__file__).parents[2]
TEXT = ROOT / "docs/architecture.md"
STEPS = 30


def weights(folder):
    reader = tf.train.load_checkpoint(str(folder / "state"))
    names = sorted(name for name in reader.get_variable_to_shape_map() if name[0] != "_")
    return {name: reader.get_tensor(name) for name in names}


def in_python(folder, stops=False):
    code = "import runpy, sys, tenon\nsave = tenon.save_checkpoint\n"
    code += "tenon.save_checkpoint = lambda *a, **k: sys.exit(save(*a, **k))\n" * stops
    code += f"runpy.run_path({str(ROOT / 'examples/char_transformer.py')!r}, run_name='__main__')"
    command = [sys.executable, "-c", code, TEXT, folder, "--steps", str(STEPS)]
    settings = os.environ | {"PYTHONPATH": str(BUILD / "python")}
    return subprocess.run(command, env=settings, capture_output=True, text=True, check=True).stderr


def in_cpp(folder, stops=False):
    command = [BUILD / "examples/char_transformer", TEXT, folder, str(STEPS)]
    if not stops:
        return subprocess.run(command, capture_output=True, text=True, check=True).stderr
    # This pipe has room for the progress of about 24 steps, so the program waits there.
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096) - 1500))
    with open(reader), open(writer), subprocess.Popen(command, stderr=writer) as process:
        while not (folder / "state.index").exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()


@pytest.mark.parametrize("run", [in_python, in_cpp])
def test_the_character_model_resumes_exactly_and_runs_in_tensorflow(run, tmp_path):
    whole, stopped = tmp_path / "whole", tmp_path / "stopped"
    assert f"{STEPS}/{STEPS}" in run(whole)
    run(stopped, stops=True)
    assert weights(stopped)["done"] == 20
    run(stopped)
    np.testing.assert_equal(weights(stopped), weights(whole))

    windows = np.fromfile(TEXT, np.uint8)[: 8 * 65].reshape(8, 65).astype(np.int32)
    loaded = tf.saved_model.load(stopped / "model")
    logits = loaded.signatures["serving_default"](text=tf.constant(windows[:, :-1]))["logits"]
    np.testing.assert_allclose(
        tenon.load(whole / "model")(windows[:, :-1])["logits"], logits, atol=1e-4
    )
    # Guessing bytes evenly would give 5.5.
    assert np.mean(tf.nn.sparse_softmax_cross_entropy_with_logits(windows[:, 1:], logits)) < 3.2


def test_an_encoder_is_fine_tuned_from_records(tmp_path):
    keras.utils.set_random_seed(0)
    ids, mask = (
        keras.Input([None], dtype="int32", name=n) for n in ("input_ids", "attention_mask")
    )
    inner = [
        keras.layers.Embedding(20, 16),
        keras.layers.Dense(16),
        keras.layers.LayerNormalization(),
    ]
    tokens = keras.Sequential(inner, name="encoder")(ids)
    pooled = keras.ops.sum(tokens * keras.ops.cast(mask, "float32")[:, :, None], 1)
    keras.Model([ids, mask], pooled).export(str(tmp_path / "encoder"), verbose=False)

    rng = np.random.default_rng(0)
    sentences = [rng.integers(1, 10, rng.integers(2, 7)) + 10 * (i % 2) for i in range(256)]
    records = [example(input_ids=ids, label=i % 2) for i, ids in enumerate(sentences)]
    paths = [write_records(tmp_path / f"{i}", records[i::2], "GZIP" * i) for i in range(2)]
    fine_tune = runpy.run_path(ROOT / "examples/fine_tune_encoder.py")["fine_tune"]
    fine_tune(tmp_path / "encoder", paths, tmp_path / "tuned", "encoder", 2, 25)

    loaded = tf.saved_model.load(tmp_path / "tuned")
    batch = keras.utils.pad_sequences(sentences, padding="post")
    given = {"input_ids": tf.constant(batch), "attention_mask": tf.constant(np.int32(batch != 0))}
    probabilities = loaded.signatures["serving_default"](**given)["probabilities"]
    assert np.mean(np.argmax(probabilities, 1) == np.arange(256) % 2) > 0.95
    table = next(w for w in loaded.variables if w.shape == (20, 16))
    assert np.abs(table - inner[0].embeddings).max() > 1e-4
