import numpy as np
import tensorflow as tf

from oracle.arrays import FLOATING, HALVES, assert_same, sample
from oracle.cases import Case, Refused, table
from oracle.driver import Session
from oracle.gradients import Gradient

PADDINGS = ["SAME", "VALID"]
EXPLICIT = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 2, 0, 1, 0, 0]}
IMAGES = sample(2, 7, 8, 5)
VOLUMES = sample(2, 4, 5, 6, 9)
TIED = sample(2, 6, 6, 3, dtype=np.int32, low=0, high=3).astype(np.float32)


def window(size, stride, padding="SAME", **attrs):
    return {"ksize": [1, *size, 1], "strides": [1, *stride, 1], "padding": padding, **attrs}


WINDOWS = [window([3, 2], [2, 3], padding) for padding in PADDINGS]
WINDOWS_3D = [window([2, 3, 2], [1, 2, 3], padding) for padding in PADDINGS]


def channels_first(op, images, kind=Case, **attrs):
    """`op` on transposed images, for which TensorFlow's CPU has no kernels."""
    first = [0, images.ndim - 1, *range(1, images.ndim - 1)]
    moved = {name: [attrs[name][axis] for axis in first] for name in ("ksize", "strides")}
    return kind(
        op,
        images.transpose(first),
        reference=lambda x: tf.transpose(op(tf.transpose(x, np.argsort(first)), **attrs), first),
        data_format="NCHW" if images.ndim == 4 else "NCDHW",
        **(attrs | moved),
    )


def max_pool(x, **attrs):
    op = tf.raw_ops.MaxPool if len(attrs["ksize"]) == 4 else tf.raw_ops.MaxPool3D
    return op(input=x, **attrs)


def average_pool(x, **attrs):
    if len(attrs["ksize"]) == 4:
        return tf.raw_ops.AvgPool(value=x, **attrs)
    return tf.raw_ops.AvgPool3D(input=x, **attrs)


def max_pool_v2(x, ksize, strides, padding):
    return tf.raw_ops.MaxPoolV2(input=x, ksize=ksize, strides=strides, padding=padding)


def gradient_of(pool):
    def gradient(x, **attrs):
        y = pool(x, **attrs)
        return tf.gradients(y, x, grad_ys=y * y)[0]

    gradient.__name__ = f"gradient_of_{pool.__name__}"
    return gradient


def second_gradient(x, suffix="", **attrs):
    y = max_pool(x, **attrs)
    op = getattr(tf.raw_ops, f"MaxPool{'3D' * (len(attrs['ksize']) == 5)}GradGrad{suffix}")
    return op(orig_input=x, orig_output=y, grad=x * x, **attrs)


test_max_and_average = table(
    [
        [
            [Case(op, IMAGES, **attrs) for attrs in WINDOWS],
            [Case(op, sample(1, 5, 5, c), **window([3, 3], [2, 2])) for c in (1, 3, 8, 19, 83)],
            [Case(op, IMAGES.astype(t), **WINDOWS[0]) for t in FLOATING[1:]],
            Case(op, sample(3, 40, 41, 32), **window([3, 3], [1, 1])),
            Case(op, IMAGES, **window([7, 8], [1, 1], "VALID")),
            Case(op, IMAGES, **window([20, 20], [1, 9])),
            Case(op, sample(0, 4, 4, 2), **WINDOWS[0]),
            [Case(op + "3D", VOLUMES, **attrs) for attrs in WINDOWS_3D],
            Refused(op, sample(4, 4, 2), **WINDOWS[0], match="rank 4"),
            Refused(op, IMAGES, **window([20, 2], [1, 1], "VALID"), match="does not fit"),
        ]
        for op in ("MaxPool", "AvgPool")
    ],
    [channels_first(op, IMAGES, **WINDOWS[0]) for op in (max_pool, average_pool)],
    [channels_first(op, VOLUMES, **WINDOWS_3D[0]) for op in (max_pool, average_pool)],
)

test_max = table(
    [Case("MaxPool", sample(1, 4, 5, 2, dtype=t), **WINDOWS[0]) for t in (np.int8, np.int64)],
    Case("MaxPool", IMAGES, **window([3, 2], [2, 1], **EXPLICIT)),
    Case("MaxPool", np.where(IMAGES > 0, np.nan, IMAGES), **WINDOWS[0]),
    Case("MaxPool", np.where(IMAGES > 1, np.inf, -np.inf).astype(np.float32), **WINDOWS[0]),
    Case("MaxPool3D", np.where(VOLUMES > 2, np.inf, VOLUMES), **WINDOWS_3D[0]),
    Case("MaxPool", sample(2, 3, 3, 6), ksize=[1, 1, 1, 3], strides=[1, 1, 1, 3], padding="VALID"),
    [Case("MaxPoolV2", IMAGES, [1, 3, 2, 1], [1, 2, 2, 1], padding=p) for p in PADDINGS],
    Case("MaxPoolV2", sample(2, 3, 3, 6), [1, 1, 1, 2], [1, 1, 1, 2], padding="SAME"),
    [
        Case("MaxPoolWithArgmax", x, include_batch_in_index=batch, Targmax=index, **WINDOWS[0])
        for x, index in [(IMAGES, tf.int64), (TIED, tf.int32), (TIED.astype(np.uint8), tf.int64)]
        for batch in (False, True)
    ],
    Refused("MaxPool", IMAGES, **window([2, 2], [1, 1], **EXPLICIT), match="smaller than"),
    Refused("MaxPoolV2", IMAGES, [1, 2, 2, 1], [1, 0, 1, 1], padding="SAME", match="positive"),
    Refused("MaxPoolV2", IMAGES, [1, 2], [1, 1, 1, 1], padding="SAME", match="4 entries"),
    Refused("MaxPoolV2", IMAGES, [2, 1, 1, 1], [1, 1, 1, 1], padding="SAME", match="the batch"),
    Refused("MaxPoolV2", IMAGES, [1, 1, 1, 2], [1, 1, 1, 2], padding="SAME", match="groups of 2"),
)

test_gradients = table(
    [
        [
            [Case(gradient, IMAGES, **attrs) for attrs in WINDOWS],
            [Case(gradient, VOLUMES, **attrs) for attrs in WINDOWS_3D],
            [Case(gradient, IMAGES.astype(t), **WINDOWS[1]) for t in [np.float64, *HALVES]],
            Case(gradient, TIED, **window([3, 3], [1, 1])),
            Case(gradient, np.round(sample(5, 12, 13, 19)), **window([3, 3], [2, 2])),
            Case(gradient, TIED[None], **WINDOWS_3D[0]),
            Case(gradient, sample(4, 30, 30, 8), **window([3, 3], [2, 2])),
            channels_first(gradient, IMAGES, **WINDOWS[0]),
            channels_first(gradient, VOLUMES, **WINDOWS_3D[0]),
        ]
        for gradient in map(gradient_of, (max_pool, average_pool))
    ],
    Case(gradient_of(max_pool), IMAGES, **window([3, 2], [2, 1], **EXPLICIT)),
    Case(gradient_of(max_pool_v2), IMAGES, **WINDOWS[0]),
    [Case(second_gradient, IMAGES, **attrs) for attrs in WINDOWS],
    Case(second_gradient, IMAGES, suffix="V2", **WINDOWS[0]),
    [Case(second_gradient, VOLUMES, **attrs) for attrs in WINDOWS_3D],
    Refused("MaxPoolGrad", IMAGES, IMAGES, IMAGES, **WINDOWS[0], match="must be equal"),
    Refused("AvgPoolGrad", [7, 8, 5], IMAGES, **WINDOWS[0], match="rank 4"),
)


DOUBLES = sample(2, 5, 6, 3, dtype=np.float64)
CUBES = sample(1, 3, 4, 5, 2)


def padded_max_pool(x):
    x = tf.pad(x, np.reshape(EXPLICIT["explicit_paddings"], [4, 2]), constant_values=-np.inf)
    return max_pool(x, **window([3, 2], [2, 1], "VALID"))


test_derivatives = table(
    [
        [Gradient(op, DOUBLES, **WINDOWS[0]), Gradient(op, CUBES, **WINDOWS_3D[0])]
        for op in (gradient_of(max_pool), gradient_of(average_pool), second_gradient)
    ],
    [channels_first(op, DOUBLES, Gradient, **WINDOWS[1]) for op in (max_pool, average_pool)],
    [channels_first(op, CUBES, Gradient, **WINDOWS_3D[1]) for op in (max_pool, average_pool)],
    Gradient(gradient_of(max_pool_v2), DOUBLES, **WINDOWS[0]),
    Gradient(second_gradient, DOUBLES, suffix="V2", **WINDOWS[1]),
    Gradient("MaxPool", TIED, **window([3, 3], [1, 1])),
    Gradient("MaxPool", DOUBLES, reference=padded_max_pool, **window([3, 2], [2, 1], **EXPLICIT)),
    Gradient("MaxPoolWithArgmax", DOUBLES, **WINDOWS[0]),
)


def test_derivative_of_volumes_in_float64():
    """TensorFlow has this op for narrower dtypes alone."""
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, CUBES.shape)
        y = max_pool(x, **window([3, 4, 5], [1, 1, 1], "VALID"))
    graph_def = graph.as_graph_def()
    graph_def.node[0].attr["dtype"].type = tf.float64.as_datatype_enum
    graph_def.node[1].attr["T"].type = tf.float64.as_datatype_enum
    session, volumes = Session(graph_def), np.float64(CUBES)
    got = session.run(session.differentiate("vjp", [y], [x], [y]), {x.name: volumes})[0]
    assert_same(got, np.where(volumes == volumes.max((1, 2, 3), keepdims=True), volumes, 0))


test_few_channels = table(
    [
        Case(
            op,
            sample(2, 4, 75, channels),
            ksize=[1, 2, 5, 1],
            strides=[1, 2, 1, 1],
            padding=padding,
        )
        for op in ("MaxPool", "AvgPool")
        for channels, padding in [(1, "SAME"), (3, "VALID"), (5, "SAME")]
    ],
)
