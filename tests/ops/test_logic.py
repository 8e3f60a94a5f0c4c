import numpy as np

from oracle import INTEGER, NUMERIC, REAL, SPECIAL_FLOATS, Case, Refused, sample, table
from oracle.batches import each

ORDERS = ["Less", "LessEqual", "Greater", "GreaterEqual"]
EQUALITIES = ["Equal", "NotEqual"]


def pairs(dtypes):
    """Each value meets each other one, and itself."""
    return [(sample(9, dtype=t)[:, None], sample(9, dtype=t)) for t in dtypes]


test_comparisons = table(
    [each(op, pairs(REAL)) for op in ORDERS],
    [each(op, pairs([*NUMERIC, bool, bytes])) for op in EQUALITIES],
    [
        each(op, [(SPECIAL_FLOATS[:, None], SPECIAL_FLOATS), (sample(77), 0.0), (1.0, 2.0), (1, 1)])
        for op in ORDERS + EQUALITIES
    ],
    [
        each(
            op,
            [
                (sample(2), sample(3)),
                (sample(2, 1), sample(2)),
                (1, [1, 2]),
                (sample(0), sample(2)),
            ],
            incompatible_shape_error=False,
        )
        for op in EQUALITIES
    ],
    Refused("Equal", sample(2), sample(3), match="do not broadcast"),
    Case("ApproximateEqual", [1.0, 1, 1, np.nan, np.inf], [1.0, 1.000001, 1.1, np.nan, np.inf]),
    each("ApproximateEqual", [(np.ones(3), np.array([1.25, 1.5, 2]))], tolerance=0.5),
    Refused("ApproximateEqual", sample(2), sample(1), match="must be equal"),
)

test_truth_values = table(
    [Case(op, [[True], [False]], [True, False]) for op in ["LogicalAnd", "LogicalOr"]],
    Case("LogicalNot", sample(3, 5, dtype=bool)),
)

SHIFTS = np.array([-1, 0, 1, 7, 8, 31, 32, 63, 64, 100])

test_bits = table(
    [each(op, pairs(INTEGER)) for op in ["BitwiseAnd", "BitwiseOr", "BitwiseXor"]],
    each("Invert", [sample(9, dtype=t) for t in INTEGER]),
    [
        each(op, [(sample(9, 1, dtype=t), SHIFTS.astype(t)) for t in INTEGER])
        for op in ["LeftShift", "RightShift"]
    ],
)
