"""Gives `Value` the methods that are made of the package's functions, which themselves need it.

The native module takes the class from here, so no value exists before they are attached.
"""

from collections.abc import Callable
from typing import Any

from tenon import _indexing, _math, _numpy, _shaping
from tenon._value import Value, described

__all__ = ["Value"]


def _method(function: Callable[..., Value]) -> Callable[..., Value]:
    def apply(self: Value, *args: Any, **kwargs: Any) -> Value:
        return function(self, *args, **kwargs)

    return described(apply, function.__name__, f"As `tenon.{function.__name__}`.")


def reshape(self: Value, *shape: Any) -> Value:
    return _shaping.reshape(self, shape[0] if len(shape) == 1 else shape)


def transpose(self: Value, *axes: Any) -> Value:
    return _shaping.transpose(self, axes[0] if len(axes) == 1 else axes or None)


def at(self: Value) -> _indexing.Updater:
    """`x.at[1:3].set(y)` is a copy of `x` in which that part is `y`. Any subscript will do."""
    return _indexing.Updater(self)


_FUNCTIONS: list[Callable[..., Value]] = [
    _math.all, _math.any, _math.argmax, _math.argmin, _math.argsort, _math.astype, _math.clip,
    _math.cumsum, _math.max, _math.mean, _math.min, _math.prod, _math.std, _math.sum, _math.var,
    _shaping.squeeze,
]  # fmt: skip
_MEMBERS = {
    **{function.__name__: _method(function) for function in _FUNCTIONS},
    "reshape": reshape,
    "transpose": transpose,
    "at": property(at),
    "__getitem__": _indexing.select,
    "__array_function__": _numpy.call_numpy_function,
}
for _name, _member in _MEMBERS.items():
    setattr(Value, _name, _member)
