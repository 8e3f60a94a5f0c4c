import itertools

import numpy as np

from oracle.arrays import sample
from oracle.cases import Case, Refused, table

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
