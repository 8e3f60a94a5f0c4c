"""Making test arrays, and comparing results."""

import zlib

import numpy as np
from ml_dtypes import bfloat16

HALVES = [np.float16, bfloat16]
FLOATING = [np.float32, np.float64, *HALVES]
COMPLEX = [np.complex64, np.complex128]
SIGNED = [np.int8, np.int16, np.int32, np.int64]
UNSIGNED = [np.uint8, np.uint16, np.uint32, np.uint64]
INTEGER = SIGNED + UNSIGNED
REAL = FLOATING + INTEGER
NUMERIC = REAL + COMPLEX

SPECIAL_FLOATS = np.array(
    [0.0, -0.0, 1, -1, 0.5, -2.5, 1e-30, -1e-30, 88, -88, 200, -200, 3e38, np.inf, -np.inf, np.nan],
    np.float32,
)

# An element may be off by this times the sum of its magnitude and the median magnitude.
TOLERANCES = {
    "float32": 1e-5,
    "complex64": 1e-5,
    "float64": 1e-11,
    "complex128": 1e-11,
    "float16": 4e-3,
    "bfloat16": 3e-2,
}


def sample(*shape, dtype=np.float32, low=None, high=None, seed=0):
    """Random values that depend on the arguments alone.

    Floats are standard normal and integers lie within 9 of zero, unless `low` and `high` give a
    half-open range. `dtype` may also be `bool` or `bytes`.
    """
    rng = np.random.default_rng([zlib.crc32(repr((shape, low, high)).encode()), seed])
    if dtype is bytes:
        words = [b"w" * (n % 30) + b"%d" % n for n in rng.integers(0, 1000, shape).flat]
        return np.array(words, object).reshape(shape)
    kind = np.dtype(dtype).kind
    if kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if kind in "iu":
        default_low = -9 if kind == "i" else 0
        bounds = (default_low if low is None else low, 10 if high is None else high)
        return np.asarray(rng.integers(*bounds, shape, dtype))

    def draw():
        return rng.standard_normal(shape) if low is None else rng.uniform(low, high, shape)

    return np.asarray(draw() + 1j * draw() if kind == "c" else draw()).astype(dtype)


def array(value):
    """As TensorFlow converts Python values: to int32, float32, or an object array of bytes."""
    result = np.asarray(value)
    if result.dtype.kind in "SUO":
        texts = np.asarray(value, object)
        encoded = [text.encode() if isinstance(text, str) else text for text in texts.flat]
        return np.array(encoded, object).reshape(texts.shape)
    if isinstance(value, np.ndarray | np.generic):
        return result
    return result.astype({"i": np.int32, "f": np.float32}.get(result.dtype.kind, result.dtype))


def assert_same(got, want, tolerance=None, context=""):
    """Floats must be close, with NaN and infinity in the same places. All else must be equal."""
    got, want = array(got), array(want)
    assert got.dtype == want.dtype, f"{context}: dtype {got.dtype}, expected {want.dtype}"
    assert got.shape == want.shape, f"{context}: shape {got.shape}, expected {want.shape}"
    if want.dtype.name not in TOLERANCES:
        np.testing.assert_array_equal(got, want, err_msg=context)
        return
    if tolerance is None:
        tolerance = TOLERANCES[want.dtype.name]
    exact = np.complex128 if want.dtype.kind == "c" else np.float64
    got, want = got.astype(exact), want.astype(exact)
    magnitudes = np.abs(want[np.isfinite(want) & (want != 0)])
    typical = np.median(magnitudes) if magnitudes.size else 1.0
    np.testing.assert_allclose(got, want, tolerance, tolerance * typical, err_msg=context)
