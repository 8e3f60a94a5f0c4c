"""`tenon run` on JSON values, the numbers of any text, and the JSON that it saves."""

import base64
import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_equal

from oracle.command import refusal, results, tenon


def write(text, name="in.json"):
    Path(name).write_text(text, "utf-8")
    return name


def test_json_values(dense, echo):
    Path("in.json").write_text('{"x": [[1, 0, 0]], "in/bias": [10, 20]}', "utf-16")
    assert results(dense, "-i", "in.json")["scope/logits"].tolist() == [[11, 22]]
    assert results(dense, "-i", "x=in.json", "-o", "product")["product"].tolist() == [[1, 2]]
    write(json.dumps(['é"\n', "\b\0.", "😀 /* // "]))
    expected = ['é"\n'.encode(), b"\b\0.", "😀 /* // ".encode()]
    assert results(echo(tf.string), "-i", "in.json")["y"].tolist() == expected
    assert results(echo(tf.string), "-i", "x=in.json")["y"] == Path("in.json").read_bytes()
    assert results(echo(tf.int32), "-i", write("7 // seven"))["y"] == 7


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[1,\n2", "line 2"),
        ("[1,\n2 3]", "line 2, column 3"),
        ("[1, 2,]", "column 7: a value is missing"),
        ("[1], [2]", "more follows"),
        ("[1]]", "more follows"),
        ("[1}", "bracket"),
        ("[1, null]", "a value is missing"),
        ("[1, None]", "None is not a value"),
        ("[1, 2x]", "'2x' is not a number"),
        ('[1, "2"]', "'2' is a string"),
        ('[1, {"a": 2}]', "found an object"),
        ("[[1], 2]", "differ in length"),
        ('{"x": 1, "x": 2}', "given twice"),
        ("[1] /* open", "never closed"),
        (" ", "empty"),
        ("[" * 100_000 + "]" * 100_000, "too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_json(echo, text, cause):
    assert cause in refusal("run", echo(tf.float32), "-i", write(text))


def test_what_python_writes_for_floats_that_are_not_finite(echo):
    model, values = echo(tf.float32, [None]), [np.nan, np.inf, -np.inf, 0.5]
    rows = "\n".join(json.dumps({"x": value}) for value in values)
    for name in write(json.dumps(values)), write(rows, "in.jsonl"):
        assert_equal(results(model, "-i", name)["y"], values)


def test_infinities_are_saved_as_standard_json_and_read_back(echo):
    model = echo(tf.float32)
    tenon("run", model, "-i", "[inf,-inf,1]", "--save", "out.json")
    saved = json.loads(Path("out.json").read_text(), parse_constant=pytest.fail)
    assert saved == {"y": [np.inf, -np.inf, 1]}
    assert results(model, "-i", "x=out.json")["y"].tolist() == saved["y"]


def test_strings_of_any_bytes_are_saved_whole(echo):
    model, strings = echo(tf.string), r'["ab\x00", "\xff\xfe\xfd", "\x01\t\\"]'
    tenon("run", model, "-i", strings, "-o", "x", "--save", "out.json")
    encoded = {"b64": base64.b64encode(b"\xff\xfe\xfd").decode()}
    assert json.loads(Path("out.json").read_text()) == {"x": ["ab\0", encoded, "\1\t\\"]}
    assert tenon("run", model, "-i", "out.json") == tenon("run", model, "-i", strings)
    for name in "out.npy", "out.npz":
        assert "ends in a zero byte" in refusal("run", model, "-i", strings, "--save", name)
        assert not Path(name).exists()


def sources(number):
    """The number and then 1.0, in each kind of text."""
    yield f"[{number},1.0]"
    yield write(f"[{number}, 1.0]")
    yield write(f'{{"x": {number}}}\n{{"x": 1.0}}', "in.jsonl")
    yield write(f"x\n{number}\n1.0", "in.csv")
    yield write(f"x\n[{number} 1.0]", "in.csv")


@pytest.mark.parametrize(
    ("dtype", "text", "value"),
    [
        (tf.int64, "9007199254740993", 2**53 + 1),
        (tf.int64, "9007199254740993.0", 2**53 + 1),
        (tf.int64, "9.007199254740993e15", 2**53 + 1),
        (tf.int64, "-9223372036854775808.00", -(2**63)),
        (tf.int64, "1200e-2", 12),
        (tf.uint64, "18446744073709551615.0", 2**64 - 1),
        (tf.float32, "1e-60", 0),
    ],
)
def test_numbers_keep_every_digit(echo, dtype, text, value):
    model = echo(dtype)
    for source in sources(text):
        assert results(model, "-i", source)["y"].ravel().tolist() == [value, 1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("9223372036854775808.0", "cannot hold"),
        ("9007199254740992.5", "cannot hold"),
        ("1.00000000000000000001", "cannot hold"),
        ("1.23457E+18", "write all of its digits"),
    ],
)
def test_an_integer_is_never_rounded(echo, text, cause):
    model = echo(tf.int64)
    for source in sources(text):
        assert cause in refusal("run", model, "-i", source)
