"""The contracts of a store. The docstring of each check is its contract, a phrase that follows "must"."""

import multiprocessing
import os
import tempfile
import time
import warnings
from collections.abc import MutableSequence, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from cbrkit.engine import Engine, load
from cbrkit.store import Step, Store, open_journal
from cbrkit.store.backends.sqlite import SQLite
from cbrkit.store.basic_journal import BasicJournalAdapter
from cbrkit.testing.assertions import assert_close, assert_raises_error, assert_true, check_contract
from cbrkit.testing.store_concurrency import check_mixed_writes
from cbrkit.testing.store_rewrites import (
    check_killed_migration,
    check_killed_rewrites,
    check_rewrites,
    write_sqlite_format_1,
)
from cbrkit.testing.store_workload import check_mixed_workload

CSV_ROWS = ["1,red,a", "2,blue,b", "2,blue,b", "4,green,d", "5,red,e"]
PROBLEM = {"size": "number", "colour": "category"}
EDGE_CASE_LABELS = [
    "007",
    "1e3",
    "NaN.",
    "'); DROP TABLE steps; --",
    'a "b" \\ %s ?',
    "żółw 🐢",
    "nul\0byte",
    "x" * 100_000,
]
WRITER_COUNT = 3
WRITES_PER_WRITER = 5
TIMEOUT_SECONDS = 60


class _StoreFixture:
    """A case file and a store, on which any number of engines may be opened."""

    def __init__(self, store: Store, directory: Path) -> None:
        self.store = store
        self.file = directory / "cases.csv"
        self.write_cases(CSV_ROWS)

    def write_cases(self, rows: Sequence[str]) -> None:
        self.file.write_text("\n".join(["size,colour,label", *rows, ""]))

    def load_engine(self, **keys: object) -> Engine:
        config = {"cases": str(self.file), "problem": PROBLEM, "solution": {"label": "category"}}
        return load(config | keys, store=self.store)


def check_store(store: Store | str | os.PathLike[str] | dict[str, object]) -> None:
    """Check that a store meets its contracts.

    Args:
        store: An empty store, in any form that `load` accepts. The check leaves its cases there.

    Raises:
        ConformanceError: The store violates a contract.

    Example:
        >>> check_store("memory")
    """
    store = Store.model_validate(store)
    with tempfile.TemporaryDirectory() as directory:
        fixture = _StoreFixture(store, Path(directory))
        engine, before = fixture.load_engine(), fixture.file.read_bytes()
        with check_contract(store, "be empty when the check begins"):
            assert_true(not engine.context.repository.journal.read(0), "it has steps")
        for check in _CHECKS:
            with check_contract(store, check.__doc__ or ""):
                check(engine)
        if store.is_persistent:
            for persistence_check in _PERSISTENCE_CHECKS:
                with check_contract(store, persistence_check.__doc__ or ""):
                    persistence_check(fixture, engine)
        if can_rewrite := not isinstance(engine.context.repository.journal, BasicJournalAdapter):
            _check_rewriting(fixture, engine)
            for id in [id for id in engine.cases if not id.isdecimal()]:  # they have no partition key
                engine.forget(id)
        if type(store).open_partition is not Store.open_partition:  # last: an engine refuses a store with partitions
            with check_contract(store, _check_partitions.__doc__ or ""):
                _check_partitions(store)
            if store.is_persistent and can_rewrite:
                with check_contract(store, check_mixed_workload.__doc__ or ""):
                    check_mixed_workload(store, Path(directory))
        with check_contract(store, "not modify the case files"):
            assert_true(fixture.file.read_bytes() == before, "the file changed")


def _check_rewriting(fixture: _StoreFixture, engine: Engine) -> None:
    store = fixture.store
    if isinstance(store, SQLite):
        old_store = SQLite(path=fixture.file.with_name("format_1.sqlite"))
        write_format_1 = partial(write_sqlite_format_1, old_store.path, engine.context.repository.journal.read(0)[:7])
        with check_contract(store, "lose nothing when a process is killed during a migration"):
            check_killed_migration(_StoreFixture(old_store, fixture.file.parent).load_engine, write_format_1)
    for check in (
        (check_rewrites, check_killed_rewrites, check_mixed_writes) if store.is_persistent else (check_rewrites,)
    ):
        with check_contract(store, check.__doc__ or ""):
            check(fixture.load_engine if store.is_persistent else lambda: engine, engine)


def _check_partitions(store: Store) -> None:
    """keep one independent stream of steps for each case-sensitive partition key"""
    keys = ["ACME", "acme", "żó'%\0"]
    for key in keys:
        with closing(open_journal(store, key)) as journal:
            assert_true(not journal.read(0), f"the partition {key!r} has another one's steps")
            step = Step(1, os.urandom(12).hex(), 0.0, "ann", "learn", key, [])
            journal.write(0, lambda unseen_steps, step=step: step)  # type: ignore[misc]
            assert_true(list(journal.read(0)) == [step], f"the partition {key!r} lost its step")
    if store.is_persistent:
        assert_close(store.list_partitions(), keys, "the list of partitions")


def _learn_case(engine: Engine, id: str | None, label: str = "z") -> str:
    return engine.learn({"size": 9, "colour": "red"}, {"label": label}, id=id).case.id


def _check_changes(engine: Engine) -> None:
    """keep what is learned, corrected and forgotten"""
    forgotten_id = _learn_case(engine, None)
    engine.forget(forgotten_id)
    assert_true(_learn_case(engine, None) != forgotten_id, "an id was given out twice")
    engine.correct(_learn_case(engine, "kept"), {"size": 10})
    engine.correct("4", {"label": "corrected"})
    engine.forget("3")
    assert_close(engine.cases["kept"].problem, {"size": 10.0, "colour": "red"}, "the corrected problem")
    assert_close([id in engine.cases for id in (forgotten_id, "2", "3")], [False, True, False], "which cases are live")


def _check_value_round_trip(engine: Engine) -> None:
    """give back every value as it was given"""
    for index, label in enumerate(EDGE_CASE_LABELS):
        engine.learn({"size": 0.1 + 0.2 * index}, {"label": label}, id=f"awkward {label[:30]}")
    steps = engine.context.repository.journal.read(0)[-len(EDGE_CASE_LABELS) :]
    actual = [dict(step.changes[0].values) for step in steps]
    expected = [{"size": 0.1 + 0.2 * index, "label": label} for index, label in enumerate(EDGE_CASE_LABELS)]
    assert_true(actual == expected, f"it gave {actual!r:.300}")


def _check_atomicity(engine: Engine) -> None:
    """change nothing when a call fails or decides nothing"""
    journal, cases = engine.context.repository.journal, dict(engine.cases)
    count = len(journal.read(0))

    def raise_interrupt(steps: Sequence[Step]) -> None:
        raise InterruptedError

    with suppress(InterruptedError):
        journal.write(count, raise_interrupt)
        raise AssertionError("`write` swallowed the exception of `decide`")
    journal.write(count, lambda steps: None)
    assert_raises_error(lambda: engine.correct("kept", {"colour": "blue", "size": "large"}), "a bad correction")
    assert_raises_error(lambda: engine.forget("no such case"), "forgetting an unknown case")
    assert_close(len(journal.read(0)), count, "the number of steps")
    assert_true(dict(engine.cases) == cases, "the cases changed")


def _check_idempotent_retries(engine: Engine) -> None:
    """treat a retry as idempotent, and refuse a live id with other values"""
    answer, count = engine.solve({"size": 3}), len(engine.cases)
    for _ in range(2):
        engine.learn(answer, {"label": "c"})
        _learn_case(engine, "retried")
    assert_raises_error(lambda: _learn_case(engine, "retried", "other"), "learning a live id with other values")
    assert_close(len(engine.cases), count + 2, "the number of cases")


def _check_undo(engine: Engine) -> None:
    """keep the history of a case, and undo a step"""
    engine.correct(_learn_case(engine, "reverted"), {"label": "y"}, actor="a clerk", reason="a second look")
    engine.undo()
    events = engine.history("reverted")
    assert_close([event.action for event in events], ["learn", "correct", "undo"], "the history")
    assert_close([events[1].actor, events[1].reason], ["a clerk", "a second look"], "who did it and why")
    assert_close(engine.cases["reverted"].solution, {"label": "z"}, "the solution after `undo`")


def _check_thread_safety(engine: Engine) -> None:
    """take writes from any thread"""
    with ThreadPoolExecutor(WRITER_COUNT) as pool:
        ids = list(
            pool.map(lambda index: _learn_case(engine, f"thread {index}"), range(WRITER_COUNT * WRITES_PER_WRITER))
        )
    assert_true(all(id in engine.cases for id in ids), "a case was lost")


def _check_revision_numbers(engine: Engine) -> None:
    """give `read` and `decide` exactly the steps after a revision, in order"""
    journal, received_steps = engine.context.repository.journal, list[Step]()
    count = engine.context.repository.revision
    for after in (0, 2, count):
        expected = list(range(after + 1, count + 1))
        assert_close([step.revision for step in journal.read(after)], expected, f"read({after})")
        journal.write(after, received_steps.extend)
        assert_close(
            [step.revision for step in received_steps[len(received_steps) - len(expected) :]],
            expected,
            f"write({after})",
        )
        received_steps.clear()


def _check_persistence(fixture: _StoreFixture, engine: Engine) -> None:
    """give a new engine the same cases, in the same order"""
    fresh_engine = fixture.load_engine()
    assert_true(list(fresh_engine.cases.items()) == list(engine.cases.items()), "they differ")
    assert_true(fresh_engine.retrieve({"size": 9}, 20) == engine.retrieve({"size": 9}, 20), "it retrieves other cases")


def _check_shared_outcomes(fixture: _StoreFixture, engine: Engine) -> None:
    """let one engine record answers, another record their outcomes, and a third see the outcomes and the history"""
    ids = [engine.record(engine.solve({"size": size})) for size in (1, 2, 5)]
    other = fixture.load_engine()
    assert_close([answer.id for answer in other.pending()], ids, "the list of pending answers")
    other.confirm(ids[0])
    other.reject(ids[1], reason="it did not work")
    for reader in (engine, fixture.load_engine()):
        assert_close([reader.recorded(id).status for id in ids], ["confirmed", "rejected", "pending"], "the outcomes")
        assert_close(reader.track_record("1").confirmed, 1, "the number of confirmed answers that case 1 supported")
        assert_true(
            [event.to_json() for event in reader.history()] == [event.to_json() for event in other.history()],
            "the histories differ",
        )


def _check_writer_isolation(fixture: _StoreFixture, engine: Engine) -> None:
    """keep writers apart, and show each the others' changes at its next call"""
    engines = [engine, *(fixture.load_engine() for _ in range(WRITER_COUNT - 1))]

    def learn_cases(index: int) -> list[str]:
        _learn_case(engines[index], "shared")
        return [_learn_case(engines[index], None) for _ in range(WRITES_PER_WRITER)]

    def decide_slowly(steps: Sequence[Step]) -> None:
        active_writers.append(None)
        time.sleep(0.03)
        assert_true(len(active_writers) == 1, "two writers were deciding at once")
        active_writers.pop()

    active_writers, count = list[None](), len(engine.cases)
    with ThreadPoolExecutor(WRITER_COUNT) as pool:
        repositories = [writer.context.repository for writer in engines]
        list(pool.map(lambda repository: repository.journal.write(repository.revision, decide_slowly), repositories))
        ids = [id for writer_ids in pool.map(learn_cases, range(WRITER_COUNT)) for id in writer_ids]
    for reader in engines:
        assert_true(all(id in reader.cases for id in ids), "a case was lost")
        assert_close(len(reader.cases), count + len(ids) + 1, "the number of cases")


def _check_file_edits(fixture: _StoreFixture, engine: Engine) -> None:
    """keep each change with its row when the case file is edited"""

    def list_labels(opened: Engine) -> list[str]:
        return sorted(case.solution["label"] for id, case in opened.cases.items() if id.isdecimal())

    fixture.write_cases(["0,red,new", *reversed(CSV_ROWS)])
    assert_close(list_labels(fixture.load_engine()), ["a", "b", "corrected", "e", "new"], "the labels after sorting")
    fixture.write_cases([row for row in CSV_ROWS if "green" not in row])
    engine_without_row = fixture.load_engine()
    assert_close(list_labels(engine_without_row), ["a", "b", "e"], "the labels without the corrected row")
    assert_true(engine_without_row.notices, "the change that fits no row was not reported")
    fixture.write_cases(CSV_ROWS)
    assert_close(list_labels(fixture.load_engine()), ["a", "b", "corrected", "e"], "the labels once the row is back")


def _check_config_changes(fixture: _StoreFixture, engine: Engine) -> None:
    """lose nothing when an attribute is removed, narrowed or added"""
    fixture.load_engine(problem={"size": "number"}).correct("kept", {"size": 11})
    fixture.load_engine(problem=PROBLEM | {"size": {"type": "number", "range": [0, 6]}}).correct("kept", {"label": "y"})
    case = fixture.load_engine().cases["kept"]
    assert_close([case.problem, case.solution], [{"size": 11.0, "colour": "red"}, {"label": "y"}], "the case")


def _check_durability(fixture: _StoreFixture, engine: Engine) -> None:
    """keep every acknowledged case of processes that are killed as they write"""
    context: Any = multiprocessing.get_context("fork" if hasattr(os, "fork") else "spawn")
    counts = context.RawArray("i", WRITER_COUNT)
    writers = [
        context.Process(target=_write_until_killed, args=(fixture, counts, index), daemon=True)
        for index in range(WRITER_COUNT)
    ]
    deadline = time.monotonic() + TIMEOUT_SECONDS
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # a fork beside idle threads
            for writer in writers:
                writer.start()
        while min(counts) < WRITES_PER_WRITER:
            for index, writer in enumerate(writers):
                assert_true(writer.is_alive() or counts[index] >= WRITES_PER_WRITER, "a process could not write")
                if counts[index] >= WRITES_PER_WRITER:
                    writer.kill()
            assert_true(time.monotonic() < deadline, "a process timed out")
            time.sleep(0.002)
    finally:
        for writer in (writer for writer in writers if writer.pid):
            writer.kill()
            writer.join()
    _learn_case(engine, "after the kills")
    cases = fixture.load_engine().cases
    lost = [
        id
        for index in range(WRITER_COUNT)
        for number in range(counts[index])
        if (id := f"process {index} {number}") not in cases
    ]
    assert_true(not lost, f"it lost {lost!r:.300}")


def _write_until_killed(fixture: _StoreFixture, counts: MutableSequence[int], index: int) -> None:
    engine = fixture.load_engine()
    while True:
        _learn_case(engine, f"process {index} {counts[index]}")
        counts[index] += 1


# In this order: later checks read what earlier ones wrote.
_CHECKS = (
    _check_changes,
    _check_value_round_trip,
    _check_atomicity,
    _check_idempotent_retries,
    _check_undo,
    _check_thread_safety,
    _check_revision_numbers,
)
_PERSISTENCE_CHECKS = (
    _check_persistence,
    _check_shared_outcomes,
    _check_writer_isolation,
    _check_file_edits,
    _check_config_changes,
    _check_durability,
)
