"""Seeded random programs of nested branches, loops, calls and assignments, against TensorFlow."""

import random

import pytest
import tensorflow as tf

from oracle import Case, sample
from oracle.styles import in_style


class Program:
    """Each block takes the vectors that are in scope, and gives a new one."""

    def __init__(self, seed, variable, may_call):
        self.random = random.Random(seed)
        self.variable, self.may_call = variable, may_call

    def block(self, values, depth):
        values = list(values)
        for value in values:
            value.set_shape([3])
        for _ in range(self.random.randint(1, 3)):
            kinds = [self.arithmetic, self.constant]
            if self.variable is not None:
                kinds += [self.read, self.update]
            if depth > 0:
                kinds += [self.branch, self.switch, self.loop, self.loop]
                kinds += [self.call] * self.may_call
            values.append(self.random.choice(kinds)(values, depth - 1))
        return values[-1] + 0.5 * self.random.choice(values) if self.coin() else values[-1]

    def coin(self):
        return self.random.random() < 0.5

    def inner(self, values, depth):
        """A block that is the same however often TensorFlow traces it."""
        program = (self.random.random(), self.variable, self.may_call)
        return lambda *more: Program(*program).block([*values, *more], depth)

    def arithmetic(self, values, _):
        a, b = self.random.choice(values), self.random.choice(values)
        return self.random.choice([tf.add, tf.subtract, tf.maximum])(tf.sin(a), tf.identity(b))

    def constant(self, *_):
        return tf.cos(tf.constant([self.random.random()] * 3, tf.float64))

    def read(self, *_):
        return self.variable.read_value()

    def update(self, values, _):
        self.variable.assign_add(tf.sin(self.random.choice(values)))
        return self.random.choice(values)

    def branch(self, values, depth):
        taken = self.random.choice(values)[0] > 0.4
        return tf.cond(taken, self.inner(values, depth), self.inner(values, depth))

    def switch(self, values, depth):
        index = tf.cast(tf.abs(self.random.choice(values)[1]) * 7, tf.int32) % 3
        return tf.switch_case(index, [self.inner(values, depth) for _ in range(3)])

    def loop(self, values, depth):
        count, step, swaps = self.random.randint(0, 3), self.inner(values, depth), self.coin()

        def body(i, a, b):
            return (i + 1, b, step(a, b)) if swaps else (i + 1, step(b, a), b)

        start = (0, self.random.choice(values), self.random.choice(values))
        return tf.while_loop(lambda i, *_: i < count, body, start)[self.random.randint(1, 2)]

    def call(self, values, depth):
        return tf.function(self.inner(values[:1], depth), autograph=False)(values[-1])


def pure(seed, style):
    def build(x, y):
        return Program(seed, None, may_call=style != "v1").block([x, y], depth=2)

    return in_style(style, build)


def stateful(seed):
    """Inside a function, TensorFlow keeps reads and writes in the order written."""

    def build(x, y):
        variable = tf.compat.v1.get_variable("v", [3], tf.float64, tf.zeros_initializer())

        @tf.function(autograph=False)
        def run():
            variable.assign(y)
            return Program(seed, variable, may_call=True).block([x, y], 2), variable.read_value()

        return run()

    return build


@pytest.mark.parametrize("style", ["v1", "v2", "stateful"])
@pytest.mark.parametrize("seed", range(12))
def test_a_random_program_gives_tensorflows_result(style, seed):
    build = stateful(seed) if style == "stateful" else pure(seed, style)
    Case(build, sample(3, dtype=float, seed=seed), sample(3, dtype=float, seed=seed + 100)).check()
