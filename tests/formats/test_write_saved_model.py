"""SavedModels that Tenon writes, opened by both of TensorFlow's loaders and by Tenon."""

import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from oracle import TenonError
from oracle.saved_models import (
    assert_all_loaders_give,
    save_scaler,
    save_v1_vocabulary,
    save_v2_vocabulary,
)
from oracle.saving import take_steps

v1 = tf.compat.v1
X = {"x": np.float32([[1, -2]])}
ONES = {"x": np.float32([1, 1])}
WORDS = {"words": np.array([b"two", b"six"], object)}


def meta_graph(folder):
    (only,) = SavedModel.FromString(Path(folder, "saved_model.pb").read_bytes()).meta_graphs
    return only


def test_a_built_model_has_its_trained_weights_and_no_optimiser():
    (trained,) = take_steps(None, ("train", X), ("run", X), ("save_model", "a/b"))
    assert trained["y"].tolist() != [[-4.5, -5.5]]
    assert_all_loaders_give("a/b", X, trained)
    assert tf.train.list_variables("a/b/variables/variables") == [("bias", [2]), ("weight", [2, 2])]
    assert len(tf.saved_model.load("a/b").variables) == 2


def test_a_built_model_takes_its_assets_along():
    vocabulary = Path("words.txt")
    vocabulary.write_text("zero\none\ntwo\n")
    take_steps(None, ("save_model", "out"), vocabulary=vocabulary)
    vocabulary.unlink()
    assert_all_loaders_give("out", WORDS, {"ids": [2, -1]}, "lookup")


def small_network():
    layers = [keras.layers.Dense(3), keras.layers.BatchNormalization(), keras.layers.Dense(2)]
    return keras.Sequential([keras.Input([2], name="x"), *layers])


def export_keras(path):
    small_network().export(path, verbose=False)


def save_keras_as_module(path):
    network = small_network()
    call = tf.function(lambda x: {"y": network(x)})
    tf.saved_model.save(
        network, path, call.get_concrete_function(tf.TensorSpec([None, 2], name="x"))
    )


def save_module(path):
    module = tf.Module()
    module.weight = tf.Variable([[1.0, 2.0], [3.0, 4.0]])
    module.call = tf.function(lambda x: {"y": x @ module.weight})
    tf.saved_model.save(module, path, module.call.get_concrete_function(tf.TensorSpec([None, 2])))


SAVERS = pytest.mark.parametrize("save", [save_module, export_keras, save_keras_as_module])


@SAVERS
def test_a_fine_tuned_model_replaces_the_one_it_was_loaded_from(save):
    save("model")
    original = meta_graph("model")
    steps = [("run", X), ("train", X), ("run", X), ("save_model", "model"), ("save_model", "model")]
    before, after = take_steps("model", *steps)
    assert not np.allclose(*before.values(), *after.values())
    assert_all_loaders_give("model", X, after)
    written = meta_graph("model")
    assert written.object_graph_def == original.object_graph_def
    assert written.signature_def == original.signature_def
    assert len(written.graph_def.node) == len(original.graph_def.node)


@SAVERS
def test_new_signatures_drop_the_object_graph(save):
    save("in")
    before, after = take_steps("in", ("run", X), ("extend",), ("run", X), ("save_model", "out"))
    np.testing.assert_allclose(*after.values(), 2 * next(iter(before.values())))
    assert not meta_graph("out").HasField("object_graph_def")
    assert_all_loaders_give("out", X, after)


def test_a_checkpoint_of_a_loaded_model_has_its_keys():
    save_module("in")
    (trained,) = take_steps("in", ("train", X), ("save_checkpoint", "tuned"), ("run", X))
    module = tf.saved_model.load("in")
    tf.train.Checkpoint(module).read("tuned").expect_partial()
    np.testing.assert_allclose(module.call(X["x"])["y"], trained["y"], rtol=1e-6)
    (restored,) = take_steps("in", ("restore_checkpoint", "tuned"), ("run", X))
    assert restored["y"].tolist() == trained["y"].tolist()


def test_a_model_without_variables_keeps_its_object_graph():
    module = tf.Module()
    module.call = tf.function(lambda x: {"y": x + 1}, input_signature=[tf.TensorSpec([2])])
    tf.saved_model.save(module, "in")
    take_steps("in", ("save_model", "out"))
    assert_all_loaders_give("out", ONES, {"y": [2, 2]})
    assert tf.saved_model.load("out").call(ONES["x"])["y"].numpy().tolist() == [2, 2]


def test_a_variable_that_the_checkpoint_lacked_is_left_out():
    save_scaler("in")
    save_scaler("fewer", spare=False)
    shutil.copytree("fewer/variables", "in/variables", dirs_exist_ok=True)
    take_steps("in", ("save_model", "out"))
    assert_all_loaders_give("out", ONES, {"y": [2, 3]})


@pytest.mark.parametrize(
    ("save", "key"), [(save_v1_vocabulary, "lookup"), (save_v2_vocabulary, "serving_default")]
)
def test_assets_survive_writing_over_their_model(save, key):
    save("model")
    Path("words.txt").unlink()
    take_steps("model", ("save_model", "model"), ("save_model", "model/"))
    assert_all_loaders_give("model", WORDS, {"ids": [12, 9]}, key)
    assert meta_graph("model").HasField("object_graph_def") == (save is save_v2_vocabulary)


def test_new_signatures_keep_the_tables_filled():
    save_v2_vocabulary("in")
    take_steps("in", ("extend",), ("save_model", "out"))
    shutil.rmtree("in")
    assert_all_loaders_give("out", WORDS, {"ids": [24, 18]})


@pytest.mark.parametrize(("edits", "factor"), [([], 1), ([("extend",)], 2)])
def test_a_mutable_table_is_saved_as_it_is_now(edits, factor):
    module = tf.Module()
    module.counts = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
    module.counts.insert(["two"], tf.constant([5], tf.int64))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def count(words):
        counts = module.counts.lookup(words) + 1
        module.counts.insert(words, counts)
        return {"counts": counts}

    tf.saved_model.save(module, "in", count)
    take_steps("in", ("run", WORDS), *edits, ("save_model", "out"))
    assert_all_loaders_give("out", WORDS, {"counts": [7 * factor, 2 * factor]})


def test_sparse_and_ragged_entries_stay_whole():
    with tf.Graph().as_default(), v1.Session() as session:
        sparse, ragged = v1.sparse_placeholder(tf.float32), v1.ragged.placeholder(tf.float32, 1, [])
        inputs = {"sparse": sparse, "ragged": ragged}
        v1.saved_model.simple_save(session, "in", inputs, {"doubled": ragged * 2})
    take_steps("in", ("save_model", "out"), ("save_meta_graph", "out.pbtxt"))
    take_steps("out.pbtxt", ("save_model", "again"))
    for folder in ("out", "again"):
        assert meta_graph(folder).signature_def == meta_graph("in").signature_def


def test_an_untagged_model_stays_untagged():
    save_scaler("in")
    untagged = SavedModel(meta_graphs=[meta_graph("in")])
    untagged.meta_graphs[0].meta_info_def.ClearField("tags")
    Path("in/saved_model.pb").write_bytes(untagged.SerializeToString())
    take_steps("in", ("save_model", "out"))
    assert not meta_graph("out").meta_info_def.tags


def test_variables_without_values_are_refused():
    save_scaler("in")
    Path("bare.pb").write_bytes(meta_graph("in").SerializeToString())
    with pytest.raises(TenonError, match="give a checkpoint"):
        take_steps("bare.pb", ("save_model", "out"))


def test_what_is_not_a_model_is_never_replaced():
    Path("work").mkdir()
    Path("work/notes.txt").write_text("mine")
    with pytest.raises(TenonError, match="not a SavedModel"):
        take_steps(None, ("save_model", "work"))
    with pytest.raises(TenonError, match="it is a file"):
        take_steps(None, ("save_model", "work/notes.txt"))
    with pytest.raises(TenonError, match="folder"):
        take_steps(None, ("save_meta_graph", "work"))
    assert sorted(map(str, Path().rglob("*"))) == ["work", "work/notes.txt"]
    assert Path("work/notes.txt").read_text() == "mine"


def test_replacing_a_model_keeps_other_files_and_drops_its_stale_ones():
    save_v2_vocabulary("model")
    Path("model/README").write_text("mine")
    Path("link").symlink_to("model")
    take_steps(None, ("save_model", "link"))
    names = sorted(path.name for path in Path("model").iterdir())
    assert names == ["README", "saved_model.pb", "variables"]
    assert Path("link").is_symlink()
    assert not list(Path().glob(".*"))
