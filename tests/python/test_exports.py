"""What Python builds, saved for TensorFlow, merged and drawn."""

import pickle
import runpy
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from tensorflow.core.protobuf import config_pb2

import tenon
from tenon import federated, nn

RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.normal(size=(2, 6, 6, 3)).astype(np.float32) * 3
FILTER = RANDOM.normal(size=(2, 2, 3, 3)).astype(np.float32)
ROWS = np.arange(6, dtype=np.float32).reshape(3, 2)


def affine(factor):
    """A session for `factor * x + 1`, with its inputs and outputs."""
    graph = tenon.Graph()
    x = graph.input("x", "float32", (None, 2))
    y = (graph.variable("factor", factor) * x + 1).named("y")
    return tenon.Session(graph), {"x": x}, {"y": y}


@pytest.fixture
def model(tmp_path):
    session, inputs, outputs = affine(2.0)
    tenon.save_model(session, tmp_path / "model", inputs=inputs, outputs=outputs)
    return tenon.load(tmp_path / "model")


def test_layers_agree_with_tensorflow():
    x, labels = IMAGES, np.zeros((2, 6, 6), np.int32)
    same = [
        "relu",
        "relu6",
        "elu",
        "selu",
        "gelu",
        "silu",
        "softplus",
        "sigmoid",
        "softmax",
        "log_softmax",
        "leaky_relu",
    ]
    pairs = [(getattr(nn, name)(x), getattr(tf.nn, name)(x)) for name in same] + [
        (nn.conv(x, FILTER, strides=2, padding="same"), tf.nn.conv2d(x, FILTER, 2, "SAME")),
        (
            nn.conv(x, FILTER, dilations=(2, 1)),
            tf.nn.conv2d(x, FILTER, 1, "VALID", dilations=[2, 1]),
        ),
        (
            nn.conv_transpose(x, FILTER, strides=2),
            tf.nn.conv2d_transpose(x, FILTER, [2, 12, 12, 3], 2, "VALID"),
        ),
        (nn.max_pool(x, 2), tf.nn.max_pool2d(x, 2, 2, "VALID")),
        (nn.avg_pool(x, (3, 2), strides=1, padding="SAME"), tf.nn.avg_pool2d(x, [3, 2], 1, "SAME")),
        (nn.upsample(x, 2), tf.image.resize(x, (12, 12), "nearest")),
        (nn.cross_entropy(x, labels), tf.nn.sparse_softmax_cross_entropy_with_logits(labels, x)),
        (nn.one_hot([0, 2, 5], 3), tf.one_hot([0, 2, 5], 3)),
        (tenon.linalg.clip_by_norm(x, 2), tf.clip_by_norm(x, 2)),
        (tenon.erf(x), tf.math.erf(x)),
        (tenon.rsqrt(x * x), tf.math.rsqrt(x * x)),
        (tenon.matmul(ROWS, ROWS, transpose_a=True), tf.matmul(ROWS, ROWS, transpose_a=True)),
    ]
    for actual, expected in pairs:
        assert_allclose(actual.numpy(), expected.numpy(), rtol=1e-4, atol=1e-5, strict=True)


def test_tensorflow_runs_a_saved_loop_and_its_gradient(tmp_path):
    graph = tenon.Graph()
    rows = graph.input("rows", "float32", (None, 2))
    weight = graph.variable("weight", FILTER[0, :, :2, 0])
    cell = tenon.function(lambda state, row: (tenon.tanh(state @ weight + row),) * 2)
    _, states = tenon.scan(cell, tenon.zeros(2), rows / 9)
    outputs = {"states": states, "slope": tenon.gradients(states, weight)}
    tenon.save_model(graph, tmp_path, inputs={"rows": rows}, outputs=outputs)

    own = tf.Variable(FILTER[0, :, :2, 0])
    with tf.GradientTape() as tape:
        expected = tf.scan(
            lambda s, row: tf.tanh(tf.tensordot(s, own, 1) + row), ROWS / 9, tf.zeros(2)
        )
    loaded = tf.saved_model.load(str(tmp_path))
    for results in loaded.signatures["serving_default"](rows=ROWS), tenon.load(tmp_path)(rows=ROWS):
        assert_allclose(results["states"], expected, atol=1e-5)
    assert_allclose(results["slope"], tape.gradient(expected, own), atol=1e-5)


def test_tensorflow_reads_each_other_format(tmp_path):
    session, _, outputs = affine(2.0)
    tenon.save_graph(session.graph, tmp_path / "graph.pb")
    nodes = tf.compat.v1.GraphDef.FromString((tmp_path / "graph.pb").read_bytes()).node
    assert [tenon.Node(node.name, node.op) for node in nodes] == session.graph.nodes()
    assert tenon.Graph.load(tmp_path / "graph.pb")["y"].shape == (None, 2)

    tenon.save_meta_graph(session, tmp_path / "net.meta", collections={"result": [outputs["y"]]})
    with tf.Graph().as_default(), tf.compat.v1.Session() as theirs:
        saver = tf.compat.v1.train.import_meta_graph(str(tmp_path / "net.meta"))
        saver.restore(theirs, str(tmp_path / "net"))
        (result,) = theirs.run(tf.compat.v1.get_collection("result"), {"x:0": ROWS})
    assert_allclose(result, ROWS * 2 + 1)

    tenon.save_checkpoint(affine(5.0)[0], tmp_path / "weights")
    assert tf.train.load_variable(str(tmp_path / "weights"), "factor") == 5
    tenon.restore_checkpoint(session, tmp_path / "weights")
    assert_allclose(session.run(outputs["y"], {session.graph["x"]: ROWS}), ROWS * 5 + 1)


def test_tensorflow_serves_an_output_that_is_an_input(tmp_path):
    session, inputs, outputs = affine(2.0)
    tenon.save_model(session, tmp_path, inputs=inputs, outputs={**outputs, "same": inputs["x"]})
    assert_allclose(tenon.load(tmp_path)(x=ROWS)["same"], ROWS)
    with tf.Graph().as_default(), tf.compat.v1.Session() as theirs:
        meta = tf.compat.v1.saved_model.load(theirs, ["serve"], str(tmp_path))
        ends = meta.signature_def["serving_default"]
        # Unlike `run`, a callable goes straight to the C++ session, as TensorFlow Serving does.
        options = config_pb2.CallableOptions(
            feed=[ends.inputs["x"].name], fetch=[ends.outputs["same"].name]
        )
        assert_allclose(theirs._make_callable_from_options(options)(ROWS)[0], ROWS)


def test_a_loaded_model_is_built_on_and_trained(model):
    loss = tenon.square(model.call({"x": ROWS})["y"] - (3 * ROWS + 1)).mean()
    step = tenon.Evaluator(tenon.optimizers.SGD(0.05).minimize(loss), session=model.session)
    for _ in range(20):
        step.evaluate()
    assert_allclose(model(x=ROWS)["y"], 3 * ROWS + 1, 1e-5)


def test_models_merge(model):
    chained = tenon.chain_models([model, affine(3.0)], connections={"y": "x"})
    assert_allclose(chained(x=ROWS)["y"], ROWS * 6 + 4)
    both = tenon.concatenate_models([(model, "serving_default"), chained])
    results = pickle.loads(pickle.dumps(both))(graph_0_x=ROWS, graph_1_x=-ROWS)
    assert_allclose(results["graph_0_y"] + results["graph_1_y"], 5 - 4 * ROWS)


def spec(factor):
    session, inputs, _ = affine(factor)
    return tenon.GraphSpec(session.graph, [inputs["x"]], ["y"])


def test_graphs_merge_and_simplify():
    merged = tenon.chain_graphs([spec(2.0), spec(3.0)])
    session = tenon.Session(merged.graph)
    session.run([], targets=[merged.init_op])
    assert_allclose(session.run(merged.outputs[0], {merged.inputs[0]: ROWS}), ROWS * 6 + 4)
    assert tenon.concatenate_graphs([spec(2.0), merged]).output_names[0] == {"y": "graph_0/y:0"}

    x = tenon.Graph().input("x")
    simple = tenon.simplify([(x * 1 + x * 1).named("y")])
    assert "Mul" not in [node.op for node in simple.nodes()]


def test_typed_computations(tmp_path):
    rows = federated.TensorType("float32", (None, 2))
    kind = federated.FunctionType(federated.StructType({"rows": rows}), rows)
    first = federated.Computation(spec(2.0), kind)
    first.save(tmp_path / "first.pb")
    first = federated.Computation.load(tmp_path / "first.pb")
    assert (first.type, str(kind)) == (kind, "(<rows=float32[?,2]> -> float32[?,2])")
    assert_allclose(first({"rows": ROWS}), ROWS * 2 + 1)

    second = federated.Computation(spec(3.0), federated.FunctionType(rows, rows))
    assert_allclose(federated.chain_computations([first, second])([ROWS]), ROWS * 6 + 4)
    both = pickle.loads(pickle.dumps(federated.concatenate_computations([first, second])))
    assert_allclose(both(([ROWS], [[1, 1]]))[1], [[4, 4]])
    with pytest.raises(ValueError, match="fields"):
        first({"row": ROWS})


def test_a_notebook_gets_a_picture_or_else_text(model, monkeypatch):
    x = tenon.Graph().input("x", "float32", (None, 2))
    y = nn.relu(x @ ROWS.T)
    shown = {model: "y", x.graph: "Relu", tenon.Evaluator(y): "MatMul", tenon.draw(y): "Relu"}
    for source, word in shown.items():
        assert word in "".join(ElementTree.fromstring(source._repr_svg_()).itertext())
    assert tenon.Graph()._repr_svg_()
    monkeypatch.setenv("PATH", "")
    assert [source._repr_svg_() for source in shown] == [None] * 4
    assert repr(tenon.draw(model)).startswith("digraph")


def test_the_tour_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(Path(__file__).parents[2] / "examples/python_graphs.py"))
    assert list(tf.saved_model.load("line").signatures) == ["serving_default"]
