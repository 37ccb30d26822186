"""Attributes with a `source` or an `expression`, compared with the same values computed by hand."""

import copy
import datetime as dt
import pickle
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel

import cbrkit

PROBLEM = {
    "location": {"type": "place", "source": ["latitude", "longitude"]},
    "age": {"type": "number", "expression": "(sold - built) / 365"},
    "area": "number",
}
CONFIG = {"id": "id", "problem": PROBLEM, "solution": {"price": "number"}}
HOUSES = """id,latitude,longitude,sold,built,area,price
a,52.5,13.4,2022-01-01,2021-01-01,50,100
b,48.1,11.6,2023-01-01,2021-01-01,70,200
c,,8.7,2023-01-01,,90,300
"""
HOUSE = {"latitude": 50.0, "longitude": 8.0, "sold": "2024-01-01", "built": "2021-01-01", "area": 60}


@pytest.fixture(autouse=True)
def write_cases(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("houses.csv").write_text(HOUSES)


def load_houses(**problem):
    return cbrkit.load(CONFIG | {"cases": "houses.csv", "store": "houses.sqlite", "problem": PROBLEM | problem})


def derive_value(declaration, record, **info):
    engine = cbrkit.load(
        {"problem": {"x": declaration, "other": "number"}, "info": info, "cases": [record | {"other": 1}]}
    )
    return engine.cases["1"].problem["x"]


@pytest.mark.parametrize(
    ("declaration", "record", "expected"),
    [
        ({"type": "number", "source": "a"}, {"A": "2.5"}, 2.5),
        ({"type": "interval", "source": ["a", "b"]}, {"a": 1, "b": 3}, (1, 3)),
        ({"type": "number", "expression": "a - b"}, {"a": 2008, "b": "1990"}, 18),
        ({"type": "number", "expression": "a - b"}, {"a": dt.date(2024, 3, 1), "b": "28.02.2024"}, 2),
        ({"type": "number", "expression": "a / b"}, {"a": 1, "b": 0}, None),
        ({"type": "number", "expression": "case['Lot Area'] * a.b"}, {"Lot Area": 2, "a.b": 3}, 6),
        ({"type": "number", "expression": "0 if missing(a) else a"}, {"a": None}, 0),
        ({"type": "integer", "expression": "floor(a / 2)"}, {"a": 5}, 2),
        ({"type": "boolean", "expression": "a > '2020-01-01' and b"}, {"a": "2021-05-05", "b": "yes"}, True),
        ({"type": "category", "expression": "'big' if a > 9 else b"}, {"a": 10, "b": "small"}, "big"),
        ({"type": "category", "expression": "b if a == 'x' else 'no'"}, {"a": "X", "b": "small"}, "small"),
        ({"type": "date", "expression": "a + '2d'"}, {"a": "2024-02-28"}, dt.date(2024, 3, 1)),
    ],
)
def test_value_is_derived(declaration, record, expected):
    assert derive_value(declaration, record) == expected


def test_vector_is_combined_in_order():
    assert derive_value({"type": "vector", "source": ["c", "a", "b"]}, {"a": 1, "b": 2, "c": 3}).tolist() == [3, 1, 2]


def test_declared_input_keeps_its_type():
    assert derive_value({"type": "integer", "expression": "len(a)"}, {"a": "x;y;z"}, a="set") == 3


def test_attribute_is_derived_from_a_later_derived_one():
    assert (
        derive_value({"type": "number", "expression": "y * 2"}, {"a": 1}, y={"type": "number", "expression": "a + 1"})
        == 4
    )


def test_inputs_are_kept_as_info():
    assert load_houses().cases["a"].info == {
        "latitude": 52.5,
        "longitude": 13.4,
        "sold": "2022-01-01",
        "built": "2021-01-01",
    }


def test_two_measures_share_a_column():
    problem = {"name": "category", "spelling": {"type": "string", "source": "name"}}
    engine = cbrkit.load({"problem": problem, "cases": [{"name": "abcd"}]})
    assert engine.retrieve({"name": "abcx"})[0].similarity == pytest.approx(1 - np.sqrt((1**2 + 0.25**2) / 2))


@pytest.mark.parametrize("row_count", [5, 300])
def test_results_equal_those_of_precomputed_columns(row_count):
    generator = np.random.default_rng(0)

    def create_frames(size):
        frame = pd.DataFrame({name: generator.uniform(1, 80, size) for name in (*HOUSE, "price")})
        frame.loc[::4, "built"] = np.nan
        precomputed = frame.assign(
            location=list(zip(frame.latitude, frame.longitude, strict=True)), age=(frame.sold - frame.built) / 365
        )
        return frame, precomputed[["location", "age", "area", "price"]]

    (cases, plain_cases), (queries, plain_queries) = create_frames(row_count), create_frames(row_count)
    engine = cbrkit.load(CONFIG | {"id": None, "cases": cases})
    plain_problem = {"location": "place", "age": "number", "area": "number"}
    expected = (
        cbrkit.load({"problem": plain_problem, "solution": {"price": "number"}, "cases": plain_cases})
        .solve_many(plain_queries)
        .solutions["price"]
    )
    assert engine.solve_many(queries).solutions["price"] == pytest.approx(expected)
    assert [engine.solve(query).solution["price"] for query in queries.to_dict("records")] == pytest.approx(expected)


def test_query_may_give_the_derived_value():
    assert load_houses().retrieve({"age": 2})[0].case.id == "b"


def test_inputs_of_a_query_are_not_reported_as_ignored():
    assert not [notice for notice in load_houses().solve(HOUSE).notices if "not compared" in notice]


def test_query_with_some_inputs_gets_a_notice():
    notices = load_houses().solve({"latitude": 50, "area": 60}).notices
    assert any(notice.startswith("location cannot be derived") for notice in notices)


def test_query_that_contradicts_its_inputs_is_rejected():
    with pytest.raises(cbrkit.QueryError, match=r"age: got 9\.0, but it is derived from sold.* as 3\.0"):
        load_houses().solve(HOUSE | {"age": 9})


def test_date_input_rejects_a_number():
    with pytest.raises(cbrkit.QueryError, match="built: 1990 is not a date"):
        load_houses().solve(HOUSE | {"built": 1990})


def test_invalid_result_names_its_row():
    Path("houses.csv").write_text(HOUSES.replace("48.1", "148.1"))
    with pytest.raises(cbrkit.DataError, match=r"row 3, column 'location'.*derived from latitude"):
        load_houses()


def test_absent_input_column_is_reported():
    with pytest.raises(cbrkit.DataError, match="has no column 'bilt'"):
        load_houses(age={"type": "number", "expression": "sold - bilt"})


def test_learned_case_is_derived():
    assert load_houses().learn(HOUSE, {"price": 1}).case.problem == {"location": (50, 8), "age": 3, "area": 60}


def test_learned_answer_keeps_its_inputs():
    engine = load_houses()
    case_id = engine.learn(engine.solve(HOUSE), {"price": 1}).case.id
    assert load_houses().cases[case_id].info["built"] == "2021-01-01"


def test_value_learned_without_inputs_is_stored():
    load_houses().learn({"age": 7}, {"price": 1}, id="d")
    assert load_houses().cases["d"].problem["age"] == 7


@pytest.mark.parametrize(
    ("expression", "expected"), [("sold - built", 1095), ("area * 2", 120), ("sold - renovated", None)]
)
def test_stored_case_follows_a_changed_expression(expression, expected):
    load_houses().learn(HOUSE, {"price": 1}, id="d")
    Path("houses.csv").write_text(HOUSES.splitlines()[0] + ",renovated\n")
    assert load_houses(age={"type": "number", "expression": expression}).cases["d"].problem["age"] == expected


@pytest.mark.parametrize("case_id", ["a", "d"])
@pytest.mark.parametrize(("changes", "expected"), [({"sold": "2025-12-31"}, 5), ({"built": None}, None)])
def test_corrected_input_is_derived_again(case_id, changes, expected):
    engine = load_houses()
    engine.learn(HOUSE, {"price": 1}, id="d")
    assert engine.correct(case_id, changes).problem["age"] == expected
    assert load_houses().cases[case_id].problem["age"] == expected


def test_undo_restores_the_derived_value():
    engine = load_houses()
    engine.correct("a", {"latitude": 1})
    engine.undo()
    assert engine.cases["a"].problem["location"] == (52.5, 13.4)


@pytest.mark.parametrize("changes", [{"age": 9}, {"latitude": 100}])
def test_invalid_correction_changes_nothing(changes):
    engine = load_houses()
    with pytest.raises(cbrkit.DataError, match="derived from"):
        engine.correct("a", changes)
    assert not engine.history()


def test_derived_solution_is_learned_from_its_input():
    engine = cbrkit.load(
        {"problem": {"area": "number"}, "solution": {"rate": {"type": "number", "expression": "price / area"}}}
    )
    assert engine.learn({"area": 50}, {"price": 100}).case.solution == {"rate": 2}


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_exported_cases_load_again(suffix):
    engine = load_houses()
    engine.learn({"age": 7, "location": [1, 2]}, {"price": 1})
    engine.export(f"export.{suffix}")
    assert dict(cbrkit.load(CONFIG, cases=f"export.{suffix}").cases) == dict(engine.cases)


def test_saved_config_keeps_the_definitions():
    load_houses().save("saved.yaml")
    assert cbrkit.load("saved.yaml").config.to_config()["problem"]["age"] == PROBLEM["age"]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda schema: pickle.loads(pickle.dumps(schema))])
def test_copied_schema_derives_values(clone):
    schema = clone(load_houses().schema)
    assert schema.derivations.derive_values(schema.read(HOUSE))["age"] == 3


def test_model_field_is_derived():
    class Flat(BaseModel):
        area: float
        rooms: int
        room_size: Annotated[float | None, {"expression": "area / rooms"}] = None

    engine = cbrkit.load(
        {"problem": Flat, "solution": {"price": "number"}, "cases": [{"area": 60, "rooms": 3, "price": 1}]}
    )
    assert engine.cases["1"].problem.room_size == 20
    assert engine.learn(Flat(area=50, rooms=2), {"price": 2}).case.problem.room_size == 25
    assert engine.solve(Flat(area=90, rooms=3)).query["room_size"] == 30


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ({"type": "number", "source": "a", "expression": "a"}, "either `source` or `expression`"),
        ({"type": "number", "source": ["a", "b"]}, "problem.x.source: several columns make a place"),
        ({"type": "place", "source": ["a", "b", "c"]}, "needs 2 columns"),
        ({"type": "number", "expression": "log(x)"}, "derived from itself"),
        ({"type": "number", "expression": "price * 2"}, "derived from the solution price"),
        ({"type": "number", "expression": "a ^ 2"}, r"problem.x.expression: .*write a power as `\*\*`"),
        ({"type": "category", "expression": "a +"}, "is not an expression"),
        ({"type": "number", "expression": "1 + 2"}, "reads no column"),
        ({"type": "number", "expression": "a > 2"}, "'a > 2': a number is needed"),
        ({"type": "number", "expression": "len(a)"}, "declare it under `info`"),
        ({"type": "duration", "expression": "a - b"}, "x counts seconds"),
    ],
)
def test_invalid_definition_is_rejected(declaration, message):
    with pytest.raises(cbrkit.ConfigError, match=message):
        cbrkit.load({"problem": {"x": declaration}, "solution": {"price": "number"}})


def test_confirmed_answer_follows_a_changed_expression():
    engine = load_houses()
    engine.record(engine.solve(HOUSE), id="ticket")
    result = load_houses(age={"type": "number", "expression": "sold - built"}).confirm("ticket", {"price": 1})
    assert result.case.problem["age"] == 1095


@pytest.fixture
def loan_engine():
    cases = [
        {"debt": debt, "income": income, "risk": "high" if debt > income else "low"}
        for debt in range(5, 100, 10)
        for income in range(10, 100, 10)
    ]
    problem = {"ratio": {"type": "number", "expression": "debt / income"}}
    return cbrkit.load({"problem": problem, "solution": {"risk": "category"}, "cases": cases})


def test_counterfactual_changes_an_input(loan_engine):
    counterfactual = loan_engine.solve({"debt": 80, "income": 40}).counterfactual(fixed="income")
    assert list(counterfactual.changes) == ["debt", "ratio"]
    assert counterfactual.query["ratio"] == counterfactual.query["debt"] / 40
    assert loan_engine.solve(counterfactual.query).solution == {"risk": "low"}


def test_counterfactual_keeps_the_inputs_of_a_fixed_attribute(loan_engine):
    assert loan_engine.solve({"debt": 80, "income": 40}).counterfactual(fixed="ratio") is None


def test_counterfactual_changes_a_value_that_was_given_directly(loan_engine):
    assert list(loan_engine.solve({"ratio": 2}).counterfactual().changes) == ["ratio"]


def test_counterfactual_reports_no_unchanged_place():
    counterfactual = load_houses().solve(HOUSE, k=1).counterfactual(fixed=["location"], to={"price": {"le": 100}})
    assert "location" not in counterfactual.changes


def test_question_asks_for_the_input_only():
    problem = {"name": "category", "spelling": {"type": "string", "source": "name"}}
    cases = [{"name": "ab", "y": "p"}, {"name": "cd", "y": "q"}]
    engine = cbrkit.load({"problem": problem, "solution": {"y": "category"}, "cases": cases})
    assert [question.attribute for question in engine.inquire({}).questions] == ["name"]


def test_ambiguous_number_is_rejected_for_an_undeclared_input():
    cases = [{"end": 70_000, "start": 100}, {"end": 50_000, "start": 200}]
    engine = cbrkit.load({"problem": {"miles": {"type": "number", "expression": "end - start"}}, "cases": cases})
    with pytest.raises(cbrkit.QueryError, match="ambiguous"):
        engine.retrieve({"end": "60.000", "start": 5})


def test_filter_compares_an_undeclared_input_with_the_query():
    matches = load_houses().retrieve(HOUSE | {"sold": "2022-06-01"}, where="case.sold < query.sold")
    assert [match.case.id for match in matches] == ["a"]


@pytest.mark.parametrize(
    "where",
    [
        "case.sold < query.sold",
        "abs(case.sold - query.sold) <= 30",
        "case.sold == query.sold",
        "case.sold + '10d' > query.sold",
    ],
)
def test_filter_on_an_undeclared_input_equals_one_on_a_declared_date(where):
    days = np.random.default_rng(0).integers(0, 400, (2, 3000)).astype("datetime64[D]")
    frame = pd.DataFrame({"sold": days[0], "built": days[1], "price": np.arange(3000.0)})
    config = {"problem": {"age": PROBLEM["age"]}, "solution": {"price": "number"}, "cases": frame[100:]}
    undeclared, declared = (
        cbrkit.load(config | {"info": info}).solve_many(frame[:100], where=where).solutions["price"]
        for info in ({}, {"sold": "date", "built": "date"})
    )
    assert undeclared == pytest.approx(declared, nan_ok=True)


@pytest.mark.parametrize("row_count", [2, 200])
def test_cases_learned_in_bulk_follow_a_changed_expression(row_count):
    load_houses().learn_many([HOUSE | {"id": f"n{index}", "price": 1} for index in range(row_count)])
    problem = load_houses(age={"type": "number", "expression": "sold - built"}).cases["n1"].problem
    assert problem == {"location": (50, 8), "age": 1095, "area": 60}


@pytest.mark.parametrize("expression", [PROBLEM["age"]["expression"], "sold - built"])
def test_case_updated_in_bulk_is_derived_again(expression):
    load_houses().learn_many([HOUSE | {"id": "a", "price": 1}], on_conflict="update")
    age = load_houses(age={"type": "number", "expression": expression}).cases["a"].problem["age"]
    assert age == (1095 if expression == "sold - built" else 3)


def test_bulk_update_of_one_input_uses_the_stored_others():
    engine = load_houses()
    engine.learn_many([{"id": "a", "sold": "2025-12-31", "area": 50, "price": 1}], on_conflict="update")
    assert engine.cases["a"].problem == {"location": (52.5, 13.4), "age": 5, "area": 50}


def test_bulk_update_is_not_stored_with_a_computed_value():
    load_houses().learn_many([HOUSE | {"id": "a", "price": 1}], on_conflict="update")
    Path("houses.csv").write_text(HOUSES.replace("\n", ",\n").replace("price,", "price,renovated"))
    assert load_houses(age={"type": "number", "expression": "sold - renovated"}).cases["a"].problem["age"] is None


def test_upserted_source_row_is_derived():
    engine = load_houses()
    engine.update_source(upserts=[HOUSE | {"id": "z", "price": 1}])
    assert engine.cases["z"].problem["age"] == 3
