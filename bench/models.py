"""Writes the benchmark models that have seeded random weights: models.py [MODEL...]

Each goes in a folder of its own under $TENON_BENCH_MODELS, or else build/bench/models.
"""

import shutil
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from freezing import erf_gelu, freeze, total_bytes
from keras import layers
from workload import TWINS, Array, Workload

INPUT = "x"
VOCABULARY_SIZE = 30_522


def image_classifier(application: Any, size: int = 224) -> Any:
    return application(input_shape=(size, size, 3), weights=None, classifier_activation=None)


def perceptron() -> Any:
    hidden = [layers.Dense(units, "relu") for units in (128, 128, 64)]
    return keras.Sequential([keras.Input((64,)), *hidden, layers.Dense(8, "softmax")])


def stacked_lstm() -> Any:
    stack = [layers.LSTM(128, return_sequences=True), layers.LSTM(128), layers.Dense(10)]
    return keras.Sequential([keras.Input((100, 64)), *stack])


def text_encoder(
    depth: int = 6, width: int = 384, heads: int = 12, length: int = 128, gelu: Any = erf_gelu
) -> Any:
    """Has MiniLM-L6's sizes, and GELU spelt with Erf as in BERT's graphs."""

    def add_and_normalize(state: Any, update: Any) -> Any:
        return layers.LayerNormalization()(state + update)

    tokens = keras.Input((length,), dtype="int32")
    state = layers.LayerNormalization()(layers.Embedding(VOCABULARY_SIZE, width)(tokens))
    for _ in range(depth):
        attention = layers.MultiHeadAttention(heads, width // heads)
        state = add_and_normalize(state, attention(state, state))
        hidden = layers.Dense(4 * width, gelu)(state)
        state = add_and_normalize(state, layers.Dense(width)(hidden))
    return keras.Model(tokens, layers.GlobalAveragePooling1D()(state))


def unet() -> Any:
    def convolve_twice(x: Any, width: int) -> Any:
        for _ in range(2):
            x = layers.Conv2D(width, 3, padding="same", activation="relu")(x)
        return x

    image = x = keras.Input((64, 64, 3))
    skips = []
    for width in (16, 32, 64):
        skips.append(convolve_twice(x, width))
        x = layers.MaxPooling2D()(skips[-1])
    x = convolve_twice(x, 128)
    for skip in reversed(skips):
        x = layers.Conv2DTranspose(skip.shape[-1], 2, strides=2)(x)
        x = convolve_twice(layers.Concatenate()([x, skip]), skip.shape[-1])
    return keras.Model(image, layers.Conv2D(2, 1)(x))


def stacked_gru() -> Any:
    stack = [layers.GRU(96, return_sequences=True), layers.GRU(96), layers.Dense(12)]
    return keras.Sequential([keras.Input((50, 40)), *stack])


def convnet_1d() -> Any:
    signal = x = keras.Input((1024, 8))
    for width, kernel in ((32, 9), (64, 5), (128, 5), (128, 3)):
        x = layers.BatchNormalization()(layers.Conv1D(width, kernel, padding="same")(x))
        x = layers.MaxPooling1D()(layers.ReLU()(x))
    return keras.Model(signal, layers.Dense(10)(layers.GlobalAveragePooling1D()(x)))


def mixed(policy: str, build: Callable[[], Any]) -> Any:
    """The network computes in a half type, and gives float32."""
    keras.config.set_dtype_policy(policy)
    network = build()
    keras.config.set_dtype_policy("float32")
    return keras.Model(network.input, keras.ops.cast(network.output, "float32"))


class AwareReLU(layers.ReLU):  # type: ignore[misc]
    """Rounds to 256 levels of a learnt range, as quantisation-aware training makes it."""

    def build(self, input_shape: Any) -> None:
        self.low = self.add_weight(shape=(), initializer="zeros")
        self.high = self.add_weight(shape=(), initializer=keras.initializers.Constant(6))

    def call(self, inputs: Any) -> Any:
        rectified = super().call(inputs)
        return tf.quantization.fake_quant_with_min_max_vars(rectified, self.low, self.high)


def quantization_aware(build: Callable[[], Any]) -> Any:
    def copy(layer: Any) -> Any:
        return (AwareReLU if isinstance(layer, layers.ReLU) else type(layer)).from_config(
            layer.get_config()
        )

    return keras.models.clone_model(build(), clone_function=copy)


RESNET = partial(image_classifier, keras.applications.ResNet50)
MOBILENET = partial(image_classifier, keras.applications.MobileNetV2)

ARCHITECTURES: dict[str, Callable[[], Any]] = {
    "resnet50": RESNET,
    "mobilenet_v2": MOBILENET,
    "efficientnet_b0": partial(image_classifier, keras.applications.EfficientNetB0),
    "transformer": text_encoder,
    "lstm": stacked_lstm,
    "mlp": perceptron,
    "mlp_batch": perceptron,
    "inception_v3": partial(image_classifier, keras.applications.InceptionV3, 139),
    "mobilenet_v3": partial(image_classifier, keras.applications.MobileNetV3Small),
    "unet": unet,
    "gru": stacked_gru,
    "convnet_1d": convnet_1d,
    "mobilenet_float16": partial(mixed, "mixed_float16", MOBILENET),
    "resnet_float16": partial(mixed, "mixed_float16", RESNET),
    "resnet_bfloat16": partial(mixed, "mixed_bfloat16", RESNET),
    "transformer_int8": text_encoder,
    "mobilenet_aware": partial(quantization_aware, MOBILENET),
}


def random_input(model: Any, batch_size: int) -> Array:
    [declared] = model.inputs
    shape = (batch_size, *declared.shape[1:])
    if declared.dtype == "int32":
        return np.random.randint(VOCABULARY_SIZE, size=shape, dtype=np.int32)
    return np.random.standard_normal(shape).astype(np.float32)


def imitate_training(model: Any) -> None:
    """Gives it biases that no runtime can drop, and statistics that keep values near 1 in size."""
    has_statistics = False
    for layer in model.layers:
        for offset in (w for w in layer.weights if w.name in {"beta", "bias"}):
            offset.assign(0.1 * np.random.standard_normal(offset.shape))
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum, has_statistics = 0.0, True
    if has_statistics:
        model(random_input(model, batch_size=4), training=True)


def generate(name: str) -> None:
    keras.utils.set_random_seed(1)
    model = ARCHITECTURES[name]()
    imitate_training(model)
    if name.endswith("_int8"):
        model.quantize("int8")
    signature = [tf.TensorSpec(model.inputs[0].shape, model.inputs[0].dtype, INPUT)]

    def trace(spec: Any) -> Any:
        return tf.function(lambda x: model(x, training=False)).get_concrete_function(spec)

    workload = Workload.named(name)
    shutil.rmtree(workload.folder, ignore_errors=True)
    model.export(str(workload.saved_model), input_signature=signature, verbose=False)
    predict = trace(*signature)
    graph = b"" if name in TWINS else freeze(predict)  # Only the peers need it.
    for workload in Workload.at_each_batch_size(name):
        value = random_input(model, workload.batch_size)
        if any(isinstance(layer, layers.RNN) for layer in model.layers):
            fixed = tf.TensorSpec(value.shape, value.dtype, INPUT)
            workload.fixed_loops.write_bytes(freeze(trace(fixed)))
        expected = predict(tf.constant(value)).numpy()
        workload.write(graph, {INPUT: value}, expected, total_bytes(model.weights))


if __name__ == "__main__":
    for wanted in sys.argv[1:] or ARCHITECTURES:
        print(f"Writing {wanted}", file=sys.stderr)
        generate(wanted)
