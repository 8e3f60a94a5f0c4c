import numpy as np
import pytest
import tensorflow as tf

from oracle import FLOATING, Case, Gradient, Refused, doubles, table

test_range = table(
    [Case("Range", *np.array([2, 11, 3], t)) for t in [*FLOATING, np.int32, np.int64]],
    [Case("Range", *ends) for ends in [(5, -4, -2), (3, 3, 1), (0.0, 1.0, 0.1), (1.0, -1.0, -0.3)]],
    Case("Range", 0.1, 0.4, 0.1),
    Case("Range", 0.5, 1000.0, 0.01),
    Case("Range", -(2**31), 2**31 - 1, 2**30),
    Refused("Range", 0, 5, 0, match="zero"),
    Refused("Range", 5, 0, 1, match="do not lead"),
    Refused("Range", 0.0, 1e30, 1.0, match="too large"),
    Refused("Range", 0.0, np.nan, 1.0, match="do not lead"),
    Refused("Range", [0, 1], 5, 1, match="scalar"),
)


@pytest.mark.parametrize("dtype", FLOATING)
def test_lengths_that_hang_on_rounding(dtype):
    ends = [(a / 10, (a + n * d) / 10, d / 10) for a in (1, 7) for d in (1, 3) for n in range(1, 9)]

    def ranges(rows):
        triples = [tf.unstack(row, 3) for row in tf.unstack(rows, len(ends))]
        return [tf.raw_ops.Range(start=a, limit=b, delta=step) for a, b, step in triples]

    Case(ranges, np.array(ends, dtype)).check()


test_linspace = table(
    [Case("LinSpace", t(-1), t(2.5), n) for t in [np.float32, np.float64] for n in [1, 2, 12]],
    Case("LinSpace", 3.0, 1.0, np.int64(4)),
    Refused("LinSpace", 0.0, 1.0, 0, match="positive"),
)


test_derivatives = table(
    # TensorFlow gives these no gradient.
    Gradient("Range", *np.array([0.5, 3.2, 0.75]), use_differences=True),
    [Gradient("LinSpace", *doubles(2), count, use_differences=True) for count in [1, 4]],
)
