"""Elementwise ops, and reductions and splits of the last axis, that run as one step."""

import random

import numpy as np
import pytest
import tensorflow as tf

from oracle import Session, TenonError, assert_same, sample
from oracle.fusion import FORMULA, build, check, expect, positive, weight

UNARY = "Abs Neg Sign Floor Ceil Round Square Sqrt Rsqrt Reciprocal Exp Expm1 Log Log1p Sin Cos"
UNARY += " Tanh Erf Erfc Sigmoid Relu Relu6 LeakyRelu Elu Selu Softplus Softsign"
BINARY = "Add AddV2 Sub Mul Div RealDiv Maximum Minimum SquaredDifference"


def raw(op, *inputs):
    return tf.compat.v1.get_default_graph().create_op(op, list(inputs), attrs={}).outputs[0]


def test_each_function():
    def all_of_them(x, y):
        results = [raw(op, x * 1.5) for op in UNARY.split()]
        results += [raw(op, -x, y) for op in BINARY.split()]
        return results + [(x + 1) ** power for power in (2, 3, 0.5, -0.5, -1)]

    steps = check(all_of_them, sample(5, 19, low=0.1, high=3), sample(19, low=1, high=2))
    assert set(steps) == {FORMULA}


def layer_norm(x):
    mean, variance = tf.nn.moments(x, [x.shape.rank - 1], keepdims=True)
    width = x.shape[-1]
    return tf.nn.batch_normalization(x, mean, variance, weight(width), positive(width), 1e-3)


def rms_norm(x):
    return x * tf.math.rsqrt(tf.reduce_mean(tf.square(x), -1, True) + 1e-6) * weight(x.shape[-1])


def softmax_by_hand(x):
    powers = tf.exp(x - tf.reduce_max(x, -1, True))
    return powers / tf.reduce_sum(powers, -1, True)


def gated(x):
    value, gate = tf.split(x, 2, -1)
    return value * tf.sigmoid(gate)


@pytest.mark.parametrize("shape", [(1, 2), (3, 50, 6), (2, 37, 384), (9, 3000)], ids=str)
@pytest.mark.parametrize(
    "function",
    [
        layer_norm,
        rms_norm,
        softmax_by_hand,
        gated,
        lambda x: tf.reduce_min(tf.nn.bias_add(x, weight(x.shape[-1])) * x, -1),
    ],
)
def test_work_along_rows(function, shape):
    check(function, sample(*shape), declared=True, steps=[FORMULA])


@pytest.mark.parametrize(
    ("function", "steps"),
    [
        (lambda x: x - tf.reduce_mean(x, 1, True), ["Mean", "Sub"]),
        (lambda x: x - tf.reduce_mean(x, [1, 2], True), ["Mean", "Sub"]),
        (lambda x: x - tf.reduce_sum(x * x, 2), [FORMULA, "Sub"]),
        (lambda x: tf.multiply(*tf.split(x, 2, 1)), ["Split", "Mul"]),
        (lambda x: (tf.abs(x) + 1) ** 1.7, [FORMULA, "Pow"]),
        (lambda x: [y := tf.exp(-x), tf.tanh(y) * x], [FORMULA, FORMULA]),
        (lambda x: tf.cast(x, tf.float64) * 2 + 1, ["Cast", "Mul", "AddV2"]),
    ],
)
def test_what_must_stay_apart(function, steps):
    check(function, sample(4, 4, 4), declared=True, steps=steps)


def test_result_that_has_an_inputs_size_but_not_its_shape():
    def block(row, column):
        return tf.reduce_sum(tf.raw_ops.Softmax(logits=row[0]) * column, -1, True)

    check(block, sample(1, 1, 70), sample(70, 1), declared=True)


def test_long_chain():
    def chain(x):
        for step in range(200):
            x = tf.sin(x) + 0.01 * step
        return x

    assert len(check(chain, sample(33))) < 20


@pytest.mark.parametrize("seed", range(24))
def test_random_formulas_of_operands_that_broadcast(seed):
    rng = random.Random(seed)
    full = [rng.choice([1, 2, 5, 40]) for _ in range(2)] + [rng.choice([2, 6, 34, 1100])]
    shapes = [[n if rng.random() < 0.6 else 1 for n in full[rng.randrange(4) :]] for _ in range(3)]

    def formula(*inputs):
        choices = random.Random(seed)
        values = [*inputs, tf.constant(0.7)]
        for _ in range(10):
            a, b = values[choices.randrange(-3, 0)], choices.choice(values)
            kind = choices.randrange(6)
            if kind == 0 and a.shape.rank > 1:
                values.append(tf.reduce_mean(a, -1, True))
            else:
                values.append([tf.tanh(a), a + b, a * b, b - a, tf.maximum(a, b), a * a][kind])
        return tf.tanh(values[-1] + values[-2] + inputs[0])

    inputs = [sample(*shape, low=-1, high=1, seed=i) for i, shape in enumerate([full, *shapes])]
    assert FORMULA in check(formula, *inputs, declared=True)


def test_shapes_may_change_between_runs():
    def block(x, y):
        return tf.tanh(x) * tf.sigmoid(y)

    graph, feeds, fetches = build(block, [sample(1, 1)] * 2)
    session = Session(graph)
    for shapes in [((3, 4), (3, 4)), ((3, 1), (1, 4)), ((0, 4), (1, 4)), ((1, 1), (900, 7))]:
        inputs = [sample(*shape) for shape in shapes]
        [got] = session.run(fetches, dict(zip(feeds, inputs, strict=True)))
        assert_same(got, expect(block, inputs)[0])


def test_a_feed_may_differ_from_its_placeholder_where_that_is_allowed():
    graph, feeds, fetches = build(softmax_by_hand, [sample(2, 5)], declared=True)
    session = Session(graph, check_feed_shapes=False)
    for x in [sample(2, 5), sample(2, 7), sample(2, 3, 4), sample(3, 5)]:
        assert_same(
            session.run(fetches, dict.fromkeys(feeds, x))[0], expect(softmax_by_hand, [x])[0]
        )


def test_an_error_names_the_node_inside():
    def block(x, y):
        return tf.tanh(tf.add(x, y, name="culprit"))

    graph, feeds, fetches = build(block, [sample(3), sample(4)])
    with pytest.raises(TenonError, match=r"'culprit' \(Add\w*\).*do not broadcast"):
        Session(graph).run(fetches, feeds)


def test_swish_is_accurate_over_its_whole_range():
    x = np.concatenate([np.linspace(-80, 100, 20001), [-3e38, -200, 1e-20, 3e38]]).astype(
        np.float32
    )
    graph, feeds, fetches = build(tf.nn.silu, [x])
    exact = x * np.exp(-np.logaddexp(0, -x.astype(np.float64)))
    np.testing.assert_allclose(Session(graph).run(fetches, feeds)[0], exact, 5e-6, 1e-38)


def test_special_values():
    x = np.array([[np.nan, 1, 2], [np.inf, 0, -1], [-np.inf, -0.0, 3]], np.float32)
    check(lambda x: [softmax_by_hand(x), tf.nn.silu(x)], x, declared=True, steps=[FORMULA] * 2)


@pytest.mark.parametrize(
    "form",
    [
        tf.nn.gelu,
        lambda x: 0.5 * x * (1 + tf.math.erf(x / 2**0.5)),
        lambda x: x * (tf.math.erf(0.5**0.5 * x) + 1) / 2,
        lambda x: tf.nn.gelu(x, approximate=True),
        lambda x: x / 2 * (tf.tanh(x * 0.7978845608 * (1 + 0.044715 * x * x)) + 1),
        # These only look like it.
        lambda x: x / 2 * (tf.tanh(0.7978845608 * (x + 0.04 * x**3)) + 1),
        lambda x: x / 2 * (tf.tanh(0.7978845608 * (x + 0.044715 * x**3 + 0.5)) + 1),
        lambda x: x * (1 + tf.math.erf(x / 2**0.5)),
        lambda x: 0.5 * x * tf.math.erfc(x / 2**0.5),
        lambda x: 0.5 * x * (1 + tf.math.erf(x / 1.41)),
    ],
)
def test_forms_of_gelu(form):
    check(form, np.linspace(-15, 15, 3001, dtype=np.float32), steps=[FORMULA])
    check(form, np.float32([np.inf, -np.inf, np.nan, 0, 1e30, -1e30]), steps=[FORMULA])


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x * tf.nn.relu6(x + 3) / 6,
        lambda x: (tf.nn.relu6(3 + x) * (1 / 6)) * x,
        # These only look like it.
        lambda x: x * tf.nn.relu6(x + 3) / 5,
        lambda x: x * tf.nn.relu6(2 * x + 3) / 6,
        lambda x: x * tf.nn.relu6(x + 2) / 6,
    ],
)
def test_forms_of_hard_swish(form):
    check(form, np.linspace(-15, 15, 3001, dtype=np.float32), steps=[FORMULA])
    check(form, np.float32([np.inf, -np.inf, np.nan, 0, 1e30, -1e30]), steps=[FORMULA])
