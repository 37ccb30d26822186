"""The base class of the measures that compare two collections item by item."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import ClassVar

import numpy as np
from pydantic import Field

from cbrkit.cases import Attribute, AttributeType, CaseBase
from cbrkit.cases.types.collections import Collection
from cbrkit.core import Floats, Ints, Objects
from cbrkit.similarity.comparers import Comparer, Pairwise
from cbrkit.similarity.kernels.cache import StoredValues, get_or_create_cached
from cbrkit.similarity.kernels.item_table import BoundItemMeasure, EncodedItems, ItemTable, resolve_measure
from cbrkit.similarity.measure import ColumnMeasure, Measure

type ScoreFunction = Callable[[Floats, Ints, Ints], Floats]
"""The signature of `ItemMeasure.compute_scores`."""


class ItemMeasure(ColumnMeasure):
    """A measure built from the similarities of the query's items to the case's. Override `compute_scores`."""

    supported_type: ClassVar[type[Collection]] = Collection

    measure: Measure | None = Field(None, description="How two items compare; by default, as their type does.")

    def compute_scores(self, similarities: Floats, columns: Ints, offsets: Ints) -> Floats:
        """Return the similarity of each case i, whose items are `similarities[:, columns[offsets[i]:offsets[i+1]]]`."""
        raise NotImplementedError

    def create_comparer(self, item_measure: BoundItemMeasure) -> Pairwise:
        """Return a comparer without a table, which the index calls only for the remaining candidates."""
        return Pairwise(
            partial(_score_pair, item_measure, self.compute_scores),
            partial(_score_pairs, item_measure, self.compute_scores),
        )

    def check(self, type: AttributeType) -> None:
        if not isinstance(type, self.supported_type):
            raise ValueError(f"{self.label} needs the type {getattr(self.supported_type, 'name', 'set or sequence')}")
        resolve_measure(self.measure, type.of)

    def bind(self, attribute: Attribute, cases: CaseBase) -> Comparer:
        item_measure = self.bind_item_measure(attribute, cases)
        return self.get_cached_comparer(attribute, cases, item_measure, lambda: self.create_comparer(item_measure))

    def bind_item_measure(self, attribute: Attribute, cases: CaseBase) -> BoundItemMeasure:
        assert isinstance(attribute.type, Collection)
        item_type = attribute.type.of.comparison_type
        items = get_or_create_cached(attribute, cases, ItemTable, lambda: ItemTable(item_type, iter))
        # The entry refers to `self`, so that its id is not reused.
        _, measure = get_or_create_cached(
            attribute, cases, id(self), lambda: (self, resolve_measure(self.measure, item_type))
        )
        return BoundItemMeasure.get_or_create(measure, items, attribute, cases)

    def get_cached_comparer(
        self, attribute: Attribute, cases: CaseBase, key: Hashable, create: Callable[[], Comparer]
    ) -> Comparer:
        """Return the previous comparer if `key` is unchanged, so that the index can reuse its lookup tables."""
        cache = get_or_create_cached(attribute, cases, (id(self), Comparer), dict[Hashable, Comparer])
        comparer = cache.get(key) or create()
        cache.clear()
        cache[key] = comparer
        return comparer


def compute_score_table(
    item_measure: BoundItemMeasure, compute_scores: ScoreFunction, queries: Objects, stored_values: StoredValues
) -> Floats:
    """Return a (queries, stored values) array of scores."""
    case_items = item_measure.items.encode_stored_values(stored_values)
    return np.array([_score_cases(item_measure, compute_scores, query, case_items) for query in queries])


def _score_cases(
    item_measure: BoundItemMeasure, compute_scores: ScoreFunction, query: object, case_items: EncodedItems
) -> Floats:
    scores = [compute_scores(*block) for block in item_measure.iter_blocks(query, case_items)]
    return np.concatenate([np.empty(0), *scores])


def _score_pair(item_measure: BoundItemMeasure, compute_scores: ScoreFunction, query: object, case: object) -> float:
    return float(_score_cases(item_measure, compute_scores, query, item_measure.items.encode_cases([case]))[0])


def _score_pairs(
    item_measure: BoundItemMeasure, compute_scores: ScoreFunction, queries: Objects, cases: Objects
) -> Floats:
    scores = np.empty(len(cases))
    for run in _find_identical_runs(queries):
        case_items = item_measure.items.encode_cases(cases[run])
        scores[run] = _score_cases(item_measure, compute_scores, queries[run.start], case_items)
    return scores


def _find_identical_runs(values: Objects) -> list[slice]:
    """Return the maximal slices whose elements are the same object."""
    ids = np.fromiter(map(id, values), np.int64, len(values))
    starts = np.flatnonzero(np.diff(ids, prepend=0)).tolist()
    return list(map(slice, starts, [*starts[1:], len(ids)], strict=False))
