"""Computing again only what has changed."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from numpy.typing import NDArray

from tenon._drawing import Drawing
from tenon._value import Operand, Value, native

if TYPE_CHECKING:
    from tenon import Session

__all__ = ["Evaluator", "ValueStatus"]


@dataclass(frozen=True)
class ValueStatus:
    """What an evaluator knows of a value."""

    #: As far as it follows from what has been assigned.
    shape: tuple[int | None, ...] | None
    #: Whether its tensor is at hand, so that reading it computes nothing.
    is_valid: bool
    #: Whether its tensor is kept once computed. If not, its memory goes to other values.
    is_kept: bool
    is_frozen: bool
    #: Values with one number share memory. None if it was never computed, or was fused.
    block: int | None
    #: How often its node was computed.
    runs: int


class Evaluator:
    """Computes values on demand and remembers them.

    `evaluator[x] = data` assigns to an input or a variable, and `evaluator[y]` reads any value,
    computing only what depends on assignments since the last read. Arrays are copied both ways.
    One thread at a time may use it.
    """

    def __init__(
        self, outputs: Value | Sequence[Value], *, session: Session | None = None, threads: int = 0
    ) -> None:
        """With a `session`, it shares that one's variables, tables and threads."""
        listed = [outputs] if isinstance(outputs, Value) else outputs
        self._handle = native.evaluator(listed, session, threads)
        self._is_single = isinstance(outputs, Value)
        self._in_use = threading.Lock()

    def _call(self, name: str, *arguments: Any) -> Any:
        if not self._in_use.acquire(blocking=False):
            raise RuntimeError("the evaluator is in use, by another thread or around this callback")
        try:
            return getattr(native, name)(self, *arguments)
        finally:
            self._in_use.release()

    def __setitem__(self, target: Value, data: Operand) -> None:
        if not isinstance(target, Value) or target.dtype is None:
            raise TypeError(f"only an input or a variable can be assigned, not {target!r}")
        if isinstance(data, Value) and not data.is_eager:
            self._call("assign_value", target, data)
        else:
            self._call("assign_tensor", target, native.tensor(data, target.dtype))

    def __getitem__(self, value: Value) -> NDArray[Any]:
        return cast(NDArray[Any], self._call("read", value))

    def evaluate(self) -> Any:
        """The outputs, with None for an effect. Random values and effects happen again."""
        results = self._call("evaluate")
        return results[0] if self._is_single else results

    def feed_back(self, source: Value, target: Value) -> None:
        """Makes each `step` end by assigning `source` to `target`, an input or a variable."""
        self._call("feed_back", source, target)

    def step(self) -> Any:
        """`evaluate`, and then all the assignments of `feed_back` at once."""
        results = self._call("step")
        return results[0] if self._is_single else results

    def freeze(self, value: Value) -> None:
        """Makes the value's node a constant, with what it is now."""
        self._call("freeze", value)

    def unfreeze(self, value: Value) -> None:
        self._call("unfreeze", value)

    def keep(self, value: Value) -> None:
        """Keeps the value out of buffer reuse and fusion, so that it stays valid once computed."""
        self._call("keep", value)

    def status(self, value: Value) -> ValueStatus:
        return ValueStatus(*self._call("status", value))

    def describe(self, value: Value) -> str:
        """One line, such as "#4 MatMul:0 (MatMul) float32[3,3], valid, kept, block 0, 1 run"."""
        return str(self._call("describe", value))

    @property
    def activation_bytes(self) -> int:
        """The memory of the kept values, and of those that the last read passed through."""
        return int(self._call("activation_bytes"))

    def to_dot(self) -> str:
        """Its nodes in Graphviz's language, with their status and coloured by memory block."""
        return str(self._call("evaluator_to_dot"))

    def _repr_svg_(self) -> str | None:
        return Drawing(self.to_dot())._repr_svg_()
