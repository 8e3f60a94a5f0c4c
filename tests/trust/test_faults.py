"""Runs fault_test.cc, and has TensorFlow read what its killed saves leave."""

import os
import subprocess

import pytest
import tensorflow as tf

from oracle import BUILD

v1 = tf.compat.v1
# Every file-system call is tried here. `./dev faults` tries every allocation too.
STRIDE = "53"


@pytest.fixture(scope="module")
def remains(tmp_path_factory):
    return tmp_path_factory.mktemp("remains")


@pytest.fixture(scope="module")
def outcome(remains):
    settings = {"FAULT_STRIDE": STRIDE, **os.environ, "FAULT_REMAINS": str(remains)}
    # Thousands of saves take many times as long on a disk.
    if os.access("/dev/shm", os.W_OK):
        settings["TMPDIR"] = "/dev/shm"
    command = [BUILD / "tests/fault_tests", "--gtest_brief=1"]
    return subprocess.run(command, env=settings, capture_output=True, encoding="utf-8")


def test_no_fault_harms_a_saved_model_or_a_session(outcome):
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr


def read_graph_def(folder):
    with v1.Session(graph=tf.Graph()) as session:
        tf.import_graph_def(v1.GraphDef.FromString((folder / "model.pb").read_bytes()), name="")
        return session.run("y:0")


def read_checkpoint(folder):
    reader = tf.train.load_checkpoint(str(folder / "model"))
    return 101 * reader.get_tensor("ones") + round(reader.get_tensor("tens").sum())


def read_meta_graph(folder):
    with v1.Session(graph=tf.Graph()) as session:
        v1.train.import_meta_graph(folder / "model.meta").restore(session, str(folder / "model"))
        return session.run("y:0")


def read_saved_model(folder):
    with v1.Session(graph=tf.Graph()) as session:
        v1.saved_model.load(session, ["serve"], str(folder / "model"))
        return session.run("y:0")


READERS = {
    "GraphDef": read_graph_def,
    "Checkpoint": read_checkpoint,
    "Shards": read_checkpoint,
    "MetaGraph": read_meta_graph,
    "SavedModel": read_saved_model,
}


@pytest.mark.parametrize("name", READERS)
@pytest.mark.usefixtures("outcome")
def test_tensorflow_reads_the_same_model_after_a_killed_save(remains, name):
    states = {folder: int(folder.name.split("-")[-1]) for folder in remains.glob(f"{name}-*")}
    assert set(states.values()) == {111, 222}
    assert {folder: READERS[name](folder) for folder in states} == states
