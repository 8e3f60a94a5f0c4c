"""`tenon run` on TFRecord files."""

import subprocess

import numpy as np
import pytest
import tensorflow as tf

from oracle.command import TENON, refusal, tenon
from oracle.records import example, write_records

v1 = tf.compat.v1
ROWS = [example(id=f"r{i}", size=[i, 2.5], count=i + 1) for i in range(3)]
SCORED = "id,total\nr0,2.5\nr1,7\nr2,13.5\n"


def total(size, count):
    tf.multiply(tf.reduce_sum(size, 1), tf.cast(count, tf.float32), "total")


@pytest.fixture(scope="module")
def by_features(write_graph):
    size, count = (tf.float32, [None, 2], "size"), (tf.int32, [None], "count")
    return write_graph(lambda: total(v1.placeholder(*size), v1.placeholder(*count)))


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_features_feed_the_inputs_of_their_names(by_features, compression, tmp_path):
    path = write_records(tmp_path / "part-00000", ROWS, compression)
    assert tenon("run", by_features, "-i", path, "--keep", "id") == SCORED
    command = [TENON, "run", by_features, "-i", "-", "--keep", "id"]
    assert subprocess.check_output(command, input=path.read_bytes()).decode() == SCORED


def test_a_model_that_parses_examples_gets_the_records_whole(write_graph):
    def build():
        kinds = {"size": ([2], tf.float32), "count": ([], tf.int64)}
        features = {name: tf.io.FixedLenFeature(*kind) for name, kind in kinds.items()}
        total(**tf.io.parse_example(v1.placeholder(tf.string, [None], "inputs"), features))

    model, path = write_graph(build), write_records("rows.tfrecord", ROWS)
    for given in (path, f"inputs={path}"):
        assert tenon("run", model, "-i", given, "-o", "total", "--keep", "id") == SCORED


def test_the_only_input_takes_the_only_feature_that_suits_it(echo):
    path = write_records("rows.tfrecord", ROWS)
    assert tenon("run", echo(tf.string, [None]), "-i", path) == "y\nr0\nr1\nr2\n"
    numbers = echo(tf.float32, [None, 3])
    assert "choose them with --columns" in refusal("run", numbers, "-i", path)
    lines = tenon("run", numbers, "-i", path, "--columns", "count,size").splitlines()
    assert np.float32(lines[3].split(",")).tolist() == [3, 2, 2.5]
    kept = tenon("run", echo(tf.int64, [None]), "-i", path, "--keep", "size")
    assert kept.splitlines()[1] == '"[0,2.5]",1'


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (example(size=[1.0, 2.0]), "row 4, feature 'count': the value is missing"),
        (example(size=[1.0], count=1), "row 4, feature 'size'"),
        (example(size=[1.0, 2.0], count=2**40), "row 4, feature 'count'"),
        (b"text", "row 4: it is not a tf.Example"),
    ],
)
def test_a_bad_record_is_named(by_features, last, message):
    assert message in refusal("run", by_features, "-i", write_records("rows", [*ROWS, last]))
