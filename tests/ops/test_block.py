import numpy as np
import tensorflow as tf

from oracle import Case, Gradient, Refused, doubles, sample, table

NONE = [[0, 0], [0, 0]]


def sized(block):
    """TensorFlow builds these ops only if it knows how many sizes the block has."""
    return tf.reshape(block, tf.get_static_value(block.op.inputs[0]).shape)


def to_batch(x, block, paddings):
    return tf.raw_ops.SpaceToBatchND(input=x, block_shape=sized(block), paddings=paddings)


def to_space(x, block, crops):
    return tf.raw_ops.BatchToSpaceND(input=x, block_shape=sized(block), crops=crops)


test_space_to_batch = table(
    Case(to_batch, sample(2, 4, 6, 3), [2, 3], NONE),
    Case(to_batch, sample(2, 3, 5, 2, dtype=np.int64), [2, 3], [[1, 2], [0, 1]]),
    Case(to_batch, sample(2, 5, 2, 3), np.array([4]), np.array([[2, 1]])),
    Case(to_batch, sample(1, 2, 3, 4), [2, 1, 2], [[0, 0], [1, 0], [0, 0]]),
    Case(to_batch, sample(2, 2, 3), [1, 1], [[0, 1], [0, 0]]),
    Case(to_batch, sample(1, 0, 2), [2], [[1, 1]]),
    Case("SpaceToBatch", sample(2, 3, 4, 2), [[1, 0], [2, 2]], block_size=2),
    Refused(to_batch, sample(1, 3), [2], [[0, 0]], match="multiple of 2"),
    Refused(to_batch, sample(1, 4), [0], [[0, 0]], match="positive"),
    Refused(to_batch, sample(1, 4), [2, 2], NONE, match="2 spatial"),
    Refused(to_batch, sample(1, 4), [2], NONE, match="paddings"),
)

test_batch_to_space = table(
    Case(to_space, sample(12, 2, 2, 3), [2, 3], NONE),
    Case(to_space, sample(12, 3, 2, 2, dtype=np.uint8), [2, 3], [[1, 2], [0, 1]]),
    Case(to_space, sample(4, 2, 3), np.array([4]), np.array([[2, 1]])),
    Case(to_space, sample(2, 1), [2], [[1, 1]]),
    Case("BatchToSpace", sample(8, 2, 3, 2), [[1, 0], [2, 2]], block_size=2),
    Refused(to_space, sample(3, 2), [2], [[0, 0]], match="batch size"),
    Refused(to_space, sample(2, 2), [2], [[3, 2]], match="cannot take"),
    Refused(to_space, sample(2, 2), [2], [[-1, 0]], match="negative"),
)


def channels_first(op, x, block_size):
    def reference(x):
        moved = getattr(tf.raw_ops, op)(input=tf.transpose(x, [0, 2, 3, 1]), block_size=block_size)
        return tf.transpose(moved, [0, 3, 1, 2])

    return Case(op, x, block_size=block_size, data_format="NCHW", reference=reference)


test_depth = table(
    [
        [
            Case(op, sample(2, 6, 12, 36), block_size=3),
            Case(op, sample(1, 2, 4, 4, dtype=bytes), block_size=2),
            Case(op, sample(0, 2, 2, 4), block_size=2),
            channels_first(op, sample(2, 8, 4, 6), 2),
            Refused(op, sample(1, 3, 2, 3), block_size=2, match="multiple of"),
            Refused(op, sample(2, 2, 4), block_size=2, match="rank 4"),
        ]
        for op in ["SpaceToDepth", "DepthToSpace"]
    ]
)


test_derivatives = table(
    Gradient("SpaceToBatch", doubles(1, 3, 4, 2), [[1, 0], [0, 2]], block_size=2),
    Gradient("BatchToSpace", doubles(4, 2, 3, 2), [[1, 0], [0, 2]], block_size=2),
    Gradient("SpaceToBatchND", doubles(2, 5, 2), [3], [[0, 1]]),
    Gradient("BatchToSpaceND", doubles(6, 2, 2), [3], [[0, 1]]),
    [Gradient(op, doubles(1, 2, 4, 4), block_size=2) for op in ["SpaceToDepth", "DepthToSpace"]],
)
