"""The gradients that a loaded model defines for itself, in every form that the model can take."""

import pickle

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from tensorflow.python.framework.function import Defun

import tenon
from oracle.command import tenon as command

v1 = tf.compat.v1
X = np.array([0.3, 1.6], np.float32)
SPEC = tf.TensorSpec([2], tf.float32, "x")


@tf.RegisterGradient("Tripled")
def tripled(_op, dy):
    return 3 * dy


def overridden(ops, build):
    with v1.get_default_graph().gradient_override_map(ops):
        return build()


@tf.custom_gradient
def reverse(x):
    return tf.identity(x), lambda dy: -dy


@tf.custom_gradient
def capturing(x, count, z):
    """Its gradient reads an input and an inner value, and gives None between two tensors."""
    inner = tf.exp(x)
    return tf.sin(x) * z, lambda dy: (dy * inner * x, None, 2 * dy)


@tf.custom_gradient
def two_results(x):
    return (x * 2, x * 3), lambda first, second: first * 5 + second * 7


@tf.custom_gradient
def constant_result(x):
    return tf.constant([1.0, 2.0]), lambda dy: dy * 4


def scaled(x, w):
    @tf.custom_gradient
    def inner(x):
        return x * w, lambda dy, variables: (dy * w * w, [dy * x * 10])

    return inner(x)


def looped(step, x):
    return tf.while_loop(lambda i, h: i < 3, lambda i, h: (i + 1, step(h)), [0, x])[1]


CASES = {
    "reversal": lambda x, w: reverse(x) * x,
    "captures": lambda x, w: capturing(x, tf.constant(3), x * 2),
    "an_unused_result": lambda x, w: two_results(x)[1],
    "a_constant_result": lambda x, w: constant_result(x) * 2 + x,
    "variables": scaled,
    "variables_in_an_inner_function": lambda x, w: tf.function(lambda x: scaled(x, w))(x * 2),
    "recomputed": lambda x, w: tf.recompute_grad(lambda x: tf.sin(x) * w)(x),
    "straight_through": lambda x, w: overridden({"Round": "Identity"}, lambda: tf.round(x)) * x,
    "registered": lambda x, w: -overridden({"Neg": "Tripled"}, lambda: -x),
    "in_a_loop": lambda x, w: looped(lambda h: capturing(h, tf.constant(3), h), x),
    "handed_round_a_loop": lambda x, w: looped(
        lambda h: overridden({"Identity": "Tripled"}, lambda: tf.identity(h)), x
    ),
    "in_a_branch": lambda x, w: tf.cond(x[0] > 0, lambda: tf.nn.silu(reverse(x)), lambda: x),
}


def save(build, folder, **options):
    """Gives TensorFlow's gradients of the sum of the result, by the input and by the variable."""
    module = tf.Module()
    module.w = tf.Variable([2.0, 3.0], name="w")
    module.f = tf.function(lambda x: {"y": build(x, module.w)}, [SPEC], autograph=False)
    tf.saved_model.save(module, str(folder), module.f, tf.saved_model.SaveOptions(**options))
    return taped(module.f, module.w)


def taped(function, *variables):
    x = tf.constant(X)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)["y"]
    return tape.gradient(y, [x, *variables], unconnected_gradients="zero")


def slope(model, input_key="x", output_key="y"):
    """Through the model's own nodes, whose calls are not inlined."""
    signature = model.signatures["serving_default"]
    x = model.graph[signature.inputs[input_key].tensor]
    y = model.graph[signature.outputs[output_key].tensor]
    return model.session.run(tenon.gradients(y, x), {x: X})


@pytest.fixture(scope="module", params=CASES)
def saved(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param) / "model"
    return folder, *save(CASES[request.param], folder)


def test_a_saved_gradient_is_applied(saved):
    folder, by_x, by_w = saved
    assert_allclose(slope(tenon.load(folder)), by_x, 1e-5)
    model = tenon.load(folder)
    x = model.graph.input("fed", "float32", (2,))
    found = tenon.gradients(model.call({"x": x})["y"], [x, *model.graph.variables()[:1]])
    assert_allclose(model.session.run(found, {x: X}), [by_x, by_w], 1e-5)


@pytest.mark.parametrize("flags", [[], ["--optimize"], ["--freeze"], ["--freeze", "--optimize"]])
def test_it_survives_conversion(saved, flags, tmp_path):
    folder, by_x, _ = saved
    command("convert", folder, "--to", tmp_path / "new", *flags)
    model = tenon.load(tmp_path / "new")
    if "--freeze" in flags and "loop" in folder.parent.name:
        with pytest.raises(tenon.Error, match="Exit"):
            slope(model)
    else:
        assert_allclose(slope(model), by_x, 1e-5)
    theirs = tf.saved_model.load(str(tmp_path / "new"))
    assert_allclose(theirs.signatures["serving_default"](x=X)["y"], model(x=X)["y"], 1e-5)


def test_it_survives_pickling_and_merging(saved, tmp_path):
    folder, by_x, _ = saved
    model = pickle.loads(pickle.dumps(tenon.load(folder)))
    assert_allclose(slope(model), by_x, 1e-5)
    tenon.save_model(tenon.concatenate_models([model, model]), tmp_path)
    assert_allclose(slope(tenon.load(tmp_path), "graph_1_x", "graph_1_y"), by_x, 1e-5)


def test_tensorflow_still_applies_it_to_a_model_that_was_saved_again(tmp_path):
    by_x, _ = save(CASES["captures"], tmp_path / "old")
    model = tenon.load(tmp_path / "old")
    slope(model)
    tenon.save_model(model, tmp_path / "new")
    assert_allclose(taped(tf.saved_model.load(str(tmp_path / "new")).f)[0], by_x, 1e-5)


@pytest.mark.parametrize("case", ["captures", "handed_round_a_loop"])
def test_a_tape_applies_it(case, tmp_path):
    by_x, _ = save(CASES[case], tmp_path)
    functions = tenon.load(tmp_path).graph.functions()
    (served,) = (function for name, function in functions.items() if "signature_wrapper" in name)
    assert_allclose(tenon.grad(lambda x: served(x).sum())(X), by_x, 1e-5)


def test_a_variable_behind_a_rounding_is_trained_straight_through(tmp_path):
    save(lambda x, w: x * overridden({"Round": "Identity"}, lambda: tf.round(w)), tmp_path)
    model = tenon.load(tmp_path)
    step = tenon.optimizers.SGD(1.0).minimize(model.call({"x": X})["y"].sum())
    model.session.run([], targets=[step])
    assert_allclose(model.session.run(model.graph.variables()[0]), [2, 3] - X, 1e-6)


def test_one_that_was_not_saved_is_refused_only_where_it_is_on_the_way(tmp_path):
    save(lambda x, w: reverse(x) * w, tmp_path / "old", experimental_custom_gradients=False)
    command("convert", tmp_path / "old", "--to", tmp_path / "new", "--optimize")
    for model in tenon.load(tmp_path / "old"), tenon.load(tmp_path / "new"):
        with pytest.raises(tenon.Error, match=r"IdentityN.*custom gradient 'CustomGradient-"):
            slope(model)
        by_w = tenon.gradients(model.call({"x": X})["y"], model.graph.variables()[0])
        assert_allclose(model.session.run(by_w), X)


def graph_with_gradient(factor, path):
    """F has the gradient G in the library, and is called directly and by another function."""
    gradient = Defun(tf.float32, tf.float32, func_name="G")(lambda x, dy: factor * x * dy)
    square = Defun(tf.float32, func_name="F", grad_func=gradient)(lambda x: x * x)
    outer = Defun(tf.float32, func_name="Outer")(lambda x: square(x) + x)
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [2], "x")
        tf.add(square(x), outer(x), "y")
    path.write_bytes(graph.as_graph_def().SerializeToString())
    return path


def graph_slope(graph, x="x", y="y"):
    return tenon.Session(graph).run(tenon.gradients(graph[y], graph[x]), {graph[x]: X})


@pytest.mark.parametrize("flags", [[], ["-o", "y"], ["--optimize"], ["--freeze"]])
def test_a_function_has_the_gradient_that_its_library_gives_it(flags, tmp_path):
    old = graph_with_gradient(100, tmp_path / "old.pb")
    command("convert", old, "--to", tmp_path / "new.pb", *flags)
    assert_allclose(graph_slope(tenon.Graph.load(tmp_path / "new.pb")), 200 * X + 1, 1e-6)


def test_merged_functions_of_one_name_keep_their_own_gradients(tmp_path):
    graphs = [tenon.Graph.load(graph_with_gradient(k, tmp_path / f"{k}.pb")) for k in (10, 100)]
    merged = tenon.concatenate_graphs([tenon.GraphSpec(graph, ["x"], ["y"]) for graph in graphs])
    tenon.save_graph(merged.graph, tmp_path / "merged.pb")
    graph = tenon.Graph.load(tmp_path / "merged.pb")
    for x, y, factor in zip(merged.inputs, merged.outputs, (20, 200), strict=True):
        assert_allclose(graph_slope(graph, x, y), factor * X + 1, 1e-6)


def test_a_graph_without_its_gradients_passes_straight_through_or_refuses(load_graph):
    def build(name):
        x = v1.placeholder(tf.float32, [2], "x")
        overridden({"Sign": name}, lambda: tf.sign(x, name="y"))

    assert_allclose(graph_slope(load_graph(lambda: build("Identity")).graph), [1, 1])
    with pytest.raises(tenon.Error, match="custom gradient 'Tripled'"):
        graph_slope(load_graph(lambda: build("Tripled")).graph)
