import numpy as np
import tensorflow as tf

from oracle.cases import Case, Refused, table


def record(context, **lists):
    """The first letter of a feature's name tells its type."""
    example = tf.train.SequenceExample()

    def fill(feature, name, values):
        kind = {"f": feature.float_list, "i": feature.int64_list, "s": feature.bytes_list}[name[0]]
        kind.SetInParent()
        kind.value.extend(values)

    for name, values in context.items():
        fill(example.context.feature[name], name, values)
    for name, steps in lists.items():
        features = example.feature_lists.feature_list[name]
        features.SetInParent()
        for values in steps:
            fill(features.feature.add(), name, values)
    return example.SerializeToString()


RECORDS = [
    record({"i": [1, 2], "s": [b"a"]}, f=[[1, 2], [3, 4], [5, 6]], i=[[7], [], [8, 9]], s=[[b"x"]]),
    record({"i": [3, 4], "f": [0.5, 1]}, f=[]),
    record({"i": [5, 6], "s": [b"b", b"\xff"]}, f=[[7, 8]], i=[[], []], s=[[b"y"], [b""]]),
]
CONTEXT = {
    "i": tf.io.FixedLenFeature([2, 1], tf.int64),
    "f": tf.io.FixedLenFeature([2], tf.float32, [8, 9]),
    "s": tf.io.VarLenFeature(tf.string),
}
LISTS = {
    "f": tf.io.FixedLenSequenceFeature([2], tf.float32),
    "s": tf.io.FixedLenSequenceFeature([], tf.string, allow_missing=True),
    "i": tf.io.VarLenFeature(tf.int64),
    "f_absent": tf.io.VarLenFeature(tf.float32),
}
RAGGED = {
    "i": tf.io.RaggedFeature(tf.int64),
    "s": tf.io.RaggedFeature(tf.string, row_splits_dtype=tf.int64),
}


def parser(context=None, lists=None, parse=tf.io.parse_sequence_example):
    return lambda records: parse(records, context, lists)


OLDER_ATTRS = {
    "context_sparse_keys": ["s"],
    "context_dense_keys": ["f"],
    "feature_list_sparse_keys": ["i"],
    "feature_list_dense_keys": ["f", "s"],
    "feature_list_dense_missing_assumed_empty": ["s"],
    "context_sparse_types": [tf.string],
    "context_dense_shapes": [[2]],
    "feature_list_sparse_types": [tf.int64],
    "feature_list_dense_types": [tf.float32, tf.string],
    "feature_list_dense_shapes": [[2], []],
    "context_dense_defaults": [np.float32([8, 9])],
}


def older_batch(records):
    counts = {"Ncontext_sparse": 1, "Ncontext_dense": 1, "Nfeature_list_sparse": 1}
    return tf.raw_ops.ParseSequenceExample(
        serialized=records, debug_name=[], Nfeature_list_dense=2, **counts, **OLDER_ATTRS
    )


def older_single(one):
    return tf.raw_ops.ParseSingleSequenceExample(serialized=one, debug_name="", **OLDER_ATTRS)


def refused(context=None, lists=None, *, records=RECORDS, match):
    return Refused(parser(context, lists), records, match=match)


test_parsing = table(
    Case(parser(CONTEXT, LISTS), RECORDS),
    Case(parser(RAGGED, LISTS), np.array([], object)),
    Case(parser(RAGGED, RAGGED), RECORDS),
    Case(older_batch, RECORDS),
    [Case(older_single, one) for one in RECORDS],
    [
        Case(parser(*features, tf.io.parse_single_sequence_example), one)
        for one in RECORDS[:2]
        for features in [(CONTEXT, LISTS), (RAGGED, RAGGED)]
    ],
    refused({"f": tf.io.FixedLenFeature([2], tf.float32)}, match="'f'.*record 0 lacks it"),
    refused(None, {"s": tf.io.FixedLenSequenceFeature([], tf.string)}, match="record 1 lacks it"),
    refused(
        None, {"f": tf.io.FixedLenSequenceFeature([4], tf.float32)}, match="step 0 of record 0"
    ),
    refused(None, {"f": tf.io.VarLenFeature(tf.int64)}, match="expected int64"),
    refused(CONTEXT, LISTS, records=[RECORDS[0][:-2]], match="not a serialized tf.SequenceExample"),
)
