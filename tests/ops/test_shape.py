import numpy as np
import tensorflow as tf

from oracle import Case, Refused, Session, sample, table


def ints(*values, dtype=np.int32):
    return np.array(values, dtype)


test_queries = table(
    [
        Case(op, sample(*shape))
        for op in ["Shape", "Size", "Rank"]
        for shape in [(), (2, 0, 3), (1, 2, 1, 3, 1, 2, 2)]
    ],
    [Case(op, sample(2, 3, dtype=bytes), out_type=tf.int64) for op in ["Shape", "Size"]],
    Case("ShapeN", (sample(2, 3), sample(), sample(0))),
    Case("ShapeN", (sample(4),), out_type=tf.int64),
)

PAIRS = [
    (ints(2, 1, 3), ints(4, 1)),
    (ints(), ints(1, 5)),
    (ints(), ints()),
    (ints(1, 3), ints(1, 3)),
    (ints(1, 1, 3), ints(1, 3)),
    (ints(1), ints(1, 1)),
    (ints(0, 1, dtype=np.int64), ints(1, 4, dtype=np.int64)),
]

test_broadcasting = table(
    [
        [[Case(op, *pair) for pair in PAIRS], Refused(op, [2, 3], [2], match="do not broadcast")]
        for op in ["BroadcastArgs", "BroadcastGradientArgs"]
    ]
)

test_concat_offset = table(
    [Case("ConcatOffset", axis, ([2, 2, 7], [2, 3, 7], [2, 0, 7], [2, 5, 7])) for axis in [1, -2]],
    Refused("ConcatOffset", 0, ([2, 2], [2, 3]), match="apart from the axis"),
    Refused("ConcatOffset", 2, ([2, 2], [2, 2]), match="out of range"),
)


def test_a_known_shape_reaches_later_inference():
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, name="x")
        tf.fill(tf.shape(x)[::-1], 1.0, name="filled")
    assert Session(graph).infer(["filled:0"], {"x:0": [2, 3]}) == [[3, 2]]
