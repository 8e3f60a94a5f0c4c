"""`tenon merge`, whose results both of TensorFlow's loaders must run."""

import shutil
import subprocess
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

from oracle import BUILD
from oracle.command import refusal, results, tenon
from oracle.graph_files import read_graph, run_in_tensorflow
from oracle.saved_models import (
    assert_all_loaders_give,
    save_scaler,
    save_v1_vocabulary,
    save_v2_vocabulary,
)
from oracle.saving import take_steps

v1 = tf.compat.v1
ROOT = Path(__file__).parents[2]
ONES = np.float32([1, 1])
BOTH_ONES = {"graph_0_x": ONES, "graph_1_x": ONES}


def save_function(path, function, *specs, **state):
    module = tf.Module()
    module.state = state
    traced = tf.function(function, autograph=False).get_concrete_function(*specs)
    tf.saved_model.save(module, path, traced)


def save_meta_graph(prefix, factor):
    with tf.Graph().as_default(), v1.Session() as session:
        parts = v1.get_variable(
            "factors",
            shape=[2],
            partitioner=v1.fixed_size_partitioner(2),
            use_resource=False,
        )
        tf.multiply(v1.placeholder(tf.float32, [2], "x"), parts, "y")
        session.run([part.assign([factor + i]) for i, part in enumerate(parts)])
        v1.train.Saver().save(session, f"./{prefix}")


def test_variables_and_checkpoint_keys_of_one_name_stay_apart():
    save_scaler("a", (2.0, 3.0))
    save_scaler("b", (5.0, 7.0))
    tenon("merge", "concat", "a", "b", "--to", "ab")
    assert_all_loaders_give("ab", BOTH_ONES, {"graph_0_y": [2, 3], "graph_1_y": [5, 7]})
    keys = [key for key, _ in tf.train.list_variables("ab/variables/variables")]
    assert keys == [f"graph_{k}/factors/.ATTRIBUTES/VARIABLE_VALUE" for k in range(2)]

    # A result merges again, and may take the place of one of its own models.
    tenon("merge", "compose", "ab", "ab", "--to", "ab", "--connect", "graph_0_y=graph_0_x")
    assert_all_loaders_give("ab", BOTH_ONES, {"graph_0_y": [4, 9], "graph_1_y": [25, 49]})


def test_training_one_half_leaves_the_other_unchanged():
    keras.Sequential([keras.Input([2], name="x"), keras.layers.Dense(1)]).export("a", verbose=False)
    tenon("merge", "concat", "a", "a", "--to", "aa")
    inputs = {key: value[np.newaxis] for key, value in BOTH_ONES.items()}
    steps = ("run", inputs), ("train", inputs), ("run", inputs), ("save_model", "trained")
    before, after = take_steps("aa", *steps)
    assert before["graph_0_output_0"] == before["graph_1_output_0"] == after["graph_1_output_0"]
    assert after["graph_0_output_0"] != before["graph_0_output_0"]
    assert_all_loaders_give("trained", inputs, after)

    # TensorFlow differentiates no call in a model that lacks a graph of objects.
    tenon("merge", "concat", "a", "a", "--to", "inlined", "--optimize")
    model = tf.saved_model.load("inlined")
    serve = lambda: model.signatures["serving_default"](**inputs)  # noqa: E731
    with tf.GradientTape() as tape:
        loss = serve()["graph_0_output_0"]
    for variable, slope in zip(model.variables, tape.gradient(loss, model.variables), strict=True):
        variable.assign_sub(tf.zeros_like(variable) if slope is None else slope)
    np.testing.assert_allclose(serve()["graph_0_output_0"], loss - 3, atol=1e-5)
    np.testing.assert_allclose(serve()["graph_1_output_0"], loss)


def test_assets_of_one_name_keep_their_contents():
    save_v1_vocabulary("a")
    save_v2_vocabulary("b")
    Path("b/assets/words.txt").write_text("two\nsix\n")
    tenon("merge", "concat", "a", "b", "--to", "ab")
    for path in ("a", "b"):
        shutil.rmtree(path)
    Path("words.txt").unlink()
    words = np.array([b"two", b"six"], object)
    inputs = {"graph_0_words": words, "graph_1_words": words}
    assert_all_loaders_give("ab", inputs, {"graph_0_ids": [12, 9], "graph_1_ids": [10, 11]})


def test_an_asset_that_each_run_reads():
    for name, text in (("a", "1"), ("b", "2")):
        Path("number.txt").write_text(text)
        asset = tf.saved_model.Asset("number.txt")
        read = lambda asset=asset: {"n": tf.strings.to_number(tf.io.read_file(asset))}  # noqa: E731
        save_function(name, read, asset=asset)
    tenon("merge", "concat", "a", "b", "--to", "ab")
    assert_all_loaders_give("ab", {}, {"graph_0_n": 1, "graph_1_n": 2})


def save_table(path, table, value):
    table.insert(np.int64([1]), [value])
    save_function(path, lambda x: {"y": table.lookup(x)}, tf.TensorSpec([1], tf.int64), table=table)


def mutable_table(**options):
    return tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, 0.0, **options)


def dense_table(**options):
    return tf.lookup.experimental.DenseHashTable(tf.int64, tf.float32, 0.0, -1, -2, 8, **options)


@pytest.mark.parametrize("make", [mutable_table, dense_table])
def test_mutable_tables_keep_their_contents(make):
    for path, value in (("a", 5.0), ("b", 7.0)):
        save_table(path, make(), value)
    tenon("merge", "concat", "a", "b", "--to", "ab")
    inputs = dict.fromkeys(BOTH_ONES, np.int64([1]))
    assert_all_loaders_give("ab", inputs, {"graph_0_y": [5], "graph_1_y": [7]})


@pytest.mark.parametrize("make", [mutable_table, dense_table])
def test_a_saved_model_keeps_its_anonymous_tables(make):
    save_table("a", make(experimental_is_anonymous=True), 5.0)
    assert (
        tf.saved_model.load("a").signatures["serving_default"](x=tf.constant([1], tf.int64))["y"]
        == 5
    )
    assert results("a", "-i", "x=[1]")["y"] == 5


def test_a_table_whose_contents_would_be_lost_is_refused():
    save_table("a", mutable_table(), 5.0)
    model = Path("a/saved_model.pb")
    model.write_bytes(model.read_bytes().replace(b"MutableHashTableV2", b"UnknownHashTableV2"))
    assert "would lose its contents" in refusal("merge", "concat", "a", "a", "--to", "aa")


def test_formats_mix(echo):
    save_scaler("a")
    save_meta_graph("b", 10)
    models = [echo(tf.float32, [None]), "a", "b.meta"]
    assert "->" in tenon("merge", "compose", *models, "--to", "out")
    assert_all_loaders_give("out", {"x": ONES}, {"y": [20, 33]})

    assert "--freeze" in refusal("merge", "compose", *models, "--to", "out.pb")
    tenon("merge", "compose", *models, "--to", "out.pb", "--freeze", "--optimize")
    assert run_in_tensorflow(read_graph("out.pb"), "y:0", {"x:0": ONES}).tolist() == [20, 33]


def test_meta_graphs_each_with_its_checkpoint():
    save_meta_graph("a", 1)
    save_meta_graph("b", 5)
    words = ["merge", "concat", "a.meta", "a.meta", "--to", "ab.meta"]
    tenon(*words, "--checkpoint", "", "--checkpoint", "b")
    feeds = {"graph_0/x:0": ONES, "graph_1/x:0": ONES}
    with tf.Graph().as_default(), v1.Session() as session:
        v1.train.import_meta_graph("ab.meta").restore(session, "./ab")
        assert np.ravel(session.run(["graph_0/y:0", "graph_1/y:0"], feeds)).tolist() == [1, 2, 5, 6]
    assert "once for each" in refusal(*words, *["--checkpoint", "b"] * 3, status=2)


def test_graph_defs_keep_all_their_nodes(write_graph):
    def build():
        tf.multiply(v1.placeholder(tf.float32, name="x"), v1.Variable(3.0, name="w"), "y")
        v1.global_variables_initializer()

    graph = write_graph(build)
    tenon("merge", "compose", graph, graph, "--to", "out.pbtxt")
    inits = ["--init", "graph_0/init", "--init", "graph_1/init"]
    assert results("out.pbtxt", *inits, "-i", "graph_0/x=2", "-o", "graph_1/y") == {"graph_1/y": 18}
    assert "no value for" in refusal("merge", "compose", graph, graph, "--to", "out")


def test_a_table_that_nothing_would_fill_is_refused(write_graph):
    def build():
        pairs = tf.lookup.KeyValueTensorInitializer(["a"], [1])
        tf.lookup.StaticHashTable(pairs, 0).lookup(v1.placeholder(tf.string))

    save_scaler("a")
    graph = write_graph(build)
    assert "nothing would fill" in refusal("merge", "concat", "a", graph, "--to", "out")


def test_compose_pairs_by_option_then_by_name_then_by_the_one_choice_left():
    scalars = lambda *names: [tf.TensorSpec([], name=name) for name in names]  # noqa: E731
    save_function("a", lambda x: {"a": x, "b": 2 * x, "c": 3 * x}, *scalars("x"))
    save_function("b", lambda b, p, q: {"y": 100 * b + 10 * p + q}, *scalars("b", "p", "q"))
    for options, y in ((["--connect", "c=p"], 231), (["--connect", "a=p"], 213)):
        tenon("merge", "compose", "a", "b", "--to", "ab", *options)
        assert results("ab", "-i", "1") == {"y": y}
    words = ["merge", "compose", "a", "b", "--to", "new", "--connect"]
    assert "cannot tell what feeds 'p' (float32" in refusal(*words[:-1])
    assert "cannot tell what feeds 'p' (float32" in refusal(*words, "a=b")
    assert "no model with an output 'd'" in refusal(*words, "d=p")
    assert "two outputs" in refusal(*words, "a=p", "--connect", "b=p")
    assert "OUTPUT=INPUT" in refusal(*words, "a", status=2)


def test_a_connection_may_join_tensors_from_the_middle(write_graph):
    graph = write_graph(
        lambda: tf.add(tf.multiply(v1.placeholder(tf.float32, name="x"), 2, "twice"), 1, "y")
    )
    tenon("merge", "compose", graph, graph, "--to", "out", "--connect", "twice=twice")
    assert_all_loaders_give("out", {"x": np.array(5, np.float32)}, {"y": 11})


def test_signatures_are_chosen(saved_model, saved_model_without_default):
    words = ["merge", "concat", saved_model, saved_model_without_default, "--to", "out"]
    assert "graph 1" in refusal(*words)
    assert "Signatures left out" in tenon(*words, "--signature", "square", "--optimize")
    assert "Signatures left out" not in tenon(*words, "--signature", "square")
    outputs = results("out", "-i", "graph_0_n=2", "-i", "graph_1_n=3")
    assert outputs == {"graph_0_square": 4, "graph_1_square": 9}
    assert results("out", "--signature", "graph_1_square", "-i", "n=5") == {"square": 25}


def test_an_ensemble_is_one_command(write_graph):
    def scaling(factor, name):
        return write_graph(lambda: tf.multiply(v1.placeholder(tf.float32, [2], name), factor, "y"))

    tenon("merge", "average", scaling(1, "x"), scaling(2, "image"), scaling(6, "x"), "--to", "out")
    assert_all_loaders_give("out", {"x": np.float32([1, 2])}, {"y": [3, 6]})


@pytest.mark.parametrize("dtype, shape", [(tf.int32, [2]), (tf.float32, [3]), (tf.float32, [2, 1])])
def test_a_mismatch_names_both_graphs_and_both_tensors(echo, dtype, shape):
    first, second = echo(tf.float32, [2]), echo(dtype, shape)
    message = refusal("merge", "compose", first, second, "--to", "out")
    assert f"'y' of graph 0 ('{first}') is float32[2]" in message
    assert f"'x' of graph 1 ('{second}') must be {dtype.name}[" in message
    assert list(Path().iterdir()) == []


def test_bad_usage(dense):
    for words in (
        ["concat", dense],
        ["join", dense, dense],
        ["concat", dense, dense, "--connect=a=b"],
    ):
        refusal("merge", *words, "--to", "out", status=2)
    assert "'x' (float32[?,3]), 'in/bias'" in refusal(
        "merge", "compose", dense, dense, "--to", "out"
    )
    assert "in the order that data flows" in tenon("merge", "--help")


def test_the_example_serves_the_demo_model_from_a_jpeg():
    demo = ROOT / "examples/demo"
    subprocess.run([BUILD / "examples/add_preprocessing", demo / "digits.pb", "out"], check=True)
    jpeg = (demo / "digit.jpg").read_bytes()
    pixels = tf.image.resize(tf.io.decode_jpeg(jpeg, 1), [8, 8], "area")[np.newaxis]
    feeds = {"image:0": 1 - pixels.numpy() / 255}
    expected = run_in_tensorflow(read_graph(demo / "digits.pb"), "probabilities:0", feeds)
    assert expected.argmax() == 3
    assert_all_loaders_give("out", {"jpeg": np.array(jpeg, object)}, {"probabilities": expected})
