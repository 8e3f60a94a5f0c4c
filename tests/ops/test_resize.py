import numpy as np
import tensorflow as tf

from oracle.arrays import sample
from oracle.cases import Case, Refused, table
from oracle.gradients import Gradient

ALIGNMENTS = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
IMAGES = sample(2, 7, 10, 3)
SIZES = [[16, 23], [3, 4], [1, 10]]


def resize_cases(op, alignments):
    return [
        [Case(op, IMAGES, size, **attrs) for size in SIZES for attrs in alignments],
        [
            Case(op, sample(1, 5, 4, c, dtype=t), [7, 9])
            for c, t in [(1, np.uint8), (3, np.uint8), (5, np.float64), (2, np.float16)]
        ],
        Case(op, sample(2, 50, 60, 4), [71, 45], **alignments[-1]),
        Case(op, sample(1, 1, 1, 1), [3, 2]),
        Case(op, IMAGES, [7, 10]),
        Case(op, IMAGES[:0], [3, 3]),
        Refused(op, IMAGES, [0, 3], match="sides from 1"),
        Refused(op, IMAGES, [-1, 3], match="negative"),
        Refused(op, IMAGES, [3], match="a height and a width"),
        Refused(op, IMAGES[:, :0], [3, 3], match="sides from 1"),
    ]


test_resize = table(
    [
        resize_cases(op, ALIGNMENTS)
        for op in ("ResizeNearestNeighbor", "ResizeBilinear", "ResizeBicubic")
    ],
    resize_cases("ResizeArea", ALIGNMENTS[:2]),
    # Pictures are often cast back to integers, where the last bit shows.
    Case("ResizeBilinear", sample(1, 9, 9, 3, dtype=np.uint8, high=256), [20, 13], tolerance=0),
    Refused("ResizeBilinear", IMAGES, [3, 3], **ALIGNMENTS[1], **ALIGNMENTS[2], match="both"),
)

test_gradients = table(
    [
        [
            Case("ResizeNearestNeighborGrad", IMAGES, size, **attrs),
            Case("ResizeBilinearGrad", IMAGES, sample(2, *size, 3), **attrs),
        ]
        for size in SIZES
        for attrs in ALIGNMENTS
    ],
    Case("ResizeNearestNeighborGrad", sample(1, 6, 6, 2, dtype=np.int32), [2, 3]),
    [Case("ResizeBilinearGrad", IMAGES, sample(2, 3, 4, 3, dtype=np.float16))],
)

BOXES = np.float32(
    [[0, 0, 1, 1], [0.1, 0.3, 0.8, 0.7], [0.9, 0.8, 0.2, 0.1], [-0.3, 0.5, 0.6, 1.4]]
)
OWNERS = [0, 1, 1, 0]

test_crop_and_resize = table(
    [
        Case("CropAndResize", IMAGES, BOXES, OWNERS, size, method=method, extrapolation_value=9.0)
        for size in ([5, 6], [1, 1], [24, 24])
        for method in ("bilinear", "nearest")
    ],
    Case("CropAndResize", sample(2, 5, 5, 1, dtype=np.uint8), BOXES, OWNERS, [3, 4]),
    Case("CropAndResize", sample(2, 5, 5, 37), BOXES, OWNERS, [3, 4]),
    Case("CropAndResize", IMAGES, BOXES[:0], np.int32([]), [3, 4]),
    Refused("CropAndResize", IMAGES, BOXES, [0, 1, 2, 0], [3, 4], match="box index 2"),
    Refused("CropAndResize", IMAGES, BOXES * np.nan, OWNERS, [3, 4], match="coordinate"),
    Refused("CropAndResize", IMAGES, BOXES[:, :3], OWNERS, [3, 4], match="4 columns"),
    Refused("CropAndResize", IMAGES, BOXES, [0], [3, 4], match="numbers of boxes"),
)


def patches(size, stride, rate, padding):
    lists = {"ksizes": size, "strides": stride, "rates": rate}
    return {name: [1, *values, 1] for name, values in lists.items()} | {"padding": padding}


test_patches = table(
    [
        Case("ExtractImagePatches", IMAGES, **patches([3, 2], stride, rate, padding))
        for stride, rate in [([1, 1], [1, 1]), ([2, 3], [1, 1]), ([2, 1], [2, 3])]
        for padding in ("SAME", "VALID")
    ],
    [
        Case(
            "ExtractImagePatches",
            sample(1, 4, 4, 2, dtype=t),
            **patches([2, 2], [2, 2], [1, 1], "SAME"),
        )
        for t in (np.uint8, np.float16, np.complex64)
    ],
)


def by_matrices(op, sizes, transposed=False, **attrs):
    """A resize or its transpose as a product, for where TensorFlow has no derivative."""

    def reference(x, *_):
        rows, columns = (
            getattr(tf.raw_ops, op)(images=tf.eye(old)[None, :, None], size=[new, 1], **attrs)[
                0, :, 0
            ]
            for old, new in sizes
        )
        return tf.einsum("byxc,yh,xw->bhwc" if transposed else "bhwc,yh,xw->byxc", x, rows, columns)

    return reference


SMALL = sample(2, 4, 5, 2)
SIDES = [(4, 7), (5, 3)]

# These are linear, so forward mode differentiates all that the second order would.
test_linear_derivatives = table(
    [
        Gradient(op, SMALL, [7, 3], order=1, **attrs)
        for op in ("ResizeNearestNeighbor", "ResizeBilinear", "ResizeBicubic")
        for attrs in ALIGNMENTS
    ],
    [
        Gradient(
            "ResizeArea",
            SMALL,
            [7, 3],
            reference=by_matrices("ResizeArea", SIDES, **attrs),
            order=1,
            **attrs,
        )
        for attrs in ALIGNMENTS[:2]
    ],
    Gradient("ResizeNearestNeighborGrad", np.float64(SMALL), [3, 2], order=1, **ALIGNMENTS[2]),
    Gradient(
        "ResizeBilinearGrad",
        sample(2, 7, 3, 2),
        SMALL,
        reference=by_matrices("ResizeBilinear", SIDES, transposed=True, **ALIGNMENTS[2]),
        order=1,
        **ALIGNMENTS[2],
    ),
    Gradient("CropAndResize", SMALL, BOXES, OWNERS, [3, 4], wrt=[0], order=1, method="nearest"),
    [
        Gradient("ExtractImagePatches", np.float64(SMALL), order=1, **attrs)
        for attrs in (
            patches([3, 2], [2, 1], [1, 1], "SAME"),
            patches([2, 2], [1, 1], [2, 3], "VALID"),
        )
    ],
)

# TensorFlow has no second order here, and the boxes are float32, too coarse for differences.
test_crop_derivatives = table(
    [
        Gradient("CropAndResize", SMALL, BOXES[1:], OWNERS[1:], size, order=1)
        for size in ([3, 4], [1, 1])
    ]
)

test_channels = table(
    [Case("ResizeBilinear", sample(2, 9, 30, c, dtype=np.uint8), [4, 7]) for c in (1, 2, 3)],
    [
        Case(op, sample(1, 5, 9, c), [7, 4])
        for op in ("ResizeBicubic", "ResizeArea")
        for c in (1, 6)
    ],
)
