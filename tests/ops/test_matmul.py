import itertools

import numpy as np
import tensorflow as tf

from oracle import COMPLEX, FLOATING, Case, Gradient, Refused, doubles, sample, table

BOTH = list(itertools.product([False, True], repeat=2))


def operands(rows, depth, columns, flip_a=False, flip_b=False, batch=(), dtype=np.float32):
    a = (depth, rows) if flip_a else (rows, depth)
    b = (columns, depth) if flip_b else (depth, columns)
    return sample(*batch, *a, dtype=dtype), sample(*batch, *b, dtype=dtype, seed=1)


def product(rows, depth, columns, flip_a=False, flip_b=False, dtype=np.float32):
    inputs = operands(rows, depth, columns, flip_a, flip_b, dtype=dtype)
    return Case("MatMul", *inputs, transpose_a=flip_a, transpose_b=flip_b)


test_tiles = table(
    [product(rows, 13, 83) for rows in (1, 2, 3, 4, 5, 6, 7, 49)],
    [product(11, 6, columns) for columns in (1, 3, 8, 16, 24, 48, 64, 112)],
    [product(7, depth, 19) for depth in (1, 3, 4)],
    [product(9, 21, 35, *flips) for flips in BOTH],
    [product(1, 21, 1, *flips) for flips in BOTH],
)

test_blocks = table(
    product(1, 600, 150),
    product(601, 9, 20),
    product(14, 1030, 70),
    product(8, 520, 67, flip_a=True, flip_b=True),
    product(30, 40, 900),
)

test_dtypes = table(
    [
        product(3, 5, 4, flip_b=True, dtype=dtype)
        for dtype in [*FLOATING, *COMPLEX, np.int32, np.int64]
    ],
    Case("BatchMatMulV2", *operands(3, 5, 4, dtype=np.int16)),
    Case("MatMul", np.array([[2**30, 2**30]], np.int32), np.array([[3], [4]], np.int32)),
    Case(
        "BatchMatMulV3",
        sample(2, 3, 4, dtype=np.uint8, high=250),
        sample(4, 5, dtype=np.int8),
        Tout=tf.int32,
    ),
    Case("BatchMatMulV3", sample(2, 3, 4), sample(4, 5), Tout=tf.float32),
)

test_special_values = table(
    [product(*sizes) for sizes in [(0, 3, 4), (3, 0, 4), (3, 4, 0)]],
    Case("MatMul", [[np.nan, 1], [np.inf, 1], [1, 2]], [[1.0, -1, 0], [2, 3, 4]]),
    Case("BatchMatMulV2", sample(0, 2, 3), sample(1, 3, 4)),
)

test_batches = table(
    [
        Case(op, *operands(7, 5, 9, x, y, batch=(2, 3), dtype=dtype), adj_x=x, adj_y=y)
        for op, dtype in [("BatchMatMul", np.float32), ("BatchMatMulV2", np.complex64)]
        for x, y in BOTH
    ],
    Case("BatchMatMul", sample(4, 5), sample(5, 6)),
    Case("BatchMatMulV2", sample(2, 1, 4, 5), sample(3, 5, 6)),
    Case("BatchMatMulV2", sample(4, 5), sample(2, 3, 5, 6)),
    Case("BatchMatMulV2", sample(2, 3, 4, 5), sample(5, 6)),
    Case("BatchMatMulV2", sample(3, 4, 5), sample(1, 1, 6, 5), adj_y=True),
    Case("BatchMatMulV2", sample(3, 5, 4), sample(5, 6), adj_x=True),
    [Case("BatchMatMulV2", *operands(70, 64, 80, batch=(count,))) for count in (3, 4)],
)

test_refusals = table(
    Refused("MatMul", sample(3, 5), sample(4, 7), match="inner dimensions"),
    Refused("MatMul", sample(2, 3, 5), sample(5, 7), match="rank 2"),
    Refused("BatchMatMul", sample(1, 3, 5), sample(2, 5, 7), match="batch dimensions"),
    Refused("BatchMatMulV2", sample(3, 3, 5), sample(2, 5, 7), match="do not broadcast"),
    Refused("BatchMatMulV2", sample(5), sample(5, 7), match="rank 2 or more"),
)


test_derivatives = table(
    [
        [
            Gradient(
                "MatMul", *operands(2, 3, 4, a, b, dtype=np.float64), transpose_a=a, transpose_b=b
            ),
            Gradient("BatchMatMul", *operands(2, 3, 4, a, b, (2,), np.float64), adj_x=a, adj_y=b),
            Gradient(
                "BatchMatMulV2",
                doubles(2, 4, 3, 3),
                doubles(*((5, 3) if b else (3, 5))),
                adj_x=a,
                adj_y=b,
            ),
        ]
        for a, b in BOTH
    ],
    Gradient("BatchMatMulV2", doubles(2, 1, 2, 3), doubles(4, 3, 5)),
    Gradient("BatchMatMulV3", doubles(2, 3), doubles(4, 3, 5), Tout=tf.float64),
    Gradient("MatMul", *operands(5, 19, 7)),
)

# These pass the ends of a tile and of a block, in each direction.
test_blocked_products_of_other_dtypes = table(
    [
        Case("MatMul", sample(*a, dtype=t), sample(*b, dtype=t), transpose_a=flip, transpose_b=flip)
        for t in (np.float64, np.int32, np.int64, np.complex64, np.complex128)
        for a, b, flip in [((261, 131), (131, 53), False), ((7, 9), (50, 7), True)]
    ]
)

test_tiny_matrices = table(
    [
        Case("BatchMatMulV2", *operands(*sizes, x, y, batch=(2, 37)), adj_x=x, adj_y=y)
        for sizes in [(3, 3, 3), (8, 8, 1), (1, 5, 16), (6, 2, 11)]
        for x, y in BOTH
    ],
    Case("BatchMatMulV2", sample(5, 1, 2, 3), sample(7, 3, 2)),
    Case("BatchMatMulV2", sample(900, 1, 3, 3), sample(900, 1, 3, 3)),
    Case("BatchMatMulV2", *operands(3, 3, 3, batch=(9,), dtype=np.float64)),
    Case(
        lambda a, b: tf.transpose(tf.transpose(a, [0, 2, 1, 3]) @ b, [0, 2, 1, 3]),
        sample(2, 3, 5, 4),
        sample(2, 5, 4, 2),
    ),
)
