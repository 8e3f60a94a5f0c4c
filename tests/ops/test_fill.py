import numpy as np
import tensorflow as tf

from oracle import NUMERIC, Case, Gradient, Refused, doubles, sample, table
from oracle.storage import STORED

test_fill = table(
    [Case("Fill", [2, 9], sample(dtype=t)) for t in STORED],
    [Case("Fill", np.array(shape, np.int64), np.nan) for shape in [[], [3, 0], [300, 301]]],
    Case("Empty", [2, 3], dtype=tf.int32, init=True),
    Refused("Fill", [2, -1], 1.0, match="negative"),
    Refused("Fill", [2], [1.0, 2.0], match="scalar"),
    Refused("Fill", np.array([2**40, 2**40]), 1.0, match="too large"),
)

test_like = table(
    [Case("ZerosLike", sample(2, 3, dtype=t)) for t in STORED],
    [Case("OnesLike", sample(2, 3, dtype=t)) for t in [*NUMERIC, bool]],
)

test_one_hot = table(
    [Case("OneHot", [[0, 2, -1], [4, 3, 1]], 4, 5.0, -1.0, axis=axis) for axis in [-1, 0, 1, 2]],
    [Case("OneHot", np.array([1, 0, 100], t), 3, "on", "off") for t in [np.uint8, np.int64]],
    Case("OneHot", 1, 3, True, False),
    Case("OneHot", [1], 0, 1, 0),
    Refused("OneHot", [1], -1, 1, 0, match="negative"),
    Refused("OneHot", [1], 2, 1, 0, axis=2, match="out of range"),
    Refused("OneHot", [1], 2, [1, 1], 0, match="on_value"),
)

test_tile = table(
    [Case("Tile", sample(2, 3, dtype=t), [2, 3]) for t in STORED],
    [Case("Tile", sample(2, 1, 3), np.array(m)) for m in [[1, 1, 1], [1, 20, 1], [2, 0, 1]]],
    Case("Tile", sample(), np.zeros(0, np.int32)),
    Refused("Tile", sample(2), [-1], match="negative"),
    Refused("Tile", sample(2), [1, 1], match="number of multiples"),
)

test_broadcast_to = table(
    [Case("BroadcastTo", sample(3, 1), to) for to in [[3, 1], [1, 3, 1], [2, 3, 17], [3, 0]]],
    Case("BroadcastTo", sample(dtype=bytes), np.array([2, 2])),
    Refused("BroadcastTo", sample(3, 1), [1, 4], match="does not broadcast"),
    Refused("BroadcastTo", sample(1, 3), [3], match="does not broadcast"),
)


test_derivatives = table(
    Gradient("Fill", [2, 3], doubles()),
    [Gradient(op, doubles(2, 3)) for op in ["ZerosLike", "OnesLike"]],
    # TensorFlow gives the two values no gradient.
    Gradient("OneHot", [0, 2, -1], 3, doubles(), doubles(seed=1), axis=0, use_differences=True),
    Gradient("Tile", doubles(2, 3), [3, 2]),
    Gradient("Tile", doubles(2, 1, 3), np.int64([1, 4, 2]), hidden=[1]),
    [Gradient("BroadcastTo", doubles(*shape), [2, 4, 3]) for shape in [(), (4, 1), (2, 4, 3)]],
)
