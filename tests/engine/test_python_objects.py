"""Common Python objects are accepted as input, and results can be pickled."""

import copy
import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest

import cbrkit

CONFIG = {"problem": {"year": "number", "fuel": "category"}, "solution": {"price": "number"}, "retrieve": {"k": 2}}
FRAME = pd.DataFrame({"year": [2010, 2014, 2020], "fuel": ["Diesel", "petrol", "Diesel"], "price": [1, 2, 4]})
QUERY = {"year": 2012, "fuel": "diesel"}


@pytest.fixture
def engine():
    return cbrkit.load(CONFIG, cases=FRAME)


def pickle_round_trip(value):
    return pickle.loads(pickle.dumps(value))


def test_a_query_may_be_any_kind_of_record(engine):
    car = dataclasses.make_dataclass("Car", ["year", "fuel"])(np.int16(2014), np.str_("petrol"))
    for query in (car, FRAME.iloc[1], list(FRAME.itertuples(index=False))[1]):
        assert engine.solve(query).solution == {"price": 2}
    with pytest.raises(cbrkit.QueryError, match="got a whole table"):
        engine.solve(FRAME[["fuel"]].head(1))
    with pytest.raises(cbrkit.QueryError, match="not a single value"):
        engine.solve({"fuel": FRAME["fuel"]})


def test_a_whole_row_can_be_learned(engine):
    assert engine.learn(FRAME.iloc[1]).case.solution == {"price": 2}


def test_learn_result_has_the_first_stored_spelling(engine):
    assert engine.learn({"fuel": "DIESEL"}, {"price": 1}).case.problem["fuel"] == "Diesel"


def test_a_filter_takes_any_collection(engine):
    for where in ({"year": {"in": range(2013, 2015)}}, {"price": {"in": FRAME["price"][1:2]}}, FRAME.iloc[1]):
        assert [match.case.id for match in engine.retrieve(QUERY, where=where)] == ["2"]


def test_store_argument_expands_home_and_accepts_memory(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert cbrkit.load(CONFIG, store="~/learned.sqlite").config.store.path == tmp_path / "learned.sqlite"
    assert not cbrkit.load(CONFIG, store=":memory:").config.store.is_persistent


def test_ids_may_be_numbers_and_come_in_any_collection(engine):
    assert np.int64(2) in engine.cases
    assert engine.cases[2].id == "2"
    for ids in (np.array([1, 2]), pd.Series(["1", "2"]), range(1, 3), (id for id in "12")):
        engine.forget(ids)
        assert list(engine.cases) == ["3"]
        engine.undo()


def test_pickled_answer_is_equal_and_can_be_learned(engine):
    answer = engine.solve(QUERY)
    unpickled = pickle_round_trip(pickle_round_trip(answer))
    for name in ("id", "solution", "reason", "votes", "spread", "tied", "notices", "matches"):
        assert getattr(unpickled, name) == getattr(answer, name)
    assert unpickled.explain() == answer.explain()
    assert unpickled.to_json() == answer.to_json()
    with pytest.raises(cbrkit.QueryError, match="pickled"):
        unpickled.rival()
    engine.record(unpickled)
    assert engine.learn(unpickled, {"price": 3}).case == engine.learn(answer, {"price": 3}).case
    assert engine.recorded(answer.id).status == "corrected"


def test_other_results_can_be_pickled(engine):
    answers = engine.solve_many([QUERY, {"year": "soon"}])
    unpickled = pickle_round_trip(answers)
    assert [(answer.id, answer.solution, answer.reason) for answer in unpickled] == [
        (answer.id, answer.solution, answer.reason) for answer in answers
    ]
    assert unpickled.solutions["price"][0] == answers[0].solution["price"]
    assert pickle_round_trip(engine.retrieve_many(FRAME)).ids.tolist() == engine.retrieve_many(FRAME).ids.tolist()
    assert pickle_round_trip(engine.retrieve(QUERY))[0].local == engine.retrieve(QUERY)[0].local
    assert pickle_round_trip(result := engine.learn(QUERY, {"price": 3})) == result
    assert pickle_round_trip(engine.history())[0].to_json() == engine.history()[0].to_json()
    assert pickle_round_trip(engine.config).problem == engine.config.problem


def test_copy_of_an_in_memory_engine_is_independent(engine):
    engine.learn(QUERY, {"price": 3}, id="new")
    engine.forget(1)
    for engine_copy in (pickle_round_trip(engine), copy.deepcopy(engine)):
        assert dict(engine_copy.cases) == dict(engine.cases)
        engine_copy.undo()
        assert len(engine_copy.cases) == 4
        assert len(engine.cases) == 3


def test_pickled_engine_shares_a_persistent_store(tmp_path):
    engine = cbrkit.load(CONFIG, cases=FRAME, store=tmp_path / "learned.sqlite")
    pickle_round_trip(engine).learn(QUERY, {"price": 3})
    assert engine.solve(QUERY).solution == {"price": 3}


def test_a_reusers_support_must_fit_its_neighbours():
    class ShortSupportReuser(cbrkit.Reuser):
        def reuse(self, query, neighbours):
            return cbrkit.Proposal({"price": 1}, support=np.ones(1))

    with pytest.raises(cbrkit.PluginError, match="one `support` for each neighbour"):
        cbrkit.load(CONFIG | {"reuse": ShortSupportReuser()}, cases=FRAME).solve(QUERY)
