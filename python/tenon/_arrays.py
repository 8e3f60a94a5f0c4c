"""Brings what people pass as a tensor into the one form that the native module reads."""

import reprlib
from typing import Any

import numpy as np

from tenon._errors import Code, Error, make_error

Array = np.ndarray[Any, np.dtype[Any]]

_TEXT_KINDS = "OSUT"
_NUMBER_KINDS = "biufc"


def dtype_name(dtype: Any) -> str:
    """TensorFlow's name for anything that `numpy.dtype` takes."""
    if dtype is None:
        raise _refusal("None is not a dtype")
    described = np.dtype(dtype)
    return "string" if described.kind in _TEXT_KINDS else str(described.name)


def conform(value: Any, dtype: np.dtype[Any] | None) -> Array:
    """`value` as an aligned, row-major array of `dtype`, where `object` stands for `bytes`."""
    if dtype is not None and dtype.kind == "O":
        return _strings(value)
    array = _array(value)
    if array.dtype.kind == "O" and array.size > 0:
        # A table's column of lists, or of numbers that may be missing.
        array = _array(array.tolist())
    if dtype is None:
        if array.dtype.kind in _TEXT_KINDS:
            return _strings(value)
        dtype = _natural_dtype(value, array)
    elif dtype.kind in "iu" and array.dtype.kind == "f" and isinstance(value, list | tuple):
        # NumPy rounds large integers that it finds beside floats, or beside smaller ones.
        array = _array(value, object)
    array = _numbers(array, dtype)
    return np.require(array.view(dtype), requirements=["C", "A"])


def _refusal(message: str) -> Error:
    return make_error(Code.INVALID_ARGUMENT, message)


def _array(value: Any, dtype: type | None = None) -> Array:
    if isinstance(value, np.ndarray) and np.any(getattr(value, "mask", False)):
        raise _refusal("some of the values are masked")
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        value = np.from_dlpack(value)
    try:
        array = np.asarray(value, dtype)
    except ValueError as error:
        raise _refusal(f"the value is not a rectangular array: {error}") from None
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def _natural_dtype(value: Any, array: Array) -> np.dtype[Any]:
    if array.dtype.kind not in _NUMBER_KINDS or array.dtype.char in "gG":
        raise _refusal(f"no tensor has the dtype {array.dtype}")
    first = value
    while type(first) in (list, tuple) and first:
        first = first[0]
    if type(first) in (bool, int, float, list, tuple):
        if array.dtype.kind == "f":
            return np.dtype(np.float32)
        if array.dtype.kind == "i" and np.array_equal(array.astype(np.int32), array):
            return np.dtype(np.int32)
    return np.dtype(array.dtype.name)


def _numbers(array: Array, dtype: np.dtype[Any]) -> Array:
    if array.dtype == dtype:
        return array
    if array.size == 0:
        return np.empty(array.shape, dtype)
    if array.dtype.kind == "O":
        array = _unboxed(array, dtype)
    if array.dtype.kind not in _NUMBER_KINDS or (array.dtype.kind == "c" and dtype.kind != "c"):
        raise _refusal(f"expected {dtype}, but got {dtype_name(array.dtype)}")
    with np.errstate(all="ignore"):
        converted = array.astype(dtype, order="C")
        if dtype.kind in "fc":
            changed = np.isinf(converted)
            if changed.any():
                changed &= ~np.isinf(array)
        else:
            # Where the comparison is made in float64, the way back shows what it rounded away.
            changed = (converted != array) | (converted.astype(array.dtype) != array)
    if changed.any():
        raise _refusal(f"{dtype} cannot hold the value {array[changed].flat[0]}")
    return converted


def _unboxed(array: Array, dtype: np.dtype[Any]) -> Array:
    """For the numbers that NumPy has no type for, such as decimals and very large integers."""
    for item in array.flat:
        if isinstance(item, str | bytes) or not hasattr(item, "__float__"):
            raise _refusal(f"expected {dtype}, but got {reprlib.repr(item)}")
        if dtype.kind not in "fc" and not _is_integer_of(item, dtype):
            raise _refusal(f"{dtype} cannot hold the value {reprlib.repr(item)}")
    return array.astype(np.float64 if dtype.kind in "fc" else dtype)


def _is_integer_of(number: Any, dtype: np.dtype[Any]) -> bool:
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return bool(number == number and low <= number <= high and number == int(number))


def _strings(value: Any) -> Array:
    # NumPy's own string types would drop zero bytes at the end.
    array = _array(bytes(value) if isinstance(value, bytearray | memoryview) else value, object)
    if array.size > 0 and isinstance(array.flat[0], list | np.ndarray):
        array = _array(array.tolist(), object)
    encoded = np.empty(array.size, object)
    encoded[:] = [_encoded(item) for item in array.flat]
    return encoded.reshape(array.shape)


def _encoded(item: Any) -> bytes:
    if isinstance(item, str):
        return item.encode(errors="surrogateescape")
    if isinstance(item, bytes | bytearray):
        return bytes(item)
    raise _refusal(f"expected str or bytes, but got {reprlib.repr(item)}")
