import numpy as np
import pytest
import tensorflow as tf

from oracle import SPECIAL_FLOATS, Case, Gradient, Refused, doubles, sample, table
from oracle.storage import STORED

test_transpose = table(
    [Case("Transpose", sample(3, 70, 67, dtype=t), [2, 0, 1]) for t in STORED],
    [
        Case("Transpose", sample(*shape), [1, 0])
        for shape in [(4, 4), (5, 7), (9, 4), (17, 33), (3, 3000), (3000, 3), (257, 322), (0, 3)]
    ],
    Case("Transpose", SPECIAL_FLOATS.reshape(4, 4), np.array([1, 0])),
    Case("Transpose", sample(1, 5, 1, 3), [2, 1, 3, 0]),
    # TensorFlow infers a shape from negative axes, but its kernel aborts on them.
    Case("Transpose", sample(2, 3), [-1, 0], reference=lambda x, _: tf.transpose(x)),
    Case("Transpose", sample(), np.zeros(0, np.int32)),
    [Case("ConjugateTranspose", sample(2, 3, dtype=t), [1, 0]) for t in [np.complex64, np.int32]],
    Case("ConjugateTranspose", sample(3, dtype=np.complex128), [0]),
    Refused("Transpose", sample(2, 3), [0, 0], match="twice"),
    Refused("Transpose", sample(2, 3), [0, 2], match="out of range"),
    Refused("Transpose", sample(2, 3), [0], match="permutation's length"),
)


@pytest.mark.parametrize("seed", range(15))
def test_random_transposes(seed):
    rng = np.random.default_rng(seed)
    rank = 2 + seed % 5
    shape = rng.integers(1, 2 * 20_000 ** (1 / rank), rank).tolist()
    orders = [rng.permutation(rank) for _ in range(4)]
    values = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    Case(lambda x: [tf.transpose(x, order) for order in orders], values).check()


test_invert_permutation = table(
    Case("InvertPermutation", [3, 4, 0, 2, 1]),
    Case("InvertPermutation", np.array([1, 0])),
    Refused("InvertPermutation", [0, -1], match="is -1, which is out of range"),
    Refused("InvertPermutation", [1, 1], match="twice"),
)

test_reverse = table(
    [Case("ReverseV2", sample(3, 4, 9, dtype=t), [0, -1]) for t in STORED],
    [
        Case("ReverseV2", sample(5, 20, 3), np.array(axes, int))
        for axes in [[], [1], [2], [0, 1, 2]]
    ],
    Case("Reverse", sample(2, 3, 4), [True, False, True]),
    Refused("ReverseV2", sample(2, 3), [1, -1], match="twice"),
    Refused("ReverseV2", sample(2, 3), [2], match="out of range"),
    Refused("Reverse", sample(2, 3), [True], match="length of dims"),
)

test_reverse_sequence = table(
    [
        Case("ReverseSequence", sample(3, 3, 3, 3), [0, 3, 2], batch_dim=batch, seq_dim=time)
        for batch, time in [(0, 1), (1, 0), (0, 3), (3, 1)]
    ],
    Case("ReverseSequence", sample(2, 4, dtype=bytes), np.array([4, 1]), seq_dim=1),
    Refused("ReverseSequence", sample(2, 3), [1, 4], seq_dim=1, match=r"\[1\] = 4 is out of range"),
    Refused("ReverseSequence", sample(2, 3), [1], seq_dim=1, match="number of lengths"),
    Refused("ReverseSequence", sample(2, 3), [1, 1], seq_dim=0, match="both"),
)

test_roll = table(
    [Case("Roll", sample(4, 5), shift, 1) for shift in [0, 2, -1, 5, np.int64(-13)]],
    Case("Roll", sample(3, 4, 5), [1, -1, 2, 1], [0, 1, -1, 2]),
    Case("Roll", sample(5, dtype=bytes), [2], [0]),
    Case("Roll", sample(0, 3), [1], [0]),
    Refused("Roll", sample(3), [1], [1], match="out of range"),
    Refused("Roll", sample(3), [1, 1], [0], match="shift and axis"),
)


test_derivatives = table(
    [
        Gradient(op, doubles(2, 3, 4), [2, 0, 1], hidden=hidden)
        for op in ["Transpose", "ConjugateTranspose"]
        for hidden in [[], [1]]
    ],
    Gradient("Reverse", doubles(2, 3), [False, True]),
    Gradient("ReverseV2", doubles(2, 3, 4), [0, -1]),
    Gradient("ReverseSequence", doubles(4, 2), [3, 2], seq_dim=0, batch_dim=1),
    Gradient("Roll", doubles(3, 4), [1, -3], [0, 1]),
)
