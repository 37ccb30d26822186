"""Suggests `costs` for a solution with a rare class, which a plain vote seldom answers."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from cbrkit.cases.types.base import to_text
from cbrkit.core import fold

MIN_IMBALANCE_RATIO = 5
MIN_RARE_COUNT = 5
MAX_CLASS_COUNT = 5  # among many classes, some are always rare


class CostSuggestion(NamedTuple):
    reason: str
    costs: dict[str, dict[str, int]]
    """By true class and answer. Each cost is the ratio of the class sizes, so that both errors count equally."""


def suggest_costs(value_counts: Sequence[tuple[object, int]]) -> CostSuggestion | None:
    """Return costs for answering the most common class in place of a rare one, or None if no class is rare.

    >>> suggest_costs([("good", 95), ("bad", 5)]).costs
    {'bad': {'good': 19}}
    """
    spellings: dict[str, str] = {}
    counts = Counter[str]()
    for value, count in value_counts:
        label = to_text(value)
        counts[spellings.setdefault(fold(label), label)] += count
    if not 2 <= len(counts) <= MAX_CLASS_COUNT:
        return None
    (common_label, common_count), *other_classes = counts.most_common()
    rare_counts = {
        label: count for label, count in other_classes if MIN_RARE_COUNT <= count <= common_count / MIN_IMBALANCE_RATIO
    }
    if not rare_counts:
        return None
    shares = ", ".join(f"{label} ({100 * count / counts.total():.2g}%)" for label, count in rare_counts.items())
    costs = {label: {common_label: round(common_count / count)} for label, count in rare_counts.items()}
    return CostSuggestion(f"A plain vote seldom answers a rare class: {shares}", costs)
