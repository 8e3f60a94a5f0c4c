"""Sequences of runs on one session, for ops whose state lasts from each run to the next."""

import pytest
import tensorflow as tf

from oracle.arrays import assert_same
from oracle.cases import tensorflow_session
from oracle.coverage import record_compared
from oracle.driver import Session, TenonError


class Fails:
    """A step that TensorFlow refuses. Tenon must too, in words that match the pattern `match`."""

    def __init__(self, step, match):
        self.step, self.match = step, match


def _split(step):
    items = tf.nest.flatten(step)
    targets = [item for item in items if isinstance(item, tf.Operation)]
    return [item for item in items if not isinstance(item, tf.Operation)], targets


def compare_script(build, **options):
    """Runs the steps that `build` returns in order, in both. A step is nested tensors and ops."""
    with tf.Graph().as_default() as graph:
        steps = build()
    session = Session(graph, **options)
    with tensorflow_session(graph) as oracle:
        for number, step in enumerate(steps):
            if isinstance(step, Fails):
                fetches, targets = _split(step.step)
                with pytest.raises(tf.errors.OpError):
                    oracle.run([fetches, targets])
                with pytest.raises(TenonError, match=step.match):
                    session.run(fetches, targets=targets)
                continue
            fetches, targets = _split(step)
            expected = oracle.run([fetches, targets])[0]
            results = session.run(fetches, targets=targets)
            for fetch, got, want in zip(fetches, results, expected, strict=True):
                assert_same(got, want, context=f"step {number}, {fetch.name}")
    record_compared(session)


def script(build):
    """Makes a test of a function that returns steps."""

    def test():
        compare_script(build)

    return test


def unshaped(value):
    """A constant whose shape TensorFlow cannot check until it runs."""
    return tf.compat.v1.placeholder_with_default(value, None)
