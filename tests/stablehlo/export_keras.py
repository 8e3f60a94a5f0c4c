"""Exports Keras models on the JAX back end into a folder, each with inputs and JAX's results.

Keras chooses its back end once, so this runs in a process of its own.
"""

import os
import sys
from pathlib import Path

os.environ["KERAS_BACKEND"] = "jax"

import jax
import keras
import numpy as np
from keras import layers

IMAGES = {"input_shape": (32, 32, 3), "weights": None, "classifier_activation": None, "classes": 9}


def unet():
    image = keras.Input((16, 16, 3))
    skip = layers.Conv2D(8, 3, padding="same", activation="gelu")(image)
    x = layers.SeparableConv2D(16, 3, padding="same")(layers.AveragePooling2D(2)(skip))
    x = layers.Conv2DTranspose(8, 3, 2, "same")(layers.GroupNormalization(4)(x))
    x = layers.UpSampling2D(interpolation="bilinear")(layers.Concatenate()([x, skip]))
    return keras.Model(image, layers.Conv2D(2, 1, activation="softmax")(x))


def stack(shape, *sequence):
    return keras.Sequential([keras.Input(shape), *sequence])


ARCHITECTURES = {
    "resnet50": lambda: keras.applications.ResNet50(**IMAGES),
    "mobilenet_v2": lambda: keras.applications.MobileNetV2(**IMAGES),
    "unet": unet,
    "lstm": lambda: stack((9, 5), layers.LSTM(8, return_sequences=True), layers.LSTM(6)),
    "gru": lambda: stack((9, 5), layers.Bidirectional(layers.GRU(8)), layers.Dense(3)),
    "convnet_1d": lambda: stack(
        (32, 4),
        layers.Conv1D(8, 3, padding="causal", dilation_rate=2),
        layers.BatchNormalization(),
        layers.ReLU(),
        layers.MaxPooling1D(),
        layers.Flatten(),
        layers.Dense(3),
    ),
}


def write(name, folder):
    random = np.random.default_rng(0)
    keras.utils.set_random_seed(0)
    model = ARCHITECTURES[name]()
    for weight in model.weights:
        if weight.name in {"bias", "beta", "moving_mean"}:
            weight.assign(random.normal(0, 0.1, weight.shape).astype("float32"))
        if weight.name == "moving_variance":
            weight.assign(random.uniform(0.3, 1, weight.shape).astype("float32"))
    # The gradient of a deep model takes JAX long to export.
    options = {"jax2tf_kwargs": {"with_gradient": False}} if len(model.layers) > 100 else {}
    model.export(folder / name, verbose=False, **options)
    x = random.standard_normal((3, *model.inputs[0].shape[1:]), "float32")
    y, _ = jax.jit(model.stateless_call)(
        [w.value for w in model.trainable_variables],
        [w.value for w in model.non_trainable_variables],
        x,
    )
    np.savez(folder / f"{name}.npz", x=x, y=y)


if __name__ == "__main__":
    for wanted in sys.argv[2:] or ARCHITECTURES:
        write(wanted, Path(sys.argv[1]))
