"""Runs, builds, differentiates and saves TensorFlow's graphs, without TensorFlow."""

import importlib
from typing import TYPE_CHECKING

from tenon import _core
from tenon._errors import Code, Error
from tenon._limits import limits, set_limits
from tenon._model import Model, Session, Signature, TensorInfo, load

__version__: str = _core.version

# `import *` leaves out the builders, since they would hide `sum`, `map` and other built-in names.
__all__ = [
    "Code", "Error", "Model", "Session", "Signature", "TensorInfo", "limits", "load", "set_limits",
]  # fmt: skip

# The builders take longer to import than all the rest, so that waits until one is used.
if TYPE_CHECKING:
    from tenon._building import *  # noqa: F403
else:

    def _builders() -> dict[str, object]:
        everything = vars(importlib.import_module("tenon._building"))
        return {name: item for name, item in everything.items() if not name.startswith("_")}

    def __getattr__(name: str) -> object:
        if name in ("federated", "linalg", "nn", "optimizers", "random"):
            return importlib.import_module(f"tenon.{name}")
        if not name.startswith("_"):
            globals().update(_builders())
            if name in globals():
                return globals()[name]
        raise AttributeError(f"module 'tenon' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, *_builders()]
