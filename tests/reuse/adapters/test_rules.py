import datetime

import pytest

import cbrkit

FLATS = {
    "cases": [
        {"area": 50, "lift": "no", "rent": 500},
        {"area": 100, "lift": "yes", "rent": 1200},
        {"area": None, "lift": "yes", "rent": 700},
    ],
    "problem": {"area": "number", "lift": "boolean"},
    "solution": {"rent": "integer"},
}
SCALE_BY_AREA = {"use": "scale", "by": "area"}
LIFT_RULE = {"when": "query.lift and not case.lift", "add": {"rent": 40}, "because": "it has a lift"}


def load_engine(*adapters, config=FLATS):
    return cbrkit.load(config | {"reuse": {"weights": "uniform", "adapt": list(adapters)}})


def format_adjustments_by_case(answer):
    return {
        match.case.id: list(map(str, adaptation.adjustments))
        for match, adaptation in zip(answer.matches, answer.proposal.adaptations, strict=True)
    }


def test_adapters_run_in_order_and_report_their_adjustments():
    engine = load_engine(SCALE_BY_AREA, LIFT_RULE)
    query = {"area": 75, "lift": True}
    answer = engine.solve(query)
    assert answer.solution == {"rent": 797}  # the mean of 790, 900 and 700
    assert engine.solve_many([query])[0].solution == {"rent": 797}
    assert format_adjustments_by_case(answer) == {
        "1": ["+250 because area is 75, not 50 (× 1.5)", "+40 because it has a lift"],
        "2": ["-300 because area is 75, not 100 (× 0.75)"],
        "3": [],
    }


@pytest.mark.parametrize("area", [0, -50])
def test_scale_skips_a_case_without_a_valid_ratio(area):
    engine = load_engine(SCALE_BY_AREA, config=FLATS | {"cases": [{"area": area, "lift": True, "rent": 500}]})
    assert engine.solve({"area": 9, "lift": True}).solution["rent"] == 500


def test_rule_skips_a_case_with_a_missing_operand():
    answer = load_engine({"add": {"rent": "10 * (query.area - case.area)"}}).solve({"area": 60, "lift": True})
    assert sorted(adaptation.solution["rent"] for adaptation in answer.proposal.adaptations) == [600, 700, 800]


def test_rule_shifts_dates_and_sets_labels():
    config = {
        "cases": [{"opened": "2024-01-01", "team": "red", "due": "2024-01-11", "owner": "red"}],
        "problem": {"opened": "date", "team": "category"},
        "solution": {"due": "date", "owner": "category"},
    }
    engine = load_engine({"add": {"due": "query.opened - case.opened"}, "set": {"owner": "query.team"}}, config=config)
    query = {"opened": "2024-01-01", "team": "blue"}
    assert engine.solve(query).solution == {"due": datetime.date(2024, 1, 11), "owner": "blue"}
    assert list(engine.solve_many([query]).solutions["owner"]) == ["blue"]
    assert engine.solve({"opened": "2024-03-01", "team": "red"}).solution["due"] == datetime.date(2024, 3, 11)


@pytest.mark.parametrize(
    ("adapter", "message"),
    [
        ({"use": "scale", "by": "lift"}, "unknown attribute 'lift'.*Allowed: area"),
        ({"when": "query.lift"}, "needs `add`"),
        ({"add": {"rnt": 1}}, "did you mean 'rent'"),
        ({"add": {"rent": 1}, "set": {"rent": 2}}, "only once"),
        ({"add": {"rent": "query.aera"}}, "adapt.0: add: .*did you mean 'area'"),
    ],
)
def test_invalid_options_raise_at_load(adapter, message):
    with pytest.raises(cbrkit.ConfigError, match=message):
        load_engine(adapter)
