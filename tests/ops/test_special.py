import numpy as np
import tensorflow as tf

from oracle import INTEGER, Case, Gradient, Refused, doubles, sample, table

FLOATS = [np.float32, np.float64]
BESSEL = ["BesselI0", "BesselI0e", "BesselI1", "BesselI1e"]


def positive(*shape, dtype=np.float64, seed=0):
    return sample(*shape, dtype=dtype, low=0.3, high=5, seed=seed)


def fractions(*shape, dtype=np.float64):
    return sample(*shape, dtype=dtype, low=0.05, high=0.95)


test_functions = table(
    [
        [
            Case("Ndtri", fractions(20, dtype=t)),
            Case("Erfinv", sample(20, dtype=t, low=-0.95, high=0.95)),
            [
                Case(op, positive(3, 1, dtype=t), positive(5, dtype=t))
                for op in ["Igamma", "Igammac"]
            ],
            Case("Betainc", positive(9, dtype=t), t(2.5), fractions(9, dtype=t)),
            Case("Polygamma", t([[0], [1], [3]]), positive(5, dtype=t)),
            Case("Zeta", 1 + positive(3, 1, dtype=t), positive(5, dtype=t)),
            Case("NextAfter", t([1, 1, -2, np.inf]), t([2, 1, -3, 0]), tolerance=0),  # It is exact.
        ]
        for t in FLOATS
    ],
    [Case(op, sample(20, dtype=t) * t(6)) for op in BESSEL for t in (np.float32, np.float64)],
    Case("IgammaGradA", positive(3, 1), positive(5)),
    [Case(op, np.float64([-2, -1, 0, 1, 2, np.nan])) for op in ["Ndtri", "Erfinv"]],
    [
        Case(op, np.float64([1, -1, 2, np.nan]), np.float64([0, 1, -1, 1]))
        for op in ["Igamma", "Igammac"]
    ],
    Case("Zeta", np.float64([1, 0.5, 2, 3]), np.float64([1, 1, -2, -2.5])),
    [Case("PopulationCount", sample(9, dtype=t)) for t in INTEGER[:6]],
)


def approximate_top(x, shape, **attrs):
    """TensorFlow's op needs a known shape."""
    return tf.raw_ops.ApproxTopK(input=tf.ensure_shape(x, shape), **attrs)


test_order_statistics = table(
    [
        Case("NthElement", sample(2, 3, 7), n, reverse=reverse)
        for n in (0, 4)
        for reverse in (False, True)
    ],
    Case("NthElement", sample(5, dtype=np.uint8), 2),
    Refused("NthElement", sample(2, 3), 3, match="n is 3"),
    Case(approximate_top, sample(2, 9), shape=[2, 9], k=3),
    Case(approximate_top, sample(1, 300), shape=[1, 300], k=5, aggregate_to_topk=False),
    Case(
        lambda x: approximate_top(x, [6, 2], k=2, reduction_dimension=0, is_max_k=False),
        sample(6, 2),
        reference=lambda x: (tf.sort(x, 0)[:2], tf.argsort(x, 0)[:2]),
    ),
)

test_histogram = table(
    Case("HistogramFixedWidth", sample(40, 5), [-1.0, 2.0], 7),
    Case("HistogramFixedWidth", np.arange(11, dtype=np.float32) / 10, [0.0, 1.0], 10),
    Case("HistogramFixedWidth", sample(50, dtype=np.int64), np.int64([-5, 5]), 4),
    Refused("HistogramFixedWidth", [1.0], [2.0, 2.0], 3, match="must be finite and rise"),
    Refused("HistogramFixedWidth", [np.nan], [0.0, 2.0], 3, match="NaN"),
    Refused("HistogramFixedWidth", [1.0], [0.0, 2.0], 0, match="nbins must be positive"),
)

test_cumulative_logsumexp = table(
    [
        Case("CumulativeLogsumexp", sample(2, 5, 3) * 50, axis, exclusive=flag, reverse=not flag)
        for axis, flag in [(1, False), (-1, True)]
    ],
    Case("CumulativeLogsumexp", np.float64([-np.inf, -np.inf, 1, 2]), 0),
    Refused("CumulativeLogsumexp", sample(2), 1, match="axis"),
)

test_coordinates = table(
    Case("UnravelIndex", [0, 7, 23], [2, 3, 4]),
    Case("UnravelIndex", np.int64(5), np.int64([2, 3])),
    Refused("UnravelIndex", [6], [2, 3], match="outside"),
    Case("DataFormatDimMap", [[0, 1], [-1, 2]]),
    Case("DataFormatDimMap", np.int64(4), src_format="NDHWC", dst_format="NCDHW"),
    [Case("DataFormatVecPermute", sample(*shape, dtype=np.int32)) for shape in [(4,), (4, 2)]],
    Case("DataFormatVecPermute", [5, 6], src_format="NHWC", dst_format="WHNC"),
    Refused("DataFormatVecPermute", [1, 2, 3], match="one entry or one pair"),
    Refused("DataFormatDimMap", 0, src_format="NHWW", match="orders of the same"),
)


def labels(*rows):
    indices = [[row, column] for row, items in enumerate(rows) for column in range(len(items))]
    return np.int64(indices), np.int32([item for items in rows for item in items])


def sequences(*rows):
    return *labels(*rows), np.int64([len(rows), max(map(len, rows))])


LABELS = labels([0, 0, 2], [1], [3, 1, 3, 3])

test_ctc_loss = table(
    [
        Case(
            "CTCLoss",
            sample(7, 3, 5),
            *LABELS,
            [7, 2, 6],
            preprocess_collapse_repeated=collapse,
            ctc_merge_repeated=merge,
        )
        for collapse in (False, True)
        for merge in (False, True)
    ],
    Case("CTCLoss", doubles(4, 3, 5), *LABELS, [4, 0, 3], ignore_longer_outputs_than_inputs=True),
    Case("CTCLoss", sample(4, 3, 5), *LABELS, [3, 1, 4]),
    Case("CTCLoss", sample(4, 2, 3), *labels([1, 2], [0, 2, 2]), [4, 3]),
    Refused("CTCLoss", sample(4, 3, 5), *LABELS, [4, 1, 3], match="only 3 steps"),
    Refused("CTCLoss", sample(4, 3, 5), *LABELS, [4, 1, 5], match="length 5"),
    Refused("CTCLoss", sample(7, 3, 4), *LABELS, [7, 7, 7], match="last class is the blank"),
)

test_edit_distance = table(
    [
        Case(
            "EditDistance",
            *sequences([1, 2, 3, 4], [], [5], []),
            *sequences([2, 3, 3], [7, 7], [], [], [1]),
            normalize=normalize,
        )
        for normalize in (False, True)
    ],
    Case(
        "EditDistance",
        *(np.int64([[0, 1, 0], [0, 1, 1]]), ["a", "b"], np.int64([1, 2, 2])),
        *(np.int64([[0, 1, 0]]), ["b"], np.int64([1, 2, 1])),
    ),
)

test_derivatives = table(
    [Gradient(op, fractions(4)) for op in ["Ndtri", "Erfinv"]],
    [Gradient(op, doubles(4)) for op in BESSEL],
    # IgammaGradA has no derivative, here or in TensorFlow.
    [Gradient(op, positive(2, 1), positive(3), order=1) for op in ["Igamma", "Igammac"]],
    Gradient("Betainc", positive(3), positive(3, seed=1), fractions(3), wrt=[2]),
    Gradient("Polygamma", np.float64([[1], [2]]), positive(3), wrt=[1]),
    Gradient("Zeta", 1 + positive(2, 1), positive(3), wrt=[1]),
    Gradient("NextAfter", doubles(3), doubles(2, 1)),
    Gradient("NthElement", np.float64([[3, 1, 1, 5], [4, 2, 8, 6]]), 1),
    # It has no second order. TensorFlow's sums of probabilities are only as exact as float32.
    Gradient("CTCLoss", sample(7, 3, 5), *LABELS, [7, 2, 6], outputs=1, order=1),
)
