"""Datasets, as tf.data builds them in graphs and functions."""

import numpy as np
import pytest
import tensorflow as tf

from oracle import Session, TenonError, assert_same
from oracle.command import results, tenon
from oracle.scripts import Fails, compare_script, script, unshaped

v1 = tf.compat.v1
raw = tf.raw_ops
Dataset = tf.data.Dataset
ZERO = np.int64(0)
WORDS = ["a", "bc", "", "def", "g"]
ROWS = np.arange(10, dtype=np.float32).reshape(5, 2)


def spec_of(dataset):
    specs = tf.nest.flatten(dataset.element_spec)
    return {"output_types": [s.dtype for s in specs], "output_shapes": [s.shape for s in specs]}


def first_batch_op(dataset, size):
    """BatchDataset, which tf.data no longer emits."""
    spec = tf.TensorSpec([None], tf.int64)
    handle = tf.raw_ops.BatchDataset(
        input_dataset=tf.data.experimental.to_variant(dataset),
        batch_size=tf.constant(size, tf.int64),
        output_types=[spec.dtype],
        output_shapes=[spec.shape],
    )
    return tf.data.experimental.from_variant(handle, spec)


def first_parallel_map_op(dataset):
    """ParallelMapDataset, which tf.data no longer emits."""
    square = tf.function(lambda x: x * x, autograph=False).get_concrete_function(
        dataset.element_spec
    )
    handle = tf.raw_ops.ParallelMapDataset(
        input_dataset=tf.data.experimental.to_variant(dataset),
        other_arguments=[],
        num_parallel_calls=2,
        f=square,
        **spec_of(dataset),
    )
    return tf.data.experimental.from_variant(handle, dataset.element_spec)


def as_written(dataset):
    """Keeps TensorFlow from rewriting the dataset, and from reading ahead."""
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    return dataset.with_options(options)


def through(op, dataset, **arguments):
    """An op that keeps the kind of the elements, and that tf.data leaves to its runtime."""
    handle = op(
        input_dataset=tf.data.experimental.to_variant(dataset), **arguments, **spec_of(dataset)
    )
    return tf.data.experimental.from_variant(handle, dataset.element_spec)


def tuned_as_bindings_do():
    none = tf.constant([], tf.string)
    dataset = through(raw.OptimizeDataset, Dataset.range(3), optimizations=["noop_elimination"])
    dataset = through(
        raw.OptimizeDatasetV2,
        dataset,
        optimizations_enabled=none,
        optimizations_disabled=none,
        optimizations_default=none,
    )
    dataset = through(raw.MaxIntraOpParallelismDataset, dataset, max_intra_op_parallelism=1)
    dataset = through(raw.PrivateThreadPoolDataset, dataset, num_threads=1)
    return as_written(through(raw.FinalizeDataset, through(raw.ModelDataset, dataset)))


def first_padded_batch_op():
    handle = raw.PaddedBatchDataset(
        input_dataset=tf.data.experimental.to_variant(Dataset.range(3).map(tf.range)),
        batch_size=2,
        padded_shapes=[np.int64([-1])],
        padding_values=[np.int64(9)],
        output_shapes=[[None, None]],
    )
    return tf.data.experimental.from_variant(handle, tf.TensorSpec([None, None], tf.int64))


def interleaved(cycle, block, **options):
    lengths = Dataset.from_tensor_slices(np.int64([3, 0, 5, 2, 1, 4]))
    return lengths.interleave(lambda n: Dataset.range(10 * n, 11 * n), cycle, block, **options)


def captured_map():
    scale, offset = unshaped(np.int64(3)), tf.constant([1.0, 2.0])
    return Dataset.range(3).map(lambda x: {"b": x * scale, "a": tf.cast(x, tf.float32) + offset})


def uneven():
    return Dataset.range(4).map(lambda n: (tf.constant(WORDS)[:n], tf.constant(ROWS)[n:]))


def odd(count):
    return Dataset.range(count).filter(lambda x: tf.equal(x % 2, 1))


# Each with its length.
PIPELINES = {
    "range": (4, lambda: Dataset.range(2, 12, 3)),
    "range down": (3, lambda: Dataset.range(5, -1, -2, output_type=tf.float32)),
    "range empty": (0, lambda: Dataset.range(3, 3)),
    "range wide": (3, lambda: Dataset.range(-(2**62), 2**62 - 1, 2**62 - 2**60)),
    "tensors": (1, lambda: Dataset.from_tensors((ROWS, "word"))),
    "slices": (5, lambda: Dataset.from_tensor_slices({"y": WORDS, "x": ROWS})),
    "no slices": (0, lambda: Dataset.from_tensor_slices(ROWS[:0])),
    "map": (3, captured_map),
    "parallel map": (3, lambda: Dataset.range(3).map(tf.square, num_parallel_calls=2)),
    "first parallel map": (3, lambda: as_written(first_parallel_map_op(Dataset.range(3)))),
    "filter": (3, lambda: odd(7)),
    "take while": (2, lambda: Dataset.range(7).take_while(lambda x: x % 3 < 2)),
    "scan": (4, lambda: Dataset.range(4).scan(ZERO, lambda total, x: (total + x, (total, x)))),
    "flat map": (6, lambda: Dataset.range(4).flat_map(lambda n: Dataset.range(n).map(tf.square))),
    "nested": (3, lambda: Dataset.from_tensors(Dataset.range(3)).flat_map(lambda inner: inner)),
    "batch": (3, lambda: Dataset.from_tensor_slices((WORDS, ROWS)).batch(2)),
    "whole batches": (2, lambda: Dataset.range(5).batch(2, drop_remainder=True)),
    "parallel batch": (2, lambda: Dataset.range(5).batch(2, True, num_parallel_calls=2)),
    "first batch op": (2, lambda: as_written(first_batch_op(Dataset.range(5), 3))),
    "padded batch": (2, lambda: uneven().padded_batch(3)),
    "padded to a size": (1, lambda: uneven().padded_batch(3, ([4], [None, 3]), ("-", 7.0), True)),
    "shuffle": (14, lambda: as_written(Dataset.range(7).shuffle(3, seed=5).repeat(2))),
    "shuffle once": (8, lambda: as_written(Dataset.range(4).shuffle(9, 5, False).repeat(2))),
    "unbatch": (5, lambda: Dataset.from_tensor_slices((WORDS, ROWS)).batch(2).unbatch()),
    "take": (2, lambda: Dataset.range(5).take(2)),
    "take too many": (2, lambda: Dataset.range(2).take(5)),
    "take all": (2, lambda: Dataset.range(2).take(-1)),
    "take of unknown": (1, lambda: odd(9).take(1)),
    "skip": (2, lambda: Dataset.range(5).skip(3)),
    "skip too many": (0, lambda: Dataset.range(2).skip(3)),
    "skip all": (0, lambda: Dataset.range(2).skip(-1)),
    "shard": (3, lambda: Dataset.range(8).shard(3, 1)),
    "repeat": (4, lambda: Dataset.range(2).repeat(2)),
    "repeat never": (0, lambda: odd(4).repeat(0)),
    "repeat for ever": (5, lambda: Dataset.range(2).repeat().take(5)),
    "repeat nothing": (0, lambda: odd(1).repeat()),
    "concatenate": (4, lambda: Dataset.range(2).concatenate(Dataset.range(7, 9))),
    "concatenate unknown": (3, lambda: odd(3).concatenate(Dataset.range(2))),
    "zip": (2, lambda: Dataset.zip(Dataset.range(9), (Dataset.from_tensors("a").repeat(), odd(5)))),
    "enumerate": (5, lambda: Dataset.from_tensor_slices(WORDS).enumerate(start=3)),
    "interleave": (15, lambda: interleaved(2, 2)),
    "interleave all": (15, lambda: interleaved(9, 1)),
    "parallel interleave": (15, lambda: interleaved(3, 2, num_parallel_calls=2)),
    "first padded batch op": (2, lambda: as_written(first_padded_batch_op())),
    "cache": (6, lambda: odd(7).cache().repeat(2)),
    "first cache op": (4, lambda: through(raw.CacheDataset, odd(5), filename="").repeat(2)),
    "tuned as bindings do": (3, tuned_as_bindings_do),
    "tuned": (2, lambda: as_written(Dataset.range(2).prefetch(tf.data.AUTOTUNE))),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_elements_and_cardinality(name):
    length, make = PIPELINES[name]

    def build():
        dataset = make()
        iterator = v1.data.make_initializable_iterator(dataset)
        element = iterator.get_next()
        steps = [dataset.cardinality(), iterator.initializer, *[element] * length]
        return [*steps, Fails(element, "end of sequence"), Fails(element, "end of sequence")]

    compare_script(build)


@script
def test_iterators_keep_their_place():
    iterator = v1.data.make_initializable_iterator(Dataset.range(3))
    element = iterator.get_next()
    once = v1.data.make_one_shot_iterator(Dataset.range(5, 9).map(lambda x: -x)).get_next()
    maybe = iterator.get_next_as_optional()
    return [
        Fails(element, "run its initializer"),
        *[iterator.initializer, element, once, element] * 2,
        (maybe.has_value(), maybe.get_value()),
        maybe.has_value(),
    ]


@script
def test_a_cache_keeps_only_whole_passes():
    calls = tf.Variable(ZERO)
    counted = Dataset.range(3).map(lambda _: calls.assign_add(1))
    cached = through(raw.CacheDatasetV2, counted, filename="", cache=raw.DummyMemoryCache())
    passes = cached.take(2).concatenate(cached.repeat(2))
    iterator = v1.data.make_initializable_iterator(as_written(passes).batch(9))
    return [calls.initializer, *[iterator.initializer, iterator.get_next()] * 2]


def test_a_cache_writes_no_file(tmp_path):
    with tf.Graph().as_default() as graph:
        total = Dataset.range(4).cache(str(tmp_path / "cache")).repeat(2).reduce(ZERO, tf.add)
    assert Session(graph, allow_files=True).run([total]) == [12]
    assert list(tmp_path.iterdir()) == []


@script
def test_string_handles_choose_an_iterator():
    spec = spec_of(Dataset.range(1))
    handles = [raw.Iterator(shared_name=name, container="", **spec) for name in "ab"]
    starts = [
        raw.MakeIterator(dataset=tf.data.experimental.to_variant(dataset), iterator=handle)
        for dataset, handle in zip([Dataset.range(3), Dataset.range(7, 9)], handles, strict=True)
    ]
    a, b = (raw.IteratorToStringHandle(resource_handle=handle) for handle in handles)

    def next_of(name, op=raw.IteratorFromStringHandleV2):
        return raw.IteratorGetNext(iterator=op(string_handle=name), **spec)

    return [
        starts,
        *[next_of(a), next_of(b), next_of(a, raw.IteratorFromStringHandle)],
        (tf.equal(a, b), tf.equal(a, raw.IteratorToStringHandle(resource_handle=handles[0]))),
        Fails(next_of("nonsense"), "not the handle of an iterator"),
    ]


@script
def test_an_iterator_with_a_deleter():
    dataset = Dataset.range(4, 6)
    handle, deleter = raw.AnonymousIteratorV2(**spec_of(dataset))
    start = raw.MakeIterator(dataset=tf.data.experimental.to_variant(dataset), iterator=handle)
    with tf.control_dependencies([start]):
        first = raw.IteratorGetNext(iterator=handle, **spec_of(dataset))
    with tf.control_dependencies(first):
        return [(first, raw.DeleteIterator(handle=handle, deleter=deleter))] * 2


@script
def test_tables_from_datasets():
    def table_of(entries):
        initializer = tf.data.experimental.DatasetInitializer(entries)
        return tf.lookup.StaticHashTable(initializer, -1)

    words = Dataset.from_tensor_slices(WORDS)
    table = table_of(Dataset.zip(words, Dataset.range(10, 99)))
    clashing = table_of(Dataset.zip(words.repeat(2), Dataset.range(99)))
    return [
        table._init_op,
        table.lookup(tf.constant(["def", "unknown", "a"])),
        Fails(clashing._init_op, "'a'"),
    ]


@script
def test_loops_in_functions():
    @tf.function
    def total(count):
        result = ZERO
        for x in Dataset.range(count).map(lambda x: x * count):
            result += x
        return result

    @tf.function
    def until(limit):
        result = ZERO
        for x in Dataset.range(1).repeat().enumerate():
            if x[0] > limit:
                break
            result += x[0]
        return result

    @tf.function
    def two_iterators():
        dataset = Dataset.range(3, 9)
        first, second = iter(dataset), iter(dataset)
        return (
            next(first),
            next(first),
            next(second),
            tf.raw_ops.IteratorGetNextSync(iterator=second._iterator_resource, **spec_of(dataset)),
        )

    @tf.function
    def shuffled():
        digits = as_written(Dataset.range(9).shuffle(4, seed=1))
        return digits.reduce(ZERO, lambda number, digit: number * 10 + digit)

    four = tf.constant(4, tf.int64)
    return [total(four), until(four), *[two_iterators(), shuffled()] * 2]


@script
def test_functions_use_variables_and_tables_when_read():
    calls, scale = tf.Variable(0), tf.Variable(2, dtype=tf.int64)
    ids = tf.lookup.KeyValueTensorInitializer(WORDS, tf.range(5, dtype=tf.int64))
    table = tf.lookup.StaticHashTable(ids, -1)

    def look_up(word):
        calls.assign_add(1)
        return table.lookup(word) * scale

    dataset = as_written(Dataset.from_tensor_slices(WORDS).map(look_up))
    total = dataset.skip(1).take(3).reduce(ZERO, lambda a, b: a + b * scale)
    iterator = v1.data.make_initializable_iterator(dataset)
    element = iterator.get_next()
    with tf.control_dependencies([element]):
        calls_after = calls.read_value()
    return [
        [v1.global_variables_initializer(), v1.tables_initializer()],
        total,
        calls.read_value(),
        scale.assign(5, read_value=False),
        total,
        iterator.initializer,
        *[(element, calls_after)] * 2,
    ]


@script
def test_refusals():
    def count(dataset):
        return dataset.reduce(0, lambda n, _: n + 1)

    return [
        Dataset.range(4, 5).get_single_element(),
        Fails(Dataset.range(0).get_single_element(), "is empty"),
        Fails(Dataset.range(2).get_single_element(), "more than one element"),
        Fails(count(Dataset.range(0, 3, 0)), "step cannot be 0"),
        Fails(count(Dataset.range(3).batch(0)), "must be positive, not 0"),
        Fails(count(Dataset.range(3).shard(2, 2)), "no shard 2 among 2"),
        Fails(count(uneven().batch(2)), r"cannot batch string\[0\] and string\[1\]"),
        Fails(count(uneven().padded_batch(4, ([2], [5, 2]))), r"cannot pad string\[3\]"),
        Fails(count(Dataset.range(3).map(lambda x: 1 // x)), "by zero"),
        Fails(count(Dataset.range(3).take(unshaped(np.int64([1, 2])))), "the count"),
    ]


def test_an_endless_reduction_is_refused():
    with tf.Graph().as_default() as graph:
        total = Dataset.range(2).repeat().reduce(ZERO, tf.add)
    with pytest.raises(TenonError, match="never ends"):
        Session(graph).run([total])


def test_a_long_chain_needs_no_stack():
    with tf.Graph().as_default() as graph:
        start = tf.data.experimental.to_variant(Dataset.range(5))
        spec = tf.TensorSpec([], tf.int64)

        def lengthen(i, handle):
            longer = tf.data.experimental.from_variant(handle, spec).skip(0)
            return i + 1, tf.data.experimental.to_variant(longer)

        _, end = tf.while_loop(lambda i, _: i < 200_000, lengthen, (0, start))
        total = tf.data.experimental.from_variant(end, spec).take(4).reduce(ZERO, tf.add)
    assert Session(graph).run([total]) == [6]


@pytest.mark.parametrize("flag", ["--optimize", "--freeze"])
def test_conversion_keeps_the_functions(flag, tmp_path):
    with tf.Graph().as_default() as graph:
        count = v1.placeholder(tf.int64, [], name="count")
        squares = odd(9).flat_map(lambda x: Dataset.from_tensors(x).map(tf.square))
        cubes = odd(9).map(lambda x: x**3)
        total = squares.concatenate(cubes).take(count).reduce(ZERO, lambda a, b: a + b)
        tf.identity(total, name="total")
    source, converted = tmp_path / "source.pb", tmp_path / "converted.pb"
    source.write_bytes(graph.as_graph_def().SerializeToString())
    tenon("convert", source, flag, "-o", "total", "--to", converted)
    assert_same(results(converted, "-i", "count=6", "-o", "total")["total"], np.int64(112))
    with tf.Graph().as_default(), v1.Session() as session:
        tf.import_graph_def(v1.GraphDef.FromString(converted.read_bytes()), name="")
        assert session.run("total:0", {"count:0": 6}) == 112
