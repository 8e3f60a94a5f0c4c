"""Pictures of graphs, through Graphviz."""

from __future__ import annotations

import shutil
import subprocess
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tenon import _core
from tenon._value import Value, native

if TYPE_CHECKING:
    from tenon._graph import Graph
    from tenon._model import Model

__all__ = ["Drawing", "draw"]

_NOTEBOOK_SECONDS = 30


@dataclass(frozen=True, repr=False)
class Drawing:
    """A picture that a notebook shows. Without Graphviz, it shows the DOT text."""

    dot: str

    def svg(self, *, timeout: float | None = None) -> str:
        program = shutil.which("dot")
        if program is None:
            raise FileNotFoundError("drawing needs Graphviz's `dot`: apt install graphviz")
        return subprocess.run(
            [program, "-Tsvg"],
            input=self.dot,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            timeout=timeout,
            check=True,
        ).stdout

    def __repr__(self) -> str:
        return self.dot

    def _repr_svg_(self) -> str | None:
        try:
            return self.svg(timeout=_NOTEBOOK_SECONDS)
        except (OSError, subprocess.SubprocessError):
            return None


def draw(source: Graph | Model | Value, *, depth: int | None = None) -> Drawing:
    """The flow of data through a graph, through a model's default signature, or to a value.

    Nodes whose names agree in `depth` scopes share a box. By default, the picture fits a page.
    """
    if depth is not None and depth < 1:
        raise ValueError(f"depth must be at least 1, not {depth}")
    inputs: dict[str, str] = {}
    outputs: dict[str, str] = {}
    if isinstance(source, Value):
        if source.is_eager:
            raise TypeError("an eager value has no graph to draw")
        outputs = {source.name: source.name}
    elif isinstance(source, _core.Model) and source.signatures:
        signatures = source.signatures
        chosen = signatures.get("serving_default") or next(iter(signatures.values()))
        inputs = {key: info.tensor for key, info in chosen.inputs.items()}
        outputs = {key: info.tensor for key, info in chosen.outputs.items()}
    graph = source.graph if isinstance(source, Value | _core.Model) else source
    return Drawing(native.draw(graph, inputs, outputs, depth or 0))
