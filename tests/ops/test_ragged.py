import numpy as np
import tensorflow as tf

from oracle.arrays import sample
from oracle.cases import Case, Refused, table
from oracle.gradients import Gradient

OUTER, INNER = np.int64([0, 2, 2, 5]), np.int64([0, 3, 3, 4, 4, 7])

test_range = table(
    [
        Case("RaggedRange", t([0, 5, 8, 2]), t([3, 5, 1, 9]), t([1, 1, -3, -1]))
        for t in [np.int32, np.int64, np.float32, np.float64]
    ],
    Case("RaggedRange", 0.5, [2.0, 1.0], 0.3, Tsplits=np.int32),
    Case("RaggedRange", 0, 4, 1),
    Case("RaggedRange", np.int32([]), 4, 1),
    Refused("RaggedRange", 0, 4, 0, match="delta must not be 0"),
    Refused("RaggedRange", [0, 1], [4, 5, 6], 1, match="lengths"),
)

test_gather = table(
    Case("RaggedGather", (INNER,), sample(7, dtype=bytes), [4, 1, 0, 4], OUTPUT_RAGGED_RANK=1),
    Case("RaggedGather", (OUTER, INNER), sample(7, 2), [[2, 0], [1, 2]], OUTPUT_RAGGED_RANK=3),
    Case("RaggedGather", (OUTER, INNER), sample(7), 2, OUTPUT_RAGGED_RANK=1),
    Case("RaggedGather", (np.int32(INNER),), sample(7), np.int64([]), OUTPUT_RAGGED_RANK=1),
    Refused("RaggedGather", (INNER,), sample(7), [5], OUTPUT_RAGGED_RANK=1, match="row 5"),
    Refused("RaggedGather", (INNER,), sample(6), [0], OUTPUT_RAGGED_RANK=1, match="row splits"),
)

test_to_sparse = table(
    Case("RaggedTensorToSparse", (INNER,), sample(7, dtype=bytes)),
    Case("RaggedTensorToSparse", (OUTER, INNER), sample(7, 2, 3)),
    Case("RaggedTensorToSparse", ([0, 0, 0],), sample(0)),
    Refused("RaggedTensorToSparse", ([0, 3, 2],), sample(2), match="must be sorted"),
    Refused("RaggedTensorToSparse", ([1, 2],), sample(2), match="from 0 to 2"),
)


def to_tensor(shape, values, default, *splits, types=None, kind=Case, **attrs):
    # TensorFlow takes the shape -1 only as a constant.
    def convert(values, default, splits):
        return tf.raw_ops.RaggedTensorToTensor(
            shape=np.int64(shape),
            values=values,
            default_value=default,
            row_partition_tensors=splits,
            row_partition_types=types or ["ROW_SPLITS"] * len(splits),
        )

    return kind(convert, values, default, splits, **attrs)


BY_ROW_IDS = ["FIRST_DIM_SIZE", "VALUE_ROWIDS", "VALUE_ROWIDS"]

test_to_tensor = table(
    [to_tensor(shape, sample(7), 9.0, INNER) for shape in [-1, [-1, 2], [7, 5], [2, -1], [0, 3]]],
    to_tensor(-1, sample(7, dtype=bytes), "pad", OUTER, INNER),
    to_tensor([4, 2, 2, -1], sample(7, 2), sample(2), OUTER, INNER),
    to_tensor(-1, sample(7, 2, 3), sample(2, 1), INNER),
    to_tensor([-1, 3], sample(0), 1.0, [0, 0, 0]),
    to_tensor(-1, sample(4), 0.0, 4, [0, 0, 2], [0, 2, 2, 2], types=BY_ROW_IDS),
    to_tensor(-1, sample(7, 2), sample(3), INNER, kind=Refused, match="broadcast"),
    to_tensor([5], sample(7), 0.0, INNER, kind=Refused, match="the one asked for"),
)


def through_variant(splits, values, batched, rank, rows=None, declared=-1):
    encoded = tf.raw_ops.RaggedTensorToVariant(
        rt_nested_splits=splits, rt_dense_values=values, batched_input=batched
    )
    return tf.raw_ops.RaggedTensorFromVariant(
        encoded_ragged=encoded if rows is None else tf.gather(encoded, rows),
        input_ragged_rank=declared,
        output_ragged_rank=rank,
        Tvalues=values.dtype,
    )


def map_rows(splits, values):
    ragged = tf.RaggedTensor.from_row_splits(values, splits)
    spec = tf.RaggedTensorSpec([None], values.dtype, ragged_rank=0)
    return tf.map_fn(lambda row: row[1:] * 2, ragged, fn_output_signature=spec)


test_variants = table(
    Case(through_variant, (OUTER, INNER), sample(7, 2), batched=False, rank=2, declared=2),
    Case(through_variant, (OUTER, INNER), sample(7, 2), batched=True, rank=2),
    Case(through_variant, (INNER,), sample(7, dtype=bytes), batched=True, rank=1),
    Case(through_variant, (OUTER, INNER), sample(7), batched=True, rank=1, rows=2),
    Case(through_variant, (OUTER, INNER), sample(7), batched=True, rank=3, rows=[[2, 1], [0, 2]]),
    Case(through_variant, (), sample(3, 2), batched=False, rank=0),
    Case(through_variant, ([0],), sample(0), batched=True, rank=1),
    Case(map_rows, INNER, sample(7)),
    Refused(through_variant, (INNER,), sample(7), batched=False, rank=2, match="ragged rank"),
)


PAIRS = sample(7, 2, dtype=np.float64)

test_derivatives = table(
    Gradient("RaggedGather", (OUTER, INNER), PAIRS, [2, 0, 2], OUTPUT_RAGGED_RANK=2),
    Gradient("RaggedTensorToSparse", (INNER,), PAIRS[:, 0]),
    # TensorFlow gives the default value no gradient.
    to_tensor([4, 2, 2, 2], PAIRS, PAIRS[0], OUTER, INNER, kind=Gradient, use_differences=True),
)
