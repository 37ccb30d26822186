"""`evaluation.group`, `evaluation.time`, and test tables that overlap the cases."""

import datetime

import numpy as np
import pytest

import cbrkit
from cbrkit.learning.calibrated_cycles import create_calibration_splits

GROUPED = {
    "problem": {"age": "number", "marker": "number"},
    "solution": {"outcome": "category"},
    "evaluation": {"group": "patient"},
}
TIMED = {
    "problem": {"x": {"type": "number", "range": [0, 1]}},
    "solution": {"y": "number"},
    "retrieve": {"k": 3},
    "reuse": {"use": "vote", "weights": "uniform"},
    "evaluation": {"time": "day"},
}
PLAIN = {"problem": {"x": "number"}, "solution": {"y": "category"}}


def generate_visits(patient_count=120, seed=0):
    """Five visits per patient. The age identifies the patient, and nothing predicts the outcome."""
    rng = np.random.default_rng(seed)
    patients = [
        {"patient": index, "age": rng.uniform(30, 80), "outcome": str(rng.choice(["ill", "well"]))}
        for index in range(patient_count)
    ]
    return [patient | {"marker": rng.random()} for patient in patients for _ in range(5)]


def generate_sales(count, day_count, seed=0):
    rng = np.random.default_rng(seed)
    return [{"x": rng.random(), "y": rng.normal(), "day": int(rng.integers(day_count))} for _ in range(count)]


def generate_noise(count, seed=0):
    rng = np.random.default_rng(seed)
    return [{"x": rng.random(), "y": str(rng.choice(["a", "b"]))} for _ in range(count)]


def compute_forward_mae(cases, queries):
    errors = []
    for query in queries:
        earlier = sorted((case for case in cases if case["day"] < query["day"]), key=lambda c: abs(c["x"] - query["x"]))
        if earlier:
            errors.append(abs(np.mean([case["y"] for case in earlier[:3]]) - query["y"]))
    return np.mean(errors)


@pytest.mark.slow
def test_group_is_held_out_by_evaluate_choose_k_compare_and_stream():
    engine = cbrkit.load(GROUPED, cases=generate_visits())
    assert engine.evaluate().method == "10-fold cross-validation by patient"
    assert engine.evaluate().score < 0.62
    assert max(engine.choose_k([1, 3]).scores.values()) < 0.62
    assert engine.compare(["nearest"])["nearest"].score < 0.62
    assert engine.evaluate(stream=True, sample=300).score < 0.65


def test_number_and_text_of_an_untyped_column_are_one_group():
    cases = [
        case | {"patient": str(case["patient"])} if index % 2 else case for index, case in enumerate(generate_visits())
    ]
    assert cbrkit.load(GROUPED, cases=cases).evaluate().score < 0.62


@pytest.mark.parametrize("key", ["group", "time"])
def test_column_without_values_raises(key):
    engine = cbrkit.load(PLAIN | {"evaluation": {key: "patient"}}, cases=generate_noise(20))
    for call in (engine.evaluate, engine.tune):
        with pytest.raises(cbrkit.DataError, match="no case with a solution has a value for 'patient'"):
            call()


@pytest.mark.parametrize("settings", [{"group": "patient"}, {"time": "day"}, {"group": "patient", "time": "day"}])
def test_calibration_retrieves_only_eligible_cases(settings):
    cases = [case | {"day": index * 7 % 311} for index, case in enumerate(generate_visits())]
    engine = cbrkit.load(GROUPED | {"evaluation": settings}, cases=cases)
    query_count = 0
    for split in create_calibration_splits(engine.context.resolved_config, None, engine.context.get_cycle(), 200):
        request = split.request()
        for chunk in split.cycle.retrieve(split.queries, request, split.left_out):
            neighbours = chunk.settled(request.form)
            queries = [cases[row] for row in split.rows[chunk.positions][neighbours.owners]]
            pairs = list(zip(queries, (cases[int(case_id) - 1] for case_id in neighbours.ids), strict=True))
            assert "group" not in settings or all(query["patient"] != case["patient"] for query, case in pairs)
            assert "time" not in settings or all(case["day"] < query["day"] for query, case in pairs)
            query_count += len(chunk)
    assert 150 < query_count <= 200


@pytest.mark.parametrize("day_count", [5, 150, 10**6])
def test_time_equals_a_scan_of_the_earlier_cases(day_count):
    cases = generate_sales(400, day_count)
    evaluation = cbrkit.load(TIMED, cases=cases).evaluate()
    assert evaluation.method == "forward validation by day"
    assert evaluation.figures.mae == pytest.approx(compute_forward_mae(cases, cases))


def test_time_orders_untyped_dates_and_leaves_out_cases_without_one():
    cases = generate_sales(60, 400)
    dated = [case | {"day": str(datetime.date(2020, 1, 1) + datetime.timedelta(case["day"]))} for case in cases]
    evaluation = cbrkit.load(TIMED, cases=[*dated, {"x": 0.5, "y": 1000}]).evaluate()
    assert evaluation.figures.mae == pytest.approx(compute_forward_mae(cases, cases))
    days = [case["day"] for case in cases]
    assert evaluation.notices == [
        f"cases for which no case has an earlier day were left out: {days.count(min(days)) + 1}"
    ]


def test_time_without_an_order_raises():
    engine = cbrkit.load(TIMED, cases=[{"x": 0.1, "y": 1, "day": "spring"}, {"x": 0.2, "y": 2, "day": "winter"}])
    with pytest.raises(cbrkit.DataError, match="neither all numbers nor all ISO dates"):
        engine.evaluate()


def test_fitted_adapter_has_seen_no_later_case():
    cases = sorted(generate_sales(150, 10**6), key=lambda case: case["day"])
    altered = cases[:100] + [case | {"y": 500 * case["x"]} for case in cases[100:]]
    config = TIMED | {"reuse": {"adapt": "additive"}}
    first, second = (cbrkit.load(config, cases=rows).evaluate().scored_cells[1] for rows in (cases, altered))
    np.testing.assert_allclose(first[:100], second[:100])


def test_test_rows_are_answered_from_earlier_cases():
    cases, test = generate_sales(200, 30), generate_sales(50, 60, seed=1)
    evaluation = cbrkit.load(TIMED, cases=cases).evaluate(test)
    assert evaluation.figures.mae == pytest.approx(compute_forward_mae(cases, test))
    assert "hold-out" not in evaluation.method


def test_test_rows_are_answered_without_their_group():
    visits = generate_visits()
    cases = [visit for index, visit in enumerate(visits) if index % 5]
    assert cbrkit.load(GROUPED, cases=cases).evaluate(visits[::5]).score < 0.65


def test_test_table_of_the_cases_scores_as_leave_one_out():
    cases = generate_noise(200)
    engine = cbrkit.load(PLAIN, cases=cases)
    evaluation = engine.evaluate(cases)
    assert evaluation.score == engine.evaluate().score
    assert "hold-out" not in evaluation.method


def test_partial_overlap_is_counted():
    cases = generate_noise(200)
    evaluation = cbrkit.load(PLAIN, cases=cases).evaluate(generate_noise(100, seed=1) + cases[:3])
    assert evaluation.method == "leave-one-out, for the 3 test rows that overlap the cases"
    assert evaluation.cases == 103


def test_overlap_is_found_by_id_when_values_were_rounded():
    cases = [case | {"key": f"c{index}"} for index, case in enumerate(generate_noise(200))]
    test = [case | {"x": round(case["x"], 6)} for case in cases]
    assert cbrkit.load(PLAIN | {"id": "key"}, cases=cases).evaluate(test).score < 0.62


def test_independent_numbering_is_no_overlap():
    cases, test = ([case | {"key": index} for index, case in enumerate(generate_noise(200, seed))] for seed in (0, 1))
    assert cbrkit.load(PLAIN | {"id": "key"}, cases=cases).evaluate(test).method == "hold-out"


@pytest.mark.parametrize("value_count", [3, 100, 5000])
@pytest.mark.parametrize("seed", range(3))
def test_chance_duplicates_are_no_overlap(value_count, seed):
    rows = [case | {"x": int(case["x"] * value_count)} for case in generate_noise(600, seed)]
    assert cbrkit.load(PLAIN, cases=rows[:400]).evaluate(rows[400:]).method == "hold-out"


def test_copies_of_a_case_are_held_out_together():
    evaluation = cbrkit.load(PLAIN, cases=generate_noise(200) * 2).evaluate()
    assert evaluation.score < 0.62
    assert evaluation.notices == ["cases that are copies of another were held out together with it: 200"]


@pytest.mark.parametrize("digit_count", [1, 2, 3])
def test_cases_that_are_equal_by_chance_are_no_copies(digit_count):
    cases = [case | {"x": round(case["x"], digit_count)} for case in generate_noise(600)]
    assert cbrkit.load(PLAIN, cases=cases).evaluate().method == "leave-one-out"
