"""Selection of k and the reuser by the config's metric, among a few finalists that run through the whole cycle."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from cbrkit.cycle import Cycle
from cbrkit.cycle.batch import BatchResult
from cbrkit.cycle.calibrator import Calibrator
from cbrkit.learning.evaluation.goals import to_utility
from cbrkit.learning.evaluation.k_selection import choose_k
from cbrkit.learning.evaluation.probabilities import PROBABILITY_METRICS
from cbrkit.learning.evaluation.splits import EvaluationSplit
from cbrkit.learning.tuning.reuse_selection import VOTE_K_VALUES
from cbrkit.reuse import Reuser, Vote

# A rare class is absent from most small neighbourhoods, so the metrics that weigh it need a larger k.
RARE_CLASS_K_VALUES = (*VOTE_K_VALUES, 100, 200, 400)
CALIBRATED_K_VALUES = (1, 5, 20, 70, 200)  # fewer, because each needs its own calibration
RARE_CLASS_METRICS = ("balanced_accuracy", "f1", "auc", "log_loss", "expected_cost")

type Finalist = tuple[Reuser, Sequence[int]]
"""A reuser, and the values of k to try with it."""


def list_k_values(metric: str | None, case_count: int) -> list[int]:
    """Return the values of k to try for `metric`."""
    if metric in PROBABILITY_METRICS:
        return [k for k in CALIBRATED_K_VALUES if k < case_count]
    return [k for k in (RARE_CLASS_K_VALUES if metric in RARE_CLASS_METRICS else VOTE_K_VALUES) if k < case_count]


def iter_alternative_votes(metric: str | None, joint: bool) -> Iterator[Vote]:
    """Yield the votes that may suit `metric` better than the reuser with the least squared error."""
    if metric in ("mae", "mape"):
        yield Vote(weights="triangular", joint=joint, average="median")
    elif metric in RARE_CLASS_METRICS:
        yield Vote(weights="triangular", joint=joint)
        if metric in ("balanced_accuracy", "f1"):
            yield Vote(weights="triangular", joint=joint, balance=True)


def select_finalist(
    splits: Sequence[EvaluationSplit],
    finalists: Sequence[Finalist],
    metric: str | None,
    create_calibrator: Callable[[], Calibrator[Cycle, BatchResult]],
) -> tuple[int, Reuser]:
    """Return the k and the reuser with the best score on `splits`; the earlier finalist if several tie."""
    results = []
    for reuser, k_values in finalists:
        reuser_splits = (
            replace(
                split,
                cycle=Cycle(
                    replace(split.cycle.phases, reuser=reuser, calibrator=create_calibrator()), split.cycle.search
                ),
            )
            for split in splits
        )
        choice = choose_k(reuser_splits, k_values, {}, "", metric)
        results.append((to_utility(choice.metric, choice.scores[choice.k]), choice.k, reuser))
    return max(results, key=lambda result: result[0])[1:]
