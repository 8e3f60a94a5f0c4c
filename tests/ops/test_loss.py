import numpy as np
import tensorflow as tf

from oracle.arrays import FLOATING, sample
from oracle.cases import Case, Refused, table
from oracle.gradients import Gradient

DENSE = "SoftmaxCrossEntropyWithLogits"
SPARSE = "SparseSoftmaxCrossEntropyWithLogits"
EXTREME = np.float32([[-np.inf, 1, 2], [np.inf, 1, 2], [900, -900, 0], [np.nan, 0, 0]])


def labels(*shape, dtype=np.float32):
    return sample(*shape, dtype=dtype, low=0, high=1)


test_cross_entropy = table(
    [Case(DENSE, sample(3, 7, dtype=t), labels(3, 7, dtype=t)) for t in FLOATING],
    [Case(DENSE, sample(3, 7), labels(*shape)) for shape in [(1, 7), (3, 1), (7,)]],
    Case(DENSE, sample(1, 7), labels(3, 7)),
    Case(DENSE, sample(0, 7), labels(0, 7)),
    Case(DENSE, EXTREME, np.float32([[0, 1, 0]] * 4)),
    Refused(DENSE, sample(3, 7), labels(3, 6), match="do not broadcast"),
    Refused(DENSE, sample(7), labels(7), match="rank 2"),
)

test_sparse_cross_entropy = table(
    [Case(SPARSE, sample(3, 7, dtype=t), [6, 0, 2]) for t in FLOATING],
    Case(SPARSE, sample(64, 301), sample(64, dtype=np.int64, low=0, high=301)),
    Case(SPARSE, sample(0, 7), np.int32([])),
    Case(SPARSE, EXTREME, [1, 1, 1, 1]),
    [Refused(SPARSE, sample(2, 3), [0, label], match=f"label {label} is") for label in (-1, 3)],
    Refused(SPARSE, sample(2, 3), [0], match="batch sizes"),
    Refused(SPARSE, sample(2, 0), [0, 0], match="at least one class"),
)

SCORES = sample(12, 3, 4)

test_greedy_decoder = table(
    [Case("CTCGreedyDecoder", SCORES, [12, 0, 7], merge_repeated=m) for m in (False, True)],
    [Case("CTCGreedyDecoder", SCORES, [12, 3, 7], blank_index=blank) for blank in (0, -2)],
    Case("CTCGreedyDecoder", SCORES.astype(np.float64), [1, 2, 3]),
    Case("CTCGreedyDecoder", SCORES, [0, 0, 0]),
    Refused("CTCGreedyDecoder", SCORES, [13, 1, 1], match="length 13"),
    Refused("CTCGreedyDecoder", SCORES, [1, 1, 1], blank_index=4, match="blank_index 4"),
)


LOGITS = sample(3, 5, dtype=np.float64)


def with_distributions(logits, scores):
    return tf.raw_ops.SoftmaxCrossEntropyWithLogits(features=logits, labels=tf.nn.softmax(scores))


test_derivatives = table(
    Gradient(SPARSE, LOGITS, [4, 0, 2]),
    Gradient(SPARSE, LOGITS, [4, 0, 2], outputs=1),
    Gradient(DENSE, LOGITS, labels(3, 5, dtype=np.float64), wrt=[0]),
    # TensorFlow overlooks that the second output varies with the labels, and cannot broadcast.
    [
        Gradient(
            with_distributions, x, sample(*shape, dtype=np.float64, seed=1), use_differences=True
        )
        for x, shape in [(LOGITS, (3, 5)), (LOGITS, (5,)), (LOGITS[:1], (3, 5))]
    ],
)
