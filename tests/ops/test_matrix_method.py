import numpy as np
import tensorflow as tf

from oracle import Case, Gradient, Refused, doubles, sample, table

DTYPES = [np.float32, np.float64, np.complex128]

test_lu = table(
    [Case("Lu", sample(2, 4, 4, dtype=t)) for t in DTYPES],
    Case("Lu", doubles(40, 40), output_idx_type=tf.int64),
    Case("Lu", sample(0, 2, 2)),
    Refused("Lu", np.ones((2, 2), np.float32), match="not invertible"),
    Refused("Lu", sample(2, 3), match="rows and columns"),
)


def eig(matrix):
    """What depends neither on the vectors' phases nor on the order within a conjugate pair."""
    values, vectors = tf.linalg.eig(matrix)
    rebuilt = vectors * values[..., None, :] @ tf.linalg.inv(vectors)
    return tf.abs(values), tf.math.real(values), rebuilt, tf.norm(vectors, axis=-2)


test_eig = table(
    [Case(eig, sample(2, 4, 4, dtype=t)) for t in DTYPES],
    Case(tf.linalg.eigvals, sample(5, 5, dtype=np.complex128)),
    Refused("Eig", sample(2, 3), Tout=tf.complex64, match="rows and columns"),
)

test_least_squares = table(
    [
        Case(
            "MatrixSolveLs",
            doubles(2, *shape),
            doubles(2, shape[0], 2),
            np.float64(weight),
            fast=fast,
        )
        for shape in [(6, 3), (3, 6)]
        for weight, fast in [(0, True), (0.5, True), (0.5, False)]
    ],
    [
        Case("MatrixSolveLs", sample(7, 2, dtype=t), sample(7, 1, dtype=t), np.float64(0))
        for t in DTYPES
    ],
    Case("MatrixSolveLs", np.ones((3, 2)), doubles(3, 1), np.float64(0), fast=False),
    Refused("MatrixSolveLs", sample(3, 2), sample(4, 1), np.float64(0), match="numbers of rows"),
)

test_tridiagonal_solve = table(
    [
        Case("TridiagonalSolve", sample(2, 3, 6, dtype=t), sample(2, 6, 2, dtype=t))
        for t in DTYPES[1:]
    ],
    [Case("TridiagonalSolve", sample(3, size), sample(size, 1)) for size in (1, 2)],
    Case("TridiagonalSolve", doubles(3, 5), doubles(5, 3), partial_pivoting=False),
    Case("TridiagonalSolve", doubles(3, 5), doubles(5, 3), perturb_singular=True),
    Case("TridiagonalSolve", np.zeros((3, 3)), doubles(3, 1)),
    Refused("TridiagonalSolve", sample(2, 4), sample(4, 1), match="numbers of diagonals"),
)

test_cross = table(
    [
        Case("Cross", sample(2, 3, dtype=t), sample(2, 3, dtype=t, seed=1))
        for t in (np.float32, np.int8, np.int64)
    ],
    Refused("Cross", sample(2), sample(2), match="length"),
    Gradient("Cross", doubles(2, 3), doubles(2, 3, seed=1)),
)
