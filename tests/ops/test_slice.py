import numpy as np
import pytest
import tensorflow as tf

from oracle import Case, Gradient, Refused, Session, assert_same, doubles, sample, table
from oracle.storage import STORED

test_slice = table(
    [Case("Slice", sample(4, 5, 6, dtype=t), [1, 0, 2], [2, -1, 3]) for t in STORED],
    Case("Slice", sample(4, 5), np.array([1, 0]), np.array([-1, 5])),
    Case("Slice", sample(4, 5), [4, 2], [-1, 0]),
    Case("Slice", sample(), np.zeros(0, np.int32), np.zeros(0, np.int32)),
    Refused("Slice", sample(4, 5), [1, 3], [2, 3], match="size 3 from 3 is out of range"),
    Refused("Slice", sample(4), [-1], [1], match="out of range"),
    Refused("Slice", sample(4), [5], [-1], match="out of range"),
    Refused("Slice", sample(4), [1], [-2], match="out of range"),
    Refused("Slice", sample(4, 5), [1], [1], match="rank"),
)

LEAST, MOST = np.iinfo(np.int64).min, np.iinfo(np.int64).max

test_strided_slice = table(
    [Case("StridedSlice", sample(5, 9, dtype=t), [4, 1], [0, 9], [-2, 3]) for t in STORED],
    Case("StridedSlice", sample(5), np.array([LEAST]), np.array([MOST]), np.array([MOST])),
    Case("StridedSlice", sample(5), np.array([MOST]), np.array([LEAST]), np.array([LEAST])),
    Case("StridedSlice", sample(5), *np.array([[1], [4], [2]], np.int16)),
    Case("StridedSlice", sample(), [0], [0], [1], new_axis_mask=1),
    Case("StridedSlice", sample(300, 301), [0, 0], [0, 0], [2, -1], begin_mask=3, end_mask=3),
    Refused(
        "StridedSlice", sample(3), [3], [4], [1], shrink_axis_mask=1, match="3 is out of range"
    ),
    Refused("StridedSlice", sample(3), [1], [0], [-1], shrink_axis_mask=1, match="positive"),
    Refused("StridedSlice", sample(3), [0], [3], [0], match="zero"),
    Refused("StridedSlice", sample(3), [0, 0], [1, 1], [1, 1], match="2 axes is out of range"),
    Refused("StridedSlice", sample(3), [0], [1, 1], [1], match="lengths"),
    Refused("StridedSlice", sample(3), [0, 0], [0, 0], [1, 1], ellipsis_mask=3, match="ellipsis"),
)


def random_subscript(rng, shape):
    """The inputs and masks of a valid slice. Bits that other bits override are set too."""
    kinds = list(rng.choice(["range", "range", "index"], rng.integers(len(shape) + 1)))
    for kind in ["new"] * rng.integers(3) + ["ellipsis"] * rng.integers(2):
        kinds.insert(rng.integers(len(kinds) + 1), kind)
    begin, end = rng.integers(-6, 7, (2, len(kinds)), np.int32)
    strides = rng.choice(np.array([1, 1, 2, 3, -1, -2], np.int32), len(kinds))
    for entry in np.flatnonzero([kind == "index" for kind in kinds]):
        begin[entry], strides[entry] = rng.integers(-min(shape), min(shape)), 1

    def mask(always, sometimes=()):
        chosen = [kind == always or (kind in sometimes and rng.random() < 0.6) for kind in kinds]
        return sum(int(bit) << entry for entry, bit in enumerate(chosen))

    masks = {
        "begin_mask": mask(None, kinds),
        "end_mask": mask(None, kinds),
        "ellipsis_mask": mask("ellipsis"),
        "new_axis_mask": mask("new", ["ellipsis"]),
        "shrink_axis_mask": mask("index", ["ellipsis", "new"]),
    }
    return {"begin": begin, "end": end, "strides": strides, **masks}


@pytest.mark.parametrize("seed", range(12))
def test_random_subscripts(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 6, 1 + seed % 4).tolist()
    subscripts = [random_subscript(rng, shape) for _ in range(15)]

    def read_and_write(x):
        for subscript in subscripts:
            part = tf.raw_ops.StridedSlice(input=x, **subscript)
            yield part
            yield tf.raw_ops.StridedSliceGrad(shape=shape, dy=part, **subscript)
            yield tf.raw_ops.TensorStridedSliceUpdate(input=x, value=-part, **subscript)

    Case(lambda x: list(read_and_write(x)), sample(*shape)).check()


def change_in_place(x):
    """Each op could overwrite its input, were the buffer not shared with a view."""
    whole = -x
    rows = [tf.abs(whole[0]), tf.square(whole[1:])]
    updated = tf.raw_ops.TensorStridedSliceUpdate(
        input=whole, begin=[1], end=[3], strides=[1], value=whole[:2]
    )
    return rows, updated


test_views = table(Case(change_in_place, sample(3, 20)))


def test_a_plan_follows_its_parameters():
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, name="x")
        column = tf.compat.v1.placeholder(tf.int32, [], name="column")
        picked = x[:, column].name
    session = Session(graph)
    for shape, index in [((3, 4), 0), ((3, 4), 2), ((1, 4), 2), ((3, 5), -1)]:
        value = sample(*shape)
        [result] = session.run([picked], {"x:0": value, "column:0": np.int32(index)})
        assert_same(result, value[:, index])


test_update = table(
    [
        Case("TensorStridedSliceUpdate", sample(4, 6), [0, 5], [4, 0], [2, -2], sample(*shape))
        for shape in [(2, 3), (), (3,), (2, 1), (1, 1, 3)]
    ],
    Case("TensorStridedSliceUpdate", ["a", "b", "c"], [1], [3], [1], ["x", "y"]),
    Refused("TensorStridedSliceUpdate", sample(4), [0], [2], [1], sample(3), match="broadcast"),
)

test_gradient = table(
    Case("StridedSliceGrad", [4, 6], [3, 1], [0, 6], [-2, 2], sample(2, 3)),
    Case("StridedSliceGrad", [4], [2], [2], [1], sample(0)),
    Refused("StridedSliceGrad", [4], [0], [2], [1], sample(3), match="shapes of the slice and"),
)


test_derivatives = table(
    Gradient("Slice", doubles(4, 5), [1, 2], [2, -1]),
    Gradient("Slice", doubles(4, 5), np.int64([1, 0]), np.int64([3, 2]), hidden=[1, 2]),
    Gradient(lambda x: x[1, ..., None, ::-2], doubles(3, 2, 5)),
    Gradient("StridedSlice", doubles(6), *np.int64([[1], [5], [2]]), hidden=[1, 2, 3]),
    Gradient("StridedSliceGrad", [4, 3], [3], [0], [-2], doubles(2, 3)),
    [
        Gradient("TensorStridedSliceUpdate", doubles(4, 3), [0], [4], [2], doubles(*shape))
        for shape in [(2, 3), (3,), ()]
    ],
    # TensorFlow's fails for a value with more axes than the slice.
    Gradient(
        "TensorStridedSliceUpdate",
        doubles(4, 3),
        [0],
        [4],
        [2],
        doubles(1, 1, 3),
        use_differences=True,
    ),
)
