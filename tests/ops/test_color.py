import itertools

import numpy as np
import tensorflow as tf

from oracle.arrays import sample
from oracle.cases import Case, Refused, table
from oracle.gradients import Gradient

IMAGES = sample(2, 5, 7, 3, low=0, high=1)
# Greys, primaries, and every other way in which channels can tie.
TIES = np.float32([list(itertools.product([0, 0.5, 1], repeat=3))])

test_conversions = table(
    [
        [
            Case(op, x)
            for x in (IMAGES, TIES, IMAGES.astype(np.float64), IMAGES[0, 0, 0], IMAGES[:0])
        ]
        + [Refused(op, sample(2, 4), match="3 channels")]
        for op in ("RGBToHSV", "HSVToRGB")
    ],
)

test_adjustments = table(
    [Case("AdjustHue", x, delta) for x in (IMAGES * 255, TIES) for delta in (0.0, 0.3, -0.8)],
    [Case("AdjustSaturation", x, scale) for x in (IMAGES, TIES) for scale in (0.0, 0.4, 3.0)],
    [Case("AdjustContrastv2", x, 1.7) for x in (IMAGES, sample(9, 4, 1), sample(2, 2, 3, 3, 10))],
    [Case(op, IMAGES[:0], 0.5) for op in ("AdjustHue", "AdjustSaturation", "AdjustContrastv2")],
    Refused("AdjustHue", sample(2, 2, 4), 0.5, match="3 channels"),
    Refused("AdjustSaturation", IMAGES, [0.5, 1], match="rank 0"),
    Refused("AdjustContrastv2", sample(4, 3), 0.5, match="rank 3 or more"),
)


COLORS = sample(2, 3, 4, 3, dtype=np.float64, low=0, high=1)


def contrast(x, factor):
    mean = tf.reduce_mean(x, [1, 2], keepdims=True)
    return mean + (x - mean) * factor


def from_hsv(hue, saturation, value):
    sixths = 6 * hue
    strengths = [abs(sixths - 3) - 1, 2 - abs(sixths - 2), 2 - abs(sixths - 4)]
    lacks = [1 - tf.clip_by_value(strength, 0, 1) for strength in strengths]
    return tf.stack([value * (1 - saturation * lack) for lack in lacks], -1)


def to_hsv(x):
    red, green, blue = tf.unstack(x, 3, -1)
    value = tf.reduce_max(x, -1)
    chroma = value - tf.reduce_min(x, -1)
    unless_red = tf.where(tf.equal(green, value), blue - red + 2 * chroma, red - green + 4 * chroma)
    return (
        tf.where(tf.equal(red, value), green - blue, unless_red) / (6 * chroma),
        chroma / value,
        value,
    )


def turn_hue(x, turns):
    hue, saturation, value = to_hsv(x)
    return from_hsv((hue + turns) % 1, saturation, value)


def scale_saturation(x, scale):
    hue, saturation, value = to_hsv(x)
    return from_hsv(hue % 1, tf.minimum(saturation * scale, 1), value)


test_derivatives = table(
    Gradient("RGBToHSV", COLORS, use_differences=True),  # TensorFlow's works in float32 alone.
    Gradient("HSVToRGB", COLORS, use_differences=True),  # TensorFlow gives none.
    Gradient("AdjustContrastv2", IMAGES, 1.7, reference=contrast),
    # These are piecewise linear in the image, so much of the second order is rounding error alone.
    Gradient("AdjustHue", np.float32(COLORS), 0.3, reference=turn_hue, order=1),
    Gradient("AdjustSaturation", np.float32(COLORS), 1.4, reference=scale_saturation, order=1),
)
