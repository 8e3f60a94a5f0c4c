"""Whole Keras models with random weights, exported as SavedModels and run by `tenon run`."""

from functools import partial

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import applications, layers

from oracle import assert_same
from oracle.command import results

BATCH_SIZES = (1, 3)
WORDS = ["the", "cat", "sat", "on", "a", "mat", "café", "dog"]
TOKEN_COUNT = 20

# Rounding errors add up over as many as a hundred layers.
TOLERANCE = 1e-3


def application(build, side=32, **options):
    return build(input_shape=(side, side, 3), weights=None, include_top=False, **options)


def stack(shape, *steps, dtype="float32"):
    return keras.Sequential([keras.Input(shape, dtype=dtype), *steps])


def u_net():
    image = x = keras.Input((16, 16, 3))
    skipped = []
    for filters in (8, 16):
        x = layers.Conv2D(filters, 3, padding="same", use_bias=False)(x)
        skipped.append(layers.ReLU()(layers.BatchNormalization()(x)))
        x = layers.MaxPooling2D()(skipped[-1])
    for kernel, skip in zip((2, 3), reversed(skipped), strict=True):
        x = layers.Conv2DTranspose(8, kernel, strides=2, padding="same")(x)
        x = layers.Conv2D(8, 3, padding="same", activation="elu")(layers.concatenate([x, skip]))
    return keras.Model(image, layers.Conv2D(3, 1, activation="softmax")(x))


def conv1d():
    return stack(
        (40, 5),
        layers.Conv1D(12, 3, padding="causal", dilation_rate=2, activation="relu"),
        layers.MaxPooling1D(),
        layers.SeparableConv1D(9, 5, strides=2, padding="same"),
        layers.BatchNormalization(),
        layers.Conv1DTranspose(6, 3, strides=2, activation="selu"),
        layers.AveragePooling1D(3, padding="same"),
        layers.GlobalMaxPooling1D(),
    )


def conv3d():
    return stack(
        (6, 10, 8, 2),
        layers.Conv3D(6, 3, padding="same", activation="relu"),
        layers.BatchNormalization(),
        layers.MaxPooling3D(),
        layers.Conv3DTranspose(4, 2, strides=2),
        layers.AveragePooling3D(2),
        layers.Flatten(),
        layers.Dense(5),
    )


def masked_bidirectional_gru():
    return stack(
        (9,),
        layers.Embedding(TOKEN_COUNT, 8, mask_zero=True),
        layers.Bidirectional(layers.GRU(10, return_sequences=True)),
        layers.Bidirectional(layers.GRU(6)),
        dtype="int32",
    )


def recurrent_mix():
    return stack(
        (5, 6, 6, 2),
        layers.ConvLSTM2D(3, 3, return_sequences=True),
        layers.TimeDistributed(layers.Flatten()),
        layers.LSTM(8, return_sequences=True, go_backwards=True),
        layers.SimpleRNN(4),
    )


def causal_attention():
    tokens = keras.Input((9,), dtype="int32")
    x = layers.LayerNormalization()(layers.Embedding(TOKEN_COUNT, 16, mask_zero=True)(tokens))
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 4)(x, x, use_causal_mask=True))
    x = x + layers.Dense(16)(layers.Dense(32, "gelu")(x))
    return keras.Model(tokens, layers.Dense(TOKEN_COUNT)(x))


def text_classifier():
    return stack(
        (),
        layers.TextVectorization(vocabulary=WORDS, output_sequence_length=6),
        layers.Embedding(len(WORDS) + 2, 8, mask_zero=True),
        layers.GlobalAveragePooling1D(),
        layers.Dense(3),
        dtype="string",
    )


def autoencoder():
    return stack(
        (20, 18, 3),
        layers.Resizing(16, 16),
        layers.Conv2D(8, 3, strides=2, padding="same"),
        layers.GroupNormalization(2),
        layers.PReLU(keras.initializers.RandomUniform(0, 0.5)),
        layers.Conv2D(8, 3, groups=2, padding="same", activation="mish"),
        layers.UpSampling2D(interpolation="bilinear"),
        layers.Cropping2D(1),
        layers.UpSampling2D(),
        layers.Conv2D(3, 3, dilation_rate=2, activation="sigmoid"),
    )


ARCHITECTURES = {
    # Two layers to a block have every kind of connection that DenseNet-121 has.
    "densenet": partial(
        application,
        partial(keras.src.applications.densenet.DenseNet, [2, 2, 2, 2]),
    ),
    "inception_v3": partial(application, applications.InceptionV3, side=75),
    "xception": partial(application, applications.Xception, side=71),
    "convnext": partial(application, applications.ConvNeXtTiny),
    "mobilenet_v1": partial(application, applications.MobileNet, alpha=0.25),
    "mobilenet_v3": partial(application, applications.MobileNetV3Small),
    "resnet50_v2": partial(application, applications.ResNet50V2),
    "vgg16": partial(application, applications.VGG16),
    **{
        build.__name__: build
        for build in (
            u_net,
            conv1d,
            conv3d,
            masked_bidirectional_gru,
            recurrent_mix,
            causal_attention,
            text_classifier,
            autoencoder,
        )
    },
}


def random_input(model, batch_size, rng):
    [declared] = model.inputs
    shape = (batch_size, *declared.shape[1:])
    if declared.dtype == "string":
        words = [*WORDS, "The", "MAT!", "unheard-of"]
        return np.array([" ".join(rng.choice(words, n)) for n in rng.integers(2, 9, batch_size)])
    if declared.dtype == "int32":
        is_padding = np.arange(shape[1]) >= rng.integers(2, shape[1], (batch_size, 1))
        return np.where(is_padding, 0, rng.integers(1, TOKEN_COUNT, shape)).astype(np.int32)
    scales_pixels = isinstance(model.layers[1], layers.Rescaling) or "convnext" in model.name
    return (rng.uniform(0, 255, shape) if scales_pixels else rng.normal(size=shape)).astype("f4")


def make_sensitive(model, rng):
    """Fresh weights let a signal die out, or keep a branch out of the result. These do not."""
    for weight in model.weights:
        if weight.name == "bias":
            weight.assign(rng.normal(0, 0.02, weight.shape))
        elif weight.name == "beta":
            # Around zero, each normalisation and ReLU would magnify the rounding errors before it.
            weight.assign(rng.uniform(0, 1, weight.shape))
        elif weight.name == "gamma" or "layer_scale" in weight.path:
            weight.assign(rng.uniform(0.5, 1, weight.shape))
        elif weight.name == "kernel" and model.name == "vgg16":
            weight.assign(1.5 * weight)
    normalizers = [x for x in model.layers if isinstance(x, layers.BatchNormalization)]
    if normalizers:
        for layer in normalizers:
            layer.momentum = 0.0  # The statistics become those of the next batch.
        model(random_input(model, 16, rng), training=True)


@pytest.mark.filterwarnings("ignore:.*with a mask attached")  # The last step ends the mask.
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_matches_tensorflow(name, tmp_path):
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    model = ARCHITECTURES[name]()
    make_sensitive(model, rng)
    model.export(tmp_path / "model", verbose=False)

    for size in BATCH_SIZES:
        value = random_input(model, size, rng)
        expected = model(tf.constant(value), training=False).numpy()
        np.save(tmp_path / f"input_{size}.npy", value)
        np.save(tmp_path / f"expected_{size}.npy", expected)
    assert expected.std(axis=0).mean() > 0.02 * np.abs(expected).mean(), "the input hardly matters"

    for size in BATCH_SIZES:
        [got] = results(tmp_path / "model", "-i", tmp_path / f"input_{size}.npy").values()
        assert_same(got, np.load(tmp_path / f"expected_{size}.npy"), TOLERANCE, f"batch of {size}")
