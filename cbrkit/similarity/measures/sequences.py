"""Measures on sequences."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from cbrkit.cases.types.collections import Collection, Series
from cbrkit.core import Examples, Floats, Ints
from cbrkit.similarity.kernels import alignment
from cbrkit.similarity.kernels.item_measure import ItemMeasure

MAX_WINDOW = 2**31
_NUMERIC_EXAMPLE = {"type": {"type": "sequence", "of": "number"}, "samples": ["1;2;3", "1;1;2;3", "9;0", "4"]}


class SequenceMeasure(ItemMeasure):
    supported_type: ClassVar[type[Collection]] = Series
    examples: ClassVar[Examples] = ({}, _NUMERIC_EXAMPLE)


def _normalize_costs(costs: Floats, query_length: int, offsets: Ints) -> Floats:
    max_lengths = np.maximum(np.diff(offsets), query_length)
    return np.where(max_lengths > 0, 1 - np.minimum(costs / np.maximum(max_lengths, 1), 1), 1.0)


class Edit(SequenceMeasure):
    """s = 1 - cost / the longer length. Inserting or deleting an item costs 1, replacing it 1 - their similarity."""

    name: ClassVar[str] = "edit"

    def compute_scores(self, similarities: Floats, columns: Ints, offsets: Ints) -> Floats:
        costs = np.empty(len(offsets) - 1)
        alignment.compute_edit_costs(similarities, columns, offsets, np.empty(len(similarities) + 1), costs)
        return _normalize_costs(costs, len(similarities), offsets)


class Warping(SequenceMeasure):
    """Dynamic time warping: s = 1 - Σ (1 - the items' similarity) on the best path / the longer length."""

    name: ClassVar[str] = "dtw"

    window: int | None = Field(
        None,
        ge=0,
        le=MAX_WINDOW,
        description="The largest offset between aligned positions, beyond the difference in length.",
    )

    def compute_scores(self, similarities: Floats, columns: Ints, offsets: Ints) -> Floats:
        costs = np.empty(len(offsets) - 1)
        window = MAX_WINDOW if self.window is None else self.window
        alignment.compute_dtw_costs(similarities, columns, offsets, window, np.empty(len(similarities) + 1), costs)
        return _normalize_costs(costs, len(similarities), offsets)


class Alignment(SequenceMeasure):
    """Local alignment (Smith-Waterman): s = the best score of any two contiguous subsequences / the query's length.

    A pair of items scores 2·similarity - 1. So a case that contains the query scores 1.
    """

    name: ClassVar[str] = "alignment"

    gap: float = Field(1, ge=0, description="The penalty for skipping an item.")

    def compute_scores(self, similarities: Floats, columns: Ints, offsets: Ints) -> Floats:
        scores = np.empty(len(offsets) - 1)
        alignment.compute_alignment_scores(
            similarities, columns, offsets, float(self.gap), np.empty(len(similarities) + 1), scores
        )
        return scores / len(similarities) if len(similarities) else np.ones(len(scores))
