import numpy as np

from oracle import Case, Gradient, Refused, doubles, sample, table
from oracle.storage import STORED

PADDINGS = [[1, 2], [0, 1], [2, 0]]
MODES = ["REFLECT", "SYMMETRIC"]

test_pad = table(
    [Case("Pad", sample(3, 2, 4, dtype=t), PADDINGS) for t in STORED],
    [Case("PadV2", sample(3, 2, 4, dtype=t), PADDINGS, sample(dtype=t)) for t in STORED],
    Case("Pad", sample(1, 90, 90, 9), np.array([[0, 0], [3, 3], [3, 3], [0, 0]])),
    Case("Pad", sample(2, 3), [[0, 0], [0, 0]]),
    Case("PadV2", sample(0, 2), [[1, 1], [1, 0]], 7.0),
    Case("Pad", sample(), np.zeros((0, 2), np.int32)),
    Refused("Pad", sample(3), [[-1, 0]], match="negative"),
    Refused("Pad", sample(3, 3), [[1, 1]], match=r"shape \[2,2\]"),
    Refused("PadV2", sample(3), [[1, 1]], [1.0, 2.0], match="scalar"),
)

test_mirror_pad = table(
    [
        [
            Case("MirrorPad", sample(3, 2, 4), PADDINGS, mode=mode),
            Case("MirrorPad", sample(3, dtype=bytes), np.array([[2, 2]]), mode=mode),
            Case("MirrorPad", sample(1, 70, 70, 8), [[0, 0], [4, 4], [9, 9], [0, 0]], mode=mode),
            Case("MirrorPadGrad", sample(6, 3, 6), PADDINGS, mode=mode),
            Case("MirrorPadGrad", sample(7, dtype=np.int32), [[2, 2]], mode=mode),
        ]
        for mode in MODES
    ],
    Case("MirrorPad", sample(2, 3), [[2, 2], [3, 3]], mode="SYMMETRIC"),
    Refused("MirrorPad", sample(3), [[3, 0]], mode="REFLECT", match="too wide"),
    Refused("MirrorPad", sample(3), [[0, 4]], mode="SYMMETRIC", match="too wide"),
    Refused("MirrorPadGrad", sample(3), [[2, 2]], mode="REFLECT", match="cannot take"),
)


test_derivatives = table(
    Gradient("Pad", doubles(2, 3, 4), PADDINGS),
    Gradient("Pad", doubles(2, 3, 4), np.int64(PADDINGS), hidden=[1]),
    # TensorFlow gives the padding value no gradient.
    Gradient("PadV2", doubles(2, 3, 4), PADDINGS, doubles(), use_differences=True),
    [Gradient("MirrorPad", doubles(3, 2, 4), PADDINGS, mode=mode) for mode in MODES],
    [Gradient("MirrorPadGrad", doubles(6, 3, 5), PADDINGS, mode=mode) for mode in MODES],
)
