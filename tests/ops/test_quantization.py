import numpy as np
import tensorflow as tf

from oracle.arrays import SPECIAL_FLOATS, sample
from oracle.cases import Case, Refused, table
from oracle.gradients import Gradient

X = sample(4, 3, 50) * 3
HALFWAY = np.arange(-12, 12, dtype=np.float32) / 2
LOWS, HIGHS = np.float32([-1, -4, 0]), np.float32([2, 0.5, 3])
QUANTIZED = {
    np.int8: tf.qint8,
    np.uint8: tf.quint8,
    np.int16: tf.qint16,
    np.uint16: tf.quint16,
    np.int32: tf.qint32,
}


def levels(dtype):
    return sample(2, 3, 7, dtype=dtype, low=np.iinfo(dtype).min, high=np.iinfo(dtype).max)


def dequantize(x, low, high, **attrs):
    x = tf.bitcast(x, QUANTIZED[x.dtype.as_numpy_dtype])
    return tf.raw_ops.Dequantize(input=x, min_range=low, max_range=high, **attrs)


test_dequantize = table(
    [
        Case(dequantize, levels(t), -1.3, 5.0, mode=mode)
        for t in QUANTIZED
        for mode in ("MIN_COMBINED", "MIN_FIRST", "SCALED")
    ],
    Case(dequantize, levels(np.int8), -7.0, 5.0, mode="SCALED", narrow_range=True),
    Case(dequantize, levels(np.uint8), 2.0, 2.0, mode="MIN_FIRST"),
    Case(dequantize, levels(np.uint8), -1.0, 2.0, dtype=tf.bfloat16),
    [
        Case(dequantize, levels(np.int8), LOWS, HIGHS, mode=m, axis=1)
        for m in ("MIN_COMBINED", "SCALED")
    ],
    Refused(dequantize, levels(np.int8), LOWS, HIGHS, match="numbers of ranges"),
)

ROUND_TRIP = "QuantizeAndDequantizeV2"


def each_channel_alone(x, lows, highs):
    """TensorFlow's CPU kernel takes only one given range."""
    op = tf.quantization.quantize_and_dequantize_v2
    return tf.stack([op(x[:, c], lows[c], highs[c], range_given=True) for c in range(3)], axis=1)


test_round_trip = table(
    [
        Case(ROUND_TRIP, X, -2.0, 3.0, range_given=given, signed_input=signed, narrow_range=narrow)
        for given in (False, True)
        for signed in (False, True)
        for narrow in (False, True)
    ],
    [
        Case(ROUND_TRIP, HALFWAY, -8.0, 7.0, range_given=True, num_bits=4, round_mode=mode)
        for mode in ("HALF_TO_EVEN", "HALF_UP")
    ],
    Case(ROUND_TRIP, X, LOWS, HIGHS, axis=1),
    Case(ROUND_TRIP, X, LOWS, HIGHS, range_given=True, axis=1, reference=each_channel_alone),
    Case(ROUND_TRIP, X * 0, 0.0, 0.0),
    Case("QuantizeAndDequantizeV4", X.astype(np.float64), np.float64(0), np.float64(0), num_bits=5),
    Refused(ROUND_TRIP, X, 3.0, 2.0, range_given=True, match="above its maximum"),
    Refused(ROUND_TRIP, X, 0.0, 1.0, num_bits=62, match="num_bits"),
)

RANGES = [(-6.0, 6.0), (-0.1, 3.3), (0.5, 2.0), (-3.0, -1.0)]

test_fake_quantization = table(
    [Case("FakeQuantWithMinMaxArgs", X, min=low, max=high) for low, high in RANGES],
    [Case("FakeQuantWithMinMaxVars", X, low, high) for low, high in [*RANGES, (0.0, 0.0)]],
    Case("FakeQuantWithMinMaxArgs", HALFWAY, min=-7.0, max=7.0, num_bits=4, narrow_range=True),
    Case("FakeQuantWithMinMaxVars", HALFWAY, -8.0, 7.0, num_bits=4),
    Case("FakeQuantWithMinMaxArgs", SPECIAL_FLOATS),
    Case("FakeQuantWithMinMaxVarsPerChannel", sample(5, 4, 3), LOWS, HIGHS, num_bits=6),
    Refused("FakeQuantWithMinMaxArgs", X, min=1.0, max=1.0, match="below max"),
    Refused("FakeQuantWithMinMaxVars", X, 0.0, 1.0, num_bits=17, match="num_bits"),
    Refused("FakeQuantWithMinMaxVarsPerChannel", X, LOWS, HIGHS, match="numbers of ranges"),
)


# Gradients go straight through the rounding, and TensorFlow has none of the second order.
test_derivatives = table(
    Gradient("FakeQuantWithMinMaxArgs", X, min=-1.3, max=2.0, num_bits=3, order=1),
    [
        Gradient("FakeQuantWithMinMaxVars", X, low, high, num_bits=4, narrow_range=True, order=1)
        for low, high in [(-1.3, 2.0), (0.5, 2.0), (0.0, 0.0)]
    ],
    Gradient("FakeQuantWithMinMaxVarsPerChannel", X.transpose(0, 2, 1), LOWS, HIGHS, order=1),
    [
        Gradient(f"QuantizeAndDequantize{v}", X, -1.3, 2.0, range_given=True, order=1)
        for v in ("V2", "V4")
    ],
    Gradient(
        "QuantizeAndDequantizeV4",
        X,
        LOWS,
        HIGHS,
        range_given=True,
        axis=1,
        reference=each_channel_alone,
        order=1,
    ),
)
