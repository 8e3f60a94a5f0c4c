"""Optimisers. A step is an effect: a graph runs it for each batch, and eager code takes it now.

A learning rate is a number, a scalar value such as an input, or a schedule: a function of the
number of steps taken so far. With `clip_norm`, a step first applies `clip_by_global_norm`. A `lazy`
one leaves alone each row whose gradient is all zeros, so that a step on an embedding costs only the
rows that were read.

What an optimiser remembers is held in further variables. That state belongs to the optimiser, so in
eager code make the optimiser once, before the loop: a new one starts from nothing.
"""

import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, TypeAlias

from tenon import _tree
from tenon._arguments import number, refuse
from tenon._gradients import trainable_variables
from tenon._schedules import (
    Schedule,
    cosine_decay,
    exponential_decay,
    linear_schedule,
    piecewise_constant,
)
from tenon._value import (
    Operand,
    Value,
    build,
    build_all,
    home_of,
    is_number,
    native,
    operands,
    separate_values,
    to_value,
)

__all__ = [
    "SGD", "Adagrad", "Adam", "AdamW", "Optimizer", "RMSprop", "clip_by_global_norm",
    "cosine_decay", "exponential_decay", "global_norm", "linear_schedule", "piecewise_constant",
]  # fmt: skip

_Rate: TypeAlias = float | Value | Schedule


def global_norm(tree: Any) -> Value:
    """The root of the sum of the squares of all the elements of all the leaves."""
    return build("global_norm", separate_values(_tree.leaves(tree)))


def clip_by_global_norm(tree: Any, limit: Operand) -> Any:
    """Scales all the leaves by one factor, so that their global norm is at most `limit`."""
    parts = separate_values(_tree.leaves(tree), limit)
    most = operands(*parts[:1], limit)[-1]
    return _tree.rebuild(tree, build_all("clip_by_global_norm", parts, most))


def _stepped(variables: Any) -> list[bool]:
    """For each leaf, whether to step it. A module may hold constants beside its variables."""
    found = []
    for path, item, test in _tree.walk(variables):
        if not test(item):
            continue
        is_variable = isinstance(item, Value) and native.is_variable(item)
        is_in_module = test not in (_tree.is_anything, _tree.is_data)
        if not is_in_module and not isinstance(item, Value):
            advice = ", or a field with metadata={'static': True}" if test is _tree.is_data else ""
            refuse(f"variables[{path!r}]" if path else "variables", f"a variable{advice}", item)
        # The step itself refuses a value that is no variable.
        found.append(is_variable or not is_in_module)
    return found


class Optimizer(ABC):
    """What all optimisers do. Variables may be in tuples, lists, dicts, dataclasses and modules."""

    _leaf_test = None  # A copy would lose the state, so it is never taken apart as a tree.
    learning_rate: _Rate
    clip_norm: float | None

    def minimize(self, loss: Value, variables: Any = None) -> Value:
        """One step that lowers the sum of `loss`, by default through all trainable variables."""
        if not isinstance(loss, Value):
            refuse("loss", "a tenon.Value", loss)
        if variables is None:
            variables = trainable_variables(loss)
        chosen = list(itertools.compress(_tree.leaves(variables), _stepped(variables)))
        return build("minimize", loss, chosen, self._rule())

    def apply_gradients(self, gradients: Any, variables: Any) -> Value:
        """One step by gradients of your own, nested as the variables are."""
        _tree.check_alike(gradients, variables, "the gradients and the variables")
        stepped = _stepped(variables)
        chosen, slopes = (
            list(itertools.compress(_tree.leaves(tree), stepped)) for tree in (variables, gradients)
        )
        return build("apply_gradients", separate_values(slopes, *chosen), chosen, self._rule())

    def __post_init__(self) -> None:
        self._rule()  # This checks the options' types.

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle has the same options, and is a new optimiser."""
        return {name: item for name, item in vars(self).items() if name != "_slots"}

    def _make(self, kind: str, *names: str, extra: tuple[Any, ...] = ()) -> "_Rule":
        """The native optimiser, from the options with these names."""
        rate: Any = self.learning_rate
        if callable(rate):
            rate = functools.partial(_rate_at, rate)
        elif not hasattr(rate, "dtype") and not is_number(rate):
            refuse("learning_rate", "a number, a scalar value or a function of the step", rate)
        clip = None if self.clip_norm is None else number("clip_norm", self.clip_norm)
        state = vars(self).setdefault("_slots", native.optimizer_state())
        options = [number(name, getattr(self, name)) for name in names]
        return _Rule(getattr(native, kind)(rate, state, clip, *options, *extra), (rate, extra))

    @abstractmethod
    def _rule(self) -> "_Rule": ...


class _Rule(NamedTuple):
    """A native optimiser, and the functions that it has borrowed."""

    native: Any
    borrowed: Any

    @property
    def _handle(self) -> Any:
        return self.native


def _rate_at(schedule: Schedule, step: list[Value]) -> list[Value]:
    rate = schedule(step[0])
    if not hasattr(rate, "dtype") and not is_number(rate):
        refuse("what the function learning_rate returns", "a number or a scalar value", rate)
    return [to_value(home_of(*step), rate, step[0].dtype)]


@dataclass
class SGD(Optimizer):
    """`v = momentum * v + g`, then `w -= rate * v`, or `rate * (g + momentum * v)` if nesterov."""

    learning_rate: _Rate = 0.01
    _: KW_ONLY
    momentum: float = 0
    nesterov: bool = False
    clip_norm: float | None = None
    lazy: bool = False

    def _rule(self) -> _Rule:
        return self._make("sgd", "momentum", extra=(self.nesterov, self.lazy))


@dataclass
class Adagrad(Optimizer):
    """`s += g * g`, then `w -= rate * g / sqrt(s)`."""

    learning_rate: _Rate = 0.01
    _: KW_ONLY
    initial_accumulator: float = 0.1
    clip_norm: float | None = None

    def _rule(self) -> _Rule:
        return self._make("adagrad", "initial_accumulator")


@dataclass
class RMSprop(Optimizer):
    """`s = decay * s + (1 - decay) * g * g`, then a step of `rate * g / sqrt(s + epsilon)`."""

    learning_rate: _Rate = 0.001
    _: KW_ONLY
    decay: float = 0.9
    momentum: float = 0
    epsilon: float = 1e-7
    clip_norm: float | None = None
    lazy: bool = False

    def _rule(self) -> _Rule:
        return self._make("rms_prop", "decay", "momentum", "epsilon", extra=(self.lazy,))


@dataclass
class Adam(Optimizer):
    """Kingma and Ba's method. As in TensorFlow, `epsilon` is added before the bias is corrected."""

    learning_rate: _Rate = 0.001
    _: KW_ONLY
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-7
    clip_norm: float | None = None
    lazy: bool = False

    def _rule(self) -> _Rule:
        return self._make("adam", "beta1", "beta2", "epsilon", extra=(self.lazy,))


@dataclass
class AdamW(Optimizer):
    """`w -= rate * weight_decay * w`, and then a step of `Adam`, as in Keras."""

    learning_rate: _Rate = 0.001
    _: KW_ONLY
    weight_decay: float = 0.004
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-7
    #: Says which variables decay, as `lambda w: w.ndim > 1` does. By default all do.
    decays: Callable[[Value], bool] | None = None
    clip_norm: float | None = None

    def _rule(self) -> _Rule:
        if self.decays is not None and not callable(self.decays):
            refuse("decays", "a function of a variable", self.decays)

        def keep(variables: list[Value]) -> list[Value]:
            return [x for x in variables if self.decays is None or self.decays(x)]

        return self._make("adam_w", "weight_decay", "beta1", "beta2", "epsilon", extra=(keep,))


def __dir__() -> list[str]:
    return __all__
