"""`tenon convert`: each pair of formats, freezing, and what it refuses to lose."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from oracle import assert_same, sample
from oracle.command import refusal, results, tenon
from oracle.graph_files import read_graph, run_in_tensorflow

v1 = tf.compat.v1
raw = tf.raw_ops

FLAGS = pytest.mark.parametrize("flags", [["--freeze"], ["--freeze", "--optimize"]], ids=" ".join)


def refused(*words, **options):
    """The message of a conversion that must fail and write nothing."""
    before = set(Path().iterdir())
    message = refusal("convert", *words, **options)
    assert set(Path().iterdir()) == before
    return message


def signature_of(path, key="serving_default"):
    model = tf.saved_model.load(str(path))
    return lambda **inputs: model.signatures[key](**{k: tf.constant(v) for k, v in inputs.items()})


def save_module(module, path, *specs):
    tf.saved_model.save(module, str(path), tf.function(module.serve).get_concrete_function(*specs))
    return path


def assert_stateless(graph_def):
    assert not graph_def.library.function
    assert not [node.op for node in graph_def.node if "Var" in node.op or "Ref" in node.op]


@pytest.mark.parametrize("first", ["a.pb", "a.pbtxt", "a.meta", "a.meta.pbtxt", "a"])
@pytest.mark.parametrize("second", ["b.pb", "b.pbtxt", "b.meta", "v1.2"])
def test_every_pair_of_formats(dense, first, second):
    tenon("convert", dense, "--to", first)
    tenon("convert", first, "--to", second)
    got = results(second, "-i", "x=[[1,1,1]]", "-i", "in/bias=[1,2]", "-i", "scale=2")
    assert got["scope/logits"].tolist() == [[20, 28]]


def test_a_graph_gets_a_signature(dense):
    assert "scope/logits:0" in tenon("convert", dense, "--to", "whole")
    got = signature_of("whole")(x=[[1.0, 1.0, 1.0]], **{"in/bias": [1.0, 2.0]})
    assert got["scope/logits"].numpy().tolist() == [[10, 14]]

    tenon("convert", dense, "--to", "part", "-i", "product:0", "-o", "add")
    got = signature_of("part")(product=[[5.0, 6.0]], **{"in/bias": [1.0, 2.0]})
    assert got["add"].numpy().tolist() == [[6, 8]]


@FLAGS
def test_a_frozen_signature_goes_by_its_keys_and_its_tensors(saved_model, flags):
    report = tenon("convert", saved_model, "--to", "out.pb", *flags)
    assert "pixels:0" in report and "scaled:0" in report and "the signature 'square'" in report
    frozen = read_graph("out.pb")
    assert_stateless(frozen)
    for feed, fetch in (
        ("pixels", "scaled:0"),
        ("serving_default_pixels", "StatefulPartitionedCall:1"),
    ):
        assert run_in_tensorflow(frozen, fetch, {f"{feed}:0": [[1, 2]]}).tolist() == [[2, 6]]


@pytest.mark.parametrize("flags", [[], ["--optimize"], ["--freeze"]], ids=" ".join)
def test_saved_model_to_saved_model(saved_model, flags):
    tenon("convert", saved_model, "--to", "out", *flags)
    assert signature_of("out")(pixels=[[1.0, 2.0]])["scaled"].numpy().tolist() == [[2, 6]]
    assert len(tf.saved_model.load("out").signatures) == (1 if flags else 2)


def test_variables_are_not_lost(saved_model):
    assert "add --freeze" in refused(saved_model, "--to", "out.pb")
    tenon("convert", saved_model, "--to", "out.meta")
    assert results("out.meta", "-i", "[[1,2]]")["scaled"].tolist() == [[2, 6]]
    tenon("convert", saved_model, "--to", "square.pb", "--signature", "square")
    assert results("square.pb", "-i", "n=3")["square"] == 9


def test_wrong_requests(dense, saved_model_without_default):
    assert ".pbtxt" in refused(dense, "--to", "out.onnx", status=2)
    assert "--to" in refused(dense, status=2)
    assert "did you mean 'product'" in refused(dense, "--to", "out.pb", "-o", "produce")
    assert "--signature" in refused(saved_model_without_default, "--to", "out.pb", "--freeze")
    Path("notes").mkdir()
    Path("notes/mine.txt").write_text("mine")
    refused(dense, "--to", "notes")
    assert [path.name for path in Path("notes").iterdir()] == ["mine.txt"]


class Recurrent(tf.Module):
    """Reads its variables in every way, within calls, branches and nested loops."""

    def __init__(self):
        self.table = tf.Variable(sample(5, 2))
        self.weights = tf.Variable(sample(2, 2))

    @tf.function
    def step(self, i, x):
        branches = [
            lambda: x @ self.weights,
            lambda: x + self.table.sparse_read(i),
            lambda: x * self.table[1, 0],
        ]
        x = tf.switch_case(i, branches)
        rows = raw.VariableShape(input=self.table.handle)[0]
        x = tf.while_loop(lambda j, _: j < rows, lambda j, y: (j + 2, y + self.weights), [0, x])[1]
        return i + 1, tf.cond(self.weights.is_initialized(), lambda: tf.tanh(x), lambda: x)

    def serve(self, count):
        def loop():
            return tf.while_loop(lambda i, _: i < count, self.step, [0, tf.ones([2, 2])])[1]

        picked = tf.gather(self.table, [[0], [1], [0], [1], [1]], batch_dims=1)
        return {"y": tf.cond(count < 5, loop, self.weights.read_value), "picked": picked}


@pytest.fixture(scope="module")
def recurrent(tmp_path_factory):
    module = Recurrent()
    return module, save_module(module, tmp_path_factory.mktemp("rnn"), tf.TensorSpec([], tf.int32))


@FLAGS
def test_freezing_functional_control_flow(recurrent, flags):
    module, path = recurrent
    tenon("convert", path, "--to", "out.pb", *flags)
    frozen = read_graph("out.pb")
    assert_stateless(frozen)
    for count in (0, 4, 5):
        in_tenon = results("out.pb", "-i", f"count={count}")
        for key, want in tf.function(module.serve)(tf.constant(count)).items():
            assert_same(run_in_tensorflow(frozen, f"{key}:0", {"count:0": count}), want.numpy())
            assert_same(in_tenon[key], want.numpy())


@FLAGS
@pytest.mark.parametrize("use_resource", [False, True])
def test_freezing_dataflow_control_flow(flags, use_resource):
    v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default(), v1.Session() as session:
            w = v1.Variable(sample(3, 2), name="w", use_resource=use_resource)
            count = v1.placeholder(tf.int32, [], "count")

            def step(i, x):
                return i + 1, tf.cond(i > 0, lambda: x * tf.gather(w, i), lambda: x + w)

            y = tf.identity(tf.while_loop(lambda i, _: i < count, step, [0, w * 2])[1], "y")
            session.run(w.initializer)
            v1.train.Saver().save(session, "./model")
            want = session.run(y, {count: 3})
    finally:
        v1.enable_control_flow_v2()
    tenon("convert", "model.meta", "--to", "out.pb", "-o", "y", *flags)
    assert_stateless(read_graph("out.pb"))
    assert_same(run_in_tensorflow(read_graph("out.pb"), "y:0", {"count:0": 3}), want)


def test_a_variable_without_a_value(write_graph):
    def build():
        tf.multiply(v1.Variable(3.0, name="w", use_resource=False), 2, "y")
        v1.global_variables_initializer()

    path = write_graph(build)
    for words in (["out.pb", "--freeze"], ["out.pb", "--optimize"], ["out"]):
        message = refused(path, "-o", "y", "--to", *words)
        assert "'w'" in message and "--checkpoint" in message
    tenon("convert", path, "--to", "out.pb", "-o", "y", "-o", "init", "--optimize")
    assert results("out.pb", "--init", "init", "-o", "y")["y"] == 6


class Counter(tf.Module):
    def __init__(self):
        self.total = tf.Variable(10.0, name="total")
        self.stride = tf.Variable(2.0, name="stride")

    def serve(self, x):
        return {"sum": self.total.assign_add(x * self.stride)}


@FLAGS
def test_state_stays_where_the_format_can_hold_it(flags):
    save_module(Counter(), "counter", tf.TensorSpec([]))
    message = refused("counter", "--to", "out.pb", *flags)
    assert "the variable 'total'" in message and "SavedModel" in message
    assert "the variable 'total'" in tenon("convert", "counter", "--to", "out", *flags)
    count = signature_of("out")
    assert [count(x=1.0)["sum"].numpy() for _ in range(2)] == [12, 14]


class Vocabulary(tf.Module):
    def __init__(self, table):
        self.table = table
        self.scores = tf.Variable([5.0, 7.0])

    def serve(self, word):
        return {"score": tf.gather(self.scores, self.table.lookup(word))}


@FLAGS
def test_tables_stay_in_a_saved_model(flags):
    Path("words.txt").write_text("oak\nash\n")
    index = tf.lookup.TextFileIndex
    source = tf.lookup.TextFileInitializer(
        "words.txt", tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
    )
    module = Vocabulary(tf.lookup.StaticHashTable(source, 0))
    save_module(module, "words", tf.TensorSpec([], tf.string))
    Path("words.txt").unlink()
    assert "only a SavedModel can fill the table" in refused("words", "--to", "out.pb", *flags)
    tenon("convert", "words", "--to", "out", *flags)
    assert results("out", "-i", "ash")["score"] == 7
    assert signature_of("out")(word="ash")["score"] == 7


def test_a_mutable_table_is_not_emptied():
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
    table.insert("ash", np.int64(1))
    save_module(Vocabulary(table), "words", tf.TensorSpec([], tf.string))
    assert "the table" in refused("words", "--to", "out.pb", "--freeze")
    tenon("convert", "words", "--to", "out", "--freeze", "--optimize")
    assert results("out", "-i", "ash")["score"] == 7
    assert signature_of("out")(word="ash")["score"] == 7


def test_unknown_ops_survive_outside_functions(write_graph):
    def build(wrap):
        x = v1.placeholder(tf.float32, [2, 2], "x")
        tf.identity(wrap(lambda m: raw.BesselJ0(x=m * 1))(x), "y")

    feeds = {"x:0": sample(2, 2)}
    plain, called = (write_graph(lambda w=wrap: build(w)) for wrap in (lambda f: f, tf.function))
    want = run_in_tensorflow(read_graph(plain), "y:0", feeds)
    for path, flags in (plain, ["--freeze"]), (called, []):
        tenon("convert", path, "--to", "out.pb", "-o", "y", "--optimize", *flags)
        assert_same(run_in_tensorflow(read_graph("out.pb"), "y:0", feeds), want)
    assert "BesselJ0" in refused(called, "--to", "frozen.pb", "--freeze")
