"""Tables of cases that both TensorFlow and Tenon run.

test_products = table(
    Case("MatMul", sample(3, 5), sample(7, 5), transpose_b=True),
    [Case("MatMul", sample(2, 2, dtype=t), sample(2, 2, dtype=t)) for t in FLOATING],
    Case(lambda a, b: tf.nn.relu(a @ b), sample(3, 5), sample(5, 7)),
    Refused("MatMul", sample(3, 5), sample(4, 7), match="inner dimensions"),
)
"""

import functools
import inspect

import pytest
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from oracle.arrays import array, assert_same
from oracle.coverage import record_compared
from oracle.driver import Session, TenonError, simd_targets


@functools.cache
def _config():
    config = tf.compat.v1.ConfigProto(
        intra_op_parallelism_threads=1, inter_op_parallelism_threads=1
    )
    config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return config


def tensorflow_session(graph):
    """A session that runs each op as it stands, with no rewriting."""
    return tf.compat.v1.Session(graph=graph, config=_config())


def apply_op(op, inputs, attrs):
    """Applies the raw op of that name, or a function that builds a graph."""
    if callable(op):
        return op(*inputs, **attrs)
    # Python renames some inputs, such as Split's `split_dim`, but keeps them first and in order.
    function = getattr(tf.raw_ops, op)
    names = list(inspect.signature(function).parameters)[: len(op_def_registry.get(op).input_arg)]
    return function(**dict(zip(names, inputs, strict=True)), **attrs)


class _Built:
    """A graph whose inputs may each be fed, or be left to act as constants."""

    def __init__(self, op, inputs, attrs, show_ranks=True):
        self.graph = tf.Graph()
        self.show_ranks = show_ranks
        self.feeds = {}
        with self.graph.as_default():
            tensors = [self._input(value) for value in inputs]
            made = apply_op(op, tensors, attrs)
        made = [item for item in tf.nest.flatten(made, expand_composites=True) if item is not None]
        self.fetches = [item.name for item in made if not isinstance(item, tf.Operation)]
        self.targets = [item.name for item in made if isinstance(item, tf.Operation)]

    def _input(self, value):
        if isinstance(value, tuple):
            return [self._input(item) for item in value]
        value = array(value)
        constant = tf.constant(value, tf.as_dtype(value.dtype))
        shape = [None] * value.ndim if self.show_ranks else None
        tensor = tf.compat.v1.placeholder_with_default(constant, shape)
        self.feeds[tensor.name] = value
        return tensor

    def run_in_tensorflow(self, times):
        with tensorflow_session(self.graph) as session:
            return [session.run([self.fetches, self.targets], self.feeds)[0] for _ in range(times)]


class Case:
    """One op, or a function that builds a graph, with its inputs and attributes.

    An input is an array or a Python value; a tuple is a list of tensors. Tenon runs it with the
    inputs fed and with them constant, on each SIMD target, and with buffer reuse and fusion on and
    off. Each session runs twice, so state must advance as TensorFlow's does. Shapes inferred from
    full, partial and no knowledge of the inputs must agree with the result.

    `reference` is a function for TensorFlow to run in place of `op`, where its CPU has no kernel.
    `tolerance` replaces the dtype's own, and needs a reason beside it. `allow_files` lets the graph
    touch the disk.
    """

    RUNS = 2

    def __init__(self, op, *inputs, reference=None, tolerance=None, allow_files=False, **attrs):
        self.op, self.inputs, self.attrs = op, inputs, attrs
        self.reference, self.tolerance, self.allow_files = reference, tolerance, allow_files

    def __str__(self):
        def brief(value):
            if isinstance(value, tuple):
                return f"{len(value)}x{brief(value[0])}" if value else "none"
            return f"{array(value).dtype}{list(array(value).shape)}"

        name = self.op if isinstance(self.op, str) else self.op.__name__.strip("<>")
        attrs = [f"{key}={getattr(value, 'name', value)}" for key, value in self.attrs.items()]
        return "-".join([name, *map(brief, self.inputs), *attrs]).replace(" ", "")[:150]

    def check(self):
        built = _Built(self.op, self.inputs, self.attrs)
        oracle = _Built(self.reference, self.inputs, {}) if self.reference else built
        expected = oracle.run_in_tensorflow(self.RUNS)
        session = Session(built.graph)
        for feeds, options in self._variants(built.feeds):
            session.reopen(allow_files=self.allow_files, **options)
            for wanted in expected:
                results = session.run(built.fetches, feeds, built.targets)
                for name, got, want in zip(built.fetches, results, wanted, strict=True):
                    assert_same(got, want, self.tolerance, f"{name}, fed {list(feeds)}, {options}")
        self._check_inference(session, built, expected[0])
        record_compared(session)

    @staticmethod
    def _variants(feeds):
        first = dict(list(feeds.items())[:1])
        yield feeds, {}
        yield feeds, {"reuse_buffers": False, "fuse": False, "threads": 1}
        yield {}, {}
        for target in simd_targets():
            yield first, {"simd": target}

    @staticmethod
    def _check_inference(session, built, results):
        known = {name: list(value.shape) for name, value in built.feeds.items()}
        views = [
            {},
            known,
            {name: [-1, *shape[1:]] if shape else [] for name, shape in known.items()},
            {name: [-1] * len(shape) for name, shape in known.items()},
            dict.fromkeys(known),
            dict.fromkeys(list(known)[:1]),
        ]
        for shapes in views:
            for shape, result in zip(session.infer(built.fetches, shapes), results, strict=True):
                sizes = shape and [None if size < 0 else size for size in shape]
                actual = array(result).shape
                assert tf.TensorShape(sizes).is_compatible_with(actual), (
                    f"inferred {shape} from {shapes}, but the result is {actual}"
                )


class Refused(Case):
    """A case that TensorFlow refuses. Tenon must too, in words that match the pattern `match`."""

    def __init__(self, op, *inputs, match, **attrs):
        super().__init__(op, *inputs, **attrs)
        self.match = match

    def check(self):
        built = _Built(self.op, self.inputs, self.attrs, show_ranks=False)
        with pytest.raises(tf.errors.OpError):
            built.run_in_tensorflow(1)
        session = Session(built.graph, allow_files=self.allow_files)
        for feeds in (built.feeds, {}):
            with pytest.raises(TenonError, match=self.match):
                session.run(built.fetches, feeds, built.targets)


def table(*cases):
    """A test with one item for each case. Cases may come in nested lists."""

    @pytest.mark.parametrize("case", tf.nest.flatten(list(cases)), ids=str)
    def test(case):
        case.check()

    return test
