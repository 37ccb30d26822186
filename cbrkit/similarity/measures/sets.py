"""Measures on sets. A sequence is taken as its items, without their order."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from cbrkit.cases import Attribute, AttributeType, CaseBase
from cbrkit.cases.set_items import ItemVocabulary
from cbrkit.cases.types.collections import Collection, Set
from cbrkit.core import Examples, Floats, Ints
from cbrkit.similarity.comparers import Comparer, Equality, Pairwise
from cbrkit.similarity.kernels import set_similarity
from cbrkit.similarity.kernels.cache import IncrementalArray
from cbrkit.similarity.kernels.item_measure import ItemMeasure, compute_score_table
from cbrkit.similarity.kernels.item_table import BoundItemMeasure
from cbrkit.similarity.kernels.set_comparer import SetComparer, SetScoringRule, create_intersection_comparer
from cbrkit.similarity.measure import Measure

MAX_LOOKUP_ITEMS = 2**14  # with more distinct items, query items rarely recur and caching their rows does not pay


class Jaccard(Measure):
    """s = |Q ∩ C| / |Q ∪ C|. Two empty sets score 1."""

    name: ClassVar[str] = "jaccard"

    @property
    def rule(self) -> SetScoringRule:
        return SetScoringRule(set_similarity.TVERSKY, 1.0, 1.0)

    def check(self, type: AttributeType) -> None:
        if not isinstance(type, Collection):
            raise ValueError(f"{self.label} needs the type set or sequence")

    def bind(self, attribute: Attribute, cases: CaseBase) -> Comparer:
        assert isinstance(attribute.type, Collection)
        item_vocabulary = cases.table.vocabularies[attribute.slot].item_vocabulary
        if not (isinstance(attribute.type, Set) and item_vocabulary):
            get_key = attribute.type.of.comparison_type.key
            item_vocabulary = ItemVocabulary(None, lambda items: frozenset(map(get_key, items)))
        return create_intersection_comparer(item_vocabulary, self.rule)


class Coverage(Jaccard):
    """s = |Q ∩ C| / |Q|: the fraction of the query's items that the case has. An empty query scores 1."""

    name: ClassVar[str] = "coverage"

    @property
    def rule(self) -> SetScoringRule:
        return SetScoringRule(set_similarity.TVERSKY, 1.0, 0.0)


class Tversky(Jaccard):
    """s = |Q ∩ C| / (|Q ∩ C| + lacking·|Q - C| + extra·|C - Q|). The defaults give Dice's coefficient."""

    name: ClassVar[str] = "tversky"

    lacking: float = Field(0.5, ge=0, le=1e9, description="The weight of an item that only the query has.")
    extra: float = Field(0.5, ge=0, le=1e9, description="The weight of an item that only the case has.")

    @property
    def rule(self) -> SetScoringRule:
        return SetScoringRule(set_similarity.TVERSKY, float(self.lacking), float(self.extra))


class Matching(ItemMeasure):
    """Each item is matched with a partner in the other set, under any measure."""

    name: ClassVar[str] = "matching"
    examples: ClassVar[Examples] = (
        {},
        {"method": "one_to_one", "over": "both", "measure": "levenshtein", "type": "set"},
        {"method": "best_pair", "type": {"type": "set", "of": "number"}, "samples": ["1;2", "2;5;9", "7", "1;9"]},
    )

    method: Literal["best_partner", "one_to_one", "best_pair", "worst_pair"] = Field(
        "best_partner",
        description="`best_partner`: the mean of each item's best similarity. `one_to_one`: the same, but no partner "
        "is used twice. `best_pair`, `worst_pair`: the highest or lowest similarity of any pair.",
    )
    over: Literal["query", "case", "both"] = Field(
        "query",
        description="Whose items need set_similarity. `both` is the mean of the two for `best_partner`, "
        "and the larger side for `one_to_one`.",
    )

    @property
    def rule(self) -> SetScoringRule:
        method = getattr(set_similarity, self.method.upper())
        over = "both" if method >= set_similarity.BEST_PAIR else self.over
        return SetScoringRule(method, float(over != "case"), float(over != "query"))

    def compute_scores(self, similarities: Floats, columns: Ints, offsets: Ints, threshold: float = 0.0) -> Floats:
        """Return each case's similarity. A result below `threshold` may be only an upper bound."""
        row_offsets = np.arange(len(similarities)) * similarities.shape[1]
        max_set_size = max(len(row_offsets), np.diff(offsets).max(initial=0))
        scratch = np.empty((set_similarity.SCRATCH_ROW_COUNT, max_set_size + 1))
        scores = np.empty(len(offsets) - 1)
        set_similarity.score_cases_with_table(
            tuple(self.rule), similarities.ravel(), row_offsets, columns, offsets, scratch, threshold, scores
        )
        return scores

    def bind(self, attribute: Attribute, cases: CaseBase) -> Comparer:
        item_measure = self.bind_item_measure(attribute, cases)
        vocabulary = cases.table.vocabularies[attribute.slot]
        item_vocabulary = vocabulary.item_vocabulary
        assert item_vocabulary is not None
        item_vocabulary.get_stored_items(vocabulary.values)
        get_comparer = partial(self.get_cached_comparer, attribute, cases)
        is_equality = isinstance(item_measure.comparer, Equality) and isinstance(attribute.type, Set)
        if is_equality and self.method != "worst_pair":
            return get_comparer(None, lambda: create_intersection_comparer(item_vocabulary, self.rule))
        if len(item_vocabulary.items) > MAX_LOOKUP_ITEMS:
            return get_comparer(item_measure, lambda: self._create_set_table_comparer(item_measure))
        return get_comparer(
            (item_measure, item_vocabulary), lambda: self._create_item_table_comparer(item_measure, item_vocabulary)
        )

    def _create_set_table_comparer(self, item_measure: BoundItemMeasure) -> Pairwise:
        comparer = self.create_comparer(item_measure)
        if self.method == "one_to_one":
            compute_upper_bounds = partial(self.compute_scores, threshold=np.inf)
            return replace(comparer, ceiling=partial(compute_score_table, item_measure, compute_upper_bounds))
        return replace(comparer, table=partial(compute_score_table, item_measure, self.compute_scores))

    def _create_item_table_comparer(
        self, item_measure: BoundItemMeasure, item_vocabulary: ItemVocabulary
    ) -> SetComparer:
        comparer = self.create_comparer(item_measure)
        stored_cells = IncrementalArray(item_measure.items.encode_items)

        def compute_item_matrix(query_items: Sequence[object], stored_items: Sequence[object]) -> Floats:
            cells = stored_cells(stored_items)  # before the query, so that equal items get equal codes
            return item_measure.compute_matrix(item_measure.items.encode_query(query_items), cells)

        return SetComparer(
            comparer.similarity,
            comparer.pairs,
            item_vocabulary=item_vocabulary,
            rule=self.rule,
            compute_item_matrix=compute_item_matrix,
        )
