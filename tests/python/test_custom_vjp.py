"""custom_vjp against JAX, and its exports in TensorFlow."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import tenon

X = np.float32([[0.5, -1.0, 2.0], [1.5, 0.25, -3.0]])
W = np.float32([2.0, -1.0, 0.5])


def odd(t, m):
    """A function whose stated derivative is not its true one, and needs its own result."""

    @t.custom_vjp
    def f(x, w):
        return m.sin(x) * w

    def fwd(x, w):
        y = f(x, w)
        return y, (x, y, x > 0)

    def bwd(residuals, g):
        x, y, is_positive = residuals
        return m.where(is_positive, g * y, 3 * g), g * x * x

    f.defvjp(fwd, bwd)
    return f


def clipping(t, m):
    """The identity, with a derivative that is not linear in the cotangent."""
    f = t.custom_vjp(lambda limit, x: x, nondiff_argnums=(0,))
    f.defvjp(lambda limit, x: (x, None), lambda limit, _, g: (m.clip(g, -limit, limit),))
    return f


def nested(t, m):
    f = t.custom_vjp(lambda p, n: {"y": p["x"] * n, "z": p["w"].sum()})
    f.defvjp(
        lambda p, n: (f(p, n), n),
        lambda n, g: ({"x": g["y"] * n * 5, "w": g["z"] * m.arange(3.0)}, None),
    )
    return f


def scanned(t, f, w):
    scan = jax.lax.scan if t is jax else tenon.scan
    return scan(lambda h, x: (f(h + x, w), None), w, X)[0].sum()


def total(f):
    return lambda *xs: (f(*xs) ** 2).sum()


PROGRAMS = {
    "value": lambda t, m: odd(t, m)(X[0], w=W),
    "grad": lambda t, m: t.value_and_grad(total(odd(t, m)), (0, 1))(X[0], W),
    "jacobian": lambda t, m: t.jacobian(odd(t, m), (0, 1))(X[0], W),
    "second_order": lambda t, m: (
        t.jacrev(t.grad(total(odd(t, m))))(X[0], W)
        if t is jax
        else t.hessian(total(odd(t, m)))(X[0], W)
    ),
    "vmap_of_grad": lambda t, m: t.vmap(t.grad(total(odd(t, m)), (0, 1)), (0, None))(X, W),
    "grad_of_vmap": lambda t, m: t.grad(total(t.vmap(odd(t, m), (0, None))), (0, 1))(X, W),
    "in_a_loop": lambda t, m: t.grad(lambda w: scanned(t, odd(t, m), w))(W),
    "clipping": lambda t, m: t.grad(total(lambda x: clipping(t, m)(1.5, x)))(X),
    "clipping_each": lambda t, m: t.grad(
        total(lambda w: t.vmap(lambda x: clipping(t, m)(1.5, w) * x)(X))
    )(W),
    "trees": lambda t, m: t.grad(
        lambda p: sum(y.sum() for y in nested(t, m)(p, np.float32(3)).values())
    )({"x": X, "w": W}),
}


def assert_close(ours, theirs):
    for actual, expected in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", PROGRAMS)
def test_as_in_jax(name):
    expected = PROGRAMS[name](jax, jnp)
    assert_close(PROGRAMS[name](tenon, tenon), expected)
    assert_close(tenon.function(lambda: PROGRAMS[name](tenon, tenon))(), expected)


def test_forward_mode_is_the_transpose_of_the_custom_derivative():
    _, tangent = tenon.jvp(lambda x: odd(tenon, tenon)(x, W), [X[0]], [X[1]])
    assert_close(tangent, jax.jacobian(odd(jax, jnp))(X[0], W) @ X[1])


def log1pexp(t, m):
    """Its true derivative is NaN for large numbers."""
    f = t.custom_vjp(lambda x: m.minimum(m.log1p(m.exp(x)), 1e3))
    f.defvjp(lambda x: (f(x), x), lambda x, g: (g * (1 - 1 / (1 + m.exp(x))),))
    return f


def jit(t):
    return jax.jit if t is jax else tenon.function


EXPORTS = {
    "plain": lambda t, m, x, w: odd(t, m)(x, x * w),
    "in_a_function": lambda t, m, x, w: jit(t)(lambda x: odd(t, m)(x, x * w))(x),
    "mapped": lambda t, m, x, w: t.vmap(odd(t, m), (0, None))(x, w),
    "in_a_loop": lambda t, m, x, w: scanned(t, odd(t, m), x[0] * w),
    "no_residuals": lambda t, m, x, w: clipping(t, m)(1.5, x * w),
    "unstable": lambda t, m, x, w: log1pexp(t, m)(x * 100) * w / 1000,
}


def gradients_in_tensorflow(folder):
    loaded, given = tf.saved_model.load(str(folder)), tf.constant(X)
    with tf.GradientTape() as tape:
        tape.watch(given)
        loss = tf.reduce_sum(loaded.signatures["serving_default"](x=given)["y"] ** 2)
    return [slope.numpy() for slope in tape.gradient(loss, [given, *loaded.variables])]


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_keeps_the_derivative(name, tmp_path):
    expected = jax.grad(total(lambda x, w: EXPORTS[name](jax, jnp, x, w)), (0, 1))(X, W)
    graph = tenon.Graph()
    x = graph.input("x", "float32", (None, 3))
    y = EXPORTS[name](tenon, tenon, x, graph.variable("w", W))
    tenon.save_model(tenon.Session(graph), tmp_path, inputs={"x": x}, outputs={"y": y})

    assert_close(gradients_in_tensorflow(tmp_path), expected)

    model = tenon.load(tmp_path)
    assert_close(tenon.grad(total(lambda x: model(x=x)["y"]))(X), expected[0])
    if name == "plain":
        tenon.save_model(model, tmp_path / "again")
        assert_close(gradients_in_tensorflow(tmp_path / "again"), expected)


def test_an_export_without_variables(tmp_path):
    graph = tenon.Graph()
    x = graph.input("x", "float32", (2, 3))
    y = clipping(tenon, tenon)(1.5, x)
    tenon.save_model(tenon.Session(graph), tmp_path, inputs={"x": x}, outputs={"y": y})
    assert_close(gradients_in_tensorflow(tmp_path), [np.clip(2 * X, -1.5, 1.5)])
    assert_close(tenon.load(tmp_path)(x=X)["y"], X)
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        loaded = tf.compat.v1.saved_model.load(session, ["serve"], str(tmp_path))
        signature = loaded.signature_def["serving_default"]
        assert_close(session.run(signature.outputs["y"].name, {signature.inputs["x"].name: X}), X)


@pytest.mark.parametrize(
    ("fwd", "bwd", "kind", "message"),
    [
        (lambda x: x, None, TypeError, "fwd must return a pair"),
        (lambda x: (x, None), lambda _, g: g, TypeError, "a tuple of 1 cotangents"),
        (lambda x: (x, None), lambda _, g: (g[0],), tenon.Error, r"must be float32\[2,3\]"),
        (None, None, TypeError, "defvjp"),
    ],
)
def test_a_mistake_is_explained(fwd, bwd, kind, message):
    f = tenon.custom_vjp(lambda x: x)
    if fwd is not None:
        f.defvjp(fwd, bwd)
    with pytest.raises(kind, match=message):
        tenon.grad(f)(X)
