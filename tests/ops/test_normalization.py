import numpy as np
import pytest
import tensorflow as tf

from oracle.arrays import HALVES, assert_same, sample
from oracle.cases import Case, Refused, record_compared, table, tensorflow_session
from oracle.driver import Session

NONE = np.zeros(0, np.float32)


def statistics(channels):
    """A scale, an offset, a mean and a variance."""
    return [*(sample(channels, seed=n) for n in range(3)), sample(channels, low=0.5, high=2)]


def inference(x, scale, offset, mean, variance, version="V3", **attrs):
    """Leaves out the reserved outputs, which TensorFlow does not initialise."""
    op = getattr(tf.raw_ops, "FusedBatchNorm" + version)
    inputs = {"x": x, "scale": scale, "offset": offset, "mean": mean, "variance": variance}
    return op(**inputs, is_training=False, **attrs)[:3]


LAYOUTS = [
    (sample(2, 3, 4, 19), 19, "NHWC"),
    (sample(2, 5, 3, 7), 5, "NCHW"),
    (sample(2, 2, 3, 4, 3), 3, "NDHWC"),
    (sample(2, 3, 2, 4, 3), 3, "NCDHW"),
    (sample(2, 24, 24, 40), 40, "NHWC"),
]
X = sample(2, 3, 4, 5)

test_inference = table(
    [Case(inference, x, *statistics(c), data_format=layout) for x, c, layout in LAYOUTS],
    [Case(inference, X, *statistics(5), version=v, epsilon=0.1) for v in ("", "V2")],
    [Case(inference, X.astype(t), *statistics(5)) for t in HALVES],
    Case(inference, X[:0], *statistics(5)),
    Refused(inference, X, *statistics(4), match="length of scale"),
    Refused(inference, X, *statistics(5)[:2], NONE, NONE, match="length of mean"),
    Refused(inference, X[0], *statistics(5), match="rank 4 or 5"),
)

test_training = table(
    [
        Case(
            "FusedBatchNormV3",
            x + 1,
            *statistics(c),
            data_format=layout,
            exponential_avg_factor=0.25,
        )
        for x, c, layout in LAYOUTS
    ],
    [Case(op, X, *statistics(5)[:2], NONE, NONE) for op in ("FusedBatchNorm", "FusedBatchNormV2")],
    Case("FusedBatchNormV3", X.astype(np.float16), *statistics(5)),
    Case("FusedBatchNormV3", sample(1, 1, 1, 5), *statistics(5)),
)


def gradient_inputs(x, channels):
    scale, _, mean, variance = statistics(channels)
    return [sample(*x.shape, dtype=x.dtype, seed=1), x, scale, mean, variance]


test_gradients = table(
    [
        Case(
            "FusedBatchNormGradV3",
            *gradient_inputs(x, c),
            NONE,
            data_format=layout,
            is_training=True,
        )
        for x, c, layout in LAYOUTS
    ],
    [
        Case(op, *gradient_inputs(X, 5), is_training=is_training)
        for op in ("FusedBatchNormGrad", "FusedBatchNormGradV2")
        for is_training in (False, True)
    ],
    Case("FusedBatchNormGradV2", *gradient_inputs(X.astype(np.float16), 5)),
    Case("FusedBatchNormGrad", *gradient_inputs(X[:0], 5)),
    Case("FusedBatchNormGrad", *gradient_inputs(X[:, :, :0], 3), data_format="NCHW"),
    Refused("FusedBatchNormGrad", *gradient_inputs(X, 4), match="length of scale"),
)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scales", [False, True])
def test_global_normalization(dtype, scales):
    gamma, beta, mean, variance = (values.astype(dtype) for values in statistics(5))
    with tf.Graph().as_default() as inputs:
        names = [tf.constant(x).op.name for x in (X.astype(dtype), mean, variance, beta, gamma)]
    graph_def = inputs.as_graph_def()
    graph_def.versions.producer = 8  # The last version that had the op.
    node = graph_def.node.add(name="y", op="BatchNormWithGlobalNormalization", input=names)
    node.attr["T"].type = tf.as_dtype(dtype).as_datatype_enum
    node.attr["variance_epsilon"].f = 0.125
    node.attr["scale_after_normalization"].b = scales
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    with tensorflow_session(graph) as session:
        assert_same(Session(graph_def).run(["y:0"])[0], session.run("y:0"))
    record_compared(graph)


test_local_response = table(
    Case("LRN", sample(2, 3, 3, 17)),
    [Case("LRN", X, depth_radius=2, bias=2.0, alpha=0.1, beta=beta) for beta in (0.75, 1.0, 0.3)],
    Case("LRN", X, depth_radius=0),
    Case("LRN", X.astype(np.float16)),
    Refused("LRN", X[0], match="rank 4"),
)
