"""Random values, which a graph draws anew at each run.

They are eager, unless they are given a `graph` or one of its values, or a trace is open. With a
seed, every session draws the same sequence, and so does TensorFlow from the exported graph.
"""

from numpy.typing import DTypeLike

from tenon._graph import Graph
from tenon._shaping import Sizes, to_sizes
from tenon._value import Operand, Value, build, home_of, on_value, operands, to_value

__all__ = ["bernoulli", "choice", "normal", "randint", "uniform"]


def _draw(
    name: str, shape: Sizes, graph: Graph | None, parameters: list[Operand], *options: object
) -> Value:
    sizes = to_sizes(shape)
    home = home_of(sizes, *parameters, graph=graph)
    given = to_value(home, sizes) if isinstance(sizes, Value) else home.constant(sizes, "int64")
    return build(name, given, *operands(*parameters, home=home), *options)


def uniform(
    shape: Sizes = (),
    *,
    low: Operand = 0,
    high: Operand = 1,
    dtype: DTypeLike = "float32",
    seed: int | None = None,
    graph: Graph | None = None,
) -> Value:
    """From `low` up to `high`, which is excluded."""
    return _draw("random_uniform", shape, graph, [low, high], dtype, seed)


def randint(
    low: Operand,
    high: Operand,
    shape: Sizes = (),
    *,
    dtype: DTypeLike = "int32",
    seed: int | None = None,
    graph: Graph | None = None,
) -> Value:
    """Integers from `low` up to `high`, which is excluded."""
    return uniform(shape, low=low, high=high, dtype=dtype, seed=seed, graph=graph)


def normal(
    shape: Sizes = (),
    *,
    loc: Operand = 0,
    scale: Operand = 1,
    dtype: DTypeLike = "float32",
    seed: int | None = None,
    graph: Graph | None = None,
) -> Value:
    """With the mean `loc` and the standard deviation `scale`."""
    return _draw("random_normal", shape, graph, [loc, scale], dtype, seed)


def bernoulli(
    shape: Sizes = (),
    *,
    p: Operand = 0.5,
    dtype: DTypeLike = "float32",
    seed: int | None = None,
    graph: Graph | None = None,
) -> Value:
    """Ones with probability `p`, and otherwise zeros."""
    return _draw("random_bernoulli", shape, graph, [p], dtype, seed)


def choice(
    x: Operand, /, size: int, *, replace: bool = True, axis: int = 0, seed: int | None = None
) -> Value:
    """That many slices of `x` along an axis, each as likely as any other."""
    return on_value("random_choice", x, size, axis, replace, seed)


def __dir__() -> list[str]:
    return __all__
