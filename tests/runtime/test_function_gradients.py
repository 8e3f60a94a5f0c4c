"""Derivatives through calls, conditionals and loops, in Tenon and once exported to TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf

from oracle import Session, TenonError, assert_same, doubles
from oracle.coverage import compared_ops
from oracle.styles import in_style

v1 = tf.compat.v1
X, W = doubles(3), doubles(3, 3, seed=1) / 2
DIRECTIONS = [doubles(3, seed=2), doubles(3, 3, seed=3)]


def function(build):
    return tf.function(build, autograph=False)


class Problem:
    """`build(x, w, n)` as a graph, for a fed vector, a variable and a fed number."""

    def __init__(self, build, x_shape=(None,)):
        with tf.Graph().as_default() as self.graph:
            self.x, self.n = v1.placeholder(tf.float64, x_shape), v1.placeholder(tf.int32, [])
            variable = tf.Variable(W)
            self.w = variable.read_value().op.inputs[0]
            self.y = build(self.x, variable, self.n)
            self.loss = tf.reduce_sum(tf.sin(self.y))
            self.one = tf.constant(1.0, tf.float64)
            self.directions = [tf.constant(direction) for direction in DIRECTIONS]
            self.start = v1.global_variables_initializer()
        self.graph_def = self.graph.as_graph_def(add_shapes=True)

    def open(self):
        self.session = Session(self.graph_def)
        self.session.run(targets=[self.start])
        return self.session

    def gradients(self):
        return self.session.differentiate("vjp", [self.loss], [self.x, self.w], [self.one])

    def feeds(self, n):
        return {self.x.name: X, self.n.name: np.int32(n)}

    def in_both(self):
        """Functions that run the differentiated graph in Tenon and in TensorFlow."""
        with tf.Graph().as_default():
            tf.import_graph_def(self.session.graph_def(), name="")
            exported = v1.Session()
        exported.run(self.start.name)
        return [
            lambda fetches, n: self.session.run(fetches, self.feeds(n)),
            lambda fetches, n: exported.run(fetches, self.feeds(n)),
        ]


def taped(build, n):
    """The loss, its gradients, its slope along `DIRECTIONS`, and that slope's gradients."""
    sources = [tf.constant(X), tf.Variable(W)]
    zero = tf.UnconnectedGradients.ZERO
    tf.config.run_functions_eagerly(True)
    try:
        with tf.GradientTape() as outer:
            outer.watch(sources[0])
            with tf.GradientTape() as inner:
                inner.watch(sources[0])
                loss = tf.reduce_sum(tf.sin(build(*sources, tf.constant(n))))
            first = list(map(tf.convert_to_tensor, inner.gradient(loss, sources, None, zero)))
            slope = sum(tf.reduce_sum(g * d) for g, d in zip(first, DIRECTIONS, strict=True))
        second = map(tf.convert_to_tensor, outer.gradient(slope, sources, None, zero))
    finally:
        tf.config.run_functions_eagerly(False)
    return [value.numpy() for value in (loss, *first, slope, *second)]


def layer(x, w):
    return tf.tanh(tf.linalg.matvec(w, x))


def repeat(n, step, *first, **options):
    body = lambda i, *state: (i + 1, *tf.nest.flatten(step(i, *state)))  # noqa: E731
    return tf.while_loop(lambda i, *_: i < n, body, (0, *first), **options)[1:]


def nested_calls(x, w, n):
    inner = function(lambda a: (layer(a, w), a, tf.size(a)))
    return function(lambda a: inner(inner(a)[0] * a)[0] + inner(a)[1])(x) * function(tf.exp)(x)


def conditional(x, w, n):
    return tf.cond(n > 0, lambda: layer(x, w) * x, lambda: tf.exp(x[:2]))


def cases(x, w, n):
    branches = [lambda: x, lambda: tf.gather(w, 1) * tf.cos(x), lambda: tf.ones([2], x.dtype)]
    return tf.switch_case(n, branches)


def without_state(x, w, n):
    y = repeat(n, lambda i, a: tf.cond(i > 0, lambda: tf.sin(a) * x, lambda: a * a), x)[0]
    y = tf.switch_case(n, [lambda: y * x, lambda: tf.cos(y)])
    return tf.cond(n > 1, lambda: y * y, lambda: x + y)


def recurrence(x, w, n):
    return repeat(n, lambda i, h: layer(h, w) * x, x)[0]


def variables_that_feed_each_other(x, w, n):
    """`c` is reached from x only after two steps, and `d` forgets its past."""
    zeros = tf.zeros_like(x)
    step = lambda i, a, b, c, d: (a * 0.5, tf.sin(a), c + b * d, tf.exp(x))  # noqa: E731
    return repeat(n, step, x, zeros, zeros, zeros)[2]


def growing(x, w, n):
    step = lambda i, a: tf.concat([tf.sin(a), a[-1:] * x], 0)  # noqa: E731
    shapes = (tf.TensorShape([]), tf.TensorShape([None]))
    return repeat(n, step, x, shape_invariants=shapes)[0]


def loops_in_branches_in_loops(x, w, n):
    def step(i, h):
        return tf.cond(i > 0, lambda: recurrence(h, w, i), lambda: function(layer)(h, w))

    return repeat(n, step, x)[0]


def scan_and_map(x, w, n):
    rows = tf.scan(lambda h, row: layer(h * row, w), w * x, initializer=x)
    return tf.map_fn(lambda row: tf.sin(row) * x, rows)


def a_gradient_by_tensorflow(x, w, n):
    """Its conditional hands intermediates on in optionals, and its loop in lists."""
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.cond(n > 0, lambda: tf.sin(x) * x, lambda: tf.exp(x))
        y = repeat(n, lambda i, a: tf.sin(a) * x, y)[0]
    return tape.gradient(y, x)


def uses_of_functions(graph_def):
    functions = graph_def.library.function
    nodes = [*graph_def.node, *(node for f in functions for node in f.node_def)]
    return {n.op for n in nodes if n.op.endswith(("Call", "If", "Case", "While"))}


@pytest.mark.parametrize(
    ("build", "style", "numbers"),
    [
        (nested_calls, "v2", [0]),
        (conditional, "v2", [0, 1]),
        (cases, "function", [0, 1, 2]),
        (without_state, "v2", [0, 3]),
        (recurrence, "v2", [0, 1, 4]),
        (variables_that_feed_each_other, "v2", [0, 3]),
        (growing, "function", [0, 3]),
        (loops_in_branches_in_loops, "function", [0, 3]),
        (scan_and_map, "function", [0]),
        (a_gradient_by_tensorflow, "function", [0, 2]),
    ],
)
def test_both_modes_and_the_second_order(build, style, numbers):
    problem = Problem(in_style(style, build))
    compared_ops.update(f"gradient of {op}" for op in uses_of_functions(problem.graph_def))
    session, xs = problem.open(), [problem.x, problem.w]
    first = problem.gradients()
    slope = session.differentiate("jvp", [problem.loss], xs, problem.directions)
    second = session.differentiate("vjp", first, xs, problem.directions)
    runners = problem.in_both()
    for n in numbers:
        expected = taped(build, n)
        for run in runners:
            found = run([problem.loss.name, *first, *slope, *second], n)
            for position, (got, want) in enumerate(zip(found, expected, strict=True)):
                assert_same(np.asarray(got), np.asarray(want), 1e-9, f"n={n}, result {position}")


PLACES = {
    "call": (lambda step, x, n: function(step)(x), 1),
    "branch": (lambda step, x, n: tf.cond(n > 0, lambda: step(x), lambda: x), 1),
    "loop": (lambda step, x, n: repeat(n, lambda i, a: step(a), x)[0], 3),
}


@pytest.mark.parametrize("place", PLACES)
def test_draws_and_effects_happen_once(place):
    around, steps = PLACES[place]
    made = {}

    def build(x, w, n):
        count = tf.Variable(0.0, dtype=x.dtype)

        def step(a):
            return a * count.assign_add(1) * tf.random.uniform([3], 1, 2, x.dtype)

        y = function(lambda: around(step, x, n))()
        made.update(count=count.read_value(), ones=tf.ones_like(x))
        return y

    problem = Problem(build)
    (gradient,) = problem.open().differentiate("vjp", [problem.y], [problem.x], [made["ones"]])
    for run in problem.in_both():
        for runs in (1, 2):
            y, slope = run([problem.y.name, gradient], 3)
            assert_same(slope * X, y, 1e-12)
            assert run([made["count"].name], 3) == [runs * steps]


def test_a_variable_that_a_loop_changes_counts_as_it_was_at_each_step():
    def build(x, w, n):
        def step(i, h):
            y = layer(h, w)
            with tf.control_dependencies([y]):
                w.assign(w * 0.5)
            return y

        return repeat(n, step, x)[0]

    problem = Problem(in_style("function", build))
    problem.open()
    gradients = problem.gradients()
    for run in problem.in_both():
        for got, want in zip(run(gradients, 3), taped(build, 3)[1:3], strict=True):
            assert_same(got, want, 1e-9)


def nodes_of(graph_def, prefix):
    functions = [f for f in graph_def.library.function if f.signature.name.startswith(prefix)]
    return [node for f in functions for node in f.node_def]


def test_a_loop_collects_neither_invariants_nor_variables_and_nothing_twice():
    def build(x, w, n):
        return repeat(n, lambda i, h: tf.tanh(tf.linalg.matvec(w * 2, h) * tf.exp(x)), x)[0]

    problem = Problem(build, x_shape=[3])
    session = problem.open()
    widths = []
    for _ in range(2):
        problem.gradients()
        loop = next(node for node in session.graph_def().node if node.name == "while")
        widths.append(len(loop.input))
    assert widths[0] == widths[1]
    # The state, the product and the result.
    assert list(loop.attr["T"].list.type).count(tf.variant.as_datatype_enum) == 3


def test_a_function_gets_one_linked_pair_at_the_first_gradient():
    shared = function(layer)
    problem = Problem(lambda x, w, n: shared(x, w) * shared(x * 2, w), x_shape=[3])
    session = problem.open()
    assert not nodes_of(session.graph_def(), "__forward_")
    for _ in range(2):
        problem.gradients()
    graph_def = session.graph_def()
    functions = {f.signature.name: f for f in graph_def.library.function}
    (forward,) = (name for name in functions if name.startswith("__forward_layer_"))
    backward = functions[forward].attr["backward_function_name"].s.decode()
    assert functions[backward].attr["forward_function_name"].s.decode() == forward
    called = [node.attr["f"].func.name for node in graph_def.node if "f" in node.attr]
    assert called == [forward] * 2 + [backward] * 4


def test_what_was_widened_costs_nothing_where_no_gradient_is_fetched():
    problem = Problem(in_style("function", loops_in_branches_in_loops))
    session = problem.open()
    (before,) = session.run([problem.y], problem.feeds(3))
    steps = sorted(session.steps)
    problem.gradients()
    assert_same(session.run([problem.y], problem.feeds(3))[0], before, 0)
    session.reopen()
    session.run(targets=[problem.start])
    assert_same(session.run([problem.y], problem.feeds(3))[0], before, 0)
    assert sorted(session.steps) == steps


def no_gradient(x):
    return tf.raw_ops.IgammaGradA(a=tf.abs(x), x=tf.ones_like(x))


def test_an_op_without_a_gradient_does_no_harm_off_the_way():
    def build(x, w, n):
        def step(i, a, unused, fixed):
            return a * no_gradient(fixed), no_gradient(a), fixed + 1

        a, _, fixed = function(lambda: repeat(n, step, x, x, tf.constant(2.0, x.dtype)))()
        return a * no_gradient(fixed)

    problem = Problem(build)
    found = problem.open().run(problem.gradients(), problem.feeds(2))
    assert_same(found[0], taped(build, 2)[1], 1e-9)


def test_an_op_without_a_gradient_on_the_way_is_named():
    problem = Problem(lambda x, w, n: repeat(n, lambda i, a: no_gradient(a), x)[0])
    problem.open()
    with pytest.raises(TenonError, match=r"'while' .*\(IgammaGradA\): the op has no gradient"):
        problem.gradients()


def chain(length, op, is_closed=False):
    """A problem whose function `f0` reaches `f1` by `op`, and so on. The last is Sin, or `f0`."""
    problem = Problem(lambda x, w, n: function(tf.sin)(x))
    for i in range(length):
        made = problem.graph_def.library.function.add()
        made.signature.name = f"f{i}"
        made.signature.input_arg.add(name="x", type="DT_DOUBLE")
        made.signature.output_arg.add(name="y", type="DT_DOUBLE")
        if i + 1 == length and not is_closed:
            made.node_def.add(name="n", op="Sin", input=["x"]).attr["T"].type = "DT_DOUBLE"
            made.ret["y"] = "n:y:0"
            continue
        node = made.node_def.add(name="n", op=op, input=["x", "x"] if op == "If" else ["x"])
        for name in ("Tin", "Tout"):
            node.attr[name].list.type.append("DT_DOUBLE")
        node.attr["then_branch" if op == "If" else "f"].func.name = f"f{(i + 1) % length}"
        if op == "If":  # With the next function on both sides, the size would be refused first.
            node.attr["else_branch"].func.name = f"f{length - 1}"
        made.ret["y"] = "n:output:0"
    next(node for node in problem.graph_def.node if "f" in node.attr).attr["f"].func.name = "f0"
    problem.open()
    return problem


def test_calls_may_nest_deeply():
    problem = chain(1000, "PartitionedCall")
    found = problem.session.run(problem.gradients(), problem.feeds(0))
    assert_same(found[0], np.cos(np.sin(X)) * np.cos(X), 1e-12)


@pytest.mark.parametrize(
    ("length", "op", "is_closed", "reason"),
    [
        (2, "PartitionedCall", True, "recurses"),
        (1, "If", True, "recurses"),
        (1000, "If", False, "nested too deeply: the limit is nesting=100"),
    ],
)
def test_endless_nesting_is_refused(length, op, is_closed, reason):
    with pytest.raises(TenonError, match=reason):
        chain(length, op, is_closed).gradients()
