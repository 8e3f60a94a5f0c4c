"""Python functions, traced into pieces of graph."""

from __future__ import annotations

import functools
import inspect
import types
import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import DTypeLike

from tenon import _tree
from tenon._tree import Mark
from tenon._value import (
    PartialShape,
    Value,
    build_all,
    group,
    home_of,
    is_effect,
    native,
    operands,
    separate_values,
)

if TYPE_CHECKING:
    from tenon._graph import Graph

__all__ = ["ConcreteFunction", "Function", "Spec", "function"]


@dataclass(frozen=True)
class Spec:
    """What is known of a tensor. None stands for any size, or for any shape."""

    _leaf_test = None  # It stands for a tensor, so it is not taken apart as a tree.

    dtype: DTypeLike = "float32"
    shape: PartialShape = None


class Results:
    """Remembers how the result of traced code was nested, while C++ sees a list of values."""

    def __init__(self) -> None:
        #: Its leaves say whether they were effects.
        self.nesting: Any = None

    def flatten(self, result: Any, *near: object) -> list[Value]:
        self.nesting = _tree.map_leaves(
            lambda x: Mark.EFFECT if is_effect(x) else Mark.TENSOR, result
        )
        return separate_values(_tree.leaves(result), *near)

    def rebuild(self, outputs: list[Value]) -> Any:
        """The outputs of a call, nested as the traced code's result was.

        Where that had an effect, the result is the effect of the whole call. Code that returned
        None also gives that effect in a graph, since a session needs something to run.
        """
        if self.nesting is None:
            return None if outputs[0].is_eager or native.is_tracing() else outputs[0]
        tensors = iter(outputs)
        return _tree.map_leaves(
            lambda mark: group(*outputs) if mark is Mark.EFFECT else next(tensors), self.nesting
        )


class ConcreteFunction:
    """One trace of a function. It takes the tensors among the arguments, depth first."""

    def __init__(self, _handle: Any, _results: Results | None = None, /) -> None:
        self._handle, self._results = _handle, _results

    @classmethod
    def parse(cls, data: bytes, *, callees: Sequence[ConcreteFunction] = ()) -> ConcreteFunction:
        """From a binary FunctionDef. What were captures are now its last arguments."""
        return cls(native.parse_function(data, callees))

    def serialize(self) -> bytes:
        """A binary FunctionDef."""
        return bytes(native.serialize_function(self))

    @property
    def name(self) -> str:
        return str(native.function_name(self))

    @property
    def arguments(self) -> list[Spec]:
        return [Spec(*spec) for spec in native.arguments(self)]

    @property
    def results(self) -> list[Spec]:
        return [Spec(*spec) for spec in native.results(self)]

    @property
    def captures(self) -> list[Value]:
        """The values from outside that a call passes too. A variable is here as its handle."""
        return cast(list[Value], native.captures(self))

    @property
    def callees(self) -> list[ConcreteFunction]:
        return [ConcreteFunction(handle) for handle in native.callees(self)]

    def __call__(self, *arguments: Any, graph: Graph | None = None) -> Any:
        given = _tree.leaves(arguments)
        home = home_of(*given, *self.captures, graph=graph)
        outputs = build_all("call", home, self, operands(*given, home=home))
        if self._results is not None:
            return self._results.rebuild(outputs)
        return outputs[0] if len(outputs) == 1 else outputs

    def __repr__(self) -> str:
        return f"<tenon.ConcreteFunction {self.name}>"


def _is_traced(leaf: object) -> bool:
    """Whether it becomes an argument. A variable is captured instead, so it can be assigned."""
    if isinstance(leaf, Value):
        return not native.is_variable(leaf)
    return isinstance(leaf, Spec) or (hasattr(leaf, "__array__") and not isinstance(leaf, type))


def _spec_of(leaf: Any) -> tuple[Any, PartialShape]:
    if not isinstance(leaf, Spec | Value):
        leaf = np.asarray(leaf)
    return native.as_dtype(leaf.dtype), None if leaf.shape is None else tuple(leaf.shape)


def _key_of(leaf: Any) -> Hashable:
    if _is_traced(leaf):
        return Spec, _spec_of(leaf)
    if isinstance(leaf, Value):
        return Value, leaf.graph, native.place(leaf)
    if not isinstance(leaf, Hashable):
        raise TypeError(f"an argument must be an array or hashable, not {type(leaf).__name__}")
    return type(leaf), leaf.hex() if isinstance(leaf, float) else leaf


class Function:
    """What the decorator `function` makes."""

    def __init__(self, _code: Callable[..., Any], /) -> None:
        functools.update_wrapper(self, _code, updated=())
        self._code = _code
        self._signature = inspect.signature(_code)
        # Each entry keeps its untraced arguments alive, so that no new object reuses their ids.
        self._traces: dict[Hashable, tuple[ConcreteFunction, list[Any]]] = {}
        self._traces_by_instance: dict[int, Any] = {}

    def __get__(self, instance: object, owner: type | None = None) -> Function:
        """As a method, it has traces for each instance, which do not keep that alive."""
        if instance is None:
            return self
        if id(instance) not in self._traces_by_instance:
            weakref.finalize(instance, self._traces_by_instance.pop, id(instance), None)
        method = Function(types.MethodType(self._code, instance))
        method._traces = self._traces_by_instance.setdefault(id(instance), {})
        return method

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        bound = self._signature.bind(*args, **kwargs)
        return self._trace(bound)(*filter(_is_traced, _tree.leaves([*bound.arguments.values()])))

    def trace(self, /, *args: Any, **kwargs: Any) -> ConcreteFunction:
        """The trace for these arguments, among which a `Spec` stands for a tensor."""
        return self._trace(self._signature.bind(*args, **kwargs))

    @property
    def traces(self) -> list[ConcreteFunction]:
        """In the order in which they were made."""
        return [concrete for concrete, _ in self._traces.values()]

    def _trace(self, bound: inspect.BoundArguments) -> ConcreteFunction:
        bound.apply_defaults()
        tree = list(bound.arguments.values())
        given = _tree.leaves(tree)
        key = _tree.structure(tree), tuple(map(_key_of, given))
        known = self._traces.get(key)
        # A function that captured values of an enclosing trace is of no use once that has ended.
        if known is not None and not any(map(native.is_spent, known[0].captures)):
            return known[0]

        results = Results()

        def record(stand_ins: list[Value]) -> list[Value]:
            remaining = iter(stand_ins)
            filled = _tree.map_leaves(lambda x: next(remaining) if _is_traced(x) else x, tree)
            inner = inspect.BoundArguments(
                self._signature, type(bound.arguments)(zip(bound.arguments, filled, strict=True))
            )
            return results.flatten(self._code(*inner.args, **inner.kwargs))

        specs = [
            native.spec(*_spec_of(leaf), name.lstrip("_") if name.isascii() else "")
            for name, argument in bound.arguments.items()
            for leaf in filter(_is_traced, _tree.leaves(argument))
        ]
        name = getattr(self._code, "__name__", "function")
        concrete = ConcreteFunction(native.trace_function(name, specs, record), results)
        self._traces[key] = concrete, [leaf for leaf in given if not _is_traced(leaf)]
        return concrete


def function(code: Callable[..., Any], /) -> Function:
    """Decorates code so that it is traced once for each signature, and then run as a graph.

    Arrays and values among the arguments count by dtype and shape. Anything else, such as a Python
    number, is fixed in the trace, and counts by its value. Arguments and results may be nested in
    tuples, lists, dicts, dataclasses and modules. On values of a graph, a call adds a node.
    Otherwise it runs now.
    """
    return Function(code)
