"""The SQLite file, and failing calls."""

import shutil
import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest

import cbrkit
from cbrkit.store import copy_store
from cbrkit.store.row_encoder import RowEncoder


def learn_case(engine, id, price=1):
    return engine.learn({"year": 2015}, {"price": price}, id=id)


def execute_sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute(statement)


def get_learned_ids(engine):
    return list(engine.cases)[4:]


def test_retry_is_idempotent_and_conflicting_values_are_rejected(project):
    engine = project.load_engine()
    answer = engine.solve({"year": 2011, "fuel": "DIESEL"})
    first_result = engine.learn(answer, {"price": 5})
    assert project.load_engine().learn(answer, {"price": "5"}).case.id == first_result.case.id
    with pytest.raises(cbrkit.DataError, match="exists with price"):
        engine.learn(answer, {"price": 6})
    with pytest.raises(cbrkit.DataError, match="exists with year"):
        learn_case(engine, 1)
    assert len(engine.history()) == 1


def test_commit_is_visible_to_the_next_call_after_any_delay(project):
    reader = project.load_engine()
    writer = project.load_engine()
    for index in range(20):
        learn_case(writer, f"n{index}")
        assert f"n{index}" in reader.cases
        if index % 10 == 0:
            time.sleep(0.08)  # long enough for the reader to rely on the file's timestamp
            assert len(reader.cases) == len(reader.cases)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA user_version = 99", "format 99"),
        ("PRAGMA application_id = 7", "another program's"),
        ("UPDATE steps SET step = '{' WHERE revision = 1", "damaged"),
        ("DELETE FROM steps WHERE revision = 1", "damaged"),
    ],
)
def test_foreign_or_corrupt_file_is_rejected_unmodified(project, statement, message):
    learn_case(project.load_engine(), "a")
    learn_case(project.load_engine(), "b")
    execute_sql(project.store_path, statement)
    before = project.store_path.read_bytes()
    with pytest.raises(cbrkit.StoreError, match=message):
        project.load_engine()
    assert project.store_path.read_bytes() == before


def test_another_programs_database_keeps_its_journal_mode(project):
    execute_sql(project.store_path, "PRAGMA journal_mode = WAL")
    execute_sql(project.store_path, "CREATE TABLE foreign_table (x)")
    before = project.store_path.read_bytes()
    with pytest.raises(cbrkit.StoreError, match="another program's"):
        project.load_engine()
    assert project.store_path.read_bytes() == before


def test_a_store_switched_to_a_write_ahead_log_still_shows_every_change(project):
    learn_case(project.load_engine(), "a")
    execute_sql(project.store_path, "PRAGMA journal_mode = WAL")
    reader = project.load_engine()
    writer = project.load_engine()
    time.sleep(0.08)
    assert get_learned_ids(reader) == ["a"]
    learn_case(writer, "b")
    assert get_learned_ids(reader) == ["a", "b"]


def test_error_names_an_unusable_path(project, tmp_path):
    project.store_path.write_text("not a database, but long enough to be taken for one")
    with pytest.raises(cbrkit.StoreError, match=r"cars\.sqlite"):
        project.load_engine()
    engine = cbrkit.load(project.config_path, store=tmp_path / "absent" / "x.sqlite")
    with pytest.raises(cbrkit.StoreError, match="directory does not exist"):
        learn_case(engine, "a")
    assert get_learned_ids(engine) == []


@pytest.mark.parametrize("first_call", ["read", "write"])
def test_deleted_store_is_recreated(project, caplog, first_call):
    engine = project.load_engine()
    learn_case(engine, "a")
    engine.forget("1")
    old_answer = engine.solve({"year": 2015})
    project.store_path.unlink()
    if first_call == "read":
        assert list(engine.cases) == ["1", "2", "3", "4"]
    learn_case(engine, "b", 7)
    assert get_learned_ids(engine) == ["b"]
    assert get_learned_ids(project.load_engine()) == ["b"]
    assert old_answer.matches[0].case.id == "a"
    assert engine.solve({"year": 2015}).solution == {"price": 7}
    assert "was deleted" in caplog.text


@pytest.mark.parametrize("replace_file", [shutil.copyfile, shutil.move])
@pytest.mark.parametrize("step_count", [1, 2, 3])
def test_replaced_store_is_reloaded(project, tmp_path, replace_file, step_count):
    engine = project.load_engine()
    other_engine = cbrkit.load(project.config_path, store=tmp_path / "other.sqlite")
    learn_case(engine, "a")
    learn_case(engine, "b")
    ids = [learn_case(other_engine, f"o{index}").case.id for index in range(step_count)]
    assert get_learned_ids(engine) == ["a", "b"]
    replace_file(tmp_path / "other.sqlite", project.store_path)
    learn_case(engine, "c")
    assert get_learned_ids(engine) == [*ids, "c"]
    assert get_learned_ids(project.load_engine()) == [*ids, "c"]


@pytest.mark.parametrize("store", ["memory", None])
@pytest.mark.parametrize(
    "invalid_fields",
    [
        {"notes": {"t": {"k": float("nan")}}},
        {"notes": {"t": {"k": {1, 2}}}},
        {"notes": {"t": [1]}},
        {"notes": {"cbrkit.pending": {"k": 1}}},
        {"forget": ["1", "no such case"]},
        {"forget": "12"},
        {"add": [cbrkit.Case("x", {"year": "soon"})]},
        {"add": [cbrkit.Case("2", {"year": 1})]},
        {"add": ["text"]},
    ],
)
def test_a_decision_that_cannot_be_stored_changes_nothing(project, store, invalid_fields):
    def policy(case, answer, cases):
        seen = cases.notes.get("t", "seen", [])
        seen.append(np.int64(len(seen)))
        valid_fields = {"add": [case], "notes": {"t": {"seen": seen}}}
        return cbrkit.Decision(**valid_fields | (invalid_fields if case.id == "bad" else {}))

    config = project.load_engine().config.to_config() | {
        "cases": project.config_path.with_suffix(".csv"),
        "retain": policy,
    }
    engine = cbrkit.load(config, store=store or project.store_path)
    learn_case(engine, "a")
    with pytest.raises(cbrkit.PluginError, match="policy 'policy'"):
        engine.learn({"year": 1, "fuel": "GAS"}, {"price": 1}, id="bad")
    engine.learn({"year": 1, "fuel": "gas"}, {"price": 1}, id="b")
    assert list(engine.cases) == ["1", "2", "3", "4", "a", "b"]
    assert engine.cases.notes.get("t", "seen") == [0, 1]
    assert engine.cases["b"].problem["fuel"] == "gas"
    assert store or dict(project.load_engine().cases) == dict(engine.cases)


def test_a_policy_may_read_the_engine_but_not_write(project):
    def policy(case, answer, cases):
        assert engine.cases is cases
        return case.id == "a" or engine.forget("1")

    engine = cbrkit.load({"problem": {"year": "number"}, "solution": {"price": "number"}, "retain": policy})
    learn_case(engine, "a")
    with pytest.raises(cbrkit.PluginError, match="during another change"):
        learn_case(engine, "b")
    assert list(engine.cases) == ["a"]


def test_next_call_recovers_from_an_interrupt_after_the_commit(project, monkeypatch):
    def raise_interrupt(*arguments):
        monkeypatch.undo()
        raise KeyboardInterrupt

    engine = project.load_engine()
    monkeypatch.setattr(RowEncoder, "encode_row", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        learn_case(engine, "a")
    learn_case(engine, "b")
    assert get_learned_ids(engine) == ["a", "b"]
    assert [event.ids for event in engine.history()] == [["a"], ["b"]]


def test_copy_is_complete_and_incremental(project, tmp_path):
    engine = project.load_engine()
    target = tmp_path / "copy.sqlite"
    with pytest.raises(cbrkit.StoreError, match="empty"):
        copy_store(project.store_path, target)
    engine.forget("1", reason="sold")
    engine.record(engine.solve({"year": 2011}), id="q")
    assert copy_store(project.store_path, target) == 2
    learn_case(engine, "a")
    assert copy_store(project.store_path, target) == 1
    assert copy_store(project.store_path, project.store_path) == 0
    copy = cbrkit.load(project.config_path, store=target)
    assert [event.to_json() for event in copy.history()] == [event.to_json() for event in engine.history()]
    assert dict(copy.cases) == dict(engine.cases)
    assert copy.pending() == engine.pending()
    learn_case(copy, "target only")
    learn_case(engine, "b")
    with pytest.raises(cbrkit.StoreError, match="changes that the source lacks"):
        copy_store(project.store_path, target)
