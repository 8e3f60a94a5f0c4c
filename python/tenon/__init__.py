"""Runs, builds, differentiates and saves TensorFlow's graphs, without TensorFlow."""

from . import _core
from ._errors import Code, Error

__version__: str = _core.version

__all__ = [
    "Code",
    "Error",
]
