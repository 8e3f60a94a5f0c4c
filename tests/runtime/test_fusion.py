"""Products with weights, and the ops that are folded into them."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.ops import control_flow_util

from oracle import Session, TenonError, assert_same, sample
from oracle.cases import tensorflow_session
from oracle.fusion import CONVOLUTION, DEPTHWISE, PRODUCT, build, check, expect, positive, weight

CHANNELS = 21
IMAGE = sample(2, 6, 9, CHANNELS)
ROWS = sample(7, CHANNELS)


def dense(x):
    return tf.raw_ops.MatMul(a=x, b=weight(CHANNELS, CHANNELS) / 2)


def batched(x):
    return tf.raw_ops.BatchMatMulV2(x=x, y=weight(CHANNELS, CHANNELS) / 2, adj_y=True)


def conv(x, padding="SAME", **attrs):
    taps = weight(3, 3, CHANNELS, CHANNELS) / 6
    return tf.raw_ops.Conv2D(input=x, filter=taps, strides=[1] * 4, padding=padding, **attrs)


def conv3d(x, padding="SAME"):
    taps = weight(2, 2, 2, CHANNELS, CHANNELS) / 6
    return tf.raw_ops.Conv3D(input=x, filter=taps, strides=[1] * 5, padding=padding)


def depthwise(x, padding="SAME"):
    taps = weight(3, 3, CHANNELS, 1)
    return tf.raw_ops.DepthwiseConv2dNative(input=x, filter=taps, strides=[1] * 4, padding=padding)


def batch_norm(y, op="FusedBatchNormV3", is_training=False, **attrs):
    scale, offset, mean = (weight(CHANNELS, seed=seed) for seed in range(3))
    return getattr(tf.raw_ops, op)(
        x=y,
        scale=scale,
        offset=offset,
        mean=mean,
        variance=positive(CHANNELS),
        epsilon=0.1,
        is_training=is_training,
        **attrs,
    )[0]


def add_bias(y, **attrs):
    return tf.raw_ops.BiasAdd(value=y, bias=weight(CHANNELS), **attrs)


each_product = pytest.mark.parametrize(
    ("product", "x", "step"),
    [
        (dense, ROWS, PRODUCT),
        (batched, IMAGE, PRODUCT),
        (conv, IMAGE, CONVOLUTION),
        (conv3d, sample(1, 3, 4, 5, CHANNELS), CONVOLUTION),
        (depthwise, IMAGE, DEPTHWISE),
    ],
    ids=["dense", "batched", "conv", "conv3d", "depthwise"],
)

ENDINGS = {
    "nothing": lambda y: y,
    "bias": add_bias,
    "add": lambda y: tf.raw_ops.Add(x=weight(CHANNELS), y=y) + 2,
    "subtract": lambda y: y - weight(1, CHANNELS),
    "subtract_from": lambda y: weight(CHANNELS) - (y + 1),
    "multiply": lambda y: positive(CHANNELS) * add_bias(y) * weight(1, 1),
    "divide": lambda y: add_bias(y) / positive(CHANNELS),
    "relu": tf.nn.relu,
    "relu6": tf.nn.relu6,
    "bounds": lambda y: tf.maximum(-1.0, tf.minimum(y, 2.0)),
    "crossed_bounds": lambda y: tf.minimum(tf.nn.relu(y), -1.0),
    "leaky_relu": lambda y: tf.nn.leaky_relu(y, 0.3),
    "elu": tf.nn.elu,
    "selu": tf.nn.selu,
    "sigmoid": tf.sigmoid,
    "tanh": lambda y: tf.tanh(tf.nn.relu(y)),
    "swish": lambda y: tf.sigmoid(y) * y,
    "silu": tf.nn.silu,
    "gelu": lambda y: tf.nn.gelu(add_bias(y)),
    "gelu_by_tanh": lambda y: tf.nn.gelu(y, approximate=True),
    "gelu_by_erfc": lambda y: 0.5 * y * tf.math.erfc(-y * 0.5**0.5),
    "hard_swish": lambda y: y * tf.nn.relu6(y + 3) / 6,
    "mish": lambda y: y * tf.tanh(tf.nn.softplus(y)),
    "clamp_last": lambda y: tf.nn.relu(tf.tanh(y)),
    "inverse": lambda y: 2 / (y + 50),
    "huge_divisor": lambda y: tf.tanh(y) * 1e38 / 3e38,
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_endings(ending):
    check(lambda x: ENDINGS[ending](dense(x)), ROWS, steps=[PRODUCT])


def test_a_quotient_that_is_rounded_is_exact():
    """In float32, 41 times its reciprocal is less than 1."""
    x = np.arange(1, 9, dtype=np.float32).reshape(4, 2) * 41
    graph, feeds, fetches = build(lambda x: tf.floor(tf.abs(x @ tf.eye(2)) / 41), [x])
    session = Session(graph)
    assert_same(session.run(fetches, feeds)[0], x // 41)
    assert session.steps == [PRODUCT]


@pytest.mark.parametrize("ending", ["silu", "gelu_by_tanh"])
def test_endings_of_a_product_that_is_cut_into_columns(ending):
    check(lambda x: ENDINGS[ending](x @ weight(400, 203) / 20), sample(41, 400), steps=[PRODUCT])


@each_product
@pytest.mark.parametrize("activation", [tf.nn.relu6, tf.nn.silu])
def test_whole_block(product, x, step, activation):
    def block(x, shortcut):
        y = add_bias(product(x)) * positive(CHANNELS) + weight(CHANNELS, seed=1)
        return activation(shortcut + y)

    check(block, x, sample(*x.shape, seed=1), steps=[step])


@each_product
def test_nan_passes_through_a_clamp(product, x, step):
    x = x.copy()
    x.flat[5] = np.nan
    check(lambda x: tf.nn.relu6(product(x)), x, steps=[step])


@each_product
def test_residual_that_is_the_input(product, x, step):
    def block(x):
        owned = tf.abs(x)
        return product(owned) + owned

    check(block, x, steps=["Abs", step])


@each_product
def test_residual_that_may_be_overwritten(product, x, step):
    check(lambda x: tf.abs(x) + product(x), x, steps=["Abs", step])


@each_product
@pytest.mark.parametrize("shape", [(), (CHANNELS,), (2, 1, 1, 1, 1, 1)], ids=str)
def test_residual_that_broadcasts(product, x, step, shape):
    check(lambda x, z: tf.tanh(tf.nn.relu(product(x) + z)), x, sample(*shape), steps=[step])


@pytest.mark.parametrize("shift", [add_bias, lambda y: y - weight(CHANNELS)])
def test_bias_after_a_residual(shift):
    check(lambda x, z: tf.nn.relu(shift(dense(x) + z)), ROWS, ROWS[:1], steps=[PRODUCT])


def as_heads(x):
    return tf.reshape(dense(x), [-1, 3, 7])


@pytest.mark.parametrize(
    ("function", "x", "steps"),
    [
        (lambda x: tf.nn.gelu(as_heads(x) * positive(3, 7) + weight(1, 3, 7)), ROWS, ["Reshape"]),
        (lambda x: tf.nn.relu(as_heads(x) + 1), ROWS, ["Reshape"]),
        (lambda x: as_heads(x) + weight(7), ROWS, ["Reshape", "AddV2"]),
        (lambda x: as_heads(x) + weight(3, 1), ROWS, ["Reshape", "AddV2"]),
        (lambda x: as_heads(x) + weight(1, 1, 3, 7), ROWS, ["Reshape", "AddV2"]),
        (lambda x: tf.reshape(dense(x), [-1, 1]) + weight(CHANNELS), ROWS, ["Reshape", "AddV2"]),
        (lambda x: tf.nn.relu(add_bias(tf.expand_dims(dense(x), 1))), ROWS, ["ExpandDims"]),
    ],
)
def test_stages_pass_a_reshape(function, x, steps):
    check(function, x, steps=[PRODUCT, *steps])


def test_convolution_along_one_axis():
    def block(x):
        return tf.tanh(add_bias(tf.nn.conv1d(x, weight(3, CHANNELS, CHANNELS) / 4, 1, "SAME")))

    check(block, IMAGE[0], declared=True, steps=["ExpandDims", CONVOLUTION, "Squeeze"])


def test_tensordot_with_an_unknown_batch():
    def block(x):
        return tf.nn.gelu(tf.tensordot(x, weight(CHANNELS, 5) / 2, 1) + weight(5))

    check(block, IMAGE, declared=True, steps=[PRODUCT])


def test_a_product_that_takes_its_sizes_from_another_tensor():
    def block(x, other):
        sizes = tf.concat([tf.gather(tf.shape(other), [0, 1]), [5]], 0)
        return tf.reshape(tf.reshape(x, [-1, 4]) @ weight(4, 5), sizes)

    assert check(block, sample(2, 3, 4), sample(3, 2, 4), declared=True)[-1] == "Reshape"


@pytest.mark.parametrize(
    ("equation", "shape", "steps"),
    [
        ("abcd,de->abce", (CHANNELS, 5), [PRODUCT]),
        ("...d,ed->...e", (5, CHANNELS), [PRODUCT]),
        ("abcd,def->abcef", (CHANNELS, 3, 5), [PRODUCT, "_Regroup"]),
        ("abcd,dec->abe", (CHANNELS, 5, 9), ["_Regroup", PRODUCT]),
        ("abcd,ce->abde", (9, 5), ["Einsum", "_Formula"]),
    ],
)
def test_einsum_with_weights(equation, shape, steps):
    def block(x):
        y = tf.einsum(equation, x, weight(*shape) / 4)
        return tf.nn.relu(y + weight(*(y.shape[-2:] if y.shape.rank == 5 else [5])))

    check(block, IMAGE, declared=True, steps=steps)


@pytest.mark.parametrize(
    ("rectify", "margin", "steps"),
    [
        (tf.nn.relu, 1, ["_PaddedMaxPool"]),
        (tf.nn.relu, 3, ["Pad", "MaxPool"]),
        (tf.tanh, 1, ["_PaddedMaxPool"]),
    ],
)
def test_padding_before_pooling(rectify, margin, steps):
    def block(x):
        padded = tf.pad(rectify(conv(x) - 1), [[0, 0], [1, margin], [0, 1], [0, 0]])
        return tf.nn.max_pool2d(padded, 3, 2, "VALID")

    check(block, IMAGE, declared=True, steps=[CONVOLUTION, *steps])


@pytest.mark.parametrize("special", [np.nan, -np.inf, -1.0])
def test_padding_counts_where_pooling_meets_no_greater_number(special):
    def block(x):
        padded = tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]])
        return tf.nn.max_pool2d(padded, 3, 2, "VALID")

    image = np.full((1, 3, 2, 1), special, np.float32)
    graph, feeds, fetches = build(block, [image], declared=True)
    session = Session(graph)
    assert session.run(fetches, feeds)[0].ravel().tolist() == [0, 0]
    assert session.steps == ["_PaddedMaxPool"]


@pytest.mark.parametrize("special", [np.nan, -np.inf])
def test_a_subsampled_shortcut_keeps_special_values(special):
    def block(x, shortcut):
        y = tf.nn.conv2d(x, weight(1, 1, 8, 8), 1, "SAME") + shortcut
        return tf.nn.conv2d(y, positive(1, 1, 8, 8), 2, "SAME")

    shortcut = sample(1, 4, 4, 8)
    shortcut[0, 2, 2, 3] = special
    assert "StridedSlice" in check(block, sample(1, 4, 4, 8), shortcut, declared=True)


@pytest.mark.parametrize("size", [CHANNELS, 150])
def test_an_infinite_scale_is_not_folded(size):
    divisors = sample(size, low=0.5, high=2)
    divisors[1] = 0

    def block(x):
        return tf.tanh((x @ (weight(size, size) / size) + weight(size)) / divisors)

    assert PRODUCT not in check(block, sample(7, size))


@pytest.mark.parametrize(("depth", "columns"), [(130, 131), (1100, 64), (9000, 2)])
@pytest.mark.parametrize("rows", [1, 20])
def test_scales_of_large_weights(depth, columns, rows):
    def block(x, z):
        y = x @ (weight(depth, columns) / depth**0.5) + weight(columns)
        return tf.nn.relu(tf.abs(z) + y * positive(columns))

    check(block, sample(rows, depth), sample(rows, columns), steps=["Abs", PRODUCT])


@pytest.mark.parametrize(
    ("stored", "order"),
    [
        ((72, 64), (1, 0)),
        ((72, 64, 1, 1), (2, 3, 1, 0)),
        ((8, 9, 64), (2, 0, 1)),
        ((4, 18, 64), (1, 2, 0)),
        ((8, 8, 72), (1, 0, 2)),
        ((64, 1, 72), (1, 0, 2)),
    ],
)
@pytest.mark.parametrize("transpose", [False, True])
def test_weights_that_are_transposed_and_reshaped(stored, order, transpose):
    def block(x):
        matrix = tf.reshape(tf.transpose(weight(*stored), order), (64, 72))
        y = tf.matmul(x / 8, matrix, transpose_b=transpose)
        return y * positive(64 if transpose else 72)

    assert PRODUCT in check(block, sample(5, 72 if transpose else 64))


@pytest.mark.parametrize("transpose", [False, True])
def test_a_table_that_a_product_also_reads(transpose):
    def block(ids, x):
        table = weight(70, 70)
        return tf.matmul(x / 8, table, transpose_b=transpose), tf.gather(table, ids)

    steps = check(block, np.int32([[69, 0], [17, 64]]), sample(3, 70))
    assert {PRODUCT, "_GatherWeight"} <= set(steps)


@pytest.mark.parametrize("size", [(8, 8), (7, 10)])
@pytest.mark.parametrize(("taps", "padding"), [(3, "SAME"), (2, "SAME"), (3, "VALID")])
def test_strides_move_to_the_producers(size, taps, padding):
    def pointwise(x, stride=1, seed=0):
        return tf.nn.conv2d(x, weight(1, 1, 8, 8, seed=seed) / 2, stride, "SAME")

    def block(x, shortcut):
        y = tf.nn.relu(tf.nn.conv2d(x, weight(taps, taps, 8, 8) / 4, 1, padding))
        y = tf.nn.relu(pointwise(y) + shortcut)
        return pointwise(y, 2), pointwise(y, 2, seed=1)

    kept = [n if padding == "SAME" else n - taps + 1 for n in size]
    steps = check(block, sample(2, *size, 8), sample(2, *kept, 8), declared=True)
    assert steps.count("StridedSlice") == 1  # The shortcut is subsampled.


def test_strides_stay_where_another_reader_needs_every_pixel():
    def block(x):
        y = conv(x) + x
        return tf.nn.conv2d(y, weight(1, 1, CHANNELS, 4), 2, "SAME"), tf.abs(y)

    assert "StridedSlice" not in check(block, IMAGE, declared=True)


def test_residual_across_blocks_of_a_long_depth():
    def block(x, z):
        return tf.nn.relu(tf.abs(z) + (x @ (weight(1100, 85) / 30) + weight(85)))

    check(block, sample(20, 1100), sample(20, 85), steps=["Abs", PRODUCT])


@pytest.mark.parametrize(
    ("image", "outputs", "padding"),
    [
        ((1, 20, 21, 64), 64, "SAME"),
        ((3, 12, 13, 43), 37, "VALID"),
        ((1, 10, 12, 128), 96, [[0, 0], [0, 2], [2, 0], [0, 0]]),
    ],
)
@pytest.mark.parametrize("special", [1.0, np.inf, np.nan])
def test_sizes_that_suit_winograd(image, outputs, padding, special):
    def convolve(x):
        return tf.nn.conv2d(x, weight(3, 3, image[-1], outputs) / 20, 1, padding)

    def block(x, z):
        return tf.nn.elu(tf.abs(z) + (convolve(x) * positive(outputs) + weight(outputs)))

    x = sample(*image)
    x[0, 5, 6, 7] = special
    z = sample(*expect(convolve, [x])[0].shape)
    check(block, x, z, steps=["Abs", CONVOLUTION])


def test_groups():
    def block(x, z):
        y = tf.nn.conv2d(x, weight(2, 2, 7, 15), 1, "SAME")
        return tf.nn.elu(tf.abs(z) + (y * positive(15) + weight(15)))

    check(block, IMAGE, sample(2, 6, 9, 15), steps=["Abs", CONVOLUTION])


@pytest.mark.parametrize(("inputs", "outputs"), [(1, 1), (1, 4), (3, 2)])
def test_narrow_groups(inputs, outputs):
    channels = 23 * outputs

    def block(x, z):
        y = tf.nn.conv2d(x, weight(3, 3, inputs, channels), 1, "SAME")
        return tf.nn.elu(tf.abs(z) + (y * positive(channels) + weight(channels)))

    x, z = sample(2, 5, 7, 23 * inputs), sample(2, 5, 7, channels)
    check(block, x, z, steps=["Abs", CONVOLUTION])


def test_few_channels_and_a_multiplier():
    def block(x, z):
        y = tf.nn.depthwise_conv2d(x, weight(3, 3, 1, 3), [1] * 4, "SAME")
        return tf.nn.relu(y * positive(3) + weight(3) + z)

    check(block, sample(1, 4, 5, 1), sample(1, 4, 5, 3), steps=[DEPTHWISE])


@pytest.mark.parametrize("op", ["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"])
@pytest.mark.parametrize(("product", "step"), [(conv, CONVOLUTION), (depthwise, DEPTHWISE)])
def test_batch_norm(op, product, step):
    check(lambda x: tf.nn.relu(batch_norm(add_bias(product(x)), op)), IMAGE, steps=[step])


def test_batch_norm_that_follows_no_product():
    check(lambda x: tf.nn.relu(batch_norm(x)), IMAGE, declared=True, steps=["_Formula"])


def test_channels_first():
    def block(x):
        y = conv(tf.pad(x, [[0, 0], [0, 0], [1, 2], [0, 1]]), "VALID", data_format="NCHW")
        y = batch_norm(add_bias(y, data_format="NCHW"), data_format="NCHW")
        return tf.nn.relu(y * positive(CHANNELS, 1, 1)) + weight(8)

    def reference(x):
        y = conv(tf.pad(tf.transpose(x, [0, 2, 3, 1]), [[0, 0], [1, 2], [0, 1], [0, 0]]), "VALID")
        y = tf.transpose(batch_norm(add_bias(y)), [0, 3, 1, 2])
        return tf.nn.relu(y * positive(CHANNELS, 1, 1)) + weight(8)

    x = IMAGE.transpose(0, 3, 1, 2)
    check(block, x, steps=[CONVOLUTION, "AddV2"], reference=reference)


MARGINS = [[0, 0], [0, 1], [4, 2], [0, 0]]


@pytest.mark.parametrize(
    ("function", "x", "steps"),
    [
        (lambda x: conv(tf.pad(x, MARGINS), "VALID"), IMAGE, [CONVOLUTION]),
        (lambda x: depthwise(tf.pad(x, MARGINS), "VALID"), IMAGE, [DEPTHWISE]),
        (
            lambda x: conv3d(tf.pad(x, [[0, 0], [1, 0], *MARGINS[1:]]), "VALID"),
            IMAGE[None],
            [CONVOLUTION],
        ),
        (lambda x: conv(tf.pad(x, MARGINS)), IMAGE, ["Pad", CONVOLUTION]),
        (lambda x: conv(tf.pad(x, [[1, 0], *MARGINS[1:]]), "VALID"), IMAGE, ["Pad", CONVOLUTION]),
        (
            lambda x: conv(tf.pad(x, [*MARGINS[:3], [1, 0]]), "VALID"),
            IMAGE[..., 1:],
            ["Pad", CONVOLUTION],
        ),
    ],
)
def test_padding(function, x, steps):
    check(function, x, steps=steps)


@pytest.mark.parametrize(
    ("function", "x", "steps"),
    [
        (lambda x: tf.nn.relu(dense(x)) * weight(CHANNELS), ROWS, [PRODUCT, "Mul"]),
        (lambda x: (dense(x) + x) * weight(CHANNELS), ROWS, [PRODUCT, "Mul"]),
        (lambda x: dense(x) * weight(7, 1), ROWS, [PRODUCT, "Mul"]),
        (lambda x: dense(x) * weight(1, 1, CHANNELS), ROWS, [PRODUCT, "Mul"]),
        (lambda x: (x @ weight(CHANNELS, 1)) * weight(4), ROWS, [PRODUCT, "Mul"]),
        (lambda x: tf.maximum(dense(x), weight(CHANNELS)), ROWS, [PRODUCT, "Maximum"]),
        (lambda x: batch_norm(conv(x), is_training=True), IMAGE, [CONVOLUTION, "FusedBatchNormV3"]),
        (lambda x: tf.raw_ops.MatMul(a=x, b=weight(7, 3), transpose_a=True), ROWS, ["MatMul"]),
        (lambda x: tf.raw_ops.MatMul(a=x, b=x, transpose_b=True), ROWS, ["MatMul"]),
    ],
)
def test_what_must_stay_apart(function, x, steps):
    check(function, x, steps=steps)


@pytest.mark.parametrize("functional", [False, True])
def test_inside_loops_and_branches(functional, monkeypatch):
    monkeypatch.setattr(control_flow_util, "ENABLE_CONTROL_FLOW_V2", functional)

    def loop(x):
        matrix, bias = weight(CHANNELS, CHANNELS) / 8, weight(CHANNELS)

        def layer(y):
            return tf.tanh(tf.raw_ops.MatMul(a=y, b=matrix) + bias + x)

        def body(i, y):
            return i + 1, tf.cond(tf.equal(i, 1), lambda: -y, lambda: layer(y))

        return tf.while_loop(lambda i, _: i < 3, body, [0, x])[1]

    graph, feeds, fetches = build(loop, [ROWS])
    session = Session(graph)
    assert_same(session.run(fetches, feeds)[0], expect(loop, [ROWS])[0])
    assert PRODUCT in session.steps
    assert "Tanh" not in session.steps


def test_control_inputs_of_absorbed_nodes_still_run():
    def block(x):
        with tf.control_dependencies([tf.raw_ops.Assert(condition=x[0, 0] > 99, data=["small"])]):
            y = dense(x)
        return tf.nn.relu(add_bias(y))

    graph, feeds, fetches = build(block, [ROWS])
    with pytest.raises(TenonError, match="small"):
        Session(graph).run(fetches, feeds)


def test_fetched_intermediate():
    def block(x):
        biased = add_bias(conv(x))
        return biased, tf.nn.relu(biased)

    check(block, IMAGE, steps=[CONVOLUTION, "Relu"])


def test_fed_intermediate():
    graph, feeds, [result] = build(lambda x: tf.nn.relu(add_bias(dense(x))), [ROWS])
    product = result.op.inputs[0].op.inputs[0]
    session = Session(graph)
    session.run([result], feeds)
    assert session.steps == [PRODUCT]
    [got] = session.run([result], {product: ROWS})
    assert_same(got, np.maximum(ROWS + sample(CHANNELS), 0))


def test_one_filter_serves_small_and_large_images():
    def block(x):
        return tf.nn.relu(tf.nn.conv2d(x, weight(3, 3, 48, 48), 1, "SAME") + 9)

    graph, feeds, fetches = build(block, [IMAGE])
    session = Session(graph)
    for size in (3, 16, 3):
        x = sample(1, size, size, 48)
        assert_same(session.run(fetches, dict.fromkeys(feeds, x))[0], expect(block, [x])[0])


def test_shapes_may_change_between_runs():
    def block(x, z):
        return tf.nn.relu(conv(x) + z)

    graph, feeds, fetches = build(block, [IMAGE, IMAGE])
    session = Session(graph)
    for inputs in [(IMAGE, IMAGE), (IMAGE[:1, :3], ROWS[0]), (IMAGE[:0], ROWS[0]), (IMAGE, IMAGE)]:
        [got] = session.run(fetches, dict(zip(feeds, inputs, strict=True)))
        assert_same(got, expect(block, inputs)[0])


def test_assigned_variables_are_packed_again():
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [None, CHANNELS])
        matrix, scales = tf.Variable(weight(CHANNELS, 5)), tf.Variable(weight(5))
        y = tf.nn.relu(x @ matrix * scales)
        changes = [
            tf.compat.v1.global_variables_initializer(),
            matrix.assign(weight(CHANNELS, 5, seed=1), read_value=False),
            scales.assign(positive(5), read_value=False),
        ]
    session = Session(graph)
    with tensorflow_session(graph) as oracle:
        for change in changes:
            oracle.run(change)
            session.run(targets=[change])
            assert_same(session.run([y], {x: ROWS})[0], oracle.run(y, {x: ROWS}))
            assert session.steps == [PRODUCT]


@pytest.mark.parametrize(
    ("function", "inputs", "message"),
    [
        (dense, [IMAGE], "rank 2"),
        (dense, [ROWS[:, 1:]], "inner dimensions"),
        (conv, [IMAGE[..., 1:]], "20 channels"),
        (lambda x: conv(tf.pad(x, MARGINS), "VALID"), [ROWS], "rank 4"),
        (lambda x, z: dense(x) + z, [ROWS, ROWS[1:]], "do not broadcast"),
    ],
)
def test_bad_inputs_are_still_refused(function, inputs, message):
    graph, feeds, fetches = build(function, inputs)
    with pytest.raises(TenonError, match=message):
        Session(graph).run(fetches, feeds)
