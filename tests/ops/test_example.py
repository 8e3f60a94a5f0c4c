import numpy as np
import tensorflow as tf

from oracle.cases import Case, Refused, table


def record(**features):
    example = tf.train.Example()
    for name, values in features.items():
        feature = example.features.feature[name]
        if values is not None:
            kind = {"f": feature.float_list, "i": feature.int64_list, "s": feature.bytes_list}
            kind[name[0]].SetInParent()
            kind[name[0]].value.extend(values)
    return example.SerializeToString()


RECORDS = [
    record(f=[1.5, -2], i=[-1, 2**40, 3, 4], s=[b"a"], s_required=[b"x"], f_other=[9]),
    record(i=[], s_required=[b""], s=None),
    record(f=[3, 4], i=[5, 6], s=[b"\xff"], s_required=[b"z"]),
]
NO_TEXTS = np.array([], object)
# The feature "f" with 1.0 and 2.0, each as a field of its own.
UNPACKED = bytes.fromhex("0a130a110a0166120c120a0d0000803f0d00000040")

FIXED = {
    "f": tf.io.FixedLenFeature([2, 1], tf.float32, [[7], [8]]),
    "s": tf.io.FixedLenFeature([], tf.string, "none"),
    "s_required": tf.io.FixedLenFeature([1], tf.string),
}
PADDED = {
    "i": tf.io.FixedLenSequenceFeature([2], tf.int64, allow_missing=True, default_value=-9),
    "s": tf.io.FixedLenSequenceFeature([], tf.string, allow_missing=True),
    "f_absent": tf.io.FixedLenSequenceFeature([], tf.float32, allow_missing=True),
}
TYPES = {"f": tf.float32, "i": tf.int64, "s": tf.string, "i_absent": tf.int64}
SPARSE = {name: tf.io.VarLenFeature(dtype) for name, dtype in TYPES.items()}
RAGGED = {name: tf.io.RaggedFeature(dtype) for name, dtype in TYPES.items()}
MIXED = {
    "f": FIXED["f"],
    "s": SPARSE["s"],
    "i": tf.io.RaggedFeature(tf.int64, row_splits_dtype=tf.int64),
}


def parser(features):
    def parse(records):
        return tf.io.parse_example(records, features)

    return parse


def refused(records, match, **features):
    return Refused(parser(features), records, match=match)


test_parse_example_v2 = table(
    [
        Case(parser(features), records)
        for features in [FIXED, PADDED, SPARSE, RAGGED, MIXED]
        for records in [RECORDS, RECORDS[0], NO_TEXTS]
    ],
    Case(parser(SPARSE), [UNPACKED, b""]),
    Case(parser(MIXED), [RECORDS[0] + RECORDS[2]]),
    refused(RECORDS, "'f': it is required, but record 1", f=tf.io.FixedLenFeature([2], tf.float32)),
    refused(RECORDS, "record 0 has 4 values", i=tf.io.FixedLenFeature([2], tf.int64)),
    refused(RECORDS, "record 0 has 4 values", i=tf.io.FixedLenSequenceFeature([3], tf.int64, True)),
    refused(RECORDS, "expected int64 values, but found float32", f=SPARSE["i"]),
    refused([RECORDS[0][:-3]], "record 0 is not a serialized tf.Example", f=SPARSE["f"]),
    refused([RECORDS], "scalar or a vector", f=SPARSE["f"]),
)

test_older_ops = table(
    Case(
        "ParseExample",
        RECORDS,
        NO_TEXTS,
        ("i", "s"),
        ("f", "s_required"),
        ([7.0, 8.0], NO_TEXTS),
        sparse_types=[tf.int64, tf.string],
        dense_shapes=[[2], []],
    ),
    Case(
        "ParseSingleExample",
        RECORDS[0],
        (0.0, ["none"]),
        num_sparse=1,
        sparse_keys=["i"],
        dense_keys=["f", "s_absent"],
        sparse_types=[tf.int64],
        dense_shapes=[[None], [1]],
    ),
)


def one_ragged_feature(serialized):
    return tf.raw_ops.ParseExampleV2(
        serialized=serialized,
        names=tf.constant([], tf.string),
        sparse_keys=tf.constant([], tf.string),
        dense_keys=tf.constant([], tf.string),
        ragged_keys=["absent"],
        dense_defaults=[],
        num_sparse=0,
        sparse_types=[],
        ragged_value_types=[tf.int64],
        ragged_split_types=[tf.int32],
        dense_shapes=[],
    )


test_a_single_example_has_no_splits = table(Case(one_ragged_feature, ""))
