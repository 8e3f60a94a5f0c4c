"""An export is the same whether or not a gradient was built beside what it needs."""

import pickle

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import tenon
from oracle.command import tenon as command
from tenon import federated

ROWS = np.linspace(-1, 1, 6, dtype=np.float32).reshape(3, 2)


def layer(x, w):
    return tenon.tanh(x @ w) * tenon.sin(x)


def loop(x, w):
    return tenon.scan(lambda h, row: (layer(h + row, w),) * 2, x[:1], x)[1]


def branch(x, w):
    return tenon.cond(x.sum() > -1, lambda: layer(x, w), lambda: x * x)


def call(x, w):
    return tenon.function(lambda x: layer(x, w))(x)


def nested(x, w):
    return tenon.function(lambda x: tenon.cond(x.sum() > -1, lambda: loop(x, w)[:, 0], lambda: x))(
        x
    )


@pytest.fixture(params=[loop, branch, call, nested])
def build(request):
    def build(orders):
        graph = tenon.Graph()
        x = graph.input("x", "float32", (3, 2))
        w = graph.variable("w", ROWS[:2])
        y = request.param(x, w).named("y")
        train(y, x, orders)
        return graph, x, y

    return build


def train(y, x, orders):
    for _ in range(orders):
        tenon.optimizers.Adam().minimize(y.sum())
        y = tenon.gradients(y, x)


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*.*")}


@pytest.mark.parametrize("orders", [1, 2])
def test_a_saved_model_a_computation_and_a_simplified_graph(build, orders, tmp_path):
    def export(orders):
        graph, x, y = build(orders)
        folder = tmp_path / str(orders)
        tenon.save_model(graph, folder, inputs={"x": x}, outputs={"y": y})
        tenon.save_graph(tenon.simplify([y]), folder / "simple.pb")
        merged = tenon.concatenate_models([(tenon.Session(graph), {"x": x}, {"y": y})])
        tenon.save_model(merged, folder / "merged")
        types = (federated.TensorType("float32", value.shape) for value in (x, y))
        one = federated.Computation(
            tenon.GraphSpec(graph, [x], [y]), federated.FunctionType(*types)
        )
        one.save(folder / "one.pb")
        federated.concatenate_computations([one, one]).save(folder / "two.pb")
        return files(folder)

    assert export(orders) == export(0)


def test_a_loaded_model_and_its_pickle(build, tmp_path):
    graph, x, y = build(0)
    tenon.save_model(graph, tmp_path / "model", inputs={"x": x}, outputs={"y": y})
    model = tenon.load(tmp_path / "model")
    pickled = pickle.dumps(model)
    tenon.save_model(model, tmp_path / "before")
    train(model.graph["y"], model.graph["x"], 2)
    tenon.save_model(model, tmp_path / "after")
    assert files(tmp_path / "after") == files(tmp_path / "before")
    assert pickle.dumps(model) == pickled


def test_a_part_of_a_training_graph_that_was_written_whole(build, tmp_path):
    for orders in 0, 2:
        tenon.save_meta_graph(tenon.Session(build(orders)[0]), tmp_path / "whole.meta")
        command("convert", tmp_path / "whole.meta", "-o", "y", "--to", tmp_path / str(orders))
    assert files(tmp_path / "2") == files(tmp_path / "0")


def test_an_exported_gradient_keeps_what_it_needs_and_no_more(build, tmp_path):
    sizes = []
    for has_second_order in False, True:
        graph, x, y = build(0)
        slope = tenon.gradients(y, x)
        if has_second_order:
            tenon.gradients(slope, x)
        tenon.save_model(graph, tmp_path / "model", inputs={"x": x}, outputs={"slope": slope})
        theirs = tf.saved_model.load(str(tmp_path / "model"))
        found = theirs.signatures["serving_default"](x=ROWS)["slope"]
        assert_allclose(found, tenon.Session(graph).run(slope, {x: ROWS}), atol=1e-5)
        sizes.append(len(tenon.load(tmp_path / "model").graph.functions()))
    assert sizes[0] == sizes[1]


def test_a_traced_function_that_drops_a_gradient():
    def traced(differentiates):
        def code(x):
            y = loop(x, x[:2])
            if differentiates:
                tenon.gradients(y, x)
            return y

        graph = tenon.Graph()
        tenon.function(code)(graph.input("x", "float32", (3, 2)))
        return list(graph.functions())

    assert traced(True) == traced(False)
