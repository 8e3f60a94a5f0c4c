import numpy as np
import tensorflow as tf

from oracle import Case, Refused, sample, table

KERNELS = [
    "lanczos1",
    "lanczos3",
    "lanczos5",
    "gaussian",
    "box",
    "triangle",
    "keyscubic",
    "MitchellCubic",
]
IMAGES = sample(2, 11, 7, 3)
UNMOVED = ([1.0, 1.0], [0.0, 0.0])

test_scale_and_translate = table(
    [
        Case("ScaleAndTranslate", IMAGES, [6, 15], [0.4, 1.9], [0.7, -1.2], kernel_type=k, **extra)
        for k in KERNELS
        for extra in ({}, {"antialias": False})
    ],
    [
        Case("ScaleAndTranslate", sample(1, 4, 5, 1, dtype=t), [3, 3], [0.75, 0.6], [0.0, 0.0])
        for t in (np.uint8, np.int64, np.float16, np.float64)
    ],
    [
        Case(tf.image.resize, IMAGES, [4, 9], method=method, antialias=True)
        for method in ("bilinear", "bicubic", "gaussian")
    ],
    Case("ScaleAndTranslate", sample(1, 1, 1, 2), [3, 2], [3.0, 2.0], [0.0, 0.0]),
    Case("ScaleAndTranslate", sample(0, 3, 3, 2), [3, 2], *UNMOVED),
    Refused("ScaleAndTranslate", IMAGES, [0, 2], *UNMOVED, match="empty side"),
    Refused("ScaleAndTranslate", IMAGES, [2, 2], [-1.0, 1.0], [0.0, 0.0], match="positive"),
    Refused("ScaleAndTranslate", IMAGES, [2, 2], *UNMOVED, kernel_type="sinc", match="'sinc'"),
)


def window(strides=(1, 1), rates=(1, 1), padding="SAME"):
    return {"strides": [1, *strides, 1], "rates": [1, *rates, 1], "padding": padding}


test_dilation = table(
    [
        Case("Dilation2D", IMAGES, sample(3, 2, 3), **window(strides, rates, padding))
        for strides, rates in [((1, 1), (1, 1)), ((2, 3), (1, 1)), ((1, 2), (3, 2))]
        for padding in ("SAME", "VALID")
    ],
    [
        Case("Dilation2D", sample(1, 4, 4, 2, dtype=t), sample(2, 2, 2, dtype=t), **window())
        for t in (np.uint8, np.int32, np.float16, np.float64)
    ],
    Case("Dilation2D", sample(1, 1, 1, 2), sample(2, 2, 2), **window(rates=(4, 4))),
    Case("Dilation2D", sample(0, 4, 4, 2), sample(2, 2, 2), **window()),
    Refused("Dilation2D", IMAGES, sample(2, 2, 4), **window(), match="channels"),
)
