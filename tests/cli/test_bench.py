"""`tenon bench`. What it reports is checked for sense, never for speed."""

import numpy as np
import pytest
import tensorflow as tf

from oracle.command import refusal, tenon, tenon_json


def test_json(dense):
    words = ["-i", "in/bias=[1,2]", "--threads", 1, "--profile"]
    report = tenon_json("bench", dense, *words)
    assert report["inputs"] == [
        {"name": "in/bias", "dtype": "float32", "shape": [2], "made_up": False},
        {"name": "x", "dtype": "float32", "shape": [1, 3], "made_up": True},
    ]
    assert report["threads"] == 1 and report["runs"] >= 5
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["p90_ms"] <= report["max_ms"]
    assert report["load_ms"] > 0 and report["first_run_ms"] > 0
    ops, nodes = report["profile"]["ops"], report["profile"]["nodes"]
    assert nodes and all(step["count"] == 1 for step in nodes)
    assert np.isclose(sum(step["ms"] for step in ops), sum(step["ms"] for step in nodes))


def fed(*shape):
    return tf.compat.v1.placeholder(tf.float32, shape)


def weights(*shape):
    return tf.constant(np.ones(shape, np.float32))


def layers(make):
    """With weights that are constants, the three layers are fused into a chain."""
    x = tf.nn.conv2d(fed(2, 8, 8, 3), make(3, 3, 3, 4), 2, "SAME")
    x = tf.nn.depthwise_conv2d(x, make(3, 3, 4, 1), [1, 1, 1, 1], "SAME")
    tf.nn.conv2d(x, make(1, 1, 4, 5), 1, "SAME")
    return 2 * 4 * 4 * (4 * 27 + 4 * 9 + 5 * 4)


def products():
    tf.matmul(fed(3, 2), fed(3, 5), transpose_a=True)
    tf.matmul(fed(2, 3), weights(3, 7))
    tf.matmul(fed(4, 2, 3), fed(1, 3, 5))
    tf.einsum("abc,cbd->ad", fed(2, 3, 4), fed(4, 3, 5))
    scores = tf.matmul(fed(2, 3, 4), fed(2, 5, 4), transpose_b=True)
    tf.matmul(tf.nn.softmax(scores), fed(2, 5, 6))
    return 2 * 3 * 5 + 2 * 3 * 7 + 4 * 2 * 3 * 5 + 2 * 3 * 4 * 5 + 2 * 3 * 5 * (4 + 6)


def gradients():
    window = {"out_backprop": fed(1, 2, 2, 5), "strides": [1, 2, 2, 1], "padding": "SAME"}
    tf.raw_ops.Conv2DBackpropInput(input_sizes=[1, 4, 4, 2], filter=fed(3, 3, 2, 5), **window)
    tf.raw_ops.Conv2DBackpropFilter(input=fed(1, 4, 4, 2), filter_sizes=[3, 3, 2, 5], **window)
    return 2 * (2 * 2 * 5 * 18)


@pytest.mark.parametrize("build", [lambda: layers(weights) + layers(fed) + gradients(), products])
def test_a_profile_counts_each_multiplication_and_addition(write_graph, build):
    multiplications = []
    graph = write_graph(lambda: multiplications.append(build()))
    profile = tenon_json("bench", graph, "--profile")["profile"]
    assert profile["flops"] == 2 * multiplications[0]
    for steps in profile["ops"], profile["nodes"]:
        assert sum(step["flops"] for step in steps) == profile["flops"]
        for step in steps:
            assert np.isclose(step["flops"] / step["ms"] / 1e6, step["gflops_per_second"] or 0)


def test_a_chain_of_activations_shares_one_buffer(write_graph):
    def build():
        x = tf.compat.v1.placeholder(tf.float32, [1024], name="x")
        tf.tan(tf.reshape(tf.tan(tf.tan(x)), [32, 32]))

    report = tenon_json("bench", write_graph(build))
    assert report["activation_bytes"] == 4096
    assert report["activation_bytes_without_reuse"] == 3 * 4096


def test_text_and_saved_results(saved_model):
    text = tenon("bench", saved_model, "-i", "[[1,2]]", "--profile", "--save", "out.npz")
    assert all(title in text for title in ["Load", "First run", "Median", "by op", "by node"])
    assert np.load("out.npz")["scaled"].tolist() == [[2, 6]]


def test_a_failure_says_what_was_made_up(write_graph):
    def build():
        tf.matmul(tf.compat.v1.placeholder(tf.float32, name="x"), [[1.0]])

    assert "'x' was made up as float32[]" in refusal("bench", write_graph(build))


def test_a_lower_precision_is_compared_with_float32(tmp_path):
    with tf.Graph().as_default() as graph:
        matrix = np.random.default_rng(0).standard_normal((64, 32), np.float32)
        tf.argmax(tf.matmul(fed(5, 64), matrix, name="scores") * 0, 1, name="best")
    (tmp_path / "m.pb").write_bytes(graph.as_graph_def().SerializeToString())
    words = ["bench", tmp_path / "m.pb", "-o", "scores", "-o", "best", "--precision", "int8"]
    report = tenon_json(*words)
    assert report["precision"] == "int8" and report["errors"]["best"] == 0
    assert 0.001 < report["errors"]["scores"] < 0.02
    assert "Error of int8 against float32" in tenon(*words)
