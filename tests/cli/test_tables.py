"""`tenon run` on CSV and JSON tables, however they were saved."""

import csv
import io
import json
import os
import pty
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from oracle.command import TENON, launch, refusal, results, tenon

v1 = tf.compat.v1

CLEAN = "id,unit_price,count,name\na1,1.5,2,Zoë\na2,1234.25,-3,€ item\n"
SCORED = "id,total,label\na1,3,Zoë\na2,-3702.75,€ item\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture(scope="module")
def shop(write_graph):
    def build():
        price = v1.placeholder(tf.float32, [None], "unit_price")
        count = v1.placeholder(tf.int64, [None], "count")
        rate = v1.placeholder_with_default([1.0], [None], "rate")
        tf.multiply(price * rate, tf.cast(count, tf.float32), "total")
        tf.identity(v1.placeholder(tf.string, [None], "name"), "label")

    return write_graph(build)


def table(content, name="in.csv"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


SAVED_FORMS = {
    "clean": CLEAN,
    "mark": CLEAN.encode("utf-8-sig"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "cr cr lf": CLEAN.replace("\n", "\r\r\n"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "decimal commas": SEMICOLONS,
    "thousands": SEMICOLONS.replace("1234", "1.234"),
    "spaced thousands": SEMICOLONS.replace("1234", "1\u00a0234"),
    "quoted thousands": CLEAN.replace("1234.25", '"1,234.25"'),
    "sep line": "sep=:\n" + CLEAN.replace(",", ":"),
    "quoted": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "blank rows": "\n" + CLEAN.replace("\n", "\n,,,\n\n"),
    "empty columns": "," + CLEAN.replace("\n", ",,\n,"),
    "title": "Sales, by item\nCount;2\n\n" + SEMICOLONS,
    "letter case": CLEAN.replace("id,unit_price,count", "ID,Unit Price,COUNT"),
    "padding": CLEAN.replace(",", " \u00a0, "),
    "other spellings": CLEAN.replace("1.5,2", "+15E-1,2.00").replace("-3", "\u22123"),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_table_as_spreadsheets_save_it(shop, form):
    assert tenon("run", shop, "-i", table(SAVED_FORMS[form]), "--keep", "id") == SCORED


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("1234.25", '"1,234"'), "row 3, column 'unit_price': '1,234' could mean"),
        ("unit_price;count;name\n1.234;1;a", "row 2, column 'unit_price': '1.234' could mean"),
        (SEMICOLONS.replace("1234,25", "1.234"), "--decimal"),
        (SEMICOLONS.replace("1234,25", "2.5"), "row 3, column 'unit_price': '2.5' does not have"),
        (CLEAN.replace("1234.25", "1,234.25"), "row 3: it has 5 cells"),
        (CLEAN.replace("1.5", "15%"), "row 2, column 'unit_price': '15%' is not a number"),
        (CLEAN.replace("1.5", "1e60"), "cannot hold"),
        (CLEAN.replace("1.5", "1e999"), "too large"),
        (CLEAN.replace("1.5", ""), "row 2, column 'unit_price': the value is missing"),
        (CLEAN.replace(",2,", ",2.5,"), "row 2, column 'count': it takes int64"),
        (CLEAN + "\na3,1,1", "row 5, column 'name': the value is missing"),
        (CLEAN.replace("Zoë", '"Zoë'), "row 2: a quote is never closed"),
        (CLEAN.replace("count", "amount"), "no column for the input 'count'"),
        (CLEAN.replace("id", "count"), "columns 1 and 3 are both named 'count'"),
        ("id,unit_price,count,name\n", "no rows"),
        ("", "empty"),
        (CLEAN.encode("cp1252"), "row 2: the text is not valid UTF-8; name its encoding with"),
        (CLEAN.encode()[:-8], "row 3: the text is not valid UTF-8"),
        (CLEAN.encode("utf-16-le"), "row 1: it holds a zero byte"),
        (CLEAN.encode("utf-16")[:-1], "row 3: the text is not valid UTF-16LE"),
        (CLEAN.replace("\na2", "\n,,,\na2"), "row 3: it is empty"),
        (CLEAN + "Total,1235.75,-1,", "row 4: it adds up the rows above it"),
        (b"PK\3\4\x14\0\0\0", "not text"),
    ],
)
def test_a_bad_table_names_the_row_and_leaves_the_old_results(shop, content, cause):
    Path("out.csv").write_text("old")
    message = refusal("run", shop, "-i", table(content), "--save", "out.csv", "--batch-size", 1)
    assert "'in.csv'" in message and cause in message
    assert sorted(os.listdir()) == ["in.csv", "out.csv"] and Path("out.csv").read_text() == "old"


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "€ café"),
        ("cp1251", "привет"),
        ("shift_jis", "表計算"),
        ("utf-16le", "😀"),
        ("cp1255", "שלום"),
    ],
)
def test_a_stated_encoding(echo, encoding, text):
    words = ["run", echo(tf.string, [None]), "--encoding", encoding, "-i"]
    row = json.dumps({"x": text}, ensure_ascii=False)
    for name, content in [("in.csv", f"x\n{text}"), ("in.jsonl", row), ("in.json", f"[{row}]")]:
        for saved_as in encoding, "utf-8-sig":
            assert tenon(*words, table(content.encode(saved_as), name)) == f"y\n{text}\n"
        assert "--encoding" in refusal(*words[:2], "-i", table(content.encode(encoding), name))


def test_text_that_is_not_utf8_is_found_in_any_row(echo):
    words = ["run", echo(tf.string, [None]), "--save", "out.csv", "-i"]
    assert "row 50002: the text" in refusal(*words, table(b"x\n" + b"word\n" * 50_000 + b"\xe9!"))
    assert "row 3: the text" in refusal(*words, table(b'"a"\n\n"\xe9"', "in.jsonl"))
    assert "line 2: the text" in refusal(*words, table(b'["a",\n"\xe9"]', "in.json"))
    for name in "klingon", "utf-8//IGNORE", "":
        assert "no encoding" in refusal(*words, "in.csv", "--encoding", name, status=2)


def test_no_row_of_one_column_is_dropped(echo):
    numbers, strings = echo(tf.float32, [None]), echo(tf.string, [None])
    assert "row 3, column 'x': the value is missing" in refusal(
        "run", numbers, "-i", table('x\n1\n""\n3')
    )
    assert tenon("run", strings, "-i", table('x\n""\nb\n""\n\n')) == 'y\n""\nb\n""\n'

    words = ["run", strings, "-i", table("x\na\n\nb\n")]
    assert "row 3: it is empty" in refusal(*words)
    assert tenon(*words, "--empty-rows", "skip") == "y\na\nb\n"
    assert tenon(*words, "--empty-rows", "keep") == 'y\na\n""\nb\n'


def test_a_row_of_text_is_not_taken_for_a_header(echo):
    words = ["run", echo(tf.string, [None]), "-i"]
    assert "whether row 1 is a header" in refusal(*words, table("good\nbad\n"))
    assert tenon(*words, "in.csv", "--header", 0) == "y\ngood\nbad\n"
    assert "whether row 3 is a header" in refusal(*words, table("letter\nw\nx\ny\n"))
    assert tenon(*words, "in.csv", "--header", 1) == "y\nw\nx\ny\n"


def test_no_key_of_a_json_row_is_lost(shop):
    first = '{"unit_price": 2, "count": 3}\n'
    for second, cause in [
        (
            '{"unit_price": 2, "count": 3, "rate": 9}',
            "row 2: it has the key 'rate', which the first",
        ),
        ('{"unit_price": 2, "count": 3, "count": 4}', "row 2: it has the key 'count' twice"),
    ]:
        assert cause in refusal("run", shop, "-o", "total", "-i", table(first + second, "in.jsonl"))


def test_a_row_that_is_only_named_total_is_an_example(echo):
    name = table("word,x\nfew,1\nmany,2\ntotal,7")
    assert tenon("run", echo(tf.int32, [None]), "-i", name) == "y\n1\n2\n7\n"


def test_a_json_string_is_never_a_list(echo):
    name = table('{"x": "[a, b]"}', "in.jsonl")
    assert results(echo(tf.string, [None, None]), "-i", name)["y"].tolist() == [[b"[a, b]"]]


def test_a_stated_decimal_mark_settles_thousands(echo):
    words = ["run", echo(tf.float32, [None]), "-i", table("x\n1,234\n")]
    assert tenon(*words, "--decimal", "point") == "y\n1234\n"
    assert tenon(*words, "--decimal", "comma") == "y\n1.234\n"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("a,b\n1,2\n3,4", []),
        ("1,2\n3,4", []),
        ("Points\n\nname,x,y\np,1,2\nq,3,4", []),
        ("name,a,b\np,1,2\nx,3,4", []),
        (",a,b\n0,1,2\n1,3,4", []),
        ("x_1,other,x_0\n2,9,1\n4,9,3", []),
        ('n,x\n7,"[1, 2]"\n8,[3. 4.]', []),
        ("b,n,a\n2,7,1\n4,8,3", ["--columns", "A,b"]),
        ("0,1\n1,2\n3,4", ["--header", 1]),
    ],
)
def test_columns_make_up_one_input(echo, content, words):
    output = results(echo(tf.float32, [None, 2]), "-i", table(content), *words)
    assert output["y"].tolist() == [[1, 2], [3, 4]]


def test_a_row_may_be_as_wide_as_an_image(echo):
    numbers = range(224 * 224 * 3)
    name = table(",".join(f"X_{i}" for i in numbers) + "\n" + ",".join(map(str, numbers)))
    assert results(echo(tf.int32, [None, len(numbers)]), "-i", name)["y"].tolist() == [[*numbers]]


def test_columns_are_not_guessed(echo):
    words = ["run", echo(tf.float32, [None, 2]), "-i"]
    assert "'n', 'a' and 'b'" in refusal(*words, table("n,a,b\n7,1,2"))
    assert tenon(*words, "in.csv", "--keep", "n") == "n,y_0,y_1\n7,1,2\n"
    assert "--header" in refusal(*words, table("0,1\n1,2"))
    assert "cannot open 'gone.csv'" in refusal(*words, "gone.csv")
    assert "need a table" in refusal(*words, "[[1,2]]", "--keep", "n", status=2)


def test_a_default_gives_way_to_a_column_and_a_column_to_a_value(shop):
    name = table("unit_price,count,rate\n2,3,10")
    assert tenon("run", shop, "-i", name, "-o", "total") == "total\n60\n"
    assert tenon("run", shop, "-i", name, "-o", "total", "-i", "count=[1]") == "total\n20\n"


def test_json_tables(shop):
    rows = [{"id": "a1", "unit_price": 1.5, "count": 2, "name": "Zoë"}]
    rows += [{"name": "€ item", "Count": -3, "unit_price": 1234.25, "id": "a2", "extra": None}]
    lines = table("\r\n\r\n".join(map(json.dumps, rows)).encode("utf-8-sig"), "in.jsonl")
    for name in lines, table(json.dumps(rows, indent=1).encode("utf-16"), "in.json"):
        assert tenon("run", shop, "-i", name, "--keep", "id") == SCORED
    commented = table("// Sales\n[ /* first **/\n" + json.dumps(rows)[1:], "in.json")
    assert tenon("run", shop, "-i", commented, "--keep", "id") == SCORED
    for text in json.dumps(rows, indent=1), "// Sales\n" + "\n".join(map(json.dumps, rows)):
        assert tenon("run", shop, "-i", table(text, "in.jsonl"), "--keep", "id") == SCORED
    for bad, cause in [("{", "row 2: it is not valid JSON"), ("{}", "row 2, column 'unit_price'")]:
        assert cause in refusal("run", shop, "-i", table(json.dumps(rows[0]) + "\n" + bad, lines))


@pytest.mark.parametrize("shape", [[None], [], [1], [4], [None, 1], None])
def test_batches_keep_every_row_in_order(echo, shape):
    numbers = [2**60 + i for i in range(601)]
    name = table("\n".join(map(str, ["x", *numbers])))
    assert results(echo(tf.int64, shape), "-i", name)["y"].ravel().tolist() == numbers


def test_rows_of_different_lengths(echo):
    words = ["run", echo(tf.int32, [None, None]), "-i", table("[1,2]\n[3]\n[4]", "in.jsonl")]
    assert tenon(*words, "--save", "out.jsonl") == "Wrote 3 rows to out.jsonl\n"
    assert Path("out.jsonl").read_text() == '{"y": [1, 2]}\n{"y": [3]}\n{"y": [4]}\n'
    tenon(*words, "--save", "out.json")
    assert json.loads(Path("out.json").read_text()) == [{"y": [1, 2]}, {"y": [3]}, {"y": [4]}]
    assert "save it as .jsonl" in refusal(*words, "--save", "out.csv")


def test_an_output_that_is_not_by_row(write_graph):
    model = write_graph(lambda: tf.reduce_sum(v1.placeholder(tf.int32, [None], "x"), name="sum"))
    assert "--batch-size 1" in refusal("run", model, "-i", table("x\n1\n2"))
    assert tenon("run", model, "-i", "in.csv", "--batch-size", 1) == "sum\n1\n2\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_characters_and_line_ends_across_the_readers_chunks(echo, encoding):
    texts = ["😀" * (i % 7) + "é;" * (i % 2) + "." for i in range(40_000)]
    name = table("\r\n".join(["x", *texts]).encode(encoding))
    assert [text.decode() for text in results(echo(tf.string, [None]), "-i", name)["y"]] == texts


def test_text_stays_text_in_a_spreadsheet(echo):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=A1", "-inf"]
    harmless = ["-5", 'say "hi", twice', "two\nlines", "a;=b", ""]
    name = table("\n".join(json.dumps({"x": text}) for text in formulas + harmless), "in.jsonl")
    printed = tenon("run", echo(tf.string, [None]), "-i", name)
    cells = [row[0] for row in csv.reader(io.StringIO(printed))]
    assert cells == ["y", *("'" + text for text in formulas), *harmless]


def test_labels(echo):
    words = ["run", echo(tf.float32, [None, 3]), "-i", table("a,b,c\n1,3,2\n6,5,4")]
    words += ["--labels", table("cat\ndog\nemu\n", "labels.txt")]
    assert tenon(*words) == "label,score\ndog,3\ncat,6\n"
    assert tenon(*words, "--top", 2).split() == [
        "label_0,label_1,score_0,score_1",
        "dog,emu,3,2",
        "cat,dog,6,5",
    ]


def test_the_results_never_replace_the_table(shop):
    assert "replace" in refusal("run", shop, "-i", table(CLEAN), "--save", "./in.csv")


def test_a_terminal_gets_a_progress_bar(shop):
    screen, terminal = pty.openpty()
    assert launch("run", shop, "-i", table(CLEAN), "--keep", "id", stderr=terminal).stdout == SCORED
    assert b"#] 100%  2 rows" in os.read(screen, 1000)
    os.close(screen)
    os.close(terminal)


def test_an_interrupted_run_leaves_no_file(echo):
    screen, terminal = pty.openpty()
    words = [echo(tf.int32, []), "-i", table("x\n" + "1\n" * 5_000_000), "--save", "out.csv"]
    with subprocess.Popen([TENON, "run", *words], stderr=terminal) as process:
        os.read(screen, 1)  # The bar shows that the run has begun.
        process.send_signal(signal.SIGTERM)
    assert process.returncode == -signal.SIGTERM and os.listdir() == ["in.csv"]
    os.close(screen)
    os.close(terminal)


def test_floats_are_written_exactly(echo):
    values = np.random.default_rng(0).standard_normal((50, 2)).astype(np.float32) ** 9
    np.savetxt("in.csv", values, delimiter=",")
    tenon("run", echo(tf.float32, [None, 2]), "-i", "in.csv", "--save", "out.csv")
    assert (np.loadtxt("out.csv", np.float32, delimiter=",", skiprows=1) == values).all()
