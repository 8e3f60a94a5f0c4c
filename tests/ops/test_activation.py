import numpy as np

from oracle import (
    COMPLEX,
    FLOATING,
    REAL,
    SPECIAL_FLOATS,
    Case,
    Gradient,
    Refused,
    doubles,
    sample,
    table,
)
from oracle.batches import each

WIDE = [np.float32, np.float64]

ACTIVATIONS = {
    **dict.fromkeys(["Relu", "Relu6"], REAL),
    **dict.fromkeys(["LeakyRelu", "Elu", "Selu", "Softplus", "Softsign"], FLOATING),
}
RESULT_GRADIENTS = [f"{op}Grad" for op in ["Sigmoid", "Tanh", "Sqrt", "Rsqrt", "Reciprocal", "Inv"]]
GRADIENTS = {
    **{f"{op}Grad": dtypes for op, dtypes in ACTIVATIONS.items()},
    **dict.fromkeys(RESULT_GRADIENTS, FLOATING + COMPLEX),
}


def special_values(op):
    """Special arguments or results, under a gradient of 0 or 2."""
    for dtype in WIDE:
        values = np.append(SPECIAL_FLOATS, 6).astype(dtype)
        for gradient in (np.zeros_like(values), np.full_like(values, 2)):
            yield (values, gradient) if op in RESULT_GRADIENTS else (gradient, values)


test_activations = table(
    [
        each(op, [sample(37, dtype=t) for t in dtypes] + [SPECIAL_FLOATS.astype(t) for t in WIDE])
        for op, dtypes in ACTIVATIONS.items()
    ],
    [each("LeakyRelu", [sample(9, dtype=t) for t in WIDE], alpha=a) for a in (0.01, 3.0, -1.0)],
)

test_gradients = table(
    [
        each(op, [(sample(37, dtype=t), sample(37, dtype=t, seed=1)) for t in dtypes])
        for op, dtypes in GRADIENTS.items()
    ],
    [each(op, special_values(op)) for op in GRADIENTS],
    Case("LeakyReluGrad", sample(9), sample(9, seed=1), alpha=0.7),
    Case("ReluGrad", [np.nan, np.inf], [-1.0, -1.0]),
    Refused("ReluGrad", sample(2), sample(1), match="must be equal"),
    Refused("TanhGrad", sample(2), sample(3), match="must be equal"),
)


def special_rows(length):
    rows = sample(6, length) * 100
    rows[0, 0] = rows[1, -1] = np.nan
    rows[2, 1] = np.inf
    rows[3, 1:] = rows[4] = -np.inf
    return rows


test_softmax = table(
    [
        [
            each(op, [sample(2, 3, 5, dtype=t) for t in FLOATING]),
            each(op, [sample(3, n) for n in (1, 2, 8, 15, 16, 17, 24, 31, 32, 33, 47, 65, 1100)]),
            each(op, [sample(7), sample(131, 3), sample(0, 3), sample(3, 0)]),
            each(op, [special_rows(n).astype(t) for n in (3, 37) for t in WIDE]),
            Case(op, sample(1001, 10)),
            Refused(op, sample(), match="rank 1 or more"),
        ]
        for op in ["Softmax", "LogSoftmax"]
    ]
)


test_derivatives = table(
    [Gradient(op, 4 * doubles(3, 5)) for op in [*ACTIVATIONS, "Softmax", "LogSoftmax"]],
    [Gradient(op, np.array([-1.0, 0, 6, 7])) for op in ACTIVATIONS],
    [Gradient(op, sample(2, 3, 19)) for op in ["Relu", "Tanh", "Softmax"]],
    [Gradient(op, doubles(7), doubles(7, seed=1)) for op in GRADIENTS],
    Gradient("LeakyRelu", doubles(7), alpha=0.5),
    Gradient("LeakyReluGrad", doubles(7), doubles(7, seed=1), alpha=0.5),
)
