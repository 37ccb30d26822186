"""`retrieve.where` and relative filters in each operation of the engine."""

import datetime as dt

import numpy as np
import pytest

import cbrkit

EARLIER = "case.sold < query.sold"
SALES = {
    "area": [50, 52, 54, 70, 90],
    "sold": ["2020-05-01", "2020-01-01", "2020-03-01", None, "2020-02-01"],
    "price": [100, 110, 120, 200, 300],
}
CONFIG = {
    "problem": {"area": "number"},
    "solution": {"price": "number"},
    "info": {"sold": "date"},
    "retrieve": {"k": 1, "where": EARLIER},
    "profiles": {"later": {"retrieve": {"where": "case.sold > query.sold"}}, "all": {"retrieve": {"where": []}}},
    "cases": SALES,
}
QUERY = {"area": 50, "sold": "2020-04-01"}


@pytest.fixture
def engine():
    return cbrkit.load(CONFIG)


def list_ids(matches):
    return [match.case.id for match in matches]


def load_twins(where, **config):
    """Each case has a twin with the same x, label and owner. Otherwise the label is random."""
    rng = np.random.default_rng(0)
    owners = np.arange(200).repeat(2)
    cases = {"x": rng.random(200)[owners] + rng.random(400) * 1e-6, "y": rng.choice(["a", "b"], 200)[owners]}
    declarations = {"problem": {"x": "number"}, "solution": {"y": "category"}, "info": ["owner"]}
    return cbrkit.load(declarations | {"retrieve": {"k": 1, "where": where}} | config, cases=cases | {"owner": owners})


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["2", "3", "5"]),
        ({"where": {"price": {"gt": 110}}}, ["3", "5"]),
        ({"where": ["case.area <= 1.1 * query.area", {"price": {"gt": 110}}]}, ["3"]),
        ({"profile": "later"}, ["1"]),
        ({"profile": "all"}, ["1", "2", "3", "4", "5"]),
    ],
    ids=str,
)
def test_call_extends_and_profile_replaces_the_configured_filter(engine, options, expected):
    assert list_ids(engine.retrieve(QUERY, k=9, **options)) == expected


def test_query_without_a_filtered_value_is_refused(engine):
    with pytest.raises(cbrkit.QueryError, match="the query has no sold"):
        engine.solve({"area": 50})


def test_batch_reports_only_the_row_without_a_filtered_value(engine):
    answers = engine.solve_many([QUERY, {"area": 50}, {"area": 50, "sold": "2021-01-01"}])
    assert list(answers.errors) == [1]
    assert [answers[row].solution for row in (0, 2)] == [{"price": 110}, {"price": 100}]


def test_guarded_condition_is_optional(engine):
    options = {"profile": "all", "where": f"missing(query.sold) or {EARLIER}"}
    assert engine.retrieve_many([QUERY, {"area": 70}], **options).ids[:, 0].tolist() == ["2", "4"]


def test_solve_refuses_a_filter_on_the_solution_of_the_query(engine):
    with pytest.raises(cbrkit.QueryError, match="part of the solution"):
        engine.solve(QUERY | {"price": 115}, where="case.price < query.price")


def test_retrieve_reads_the_solution_of_the_query(engine):
    assert list_ids(engine.retrieve(QUERY | {"price": 115}, k=9, where="case.price > query.price")) == ["3", "5"]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("case.slod < query.sold", "sold"),
        ("distance(case.area, query.area) < 2", "two places"),
        ({"area": {}}, "value"),
    ],
)
def test_invalid_configured_filter_is_refused_at_load(where, message):
    with pytest.raises(cbrkit.ConfigError, match=f"retrieve.where: .*{message}"):
        cbrkit.load(CONFIG | {"retrieve": {"where": where}})


def test_date_and_datetime_are_not_compared():
    config = {"problem": {"day": "date", "at": "datetime"}, "retrieve": {"where": "case.day < query.at"}}
    with pytest.raises(cbrkit.ConfigError, match="same type"):
        cbrkit.load(config)


def test_query_concept_includes_its_descendants():
    make = {"type": "category", "measure": {"use": "taxonomy", "tree": {"german": ["audi"], "japanese": ["mazda"]}}}
    engine = cbrkit.load({"problem": {"make": make}}, cases={"make": ["mazda", "audi"]})
    assert list_ids(engine.retrieve({"make": "german"}, where="case.make == query.make")) == ["2"]


def test_float32_case_equals_the_decimal_of_the_query():
    engine = cbrkit.load({"problem": {"x": "number"}}, cases={"x": np.array([1.6, 1.7], np.float32)})
    assert list_ids(engine.retrieve({"x": 1.6}, where="case.x <= query.x")) == ["1"]


def test_rejection_keeps_the_filter(engine):
    engine.record(engine.solve(QUERY), id="first")
    engine.reject("first")
    assert engine.solve(QUERY).solution == {"price": 120}


def test_learned_case_is_eligible_only_for_later_queries(engine):
    case_id = engine.learn({"area": 50}, {"price": 1}, info={"sold": dt.date(2020, 3, 15)}).case.id
    assert engine.retrieve_many([QUERY, QUERY | {"sold": "2020-03-15"}]).ids[:, 0].tolist() == [case_id, "2"]


def test_confirmed_answer_keeps_the_value_that_the_filter_reads(engine):
    answer_id = engine.record(engine.solve(QUERY))
    assert engine.confirm(answer_id).case.info == {"sold": dt.date(2020, 4, 1)}


def test_learned_query_keeps_the_value_that_the_filter_reads(engine):
    assert engine.learn(engine.solve(QUERY).query, {"price": 1}).case.info == {"sold": dt.date(2020, 4, 1)}


def test_rival_passes_the_filter(engine):
    assert engine.solve(QUERY).rival(to={"price": {"ge": 200}}).match.case.id == "5"


def test_counterfactual_holds_under_the_filter(engine):
    counterfactual = engine.solve(QUERY).counterfactual(to={"price": {"ge": 200}})
    assert engine.solve(counterfactual.query).solution["price"] >= 200


def test_inquiry_ignores_a_condition_that_is_not_answered_yet(engine):
    assert engine.next_question({}) == "area"


def test_expectation_follows_the_configured_filter():
    (verdict,) = cbrkit.load(CONFIG | {"expect": [{"query": QUERY, "nearest": "2"}]}).expectations()
    assert verdict.holds


@pytest.mark.parametrize("options", [{}, {"folds": 5}], ids=str)
def test_evaluation_follows_the_filter(options):
    assert load_twins(None).evaluate(**options).score > 0.8
    assert load_twins("case.owner != query.owner").evaluate(**options).score < 0.6


def test_evaluation_reads_filtered_info_from_a_test_table(engine):
    assert engine.evaluate([QUERY | {"price": 110}]).figures.mae == 0


@pytest.mark.parametrize("is_configured", [True, False])
def test_calibration_follows_the_filter(is_configured):
    where = "case.owner != query.owner"
    engine = load_twins(where if is_configured else None)
    answer = engine.solve({"x": 0.5, "owner": 999}, where=None if is_configured else where)
    assert max(answer.probabilities["y"].values()) < 0.7


@pytest.mark.slow
def test_tuning_follows_the_filter():
    """Within a shop, only `signal` predicts the price. Across shops, `noise` would seem to, by identifying the shop."""
    rng = np.random.default_rng(0)
    shops = rng.integers(0, 10, 600)
    cases = {"signal": rng.random(600), "noise": shops + rng.random(600), "shop": shops}
    cases["price"] = 10 * shops + cases["signal"]
    config = {"problem": {"signal": "number", "noise": "number"}, "solution": {"price": "number"}, "info": ["shop"]}
    engine = cbrkit.load(config | {"retrieve": {"where": "case.shop == query.shop"}}, cases=cases)
    tuned = engine.tune()
    assert tuned.config.retrieve.where == "case.shop == query.shop"
    assert tuned.evaluate(refit=False).figures.mae < 0.02


@pytest.mark.slow
@pytest.mark.parametrize("method", ["enn", "renn", "cnn", "icf", "bbnr", "drop3"])
def test_maintenance_judges_cases_under_the_filter(method):
    plan = load_twins("case.owner != query.owner").maintain(method)
    assert plan.score_before < 0.6
