import numpy as np

from oracle.arrays import sample
from oracle.cases import Case, Refused, table


def boxes(*shape):
    """Their corners come in either order, and some lie outside the unit square."""
    return sample(*shape, 4, low=-0.2, high=1.2)


def scores(*shape):
    return sample(*shape, low=0, high=1)


BOXES, SCORES = boxes(60), scores(60)
V3, V4, V5 = (f"NonMaxSuppressionV{version}" for version in (3, 4, 5))

test_single_class = table(
    Case("NonMaxSuppression", BOXES, SCORES, 20, iou_threshold=0.3),
    [Case("NonMaxSuppressionV2", BOXES, SCORES - 0.5, 100, iou) for iou in (0.0, 0.4, 1.0)],
    [Case(V3, BOXES, SCORES, limit, 0.3, 0.4) for limit in (0, 5, 100)],
    Case(V3, BOXES, SCORES.round(1), 100, 0.3, 0.2),
    Case(V3, BOXES.round(), SCORES, 100, 0.3, 0.2),
    Case(V3, BOXES, np.where(SCORES > 0.8, np.nan, SCORES), 100, 0.3, -np.inf),
    Case(V3, BOXES[:0], SCORES[:0], 5, 0.3, 0.2),
    Case(V3, BOXES[:9].astype(np.float16), SCORES[:9].astype(np.float16), 5, 0.3, 0.2),
    [Case(V4, BOXES, SCORES, 40, 0.2, 0.3, pad_to_max_output_size=pad) for pad in (False, True)],
    [
        Case(V5, BOXES, SCORES, 50, 0.3, 0.2, sigma, pad_to_max_output_size=pad)
        for sigma in (0.0, 0.1, 0.5)
        for pad in (False, True)
    ],
    Refused(V3, BOXES, SCORES[1:], 5, 0.3, 0.2, match="numbers of boxes and scores"),
    Refused(V3, BOXES[:, :3], SCORES, 5, 0.3, 0.2, match="4 columns"),
    Refused(V3, BOXES, SCORES, 5, 1.5, 0.2, match="iou_threshold"),
    Refused(V3, BOXES, SCORES, [5, 5], 0.3, 0.2, match="max_output_size must have rank 0"),
    Refused(V5, BOXES, SCORES, 5, 0.3, 0.2, -1.0, match="soft_nms_sigma"),
)

COMBINED = "CombinedNonMaxSuppression"

test_combined = table(
    [
        Case(
            COMBINED,
            boxes(2, 30, q),
            scores(2, 30, 3),
            4,
            total,
            0.3,
            0.2,
            pad_per_class=pad,
            clip_boxes=pad,
        )
        for q in (1, 3)
        for total in (7, 20)
        for pad in (False, True)
    ],
    Case(COMBINED, boxes(1, 2, 1), scores(1, 2, 3), 5, 40, 0.5, 0.0, pad_per_class=True),
    Case(COMBINED, boxes(1, 400, 1), scores(1, 400, 8), 10, 30, 0.5, 0.1),
    Refused(COMBINED, boxes(2, 5, 2), scores(2, 5, 3), 4, 7, 0.3, 0.2, match="numbers of classes"),
    Refused(COMBINED, boxes(2, 5, 1), scores(2, 5, 3), 4, 0, 0.3, 0.2, match="max_total_size"),
)
