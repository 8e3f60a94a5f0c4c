"""Values, and how other things become them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from tenon import _core, _tree

if TYPE_CHECKING:
    from tenon._graph import Graph
    from tenon._indexing import Updater

__all__ = ["Value", "array", "group", "raw_op", "variable"]

#: The C++ builders, which take their arguments by position.
native = _core.make_builders()

Axes: TypeAlias = int | Sequence[int] | None
#: None stands for an unknown size, or for an unknown rank.
PartialShape: TypeAlias = Sequence[int | None] | None

_Function = TypeVar("_Function", bound=Callable[..., Any])


def described(function: _Function, name: str, doc: str) -> _Function:
    """Gives a generated function the name and the docstring that `help` should show."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def _operator(name: str, *, swapped: bool = False) -> Callable[[Value, Operand], Value]:
    def apply(self: Value, other: Operand) -> Value:
        if not isinstance(other, _OPERAND_TYPES):
            return cast(Value, NotImplemented)
        pair = (other, self) if swapped else (self, other)
        if name == "matmul":
            return build(name, *values(*pair), False, False)
        return build(name, *operands(*pair))

    return apply


def _operators(name: str) -> tuple[Callable[[Value, Operand], Value], ...]:
    return _operator(name), _operator(name, swapped=True)


def _unary(name: str) -> Callable[[Value], Value]:
    return lambda self: build(name, self)


class Value:
    """A tensor or an effect, which never changes.

    A value of a `Graph` stands for what a run will compute. An eager one, such as `tenon.array`
    makes, holds its elements. Operators and subscripts work on both as they do in NumPy.
    """

    __slots__ = ("_handle",)
    __array_priority__ = 100  # NumPy then leaves `array + value` to the value.
    _handle: Any

    if TYPE_CHECKING:
        # These are attached in _methods.py.
        all: ClassVar[Callable[..., Value]]
        any: ClassVar[Callable[..., Value]]
        argmax: ClassVar[Callable[..., Value]]
        argmin: ClassVar[Callable[..., Value]]
        argsort: ClassVar[Callable[..., Value]]
        astype: ClassVar[Callable[..., Value]]
        clip: ClassVar[Callable[..., Value]]
        cumsum: ClassVar[Callable[..., Value]]
        max: ClassVar[Callable[..., Value]]
        mean: ClassVar[Callable[..., Value]]
        min: ClassVar[Callable[..., Value]]
        prod: ClassVar[Callable[..., Value]]
        reshape: ClassVar[Callable[..., Value]]
        squeeze: ClassVar[Callable[..., Value]]
        std: ClassVar[Callable[..., Value]]
        sum: ClassVar[Callable[..., Value]]
        transpose: ClassVar[Callable[..., Value]]
        var: ClassVar[Callable[..., Value]]

        @property
        def at(self) -> Updater: ...
        def __getitem__(self, subscript: Any) -> Value: ...

    def __init__(self) -> None:
        raise TypeError("values are made by tenon.array, Graph.input and the like")

    @property
    def dtype(self) -> Any:
        """A NumPy dtype, or None for an effect."""
        return native.dtype(self)

    @property
    def shape(self) -> tuple[int | None, ...] | None:
        """What is known before a run, with None for an unknown size or rank."""
        return cast("tuple[int | None, ...] | None", native.shape(self))

    @property
    def ndim(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def name(self) -> str:
        """Such as "MatMul_2:0", by which a session or a loaded graph finds it."""
        return str(native.name(self))

    @property
    def graph(self) -> Graph:
        return cast("Graph", native.graph(self))

    @property
    def is_eager(self) -> bool:
        return bool(native.is_eager(self))

    @property
    def T(self) -> Value:
        return build("transpose", self, [])

    def numpy(self) -> NDArray[Any]:
        """A copy of what an eager value holds.

        No gradient can follow the copy, so one that might have to is an error. To look at a value
        in the middle of a differentiated computation, print it, or read its `stop_gradient`.
        """
        return np.asarray(native.to_tensor(self))

    def item(self) -> Any:
        return self.numpy().item()

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def _discrete_read(self) -> NDArray[Any]:
        """`numpy()` for a use that has no gradient, such as a comparison, so tapes allow it."""
        return self.numpy() if native.is_tracing() else np.asarray(native.peek(self))

    def _is_recorded(self) -> bool:
        """Whether a graph, a trace or a tape has to see what is computed from it."""
        if not self.is_eager or (native.is_tracing() and native.is_variable(self)):
            return True
        is_floating = self.dtype == "bfloat16" or getattr(self.dtype, "kind", "") == "f"
        return is_floating and bool(native.is_taping())

    def named(self, name: str) -> Value:
        """The same tensor under a name of your choice."""
        return build("named", self, name)

    def assign(self, value: Operand) -> Value:
        """The effect of storing `value` in this variable. If that is eager, it happens now."""
        return build("assign", *value_and_elements(self, value))

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("subtract")
    __mul__, __rmul__ = _operators("multiply")
    __truediv__, __rtruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__ = _operators("floor_divide")
    __mod__, __rmod__ = _operators("mod")
    __pow__, __rpow__ = _operators("power")
    __matmul__, __rmatmul__ = _operators("matmul")
    __and__, __rand__ = _operators("logical_and")
    __or__, __ror__ = _operators("logical_or")
    __lt__, __gt__ = _operators("less")
    __le__, __ge__ = _operators("less_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __neg__, __abs__, __invert__ = _unary("negative"), _unary("abs"), _unary("logical_not")
    __hash__ = object.__hash__

    def __pos__(self) -> Value:
        return snapshot(self)

    def __len__(self) -> int:
        if not self.shape or self.shape[0] is None:
            raise TypeError(f"{self!r} has no known length; tenon.shape gives it in a run")
        return self.shape[0]

    def __iter__(self) -> Iterator[Value]:
        return iter(build_all("unstack", self, 0))

    def __bool__(self) -> bool:
        if not self.is_eager:
            raise TypeError(f"{self!r} is not known until a run: use tenon.cond or tenon.where")
        return bool(self._discrete_read())

    def __int__(self) -> int:
        return int(self._discrete_read().item())

    def __float__(self) -> float:
        return float(self.item())

    def __array__(self, dtype: DTypeLike = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.numpy(), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        if not self.is_eager or native.is_variable(self):
            raise TypeError("a variable or a value of a graph cannot be copied or pickled")
        return array, (self.numpy(), self.dtype)

    def __format__(self, spec: str) -> str:
        return format(np.asarray(native.peek(self)), spec) if spec else repr(self)

    def __repr__(self) -> str:
        if is_effect(self):
            return f"<tenon.Value {self.name!r}, an effect>"
        if self.is_eager and isinstance(self.dtype, np.dtype):
            elements = np.array2string(native.peek(self), separator=", ", prefix="tenon.array(")
            return f"tenon.array({elements}, dtype={self.dtype})"
        return f"<tenon.Value {self.name!r} shape={self.shape} dtype={self.dtype}>"


Operand: TypeAlias = Value | ArrayLike
_OPERAND_TYPES = (Value, int, float, complex, str, bytes, list, tuple, np.ndarray, np.generic)


def build(name: str, *arguments: Any) -> Value:
    """Calls the C++ builder of that name."""
    return cast(Value, getattr(native, name)(*arguments))


def build_all(name: str, *arguments: Any) -> list[Value]:
    return cast(list[Value], getattr(native, name)(*arguments))


def is_effect(item: object) -> bool:
    return isinstance(item, Value) and item.dtype is None


def is_number(item: object) -> bool:
    return isinstance(item, int | float) and not isinstance(item, np.generic)


def dtype_of_numbers(*numbers: object) -> str | None:
    """The common dtype of Python numbers with no value among them: float32 if any is a float."""
    return "float32" if any(isinstance(number, float) for number in numbers) else None


def as_ints(numbers: int | Sequence[int]) -> list[int]:
    return [numbers] if isinstance(numbers, int | np.integer) else list(numbers)


@functools.cache
def eager_graph() -> Graph:
    return cast("Graph", native.eager_graph())


def home_of(*items: object, graph: Graph | None = None) -> Graph:
    """Where an op on these goes: `graph`, else the first value's graph, else the eager context."""
    if graph is not None:
        return graph
    for item in _tree.leaves(items):
        if isinstance(item, Value) and not item.is_eager:
            return item.graph
    return eager_graph()


def _dtype_beside(data: Any, beside: Any) -> Any:
    """The dtype for Python data that is combined with the dtype `beside`, or None for its own."""
    if not isinstance(beside, np.dtype) or any(hasattr(x, "dtype") for x in _tree.leaves(data)[:1]):
        return None
    kind = np.asarray(data).dtype.kind
    return beside if beside.kind in {"i": "iufc", "f": "fc"}.get(kind, kind) else None


def holds_values(data: Any) -> bool:
    return any(isinstance(leaf, Value) for leaf in _tree.leaves(data))


def to_value(home: Graph, item: Any, beside: Any = None) -> Value:
    if isinstance(item, list | tuple) and holds_values(item):
        item = build("stack", promoted(values(*item, home=home)), 0)
    if not isinstance(item, Value):
        return home.constant(item, _dtype_beside(item, beside))
    if not item.is_eager or home == eager_graph() or native.is_tracing():
        return item
    if native.is_variable(item):
        raise TypeError("an eager variable cannot be used in a graph: use Graph.variable")
    return home.constant(item.numpy(), item.dtype)


def values(*items: Any, home: Graph | None = None) -> list[Value]:
    """All as values of one graph, which is the eager one unless one of them has another."""
    home = home or home_of(*items)
    beside = next((item.dtype for item in _tree.leaves(items) if hasattr(item, "dtype")), None)
    return [to_value(home, item, beside) for item in items]


def separate_values(items: Sequence[Any], *near: object) -> list[Value]:
    """As `values`, for items whose dtypes have nothing to do with each other."""
    home = home_of(*items, *near)
    return [to_value(home, item) for item in items]


def operands(*items: Any, home: Graph | None = None) -> list[Any]:
    """As `values`, but Python's numbers stay numbers, so that they promote as in NumPy.

    If there are only numbers and no `home`, the first becomes an eager value.
    """
    typed = [item for item in items if not is_number(item)]
    if not typed and home is None:
        return [eager_graph().constant(items[0], dtype_of_numbers(*items)), *items[1:]]
    converted = iter(values(*typed, home=home))
    return [item if is_number(item) else next(converted) for item in items]


def value_and(x: Operand, *others: Any) -> list[Any]:
    """`x` as a value, and then the others as its operands."""
    return operands(*separate_values([x], *others), *others)


def value_and_elements(x: Operand, elements: Any) -> list[Any]:
    """As `value_and`, for what is stored into `x`. Arrays and lists go straight to its dtype."""
    if holds_values(elements) or is_number(elements):
        return value_and(x, elements)
    (target,) = values(x)
    return [target, target.graph.constant(elements, target.dtype)]


def promoted(parts: list[Value]) -> list[Value]:
    """All in the dtype that NumPy would join them in."""
    dtypes = {part.dtype for part in parts}
    if len(dtypes) > 1 and all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return [build("cast", part, np.result_type(*dtypes)) for part in parts]
    return parts


def snapshot(x: Value) -> Value:
    """`x`, or if that is a variable, what it holds now."""
    return build("snapshot", x)


def on_value(name: str, x: Operand, *options: Any) -> Value:
    return build(name, *values(x), *options)


def array(data: Operand, dtype: DTypeLike = None) -> Value:
    """An eager value with a copy of `data`. Python's numbers become int32 or float32."""
    if not holds_values(data):
        return eager_graph().constant(data, dtype)
    (value,) = values(data)
    return snapshot(value) if dtype is None else build("cast", value, dtype)


def variable(initial: Operand, *, name: str = "variable", trainable: bool = True) -> Value:
    """An eager variable: a value that stands for whatever it holds when it is used."""
    return eager_graph().variable(name, initial, trainable=trainable)


def group(*effects: Value) -> Value:
    """One effect that needs all of these."""
    return build("group", effects)


def raw_op(op: str, /, *inputs: Any, graph: Graph | None = None, **attributes: Any) -> Any:
    """Adds any op that `tenon ops` lists, with TensorFlow's names for it and its attributes.

    Gives its output, a list if it has several, or its effect if it has none. The items of an
    input that is a list of tensors are passed one by one.
    """
    home = home_of(*inputs, graph=graph)

    def is_plain(item: Any) -> bool:
        return all(type(x) is int for x in item) if isinstance(item, list) else is_number(item)

    given = [list(x) if isinstance(x, tuple) else x for x in inputs]
    given = [item if is_plain(item) else to_value(home, item) for item in given]
    outputs = build_all("raw_op", home, op, given, native.attributes(op, attributes))
    return outputs[0] if len(outputs) == 1 else outputs
