import numpy as np

from oracle import Case, Gradient, Refused, doubles, sample, table

test_reshape = table(
    [Case("Reshape", sample(2, 3, 4), to) for to in [[24], [-1, 4], [2, 1, -1, 1, 2, 1, 3]]],
    Case("Reshape", sample(1, 1), np.zeros(0, np.int32)),
    Case("Reshape", sample(6, dtype=bytes), np.array([3, -1])),
    [Case("Reshape", sample(0, 6), to) for to in [[-1, 3], [0, 2, -1], [5, 0], [-1, 0]]],
    Refused("Reshape", sample(2, 3), [4, -1], match=r"cannot reshape \[2,3\].* to \[4,-1\]"),
    Refused("Reshape", sample(2, 3), [0, -1], match="cannot reshape"),
    Refused("Reshape", sample(2, 3), [5], match="cannot reshape"),
    Refused("Reshape", sample(2, 3), [-1, -1], match="only one"),
    Refused("Reshape", sample(2, 3), [-2, -3], match="-2"),
    Refused("Reshape", sample(2, 3), [[2, 3]], match="vector"),
)

test_expand_dims = table(
    [Case("ExpandDims", sample(2, 3), axis) for axis in [0, 2, -1, -3, [1], np.int64(1)]],
    Case("ExpandDims", sample(), 0),
    Refused("ExpandDims", sample(2, 3), 3, match="out of range"),
    Refused("ExpandDims", sample(2, 3), [0, 1], match="single number"),
)

test_squeeze = table(
    [Case("Squeeze", sample(1, 2, 1, 3), axis=axes) for axes in [[], [0], [-2, 0], [2, 2]]],
    Case("Squeeze", sample(1, 1)),
    Case("Squeeze", sample(1, 0)),
    Refused("Squeeze", sample(1, 2), axis=[1], match="cannot squeeze axis 1"),
    Refused("Squeeze", sample(1, 2), axis=[2], match="out of range"),
)


test_derivatives = table(
    Gradient("Reshape", doubles(2, 6), [3, -1]),
    Gradient("Reshape", doubles(0, 6), [3, 0]),
    Gradient("ExpandDims", doubles(2, 3), -1),
    Gradient("Squeeze", doubles(1, 3, 1)),
)
