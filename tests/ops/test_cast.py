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
