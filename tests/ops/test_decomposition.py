import numpy as np
import tensorflow as tf

from oracle import COMPLEX, Case, Refused, sample, table

DTYPES = [np.float32, np.float64, *COMPLEX]
SHAPES = [(2, 5, 3), (3, 5), (1, 1)]
LOW_RANK = np.outer([1.0, 2.0, 0.0, -1.0], [3.0, 0.0, 1.0])


def gram(vectors):
    """Plus one, so that the zeros' rounding is measured against the vectors' length."""
    return tf.matmul(vectors, vectors, adjoint_a=True) + 1


def rebuilt(left, values, right):
    count = tf.shape(values)[-1]
    scaled = left[..., :count] * tf.cast(values, left.dtype)[..., None, :]
    return tf.matmul(scaled, right[..., :count], adjoint_b=True)


# A vector is defined only up to its sign or phase, so these give what does not depend on that.
def svd(matrix, **attrs):
    s, u, v = tf.raw_ops.Svd(input=matrix, **attrs)
    return s, rebuilt(u, s, v), gram(u), gram(v)


def eigh(matrix):
    e, v = tf.raw_ops.SelfAdjointEigV2(input=matrix)
    return e, rebuilt(v, e, v), gram(v)


test_qr = table(
    [Case("Qr", sample(2, 4, 3, dtype=t)) for t in DTYPES],
    [Case("Qr", sample(*shape), full_matrices=full) for shape in SHAPES for full in [False, True]],
    Case("Qr", np.triu(sample(3, 3))),
    Case("Qr", sample(0, 3, 2)),
    Refused("Qr", sample(3), match="rank 2"),
)

test_svd = table(
    [Case(svd, sample(*shape, dtype=t)) for t in DTYPES for shape in SHAPES[:2]],
    [Case(svd, sample(*shape), full_matrices=True) for shape in SHAPES],
    [Case(svd, matrix) for matrix in [LOW_RANK, np.zeros((3, 2)), np.diag([0.0, 2.0, 0.0, -3.0])]],
    Case(svd, sample(30, 24, dtype=np.float64)),
    Case(lambda x: tf.linalg.svd(x * 1e200, compute_uv=False) / 1e200, LOW_RANK),
    Case(lambda x: tf.linalg.svd(x, compute_uv=False), [[1.0, np.nan], [0.0, 1.0]]),
    Case(tf.linalg.pinv, LOW_RANK),
)

test_self_adjoint_eig = table(
    [Case(eigh, sample(2, 4, 4, dtype=t)) for t in DTYPES],
    [Case(eigh, matrix) for matrix in [np.eye(3)[::-1], np.zeros((2, 2)), -np.ones((3, 3))]],
    Case(eigh, sample(24, 24, dtype=np.float64)),
    Case(tf.linalg.eigvalsh, sample(3, 3)),
    Refused("SelfAdjointEigV2", sample(2, 3), match="rows and columns"),
)

test_vectors_that_are_not_asked_for_are_scalars = table(
    Case(
        lambda x: [tf.shape(y) for y in tf.raw_ops.Svd(input=x, compute_uv=False)], sample(2, 3, 4)
    ),
    Case(
        lambda x: [tf.shape(y) for y in tf.raw_ops.SelfAdjointEigV2(input=x, compute_v=False)],
        sample(3, 3),
    ),
)
