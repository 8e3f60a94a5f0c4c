"""Binary GraphDefs: tensors, faults, versions and functions."""

import random

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format

from oracle import NUMERIC, Session, TenonError, assert_same, sample
from oracle.cases import tensorflow_session
from oracle.driver import request

v1 = tf.compat.v1


def parse(text):
    return text_format.Parse(text, v1.GraphDef())


def constant(name, tensor):
    if isinstance(tensor, str):
        tensor = text_format.Parse(tensor, tf.make_tensor_proto(0).__class__())
    attr = {"dtype": v1.AttrValue(type=tensor.dtype), "value": v1.AttrValue(tensor=tensor)}
    return v1.NodeDef(name=name, op="Const", attr=attr)


def in_tensorflow(graph_def, fetch, feeds=None):
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    with tensorflow_session(graph) as session:
        return session.run(fetch, feeds)


def listed(dtype, values):
    return f"dtype: {dtype} tensor_shape {{ dim {{ size: 3 }} }} {values}"


@pytest.mark.parametrize("dtype", [*NUMERIC, bool, bytes])
@pytest.mark.parametrize("shape", [(), (2, 3), (0, 2)])
def test_tensors_as_tensorflow_writes_them(dtype, shape):
    value = sample(*shape, dtype=dtype)
    tensor = tf.make_tensor_proto(value, tf.string if dtype is bytes else None)
    assert_same(Session(v1.GraphDef(node=[constant("c", tensor)])).run(["c"])[0], value, 0)


@pytest.mark.parametrize(
    "tensor",
    [
        listed("DT_FLOAT", ""),
        listed("DT_FLOAT", "float_val: [1, 2]"),
        listed("DT_FLOAT", "float_val: [1, 2, 3, 4]"),
        listed("DT_INT8", "int_val: [-3, 7]"),
        listed("DT_UINT64", "uint64_val: 18446744073709551615"),
        listed("DT_HALF", "half_val: [15360, 49152]"),
        listed("DT_COMPLEX64", "scomplex_val: [1, 2, 3, 4]"),
        listed("DT_BOOL", "bool_val: [false, true]"),
        listed("DT_STRING", "string_val: ['a', 'bc']"),
        listed("DT_STRING", r"tensor_content: '\001\000\002abc'"),
        listed("DT_UINT8", r"tensor_content: '\001\002\003' int_val: 9"),
    ],
)
def test_listed_values(tensor):
    graph_def = v1.GraphDef(node=[constant("c", tensor)])
    assert_same(Session(graph_def).run(["c"])[0], in_tensorflow(graph_def, "c:0"), 0)


ARGUMENT = {"T": v1.AttrValue(type="DT_FLOAT"), "index": v1.AttrValue(i=5)}
HUGE = "dim { size: 1099511627776 }"


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (constant("bad", listed("DT_FLOAT", "tensor_content: 'abc'")), "takes 12 bytes"),
        (constant("bad", listed("DT_STRING", r"tensor_content: '\011\0\0a'")), "does not hold"),
        (constant("bad", f"dtype: DT_FLOAT tensor_shape {{ {HUGE} {HUGE} }}"), "too large"),
        (constant("bad", "dtype: DT_FLOAT tensor_shape { dim { size: -1 } }"), "fully known"),
        (v1.NodeDef(name="bad", op="Identity", input=["gone:1"]), "gone:1"),
        (v1.NodeDef(name="bad", op="Identity", input=["good", "^gone"]), r"\^gone"),
        (v1.NodeDef(name="bad", op="_Arg", attr=ARGUMENT), "does not have"),
    ],
)
def test_a_fault_stops_only_runs_that_need_the_node(node, message):
    session = Session(v1.GraphDef(node=[node, constant("good", tf.make_tensor_proto(3))]))
    assert session.run(["good"]) == [3]
    with pytest.raises(TenonError, match=message) as error:
        session.run(["bad"])
    assert "'bad'" in str(error.value)


def test_versions():
    graph_def = parse("""node { name: 'x' op: 'Placeholder'
        attr { key: 'dtype' value { type: DT_INT32 } }
        attr { key: 'shape' value { shape {} } } }""")
    graph_def.versions.producer = 21
    assert Session(graph_def).infer(["x"], {}) == [None]
    graph_def.versions.producer = 22
    assert Session(graph_def).infer(["x"], {}) == [[]]
    graph_def.versions.min_consumer = 100_000
    with pytest.raises(TenonError, match="version 100000"):
        Session(graph_def)


def test_deeply_nested_attributes_are_a_fault():
    node = v1.NodeDef(name="deep", op="NoOp")
    value = node.attr["f"]
    for _ in range(32):
        value = value.func.attr["f"]
    value.func.name = "g"
    with pytest.raises(TenonError, match="nest"):
        Session(v1.GraphDef(node=[node])).run(targets=["deep"])


CALLS = """
    node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_INT32 } } }
    node { name: 'call' op: 'Outer' input: 'x' }
    library {
      function {
        signature { name: 'Outer' input_arg { name: 'x' type: DT_INT32 }
                    output_arg { name: 'result' type: DT_INT32 } }
        node_def { name: 'x' op: 'Inner' input: 'x:0' }
        ret { key: 'result' value: 'x:positions' }
      }
      function {
        signature { name: 'Inner' input_arg { name: 'a' type: DT_INT32 }
                    output_arg { name: 'same' type: DT_INT32 }
                    output_arg { name: 'positions' type: DT_INT32 } }
        node_def { name: 'u' op: 'Unique' input: 'a' attr { key: 'T' value { type: DT_INT32 } } }
        ret { key: 'same' value: 'a' }
        ret { key: 'positions' value: 'u:idx:0' }
      }
    }
"""


def test_outputs_are_found_by_name_in_functions():
    assert_same(Session(parse(CALLS)).run(["call"], {"x": [7, 4, 7]})[0], [0, 1, 0])


def test_a_damaged_function_stops_only_its_callers():
    session = Session(parse(CALLS.replace("u:idx:0", "gone:idx:0")))
    assert session.run(["x"], {"x": 1}) == [1]
    with pytest.raises(TenonError, match=r"Inner.*gone:idx:0"):
        session.run(["call"], {"x": [1]})


def test_damaged_bytes_never_crash():
    graph_def = parse(CALLS)
    graph_def.node.append(constant("c", listed("DT_STRING", r"tensor_content: '\001\000\002abc'")))
    wire, rng = graph_def.SerializeToString(), random.Random(0)
    variants = [wire[:size] for size in range(len(wire))]
    variants += [wire[:i] + rng.randbytes(1) + wire[i + 1 :] for i in list(range(len(wire))) * 4]
    refused = 0
    for variant in variants:
        try:
            request("load", graph=variant.hex())
            request("open")
            feed = {"dtype": 3, "shape": [1], "data": np.int32(5).tobytes().hex()}
            request("run", feeds={"x": feed}, fetches=["call", "c"], targets=[])
        except TenonError:
            refused += 1
    assert len(wire) <= refused < len(variants)
