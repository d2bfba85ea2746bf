"""Compiling numba kernels, with a cache on disk that may be absent or damaged."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

# Not `fastmath=True`, which would compile the checks for NaN away.
_KEEP_NAN = {"reassoc", "contract", "nsz"}
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": _KEEP_NAN, "error_model": "numpy"}


def inlined(function: Callable[..., Any]) -> Any:
    """Mark a function that kernels call. It must be in their file, the only one that numba's cache watches."""
    return numba.njit(inline="always", **_OPTIONS)(function)


def reads(dtype: Any, dimensions: int) -> Any:
    """The type of an array that a kernel only reads. It accepts read-only arrays too."""
    return numba.types.Array(dtype, dimensions, "C", readonly=True)


def compile_kernel(function: Callable[..., Any], signature: Any) -> Any:
    """Compile a serial kernel for one signature, or load it from numba's cache."""
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return function
    try:
        return _compile_with_cache(function, signature)
    except (RuntimeError, OSError):  # no folder is writable, or the disk is full
        return numba.njit(signature, **_OPTIONS)(function)


def _compile_with_cache(function: Callable[..., Any], signature: Any) -> Any:
    """Use the cache only if it is as we last saw it: numba would run whatever a power cut left in its files."""
    lazy: Any = numba.njit(cache=True, **_OPTIONS)(function)
    folder = Path(lazy.stats.cache_path)
    checksum = folder / f"{function.__module__}.{function.__name__}.sha256"

    def digest() -> bytes:
        files = sorted(folder.glob(f"*.{function.__name__}-*.nb[ic]"))
        return hashlib.sha256(b"".join(map(Path.read_bytes, files))).digest()

    if not checksum.exists() or checksum.read_bytes() != digest():
        lazy.recompile()  # which empties the function's cache
    kernel: Any = numba.njit(signature, cache=True, **_OPTIONS)(function)
    if kernel.stats.cache_misses:
        checksum.write_bytes(digest())
    return kernel
