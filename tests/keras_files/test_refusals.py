"""Keras files that cannot run, that would reach outside themselves, or that are damaged."""

import json
import random
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
from keras import layers

import tenon
from oracle.command import refusal
from oracle.keras_files import X, edit_config, small_model, write_keras_2


class Doubler(layers.Layer):
    def call(self, x):
        return 2 * x


class Dense(layers.Dense):
    """Has a built-in layer's name."""


class Subclassed(keras.Model):
    def call(self, x):
        return x


def triple(x):
    return 3 * x


def test_all_obstacles_are_listed_at_once():
    inner = keras.Sequential([Doubler(name="twice"), Dense(2, name="own")], name="inner")
    steps = [layers.Lambda(lambda x: x, name="code"), inner, layers.Dense(2, triple, name="last")]
    keras.Sequential([keras.Input((4,)), *steps]).save("model.keras")
    edit_config("model.keras", lambda entries: entries[-1]["config"].update(mystery=False))
    message = refusal("inspect", "model.keras")
    for words in [
        "a Lambda layer, which is Python code, in 'code'",
        "class 'Doubler', in 'inner/twice'",
        "class 'Dense', in 'inner/own'",
        "custom activation",
        "unknown option 'mystery' of Dense, in 'last'",
        "model.export",
    ]:
        assert words in message


def test_a_subclassed_model():
    model = Subclassed()
    model(X)
    model.save("model.keras")
    assert "'Subclassed' is a subclassed model" in refusal("inspect", "model.keras")


def test_keras_1():
    write_keras_2("model.h5", "Dense", {"output_dim": 2}, X, version="1.2.2")
    assert "Keras 1" in refusal("inspect", "model.h5")


def test_half_of_a_model():
    model = small_model()
    model.save_weights("model.weights.h5")
    Path("model.json").write_text(model.to_json())
    assert "no architecture" in refusal("inspect", "model.weights.h5")
    assert "--checkpoint" in refusal("run", "model.json", "-i", "[[1,2,3,4]]")


@pytest.mark.parametrize("ending", ["keras", "h5"])
def test_another_models_weights(ending):
    small_model().save("model.keras")
    steps = [layers.Dense(6), layers.BatchNormalization(), layers.Dense(2)]
    keras.Sequential([keras.Input((4,)), *steps]).save(f"other.{ending}")
    message = refusal("inspect", "model.keras", "--checkpoint", f"other.{ending}")
    assert "'hidden' needs a kernel of the shape [4,5]" in message


def test_weights_of_four_bits():
    model = small_model()
    model.quantize("int4")
    model.save("model.keras")
    assert "the quantisation 'int4" in refusal("inspect", "model.keras")


def test_an_op_with_effects():
    config = {"node_def": {"op": "WriteFile"}}
    write_keras_2("model.h5", "TensorFlowOpLayer", config, X, version="2.3.0-tf")
    assert "'WriteFile'" in refusal("inspect", "model.h5")


def functional(name, entries, output):
    first = {"class_name": "InputLayer", "config": {"name": "x", "batch_input_shape": [None, 1]}}
    ends = {"input_layers": [["x", 0, 0]], "output_layers": [output]}
    return {"class_name": "Model", "config": {"name": name, "layers": [first, *entries], **ends}}


def test_a_layer_that_reads_itself():
    entry = {"class_name": "ReLU", "config": {"name": "a"}, "inbound_nodes": [[["a", 0, 0, {}]]]}
    Path("model.json").write_text(json.dumps(functional("m", [entry], ["a", 0, 0])))
    assert "reads its own output" in refusal("inspect", "model.json")


def test_models_that_call_each_other_without_end():
    model = functional("m", [], ["x", 0, 0])
    for _ in range(20):
        calls = [[["x", 0, 0, {}]]] * 8
        model = functional("m", [model | {"inbound_nodes": calls}], ["m", 1, 0])
    Path("model.json").write_text(json.dumps(model))
    assert "graph_nodes" in refusal("inspect", "model.json")
    Path("model.json").write_text('{"class_name":' + "[" * 100_000)
    assert "nesting" in refusal("inspect", "model.json")


def virtual(group):
    layout = h5py.VirtualLayout((4,), "f")
    layout[:] = h5py.VirtualSource("other.h5", "data", (4,))
    group.create_virtual_dataset("w", layout)


OUTSIDE = {
    "external link": lambda group: group.update(w=h5py.ExternalLink("other.h5", "data")),
    "soft link": lambda group: group.update(w=h5py.SoftLink("/elsewhere")),
    "external storage": lambda group: group.create_dataset("w", (4,), "f", external="other.bin"),
    "virtual data set": virtual,
    "filter plug-in": lambda group: group.create_dataset("w", data=X, compression="lzf"),
    "claims more data": lambda group: group.create_dataset("w", (2**20, 2**20), "f", chunks=True),
    "form a loop": lambda group: group.update(w=group),
}


@pytest.mark.parametrize("cause", OUTSIDE)
def test_hdf5_that_leads_elsewhere(cause):
    small_model().save("model.h5")
    with h5py.File("model.h5", "r+") as file:
        OUTSIDE[cause](file["model_weights"])
    assert cause in refusal("inspect", "model.h5")


@pytest.mark.parametrize("ending", ["keras", "h5"])
def test_damage_is_an_error_and_prints_nothing(ending, capfd):
    model = small_model()
    model.save(f"model.{ending}")
    whole = Path(f"model.{ending}").read_bytes()
    capfd.readouterr()
    chance = random.Random(0)
    for trial in range(100):
        damaged = bytearray(whole[: chance.randrange(len(whole))] if trial % 10 == 0 else whole)
        for _ in range(10):
            damaged[chance.randrange(len(damaged))] ^= 1 << chance.randrange(8)
        Path("damaged").write_bytes(damaged)
        try:
            outputs = tenon.load("damaged")(x=X)
        except tenon.Error:
            continue
        # Only a zip archive has checksums.
        if ending == "keras":
            np.testing.assert_allclose(outputs["head"], model(X), 1e-5)
    assert capfd.readouterr() == ("", "")
