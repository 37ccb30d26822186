"""The thread pool for kernels, and locks. Both are reset in a forked child process."""

import _thread
import os
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from cbrkit.core.errors import ConfigError
from cbrkit.core.validation import validate_integer

MAX_THREAD_COUNT = 1024


class Lock(_thread.RLock):  # type: ignore[misc]
    """A re-entrant lock. In a forked child process it is released if another thread held it.

    It inherits the built-in lock's `with` methods, because an interrupt inside Python ones would leave it held.

    Example:
        >>> lock = Lock()
        >>> with lock, lock:
        ...     print("acquired twice")
        acquired twice
    """

    def __init__(self) -> None:
        _locks.add(self)

    def _reset_after_fork(self) -> None:
        if self.acquire(blocking=False):  # free, or held by the forking thread, which will release it
            self.release()
        else:
            self._at_fork_reinit()  # type: ignore[attr-defined]


_locks: weakref.WeakSet[Lock] = weakref.WeakSet()
_configured_thread_count: int | None = None


def set_threads(count: int | None) -> None:
    """Set the number of threads that process a batch, for the whole process.

    Args:
        count: From 1 to 1024. None restores the default: `CBRKIT_THREADS`, else the number of usable cores.

    Raises:
        ConfigError: `count` is not an integer in that range.

    Example:
        >>> cbrkit.set_threads(2)
        >>> cbrkit.set_threads(None)
    """
    global _configured_thread_count
    _configured_thread_count = None if count is None else _parse_thread_count("the number of threads", count)


def get_thread_count() -> int:
    """Return the number of threads that a batch may use."""
    if _configured_thread_count:
        return _configured_thread_count
    if setting := os.environ.get("CBRKIT_THREADS"):
        return _parse_thread_count("the number of threads (CBRKIT_THREADS)", setting)
    return os.process_cpu_count() or 1


def _parse_thread_count(name: str, value: int | str) -> int:
    if isinstance(value, str) and value.isdecimal():
        value = int(value)
    return validate_integer(name, value, 1, MAX_THREAD_COUNT, error_type=ConfigError)


@cache
def _get_thread_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_THREAD_COUNT, thread_name_prefix="cbrkit")


def run_in_threads[Job, Result](function: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    """Call `function` on each job in its own thread. The calling thread runs the first job."""
    futures = [_get_thread_pool().submit(function, job) for job in jobs[1:]]
    return [function(jobs[0]), *(future.result() for future in futures)]


def _reset_threads_after_fork() -> None:
    _get_thread_pool.cache_clear()
    for lock in _locks:
        lock._reset_after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_threads_after_fork)
