"""Retrieval under each measure equals a brute-force search by its definition, before and after case changes."""

import random

import pytest

import cbrkit
from tests.similarity import definitions
from tests.support import oracle

MEASURE_NAMES = [definition.declaration["measure"]["use"] for definition in definitions.create_definitions(None)]
FAST_MEASURES = {"equality", "linear", "levenshtein"}


def test_every_measure_has_a_definition():
    assert set(MEASURE_NAMES) == set(cbrkit.Measure.built_ins)


@pytest.mark.parametrize(
    "index",
    [
        pytest.param(index, id=name, marks=() if name in FAST_MEASURES else pytest.mark.slow)
        for index, name in enumerate(MEASURE_NAMES)
    ],
)
def test_retrieval_equals_brute_force(index):
    rng = random.Random(index)
    declaration, draw_value, compute_similarity = definitions.create_definitions(rng)[index]

    def draw_case():
        return {"x": draw_value() if rng.random() < 0.95 else None, "y": rng.random()}

    cases = {str(row + 1): draw_case() for row in range(150)}
    problem = {"x": declaration, "y": {"type": "number", "range": [0, 1]}}
    engine = cbrkit.load({"problem": problem, "cases": list(cases.values())})
    for _ in range(2):
        live_values = [case["x"] for case in cases.values() if case["x"] is not None]
        local_distances = {
            "x": lambda q, c, live_values=live_values: 1 - compute_similarity(q, c, live_values),
            "y": lambda q, c: abs(q - c),
        }
        for other_values in ({}, {"y": rng.random()}):
            queries = [{"x": draw_value()} | other_values for _ in range(3)]
            for query, batch_ids in zip(queries, engine.retrieve_many(queries, k=7).ids, strict=True):
                distances = [
                    (id, oracle.compute_distance(query, case, local_distances, {})) for id, case in cases.items()
                ]
                expected_ids, expected_distances = zip(*oracle.find_nearest(distances, 7), strict=True)
                matches = engine.retrieve(query, k=7)
                assert tuple(batch_ids) == expected_ids
                assert tuple(match.case.id for match in matches) == expected_ids
                assert [match.distance for match in matches] == pytest.approx(expected_distances, abs=1e-9)
                assert [sum(match.parts.values()) for match in matches] == pytest.approx(expected_distances, abs=1e-9)
        for id in rng.sample(list(cases), 5):
            engine.forget(id)
            del cases[id]
            new_case = draw_case()
            cases = {engine.learn(new_case, {}).case.id: new_case} | cases
