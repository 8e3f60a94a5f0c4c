import numpy as np
import tensorflow as tf

from oracle import Case, Gradient, Refused, doubles, sample, table
from oracle.storage import STORED


def several(count, *shape, dtype=np.float32):
    return tuple(sample(*shape, dtype=dtype, seed=seed) for seed in range(count))


test_concat = table(
    [Case("ConcatV2", several(3, 2, 3, 4), axis) for axis in [0, 1, -1, np.int64(-3)]],
    [Case("ConcatV2", (sample(3, 2, dtype=t), sample(3, 9, dtype=t)), 1) for t in STORED],
    Case("ConcatV2", (sample(2, 0, 3), sample(2, 4, 3), sample(2, 0, 3)), 1),
    Case("ConcatV2", several(2, 0, 3), 1),
    Case("ConcatV2", (sample(700, 65), sample(700, 1), sample(700, 130)), 1),
    Case("Concat", 1, (sample(2, 3), sample(2, 1))),
    Refused("ConcatV2", (sample(2, 3), sample(3, 3)), 1, match="apart from the axis"),
    Refused("ConcatV2", (sample(2, 3), sample(3)), 0, match="ranks"),
    Refused("ConcatV2", several(2, 2, 3), 2, match="out of range"),
)

test_pack = table(
    [Case("Pack", several(3, 2, 4), axis=axis) for axis in [0, 1, 2, -1, -3]],
    [Case("Pack", several(2, dtype=t)) for t in STORED],
    Case("Pack", several(1, 2, 3), axis=1),
    Case("Pack", several(2, 0, 3), axis=1),
    Refused("Pack", (sample(2), sample(3)), match="shapes must be equal"),
    Refused("Pack", several(2, 3), axis=2, match="out of range"),
)


def unpack_nothing(x):
    tf.raw_ops.Unpack(value=tf.constant([]), num=0, name="nothing")
    return x, x.graph.get_operation_by_name("nothing")


test_unpack = table(
    [Case("Unpack", sample(3, 3, 3), num=3, axis=axis) for axis in [0, 1, -1]],
    Case("Unpack", sample(2, dtype=bytes), num=2),
    Case("Unpack", sample(2, 0), num=2),
    Refused("Unpack", sample(2, 3), num=3, match="number of outputs"),
    Refused("Unpack", sample(), num=1, match="out of range"),
    Case(unpack_nothing, 1.0),
)

test_split = table(
    [Case("Split", axis, sample(4, 6, 2), num_split=2) for axis in [0, 1, -1]],
    Case("Split", 1, sample(1, 12, dtype=bytes), num_split=4),
    Case("Split", 0, sample(3, 2), num_split=1),
    Case("Split", 0, sample(0, 2), num_split=3),
    Refused("Split", 0, sample(5), num_split=2, match="evenly"),
    Refused("Split", 1, sample(4), num_split=2, match="out of range"),
    [
        Case("SplitV", sample(6, 6), sizes, axis, num_split=3)
        for sizes in [[1, 2, 3], np.array([2, -1, 0]), np.array([6, 0, -1], np.int8)]
        for axis in [0, -1]
    ],
    Refused("SplitV", sample(6), [1, 2], 0, num_split=2, match="add up"),
    Refused("SplitV", sample(6), [7, -1], 0, num_split=2, match="add up"),
    Refused("SplitV", sample(6), [-1, -1], 0, num_split=2, match="one -1"),
    Refused("SplitV", sample(6), [3, 3], 0, num_split=3, match="number of sizes"),
)


test_derivatives = table(
    [
        Gradient("ConcatV2", (doubles(2, 1), doubles(2, 3), doubles(2, 0)), -1, hidden=hidden)
        for hidden in [[], [1]]
    ],
    Gradient("Concat", 0, (doubles(1, 3), doubles(2, 3))),
    [Gradient("Pack", several(3, 2, 4, dtype=np.float64), axis=axis) for axis in [0, -2]],
    Gradient("Unpack", doubles(2, 3), num=3, axis=-1, outputs=2),
    [Gradient("Split", -1, doubles(2, 6), num_split=count, outputs=2) for count in [1, 3]],
    Gradient("SplitV", doubles(6, 2), [1, -1, 2], 0, num_split=3, hidden=[1, 2]),
)
