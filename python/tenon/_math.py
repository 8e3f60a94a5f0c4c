"""Arithmetic. Shapes broadcast and dtypes promote as in NumPy."""

from collections.abc import Callable

from numpy.typing import DTypeLike

from tenon._value import (
    Axes,
    Operand,
    Value,
    as_ints,
    build,
    described,
    dtype_of_numbers,
    is_number,
    on_value,
    operands,
    raw_op,
    separate_values,
    value_and,
    values,
)

__all__ = [
    "abs", "add", "all", "any", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2",
    "arctanh", "argmax", "argmin", "argsort", "astype", "ceil", "clip", "copy", "cos", "cosh",
    "cumsum", "divide", "einsum", "equal", "erf", "exp", "expm1", "floor", "floor_divide",
    "greater", "greater_equal", "hypot", "isfinite", "isinf", "isnan", "less", "less_equal", "log",
    "log1p", "log2", "log10", "logical_and", "logical_not", "logical_or", "logsumexp", "matmul",
    "max", "maximum", "mean", "min", "minimum", "mod", "multiply", "negative", "not_equal", "power",
    "prod", "reciprocal", "round", "rsqrt", "sign", "sin", "sinh", "sort", "sqrt", "square", "std",
    "stop_gradient", "subtract", "sum", "tan", "tanh", "var", "where",
]  # fmt: skip


def unary(name: str, doc: str = "") -> Callable[[Operand], Value]:
    def apply(x: Operand, /) -> Value:
        return on_value(name, x)

    return described(apply, name, doc or f"As `numpy.{name}`.")


def _binary(name: str) -> Callable[[Operand, Operand], Value]:
    def apply(a: Operand, b: Operand, /) -> Value:
        return build(name, *operands(a, b))

    return described(apply, name, f"As `numpy.{name}`.")


def _reduce(name: str, x: Operand, axis: Axes, keepdims: bool, *options: float) -> Value:
    if axis is None or as_ints(axis):
        return on_value(name, x, [] if axis is None else as_ints(axis), keepdims, *options)
    # To C++ an empty list means all the axes, so a new one of length 1 stands for none.
    return on_value(name, on_value("expand_dims", x, 0), [0], False, *options)


def _reduction(name: str, doc: str = "") -> Callable[..., Value]:
    def apply(x: Operand, /, axis: Axes = None, *, keepdims: bool = False) -> Value:
        return _reduce(name, x, axis, keepdims)

    return described(
        apply, name, doc or f"As `numpy.{name}`, but int32 and uint32 are not widened."
    )


def _spread(name: str) -> Callable[..., Value]:
    def apply(
        x: Operand, /, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False
    ) -> Value:
        return _reduce(name, x, axis, keepdims, ddof)

    return described(apply, name, f"As `numpy.{name}`.")


def _sorting(name: str) -> Callable[..., Value]:
    def apply(
        x: Operand, /, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None
    ) -> Value:
        if axis is None:
            x, axis = values(x)[0].reshape(-1), 0
        return on_value(name, x, axis)

    return described(
        apply, name, f"As `numpy.{name}`. It is stable, whatever `kind` and `stable` say."
    )


def _along_axis(name: str) -> Callable[..., Value]:
    def apply(x: Operand, /, axis: int | None = None) -> Value:
        if axis is None:
            x, axis = values(x)[0].reshape(-1), 0
        return on_value(name, x, axis)

    return described(apply, name, f"As `numpy.{name}`.")


add = _binary("add")
subtract = _binary("subtract")
multiply = _binary("multiply")
divide = _binary("divide")
floor_divide = _binary("floor_divide")
mod = _binary("mod")
power = _binary("power")
arctan2 = _binary("arctan2")
hypot = _binary("hypot")
maximum = _binary("maximum")
minimum = _binary("minimum")
equal = _binary("equal")
not_equal = _binary("not_equal")
less = _binary("less")
less_equal = _binary("less_equal")
logical_and = _binary("logical_and")
logical_or = _binary("logical_or")

negative = unary("negative")
logical_not = unary("logical_not")
abs = unary("abs")
sign = unary("sign")
square = unary("square")
floor = unary("floor")
ceil = unary("ceil")
round = unary("round")
reciprocal = unary("reciprocal", "`1 / x`.")
sqrt = unary("sqrt")
rsqrt = unary("rsqrt", "`1 / sqrt(x)`.")
exp = unary("exp")
expm1 = unary("expm1")
log = unary("log")
log1p = unary("log1p")
log2 = unary("log2")
log10 = unary("log10")
sin = unary("sin")
cos = unary("cos")
tan = unary("tan")
arcsin = unary("arcsin")
arccos = unary("arccos")
arctan = unary("arctan")
sinh = unary("sinh")
cosh = unary("cosh")
tanh = unary("tanh")
arcsinh = unary("arcsinh")
arccosh = unary("arccosh")
arctanh = unary("arctanh")
isnan = unary("isnan")
isinf = unary("isinf")
isfinite = unary("isfinite")
erf = unary("erf", "The error function.")
stop_gradient = unary("stop_gradient", "The same value, through which no gradient flows.")

sum = _reduction("sum")
mean = _reduction("mean")
prod = _reduction("prod")
min = _reduction("min")
max = _reduction("max")
all = _reduction("all", "As `numpy.all`.")
any = _reduction("any", "As `numpy.any`.")
logsumexp = _reduction(
    "logsumexp", "`log(sum(exp(x)))`, which does not overflow where `exp` would."
)
var = _spread("var")
std = _spread("std")
sort = _sorting("sort")
argsort = _sorting("argsort")
argmin = _along_axis("argmin")
argmax = _along_axis("argmax")
cumsum = _along_axis("cumsum")


def copy(x: Operand, /) -> Value:
    """A new value that equals `x`. Of a variable, it is what that holds now."""
    result: Value = raw_op("Identity", *values(x))
    return result


def greater(a: Operand, b: Operand, /) -> Value:
    """As `numpy.greater`."""
    return less(b, a)


def greater_equal(a: Operand, b: Operand, /) -> Value:
    """As `numpy.greater_equal`."""
    return less_equal(b, a)


def clip(x: Operand, /, min: Operand | None = None, max: Operand | None = None) -> Value:
    """As `numpy.clip`."""
    if min is None:
        return copy(x) if max is None else minimum(x, max)
    return maximum(x, min) if max is None else build("clip", *value_and(x, min, max))


def where(condition: Operand, if_true: Operand, if_false: Operand, /) -> Value:
    """As `numpy.where`, for a boolean condition."""
    (chooser,) = separate_values([condition], if_true, if_false)
    if is_number(if_true) and is_number(if_false):
        if_true = chooser.graph.constant(if_true, dtype_of_numbers(if_true, if_false))
    return build("where", chooser, *operands(if_true, if_false, home=chooser.graph))


def astype(x: Operand, dtype: DTypeLike, /) -> Value:
    """The elements as another dtype."""
    return on_value("cast", x, dtype)


def matmul(
    a: Operand, b: Operand, /, *, transpose_a: bool = False, transpose_b: bool = False
) -> Value:
    """As `numpy.matmul`, after swapping the last two axes of the operands that say so."""
    return build("matmul", *values(a, b), transpose_a, transpose_b)


def einsum(subscripts: str, /, *operands: Operand, optimize: bool | str = True) -> Value:
    """As `numpy.einsum`, but only the axes of an ellipsis broadcast.

    Of more than two operands, the pair with the smallest product is always taken first, whatever
    `optimize` says.
    """
    return build("einsum", subscripts, values(*operands))
