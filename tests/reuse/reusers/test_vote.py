import json

import numpy as np
import pytest

import cbrkit
from cbrkit.reuse import Vote
from tests.reuse.engines import LABEL, NUMBER, load_engine, solve_and_compare_batch


def test_triangular_bandwidth_is_the_distance_of_the_next_case():
    engine = load_engine([(1, 10), (2, 20), (5, 99)], NUMBER, {"weights": "triangular"}, k=2)
    assert solve_and_compare_batch(engine, 0).solution["y"] == pytest.approx(100 / 7)


@pytest.mark.parametrize("values", [[1, 2, 900], [1, 2, 4, 900], [5], [3, 3, 1, 1, 2, 8]])
def test_uniform_median_matches_numpy(values):
    engine = load_engine(enumerate(values), NUMBER, {"weights": "uniform", "average": "median"}, k=9)
    assert solve_and_compare_batch(engine, 0).solution["y"] == np.median(values)


def test_median_counts_each_case_with_a_duplicate_problem():
    engine = load_engine([(1, 1), (1, 2), (1, 900)], NUMBER, {"average": "median"})
    assert solve_and_compare_batch(engine, 0).solution["y"] == 2


def test_median_is_weighted():
    engine = load_engine([(1, 50), (4, 20), (5, 10)], NUMBER, {"average": "median"})  # weights 1, 1/4 and 1/5
    assert solve_and_compare_batch(engine, 0).solution["y"] == 50


@pytest.mark.parametrize("info", [["trust"], {"trust": "number"}])
def test_case_weights_multiply_the_distance_weights(info):
    rows = [(1, 10, 3), (1, 20, None), (0, 99, 0)]  # the exact match has weight 0, so it does not exclude the others
    engine = load_engine(rows, NUMBER, {"case_weights": "trust"}, info=info)
    assert solve_and_compare_batch(engine, 0).solution["y"] == pytest.approx(12.5)


def test_vote_abstains_if_all_weights_are_zero():
    engine = load_engine([(1, "a", 0)], LABEL, {"case_weights": "trust"}, info=["trust"])
    assert "weight of 0" in solve_and_compare_batch(engine, 0).reason


@pytest.mark.parametrize("weight", [-1, "high"])
def test_invalid_case_weight_error_names_the_case(weight):
    with pytest.raises(cbrkit.DataError, match=r"case '1' has trust .*0 or more"):
        load_engine([(1, 1, weight)], NUMBER, {"case_weights": "trust"}, info=["trust"]).solve({"x": 1})


def test_balance_divides_by_the_current_class_sizes():
    rows = [(1, "common"), (2, "common"), (3, "rare"), (8, "common"), (9, "common")]
    engine = load_engine(rows, LABEL, {"weights": "uniform", "balance": True}, k=3)
    assert solve_and_compare_batch(engine, 0).votes["y"] == pytest.approx({"rare": 2 / 3, "common": 1 / 3})
    for x in (9, 10):
        engine.learn({"x": x}, {"y": "rare"})
    assert solve_and_compare_batch(engine, 0).votes["y"] == pytest.approx({"common": 0.6, "rare": 0.4})


def test_subclass_can_override_support():
    class FarthestVote(Vote):
        def support(self, neighbours, factors=None):
            return np.isin(np.arange(len(neighbours.rows)) + 1, neighbours.starts).astype(float)

    engine = load_engine([(1, "a"), (2, "a"), (9, "b")], LABEL, FarthestVote())
    assert solve_and_compare_batch(engine, 0).solution == {"y": "b"}


def test_votes_are_json_serializable():
    answer = load_engine([(1, "a"), (3, "b")], LABEL, "vote").solve({"x": 1})
    assert json.loads(json.dumps(answer.proposal.votes)) == answer.votes
    assert json.loads(json.dumps(answer.votes)) == answer.votes
    assert answer.votes["y"]["a"] == 1


@pytest.mark.parametrize("weights", ["uniform", "distance", "similarity", "triangular"])
@pytest.mark.parametrize("solution", [LABEL, NUMBER], ids=["category", "number"])
def test_single_query_kernel_matches_the_general_aggregation(solution, weights):
    class GeneralVote(Vote):
        def support(self, neighbours, factors=None):  # an override disables the single-query kernel
            return super().support(neighbours, factors)

    rows = [(1, 1), (2, 2), (3, 2), (5, 1), (8, 3), (9, 3)]
    actual = load_engine(rows, solution, Vote(weights=weights), k=4).solve({"x": 1.6}).proposal
    expected = load_engine(rows, solution, GeneralVote(weights=weights), k=4).solve({"x": 1.6}).proposal
    assert actual.solution == expected.solution
    assert actual.support.tolist() == expected.support.tolist()
    assert actual.votes == expected.votes
    assert actual.spread == expected.spread
    assert actual.tied == expected.tied
