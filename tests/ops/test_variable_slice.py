"""Ops that change parts of variables and tensors, and updates that freezing left behind."""

import numpy as np
import pytest
import tensorflow as tf

from oracle.arrays import assert_same, sample
from oracle.cases import Case, Refused, table, tensorflow_session
from oracle.coverage import record_differentiated
from oracle.driver import Session
from oracle.scripts import Fails, compare_script, script, unshaped

raw, v1 = tf.raw_ops, tf.compat.v1
both_kinds = pytest.mark.parametrize("prefix", ["", "Resource"])


def variable_of(prefix, value):
    """The tensor that ops take for it, its initializer and its value."""
    variable = v1.Variable(value, use_resource=bool(prefix))
    return (
        variable.handle if prefix else variable._ref(),
        variable.initializer,
        tf.identity(variable),
    )


@both_kinds
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, np.int32, np.int64])
def test_scatter(prefix, dtype):
    def build():
        v, initializer, read = variable_of(prefix, sample(4, 3, 2, dtype=dtype))
        steps = [initializer]
        for seed, name in enumerate(["Mul", "Max", "Div", "Min"]):
            updates = sample(3, 3, 2, dtype=dtype, low=1, high=4, seed=seed)
            target = {"resource" if prefix else "ref": v}
            scatter = getattr(raw, f"{prefix}Scatter{name}")
            steps += [scatter(**target, indices=[3, 0, 3], updates=updates), read]
        for seed, name in enumerate(["Add", "Max", "Sub", "Min", "Update"]):
            updates = sample(2, 2, dtype=dtype, seed=seed)
            scatter = getattr(raw, f"{prefix}ScatterNd{name}")
            steps += [scatter(ref=v, indices=[[3, 0], [1, 2]], updates=updates), read]
        return steps

    compare_script(build)


@both_kinds
@pytest.mark.parametrize("dtype", [np.float32, bytes])
def test_slice_assignment(prefix, dtype):
    def build():
        v, initializer, read = variable_of(prefix, sample(4, 5, dtype=dtype))
        assign = getattr(raw, f"{prefix}StridedSliceAssign")
        part = sample(2, 2, dtype=dtype, seed=1)
        corner = {"ref": v, "begin": [3, 1], "end": [0, 5], "strides": [-2, 2]}
        return [
            initializer,
            assign(**corner, value=part),
            read,
            assign(ref=v, begin=[1], end=[2], strides=[1], value=part[0, 0], shrink_axis_mask=1),
            read,
            Fails(assign(**corner, value=unshaped(sample(3, dtype=dtype))), "does not broadcast"),
        ]

    compare_script(build)


@script
def test_indices_are_checked():
    v, initializer, read = variable_of("Resource", np.int32([[1, 2], [3, 4]]))
    outside = {"ref": v, "indices": [[2, 0], [0, 1]], "updates": [7, 8]}
    return [
        initializer,
        [raw.ResourceGatherNd(resource=v, indices=i, dtype=tf.int32) for i in ([[1, 0]], [1])],
        Fails(raw.ResourceGatherNd(resource=v, indices=[[0, 2]], dtype=tf.int32), "out of range"),
        Fails(raw.ResourceScatterDiv(resource=v, indices=[0], updates=0), "division by zero"),
        raw.ResourceScatterNdAdd(**outside, bad_indices_policy="IGNORE"),
        read,
        Fails(raw.ResourceScatterNdAdd(**outside), "out of range"),
    ]


def on_a_copy(op):
    """TensorFlow's op would change the constant that it is given."""
    return lambda x, i, v: getattr(raw, op)(x=raw.DeepCopy(x=x), i=i, v=v)


test_rows = table(
    [
        Case(
            op,
            sample(4, 3, dtype=t),
            [2, -1, 2, 5],
            sample(4, 3, dtype=t, seed=1),
            reference=on_a_copy(op),
        )
        for op in ["InplaceUpdate", "InplaceAdd", "InplaceSub"]
        for t in (np.float32, np.int64)
    ],
    Case("DeepCopy", sample(2, 3)),
    Refused("InplaceAdd", sample(4, 3), [1], sample(1, 2), match="shapes of the indexed rows"),
    Case(
        lambda a, b: tf.parallel_stack([tf.reshape(x, [2, 3]) for x in (a, b)]),
        sample(6),
        sample(6, seed=1),
    ),
)


@pytest.mark.parametrize("is_resource", [False, True])
def test_updates_in_a_frozen_graph_change_nothing(is_resource):
    x = sample(3, 2)
    with tf.Graph().as_default() as graph:
        mean = v1.Variable([1.0, 2.0], name="mean", use_resource=is_resource)
        before = x - mean
        with tf.control_dependencies([before]):
            updates = [v1.assign_sub(mean, [0.5, 0.5]).op, v1.assign_add(mean, [3.0, 3.0]).op]
        with tf.control_dependencies(updates):
            y = tf.nn.relu(before)
    with tensorflow_session(graph) as oracle:
        oracle.run(mean.initializer)
        expected = oracle.run(y)
    frozen = graph.as_graph_def()
    (node,) = (node for node in frozen.node if node.name == "mean")
    with tf.Graph().as_default():
        node.CopyFrom(tf.constant([1.0, 2.0], name="mean").op.node_def)
    session = Session(frozen)
    for _ in range(2):
        assert_same(session.run([y])[0], expected)


def batched(x, weights):
    @tf.function
    def layer(rows):
        return tf.tanh(rows @ weights)

    function = layer.get_concrete_function(tf.TensorSpec([None, 3]))
    return raw.BatchFunction(
        in_tensors=[x],
        captured_tensors=function.captured_inputs,
        f=function,
        num_batch_threads=1,
        max_batch_size=8,
        batch_timeout_micros=1,
        allowed_batch_sizes=[4, 8],
        Tout=[tf.float32],
    )


test_batch_function = table(Case(batched, sample(2, 3), sample(3, 4)))


def test_batch_function_has_the_gradient_of_its_function():
    with tf.Graph().as_default() as graph:
        x, weights = tf.constant(sample(2, 3)), tf.constant(sample(3, 4))
        (y,) = batched(x, weights)
        seed = tf.constant(sample(2, 4, seed=1))
        expected = tf.gradients(tf.tanh(x @ weights), [x, weights], seed)
    session = Session(graph)
    gradients = session.run(session.differentiate("vjp", [y], [x, weights], [seed]))
    with tensorflow_session(graph) as oracle:
        for got, want in zip(gradients, oracle.run(expected), strict=True):
            assert_same(got, want)
    record_differentiated([y], [x])
