import numpy as np
import tensorflow as tf

from oracle import Case, Refused, sample, table


def image(*shape, dtype=np.uint8):
    return sample(*shape, dtype=dtype, low=0, high=np.iinfo(dtype).max + 1)


def through_png(pixels):
    return tf.io.decode_png(tf.io.encode_png(pixels), dtype=pixels.dtype)


test_png = table(
    [
        Case("EncodePng", image(5, 7, c, dtype=t))
        for c in (1, 2, 3, 4)
        for t in (np.uint8, np.uint16)
    ],
    [Case("EncodePng", image(9, 8, 3) // 64, compression=level) for level in (0, 1, 9)],
    Case("EncodePng", image(2, 3, 4, 4, 1)),
    Case(through_png, image(70, 90, 3)),
    Refused("EncodePng", image(2, 2, 5), match="1 to 4 channels"),
    Refused("EncodePng", image(0, 2, 3), match="sides"),
    Refused("EncodePng", image(2, 2, 3), compression=10, match="from -1 to 9"),
)

test_jpeg = table(
    [
        Case("EncodeJpeg", image(19, 21, channels), **options)
        for channels in (1, 3)
        for options in [
            {},
            {"quality": 0},
            {"progressive": True},
            {"optimize_size": True, "chroma_downsampling": False},
            {"density_unit": "cm", "x_density": 7, "y_density": 9, "xmp_metadata": "<a/>"},
        ]
    ],
    Case("EncodeJpeg", image(90, 100, 3), format="rgb", quality=100),
    Refused("EncodeJpeg", image(2, 2, 4), match="1 or 3 channels"),
    Refused("EncodeJpeg", image(2, 2, 3), format="grayscale", match="format"),
    Refused("EncodeJpeg", image(2, 2, 3), quality=101, match="from 0 to 100"),
    Refused("EncodeJpeg", image(2, 0, 3), match="sides"),
)
