import numpy as np
import pytest
import tensorflow as tf

from oracle.arrays import HALVES, assert_same, sample
from oracle.cases import Case, Refused, table, tensorflow_session
from oracle.coverage import record_compared
from oracle.driver import Session
from oracle.gradients import Gradient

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
    Case(
        lambda x, scale, mean: tf.raw_ops.FusedBatchNormGradV3(
            y_backprop=x,
            x=x,
            scale=scale,
            reserve_space_1=mean,
            reserve_space_2=mean,
            reserve_space_3=mean,
        )[:3],
        sample(0, 2, 2, 3),
        sample(3),
        np.full(3, np.nan, np.float32),
    ),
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
    session, feeds = Session(graph_def), {f"{names[0]}:0": X.astype(dtype)}
    with tensorflow_session(graph) as oracle:
        assert_same(session.run(["y:0"], feeds)[0], oracle.run("y:0", feeds))
    record_compared(session)


test_local_response = table(
    Case("LRN", sample(2, 3, 3, 17)),
    [Case("LRN", X, depth_radius=2, bias=2.0, alpha=0.1, beta=beta) for beta in (0.75, 1.0, 0.3)],
    Case("LRN", X, depth_radius=0),
    Case("LRN", sample(1, 9, 9, 40), depth_radius=50, beta=0.6),
    Case("LRN", sample(1, 2, 2, 20) * 1e8, beta=1.1),
    Case("LRN", sample(0, 2, 2, 20)),
    Case("LRN", X.astype(np.float16)),
    Refused("LRN", X[0], match="rank 4"),
)


class Channels:
    """Batch normalisation as arithmetic, since TensorFlow's derivatives overlook the statistics."""

    def __init__(self, x, data_format):
        self.axes = [axis for axis, name in enumerate(data_format) if name != "C"]
        self.shape = [-1 if name == "C" else 1 for name in data_format]
        self.count = np.prod([x.shape[axis] for axis in self.axes])

    def spread(self, vector):
        return tf.reshape(vector, self.shape)

    def mean(self, x):
        return tf.reduce_mean(x, self.axes)

    def inference(self, x, scale, offset, mean, variance):
        factor = scale * tf.math.rsqrt(variance + 0.1)
        return (x - self.spread(mean)) * self.spread(factor) + self.spread(offset), mean, variance

    def training(self, x, scale, offset, old_mean, old_variance):
        mean = self.mean(x)
        variance = self.mean((x - self.spread(mean)) * (x - self.spread(mean)))
        y = self.inference(x, scale, offset, mean, variance)[0]
        unbiased = variance * self.count / (self.count - 1)
        return y, (mean + 3 * old_mean) / 4, (unbiased + 3 * old_variance) / 4


def against_arithmetic(x, channels, layout, mode):
    return Gradient(
        "FusedBatchNormV3",
        x,
        *statistics(channels),
        reference=getattr(Channels(x, layout), mode),
        outputs=3,
        data_format=layout,
        epsilon=0.1,
        exponential_avg_factor=0.25,
        is_training=mode == "training",
    )


def backward(x, scale, offset, version):
    op = getattr(tf.raw_ops, "FusedBatchNorm" + version)
    y = op(x=x, scale=scale, offset=offset, mean=NONE, variance=NONE)[0]
    return [y, *tf.gradients(y, [x, scale, offset], tf.sin(y))]


def in_halves(x, scale, offset):
    y = tf.raw_ops.FusedBatchNormV3(
        x=tf.cast(x, tf.float16), scale=scale, offset=offset, mean=NONE, variance=NONE
    )[0]
    return tf.cast(y, tf.float32)


def global_normalization(x, mean, variance, beta, gamma, scales):
    old = tf.compat.v1.GraphDef(versions={"producer": 8})  # The last version that had the op.
    tf.import_graph_def(old)
    return tf.raw_ops.BatchNormWithGlobalNormalization(
        t=x,
        m=mean,
        v=variance,
        beta=beta,
        gamma=gamma,
        variance_epsilon=0.125,
        scale_after_normalization=scales,
    )


def local_response(x):
    squares = tf.pad(x * x, [(0, 0)] * 3 + [(1, 1)])
    return x / (2 + 0.5 * sum(squares[..., i : i + 5] for i in range(3))) ** 0.75


POSITIVE = [sample(5, dtype=np.float64, low=0.5, high=2, seed=n) for n in range(4)]

test_derivatives = table(
    [
        against_arithmetic(*layout, mode)
        for layout in LAYOUTS[:4]
        for mode in ("inference", "training")
    ],
    # The first order of a gradient op is already the second of the op.
    [Gradient(backward, X, *statistics(5)[:2], version=v, order=1) for v in ("", "V2", "V3")],
    [Gradient(global_normalization, np.float64(X), *POSITIVE, scales=s) for s in (False, True)],
    Gradient(in_halves, X, *statistics(5)[:2], order=1, tolerance=4e-3),  # That of float16.
    Gradient("LRN", X, reference=local_response, depth_radius=1, bias=2.0, alpha=0.5, beta=0.75),
)
