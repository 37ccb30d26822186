"""Parsing and validation of values and measure options, and edge cases of single measures."""

import datetime as dt
import pickle
from typing import Annotated

import networkx as nx
import numpy as np
import pydantic
import pytest

import cbrkit
from cbrkit.similarity.kernels.cache import IncrementalArray

BERLIN_DATETIME = {"use": "datetime", "zone": "Europe/Berlin"}


@pytest.mark.parametrize(
    ("type", "value", "spellings"),
    [
        ("date", dt.date(2024, 3, 1), ["2024-03-01", "2024/3/1", "2024-03-01 00:00:00", np.datetime64("2024-03-01")]),
        ("datetime", dt.datetime(2024, 3, 1, 13, 5), ["2024-03-01T14:05+01:00", "2024/3/1 1:05 PM"]),
        (BERLIN_DATETIME, dt.datetime(2024, 7, 1, 10, tzinfo=dt.UTC), ["2024-07-01 12:00"]),
        ("time", dt.time(0, 30), ["0:30", "12:30 am", "00:30:00"]),
        ("duration", dt.timedelta(days=400, minutes=90), ["400d 1.5h", "400 days, 1:30:00", "P400DT1H30M"]),
        ("duration", dt.timedelta(seconds=-10.5), ["-10.5s", "-1 day, 23:59:49.5", np.timedelta64(-10500, "ms")]),
        ("set", {"a", "b"}, ["a;b;", "a, b, A", "a|b", "['a', 'b']", '["b", "a"]', np.array(["a", "b"])]),
        ({"use": "sequence", "of": "number"}, (1, 2.5), ["1;2.5", "[1, 2.5]", np.array([1, 2.5])]),
        ("interval", (-2, 3), ["-2..3", "-2 to 3", "[-2, 3]", {"low": -2, "high": 3}]),
        ("place", (52.5, 13.4), ["52.5,13.4", "52.5 13.4", "(52.5, 13.4)", '{"lon": 13.4, "lat": 52.5}']),
    ],
)
def test_all_spellings_parse_to_the_same_value(type, value, spellings):
    type = cbrkit.AttributeType.model_validate(type)
    for raw_value in [value, *spellings]:
        assert type.parse(raw_value) == value
        assert type.parse(type.plain(type.parse(raw_value))) == value


@pytest.mark.parametrize(
    ("type", "valid_value", "invalid_value", "message"),
    [
        ("date", "2024-01-01", "01/02/2024", "year first"),
        ("date", "2024-01-01", "2024-02-30", "not a date"),
        ("date", "2024-01-01", "2024-02-01 10:00", "time of day"),
        ("time", "10:00", "25:00", "time of day"),
        ("duration", "1h", "90", "not a duration"),
        ("place", "1,2", "120,30", "latitude"),
        ("interval", "1..2", "3..1", "not an interval"),
        ("sequence", "a;b", {"a", "b"}, "no order"),
        ("vector", [1, 2], [1, 2, 3], "3 numbers"),
        ("vector", [1, 2], [1, float("nan")], "finite"),
        ("graph", nx.path_graph(2), {"nodes": ["a"], "edges": [["a", "b"]]}, "not among the nodes"),
        ("graph", nx.path_graph(2), "graph.json", "not a graph"),
    ],
)
def test_invalid_value_is_rejected_and_not_learned(type, valid_value, invalid_value, message):
    engine = cbrkit.load({"problem": {"x": type}, "cases": [{"x": valid_value}]})
    for operation in (engine.retrieve, lambda problem: engine.learn(problem, {})):
        with pytest.raises(cbrkit.Error, match=message):
            operation({"x": invalid_value})
    assert [match.similarity for match in engine.retrieve({"x": valid_value})] == [1]


@pytest.mark.parametrize(
    ("type", "measure", "message"),
    [
        ("category", "linear", "an order"),
        ("number", "cyclic", "period"),
        ("datetime", {"use": "linear", "max": 30}, "not a duration"),
        ("number", {"use": "linear", "scale": [3, 1]}, "must not fall"),
        ("number", {"use": "sides", "below": "linear", "above": {"use": "step", "max": 1}}, "both a width"),
        ("category", {"use": "taxonomy", "tree": {"a": {"b": "a"}}}, "under itself"),
        ("category", {"use": "taxonomy", "tree": {"car": "van"}, "values": {"cra": 1}}, "did you mean 'car'"),
        ("category", {"use": "taxonomy", "tree": {"car": "van, coupe"}}, "write a list"),
        ("date", "ratio", "needs amounts"),
        ("date", {"use": "linear", "scale": "log"}, "needs amounts"),
        ("set", {"use": "matching", "measure": "linear"}, "an order"),
        ("place", {"use": "great_circle", "max": "3 leagues"}, "not a distance"),
    ],
)
def test_invalid_measure_is_rejected(type, measure, message):
    with pytest.raises(cbrkit.ConfigError, match=message):
        cbrkit.load({"problem": {"x": {"type": type, "measure": measure}}})


def test_a_nested_model_shares_its_weight():
    class Motor(pydantic.BaseModel):
        fuel: Annotated[str, {"weight": 2}]
        turbo: bool

    class Car(pydantic.BaseModel):
        built: dt.date
        extras: set[str]
        motor: Annotated[Motor, {"weight": 3}]

    case = Car(built="2020-01-01", extras={"roof", "hook"}, motor=Motor(fuel="diesel", turbo=False))
    engine = cbrkit.load({"problem": Car, "retrieve": {"aggregate": "mean"}, "cases": [case]})
    (match,) = engine.retrieve(Car(built="2020-01-01", extras={"roof"}, motor=Motor(fuel="diesel", turbo=True)))
    assert match.case.problem == case
    assert match.similarity == pytest.approx((1 + 0.5 + 3 * 2 / 3) / 5)


def test_directed_and_undirected_graphs_compare_without_direction():
    engine = cbrkit.load({"problem": {"x": "graph"}, "cases": [{"x": nx.path_graph(3)}]})
    assert engine.retrieve({"x": {"edges": [[0, 1], [2, 1]]}})[0].similarity == 1


@pytest.mark.parametrize(
    ("name", "text"),
    [("t.yaml", "all: [NO, {b: [010]}]"), ("t.csv", "Child;parent\nall;\nNO;all\nb;all\n010;b\n")],
)
def test_taxonomy_file_is_relative_to_saved_config(name, text, tmp_path):
    (config_directory := tmp_path / "old").mkdir()
    (config_directory / name).write_text(text)
    measure = f"{{use: taxonomy, file: {name}}}"
    (config_directory / "c.yaml").write_text(f"cases: [x: NO]\nproblem: {{x: {{type: category, measure: {measure}}}}}")
    cbrkit.load(config_directory / "c.yaml").save(config_directory / "saved.yaml")
    engine = cbrkit.load(config_directory.rename(tmp_path / "new") / "saved.yaml")
    assert engine.retrieve({"x": "010"})[0].similarity == pytest.approx(2 / 5)


def test_value_missing_from_taxonomy_is_logged_with_suggestion(caplog):
    caplog.set_level("INFO", "cbrkit")
    problem = {"x": {"type": "category", "measure": {"use": "taxonomy", "tree": {"grain": ["weat", "rye"]}}}}
    cbrkit.load({"problem": problem}, cases={"x": ["wheat", "rye"]}).retrieve({"x": "rye"})
    assert "lacks 'wheat' (it has 'weat')" in caplog.text


def test_zero_on_log_scale_does_not_widen_the_span():
    def get_similarities(query):
        return {m.case.problem["x"]: round(m.similarity, 2) for m in engine.retrieve({"x": query}, k=9)}

    problem = {"x": {"type": "number", "measure": {"use": "linear", "scale": "log"}}}
    engine = cbrkit.load({"problem": problem}, cases={"x": [1, 10, 100, 0, -3]})
    assert get_similarities(1) == {1: 1, 10: 0.5, 100: 0, 0: 0, -3: 0}
    assert get_similarities(0)[0] == 1
    engine.forget("1")
    assert get_similarities(10) == {10: 1, 100: 0, 0: 0, -3: 0}


def test_unpickled_incremental_array_is_empty():
    array = IncrementalArray(np.array)
    array([1, 2])
    assert pickle.loads(pickle.dumps(array))([7]).tolist() == [7]
