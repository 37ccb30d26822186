"""Snapshots, compaction, salvage, and the release of what forgotten cases leave behind."""

import random
import sqlite3
from contextlib import closing, suppress

import pytest

import cbrkit
from cbrkit.store import StoreDamaged, garbage, salvage_store
from cbrkit.store.backends.memory import MemoryJournal

CONFIG = {
    "cases": [{"key": f"s{index}", "x": index, "note": f"Row {index}", "y": "a"} for index in range(4)],
    "id": "key",
    "problem": {"x": "number", "note": "text"},
    "solution": {"y": "category"},
    "retrieve": {"k": 2},
}


class BasicJournal:
    def __init__(self):
        journal = MemoryJournal()
        self.read, self.write = journal.read, journal.write


class BasicStore(cbrkit.Store):
    is_persistent = False

    def open(self):
        return BasicJournal()


def write_snapshot(engine):
    engine.context.repository.write_snapshot()


def read_state(engine, answer_ids):
    statuses = {}
    for id in answer_ids:
        with suppress(KeyError):
            statuses[id] = engine.recorded(id).status
    answer = engine.solve({"x": 2, "note": "note 3"}) if engine.cases else None
    return {
        "cases": list(engine.cases.items()),
        "answer": answer
        and (answer.solution, [(match.case.id, round(match.similarity, 9)) for match in answer.matches]),
        "pending": [recorded.id for recorded in engine.pending()],
        "statuses": statuses,
        "track_records": [engine.track_record(id) for id in engine.cases],
        "history": [(event.revision, event.changes, event.undone_by) for event in engine.history(limit=3)],
    }


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_random_operations_equal_those_of_a_store_without_snapshots(tmp_path, monkeypatch, seed):
    for name, value in {"MIN_SNAPSHOT_GARBAGE": 5, "MIN_RELOAD_GARBAGE": 20, "RELOAD_GARBAGE_PER_CASE": 0}.items():
        monkeypatch.setattr(garbage, name, value)
    monkeypatch.setattr(garbage, "MIN_UNUSED_VALUES", 2)
    rng, config = random.Random(seed), CONFIG | {"retain": {"use": "window", "size": 8}}
    expected = cbrkit.load(config, store=BasicStore())
    engines = [cbrkit.load(config, store=tmp_path / "store") for _ in range(2)]
    answer_ids = []
    for index in range(120):
        id = rng.choice([*expected.cases, "absent"])
        problem = {"x": rng.randrange(9), "note": rng.choice(["note", "NOTE", "row"]) + f" {rng.randrange(6)}"}
        answer_id, label = rng.choice([*answer_ids[-4:], "absent"]), rng.choice(["a", "b", "B"])
        operation = rng.choice(
            ["learn"] * 3 + ["correct", "forget", "undo", "undo", "record", "record", "confirm", "reject"]
        )
        answer_ids += [f"a{index}"] * (operation == "record")
        for engine in (expected, rng.choice(engines)):
            arguments = {
                "learn": (problem, {"y": label}),
                "correct": (id, {"note": problem["note"], "y": label}),
                "forget": (id,),
                "record": (engine.solve(problem) if engine.cases else None, f"a{index}"),
                "confirm": (answer_id,),
                "reject": (answer_id,),
            }
            with suppress(cbrkit.DataError, KeyError):
                getattr(engine, operation)(
                    *arguments.get(operation, ()), **{"id": f"c{index}"} if operation == "learn" else {}
                )
        if index % 17 == 0:
            engines[0].compact(keep_revisions=60)
        engines[1] = engines[1] if index % 5 else cbrkit.load(config, store=tmp_path / "store")
        expected_state = read_state(expected, answer_ids)
        for engine in engines:
            assert read_state(engine, answer_ids) == expected_state, (index, operation)
    assert engines[0].context.repository.journal.read_snapshot()


def test_snapshot_is_valid_after_the_file_and_the_config_change(project):
    engine = project.load_engine()
    engine.correct("1", {"price": 1})
    engine.learn({"year": 2030, "fuel": "gas"}, {"price": 2}, id="new")
    write_snapshot(project.edit_and_load(project.rows[1:], project.config_text.replace(", fuel: category", "")))
    engine = project.edit_and_load(project.rows[::-1], project.config_text)
    assert project.get_prices(engine) == {"1": 5000, "2": 2000, "3": 2000, "4": 1, "new": 2}
    assert engine.cases["new"].problem["fuel"] == "gas"


def test_history_is_paged_backward(project):
    engine = project.load_engine()
    for price in range(5):
        engine.correct("1", {"price": price})
    write_snapshot(engine)
    page = project.load_engine().history(limit=2, before=4)
    assert [(event.revision, event.changes[0].before["price"]) for event in page] == [(2, 0), (3, 1)]


def test_compaction_keeps_the_latest_revisions_undoable(project):
    engine = project.load_engine()
    for price in range(5):
        engine.correct("1", {"price": price})
    assert engine.compact(keep_revisions=1) == 4
    assert engine.compact(keep_revisions=1) == 0
    with pytest.raises(cbrkit.DataError, match="compacted"):
        engine.undo(2)
    assert project.load_engine().undo().revision == 6
    assert engine.cases["1"].solution == {"price": 3}


@pytest.mark.parametrize("call", [lambda engine: engine.purge("s1"), lambda engine: engine.compact()])
def test_store_with_two_methods_says_what_it_lacks(call):
    with pytest.raises(cbrkit.StoreError, match=r"BasicJournal lacks .*`rewrite`"):
        call(cbrkit.load(CONFIG, store=BasicStore()))


def test_forgotten_texts_leave_the_vocabulary():
    engine = cbrkit.load(CONFIG | {"retain": {"use": "window", "size": 40}})
    for index in range(300):
        engine.learn({"x": index, "note": f"note {index}"}, {"y": "a"})
    assert len(engine.cases.table.vocabularies[1]) < 70


def test_spelling_is_that_of_the_first_live_case():
    engine = cbrkit.load(CONFIG)
    engine.learn({"x": 1}, {"y": "NEW"}, id="first")
    engine.learn({"x": 2}, {"y": "new"}, id="second")
    assert engine.cases["second"].solution == {"y": "NEW"}
    engine.forget("first")
    assert engine.cases["second"].solution == {"y": "new"}


def test_later_edit_of_a_corrected_cell_wins(project):
    def load_with_row(row):
        return project.edit_and_load([row], project.config_text + "id: key\n", "key,year,fuel,price")

    load_with_row("a,2010,diesel,1000").correct("a", {"price": 1100, "year": 2011})
    engine = load_with_row("a,2010,petrol,1200")
    assert engine.cases["a"] == cbrkit.Case("a", {"year": 2011, "fuel": "petrol"}, {"price": 1200})
    assert "price was edited in the case file" in engine.notices[0]
    assert engine.correct("a", {"price": 1300}).solution == {"price": 1300}
    assert project.load_engine().notices == []


@pytest.mark.parametrize(("has_snapshot", "expected_ids"), [(False, ["a", "c"]), (True, ["a", "b", "c"])])
def test_salvage_keeps_every_intact_step(project, tmp_path, has_snapshot, expected_ids):
    engine = project.load_engine()
    for id in "abc":
        engine.learn({"year": 2015}, {"price": 1}, id=id)
    if has_snapshot:
        write_snapshot(engine)
    with closing(sqlite3.connect(project.store_path)) as connection, connection:
        connection.execute("UPDATE steps SET step = replace(step, '2015', '2016') WHERE revision = 2")
    with pytest.raises(StoreDamaged, match="revision 2"):
        project.load_engine().history()
    (report,) = salvage_store(project.store_path, tmp_path / "new.sqlite")
    assert report.lost_revisions == [2]
    salvaged = cbrkit.load(project.config_path, store=tmp_path / "new.sqlite")
    assert list(salvaged.cases)[4:] == expected_ids
    assert [event.action for event in salvaged.history()] == ["learn", "lost", "learn"]


def test_salvage_survives_an_overwritten_page(project, tmp_path):
    engine = project.load_engine()
    for index in range(60):
        engine.learn({"year": index}, {"price": 1}, id=f"c{index}")
    content = bytearray(project.store_path.read_bytes())
    start = content.index(b'"c30"') // 4096 * 4096
    content[start : start + 4096] = bytes(4096)
    project.store_path.write_bytes(content)
    (report,) = salvage_store(project.store_path, tmp_path / "new.sqlite")
    expected_ids = [f"c{index}" for index in range(60) if f'"c{index}"'.encode() in content]
    assert list(cbrkit.load(project.config_path, store=tmp_path / "new.sqlite").cases)[4:] == expected_ids
    assert len(report.lost_revisions) == 60 - len(expected_ids)


def test_damaged_snapshot_is_ignored(project, caplog):
    engine = project.load_engine()
    engine.forget("1")
    write_snapshot(engine)
    with closing(sqlite3.connect(project.store_path)) as connection, connection:
        connection.execute("UPDATE steps SET step = '{}' WHERE revision = 0")
    assert list(project.load_engine().cases) == ["2", "3", "4"]
    assert "snapshot" in caplog.text
