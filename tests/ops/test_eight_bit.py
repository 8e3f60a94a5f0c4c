import numpy as np
import tensorflow as tf

from oracle import Case, Gradient, Refused, sample, table
from oracle.cases import apply_op

QUANTIZED = {
    tf.int8: tf.qint8,
    tf.uint8: tf.quint8,
    tf.int16: tf.qint16,
    tf.uint16: tf.quint16,
    tf.int32: tf.qint32,
}
PLAIN = {quantized: plain for plain, quantized in QUANTIZED.items()}


def levels(*shape, dtype=np.uint8, seed=0):
    limits = np.iinfo(dtype)
    return sample(*shape, dtype=dtype, low=limits.min, high=limits.max, seed=seed)


def on_levels(op, *positions):
    """The op, with integers in place of its quantized outputs and the inputs at `positions`."""

    def run(*inputs, **attrs):
        inputs = list(inputs)
        for i in positions:
            inputs[i] = tf.nest.map_structure(
                lambda x: tf.bitcast(x, QUANTIZED[x.dtype]), inputs[i]
            )
        outputs = apply_op(op, inputs, attrs)
        return [tf.bitcast(y, PLAIN[y.dtype]) if y.dtype in PLAIN else y for y in outputs]

    run.__name__ = op
    return run


quantize = on_levels("QuantizeV2")
HALVES = np.arange(-20, 20, dtype=np.float32) / 2

test_quantize = table(
    [
        Case(quantize, sample(200) * 2, low, 3.0, T=t, mode=mode)
        for mode in ["MIN_COMBINED", "MIN_FIRST", "SCALED"]
        for t, low in [(tf.quint8, -1.3), (tf.qint8, -2.0), (tf.qint16, 0.5)]
    ],
    Case(quantize, sample(9), 0.0, 0.0, T=tf.quint8, mode="MIN_FIRST"),
    [
        Case(
            quantize,
            HALVES,
            -127.0,
            127.0,
            T=tf.qint8,
            mode="SCALED",
            narrow_range=True,
            round_mode=mode,
        )
        for mode in ["HALF_AWAY_FROM_ZERO", "HALF_TO_EVEN"]
    ],
    [
        Case(quantize, sample(4, 2, 9), [-1.0, -3.0], [2.0, 0.5], T=tf.qint8, mode=mode, axis=1)
        for mode in ["MIN_COMBINED", "SCALED"]
    ],
    Refused(quantize, sample(3), 1.0, -1.0, T=tf.qint8, match="above its maximum"),
    Refused(quantize, sample(3), [0.0, 0.0], 1.0, T=tf.qint8, match="end of a range"),
)

WIDE = (levels(300, dtype=np.int32) // 1000, -5000.0, 5000.0)

test_requantize = table(
    Case(on_levels("RequantizationRange", 0), *WIDE),
    Case(on_levels("QuantizeDownAndShrinkRange", 0), *WIDE, out_type=tf.quint8),
    [
        Case(on_levels("Requantize", 0), *WIDE, *ends, out_type=tf.quint8)
        for ends in [(-3.0, 4.5), (0.0, 0.0)]
    ],
    Refused(
        on_levels("Requantize", 0), *WIDE, 1.0, 2.0, out_type=tf.quint8, match="from zero or below"
    ),
)

RANGES = (-1.0, 3.0, -0.4, 0.25)
convolve = on_levels("QuantizedConv2D", 0, 1)
multiply = on_levels("QuantizedMatMul", 0, 1)

test_products = table(
    [
        Case(
            convolve,
            levels(2, 6, 7, 40),
            levels(3, 3, 40, 5),
            *RANGES,
            strides=[1, stride, stride, 1],
            padding=padding,
        )
        for stride, padding in [(1, "SAME"), (2, "SAME"), (2, "VALID")]
    ],
    Case(multiply, levels(3, 900), levels(900, 5), *RANGES),
    Case(
        multiply,
        levels(4, 3),
        levels(5, 4),
        0.5,
        2.0,
        -1.0,
        1.0,
        transpose_a=True,
        transpose_b=True,
    ),
    Case(on_levels("QuantizedMul", 0, 1), levels(3, 5), levels(5), *RANGES),
    Refused(multiply, levels(3, 4), levels(5, 2), *RANGES, match="inner dimensions"),
    Refused(multiply, levels(3, 4), levels(4, 2), 1.0, 1.0, 0.0, 1.0, match="must rise"),
)

test_sums = table(
    [
        Case(on_levels("QuantizedAdd", 0, 1), levels(*left), levels(*right, seed=1), *RANGES)
        for left, right in [((3, 5), (3, 5)), ((3, 5), (5,)), ((), (9,)), ((9,), (1,))]
    ],
    [
        Case(
            on_levels("QuantizedBiasAdd", 0, 1),
            levels(2, 9, 5, dtype=t),
            levels(5, dtype=t),
            *RANGES,
            out_type=tf.qint32,
        )
        for t in (np.uint8, np.int8)
    ],
)


def resize_wide_levels(images):
    """They pass through float32, so only that many of their digits count."""
    resized = on_levels("QuantizedResizeBilinear", 0)(images, [5, 4], -1.0, 2.0)[0]
    return tf.cast(resized, tf.float32)


test_layers = table(
    [
        Case(on_levels(op, 0), levels(50, dtype=t), -4.0, 9.0, out_type=QUANTIZED[tf.as_dtype(t)])
        for op in ["QuantizedRelu", "QuantizedRelu6"]
        for t in (np.uint8, np.int32)
    ],
    [
        Case(
            on_levels(op, 0),
            levels(2, 7, 8, 9),
            -1.0,
            2.0,
            ksize=[1, 3, 3, 1],
            strides=[1, 2, 2, 1],
            padding=padding,
        )
        for op in ["QuantizedMaxPool", "QuantizedAvgPool"]
        for padding in ["SAME", "VALID"]
    ],
    [
        Case(
            on_levels("QuantizedConcat", 1),
            1,
            (levels(2, 30, dtype=t), levels(2, 9, dtype=t)),
            (-1.0, 0.5),
            (3.0, 2.0),
        )
        for t in (np.uint8, np.int32)
    ],
    Case(on_levels("QuantizedReshape", 0), levels(2, 6), [3, -1], -1.0, 2.0),
    [
        Case(
            on_levels("QuantizedResizeBilinear", 0), levels(2, 4, 5, 3), [7, 3], -1.0, 2.0, **attrs
        )
        for attrs in [{}, {"align_corners": True}, {"half_pixel_centers": True}]
    ],
    Case(resize_wide_levels, levels(1, 3, 3, 2, dtype=np.int32)),
    Case("QuantizedResizeBilinear", sample(1, 3, 3, 2), [5, 4], -1.0, 2.0),
)

test_round_trip = table(
    Case("QuantizeAndDequantizeV3", sample(30), -1.0, 1.5, 4),
    Case(
        "QuantizeAndDequantizeV3", sample(3, 9), [0.0] * 3, [0.0] * 3, 6, range_given=False, axis=0
    ),
    Refused("QuantizeAndDequantizeV3", sample(3), -1.0, 1.0, 0, match="num_bits"),
    Gradient("QuantizeAndDequantizeV3", sample(5), -1.0, 1.0, 8, order=1),  # It is a staircase.
)
