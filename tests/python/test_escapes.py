"""Whatever leaves a tape or a trace is differentiated or raises."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import tenon

X = np.array([[0.5, 2, -1], [3, -0.25, 1.5]], np.float32)
DEMO = Path(__file__).parents[2] / "examples/demo"

NUMPY_CODE = {
    "sum": lambda x: np.sum(x * x),
    "mean": lambda x: np.mean(x, axis=1, keepdims=True),
    "prod": lambda x: np.prod(x, 0),
    "extremes": lambda x: np.max(x, axis=1) * np.amin(x),
    "spread": lambda x: np.var(x, 1) + np.std(x),
    "cumsum": lambda x: np.cumsum(x),
    "clip": lambda x: np.clip(x, 0, 2.5),
    "where": lambda x: np.where(x > 0, x, 2 * x),
    "dot": lambda x: np.dot(x, x[0]) + np.dot(x[0], x[1]) + np.dot(2, x[0, 0]),
    "norm": lambda x: np.linalg.norm(x) + np.linalg.norm(x, 1, axis=1),
    "shapes": lambda x: np.ravel(np.transpose(np.squeeze(np.reshape(x, (3, 1, 2))))),
    "axes": lambda x: np.swapaxes(np.moveaxis(np.broadcast_to(x, (4, 2, 3)), 0, -1), 0, 1),
    "joins": lambda x: np.stack(np.split(np.concatenate([x, np.flip(x)], axis=1), 2)),
    "copies": lambda x: np.repeat(np.tile(np.take(x, [2, 0], axis=1), 2), 2, axis=0),
}


def slope_of(code, direction):
    wide = X.astype(np.float64)
    return (code(wide + 1e-6 * direction) - code(wide - 1e-6 * direction)) / 2e-6


@pytest.mark.parametrize("name", NUMPY_CODE)
@pytest.mark.parametrize("wrap", [lambda code: code, tenon.function], ids=["tape", "function"])
def test_numpys_functions_are_differentiated(name, wrap):
    code = NUMPY_CODE[name]
    value, tangent = tenon.jvp(wrap(code), [X], [X + 1])
    assert_allclose(value, code(X), rtol=1e-5)
    assert_allclose(tangent, slope_of(code, X + 1), rtol=1e-4, atol=1e-5)
    along = (tenon.grad(wrap(code))(X).numpy() * (X + 1)).sum()
    assert_allclose(along, slope_of(code, X + 1).sum(), rtol=1e-4, atol=1e-5)


def through_a_session(x):
    given = tenon.Graph().input("x")
    return tenon.Session(given.graph).run(given * 2, {given: x})


def through_an_evaluator(x):
    given = tenon.Graph().input("x")
    evaluator = tenon.Evaluator(doubled := given * 2)
    evaluator[given] = x
    return evaluator[doubled]


def through_a_graph(x):
    graph = tenon.Graph()
    return tenon.Session(graph).run(graph.constant(2.0) * x)


def through_a_thread(x):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: x * 2).result()


ESCAPES = {
    "asarray": np.asarray,
    "array of a list": lambda x: np.array([x, x]),
    "ufunc": np.exp,
    "other function": np.fliplr,
    "other option": lambda x: np.sum(x, dtype=np.float64),
    "float": lambda x: float(x[0, 0]),
    "math": lambda x: math.exp(x[0, 0]),
    "numpy": lambda x: x.numpy(),
    "item": lambda x: x[0, 0].item(),
    "tolist": lambda x: x.tolist(),
    "pickle": lambda x: pickle.loads(pickle.dumps(x)),
    "session": through_a_session,
    "evaluator": through_an_evaluator,
    "graph": through_a_graph,
    "thread": through_a_thread,
}


@pytest.mark.parametrize("name", ESCAPES)
def test_numbers_that_leave_and_come_back_are_an_error(name):
    def code(x):
        return x * ESCAPES[name](x)

    with pytest.raises(tenon.Error, match="cuts the gradient"):
        tenon.grad(code)(X)
    with pytest.raises(tenon.Error, match="cuts the gradient"):
        tenon.jvp(code, [X], [X])
    assert_allclose(tenon.grad(lambda x, y: x * ESCAPES[name](y))(X, tenon.array(X)).shape, X.shape)


@pytest.mark.parametrize("name", sorted(ESCAPES.keys() - {"thread"}))
def test_a_traced_value_has_no_numbers(name):
    with pytest.raises((tenon.Error, TypeError)):
        tenon.function(lambda x: x * ESCAPES[name](x))(X)


@pytest.mark.parametrize("read", [float, int, bool, np.asarray, np.unique, tenon.Value.item])
def test_a_trace_does_not_freeze_a_variable(read):
    w = tenon.variable([1.0])
    with pytest.raises((tenon.Error, TypeError), match=r"traced|until a run"):
        tenon.function(lambda: read(w))()
    total = tenon.function(lambda: np.sum(w))
    total(), w.assign([5])
    assert total() == 5


def test_looking_at_a_value_leaves_its_gradient_alone():
    def code(x):
        seen = [repr(x), f"{x.sum():.1f}", bool(x[0, 0]), int(x[0, 0]), np.argmax(x), np.shape(x)]
        seen += [np.allclose(x, 0), tenon.stop_gradient(x).numpy()]
        loss = (3 * x).sum()
        return loss, (seen, loss.item())

    assert_allclose(tenon.grad(code, has_aux=True)(X)[0], np.full_like(X, 3))


def test_a_step_refuses_a_loss_that_read_its_variable_as_an_array():
    w, b = tenon.variable(1.0), tenon.variable(1.0)
    with tenon.Tape(), pytest.raises(tenon.Error, match="cuts the gradient"):
        tenon.optimizers.SGD().minimize(b * np.exp(w))


def test_a_slope_that_is_a_value_is_differentiated():
    assert tenon.grad(lambda a: tenon.nn.leaky_relu(X, negative_slope=a))(0.1) == -1.25


def test_a_gradient_in_a_trace_refuses_a_path_outside_it():
    graph = tenon.Graph()
    for w in graph.variable("w", 2.0), graph.input("x", "float32", ()), tenon.variable(2.0):
        with tenon.Tape():
            square, fixed = w * w, tenon.stop_gradient(w * w)
            with pytest.raises(ValueError, match="computed from it outside"):
                tenon.function(lambda: tenon.gradients(square * w, w))()  # noqa: B023
            slope = tenon.function(lambda: tenon.gradients(fixed * w, w))()  # noqa: B023
    assert slope == 4


@pytest.mark.parametrize("wrap", [lambda code: code, tenon.function], ids=["tape", "function"])
def test_a_frozen_model_is_differentiated_by_its_input(wrap):
    model, image = tenon.load(DEMO / "digits.pb"), np.load(DEMO / "digit.npy")
    tensors = model.signatures["serving_default"]
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        tf.import_graph_def(
            tf.compat.v1.GraphDef.FromString((DEMO / "digits.pb").read_bytes()), name=""
        )
        x = graph.get_tensor_by_name(tensors.inputs["image"].tensor)
        y = graph.get_tensor_by_name(tensors.outputs["probabilities"].tensor)
        expected = session.run(tf.gradients(tf.math.log(y[0, 5]), x)[0], {x: image})
    saliency = tenon.grad(wrap(lambda x: tenon.log(model(image=x)["probabilities"][0, 5])))
    assert_allclose(saliency(image), expected, atol=1e-4 * np.abs(expected).max())


def test_a_traced_call_of_a_model_sees_its_current_variables_and_tables(houses):
    model = tenon.load(houses)
    area = np.array([50.0, 80.0])
    price = tenon.function(lambda x: model(area=x, town=["Bern", "Basel"]))
    assert price(area)["region"].tolist() == [0, -1]
    model.signatures["adjust"](rate=3, town="Bern", extra=10)
    assert price(area)["price"].tolist() == [[160], [240]]
    assert tenon.grad(lambda x: price(x)["price"])(area).tolist() == [3, 3]
    with pytest.raises(ValueError, match="missing"):
        tenon.grad(lambda x: model(area=x)["price"])(area)
    with pytest.raises(TypeError, match=r"model\.call"):
        model(area=model.graph.constant(area), town=["Bern", "Basel"])


def test_a_model_with_ref_variables_is_differentiated_by_its_input(load_graph):
    def build():
        w = tf.compat.v1.Variable(4.0, use_resource=False, name="w")
        tf.multiply(w, tf.compat.v1.placeholder(tf.float32, [], "x") ** 2, name="y")

    model = load_graph(build)
    model.session.run(targets=["w/Assign"])
    assert tenon.grad(lambda x: model(x=x)["y"])(3.0) == 24
