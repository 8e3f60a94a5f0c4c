"""Derivatives of whole graphs: how they nest, and what they cost."""

import numpy as np
import pytest
import tensorflow as tf

from oracle import Session, TenonError, assert_same, doubles
from oracle.cases import tensorflow_session


class Network:
    """A loss of the weights `w`, for a batch of unknown size."""

    def __init__(self):
        self.graph, self.feeds = tf.Graph(), {}
        with self.graph.as_default():
            x = self.fed(doubles(5, 3), [None, 3])
            self.w, self.direction = (self.fed(doubles(3, 4, seed=i), [3, 4]) for i in range(2))
            self.one = tf.constant(1.0, tf.float64)
            hidden = tf.tanh(tf.nn.bias_add(x @ self.w, doubles(4))) * 0.5
            self.loss = tf.reduce_mean(tf.nn.softmax(hidden) * tf.sigmoid(hidden))

    def fed(self, value, shape):
        tensor = tf.compat.v1.placeholder(value.dtype, shape)
        self.feeds[tensor] = value
        return tensor

    def in_tensorflow(self, order):
        with self.graph.as_default():
            result = tf.gradients(self.loss, self.w)
            for _ in range(order - 1):
                result = tf.gradients(result, self.w, self.direction)
        with tensorflow_session(self.graph) as session:
            return session.run(result[0], self.feeds)


@pytest.mark.parametrize("modes", ["vjp", "jvp", "vjp vjp", "jvp vjp", "vjp jvp", "jvp jvp"])
def test_higher_orders_in_any_mix_of_modes(modes):
    network = Network()
    session = Session(network.graph)
    result = session.differentiate("vjp", [network.loss], [network.w], [network.one])
    for mode in modes.split():
        result = session.differentiate(mode, result, [network.w], [network.direction])
    expected = network.in_tensorflow(1 + len(modes.split()))
    assert_same(session.run(result, network.feeds)[0], expected, 1e-9)


def test_a_hessian_vector_product_from_reverse_over_forward_mode():
    network = Network()
    session = Session(network.graph)
    slope = session.differentiate("jvp", [network.loss], [network.w], [network.direction])
    product = session.differentiate("vjp", slope, [network.w], [network.one])
    assert_same(session.run(product, network.feeds)[0], network.in_tensorflow(2), 1e-9)


def test_a_layer_of_unknown_batch_size_costs_no_work_on_shapes():
    with tf.Graph().as_default() as graph:
        shapes = [[None, 3], [3, 4], [4], [None, 4]]
        x, w, bias, seed = inputs = [tf.compat.v1.placeholder(tf.float64, s) for s in shapes]
        y = tf.nn.relu(tf.nn.bias_add(x @ w, bias)) * 2
    session = Session(graph, fuse=False)
    gradients = session.differentiate("vjp", [y], [w, bias], [seed])
    values = [doubles(*(size or 5 for size in shape)) for shape in shapes]
    session.run(gradients, dict(zip(inputs, values, strict=True)))
    forward, backward = ["MatMul", "BiasAdd", "Relu"], ["Mul", "ReluGrad", "MatMul", "BiasAddGrad"]
    assert sorted(session.steps) == sorted(forward + backward)


@pytest.mark.parametrize(
    "function",
    [lambda x: tf.raw_ops.IgammaGradA(a=x, x=x), lambda x: tf.abs(tf.cast(x, tf.complex128))],
)
def test_a_missing_derivative_is_an_error(function):
    with tf.Graph().as_default() as graph:
        x = tf.constant(np.ones(2))
        y = function(x)
    with pytest.raises(TenonError, match="no gradient"):
        Session(graph).differentiate("vjp", [y], [x], [x])


def test_a_variable_that_a_function_names_itself_is_an_error_not_a_zero():
    def read():
        handle = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[], shared_name="w")
        return tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32)

    with tf.Graph().as_default() as graph:
        outside, inside, seed = read(), tf.function(read, autograph=False)(), tf.constant(1.0)
    with pytest.raises(TenonError, match="names a variable inside a function"):
        Session(graph).differentiate("vjp", [inside], [outside], [seed])
