"""Mapping code over a batch, whole matrices of derivatives, and derivatives of your own.

These take JAX's arguments, and nest with each other and with `grad`, `jvp` and `function`.
"""

import functools
import inspect
import threading
from collections.abc import Callable, Sequence
from typing import Any

from tenon import _tree
from tenon._function import ConcreteFunction, Results
from tenon._gradients import differentiate
from tenon._math import copy
from tenon._shaping import zeros, zeros_like
from tenon._value import Value, build_all, home_of, is_effect, native, separate_values, to_value

__all__ = ["custom_vjp", "hessian", "jacobian", "vmap"]


def _children(tree: Any) -> dict[Any, Any] | None:
    """The items of a tuple, a list or a dict, in the order of their leaves. None for a leaf."""
    if isinstance(tree, dict):
        return {key: tree[key] for key in sorted(tree, key=repr)}
    return dict(enumerate(tree)) if isinstance(tree, tuple | list) else None


def _axis_for_each(axes: Any, tree: Any, option: str) -> list[int | None]:
    """An axis for each leaf of `tree`, from `axes`, which is nested like its outer levels."""
    if axes is None or (hasattr(axes, "__index__") and not isinstance(axes, bool)):
        return [axes] * len(_tree.leaves(tree))
    given, parts = _children(axes), _children(tree)
    if given is None:
        raise TypeError(f"{option} must hold integers and None, not {axes!r}")
    if parts is None or list(given) != list(parts):
        shown = _tree.map_leaves(lambda _: "*", tree)
        raise ValueError(f"{option} has {axes!r} for values that are nested as {shown}")
    return [axis for key in parts for axis in _axis_for_each(given[key], parts[key], option)]


def _example_spec(x: Value, axis: int) -> Any:
    shape = x.shape
    if shape is not None:
        if not -len(shape) <= axis < len(shape):
            raise ValueError(f"in_axes has the axis {axis} for a value of the shape {shape}")
        shape = tuple(size for i, size in enumerate(shape) if i != axis % len(shape))
    return native.spec(x.dtype, shape, "")


def vmap(
    fun: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0, *, axis_size: int | None = None
) -> Callable[..., Any]:
    """A function that applies `fun` to a batch of examples, with each op working on all of them.

    `fun` is traced at each call, unless that is within a `function`. It may read variables, but not
    change them. Each example gets random draws of its own.

    Args:
        in_axes: The axis along which the arguments hold the examples, or one for each positional
            argument, nested as deep as need be. What has None is given whole to every example.
            Keyword arguments are mapped along axis 0.
        out_axes: The same for the results. One with None must not depend on the example.
        axis_size: The number of examples, which is needed only if no argument is mapped.
    """

    @functools.wraps(fun)
    def batched(*args: Any, **kwargs: Any) -> Any:
        given = _tree.leaves((args, kwargs))
        axes = _axis_for_each(in_axes, args, "in_axes") + _axis_for_each(0, kwargs, "in_axes")
        mapped = [(leaf, axis) for leaf, axis in zip(given, axes, strict=True) if axis is not None]
        if axis_size is not None:
            mapped.append((zeros(axis_size, "bool"), 0))
        if not mapped:
            raise ValueError("vmap needs an argument with an axis to map over, or an axis_size")
        stacks = separate_values([leaf for leaf, _ in mapped], *given)
        stack_axes = [axis for _, axis in mapped]
        # As values, arrays are passed to the traced code. Otherwise it would hold copies of them.
        whole = [
            to_value(home_of(*stacks), leaf) if axis is None and _is_array(leaf) else leaf
            for leaf, axis in zip(given, axes, strict=True)
        ]
        results, result_axes = Results(), list[int | None]()

        def record(example: list[Value]) -> list[Value]:
            slices = iter(example)
            pairs = zip(whole, axes, strict=True)
            leaves = [leaf if axis is None else next(slices) for leaf, axis in pairs]
            inner_args, inner_kwargs = _tree.rebuild((args, kwargs), leaves)
            result = fun(*inner_args, **inner_kwargs)
            outs = zip(
                _tree.leaves(result), _axis_for_each(out_axes, result, "out_axes"), strict=True
            )
            result_axes.extend(axis for leaf, axis in outs if not is_effect(leaf))
            return results.flatten(result)

        specs = list(map(_example_spec, stacks, stack_axes))
        traced = ConcreteFunction(native.trace_function("example", specs, record))
        return results.rebuild(build_all("vmap", stacks, traced, stack_axes, result_axes))

    return batched


def _is_array(leaf: object) -> bool:
    kind = getattr(getattr(leaf, "dtype", None), "kind", "O")
    return kind not in "OUS" and getattr(leaf, "ndim", 0) != 0


def _jacobians(ys: Any, xs: Any) -> Any:
    sources = _tree.leaves(xs)

    def of_one(y: Any) -> Any:
        return _tree.rebuild(xs, build_all("jacobians", *separate_values([y], *sources), sources))

    return _tree.map_leaves(of_one, ys)


def jacobian(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that gives the derivative of each element of the result by each of the arguments'.

    It is nested as the result is, and within that as the arguments are. Each tensor has the axes of
    a result, and then those of an argument. `has_aux` is as for `grad`.
    """

    @functools.wraps(fun)
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        result, slopes = differentiate(_jacobians, fun, argnums, has_aux, args, kwargs)
        return (slopes, result[1]) if has_aux else slopes

    return differentiated


def hessian(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """The `jacobian` of the `jacobian`."""
    return jacobian(jacobian(fun, argnums, has_aux), argnums, has_aux)


class _Nesting(threading.local):
    depth = 0


class custom_vjp:
    """Decorates a function so that its derivative is the one that `defvjp` gives it.

    The arguments at `nondiff_argnums` may be any objects. Gradients reach only the others, and not
    values that the function takes from elsewhere.
    """

    # `fwd` and `bwd` may call the function itself. Such a call has the custom derivative too, which
    # second derivatives need, but calls that are nested deeper than this do not.
    _DEEPEST = 2

    def __init__(self, fun: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        functools.update_wrapper(self, fun, updated=())
        self._fun, self._nondiff = fun, sorted(nondiff_argnums)
        self._rules: tuple[Callable[..., Any], Callable[..., Any]] | None = None
        self._nesting = _Nesting()

    def defvjp(
        self, fwd: Callable[..., tuple[Any, Any]], bwd: Callable[..., Sequence[Any]]
    ) -> None:
        """Sets the derivative.

        Args:
            fwd: Takes the function's arguments, and gives its result and any residuals.
            bwd: Takes the arguments at `nondiff_argnums`, the residuals and the result's cotangent.
                It gives a tuple with a cotangent for each other argument, or None for zeros.
        """
        self._rules = fwd, bwd

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._rules is None:
            raise TypeError("a custom_vjp function needs its defvjp before it is called")
        bound = inspect.signature(self._fun).bind(*args, **kwargs)
        bound.apply_defaults()
        if bound.kwargs:
            raise TypeError(f"custom_vjp needs arguments that have positions: {list(bound.kwargs)}")
        arguments = list(bound.args)
        if not all(0 <= place < len(arguments) for place in self._nondiff):
            raise TypeError(f"nondiff_argnums is {self._nondiff}, for {len(arguments)} arguments")
        places = [place for place in range(len(arguments)) if place not in self._nondiff]
        primals = tuple(arguments[place] for place in places)
        xs = separate_values(_tree.leaves(primals))
        is_recorded = native.is_tracing() or any(x._is_recorded() for x in xs)
        # A variable is read once, so that the residuals hold what the result was computed from.
        xs = [copy(x) if native.is_variable(x) else x for x in xs]
        primals = _tree.rebuild(primals, xs)
        for place, primal in zip(places, primals, strict=True):
            arguments[place] = primal
        if not is_recorded or self._nesting.depth >= self._DEEPEST:
            return self._fun(*arguments)
        self._nesting.depth += 1
        try:
            return self._apply(*self._rules, arguments, primals)
        finally:
            self._nesting.depth -= 1

    def _apply(
        self,
        fwd: Callable[..., Any],
        bwd: Callable[..., Any],
        arguments: list[Any],
        primals: tuple[Any, ...],
    ) -> Any:
        pair = fwd(*arguments)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError("fwd must return a pair: the result and the residuals")
        result, residuals = pair

        def pullback(cotangents: list[Value]) -> list[Value]:
            fixed = [arguments[place] for place in self._nondiff]
            slopes = bwd(*fixed, residuals, _tree.rebuild(result, cotangents))
            if not isinstance(slopes, tuple | list) or len(slopes) != len(primals):
                raise TypeError(f"bwd must return a tuple of {len(primals)} cotangents")
            return _cotangents(slopes, primals)

        xs = _tree.leaves(primals)
        ys = separate_values(_tree.leaves(result), *xs)
        return _tree.rebuild(
            result, build_all("custom_vjp", ys, separate_values(xs, *ys), pullback)
        )


def _cotangents(slopes: Any, primals: Any) -> list[Value]:
    """A cotangent for each leaf of `primals`. In `slopes`, None stands for zeros at any level."""
    if slopes is None:
        return list(map(zeros_like, _tree.leaves(primals)))
    if isinstance(primals, Value):
        return [to_value(home_of(primals), slopes, primals.dtype)]
    given, parts = _children(slopes), _children(primals)
    if given is None or parts is None or list(given) != list(parts):
        _tree.check_alike(slopes, primals, "the cotangents from bwd and the arguments")
        return _cotangents(_tree.leaves(slopes), _tree.leaves(primals))
    return [leaf for key in parts for leaf in _cotangents(given[key], parts[key])]
