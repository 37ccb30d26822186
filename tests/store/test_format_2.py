"""Checksums, migration, partitions, blocks of cases, and optimistic concurrency."""

import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

import cbrkit
from cbrkit.store import Step, Store, StoreDamaged, copy_store, open_journal

CONFIG = {
    "problem": {"x": "number", "count": "integer", "day": "date", "tags": "set"},
    "solution": {"y": "category"},
}
RECORDS = [
    {"x": index / 7 if index % 5 else None, "count": index, "day": "2020-01-02", "tags": ["a"], "y": f"y{index % 3}"}
    for index in range(100)
]
IDS = [f"c{index}" for index in range(100)]


def read_format(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


def append_step(journal, reason):
    revision = len(journal.read(0)) + 1
    journal.write(revision - 1, lambda _: Step(revision, f"{reason}{revision}", 0.0, "ann", "learn", reason))


def add_block(engine):
    table = cbrkit.load(CONFIG, cases=RECORDS).cases.table.take(slice(len(RECORDS)))
    engine.context.repository.commit("learn", lambda transaction: transaction.add_cases(IDS, table))


@pytest.fixture
def format_1_config(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "copy") / "by_row.yaml"


def test_changed_digit_is_reported_with_its_revision(project):
    engine = project.load_engine()
    for price in (111111, 222222, 333333):
        engine.learn({"year": 2015}, {"price": price})
    project.store_path.write_bytes(project.store_path.read_bytes().replace(b"222222.0", b"222223.0"))
    with pytest.raises(StoreDamaged, match="revision 2: the step does not match its checksum"):
        project.load_engine()


def test_reading_format_1_does_not_modify_the_file(format_1_config):
    original_bytes = format_1_config.with_suffix(".sqlite").read_bytes()
    assert len(cbrkit.load(format_1_config).history()) == 12
    assert format_1_config.with_suffix(".sqlite").read_bytes() == original_bytes


def test_first_write_migrates_format_1(format_1_config, caplog):
    reader = cbrkit.load(format_1_config)
    history = [event.to_json() for event in reader.history()]
    cbrkit.load(format_1_config).forget("new")
    assert read_format(format_1_config.with_suffix(".sqlite")) == 2
    assert [event.to_json() for event in cbrkit.load(format_1_config).history()][:-1] == history
    assert "new" not in reader.cases
    assert not caplog.text


def test_partitions_are_independent_and_copied(tmp_path):
    store, keys = Store.model_validate(tmp_path / "first.sqlite"), ["ACME", "acme", "acme", "żó\0'"]
    for key in keys:
        append_step(open_journal(store, key), key)
    assert store.open().read(0) == []
    assert copy_store(store, tmp_path / "second.sqlite") == 4
    copy = Store.model_validate(tmp_path / "second.sqlite")
    assert copy.list_partitions() == sorted(set(keys))
    assert [(step.revision, step.reason) for step in copy.open_partition("acme").read(0)] == [(1, "acme"), (2, "acme")]


@pytest.mark.parametrize("store", ["memory", "store.sqlite"])
def test_block_equals_cases_learned_one_by_one(tmp_path, monkeypatch, store):
    monkeypatch.chdir(tmp_path)
    engine, expected = cbrkit.load(CONFIG, store=store), cbrkit.load(CONFIG)
    add_block(engine)
    for id, record in zip(IDS, RECORDS, strict=True):
        expected.learn({name: record[name] for name in CONFIG["problem"]}, {"y": record["y"]}, id=id)
    for writer in (engine, expected):
        writer.correct("c3", {"x": 9})
        writer.forget(["c4", "c5"])
        writer.undo()
        writer.forget("c6")
    reader = engine if store == "memory" else cbrkit.load(CONFIG, store=store)
    assert list(reader.cases.items()) == list(expected.cases.items())
    for id in ("c3", "c4", "c6"):
        assert [event.changes for event in reader.history(id)] == [event.changes for event in expected.history(id)]


def test_block_is_undone_in_one_step():
    engine = cbrkit.load(CONFIG)
    add_block(engine)
    assert engine.undo().ids == IDS
    assert len(engine.cases) == 0


def test_block_with_a_live_id_is_refused():
    engine = cbrkit.load(CONFIG)
    engine.learn({"x": 1}, {"y": "a"}, id="c7")
    with pytest.raises(cbrkit.DataError, match="already a case with the id 'c7'"):
        add_block(engine)


def test_block_value_outside_a_narrowed_range_counts_as_missing(tmp_path):
    add_block(cbrkit.load(CONFIG, store=tmp_path / "store"))
    config = {"problem": {"count": {"type": "integer", "range": [0, 98]}}}
    engine = cbrkit.load(config, store=tmp_path / "store")
    assert [engine.cases[id].problem["count"] for id in ("c98", "c99")] == [98, None]
    assert len(engine.notices) == 1


def test_expected_revision_conflicts_only_with_changes_of_that_case(project):
    engine, other = project.load_engine(), project.load_engine()
    revision = engine.revision
    other.correct("1", {"price": 1})
    other.forget("4")
    engine.correct("2", {"price": 2}, expected_revision=revision)
    with pytest.raises(cbrkit.ConflictError, match="'1' was changed in revision 1"):
        engine.forget(["3", "1"], expected_revision=revision)
    with pytest.raises(cbrkit.ConflictError, match="'4' was changed in revision 2"):
        engine.correct("4", {"price": 2}, expected_revision=revision)
    with pytest.raises(cbrkit.DataError, match="expected_revision"):
        engine.forget("1", expected_revision=99)
    assert engine.revision == 3


@pytest.mark.parametrize("store", ["memory", "store.sqlite"])
def test_read_does_not_wait_for_a_slow_policy_or_a_queued_write(tmp_path, monkeypatch, store):
    def policy(case, answer, cases):
        if case.id == "slow":
            policy_started.set()
            assert read_finished.wait(20)
        return True

    monkeypatch.chdir(tmp_path)
    policy_started, read_finished = threading.Event(), threading.Event()
    config = {"problem": {"x": "number"}, "retain": policy}
    engine = cbrkit.load(config, store=store)
    engine.learn({"x": 0}, id="first")
    queued_engine = engine if store == "memory" else cbrkit.load(config, store=store)
    with ThreadPoolExecutor() as executor:
        writes = [executor.submit(engine.learn, {"x": 1}, id="slow")]
        policy_started.wait()
        writes.append(executor.submit(queued_engine.learn, {"x": 2}, id="queued"))
        ids = [list(reader.cases) for reader in (engine, queued_engine) for _ in range(50)]
        read_finished.set()
    assert ids == [["first"]] * 100
    assert all(write.result().retained for write in writes)


def test_closed_engine_refuses_calls(project):
    with project.load_engine() as engine:
        engine.forget("1")
    engine.close()
    with pytest.raises(cbrkit.StoreError, match="closed"):
        engine.solve({"year": 2010})
    with pytest.raises(cbrkit.StoreError, match="closed"):
        engine.forget("2")


def test_committed_store_loads_completely(tmp_path):
    """It has a block, a compaction, a snapshot and a purge. Never regenerate these files; add others."""
    directory = shutil.copytree(Path(__file__).with_name("format_2"), tmp_path / "copy")
    engine = cbrkit.load(directory / "pumps.yaml")
    learned_ids = [f"B-{index}" for index in range(64) if index not in (1, 2)]
    assert list(engine.cases) == ["P-1", "P-2", "P-3", "P-4", "P-5", *learned_ids, "learned-right"]
    assert engine.cases["B-63"].problem["heat"] == 163
    assert engine.cases["B-63"].problem["symptoms"] == {"drip", "hum"}
    assert engine.cases["P-2"].solution == {"fault": "bearing"}
    assert [event.action for event in engine.history()] == ["correct", "purge", "forget", "record"]
    assert [engine.recorded(id).status for id in ("right", "waiting")] == ["confirmed", "pending"]
    assert engine.track_record("P-3").confirmed == 1
    assert engine.undo().ids == ["B-2"]
    assert (
        Store.model_validate(directory / "partitions.sqlite").open_partition("Acme").read(0)[0].changes[0].id == "own"
    )
