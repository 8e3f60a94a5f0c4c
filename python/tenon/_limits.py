"""Bounds on what a model may take, for the whole process."""

import operator
import threading

from tenon import _core

_changing = threading.Lock()


def limits() -> dict[str, int]:
    """The limits in force, by name. Work that would pass one raises a `MemoryError`."""
    return _core.limits()


def set_limits(**changes: int | None) -> None:
    """Changes the limits that it names, for all threads. None gives a limit its default again."""
    known = limits()
    for name, limit in changes.items():
        if name not in known:
            raise TypeError(f"there is no limit {name!r}, only {', '.join(known)}")
        if limit is not None and not 0 < operator.index(limit) < 2**63:
            raise ValueError(f"{name} must be None or from 1 to 2**63 - 1, not {limit}")
    with _changing:
        _core.set_limits(limits() | {name: int(limit or 0) for name, limit in changes.items()})
