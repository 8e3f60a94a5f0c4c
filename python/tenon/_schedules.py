"""Learning rates that change as training goes on."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from tenon._arguments import integer, number
from tenon._value import Operand, Value, build, native, values

#: Gives a learning rate from the number of steps taken so far, a float64 scalar that starts at 0.
Schedule: TypeAlias = Callable[[Value], Operand]


class _Builtin:
    """Holds only its recipe, so that it can be pickled with its optimiser."""

    def __init__(self, name: str, *options: Any) -> None:
        self._name, self._options = name, options
        self._make()  # This checks the options.

    def _make(self) -> Any:
        return getattr(native, self._name)(*self._options)

    def __call__(self, step: Operand) -> Value:
        return build("rate_at", self._make(), *values(step))

    def __repr__(self) -> str:
        return f"<{self._name}{self._options}>"


def linear_schedule(first: float, last: float, steps: int) -> Schedule:
    """Goes straight from `first` to `last` in that many steps, and stays there."""
    ends = number("first", first), number("last", last)
    return _Builtin("linear_schedule", *ends, integer("steps", steps))


def exponential_decay(
    first: float, factor: float, period: int, *, staircase: bool = False
) -> Schedule:
    """`first * factor ** (step / period)`. A staircase falls at the end of each period."""
    numbers = number("first", first), number("factor", factor), integer("period", period)
    return _Builtin("exponential_decay", *numbers, staircase)


def cosine_decay(peak: float, steps: int, *, warmup_steps: int = 0, last: float = 0) -> Schedule:
    """Falls from `peak` along half a cosine wave, which ends at `last` after `steps`.

    In the first `warmup_steps` of those, it rises straight from zero.
    """
    lengths = integer("steps", steps), integer("warmup_steps", warmup_steps)
    return _Builtin("cosine_decay", number("peak", peak), *lengths, number("last", last))


def piecewise_constant(boundaries: Sequence[int], rates: Sequence[float]) -> Schedule:
    """`rates[0]` at first, and `rates[i + 1]` from the step `boundaries[i]` on."""
    steps = [integer("each of boundaries", step) for step in boundaries]
    return _Builtin("piecewise_constant", steps, [number("each of rates", x) for x in rates])
