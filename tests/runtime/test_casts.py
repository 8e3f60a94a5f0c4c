"""Models that were saved in float16, bfloat16 or int8 take the fused path."""

import numpy as np
import pytest
import tensorflow as tf

from oracle import Session, assert_same, sample
from oracle.fusion import CONVOLUTION, PRODUCT, build, expect, weight

each_half = pytest.mark.parametrize("half", [tf.float16, tf.bfloat16])


def steps_of(function, *inputs):
    graph, feeds, fetches = build(function, inputs, declared=True)
    session = Session(graph)
    [got], [wanted] = session.run(fetches, feeds), expect(function, inputs, declared=True)
    assert_same(got, wanted)
    return session.steps


@each_half
def test_only_the_ends_of_a_half_network_are_cast(half):
    def network(x):
        x = tf.cast(x, half)
        x = tf.nn.conv2d(x, tf.cast(weight(3, 3, 32, 32) / 16, half), 1, "SAME")
        x = tf.nn.relu(tf.nn.bias_add(x, tf.cast(weight(32), half)))
        x = tf.reshape(tf.transpose(x, [0, 2, 1, 3]), [-1, 5 * 6 * 32])
        return x @ tf.cast(weight(5 * 6 * 32, 20) / 32, half)

    steps = steps_of(network, sample(2, 5, 6, 32))
    assert steps == ["Cast", "Cast", CONVOLUTION, "Transpose", "Reshape", PRODUCT, "Cast"]


@each_half
def test_rounding_that_follows_no_half_product_is_kept(half):
    def rounded(x):
        large = tf.constant(4096, half)
        return tf.cast(tf.cast(x @ tf.eye(3), half) + large - large, tf.float32)

    graph, feeds, fetches = build(rounded, [np.float32([[0.5, 1, 64]])], declared=True)
    assert Session(graph).run(fetches, feeds)[0].tolist() == [[0, 0, 64]]


@pytest.mark.parametrize("dtype", [tf.float32, tf.int32])
def test_products_of_int8_are_exact(dtype):
    integers = np.random.default_rng(0).integers(-128, 128, (70, 40), np.int8)

    def product(x):
        sums = tf.matmul(x, tf.constant(integers), output_type=tf.int32)
        return tf.cast(tf.reshape(sums, [-1, 3, 4, 10]), dtype)

    x = np.random.default_rng(1).integers(-128, 128, (2, 3, 70), np.int8)
    graph, feeds, fetches = build(product, [x], declared=True)
    session = Session(graph)
    [got] = session.run(fetches, feeds)
    np.testing.assert_array_equal(got.reshape(2, 3, 40), x.astype(np.int32) @ integers)
    assert (PRODUCT in session.steps) == (dtype == tf.float32)
