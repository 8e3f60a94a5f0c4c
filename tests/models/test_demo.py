"""The examples that run a model, and the demo's model through the command."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from oracle import BUILD, assert_same
from oracle.cases import tensorflow_session
from oracle.command import results

DEMO = Path(__file__).parents[2] / "examples/demo"
MODEL = DEMO / "digits.pb"


@pytest.fixture(scope="module")
def expected():
    with tf.Graph().as_default() as graph, tensorflow_session(graph) as session:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(MODEL.read_bytes()), name="")
        return session.run("probabilities:0", {"image:0": np.load(DEMO / "digit.npy")})


def classify(image):
    command = [BUILD / "examples/classify", MODEL, image]
    return subprocess.run(command, capture_output=True, encoding="utf-8")


def test_the_example_draws_the_image_and_names_its_class(expected):
    *picture, verdict = classify(DEMO / "digit.pgm").stdout.splitlines()
    assert [len(row) for row in picture] == [16] * 8
    assert verdict == f"This is a 3, with probability {expected[0, 3]:.4f}."


@pytest.mark.parametrize("content", ["", "P2 8 8 16 0 1", "P2 1 1 16 0"])
def test_the_example_refuses_other_images(tmp_path, content):
    (tmp_path / "image.pgm").write_text(content)
    done = classify(tmp_path / "image.pgm")
    assert (done.returncode, done.stdout) == (1, "") and "image" in done.stderr


def test_the_example_of_the_guide_to_running():
    root = DEMO.parents[1]
    command = [BUILD / "examples/run_model", root / "tests/data/written/saved_model"]
    *inputs, first, second, mistake, small, large = subprocess.check_output(
        command, text=True
    ).splitlines()
    assert "serving_default takes x: float32[?,2]" in inputs
    assert [first, second, small, large] == ["4.5", "6.5", "[3,2]", "[50,2]"]
    assert f"\n{mistake}\n" in (root / "docs/running.md").read_text()


def test_the_command_agrees_with_tensorflow(expected):
    assert_same(results(MODEL, "-i", DEMO / "digit.npy")["probabilities"], expected)
