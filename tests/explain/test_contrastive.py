import pytest

import cbrkit
from cbrkit.explain import compare
from tests.explain.samples import PLANE_CONFIG, generate_engine_and_query


def test_lead_sums_to_the_difference_in_distance():
    engine, query = generate_engine_and_query(0)
    all_matches = engine.retrieve(query, k=200)
    nearer, farther = all_matches[20], all_matches[150]
    comparison = compare(engine.retrieve(query, k=1), farther, nearer.case.id)
    assert comparison.nearer.case == nearer.case
    assert comparison.farther.case == farther.case
    assert sum(comparison.lead.values()) == pytest.approx(farther.distance - nearer.distance)


def test_comparison_reports_a_tie():
    assert "equally near" in cbrkit.load(PLANE_CONFIG).solve({"x": 0, "y": 0}).compare("3", "2")


def test_comparison_with_unknown_id_raises():
    with pytest.raises(cbrkit.Error, match="no case has the id 'z'"):
        compare(cbrkit.load(PLANE_CONFIG).retrieve({"x": 0}), "1", "z")


@pytest.mark.parametrize("seed", range(5))
def test_rival_is_the_nearest_case_with_another_solution(seed):
    engine, query = generate_engine_and_query(seed)
    options = {"where": {"n": {"ge": 3}}, "weights": {"a": 3}}
    answer = engine.solve(query, **options)
    all_matches = engine.retrieve(query, k=200, **options)
    expected = next(match for match in all_matches if match.case.solution != answer.solution)
    assert answer.rival().match.case == expected.case
