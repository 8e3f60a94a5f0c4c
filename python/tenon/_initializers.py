"""The first values of weights. They mean what Keras's of the same names do."""

import secrets
from collections.abc import Sequence
from typing import Any

from tenon._arguments import integer, number
from tenon._graph import Graph
from tenon._value import Value, build, home_of, native


class Initializer:
    """A weight's last two axes are its inputs and its outputs. Any before them are a filter's."""

    def __init__(self, _handle: Any, /) -> None:
        self._handle = _handle

    def __call__(
        self, shape: Sequence[int], *, seed: int | None = None, graph: Graph | None = None
    ) -> Value:
        """Values in float32. The same seed always gives the same ones."""
        chosen = secrets.randbits(63) if seed is None else integer("seed", seed)
        return build("initialize", self, home_of(graph=graph), shape, chosen)


def constant_initializer(value: float) -> Initializer:
    """Every element is `value`."""
    return Initializer(native.constant_initializer(number("value", value)))


def normal_initializer(stddev: float = 0.05) -> Initializer:
    """Around zero."""
    return Initializer(native.normal_initializer(number("stddev", stddev)))


def uniform_initializer(limit: float = 0.05) -> Initializer:
    """From `-limit` to `limit`."""
    return Initializer(native.uniform_initializer(number("limit", limit)))


def glorot_uniform() -> Initializer:
    """A variance of one over the mean of the numbers of inputs and outputs."""
    return Initializer(native.glorot_uniform())


def glorot_normal() -> Initializer:
    """The same variance from a normal distribution, cut off at two standard deviations."""
    return Initializer(native.glorot_normal())


def he_uniform() -> Initializer:
    """A variance of two over the number of inputs, which suits `relu`."""
    return Initializer(native.he_uniform())


def he_normal() -> Initializer:
    """The same variance from a normal distribution, cut off at two standard deviations."""
    return Initializer(native.he_normal())


def lecun_normal() -> Initializer:
    """As `he_normal`, with half the variance."""
    return Initializer(native.lecun_normal())


def orthogonal(gain: float = 1) -> Initializer:
    """A random matrix whose rows or columns, whichever are fewer, are orthogonal."""
    return Initializer(native.orthogonal(number("gain", gain)))
