"""The layers of `tenon.nn`, as functions of their inputs and their weights.

The weights are laid out as Keras lays them out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from tenon._shaping import choose
from tenon._value import Operand, Value, as_ints, build, build_all, separate_values

Padding: TypeAlias = Literal["valid", "same", "VALID", "SAME"]
Steps: TypeAlias = int | Sequence[int]


def padding_number(name: str) -> int:
    return choose("padding", name, ["valid", "same"])


def given_values(*items: Operand | None) -> list[Value | None]:
    """All as values of one graph, but for those that were left out."""
    found = iter(separate_values([item for item in items if item is not None]))
    return [None if item is None else next(found) for item in items]


def dense(x: Operand, kernel: Operand, bias: Operand | None = None) -> Value:
    """The product of the last axis with `kernel`, which is [inputs, units], plus `bias`."""
    return build("dense", *given_values(x, kernel, bias))


def embedding(ids: Operand, table: Operand) -> Value:
    """The rows of `table` that `ids` name. Unlike `take`, it refuses a negative id."""
    return build("embedding", *given_values(ids, table))


def depthwise_conv(
    x: Operand,
    filter: Operand,
    *,
    strides: Steps = 1,
    padding: Padding = "valid",
    dilations: Steps = 1,
) -> Value:
    """Convolves each channel alone, by a filter of [spatial axes..., channels, multiplier]."""
    options = as_ints(strides), padding_number(padding), as_ints(dilations)
    return build("depthwise_conv", *given_values(x, filter), *options)


def grouped_conv(
    x: Operand,
    filter: Operand,
    groups: int,
    *,
    strides: Steps = 1,
    padding: Padding = "valid",
    dilations: Steps = 1,
) -> Value:
    """As `conv`, with the channels in groups that do not mix."""
    options = as_ints(strides), padding_number(padding), as_ints(dilations)
    return build("grouped_conv", *given_values(x, filter), *options, groups)


def batch_norm(
    x: Operand,
    mean: Operand,
    variance: Operand,
    *,
    scale: Operand | None = None,
    offset: Operand | None = None,
    axes: Steps = -1,
    epsilon: float = 1e-3,
) -> Value:
    """Normalises by the statistics that are given, which span `axes`."""
    return build(
        "batch_norm", *given_values(x, mean, variance, scale, offset), as_ints(axes), epsilon
    )


def layer_norm(
    x: Operand,
    *,
    scale: Operand | None = None,
    offset: Operand | None = None,
    axes: Steps = -1,
    epsilon: float = 1e-3,
) -> Value:
    """Normalises by the mean and variance over `axes`."""
    return build("layer_norm", *given_values(x, scale, offset), as_ints(axes), epsilon)


def rms_norm(
    x: Operand,
    *,
    scale: Operand | None = None,
    offset: Operand | None = None,
    axes: Steps = -1,
    epsilon: float = 1e-3,
) -> Value:
    """Divides by the root of the mean square over `axes`."""
    return build("rms_norm", *given_values(x, scale, offset), as_ints(axes), epsilon)


def group_norm(
    x: Operand,
    groups: int,
    *,
    scale: Operand | None = None,
    offset: Operand | None = None,
    axis: int = -1,
    epsilon: float = 1e-3,
) -> Value:
    """Splits an axis into `groups`, and normalises each group of each example."""
    return build("group_norm", *given_values(x, scale, offset), [axis], epsilon, groups)


def attention_weights(
    query: Operand, key: Operand, *, mask: Operand | None = None, scale: float | None = None
) -> Value:
    """The softmax of the scores, as [batch, heads, queries, keys].

    `query` and `key` are [batch, positions, heads, features]. `mask` is true where a query may
    look. By default `scale` is one over the root of the number of features.
    """
    return build("attention_weights", *given_values(query, key, mask), scale)


def attend(weights: Operand, value: Operand) -> Value:
    """The sums of `value`, which is [batch, keys, heads, features], by such weights."""
    return build("attend", *given_values(weights, value))


def attention(
    query: Operand,
    key: Operand,
    value: Operand,
    *,
    mask: Operand | None = None,
    scale: float | None = None,
) -> Value:
    """Scaled dot-product attention: `attend` by `attention_weights`."""
    queries, keys, values = separate_values([query, key, value], mask)
    return attend(attention_weights(queries, keys, mask=mask, scale=scale), values)


def causal_mask(query: Operand, key: Operand) -> Value:
    """A mask of [queries, keys] that hides each query's future."""
    return build("causal_mask", *given_values(query, key))


@dataclass(frozen=True, eq=False)
class Cell:
    """One step of a recurrent layer, for `recurrent`. Its activations are tanh and sigmoid."""

    _kind: int
    _weights: tuple[Operand | None, ...]
    _reset_after: bool = True
    _padding: Padding = "valid"


def simple_rnn_cell(
    kernel: Operand, recurrent_kernel: Operand, bias: Operand | None = None
) -> Cell:
    """Its state is the output alone."""
    return Cell(0, (kernel, recurrent_kernel, bias, None))


def gru_cell(
    kernel: Operand,
    recurrent_kernel: Operand,
    bias: Operand | None = None,
    recurrent_bias: Operand | None = None,
    *,
    reset_after: bool = True,
) -> Cell:
    """Its state is the output alone, and its gates are update, reset and candidate."""
    return Cell(1, (kernel, recurrent_kernel, bias, recurrent_bias), reset_after)


def lstm_cell(kernel: Operand, recurrent_kernel: Operand, bias: Operand | None = None) -> Cell:
    """Its state is the output and the memory. Its gates are input, forget, candidate and output."""
    return Cell(2, (kernel, recurrent_kernel, bias, None))


def conv_lstm_cell(
    kernel: Operand,
    recurrent_kernel: Operand,
    bias: Operand | None = None,
    *,
    padding: Padding = "valid",
) -> Cell:
    """An LSTM whose products are convolutions. `padding` is for that with the input."""
    return Cell(3, (kernel, recurrent_kernel, bias, None), _padding=padding)


def recurrent(
    cell: Cell,
    x: Operand,
    initial: Sequence[Operand],
    *,
    mask: Operand | None = None,
    reverse: bool = False,
    sequences: bool = True,
) -> list[Value]:
    """Runs `cell` along `x`, which is [batch, time, ...]. Gives the output and then the last state.

    A step at which `mask` is false leaves the state as it is. Without `sequences`, the output is
    that of the step taken last.
    """
    tensors = x, *cell._weights, mask
    given = given_values(*tensors, *initial)
    options = cell._kind, cell._reset_after, padding_number(cell._padding), reverse, sequences
    return build_all("recurrent", *given[: len(tensors)], given[len(tensors) :], *options)
