"""Files and folders that are mistaken for models."""

import bz2
import gzip
import io
import lzma
import pickle
import tarfile
import zipfile
from pathlib import Path

import pytest
import tensorflow as tf

from oracle.command import refusal


def zipped(name, content="{}"):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(name, content)
    return stream.getvalue()


def field(number, content):
    return bytes([number << 3 | 2, len(content)]) + content


GRAPH = field(1, field(1, b"first") + field(2, b"NoOp"))

FILES = {
    "empty": b"",
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
    "web page": b"\n\n<!DOCTYPE html>\n<html lang='en'>",
    "XML": b"<?xml version='1.0'?><Error><Code>AccessDenied</Code></Error>",
    "HDF5 file is truncated": b"\x89HDF\r\n\x1a\n" + bytes(99),
    "only 'metadata.json'": zipped("metadata.json", '{"keras_version": "3.0.0"}'),
    "PyTorch model": zipped("archive/data.pkl"),
    "zip archive is truncated": zipped("model/saved_model.pb")[:-30],
    "gzip": gzip.compress(GRAPH, mtime=0),
    "bzip2": bz2.compress(GRAPH),
    "xz": lzma.compress(GRAPH),
    "ends early": tarfile.TarInfo("model/saved_model.pb").tobuf(),
    "pickle": pickle.dumps({"weights": [1.0]}),
    "TensorFlow Lite": b"\x1c\0\0\0TFL3" + bytes(99),
    "ONNX": b"\x08\x07" + field(2, b"pytorch") + field(7, field(1, field(4, b"Relu"))),
    "TensorFlow.js": b'{"format": "graph-model", "modelTopology": {}}',
    "JSON document": b'{"message": "Not Found"}',
    "zero bytes": bytes(999),
    "truncated": GRAPH + GRAPH[:-3],
    "two nodes are named 'first'": GRAPH + GRAPH,
    "no nodes": b"versions { producer: 27 }",
    "not a TensorFlow model": b"item { id: 1 name: 'cat' }",
}


@pytest.mark.parametrize("kind", FILES)
def test_files(kind):
    Path("model.pb").write_bytes(FILES[kind])
    message = refusal("inspect", "model.pb")
    assert kind in message
    assert "'model.pb'" in message


def test_a_saved_model_cut_anywhere_is_truncated():
    module = tf.Module()
    module.weight = tf.Variable(1.0)
    tf.saved_model.save(module, "model")
    path = Path("model/saved_model.pb")
    whole = path.read_bytes()
    for size in [3, 40, len(whole) // 2, len(whole) - 1]:
        path.write_bytes(whole[:size])
        assert "truncated" in refusal("inspect", "model")
    assert "holds saved_model.pb" in refusal("inspect", "model/fingerprint.pb")


def test_missing_paths():
    Path("frozen.pb").write_bytes(GRAPH)
    assert "did you mean 'frozen.pb'" in refusal("inspect", "frozn.pb")
    assert "no such folder as 'models'" in refusal("inspect", "models/frozen.pb")
    assert "is a URL" in refusal("inspect", "gs://bucket/model")
    Path("link.pb").symlink_to("gone.pb")
    assert "symbolic link" in refusal("inspect", "link.pb")


def test_folders_without_a_model():
    Path("folder").mkdir()
    assert "is empty" in refusal("inspect", "folder")
    Path("folder/README.md").touch()
    assert "only 'README.md'" in refusal("inspect", "folder")
    Path("folder/model.json").write_bytes(FILES["TensorFlow.js"])
    assert "TensorFlow.js" in refusal("inspect", "folder")
