"""Losses. None takes a mean, and the two arguments of each must have the same shape."""

from tenon._arguments import number
from tenon._value import Operand, Value, build, separate_values, value_and_elements


def _compare(name: str, predictions: Operand, targets: Operand, *options: float) -> Value:
    (first,) = separate_values([predictions], targets)
    return build(name, *value_and_elements(first, targets), *options)


def squared_error(predictions: Operand, targets: Operand) -> Value:
    """For each element. As for all the losses, the two must have the same shape."""
    return _compare("squared_error", predictions, targets)


def absolute_error(predictions: Operand, targets: Operand) -> Value:
    """For each element."""
    return _compare("absolute_error", predictions, targets)


def huber_loss(predictions: Operand, targets: Operand, *, delta: float = 1) -> Value:
    """Half the squared error up to `delta`, and a straight line beyond."""
    return _compare("huber_loss", predictions, targets, number("delta", delta))


def binary_cross_entropy(logits: Operand, labels: Operand) -> Value:
    """The cross entropy of `sigmoid(logits)` with labels from 0 to 1. It stays finite."""
    return _compare("binary_cross_entropy", logits, labels)


def hinge_loss(scores: Operand, labels: Operand) -> Value:
    """`max(0, 1 - scores * labels)`. A label above 0 counts as 1, and any other as -1."""
    return _compare("hinge_loss", scores, labels)


def kl_divergence(logits: Operand, targets: Operand) -> Value:
    """How far `softmax(logits)` is from the probabilities `targets`, along the last axis."""
    return _compare("kl_divergence", logits, targets)


def cosine_similarity(a: Operand, b: Operand) -> Value:
    """Along the last axis. It is 0 where either vector is all zeros."""
    return _compare("cosine_similarity", a, b)
