import numpy as np
import pytest
import tensorflow as tf

from oracle import NUMERIC, Case, Gradient, Refused, Session, assert_same, sample, table
from oracle.cases import tensorflow_session
from oracle.coverage import record_compared

EVERY_DTYPE = [*NUMERIC, bool, bytes]

test_constants = table(
    [Case(lambda t=t: tf.constant(sample(2, 3, dtype=t))) for t in EVERY_DTYPE],
    Case(lambda: tf.constant(7.5, shape=[3, 4])),
    Case(lambda: tf.constant(np.zeros((0, 3), np.float32))),
)

test_forwarding = table(
    [Case("Identity", sample(2, 3, dtype=t)) for t in EVERY_DTYPE],
    [Case(op, sample(5)) for op in ["Snapshot", "StopGradient", "PreventGradient"]],
    Case("IdentityN", (sample(2), sample(3, dtype=bytes), sample(dtype=np.int64))),
    Case(lambda x: (x, x, tf.identity(x), tf.no_op()), sample(3)),
)

test_ensure_shape = table(
    Case("EnsureShape", sample(2, 3), shape=[None, 3]),
    Refused("EnsureShape", sample(2, 3), shape=[None, 4], match=r"\[2,3\] and \[\?,4\]"),
    Refused("EnsureShape", sample(0, 3), shape=[0], match=r"\[0,3\] and \[0\]"),
)

test_gradients = table(
    [Gradient(op, sample(2, 3, dtype=float)) for op in ["Identity", "Snapshot", "StopGradient"]],
    Gradient("IdentityN", (sample(2), sample(3, dtype=np.int32), sample())),
    Gradient("PlaceholderWithDefault", sample(3), shape=None),
    Gradient("EnsureShape", sample(2, 3), shape=[None, 3]),
)

test_unfed_placeholders = table(
    Refused("Placeholder", dtype=tf.int32, shape=[None, 2], match=r"fed.*int32\[\?,2\]"),
)


@pytest.mark.parametrize("op", ["Placeholder", "PlaceholderV2"])
def test_fed_placeholders(op):
    graph_def = tf.compat.v1.GraphDef(versions={"producer": 22})
    node = graph_def.node.add(name="x", op=op)
    node.attr["dtype"].type = tf.float32.as_datatype_enum
    node.attr["shape"].shape.dim.add(size=-1)
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    feeds = {"x:0": sample(3)}
    session = Session(graph_def)
    with tensorflow_session(graph) as oracle:
        assert_same(session.run(["x:0"], feeds)[0], oracle.run("x:0", feeds))
    record_compared(session)
