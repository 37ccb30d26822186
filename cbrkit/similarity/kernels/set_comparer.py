"""The comparer of the set measures, which the index scores from the items of two sets."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from cbrkit.cases.set_items import ItemVocabulary
from cbrkit.core import Floats, Ints, Objects
from cbrkit.similarity.comparers import Pairwise
from cbrkit.similarity.kernels.set_similarity import score_intersections


class SetScoringRule(NamedTuple):
    """How item similarities combine into the similarity of two sets; see `set_similarity`."""

    method: int
    query_weight: float
    case_weight: float


@dataclass(frozen=True, eq=False, kw_only=True)
class SetComparer(Pairwise):
    """A `Pairwise` on sets that kernels can score from their items."""

    item_vocabulary: ItemVocabulary
    rule: SetScoringRule
    compute_item_matrix: Callable[[Sequence[object], Sequence[object]], Floats] | None = None
    """Computes the (query items, stored items) similarity matrix. None means that items compare by equality."""


def create_intersection_comparer(item_vocabulary: ItemVocabulary, rule: SetScoringRule) -> SetComparer:
    """Return the comparer for sets whose items compare by equality."""

    def get_item_keys(value: Any) -> frozenset[Hashable]:
        items = item_vocabulary.split(value) if item_vocabulary.split else value
        return frozenset(map(item_vocabulary.key, items) if item_vocabulary.key else items)

    def score_pairs(queries: Objects | Sequence[object], cases: Objects | Sequence[object]) -> Floats:
        values_by_id = {id(value): value for value in chain(queries, cases)}
        keys_by_id = {value_id: get_item_keys(value) for value_id, value in values_by_id.items()}
        query_sets = [keys_by_id[id(value)] for value in queries]
        case_sets = [keys_by_id[id(value)] for value in cases]
        intersections = list(map(frozenset.__and__, query_sets, case_sets, strict=False))
        scores = np.empty(len(query_sets))
        score_intersections(
            tuple(rule), _count_items(query_sets), _count_items(case_sets), _count_items(intersections), scores
        )
        return scores

    def score_pair(query: object, case: object) -> float:
        return float(score_pairs([query], [case])[0])

    return SetComparer(score_pair, score_pairs, item_vocabulary=item_vocabulary, rule=rule)


def _count_items(sets: Sequence[frozenset[Hashable]]) -> Ints:
    return np.fromiter(map(len, sets), np.int64)
