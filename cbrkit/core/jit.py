"""Compiles kernels with numba: on first use, cached on disk, serial and without the GIL."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, cast

import numba
from numba.core import event

from cbrkit.core.kernel_cache import KernelCache

# Kernels allocate nothing, so they need no reference counts (_nrt), which would dominate their short calls.
_COMPILE_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def compile_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls. Its caller allocates every array and checks every index."""
    dispatcher = numba.njit(function, nogil=True, **_COMPILE_OPTIONS)
    with suppress(RuntimeError, OSError):  # no usable cache directory, as in a read-only install without a home
        dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def compile_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, numba.njit(function, forceinline=True, no_cpython_wrapper=True, **_COMPILE_OPTIONS))


@cache
def _log_compilation_once() -> None:
    logging.getLogger("cbrkit").info("Compiling for this machine; this takes a few seconds, once.")


class _CompileLogger(event.Listener):  # type: ignore[misc]
    def on_start(self, compile_event: Any) -> None:
        if compile_event.data["dispatcher"].py_func.__module__.startswith("cbrkit"):
            _log_compilation_once()

    def on_end(self, compile_event: Any) -> None:
        pass


event.register("numba:compile", _CompileLogger())
