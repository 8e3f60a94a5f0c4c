"""Norms and linear algebra. A matrix is the last two axes of a value, and others are a batch."""

from tenon._math import unary
from tenon._value import Axes, Operand, Value, as_ints, build, on_value, value_and, values

__all__ = ["clip_by_norm", "inv", "norm", "solve", "trace"]

inv = unary("inv", "The inverse. A singular matrix is an error when it is computed.")
trace = unary("trace", "The sum of the diagonal.")


def norm(x: Operand, /, ord: float = 2, axis: Axes = None, *, keepdims: bool = False) -> Value:
    """The norm of the elements along these axes, taken as one vector. `ord` is positive."""
    return on_value("norm", x, ord, [] if axis is None else as_ints(axis), keepdims)


def clip_by_norm(x: Operand, /, limit: Operand) -> Value:
    """`x`, scaled down if need be so that the 2-norm of all its elements is at most `limit`."""
    return build("clip_by_norm", *value_and(x, limit))


def solve(a: Operand, b: Operand, /) -> Value:
    """The `x` for which `a @ x` is `b`."""
    return build("solve", *values(a, b))


def __dir__() -> list[str]:
    return __all__
