import numpy as np

from oracle import (
    COMPLEX,
    FLOATING,
    SIGNED,
    SPECIAL_FLOATS,
    UNSIGNED,
    Case,
    Gradient,
    doubles,
    sample,
    table,
)
from oracle.batches import each

INEXACT = FLOATING + COMPLEX
WIDE = [np.float32, np.float64]

# For each op, its dtypes and a range of arguments in which it is defined.
OPS = {
    "Abs": (FLOATING + SIGNED, -9, 9),
    "Neg": (INEXACT + SIGNED, -9, 9),
    "Sign": (INEXACT + SIGNED, -3, 3),
    "Floor": (FLOATING, -9, 9),
    "Ceil": (FLOATING, -9, 9),
    "Round": (FLOATING, -9, 9),
    "Rint": (WIDE, -9, 9),
    "Square": (INEXACT + SIGNED + UNSIGNED, 0, 100),
    **dict.fromkeys(["Sqrt", "Rsqrt", "Reciprocal", "Inv", "Log", "Log1p"], (INEXACT, 0.1, 9)),
    **dict.fromkeys(["Exp", "Expm1", "Sin", "Cos", "Sinh", "Cosh", "Asinh"], (INEXACT, -4, 4)),
    **dict.fromkeys(["Tan", "Tanh", "Sigmoid", "Atan"], (INEXACT, -1.4, 1.4)),
    **dict.fromkeys(["Asin", "Acos", "Atanh"], (INEXACT, -0.9, 0.9)),
    "Acosh": (INEXACT, 1.1, 9),
    **dict.fromkeys(["Erf", "Erfc", "IsNan", "IsInf", "IsFinite"], (FLOATING, -3, 3)),
    **dict.fromkeys(["Lgamma", "Digamma"], ([*WIDE, np.float16], 0.1, 30)),
}

test_dtypes = table(
    [
        each(op, [sample(37, dtype=t, low=low, high=high) for t in dtypes])
        for op, (dtypes, low, high) in OPS.items()
    ]
)

test_special_values = table(
    [each(op, [SPECIAL_FLOATS.astype(t) for t in WIDE]) for op in OPS],
    [Case(op, [-2.5, -1.5, -0.5, 0.49999997, 0.5, 1.5, 2.5, 8388609]) for op in ["Round", "Rint"]],
    [Case(op, np.array([-128, 127], np.int8)) for op in ["Abs", "Neg", "Square"]],
    [Case(op, sample(20, dtype=np.float64, low=-9, high=0)) for op in ["Lgamma", "Digamma"]],
    [Case(op, sample(9, dtype=np.complex64) * np.float32(1e-6)) for op in ["Expm1", "Log1p"]],
    # TensorFlow's kernel turns every integer into zero, against its own documentation.
    Case("Round", sample(9, dtype=np.int32), reference=lambda x: x + 0),
    Case("Sign", np.zeros(2, np.complex64)),
)

test_sizes = table(
    each("Exp", [sample(), sample(0, 3), *[sample(n) for n in (1, 2, 7, 8, 9, 16, 17, 33)]]),
    Case("Tanh", sample(30_011)),
)

DOMAINS = {
    (-3, 3): "Abs Neg Sign Floor Ceil Round Rint Square Exp Expm1 Sigmoid Sin Cos Atan Sinh Cosh "
    "Tanh Asinh Erf Erfc",
    (0.2, 3): "Sqrt Rsqrt Reciprocal Inv Log Log1p",
    (-0.9, 0.9): "Tan Asin Acos Atanh",
    (1.1, 3): "Acosh",
}


test_derivatives = table(
    [
        Gradient(op, doubles(2, 3, low=low, high=high))
        for (low, high), ops in DOMAINS.items()
        for op in ops.split()
    ],
    [Gradient(op, doubles(5, low=0.2, high=4)) for op in ["Lgamma", "Digamma"]],
    Gradient("Abs", np.array([0.0, -0.0, 2])),
)
