import numpy as np

from oracle.arrays import COMPLEX, FLOATING, sample
from oracle.cases import Case, Refused, table
from oracle.gradients import Gradient

INDICES = np.int64([[0, 1], [0, 3], [2, 0], [4, 2]])
SHUFFLED = INDICES[[2, 1, 3, 0]]
NO_INDICES = INDICES[:0]
SHAPE = np.int64([6, 4])
TYPES = [np.float32, np.int64, np.float16, bool, bytes]

test_to_dense = table(
    [Case("SparseToDense", INDICES, SHAPE, sample(4, dtype=t), sample(dtype=t)) for t in TYPES],
    Case("SparseToDense", [1, 3], [5], 7, -1),
    Case("SparseToDense", 2, [3], 7, -1),
    Case("SparseToDense", NO_INDICES, SHAPE, sample(0), 1.0),
    Case("SparseToDense", SHUFFLED, SHAPE, sample(4), 0.0, validate_indices=False),
    Refused("SparseToDense", SHUFFLED, SHAPE, sample(4), 0.0, match=r"\[0,3\] is out of order"),
    Refused("SparseToDense", [1, 1], [5], 7, 0, match="repeated"),
    Refused("SparseToDense", [5], [5], 7, 0, validate_indices=False, match="outside the shape"),
    Refused("SparseToDense", INDICES, SHAPE, sample(3), 0.0, match="indices and values"),
)

test_reshape = table(
    [
        Case("SparseReshape", INDICES, SHAPE, np.int64(shape))
        for shape in [[6, 4], [-1], [2, -1, 3], [24, 1]]
    ],
    Case("SparseReshape", NO_INDICES, np.int64([0, 4]), np.int64([-1, 2])),
    Refused("SparseReshape", INDICES, SHAPE, np.int64([5, -1]), match="cannot reshape"),
    Refused("SparseReshape", INDICES, SHAPE, np.int64([-1, -1]), match="negative size"),
    Refused(
        "SparseReshape",
        np.zeros((0, 1), np.int64),
        np.int64([0]),
        np.int64([-1, 0]),
        match="could be any",
    ),
)

test_reorder = table(
    [Case("SparseReorder", SHUFFLED, sample(4, dtype=t), SHAPE) for t in TYPES],
    Case("SparseReorder", NO_INDICES, sample(0), SHAPE),
    Refused("SparseReorder", INDICES, sample(3), SHAPE, match="indices' shape"),
)

test_fill_empty_rows = table(
    [
        Case("SparseFillEmptyRows", INDICES, sample(4, dtype=t), SHAPE, sample(dtype=t))
        for t in TYPES
    ],
    Case("SparseFillEmptyRows", SHUFFLED, sample(4), SHAPE, 9.0),
    Case("SparseFillEmptyRows", NO_INDICES, sample(0), SHAPE, 9.0),
    Case("SparseFillEmptyRows", NO_INDICES, sample(0), np.int64([0, 3]), 9.0),
    Refused("SparseFillEmptyRows", INDICES, sample(4), np.int64([4, 4]), 9.0, match="row 4"),
    Case("RaggedFillEmptyRows", np.int64([0, 0, 3]), ["a", "b", "c"], np.int64(5), "z"),
    Case("RaggedFillEmptyRows", np.int64([]), np.float32([]), np.int64(2), 7.0),
    Refused("RaggedFillEmptyRows", np.int64([2]), [1], np.int64(2), 0, match="2 is not in"),
)


def product(b, indices=SHUFFLED, kind=Case, **attrs):
    return kind("SparseTensorDenseMatMul", indices, sample(4, dtype=b.dtype), SHAPE, b, **attrs)


test_matmul = table(
    [product(sample(4, 35, dtype=t)) for t in [*FLOATING, *COMPLEX, np.int32]],
    product(sample(6, 3, dtype=np.complex64), adjoint_a=True),
    product(sample(3, 4, dtype=np.complex64), adjoint_b=True),
    product(sample(3, 6), np.int32(INDICES), adjoint_a=True, adjoint_b=True),
    product(sample(35, 4), adjoint_b=True),
    product(sample(4, 1)),
    product(sample(5, 3), kind=Refused, match="inner dimensions"),
    product(sample(4, 3), INDICES + 1, kind=Refused, match="outside the shape"),
)


VALUES, DEFAULT = sample(4, dtype=np.float64), np.float64(2)

test_derivatives = table(
    Gradient("SparseToDense", INDICES, SHAPE, VALUES, DEFAULT),
    # TensorFlow's derivative needs a matrix of indices and a vector of values.
    Gradient("SparseToDense", [1, 3], [5], DEFAULT + 1, DEFAULT, use_differences=True),
    Gradient("SparseReorder", SHUFFLED, VALUES, SHAPE),
    Gradient("SparseFillEmptyRows", SHUFFLED, VALUES, SHAPE, DEFAULT),
    [
        Gradient(
            "SparseTensorDenseMatMul",
            INDICES,
            VALUES,
            SHAPE,
            b.T if adjoint_b else b,
            adjoint_a=adjoint_a,
            adjoint_b=adjoint_b,
        )
        for adjoint_a, b in [
            (False, sample(4, 3, dtype=np.float64)),
            (True, sample(6, 3, dtype=np.float64)),
        ]
        for adjoint_b in (False, True)
    ],
    Gradient(
        "RaggedFillEmptyRows",
        np.int64([0, 0, 3]),
        np.float64([1, 2, 3]),
        np.int64(5),
        np.float64(4),
    ),
)

test_many_entries = table(
    [
        Case(
            "SparseTensorDenseMatMul",
            sample(150, 2, dtype=np.int64, low=0, high=20),
            sample(150, dtype=t),
            np.int64([20, 20]),
            sample(20, 20, dtype=t),
            adjoint_a=adjoint,
            adjoint_b=adjoint,
        )
        for t in [np.float32, np.float64, np.complex64]
        for adjoint in (False, True)
    ],
)
