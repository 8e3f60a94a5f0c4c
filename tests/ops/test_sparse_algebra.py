import numpy as np

from oracle import Case, Refused, sample, table

REALS = [np.float32, np.float64, np.int8, np.int64]
DTYPES = [*REALS, np.complex64]


def sparse(*shape, dtype=np.float32, seed=0):
    indices = np.argwhere(sample(*shape, dtype=bool, seed=seed))
    return indices, sample(len(indices), dtype=dtype, seed=seed), np.int64(shape)


def parts(*tensors):
    return tuple(zip(*tensors, strict=True))


OUTSIDE = (np.int64([[0, 5]]), [1.0], np.int64([2, 3]))

test_slice = table(
    [
        Case("SparseSlice", *sparse(4, 5, dtype=t), np.int64(start), np.int64(size))
        for start, size in [([1, 2], [2, 2]), ([0, 3], [9, 9]), ([7, 0], [1, 0]), ([-1, 0], [3, 5])]
        for t in (np.float32, bytes)
    ],
    Refused("SparseSlice", *sparse(4, 5), np.int64([0]), np.int64([1]), match="bounds"),
)

test_concat = table(
    Case("SparseConcat", *parts(sparse(2, 3), sparse(0, 3), sparse(4, 3)), concat_dim=0),
    Case("SparseConcat", *parts(sparse(3, 2, 2), sparse(3, 4, 2)), concat_dim=-2),
    Case("SparseConcat", *parts(*(sparse(3, n, dtype=bytes) for n in (2, 4))), concat_dim=1),
    Refused("SparseConcat", *parts(sparse(2, 3), sparse(3, 4)), concat_dim=0, match="only along"),
    Refused("SparseConcat", *parts(sparse(2, 3), sparse(2, 3)), concat_dim=2, match="axis"),
)

test_reduce_sum = table(
    [
        Case("SparseReduceSum", *sparse(3, 4, 2), np.int32(axes), keep_dims=keep)
        for axes in (1, [-1, 0], [0, 1, 2], [])
        for keep in (False, True)
    ],
    [Case("SparseReduceSum", *sparse(3, 4, dtype=t), [1]) for t in DTYPES],
    Case("SparseReduceSum", *sparse(0, 4), [0]),
    Refused("SparseReduceSum", *sparse(3, 4), [2], match="axis"),
    Refused("SparseReduceSum", *OUTSIDE, [0], match="outside"),
)

test_add = table(
    [
        Case("SparseAdd", *sparse(5, 6, dtype=t), *sparse(5, 6, dtype=t, seed=1), t(least).real)
        for t in DTYPES
        for least in (0, 2)
    ],
    Case("SparseAdd", np.zeros((0, 1), np.int64), np.float32([]), np.int64([6]), *sparse(6), 0.0),
    Refused("SparseAdd", *sparse(2, 3), *sparse(2, 4), 0.0, match="dense shapes"),
)

test_multiply = table(
    [
        Case("SparseDenseCwiseMul", *sparse(3, 4, 2), sample(*shape))
        for shape in [(3, 4, 2), (4, 1), (3, 1, 2), (2,), ()]
    ],
    [Case("SparseDenseCwiseMul", *sparse(3, 4, dtype=t), sample(4, dtype=t)) for t in REALS],
    Refused("SparseDenseCwiseMul", *sparse(3, 1), sample(3, 4), match="must broadcast"),
    Refused("SparseDenseCwiseMul", *OUTSIDE, sample(2, 3), match="outside"),
)
