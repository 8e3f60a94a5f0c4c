"""Each op's batching rule, and the transforms that are made of it, against JAX."""

import itertools
import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import tenon
from oracle.batching_cases import BATCH, CASES, RANDOM, real, whole
from tenon import raw_op

RANDOM_OPS = ["RandomUniform", "RandomStandardNormal", "TruncatedNormal", "RandomUniformInt"]
# These have tests of their own below, since JAX has no counterpart of them.
STATEFUL_OPS = [*RANDOM_OPS, "Assert", "ResourceGather"]


def assert_close(ours, theirs):
    ours, theirs = jax.tree.leaves(ours), jax.tree.leaves(theirs)
    assert len(ours) == len(theirs)
    for actual, expected in zip(ours, theirs, strict=True):
        assert actual.shape == expected.shape
        assert_allclose(actual, expected, rtol=2e-4, atol=2e-5)


def has_loop(graph):
    return any(b"While" in function.serialize() for function in graph.functions().values())


def in_axes_of(case):
    """Each way of mapping some of the arguments and sharing the others."""
    choices = [[None] if i in case.shared else [0, None] for i in range(len(case.batches))]
    return [axes for axes in itertools.product(*choices) if 0 in axes]


def run_batched(code, batches, in_axes, is_size_known):
    """Through a graph, in which no op may run in a loop."""
    graph, feeds = tenon.Graph(), {}
    for x, axis in zip(batches, in_axes, strict=True):
        x = x[0] if axis is None else x
        shape = x.shape if axis is None or is_size_known else (None, *x.shape[1:])
        feeds[graph.input(f"x{len(feeds)}", x.dtype, shape)] = x
    results = jax.tree.leaves(tenon.vmap(code, in_axes)(*feeds))
    assert not has_loop(graph)
    return tenon.Session(graph, threads=1).run(results, feeds)


def test_every_rule_has_a_case():
    tested = {op for case in CASES for op in case.ops.split()} | {*STATEFUL_OPS}
    assert tested == set(tenon._value.native.ops_with_batching_rules())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.ops.split()[0])
def test_rule(case):
    graph = tenon.Graph()
    case.ours(*(graph.input(f"x{i}", x.dtype, x.shape[1:]) for i, x in enumerate(case.batches)))
    assert {*case.ops.split()} <= {node.op for node in graph.nodes()}

    oracle = jax.jit(jax.vmap(case.theirs))
    for in_axes in in_axes_of(case):
        pairs = zip(case.batches, in_axes, strict=True)
        expected = oracle(*(x[[0] * BATCH] if axis is None else x for x, axis in pairs))
        for is_size_known in True, False:
            assert_close(run_batched(case.ours, case.batches, in_axes, is_size_known), expected)


# What has no derivative in Tenon.
UNDIFFERENTIATED = {"PreventGradient", "IgammaGradA"}


def is_differentiable(case):
    result = jax.tree.leaves(jax.eval_shape(case.theirs, *(x[0] for x in case.batches)))[0]
    has_source = any(x.dtype == np.float32 for x in case.batches)
    return has_source and result.dtype == np.float32 and case.ops not in UNDIFFERENTIATED


# JAX takes over a minute to compile them all, so by default a sample is run.
SAMPLE = CASES if os.environ.get("BATCHING_CASES") == "all" else CASES[::12]


@pytest.mark.parametrize(
    "case", list(filter(is_differentiable, SAMPLE)), ids=lambda case: case.ops.split()[0]
)
def test_derivatives(case):
    """Jacobians and Hessians map the op's gradient, and grad of vmap goes through its rule."""
    example = [x[0] for x in case.batches]
    floats = tuple(i for i, x in enumerate(example) if x.dtype == np.float32)
    in_axes = in_axes_of(case)[0]
    batches = [x[0] if axis is None else x for x, axis in zip(case.batches, in_axes, strict=True)]

    def derivatives(m, sin, code):
        def first(*xs):
            return jax.tree.leaves(code(*xs))[0]

        def total(*xs):
            return sin(first(*xs)).sum()

        def compute(example, batches):
            return (
                m.jacobian(first, floats)(*example),
                m.hessian(total, floats[0])(*example),
                m.grad(lambda *xs: m.vmap(total, in_axes)(*xs).sum(), floats)(*batches),
            )

        return compute

    expected = jax.jit(derivatives(jax, jnp.sin, case.theirs))(example, batches)
    ours = tenon.function(derivatives(tenon, tenon.sin, case.ours))(example, batches)
    assert_close(ours, expected)


@pytest.mark.parametrize("op", RANDOM_OPS)
def test_each_example_gets_its_own_draws(op):
    def draw(x):
        if op == "RandomUniformInt":
            return raw_op(op, [2, 50], 0, 1000, graph=x.graph, seed=1)
        return raw_op(op, [2, 50], graph=x.graph, dtype="float32", seed=1)

    (drawn,) = run_batched(draw, [real()], [0], is_size_known=False)
    assert drawn.shape == (BATCH, 2, 50)
    assert len(np.unique(drawn)) > 200


def test_an_assertion_holds_for_every_example():
    def checked(x):
        raw_op("Assert", x > 0, "not positive:", x)
        return x

    assert_close(run_batched(checked, [real() + 3], [0], is_size_known=True)[0] > 0, np.ones(BATCH))
    with pytest.raises(tenon.Error, match="not positive"):
        tenon.vmap(checked)(np.float32([1, -1, 1]))


def test_rows_are_gathered_from_a_variable():
    table, ids = RANDOM.normal(size=(4, 2)).astype(np.float32), whole(4, 5)

    def look_up(i):
        return raw_op("ResourceGather", graph["table"], i, dtype="float32")

    graph = tenon.Graph()
    graph.variable("table", table)
    rows = tenon.vmap(look_up)(graph.constant(ids))
    assert not has_loop(graph)
    assert_close(tenon.Session(graph).run(rows), table[ids])
