"""The parts of neural networks.

Data is laid out as [batch, spatial axes..., channels], with one, two or three spatial axes.
Strides and dilations are a number for each spatial axis, or one for all.
"""

from collections.abc import Sequence

from numpy.typing import DTypeLike

from tenon._indexing import known_rank
from tenon._initializers import (
    Initializer,
    constant_initializer,
    glorot_normal,
    glorot_uniform,
    he_normal,
    he_uniform,
    lecun_normal,
    normal_initializer,
    orthogonal,
    uniform_initializer,
)
from tenon._layers import (
    Cell,
    attend,
    attention,
    attention_weights,
    batch_norm,
    causal_mask,
    conv_lstm_cell,
    dense,
    depthwise_conv,
    embedding,
    group_norm,
    grouped_conv,
    gru_cell,
    layer_norm,
    lstm_cell,
    padding_number,
    recurrent,
    rms_norm,
    simple_rnn_cell,
)
from tenon._layers import Padding as _Padding
from tenon._layers import Steps as _Steps
from tenon._losses import (
    absolute_error,
    binary_cross_entropy,
    cosine_similarity,
    hinge_loss,
    huber_loss,
    kl_divergence,
    squared_error,
)
from tenon._math import unary, where
from tenon._modules import (
    GRU,
    LSTM,
    BatchNorm,
    Conv,
    Dense,
    Embedding,
    LayerNorm,
    Module,
    MultiHeadAttention,
    parameter,
    parameters,
)
from tenon._value import (
    Operand,
    Value,
    as_ints,
    build,
    on_value,
    separate_values,
    value_and,
    values,
)

__all__ = [
    "GRU", "LSTM", "BatchNorm", "Cell", "Conv", "Dense", "Embedding", "Initializer", "LayerNorm",
    "Module", "MultiHeadAttention", "absolute_error", "attend", "attention", "attention_weights",
    "avg_pool", "batch_norm", "binary_cross_entropy", "causal_mask", "constant_initializer", "conv",
    "conv_lstm_cell", "conv_transpose", "cosine_similarity", "cross_entropy", "dense",
    "depthwise_conv", "dropout", "elu", "embedding", "gelu", "glorot_normal", "glorot_uniform",
    "group_norm", "grouped_conv", "gru_cell", "he_normal", "he_uniform", "hinge_loss", "huber_loss",
    "kl_divergence", "layer_norm", "leaky_relu", "lecun_normal", "log_softmax", "lstm_cell",
    "max_pool", "normal_initializer", "one_hot", "orthogonal", "parameter", "parameters",
    "recurrent", "relu", "relu6", "rms_norm", "selu", "sigmoid", "silu", "simple_rnn_cell",
    "softmax", "softplus", "squared_error", "uniform_initializer", "upsample",
]  # fmt: skip

relu = unary("relu", "`maximum(x, 0)`.")
relu6 = unary("relu6", "`relu`, capped at 6.")
elu = unary("elu", "`x` where it is positive, and `exp(x) - 1` elsewhere.")
selu = unary("selu", "The scaled `elu` of self-normalising networks.")
sigmoid = unary("sigmoid", "`1 / (1 + exp(-x))`.")
gelu = unary("gelu", "The Gaussian error linear unit, in its exact form.")
silu = unary("silu", "`x * sigmoid(x)`, also known as swish.")
softplus = unary("softplus", "`log(1 + exp(x))`.")


def leaky_relu(x: Operand, /, *, negative_slope: float | Value = 0.2) -> Value:
    """`x` where it is positive, and `negative_slope * x` elsewhere."""
    if isinstance(negative_slope, Value):  # The op's slope is an attribute, which has no gradient.
        data, slope = values(x, negative_slope)
        return where(data > 0, data, data * slope)
    return on_value("leaky_relu", x, negative_slope)


def softmax(logits: Operand, /, *, axis: int = -1) -> Value:
    """`exp(logits)`, scaled to sum to 1 along the axis."""
    return on_value("softmax", logits, axis)


def log_softmax(logits: Operand, /, *, axis: int = -1) -> Value:
    """`log(softmax(logits))`, which stays finite where a probability rounds to 0."""
    return on_value("log_softmax", logits, axis)


def one_hot(indices: Operand, /, num_classes: int, *, dtype: DTypeLike = "float32") -> Value:
    """Adds a last axis of that length. An integer outside it gives all zeros."""
    return on_value("one_hot", indices, num_classes, dtype)


def cross_entropy(logits: Operand, labels: Operand) -> Value:
    """The loss of each example, whose classes are the last axis of `logits`.

    Integer labels are class numbers. Floating-point ones are probabilities that sum to 1.
    """
    return build("cross_entropy", *separate_values([logits, labels]))


def dropout(x: Operand, /, rate: Operand, *, seed: int | None = None) -> Value:
    """Zeroes each element with probability `rate`, and scales the others to keep the mean."""
    return build("dropout", *value_and(x, rate), seed)


def conv(
    x: Operand,
    filter: Operand,
    *,
    strides: _Steps = 1,
    padding: _Padding = "valid",
    dilations: _Steps = 1,
) -> Value:
    """Convolution by an unflipped filter of [spatial axes..., in channels, out channels]."""
    options = as_ints(strides), padding_number(padding), as_ints(dilations)
    return build("conv", *value_and(x, filter), *options)


def conv_transpose(
    x: Operand, filter: Operand, *, strides: _Steps = 1, padding: _Padding = "valid"
) -> Value:
    """The transpose of `conv` by the same filter: [spatial axes..., out channels, in channels]."""
    return build("conv_transpose", *value_and(x, filter), as_ints(strides), padding_number(padding))


def _for_each_axis(x: Operand, sizes: _Steps) -> tuple[Value, list[int]]:
    (data,) = values(x)
    count = 1 if isinstance(sizes, Sequence) else known_rank(data, "one size for all axes") - 2
    return data, as_ints(sizes) * count


def _pool(name: str, x: Operand, window: _Steps, strides: _Steps | None, padding: str) -> Value:
    steps = [] if strides is None else as_ints(strides)
    return build(name, *_for_each_axis(x, window), steps, padding_number(padding))


def max_pool(
    x: Operand, /, window: _Steps, *, strides: _Steps | None = None, padding: _Padding = "valid"
) -> Value:
    """The largest of each window. By default, the strides are the window's sizes."""
    return _pool("max_pool", x, window, strides, padding)


def avg_pool(
    x: Operand, /, window: _Steps, *, strides: _Steps | None = None, padding: _Padding = "valid"
) -> Value:
    """As `max_pool`, for the mean, towards which padding does not count."""
    return _pool("avg_pool", x, window, strides, padding)


def upsample(x: Operand, /, factors: _Steps) -> Value:
    """Repeats each element along the spatial axes."""
    return build("upsample", *_for_each_axis(x, factors))


def __dir__() -> list[str]:
    return __all__
