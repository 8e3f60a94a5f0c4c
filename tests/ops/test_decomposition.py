import numpy as np
import pytest
import tensorflow as tf

from oracle import COMPLEX, Case, Refused, Session, TenonError, sample, table
from oracle.driver import simd_targets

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

# These are large enough to be divided, and for reflectors to be applied in blocks.
test_large_matrices = table(
    [
        [
            [Case("Qr", sample(*shape, dtype=t)) for shape in [(170, 150), (50, 160)]],
            Case("Qr", sample(110, 30, dtype=t), full_matrices=True),
            [Case(svd, sample(*shape, dtype=t)) for shape in [(101, 101), (40, 110)]],
            Case(svd, sample(110, 30, dtype=t), full_matrices=True),
            Case(eigh, sample(101, 101, dtype=t)),
            Case(tf.linalg.eigvalsh, sample(60, 60, dtype=t)),
            Case(lambda x: tf.linalg.svd(x, compute_uv=False), sample(60, 50, dtype=t)),
        ]
        for t in [np.float64, np.complex128]
    ],
    Case("Qr", sample(4000, 11, dtype=np.float64)),
)


def hard_matrices(size):
    """Symmetric matrices whose values repeat, cluster, vanish or span many magnitudes."""
    unitary = np.linalg.qr(sample(size, size, dtype=np.float64))[0]
    noise = unitary + unitary.T
    steps = np.arange(size)
    beside = np.eye(size, k=1) + np.eye(size, k=-1)
    grades = np.geomspace(1, 1e-150, size)
    spectra = {
        "repeated": steps % 3 - 1.0,
        "clustered": 1 + steps * 1e-15,
        "close": 1 + steps * 1e-9,
        "decaying": np.geomspace(1, 1e-30, size),
        "low rank": steps < 3,
    }
    return {
        **{name: unitary * values @ unitary.T for name, values in spectra.items()},
        "zeros": np.zeros((size, size)),
        "ones": np.ones((size, size)),
        "identity": np.eye(size),
        "exchange": np.eye(size)[::-1],
        "path": beside,
        "wilkinson": np.diag(np.abs(steps - size // 2)) + beside,
        "glued": np.diag(np.abs(steps % 7 - 3.0))
        + beside * np.outer(*[np.where(steps % 7, 1, 1e-9)] * 2),
        "hilbert": 1 / (1 + steps + steps[:, None]),
        "graded": noise * grades * grades[:, None],
        "graded upwards": (noise * grades * grades[:, None])[::-1, ::-1],
        "huge": noise * 1e300,
        "tiny": noise * 1e-290,
    }


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize("size", [2, 9, 25, 103])
def test_hard_matrices_are_factorised_to_working_precision(size, dtype):
    """Their vectors are not unique, so the factors are held to their definitions."""
    hard = hard_matrices(size)
    phases = np.exp(1j * np.arange(size)) if dtype is np.complex128 else np.ones(size)
    hermitian = np.stack(list(hard.values())) * phases * phases.conj()[:, None]
    general = np.concatenate([hermitian, np.triu(hermitian), np.triu(hermitian, 1)])
    with tf.Graph().as_default() as graph:
        a, b = (tf.compat.v1.placeholder(dtype) for _ in range(2))
        fetches = [*tf.raw_ops.SelfAdjointEigV2(input=a), *tf.raw_ops.Svd(input=b)]
        fetches += tf.raw_ops.Qr(input=b)

    def adjoint(x):
        return x.conj().swapaxes(-1, -2)

    def assert_close(got, want):
        got, want = (x.reshape(len(got), -1) for x in np.broadcast_arrays(got, want))
        allowed = 100 * size * np.finfo(dtype).eps * np.abs(want).max(1)
        wrong = np.flatnonzero(~(np.abs(got - want).max(1) <= allowed))
        assert not wrong.size, [list(hard)[i % len(hard)] for i in wrong]

    session = Session(graph)
    for target in simd_targets():
        session.reopen(simd=target)
        e, w, s, u, v, q, r = session.run(fetches, {a: hermitian, b: general})
        assert_close(w * e[:, None] @ adjoint(w), hermitian)
        assert_close(u * s[:, None] @ adjoint(v), general)
        assert_close(q @ r, general)
        for vectors in (w, u, v, q):
            assert_close(adjoint(vectors) @ vectors, np.eye(size))
        assert (np.diff(e.real) >= 0).all()
        assert (np.diff(s.real) <= 0).all()
        assert (s.real >= 0).all()
        assert not np.tril(r, -1).any()


@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_a_matrix_that_is_not_finite_has_no_factors(special):
    x = sample(2, 30, 30)
    x[0, 20, 7] = special
    with tf.Graph().as_default() as graph:
        factors = [*tf.raw_ops.Qr(input=x), *tf.raw_ops.Svd(input=x)]
        values = tf.linalg.eigvalsh(x)
    session = Session(graph)
    for spoilt, sound in session.run(factors):
        assert np.isnan(spoilt).all()
        assert np.isfinite(sound).all()
    with pytest.raises(TenonError, match="not finite"):
        session.run([values])


@pytest.mark.parametrize("shape", [(3, 0), (0, 3)])
def test_the_full_vectors_of_an_empty_matrix_are_the_identity(shape):
    with tf.Graph().as_default() as graph:
        _, u, v = tf.raw_ops.Svd(input=sample(*shape), full_matrices=True)
        q, _ = tf.raw_ops.Qr(input=sample(*shape), full_matrices=True)
    for got, size in zip(Session(graph).run([u, v, q]), [*shape, shape[0]], strict=True):
        np.testing.assert_array_equal(got, np.eye(size))
