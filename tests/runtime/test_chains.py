"""Layers that run together, a band of rows at a time where their results are large."""

import random

import numpy as np
import pytest
import tensorflow as tf

from oracle import Session, TenonError, assert_same, sample
from oracle.fusion import CHAIN, CONVOLUTION, build, check, expect, weight


def dense(x, width):
    return tf.nn.bias_add(x @ (weight(x.shape[-1], width) / x.shape[-1] ** 0.5), weight(width))


def conv(x, width, taps=1, stride=1, padding="SAME", dilation=1):
    kernel = weight(taps, taps, x.shape[-1], width) / (taps * x.shape[-1] ** 0.5)
    return tf.nn.conv2d(x, kernel, stride, padding, dilations=dilation) + weight(width)


def depthwise(x, taps=3, stride=1, padding="SAME"):
    kernel = weight(taps, taps, x.shape[-1], 1) / taps
    return tf.nn.depthwise_conv2d(x, kernel, [1, stride, stride, 1], padding) + weight(x.shape[-1])


def perceptron(x):
    return dense(tf.tanh(dense(tf.nn.relu(dense(x, 70)), 100)), 20)


@pytest.mark.parametrize("rows", [0, 1, 7, 3001])
def test_dense_layers(rows):
    check(perceptron, sample(rows, 20), declared=True, steps=[CHAIN])


@pytest.mark.parametrize("shortcut", [(3001, 20), (20,)], ids=str)
def test_residual(shortcut):
    def block(x, z):
        return tf.nn.gelu(perceptron(x) + z)

    check(block, sample(3001, 20), sample(*shortcut), declared=True, steps=[CHAIN])


@pytest.mark.parametrize(("taps", "stride"), [(3, 1), (3, 2), (5, 1), (5, 2), (1, 2)])
@pytest.mark.parametrize("image", [(1, 57, 50), (2, 40, 43)], ids=str)
def test_inverted_residual(taps, stride, image):
    def block(x):
        y = conv(tf.nn.silu(depthwise(tf.nn.relu6(conv(x, 72)), taps, stride)), 12)
        return y + x if stride == 1 else y

    check(block, sample(*image, 12), declared=True, steps=[CHAIN])


@pytest.mark.parametrize("ends", [(-3.0, 5.0), (0.0, 0.0)], ids=str)
@pytest.mark.parametrize("shortcut", [(3001, 20), (20,)], ids=str)
def test_layers_that_were_trained_for_quantisation(ends, shortcut):
    """Whole numbers make the sums exact, so that none falls on the other side of a step."""

    def whole(*shape):
        return np.round(2 * sample(*shape))

    def block(x, z):
        y = tf.nn.relu(x @ whole(20, 70) + whole(70))
        y = tf.quantization.fake_quant_with_min_max_vars(y, 0, 7.5, num_bits=4)
        y = tf.abs(y @ whole(70, 20) + z) / 16
        return tf.quantization.fake_quant_with_min_max_vars(y, *ends, narrow_range=True)

    check(block, whole(3001, 20), whole(*shortcut), declared=True, steps=[CHAIN])


@pytest.mark.parametrize("shortcut", [False, True])
def test_layers_of_one_channel(shortcut):
    def block(x):
        y = conv(tf.nn.relu(conv(x, 1, 5)), 1, 3)
        return y + tf.tanh(x) if shortcut else y

    check(block, sample(2, 300, 260, 1), declared=True)
    check(lambda x: conv(x, 1, 3) + tf.tanh(x), sample(2, 5, 40, 1), declared=True)


@pytest.mark.parametrize("seed", range(12))
def test_random_layers(seed):
    def layers(x):
        rng = random.Random(seed)
        for _ in range(rng.randint(2, 4)):
            taps, stride = rng.randint(1, 4), rng.choice([1, 1, 1, 2, 3])
            margins = [[0, 0], [rng.randint(0, 4), rng.randint(0, 4)], [1, 0], [0, 0]]
            padding = rng.choice(["SAME", "VALID", margins])
            if rng.random() < 0.5:
                x = depthwise(x, taps, stride, padding)
            else:
                x = conv(x, rng.choice([15, 24]), taps, stride, padding, 2 if stride == 1 else 1)
            x = tf.tanh(x)
        return x

    assert CHAIN in check(layers, sample(1 + seed % 2, 130, 90, 11), declared=True)


def test_layers_with_many_weights_stay_apart():
    check(
        lambda x: conv(conv(x, 300), 300),
        sample(1, 9, 9, 8),
        declared=True,
        steps=[CONVOLUTION] * 2,
    )


def test_a_layer_that_suits_winograd_stays_apart():
    check(
        lambda x: conv(conv(x, 32, 3), 8),
        sample(1, 30, 30, 32),
        declared=True,
        steps=[CONVOLUTION] * 2,
    )


def test_batch_sizes_may_alternate():
    graph, feeds, fetches = build(perceptron, [sample(1, 20)], declared=True)
    session = Session(graph)
    for rows in (1, 2000, 1, 5, 2000):
        x = sample(rows, 20)
        [got] = session.run(fetches, dict.fromkeys(feeds, x))
        assert_same(got, expect(perceptron, [x], declared=True)[0])


def test_an_error_names_the_layer():
    def block(x):
        return tf.matmul(x, weight(5, 4), name="culprit") @ weight(4, 3)

    graph, feeds, fetches = build(block, [sample(2, 6)])
    with pytest.raises(TenonError, match=r"'culprit'.*inner dimensions"):
        Session(graph).run(fetches, feeds)
