"""vmap, jacobian and hessian as a whole, against JAX. test_batching_rules.py has the single ops."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import tenon

RANDOM = np.random.default_rng(3)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32) / 2


def assert_close(ours, theirs):
    assert jax.tree.structure(ours) == jax.tree.structure(theirs)
    for actual, expected in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        assert actual.shape == expected.shape
        assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


def count_loops(code, *arguments):
    traced = tenon.function(code).trace(*arguments)
    functions = [traced, *traced.callees]
    return sum(function.name.startswith("__inference_while_cond") for function in functions)


X, Y, W = normal(4, 3), normal(3, 4), normal(3, 3)


def wave(m, x):
    return m.sin(x @ W) * x.sum()


# `t` has the transforms, and `m` the array functions.
PROGRAMS = {
    "in_axes": lambda t, m: t.vmap(lambda x, y, w: x @ w * y, (0, -1, None))(X, Y, W),
    "out_axes": lambda t, m: t.vmap(lambda x, w: (x * w, w + 1, w), (0, None), (-1, None, 1))(X, W),
    "trees": lambda t, m: t.vmap(
        lambda p, n: {"b": p["x"] * n, "a": [p["y"][0] + p["y"][1]]},
        [{"y": (1, None), "x": 0}, None],
        {"a": 1, "b": 0},
    )({"x": X, "y": (Y, W[0])}, 2),
    "keywords": lambda t, m: t.vmap(lambda x, *, y: x + y)(X, y=Y.T),
    "axis_size": lambda t, m: t.vmap(lambda w: w * 2, None, axis_size=2)(W),
    "no_examples": lambda t, m: t.vmap(lambda x: wave(m, x).reshape(-1, 1))(X[:0]),
    "nested": lambda t, m: t.vmap(lambda x: t.vmap(lambda y: x @ y + x, 1)(Y))(X),
    "of_grad": lambda t, m: t.vmap(t.grad(lambda x: wave(m, x).sum()))(X),
    "in_grad": lambda t, m: t.grad(lambda w: t.vmap(lambda x: m.tanh(x @ w))(X).sum())(W),
    "of_jvp": lambda t, m: t.vmap(lambda v: t.jvp(lambda x: wave(m, x), (X[0],), (v,)))(X),
    "in_jvp": lambda t, m: t.jvp(t.vmap(lambda x: wave(m, x)), (X,), (Y.T,)),
    "of_jacobian": lambda t, m: t.vmap(t.jacobian(lambda x: wave(m, x)))(X),
    "in_jacobian": lambda t, m: t.jacobian(t.vmap(lambda x: wave(m, x)))(X),
    "of_hessian": lambda t, m: t.vmap(t.hessian(lambda x: wave(m, x)))(X),
    "grad_of_hessian": lambda t, m: t.grad(lambda x: t.hessian(lambda x: wave(m, x))(x).sum())(
        X[0]
    ),
    "jvp_of_jacobian": lambda t, m: t.jvp(t.jacobian(lambda x: wave(m, x)), (X[0],), (X[1],)),
    "jacobian_of_trees": lambda t, m: t.jacobian(
        lambda p, w: ({"y": p["x"] @ w, "same": w}, p["x"] * 2), (0, 1), has_aux=True
    )({"x": X, "unused": Y}, W),
    "hessian_of_trees": lambda t, m: t.hessian(
        lambda x, w: (m.sin(x @ w).sum(), x + 1), (0, 1), has_aux=True
    )(X, W),
    "array_functions": lambda t, m: t.vmap(
        lambda x: m.sort(x).at[m.argsort(x)[:2]].add(m.std(x)) @ m.tril(m.einsum("i,j", x, x))
    )(X),
}


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_as_in_jax(program):
    expected = jax.jit(lambda: program(jax, jnp))()
    assert_close(program(tenon, tenon), expected)
    assert_close(tenon.function(lambda: program(tenon, tenon))(), expected)
    assert count_loops(lambda: program(tenon, tenon)) == 0


def dense_model(p, x):
    return tenon.nn.dense(tenon.nn.gelu(tenon.nn.dense(x[None], p[0], p[1])), p[2])[0]


def convolutional_model(p, x):
    h = tenon.nn.max_pool(tenon.nn.relu(tenon.nn.conv(x[None], p[0], padding="same")), 2)
    h = tenon.nn.conv(tenon.nn.depthwise_conv(h, p[1], padding="same"), p[2], dilations=2)
    return tenon.nn.avg_pool(h, 2).reshape(-1)


def attention_model(p, ids):
    h = tenon.nn.layer_norm(tenon.nn.embedding(ids, p[0]), scale=p[1], offset=p[2])
    q, k, v = tenon.unstack(tenon.einsum("td,kdhf->kthf", h, p[3])[:, None])
    return tenon.nn.attention(q, k, v, mask=tenon.nn.causal_mask(q, k)).reshape(5, 4).mean(0)


def recurrent_model(p, xs):
    start = tenon.zeros((1, 4))
    return tenon.nn.recurrent(tenon.nn.lstm_cell(*p), xs[None], [start, start])[0][0, -1]


MODELS = {
    "dense": (dense_model, [(5, 6), (6,), (6, 4)], normal(3, 5)),
    "convolutional": (
        convolutional_model,
        [(3, 3, 2, 3), (3, 3, 3, 1), (2, 2, 3, 4)],
        normal(3, 8, 8, 2),
    ),
    "attention": (
        attention_model,
        [(7, 4), (4,), (4,), (3, 4, 2, 2)],
        RANDOM.integers(0, 7, (3, 5)),
    ),
    "recurrent": (recurrent_model, [(2, 16), (4, 16), (16,)], normal(3, 5, 2)),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_gradients_of_a_model_are_batched(name):
    model, shapes, xs = MODELS[name]
    weights, labels = [normal(*shape) for shape in shapes], np.array([0, 3, 1])
    slope = tenon.grad(lambda p, x, label: tenon.nn.cross_entropy(model(p, x), label))
    each = [slope(weights, x, label) for x, label in zip(xs, labels, strict=True)]
    batched = tenon.vmap(slope, (None, 0, 0))
    assert_close(batched(weights, xs, labels), jax.tree.map(lambda *x: np.stack(x), *each))
    # A recurrent model keeps its own two loops, and gets none over the examples.
    assert count_loops(batched, weights, xs, labels) == (2 if name == "recurrent" else 0)


def scanned(t, m, w, xs):
    scan = jax.lax.scan if t is jax else tenon.scan
    state, outputs = scan(lambda h, x: (m.tanh(h @ (w * 2) + x), h * x), m.ones(3), xs)
    return state.sum() + (outputs**2).sum()


def branched(t, m, w, xs, predicate=None):
    cond = jax.lax.cond if t is jax else tenon.cond
    chooser = w[0, 0] > -9 if predicate is None else predicate
    return cond(chooser, lambda: m.sin(xs @ w).sum(), lambda: (w * w).sum())


FLOWS = {
    "scan": scanned,
    "shared_predicate": branched,
    "own_predicate": lambda t, m, w, xs: branched(t, m, w, xs, xs[0, 0] > 0),
}


@pytest.mark.parametrize("flow", FLOWS.values(), ids=FLOWS)
def test_branches_and_loops(flow):
    xs, ws = normal(4, 5, 3), normal(4, 3, 3)
    xs[:, 0, 0] = [1, -1, -1, 1]

    def program(t, m):
        def loss(w, xs):
            return flow(t, m, w, xs)

        return (
            t.vmap(t.value_and_grad(loss, (0, 1)), (None, 0))(W, xs),
            t.vmap(t.grad(loss), (0, None))(ws, xs[0]),
            t.grad(lambda w: t.vmap(loss, (None, 0))(w, xs).sum())(W),
            t.hessian(loss)(W, xs[0]),
        )

    expected = jax.jit(lambda: program(jax, jnp))()
    assert_close(tenon.function(lambda: program(tenon, tenon))(), expected)
    assert_close(program(tenon, tenon), expected)


def test_each_example_may_loop_as_long_as_it_likes():
    def halve(x):
        return tenon.while_loop(lambda s: s[0] > 1, lambda s: (s[0] / 2, s[1] + 1), (x, 0))

    assert tenon.vmap(halve)(np.float32([1, 9, 3]))[1].tolist() == [0, 4, 2]


def test_only_an_op_without_a_rule_runs_in_a_loop():
    def code(x):
        return tenon.raw_op("Diag", tenon.exp(x)) @ W

    assert_close(tenon.vmap(code)(X), np.exp(X)[:, :, None] * W)
    traced = tenon.function(tenon.vmap(code)).trace(X)
    (body,) = (f.serialize() for f in traced.callees if "while_body" in f.name)
    assert b"Diag" in body
    assert b"Exp" not in body


def test_shapes_may_differ_between_examples_on_the_way():
    batched = tenon.vmap(lambda x, w: (x[x > 0].sum(), w + 1), (0, None), (0, None))
    assert_close(batched(X, W), (np.maximum(X, 0).sum(1), W + 1))


def test_sizes_that_only_a_run_knows():
    graph = tenon.Graph()
    x, y = graph.input("x", "float32", (None, None)), graph.input("y", "float32", (None, None))
    slopes = tenon.vmap(tenon.grad(lambda x, y: (tenon.sin(x) * y).mean()))(x, y)
    matrix = tenon.jacobian(lambda x: x * x)(x)
    session = tenon.Session(graph)
    assert_close(session.run(slopes, {x: X, y: Y.T}), np.cos(X) * Y.T / 3)
    assert_close(session.run(matrix, {x: X}), jax.jacobian(lambda x: x * x)(X))
    with pytest.raises(tenon.Error, match="Reshape"):
        session.run(slopes, {x: X, y: X[:1]})


def test_variables_are_read_and_trained_but_not_assigned():
    w = tenon.variable(W)
    with tenon.Tape():
        tenon.optimizers.SGD(1.0).minimize(tenon.vmap(lambda x: x @ w)(X).sum())
    assert_allclose(w, W - X.sum(0)[:, None], 1e-5)
    with pytest.raises(tenon.Error, match=r"vmap cannot change variables.*AssignVariableOp"):
        tenon.vmap(lambda x: w.assign(w + x))(X)


def test_arrays_go_into_the_graph_that_the_code_uses():
    graph = tenon.Graph()
    w = graph.variable("w", W)
    assert_close(tenon.Session(graph).run(tenon.vmap(lambda x: x @ w)(X)), X @ W)


def test_a_jacobian_sees_one_random_draw():
    def dropped(x):
        y = tenon.nn.dropout(x, 0.5, seed=1)
        return y, y

    matrix, y = tenon.jacobian(dropped, has_aux=True)(np.ones(20, np.float32))
    assert_close(matrix, np.diag(y))


def test_tensorflow_runs_an_export(tmp_path):
    model, shapes, xs = MODELS["convolutional"]
    weights = [normal(*shape) for shape in shapes]
    slopes = tenon.vmap(tenon.grad(lambda p, x: model(p, x).sum()), (None, 0))
    graph = tenon.Graph()
    x = graph.input("x", "float32", (None, *xs.shape[1:]))
    outputs = {f"y{i}": y for i, y in enumerate(slopes(weights, x))}
    tenon.save_model(tenon.Session(graph), tmp_path, inputs={"x": x}, outputs=outputs)
    theirs = tf.saved_model.load(str(tmp_path)).signatures["serving_default"](x=tf.constant(xs))
    assert_close(slopes(weights, xs), [theirs[key].numpy() for key in outputs])


@pytest.mark.parametrize(
    ("code", "kind", "message"),
    [
        (lambda f: tenon.vmap(f)(X, Y), tenon.Error, "numbers of examples.*4 and 3"),
        (lambda f: tenon.vmap(f, None)(X, X), ValueError, "an axis to map over"),
        (lambda f: tenon.vmap(f, (0,))(X, X), ValueError, r"in_axes has \(0,\)"),
        (lambda f: tenon.vmap(f, (0, "1"))(X, X), TypeError, "in_axes must hold integers"),
        (lambda f: tenon.vmap(f, 2)(X, X), ValueError, r"axis 2 for a value of the shape \(4, 3\)"),
        (lambda f: tenon.vmap(f, 0, 2)(X, X), tenon.Error, "axis 2 of result 0"),
        (lambda f: tenon.vmap(f, 0, None)(X, X), tenon.Error, "result 0 depends on the example"),
        (lambda f: tenon.jacobian(f, 2)(X, X), TypeError, "argnums"),
        (lambda f: tenon.jacobian(f)(np.int32([1]), 1), tenon.Error, "only floating-point"),
    ],
)
def test_a_mistake_is_explained(code, kind, message):
    with pytest.raises(kind, match=message):
        code(lambda x, y: x.sum() + y)
