"""Tensor arrays and stacks, and whole loops with their gradients in both of TensorFlow's styles."""

import functools
from unittest import mock

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import control_flow_util

from oracle.arrays import sample
from oracle.cases import Case, Refused, table
from oracle.scripts import Fails, script

raw = tf.raw_ops


def in_style(version, build):
    """Version 1 makes tensor arrays and stacks. Version 2 makes lists and optionals."""

    @functools.wraps(build)
    def styled(*inputs):
        with mock.patch.object(control_flow_util, "ENABLE_CONTROL_FLOW_V2", version == 2):
            return build(*inputs)

    styled.__name__ = f"v{version}_{build.__name__.strip('<>')}"
    return styled


def with_gradients(build):
    @functools.wraps(build)
    def differentiated(*inputs):
        y = build(*inputs)
        return y, [tf.convert_to_tensor(g) for g in tf.gradients(y * y, inputs)]

    return differentiated


def new_array(size=3, **options):
    return tf.TensorArray(tf.float32, size, **options)


def mapped(x, w):
    return tf.map_fn(lambda row: tf.tanh(row * w), x)


def scanned(x, w):
    return tf.scan(lambda state, row: tf.tanh(state * w + row), x, tf.zeros_like(w))


def nested(x, w):
    return tf.map_fn(lambda row: tf.foldl(lambda total, item: total * item + w, row, w), x)


def branching(x, w):
    return tf.map_fn(lambda row: tf.cond(row[0] > 0, lambda: row * w * row, lambda: tf.exp(w)), x)


def growing(x, w):
    def body(i, items):
        return i + 1, items.write(i, x[: i + 1] * w)

    items = new_array(0, dynamic_size=True, infer_shape=False)
    return tf.while_loop(lambda i, _: i < 3, body, (0, items))[1].concat()


def read_twice(x, w):
    items = new_array(4, clear_after_read=False).unstack(x)
    return items.read(1) * items.read(1) + items.gather([3, 1]) * w


def split_up(x, w):
    items = new_array(infer_shape=False).split(x, [1, 0, 3])
    return items.read(2) * w


def scattered(x, w):
    return new_array(5).scatter([4, 0, 2, 1], x).write(3, w).stack()


test_loops = table(
    [
        Case(in_style(version, with_gradients(build)), sample(4, 3), sample(3))
        for version in (1, 2)
        for build in (mapped, scanned, nested, branching, growing, read_twice, split_up, scattered)
    ]
)

v1 = functools.partial(in_style, 1)


def sizes(x):
    items = tf.TensorArray(x.dtype, 0, dynamic_size=True, element_shape=[2]).unstack(x)
    return items.size(), items.stack()


def read_again(x):
    items = new_array().unstack(x)
    with tf.control_dependencies([items.read(0)]):
        return items.read(0)


def read_closed(x):
    items = new_array().unstack(x)
    with tf.control_dependencies([items.flow]), tf.control_dependencies([items.close()]):
        return items.read(0)


def closed_after_use(x):
    items = new_array().unstack(x)
    item = items.read(1)
    with tf.control_dependencies([item]):
        return item, items.close()


test_arrays = table(
    [Case(v1(sizes), sample(count, 2, dtype=t)) for count in (0, 3) for t in (np.int64, bytes)],
    Case(v1(lambda x: new_array().write(1, x).stack()), sample(2)),
    Case(v1(lambda i: new_array(element_shape=[2]).read(i)), 1),
    Case(v1(closed_after_use), sample(3)),
    Refused(v1(read_again), sample(3), match="clear_after_read"),
    Refused(v1(read_closed), sample(3), match="closed"),
    Refused(v1(lambda x: new_array().write(0, x).write(0, x).flow), 1.0, match="written already"),
    [Refused(v1(lambda i: new_array().write(i, 1.0).flow), i, match="outside") for i in (3, -1)],
    Refused(v1(lambda i: new_array().read(i)), 0, match="element shape"),
    Refused(v1(lambda n: new_array(n).flow), -1, match="cannot have -1"),
    Refused(
        v1(lambda a, b: new_array().write(0, a).write(1, b).flow),
        sample(2),
        sample(3),
        match="does not fit",
    ),
    Refused(v1(lambda x: new_array().split(x, [1, 1]).flow), sample(2), match="2 lengths"),
)


def in_order(*makers):
    made = []
    for make in makers:
        with tf.control_dependencies(made[-1:]):
            made.append(make())
    return made


@script
def test_stacks():
    stack = raw.StackV2(max_size=2, elem_type=tf.float32)
    one, two = (functools.partial(raw.StackPushV2, handle=stack, elem=sample(n)) for n in (1, 2))
    pop = functools.partial(raw.StackPopV2, handle=stack, elem_type=tf.float32)
    close = functools.partial(raw.StackCloseV2, handle=stack)
    return [
        in_order(one, two, pop, pop, two, close),
        Fails(in_order(one, pop, pop), "empty stack"),
        Fails(in_order(one, two, one), "full"),
        Fails(in_order(close, one), "closed"),
    ]
