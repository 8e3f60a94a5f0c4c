"""Work that moves out of loops, in both styles of control flow."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.ops import control_flow_util

from oracle import Session, TenonError, sample
from oracle.fusion import PRODUCT, build, check, weight

STEPS, BATCH, WIDTH, UNITS = 6, 3, 5, 8
SEQUENCE = sample(STEPS, BATCH, WIDTH)


@pytest.fixture(autouse=True, params=[False, True], ids=["v1", "v2"])
def _style(request, monkeypatch):
    monkeypatch.setattr(control_flow_util, "ENABLE_CONTROL_FLOW_V2", request.param)


def recurrence(cell, count=None):
    def run(x):
        items = tf.TensorArray(tf.float32, tf.shape(x)[0]).unstack(x)
        last = tf.shape(x)[0] if count is None else count
        start = [0, tf.zeros([BATCH, UNITS])]
        return tf.while_loop(
            lambda i, _: i < last, lambda i, h: (i + 1, cell(items.read(i), h)), start
        )[1]

    return run


def separate(x, h):
    gates = tf.nn.bias_add(
        x @ weight(WIDTH, 2 * UNITS) + h @ weight(UNITS, 2 * UNITS), weight(2 * UNITS)
    )
    update, candidate = tf.split(gates, 2, 1)
    return tf.sigmoid(update) * tf.tanh(candidate)


def joined(x, h):
    return tf.tanh(tf.concat([x, h], 1) @ weight(WIDTH + UNITS, UNITS) + weight(UNITS))


def before_the_loop(steps):
    return steps[: steps.index("Merge")]


@pytest.mark.parametrize("cell", [separate, joined])
@pytest.mark.parametrize("count", [None, 0, 2])
def test_the_steps_inputs_are_multiplied_at_once(cell, count):
    steps = check(recurrence(cell, count), SEQUENCE, declared=True)
    assert before_the_loop(steps).count(PRODUCT) == 1
    assert steps.count(PRODUCT) == (1 if count == 0 else 2)
    assert {"BiasAdd", "ConcatV2", "Split"}.isdisjoint(steps)


def test_reading_past_the_end_is_still_refused():
    graph, feeds, fetches = build(recurrence(separate, STEPS + 1), [SEQUENCE], declared=True)
    with pytest.raises(TenonError, match=str(STEPS)):
        Session(graph).run(fetches, feeds)


def test_items_that_were_scattered_out_of_order():
    def run(x):
        items = tf.TensorArray(tf.float32, STEPS).scatter(np.arange(STEPS, dtype=np.int32)[::-1], x)
        start = [0, tf.zeros([BATCH, UNITS])]
        return tf.while_loop(
            lambda i, _: i < STEPS, lambda i, h: (i + 1, joined(items.read(i), h)), start
        )[1]

    assert PRODUCT not in before_the_loop(check(run, SEQUENCE, declared=True))


def repeat(count, step):
    return tf.while_loop(
        lambda i, _: i < count, lambda i, h: (i + 1, step(i, h)), [0, tf.ones([BATCH, UNITS])]
    )[1]


def test_what_does_not_change_is_computed_once():
    def run(x):
        def step(i, h):
            keys = tf.tanh(tf.nn.bias_add(x @ weight(WIDTH, UNITS), weight(UNITS)))
            return tf.cond(i > 0, lambda: h * keys, lambda: h - keys)

        return repeat(3, step)

    steps = check(run, SEQUENCE[0], declared=True)
    assert before_the_loop(steps).count(PRODUCT) == steps.count(PRODUCT) == 1
    assert {"BiasAdd", "Tanh"}.isdisjoint(steps)


def test_what_may_fail_stays_in_a_loop_that_never_runs():
    def run(x, count):
        return repeat(count, lambda _, h: tf.reshape(x @ weight(WIDTH + 1, UNITS), h.shape))

    assert PRODUCT not in before_the_loop(check(run, SEQUENCE[0], np.array(0, np.int32)))


def count_thrice(starts, steps, limit):
    def body(*counters):
        *counters, total = counters
        grown = [counter + step for counter, step in zip(counters, steps, strict=True)]
        return [*grown, 2 * total + sum(counters)]

    return tf.while_loop(lambda i, *_: i < limit, body, [*starts, limit])


@pytest.mark.parametrize(
    ("starts", "steps", "distinct"),
    [
        ((2, 2, 2), (3, 3, 3), 1),
        ((2, 1, 2), (3, 3, 3), 2),
        ((2, 2, 2), (3, 3, 4), 2),
        ((2, 3, 2), (3, 2, 2), 3),
    ],
)
@pytest.mark.parametrize("limit", [0, 12])
def test_counters_that_count_alike_become_one(starts, steps, distinct, limit):
    found = check(lambda n: count_thrice(starts, steps, n), np.array(limit, np.int32))
    assert found.count("Merge") == distinct + 1


def test_a_counter_keeps_what_it_waits_for():
    def run(limit):
        def body(i, j):
            with tf.control_dependencies([tf.raw_ops.Assert(condition=i < 3, data=["too far"])]):
                later = j + 1
            return i + 1, later

        return tf.while_loop(lambda i, _: i < limit, body, [0, 0])

    graph, feeds, fetches = build(run, [np.array(5, np.int32)])
    with pytest.raises(TenonError, match="too far"):
        Session(graph).run(fetches, feeds)


@pytest.mark.parametrize("fed", [(), (0,), (1,), (0, 1)])
@pytest.mark.parametrize("limits", [(3, 5), (5, 3), (4, 0)])
def test_two_limits_become_one(limits, fed):
    def run(x, *given):
        own, most = (given[i] if i in fed else limits[i] for i in range(2))
        return tf.while_loop(
            lambda i, _: i < own, lambda i, y: [i + 1, 2 * y], [0, x], maximum_iterations=most
        )

    steps = check(run, sample(3), *(np.array(limit, np.int32) for limit in limits), declared=True)
    assert (steps.count("Less"), steps.count("Merge")) == (1, 2)
