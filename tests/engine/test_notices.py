import pickle

import numpy as np
import pytest

import cbrkit

SUGGESTION = "fuel 'deisel' is new: no case has it; did you mean 'diesel'?"
CONFIG = {
    "problem": {"fuel": "category", "miles": "number", "year": "number", "extras": "set"},
    "solution": {"verdict": "category"},
    "cases": [
        {
            "fuel": "hydrogen" if index == 0 else ("diesel", "petrol", "E10", "lpg")[index % 4],
            "miles": 1000 * index,
            "year": 2024 - index / 5,
            "extras": ["towbar", "sunroof"][: index % 3],
            "verdict": ("accept", "decline")[index % 2],
        }
        for index in range(100)
    ],
}


@pytest.fixture
def engine():
    return cbrkit.load(CONFIG)


@pytest.mark.parametrize(
    ("label", "expected"),
    [("Deisel", "diesel"), ("disel", "diesel"), ("pétrol", "petrol"), ("lgp", "lpg"), ("E-10", "E10")]
    + [(label, None) for label in ("electric", "E85", "E11", "lng", "hydrogene")],
)
def test_suggestion_is_a_close_and_common_label(engine, label, expected):
    suffix = f"; did you mean {expected!r}?" if expected else ""
    assert engine.solve({"fuel": label}).notices[0] == f"fuel {label!r} is new: no case has it{suffix}"


def test_retrieve_has_notices(engine):
    assert engine.retrieve({"fuel": "deisel"}).notices[0] == SUGGESTION
    assert "did you mean 'towbar'?" in engine.retrieve({"extras": ["twobar", "sunroof"]}).notices[0]
    assert "6,000,000 is far outside" in engine.retrieve({"miles": 6e6}).notices[0]
    assert engine.retrieve({"fuel": "DIESEL", "extras": ["sunroof", "towbar"]}).notices == []


def test_learn_has_notices(engine):
    result = engine.learn({"fuel": "deisel"}, {"verdict": "accept"})
    assert result.notices == pickle.loads(pickle.dumps(result)).notices == [SUGGESTION]
    assert engine.learn({"fuel": "deisel"}, {"verdict": "accept"}).notices == []
    assert "'accept'?" in engine.confirm(engine.solve({"miles": 5}), {"verdict": "acept"}).notices[0]


@pytest.mark.parametrize("method_name", ["solve", "retrieve"])
def test_batch_has_the_notices_of_single_queries(engine, method_name):
    generator = np.random.default_rng(0)
    values = {
        "fuel": ["diesel", "deisel", "electric", None],
        "miles": [0, 50_000, 99_000, 6e6, None, "many"],
        "year": [2005, 2014, 2024, None],
        "extras": [["towbar"], ["twobar"], None],
    }
    queries = [{name: items[generator.integers(len(items))] for name, items in values.items()} for _ in range(150)]
    batch = getattr(engine, f"{method_name}_many")(queries)
    method = getattr(engine, method_name)
    notices = {row: method(query).notices for row, query in enumerate(queries) if row not in batch.errors}
    assert any("the nearest has similarity" in text for texts in notices.values() for text in texts)
    assert batch.row_notices == {row: texts for row, texts in notices.items() if texts}


def test_filter_has_notices(engine):
    where = {"fuel": {"ne": "deisel"}}
    assert engine.solve({"miles": 5}, where=where).notices == [f"where: {SUGGESTION}"]
    assert engine.retrieve_many([{"miles": 5}], where=where).row_notices == {0: [f"where: {SUGGESTION}"]}


def test_learn_many_has_notices(engine):
    rows = [{"fuel": fuel, "verdict": "accept"} for fuel in ("deisel", "deisel", "electric", "petrol")]
    assert engine.learn_many(rows).notices == [SUGGESTION]


def test_concept_of_a_taxonomy_is_not_new():
    measure = {"use": "taxonomy", "tree": {"sedans": ["sedan", "limousine"]}}
    engine = cbrkit.load({"problem": {"body": {"type": "category", "measure": measure}}}, cases={"body": ["sedan"]})
    assert engine.retrieve({"body": "sedans"}, where={"body": "sedans"}).notices == []


def test_new_label_is_found_among_many():
    labels = [f"label {index}" for index in range(200)]
    engine = cbrkit.load({"problem": {"name": "category"}}, cases={"name": labels})
    engine.forget("8")
    ranking = pickle.loads(pickle.dumps(engine.retrieve_many({"name": [*labels, "other"]})))
    assert list(ranking.row_notices) == [7, 200]
