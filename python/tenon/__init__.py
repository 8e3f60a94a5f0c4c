"""Runs, builds, differentiates and saves TensorFlow's graphs, without TensorFlow."""

import importlib
from typing import TYPE_CHECKING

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

# The builders take longer to import than all the rest, so that waits until one is used.
if TYPE_CHECKING:
    from ._building import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if name in ("federated", "linalg", "nn", "optimizers", "random"):
            return importlib.import_module(f"{__name__}.{name}")
        if not name.startswith("_"):
            building = importlib.import_module(f"{__name__}._building")
            globals().update({each: getattr(building, each) for each in building.__all__})
            if name in building.__all__:
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, *importlib.import_module(f"{__name__}._building").__all__]
