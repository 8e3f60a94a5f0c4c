"""SavedModels from TensorFlow 1, TensorFlow 2 and Keras 3."""

import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from oracle import assert_same, sample
from oracle.command import refusal, results, tenon_json
from oracle.saved_models import save_scaler, save_v1_vocabulary, save_v2_vocabulary

v1 = tf.compat.v1


def scaled(*words):
    return results(*words, "-i", "x=[1,1]")["y"].tolist()


def rewrite_as_text(folder):
    binary = Path(folder, "saved_model.pb")
    text = text_format.MessageToString(SavedModel.FromString(binary.read_bytes()))
    binary.with_suffix(".pbtxt").write_text(text, "utf-8")
    binary.unlink()


@pytest.mark.parametrize("save", [save_v1_vocabulary, save_v2_vocabulary])
def test_assets_and_init_ops_in_binary_and_text(save):
    save("exported")
    Path("words.txt").unlink()
    shutil.move("exported", "model")
    words = ["model", "-i", 'words=["two","six"]']
    assert results(*words)["ids"].tolist() == [12, 9]
    described = tenon_json("inspect", "model")
    rewrite_as_text("model")
    assert results(*words)["ids"].tolist() == [12, 9]
    assert tenon_json("inspect", "model") == {**described, "encoding": "text"}
    Path("model/assets/words.txt").unlink()
    assert "assets/words.txt" in refusal("run", *words)


def test_ways_to_name_a_saved_model():
    save_scaler("served/9", [9.0, 9.0])
    save_scaler("served/10/model.savedmodel")
    Path("served/11").mkdir()
    for path in ["served", "served/10/", "served/10/model.savedmodel/saved_model.pb"]:
        assert scaled(path) == [2, 3]
    assert scaled("served", "--checkpoint", "served/9") == [9, 9]
    save_scaler("other")
    assert "several models" in refusal("inspect", ".")


def test_missing_and_foreign_variables():
    save_scaler("model")
    save_scaler("lean", [4.0, 5.0], spare=False)
    save_scaler("wider", [1.0, 2.0, 3.0])
    assert scaled("model", "--checkpoint", "lean") == [4, 5]
    message = refusal("run", "model", "--checkpoint", "wider", "-i", "x=[1,1]")
    assert all(part in message for part in ["factors", "wider/variables/variables", "[3]"])
    shutil.rmtree("model/variables")
    assert "model/variables/variables.index" in refusal("run", "model", "-i", "x=[1,1]")
    assert list(tenon_json("inspect", "model")["signatures"]) == ["serving_default"]
    Path("lean/saved_model.pb").unlink()
    assert "not its saved_model.pb" in refusal("inspect", "lean")


def save_tagged(path, *tag_sets):
    builder = v1.saved_model.Builder(path)
    for number, tags in enumerate(tag_sets):
        with tf.Graph().as_default(), v1.Session() as session:
            tf.constant(number, name="number")
            if number == 0:
                builder.add_meta_graph_and_variables(session, tags)
            else:
                builder.add_meta_graph(tags)
    builder.save()


def test_tags():
    save_tagged("model", ["train"], ["serve", "gpu"], ["serve"])
    for words, number in [([], 2), (["--tags=gpu,serve"], 1), (["--tags=train"], 0)]:
        assert results("model", *words, "-onumber")["number"] == number
    assert "{train}, {serve,gpu}, {serve}" in refusal("inspect", "model", "--tags=gpu")
    save_tagged("unclear", ["train"], ["eval"])
    assert "{train}, {eval}" in refusal("inspect", "unclear")
    save_tagged("single", ["train"])
    assert results("single", "-onumber")["number"] == 0


def test_sparse_and_ragged_entries():
    with tf.Graph().as_default(), v1.Session() as session:
        sparse = v1.sparse_placeholder(tf.float32)
        ragged = tf.RaggedTensor.from_row_splits(sparse.values * 2, [0, 2, 3], validate=False)
        info = v1.saved_model.build_tensor_info
        signature = v1.saved_model.build_signature_def({"s": info(sparse)}, {"r": info(ragged)})
        builder = v1.saved_model.Builder("model")
        builder.add_meta_graph_and_variables(session, ["serve"], {"serving_default": signature})
        builder.save(as_text=True)
    inputs = tenon_json("inspect", "model")["signatures"]["serving_default"]["inputs"]
    assert [entry["name"] for entry in inputs] == ["s.dense_shape", "s.indices", "s.values"]
    got = results("model", "-i", "s.values=[1,2,3]")
    assert {key: value.tolist() for key, value in got.items()} == {
        "r.values": [2, 4, 6],
        "r.row_splits_0": [0, 2, 3],
    }


def test_a_mutable_table_is_restored_with_the_variables():
    module = tf.Module()
    module.table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, -1.0)
    module.table.insert(np.int64([3]), [0.5])
    module.scale = tf.Variable(4.0)
    lookup = tf.function(lambda x: {"y": module.table.lookup(x) * module.scale})
    spec = tf.TensorSpec([None], tf.int64, "x")
    tf.saved_model.save(module, "model", lookup.get_concrete_function(spec))
    assert results("model", "-i", "x=[3,4]")["y"].tolist() == [2, -4]


@pytest.mark.parametrize(
    "save", [tf.saved_model.save, lambda model, path: model.export(path, verbose=False)]
)
def test_keras(save):
    layers = keras.layers
    model = keras.Sequential(
        [keras.Input([4]), layers.Dense(3), layers.BatchNormalization(), layers.Dropout(0.5)]
    )
    model.set_weights([sample(*w.shape, low=0.5, high=2) for w in model.get_weights()])
    save(model, "model")
    np.save("x.npy", sample(2, 4))
    (got,) = results("model", "-i", "x.npy").values()
    assert_same(got, model(sample(2, 4)).numpy())
