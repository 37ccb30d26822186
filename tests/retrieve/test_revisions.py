"""A stream under a sliding window: searching a revision is correct, also after later revisions were searched."""

import numpy as np
import pytest

import cbrkit
from cbrkit.engine.answer import get_cycle_result
from tests.support import oracle


@pytest.mark.slow
@pytest.mark.parametrize(("grid", "window"), [(6, 300), (40, 1500), (10**6, 40), (10**6, 5000)])
def test_every_revision_equals_a_scan(grid, window):
    rng = np.random.default_rng(grid)

    def generate_problem():
        return dict(zip("ab", (rng.integers(0, grid, 2) / grid).tolist(), strict=True))

    def assert_equals_scan(cases):
        cycle = engine.context.get_cycle(cases=cases)
        query = generate_problem()
        points = np.array([list(case.problem.values()) for case in cases.values()])
        distances = np.sqrt(((points - list(query.values())) ** 2).mean(axis=1))
        scored = dict(zip(cases, distances.tolist(), strict=True))
        in_tie_order = [(id, scored[id]) for id in cases.ids_of(cases.rows)]
        matches = cycle.retrieve_matches(cases.table.query(query), cycle.build_request(solving=False))
        assert [match.case.id for match in matches] == [id for id, _ in oracle.find_nearest(in_tie_order, 5)]
        solved = [(id, distance) for id, distance in in_tie_order if cases[id].solution["y"] is not None]
        answer = cycle.solve(cases.table.query(query), cycle.build_request(solving=True))
        assert list(answer.build_matches().neighbours.ids) == [id for id, _, _ in oracle.find_voters(solved, 5)]

    number = {"type": "number", "range": [0, 1]}
    config = {"problem": {"a": number, "b": number}, "solution": {"y": "number"}}
    cases = [generate_problem() | {"y": 1} for _ in range(min(window, 1500))]
    engine = cbrkit.load(config | {"retain": {"use": "window", "size": window}}, cases=cases)
    snapshots = []
    for step in range(3000):
        answer = engine.solve(generate_problem())
        learn_result = engine.learn(answer, {"y": step})
        if step % 700 == 699:
            engine.correct(learn_result.case.id, {"y": None})
        if step % 350 == 0:
            assert_equals_scan(engine.cases)
            snapshots.append(
                (engine.cases, engine.context.get_cycle(), answer, list(get_cycle_result(answer).candidates.points))
            )
    for cases, cycle, answer, points in snapshots:
        engine.context._latest_cycles[None] = cycle
        assert_equals_scan(cases)
        repeated = answer._cycle.solve(answer.query, get_cycle_result(answer).request)
        assert list(repeated.candidates.points) == points
        assert repeated.proposal.solution == answer.solution
