import itertools

import numpy as np
import pytest
import tensorflow as tf

from oracle import FLOATING, NUMERIC, REAL, Gradient, Refused, Session, doubles, sample, table
from oracle.batches import each
from oracle.driver import simd_targets

OPS = {
    **dict.fromkeys(["Sum", "Mean", "Prod", "EuclideanNorm"], NUMERIC),
    **dict.fromkeys(["Min", "Max"], REAL),
    **dict.fromkeys(["All", "Any"], (bool,)),
}
FLOAT_OPS = [op for op, dtypes in OPS.items() if np.float32 in dtypes]
NO_AXES = np.zeros(0, np.int32)
AXIS_SETS = [list(axes) for n in range(1, 5) for axes in itertools.combinations(range(4), n)]


def near_one(*shape):
    """Values whose sums do not cancel and whose products do not overflow."""
    return sample(*shape, low=0.9, high=1.1)


def with_specials(length, dtype):
    """Each row and column has one special value, each in another place."""
    values = [sample(length, length, dtype=dtype) for _ in range(3)]
    for matrix, special in zip(values, [np.nan, np.inf, -np.inf], strict=True):
        np.fill_diagonal(matrix, special)
    return np.stack(values)


test_dtypes = table(
    [
        each(op, [(sample(4, 3, dtype=t, low=1, high=5), axis) for t in dtypes for axis in (0, 1)])
        for op, dtypes in OPS.items()
    ],
    each("Mean", [(np.array([x, x, 1], t), 0) for x, t in [(200, np.uint8), (-(2**31), np.int32)]]),
    each("L2Loss", [sample(3, 7, dtype=t) for t in FLOATING] + [sample(), sample(0), sample(5000)]),
)

test_axes = table(
    [
        each("Sum", [(sample(2, 3, 4, 5), axes) for axes in AXIS_SETS], keep_dims=keep)
        for keep in (False, True)
    ],
    each("EuclideanNorm", [(sample(3, 1, 4, 1), axes) for axes in [*AXIS_SETS, NO_AXES]]),
    each("Max", [(sample(2, 3, 4), axes) for axes in (-1, [-1, 0], np.int64(1), NO_AXES)]),
    each("Mean", [(sample(), NO_AXES), (sample(3, 1), 1), (sample(2, 3, 2, 3, 2, 3), [0, 2, 4])]),
    Refused("Sum", sample(2, 3), 2, match="axis 2 is out of range for rank 2"),
    Refused("Sum", sample(), 0, match="out of range"),
    Refused("Max", sample(2, 3), [1, -1], match="axis 1 twice"),
)

test_sizes = table(
    [
        each(
            op,
            [(near_one(3, n), 1) for n in (2, 7, 8, 9, 32, 45, 150)]
            + [(near_one(2, n, width), 1) for n, width in [(7, 3), (70, 9), (5, 75), (3, 300)]],
        )
        for op in FLOAT_OPS
    ],
    each("Sum", [(sample(*s, dtype=np.int32), 1) for s in [(2, 4100), (2, 130, 3), (1, 3, 300)]]),
    [
        each(
            op,
            [
                (sample(3, 150, dtype=t, high=120), axis)
                for t in (np.uint8, np.int32, np.int64)
                for axis in (0, 1)
            ],
        )
        for op in ["Sum", "Min", "Max"]
    ],
    each("Mean", [(near_one(2, 4100), 1), (near_one(2, 9, 9, 40), [1, 2])]),
    [
        each(op, [(sample(0, 3, dtype=t), axis) for t in dtypes for axis in (0, 1)])
        for op, dtypes in {
            **dict.fromkeys(FLOAT_OPS, (np.float32, np.int32)),
            "All": [bool],
        }.items()
    ],
)

test_special_values = table(
    [
        each(
            op, [(with_specials(37, t), axis) for t in (np.float32, np.float64) for axis in (1, 2)]
        )
        for op in ["Sum", "Min", "Max"]
    ],
    [
        each(op, [(sample(20, 2, dtype=bool), 1), (sample(2, 20, dtype=bool), 0)])
        for op in ["All", "Any"]
    ],
)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [((4_000_000,), [0]), ((1_000_000, 3), [0]), ((3, 2000, 300), [1]), ((500, 3, 2000), [0, 2])],
    ids=str,
)
def test_long_sums_are_accurate_and_the_same_on_any_threads(shape, axes):
    period = sample(1000, low=0, high=1)
    with tf.Graph().as_default() as graph:
        source = tf.compat.v1.placeholder(tf.float32, period.shape)
        x = tf.reshape(tf.tile(source, [np.prod(shape) // period.size]), shape)
        total = tf.reduce_sum(x, axes)
    exact = np.resize(period, shape).sum(tuple(axes), np.float64)
    session = Session(graph)
    for target in simd_targets():
        results = []
        for threads in (1, 2, 3):
            session.reopen(simd=target, threads=threads)
            results += session.run([total], {source: period})
        np.testing.assert_allclose(results[0], exact, rtol=2e-6)
        np.testing.assert_array_equal(results[1:], results[:-1])


test_derivatives = table(
    [
        [
            Gradient(op, doubles(2, 3, 4), [-1, 0]),
            Gradient(op, doubles(2, 3, 4), 1, keep_dims=True),
            Gradient(op, doubles(2, 3, 4), [-2], hidden=[1]),
            Gradient(op, doubles(2, 3), np.int64([0, 1])),
        ]
        for op in FLOAT_OPS
    ],
    [Gradient(op, doubles(), NO_AXES) for op in ["Sum", "Mean", "Prod"]],
    [Gradient(op, doubles(0, 3), 1) for op in ["Sum", "Mean"]],
    [
        Gradient(op, np.array([[1.0, 1, 0], [0, 0, 2], [3, 2, 4]]), 1)
        for op in ["Min", "Max", "Prod"]
    ],
    Gradient("L2Loss", doubles(2, 3)),
)
