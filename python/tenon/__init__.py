"""Runs, builds, differentiates and saves TensorFlow's graphs, without TensorFlow."""

from . import _core
from ._errors import Code, Error
from ._model import Model, Session, Signature, TensorInfo, load

__version__: str = _core.version

__all__ = [
    "Code",
    "Error",
    "Model",
    "Session",
    "Signature",
    "TensorInfo",
    "load",
]
