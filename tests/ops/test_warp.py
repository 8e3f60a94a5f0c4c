import numpy as np
import pytest
import tensorflow as tf

from oracle import Case, Gradient, Refused, Session, doubles, sample, table

TRANSFORMS = [[0.8, -0.6, 2.3, 0.6, 0.8, -1.7, 0, 0], [3.1, 0.2, -14.2, 0.3, 2.7, -9.1, 0.01, 0.02]]
AT_INFINITY = [[1.0, 0, 0, 0, 1, 0, -0.5, 0]]
V3 = "ImageProjectiveTransformV3"

test_projective_transform = table(
    [
        Case(V3, sample(2, 5, 6, 3), TRANSFORMS, [9, 11], 0.5, interpolation=method, fill_mode=mode)
        for method in ["NEAREST", "BILINEAR"]
        for mode in ["CONSTANT", "REFLECT", "WRAP", "NEAREST"]
    ],
    [
        Case(
            V3,
            sample(2, 5, 6, 1, dtype=t, low=0, high=200),
            TRANSFORMS[:1],
            [4, 4],
            7.0,
            interpolation=method,
        )
        for t, method in [(np.uint8, "BILINEAR"), (np.int64, "NEAREST")]
    ],
    Case(
        "ImageProjectiveTransformV2",
        sample(1, 3, 4, 2),
        AT_INFINITY,
        [3, 4],
        interpolation="BILINEAR",
        fill_mode="REFLECT",
    ),
    Refused(
        V3,
        sample(3, 2, 2, 1),
        TRANSFORMS,
        [2, 2],
        0.0,
        interpolation="NEAREST",
        match="numbers of transforms",
    ),
    Refused(
        V3,
        sample(2, 2, 2, 1),
        TRANSFORMS,
        [0, 2],
        0.0,
        interpolation="NEAREST",
        match="must be positive",
    ),
)

ZEROS = {"uniform_noise": False, "noise": "zero"}

test_glimpse = table(
    [
        Case(
            op,
            sample(3, 8, 9, 2),
            [3, 4],
            np.float32([[0.1, 0.3], [-0.9, 0.8], [2, -3]]) * (1 if normalized else 4),
            centered=centered,
            normalized=normalized,
            **ZEROS,
        )
        for op in ["ExtractGlimpse", "ExtractGlimpseV2"]
        for centered in (False, True)
        for normalized in (False, True)
    ],
    Case("ExtractGlimpseV2", sample(1, 8, 9, 2), [3, 4], [[0.0, 0.0]]),
    Refused("ExtractGlimpseV2", sample(1, 4, 4, 1), [2, 2], [[0.0, 0.0]] * 2, match="offsets"),
)


@pytest.mark.parametrize("noise", ["uniform", "gaussian"])
def test_noise_outside_an_image_stays_within_its_values(noise):
    image = sample(1, 6, 6, 2, low=3, high=5)
    with tf.Graph().as_default() as graph:
        glimpse = tf.image.extract_glimpse(image, [9, 9], [[5.0, 5.0]], noise=noise)
    (values,) = Session(graph).run([glimpse])
    assert image.min() <= values.min() < 4 < values.max() <= image.max()


WINDOW = {"ksizes": [1, 2, 3, 2, 1], "strides": [1, 1, 2, 3, 1]}

test_volume_patches = table(
    [
        Case("ExtractVolumePatches", sample(2, 3, 6, 7, 2), padding=p, **WINDOW)
        for p in ["SAME", "VALID"]
    ],
    Case("ExtractVolumePatches", sample(1, 1, 1, 1, 2, dtype=np.int32), padding="SAME", **WINDOW),
    Refused("ExtractVolumePatches", sample(3, 6, 7, 2), padding="SAME", **WINDOW, match="rank 5"),
    Gradient(
        "ExtractVolumePatches",
        doubles(1, 2, 3, 3, 1),
        padding="SAME",
        use_differences=True,
        **WINDOW,
    ),  # TensorFlow's needs known shapes.
)

BOXES = np.sort(sample(2, 12, 2, 2, low=-0.3, high=1.3), axis=2).reshape(2, 12, 4)

test_draw_boxes = table(
    [Case("DrawBoundingBoxes", sample(2, 20, 17, channels), BOXES) for channels in (1, 3, 4)],
    Case("DrawBoundingBoxesV2", sample(2, 9, 8, 3), BOXES[..., ::-1], sample(5, 4)),
    Case("DrawBoundingBoxesV2", sample(2, 9, 8, 3, dtype=np.float16), BOXES, sample(2, 3)),
    Refused("DrawBoundingBoxes", sample(2, 4, 4, 2), BOXES, match="1, 3 or 4 channels"),
    Refused("DrawBoundingBoxesV2", sample(2, 4, 4, 3), BOXES, sample(2, 2), match="colours"),
)

test_suppression_by_overlaps = table(
    [
        Case(
            "NonMaxSuppressionWithOverlaps",
            sample(20, 20, low=0, high=1),
            sample(20),
            most,
            0.8,
            -0.5,
        )
        for most in (0, 3, 20)
    ],
    Case(
        "NonMaxSuppressionWithOverlaps",
        np.full((3, 3), 0.5, np.float32),
        [1.0, 2.0, 2.0],
        3,
        0.5,
        1.0,
    ),
    Refused(
        "NonMaxSuppressionWithOverlaps", sample(2, 3), sample(2), 1, 0.5, 0.0, match="overlaps"
    ),
)
