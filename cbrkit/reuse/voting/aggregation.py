"""Aggregates weighted votes for one query or many: the mode of each class, and the mean or median of each number."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from cbrkit.cases import Attribute, Table
from cbrkit.cases.blanks import BLANK_CODE, encode_blanks
from cbrkit.core import Floats, reach
from cbrkit.retrieve import Neighbours
from cbrkit.reuse.confidence import SparseMatrix
from cbrkit.reuse.reuser import Proposal
from cbrkit.reuse.solutions import encode_combinations
from cbrkit.reuse.voting import kernels

NO_SCORE_OFFSETS = np.empty(0)
MAX_DENSE_LABELS = 4096  # above this, renumbering the neighbours' labels is faster than zeroing a total for each


class ClassScores(NamedTuple):
    codes: Floats
    scores: Floats
    """Shape (queries, codes)."""


class VoteAggregation:
    """The vote of some queries' neighbours.

    `columns` has the neighbours' cells for each solution attribute, and `table` decodes them. The results, `cells` and
    `spreads`, have shape (solution attributes, queries). `is_tied` refers to the first query. A NaN cell is a blank,
    which competes like any other value.
    """

    def __init__(self, table: Table, neighbours: Neighbours, columns: Sequence[Floats], support: Floats) -> None:
        self.table = table
        self.neighbours = neighbours
        self.columns = columns
        self.support = support
        self.cells = np.empty((len(columns), len(neighbours.starts) - 1))
        self.spreads = np.empty(self.cells.shape)
        self.is_tied = False
        self._class_scores: dict[int, ClassScores] = {}

    def aggregate_attributes(
        self, score_shifts: Mapping[str, Floats], *, joint: bool = True, use_median: bool = False
    ) -> Self:
        """Compute each attribute's result. `score_shifts` has, by name, a (neighbours, classes) array to add."""
        solution = self.table.schema.solution
        categorical_indices = [index for index, attribute in enumerate(solution) if not attribute.numeric]
        is_joint = joint and len(solution) > 1
        offsets = {
            index: self._compute_class_scores(index, score_shifts[solution[index].name], voted_classes_only=is_joint)
            for index in categorical_indices
            if solution[index].name in score_shifts
        }
        support = self.support
        if is_joint and categorical_indices:
            total_offsets = np.asarray(sum(offsets.values())) if offsets else NO_SCORE_OFFSETS
            support = self._select_mode(categorical_indices, total_offsets)
        else:
            for index in categorical_indices:
                if index in offsets:
                    self._select_best_class(index)
                else:
                    self._select_mode([index], NO_SCORE_OFFSETS)
        starts = self.neighbours.starts
        for index, attribute in enumerate(solution):
            if attribute.numeric:
                values = self.columns[index]
                kernels.compute_weighted_mean(starts, values, support, self.cells[index], self.spreads[index])
                if use_median:
                    is_blank = np.isnan(self.cells[index])
                    value_support = support * ~np.isnan(values)
                    kernels.compute_weighted_median(starts, np.nan_to_num(values), value_support, self.cells[index])
                    self.cells[index, is_blank] = np.nan
        if len(solution) > 1 and (is_empty := np.isnan(self.cells).all(axis=0)).any():
            # The blank won for every attribute, although each voter has some value.
            fallback = VoteAggregation(self.table, self.neighbours, self.columns, self.support)
            fallback.select_complete_solution()
            self.cells[:, is_empty] = fallback.cells[:, is_empty]
        return self

    def select_complete_solution(self) -> None:
        """Select the complete solution with the most support, without averaging its numbers."""
        self._select_mode(range(len(self.columns)), NO_SCORE_OFFSETS)
        for index, attribute in enumerate(self.table.schema.solution):
            if attribute.numeric:
                unused_means = np.empty(self.cells.shape[1])
                kernels.compute_weighted_mean(
                    self.neighbours.starts, self.columns[index], self.support, unused_means, self.spreads[index]
                )

    def build_proposal(self) -> Proposal:
        """Return the first query's result."""
        solution = {}
        votes = {}
        spread = {}
        for index, attribute in enumerate(self.table.schema.solution):
            solution[attribute.name] = self.table.decode(attribute, self.cells.item(index, 0))
            if attribute.numeric:
                if not math.isnan(deviation := self.spreads.item(index, 0)):
                    spread[attribute.name] = deviation
            elif index in self._class_scores:
                codes, scores = self._class_scores[index]
                votes[attribute.name] = compute_vote_shares(self.table, attribute, codes, scores[0] / scores[0].sum())
            else:
                votes[attribute.name] = compute_vote_shares(self.table, attribute, self.columns[index], self.support)
        return Proposal(solution, None, self.support, votes, spread, self.is_tied)

    def compute_class_shares(self, index: int) -> tuple[Floats, SparseMatrix]:
        """Return the codes of one attribute's classes, and the votes as a (queries, codes) matrix."""
        if index in self._class_scores:
            codes, scores = self._class_scores[index]
            rows, columns = np.nonzero(scores)
            return codes, SparseMatrix(rows, columns, scores[rows, columns] / scores.sum(axis=1)[rows])
        has_vote = self.support > 0
        codes, columns = np.unique(self.columns[index][has_vote], return_inverse=True)
        keys, inverse = np.unique(self.neighbours.owners[has_vote] * len(codes) + columns, return_inverse=True)
        return codes, SparseMatrix(*np.divmod(keys, max(len(codes), 1)), np.bincount(inverse, self.support[has_vote]))

    def _select_mode(self, indices: Sequence[int], score_offsets: Floats) -> Floats:
        """Select the best combination of the attributes at `indices`, and return the weights of its neighbours."""
        starts = self.neighbours.starts
        labels = self.columns[indices[0]]
        slot = self.table.schema.solution[indices[0]].slot
        label_count = len(self.table.vocabularies[slot].values)  # 0 for a number
        is_dense = len(indices) == 1 and 0 < label_count <= MAX_DENSE_LABELS
        may_have_other_codes = self.table.unseen_values or len(self.columns) > 1  # negative, or NaN for a blank
        if not is_dense or (may_have_other_codes and not labels.min() >= 0):
            labels = encode_combinations([self.columns[index] for index in indices])
            label_count = len(labels)
        results = np.empty((2, len(starts) - 1), np.int64)
        winner_support = np.empty(len(labels))
        kernels.compute_weighted_mode(
            starts, labels, self.support, score_offsets, np.zeros(label_count), results, winner_support
        )
        for index in indices:
            self.cells[index] = self.columns[index].take(results[0])
        self.is_tied = self.is_tied or bool(results[1, 0])
        return winner_support

    def _compute_class_scores(self, index: int, shifts: Floats, *, voted_classes_only: bool) -> Floats:
        """Store the score of every class, and return for each neighbour the total shift of its class."""
        neighbours = self.neighbours
        cells = encode_blanks(self.columns[index])
        known_count = max(shifts.shape[1], int(cells.max()) + 1)
        unseen_codes = np.unique(cells[cells < 0])[::-1]
        codes = np.append(np.arange(known_count), unseen_codes)
        class_indices = np.where(cells < 0, known_count + np.searchsorted(-unseen_codes, -cells), cells)
        flat_indices = class_indices.astype(np.intp) + neighbours.owners * len(codes)
        scores = np.zeros((len(neighbours.starts) - 1, len(codes)))
        kernels.accumulate_weighted_sums(neighbours.starts, np.ascontiguousarray(shifts, float), self.support, scores)
        score_offsets: Floats = scores.take(flat_indices)
        votes = np.bincount(flat_indices, self.support, scores.size).reshape(scores.shape)
        scores = np.maximum(scores + votes, 0)
        if voted_classes_only:
            scores *= votes > 0
        codes = np.where(codes == BLANK_CODE, np.nan, codes)
        self._class_scores[index] = ClassScores(codes, np.where(scores.any(axis=1, keepdims=True), scores, votes))
        return score_offsets

    def _select_best_class(self, index: int) -> None:
        """Select the class with the highest score, even if no neighbour has it. The nearest neighbour breaks a tie."""
        codes, scores = self._class_scores[index]
        starts = self.neighbours.starts
        is_best = reach(scores) >= scores.max(axis=1, keepdims=True)
        self.cells[index] = codes[is_best.argmax(axis=1)]
        for query in np.flatnonzero(is_best.sum(axis=1) > 1).tolist():
            entries = slice(starts[query], starts[query + 1])
            labels = self.columns[index][entries][self.support[entries] > 0]
            best_labels = labels[np.isin(encode_blanks(labels), encode_blanks(codes[is_best[query]]))]
            if len(best_labels):
                self.cells[index, query] = best_labels[0]
            self.is_tied = self.is_tied or query == 0


def compute_vote_shares(table: Table, attribute: Attribute, cells: Floats, support: Floats) -> dict[Hashable, float]:
    """Return each value's total support, the largest first. An unhashable value is converted to text."""
    totals: dict[float, float] = {}
    for cell, weight in zip(cells.tolist(), support.tolist(), strict=True):
        if weight:
            key = cell if cell == cell else math.nan  # a dict finds NaN by identity
            totals[key] = totals.get(key, 0.0) + weight
    shares = {}
    for cell, share in sorted(totals.items(), key=lambda item: -round(item[1], 12)):
        value = table.decode(attribute, cell)
        shares[value if value.__hash__ else str(attribute.type.plain(value))] = share
    return shares
