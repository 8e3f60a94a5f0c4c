"""`tenon bench`. What it reports is checked for sense, never for speed."""

import numpy as np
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
