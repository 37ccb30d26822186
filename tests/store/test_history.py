import pytest

import cbrkit


def test_history_records_actor_changes_and_reason(project):
    engine = project.load_engine()
    engine.learn({"year": 2015}, {"price": 3}, id="new", actor="importer")
    engine.correct("1", {"price": 9, "fuel": None}, actor="desk", reason="typo")
    engine.forget(["1", "new"], reason="sold")
    events = project.load_engine().history()
    assert [(event.revision, event.action, event.reason, event.ids) for event in events] == [
        (1, "learn", "every solved case is kept", ["new"]),
        (2, "correct", "typo", ["1"]),
        (3, "forget", "sold", ["1", "new"]),
    ]
    assert [event.actor for event in events[:2]] == ["importer", "desk"]
    before = {"year": 2010, "fuel": "diesel", "price": 1000}
    after = {"year": 2010, "price": 9}
    assert [event.to_json()["changes"] for event in engine.history(1)] == [
        [{"id": "1", "change": "corrected", "before": before, "after": after}],
        [{"id": "1", "change": "forgotten", "before": after, "after": None}],
    ]
    assert [event.revision for event in engine.history(limit=2)] == [2, 3]
    assert engine.history("2") == []
    with pytest.raises(cbrkit.Error, match="no case has the id 'nobody'"):
        engine.history("nobody")


def test_undo_reverts_the_latest_step_and_can_be_undone(project):
    engine = project.load_engine()
    original = project.get_prices(engine)
    engine.correct("1", {"price": 1})
    engine.forget("1")
    engine.record(engine.solve({"year": 1}))
    assert project.load_engine().undo().changes[0].change == "restored"
    assert project.get_prices(engine)["1"] == 1
    last_undo = engine.undo()
    assert project.get_prices(engine) == original
    assert len(engine.pending()) == 1
    with pytest.raises(cbrkit.DataError, match="nothing to undo"):
        engine.undo()
    engine.undo(last_undo.revision)
    assert project.get_prices(engine)["1"] == 1
    assert [event.undone_by for event in engine.history()] == [None, 4, None, None, 6, None]


def test_undo_of_an_earlier_step_is_rejected_on_conflict(project):
    engine = project.load_engine()
    engine.correct("1", {"price": 1})
    engine.correct("1", {"price": 2})
    engine.forget("2")
    engine.forget("4")
    engine.learn({"year": 1}, {"price": 1}, id="4")
    engine.undo(3)
    expected_errors = {1: "undo revision 2 first", 3: "already undone", 4: "taken the id", 9: r"in \[1, 6\]"}
    for revision, message in expected_errors.items():
        with pytest.raises(cbrkit.DataError, match=message):
            engine.undo(revision)
    assert project.get_prices(engine) == {"1": 2, "2": 2000, "3": 2000, "4": 1}


@pytest.mark.parametrize("format", ["csv", "parquet", "json", "yaml"])
def test_an_export_loads_as_the_same_cases(tmp_path, format):
    problem = {"n": "integer", "x": "number", "code": "category", "on": "date", "tags": "set", "ok": "boolean"}
    config = {
        "problem": problem | {"part": {"attributes": {"w": "number"}}},
        "solution": {"y": "category"},
        "info": ["note"],
    }
    engine = cbrkit.load(config, cases=[{"n": 1, "y": "NO"}, {"n": 2, "code": "007", "y": "=1+1"}, {"n": 3, "y": "a"}])
    values = {"x": 0.1 + 0.2, "on": "2024-02-29", "tags": ["a, b", "c"], "ok": False, "part": {"w": 2}}
    engine.learn(values, {"y": "b"}, info={"note": 'say "hi"\nthen go'})
    engine.forget("1")
    assert engine.export(path := tmp_path / f"out.{format}") == 3
    assert list(cbrkit.load(config | {"id": "id"}, cases=path).cases.items()) == list(engine.cases.items())


def test_export_never_overwrites_source_files(project):
    for path in (project.config_path, project.config_path.with_suffix(".csv")):
        before = path.read_bytes()
        with pytest.raises(cbrkit.DataError, match="own files"):
            project.load_engine().export(path)
        assert path.read_bytes() == before
    (directory := project.config_path.parent / "more").mkdir()
    project.load_engine().export(directory / "a.csv")
    with pytest.raises(cbrkit.DataError, match="own files"):
        cbrkit.load(project.config_path, cases=directory).export(directory / "a.csv")
