"""How the numba kernels are compiled. They allocate nothing: callers hand in every array."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba.extending

from speckleqc.compute.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},  # sums may vectorise; NaN still compares false
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,  # no reference counting of array views
}
_PACKAGE = Path(__file__).parents[1]
_SOURCES = sorted(
    path for folder in ("compute", "displacement") for path in (_PACKAGE / folder).rglob("*.py")
)
_VERSION = zlib.crc32(b"".join(path.read_bytes() for path in _SOURCES), bool(numba.config.BOUNDSCHECK))


def kernel(function: Function) -> Function:
    """A compiled function that Python calls. It releases the GIL, and is cached on disk."""
    # numba's cache watches only a kernel's own file, though the functions it calls are compiled into it.
    function.__qualname__ += f"_{_VERSION:08x}"
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder is writable, so every start compiles
        compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def inner(function: Function) -> Function:
    """A function for kernels to call. If it uses no lanes, Python can call it too, uncompiled."""
    return cast(Function, numba.extending.register_jitable(**_OPTIONS)(function))


unsigned: Callable[[int], int] = numba.uintp  # an index that needs no test for being negative
