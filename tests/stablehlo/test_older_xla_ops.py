"""The ops that jax2tf wrote before there were modules, against TensorFlow's XLA."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.compiler.xla import xla_data_pb2 as messages

from oracle.coverage import compared_ops
from oracle.driver import Session
from oracle.jax_modules import assert_same

KERNEL = np.random.default_rng(0).standard_normal((3, 2, 4), "float32")
INDICES = np.array([[1], [7], [1], [3]], "int32")


def scalars(function, count=2):
    return tf.function(function, autograph=False).get_concrete_function(
        *[tf.TensorSpec([])] * count
    )


def convolution(x):
    axes = messages.ConvolutionDimensionNumbers(
        input_feature_dimension=2,
        input_spatial_dimensions=[1],
        kernel_input_feature_dimension=1,
        kernel_output_feature_dimension=2,
        kernel_spatial_dimensions=[0],
        output_feature_dimension=1,
        output_spatial_dimensions=[2],
    )
    return xla.conv(x, KERNEL, [2], [[1, 2]], [2], [1], axes, feature_group_count=2, use_v2=True)


def dot(x):
    axes = messages.DotDimensionNumbers(
        lhs_contracting_dimensions=[1],
        rhs_contracting_dimensions=[1],
        lhs_batch_dimensions=[0],
        rhs_batch_dimensions=[0],
    )
    return xla.dot_general(x, x + 1, axes, use_v2=True)


def gather(x):
    axes = messages.GatherDimensionNumbers(
        offset_dims=[1, 2], collapsed_slice_dims=[1], start_index_map=[1], index_vector_dim=1
    )
    return xla.gather(x, INDICES, axes, tf.stack([tf.shape(x)[0], 1, 3]))


def scatter(x):
    axes = messages.ScatterDimensionNumbers(
        update_window_dims=[0, 2],
        inserted_window_dims=[1],
        scatter_dims_to_operand_dims=[1],
        index_vector_dim=1,
    )
    return xla.scatter(x, INDICES, x[:, :4], scalars(lambda a, b: a + b), axes)


def window(x):
    body = scalars(lambda a, b: tf.maximum(a, b))
    return xla.reduce_window(
        x, -np.inf, body, [1, 3, 1], [1, 2, 1], padding=[[0, 0], [1, 1], [0, 0]]
    )


def reduction(x):
    body = scalars(lambda a, b, c, d: (a + c, tf.where(b < d, b, d)), 4)
    return xla.variadic_reduce((x, x), (tf.constant(0.0), tf.constant(9.0)), [0, 1], body)


CASES = {
    "XlaConvV2": convolution,
    "XlaDotV2": dot,
    "XlaGather": gather,
    "XlaScatter": scatter,
    "XlaPad": lambda x: xla.pad(x, 3.0, [1, -1, 0], [0, 2, -1], [0, 1, 2]),
    "XlaReduceWindow": window,
    "XlaVariadicReduceV2": reduction,
    "XlaVariadicSort": lambda x: xla.variadic_sort(
        [x, -x], 1, scalars(lambda a, b, c, d: a > b, 4), True
    ),
    "XlaSharding": lambda x: xla.sharding(x) * 2,
}


@pytest.mark.parametrize("op", CASES)
def test_against_xla(op):
    function = tf.function(CASES[op], autograph=False, jit_compile=True)
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder("float32", [None, 5, 4])
        fetches = tf.nest.flatten(function(x))
    graph_def = graph.as_graph_def()
    assert op in {node.op for body in graph_def.library.function for node in body.node_def}
    session = Session(graph_def)
    for size in 3, 1:
        value = np.random.default_rng(size).standard_normal((size, 5, 4), "float32")
        assert_same(
            session.run(fetches, {x: value}), [y.numpy() for y in tf.nest.flatten(function(value))]
        )
    compared_ops.add(op)
