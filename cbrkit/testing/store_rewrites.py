"""The contracts of a store that rewrites its steps: migration, snapshots, compaction and purges under kills."""

import multiprocessing
import os
import sqlite3
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path
from types import FrameType
from typing import Any

from cbrkit.engine import Engine
from cbrkit.store import Step
from cbrkit.store.backends.sqlite_connection import APPLICATION_ID
from cbrkit.testing.assertions import assert_close, assert_true

KILL_EXIT_CODE = 137
TIMEOUT_SECONDS = 60
IO_FUNCTION_NAMES = frozenset({"execute", "executemany", "commit", "write", "fsync", "rename", "unlink"})

type EngineLoader = Callable[[], Engine]
type Operation = Callable[[Engine], object]


def run_until_killed(load_engine: EngineLoader, operation: Operation, io_call_count: int) -> bool:
    """Run `operation` in a process that dies after that many I/O calls of its commit. Return whether it died."""
    context: Any = multiprocessing.get_context("fork" if hasattr(os, "fork") else "spawn")
    process = context.Process(target=_run_operation, args=(load_engine, operation, io_call_count), daemon=True)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # a fork beside idle threads
        process.start()
    process.join(TIMEOUT_SECONDS)
    process.kill()
    assert_true(process.exitcode in (0, KILL_EXIT_CODE), f"the process failed with exit code {process.exitcode}")
    return bool(process.exitcode)


def _run_operation(load_engine: EngineLoader, operation: Operation, io_call_count: int) -> None:
    def count_io_call(frame: FrameType, event: str, argument: Any) -> None:
        name = argument.__name__ if event == "c_call" else frame.f_code.co_name if event == "call" else None
        if name in IO_FUNCTION_NAMES and next(io_calls) == io_call_count:
            os._exit(KILL_EXIT_CODE)

    def call_journal(method: Callable[..., None], after: int, decide: Callable[[Sequence[Step]], object]) -> None:
        def decide_and_start_counting(unseen_steps: Sequence[Step]) -> object:
            changes = decide(unseen_steps)
            sys.setprofile(count_io_call)
            return changes

        method(after, decide_and_start_counting)
        os._exit(0)

    engine, io_calls = load_engine(), count()
    journal = engine.context.repository.journal
    for name in ("write", "rewrite"):
        setattr(journal, name, partial(call_journal, getattr(journal, name)))
    operation(engine)


def _read_state(engine: Engine) -> dict[str, object]:
    return {
        "cases": list(engine.cases.items()),
        "pending answers": engine.pending(),
        "outcome": engine.recorded("settled"),
        "track record": engine.track_record("1"),
    }


def _write_snapshot(engine: Engine) -> None:
    engine.context.repository.write_snapshot()


def _learn_secret(engine: Engine, id: str) -> None:
    engine.learn({"size": 77}, {"label": f"secret of {id}"}, id=id)


def check_rewrites(load_engine: EngineLoader, engine: Engine) -> None:
    """keep the live cases and the outcomes through a snapshot, a compaction and a purge"""
    engine.confirm(engine.record(engine.solve({"size": 1}), id="settled"))
    expected = _read_state(engine)
    _learn_secret(engine, "purged")
    engine.forget("purged")
    _write_snapshot(engine)
    engine.compact(keep_revisions=2)
    assert_close([event.action for event in engine.history()], ["learn", "forget"], "the history after `compact`")
    engine.purge("purged")
    texts = [step.to_json() for step in engine.context.repository.journal.read(0)]
    assert_true("secret" not in "".join(texts), "a step still has a purged value")
    for reader in (engine, load_engine()):
        assert_true(_read_state(reader) == expected, "the cases or the outcomes changed")


def check_killed_rewrites(load_engine: EngineLoader, engine: Engine) -> None:
    """lose nothing when a process is killed during a snapshot, a compaction or a purge"""
    for name in ("snapshot", "compaction", "purge"):
        for io_call_count in count():
            id = f"{name} {io_call_count}"
            allowed_states = [_read_state(engine)] if name == "purge" else []
            _learn_secret(engine, id)
            allowed_states.append(_read_state(engine))
            operations: dict[str, Operation] = {
                "snapshot": _write_snapshot,
                "compaction": partial(Engine.compact, keep_revisions=0),
                "purge": partial(Engine.purge, ids=id),
            }
            was_killed = run_until_killed(load_engine, operations[name], io_call_count)
            state = _read_state(load_engine())
            assert_true(
                state in (allowed_states if was_killed else allowed_states[:1]), f"the {name} changed the state"
            )
            assert_true(_read_state(engine) == state, f"a running engine differs from a new one after the {name}")
            if not was_killed:
                break


def check_killed_migration(load_engine: EngineLoader, write_format_1: Callable[[], None]) -> None:
    """Assert that a kill during the first write to a store of format 1, from `write_format_1`, loses nothing."""
    for io_call_count in count():
        write_format_1()
        with load_engine() as engine:
            cases, history = list(engine.cases.items()), [event.to_json() for event in engine.history()]
        was_killed = run_until_killed(load_engine, partial(_learn_secret, id="migrated"), io_call_count)
        with load_engine() as engine:
            _learn_secret(engine, "migrated")
            assert_true(list(engine.cases.items())[:-1] == cases, "the cases changed")
            assert_true([event.to_json() for event in engine.history()][:-1] == history, "the history changed")
        if not was_killed:
            break


def write_sqlite_format_1(path: Path, steps: Sequence[Step]) -> None:
    """Replace the file at `path` with a store of format 1."""
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        connection.execute("PRAGMA user_version = 1")
        connection.execute("CREATE TABLE steps (revision INTEGER PRIMARY KEY, step TEXT NOT NULL)")
        connection.executemany("INSERT INTO steps VALUES (?, ?)", [(step.revision, step.to_json()) for step in steps])
