import gzip
import zlib

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from oracle import Case, Refused, Session, TenonError, array, sample, table
from oracle.driver import limited

TENSORS = [
    sample(2, 3),
    np.zeros(4, np.int64),
    sample(2, 0),
    sample(3, dtype=bytes),
    np.array(True),
]


def serialized(value):
    return tf.io.serialize_tensor(value).numpy()


test_tensors = table(
    [Case("SerializeTensor", value) for value in TENSORS],
    [
        Case("ParseTensor", serialized(value), out_type=tf.as_dtype(value.dtype))
        for value in TENSORS
    ],
    Refused("ParseTensor", serialized(TENSORS[0]), out_type=tf.int32, match="out_type is int32"),
    Refused(
        "ParseTensor", serialized(TENSORS[0])[:-3], out_type=tf.float32, match="ends in the middle"
    ),
)

test_padded_raw = table(
    Case("DecodePaddedRaw", [["abcdef", ""], ["abc", "abcdefghijk"]], 8, out_type=tf.int16),
    Case("DecodePaddedRaw", ["abcdefgh", "abcd"], 8, out_type=tf.int32, little_endian=False),
    Case("DecodePaddedRaw", "ab", 4, out_type=tf.uint8),
    Refused("DecodePaddedRaw", "ab", 6, out_type=tf.int32, match="multiple of 4"),
)

LONG = bytes(sample(40_000, dtype=np.uint8)) + b"!"

test_compressed = table(
    Case("DecodeCompressed", [zlib.compress(LONG), zlib.compress(b"")], compression_type="ZLIB"),
    Case(
        "DecodeCompressed", gzip.compress(b"one") + gzip.compress(b"two"), compression_type="GZIP"
    ),
    Case("DecodeCompressed", ["plain"]),
    Refused("DecodeCompressed", "plain", compression_type="GZIP", match="damaged"),
    Refused("DecodeCompressed", "plain", compression_type="LZ4", match="'LZ4'"),
)


@pytest.mark.parametrize(
    ("data", "cause"),
    [(zlib.compress(LONG)[:-9], "truncated"), (zlib.compress(bytes(9 << 20)), "memory_bytes")],
    ids=["cut", "huge"],
)
def test_compressed_data_must_be_whole_and_fit(data, cause):
    with tf.Graph().as_default() as graph:
        text = tf.io.decode_compressed(array(data), "ZLIB")
    with limited(memory_bytes=4 << 20), pytest.raises(TenonError, match=cause):
        Session(graph).run([text])


test_wav = table(
    Case("EncodeWav", sample(50, 2), 16000),
    Case("EncodeWav", sample(0, 1), 8000),
    Refused("EncodeWav", sample(5), 8000, match="rank 2"),
    Refused("EncodeWav", sample(5, 1), 0, match="sample rate"),
)

test_fingerprint = table(
    [
        Case("Fingerprint", sample(*shape, dtype=t), "farmhash64")
        for shape in [(3,), (2, 1), (2, 3, 2)]
        for t in (np.int16, bytes)
    ],
    Refused("Fingerprint", [1], "md5", match="'md5'"),
    Refused("Fingerprint", 1, "farmhash64", match="rank 1"),
)

Field = descriptor_pb2.FieldDescriptorProto
# For each type: its dtypes, a value, and a default as descriptors spell it.
TYPES = {
    "double": ([tf.float64], -1.5, "2.5"),
    "float": ([tf.float32, tf.float64], 0.1, "-inf"),
    "int64": ([tf.int64], -(2**40), "-7"),
    "uint64": ([tf.uint64], 2**63 + 1, "7"),
    "int32": ([tf.int32, tf.int64], -5, "-3"),
    "fixed64": ([tf.uint64], 2**63 + 2, "4"),
    "fixed32": ([tf.uint32, tf.uint64], 2**31 + 3, "5"),
    "bool": ([tf.bool], False, "true"),
    "string": ([tf.string], "text", 'a "b"'),
    "bytes": ([tf.string], b"\xff\0a", r"\001x"),
    "uint32": ([tf.uint32, tf.uint64], 2**32 - 1, "6"),
    "enum": ([tf.int32], 4, "FAR"),
    "sfixed32": ([tf.int32, tf.int64], -9, "8"),
    "sfixed64": ([tf.int64], -(2**50), "9"),
    "sint32": ([tf.int32, tf.int64], -(2**31), "-1"),
    "sint64": ([tf.int64], -(2**62), "1"),
}


def describe():
    """A nested message with a single, a repeated and a packed field of each type."""
    file = descriptor_pb2.FileDescriptorProto(name="all.proto", package="pack.age")
    file.enum_type.add(
        name="Kind", value=[{"name": "NEAR", "number": 4}, {"name": "FAR", "number": -2}]
    )
    message = file.message_type.add(name="Outer").nested_type.add(name="All")
    for name, (_, _, default) in TYPES.items():
        for form in ["one", "many", "packed"]:
            field = message.field.add(name=f"{form}_{name}", number=len(message.field) + 1)
            field.type = Field.Type.Value(f"TYPE_{name.upper()}")
            field.label = Field.LABEL_OPTIONAL if form == "one" else Field.LABEL_REPEATED
            field.options.packed = form == "packed" and name not in ("string", "bytes")
            if form == "one":
                field.default_value = default
            if name == "enum":
                field.type_name = ".pack.age.Kind"
    message.extension_range.add(start=100, end=101)
    file.extension.add(
        name="extra",
        number=100,
        type=Field.TYPE_INT32,
        label=Field.LABEL_OPTIONAL,
        extendee=".pack.age.Outer.All",
    )
    return file


FILE = describe()
DESCRIBED = {
    "message_type": "pack.age.Outer.All",
    "descriptor_source": b"bytes://"
    + descriptor_pb2.FileDescriptorSet(file=[FILE]).SerializeToString(),
}


def messages():
    pool = descriptor_pool.DescriptorPool()
    pool.Add(FILE)
    kind = message_factory.GetMessageClass(pool.FindMessageTypeByName(DESCRIBED["message_type"]))
    fields = {}
    for name, (_, value, _) in TYPES.items():
        fields |= {f"one_{name}": value, f"many_{name}": [value], f"packed_{name}": [value] * 3}
    full = kind(**fields).SerializeToString()
    return array([[full, b""], [full + full, b"\xa0\x06\x07"]])


def decode(data, form, choice):
    names = [f"{form}_{name}" for name in reversed(TYPES)]
    dtypes = [dtypes[choice] for dtypes, _, _ in reversed(TYPES.values())]
    return tf.raw_ops.DecodeProtoV2(bytes=data, field_names=names, output_types=dtypes, **DESCRIBED)


def decode_one(data, name, dtype, **attrs):
    attrs = attrs or DESCRIBED
    return tf.raw_ops.DecodeProtoV2(bytes=data, field_names=[name], output_types=[dtype], **attrs)


SHAPE = tf.TensorShape([2, 3]).as_proto().SerializeToString()

test_decode_proto = table(
    [Case(decode, messages(), form=form, choice=i) for form in ["one", "many"] for i in (0, -1)],
    # TensorFlow loses the sign of a packed int32 that it widens.
    Case(decode, messages(), form="packed", choice=0),
    Case(decode_one, messages(), name="pack.age.extra", dtype=tf.int32),
    Case(
        decode_one, SHAPE, name="dim", dtype=tf.string, message_type="tensorflow.TensorShapeProto"
    ),
    Refused(decode_one, "", name="absent", dtype=tf.int32, match="no field 'absent'"),
    Refused(decode_one, "", name="one_int64", dtype=tf.int32, match="cannot be read as int32"),
    Refused(
        decode_one,
        b"\xca\x01\x09ab",
        name="one_string",
        dtype=tf.string,
        match="ends in the middle",
    ),
)


def test_the_built_in_messages_are_tensorflows():
    dtypes = {Field.TYPE_FLOAT: tf.float32, Field.TYPE_INT64: tf.int64}
    lists = {"bytes_list": [b"a", b"b"], "float_list": [0.5, 1], "int64_list": [3, 4]}
    features = {
        name: tf.train.Feature(**{name: {"value": values}}) for name, values in lists.items()
    }
    sequence = {
        "feature_list": {name: tf.train.FeatureList(feature=features.values()) for name in "ab"}
    }
    example = tf.train.SequenceExample(context={"feature": features}, feature_lists=sequence)
    pending = [(example.DESCRIPTOR, [example.SerializeToString()])]
    with tf.Graph().as_default() as graph:
        fetches = []
    expected = []
    while pending:
        message, data = pending.pop()
        for field in message.fields:
            options = {"message_type": message.full_name}
            dtype = dtypes.get(field.type, tf.string)
            sizes, (values,) = decode_one(data, field.name, dtype, **options)
            expected += [sizes.numpy(), values.numpy()]
            with graph.as_default():
                fetches += tf.nest.flatten(decode_one(data, field.name, dtype, **options))
            if field.message_type:
                pending.append((field.message_type, list(values.numpy().flat)))
    for got, want in zip(Session(graph).run(fetches), expected, strict=True):
        np.testing.assert_array_equal(got, want)
