import numpy as np

from oracle import COMPLEX, Case, Refused, sample, table

DTYPES = [np.float32, np.float64, *COMPLEX]
SOLVE = "MatrixTriangularSolve"


def matrices(*batch, size=4, dtype=np.float32):
    return sample(*batch, size, size, dtype=dtype) + 5 * np.eye(size, dtype=dtype)


test_triangular_solve = table(
    [
        Case(SOLVE, matrices(2, dtype=t), sample(2, 4, 3, dtype=t), lower=lower, adjoint=adjoint)
        for t in DTYPES
        for lower in (False, True)
        for adjoint in (False, True)
    ],
    Case(SOLVE, matrices(), sample(4, 1)),
    Case(SOLVE, matrices(2, 1), sample(3, 4, 2)),
    Case(SOLVE, matrices(size=0), sample(0, 2)),
    Case(SOLVE, [[1.0, 0], [1, 0]], [[1.0, 1], [2, 1]]),
    Refused(SOLVE, sample(3, 4), sample(4, 1), match="rows and columns"),
    Refused(SOLVE, matrices(), sample(3, 1), match="dimensions"),
)

test_log_determinant = table(
    [Case("LogMatrixDeterminant", 3 * sample(6, 5, 5, dtype=t)) for t in DTYPES],
    Case("LogMatrixDeterminant", 1e20 * matrices()),
    [Case("LogMatrixDeterminant", [[1.0, 2], [2, last]]) for last in (4, -np.inf, np.nan)],
    Case("LogMatrixDeterminant", np.zeros((3, 3))),
    [Case("LogMatrixDeterminant", sample(*shape)) for shape in [(2, 0, 0), (0, 2, 2)]],
    Refused("LogMatrixDeterminant", sample(2, 3), match="rows and columns"),
)
