"""A model that is written again keeps what its loaded graph does not need."""

import pickle
import shutil
from pathlib import Path

import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import tenon as api
from oracle.command import refusal, tenon

v1 = tf.compat.v1
OWN_FILES = {"assets/labels.txt": "cat", "assets/more/b": "b", "assets.extra/warmup": "requests"}


def add_graph(builder, tags, with_slot):
    with v1.Session(graph=tf.Graph()) as session:
        x = v1.placeholder(tf.float32, [], "x")
        y = x * v1.Variable(2.0, name="w")
        if with_slot:
            y += v1.Variable(100.0, name="slot")
        signatures = {
            key: v1.saved_model.predict_signature_def({"x": x}, {"y": value})
            for key, value in [("serving_default", tf.identity(y, "y")), ("negated", -y)]
        }
        if with_slot:
            session.run(v1.global_variables_initializer())
            builder.add_meta_graph_and_variables(session, tags, signatures)
        else:
            builder.add_meta_graph(tags, signatures)


@pytest.fixture(autouse=True)
def _model(_in_empty_folder):
    """The graph tagged "train" has a variable that the one tagged "serve" lacks."""
    builder = v1.saved_model.Builder("model")
    add_graph(builder, ["train"], with_slot=True)
    add_graph(builder, ["serve"], with_slot=False)
    builder.save()
    for name, text in OWN_FILES.items():
        Path("model", name).parent.mkdir(parents=True, exist_ok=True)
        Path("model", name).write_text(text)


def in_tensorflow(folder, tag):
    with v1.Session(graph=tf.Graph()) as session:
        v1.saved_model.load(session, [tag], folder)
        return session.run("y:0", {"x:0": 1})


def assert_has_own_files(folder):
    assert {name: Path(folder, name).read_text() for name in OWN_FILES} == OWN_FILES


def assert_is_whole(folder, weight=2):
    assert [in_tensorflow(folder, tag) for tag in ["serve", "train"]] == [weight, weight + 100]
    assert_has_own_files(folder)


@pytest.mark.parametrize("to", ["model", "copy"])
@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--tags=train",
        "--optimize --signature=serving_default",
        "--freeze --signature=serving_default",
    ],
)
def test_a_conversion_keeps_the_other_graphs_and_files(to, flags):
    tenon("convert", "model", "--to", to, *flags.split())
    assert_is_whole(to)


def test_a_part_that_is_cut_out_says_what_it_leaves():
    assert "the graph 'train'" in tenon("convert", "model", "--to", "part", "-o", "y")
    assert "no graph has exactly the tags" in refusal("inspect", "part", "--tags", "train")
    assert_has_own_files("part")


@pytest.mark.parametrize(
    ("flags", "lost"), [("-o y", "the graph 'train'"), ("--optimize", "the signature 'negated'")]
)
def test_nothing_is_left_out_of_the_original_unasked(flags, lost):
    assert f"would delete {lost}" in refusal("convert", "model", "--to", "./model/", *flags.split())
    assert_is_whole("model")


@pytest.mark.parametrize("is_pickled", [False, True])
def test_a_save_keeps_them_when_the_original_is_gone(is_pickled):
    model = api.load("model")
    shutil.rmtree("model")
    if is_pickled:
        model = pickle.loads(pickle.dumps(model))
    api.save_model(model, "model")
    assert_is_whole("model")


def test_the_other_graphs_get_the_values_that_were_trained():
    model = api.load("model")
    model.session.run("w/Assign", {"w/Initializer/initial_value:0": 7.0})
    Path("model/assets/later.txt").write_text("later")
    api.save_model(model, "model")
    assert_is_whole("model", weight=7)
    assert Path("model/assets/later.txt").read_text() == "later"


def test_a_pickle_is_the_graph_that_was_loaded():
    model = pickle.loads(pickle.dumps(api.load("model", tags=["train"])))
    assert model(x=1.0)["y"] == 102


def test_a_meta_graph_keeps_the_rest_of_its_checkpoint():
    tenon("convert", "model", "--to", "run.meta", "--tags=train")
    tenon("convert", "model", "--to", "serve.meta")
    Path("serve.meta").replace("run.meta")
    tenon("convert", "run.meta", "--to", "run.meta")
    assert tf.train.load_checkpoint("./run").get_tensor("slot") == 100


def test_a_save_to_a_url_is_refused():
    for to in ["gs://bucket/model", "s3://bucket/model.meta"]:
        assert "give a path on this machine" in refusal("convert", "model", "--to", to)
    assert [path.name for path in Path().iterdir()] == ["model"]


def test_text_holds_the_object_graph_and_the_op_list():
    module = tf.Module()
    module.w = tf.Variable(2.0, trainable=False)
    module.scale = tf.function(lambda x, shift=1: x * module.w + shift, [tf.TensorSpec([])])
    tf.saved_model.save(module, "text")
    binary = Path("text/saved_model.pb")
    original = SavedModel.FromString(binary.read_bytes())
    binary.with_suffix(".pbtxt").write_text(text_format.MessageToString(original))
    binary.unlink()

    tenon("convert", "text", "--to", "text.meta.pbtxt")
    written = text_format.Parse(Path("text.meta.pbtxt").read_text(), v1.MetaGraphDef())
    assert written.object_graph_def == original.meta_graphs[0].object_graph_def
    assert written.meta_info_def == original.meta_graphs[0].meta_info_def
    tenon("convert", "text", "--to", "text")
    assert tf.saved_model.load("text").scale(3.0) == 7


@pytest.mark.parametrize("is_added_to_a_model", [False, True])
def test_a_built_table_is_saved_with_its_entries(is_added_to_a_model):
    session = api.load("model").session if is_added_to_a_model else api.Session(api.Graph())
    graph = session.graph
    table = api.raw_op("MutableHashTableV2", graph=graph, key_dtype="int64", value_dtype="int64")
    key = graph.input("key", "int64", ())
    found = api.raw_op("LookupTableFindV2", table, key, key * 0)
    insert = api.raw_op("LookupTableInsertV2", table, key, key * 2)
    session.run(insert, {key: 21})
    api.save_model(session, "out", inputs={"key": key}, outputs={"found": found})
    assert api.load("out")(key=21)["found"] == 42
    in_tensorflow = tf.saved_model.load("out", ["serve"]).signatures["serving_default"]
    assert in_tensorflow(key=tf.constant(21, tf.int64))["found"] == 42

    api.save_checkpoint(session, "run")
    session.run(insert, {key: 5})
    api.restore_checkpoint(session, "run")
    assert [session.run(found, {key: number}) for number in [21, 5]] == [42, 0]
