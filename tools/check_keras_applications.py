#!/usr/bin/env python3
"""Compares a model of each family of keras.applications with Keras: from its .keras file in Tenon,
and in TensorFlow once `tenon convert` has made a SavedModel of it."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import keras
import numpy as np
import tensorflow as tf

TENON = Path(__file__).resolve().parents[1] / "build/tenon"
FAMILIES = """ConvNeXtTiny DenseNet121 EfficientNetB0 EfficientNetV2B0 InceptionResNetV2 InceptionV3
MobileNet MobileNetV2 MobileNetV3Small MobileNetV3Large NASNetMobile ResNet50 ResNet50V2 VGG16 VGG19
Xception"""
# Either gives a last layer of at least 3 by 3 pixels. Statistics of fewer values have variances
# near zero, which magnify rounding errors.
SIDE, INCEPTION_SIDE = 96, 171
# Of the largest result. Rounding errors add up over hundreds of layers.
TOLERANCE = 1e-3


def make_model(name: str, images: Any) -> Any:
    """Has random weights, and statistics that keep every layer's values near 1 in size."""
    build = getattr(keras.applications, name)
    model = build(weights=None, input_shape=images.shape[1:], include_top=False)
    for weight in model.weights:
        if weight.name in {"beta", "bias", "gamma"} or "layer_scale" in weight.path:
            weight.assign(weight + 0.1 * np.random.standard_normal(weight.shape))
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(images, training=True)
    return model


def errors_of(name: str, folder: Path) -> list[float]:
    keras.utils.set_random_seed(0)
    side = INCEPTION_SIDE if name.startswith("Inception") else SIDE
    images = np.random.uniform(0, 255, (4, side, side, 3)).astype(np.float32)
    model = make_model(name, images)
    wanted = model(images, training=False).numpy()
    file, inputs, result = folder / "model.keras", folder / "images.npy", folder / "result.npy"
    model.save(file)
    np.save(inputs, images)
    subprocess.run(
        [TENON, "run", file, "-i", inputs, "--save", result], check=True, capture_output=True
    )
    subprocess.run(
        [TENON, "convert", file, "--to", folder / "converted"], check=True, capture_output=True
    )
    converted = tf.saved_model.load(str(folder / "converted"))
    [exported] = converted.signatures["serving_default"](tf.constant(images)).values()
    return [
        np.abs(got - wanted).max() / np.abs(wanted).max() for got in (np.load(result), exported)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=FAMILIES.split())
    failed = []
    for name in parser.parse_args().names:
        with tempfile.TemporaryDirectory() as folder:
            errors = errors_of(name, Path(folder))
        print(f"{name:<18} Tenon {errors[0]:.1e}, converted {errors[1]:.1e}", flush=True)
        if not all(error <= TOLERANCE for error in errors):
            failed.append(name)
        keras.backend.clear_session()
    if failed:
        sys.exit(f"These differ from Keras: {', '.join(failed)}")


if __name__ == "__main__":
    main()
