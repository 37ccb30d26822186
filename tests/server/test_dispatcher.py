"""Slow and blocked calls, in an app that is mounted in a host application."""

import asyncio
import sqlite3
import threading
import time
from contextlib import closing

import httpx
import pytest
from fastapi import FastAPI

import cbrkit
from cbrkit.server import create_app
from cbrkit.server.dispatcher import MAX_WORKER_THREADS, MAX_WRITER_THREADS, STORE_PROBE_INTERVAL_SECONDS, Dispatcher
from tests.server.conftest import QUERY

pytestmark = pytest.mark.anyio


@pytest.mark.slow
async def test_locked_store_delays_neither_reads_nor_the_host_application(config_path):
    engine = cbrkit.load(config_path)
    engine.forget("f")  # creates the store
    host_app = FastAPI()
    host_app.get("/ping")(lambda: "pong")
    host_app.mount("/cbr", create_app(engine, store_timeout=1))
    async with httpx.AsyncClient(transport=httpx.ASGITransport(host_app), base_url="http://localhost") as client:
        (await client.post("/cbr/solve", json={"query": QUERY})).raise_for_status()
        with closing(sqlite3.connect(config_path.with_suffix(".sqlite"), isolation_level=None)) as connection:
            connection.execute("BEGIN EXCLUSIVE")
            body = {"values": {"year": 2000}}
            writes = [
                asyncio.create_task(client.patch("/cbr/cases/e", json=body)) for _ in range(MAX_WORKER_THREADS + 1)
            ]
            await asyncio.sleep(0.3)
            assert (await client.get("/ping")).json() == "pong"
            assert (await client.post("/cbr/solve", json={"query": QUERY})).status_code == 200
            assert "nothing was changed" in (await writes[-1]).json()["detail"]
        status_codes = [response.status_code for response in await asyncio.gather(*writes)]
        assert status_codes.count(200) == MAX_WRITER_THREADS
        assert status_codes.count(503) == len(writes) - MAX_WRITER_THREADS


@pytest.mark.slow
async def test_read_times_out_while_store_is_blocked():
    release_event = threading.Event()
    try:
        with pytest.raises(cbrkit.StoreError, match="did not respond"):
            await Dispatcher(release_event.wait, store_timeout=0.1).run_in_thread("solve", release_event.wait)
    finally:
        release_event.set()


@pytest.mark.slow
async def test_slow_call_does_not_time_out_while_store_responds():
    def compute_slowly():
        time.sleep(STORE_PROBE_INTERVAL_SECONDS + 1)
        return b"slow"

    assert await Dispatcher(lambda: None, store_timeout=0.5).run_in_thread("solve", compute_slowly) == b"slow"


async def test_blocked_call_does_not_delay_its_batch():
    dispatcher = Dispatcher(lambda: None, store_timeout=30)
    await dispatcher.run_in_thread("solve", bytes)  # later calls of a quick operation share a thread
    release_event = threading.Event()
    earlier_call = dispatcher.run_in_thread("solve", lambda: b"earlier")
    blocked_call = dispatcher.run_in_thread("solve", lambda: release_event.wait(30))
    later_call = dispatcher.run_in_thread("solve", lambda: b"later")
    assert await asyncio.gather(earlier_call, later_call) == [b"earlier", b"later"]
    assert not blocked_call.done()
    release_event.set()
    assert await blocked_call


async def test_exception_affects_only_its_call():
    dispatcher = Dispatcher(lambda: None, store_timeout=30)
    await dispatcher.run_in_thread("solve", bytes)  # later calls of a quick operation share a thread
    failing_call = dispatcher.run_in_thread("solve", lambda: 1 / 0)
    assert await dispatcher.run_in_thread("solve", lambda: b"result") == b"result"
    with pytest.raises(ZeroDivisionError):
        await failing_call
