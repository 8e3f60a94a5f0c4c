"""Checks of arguments, whose messages name the argument and what was expected."""

import numbers
import reprlib
from typing import Any, NoReturn


def refuse(name: str, expected: str, given: object) -> NoReturn:
    raise TypeError(f"{name} must be {expected}, not {reprlib.repr(given)}")


def number(name: str, given: Any) -> float:
    if not isinstance(given, numbers.Real):
        refuse(name, "a number", given)
    return float(given)


def integer(name: str, given: Any) -> int:
    if not isinstance(given, numbers.Integral) or isinstance(given, bool):
        refuse(name, "an integer", given)
    return int(given)


def optional_integer(name: str, given: Any) -> int | None:
    return None if given is None else integer(name, given)
