"""Summaries for TensorBoard."""

import numpy as np
import pytest
import tensorflow as tf

from oracle import Session, assert_same
from oracle.cases import tensorflow_session
from oracle.coverage import record_compared


def contents(serialized):
    """One tensor has several encodings, so the bytes themselves may differ."""
    [value] = tf.compat.v1.Summary.FromString(serialized).value
    return value.node_name, tf.make_ndarray(value.tensor)


@pytest.mark.parametrize("value", [[[1.0, 2.0]], ["a", "bc"], np.zeros((0, 2), np.int32), [7, 7]])
def test_tensor_summary(value):
    with tf.Graph().as_default() as graph:
        summary = tf.raw_ops.TensorSummary(tensor=value, labels=["unused"], name="watched")
    session = Session(graph)
    name, tensor = contents(session.run([summary])[0].item())
    with tensorflow_session(graph) as oracle:
        expected_name, expected_tensor = contents(oracle.run(summary))
    assert name == expected_name
    assert_same(tensor, expected_tensor)
    record_compared(session)
