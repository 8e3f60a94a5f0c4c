import numpy as np
import tensorflow as tf

from oracle import Case, Gradient, Refused, doubles, sample, table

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

test_reduce = table(
    [
        Case("SparseReduceSum", *sparse(3, 4, 2), np.int32(axes), keep_dims=keep)
        for axes in (1, [-1, 0], [0, 1, 2], [])
        for keep in (False, True)
    ],
    [Case("SparseReduceSum", *sparse(3, 4, dtype=t), [1]) for t in DTYPES],
    Case("SparseReduceSum", *sparse(0, 4), [0]),
    Refused("SparseReduceSum", *sparse(3, 4), [2], match="axis"),
    Refused("SparseReduceSum", *OUTSIDE, [0], match="outside"),
    [
        Case(op, *sparse(3, 4, 2, dtype=t), axes, keep_dims=keep)
        for op in ["SparseReduceMax", "SparseReduceMaxSparse", "SparseReduceSumSparse"]
        for t, axes, keep in [
            (np.float32, [1], False),
            (np.int8, [-1, 0], True),
            (np.float64, [0, 1, 2], False),
        ]
    ],
    Case("SparseReduceSumSparse", *sparse(0, 4), [0]),
    Refused("SparseReduceMax", *OUTSIDE, [0], match="outside"),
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

test_split = table(
    [Case("SparseSplit", np.int64(axis), *sparse(4, 7), num_split=3) for axis in (0, -1)],
    Case("SparseSplit", np.int64(0), *sparse(2, 3, 2, dtype=bytes), num_split=1),
    Refused("SparseSplit", np.int64(0), *sparse(2, 3), num_split=3, match="cannot be split"),
    Refused("SparseSplit", np.int64(1), *OUTSIDE, num_split=2, match="5 is not in"),
)

test_softmax = table(
    Case("SparseSoftmax", *sparse(2, 3, 5)),
    Case(
        "SparseSoftmax",
        np.int64([[1, 0], [0, 2], [0, 1]]),
        np.float64([5, 900, 899]),
        np.int64([2, 3]),
    ),
    Refused("SparseSoftmax", *sparse(5), match="rank 2"),
)

test_with_dense = table(
    [
        Case(op, *sparse(3, 4, dtype=t), sample(4, dtype=t, low=1, high=4))
        for op in ["SparseDenseCwiseAdd", "SparseDenseCwiseDiv"]
        for t in (np.float32, np.int64)
    ],
    [
        Case("SparseTensorDenseAdd", *sparse(3, 4, dtype=t), sample(3, 4, dtype=t))
        for t in DTYPES[2:]
    ],
    Case("SparseTensorDenseAdd", [[1], [1]], [1.0, 2.0], [3], sample(3)),
    Refused("SparseTensorDenseAdd", *sparse(3, 4), sample(4, 3), match="shapes"),
    Refused("SparseTensorDenseAdd", *OUTSIDE, sample(2, 3), match="outside"),
)

test_extremes = table(
    [
        Case(op, *sparse(5, 6, dtype=t), *sparse(5, 6, dtype=t, seed=1))
        for op in ["SparseSparseMaximum", "SparseSparseMinimum"]
        for t in (np.float32, np.int8)
    ],
    Refused("SparseSparseMaximum", *sparse(2, 3), *sparse(2, 4), match="dense shapes"),
)

UNSORTED = (np.int64([[0, 1], [0, 0]]), [1, 2], np.int64([1, 2]))

test_sets = table(
    [
        Case(
            "SparseToSparseSetOperation",
            *sparse(2, 3, 9, dtype=np.int8),
            *sparse(2, 3, 12, dtype=np.int8),
            set_operation=name,
        )
        for name in ["a-b", "b-a", "intersection", "union"]
    ],
    Case(
        "DenseToSparseSetOperation",
        sample(3, 2, dtype=bytes),
        *sparse(3, 4, dtype=bytes),
        set_operation="union",
    ),
    Case("SetSize", *sparse(2, 3, 20, dtype=np.int64)),
    Case("SetSize", *UNSORTED, validate_indices=False),
    Refused("SetSize", *UNSORTED, match="out of order"),
    Refused(
        "DenseToSparseSetOperation",
        [[1]],
        *sparse(3, 4, dtype=np.int32),
        set_operation="union",
        match="leading",
    ),
)


def round_trip(indices, values, shape, out_type):
    rows = tf.raw_ops.SerializeManySparse(
        sparse_indices=indices, sparse_values=values, sparse_shape=shape, out_type=out_type
    )
    whole = tf.raw_ops.SerializeSparse(
        sparse_indices=indices, sparse_values=values, sparse_shape=shape, out_type=out_type
    )
    return [
        tf.raw_ops.DeserializeSparse(serialized_sparse=serialized, dtype=values.dtype)
        for serialized in (rows, whole, tf.stack([rows, rows]))
    ]


def serialized(*tensors):
    return np.stack([tf.io.serialize_sparse(tf.SparseTensor(*parts)).numpy() for parts in tensors])


test_serialization = table(
    [
        Case(op, *sparse(3, 2, 2, dtype=t))
        for op in ["SerializeSparse", "SerializeManySparse"]
        for t in (np.float32, bytes)
    ],
    [Case(round_trip, *sparse(3, 4, dtype=bytes), out_type=t) for t in (tf.string, tf.variant)],
    Case("DeserializeManySparse", serialized(sparse(2, 5), sparse(4, 3)), dtype=tf.float32),
    Refused(
        "DeserializeManySparse",
        serialized(sparse(2, 5), sparse(4)),
        dtype=tf.float32,
        match="ranks",
    ),
    Refused("DeserializeSparse", serialized(sparse(2)), dtype=tf.int32, match="not the parts"),
    Refused("SerializeManySparse", *sparse(4), match="rank 2"),
)

test_derivatives = table(
    [
        Gradient(op, *sparse(3, 4, 2, dtype=np.float64), doubles(4, 1, low=1, high=2))
        for op in ["SparseDenseCwiseMul", "SparseDenseCwiseDiv"]
    ],
    Gradient("SparseTensorDenseAdd", *sparse(3, 4, dtype=np.float64), doubles(3, 4)),
)
