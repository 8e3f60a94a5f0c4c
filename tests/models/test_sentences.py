"""The example that embeds raw sentences, with a small vocabulary and a stand-in for MiniLM."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from oracle import BUILD, sample
from oracle.recordings import open_recordings

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_encoder():
    module = tf.Module()
    module.table, module.positions = tf.Variable(sample(64, 8)), tf.Variable(sample(32, 8, seed=1))

    @tf.function(input_signature=[tf.TensorSpec([None, None], tf.int32)] * 2, autograph=False)
    def embed(input_ids, attention_mask):
        states = tf.gather(module.table, input_ids) * module.positions[: tf.shape(input_ids)[1]]
        return {"embeddings": tf.einsum("bt,btd->bd", tf.cast(attention_mask, tf.float32), states)}

    tf.saved_model.save(module, "encoder", embed.get_concrete_function())
    return embed


def test_the_example_embeds_as_tensorflow_does():
    with open_recordings("text") as archive:
        archive.extractall(members=[n for n in archive.namelist() if n.startswith("tokenizer/")])
        tokens = json.loads(archive.read("tokens.json"))
    embed = save_encoder()
    path = f"{BUILD}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(
        ROOT / "examples/sentences/embed.sh", check=True, env={**os.environ, "PATH": path}
    )
    expected = embed(**tokens)["embeddings"]
    np.testing.assert_allclose(np.load("embeddings.npy"), expected, rtol=1e-5, atol=1e-6)
