import numpy as np
import tensorflow as tf

from oracle import (
    NUMERIC,
    SPECIAL_FLOATS,
    Case,
    Gradient,
    Refused,
    bfloat16,
    doubles,
    sample,
    table,
)
from oracle.batches import each

DTYPES = [*NUMERIC, bool]


def to_all(x, dtypes=DTYPES, truncate=False):
    return [tf.raw_ops.Cast(x=x, DstT=t, Truncate=truncate) for t in dtypes]


def truncated(x):
    """As integers, so that the last bit counts."""
    halves = [tf.float16] if x.dtype == tf.float64 else [tf.float16, tf.bfloat16]
    single = to_all(x, [tf.float32], truncate=True)[0]
    return [tf.bitcast(y, tf.uint8) for y in [single, *to_all(x, halves, truncate=True)]]


def through_quantized(x):
    quantized = tf.raw_ops.Cast(x=x, DstT=tf.qint8)
    return tf.raw_ops.Cast(x=quantized, DstT=tf.float32), tf.equal(quantized, quantized[::-1])


test_cast = table(
    [Case(to_all, sample(2, 9, dtype=t, low=0, high=100)) for t in DTYPES],
    Case(lambda x: to_all(x, [tf.int32, tf.int64, tf.bool, tf.half, tf.bfloat16]), SPECIAL_FLOATS),
    Case(to_all, np.array([-1, 300, -40_000, 2**40 + 1], np.int64)),
    Case("Cast", np.array([0, 1j, 1], np.complex64), DstT=tf.bool),
    Case("Cast", sample(25_013, dtype=np.uint8), DstT=tf.float32),
    Case("Cast", sample(3001) * 50, DstT=tf.int32),
    Case("Cast", sample(0, 2), DstT=tf.int32),
    Case("Cast", sample(2, dtype=bytes), DstT=tf.string),
    [Case(truncated, sample(20, dtype=t)) for t in (np.float32, np.float64)],
    Case(through_quantized, sample(5, dtype=np.int32)),
    Refused("Cast", sample(2, dtype=bytes), DstT=tf.float32, match="cannot cast string to float32"),
)

test_bitcast = table(
    each("Bitcast", [sample(3), sample(), sample(2, dtype=np.int64), sample(0)], type=tf.uint32),
    Case("Bitcast", sample(3, 4, dtype=np.uint8), type=tf.int32),
    Case("Bitcast", sample(3, dtype=bfloat16), type=tf.int16),
    Case("Bitcast", sample(3, dtype=np.complex64), type=tf.float32),
    Refused("Bitcast", sample(3, dtype=np.uint8), type=tf.int32, match="last dimension must be 4"),
    Refused("Bitcast", np.uint8(1), type=tf.int32, match="last dimension must be 4"),
)


def in_half_precision(x):
    half = tf.cast(x, tf.float16)
    return tf.cast(tf.reduce_mean(tf.tanh(half) * half, 1), tf.float32)


test_derivatives = table(
    Gradient("Cast", sample(5), DstT=tf.float64),
    Gradient("Cast", doubles(5), DstT=tf.float32, tolerance=1e-6),  # The result is float32.
    Gradient(in_half_precision, sample(2, 3), tolerance=2e-2),  # Several steps in float16.
    Gradient(lambda x: x * tf.cast(tf.cast(x, tf.int32), x.dtype), 3 * doubles(5)),
)


FLOAT8 = [tf.dtypes.experimental.float8_e5m2, tf.dtypes.experimental.float8_e4m3fn]
# Every float16, which covers each tie, subnormal and overflow of both dtypes.
EVERY_HALF = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)


def through(x, narrow):
    return tf.cast(tf.cast(x, narrow), x.dtype)


def stored(narrow):
    values = [np.float32([0.3, -448, 1e-3]), np.float32([1.5, 1.5]), np.float32(-2)]
    return [tf.cast(tf.constant(x.astype(narrow.as_numpy_dtype)), tf.float32) for x in values]


test_float8 = table(
    [Case(through, EVERY_HALF, narrow=t, tolerance=0) for t in FLOAT8],  # The results are exact.
    [Case(through, sample(9, dtype=t), narrow=FLOAT8[1]) for t in (np.float64, np.float16)],
    [Case(stored, narrow=t) for t in FLOAT8],
)
