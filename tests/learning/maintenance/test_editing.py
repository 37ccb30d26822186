"""Each editing method against a reference implementation on a distance matrix, and against worked examples."""

import itertools

import numpy as np
import pytest

from cbrkit.learning.maintenance import METHODS, competence, editing
from tests.learning.samples import load_noisy_line_engine, load_point_engine


def generate_noisy_points(seed, count=150, class_count=3):
    rng = np.random.default_rng(seed)
    points = rng.random((count, 2))
    is_noisy = rng.random(count) < 0.1
    return points, np.where(is_noisy, rng.integers(0, class_count, count), points[:, 0] * class_count // 1)


class ReferenceEditor:
    """Each `run_*` method returns the set of retained case indices."""

    def __init__(self, points, labels, k, weights):
        self.distances = np.linalg.norm(points[:, None] - points, axis=2)
        self.labels = labels
        self.k = k
        self.weights = weights
        self.all_cases = set(range(len(labels)))
        self.rankings = self.distances.argsort(axis=1).tolist()

    def find_neighbours(self, case, retained):
        candidates = (other for other in self.rankings[case] if other in retained and other != case)
        return list(itertools.islice(candidates, self.k))

    def is_correct(self, case, retained):
        votes = {}
        for other in self.find_neighbours(case, retained):
            weight = 1 if self.weights == "uniform" else 1 / self.distances[case, other]
            votes[self.labels[other]] = votes.get(self.labels[other], 0) + weight
        return bool(votes and max(votes, key=votes.get) == self.labels[case])

    def compute_enemy_distance(self, case, retained):
        enemies = (other for other in retained if self.labels[other] != self.labels[case])
        return min((self.distances[case, enemy] for enemy in enemies), default=np.inf)

    def run_enn(self, retained=None):
        retained = retained or self.all_cases
        return {case for case in retained if self.is_correct(case, retained)}

    def run_renn(self):
        retained = self.all_cases
        while (remaining := self.run_enn(retained)) != retained:
            retained = remaining
        return retained

    def run_cnn(self):
        retained = {0}
        previous_count = 0
        while previous_count < len(retained):
            previous_count = len(retained)
            for case in sorted(self.all_cases - retained):
                if not self.is_correct(case, retained):
                    retained.add(case)
        return retained

    def run_bbnr(self):
        retained = set(self.all_cases)
        coverage_sets = {case: [] for case in retained}
        liabilities = dict.fromkeys(retained, 0)
        for query in self.all_cases:
            is_correct = self.is_correct(query, retained)
            for voter in self.find_neighbours(query, retained):
                has_same_label = self.labels[voter] == self.labels[query]
                if is_correct and has_same_label:
                    coverage_sets[voter].append(query)
                elif not is_correct and not has_same_label:
                    liabilities[voter] += 1
        for case in sorted(retained, key=lambda case: -liabilities[case]):
            if liabilities[case] and all(self.is_correct(query, retained - {case}) for query in coverage_sets[case]):
                retained.remove(case)
        return retained

    def run_icf(self):
        retained = self.run_enn()
        while True:
            radii = {case: self.compute_enemy_distance(case, retained) for case in retained}
            local_sets = {
                case: {other for other in retained if self.distances[case, other] < radii[case] < np.inf}
                for case in retained
            }
            coverage = {case: sum(case in members for members in local_sets.values()) for case in retained}
            removed = {case for case in retained if len(local_sets[case]) > coverage[case]}
            if not removed:
                return retained
            retained -= removed

    def run_drop3(self):
        retained = self.run_enn()
        for case in sorted(
            retained, key=lambda case: (self.compute_enemy_distance(case, retained), case), reverse=True
        ):
            associates = [other for other in self.all_cases if case in self.find_neighbours(other, retained)]
            correct_with = sum(self.is_correct(other, retained) for other in associates)
            correct_without = sum(self.is_correct(other, retained - {case}) for other in associates)
            if correct_without >= correct_with:
                retained.remove(case)
        return retained


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("seed", "k", "weights"), [(0, 1, "uniform"), (1, 3, "uniform"), (2, 4, "distance")])
def test_method_matches_reference_implementation(method, seed, k, weights, monkeypatch):
    monkeypatch.setattr(competence, "MAX_FINAL_STAGE_SIZE", 1000 if seed == 1 else 20)
    points, labels = generate_noisy_points(seed)
    reference = ReferenceEditor(points, labels, k, weights)
    retained = getattr(reference, f"run_{method}")()
    expected = [str(case + 1) for case in sorted(reference.all_cases - retained)]
    assert load_point_engine(points, labels, k, weights).maintain(method).forget == expected


@pytest.mark.slow
def test_enn_matches_a_scikit_learn_vote():
    from sklearn.neighbors import KNeighborsClassifier

    points, labels = generate_noisy_points(3, 2000, class_count=2)
    leave_one_out_votes = KNeighborsClassifier(3).fit(points, labels).predict(None)
    removed_rows = np.flatnonzero(leave_one_out_votes != labels)
    assert load_point_engine(points, labels).maintain("enn").forget == [str(row + 1) for row in removed_rows]


@pytest.mark.parametrize(
    ("method", "k", "expected_ids"),
    [
        # 3 is misclassified, and so is 5, whose nearest are 4 (a), 6 (b) and 3 (b).
        ("enn", 3, [3, 5]),
        # Then 4 has 2 (a), 1 (a) and 6 (b), and is retained.
        ("renn", 3, [3, 5]),
        # Retain 1; 3 is misclassified, then 4, then 6; 2 is nearer to 1 than to 3.
        ("cnn", 1, [2, 5, 7, 8, 9, 10]),
        # 3 misleads 4, and 2 misleads 3; but without 2, case 1 would be nearest to 3, which is removed only later.
        ("bbnr", 1, [3]),
        # After ENN, 10 has the four other b nearer than any a, but 6 is nearer to 4 (a) than to 10: 4 against 3.
        ("icf", 3, [3, 5, 10]),
        # ENN removes 3 and 4. Farthest from an enemy first, 10, 1, 9, 2 and 8 are removed, since their associates keep
        # a neighbour of their class. Without 7, case 6 would be nearest to 5 (a); without 6, so would 7.
        # 5 is the last a.
        ("drop3", 1, [1, 2, 3, 4, 8, 9, 10]),
    ],
)
def test_method_matches_worked_example(method, k, expected_ids):
    assert load_noisy_line_engine(k).maintain(method).forget == list(map(str, expected_ids))


def test_icf_truncates_local_sets_of_a_large_case_base(monkeypatch):
    monkeypatch.setattr(editing, "ICF_MAX_PAIRS", 0)
    monkeypatch.setattr(editing, "ICF_MIN_TRUNCATED_SIZE", 16)
    points = np.random.default_rng(0).random((400, 2)) / 10 + np.repeat([0, 0.9], 200)[:, None]
    plan = load_point_engine(points, "a" * 200 + "b" * 200).maintain("icf")
    assert all(reason.startswith("15 other cases") for reason in plan.reasons.values())
    assert plan.size_after < 100
    assert plan.score_after == 1


def test_engine_after_cnn_solves_every_removed_case():
    points, labels = generate_noisy_points(4, 600)
    engine = load_point_engine(np.exp(points * [1, 9]), labels, 5, "distance", has_unit_range=False)
    original_cases = dict(engine.cases)
    plan = engine.maintain("cnn")
    plan.apply()
    for case_id in plan.forget:
        assert engine.solve(original_cases[case_id].problem).solution == original_cases[case_id].solution


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("points", "labels"), [([1], "a"), ([1, 2], "ab"), ([1, 2, 3], "aaa"), ([1] * 80 + [2] * 80, "ab" * 80)]
)
def test_degenerate_case_base_gets_a_plan(method, points, labels):
    plan = load_point_engine(points, labels, has_unit_range=False).maintain(method).to_json()
    assert plan["size_after"] == len(labels) - len(plan["reasons"])
    assert 0 <= plan["score_after"] <= 1


def test_competence_graph_has_solving_and_misleading_edges():
    graph = load_point_engine([0, 1, 2.1, 10], "aabb", 1, has_unit_range=False).competence()
    edges = {(source, target): kind for source, target, kind in graph.edges(data="kind")}
    assert edges == {("1", "2"): "solves", ("2", "1"): "solves", ("2", "3"): "misleads", ("3", "4"): "solves"}
    assert graph.nodes["2"] == {"coverage": 1, "reachability": 1, "liability": 1, "solved": True}
    assert graph.edges["1", "2"]["similarity"] == pytest.approx(0.9)
