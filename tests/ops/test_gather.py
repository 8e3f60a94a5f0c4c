import numpy as np

from oracle import Case, Gradient, Refused, doubles, sample, table
from oracle.storage import STORED


def indices(*shape, below, dtype=np.int32):
    return sample(*shape, dtype=dtype, low=0, high=below)


test_gather = table(
    [Case("Gather", sample(5, 3, dtype=t), [[4, 0], [1, 1]]) for t in STORED],
    [
        Case("GatherV2", sample(3, 4, 5), indices(*shape, below=3), axis)
        for shape in [(), (2, 4), (0,)]
        for axis in [0, 1, -1]
    ],
    [
        Case("GatherV2", sample(2, 3, 4, 5), indices(2, 3, 2, below=3), axis, batch_dims=batch)
        for axis, batch in [(1, 1), (2, 1), (3, 2), (2, -1)]
    ],
    [Case("GatherV2", sample(9), indices(4, below=9, dtype=t), 0) for t in [np.int16, np.int64]],
    Case("GatherV2", sample(3, 7, 50, 33), indices(3, 101, below=50), 2, batch_dims=1),
    Refused("Gather", sample(3), [[0, 3]], match=r"indices\[0,1\] = 3 is out of range \[0, 3\)"),
    Refused("Gather", sample(3), -1, match="indices = -1 is out of range"),
    Refused("Gather", sample(), 0, match="out of range"),
    Refused("GatherV2", sample(3), [0], 1, match="axis 1 is out of range"),
    Refused("GatherV2", sample(2, 3), [[0]], 1, batch_dims=1, match="batch dimensions"),
    Refused("GatherV2", sample(2, 3), [0, 0], 1, batch_dims=2, match="batch_dims 2"),
)

test_gather_nd = table(
    [Case("GatherNd", sample(3, 4, 2, dtype=t), [[2, 3], [0, 1]]) for t in STORED],
    [
        Case("GatherNd", sample(3, 4, 5), indices(*shape, below=3, dtype=np.int64))
        for shape in [(3,), (2, 2, 1), (4, 3), (2, 0), (0, 2)]
    ],
    Case("GatherNd", sample(3, 2), [[1], [3], [-1]], bad_indices_policy="IGNORE"),
    Refused("GatherNd", sample(3, 2), [[1, 2]], match=r"\[0,1\] = 2 is out of range \[0, 2\)"),
    Refused("GatherNd", sample(3), [[0, 0]], match="2 coordinates"),
    Refused("GatherNd", sample(3), [[0]], bad_indices_policy="WRAP", match="bad_indices_policy"),
)


test_derivatives = table(
    Gradient("Gather", doubles(4, 3), [[3, 0], [3, 1]]),
    [
        Gradient("GatherV2", doubles(3, 4, 3), picks, axis)
        for picks in [1, [[2, 0], [2, 1]]]
        for axis in [0, 1, -1]
    ],
    Gradient("GatherV2", doubles(3, 4, 2), [3, 3, 0], -2, hidden=[2]),
    [
        Gradient("GatherV2", doubles(2, 3, 4, 2), indices(2, 5, below=3), axis, batch_dims=1)
        for axis in [1, 2]
    ],
    Gradient("GatherV2", doubles(3, 2), np.zeros(0, np.int32), 0),
    Gradient("GatherNd", doubles(3, 4, 2), [[2, 1], [0, 3], [2, 1]]),
    Gradient("GatherNd", doubles(3, 4), np.int64([[[2]], [[0]]])),
)

test_many_slices = table(
    [
        Case("GatherNd", sample(9, 9, dtype=t), sample(150, depth, dtype=np.int32, low=0, high=9))
        for t in (np.float32, bytes)
        for depth in (1, 2)
    ],
)
