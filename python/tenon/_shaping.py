"""Making values, and rearranging their elements.

What is made from a shape alone is eager, unless it is given a `graph` or a trace is open.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from tenon._graph import Graph
from tenon._math import unary
from tenon._value import (
    Axes,
    Operand,
    Value,
    as_ints,
    build,
    build_all,
    dtype_of_numbers,
    home_of,
    is_number,
    on_value,
    operands,
    promoted,
    separate_values,
    snapshot,
    to_value,
    value_and_elements,
    values,
)

__all__ = [
    "arange", "broadcast_to", "concatenate", "expand_dims", "eye", "flip", "fromfunction", "full",
    "ones", "ones_like", "pad", "repeat", "reshape", "shape", "split", "squeeze", "stack", "take",
    "take_along_axis", "tile", "transpose", "tril", "triu", "unstack", "zeros", "zeros_like",
]  # fmt: skip

#: Sizes, of which some or all may be known only in a run.
Sizes: TypeAlias = int | Sequence[int | Value] | Value


def to_sizes(sizes: Sizes) -> list[int] | Value:
    """Numbers if all are, and otherwise one vector."""
    if isinstance(sizes, Value):
        return sizes.reshape(-1) if sizes.ndim == 0 else sizes
    items: list[Any] = as_ints(sizes)  # type: ignore[arg-type]
    if any(size is None for size in items):
        raise ValueError(f"{sizes} has an unknown size; tenon.shape gives those of a run")
    return stack(items) if any(isinstance(size, Value) for size in items) else items


def _with_sizes(name: str, x: Operand, sizes: Sizes) -> Value:
    given = to_sizes(sizes)
    if isinstance(given, Value):
        return build(f"{name}_by_value", *separate_values([x, given]))
    return on_value(name, x, given)


def full(
    shape: Sizes, fill_value: Operand, dtype: DTypeLike = None, *, graph: Graph | None = None
) -> Value:
    """A scalar, repeated."""
    sizes = to_sizes(shape)
    home = home_of(sizes, fill_value, graph=graph)
    is_value = isinstance(fill_value, Value)
    scalar = to_value(home, fill_value) if is_value else home.constant(fill_value, dtype)
    dtype = scalar.dtype if dtype is None else dtype
    if isinstance(sizes, Value):
        return broadcast_to(scalar.astype(dtype), sizes)
    return build(
        "full", home, sizes, scalar if scalar.dtype == dtype else scalar.astype(dtype), dtype
    )


def zeros(shape: Sizes, dtype: DTypeLike = "float32", *, graph: Graph | None = None) -> Value:
    """As `numpy.zeros`, but float32 by default."""
    return full(shape, 0, dtype, graph=graph)


def ones(shape: Sizes, dtype: DTypeLike = "float32", *, graph: Graph | None = None) -> Value:
    """As `numpy.ones`, but float32 by default."""
    return full(shape, 1, dtype, graph=graph)


def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike = "float32",
    *,
    graph: Graph | None = None,
) -> Value:
    """As `numpy.eye`, but float32 by default."""
    return build("eye", home_of(graph=graph), N, M, k, dtype)


def tril(x: Operand, /, k: int = 0) -> Value:
    """As `numpy.tril`."""
    return on_value("tril", x, k)


def triu(x: Operand, /, k: int = 0) -> Value:
    """As `numpy.triu`."""
    return on_value("triu", x, k)


zeros_like = unary("zeros_like")
ones_like = unary("ones_like")


def arange(
    start: Operand,
    stop: Operand | None = None,
    step: Operand = 1,
    dtype: DTypeLike = None,
    *,
    graph: Graph | None = None,
) -> Value:
    """As `numpy.arange`, but Python's numbers alone give int32 or float32."""
    bounds = (0, start, step) if stop is None else (start, stop, step)
    if dtype is None and all(map(is_number, bounds)):
        dtype = dtype_of_numbers(*bounds) or "int32"
    home = home_of(*bounds, graph=graph)
    return build("arange", home, *operands(*bounds, home=home), dtype)


def fromfunction(
    function: Callable[..., Operand],
    shape: Sequence[int],
    *,
    dtype: DTypeLike = "float32",
    graph: Graph | None = None,
) -> Value:
    """Calls `function` once, with a value for each axis that holds every element's index."""
    home = home_of(graph=graph)
    return build("from_function", home, shape, lambda at: [to_value(home, function(*at))], dtype)


def shape(x: Operand, /) -> Value:
    """The sizes as an int32 vector, for shapes that are known only in a run."""
    return on_value("shape_of", x)


def reshape(x: Operand, /, shape: Sizes) -> Value:
    """One size may be -1, to take what is left."""
    return _with_sizes("reshape", x, shape)


def broadcast_to(x: Operand, /, shape: Sizes) -> Value:
    """As `numpy.broadcast_to`."""
    return _with_sizes("broadcast_to", x, shape)


def expand_dims(x: Operand, /, axis: int) -> Value:
    """Inserts an axis of size 1."""
    return on_value("expand_dims", x, axis)


def _on_axes(name: str, x: Operand, axis: Axes) -> Value:
    axes = [] if axis is None else as_ints(axis)
    return on_value(name, x, axes) if axes or axis is None else snapshot(*values(x))


def squeeze(x: Operand, /, axis: Axes = None) -> Value:
    """Removes these axes of size 1, or all such."""
    return _on_axes("squeeze", x, axis)


def transpose(x: Operand, /, axes: Sequence[int] | None = None) -> Value:
    """Axis `i` of the result is axis `axes[i]` of `x`. By default, their order is reversed."""
    return _on_axes("transpose", x, axes)


def flip(x: Operand, /, axis: Axes = None) -> Value:
    """Reverses these axes, or all."""
    return _on_axes("flip", x, axis)


def concatenate(parts: Sequence[Operand], /, axis: int = 0) -> Value:
    """Joins them along an axis that they have."""
    return build("concatenate", promoted(values(*parts)), axis)


def stack(parts: Sequence[Operand], /, axis: int = 0) -> Value:
    """Joins them along a new axis."""
    return build("stack", promoted(values(*parts)), axis)


def unstack(x: Operand, /, *, axis: int = 0) -> list[Value]:
    """The inverse of `stack`. The axis's length must be known."""
    return build_all("unstack", *values(x), axis)


def split(x: Operand, /, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Value]:
    """As `numpy.split`: that many equal parts, or the parts between those positions."""
    (whole,) = values(x)
    if isinstance(indices_or_sections, int | np.integer):
        return build_all("split", whole, indices_or_sections, axis)
    before = (slice(None),) * axis if axis >= 0 else (...,)
    after = (slice(None),) * (-1 - axis)
    cuts = itertools.pairwise([None, *indices_or_sections, None])
    return [whole[(*before, slice(start, stop), *after)] for start, stop in cuts]


def _flat_unless(x: Operand, axis: int | None) -> tuple[Operand, int]:
    return (reshape(x, -1), 0) if axis is None else (x, axis)


def take(x: Operand, indices: Operand, /, axis: int | None = None) -> Value:
    """As `numpy.take`."""
    x, axis = _flat_unless(x, axis)
    if isinstance(indices, Value):
        return build("take", *separate_values([x, indices]), axis)
    return on_value("take", x, np.asarray(indices), axis)


def take_along_axis(x: Operand, indices: Operand, /, axis: int | None = -1) -> Value:
    """As `numpy.take_along_axis`."""
    x, axis = _flat_unless(x, axis)
    return build("take_along_axis", *separate_values([x, indices]), axis)


def tile(x: Operand, /, reps: int | Sequence[int]) -> Value:
    """As `numpy.tile`."""
    return on_value("tile", x, as_ints(reps))


def repeat(x: Operand, /, repeats: int, axis: int | None = None) -> Value:
    """As `numpy.repeat`, with one count for all."""
    x, axis = _flat_unless(x, axis)
    return on_value("repeat", x, repeats, axis)


def choose(what: str, given: str, names: Sequence[str]) -> int:
    """The place of a word among those that stand for an enumeration."""
    if not isinstance(given, str) or given.lower() not in names:
        raise ValueError(f"{what} must be one of {', '.join(map(repr, names))}, not {given!r}")
    return names.index(given.lower())


def pad(
    x: Operand,
    /,
    pad_width: int | Sequence[int] | Sequence[Sequence[int]],
    mode: Literal["constant", "reflect", "symmetric"] = "constant",
    *,
    constant_values: Operand = 0,
) -> Value:
    """As `numpy.pad`, with one scalar for `constant_values`."""
    widths = np.atleast_2d(pad_width)
    pairs = np.broadcast_to(widths, (len(widths), 2)).tolist()
    kind = choose("mode", mode, ["constant", "reflect", "symmetric"])
    return build("pad", *value_and_elements(x, constant_values), pairs, kind)
