"""The index against a reference scan, over random schemas, queries and changes."""

import math
import random
from dataclasses import replace
from types import MappingProxyType

import numpy as np
import pytest

import cbrkit
from cbrkit.cycle import solve_batch
from cbrkit.engine.answer import create_answers
from cbrkit.index import lookup_tables, manager
from cbrkit.index.sets import bitmap
from cbrkit.retrieve import batch_search
from cbrkit.similarity import Gap, Pairwise, Radial
from tests.retrieve.seeds import list_seeds
from tests.retrieve.set_measures import generate_set_attribute
from tests.support import oracle

SEEDS = list_seeds(60)
LEVELS = ["low", "mid", "high", "top"]
AGGREGATES = [("euclidean", 2), ("euclidean", 2), ("mean", 1), ("worst", math.inf), ({"use": "minkowski", "p": 3}, 3)]


class FixedComparerMeasure(cbrkit.Measure):
    comparer: object

    def bind(self, generate_attribute, cases):
        return self.comparer


def choose_number_generator(rng):
    return rng.choice(
        [
            rng.random,
            lambda: float(rng.randrange(4)),
            lambda: round(rng.random(), 1),
            lambda: rng.lognormvariate(0, 3),
            lambda: rng.choice([0.0, 1.7e9]) + rng.randrange(50),
            lambda: 1.7e12 + rng.randrange(1000) / 8,
            lambda: rng.gauss(0, 1) * 1e-20,
            lambda: 5.0,
        ]
    )


def compute_tree_similarity(query, case):
    """The similarity of two labels as leaves of a binary tree."""
    return 1 - (int(query[1:]) ^ int(case[1:])).bit_length() / 9


def generate_attribute(rng, get_range):
    """Return a declaration, a function that generates values, and the reference distance.

    `get_range()` returns the minimum and the maximum live value.
    """

    def normalize_gap(gap, query):
        span = max([*get_range(), query]) - min([*get_range(), query])
        return gap / span if span else 0

    def compute_bimodal_curve(x):
        return np.maximum(np.exp(-np.abs(x)), 0.9 * np.exp(-np.abs(x - 3)))

    def compute_hash_similarity(query, case):
        return (sum(map(ord, f"{query}>{case}")) % 7) / 6

    def map_to_circle(values):
        return np.column_stack([np.cos(values), np.sin(values)])

    generate_number = choose_number_generator(rng)
    limit = rng.choice([0.3, 2, 1000])
    label_count = rng.choice([2, 5, 200])

    def generate_label():
        return f"v{rng.randrange(label_count)}"

    def generate_small_number():
        return round(rng.uniform(0, 9), 2)

    def declare_number(measure):
        return {"type": "number", "measure": measure}

    category = {"type": "category"}
    bounded = Pairwise(
        compute_hash_similarity,
        ceiling=lambda queries, cases: np.array(
            [[min(compute_hash_similarity(query, case) + 0.2, 1) for case in cases] for query in queries]
        ),
    )
    ordered = Pairwise(compute_tree_similarity, order=lambda values: [int(value[1:]) for value in values])

    def compute_similarity_matrix(queries, stored):
        return np.array([[compute_tree_similarity(query, case) for case in stored] for query in queries])

    return rng.choice(
        [
            *[({"type": "number"}, generate_number, lambda query, case: normalize_gap(abs(query - case), query))] * 5,
            (
                declare_number({"use": "linear", "max": limit}),
                generate_number,
                lambda query, case: min(abs(query - case) / limit, 1),
            ),
            (
                declare_number({"use": "less_is_better", "max": limit}),
                generate_number,
                lambda query, case: min(max(case - query, 0) / limit, 1),
            ),
            (
                declare_number("more_is_better"),
                generate_number,
                lambda query, case: normalize_gap(max(query - case, 0), query),
            ),
            (declare_number("equality"), generate_number, lambda query, case: query != case),
            ({"type": "number", "range": [0, 10]}, generate_small_number, lambda query, case: abs(query - case) / 10),
            *[(category, generate_label, lambda query, case: query != case)] * 2,
            ({"type": "boolean"}, lambda: rng.random() < 0.3, lambda query, case: query != case),
            (
                {"type": "ordinal", "values": LEVELS},
                lambda: rng.choice(LEVELS),
                lambda query, case: abs(LEVELS.index(query) - LEVELS.index(case)) / 3,
            ),
            (
                category | {"measure": compute_hash_similarity},
                generate_label,
                lambda query, case: 1 - compute_hash_similarity(query, case),
            ),
            (
                category | {"measure": FixedComparerMeasure(comparer=ordered)},
                generate_label,
                lambda query, case: 1 - compute_tree_similarity(query, case),
            ),
            (
                category
                | {"measure": FixedComparerMeasure(comparer=replace(ordered, table=compute_similarity_matrix))},
                generate_label,
                lambda query, case: 1 - compute_tree_similarity(query, case),
            ),
            *[generate_set_attribute(rng)] * 3,
            (
                category | {"measure": FixedComparerMeasure(comparer=bounded)},
                generate_label,
                lambda query, case: 1 - compute_hash_similarity(query, case),
            ),
            (
                declare_number(lambda query, case: 1 / (1 + abs(query - case))),
                generate_number,
                lambda query, case: 1 - 1 / (1 + abs(query - case)),
            ),
            (
                declare_number(FixedComparerMeasure(comparer=Gap(1.0, shape=compute_bimodal_curve, turns=[3]))),
                generate_small_number,
                lambda query, case: 1 - float(compute_bimodal_curve(case - query)),
            ),
            (
                declare_number(FixedComparerMeasure(comparer=Gap(2.0, scale=np.sqrt))),
                generate_small_number,
                lambda query, case: min(abs(query**0.5 - case**0.5) / 2, 1),
            ),
            (
                declare_number(FixedComparerMeasure(comparer=Radial(map_to_circle, lambda r: np.maximum(1 - r, 0)))),
                generate_small_number,
                lambda query, case: min(abs(2 * math.sin((query - case) / 2)), 1),
            ),
        ]
    )


class Scenario:
    """An engine, and the same cases as dicts in tie order."""

    info = MappingProxyType({"stock": "integer"})

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.generators = {}
        self.local_distances = {}
        self.weights = {}
        self.missing = {}
        self.ranges = {}
        problem = {}
        for name in "abcdef"[: rng.randint(1, 6)]:
            declared, self.generators[name], self.local_distances[name] = generate_attribute(
                rng, lambda name=name: self.ranges[name]
            )
            self.weights[name] = rng.choice([1, 1, 0.01, 7])
            self.missing[name] = rng.choice([0, 0, 0.6, 1])
            problem[name] = declared | {"weight": self.weights[name], "missing": self.missing[name]}
        self.missing_rates = {name: rng.choice([0, 0, 0.2]) for name in problem}
        self.cases = {str(row + 1): self.generate_case() for row in range(rng.choice([0, 3, 40, 300, 1500]))}
        aggregate, self.power = rng.choice(AGGREGATES)
        self.min_similarity = rng.choice([0, 0, 0, 0.75])
        self.engine = cbrkit.load(
            {
                "problem": problem,
                "solution": {"label": "category", "amount": "number"},
                "info": dict(self.info),
                "retrieve": {"aggregate": aggregate, "min_similarity": self.min_similarity},
                "cases": list(self.cases.values()),
            }
        )

    def generate_problem(self, missing_rate=0):
        values = {
            name: None if self.rng.random() < self.missing_rates[name] + missing_rate else generate_value()
            for name, generate_value in self.generators.items()
        }
        return values if any(value is not None for value in values.values()) else self.generate_problem(missing_rate)

    def generate_query(self, missing_rate):
        return self.generate_problem(missing_rate)

    def generate_info(self):
        return {"stock": self.rng.randrange(9)}

    def passes_filter(self, where, case, query):
        return case["stock"] <= where["stock"]["le"]

    def generate_case(self):
        rng = self.rng
        label = None if rng.random() < 0.05 else rng.choice("xyz")
        case = self.generate_problem() | {"label": label, "amount": rng.random()} | self.generate_info()
        is_unsolved = label is None and case["amount"] < 0.5  # the other cases without a label vote for a blank
        return case | {"amount": None} if is_unsolved else case

    def apply_random_change(self):
        rng = self.rng
        action = self.rng.random()
        if action < 0.5 or not self.cases:
            problem = self.generate_problem()
            solution = {"label": rng.choice("xyz"), "amount": rng.random()}
            info = self.generate_info()
            self.cases = {
                self.engine.learn(problem, solution, info=info).case.id: problem | solution | info
            } | self.cases
        elif action < 0.75:
            id = rng.choice(list(self.cases))
            values = self.generate_case()
            self.engine.correct(id, values)
            self.cases[id] = values
        else:
            self.engine.forget(id := rng.choice(list(self.cases)))
            del self.cases[id]

    def scan_cases(self, query, options, *, voters_only=False):
        for name in self.generators:
            values = [case[name] for case in self.cases.values() if case[name] is not None]
            self.ranges[name] = [min(values), max(values)] if values else []
        weights = self.weights | options.get("weights", {})
        where = options.get("where")
        eligible = [
            (id, case) for id, case in self.cases.items() if not where or self.passes_filter(where, case, query)
        ]
        query = {name: query[name] for name in self.generators}
        scored = (
            (id, oracle.compute_distance(query, case, self.local_distances, weights, self.power, self.missing))
            for id, case in eligible
        )
        if voters_only:
            compared = [name for name, value in query.items() if value is not None and weights.get(name, 1) > 0]
            scored = (
                (id, distance)
                for id, distance in scored
                if not oracle.is_tied(distance, 1) or any(self.cases[id][name] is not None for name in compared)
            )
        return [
            (id, distance)
            for id, distance in scored
            if distance <= 1 - self.min_similarity or oracle.is_tied(distance, 1 - self.min_similarity)
        ]

    def assert_solutions_equal_vote(self, scored, k, solutions):
        voters = oracle.find_voters([pair for pair in scored if self.cases[pair[0]]["amount"] is not None], k)
        expected = oracle.compute_vote(voters, {id: (case["label"], case["amount"]) for id, case in self.cases.items()})
        for solution in solutions:
            assert solution == (expected and {"label": expected[0], "amount": pytest.approx(expected[1], rel=1e-6)})
        return voters

    def assert_queries_equal_scan(self, where=None):
        rng = self.rng
        engine = self.engine
        options = {}
        if rng.random() < 0.3:
            options["weights"] = {rng.choice(list(self.generators)): rng.choice([0.001, 50])}
        if where or rng.random() < 0.3:
            options["where"] = where or {"stock": {"le": rng.choice([0, 5])}}
        k = rng.choice([1, 2, 5, 5, 40, 200])
        missing_rate = rng.choice([0, 0, 0.4])
        queries = [self.generate_query(missing_rate) for _ in range(rng.choice([4, 150]))]
        ranking = engine.retrieve_many(queries, k=k, **options)
        answers = engine.solve_many(queries, k=k, **options)
        for index in rng.sample(range(len(queries)), 4):
            scored = self.scan_cases(queries[index], options)
            nearest = oracle.find_nearest(scored, k)
            matches = engine.retrieve(queries[index], k=k, **options)
            assert [match.case.id for match in matches] == [id for id, _ in nearest]
            assert list(ranking.ids[index]) == [id for id, _ in nearest] + [None] * (k - len(nearest))
            assert ranking.distances[index, : len(nearest)] == pytest.approx(
                [distance for _, distance in nearest], rel=1e-9, abs=1e-12
            )
            assert [sum(match.parts.values()) for match in matches] == pytest.approx(
                [distance for _, distance in nearest]
            )
            answer = engine.solve(queries[index], k=k, **options)
            scored = self.scan_cases(queries[index], options, voters_only=True)
            voters = self.assert_solutions_equal_vote(
                scored, k, [answer.solution, answers[index].solution, get_solution(answers, index)]
            )
            assert list(answer.matches.neighbours.ids) == [id for id, _, _ in voters]
            assert answer.matches.neighbours.shares == pytest.approx([share for _, _, share in voters])

    def assert_leave_one_out_equals_scan(self, where=None):
        options = {"where": where}
        cycle, request = self.engine.context.prepare_request(3, options, solving=True)
        rows = cycle.cases.rows[:200]
        answers = create_answers(solve_batch(cycle, cycle.cases.table.take(rows), request, rows), None, ())
        for index, id in list(enumerate(cycle.cases.ids_of(rows)))[::40]:
            scored = self.scan_cases(self.cases[id], options, voters_only=True)
            self.assert_solutions_equal_vote(
                [pair for pair in scored if pair[0] != id], 3, [get_solution(answers, index)]
            )


def get_solution(answers, index):
    return {name: values[index] for name, values in answers.solutions.items()} if answers.answered[index] else None


@pytest.mark.parametrize("seed", SEEDS)
def test_retrieval_and_votes_equal_a_scan(seed, monkeypatch):
    if seed % 2:  # small case bases then also rebuild for long append buffers and partial queries
        monkeypatch.setattr(manager, "BUILD_COST_PER_TREE", 0)
    if seed % 3 == 1:  # items share bitmap rows, and lookup buffers are evicted early
        monkeypatch.setattr(bitmap, "DEDICATED_ROWS_PER_ITEM", 2)
        monkeypatch.setattr(lookup_tables, "MIN_EVICTION_SIZE", 0)
        monkeypatch.setattr(lookup_tables, "MAX_BUFFER_SIZE", 3000)
    scenario = Scenario(seed)
    for _ in range(4):
        scenario.assert_queries_equal_scan()
        for _ in range(scenario.rng.choice([1, 5, 70])):
            scenario.apply_random_change()
    scenario.assert_leave_one_out_equals_scan()


@pytest.mark.parametrize("seed", SEEDS[:8])
def test_wide_data_equals_a_scan(seed, monkeypatch):
    """Dense, wide batches use brute force. The data has offsets, duplicates, appended rows and out-of-range queries."""
    brute_force_calls = []
    run_brute_force = batch_search.run_brute_force
    monkeypatch.setattr(
        batch_search, "run_brute_force", lambda *arguments: brute_force_calls.append(1) or run_brute_force(*arguments)
    )
    rng = np.random.default_rng(seed)
    k = (1, 10, 70)[seed % 3]
    width = (24, 25, 101)[seed // 3]
    cases = rng.integers(0, 2, (3000, width)) * 1.0 if seed % 2 else rng.normal(1e6, 1, (3000, width))
    queries = cases[:200] + rng.normal(0, 1, (200, width)).round()
    names = [f"x{j}" for j in range(width)]
    config = {"problem": dict.fromkeys(names, "number"), "solution": {"y": "number"}}
    engine = cbrkit.load(config, cases=dict(zip(names, cases[:-40].T, strict=True)) | {"y": np.zeros(2960)})
    engine.retrieve(dict.fromkeys(names, 0))
    learned = [engine.learn(dict(zip(names, row, strict=True)), {"y": 0}).case.id for row in cases[-40:]]
    engine.forget("1")
    ids = [*learned[::-1], *map(str, range(2, 2961))]
    live = np.vstack([cases[:-41:-1], cases[1:-40]])
    ranking = engine.retrieve_many(dict(zip(names, queries.T, strict=True)), k=k)
    assert brute_force_calls
    for index in range(0, 200, 7):
        span = np.maximum(live.max(axis=0), queries[index]) - np.minimum(live.min(axis=0), queries[index])
        distances = np.sqrt((((live - queries[index]) / span) ** 2).mean(axis=1))
        assert list(ranking.ids[index]) == [
            id for id, _ in oracle.find_nearest(list(zip(ids, distances, strict=True)), k)
        ]


def test_measure_may_fail_on_a_deleted_value():
    measure = {"type": "number", "measure": lambda query, case: min(query / case, case / query)}
    engine = cbrkit.load({"problem": {"x": measure}}, cases={"x": [0, 2, 4]})
    with pytest.raises(cbrkit.PluginError, match="ZeroDivisionError"):
        engine.retrieve({"x": 1})
    engine.forget("1")
    assert [match.similarity for match in engine.retrieve({"x": 1})] == [0.5, 0.25]
