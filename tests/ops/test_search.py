import numpy as np
import tensorflow as tf

from oracle.arrays import COMPLEX, FLOATING, REAL, sample
from oracle.cases import Case, Refused, table
from oracle.gradients import Gradient

INDEX = [np.int32, np.int64]
NO_WEIGHTS = np.float32([])


def counts(*shape, dtype=np.int32):
    return sample(*shape, dtype=dtype, low=0, high=6)


test_top_k = table(
    [Case("TopKV2", sample(3, 11, dtype=t), 4) for t in REAL],
    [Case("TopKV2", sample(2, 2, 200, dtype=np.int32), k) for k in [0, 1, 5, 60, 200]],
    Case("TopKV2", [0.0, -np.inf, -0.0, np.inf, 0.0, -1.0], 6),
    Case("TopKV2", np.uint64([1, 2**63 + 1, 2**63]), np.int64(2), index_type=np.int64),
    Case("TopKV2", sample(0, 4), 2),
    Refused("TopKV2", sample(2, 3), 4, match="only 3 elements"),
    Refused("TopKV2", sample(3), -1, match="must not be negative"),
    Refused("TopKV2", 1.0, 1, match="rank 1 or more"),
    [Case("InTopKV2", sample(9, 6), counts(9, dtype=t), t(2)) for t in INDEX],
    Case("InTopKV2", [[1.0, 1, 1], [np.nan, 1, 2], [0, 1, 2], [0, 1, 2]], [2, 2, 3, -1], 1),
    Case("InTopK", sample(9, 6), counts(9), k=3),
    Refused("InTopKV2", sample(2, 3), [0], 1, match="numbers of predictions and targets"),
)

test_where = table(
    [Case(tf.where, sample(*s, dtype=bool)) for s in [(9,), (3, 4, 2), (0, 3)]],
    [Case(tf.where, counts(4, 3).astype(t)) for t in [np.float32, np.int64, np.uint8, *COMPLEX]],
    [Case(tf.where, sample(*s) > level) for s in [(5, 7, 19), (70, 1)] for level in (-9, 0, 2)],
    Case(tf.where, [np.nan, -0.0, 0.5]),
    Case(tf.where, np.complex64([1j, 0])),
)

test_bounds = table(
    [
        [
            Case(op, np.sort(counts(3, 7)).astype(t), counts(3, 4).astype(t))
            for t in [*FLOATING, np.int32, np.int64, np.uint8]
        ]
        + [
            Case(op, [[1.0, 2.0]], [[np.nan, np.inf, -np.inf]], out_type=np.int64),
            Case(op, sample(2, 0), sample(2, 3)),
            Refused(op, sample(2, 3), sample(3, 3), match="numbers of rows"),
        ]
        for op in ["LowerBound", "UpperBound"]
    ],
    [
        Case("Bucketize", counts(3, 4).astype(t), boundaries=[1, 2.5, 4])
        for t in INDEX + FLOATING[:2]
    ],
    Case("Bucketize", [np.nan, np.inf, -np.inf], boundaries=[0.0]),
    Case("Bucketize", 1.0, boundaries=[]),
    Refused("Bucketize", [1.0], boundaries=[2.0, 1.0], match="must be sorted"),
)

test_unique = table(
    [Case("Unique", counts(20).astype(t)) for t in [*FLOATING, *INDEX, np.uint8, bool]],
    Case("Unique", [np.nan, 0.0, -0.0, np.nan, 1.0]),
    Case("Unique", sample(0)),
    Case("UniqueWithCounts", sample(3000, dtype=bytes)),
    Case("Unique", sample(3000, dtype=np.int64, low=-900, high=900) << 40),
    Case("Unique", np.round(sample(3000), 2)),
    Case("UniqueWithCounts", ["b", "", "a", "b", ""], out_idx=np.int64),
    Case("UniqueV2", counts(9), np.int32([])),
    [Case("UniqueWithCountsV2", counts(2, 9, 1) % 2, [axis]) for axis in [0, 1, -1]],
    Refused("Unique", sample(2, 2), match="rank 1"),
    Refused("UniqueV2", sample(2, 2), [2], match="axis 2"),
)

test_sets = table(
    [Case("ListDiff", counts(12).astype(t), counts(3).astype(t)) for t in INDEX + FLOATING[:2]],
    Case("ListDiff", ["a", "b", "a"], ["b", "c"], out_idx=np.int64),
    Case("ListDiff", [1, 1], np.int32([])),
    Refused("ListDiff", [[1]], [1], match="rank 1"),
    [
        Case("DenseToDenseSetOperation", counts(2, 3, 4), counts(2, 3, 3), set_operation=name)
        for name in ["a-b", "b-a", "intersection", "union"]
    ],
    Case("DenseToDenseSetOperation", [["b", "a"]], [["c", "b"]], set_operation="union"),
    Case("DenseToDenseSetOperation", np.int8([[1]]), np.int8([[1]]), set_operation="a-b"),
    Refused("DenseToDenseSetOperation", [[1]], [[1], [2]], set_operation="a-b", match="leading"),
    Refused("DenseToDenseSetOperation", [[1]], [[1]], set_operation="xor", match="'xor'"),
)

test_bincount = table(
    [Case("Bincount", counts(3, 5), 4, sample(3, 5, dtype=t)) for t in INDEX + FLOATING[:2]],
    Case("Bincount", counts(9), 8, NO_WEIGHTS),
    Case("Bincount", counts(0), 2, NO_WEIGHTS),
    Refused("Bincount", [-1], 2, NO_WEIGHTS, match="must not be negative"),
    Refused("Bincount", [1], -2, NO_WEIGHTS, match="negative size"),
    Refused("Bincount", [1], 2, [1.0, 2.0], match="values and the weights"),
    [
        [
            Case("DenseBincount", counts(9), 5, NO_WEIGHTS, binary_output=binary),
            Case("DenseBincount", counts(3, 7), 5, NO_WEIGHTS, binary_output=binary),
            Case(
                "RaggedBincount",
                np.int64([0, 4, 4, 9]),
                counts(9),
                5,
                NO_WEIGHTS,
                binary_output=binary,
            ),
        ]
        for binary in [False, True]
    ],
    Case("DenseBincount", counts(3, 7, dtype=np.int64), np.int64(5), sample(3, 7)),
    Refused("DenseBincount", counts(2, 2, 2), 5, NO_WEIGHTS, match="rank 2 at most"),
    Refused("RaggedBincount", np.int64([0, 4]), counts(3), 5, NO_WEIGHTS, match="from 0 to 3"),
    Case(
        "SparseBincount",
        np.int64([[0, 1], [2, 0], [2, 3]]),
        [1, 2, 2],
        np.int64([3, 4]),
        3,
        sample(3),
    ),
    Case("SparseBincount", np.int64([[0], [2]]), [1, 1], np.int64([3]), 3, NO_WEIGHTS),
    Refused(
        "SparseBincount", np.int64([[5, 0]]), [1], np.int64([3, 4]), 3, NO_WEIGHTS, match="row 5"
    ),
    Case(lambda x: tf.math.bincount(x, minlength=8), counts(9)),
    Refused(
        "SparseBincount", np.int64([[3]]), [1], np.int64([3]), 2, NO_WEIGHTS, match="3 is not in"
    ),
)


test_derivatives = table(
    [Gradient("TopKV2", sample(*shape, dtype=np.float64), 3) for shape in [(5,), (2, 3, 6)]]
)

test_long_rows = table(
    [
        Case("TopKV2", row, k)
        for row in [sample(2, 900), sample(900, dtype=np.int32), np.arange(900.0)]
        for k in (1, 40)
    ],
    [
        Case(op, np.sort(sample(2, length, dtype=np.int32)), sample(2, 37, dtype=np.int32))
        for op in ("LowerBound", "UpperBound")
        for length in (1, 6, 64, 101)
    ],
)
