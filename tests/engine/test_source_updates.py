"""After `update_source` or `reload`, an engine equals one that is loaded afresh on the changed source."""

import pickle
import random

import pytest
from fastapi.testclient import TestClient

import cbrkit
from cbrkit.io import write_table
from cbrkit.server import create_app

CONFIG = {"id": "id", "problem": {"x": "number", "kind": "category"}, "solution": {"y": "category"}}


def generate_row(rng, id):
    return {"id": id, "x": rng.randrange(12), "kind": rng.choice("abc"), "y": rng.choice(["low", "high"])}


def describe_engine(engine):
    matches = [engine.retrieve({"x": x, "kind": "a"}, k=7) for x in (0, 5, 30)]
    rankings = [[(match.case.id, match.similarity) for match in ranking] for ranking in matches]
    return list(engine.cases.values()), rankings


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("method", "has_id"), [("update_source", True), ("reload", True), ("reload", False)])
def test_engine_equals_a_fresh_one(tmp_path, seed, method, has_id):
    rng, path = random.Random(seed), tmp_path / "cases.csv"
    rows = {f"r{number}": generate_row(rng, f"r{number}") for number in range(30)}
    write_table(list(rows.values()), path)
    config = CONFIG | {"cases": str(path), "store": str(tmp_path / "store.sqlite"), "id": "id" if has_id else None}
    engine = cbrkit.load(config)
    for step in range(25):
        id = rng.choice(list(engine.cases)[-15:])
        match rng.randrange(4):
            case 0:
                engine.correct(id, {"x": rng.randrange(12)})
            case 1:
                engine.forget(id)
            case 2 if (new_id := f"r{rng.randrange(30, 45)}") not in engine.cases:
                engine.learn(generate_row(rng, None) | {"id": new_id} if has_id else {"x": step, "y": "low"})
        upserted_id, deleted_id = (f"r{number}" for number in rng.sample(range(20, 36), 2))
        deleted_ids = [deleted_id] if step % 2 else []
        rows[upserted_id] = generate_row(rng, upserted_id)
        rows = {id: row for id, row in rows.items() if id not in deleted_ids}
        if method == "reload" and step % 10 == 9:
            rows = dict(rng.sample(list(rows.items()), len(rows)))
        write_table(list(rows.values()), path)
        if method == "reload":
            engine.reload()
        else:
            engine.update_source(upserts=[rows[upserted_id]], deletes=deleted_ids)
        fresh = cbrkit.load(config)
        assert describe_engine(engine) == describe_engine(fresh)
        assert sorted(engine.notices) == sorted(fresh.notices)
        if step % 10 == 5:
            engine = fresh


ROWS = [{"id": id, "x": x, "kind": "a", "y": y} for id, x, y in [("a", 1, "low"), ("b", 5, "low"), ("c", 9, "high")]]


@pytest.mark.parametrize("id_column", ["id", None])
def test_memory_store_follows_reordered_rows(id_column):
    rows = list(ROWS)
    engine = cbrkit.load(CONFIG | {"id": id_column}, cases=rows)
    engine.correct(next(iter(engine.cases)), {"y": "fixed"})
    for _ in range(3):
        rows.reverse()
        engine.reload()
    for candidate in (engine, pickle.loads(pickle.dumps(engine))):
        assert [case.solution["y"] for case in candidate.cases.values()] == ["high", "low", "fixed"]


@pytest.mark.parametrize("store", ["memory", "store.sqlite"])
def test_copies_keep_the_updates(tmp_path, monkeypatch, store):
    monkeypatch.chdir(tmp_path)
    engine = cbrkit.load(CONFIG, cases=ROWS, store=store)
    engine.update_source(upserts=[ROWS[0] | {"id": "d"}], deletes="a")
    engine.correct("d", {"x": 2})
    engine.save("saved.yaml")
    assert describe_engine(pickle.loads(pickle.dumps(engine))) == describe_engine(engine)
    assert list(cbrkit.load("saved.yaml").cases.values()) == list(engine.cases.values())


def test_update_is_not_stored_and_keeps_earlier_results():
    engine = cbrkit.load(CONFIG, cases=ROWS)
    before = engine.cases
    engine.update_source(upserts=[ROWS[0] | {"x": 2}], deletes=["c", "unknown"])
    assert engine.history() == []
    assert [case.problem["x"] for case in before.values()] == [1, 5, 9]


def test_small_changes_keep_the_index():
    rows = list(ROWS)
    engine = cbrkit.load(CONFIG, cases=rows)
    before = engine.cases
    engine.update_source(upserts=[ROWS[0] | {"id": "d"}])
    rows[:] = [ROWS[0] | {"x": 3}, ROWS[2], ROWS[1] | {"id": "e"}]
    engine.reload()
    assert engine.cases.is_successor_of(before)


def test_first_row_determines_a_spelling():
    engine = cbrkit.load(CONFIG, cases=ROWS)
    engine.update_source(upserts=[ROWS[1] | {"y": "LOW"}, ROWS[2] | {"y": "High"}])
    assert [case.solution["y"] for case in engine.cases.values()] == ["low", "low", "High"]


@pytest.mark.parametrize(
    ("row", "message"),
    [({"x": "many"}, "column 'x'"), ({"id": None}, "no id"), ({"id": "d"}, "earlier row"), ({"id": "b"}, "deletes")],
)
def test_invalid_update_changes_nothing(row, message):
    engine = cbrkit.load(CONFIG, cases=ROWS)
    with pytest.raises(cbrkit.DataError, match=f"row 2.*{message}"):
        engine.update_source(upserts=[ROWS[0] | {"id": "d"}, ROWS[0] | row], deletes="b")
    assert list(engine.cases) == ["a", "b", "c"]


def test_invalid_or_consumed_source_is_not_reloaded():
    rows = list(ROWS)
    engines = [cbrkit.load(CONFIG, cases=rows), cbrkit.load(CONFIG, cases=iter(ROWS))]
    rows.append({"id": "d", "x": "many"})
    for engine in engines:
        with pytest.raises(cbrkit.DataError):
            engine.reload()
        assert list(engine.cases) == ["a", "b", "c"]


def test_rest_routes():
    engine = cbrkit.load(CONFIG, cases=ROWS)
    client = TestClient(create_app(engine, read_only=False), base_url="http://127.0.0.1", client=("127.0.0.1", 1))
    assert client.post("/learn_many", json={"cases": [ROWS[0] | {"id": "n"}]}).json()["ids"] == ["n"]
    update = {"upserts": [ROWS[0] | {"id": "d"}], "deletes": ["a", "b"]}
    assert client.post("/update_source", json=update).json() == {"source_count": 2, "case_count": 3}
    assert client.post("/reload").json() == {"source_count": 3, "case_count": 4}
