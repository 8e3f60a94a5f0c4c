"""Cases that check derivatives. They go in the same tables as other cases."""

import numpy as np
import tensorflow as tf

from oracle.arrays import array, assert_same, sample
from oracle.cases import Case, apply_op, tensorflow_session
from oracle.coverage import record_differentiated
from oracle.driver import Session

# What a graph may know of its inputs' shapes.
VIEWS = {
    "shapes": list,
    "all but the batch": lambda shape: [None, *shape[1:]] if shape else [],
    "ranks": lambda shape: [None] * len(shape),
    "nothing": lambda _: None,
}
# A derivative takes a few more roundings than its op. Finite differences are good to about 1e-8.
TOLERANCES = {"float32": 1e-4, "float64": 1e-9, "differences": 1e-6}
STEP = 1e-6


def doubles(*shape, **options):
    """A `sample` in float64."""
    return sample(*shape, dtype=np.float64, **options)


def _fed(value, feeds, view):
    tensor = tf.compat.v1.placeholder(value.dtype, view(value.shape))
    feeds[tensor.name] = value
    return tensor


def _dot(left, right):
    return sum(np.vdot(np.float64(a), np.float64(b)) for a, b in zip(left, right, strict=True))


def _tensorflow_vjp(ys, xs, seeds):
    found = tf.gradients(ys, xs, seeds)
    return [
        tf.zeros_like(x) if gradient is None else tf.convert_to_tensor(gradient)
        for x, gradient in zip(xs, found, strict=True)
    ]


class _Problem:
    """An op's graph, with fed inputs `xs` and with a seed for each of `xs` and `ys`."""

    def __init__(self, case, op, attrs):
        self.graph, self.feeds, self.xs = tf.Graph(), {}, []
        with self.graph.as_default():
            tensors = [
                self._input(value, case.wrt is None or position in case.wrt)
                for position, value in enumerate(case.inputs)
            ]
            for position in case.hidden:
                tensor = tensors[position]
                tensors[position] = tf.compat.v1.placeholder_with_default(tensor, tensor.shape)
            made = apply_op(op, tensors, attrs)
            self.ys = [y for y in tf.nest.flatten(made) if y.dtype.is_floating][: case.outputs]

    def add_seeds(self, results):
        with self.graph.as_default():
            self.cotangents = self._seeds(results, 1)
            self.tangents = self._seeds([self.feeds[x.name] for x in self.xs], 20)

    def _input(self, value, varies):
        if isinstance(value, tuple):
            return [self._input(item, varies) for item in value]
        value = array(value)
        if not varies or value.dtype.kind != "f":
            return tf.constant(value)
        self.xs.append(_fed(value, self.feeds, list))
        return self.xs[-1]

    def _seeds(self, values, first_seed):
        return [
            _fed(sample(*value.shape, dtype=value.dtype, seed=first_seed + i), self.feeds, list)
            for i, value in enumerate(values)
        ]

    def run(self, fetches, feeds=None):
        with tensorflow_session(self.graph) as session:
            return session.run(fetches, feeds or self.feeds)

    def values(self, tensors):
        return [self.feeds[tensor.name] for tensor in tensors]

    def moved(self, step):
        """The feeds, with the inputs moved along their tangents."""
        pairs = zip(self.xs, self.values(self.tangents), strict=True)
        return self.feeds | {x.name: self.feeds[x.name] + step * tangent for x, tangent in pairs}

    def seen_with(self, view):
        graph_def = self.graph.as_graph_def()
        for node in graph_def.node:
            if (value := self.feeds.get(f"{node.name}:0")) is not None:
                node.attr["shape"].shape.CopyFrom(tf.TensorShape(view(value.shape)).as_proto())
        return graph_def


def _slope(evaluate, problem):
    ahead, behind = evaluate(problem.moved(STEP)), evaluate(problem.moved(-STEP))
    return [(a - b) / (2 * STEP) for a, b in zip(ahead, behind, strict=True)]


class Gradient(Case):
    """Checks the derivatives of an op, or of a function that builds a graph.

    The floating-point inputs (or those at the positions `wrt`) vary, and the rest are constants,
    whose values the graph does not know if their positions are `hidden`.
    `outputs` limits how many of the floating-point outputs count. With each of `VIEWS` (or the
    `views` named):

    - reverse mode must match TensorFlow's;
    - forward mode must agree with reverse mode;
    - the second order must match TensorFlow's.

    Where TensorFlow has no such derivative, central differences take its place, for which the
    inputs must be float64. `use_differences` asks for them where TensorFlow's is wrong, and
    `order=1` leaves out the second order. Each needs a reason beside it.
    """

    def __init__(
        self,
        op,
        *inputs,
        wrt=None,
        hidden=(),
        outputs=None,
        views=tuple(VIEWS),
        use_differences=False,
        order=2,
        **options,
    ):
        super().__init__(op, *inputs, **options)
        self.wrt, self.hidden, self.outputs, self.views = wrt, hidden, outputs, views
        self.use_differences, self.order = use_differences, order

    def check(self):
        problem = _Problem(self, self.op, self.attrs)
        oracle = _Problem(self, self.reference, {}) if self.reference else problem
        problem.add_seeds(oracle.run(oracle.ys))
        if self.reference:
            oracle.add_seeds(oracle.run(oracle.ys))
        graph_defs = {view: problem.seen_with(VIEWS[view]) for view in self.views}
        record_differentiated(problem.ys, problem.xs)
        expected = self._tensorflow_orders(oracle)
        for view, graph_def in graph_defs.items():
            self._check_view(Session(graph_def), problem, oracle, expected, f"knowing {view}")

    def _tensorflow_orders(self, problem):
        """The first and second derivatives, for as far as TensorFlow has them."""
        orders, ys, seeds = [], problem.ys, problem.cotangents
        with problem.graph.as_default():
            while len(orders) < self.order and not self.use_differences:
                try:
                    ys = _tensorflow_vjp(ys, problem.xs, seeds)
                except (LookupError, NotImplementedError):
                    break
                orders.append(problem.run(ys))
                seeds = problem.tangents
        return orders

    def _check_view(self, session, problem, oracle, expected, context):
        first = session.differentiate("vjp", problem.ys, problem.xs, problem.cotangents)
        forward = session.differentiate("jvp", problem.ys, problem.xs, problem.tangents)
        gradients = session.run(first, problem.feeds)
        slopes = session.run(forward, problem.feeds)

        if expected:
            self._compare(gradients, expected[0], f"reverse mode, {context}")
        else:
            wanted = _slope(lambda feeds: oracle.run(oracle.ys, feeds), oracle)
            self._compare(slopes, wanted, f"forward mode, {context}", by_differences=True)
        tangents, cotangents = problem.values(problem.tangents), problem.values(problem.cotangents)
        assert [x.shape for x in gradients] == [x.shape for x in tangents], context
        assert [y.shape for y in slopes] == [y.shape for y in cotangents], context
        scale = _dot(map(np.abs, gradients), map(np.abs, tangents))
        gap = abs(_dot(gradients, tangents) - _dot(slopes, cotangents))
        assert gap <= self._tolerance(gradients[0]) * scale, f"the modes disagree, {context}"

        if self.order == 2:
            second = session.differentiate("vjp", first, problem.xs, problem.tangents)
            by_differences = len(expected) < 2
            curvatures = session.run(second, problem.feeds)
            if by_differences:
                expected = [None, _slope(lambda feeds: session.run(first, feeds), problem)]
            self._compare(curvatures, expected[1], f"second order, {context}", by_differences)

    def _tolerance(self, value):
        return self.tolerance or TOLERANCES[value.dtype.name]

    def _compare(self, results, expected, context, by_differences=False):
        for position, (got, want) in enumerate(zip(results, expected, strict=True)):
            where = f"{context}, result {position}"
            if not by_differences:
                assert_same(got, want, self._tolerance(got), where)
            elif got.dtype == np.float64:
                limit = TOLERANCES["differences"]
                np.testing.assert_allclose(got, want, limit, limit, err_msg=where)
            else:
                raise AssertionError(f"{where}: finite differences need float64")
