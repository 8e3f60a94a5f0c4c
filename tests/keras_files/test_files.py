"""The forms of Keras models, what they meant when saved, and what can be done with them."""

import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import tenon
from oracle import BUILD
from oracle import command as cli
from oracle.keras_files import X, edit_config, small_model, write_keras_2

DEMO = Path(__file__).parents[2] / "examples/demo"


def assert_close(got, wanted):
    np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-6)


def only_output(path, x, **options):
    model = tenon.load(path, **options)
    [key] = model.signatures["serving_default"].inputs
    [output] = model(**{key: x}).values()
    return output


def test_each_form_of_one_model():
    model = small_model()
    model.save("model.keras")
    model.save("model.h5")
    model.save_weights("model.weights.h5")
    Path("model.json").write_text(model.to_json())
    zipfile.ZipFile("model.keras").extractall("unpacked")
    Path("folder").mkdir()
    Path("folder/renamed.bin").write_bytes(Path("model.h5").read_bytes())
    for path in ["model.keras", "model.h5", "unpacked", "folder", "folder/renamed.bin"]:
        assert_close(tenon.load(path)(x=X)["head"], model(X))
    for weights in ["model.weights.h5", "model.h5", "model.keras"]:
        assert_close(tenon.load("model.json", checkpoint=weights)(x=X)["head"], model(X))


def test_the_demo_is_the_frozen_graphs_model():
    image = np.load(DEMO / "digit.npy")
    frozen = tenon.load(DEMO / "digits.pb")(image=image)["probabilities"]
    assert_close(tenon.load(DEMO / "digits.keras")(image=image)["classifier"], frozen)


def test_compressed_and_big_endian_arrays():
    model = small_model()
    model.save("model.h5")
    with h5py.File("model.h5", "r+") as file:
        for name, options in {"hidden": {"compression": "gzip"}, "head": {"dtype": ">f8"}}.items():
            group = file["model_weights"][name]
            for path in group.attrs["weight_names"]:
                group.create_dataset(path, data=group.pop(path)[:], **options)
    assert_close(tenon.load("model.h5")(x=X)["head"], model(X))


def test_low_precision():
    steps = [layers.Dense(256, "relu"), layers.Dense(256, "relu"), layers.Dense(8)]
    model = keras.Sequential([keras.Input((4,)), *steps])
    model.save("model.keras")
    error = np.abs(only_output("model.keras", X, precision="int8") - model(X)).max()
    assert 1e-6 < error / np.abs(model(X)).max() < 0.05


def test_the_commands():
    model = small_model()
    model.save("model.keras")
    np.save("x.npy", X)
    description = cli.tenon("inspect", "model.keras")
    assert "Keras" in description and "hidden/kernel" in description
    cli.tenon("draw", "model.keras", "--to", "model.dot")
    assert "hidden" in Path("model.dot").read_text()
    hidden = cli.results("model.keras", "-i", "x.npy", "-o", "hidden")["hidden"]
    assert_close(hidden, model.get_layer("hidden")(X))
    cli.tenon("convert", "model.keras", "--to", "frozen.pb", "--freeze")
    assert_close(*cli.results("frozen.pb", "-i", "x.npy").values(), model(X))
    cli.tenon("merge", "concat", "model.keras", "model.keras", "--to", "merged/")
    assert len(tf.saved_model.load("merged").signatures["serving_default"].structured_outputs) == 2


def test_tables_and_loops_are_converted_and_pickled():
    words = layers.TextVectorization(vocabulary=["cat", "mat"])
    steps = [words, layers.Embedding(4, 3, mask_zero=True), layers.LSTM(2, name="y")]
    model = keras.Sequential([keras.Input((), dtype="string", name="x"), *steps])
    model.save("model.keras")
    texts = ["A cat!", "cat on mat"]
    wanted = model(tf.constant(texts))
    cli.tenon("convert", "model.keras", "--to", "converted/")
    converted = tf.saved_model.load("converted")
    assert_close(converted.signatures["serving_default"](x=tf.constant(texts))["y"], wanted)
    assert_close(pickle.loads(pickle.dumps(tenon.load("model.keras")))(x=texts)["y"], wanted)


def test_frozen_layers_stay_frozen():
    model = small_model()
    model.get_layer("hidden").trainable = False
    model.save("model.keras")
    loaded = tenon.load("model.keras")
    step = tenon.optimizers.SGD(0.1).minimize(tenon.square(loaded.graph["head"]).mean())
    loaded.session.run([], {"x": X}, targets=[step])
    with tf.GradientTape() as tape:
        total = tf.reduce_mean(tf.square(model(X)))
    weights = model.trainable_weights
    keras.optimizers.SGD(0.1).apply(tape.gradient(total, weights), weights)
    assert_close(loaded(x=X)["head"], model(X))


@pytest.mark.parametrize("ending", ["keras", "h5"])
def test_a_stateful_layer_keeps_its_state(ending):
    first = keras.Input(batch_shape=(2, 1, 4), name="x")
    model = keras.Sequential([first, layers.LSTM(3, stateful=True, name="y")])
    model.save(f"model.{ending}")
    loaded = tenon.load(f"model.{ending}")
    for _ in range(3):
        assert_close(loaded(x=X[:, None])["y"], model(X[:, None]))


def test_hard_sigmoid_means_what_it_meant():
    x = np.array([[1.0]], np.float32)
    for version, wanted in {"2.2.4": 0.7, "2.15.0": 0.7, "3.0.0": 2 / 3}.items():
        write_keras_2("model.h5", "Activation", {"activation": "hard_sigmoid"}, x, version=version)
        assert_close(only_output("model.h5", x), [[wanted]])


def test_a_mask_passes_a_recurrent_layer_until_keras_3_16():
    steps = [layers.Masking(), layers.LSTM(3, return_sequences=True), layers.LSTM(2)]
    model = keras.Sequential([keras.Input((None, 4)), *steps])
    model.save("model.h5")
    padded = np.pad(X[None], ((0, 0), (0, 3), (0, 0)))
    assert_close(only_output("model.h5", padded), model(padded))
    with h5py.File("model.h5", "r+") as file:
        file.attrs["keras_version"] = "3.9.2"
    assert_close(only_output("model.h5", padded), model(X[None]))


def test_the_layout_of_keras_2_13():
    """It has another name for the list of layers, and counts each one with weights twice."""
    model = small_model()
    model.save("model.keras")
    zipfile.ZipFile("model.keras").extractall("unpacked")
    Path("unpacked/metadata.json").write_text('{"keras_version": "2.13.1"}')
    with h5py.File("unpacked/model.weights.h5", "r+") as file:
        for name in list(file["layers"]):
            old_name = "_layer_checkpoint_dependencies\\" + name.replace("_1", "_2")
            file.move(f"layers/{name}", old_name)
    assert_close(only_output("unpacked", X), model(X))


def test_theano_flips_its_filters():
    x = np.array([[[1.0], [10.0]]], np.float32)
    config = {"filters": 1, "kernel_size": [2], "use_bias": False}
    for backend, wanted in {"tensorflow": 21, "theano": 12}.items():
        write_keras_2("model.h5", "Conv1D", config, x, [[[[1.0]], [[2.0]]]], backend=backend)
        assert only_output("model.h5", x).item() == wanted


# tf-keras's own conversion writes weights as cuDNN's layers did.
TO_CUDNN = """import pickle, sys
from tf_keras.src.saving.legacy.hdf5_format import _convert_rnn_weights as convert
given = pickle.load(sys.stdin.buffer).items()
pickle.dump([convert(type(f"CuDNN{kind}", (), {})(), w) for kind, w in given], sys.stdout.buffer)
"""


def test_cudnn_weights():
    x = np.random.default_rng(0).standard_normal((2, 5, 4), np.float32)
    models = {kind: getattr(layers, kind)(3, bias_initializer="normal") for kind in ("LSTM", "GRU")}
    wanted = {kind: layer(x) for kind, layer in models.items()}
    given = pickle.dumps({kind: layer.get_weights() for kind, layer in models.items()})
    converted = pickle.loads(subprocess.check_output([sys.executable, "-c", TO_CUDNN], input=given))
    plain = {"units": 3, "recurrent_activation": "sigmoid", "reset_after": True}
    for kind, weights in zip(models, converted, strict=True):
        for name, config in {f"CuDNN{kind}": {"units": 3}, kind: plain}.items():
            write_keras_2("model.h5", name, config, x, weights)
            assert_close(only_output("model.h5", x), wanted[kind])


def test_an_op_of_early_tensorflow_2():
    attributes = {"T": {"type": "DT_FLOAT"}, "Tidx": {"type": "DT_INT32"}, "keep_dims": {"b": True}}
    config = {"node_def": {"op": "Mean", "attr": attributes}, "constants": {"1": [1]}}
    write_keras_2("model.h5", "TensorFlowOpLayer", config, X, version="2.3.0-tf")
    assert_close(only_output("model.h5", X), X.mean(1, keepdims=True))


def test_numbers_that_json_lacks():
    model = keras.Sequential([keras.Input((4,)), layers.ReLU(max_value=1.0)])
    model.save("model.keras")
    edit_config("model.keras", lambda entries: entries[1]["config"].update(max_value=np.inf))
    assert_close(only_output("model.keras", X), np.maximum(X, 0))


@pytest.mark.parametrize("order", ["h5py, tenon", "tenon, h5py"])
def test_beside_h5py(order):
    small_model().save("model.h5")
    code = f"""import {order}
file = h5py.File("model.h5")
assert tenon.load("model.h5")(x=[[1, 2, 3, 4]])["head"].shape == (1, 2)
assert "model_weights" in file
"""
    environment = os.environ | {"PYTHONPATH": str(BUILD / "python")}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_libtensorflow_has_no_reader_of_keras_files():
    library = (BUILD / "compat/libtensorflow.so.2").read_bytes()
    assert [
        word for word in (b"H5Fopen", b"json.exception", b"inbound_nodes") if word in library
    ] == []
