import numpy as np
import tensorflow as tf

from oracle import (
    COMPLEX,
    FLOATING,
    INTEGER,
    NUMERIC,
    REAL,
    SIGNED,
    SPECIAL_FLOATS,
    Case,
    Gradient,
    Refused,
    doubles,
    sample,
    table,
)
from oracle.batches import each

INEXACT = FLOATING + COMPLEX
WIDE = [np.float32, np.float64]
INDEX = [np.int32, np.int64]

OPS = {
    "Add": [*INEXACT, *SIGNED, np.uint8],
    **dict.fromkeys(["AddV2", "Sub", "Mul", "Div"], NUMERIC),
    **dict.fromkeys(["RealDiv", "MulNoNan", "DivNoNan", "Xdivy", "Xlogy", "Xlog1py"], INEXACT),
    **dict.fromkeys(["FloorDiv", "FloorMod", "TruncateDiv", "Maximum", "Minimum"], REAL),
    **dict.fromkeys(["Mod", "TruncateMod"], WIDE + INDEX),
    "SquaredDifference": INEXACT + INDEX,
    "Atan2": FLOATING,
}


def nonzero(*shape, dtype):
    values = sample(*shape, dtype=dtype, seed=1)
    values[values == 0] = 3
    return values


def special_pairs(dtype):
    values = SPECIAL_FLOATS.astype(dtype)
    return values[:, None], values


test_dtypes = table(
    [
        each(op, [(sample(3, 7, dtype=t), nonzero(7, dtype=t)) for t in dtypes])
        for op, dtypes in OPS.items()
    ],
    Case("Add", sample(3, 1, dtype=bytes), sample(4, dtype=bytes)),
    Case("Add", "ab", ""),
)

test_special_values = table([each(op, [special_pairs(t) for t in WIDE]) for op in [*OPS, "Pow"]])

SMALL_SHAPES = [
    ((), ()),
    ((1, 1), (1,)),
    ((19,), ()),
    ((0, 3), (3,)),
    ((2, 1), (2, 0)),
    ((2, 5, 5, 3), (3,)),
    ((7, 5), (7, 1)),
    ((5, 1), (1, 6)),
    ((2, 1, 3, 1, 2), (3, 1, 2, 1)),
    ((3, 130), (3, 1)),
    ((3, 1), (130,)),
    ((2, 3, 130), (2, 1, 130)),
]
# These fill more than a block of scratch, which must be refilled when the repeated values change.
BLOCKED_SHAPES = [
    ((900, 3), (3,)),
    ((3, 150, 7), (3, 1, 7)),
    ((300, 9), (300, 1)),
    ((3, 1100), (3, 1)),
    ((2, 1, 200), (2, 3, 1)),
    ((2100,), ()),
]
THREADED_SHAPES = [((23_003, 3), (3,)), ((53, 1301), (53, 1))]


def both_ways(shapes, dtype):
    pairs = [(sample(*a, dtype=dtype), sample(*b, dtype=dtype, seed=1)) for a, b in shapes]
    return pairs + [pair[::-1] for pair in pairs]


test_broadcasting = table(
    [each("Sub", both_ways(SMALL_SHAPES, t)) for t in (np.float32, np.int8, np.complex128)],
    [each("Sub", both_ways(BLOCKED_SHAPES, t)) for t in (np.float32, np.int16, np.int64)],
    [Case("Sub", sample(*a), sample(*b)) for a, b in THREADED_SHAPES],
    Refused("Mul", sample(2, 3), sample(4), match=r"\[2,3\] and \[4\] do not broadcast"),
)


def overwriting(x, row):
    """Each op is the last to read its operands, on either side or on both."""
    y = tf.exp(row) - tf.sin(x) * row
    return tf.raw_ops.AddN(inputs=[y, x, y]) / (y * y + 1)


test_overwriting = table(Case(overwriting, sample(40, 33), sample(33)))

LOWEST = np.iinfo(np.int32).min
DIVISIONS = ["Div", "FloorDiv", "TruncateDiv", "Mod", "FloorMod", "TruncateMod"]

test_integers = table(
    [Refused(op, [4, 5], [2, 0], match="division by zero") for op in DIVISIONS],
    # The quotient wraps, where the processor would trap.
    [
        Case(op, [LOWEST, 7], -1, reference=lambda x, _, op=op: -x if "Div" in op else 0 * x)
        for op in DIVISIONS
    ],
    [Case(op, [LOWEST, 2**31 - 1], [-3, 5]) for op in ["AddV2", "Sub", "Mul", *DIVISIONS]],
    Case("FloorDiv", np.array([255, 7], np.uint8), np.uint8(255)),
)

test_pow = table(
    each("Pow", [(sample(9, dtype=t, low=0.1, high=3), sample(9, dtype=t)) for t in INEXACT]),
    each("Pow", [(sample(9, dtype=t), sample(9, dtype=t, low=0, high=12)) for t in SIGNED]),
    each("Pow", [(SPECIAL_FLOATS, e) for e in (2.0, 3.0, 0.5, -0.5, -1.0, 0.0, 1.0, 1.7)]),
    Case("Pow", sample(3, 130, low=0, high=4), [[2.0], [0.3], [3.0]]),
    Refused("Pow", [2, 2], [1, -1], match="negative power -1"),
)

test_clip = table(
    each(
        "ClipByValue",
        [(sample(19, dtype=t), t(1), t(4)) for t in [*FLOATING, *SIGNED, np.uint8, np.uint16]],
    ),
    Case("ClipByValue", SPECIAL_FLOATS, -1.0, sample(16, low=0, high=3)),
    Case("ClipByValue", sample(3, 7), sample(3, 7, seed=1), sample(3, 7, seed=2)),
    Case("ClipByValue", sample(5), 1.0, -1.0),
    Refused("ClipByValue", sample(5), [0.0], 1.0, match="a scalar or have the input's shape"),
)


def terms(count, *shape, dtype=np.float32):
    return tuple(sample(*shape, dtype=dtype, seed=seed) for seed in range(count))


test_add_n = table(
    each("AddN", [(terms(3, 2, 5, dtype=t),) for t in INEXACT + INTEGER]),
    each("AddN", [(terms(1, 4),), (terms(2),), (terms(9, 3),), (terms(2, 0),), (terms(4, 2500),)]),
    Refused("AddN", (sample(2), sample(1)), match="must be equal"),
)

TRUNCATED = ["TruncateMod", "Mod"]
ZERO_ONE, ONE_ZERO = np.array([0.0, 0, 1, 1]), np.array([1.0, 0, 1, 0])


test_derivatives = table(
    [
        Gradient(op, doubles(2, 1, 3, low=0.5, high=3), doubles(4, 1, low=0.5, high=3))
        for op in OPS
        if op not in TRUNCATED
    ],
    # TensorFlow has no derivative, or none for the divisor.
    [Gradient(op, 5 * doubles(2, 3), doubles(3), use_differences=True) for op in TRUNCATED],
    [
        Gradient("Mul", doubles(*a), doubles(*b, seed=1))
        for a, b in [((), (3,)), ((2, 3), ()), ((2, 3), (2, 3)), ((1, 3), (2, 1)), ((0, 3), (3,))]
    ],
    Gradient(lambda x: x * x - x, doubles(2, 3)),
    Gradient("Pow", sample(19), 2.0, wrt=[0]),
    Gradient("Pow", np.array([0.0, -2, -2, 3]), np.array([2.0, 3, 2, 0])),
    [Gradient(op, ZERO_ONE, ONE_ZERO) for op in ["Maximum", "Minimum", "MulNoNan", "DivNoNan"]],
    [
        Gradient(op, np.array([0.0, 0, 2]), np.array([0.0, 2, 3]))
        for op in ["Xdivy", "Xlogy", "Xlog1py"]
    ],
    Gradient("ClipByValue", np.array([-2.0, -1, 0, 1, 2]), np.float64(-1), np.float64(1)),
    Gradient("ClipByValue", doubles(9), doubles(9, low=-1, high=0), doubles(9, low=0, high=1)),
    Gradient("AddN", terms(3, 2, 3, dtype=np.float64)),
)
