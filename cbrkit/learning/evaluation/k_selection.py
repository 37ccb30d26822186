"""Selection of k: the score of every k from one retrieval."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from cbrkit.cases import Table
from cbrkit.core import Ints
from cbrkit.cycle import Cycle
from cbrkit.learning.evaluation.cycle_wrapper import CycleWrapper
from cbrkit.learning.evaluation.goals import to_utility
from cbrkit.learning.evaluation.scoring import Predictions, with_unseen_values
from cbrkit.learning.evaluation.splits import EvaluationSplit
from cbrkit.retrieve import Candidates, Request
from cbrkit.retrieve.retriever import NearestCases


@dataclass(frozen=True)
class ChoiceOfK:
    """The result of `Engine.choose_k`.

    Example:
        >>> choice = engine.choose_k([1, 5])
        >>> choice.k, choice.metric
        (1, 'accuracy')
    """

    scores: dict[int, float]
    """k -> the value of `metric`. The best score has a small optimistic selection bias."""
    metric: str
    method: str

    @property
    def k(self) -> int:
        """The k with the best score; the smallest one if several tie."""
        return max(sorted(self.scores), key=lambda k: to_utility(self.metric, self.scores[k]))

    def to_json(self) -> dict[str, Any]:
        """Return the best k and all scores as JSON values."""
        scores = [{"k": k, "score": score} for k, score in self.scores.items()]
        return {"k": self.k, "metric": self.metric, "method": self.method, "scores": scores}


class CachingCycle(CycleWrapper):
    """Reuses its first retrieval for later calls, which must have the same queries and no larger k."""

    def __init__(self, source: Cycle) -> None:
        super().__init__(source)
        self._chunks: list[Candidates] = []

    def retrieve(self, queries: Table, request: Request, left_out: Ints | None = None) -> Iterator[Candidates]:
        # With another retriever, the result for a smaller k need not be a prefix.
        if not self._chunks or type(self.phases.retriever) is not NearestCases:
            self._chunks = list(super().retrieve(queries, request, left_out))
        return (narrow_candidates(chunk, request) for chunk in self._chunks)


def narrow_candidates(candidates: Candidates, request: Request) -> Candidates:
    """Return the same candidates for a request whose k is no larger."""
    scored_points = candidates.starts, candidates.points, candidates.distances
    return Candidates(
        candidates.cases, request, candidates.positions, scored_points, candidates.duplicate_groups, candidates.left_out
    )


def choose_k(
    splits: Iterable[EvaluationSplit],
    k_values: Sequence[int],
    overrides: Mapping[str, object],
    method: str,
    metric: str | None = None,
) -> ChoiceOfK:
    """Score each of `k_values` on `splits`, with `overrides` applied to the config's request."""
    unseen_values: list[object] = []
    predictions_by_k: dict[int, list[Predictions]] = {k: [] for k in sorted(k_values, reverse=True)}
    for split in splits:
        caching_split = replace(split, cycle=CachingCycle(split.cycle))
        for k, predictions in predictions_by_k.items():
            predictions.append(
                Predictions.from_split(caching_split, split.request(**overrides, k=k), unseen_values, metric)
            )
    table = with_unseen_values(split.queries, unseen_values)
    evaluations = {
        k: Predictions.from_parts(predictions_by_k[k]).compute_evaluation(method, table, str, (), metric)
        for k in sorted(predictions_by_k)
    }
    scores = {k: evaluation.score for k, evaluation in evaluations.items()}
    return ChoiceOfK(scores, evaluations[k_values[0]].metric, method)
