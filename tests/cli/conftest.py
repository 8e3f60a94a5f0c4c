"""Small models for the tests of the command. Each test runs in an empty folder of its own."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

v1 = tf.compat.v1


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def write_graph(tmp_path_factory):
    """Writes the graph that `build` makes, after `edit` has changed its GraphDef."""
    folder, numbers = tmp_path_factory.mktemp("graphs"), itertools.count()

    def write(build, edit=lambda graph_def: None) -> Path:
        with tf.Graph().as_default() as graph:
            build()
        graph_def = graph.as_graph_def()
        edit(graph_def)
        path = folder / f"{next(numbers)}.pb"
        path.write_bytes(graph_def.SerializeToString())
        return path

    return write


@pytest.fixture(scope="session")
def echo(write_graph):
    """A graph that passes its input `x`, of any dtype, on to `y`."""

    def write(dtype, shape=None):
        return write_graph(lambda: tf.identity(v1.placeholder(dtype, shape, "x"), "y"))

    return write


@pytest.fixture(scope="session")
def dense(write_graph):
    """scope/logits = (x @ [[1, 2], [3, 4], [5, 6]] + bias) * scale, where scale defaults to 1."""

    def build():
        x = v1.placeholder(tf.float32, [None, 3], "x")
        bias = v1.placeholder(tf.float32, [2], "in/bias")
        scale = v1.placeholder_with_default(1.0, [], "scale")
        weights = tf.constant(np.arange(1, 7).reshape(3, 2), tf.float32, name="weights")
        tf.multiply(tf.matmul(x, weights, name="product") + bias, scale, "scope/logits")

    return write_graph(build)


class Scaler(tf.Module):
    def __init__(self):
        self.factors = tf.Variable([2.0, 3.0])

    @tf.function(input_signature=[tf.TensorSpec([None, 2], name="pixels")])
    def scale(self, pixels):
        return {"scaled": pixels * self.factors, "negated": -pixels}

    @tf.function(input_signature=[tf.TensorSpec([], tf.int32, name="n")])
    def square(self, n):
        return {"square": n * n}


def _save_scaler(path, first_key):
    module = Scaler()
    tf.saved_model.save(module, str(path), {first_key: module.scale, "square": module.square})
    return path


@pytest.fixture(scope="session")
def saved_model(tmp_path_factory):
    return _save_scaler(tmp_path_factory.mktemp("it's a model"), "serving_default")


@pytest.fixture(scope="session")
def saved_model_without_default(tmp_path_factory):
    return _save_scaler(tmp_path_factory.mktemp("model"), "scale")
