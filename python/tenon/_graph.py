"""Graphs to build on."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from numpy.typing import DTypeLike

from tenon import _drawing
from tenon._errors import reading_files
from tenon._function import ConcreteFunction
from tenon._value import Operand, PartialShape, Value, build, build_all, native, to_value

__all__ = ["Graph", "Node", "simplify"]


@dataclass(frozen=True)
class Node:
    """What `Graph.nodes` tells of a node."""

    name: str
    #: TensorFlow's name for it, such as "MatMul".
    op: str


class Graph:
    """A computation, which grows as functions are applied to its values.

    It holds no state: a `Session` or an `Evaluator` does. No thread may add to it while another
    runs it.
    """

    def __init__(self) -> None:
        self._handle = native.new_graph()

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Graph:
        """The graph of a GraphDef, MetaGraph or SavedModel. No variable is restored."""
        with reading_files():
            return cast(Graph, native.load_graph(os.fspath(path)))

    @classmethod
    def parse(cls, data: bytes) -> Graph:
        """As `load`, from the bytes of the file."""
        return cast(Graph, native.parse_graph(data))

    def input(self, name: str, dtype: DTypeLike = "float32", shape: PartialShape = None) -> Value:
        """A tensor that is given for each run. None stands for any size, or for any shape."""
        return build("input", self, name, dtype, shape)

    def constant(self, data: Operand, dtype: DTypeLike = None) -> Value:
        """Holds a copy of `data`. Python's numbers become int32 or float32."""
        return build("constant", self, data, dtype)

    def variable(self, name: str, initial: Operand, *, trainable: bool = True) -> Value:
        """A tensor that lasts from run to run. `initial` needs a known shape, and no input."""
        first = to_value(self, initial)
        return build("variable", self, name, first, trainable)

    def __getitem__(self, name: str) -> Value:
        """A tensor by its name, such as "dense/Relu:0", where ":0" may be left out."""
        return build("value", self, name)

    def nodes(self) -> list[Node]:
        return [Node(*node) for node in native.nodes(self)]

    def variables(self) -> list[Value]:
        return build_all("variables", self)

    def functions(self) -> dict[str, ConcreteFunction]:
        """The graph's library, by name. What a function once captured are its last arguments."""
        return {name: ConcreteFunction(handle) for name, handle in native.functions(self).items()}

    def add_function(self, function: ConcreteFunction) -> None:
        """Adds a function and its callees to the library, as a call does."""
        native.add_function(self, function)

    def finalize(self) -> None:
        """From now on, adding a node or a function is an error."""
        native.finalize(self)

    @property
    def is_finalized(self) -> bool:
        return bool(native.is_finalized(self))

    def to_dot(self) -> str:
        """Every node, in Graphviz's language. `tenon.draw` gives a simpler picture."""
        return str(native.graph_to_dot(self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and hash(self) == hash(other)

    def __hash__(self) -> int:
        return int(native.graph_id(self))

    def __repr__(self) -> str:
        return f"<tenon.Graph of {len(self.nodes())} nodes>"

    def _repr_svg_(self) -> str | None:
        return _drawing.draw(self)._repr_svg_()


def simplify(outputs: Sequence[Value], *, inputs: Sequence[Value] = ()) -> Graph:
    """A new graph that computes `outputs` with less work, from `inputs` if any are given.

    Inputs, variables and outputs keep their names, by which the new graph finds them.
    """
    if len(outputs) == 0:
        raise ValueError("there must be at least one output")
    return cast(Graph, native.simplify(outputs, inputs))
