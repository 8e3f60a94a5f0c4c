import numpy as np
import tensorflow as tf

from oracle import COMPLEX, Case, Gradient, Refused, doubles, sample, table

DTYPES = [np.float32, np.float64, *COMPLEX]
SINGULAR = [[1.0, 2.0], [2.0, 4.0]]


def invertible(*batch, size, dtype=np.float32):
    """Well conditioned, with the large elements off the diagonal so that rows must be swapped."""
    exchange = np.eye(size, dtype=dtype)[::-1]
    return sample(*batch, size, size, dtype=dtype) + dtype(size + 3) * exchange


def positive_definite(*batch, size, dtype=np.float32):
    root = invertible(*batch, size=size, dtype=dtype)
    return root @ root.conj().swapaxes(-1, -2)


test_inverse = table(
    [
        Case("MatrixInverse", invertible(2, size=4, dtype=t), adjoint=adjoint)
        for t in DTYPES
        for adjoint in [False, True]
    ],
    Case("MatrixInverse", invertible(3, size=40, dtype=np.float64)),
    [Case("MatrixInverse", sample(*shape)) for shape in [(1, 1), (0, 2, 2), (2, 0, 0)]],
    Refused("MatrixInverse", SINGULAR, match="not invertible"),
    Refused("MatrixInverse", sample(2, 3), match="rows and columns"),
    Refused("MatrixInverse", sample(2), match="rank 2"),
)

test_solve = table(
    [
        Case(
            "MatrixSolve", invertible(2, size=4, dtype=t), sample(2, 4, 3, dtype=t), adjoint=adjoint
        )
        for t in DTYPES
        for adjoint in [False, True]
    ],
    Case("MatrixSolve", invertible(size=3), sample(3, 0)),
    Refused("MatrixSolve", SINGULAR, sample(2, 1), match="not invertible"),
    Refused("MatrixSolve", invertible(size=3), sample(2, 1), match="two sides"),
)

test_determinant = table(
    [Case("MatrixDeterminant", invertible(2, 3, size=3, dtype=t)) for t in DTYPES],
    Case("MatrixDeterminant", SINGULAR),
    Case("MatrixDeterminant", sample(2, 0, 0)),
    Refused("MatrixDeterminant", sample(2, 3), match="rows and columns"),
)

test_cholesky = table(
    [Case("Cholesky", positive_definite(2, size=4, dtype=t)) for t in DTYPES],
    Case("Cholesky", np.tril(positive_definite(size=40, dtype=np.float64))),
    # Where the factorization fails, TensorFlow leaves the upper triangle uninitialised.
    Case(
        "Cholesky",
        [[[1.0, 2.0], [2.0, 1.0]], [[4.0, 0.0], [2.0, 5.0]]],
        reference=lambda x: tf.linalg.band_part(tf.linalg.cholesky(x), -1, 0),
    ),
    Refused("Cholesky", sample(2, 3), match="rows and columns"),
)

MATRICES = invertible(2, size=3, dtype=np.float64)


test_derivatives = table(
    [
        [
            Gradient("MatrixInverse", MATRICES, adjoint=adjoint),
            Gradient("MatrixSolve", MATRICES, doubles(2, 3, 4), adjoint=adjoint),
        ]
        for adjoint in [False, True]
    ],
    Gradient("MatrixDeterminant", MATRICES),
    Gradient("Cholesky", positive_definite(2, size=3, dtype=np.float64)),
)


def well_conditioned(size, dtype):
    """Hermitian and positive definite."""
    roots = sample(size, size, dtype=dtype)
    return (roots @ roots.conj().T / size + np.eye(size)).astype(dtype)


# These are large enough to be halved, several times and unevenly.
test_large_matrices = table(
    [
        case
        for matrix in [
            well_conditioned(size, t) for size in (9, 150) for t in (np.float64, np.complex128)
        ]
        for right in [sample(len(matrix), 29, dtype=matrix.dtype.type)]
        for case in [
            Case("Cholesky", matrix),
            Case("MatrixInverse", matrix[::-1]),
            Case("MatrixSolve", matrix[::-1], right, adjoint=True),
            Case("LogMatrixDeterminant", matrix[::-1]),
            Case("MatrixTriangularSolve", matrix, right, lower=False),
            Case("MatrixTriangularSolve", matrix, right, lower=False, adjoint=True),
        ]
    ]
)
