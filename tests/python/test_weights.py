"""Where a loaded model's weights and assets are held."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tenon

RANDOM = np.random.default_rng(0)
TABLE = RANDOM.standard_normal((500, 100), dtype=np.float32)
MATRIX = RANDOM.standard_normal((100, 203), dtype=np.float32) / 10
IDS = np.int32([499, 0, 7])


@pytest.fixture
def folder(tmp_path):
    """A SavedModel that looks rows up, multiplies them, and reads an asset in each run."""
    (tmp_path / "note.txt").write_text("as saved")
    module = tf.Module()
    module.note = tf.saved_model.Asset(tmp_path / "note.txt")
    module.table = tf.Variable(TABLE)
    module.matrix = tf.Variable(MATRIX)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int32)])
    def serve(ids):
        return {
            "y": tf.gather(module.table, ids) @ module.matrix,
            "matrix": module.matrix.read_value(),
            "note": tf.io.read_file(module.note),
        }

    tf.saved_model.save(module, tmp_path / "model", serve)
    return tmp_path / "model"


def check(model):
    y = model.run({"ids": IDS}, outputs=["y"])["y"]
    np.testing.assert_allclose(y, TABLE[IDS] @ MATRIX, atol=1e-5)
    outputs = model(ids=IDS)
    assert outputs["matrix"].tobytes() == MATRIX.tobytes()
    assert outputs["note"] == b"as saved"


def is_mapped(folder):
    return str(folder) in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize("damage", [lambda size: b"", lambda size: b"x" * size])
def test_files_may_be_overwritten_in_place(folder, damage):
    model = tenon.load(folder)
    assert not is_mapped(folder)
    for path in folder.rglob("*"):
        if path.is_file():
            path.write_bytes(damage(path.stat().st_size))
    check(model)
    check(pickle.loads(pickle.dumps(model)))


def test_mapped_weights_are_read_from_their_file(folder):
    model = tenon.load(folder, map_weights=True)
    check(model)
    assert is_mapped(folder)
    check(pickle.loads(pickle.dumps(model)))
    del model
    assert not is_mapped(folder)


def test_a_model_that_tenon_saved_can_be_mapped(folder):
    copy = folder.with_name("copy")
    tenon.save_model(tenon.load(folder), copy)
    model = tenon.load(copy, map_weights=True)
    check(model)
    assert is_mapped(copy)


def test_mapped_weights_are_checked(folder):
    data = folder / "variables/variables.data-00000-of-00001"
    content = bytearray(data.read_bytes())
    content[1000] ^= 1
    data.write_bytes(content)
    with pytest.raises(tenon.Error, match="checksum"):
        tenon.load(folder, map_weights=True)


def test_training_mapped_weights_leaves_their_file_alone(folder):
    model = tenon.load(folder, map_weights=True)
    check(model)
    y = model.call({"ids": model.graph.constant(IDS)})["y"]
    step = tenon.optimizers.SGD(1.0).minimize(y.sum())
    model.session.run(step)
    gradient = TABLE[IDS].sum(axis=0)[:, None]
    np.testing.assert_allclose(model(ids=IDS)["matrix"], MATRIX - gradient, atol=1e-5)
    check(tenon.load(folder))
