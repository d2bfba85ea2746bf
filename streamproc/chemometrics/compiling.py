"""Compiling numba kernels, with a cache on disk that is allowed to be absent or damaged."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

# Not `fastmath=True`, which would compile the checks for NaN away.
_KEEP_NAN = {"reassoc", "contract", "nsz"}
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": _KEEP_NAN, "error_model": "numpy"}


def inlined(function: Callable[..., Any]) -> Any:
    """A part of a kernel."""
    return numba.njit(inline="always", **_OPTIONS)(function)


def compile_kernel(function: Callable[..., Any], signature: Any, allocates: bool = True) -> Any:
    """A serial kernel for one signature, from the cache if possible.

    One that allocates nothing is spared the counting of references, a quarter of the time to score a frame.
    """
    options: dict[str, Any] = _OPTIONS | {"_nrt": allocates}
    try:
        kernel = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder is writable
        return numba.njit(signature, **options)(function)
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return kernel
    # numba neither syncs nor checks its cache, and runs whatever machine code a power cut has left there.
    folder, pattern = Path(kernel.stats.cache_path), f"*.{function.__name__}-*.nb[ic]"
    try:
        for path in folder.glob(pattern):
            if not (_seal(path).exists() and _seal(path).read_bytes() == _digest(path)):
                path.unlink(missing_ok=True)
        kernel.compile(signature)
        if kernel.stats.cache_misses:
            for path in folder.glob(pattern):
                _seal(path).write_bytes(_digest(path))
    except OSError:  # a full disk must not stop scoring
        if not kernel.signatures:
            kernel = numba.njit(signature, **options)(function)
    kernel.disable_compile()
    return kernel


def _seal(path: Path) -> Path:
    return path.with_name(f"{path.name}.sha256")


def _digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def reads(dtype: Any, dimensions: int) -> Any:
    """The type of an array that a kernel only reads, which read-only arrays fit too."""
    return numba.types.Array(dtype, dimensions, "C", readonly=True)
