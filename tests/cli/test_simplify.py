"""`tenon convert --optimize`: each rule fires, holds back, and changes no result."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from oracle import Session, sample
from oracle.command import tenon
from oracle.graph_files import read_graph, run_in_tensorflow

v1 = tf.compat.v1
raw = tf.raw_ops

SPECIAL = np.float32([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 2.5, -0.75])


def special(shape, seed=0):
    return np.random.default_rng(seed).choice(SPECIAL, shape).astype(np.float32)


def assert_identical(got, want, tolerance):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if tolerance:
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)
        return
    np.testing.assert_array_equal(got, want)
    if got.dtype.kind == "f":
        np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(want[want == 0]))


def optimized(graph, outputs, *words):
    Path("in.pb").write_bytes(graph.as_graph_def().SerializeToString())
    tenon("convert", "in.pb", "--to", "out.pb", "--optimize", *(f"-o{o}" for o in outputs), *words)
    return read_graph("out.pb")


def check(graph, outputs, *feed_sets, tolerance=0):
    """The optimised graph, once it has given the results of `graph` in TensorFlow and in Tenon."""
    result = optimized(graph, outputs)
    names = {f"{node.name}:0" for node in result.node}
    runners = (run_in_tensorflow, lambda g, *request: Session(g, fuse=False).run(*request))
    for feeds in feed_sets:
        kept = {name: value for name, value in feeds.items() if name in names}
        for run in runners:
            wanted = run(graph.as_graph_def(), outputs, feeds)
            for got, want in zip(run(result, outputs, kept), wanted, strict=True):
                assert_identical(np.asarray(got), np.asarray(want), tolerance)
    return result


def work(graph_def):
    """The ops that compute something."""
    idle = {"Const", "Placeholder"}
    return Counter(node.op for node in graph_def.node if node.op not in idle)


def rule(name, build, ops, *, value=None, declared=None, tolerance=0):
    """`build(x)` leaves `ops`, where x is declared with any first dimension."""
    value = special((4, 3)) if value is None else value
    declared = [None, *value.shape[1:]] if declared is None else declared
    return pytest.param(build, Counter(ops.split()), value, declared, tolerance, id=name)


def ones(*shape):
    return np.ones(shape, np.float32)


def normalized(x, convolve=tf.nn.conv2d, *, bias=False, variance=2.0, training=False, reuse=False):
    channels = 4 if convolve is tf.nn.conv2d else 8
    product = convolve(x, sample(3, 3, 2, 4), [1, 1, 1, 1], "SAME")
    y = tf.nn.bias_add(product, sample(channels)) if bias else product
    scale, offset, mean = sample(3, channels)
    y = raw.FusedBatchNormV3(
        x=y,
        scale=scale,
        offset=offset,
        mean=mean,
        variance=variance * ones(channels),
        epsilon=0.25,
        is_training=training,
    ).y
    return y + product if reuse else y


def behind_check(x):
    with tf.control_dependencies([raw.Assert(condition=tf.size(x) > 0, data=[x])]):
        return tf.abs(x)


def scaled_and_negated(x):
    weights = tf.constant(sample(999))
    return -weights + weights * x[0, 0]


def transposed(x, *permutations):
    for permutation in permutations:
        x = raw.Transpose(x=x, perm=permutation)
    return x


CUBE = {"value": sample(3, 3, 3), "tolerance": 1e-5}
SQUARE = {"value": sample(3, 3), "tolerance": 1e-5}
IMAGE = {"value": sample(2, 5, 5, 2), "tolerance": 1e-4}
INTEGERS = np.arange(-3, 3, dtype=np.int32).reshape(2, 3)
COMPLEX = np.complex64([[[complex(np.inf, 1), 2j], [1, 3 - 1j]]])
WORDS = np.array([b"a", b"b"], object)
ANY_RANK = tf.TensorShape(None)

RULES = [
    rule("identities", lambda x: tf.abs(raw.Snapshot(input=tf.identity(x))), "Abs"),
    rule("stopped gradient", lambda x: tf.abs(tf.stop_gradient(x)), "Abs StopGradient"),
    rule("constants", lambda x: x * (tf.sqrt(4 * ones(3)) + tf.range(3.0)), "Mul"),
    rule("several constants", lambda x: x * tf.unstack(sample(2, 3))[1], "Mul"),
    rule("large constant", lambda x: x[..., None] * tf.fill([5000], 2.0), "Mul Fill StridedSlice"),
    rule("shared weights", scaled_and_negated, "Neg AddV2 Mul StridedSlice"),
    rule("rank", lambda x: raw.Rank(input=x), ""),
    rule("batch size", lambda x: raw.Shape(input=x), "Shape", declared=[4, 3]),
    rule("repeats", lambda x: tf.abs(x) - tf.abs(x), "Abs Sub"),
    rule("swapped operands", lambda x: (x * -x) / (-x * x), "Neg Mul RealDiv"),
    rule("ordered operands", lambda x: (x - -x) / (-x - x), "Neg Sub Sub RealDiv"),
    rule(
        "ordered strings",
        lambda x: raw.Add(x=raw.Add(x=x, y="c"), y=raw.Add(x="c", y=x)),
        "Add Add Add",
        value=WORDS,
    ),
    rule(
        "other attributes",
        lambda x: tf.nn.leaky_relu(x, 0.5) - tf.nn.leaky_relu(x, 0.25),
        "LeakyRelu LeakyRelu Sub",
    ),
    rule(
        "other controls", lambda x: tf.abs(x) - behind_check(x), "Abs Abs Sub Assert Size Greater"
    ),
    rule("times one", lambda x: tf.abs(ones(1, 3) * (x * 1)), "Abs"),
    rule("times wider ones", lambda x: x * ones(2, 1, 3), "Mul"),
    rule("times a batch of ones", lambda x: x * ones(4, 3), "Mul", value=special((1, 3))),
    rule(
        "times ones, any rank", lambda x: x * ones(1), "Mul", value=np.float32(2), declared=ANY_RANK
    ),
    rule("times complex one", lambda x: x * 1, "Mul", value=COMPLEX),
    rule("times zero", lambda x: x * 0, "Mul"),
    rule("over one", lambda x: tf.abs(x / 1), "Abs"),
    rule("one over", lambda x: 1 / x, "RealDiv"),
    rule("minus zero", lambda x: tf.abs(x - 0), "Abs"),
    rule("minus negative zero", lambda x: x - np.float32(-0.0), "Sub"),
    rule("zero minus", lambda x: 0 - x, "Sub"),
    rule("plus zero", lambda x: x + 0, "AddV2"),
    rule("plus negative zero", lambda x: tf.abs(x + np.float32(-0.0)), "Abs"),
    rule("integer plus zero", lambda x: tf.abs(0 + x), "Abs", value=INTEGERS),
    rule("negated twice", lambda x: tf.abs(tf.negative(-x)), "Abs"),
    rule("negated thrice", lambda x: -tf.negative(-x), "Neg"),
    rule("not not", lambda x: ~~(x > 0), "Greater"),
    rule("idle cast", lambda x: tf.abs(raw.Cast(x=x, DstT=tf.float32)), "Abs"),
    rule("lossy casts", lambda x: tf.cast(tf.cast(x, tf.bool), tf.float32), "Cast Cast"),
    rule("idle tile", lambda x: tf.abs(tf.tile(x, [1, 1])), "Abs"),
    rule("tile", lambda x: tf.tile(x, [1, 2]), "Tile"),
    rule("idle broadcast", lambda x: tf.broadcast_to(tf.reduce_max(x, 0), [3]), "Max", **SQUARE),
    rule("broadcast batch", lambda x: tf.broadcast_to(x, [4, 3]), "BroadcastTo", value=ones(1, 3)),
    rule("idle reshape", lambda x: tf.abs(tf.reshape(x, [-1, 3])), "Abs"),
    rule("reshape", lambda x: tf.reshape(x, [-1, 2]), "Reshape"),
    rule("reshape of the batch", lambda x: tf.reshape(x, [2, -1]), "Reshape"),
    rule("reshapes", lambda x: tf.reshape(tf.reshape(x, [-1]), [2, -1]), "Reshape"),
    rule("idle transpose", lambda x: tf.abs(transposed(x, [0, 1])), "Abs"),
    rule("opposite transposes", lambda x: -transposed(x, [1, 2, 0], [2, 0, 1]), "Neg", **CUBE),
    rule("transposes", lambda x: transposed(x, [1, 2, 0], [0, 2, 1]), "Transpose", **CUBE),
    rule("transposed product", lambda x: transposed(x, [1, 0]) @ -x, "MatMul Neg", **SQUARE),
    rule(
        "transposed back",
        lambda x: tf.matmul(x, transposed(x, [1, 0]), transpose_b=True),
        "MatMul",
        **SQUARE,
    ),
    rule("transposed matrices", lambda x: x @ transposed(x, [0, 2, 1]), "BatchMatMulV2", **CUBE),
    rule(
        "transposed batch",
        lambda x: x @ transposed(x, [1, 0, 2]),
        "BatchMatMulV2 Transpose",
        **CUBE,
    ),
    rule(
        "transposed complex",
        lambda x: x @ transposed(x, [0, 2, 1]),
        "BatchMatMulV2 Transpose",
        value=COMPLEX[:, 1:],
    ),
    rule("batch norm", normalized, "Conv2D BiasAdd", **IMAGE),
    rule("batch norm of a bias", lambda x: normalized(x, bias=True), "Conv2D BiasAdd", **IMAGE),
    rule(
        "depthwise batch norm",
        lambda x: normalized(x, tf.nn.depthwise_conv2d),
        "DepthwiseConv2dNative BiasAdd",
        **IMAGE,
    ),
    rule(
        "training batch norm",
        lambda x: normalized(x, training=True),
        "Conv2D FusedBatchNormV3",
        **IMAGE,
    ),
    rule(
        "infinite batch norm",
        lambda x: tf.size(normalized(x, variance=-0.25)),
        "Conv2D FusedBatchNormV3 Size",
        **IMAGE,
    ),
    rule(
        "shared convolution",
        lambda x: normalized(x, reuse=True),
        "Conv2D FusedBatchNormV3 AddV2",
        **IMAGE,
    ),
    rule("call", lambda x: tf.function(lambda a, b: tf.abs(a * b))(x, tf.constant(1.0)), "Abs"),
]


@pytest.mark.parametrize(("build", "ops", "value", "declared", "tolerance"), RULES)
def test_rule(build, ops, value, declared, tolerance):
    with tf.Graph().as_default() as graph:
        tf.identity(build(v1.placeholder(value.dtype, declared, "x")), "y")
    result = check(graph, ["y:0"], {"x:0": value}, tolerance=tolerance)
    assert work(result) == ops
    assert not result.library.function


def test_random_ops_are_neither_folded_nor_shared():
    with tf.Graph().as_default() as graph:
        draws = [raw.RandomUniform(shape=[2], dtype=tf.float32) for _ in range(2)]
        tf.subtract(*draws, name="y")
    assert work(optimized(graph, ["y"])) == Counter(RandomUniform=2, Sub=1)


def test_a_default_can_still_be_fed():
    with tf.Graph().as_default() as graph:
        rate = v1.placeholder_with_default(1.0, [], "rate")
        tf.multiply(v1.placeholder(tf.float32, [None], "x"), 2 - rate, "y")
    check(graph, ["y:0"], {"x:0": ones(2)}, {"x:0": ones(2), "rate:0": np.float32(5)})


def test_a_computed_input_becomes_a_placeholder():
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None, 4], "x")
        hidden = tf.abs(x, "hidden")
        with v1.colocate_with(x):
            tf.concat([hidden, tf.split(x, 2, 1, name="halves")[1]], 1, name="y")
    result = optimized(graph, ["y"], "-i", "hidden", "-i", "halves:1")
    inputs = {n.name: n.attr["shape"].shape for n in result.node if n.op == "Placeholder"}
    assert {name: tf.TensorShape(shape).as_list() for name, shape in inputs.items()} == {
        "hidden": [None, 4],
        "halves_1": [None, 2],
    }
    [y] = run_in_tensorflow(result, ["y:0"], {"hidden:0": ones(1, 4), "halves_1:0": -ones(1, 2)})
    assert y.tolist() == [[1, 1, 1, 1, -1, -1]]


def test_outputs_keep_their_names_when_they_fold_or_coincide():
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None], "x")
        tf.unstack(sample(3, 2), name="rows")
        tf.multiply(x, 1, "same")
        tf.abs(x, "first"), tf.abs(x, "second")
    check(graph, ["rows:0", "rows:2", "same:0", "x:0", "first:0", "second:0"], {"x:0": -ones(2)})


def test_reads_of_a_written_ref_variable_keep_their_order():
    with tf.Graph().as_default() as graph:
        variable = raw.VariableV2(shape=[2], dtype=tf.float32)
        before = raw.Assign(ref=variable, value=2 * ones(2)) * 1
        with tf.control_dependencies([before]):
            after = raw.AssignAdd(ref=variable, value=ones(2))
        tf.subtract(after, before, "y")
    assert work(check(graph, ["y:0"], {}))["Mul"] == 1


@pytest.fixture(params=["dataflow", "functional"])
def control_flow(request):
    if request.param == "dataflow":
        v1.disable_control_flow_v2()
    yield request.param
    v1.enable_control_flow_v2()


def test_branches_and_loops(control_flow):
    def step(i, x):
        x = transposed(x * 1, [1, 2, 0], [0, 2, 1]) + (tf.constant(2.0) + 3)
        return i + 1, tf.cond(i > 0, lambda: tf.negative(-x), lambda: outer * 1 + x)

    with tf.Graph().as_default() as graph:
        count = v1.placeholder(tf.int32, [], "count")
        outer = v1.placeholder(tf.float32, [None] * 3, "x")
        tf.function(lambda a: a + 7)(outer)
        looped = tf.cond(
            count < 5,
            lambda: tf.while_loop(lambda i, _: i < count, step, [0, outer])[1],
            lambda: tf.constant(ones(1, 1, 1)) + 2,
        )
        failing = tf.cond(count < 0, lambda: raw.Div(x=1, y=0), lambda: raw.Rank(input=outer))
        tf.identity(looped, "y"), tf.identity(failing, "z")
    feeds = [{"x:0": sample(2, 2, 2), "count:0": np.int32(count)} for count in (0, 1, 3, 5)]
    result = check(graph, ["y:0", "z:0"], *feeds)
    if control_flow == "dataflow":
        assert [work(result)[op] for op in ("Mul", "Neg", "Transpose", "Div")] == [0, 0, 1, 1]
    else:
        assert work(result)["StatelessIf"] == 2
        assert len(result.library.function) == len(graph.as_graph_def().library.function) - 1


def grow(rng, values, steps, depth=0):
    """Adds random ops on `values`, whose dimensions are all 1 or 3, and gives the longer list."""
    values = list(values)

    def pick():
        return values[max(rng.integers(len(values), size=2))]

    def constant():
        shape = rng.choice([1, 3], rng.integers(3))
        fills = [np.full(shape, n, np.float32) for n in (1, 1, 0, -0.0)]
        return tf.constant([*fills, special(shape, rng)][rng.integers(5)])

    def inner(*more):
        return grow(rng, [pick(), constant(), *more], 4, depth + 1)[-1]

    def binary():
        operands = [pick(), pick() if rng.random() < 0.4 else constant()]
        op = rng.choice([raw.AddV2, raw.Sub, raw.Mul, raw.RealDiv])
        x, y = operands[:: rng.choice([1, -1])]
        return op(x=x, y=y)

    def matrix():
        return tf.broadcast_to(pick(), [3, 3])

    def waiting():
        with tf.control_dependencies([pick()]):
            return tf.identity(pick())

    def loop():
        def step(i, x):
            return i + 1, tf.broadcast_to(inner(x), [3, 3])

        return tf.while_loop(lambda i, _: i < 2, step, [0, matrix()])[1]

    choices = [
        *[binary] * 5,
        constant,
        waiting,
        lambda: tf.negative(-pick()),
        lambda: raw.Cast(x=pick(), DstT=tf.float32),
        lambda: transposed(matrix(), rng.permutation(2), rng.permutation(2)),
        lambda: tf.reshape(tf.reshape(matrix(), [-1]), [[3, 3], [-1, 3]][rng.integers(2)]),
        lambda: tf.cast(raw.Size(input=pick()), tf.float32),
    ]
    if depth < 2:
        choices += [loop, lambda: tf.cond(tf.reduce_any(pick() > 0), inner, inner)]
    for _ in range(steps):
        values.append(choices[rng.integers(len(choices))]())
    return values


@pytest.mark.parametrize("control_flow", ["dataflow"], indirect=True)
@pytest.mark.parametrize("seed", range(40))
def test_random_graphs(control_flow, seed):
    rng = np.random.default_rng(seed)
    with tf.Graph().as_default() as graph:
        inputs = [v1.placeholder(tf.float32, [None, 3], "x"), v1.placeholder(tf.float32, None, "w")]
        outputs = [value.name for value in grow(rng, inputs, 25)[-6:]]
    shapes = [((3, 3), ()), ((1, 3), (3, 1))]
    check(graph, outputs, *({"x:0": special(x, rng), "w:0": special(w, rng)} for x, w in shapes))


def test_a_long_chain():
    with tf.Graph().as_default() as graph:
        v1.placeholder(tf.float32, [None], "n0")
    chain = graph.as_graph_def()
    for i in range(50_001):
        chain.node.add(name=f"n{i + 1}", op="Neg", input=[f"n{i}"]).attr["T"].type = 1
    Path("in.pb").write_bytes(chain.SerializeToString())
    tenon("convert", "in.pb", "--to", "out.pb", "--optimize")
    assert work(read_graph("out.pb")) == Counter(Neg=1)
