"""NumPy's subscripts, made of slices and gathers."""

from __future__ import annotations

from types import EllipsisType
from typing import Any, NamedTuple

import numpy as np

from tenon import _math, _shaping
from tenon._value import Operand, Value, build, native, raw_op, separate_values, value_and_elements


def known_rank(x: Value, purpose: str) -> int:
    if x.ndim is None:
        raise ValueError(f"{purpose} needs a known rank, which {x!r} lacks")
    return x.ndim


def _move_axes(x: Value, first: int, count: int, to: int) -> Value:
    """`x` with the `count` axes from `first` moved so that they start at `to`."""
    if first == to:
        return x
    order = list(range(known_rank(x, "moving an axis")))
    moved = order[first : first + count]
    del order[first : first + count]
    return _shaping.transpose(x, order[:to] + moved + order[to:])


def _has_value(entry: slice) -> bool:
    return any(isinstance(bound, Value) for bound in (entry.start, entry.stop, entry.step))


def _is_basic(entry: Any) -> bool:
    if isinstance(entry, slice):
        return not _has_value(entry)
    return isinstance(entry, int | np.integer | EllipsisType | None) and type(entry) is not bool


def _entries(subscript: Any) -> list[Any]:
    return list(subscript) if isinstance(subscript, tuple) else [subscript]


class _Positions(NamedTuple):
    """Places along one axis, and the length that a mask expects of it."""

    indices: Any
    length: int | None = None


def _positions(x: Value, entry: Any) -> list[_Positions]:
    """Integers for each axis that an array in a subscript covers, which for a mask are several."""
    if not isinstance(entry, Value):
        entry = np.asarray(entry, np.int64 if np.size(entry) == 0 else None)
    if entry.dtype == np.bool_ and entry.ndim != 0:
        (mask,) = separate_values([entry], x)
        known_rank(mask, "a mask")
        return list(map(_Positions, _shaping.unstack(raw_op("Where", mask), axis=1), entry.shape))
    if entry.dtype.kind not in "iu":
        raise IndexError(f"a subscript takes integers, slices and masks, not {entry!r}")
    return [_Positions(entry)]


def _slice_axis(x: Value, axis: int, entry: slice) -> Value:
    """A slice whose bounds are known only in a run."""

    def bounds(bound: Any, default: int) -> Value:
        (last,) = separate_values([default if bound is None else bound], x)
        if getattr(last.dtype, "kind", "") not in ("i", "u"):
            raise IndexError(f"a slice's bounds must be integers, not {last.dtype}")
        return _shaping.stack([*[default] * axis, last.astype(np.int64)])

    before = (1 << axis) - 1
    result: Value = raw_op(
        "StridedSlice",
        x,
        bounds(entry.start, 0),
        bounds(entry.stop, 0),
        bounds(entry.step, 1),
        begin_mask=before | (entry.start is None) << axis,
        end_mask=before | (entry.stop is None) << axis,
    )
    return result


def _gather(x: Value, positions: dict[int, Any], is_adjacent: bool) -> Value:
    """The elements at these positions along several axes, which broadcast together."""
    axes = list(positions)
    sizes = _shaping.shape(x).astype(np.int64)
    columns = [column.astype(np.int64) for column in separate_values([*positions.values()], x)]
    zeros = sum(_shaping.zeros_like(column) for column in columns)
    columns = [
        _math.where(column < 0, column + sizes[axis], column) + zeros
        for axis, column in zip(axes, columns, strict=True)
    ]
    others = [axis for axis in range(known_rank(x, "this subscript")) if axis not in positions]
    found: Value = raw_op(
        "GatherNd", _shaping.transpose(x, axes + others), _shaping.stack(columns, -1)
    )
    if not is_adjacent or axes[0] == 0:
        return found
    return _move_axes(found, 0, known_rank(columns[0], "this subscript"), axes[0])


def select(x: Value, subscript: Any) -> Value:
    given = _entries(subscript)
    if all(map(_is_basic, given)):
        return build("slice", x, native.subscript(given))

    # As in NumPy, an integer beside an array index counts as an array too. The slices are applied
    # first, with every indexed axis left whole, and those axes are gathered afterwards.
    is_array = [not isinstance(entry, slice | EllipsisType | None) for entry in given]
    is_adjacent = all(is_array[is_array.index(True) :][: sum(is_array)]) if any(is_array) else True
    entries: list[Any] = []
    for entry, gathers in zip(given, is_array, strict=True):
        entries += _positions(x, entry) if gathers else [entry]
    ellipses = [place for place, entry in enumerate(entries) if entry is ...]
    if len(ellipses) > 1:
        raise IndexError("a subscript can have only one ellipsis")
    for place in ellipses:
        used = sum(entry is not None for entry in entries) - 1
        entries[place : place + 1] = [slice(None)] * (known_rank(x, "this subscript") - used)

    basic = [entry if _is_basic(entry) else slice(None) for entry in entries]
    # A slice of everything would only hide a lookup from the plans that keep its gradient sparse.
    if basic != [slice(None)] * len(basic) or len(basic) > (x.ndim or 0):
        x = build("slice", x, native.subscript(basic))
    positions = {}
    for axis, entry in enumerate(entries):
        if isinstance(entry, slice) and _has_value(entry):
            (x,) = separate_values([x], entry.start, entry.stop, entry.step)
            x = _slice_axis(x, axis, entry)
        elif isinstance(entry, _Positions):
            length = x.shape[axis] if x.shape and axis < len(x.shape) else None
            if None not in (length, entry.length) and length != entry.length:
                raise IndexError(f"a mask of length {entry.length} cannot select from {length}")
            positions[axis] = entry.indices
    if len(positions) == 1:
        ((axis, entry),) = positions.items()
        return _shaping.take(x, entry, axis)
    return _gather(x, positions, is_adjacent) if positions else x


class Updater:
    """What `Value.at` gives."""

    def __init__(self, x: Value, subscript: Any = ...) -> None:
        self._x, self._subscript = x, subscript

    def __getitem__(self, subscript: Any) -> Updater:
        return Updater(self._x, subscript)

    def set(self, update: Operand) -> Value:
        """A copy with `update` in those places. Of two updates for one place, the later counts."""
        entries = _entries(self._subscript)
        if not all(map(_is_basic, entries)):
            return self._scatter("scatter", update)
        x, update = value_and_elements(self._x, update)
        return build("slice_update", x, native.subscript(entries), update)

    def add(self, update: Operand) -> Value:
        """A copy with `update` added in those places, as often as the subscript names each."""
        if not all(map(_is_basic, _entries(self._subscript))):
            return self._scatter("scatter_add", update)
        return self.set(self._x[self._subscript] + update)

    def _scatter(self, builder: str, update: Operand) -> Value:
        entries = _entries(self._subscript)
        (x,) = separate_values([self._x], *entries)
        x, update = value_and_elements(x, update)
        if all(map(_is_integer_array, entries)):
            return build(builder, x, separate_values(entries, x), update)
        # The same subscript on the elements' numbers tells where each update goes.
        sizes = _shaping.shape(x)
        numbers = _shaping.arange(sizes.astype(np.int64).prod()).reshape(sizes)
        places = select(_with_shape_of(x, numbers), self._subscript)
        return _with_shape_of(x, build(builder, x.reshape(-1), [places], update).reshape(sizes))


def _is_integer_array(entry: Any) -> bool:
    if isinstance(entry, slice | EllipsisType | None):
        return False
    return (entry if isinstance(entry, Value) else np.asarray(entry)).dtype.kind in "iu"


def _with_shape_of(model: Value, x: Value) -> Value:
    return x if x.shape == model.shape else raw_op("EnsureShape", x, shape=model.shape)
