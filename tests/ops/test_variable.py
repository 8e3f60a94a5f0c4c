import numpy as np
import pytest
import tensorflow as tf

from oracle.arrays import COMPLEX, FLOATING, assert_same, sample
from oracle.cases import Case, Refused, table, tensorflow_session
from oracle.coverage import record_differentiated
from oracle.driver import Session, TenonError
from oracle.scripts import Fails, compare_script, script, unshaped

raw = tf.raw_ops
DTYPES = [*FLOATING, *COMPLEX, np.int8, np.uint8, np.int32, np.int64]


def handle(shape, dtype=tf.float32):
    return raw.VarHandleOp(dtype=dtype, shape=shape, shared_name="v")


@pytest.mark.parametrize("dtype", DTYPES)
def test_resource_arithmetic(dtype):
    def build():
        v = handle([5, 7], dtype)
        value, change = sample(5, 7, dtype=dtype), sample(5, 7, dtype=dtype, seed=1)
        rows = {"resource": v, "indices": np.array([[4, 0], [4, 1]])}
        updates = sample(2, 2, 7, dtype=dtype)
        writes = [
            raw.AssignVariableOp(resource=v, value=value),
            raw.AssignAddVariableOp(resource=v, value=change),
            raw.AssignSubVariableOp(resource=v, value=value),
            raw.ResourceScatterAdd(**rows, updates=updates),
            raw.ResourceScatterSub(**rows, updates=sample(dtype=dtype)),
            raw.ResourceScatterUpdate(**rows, updates=updates),
        ]
        read = raw.ReadVariableOp(resource=v, dtype=dtype)
        return [step for write in writes for step in (write, read)]

    compare_script(build)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int64, np.complex64])
def test_reference_arithmetic(dtype):
    def build():
        v = raw.VariableV2(shape=[5, 7], dtype=dtype)
        value, updates = sample(5, 7, dtype=dtype), sample(3, 7, dtype=dtype)
        return [
            raw.Assign(ref=v, value=value),
            raw.AssignAdd(ref=v, value=value),
            raw.AssignSub(
                ref=raw.AssignAdd(ref=v, value=value), value=sample(5, 7, dtype=dtype, seed=1)
            ),
            raw.ScatterAdd(ref=v, indices=[1, 1, 3], updates=updates),
            raw.ScatterSub(ref=v, indices=[0, 4, 0], updates=updates),
            raw.ScatterUpdate(ref=v, indices=[2, 1, 0], updates=updates),
            v,
        ]

    compare_script(build)


@script
def test_life_of_a_resource():
    v = handle(None, tf.string)
    is_set, read = (
        raw.VarIsInitializedOp(resource=v),
        raw.ReadVariableOp(resource=v, dtype=tf.string),
    )
    shapes = [raw.VariableShape(input=v, out_type=t) for t in (tf.int32, tf.int64)]
    return [
        is_set,
        Fails(read, "'v' has no value"),
        Fails(shapes[0], "'v' has no value"),
        raw.AssignVariableOp(resource=v, value=["a", "b"]),
        [is_set, read, shapes],
        raw.AssignVariableOp(resource=v, value=sample(3, 2, dtype=bytes)),
        raw.ResourceScatterUpdate(resource=v, indices=[2], updates="z"),
        [read, shapes],
        Fails(raw.AssignVariableOp(resource=v, value=["a"], validate_shape=True), r"shape \[3,2\]"),
        raw.DisableCopyOnRead(resource=v),
        raw.DestroyResourceOp(resource=v),
        is_set,
        Fails(raw.DestroyResourceOp(resource=v, ignore_lookup_error=False), "no value"),
    ]


@script
def test_life_of_a_reference():
    v = raw.VariableV2(shape=[2], dtype=tf.float32, name="v")
    old = raw.Variable(shape=[], dtype=tf.bool)
    is_set = raw.IsVariableInitialized(ref=v)
    return [
        is_set,
        Fails(raw.AssignAdd(ref=v, value=[1.0, 2.0]), "'v' has no value"),
        Fails(raw.Assign(ref=v, value=unshaped([1.0])), r"'v' has the shape \[2\]"),
        raw.Assign(ref=v, value=[1.0, 2.0]),
        is_set,
        Fails(raw.AssignAdd(ref=v, value=unshaped([1.0])), r"'v' has the shape \[2\]"),
        raw.Assign(ref=v, value=unshaped([1.0, 2.0, 3.0]), validate_shape=False),
        raw.Assign(ref=old, value=[True, False], validate_shape=False),
    ]


@script
def test_a_read_keeps_its_value():
    v = handle([3])
    before = raw.ReadVariableOp(resource=v, dtype=tf.float32)
    with tf.control_dependencies([before]):
        add = raw.AssignAddVariableOp(resource=v, value=before)
    with tf.control_dependencies([add]):
        after = raw.ReadVariableOp(resource=v, dtype=tf.float32)
    assign = raw.AssignVariableOp(resource=v, value=[1.0, 2.0, 3.0])
    return [assign, [before, after], [before, after], assign, before]


@script
def test_counters():
    v, r = handle([], tf.int64), raw.VariableV2(shape=[], dtype=tf.int32)
    counts = [raw.ResourceCountUpTo(resource=v, limit=2, T=tf.int64), raw.CountUpTo(ref=r, limit=2)]
    start = [raw.AssignVariableOp(resource=v, value=np.int64(0)), raw.Assign(ref=r, value=0)]
    return [start, counts, counts, *[Fails(count, "limit of 2") for count in counts]]


def test_another_dtype_is_refused():
    with tf.Graph().as_default() as graph:
        v = handle([])
        assign = raw.AssignVariableOp(resource=v, value=1.0)
        other = raw.AssignVariableOp(resource=unshaped(v), value=1)
    session = Session(graph)
    session.run(targets=[assign])
    with pytest.raises(TenonError, match="holds float32, not int32"):
        session.run(targets=[other])


def on_variable(op):
    def run(value, *inputs, **attrs):
        v = handle(None, value.dtype)
        with tf.control_dependencies([raw.AssignVariableOp(resource=v, value=value)]):
            return op(v, value.dtype, *inputs, **attrs)

    run.__name__ = op.__name__
    return run


@on_variable
def gather(v, dtype, indices, batch_dims=0):
    return raw.ResourceGather(resource=v, indices=indices, dtype=dtype, batch_dims=batch_dims)


@on_variable
def scatter(v, _, indices, updates):
    return raw.ResourceScatterAdd(resource=v, indices=indices, updates=updates)


test_rows = table(
    [Case(gather, sample(5, 3, dtype=t), [[4, 0], [1, 1]]) for t in (np.float32, np.int8, bytes)],
    Case(gather, sample(5), np.int64(3)),
    Case(gather, sample(5, 3), np.zeros([0, 2], np.int32)),
    Case(gather, sample(2, 5, 3), [[4, 0, 2], [1, 1, 3]], batch_dims=1),
    Refused(gather, sample(5, 3), [5], match="5"),
    Refused(gather, sample(5, 3), [-1], match="-1"),
    Refused(gather, sample(), [0], match="rank"),
    Refused(scatter, sample(5, 3), [5], sample(1, 3), match="index 5 is outside"),
    Refused(scatter, sample(5, 3), [-1], sample(1, 3), match="index -1 is outside"),
    Refused(scatter, sample(5, 3), [1], sample(2, 2, 2), match=r"shape \[1,3\]"),
)


def read(variable):
    if variable.dtype == tf.resource:
        return raw.ReadVariableOp(resource=variable, dtype=tf.float64)
    return tf.identity(variable)


def gather(variable, indices, **attrs):
    return raw.ResourceGather(resource=variable, indices=indices, dtype=tf.float64, **attrs)


def in_one_branch(variable, is_taken):
    """Reads the variable only if the branch is taken."""
    switch = raw.Switch if variable.dtype == tf.resource else raw.RefSwitch
    branch = switch(data=variable, pred=is_taken)[1]
    other = raw.Switch(data=np.ones((4, 3)), pred=is_taken)[0]
    return raw.Merge(inputs=[other, read(branch) * read(branch)])[0]


def through_references(variable):
    branches = raw.RefSwitch(data=raw.RefIdentity(input=variable), pred=True)
    return raw.RefMerge(inputs=list(branches))[0]


# How a variable is used, and the same in terms of its value.
USES = {
    "read twice": (lambda v: read(v) * read(v), lambda x: x * x),
    "taken branch": (lambda v: in_one_branch(v, True), lambda x: x * x),
    "other branch": (lambda v: in_one_branch(v, False), lambda x: x * 0 + 1),
}
RESOURCE_USES = {
    "gather": (lambda v: gather(v, [[3, 0], [3, 3]]), lambda x: tf.gather(x, [[3, 0], [3, 3]])),
    "gather of slices": (
        lambda v: raw.ResourceGatherNd(resource=v, indices=[[3, 1], [3, 1]], dtype=tf.float64),
        lambda x: tf.gather_nd(x, [[3, 1], [3, 1]]),
    ),
    "batched gather": (
        lambda v: gather(v, [[2, 2], [0, 1], [1, 2], [0, 0]], batch_dims=1),
        lambda x: tf.gather(x, [[2, 2], [0, 1], [1, 2], [0, 0]], batch_dims=1),
    ),
}
REFERENCE_USES = {"passed on": (through_references, lambda x: x)}


@pytest.mark.parametrize("shape", [[4, 3], None])
@pytest.mark.parametrize(
    ("is_resource", "use"),
    [(True, use) for use in USES | RESOURCE_USES] + [(False, use) for use in USES | REFERENCE_USES],
)
def test_derivatives(is_resource, use, shape):
    value, tangent = (sample(4, 3, dtype=np.float64, seed=n) for n in range(2))
    of_variable, of_value = (USES | RESOURCE_USES | REFERENCE_USES)[use]
    with tf.Graph().as_default() as oracle:
        x = tf.constant(value)
        first = tf.convert_to_tensor(tf.gradients(tf.sin(of_value(x)), x)[0])
        second = tf.convert_to_tensor(tf.gradients(first, x, tf.constant(tangent))[0])
    with tensorflow_session(oracle) as session:
        expected = session.run([first, second])

    with tf.Graph().as_default() as graph:
        if is_resource:
            variable = handle(shape, tf.float64)
            initializer = raw.AssignVariableOp(resource=variable, value=value)
            x = read(variable)
        else:
            x = variable = raw.VariableV2(shape=shape, dtype=tf.float64)
            initializer = raw.Assign(ref=variable, value=value).op
        y = tf.sin(of_variable(variable))
        ones, seed = tf.ones_like(y), tf.constant(tangent)
    session = Session(graph)
    first = session.differentiate("vjp", [y], [x], [ones])
    second = session.differentiate("vjp", first, [x], [seed])
    session.run(targets=[initializer])
    for got, want in zip(session.run(first + second), expected, strict=True):
        assert_same(got, want)
    record_differentiated([y], [variable])


@script
def test_a_first_value_need_not_have_the_declared_shape():
    v = handle([1, 1], tf.float32)
    value = tf.compat.v1.placeholder_with_default(sample(2, 2), None)
    return [
        raw.AssignVariableOp(resource=v, value=value, validate_shape=True),
        raw.ReadVariableOp(resource=v, dtype=tf.float32),
    ]
