"""Compiling numba kernels, with a cache on disk that is allowed to be absent or damaged."""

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
    try:
        kernel.compile(signature)
    except Exception:  # numba never syncs its cache, and unpickling a torn file can raise anything
        try:
            for stale in Path(kernel.stats.cache_path).glob(f"*.{function.__name__}-*.nb[ic]"):
                stale.unlink(missing_ok=True)
            kernel = numba.njit(signature, cache=True, **options)(function)
        except OSError:  # a full disk must not stop scoring
            kernel = numba.njit(signature, **options)(function)
    kernel.disable_compile()
    return kernel


def reads(dtype: Any, dimensions: int) -> Any:
    """The type of an array that a kernel only reads, which read-only arrays fit too."""
    return numba.types.Array(dtype, dimensions, "C", readonly=True)
