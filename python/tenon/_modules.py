"""The layers of `tenon.nn` that make and hold their own weights."""

import contextlib
import contextvars
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from numpy.typing import DTypeLike, NDArray

from tenon import _tree
from tenon._arguments import integer, optional_integer, refuse
from tenon._graph import Graph
from tenon._initializers import Initializer
from tenon._layers import Padding, Steps, embedding, given_values, padding_number
from tenon._value import Operand, Value, as_ints, build, build_all, home_of, native, to_value

#: A way to draw a weight's first values, or those values.
First: TypeAlias = Initializer | Value | NDArray[Any]


def _is_weight(item: Any) -> bool:
    if isinstance(item, _tree.Mark):
        return True
    if not _tree.is_data(item) or not hasattr(item, "dtype"):
        return False
    is_floating = "float" in str(item.dtype)
    return is_floating and (not isinstance(item, Value) or native.is_trainable(item))


class Module:
    """The base of a layer or a model, which keeps its weights and layers as attributes.

    It is a tree, so `grad`, optimisers and checkpoints take it whole. Its leaves are the
    floating-point arrays and trainable variables in it. All else, such as a number, is a setting.
    """

    _leaf_test = staticmethod(_is_weight)

    def variables(self) -> dict[str, Value]:
        """By path, such as "blocks/0/kernel". Those that are not trainable are here too."""
        found = ((path, item) for path, item, _ in _tree.walk(self) if isinstance(item, Value))
        return {path: item for path, item in found if native.is_variable(item)}

    def __repr__(self) -> str:
        def show(item: object) -> str:
            return (
                f"{item.dtype}{list(item.shape or ())}" if isinstance(item, Value) else repr(item)
            )

        inside = ", ".join(f"{name}={show(item)}" for name, item in vars(self).items())
        return f"{type(self).__name__}({inside})"


class _Maker:
    """Where new weights go. Layers of one name are numbered."""

    def __init__(self, graph: Graph | None, seed: int | None, dtype: DTypeLike) -> None:
        self.graph = home_of(graph=graph)
        self._all = native.parameters(self.graph, optional_integer("seed", seed), dtype)
        self._counts: Counter[str] = Counter()

    def _unused(self, name: str) -> str:
        if not isinstance(name, str):
            refuse("name", "a string", name)
        count = self._counts[name]
        self._counts[name] += 1
        return f"{name}_{count}" if count else name

    def scope(self, name: str) -> Any:
        return native.scope(self._all, self._unused(name))

    def add(self, name: str, shape: Sequence[int], first: First, trainable: bool) -> Value:
        initializer = self.initializer(first)
        return build("add_parameter", self._all, self._unused(name), shape, initializer, trainable)

    def initializer(self, first: First | None) -> Any:
        if first is None or isinstance(first, Initializer):
            return first
        if not hasattr(first, "shape"):
            refuse("initializer", "an array, or an Initializer such as nn.he_normal()", first)
        return native.fixed_initializer(to_value(self.graph, first))


_open_maker: contextvars.ContextVar[_Maker | None] = contextvars.ContextVar("maker", default=None)


def _maker() -> _Maker:
    return _open_maker.get() or _Maker(None, None, "float32")


@contextlib.contextmanager
def parameters(
    *, seed: int | None = None, graph: Graph | None = None, dtype: DTypeLike = "float32"
) -> Iterator[None]:
    """Within `with parameters(...):`, new layers get their weights in this way.

    Outside, weights are eager, float32 and different in every run.
    """
    token = _open_maker.set(_Maker(graph, seed, dtype))
    try:
        yield
    finally:
        _open_maker.reset(token)


def parameter(
    shape: Sequence[int], initializer: First, *, name: str = "weight", trainable: bool = True
) -> Value:
    """A weight for a layer of your own, made as those of the built-in layers are."""
    return _maker().add(name, shape, initializer, trainable)


def _apply(name: str, x: Operand, weights: Sequence[Operand | None], *options: Any) -> Value:
    data, *rest = given_values(x, *weights)
    return build(name, data, rest, *options)


class Dense(Module):
    """Works on the last axis. By default `kernel` starts from `glorot_uniform`."""

    def __init__(
        self,
        inputs: int,
        units: int,
        *,
        use_bias: bool = True,
        initializer: First | None = None,
        name: str = "dense",
    ) -> None:
        maker, sizes = _maker(), (integer("inputs", inputs), integer("units", units))
        first = maker.initializer(initializer)
        self.kernel, self.bias = native.make_dense(maker.scope(name), *sizes, use_bias, first)

    def __call__(self, x: Operand) -> Value:
        return _apply("apply_dense", x, [self.kernel, self.bias])


class Conv(Module):
    """A convolution over as many spatial axes as `window` has sizes."""

    def __init__(
        self,
        inputs: int,
        filters: int,
        window: Sequence[int],
        *,
        strides: Steps = 1,
        padding: Padding = "valid",
        dilations: Steps = 1,
        use_bias: bool = True,
        initializer: First | None = None,
        name: str = "conv",
    ) -> None:
        if not isinstance(window, list | tuple):
            refuse("window", "a size for each spatial axis, such as (3, 3)", window)
        maker, sizes = _maker(), (integer("inputs", inputs), integer("filters", filters), window)
        first = maker.initializer(initializer)
        self.kernel, self.bias = native.make_conv(maker.scope(name), *sizes, use_bias, first)
        self.strides, self.padding, self.dilations = strides, padding, dilations

    def __call__(self, x: Operand) -> Value:
        steps = as_ints(self.strides), padding_number(self.padding), as_ints(self.dilations)
        return _apply("apply_conv", x, [self.kernel, self.bias], *steps)


class Embedding(Module):
    """Looks up a row of `features` numbers in `table`, for each id below `count`."""

    def __init__(
        self,
        count: int,
        features: int,
        *,
        initializer: First | None = None,
        name: str = "embedding",
    ) -> None:
        maker, sizes = _maker(), (integer("count", count), integer("features", features))
        self.table = native.make_embedding(
            maker.scope(name), *sizes, maker.initializer(initializer)
        )

    def __call__(self, ids: Operand) -> Value:
        return embedding(ids, self.table)


class LayerNorm(Module):
    """Normalises along the last axis."""

    def __init__(self, features: int, *, epsilon: float = 1e-3, name: str = "layer_norm") -> None:
        size = integer("features", features)
        self.scale, self.offset = native.make_layer_norm(_maker().scope(name), size)
        self.epsilon = epsilon

    def __call__(self, x: Operand) -> Value:
        return _apply("apply_layer_norm", x, [self.scale, self.offset], self.epsilon)


class BatchNorm(Module):
    """Normalises each feature of the last axis. The moving statistics are not trainable."""

    def __init__(
        self,
        features: int,
        *,
        momentum: float = 0.99,
        epsilon: float = 1e-3,
        name: str = "batch_norm",
    ) -> None:
        made = native.make_batch_norm(_maker().scope(name), integer("features", features))
        self.scale, self.offset, self.moving_mean, self.moving_variance = made
        self.momentum, self.epsilon = momentum, epsilon

    def __call__(self, x: Operand, *, training: bool = False) -> Value:
        """In training it uses the batch's statistics, and moves the kept ones towards those."""
        weights = self.scale, self.offset, self.moving_mean, self.moving_variance
        return _apply("apply_batch_norm", x, weights, self.momentum, self.epsilon, training)


def _dense_of(kernel: Value, bias: Value | None) -> Dense:
    layer = Dense.__new__(Dense)
    layer.kernel, layer.bias = kernel, bias
    return layer


class MultiHeadAttention(Module):
    """Attention with its four projections. The heads share out the features."""

    def __init__(
        self,
        features: int,
        heads: int,
        *,
        use_bias: bool = True,
        initializer: First | None = None,
        name: str = "attention",
    ) -> None:
        maker, sizes = _maker(), (integer("features", features), integer("heads", heads))
        first = maker.initializer(initializer)
        made = native.make_attention(maker.scope(name), *sizes, use_bias, first)
        self.query, self.key, self.value, self.output = map(_dense_of, made[::2], made[1::2])
        self.heads = heads

    def __call__(
        self,
        x: Operand,
        context: Operand | None = None,
        *,
        mask: Operand | None = None,
        causal: bool = False,
    ) -> Value:
        """`x` is [batch, positions, features]. `context`, or else `x`, gives the keys and values.

        `mask` broadcasts to [batch, heads, queries, keys], and is true where a query may look.
        """
        layers = self.query, self.key, self.value, self.output
        weights = [weight for layer in layers for weight in (layer.kernel, layer.bias)]
        data, other, seen, *rest = given_values(x, context, mask, *weights)
        return build("apply_attention", data, rest, other, seen, self.heads, causal)


class _Recurrent(Module):
    def _make(self, kind: str, inputs: int, units: int, name: str) -> None:
        sizes = integer("inputs", inputs), integer("units", units)
        made = getattr(native, f"make_{kind}")(_maker().scope(name), *sizes)
        self.kernel, self.recurrent_kernel, self.bias, self.recurrent_bias = made
        self._kind = kind

    def __call__(
        self,
        x: Operand,
        initial: Sequence[Operand] = (),
        *,
        mask: Operand | None = None,
        reverse: bool = False,
        sequences: bool = True,
    ) -> list[Value]:
        """Gives what `recurrent` does. Without an initial state, it starts from zeros."""
        weights = self.kernel, self.recurrent_kernel, self.bias, self.recurrent_bias
        data, steps, *rest = given_values(x, mask, *weights, *initial)
        held, state = rest[: len(weights)], rest[len(weights) :]
        return build_all(f"apply_{self._kind}", data, held, state, steps, reverse, sequences)


class LSTM(_Recurrent):
    """Runs along [batch, time, inputs]. Gives the output, and then the last output and memory."""

    def __init__(self, inputs: int, units: int, *, name: str = "lstm") -> None:
        self._make("lstm", inputs, units, name)


class GRU(_Recurrent):
    """Runs along [batch, time, inputs]. Gives the output, and then the last state."""

    def __init__(self, inputs: int, units: int, *, name: str = "gru") -> None:
        self._make("gru", inputs, units, name)
