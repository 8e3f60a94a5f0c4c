import numpy as np

from oracle.arrays import COMPLEX, FLOATING, sample
from oracle.cases import Case, Refused, table
from oracle.gradients import Gradient

TYPES = [*FLOATING, np.int32, np.int64, np.uint8]
IDS = [1, 1, 1, 2, 4, 4]
NO_IDS = np.int32([])
ROWS = [3, 0, 3, 1, 2, 0]
SPARSE_OPS = ["SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN"]


def types_of(reduction):
    return TYPES if reduction in ("Min", "Max") else [*TYPES, COMPLEX[0]]


test_sorted = table(
    [
        Case(f"Segment{name}", sample(6, 3, dtype=t), IDS)
        for name in ["Sum", "Mean", "Prod", "Min", "Max"]
        for t in types_of(name)
    ],
    Case("SegmentSum", sample(6), np.int64(IDS)),
    Case("SegmentMax", [np.inf, 1, -np.inf], [0, 0, 1]),
    Case("SegmentSum", sample(0, 2), NO_IDS),
    Refused("SegmentSum", sample(3), [0, 2, 1], match="must be sorted"),
    Refused("SegmentSum", sample(2), [-1, 0], match="must not be negative"),
    Refused("SegmentSum", sample(3), [0, 0], match="numbers of rows and segment ids"),
)

test_unsorted = table(
    [
        Case(f"UnsortedSegment{name}", sample(2, 3, 2, dtype=t), [[3, 0, -1], [0, 3, 1]], 5)
        for name in ["Sum", "Prod", "Min", "Max"]
        for t in types_of(name)
    ],
    Case("UnsortedSegmentSum", sample(3), np.int64(1), np.int64(2)),
    Case("UnsortedSegmentSum", sample(0, 2), NO_IDS, 2),
    Case("UnsortedSegmentMax", [-np.inf, np.inf], [0, 1], 2),
    Refused("UnsortedSegmentSum", sample(2), [0, 2], 2, match=r"2 is not in \[0, 2\)"),
    Refused("UnsortedSegmentSum", sample(2), [0], 2, match="must start with"),
    Refused("UnsortedSegmentSum", sample(1), [0], -1, match="must not be negative"),
)

test_sparse = table(
    [Case(op, sample(4, 5, dtype=t), ROWS, IDS) for op in SPARSE_OPS for t in FLOATING],
    [Case(f"{op}WithNumSegments", sample(4, 2, 2), np.int64(ROWS), IDS, 7) for op in SPARSE_OPS],
    Case("SparseSegmentSum", sample(4, dtype=np.int32), ROWS, np.int64(IDS)),
    Case("SparseSegmentMean", sample(4, 2), NO_IDS, NO_IDS),
    Case("SparseSegmentMeanWithNumSegments", sample(4, 2), NO_IDS, NO_IDS, 2),
    Refused("SparseSegmentSum", sample(3, 2), ROWS, IDS, match=r"3 is not in \[0, 3\)"),
    Refused("SparseSegmentSum", sample(4, 2), ROWS, IDS[1:], match="indices and the segment ids"),
    Refused("SparseSegmentSumWithNumSegments", sample(4), ROWS, IDS, 4, match="segment id 4"),
)


DOUBLES = sample(6, 2, dtype=np.float64)
TIES_AND_ZEROS = np.float64([[0, 2], [3, 2], [0, 0], [1, 0], [0, 5], [4, 5]])
REDUCTIONS = ["Sum", "Prod", "Min", "Max"]

test_derivatives = table(
    [Gradient(f"Segment{name}", DOUBLES, IDS) for name in [*REDUCTIONS, "Mean"]],
    [Gradient(f"UnsortedSegment{name}", DOUBLES, [3, 0, 3, 1, 3, 0], 5) for name in REDUCTIONS],
    # There is no second derivative at a tie, and TensorFlow's is wrong at a zero.
    [Gradient(f"Segment{name}", TIES_AND_ZEROS, IDS, order=1) for name in REDUCTIONS[1:]],
    [
        Gradient(f"UnsortedSegment{name}", DOUBLES.reshape(2, 3, 2), [[1, -1, 0], [1, 1, -1]], 3)
        for name in REDUCTIONS
    ],
    [Gradient(op, DOUBLES, ROWS, IDS) for op in SPARSE_OPS],
    [Gradient(f"{op}WithNumSegments", DOUBLES, ROWS, IDS, 7) for op in SPARSE_OPS],
)

MANY_IDS = sample(700, dtype=np.int32, low=-1, high=40)

test_many_rows = table(
    [
        [
            [
                Case(f"UnsortedSegment{name}", sample(700, width, low=0.9, high=1.1), MANY_IDS, 41)
                for name in ["Sum", "Prod", "Min", "Max"]
            ],
            [
                Case(
                    f"Segment{name}", sample(700, width, low=1, high=2), np.sort(MANY_IDS // 12 + 1)
                )
                for name in ["Sum", "Mean", "Max"]
            ],
        ]
        for width in (1, 3, 21)
    ],
)
