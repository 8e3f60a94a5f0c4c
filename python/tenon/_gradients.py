"""Differentiation. Arguments and results may be nested in tuples, lists and dicts."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tenon import _tree
from tenon._math import copy
from tenon._shaping import ones_like
from tenon._value import Value, as_ints, build_all, home_of, native, separate_values, to_value

__all__ = ["Tape", "grad", "gradients", "jvp", "trainable_variables", "value_and_grad", "vjp"]


class Tape:
    """Within `with Tape():`, `gradients` and optimisers work on what the thread computes eagerly.

    The tape keeps those tensors alive, so make one for each step of a loop.
    """

    def __init__(self) -> None:
        self._open: list[Any] = []

    def __enter__(self) -> "Tape":
        self._open.append(native.open_tape())
        return self

    def __exit__(self, *exception: object) -> None:
        self._open.pop()


def _paired(given: Any, tree: Any, partners: list[Value], what: str) -> list[Value]:
    _tree.check_alike(given, tree, f"the {what} and their values")
    pairs = zip(_tree.leaves(given), partners, strict=True)
    return [to_value(home_of(partner), item, partner.dtype) for item, partner in pairs]


def gradients(ys: Any, xs: Any, *, cotangents: Any = None) -> Any:
    """The gradient of the sum of `ys` by each of `xs`, which are values that they were built from.

    `cotangents`, nested as `ys` are, weigh the sum. Where nothing depends on an x, it gets zeros.
    """
    sources = _tree.leaves(xs)
    results = separate_values(_tree.leaves(ys), *sources)
    if cotangents is None and len(results) == 1:
        return _tree.rebuild(xs, build_all("gradients", results[0], sources))
    if cotangents is None:
        cotangents = _tree.rebuild(ys, map(ones_like, results))
    weights = _paired(cotangents, ys, results, "cotangents")
    return _tree.rebuild(xs, build_all("vjp", results, sources, weights))


def trainable_variables(loss: Value) -> list[Value]:
    """The variables that `loss` varies with, less any that are marked as not trainable."""
    return build_all("trainable_variables", loss)


def _watched(tree: Any, *near: Any) -> Any:
    """Copies of the arguments to differentiate by.

    The function may also use the originals, as through a closure. Those uses must not count.
    """
    return _tree.rebuild(tree, map(copy, separate_values(_tree.leaves(tree), *near)))


def differentiate(
    derive: Callable[[Any, Any], Any],
    function: Callable[..., Any],
    argnums: int | Sequence[int],
    has_aux: bool,
    args: Sequence[Any],
    kwargs: dict[str, Any],
) -> tuple[Any, Any]:
    """The function's result, and what `derive` makes of that and the arguments at `argnums`."""
    places = as_ints(argnums)
    if not all(-len(args) <= place < len(args) for place in places):
        raise TypeError(f"argnums is {argnums}, but {len(args)} are passed by position")
    arguments = list(args)
    with Tape():
        for place in places:
            arguments[place] = _watched(args[place], *_tree.leaves((args, kwargs)))
        result = function(*arguments, **kwargs)
        if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError("with has_aux, the function must return a pair")
        chosen = tuple(arguments[place] for place in places)
        sources = chosen if isinstance(argnums, Sequence) else chosen[0]
        return result, derive(result[0] if has_aux else result, sources)


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """As `grad`, but the new function gives the old one's result, and then the gradient."""

    @functools.wraps(function)
    def differentiated(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        return differentiate(gradients, function, argnums, has_aux, args, kwargs)

    return differentiated


def grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that gives the gradient of the sum of `function`'s result, by these arguments.

    With `has_aux`, `function` returns a pair, whose second item comes back after the gradient.
    """
    both = value_and_grad(function, argnums, has_aux=has_aux)

    @functools.wraps(function)
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        result, slopes = both(*args, **kwargs)
        return (slopes, result[1]) if has_aux else slopes

    return differentiated


def vjp(function: Callable[..., Any], primals: Sequence[Any], cotangents: Any) -> tuple[Any, Any]:
    """Reverse mode: `function(*primals)`, and from its cotangents one for each of `primals`."""
    with Tape():
        arguments = _watched(tuple(primals), *_tree.leaves(cotangents))
        result = function(*arguments)
        return result, gradients(result, arguments, cotangents=cotangents)


def jvp(
    function: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any]
) -> tuple[Any, Any]:
    """Forward mode: `function(*primals)`, and its tangents from one for each of `primals`."""
    with Tape():
        arguments = _watched(tuple(primals), *_tree.leaves(tangents))
        result = function(*arguments)
        sources = _tree.leaves(arguments)
        results = separate_values(_tree.leaves(result), *sources)
        steps = _paired(tangents, arguments, sources, "tangents")
        return result, _tree.rebuild(result, build_all("jvp", results, sources, steps))
