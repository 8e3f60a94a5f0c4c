"""What NumPy's functions do with values.

An eager value passes for an array. But where a graph, a trace or a tape is recording, an array
would cut the record, so the functions in the table below are done with Tenon's ops instead.
"""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from tenon import _math, _shaping, _tree, linalg
from tenon._indexing import known_rank
from tenon._value import Value, as_ints, values


def _reduction(function: Callable[..., Value]) -> Callable[..., Value]:
    return lambda a, axis=None, *, keepdims=False: function(a, axis, keepdims=keepdims)


def _swapaxes(a: Value, axis1: int, axis2: int) -> Value:
    order = list(range(known_rank(a, "swapaxes")))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return _shaping.transpose(a, order)


def _moveaxis(a: Value, source: Any, destination: Any) -> Value:
    rank = known_rank(a, "moveaxis")
    # The sizes of an empty array show where NumPy moves each axis.
    return _shaping.transpose(a, np.moveaxis(np.empty(range(rank)), source, destination).shape)


def _dot(a: Any, b: Any) -> Any:
    left, right = values(a, b)
    ranks = known_rank(left, "dot"), known_rank(right, "dot")
    if 0 in ranks:
        return _math.multiply(a, b)
    return _math.matmul(left, right) if ranks[1] <= 2 else NotImplemented


def _norm(x: Value, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    is_vector = x.ndim == 1 if axis is None else len(as_ints(axis)) == 1
    if ord is not None and not (is_vector and ord > 0):
        return NotImplemented
    return linalg.norm(x, ord or 2, axis, keepdims=keepdims)


def _concatenate(parts: Any, /, axis: int | None = 0) -> Value:
    if axis is None:
        return _shaping.concatenate([_shaping.reshape(part, -1) for part in parts])
    return _shaping.concatenate(parts, axis)


#: Each takes NumPy's parameters, as far as it supports them, and may give `NotImplemented`.
_COUNTERPARTS: dict[Any, Callable[..., Any]] = {
    np.sum: _reduction(_math.sum),
    np.mean: _reduction(_math.mean),
    np.prod: _reduction(_math.prod),
    np.min: _reduction(_math.min),
    np.amin: _reduction(_math.min),
    np.max: _reduction(_math.max),
    np.amax: _reduction(_math.max),
    np.var: _math.var,
    np.std: _math.std,
    np.sort: _math.sort,
    np.einsum: lambda subscripts, *operands, optimize=False: (
        _math.einsum(subscripts, *operands) if isinstance(subscripts, str) else NotImplemented
    ),
    np.tril: _shaping.tril,
    np.triu: _shaping.triu,
    np.take_along_axis: _shaping.take_along_axis,
    np.cumsum: _math.cumsum,
    np.clip: lambda a, a_min, a_max: _math.clip(a, a_min, a_max),
    np.where: _math.where,
    np.dot: _dot,
    np.linalg.norm: _norm,
    np.reshape: _shaping.reshape,
    np.ravel: lambda a: _shaping.reshape(a, -1),
    np.squeeze: _shaping.squeeze,
    np.broadcast_to: _shaping.broadcast_to,
    np.transpose: _shaping.transpose,
    np.swapaxes: _swapaxes,
    np.moveaxis: _moveaxis,
    np.flip: _shaping.flip,
    np.concatenate: _concatenate,
    np.stack: _shaping.stack,
    np.split: _shaping.split,
    np.take: _shaping.take,
    np.tile: _shaping.tile,
    np.repeat: lambda a, repeats, axis=None: (
        _shaping.repeat(a, repeats, axis) if isinstance(repeats, int) else NotImplemented
    ),
    np.zeros_like: _shaping.zeros_like,
    np.ones_like: _shaping.ones_like,
}


def _call_counterpart(function: Any, args: Any, kwargs: Any) -> Any:
    counterpart = _COUNTERPARTS.get(function)
    if counterpart is None:
        return NotImplemented
    try:
        inspect.signature(counterpart).bind(*args, **kwargs)
    except TypeError:
        return NotImplemented
    return counterpart(*args, **kwargs)


def _is_discrete(result: object) -> bool:
    """Whether it holds only integers or truth values, through which no gradient would pass."""
    if isinstance(result, np.ndarray | np.generic):
        return bool(result.dtype.kind in "biu")
    return isinstance(result, int)


def call_numpy_function(_: Value, function: Any, __: Any, args: Any, kwargs: Any) -> Any:
    """`Value.__array_function__`."""
    given = [leaf for leaf in _tree.leaves((args, kwargs)) if isinstance(leaf, Value)]
    recorded = [value for value in given if value._is_recorded()]
    if recorded:
        result = _call_counterpart(function, args, kwargs)
        if result is not NotImplemented:
            return result
    if not all(value.is_eager for value in recorded):
        raise TypeError(
            f"numpy.{function.__name__} cannot take these arguments, whose elements are not known "
            "until a run: use Tenon's functions, or tenon.host_callback"
        )
    args, kwargs = _tree.map_leaves(
        lambda leaf: leaf._discrete_read() if isinstance(leaf, Value) else leaf, (args, kwargs)
    )
    result = function(*args, **kwargs)
    if result is None or not all(map(_is_discrete, _tree.leaves(result))):
        for value in recorded:
            value.numpy()  # The tape must learn that these numbers have left it.
    return result
