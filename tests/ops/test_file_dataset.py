"""The datasets that read files."""

import gzip
import zlib

import pytest
import tensorflow as tf

from oracle.command import refusal, results
from oracle.scripts import Fails, compare_script

v1 = tf.compat.v1
COMPRESS = {"": bytes, "GZIP": gzip.compress, "ZLIB": zlib.compress}
RECORDS = [b"first", b"", bytes(range(256)) * 600, b"last"]
TEXTS = [b"one\r\n\ntw\ro\n" + b"long" * 40_000 + b"\nno end", b"", b"\n", b"ended\n\r"]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_records(path, records, compression=""):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for record in records:
            writer.write(record)
    return str(path)


def reading(dataset, length, match="end of sequence"):
    iterator = v1.data.make_initializable_iterator(dataset)
    element = iterator.get_next()
    return [iterator.initializer, *[element] * length, Fails(element, match)]


@pytest.mark.parametrize("compression", COMPRESS)
def test_records(compression, tmp_path):
    parts = [RECORDS, [], RECORDS[:1]]
    paths = [write_records(tmp_path / str(i), part, compression) for i, part in enumerate(parts)]
    compare_script(
        lambda: reading(tf.data.TFRecordDataset(paths, compression), 5), allow_files=True
    )


@pytest.mark.parametrize("compression", COMPRESS)
def test_lines(compression, tmp_path):
    paths = [tmp_path / str(i) for i in range(len(TEXTS))]
    for path, text in zip(paths, TEXTS, strict=True):
        path.write_bytes(COMPRESS[compression](text))
    compare_script(
        lambda: reading(tf.data.TextLineDataset(list(map(str, paths)), compression), 7),
        allow_files=True,
    )


def test_bad_files(tmp_path):
    damaged = tmp_path / "damaged"
    write_records(damaged, [*RECORDS[:2], b"third"])
    damaged.write_bytes(damaged.read_bytes().replace(b"third", b"THIRD"))

    def build():
        return [
            *reading(tf.data.TFRecordDataset(str(damaged)), 2, "damaged'.*record 3"),
            *reading(tf.data.TextLineDataset(str(tmp_path / "missing")), 0, "missing"),
            *reading(tf.data.TextLineDataset(str(damaged), "GZIP"), 0, "damaged'"),
            *reading(tf.data.TextLineDataset(str(damaged), "RAR"), 0, "not 'RAR'"),
        ]

    compare_script(build, allow_files=True)


def test_a_model_reads_its_assets_and_no_other_file(tmp_path):
    (tmp_path / "words.txt").write_text("zero\none\ntwo\n")
    module = tf.Module()
    module.words = tf.saved_model.Asset("words.txt")

    @tf.function(input_signature=[tf.TensorSpec([], tf.string, "path")])
    def first_line(path):
        return {"line": tf.data.TextLineDataset(path).take(1).get_single_element()}

    @tf.function(input_signature=[])
    def own_line():
        return first_line(module.words.asset_path)

    tf.saved_model.save(module, "model", {"own": own_line, "any": first_line})
    assert results("model", "--signature", "own")["line"].item() == b"zero"
    message = refusal("run", "model", "--signature", "any", "-i", f'path="{tmp_path}/words.txt"')
    assert "words.txt" in message and "feed the tensors that come out of the dataset" in message
