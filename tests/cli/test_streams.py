"""`tenon run` on pipes, standard input and gzip files, and on names that are no file."""

import gzip
import io
import os
import signal
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from oracle.command import TENON, refusal, results, tenon


def piped(content, *words):
    done = subprocess.run([TENON, "run", *words], input=content, capture_output=True)
    return done.stdout.decode() + done.stderr.decode()


def written(save, *arguments):
    file = io.BytesIO()
    save(file, *arguments)
    return file.getvalue()


GRID = np.array([[1, 2], [3, 4]], np.uint8)
PRINTED = "y  float32[2,2]\n[[1 2]\n [3 4]]\n"
SCORED = "y_0,y_1\n1,2\n3,4\n"
CONTENTS = {
    "in.npy": (written(np.save, GRID), PRINTED),
    "in.npz": (written(np.savez, GRID), PRINTED),
    "in.png": (written(Image.fromarray(GRID).save, "PNG"), PRINTED),
    "in.json": (b"[[1, 2],\n [3, 4]]\n", PRINTED),
    "object.json": (b'{"x": [[1, 2], [3, 4]]}\n', PRINTED),
    "rows.json": (b'[{"x": [1, 2]}, {"x": [3, 4]}]', SCORED),
    "lines.json": (b'{"x": [1, 2]}\n{"x": [3, 4]}\n', SCORED),
    "in.jsonl": (b"[1, 2]\n[3, 4]\n", SCORED),
    "in.csv": (b"BMI;GIF8 count of the row\n1;2\n3;4\n", SCORED),
}


@pytest.mark.parametrize("name", CONTENTS)
def test_a_pipe_gives_what_its_file_does(echo, name):
    model, (content, expected) = echo(tf.float32, [None, None]), CONTENTS[name]
    Path(name).write_bytes(content)
    Path(name + ".gz").write_bytes(gzip.compress(content[:5]) + gzip.compress(content[5:]))
    for path in name, name + ".gz":
        assert tenon("run", model, "-i", path) == expected
    for value in "-", "x=-", "/dev/stdin":
        assert piped(content, model, "-i", value) == expected
    assert piped(gzip.compress(content), model, "-i", "-") == expected


def test_a_named_pipe_streams_a_long_table(echo):
    os.mkfifo("rows")
    rows = "".join(f"{i}\n" for i in range(200_000))
    writer = threading.Thread(target=Path("rows").write_text, args=["x\n" + rows], daemon=True)
    writer.start()
    assert tenon("run", echo(tf.int32, [None]), "-i", "rows") == "y\n" + rows


def test_a_stated_format_needs_no_name(echo):
    model = echo(tf.int32, [None, 2])
    assert piped(b'{"x": [1, 2]}', model, "-i", "-", "--format", "jsonl") == "y_0,y_1\n1,2\n"
    Path("rows.txt").write_text("1,2\n")
    assert "--format" in refusal("run", model, "-i", "rows.txt")
    assert tenon("run", model, "-i", "rows.txt", "--format", "csv") == "y_0,y_1\n1,2\n"
    assert "'xml' is not" in refusal("run", model, "--format", "xml", status=2)


def test_a_string_input_takes_the_bytes_of_a_pipe(echo):
    model = echo(tf.string, [None])
    for value in "x=-", "x=/dev/stdin":
        assert '["a,b\\nc"]' in piped(b"a,b\nc", model, "-i", value)
    assert piped(b"x\nfirst\nsecond\n", model, "-i", "-") == "y\nfirst\nsecond\n"
    for text in b"hello", b"two\nlines":
        assert "give NAME=-" in piped(text, model, "-i", "-")
    Path("record.gz").write_bytes(gzip.compress(b"a") + b"!")
    assert results(model, "-i", "record.gz")["y"] == Path("record.gz").read_bytes()


def test_standard_input_feeds_only_one_input(dense):
    assert "only once" in piped(b"[[1,2,3]]", dense, "-i", "x=-", "-i", "in/bias=/dev/stdin")


@pytest.mark.parametrize(
    "value", ["photo.jpg", "My Photo.JPG", "./gone", "here/gone", "here", "link"]
)
def test_a_path_is_not_fed_as_text(echo, value):
    os.mkdir("here")
    os.symlink("gone", "link")
    model = echo(tf.string, [])
    for word in value, f"x={value}":
        assert f"'{value}'" in refusal("run", model, "-i", word)
    assert results(model, "-i", f"x='{value}'")["y"] == value.encode()


@pytest.mark.parametrize("text", ["and/or", "It ended.", "example.com", "3.5"])
def test_text_is_not_taken_for_a_path(echo, text):
    assert results(echo(tf.string, []), "-i", text)["y"] == text.encode()


def test_damaged_gzip_gives_no_results(echo):
    whole = gzip.compress(b"x\n" + b"".join(b"%d\n" % i for i in range(100_000)))
    for content in whole[:-1], whole[: len(whole) // 2], whole[:-6] + b"??" + whole[-4:]:
        Path("in.csv.gz").write_bytes(content)
        message = refusal("run", echo(tf.int32, [None]), "-i", "in.csv.gz", "--save", "out.csv")
        assert "gzip data is damaged" in message and os.listdir() == ["in.csv.gz"]


def test_a_run_that_waits_for_a_pipe_can_be_stopped(echo):
    words = [TENON, "run", echo(tf.int32, [None]), "-i", "-", "--save", "out.csv"]
    with subprocess.Popen(words, stdin=subprocess.PIPE) as process:
        process.stdin.write(b"x\n" + b"1\n" * 500_000)  # More than a pipe holds, so it has begun.
        process.stdin.flush()
        process.send_signal(signal.SIGTERM)
        assert process.wait(timeout=60) == -signal.SIGTERM
    assert os.listdir() == []
