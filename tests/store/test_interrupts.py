"""An interrupted write releases its locks and leaves the engine consistent."""

import os
import signal
import sqlite3
import threading
from contextlib import closing

import pytest

import cbrkit
from tests.store.interrupts import CONFIG, WRITE_OPERATIONS, check_interrupt_safety, interrupt_at_new_line

pytestmark = pytest.mark.slow

STORE_MODULES = ("cbrkit.store.",)  # the tests of the memory store cover the other packages


def is_database_locked(path):
    with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as connection:
        try:
            connection.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError:
            return True
    return False


@pytest.mark.parametrize("operation", WRITE_OPERATIONS)
def test_memory_store_survives_an_interrupt_at_any_line(operation):
    check_interrupt_safety("memory", operation, lambda: False, ("cbrkit.",))


@pytest.mark.parametrize("operation", ["learn", "undo"])
def test_sqlite_store_survives_an_interrupt_at_any_line(tmp_path, operation):
    path = tmp_path / "store.sqlite"
    check_interrupt_safety(path, operation, lambda: is_database_locked(path), STORE_MODULES)


def test_creating_the_sqlite_file_survives_an_interrupt_at_any_line(tmp_path):
    path = tmp_path / "store.sqlite"
    visited_lines = set()
    while True:
        engine = cbrkit.load(CONFIG, store=path)
        line = interrupt_at_new_line(
            lambda engine=engine: engine.learn({"x": 1}, {"y": "c"}), visited_lines, STORE_MODULES
        )
        if line is None:
            break
        assert not (path.exists() and is_database_locked(path)), line
        assert engine.learn({"x": 2}, {"y": "d"}).retained, line
        assert dict(engine.cases) == dict(cbrkit.load(CONFIG, store=path).cases), line
        path.unlink()


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_sigint_while_waiting_for_another_writer_releases_the_lock(tmp_path):
    path = tmp_path / "store.sqlite"
    engine = cbrkit.load(CONFIG, store=path)
    engine.learn({"x": 1}, {"y": "c"})

    def interrupt_and_unlock():
        os.kill(os.getpid(), signal.SIGINT)
        other_writer.rollback()

    with closing(sqlite3.connect(path, isolation_level=None, check_same_thread=False)) as other_writer:
        other_writer.execute("BEGIN IMMEDIATE")
        timer = threading.Timer(0.3, interrupt_and_unlock)
        previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            timer.start()
            with pytest.raises(KeyboardInterrupt):
                engine.learn({"x": 2}, {"y": "d"}, id="interrupted")
        finally:
            timer.join()
            signal.signal(signal.SIGINT, previous_handler)
    assert not is_database_locked(path)
    assert "interrupted" not in engine.cases
    assert engine.learn({"x": 3}, {"y": "e"}).retained
