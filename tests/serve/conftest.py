"""One model with a signature for each thing that the tests of the server need."""

import functools
import shutil

import numpy as np
import pytest
import tensorflow as tf
from serve.servers import NUMERIC, Server

v1 = tf.compat.v1


def signatures(slope):
    def signature(inputs, outputs, method="predict"):
        def infos(tensors):
            return {key: v1.saved_model.build_tensor_info(each) for key, each in tensors.items()}

        name = f"tensorflow/serving/{method}"
        return v1.saved_model.build_signature_def(infos(inputs), infos(outputs), name)

    slope = v1.Variable(float(slope))
    x, other = v1.placeholder(tf.float32, [None, 1]), v1.placeholder(tf.float32, [None, 1])
    matrix = v1.placeholder(tf.float32, [None, None])
    examples = v1.placeholder(tf.string, [None])
    features = tf.io.parse_example(
        examples,
        {
            "x": tf.io.FixedLenFeature([1], tf.float32),
            "n": tf.io.FixedLenFeature([1], tf.int64, [0]),
            "word": tf.io.FixedLenFeature([1], tf.string, ["none"]),
        },
    )
    score = slope * features["x"] + tf.cast(features["n"], tf.float32)
    ids, steps = v1.placeholder(tf.int32, [None]), v1.placeholder(tf.int64, [])
    counter = v1.Variable(0)
    text = v1.placeholder(tf.string)
    _, spun = tf.while_loop(
        lambda step, _: step < steps,
        lambda step, value: (step + 1, tf.sin(value)),
        [tf.constant(0, tf.int64), 0.0],
    )
    with_default = signature({"x": x, "other": other}, {"sum": x + other})
    with_default.defaults["other"].CopyFrom(tf.make_tensor_proto([[10.0]]))
    found = {
        "serving_default": signature({"x": x}, {"y": slope * x + 2}),
        "pair": signature({"a": x, "b": other}, {"sum": x + other, "difference": x - other}),
        "with_default": with_default,
        "two_keys": signature({"a": x, "b": x}, {"y": -x}),
        "total": signature({"x": x}, {"total": tf.reduce_sum(x)}),
        "rows": signature({"x": x}, {"rows": tf.fill(tf.shape(x)[:1], tf.shape(x)[0])}),
        "matrix": signature({"x": matrix}, {"y": matrix + 0.5}),
        "lookup": signature({"ids": ids}, {"y": tf.gather([10, 11, 12], ids)}),
        "spin": signature({"steps": steps}, {"y": spun}),
        "count": signature({"ids": ids}, {"n": ids + counter.assign_add(1)}),
        "binary": signature({"x": text}, {"y_bytes": tf.identity(text)}),
        "regress": signature({"inputs": examples}, {"outputs": score}, "regress"),
        "classify": signature(
            {"inputs": examples},
            {
                "classes": tf.concat([features["word"], features["word"] + "!"], 1),
                "scores": tf.concat([score, -score], 1),
            },
            "classify",
        ),
    }
    for dtype in [*NUMERIC, "string"]:
        given = v1.placeholder(dtype)
        found[dtype] = signature({"x": given}, {"y": tf.identity(given)})
    return found


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """Gives the folder of the model whose default signature is y = slope * x + 2."""

    @functools.cache
    def write(slope, ballast=0):
        folder = tmp_path_factory.mktemp("model") / "saved"
        with tf.Graph().as_default(), v1.Session() as session:
            found = signatures(slope)
            v1.Variable(v1.random_uniform([ballast], dtype=np.float32))
            session.run(v1.global_variables_initializer())
            builder = v1.saved_model.Builder(str(folder))
            builder.add_meta_graph_and_variables(session, ["serve"], found)
            builder.save()
        return folder

    return write


@pytest.fixture
def base(model, tmp_path):
    """A base path whose version 1 has the slope 1."""
    shutil.copytree(model(1), tmp_path / "base/1")
    return tmp_path / "base"


@pytest.fixture(scope="session")
def server(model, tmp_path_factory):
    """Serves the slope 3 as version 7 of "m", for tests that change nothing."""
    folder = tmp_path_factory.mktemp("base")
    shutil.copytree(model(3), folder / "007")
    with Server(model_base_path=folder, max_request_bytes=1 << 20) as started:
        yield started
