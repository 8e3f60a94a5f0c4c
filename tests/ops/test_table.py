import numpy as np
import pytest
import tensorflow as tf

from oracle.arrays import array, sample
from oracle.cases import tensorflow_session
from oracle.coverage import record_compared
from oracle.driver import Session, TenonError
from oracle.scripts import Fails, compare_script, script, unshaped

raw = tf.raw_ops
KEYS = {
    "string": array(["a", "", "\0b", "é", "absent"]),
    "int32": np.array([7, -1, 0, 2**31 - 1, 5], np.int32),
    "int64": np.array([7, -1, 2**40, -(2**63), 5], np.int64),
}


def find(table, keys, default):
    return raw.LookupTableFindV2(table_handle=table, keys=keys, default_value=default)


def size(table):
    return raw.LookupTableSizeV2(table_handle=table)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *[("string", t) for t in (np.int64, np.int32, np.float32, np.float64, bool, bytes)],
        *[("int64", t) for t in (np.int64, np.float32, bytes)],
        *[("int32", t) for t in (np.int32, bytes)],
    ],
)
@pytest.mark.parametrize("fill", [raw.InitializeTableV2, raw.LookupTableImportV2])
def test_static_table(key, value, fill):
    def build():
        keys, values = KEYS[key], tf.constant(sample(5, dtype=value))
        table = raw.HashTableV2(key_dtype=key, value_dtype=values.dtype)
        initialize = fill(table_handle=table, keys=keys[:4], values=values[:4])
        queries = [keys[::-1], keys[:1].reshape([]), keys[1:].reshape(2, 2), keys[:0]]
        found = [find(table, tf.constant(query, key), values[4]) for query in queries]
        return [
            size(table),
            Fails(found[0], "not initialized"),
            initialize,
            [found, size(table)],
            initialize,
            found,
        ]

    compare_script(build)


@script
def test_tables_by_reference():
    table = raw.HashTable(key_dtype=tf.string, value_dtype=tf.int32, shared_name="words")
    same = raw.HashTable(key_dtype=tf.string, value_dtype=tf.int32, shared_name="words")
    return [
        raw.InitializeTable(table_handle=table, keys=["a", "b", "a"], values=[1, 2, 1]),
        raw.LookupTableFind(table_handle=same, keys=["b", "c"], default_value=-1),
        raw.LookupTableSize(table_handle=table),
    ]


@script
def test_static_refusals():
    def fresh():
        return raw.HashTableV2(key_dtype=tf.string, value_dtype=tf.int32)

    def fill(table, keys, values):
        return raw.LookupTableImportV2(
            table_handle=table, keys=unshaped(keys), values=unshaped(values)
        )

    table = fresh()
    return [
        Fails(fill(fresh(), ["a", "a"], [1, 2]), "two values for the key 'a'"),
        Fails(fill(fresh(), ["a", "b"], [1]), r"values of the shape \[2\]"),
        Fails(fill(fresh(), ["a"], [1.0]), "maps string to int32, not string to float32"),
        fill(table, ["a"], [1]),
        Fails(fill(table, ["a", "b"], [1, 2]), "already initialized"),
        Fails(
            raw.LookupTableInsertV2(table_handle=table, keys=["c"], values=[3]), "cannot be changed"
        ),
        Fails(find(table, ["a"], unshaped([1, 2, 3])), "default value"),
    ]


@pytest.mark.parametrize("value_shape", [[], [3]])
@pytest.mark.parametrize("key", ["string", "int64"])
def test_mutable_table(key, value_shape):
    def build():
        types = {"key_dtype": key, "value_dtype": tf.float32}
        if value_shape:
            table = raw.MutableHashTableOfTensorsV2(**types, value_shape=value_shape)
        else:
            table = raw.MutableHashTableV2(**types)
        keys, values = KEYS[key], sample(5, *value_shape)
        state = [find(table, keys, values[0] * 9), find(table, keys, -values), size(table)]
        changes = [
            raw.LookupTableInsertV2(table_handle=table, keys=keys[:2], values=values[:2]),
            raw.LookupTableInsertV2(table_handle=table, keys=keys[1:4], values=values[2:]),
            raw.LookupTableRemoveV2(table_handle=table, keys=keys[[0, 2, 4]]),
            raw.LookupTableInsertV2(table_handle=table, keys=keys[[4, 2, 0, 4]], values=values[:4]),
            raw.LookupTableImportV2(table_handle=table, keys=keys[3:], values=values[:2]),
        ]
        return [state, *[step for change in changes for step in (change, state)]]

    compare_script(build)


@pytest.mark.parametrize("make", [raw.HashTableV2, raw.MutableHashTableV2])
def test_export_has_every_entry_in_some_order(make):
    with tf.Graph().as_default() as graph:
        table = make(key_dtype=tf.string, value_dtype=tf.int64)
        fill = raw.LookupTableImportV2(
            table_handle=table, keys=KEYS["string"], values=KEYS["int64"]
        )
        with tf.control_dependencies([fill]):
            entries = list(
                raw.LookupTableExportV2(table_handle=table, Tkeys=tf.string, Tvalues=tf.int64)
            )
    with tensorflow_session(graph) as oracle:
        expected = sorted(zip(*oracle.run(entries), strict=True))
    session = Session(graph)
    assert sorted(zip(*session.run(entries), strict=True)) == expected
    record_compared(session)


def from_file(path, key="string", value="int64", key_index=-2, value_index=-1, **attrs):
    table = raw.HashTableV2(key_dtype=key, value_dtype=value)
    return table, raw.InitializeTableFromTextFileV2(
        table_handle=table,
        filename=str(path),
        key_index=key_index,
        value_index=value_index,
        **attrs,
    )


COLUMNS = {"key_index": 0, "value_index": 1}


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("a\nb c\né\n", {}),
        ("a\r\nb c\r\né", {}),
        ("\ufeffa\nb c\n", {}),
        ("a\nb c\né\n", {"vocab_size": 2, "offset": 3}),
        ("a\nb c\né\n", {"key": "int64", "value": "string", "key_index": -1, "value_index": -2}),
        ("a\t-5\nb c\t 7 \tmore\n", COLUMNS),
        ("a\t5\nb c\t7\n", {**COLUMNS, "offset": 3}),
        ("a\t5\nb c\t7\n", {**COLUMNS, "value": "int32", "offset": 3}),
        ("a,+1.5e3\né,-inf\n", {**COLUMNS, "value": "float32", "delimiter": ","}),
        (
            "a,,1\né,x,2\n",
            {"key": "int64", "value": "string", "key_index": 2, "value_index": 1, "delimiter": ","},
        ),
        ("2\n1\n", {"key": "int64"}),
    ],
    ids=repr,
)
def test_vocabulary(tmp_path, text, options):
    path = tmp_path / "vocabulary.txt"
    path.write_bytes(text.encode())

    def build():
        table, fill = from_file(path, **options)
        keys = np.arange(4) if "key" in options else ["a", "\ufeffa", "b c", "é", "?"]
        found = find(table, keys, tf.zeros([], options.get("value", "int64")))
        return [fill, [found, size(table)], fill, found]

    compare_script(build, allow_files=True)


@pytest.mark.parametrize(
    ("text", "options", "match"),
    [
        ("a\n\nb\n", {}, "words.txt': line 2 is empty"),
        ("", {}, "it is empty"),
        ("a\nb\na\n", {}, "two values for the key 'a'"),
        ("a\nb\n", {"vocab_size": 3}, "2 lines, but the table needs 3"),
        ("a\t1\nb\n", COLUMNS, "line 2 has 1 column"),
        ("a\t1x\n", COLUMNS, "'1x' on line 1 is not a number"),
        ("a\n", {"value": "int32"}, "line numbers are int64"),
        ("a\n", {"delimiter": "::"}, "one character"),
        (None, {}, "cannot open '.*words.txt': No such file"),
    ],
    ids=repr,
)
def test_bad_vocabulary(tmp_path, text, options, match):
    path = tmp_path / "words.txt"
    if text is not None:
        path.write_text(text)
    compare_script(lambda: [Fails(from_file(path, **options)[1], match)], allow_files=True)


def test_vocabulary_by_reference(tmp_path):
    path = tmp_path / "words.txt"
    path.write_text("a\nb\n")

    def build():
        table = raw.HashTable(key_dtype=tf.string, value_dtype=tf.int64)
        return [
            raw.InitializeTableFromTextFile(
                table_handle=table, filename=str(path), key_index=-2, value_index=-1
            ),
            raw.LookupTableFind(table_handle=table, keys=["b", "c"], default_value=np.int64(-1)),
        ]

    compare_script(build, allow_files=True)


def test_byte_order_mark_before_a_number(tmp_path):
    path = tmp_path / "numbers.txt"
    path.write_bytes("\ufeff7\n8\n".encode())
    with tf.Graph().as_default() as graph:
        table, fill = from_file(path, key="int64")
        found = find(table, np.array([8, 7]), np.int64(-1))
    session = Session(graph, allow_files=True)
    session.run(targets=[fill])
    assert session.run([found])[0].tolist() == [1, 0]
    session.reopen(allow_files=False)
    with pytest.raises(TenonError, match="reads only its own checkpoint"):
        session.run(targets=[fill])


def dense_table(make, keys, value_shape=(), **attrs):
    """The last two keys are the empty one and the deleted one."""
    markers = {"empty_key": keys[-1], "deleted_key": keys[-2]}
    attrs = {"initial_num_buckets": 4, **attrs}
    return make(**markers, value_dtype=tf.float32, value_shape=value_shape, **attrs)


@pytest.mark.parametrize("value_shape", [(), (3,)])
@pytest.mark.parametrize(
    "keys",
    [
        np.arange(-40, 56, 8),
        np.arange(-40, 56, 8, np.int32),
        np.arange(24).reshape(12, 2) ** 3,
        array([*"abcdefghijk", ""]),
    ],
    ids=["int64", "int32", "vectors", "strings"],
)
def test_dense_table_has_tensorflows_buckets(keys, value_shape):
    def build():
        given, values = tf.constant(keys), sample(10, *value_shape)
        table, twin = (dense_table(raw.MutableDenseHashTableV2, given, value_shape) for _ in "ab")
        buckets = raw.LookupTableExportV2(table_handle=table, Tkeys=given.dtype, Tvalues=tf.float32)
        fallback = np.full(value_shape, -1, np.float32)
        state = [size(table), find(table, given[:10], fallback), *buckets]
        return [
            state,
            raw.LookupTableInsertV2(table_handle=table, keys=given[:3], values=values[:3]),
            state,
            raw.LookupTableRemoveV2(table_handle=table, keys=given[1:4]),
            state,
            raw.LookupTableInsertV2(table_handle=table, keys=given[:9], values=values[1:]),
            state,
            raw.LookupTableImportV2(table_handle=twin, keys=buckets[0], values=buckets[1]),
            [size(twin), find(twin, given[:10], fallback)],
            Fails(find(table, given[-1:], fallback), "empty key"),
        ]

    compare_script(build)


@script
def test_dense_refusals():
    make = raw.MutableDenseHashTableV2
    return [
        Fails(size(dense_table(make, np.int64([1, 1]))), "must differ"),
        Fails(size(dense_table(make, np.int64([1, 2]), initial_num_buckets=6)), "power of two"),
        Fails(size(dense_table(make, np.int64([1, 2]), max_load_factor=1.0)), "between 0 and 1"),
    ]


@script
def test_anonymous_tables_are_new_in_each_run():
    types = {"key_dtype": tf.int64, "value_dtype": tf.float32}
    keys, steps = np.int64([3, 4]), []
    for table, fill in [
        (raw.AnonymousHashTable(**types), raw.InitializeTableV2),
        (raw.AnonymousMutableHashTable(**types), raw.LookupTableInsertV2),
        (raw.AnonymousMutableHashTableOfTensors(**types, value_shape=[2]), raw.LookupTableInsertV2),
        (
            dense_table(raw.AnonymousMutableDenseHashTable, np.int64([1, 2])),
            raw.LookupTableInsertV2,
        ),
    ]:
        values = sample(2, 2) if table.op.type.endswith("Tensors") else sample(2)
        with tf.control_dependencies([fill(table_handle=table, keys=keys, values=values)]):
            steps.append(find(table, np.int64([4, 5]), values[0]))
        steps.append(size(table))
    return steps
