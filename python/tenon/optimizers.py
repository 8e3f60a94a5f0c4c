"""Optimisers. A step is an effect: a graph runs it for each batch, and eager code takes it now.

A learning rate is a number, or a scalar value such as an input. What an optimiser remembers is
held in further variables. That state belongs to the optimiser, so in eager code make the optimiser
once, before the loop: a new one starts from nothing.
"""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Any

from tenon import _tree
from tenon._gradients import trainable_variables
from tenon._value import Value, build, native, separate_values

__all__ = ["SGD", "Adagrad", "Adam", "Optimizer", "RMSprop"]


class Optimizer(ABC):
    """What all optimisers do. Variables may be nested in tuples, lists and dicts."""

    def minimize(self, loss: Value, variables: Any = None) -> Value:
        """One step that lowers the sum of `loss`, by default through all trainable variables."""
        chosen = trainable_variables(loss) if variables is None else _tree.leaves(variables)
        return build("minimize", loss, chosen, self._rule())

    def apply_gradients(self, gradients: Any, variables: Any) -> Value:
        """One step by gradients of your own, such as clipped ones, nested as the variables are."""
        _tree.check_alike(gradients, variables, "the gradients and the variables")
        chosen = _tree.leaves(variables)
        slopes = separate_values(_tree.leaves(gradients), *chosen)
        return build("apply_gradients", slopes, chosen, self._rule())

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle has the same options, and is a new optimiser."""
        return {name: item for name, item in vars(self).items() if name != "_slots"}

    def _state(self) -> Any:
        return vars(self).setdefault("_slots", native.optimizer_state())

    @abstractmethod
    def _rule(self) -> Any: ...


@dataclass
class SGD(Optimizer):
    """`v = momentum * v + g`, then `w -= rate * v`, or `rate * (g + momentum * v)` if nesterov."""

    learning_rate: float | Value = 0.01
    _: KW_ONLY
    momentum: float = 0
    nesterov: bool = False

    def _rule(self) -> Any:
        return native.sgd(self.learning_rate, self.momentum, self.nesterov, self._state())


@dataclass
class Adagrad(Optimizer):
    """`s += g * g`, then `w -= rate * g / sqrt(s)`."""

    learning_rate: float | Value = 0.01
    _: KW_ONLY
    initial_accumulator: float = 0.1

    def _rule(self) -> Any:
        return native.adagrad(self.learning_rate, self.initial_accumulator, self._state())


@dataclass
class RMSprop(Optimizer):
    """`s = decay * s + (1 - decay) * g * g`, then a step of `rate * g / sqrt(s + epsilon)`."""

    learning_rate: float | Value = 0.001
    _: KW_ONLY
    decay: float = 0.9
    momentum: float = 0
    epsilon: float = 1e-7

    def _rule(self) -> Any:
        return native.rms_prop(
            self.learning_rate, self.decay, self.momentum, self.epsilon, self._state()
        )


@dataclass
class Adam(Optimizer):
    """Kingma and Ba's method. As in TensorFlow, `epsilon` is added before the bias is corrected."""

    learning_rate: float | Value = 0.001
    _: KW_ONLY
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-7

    def _rule(self) -> Any:
        return native.adam(self.learning_rate, self.beta1, self.beta2, self.epsilon, self._state())


def __dir__() -> list[str]:
    return __all__
