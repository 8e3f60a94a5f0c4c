"""Making one graph or model of several. Each keeps its own state, and none is changed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, TypeAlias

from tenon._graph import Graph
from tenon._model import Model, Session
from tenon._value import Value, native

__all__ = [
    "GraphSpec", "MergedGraph", "average_models", "chain_graphs", "chain_models",
    "concatenate_graphs", "concatenate_models",
]  # fmt: skip


@dataclass(frozen=True)
class GraphSpec:
    """A graph, and the values or names by which it is used."""

    graph: Graph
    inputs: Sequence[Value | str] = ()
    outputs: Sequence[Value | str] = ()
    _: KW_ONLY
    #: To run before any other node. If empty, what gives built variables their first values.
    init_op: Value | str = ""

    @property
    def _handle(self) -> Any:
        def name(item: Value | str) -> str:
            return native.name_in_graph(item, self.graph) if isinstance(item, Value) else item

        ends = [name(item) for item in self.inputs], [name(item) for item in self.outputs]
        return native.graph_spec(self.graph, *ends, name(self.init_op))


@dataclass(frozen=True, kw_only=True)
class MergedGraph(GraphSpec):
    """The nodes of graph `k` are named under "graph_k/". Its `init_op` runs those of all."""

    #: For each graph, from the names in its spec to those in the merged graph.
    input_names: list[dict[str, str]] = field(default_factory=list)
    output_names: list[dict[str, str]] = field(default_factory=list)


def handles(specs: Iterable[GraphSpec]) -> list[Any]:
    """The native specs. Making them before the native call keeps their errors from being hidden."""
    listed = list(specs)
    for spec in listed:
        if not isinstance(spec, GraphSpec):
            raise TypeError(f"expected a GraphSpec, but got {spec!r}")
    return [spec._handle for spec in listed]


def _merged(name: str, graphs: Sequence[GraphSpec]) -> MergedGraph:
    (*ends, init_op), inputs, outputs = getattr(native, name)(handles(graphs))
    return MergedGraph(*ends, init_op=init_op, input_names=inputs, output_names=outputs)


def concatenate_graphs(graphs: Sequence[GraphSpec]) -> MergedGraph:
    """The graphs side by side, with all their inputs and outputs in order."""
    return _merged("concatenate_graphs", graphs)


def chain_graphs(graphs: Sequence[GraphSpec]) -> MergedGraph:
    """The graphs composed: the outputs of each feed the inputs of the next, by position."""
    return _merged("chain_graphs", graphs)


#: A model, a model and a signature's key, or a session with its inputs and outputs by key.
Part: TypeAlias = (
    Model | tuple[Model, str] | tuple[Session, Mapping[str, Value], Mapping[str, Value]]
)


def _part(part: Part) -> Any:
    if not isinstance(part, tuple):
        return native.model_spec(part, "")
    return native.model_spec(*part) if len(part) == 2 else native.session_spec(*part)


def concatenate_models(models: Sequence[Part], *, threads: int = 0) -> Model:
    """The models side by side. The key "x" of model `k` becomes "graph_k_x".

    Each is a model, `(model, signature)`, or `(session, inputs, outputs)` with values by key.
    """
    return Model(native.concatenate_models(map(_part, models), threads))


def average_models(models: Sequence[Part], *, threads: int = 0) -> Model:
    """An ensemble: all get the same inputs, and each floating-point output is the mean of theirs.

    Entries are paired by key, or else by dtype and shape, and take the first model's keys.
    """
    return Model(native.average_models(map(_part, models), threads))


def chain_models(
    models: Sequence[Part],
    *,
    connections: Mapping[str, str] | Iterable[tuple[str, str]] = (),
    threads: int = 0,
) -> Model:
    """The models composed, in the order that data flows.

    An input is fed by the output that `connections` lead to it, or else by the one with its key.
    An input that is left takes the one spare output whose dtype and shape fit it. If that leaves a
    choice, the error asks for `connections`.
    """
    pairs = connections.items() if isinstance(connections, Mapping) else connections
    return Model(native.chain_models(map(_part, models), pairs, threads))
