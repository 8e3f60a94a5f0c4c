"""Graphs with typed, structured parameters and results, in TensorFlow Federated's format."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, cast

from numpy.typing import DTypeLike

from tenon._errors import reading_files
from tenon._merging import GraphSpec, handles
from tenon._value import PartialShape, native

__all__ = [
    "Computation", "FunctionType", "SequenceType", "StructType", "TensorType", "Type",
    "chain_computations", "concatenate_computations",
]  # fmt: skip


class Type:
    """What all types have. Names count for equality, and an unknown size equals only another."""

    _handle: Any

    def _parts(self) -> tuple[Any, ...]:
        return tuple(native.open_type(self)[1:])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Type) and bool(native.types_equal(self, other))

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return str(native.type_to_string(self))


class TensorType(Type):
    """A dtype and a shape, in which None stands for any size, or for any shape."""

    def __init__(self, dtype: DTypeLike, shape: PartialShape = ()) -> None:
        self._handle = native.tensor_type(dtype, shape)

    @property
    def dtype(self) -> Any:
        return self._parts()[0]

    @property
    def shape(self) -> Any:
        return self._parts()[1]


class StructType(Type):
    """Its fields are ordered. Give them by name, or in a list of types and (name, type) pairs."""

    def __init__(
        self, fields: Mapping[str, Type] | Sequence[Type | tuple[str | None, Type]]
    ) -> None:
        listed = fields.items() if isinstance(fields, Mapping) else fields
        pairs = [("", item) if isinstance(item, Type) else item for item in listed]
        self._handle = native.struct_type([(name or "", item) for name, item in pairs])

    @property
    def fields(self) -> list[tuple[str | None, Type]]:
        return [(name or None, _to_type(handle)) for name, handle in self._parts()[0]]


class SequenceType(Type):
    """An element is a tensor, or a struct of such elements. A graph has it as a dataset."""

    def __init__(self, element: Type) -> None:
        self._handle = native.sequence_type(element)

    @property
    def element(self) -> Type:
        return _to_type(self._parts()[0])


class FunctionType(Type):
    """A computation's type. Its parameter is None if it takes no argument."""

    def __init__(self, parameter: Type | None, result: Type) -> None:
        self._handle = native.function_type(parameter, result)

    @property
    def parameter(self) -> Type | None:
        handle = self._parts()[0]
        return None if handle is None else _to_type(handle)

    @property
    def result(self) -> Type:
        return _to_type(self._parts()[1])


_KINDS = {
    "tensor": TensorType,
    "struct": StructType,
    "sequence": SequenceType,
    "function": FunctionType,
}


def _around(kind: type, handle: Any) -> Any:
    wrapper: Any = object.__new__(kind)
    wrapper._handle = handle
    return wrapper


def _to_type(handle: Any) -> Type:
    return cast(Type, _around(_KINDS[native.open_type(handle)[0]], handle))


def _to_datum(data: Any, kind: Any) -> Any:
    if isinstance(kind, TensorType):
        return native.tensor_datum(native.tensor(data, kind.dtype))
    if isinstance(kind, SequenceType):
        element = kind.element
        return native.list_datum([_to_datum(item, element) for item in data])
    fields = kind.fields
    if isinstance(data, Mapping):
        if set(data) != {name for name, _ in fields}:
            raise ValueError(f"expected {kind}, but got the fields {list(data)}")
        data = [data[name] for name, _ in fields]
    if len(data) != len(fields):
        raise ValueError(f"expected {kind}, but got {len(data)} items")
    return native.list_datum(
        [_to_datum(x, part) for x, (_, part) in zip(data, fields, strict=True)]
    )


def _from_datum(datum: Any, kind: Any) -> Any:
    content = native.open_datum(datum)
    if isinstance(kind, TensorType):
        return content
    if isinstance(kind, SequenceType):
        element = kind.element
        return [_from_datum(item, element) for item in content]
    names = [name for name, _ in kind.fields]
    items = [_from_datum(x, part) for x, (_, part) in zip(content, kind.fields, strict=True)]
    return dict(zip(names, items, strict=True)) if names and all(names) else tuple(items)


class Computation:
    """A function that a graph computes. Any number of threads may call it."""

    def __init__(self, spec: GraphSpec, type: FunctionType) -> None:
        """The type's tensors and sequences, depth first, are the spec's inputs and outputs."""
        self._handle = native.computation(*handles([spec]), type)

    @staticmethod
    def parse(data: bytes) -> Computation:
        """From a serialised `Computation` message of the kind `tensorflow`."""
        return _computation(native.parse_computation(data))

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Computation:
        with reading_files():
            return _computation(native.load_computation(os.fspath(path)))

    def serialize(self) -> bytes:
        return bytes(native.serialize_computation(self))

    def save(self, path: str | os.PathLike[str]) -> None:
        native.save_computation(self, os.fspath(path))

    @property
    def type(self) -> FunctionType:
        return cast(FunctionType, _to_type(native.computation_type(self)))

    @property
    def spec(self) -> GraphSpec:
        *ends, init_op = native.computation_spec(self)
        return GraphSpec(*ends, init_op=init_op)

    def __call__(self, argument: Any = None) -> Any:
        """A sequence is a list. A struct is a tuple, or a dict if all its fields have names."""
        parameter = self.type.parameter
        if (parameter is None) != (argument is None):
            wanted = "no argument" if parameter is None else "an argument"
            raise TypeError(f"a computation of the type {self.type} takes {wanted}")
        datum = None if parameter is None else _to_datum(argument, parameter)
        return _from_datum(native.compute(self, datum), self.type.result)

    def __reduce__(self) -> tuple[Any, ...]:
        return Computation.parse, (self.serialize(),)

    def __repr__(self) -> str:
        return f"<tenon.federated.Computation {self.type}>"


def _computation(handle: Any) -> Computation:
    return cast(Computation, _around(Computation, handle))


def concatenate_computations(computations: Sequence[Computation]) -> Computation:
    """Two or more side by side, with a struct of their results, and one of their parameters."""
    return _computation(native.concatenate_computations(computations))


def chain_computations(computations: Sequence[Computation]) -> Computation:
    """Two or more composed. The type of each one's result must be the next one's parameter's."""
    return _computation(native.chain_computations(computations))


def __dir__() -> list[str]:
    return __all__
