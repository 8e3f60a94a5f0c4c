"""TensorFlow runs these ops only when XLA compiles them."""

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from oracle import Case, Gradient, Refused, doubles, sample, table


def compiled(op, *inputs):
    return Case(op, *inputs, reference=tf.function(op, jit_compile=True))


def part(*size):
    return lambda x, start: xla.dynamic_slice(x, start, tf.constant(size, start.dtype))


STARTS = [[1, 2], [0, 0], [-5, 9], [3, -1], np.int64([2**40, 1])]

test_dynamic_slice = table(
    [compiled(part(2, 3), sample(4, 5), start) for start in STARTS],
    [compiled(part(1, 5), sample(4, 5, dtype=t), [2, 1]) for t in [np.int32, np.bool_, np.float16]],
    compiled(part(0, 2), sample(4, 5), [4, 1]),
    Refused(part(5, 1), sample(4, 5), [0, 0], match="does not fit"),
)

test_dynamic_update_slice = table(
    [compiled(xla.dynamic_update_slice, sample(4, 5), sample(2, 3), start) for start in STARTS],
    compiled(xla.dynamic_update_slice, sample(3, dtype=np.int64), np.int64([7]), [1]),
    compiled(xla.dynamic_update_slice, sample(4, 5), sample(0, 5), [1, 0]),
    compiled(lambda x, start: xla.dynamic_update_slice(x, x, start), sample(4, 5), [1, 1]),
    compiled(lambda x, start: xla.dynamic_update_slice(x, x[:3], start), sample(4, 5), [1, 0]),
    Refused(xla.dynamic_update_slice, sample(4, 5), sample(1, 6), [0, 0], match="does not fit"),
)

test_gradients = table(
    Gradient(part(2, 3), doubles(4, 5), [9, 1], use_differences=True),
    Gradient(xla.dynamic_update_slice, doubles(4, 5), doubles(2, 3), [1, 9], use_differences=True),
)
