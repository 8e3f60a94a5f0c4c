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

DECODER = "CTCBeamSearchDecoder"

test_beam_search = table(
    [
        Case(DECODER, 2 * sample(20, 4, classes), [20, 7, 13, 3], **sizes, merge_repeated=merge)
        for classes in (3, 12)
        for sizes in [{"beam_width": w, "top_paths": p} for w, p in [(1, 1), (4, 3), (100, 2)]]
        for merge in (False, True)
    ],
    # TensorFlow adds probabilities in float32, whatever the dtype.
    Case(DECODER, np.float64(sample(5, 2, 4)), [5, 0], beam_width=3, top_paths=1, tolerance=1e-6),
    Case(DECODER, sample(5, 1, 1), [5], beam_width=3, top_paths=1),
    Refused(DECODER, sample(5, 1, 4), [6], beam_width=3, top_paths=1, match="length 6"),
    Refused(DECODER, sample(5, 1, 4), [5], beam_width=1, top_paths=2, match="beam width"),
    Refused(DECODER, sample(5, 1, 2), [1], beam_width=9, top_paths=3, match="has only 2"),
)
