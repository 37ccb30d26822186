"""Erasure: no byte of a purged case is left, and nothing else is lost."""

import sqlite3
from contextlib import closing

import pytest

import cbrkit
from cbrkit.cases import UnknownCase
from cbrkit.store import copy_store

HEADER = "key,note,salary,team,grade"
ROWS = ["ann@example.org,Quillfeather,73914.27,red,a", "k2,plain,1000,red,b", "k3,other,2000,blue,b"]
CONFIG = "cases: cars.csv\nproblem: {note: text, salary: number, team: category}\nsolution: {grade: category}\n"
SECRET_PROBLEM = {"note": "Zanzibar Wombat", "salary": 81726.35, "team": "red"}
SECRETS = [b"zanzibar", b"wombat", b"81726.35", b"xylograde", b"secret-id", b"marmoset"]


def read_store_bytes(project):
    return b"".join(path.read_bytes() for path in project.store_path.parent.glob("*.sqlite*")).lower()


def find_secrets(project, secrets=SECRETS):
    return [secret for secret in secrets if secret in read_store_bytes(project)]


@pytest.fixture
def engine(project):
    """The case 'secret-id' has left traces in corrections, reasons, answers, a rejection and a snapshot."""
    engine = project.edit_and_load(ROWS, CONFIG + "id: key\nretrieve: {k: 1}\n", HEADER)
    engine.learn(SECRET_PROBLEM | {"note": "Marmoset"}, {"grade": "Xylograde"}, id="secret-id")
    engine.correct("secret-id", SECRET_PROBLEM)
    engine.learn(
        {"note": "kept", "salary": 5, "team": "red"}, {"grade": "a"}, id="kept", reason="unlike Zanzibar Wombat"
    )
    engine.record(engine.solve(SECRET_PROBLEM), id="own")
    engine.reject(engine.record(engine.solve(SECRET_PROBLEM), id="rejected"), reason="not Xylograde")
    engine.record(engine.solve({"salary": 81000}), id="neighbour")
    engine.record(engine.solve({"team": "red", "salary": 1000}), id="unrelated")
    engine.context.repository.write_snapshot()
    return engine


@pytest.mark.parametrize("preparation", ["nothing", "forget", "compact", "write-ahead log"])
@pytest.mark.parametrize("arguments", [{"ids": "secret-id"}, {"where": {"salary": {"gt": 80000}}}])
def test_no_byte_is_left(project, engine, preparation, arguments):
    with closing(sqlite3.connect(project.store_path)) as other_connection:
        if preparation == "forget":
            engine.forget("secret-id")
        elif preparation == "compact":
            engine.compact(keep_revisions=1)
        elif preparation == "write-ahead log":
            other_connection.execute("PRAGMA journal_mode = WAL")
            engine.correct("secret-id", {"team": "blue"})
            other_connection.execute("SELECT * FROM steps").fetchall()
        assert b"wombat" in find_secrets(project)
        assert engine.purge(**arguments).ids == ["secret-id"]
        assert find_secrets(project) == []


def test_other_cases_and_answers_are_kept(project, engine):
    cases = {id: case for id, case in engine.cases.items() if id != "secret-id"}
    unrelated = engine.recorded("unrelated")
    assert engine.purge("secret-id").answer_ids == ["own", "rejected"]
    for reader in (engine, project.load_engine()):
        assert dict(reader.cases) == cases
        assert reader.recorded("unrelated") == unrelated
        assert reader.recorded("neighbour").solution is None
        assert [event.action for event in reader.history("kept")] == ["learn"]


def test_running_engine_drops_the_case_at_its_next_call(project, engine):
    other = project.load_engine()
    assert other.solve(SECRET_PROBLEM).matches
    engine.purge("secret-id")
    assert other.solve({"salary": 81000}).solution == {"grade": "a"}
    for cases in (other.cases, other.context.repository.source_cases):
        assert "Xylograde" not in repr([vocabulary.values for vocabulary in cases.table.vocabularies])


def test_purge_cannot_be_undone_and_frees_the_id(engine):
    engine.purge("secret-id")
    with pytest.raises(cbrkit.DataError, match="cannot be undone"):
        engine.undo()
    with pytest.raises(UnknownCase):
        engine.history("secret-id")
    assert engine.learn({"salary": 1}, {"grade": "a"}, id="secret-id").retained


@pytest.mark.parametrize(
    "arguments", [{}, {"where": {}}, {"ids": "k2", "where": {"team": "red"}}, {"ids": ["k2", "x"]}]
)
def test_invalid_call_changes_nothing(project, engine, arguments):
    original_bytes = read_store_bytes(project)
    with pytest.raises(cbrkit.Error):
        engine.purge(**arguments)
    assert read_store_bytes(project) == original_bytes


@pytest.mark.parametrize(("id_config", "id"), [("id: key\n", "ann@example.org"), ("", "1")])
def test_row_of_the_file_is_reported_and_kept_out(project, id_config, id):
    engine = project.edit_and_load(ROWS, CONFIG + id_config, HEADER)
    engine.confirm(engine.solve({"salary": 70000}))
    engine.record(engine.solve({"salary": 70001}))
    engine.correct(id, {"team": "blue"})
    result = engine.purge(id)
    assert result.source_ids == [id]
    assert "still in the case file" in result.notices[0]
    assert find_secrets(project, [b"quillfeather", b"73914.27", b"ann@example"]) == []
    assert "Quillfeather" not in repr([event.to_json() for event in engine.history()])
    sorted_engine = project.edit_and_load(ROWS[::-1], header=HEADER)
    assert [case.problem["note"] for case in sorted_engine.cases.values()] == ["other", "plain", None]
    assert "Quillfeather" not in sorted_engine.cases.table.vocabularies[0].values
    assert len(sorted_engine.notices) == 1
    assert project.edit_and_load(ROWS[1:], header=HEADER).notices == []


def test_only_one_of_two_equal_rows_is_purged(project):
    project.load_engine().purge("3")
    assert list(project.load_engine().cases) == ["1", "2", "4"]


def test_case_of_a_block_is_erased(project):
    engine = project.edit_and_load(ROWS, CONFIG, HEADER)
    records = [{"note": f"text {index}", "salary": index, "team": "red", "grade": "a"} for index in range(100)]
    records[7] = SECRET_PROBLEM | {"grade": "Xylograde"}
    table = cbrkit.load(project.config_path, cases=records).cases.table.take(slice(100))
    ids = [f"c{index}" for index in range(100)]
    engine.context.repository.commit("learn", lambda transaction: transaction.add_cases(ids, table))
    engine.purge("c7")
    assert find_secrets(project) == []
    (block,) = engine.context.repository.journal.read(0)[0].blocks
    assert block.list_records() == records[:7] + records[8:]


def test_updating_a_copy_purges_it(project, engine):
    target = project.store_path.with_name("copy.sqlite")
    copy_store(project.store_path, target)
    engine.purge("secret-id")
    copy_store(project.store_path, target)
    assert find_secrets(project) == []
    assert dict(cbrkit.load(project.config_path, store=target).cases) == dict(engine.cases)


@pytest.mark.parametrize("store", ["memory", None])
def test_purged_id_stays_out_of_an_updated_source(project, store):
    project.edit_and_load(ROWS, CONFIG + "id: key\n", HEADER)
    engine = cbrkit.load(project.config_path, store=store)
    row = {"key": "added", "note": "text", "salary": 1, "team": "red", "grade": "a"}
    engine.update_source(upserts=[row])
    engine.purge(["added", "k2"])
    assert list(engine.cases) == ["ann@example.org", "k3"]
    engine.reload()
    engine.update_source(upserts=[row])
    assert list(engine.cases) == ["ann@example.org", "k3"]
