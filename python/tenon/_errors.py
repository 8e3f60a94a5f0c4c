"""The exceptions that the native module raises."""

import contextlib
import enum
import itertools
import re
from collections.abc import Iterator
from typing import Any


class Code(enum.IntEnum):
    """TensorFlow's status codes."""

    CANCELLED = 1
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    DATA_LOSS = 15
    UNAUTHENTICATED = 16


class Error(Exception):
    """Every failure that Tenon reports.

    Where one of Python's own exceptions fits the `code`, such as `ValueError`, the error is an
    instance of that too.
    """

    __module__ = "tenon"
    code: Code = Code.UNKNOWN

    def __reduce__(self) -> tuple[Any, ...]:
        return make_error, (int(self.code), str(self)), self.__dict__


_BASES: dict[Code, tuple[type[Exception], ...]] = {
    Code.INVALID_ARGUMENT: (ValueError,),
    Code.DEADLINE_EXCEEDED: (TimeoutError,),
    Code.NOT_FOUND: (LookupError,),
    Code.ALREADY_EXISTS: (FileExistsError,),
    Code.PERMISSION_DENIED: (PermissionError,),
    Code.RESOURCE_EXHAUSTED: (MemoryError,),
    Code.OUT_OF_RANGE: (IndexError,),
    Code.UNIMPLEMENTED: (NotImplementedError,),
    Code.DATA_LOSS: (ValueError,),
}
_CLASSES: dict[Code, type[Error]] = {
    code: type("Error", (Error, *bases), {"__module__": "tenon"}) for code, bases in _BASES.items()
}


class MissingFileError(Error, FileNotFoundError, LookupError):
    code = Code.NOT_FOUND

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self),)


@contextlib.contextmanager
def reading_files() -> Iterator[None]:
    """Turns NOT_FOUND into a `FileNotFoundError`, around code that reads files."""
    try:
        yield
    except Error as error:
        if error.code != Code.NOT_FOUND:
            raise
        raise MissingFileError(str(error)) from None


# The exceptions that host callbacks have raised, by ticket. Only text can pass through a native
# run, so each waits here until the run's failure reaches Python.
_raised: dict[int, BaseException] = {}
_tickets = itertools.count()
_MOST_RAISED = 64


def send_through_run(error: BaseException) -> str:
    """Stores `error`, and gives the text by which `exception_for` finds it in a run's message."""
    ticket = next(_tickets)
    _raised[ticket] = error
    _raised.pop(ticket - _MOST_RAISED, None)
    return f"[Python exception {ticket}]"


def exception_for(code: int, message: bytes) -> BaseException:
    """What to raise for a failure of the native module."""
    ticket = re.search(rb"\[Python exception (\d+)]", message) if code == Code.UNKNOWN else None
    original = _raised.pop(int(ticket[1]), None) if ticket else None
    return make_error(code, message) if original is None else original


def make_error(code: int, message: str | bytes) -> Error:
    if isinstance(message, bytes):
        message = message.decode(errors="backslashreplace")
    error = _CLASSES.get(Code(code), Error)(message)
    error.code = Code(code)
    return error
