"""The array functions against NumPy, and their gradients against JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy import s_
from numpy.testing import assert_allclose

import tenon

RANDOM = np.random.default_rng(1)
X = RANDOM.normal(size=(2, 3, 4)).astype(np.float32)
Y = RANDOM.normal(size=(4, 5)).astype(np.float32)
TIES = np.array([[2, np.nan, -1, 2, np.inf, -0.0], [0, 0, -np.inf, np.nan, 0, np.nan]], np.float32)
ORDER = RANDOM.integers(-3, 3, (2, 5, 1))


def check(code, expected, *arrays):
    """`code` must give `expected` at once, and in a graph whose sizes only a run knows."""
    graph = tenon.Graph()
    inputs = [graph.input(f"x{i}", x.dtype, [None] * x.ndim) for i, x in enumerate(arrays)]
    planned = tenon.Session(graph).run(code(*inputs), dict(zip(inputs, arrays, strict=True)))
    for actual in planned, code(*map(tenon.array, arrays)).numpy():
        assert_allclose(actual, expected, rtol=1e-5, atol=1e-6, strict=True)


DIFFERENTIABLE = [
    "m.var(x)",
    "m.var(x, (0, -1), ddof=1, keepdims=True)",
    "m.std(x, 1, ddof=2)",
    "x.std() + x.var(axis=0)",
    "m.sort(x)",
    "m.sort(x, 0)",
    "m.sort(x, axis=None)",
    "m.tril(x)",
    "m.tril(x, -1) + m.triu(x, 2)",
    "m.triu(y, -1)",
    "m.take_along_axis(x, ORDER, 1)",
    "m.take_along_axis(x[:1], ORDER, -2)",
    "m.take_along_axis(x, np.array([7, -1]), None)",
    "m.einsum('abc,cd->dab', x, y)",
    "m.einsum('...c, cd', x, y)",
    "m.einsum('ba', y)",
    "m.einsum('ii', y[:, :4])",
    "m.einsum('...ii->...i', x[..., :3])",
    "m.einsum('abc,cd,ed,e->a', x, y, y, y[:, 0])",
    "m.einsum('a...c,cd,...c->...ad', x, y, x[0])",
]
DISCRETE = [
    "m.any(x > 1)",
    "m.all(x > -1, axis=(0, 2), keepdims=True)",
    "(x * (x > 1)).any(1) & x.all()",
    "m.any(x, ())",
    "m.var(x, ())",
    "m.var((x * 9).astype('int32'), 1)",
    "m.isnan(t)",
    "m.isinf(t)",
    "m.isfinite(t)",
    "m.isnan(t.astype('complex64'))",
    "m.isfinite(x.astype('int32')) & ~m.isnan(x > 0)",
    "m.sort(t)",
    "m.sort(x > 0, 1)",
    "m.sort(x[:, :0])",
    "m.argsort(t, kind='stable')",
    "m.argsort((x * 2).astype('int32'), 1, stable=True)",
    "x.argsort(None)",
    "m.tril(x[0, 0])",
    "m.triu(x > 0)",
    "m.einsum('ab,ab', y, y.astype('float64'))",
]


def evaluate(expression, module):
    names = {"m": module, "np": np, "ORDER": ORDER}
    return lambda x, y, t: eval(expression, {**names, "x": x, "y": y, "t": t})


@pytest.mark.parametrize("expression", DIFFERENTIABLE + DISCRETE)
def test_as_in_numpy(expression):
    check(evaluate(expression, tenon), evaluate(expression, np)(X, Y, TIES), X, Y, TIES)


@pytest.mark.parametrize("expression", DIFFERENTIABLE)
def test_gradient_as_in_jax(expression):
    def loss(module):
        return lambda x, y: module.sin(evaluate(expression, module)(x, y, TIES)).sum()

    expected = jax.jit(jax.grad(loss(jnp), (0, 1)))(X, Y)
    for ours, theirs in zip(tenon.grad(loss(tenon), (0, 1))(X, Y), expected, strict=True):
        assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"axis": 1}, {"axis": (0, -1), "keepdims": True}])
def test_logsumexp(options):
    x = X * 300
    x[0, :, 0], x[1, 1, 1] = -np.inf, -np.inf
    check(lambda x: tenon.logsumexp(x, **options), jax.nn.logsumexp(x, **options), x)
    ours = tenon.grad(lambda x: tenon.logsumexp(x, **options))(X)
    assert_allclose(ours, jax.grad(lambda x: jax.nn.logsumexp(x, **options).sum())(X), 1e-5)


@pytest.mark.parametrize("arguments", [(3,), (2, 4, 1), (4, 2, -1), (0,), (2, None, 5)])
def test_eye(arguments):
    assert_allclose(tenon.eye(*arguments), np.eye(*arguments, dtype="float32"), strict=True)
    assert tenon.eye(*arguments, dtype="bool").tolist() == np.eye(*arguments, dtype=bool).tolist()


SUBSCRIPTS = [
    s_[[1, 0, 1]],
    s_[[[1], [-2]], [0, 2, 2]],
    s_[1, [0, 0], 3],
    s_[np.array(1), np.array(2)],
    s_[:, [2, 2, 0]],
    s_[..., ::2, [-1, 0]],
    s_[[0, 1], :, [1, 3]],
    s_[X > 0],
    s_[:, X[0, :, 0] > 0],
    s_[[]],
]


@pytest.mark.parametrize("subscript", SUBSCRIPTS, ids=range(len(SUBSCRIPTS)))
def test_at_takes_any_subscript(subscript):
    update = RANDOM.normal(size=X[subscript].shape[-1:]).astype(np.float32)
    replaced, added = X.copy(), X.copy()
    replaced[subscript] = update
    np.add.at(added, subscript, np.broadcast_to(update, X[subscript].shape))
    check(lambda x, u: x.at[subscript].set(u), replaced, X, update)
    check(lambda x, u: x.at[subscript].add(u), added, X, update)


def test_at_with_indices_of_a_graph_has_a_gradient():
    def loss(x, indices, update):
        return (x.at[indices].add(update).at[indices[:1], 1].set(7.0) ** 2).sum()

    arguments = Y, np.array([3, -1, 0], np.int32), Y[1]
    ours = tenon.function(tenon.grad(loss, (0, 2)))(*arguments)
    for slope, expected in zip(ours, jax.grad(loss, (0, 2))(*arguments), strict=True):
        assert_allclose(slope, expected, 1e-5)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (lambda x: tenon.einsum("ab,bc", x), "are for 2 operands, not 1"),
        (lambda x: tenon.einsum("a1", x), "must be letters"),
        (lambda x: tenon.einsum("ab->aa", x), "the label 'a' twice"),
        (lambda x: tenon.einsum("ab->c", x), "'c' is in no operand"),
        (lambda x: tenon.einsum("ab,ab,abc", x, x, x), "do not fit the shape"),
        (lambda x: tenon.take_along_axis(x, [0], 0), "as many axes"),
        (lambda x: x.at[[4]].set(0), "4"),
        (lambda x: x.at[[0], [0], [0]].add(1), "3 arrays of indices"),
        (lambda x: tenon.sort(x.sum()), "what is sorted"),
        (lambda x: tenon.eye(-1), "-1 rows"),
    ],
)
def test_a_mistake_is_explained(code, message):
    with pytest.raises(tenon.Error, match=message):
        code(tenon.array(Y))
