"""Runs engine calls on worker threads."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import NamedTuple

from cbrkit.core import StoreError

MAX_WORKER_THREADS = 40
MAX_WRITER_THREADS = 8
MAX_QUICK_CALL_SECONDS = 0.002
MAX_LOOP_WAIT_SECONDS = 0.01
STORE_PROBE_INTERVAL_SECONDS = 0.5


class _Call(NamedTuple):
    operation_name: str
    function: Callable[[], bytes]
    response: asyncio.Future[bytes]


class Dispatcher:
    """Runs one app's calls on its own thread pool, so that they cannot exhaust the host application's pool.

    A `solve` takes less time than the thread switches around it. So the quick calls of one event loop iteration share
    a thread, and the loop waits briefly for it instead of competing for the GIL. Any other call gets its own thread.
    """

    def __init__(self, read_store: Callable[[], object], store_timeout: float) -> None:
        self._watchdog = _StoreWatchdog(read_store, store_timeout)
        self._executor = ThreadPoolExecutor(MAX_WORKER_THREADS, "cbrkit-server")
        self._write_executor = ThreadPoolExecutor(MAX_WRITER_THREADS, "cbrkit-writer")
        self._store_timeout = store_timeout
        self._quick_calls: dict[asyncio.AbstractEventLoop, deque[_Call]] = {}
        self._quick_operations: set[str] = set()
        """The operations whose latest call was quick."""

    def run_in_thread(self, operation_name: str, function: Callable[[], bytes]) -> asyncio.Future[bytes]:
        loop = asyncio.get_running_loop()
        call = _Call(operation_name, partial(copy_context().run, function), loop.create_future())
        if operation_name not in self._quick_operations:
            self._await_call(call, self._executor.submit(self._time_call, call))
        elif loop in self._quick_calls:
            self._quick_calls[loop].append(call)
        else:
            self._quick_calls[loop] = deque([call])
            loop.call_soon(self._run_quick_calls, loop)
        return call.response

    async def run_write(self, function: Callable[[], bytes]) -> bytes:
        """Writes have their own threads, so that a queue of them never delays a read."""
        outcome = self._write_executor.submit(copy_context().run, function)
        response = asyncio.wrap_future(outcome)
        await asyncio.wait([response], timeout=self._store_timeout)
        if outcome.cancel():  # a write that has started is bounded by the store's own lock timeout
            raise StoreError(f"earlier writes blocked this one for {self._store_timeout:g} s; nothing was changed")
        return await response

    def _run_quick_calls(self, loop: asyncio.AbstractEventLoop) -> None:
        calls = self._quick_calls.pop(loop)
        outcomes: list[tuple[_Call, Future[bytes]]] = [(call, Future()) for call in calls]
        queue = deque(outcomes)
        with suppress(TimeoutError):
            self._executor.submit(self._drain_queue, queue).result(MAX_LOOP_WAIT_SECONDS)
        for _ in range(len(queue)):  # these must not wait for a call that turned out to be slow
            self._executor.submit(self._drain_queue, queue)
        for call, outcome in outcomes:
            if outcome.done():
                _copy_outcome(outcome, call.response)
            else:
                self._quick_operations.discard(call.operation_name)
                self._await_call(call, outcome)

    def _drain_queue(self, queue: deque[tuple[_Call, Future[bytes]]]) -> None:
        with suppress(IndexError):
            while True:
                call, outcome = queue.popleft()
                try:
                    outcome.set_result(self._time_call(call))
                except BaseException as error:
                    outcome.set_exception(error)

    def _time_call(self, call: _Call) -> bytes:
        if call.response.done():  # it was cancelled or timed out while it was queued
            return b""
        start = time.perf_counter()
        try:
            return call.function()
        finally:
            if time.perf_counter() - start <= MAX_QUICK_CALL_SECONDS:
                self._quick_operations.add(call.operation_name)
            else:
                self._quick_operations.discard(call.operation_name)

    def _await_call(self, call: _Call, outcome: Future[bytes]) -> None:
        watchdog_task = asyncio.create_task(self._watchdog.watch_call(call.response))
        call.response.add_done_callback(lambda _: watchdog_task.cancel())
        asyncio.wrap_future(outcome).add_done_callback(lambda done: _copy_outcome(done, call.response))


def _copy_outcome(outcome: Future[bytes] | asyncio.Future[bytes], response: asyncio.Future[bytes]) -> None:
    error = outcome.exception()
    if response.done():
        return
    if error is None:
        response.set_result(outcome.result())
    else:
        response.set_exception(error)


class _StoreWatchdog:
    """Fails a slow call if the store is blocked. It sets no deadline for it, since a chart may take minutes."""

    def __init__(self, read_store: Callable[[], object], timeout: float) -> None:
        self._read_store = read_store
        self._timeout = timeout
        self._executor = ThreadPoolExecutor(1, "cbrkit-watchdog")

    async def watch_call(self, future: asyncio.Future[bytes]) -> None:
        """Probe the store until it times out or this task is cancelled."""
        loop = asyncio.get_running_loop()
        while True:
            await asyncio.sleep(STORE_PROBE_INTERVAL_SECONDS)
            try:
                await asyncio.wait_for(loop.run_in_executor(self._executor, self._probe_store), self._timeout)
            except TimeoutError:
                break
        message = f"the store did not respond within {self._timeout:g} s"
        if not future.done():
            future.set_exception(StoreError(message))

    def _probe_store(self) -> None:
        with suppress(Exception):  # the store responded, and each call reports its own error
            self._read_store()
