import numpy as np

from oracle import SPECIAL_FLOATS, Case, Gradient, Refused, doubles, sample, table
from oracle.storage import STORED

ROWS = [[3], [0], [3]]
ORDERED = [np.float32, np.float64, np.float16, np.int32, np.int64, np.uint8]


def into_rows(op, dtype):
    return Case(op, sample(4, 5, dtype=dtype), ROWS, sample(3, 5, dtype=dtype))


test_scatter_nd = table(
    [
        Case("ScatterNd", ROWS, sample(3, 2, dtype=t), [4, 2])
        for t in [*ORDERED, np.complex64, bool, bytes]
    ],
    Case("ScatterNd", np.array([[[0, 1]], [[2, 0]]]), sample(2, 1), np.array([3, 2])),
    Case("ScatterNd", np.zeros((0, 1), np.int32), sample(0, 2), [3, 2]),
    Case("ScatterNd", [[5], [1]], sample(2), [3], bad_indices_policy="IGNORE"),
    Refused("ScatterNd", [[3]], sample(1), [3], match=r"= 3 is out of range \[0, 3\)"),
    Refused("ScatterNd", [[0]], sample(1), [0], match="out of range"),
    Refused("ScatterNd", [[0]], sample(2), [3], match="of the updates"),
)

test_tensor_scatter = table(
    [into_rows("TensorScatterUpdate", t) for t in STORED],
    [into_rows(f"TensorScatter{op}", t) for op in ["Add", "Sub", "Min", "Max"] for t in ORDERED],
    [into_rows(f"TensorScatter{op}", np.complex64) for op in ["Add", "Sub"]],
    [
        Case(op, np.tile(SPECIAL_FLOATS[:-1], (2, 1)), [[1]], SPECIAL_FLOATS[None, -2::-1])
        for op in ["TensorScatterMin", "TensorScatterMax"]
    ],
    Case("TensorScatterUpdate", sample(2, 3), np.array([[1, 2], [0, 0]]), sample(2)),
    Case("TensorScatterAdd", sample(3), [[-1], [1]], sample(2), bad_indices_policy="IGNORE"),
    Refused("TensorScatterUpdate", sample(2, 3), [[1, -1]], sample(1), match="-1 is out of range"),
    Refused("TensorScatterAdd", sample(2, 3), [[1]], sample(1, 2), match="of the updates"),
)


test_derivatives = table(
    Gradient("ScatterNd", ROWS, doubles(3, 2), [4, 2]),
    [
        Gradient(f"TensorScatter{kind}", doubles(4, 2), ROWS, doubles(3, 2))
        for kind in ["Update", "Add", "Sub", "Min", "Max"]
    ],
    Gradient("TensorScatterMax", np.ones(4), ROWS, np.array([1.0, 2, 1])),
)
