"""Holds each schema against TensorFlow's own definition of the op."""

import pytest
from tensorflow.python.framework import op_def_registry

from oracle.driver import request
from oracle.recordings import recorded_op_defs

SCHEMAS = {schema["name"]: schema for schema in request("schemas")}
RECORDED = recorded_op_defs()
ARG_FIELDS = ["name", "type", "type_attr", "type_list_attr", "number_attr", "is_ref"]


def with_wide_shapes(op_def):
    """TensorListGetItem as TensorFlow 2.22 defines it."""
    newer = type(op_def).FromString(op_def.SerializeToString())
    shape = newer.input_arg[2]
    newer.attr.add(name="Tshape", type="type").default_value.type = shape.type
    shape.type, shape.type_attr = 0, "Tshape"
    return newer


def describe_args(args):
    return [{field: getattr(arg, field) for field in ARG_FIELDS} for arg in args]


def plain_value(value):
    kind = value.WhichOneof("value")
    if kind == "list":
        items = [item for _, items in value.list.ListFields() for item in items]
        return [item.decode() if isinstance(item, bytes) else item for item in items]
    if kind == "shape":
        return None if value.shape.unknown_rank else [dim.size for dim in value.shape.dim]
    return value.s.decode() if kind == "s" else getattr(value, kind)


def describe_attr(attr):
    described = {
        "type": attr.type,
        "choices": [text.decode() for text in attr.allowed_values.list.s],
    }
    if attr.HasField("default_value"):
        described["default"] = plain_value(attr.default_value)
    return described


# These come from later releases, from other libraries, or from builds with TensorRT.
UNKNOWN_TO_TENSORFLOW = {"Addons>GatherTree", "DecodeWebP", "GatherTree", "TRTEngineOp"}


@pytest.mark.parametrize(
    "name",
    [name for name in SCHEMAS if not name.startswith("_") and name not in UNKNOWN_TO_TENSORFLOW],
)
def test_schema_is_tensorflows(name):
    schema, op_def = SCHEMAS[name], op_def_registry.get(name) or RECORDED.get(name)
    assert op_def is not None
    if name == "TensorListGetItem":
        op_def = with_wide_shapes(op_def)
    assert schema["inputs"] == describe_args(op_def.input_arg)
    assert schema["outputs"] == describe_args(op_def.output_arg)
    assert schema["attrs"] == {attr.name: describe_attr(attr) for attr in op_def.attr}
