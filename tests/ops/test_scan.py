import numpy as np
import tensorflow as tf

from oracle import NUMERIC, REAL, Case, Gradient, Refused, doubles, sample, table
from oracle.batches import each

FLAGS = [{"exclusive": e, "reverse": r} for e in (False, True) for r in (False, True)]

test_running_totals = table(
    [
        [
            each(op, [(sample(4, 3, dtype=t), 0) for t in NUMERIC]),
            [
                each(op, [(sample(3, 4, 70), axis) for axis in (0, 1, -1)], **flags)
                for flags in FLAGS
            ],
            each(op, [(sample(0, 3), 0), (sample(1), np.int64(0)), ([1, np.inf, 0, np.nan], 0)]),
            Refused(op, sample(3), 1, match="out of range"),
            Refused(op, sample(3), [0], match="axis must have rank 0"),
        ]
        for op in ["Cumsum", "Cumprod"]
    ],
    Case("Cumsum", sample(5, 20, 130, dtype=np.int32), 1),
)

NAN, INF = np.nan, np.inf
SPECIAL_ROWS = [
    [NAN, 1, 2],
    [2, NAN, 1],
    [NAN] * 3,
    [INF] * 3,
    [-INF] * 3,
    [0, INF, -INF],
    [0, 0, 0],
]

test_extreme_positions = table(
    [
        [
            each(op, [(sample(6, 9, dtype=t), 1) for t in [*REAL, bool]]),
            each(op, [(sample(3, 4, 70), axis) for axis in (0, 1, -1)], output_type=tf.int32),
            each(op, [(SPECIAL_ROWS, 1), (sample(5), np.int64(0)), (sample(0, 3), 1)]),
            Case(op, sample(600, 21), 1),
            each(op, [(sample(9, 150, dtype=t), 1) for t in (np.float32, np.int32)]),
            each(op, [(np.float32(SPECIAL_ROWS).T, 0), (sample(9, 257, dtype=np.int32), 0)]),
            Refused(op, sample(3, 0), 1, match="is empty"),
            Refused(op, sample(3), -2, match="out of range"),
            Refused(op, sample(), 0, match="rank 1 or more"),
        ]
        for op in ["ArgMax", "ArgMin"]
    ],
    Case("ArgMax", sample(4, 9), 1, output_type=tf.uint16),
)


test_derivatives = table(
    [Gradient(op, doubles(3, 4), -1, **flags) for op in ["Cumsum", "Cumprod"] for flags in FLAGS],
    Gradient("Cumprod", np.array([2.0, 3, 0, 4]), 0, hidden=[1]),
)
