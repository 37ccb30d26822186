import numpy as np
import pytest

import cbrkit
from tests.learning import samples

CUSTOM_MEASURES = {
    "miles": {"type": "number", "measure": {"use": "exponential"}},
    "year": {"type": "integer", "measure": {"use": "linear", "max": 6}},
    "fuel": {"type": "category", "measure": {"use": "table", "pairs": {"petrol": {"diesel": 0.8}}}},
}


@pytest.mark.parametrize("aggregate", ["mean", "euclidean"])
@pytest.mark.parametrize("problem", [samples.PROBLEM, CUSTOM_MEASURES], ids=["default", "custom"])
def test_weights_solve_the_kriging_system(aggregate, problem):
    k = 12
    engine = samples.load_car_engine(60, problem=problem, retrieve={"k": k, "aggregate": aggregate}, reuse="kriging")
    weights = {"year": 3}
    answer = engine.solve({"miles": 40000, "year": 2012, "fuel": "diesel"}, weights=weights)
    distance_matrix = np.empty((k, k))
    for row, match in enumerate(answer.matches):
        query = {name: match.case.problem[name] for name in answer.query}
        distance_by_id = {other.case.id: other.distance for other in engine.retrieve(query, 60, weights=weights)}
        distance_matrix[row] = [distance_by_id[other.case.id] for other in answer.matches]

    def compute_covariance(distance):
        return (1 + distance / distance_matrix.mean() / 4) ** -4

    system = np.ones((k + 1, k + 1))
    system[:k, :k] = compute_covariance(distance_matrix) + 0.3 * np.eye(k)
    system[k, k] = 0
    query_covariances = [compute_covariance(match.distance) for match in answer.matches]
    expected_weights = np.linalg.solve(system, [*query_covariances, 1])[:k]
    prices = [match.case.solution["price"] for match in answer.matches]
    assert answer.proposal.support == pytest.approx(expected_weights)
    assert answer.solution["price"] == pytest.approx(expected_weights @ prices)


def test_duplicate_cases_share_their_weight():
    cases = [{"x": 0, "y": "duplicate"}] * 8 + [{"x": 10, "y": "unique"}]
    config = {"problem": {"x": "number"}, "solution": {"y": "category"}, "retrieve": {"k": 9}, "cases": cases}
    assert cbrkit.load(config).solve({"x": 7}).solution == {"y": "duplicate"}
    kriging_engine = cbrkit.load(config | {"reuse": {"use": "kriging", "smoothing": 0.03}})
    assert kriging_engine.solve({"x": 9}).solution == {"y": "unique"}


@pytest.mark.parametrize("target", ["price", "verdict"])
def test_batch_matches_single_queries_with_missing_values_and_large_ties(target):
    engine = samples.load_car_engine(1200, target, retrieve={"k": 20}, reuse={"use": "kriging", "adapt": ["additive"]})
    queries = [
        *samples.to_queries(samples.generate_cars(20, seed=1)),
        {"fuel": "diesel"},
        {"year": 2010, "fuel": "steam"},
    ]
    expected = [engine.solve(query).solution[target] for query in queries]
    assert engine.solve_many(queries).solutions[target].tolist() == pytest.approx(expected)
