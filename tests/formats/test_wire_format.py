"""Fields that protobuf skips, in every message of a model, held against protobuf's own parser."""

from pathlib import Path

import pytest
import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from oracle.command import refusal, results, tenon

VARINT, FIXED64, BYTES, GROUP, GROUP_END, FIXED32 = range(6)


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def tag(number, wire_type):
    return varint(number << 3 | wire_type)


def group(number, content=b""):
    return tag(number, GROUP) + content + tag(number, GROUP_END)


def delimited(number, content):
    return tag(number, BYTES) + varint(len(content)) + content


def wrong_types(message):
    for field in message.DESCRIPTOR.fields:
        is_varint = field.cpp_type not in (
            field.CPPTYPE_MESSAGE,
            field.CPPTYPE_STRING,
            field.CPPTYPE_FLOAT,
            field.CPPTYPE_DOUBLE,
        )
        yield (
            tag(field.number, FIXED32) + b"1234" if is_varint else tag(field.number, VARINT) + b"\1"
        )
        yield group(field.number)


EXTRAS = {
    "groups": lambda message: group(100, delimited(1, b"x") + group(2, b"\x08\1")),
    "reserved numbers": lambda message: tag(19000, VARINT) + b"\1" + delimited(19999, b"x"),
    "wrong wire types": lambda message: b"".join(wrong_types(message)),
}


def with_extras(message, extra):
    """The message's bytes, with `extra` before and after the fields of it and of each one in it."""
    wire = b""
    for field, value in message.ListFields():
        if field.message_type is None:
            alone = type(message)(**{field.name: value})
            wire += alone.SerializeToString()
            continue
        if field.message_type.GetOptions().map_entry:
            value = [value.GetEntryClass()(key=key, value=value[key]) for key in value]
        for item in value if field.label == field.LABEL_REPEATED else [value]:
            wire += delimited(field.number, with_extras(item, extra))
    return extra(message) + wire + extra(message)


@pytest.mark.parametrize("extra", EXTRAS)
def test_unknown_fields_are_skipped_everywhere(extra):
    module = tf.Module()
    module.w = tf.Variable([2.0, 3.0])
    serve = tf.function(lambda x: {"y": tf.squeeze(x * module.w + 1.5, [0])})
    tf.saved_model.save(
        module, "model", serve.get_concrete_function(tf.TensorSpec([1, 2], name="x"))
    )
    file = Path("model/saved_model.pb")
    file.write_bytes(with_extras(SavedModel.FromString(file.read_bytes()), EXTRAS[extra]))
    SavedModel.FromString(file.read_bytes())

    tenon("convert", "model", "--to", "copy")
    tenon("convert", "model", "--to", "text.meta.pbtxt")
    for words in [["model"], ["copy"], ["text.meta.pbtxt", "--checkpoint", "text"]]:
        assert results(*words, "-i", "x=[[1,2]]")["y"].tolist() == [3.5, 7.5]


@pytest.mark.parametrize(
    "ending",
    [
        tag(100, GROUP),
        tag(100, GROUP_END),
        tag(100, GROUP) + tag(101, GROUP_END),
        tag(100, GROUP) * 101 + tag(100, GROUP_END) * 101,
        tag(100, 6),
    ],
    ids=["open", "unopened", "mismatched", "deep", "no such type"],
)
def test_malformed_fields_are_refused(ending):
    wire = tf.compat.v1.GraphDef(node=[{"name": "a", "op": "NoOp"}]).SerializeToString() + ending
    with pytest.raises(DecodeError):
        tf.compat.v1.GraphDef.FromString(wire)
    Path("graph.pb").write_bytes(wire)
    assert "damaged" in refusal("inspect", "graph.pb")
