import random

import pytest

import cbrkit
from tests.support import oracle

LOCAL_DISTANCES = {
    "x": lambda query_value, case_value: max(case_value - query_value, 0) / 20,
    "y": lambda query_value, case_value: abs(case_value - query_value) / 20,
    "kind": lambda query_value, case_value: float(query_value != case_value),
}
PROBLEM = {
    "x": {"type": "number", "range": [0, 20], "measure": "less_is_better"},
    "y": {"type": "number", "range": [0, 20], "weight": 2},
    "kind": "category",
}


def compute_symmetric_distance(a, b):
    a, b = ({name: case[name] for name in LOCAL_DISTANCES if None not in (a[name], b[name])} for case in (a, b))
    return (
        (
            oracle.compute_distance(a, b, LOCAL_DISTANCES, {"y": 2})
            + oracle.compute_distance(b, a, LOCAL_DISTANCES, {"y": 2})
        )
        / 2
        if a
        else 0
    )


def select_greedily(query, cases, k, bound):
    pool = oracle.find_nearest(
        [(id, oracle.compute_distance(query, case, LOCAL_DISTANCES, {"y": 2})) for id, case in cases.items()], bound * k
    )
    selected = pool[:1]
    while len(selected) < min(k, len(pool)):
        remaining = [pair for pair in pool if pair not in selected]
        qualities = [
            (1 - distance) * sum(compute_symmetric_distance(cases[id], cases[other]) for other, _ in selected)
            for id, distance in remaining
        ]
        selected.append(
            next(
                pair for pair, value in zip(remaining, qualities, strict=True) if oracle.is_tied(value, max(qualities))
            )
        )
    return [id for id, _ in pool if id in dict(selected)]


@pytest.mark.parametrize("seed", range(8))
def test_result_equals_bounded_greedy_selection(seed):
    rng = random.Random(seed)

    def generate_problem():
        values = {"x": rng.randrange(20), "y": rng.randrange(20), "kind": rng.choice("abc")}
        return values | ({rng.choice(list(values)): None} if rng.random() < 0.3 else {})

    cases = {str(index + 1): generate_problem() for index in range(rng.choice([3, 150]))}
    queries = [generate_problem() for _ in range(10)]
    k = rng.randint(1, 6)
    bound = rng.randint(1, 5)
    retrieve = {"use": "diverse", "k": k, "bound": bound}
    engine = cbrkit.load({"cases": list(cases.values()), "problem": PROBLEM, "retrieve": retrieve})
    expected = [select_greedily(query, cases, k, bound) for query in queries]
    assert [[match.case.id for match in engine.retrieve(query)] for query in queries] == expected
    assert [[id for id in ids if id] for ids in engine.retrieve_many(queries).ids] == expected


def test_duplicates_are_skipped_and_only_solved_cases_vote():
    cases = [{"y": 5, "kind": "a", "to": 1}] * 3 + [{"y": 5, "kind": "b"}, {"y": 6, "kind": "c", "to": 3}]
    config = {"solution": {"to": "number"}, "retrieve": {"use": "diverse", "k": 2}, "reuse": {"weights": "uniform"}}
    engine = cbrkit.load({"cases": cases, "problem": {name: PROBLEM[name] for name in ("y", "kind")}, **config})
    assert [match.case.id for match in engine.retrieve({"y": 5})] == ["1", "4"]
    assert engine.solve({"y": 5}).solution == {"to": 2}
    assert list(engine.retrieve({"y": 5}, where={"y": 19})) == []
    with pytest.raises(cbrkit.QueryError, match="at most 1,000"):
        engine.retrieve({"y": 5}, k=1001)
