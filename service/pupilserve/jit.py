"""Numba compilation of the inner loops.

`fastmath` is off: with it, the last bits differ between processes, and a stream that moves to
another gateway must give identical results.
"""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba


def jit_compile[Function: Callable[..., Any]](function: Function) -> Function:
    """Compiles `function` on its first call, and caches it on disk if Numba can write there."""
    # Numba does not invalidate its cache when a callee in another file changes, so the cache key
    # includes a checksum of the package.
    function.__qualname__ += _compute_checksum(Path(function.__code__.co_filename).parent)
    kernel = numba.njit(error_model="numpy")(function)
    with suppress(RuntimeError):  # with no writable cache directory, each process compiles
        kernel.enable_caching()
    return cast(Function, kernel)


def jit_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Inlines `function` into its compiled callers. Python code cannot call it."""
    options: Any = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(error_model="numpy", **options)(function))


@cache
def _compute_checksum(directory: Path) -> str:
    sources = b"".join(path.read_bytes() for path in sorted(directory.glob("*.py")))
    return f"_{zlib.crc32(sources):08x}"
