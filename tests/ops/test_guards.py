"""Small graphs that ask for far more memory or time than they have, or would never be freed.

TensorFlow takes what they ask for, so only Tenon runs them.
"""

import numpy as np
import pytest
import tensorflow as tf

from oracle.driver import Session, TenonError, limited

raw = tf.raw_ops
Dataset = tf.data.Dataset

MEMORY = 16 << 20
VAST = 1 << 40
DEADLINE_EXCEEDED, RESOURCE_EXHAUSTED = 4, 8

LONG = "a" * 10_000
NO_INDICES = np.zeros([0, 2], np.int64)


def rows(**builds):
    return pytest.mark.parametrize("build", builds.values(), ids=builds)


def run(build, **limits):
    with tf.Graph().as_default() as graph:
        made = tf.nest.flatten(build())
    targets = [item for item in made if isinstance(item, tf.Operation)]
    session = Session(graph, threads=1)
    with limited(**limits):
        session.run([item for item in made if tf.is_tensor(item)], targets=targets)


def i64(*values):
    return np.int64(values)


def hollow(length=VAST, dtype=tf.int64):
    """Many rows that take no memory."""
    return tf.reshape(tf.constant([], dtype), i64(length, 0))


def many(value, count=10_000):
    return tf.fill([count], value)


def repeatedly(count, step, start=0):
    return tf.while_loop(lambda i, _: i < count, lambda i, x: (i + 1, step(i, x)), (0, start))[1]


def with_effect(effect):
    def step(i, x):
        with tf.control_dependencies([effect(i)]):
            return tf.identity(x)

    return step


def first(dataset):
    return dataset.take(1).get_single_element()


def new_list(dtype):
    return raw.EmptyTensorList(element_shape=-1, max_num_elements=-1, element_dtype=dtype)


def pushed(handle, item):
    return raw.TensorListPushBack(input_handle=handle, tensor=item)


def new_stack(dtype):
    return raw.StackV2(max_size=-1, elem_type=dtype)


def new_array(dtype):
    return raw.TensorArrayV3(size=1, dtype=dtype, dynamic_size=True)


def new_table(key, value):
    return raw.MutableHashTableV2(key_dtype=key, value_dtype=value)


def insert(table, keys, values):
    return raw.LookupTableInsertV2(table_handle=table, keys=keys, values=values)


def numbered(i):
    return tf.strings.join([LONG, tf.as_string(i)])


def ngrams(count, width, pad):
    return raw.StringNGrams(
        data=many("", count),
        data_splits=[0, count],
        separator="",
        ngram_widths=[width],
        left_pad=pad,
        right_pad=pad,
        pad_width=-1,
        preserve_short_sequences=False,
    )


def cross(sparse_rows=None, dense=()):
    parts = ([NO_INDICES], [i64()], [i64(sparse_rows, 1)]) if sparse_rows else ([], [], [])
    return raw.SparseCrossV2(
        indices=parts[0], values=parts[1], shapes=parts[2], dense_inputs=list(dense), sep="_"
    )


def ragged_gather(splits, values, indices, rank=1):
    return raw.RaggedGather(
        params_nested_splits=[splits],
        params_dense_values=values,
        indices=indices,
        OUTPUT_RAGGED_RANK=rank,
    )


def to_variant(splits, values, batched=True):
    return raw.RaggedTensorToVariant(
        rt_nested_splits=splits, rt_dense_values=values, batched_input=batched
    )


def growing_stack():
    stack = new_stack(tf.int32)
    item = tf.constant(1)
    return repeatedly(10**6, with_effect(lambda _: raw.StackPushV2(handle=stack, elem=item)))


def growing_table():
    table = new_table(tf.string, tf.int32)
    return repeatedly(10_000, with_effect(lambda i: insert(table, numbered(i), i)))


def growing_array():
    handle, flow = new_array(tf.int32)
    return raw.TensorArrayWriteV3(handle=handle, index=10**6, value=1, flow_in=flow)


def doubled_dataset():
    spec = {"output_types": [tf.int64], "output_shapes": [[]]}
    dataset = raw.RangeDataset(start=0, stop=1, step=1, **spec)
    for _ in range(19):
        dataset = raw.ZipDataset(input_datasets=[dataset, dataset], **spec)
    return raw.DatasetToSingleElement(dataset=dataset, **spec)


@rows(
    doubling=lambda: repeatedly(27, lambda _, text: tf.strings.join([text, text]), "a"),
    base64=lambda: repeatedly(33, lambda _, text: tf.io.encode_base64(text), LONG),
    join=lambda: tf.strings.join([many("a"), many("b")], LONG),
    reduce_join=lambda: tf.strings.reduce_join(many("a"), separator=LONG),
    segment_join=lambda: tf.strings.unsorted_segment_join(many("a"), many(0), 1, LONG),
    substr=lambda: tf.strings.substr(LONG, many(0), many(-1)),
    as_string=lambda: tf.as_string(many(1), width=10_000),
    replace=lambda: tf.strings.regex_replace(LONG, "a", LONG),
    replace_once=lambda: tf.strings.regex_replace(LONG, "a*", r"\0" * 10_000, False),
    ngrams=lambda: ngrams(1, 100, pad=LONG),
    split=lambda: raw.StringSplit(input=[LONG * 100], delimiter=""),
    cross_text=lambda: cross(dense=[[[LONG]], many("a")[None]]),
    cross_dense_rows=lambda: cross(dense=[hollow()]),
    cross_sparse_rows=lambda: cross(sparse_rows=VAST),
    csv_default=lambda: tf.io.decode_csv(many(","), [[LONG], [LONG]]),
    example_default=lambda: tf.io.parse_example(
        many(""), {"x": tf.io.FixedLenFeature([], tf.string, LONG)}
    ),
    sparse_default=lambda: raw.SparseToDense(
        sparse_indices=0, output_shape=[10_000], sparse_values="", default_value=LONG
    ),
    sparse_scalars=lambda: raw.SparseToDense(
        sparse_indices=hollow(), output_shape=i64(), sparse_values=1, default_value=0
    ),
    ragged_children=lambda: ragged_gather(i64(0, VAST), hollow(), [0]),
    ragged_indices=lambda: ragged_gather(i64(0), i64(), hollow(), rank=2),
    ragged_text=lambda: ragged_gather(i64(0, 1), [LONG], many(0)),
    ragged_row=lambda: to_variant([i64(0, VAST)], hollow()),
    ragged_row_ids=lambda: raw.RaggedTensorToTensor(
        shape=-1,
        values=i64(),
        default_value=np.int64(0),
        row_partition_tensors=[np.int64(VAST), i64()],
        row_partition_types=["FIRST_DIM_SIZE", "VALUE_ROWIDS"],
    ),
    table_default=lambda: raw.LookupTableFindV2(
        table_handle=new_table(tf.int32, tf.string), keys=many(0), default_value=LONG
    ),
    table=growing_table,
    stack=growing_stack,
    array=growing_array,
    list=lambda: repeatedly(10**6, lambda _, items: pushed(items, 1), new_list(tf.int32)),
    list_text=lambda: repeatedly(
        10_000, lambda i, items: pushed(items, numbered(i)), new_list(tf.string)
    ),
    list_gather=lambda: raw.TensorListGather(
        input_handle=pushed(new_list(tf.string), LONG),
        indices=many(0),
        element_shape=-1,
        element_dtype=tf.string,
    ),
    shuffle=lambda: first(Dataset.from_tensors(1).repeat().shuffle(10**6)),
    batch=lambda: first(Dataset.from_tensors(1).repeat().batch(10**6)),
    batch_text=lambda: first(Dataset.from_tensors(LONG).repeat().batch(10_000)),
    streams=doubled_dataset,
    fft=lambda: tf.signal.rfft(tf.zeros(1 << 19)),
    resample=lambda: raw.ScaleAndTranslate(
        images=tf.ones([1, 1, 1, 1]), size=[1, 10**6], scale=[1, 1], translation=[0, 0]
    ),
)
def test_memory_is_limited(build):
    with pytest.raises(TenonError, match="too large") as refusal:
        run(build, memory_bytes=MEMORY)
    assert refusal.value.code == RESOURCE_EXHAUSTED


@rows(
    text=lambda: repeatedly(10_000, lambda i, _: numbered(i), ""),
    substr=lambda: tf.strings.substr(LONG, tf.range(10_000), many(1)),
)
def test_only_live_text_counts(build):
    run(build, memory_bytes=MEMORY)


def shared_lists():
    items = pushed(new_list(tf.int32), 1)
    for _ in range(60):
        items = pushed(pushed(new_list(tf.variant), items), items)
    return raw.ZerosLike(x=items)


def distinct_boxes(count=300_000):
    edges = tf.range(count, dtype=tf.float32)
    boxes = tf.stack([edges, edges, edges + 1, edges + 1], 1)
    return tf.image.non_max_suppression(boxes, edges, count)


@rows(
    filter=lambda: first(Dataset.range(1).repeat().filter(lambda x: x > 0)),
    skip=lambda: first(Dataset.range(1).repeat().skip(VAST)),
    replace=lambda: tf.strings.regex_replace(LONG * 100, "a.*b|a", ""),
    ngrams=lambda: ngrams(200_000, 4096, pad=""),
    segments=lambda: raw.SparseSegmentSum(
        data=tf.ones([1, 10**6]), indices=many(0, 10**6), segment_ids=many(0, 10**6)
    ),
    sparse_product=lambda: raw.SparseTensorDenseMatMul(
        a_indices=tf.zeros([300_000, 2], tf.int32),
        a_values=many(1.0, 300_000),
        a_shape=[1, 1],
        b=tf.ones([1, 10**6]),
    ),
    dilation=lambda: tf.nn.dilation2d(
        tf.ones([1, 500, 500, 1]), tf.ones([500, 500, 1]), [1] * 4, "SAME", "NHWC", [1] * 4
    ),
    suppression=distinct_boxes,
    shared_lists=shared_lists,
)
def test_the_deadline_is_heeded(build):
    with pytest.raises(TenonError) as refusal:
        run(build, seconds=0.05)
    assert refusal.value.code == DEADLINE_EXCEEDED


def in_itself(dtype, wrap=lambda handle: handle):
    def variable():
        handle = raw.VarHandleOp(dtype=dtype, shape=[])
        return raw.AssignVariableOp(resource=handle, value=wrap(handle))

    def table():
        handle = new_table(tf.int32, dtype)
        return insert(handle, 0, wrap(handle))

    def array():
        handle, flow = new_array(dtype)
        return raw.TensorArrayWriteV3(handle=handle, index=0, value=wrap(handle), flow_in=flow)

    def stack():
        handle = new_stack(dtype)
        return raw.StackPushV2(handle=handle, elem=wrap(handle))

    return {f"{build.__name__}_{dtype.name}": build for build in (variable, table, array, stack)}


def iterator_in_itself(make_dataset):
    handle = raw.AnonymousIteratorV3(output_types=[tf.int64], output_shapes=[[]])
    return raw.MakeIterator(dataset=make_dataset(handle)._variant_tensor, iterator=handle)


def reading(handle):
    types = {"output_types": [tf.int64], "output_shapes": [[]]}
    return Dataset.range(1).map(lambda _: raw.IteratorGetNext(iterator=handle, **types)[0]).take(1)


@rows(
    iterator=lambda: iterator_in_itself(Dataset.from_tensors),
    captured_iterator=lambda: iterator_in_itself(reading),
    listed_iterator=lambda: iterator_in_itself(
        lambda handle: Dataset.from_tensors(pushed(new_list(tf.resource), handle))
    ),
    **in_itself(tf.resource),
    **in_itself(tf.variant, lambda handle: pushed(new_list(tf.resource), handle)),
    ragged=lambda: to_variant([], tf.reshape(new_list(tf.int32), [1]), batched=False),
)
def test_handles_cannot_form_a_cycle(build):
    with pytest.raises(TenonError, match="cannot hold"):
        run(build)


def test_the_gradients_of_an_array_nest_no_further_than_the_limit():
    def gradient(_, handle):
        return raw.TensorArrayGradV3(handle=handle, flow_in=0.0, source="a")[0]

    with pytest.raises(TenonError, match="nested too deeply"):
        run(lambda: repeatedly(10**6, gradient, new_array(tf.float32)[0]))


def test_padding_needs_a_value_of_the_same_dtype():
    def build():
        batches = raw.PaddedBatchDatasetV2(
            input_dataset=tf.data.experimental.to_variant(Dataset.from_tensors([1])),
            batch_size=1,
            padded_shapes=[i64(2)],
            padding_values=[""],
            drop_remainder=False,
            output_shapes=[[1, 2]],
        )
        return raw.DatasetToSingleElement(
            dataset=batches, output_types=[tf.int32], output_shapes=[[1, 2]]
        )

    with pytest.raises(TenonError, match="cannot pad int32 elements with a string"):
        run(build)
