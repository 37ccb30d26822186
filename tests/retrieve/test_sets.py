"""Set attributes in the index against a scan: alone, in pairs, and with a number."""

import random

import pytest

import cbrkit
from cbrkit.index.axes import set_axis
from cbrkit.index.sets import bitmap
from cbrkit.similarity.measures import sets as set_measures
from tests.retrieve.seeds import list_seeds
from tests.retrieve.set_measures import ITEM_MEASURES, compute_matching_similarity, generate_set_attribute
from tests.support import oracle


@pytest.mark.parametrize("seed", list_seeds(40))
def test_sets_equal_a_scan(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(bitmap, "DEDICATED_ROWS_PER_ITEM", rng.choice([2, 128, 128]))
    monkeypatch.setattr(set_measures, "MAX_LOOKUP_ITEMS", rng.choice([20, 1000, 1000, 1000]))
    attributes = {name: generate_set_attribute(rng) for name in "st"[: rng.choice([1, 1, 2])]}
    attributes["n"] = {"type": "number", "range": [0, 1]}, rng.random, lambda query_value, case: abs(query_value - case)
    local = {name: distance for name, (_, _, distance) in attributes.items()}

    def generate_problem(names=tuple(attributes)):
        return {name: attributes[name][1]() for name in names}

    cases = {str(row + 1): generate_problem() for row in range(1300)}
    engine = cbrkit.load(
        {"problem": {name: attribute[0] for name, attribute in attributes.items()}}, cases=list(cases.values())
    )
    for names in ("s", attributes, attributes):
        queries = [generate_problem(names) for _ in range(20)]
        ranking = engine.retrieve_many(queries, k=4)
        for query, ids, distances in zip(queries[:2], ranking.ids, ranking.distances, strict=False):
            nearest = oracle.find_nearest(
                [(id, oracle.compute_distance(query, case, local, {})) for id, case in cases.items()], 4
            )
            matches = engine.retrieve(query, k=4)
            assert list(ids) == [id for id, _ in nearest]
            assert [match.case.id for match in matches] == [id for id, _ in nearest]
            assert list(distances) == pytest.approx([distance for _, distance in nearest], abs=1e-12)
            assert [sum(match.parts.values()) for match in matches] == pytest.approx(list(distances), abs=1e-12)
        for problem in [
            generate_problem() | {"s": ["v301", "v0"]},
            *(generate_problem() | query for query in queries[:3]),
        ]:
            cases = {engine.learn(problem, {}).case.id: problem} | cases


@pytest.mark.parametrize("size", [3, 63, 64, 65, 140])
def test_large_sets_get_the_optimal_assignment(size):
    rng = random.Random(size)
    compare_items = ITEM_MEASURES["asymmetric"]
    query, *cases = ([f"v{n}" for n in rng.sample(range(200), count)] for count in (size, 2, 64, 66, 130, 150))
    measure = {"use": "matching", "method": "one_to_one", "measure": compare_items}
    engine = cbrkit.load({"problem": {"s": {"type": "set", "measure": measure}}}, cases={"s": cases})
    expected = sorted(
        (compute_matching_similarity(query, case, compare_items, "one_to_one", "query") for case in cases), reverse=True
    )
    assert [match.similarity for match in engine.retrieve({"s": query}, k=5)] == pytest.approx(expected, abs=1e-12)


def test_queries_that_were_read_before_an_item_was_learned_find_it():
    engine = cbrkit.load({"problem": {"s": "set"}}, cases={"s": [["a"], ["b"]]})
    queries = engine.context.read_queries({"s": [["new"]] * 20}, engine.cases).table
    engine.learn({"s": ["new"]}, {})
    cycle, request = engine.context.prepare_request(1, {}, solving=False)
    assert {candidates.distances.min() for candidates in cycle.retrieve(queries, request)} == {0}


def test_a_batch_of_large_sets_is_split_to_fit(monkeypatch):
    monkeypatch.setattr("cbrkit.index.query_plan.MAX_LOOKUP_CELLS", 400)
    item_counts = []
    get_offsets = set_axis.SetAxis._get_item_row_offsets
    monkeypatch.setattr(
        set_axis.SetAxis,
        "_get_item_row_offsets",
        lambda *arguments: item_counts.append(len(arguments[1])) or get_offsets(*arguments),
    )
    problem = {"s": {"type": "set", "measure": {"use": "matching", "over": "case", "measure": "levenshtein"}}}
    engine = cbrkit.load({"problem": problem}, cases={"s": [[f"{n}-0"] for n in range(10)]})
    ranking = engine.retrieve_many({"s": [[f"{n}-{m}" for m in range(1 + n % 2 * 49)] for n in range(10)]}, k=1)
    assert ranking.ids[:, 0].tolist() == [str(n + 1) for n in range(10)]
    assert max(item_counts) < 100


def test_too_many_item_pairs_are_refused(monkeypatch):
    monkeypatch.setattr(set_axis, "MAX_ITEM_PAIRS", 5)
    problem = {"s": {"type": "set", "measure": {"use": "matching", "measure": "levenshtein"}}}
    with pytest.raises(cbrkit.QueryError, match="s: a query has 2 items, and the cases have 3"):
        cbrkit.load({"problem": problem}, cases={"s": ["a;b;c"]}).retrieve({"s": "a;x"})
