"""Protobuf's text format, held against protobuf's own parser and printer."""

import codecs
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format

from oracle import assert_same, sample
from oracle.command import refusal, results

v1 = tf.compat.v1


def constant(dtype, count, values):
    return f"""node {{ name: "c" op: "Const" attr {{ key: "dtype" value {{ type: {dtype} }} }}
        attr {{ key: "value" value {{ tensor {{
          dtype: {dtype} tensor_shape {{ dim {{ size: {count} }} }} {values} }} }} }} }}"""


def value_in(text, encode=str.encode):
    Path("graph").write_bytes(encode(text))
    return results("graph", "-o", "c")["c"]


def assert_as_protobuf_reads(text):
    tensor = text_format.Parse(text, v1.GraphDef()).node[0].attr["value"].tensor
    assert_same(value_in(text), tf.make_ndarray(tensor), 0)


@pytest.mark.parametrize(
    ("dtype", "count", "values"),
    [
        ("DT_FLOAT", 8, "float_val: [1.5f, -2, .25, 1e-1, 5., 1E+3f, 1e39, -1e999]"),
        ("DT_FLOAT", 5, "float_val: [inf, -Infinity, nan, NaN, 1e-999]"),
        (
            "DT_DOUBLE",
            3,
            "double_val: 0.1, double_val: 4.9e-324; double_val: 1.7e308",
        ),
        ("DT_INT32", 5, "int_val: [0x7fffffff, -2147483648, 017, 0, -0X1f]"),
        ("DT_INT64", 2, "int64_val: [-9223372036854775808, 9223372036854775807] int64_val: []"),
        ("DT_UINT64", 1, "uint64_val: 18446744073709551615"),
        ("DT_BOOL", 8, "bool_val: [true, True, t, 1, false, False, f, 0]"),
        ("DT_STRING", 2, r"""string_val: 'a"' "b'" # two in a row { """ "\n string_val: '#é'"),
        ("DT_STRING", 1, r"string_val: '\a\b\f\n\r\t\v\\\'\"\1\01x\1234\xfF\x7z'"),
        ("DT_STRING", 1, r"string_val: '\u00e9\u6a21\U0001F600'"),
        (1, 1, "float_val: 3"),
    ],
)
def test_values(dtype, count, values):
    assert_as_protobuf_reads(constant(dtype, count, values))


def test_delimiters():
    assert_as_protobuf_reads("""node: [< name: "c", op: "Const"; attr [
        { key: "dtype" value: < type: DT_INT32 > },
        { key: "value" value { tensor { dtype: DT_INT32 int_val: 4 } } } ] >]""")


@pytest.mark.parametrize("options", [{}, {"as_one_line": True}, {"pointy_brackets": True}])
@pytest.mark.parametrize("short_lists", [False, True])
def test_what_protobuf_prints(options, short_lists):
    values = {
        "bytes": np.arange(256, dtype=np.uint8),
        "floats": sample(3, 4),
        "half": np.float16(0.3),
        "complex": np.complex64(1 - 2j),
        "strings": np.array([b"\xff\"'\\\n", "é".encode()], object),
    }
    with tf.Graph().as_default() as graph:
        for name, value in values.items():
            tf.constant(value, name=name)
    text = text_format.MessageToString(
        graph.as_graph_def(add_shapes=True), use_short_repeated_primitives=short_lists, **options
    )
    Path("graph").write_text(text, "utf-8")
    got = results("graph", *(f"--output={name}" for name in values))
    for name, value in values.items():
        assert_same(got[name], value, 0)


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (codecs.BOM_UTF32_LE, "utf-32-le"),
    ],
)
def test_encodings(mark, encoding):
    text = constant("DT_STRING", 1, "string_val: 'é模😀'").replace("\n", "\r\n")
    assert_same(value_in(text, lambda text: mark + text.encode(encoding)), ["é模😀"])


def test_unknown_fields_are_skipped():
    unknown = """ a: -1.5e-3 b: "}" 'x' c { d: [NAME, 2] e < f: [{}, {g: 1}] > }
        [some.extension]: 1 h { [type.googleapis.com/some.Type] { i: 1 } } """
    assert_same(value_in(unknown + constant("DT_INT32", 1, unknown + "int_val: 3") + unknown), [3])


@pytest.mark.parametrize(
    ("known", "typed"),
    [
        *(
            ("float_val", x)
            for x in ["float_vals", "floatVal", "flaot_val", "float32_val", "float_values"]
        ),
        ("tensor_shape", "shape"),
        ("dim", "dims"),
        ("dim", "dimension"),
        ("size", "Size"),
        ("name", "nmae"),
        ("attr", "attribute"),
    ],
)
def test_a_misspelt_field_is_refused(known, typed):
    Path("graph").write_text(constant("DT_FLOAT", 1, "float_val: 3").replace(known, typed, 1))
    message = refusal("run", "graph", "-o", "c")
    assert f"no field '{typed}'; did you mean '{known}'?" in message and "column" in message


def fill(message, depth=0):
    """Prints every field that TensorFlow has in a type of message, and in those below it."""
    for field in message.fields:
        if field.message_type is None:
            yield f"{field.name}: " + ('"x"' if field.cpp_type == field.CPPTYPE_STRING else "0")
        elif depth < 7:
            yield f"{field.name} {{ {' '.join(fill(field.message_type, depth + 1))} }}"


@pytest.mark.parametrize("message", [v1.GraphDef, v1.MetaGraphDef])
def test_no_real_field_is_taken_for_a_misspelling(message):
    Path("graph").write_text(" ".join(fill(message.DESCRIPTOR)) + " }")
    assert "expected a field, but found '}'" in refusal("inspect", "graph")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('node {\n  name: "x\n}', "line 2, column 9: this string has no closing quote"),
        ('node {\n  name: "x', "line 2, column 9: the text ends inside"),
        ('node {\n  name: "x"\n', "line 3, column 1: expected a field or a closing brace"),
        ('node { name: "x" } }', "line 1, column 20: expected a field, but found '}'"),
        ('node { name: "x" >', "line 1, column 18"),
        ("node { name: x }", "line 1, column 14: expected a string in quotes"),
        ("node { name: “x” }", "line 1, column 14: expected a string in quotes"),
        ('node { name "x" }', "line 1, column 13: expected ':'"),
        (r'node { name: "\q" }', "line 1, column 15: this is not an escape"),
        (r'node { name: "\x" }', "too few digits"),
        ("node: 3", "line 1, column 7: expected '{'"),
        ("versions { producer: 2147483648 }", "line 1, column 22: expected an integer from"),
        ("versions { producer: 1.5 }", "line 1, column 22: expected an integer from"),
        ("node { attr { value { f: 1x } } }", "line 1, column 26: expected a number"),
        ("node { attr { value { b: yes } } }", "line 1, column 26: expected true or false"),
        ("node { attr { value { type: DT_FLOT } } }", "did you mean 'DT_FLOAT'"),
        ("node {" + "a {" * 10_000, "nested too deeply"),
    ],
    ids=lambda text: text[:30],
)
def test_errors_say_where(text, message):
    Path("graph").write_text(text, "utf-8")
    assert message in refusal("inspect", "graph")
