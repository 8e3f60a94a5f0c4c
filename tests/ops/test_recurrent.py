import numpy as np
import tensorflow as tf

from oracle import Case, Refused, sample, table


def lstm(*steps, batch=3, features=5, units=9, dtype=np.float32):
    state, weights = (batch, units), (features + units, 4 * units)
    shapes = [(*steps, batch, features), state, state, weights, *[(units,)] * 3, (4 * units,)]
    return [sample(*s, dtype=dtype, low=-0.7, high=0.7, seed=i) for i, s in enumerate(shapes)]


def states(*inputs, op):
    """TensorFlow leaves the other outputs uninitialised past `seq_len_max`."""
    names = ["seq_len_max", "x", "cs_prev", "h_prev", "w", "wci", "wcf", "wco", "b"]
    outputs = getattr(tf.raw_ops, op)(**dict(zip(names, inputs, strict=True)))
    return outputs.cs, outputs.h


OPTIONS = [{}, {"use_peephole": True, "cell_clip": 0.3}, {"cell_clip": -1.0}]
SEQUENCES = ["BlockLSTM", "BlockLSTMV2"]

test_lstm = table(
    [Case("LSTMBlockCell", *lstm(), **options) for options in OPTIONS],
    Case("LSTMBlockCell", *lstm(batch=1, units=1), forget_bias=-0.5),
    Case("LSTMBlockCell", *lstm(features=2, units=2, dtype=np.float16)),
    [Case(op, np.int64(4), *lstm(4), **options) for op in SEQUENCES for options in OPTIONS],
    Case("BlockLSTM", np.int64(2), *lstm(2, batch=1), forget_bias=0.25),
    [
        Case(lambda *inputs, op=op: states(*inputs, op=op), np.int64(length), *lstm(4))
        for op in SEQUENCES
        for length in (0, 2)
    ],
    Refused("LSTMBlockCell", sample(3, 6), *lstm()[1:], match="weights"),
    Refused("BlockLSTM", np.int64(4), *lstm(4)[:-1], sample(8), match="bias"),
)


def gru(batch, features, units):
    rows = features + units
    shapes = [(batch, features), (batch, units), (rows, 2 * units), (rows, units)]
    shapes += [(2 * units,), (units,)]
    return [sample(*s, low=-0.7, high=0.7, seed=i) for i, s in enumerate(shapes)]


test_gru = table(
    [Case("GRUBlockCell", *gru(*sizes)) for sizes in [(3, 5, 9), (1, 1, 1), (2, 20, 33)]],
    Refused("GRUBlockCell", sample(2, 5), *gru(3, 5, 9)[1:], match="state"),
)
