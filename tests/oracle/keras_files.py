"""Small Keras files, and ways to alter them."""

import json
import zipfile

import h5py
import keras
import numpy as np
from keras import layers

X = np.random.default_rng(0).standard_normal((2, 4), np.float32)


def small_model():
    steps = [layers.Dense(5, "tanh", name="hidden"), layers.BatchNormalization(name="norm")]
    return keras.Sequential([keras.Input((4,), name="x"), *steps, layers.Dense(2, name="head")])


def edit_config(path, change):
    """Lets `change` alter the list of layers in a .keras file."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    config = json.loads(members["config.json"])
    change(config["config"]["layers"])
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"config.json": json.dumps(config)}).items():
            archive.writestr(name, content)


def write_keras_2(path, name, config, x, weights=(), version="2.2.0", backend="tensorflow"):
    """A Sequential of one layer that takes `x`, as the Keras of that time wrote it."""
    config = {"name": "layer", "batch_input_shape": [None, *x.shape[1:]], **config}
    model = {"class_name": "Sequential", "config": [{"class_name": name, "config": config}]}
    with h5py.File(path, "w") as file:
        file.attrs.update(model_config=json.dumps(model), keras_version=version, backend=backend)
        group = file.create_group("model_weights/layer")
        group.parent.attrs["layer_names"] = np.array([b"layer"])
        group.attrs["weight_names"] = np.array([f"w{i}" for i in range(len(weights))], "S")
        for i, weight in enumerate(weights):
            group[f"w{i}"] = np.array(weight, np.float32)
