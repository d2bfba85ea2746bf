"""Dataclasses of arrays as JSON text and one run of raw little-endian numbers that the text points into."""

import hashlib
import math
import re
from functools import cache
from typing import Annotated, Any, Literal, TypeVar, get_args

import msgspec
import numpy as np

from streamproc.domain.arrays import Absorbance
from streamproc.domain.grid import Grid

T = TypeVar("T")
_APART = "apart"
_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class _Pointer(msgspec.Struct):
    dtype: Literal["<f8", "<f4", "<i8", "|i1"]
    shape: Annotated[tuple[_Count, ...], msgspec.Meta(min_length=1, max_length=2)]
    offset: _Count


def encode(content: Any, apart: Absorbance | None = None) -> tuple[bytes, bytes]:
    """The array `apart` is left out, for the caller to keep and hand to `decode`."""
    arrays = bytearray()

    def point_to(value: Any) -> Any:
        if value is apart:
            return _APART
        if isinstance(value, np.generic):
            return value.item()
        array = value.wavelengths if isinstance(value, Grid) else value
        dtype = array.dtype.newbyteorder("<")
        pointer = {"dtype": dtype.str, "shape": array.shape, "offset": len(arrays)}
        arrays.extend(array.astype(dtype, copy=False).tobytes())
        return pointer

    text = msgspec.json.encode(content, enc_hook=point_to, order="deterministic")
    return text, bytes(arrays)


def digest(content: Any) -> str:
    """A hash that survives a round trip, and later fields as long as they default to None."""
    text, arrays = encode(content)
    text = re.sub(rb'"\w+":null,?|\.0\b', b"", text).replace(b",}", b"}")
    return hashlib.sha256(text + arrays).hexdigest()


def decode(text: bytes, arrays: bytes, kind: type[T], apart: Absorbance | None = None) -> T:
    """Raises `msgspec.MsgspecError` for anything that is not a whole and sound `kind`."""
    unread = len(arrays)

    def follow(wanted: Any, value: Any) -> Any:
        nonlocal unread
        if value == _APART and apart is not None:
            return apart
        pointer = msgspec.convert(value, _Pointer)
        dtype = _dtype_of(wanted)
        count = math.prod(pointer.shape)
        # Pointers that overlap could otherwise make a small file fill the memory.
        unread -= count * dtype.itemsize
        if np.dtype(pointer.dtype) != dtype.newbyteorder("<") or unread < 0:
            raise ValueError("an array has the wrong type or size")
        stored = np.frombuffer(arrays, pointer.dtype, count, pointer.offset).reshape(pointer.shape)
        if wanted is Grid:
            return Grid(stored)
        array = stored.astype(dtype)  # a copy, which is aligned and does not keep the whole file alive
        array.flags.writeable = False
        return array

    return msgspec.json.decode(text, type=kind, dec_hook=follow)


@cache
def _dtype_of(annotation: Any) -> np.dtype[Any]:
    """That of the numbers in a `Grid`, or in an `NDArray[...]`."""
    if annotation is Grid:
        return np.dtype(np.float64)
    _, dtype = get_args(annotation)
    scalar: type[np.generic] = get_args(dtype)[0]
    return np.dtype(scalar)
