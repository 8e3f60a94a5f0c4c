"""Saves the models of keras_cases.py with their results: keras_writer.py VERSION FOLDER [NUMBER...]

This is a program of its own since a process can hold only one Keras. Case N gives N.keras, N.h5 and
N.pickle, which has the inputs by name and the outputs in order, or else Keras's error.
"""

import importlib
import os
import pickle
import sys
import traceback
import warnings
from pathlib import Path

import numpy as np
from keras_cases import CASES

VERSION = int(sys.argv[1])
os.environ["TF_USE_LEGACY_KERAS"] = str(int(VERSION == 2))
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
tf = importlib.import_module("tensorflow")
keras = importlib.import_module("keras" if VERSION == 3 else "tf_keras")

BATCH = 3
WORDS = ["the", "cat", "sat", "on", "a", "mat", "café"]
TEXTS = ["The cat, the mat!", "a  café on a\tmat; a cat sat", "Sat."]
FILTER = np.sin(np.arange(24, dtype="float32")).reshape(2, 4, 3)
DTYPES = {"ids": "int32", "words": "string", "text": "string"}


def sample(spec, random):
    shape = (BATCH, *map(abs, spec.shape))
    if spec.kind == "ids":
        return random.integers(0, 5, shape, np.int32)
    if spec.kind == "words":
        return random.choice(WORDS, shape).astype(object)
    if spec.kind == "text":
        return np.array(TEXTS, object).reshape(shape)
    values = random.standard_normal(shape, np.float32)
    if spec.kind == "gaps":
        values[random.random(shape[:2]) < 0.3] = 0
        values[0, 0] = values[1, -1] = 0
    return values


def call(item, inputs):
    if isinstance(item, tuple):
        return tf.nest.flatten([call(part, inputs) for part in item])
    flow = inputs if len(inputs) > 1 else inputs[0]
    if isinstance(item, keras.layers.Layer):
        return item(flow)
    if not isinstance(item, list) or not isinstance(item[0], keras.layers.Layer):
        return item
    for layer in item:
        flow = layer(flow)
    return flow


def frozen(layer):
    layer.trainable = False
    return layer


def quantized(layer, mode, **options):
    """Marks a layer, which is quantised once it has its weights."""
    layer.quantize_later = lambda: layer.quantize(mode, **options)
    return layer


def model_of(layers, like):
    x = keras.Input(like.shape[1:])
    return keras.Model(x, call(layers, [x]))


def build(case, values):
    inputs = [
        keras.Input(
            [size if size > 0 else None for size in spec.shape],
            dtype=DTYPES.get(spec.kind, "float32"),
            name=name,
        )
        for name, spec in zip(values, case.inputs, strict=True)
    ]

    def adapted(layer, x):
        layer.adapt(tf.constant(values["x"][:2]))
        return layer(x)

    losses = []

    def penalized(output, loss):
        losses.append(tf.reduce_mean(loss))
        return output

    names = vars(keras) | vars(keras.layers) | dict(zip(values, inputs, strict=True))
    names |= {"tf": tf, "np": np, "adapted": adapted, "frozen": frozen, "model_of": model_of}
    names |= {"quantized": quantized, "FILTER": FILTER, "penalized": penalized}
    names["applications"] = keras.applications
    outputs = tf.nest.flatten(call(eval(f"({case.code},)", names), inputs))
    model = keras.Model(inputs if len(inputs) > 1 else inputs[0], outputs)
    for loss in losses:
        model.add_loss(loss)
        model.add_metric(loss, name="penalty")
    return model


def write(case, stem):
    random = np.random.default_rng(0)
    values = {name: sample(spec, random) for name, spec in zip("xyz", case.inputs, strict=False)}
    model = build(case, values)
    for weight in model.weights:
        if "float" in str(getattr(weight, "dtype", "")) and None not in tuple(weight.shape):
            drawn = random.normal(0, 0.5, tuple(weight.shape))
            weight.assign(abs(drawn) + 0.1 if "variance" in weight.name else drawn)
    for layer in model.layers:
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()
        if hasattr(layer, "quantize_later"):
            layer.quantize_later()
            if layer.quantization_mode == "float8":
                layer.inputs_scale.assign(0.004)  # So that some inputs are clipped.
                layer.kernel_scale.assign(0.3)
    for ending in case.formats:
        model.save(f"{stem}.{ending}")
    tensors = [tf.constant(value) for value in values.values()]
    outputs = tf.nest.flatten(model(tensors if len(tensors) > 1 else tensors[0], training=False))
    layers = [output._keras_history[0].name for output in model.outputs]
    return values, layers, [output.numpy() for output in outputs]


def main(folder, numbers):
    warnings.simplefilter("ignore")
    for number in numbers or range(len(CASES)):
        if VERSION in CASES[number].versions:
            try:
                result = write(CASES[number], folder / str(number))
            except Exception:
                result = traceback.format_exc()
            (folder / f"{number}.pickle").write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    main(Path(sys.argv[2]), list(map(int, sys.argv[3:])))
