"""The cases that an editing method considers, and predictions and searches on subsets of them."""

from functools import cached_property

import numpy as np

from cbrkit.cases import CaseBase, Notes, Table
from cbrkit.cases.blanks import BLANK_CODE, BLANK_LABEL, encode_blanks, get_solved_mask
from cbrkit.core import Bools, DataError, Floats, Ints, quote
from cbrkit.core.errors import format_list
from cbrkit.cycle import Cycle, solve_batch
from cbrkit.retrieve import Form, Request, Search
from cbrkit.retrieve.case_neighbours import search_case_neighbours


def factorize_rows(cells: Floats) -> Ints:
    """Return an integer code per row. Equal rows have equal codes, and NaN equals NaN."""
    keys = np.ascontiguousarray(np.where(np.isnan(cells), np.inf, cells + 0.0))  # adding 0.0 normalises -0.0
    if keys.shape[1] > 1:
        keys = keys.view(f"V{keys.itemsize * keys.shape[1]}")
    return np.unique(keys.ravel(), return_inverse=True)[1]


class EditingContext:
    """The live cases that have a solution and are valid queries. An index refers to them in sequence number order."""

    def __init__(self, cycle: Cycle, request: Request) -> None:
        self.cycle = cycle
        self.request = request
        self.cases = cases = cycle.cases
        self.label_attributes = [attribute for attribute in cases.schema.solution if not attribute.numeric]
        if not self.label_attributes:
            names = format_list(attribute.name for attribute in cases.schema.solution)
            raise DataError(
                f"this method requires a categorical solution attribute, got only numeric ones: {names}; "
                "use `check` or the `size_cap` policy"
            )
        rows = cases.rows[cases.solved(cases.rows)]
        if request.where and request.where.constant_part:
            rows = rows[request.where.constant_part.select_live_rows(cases)[rows]]
        self.rows: Ints = rows[cycle.search.select_valid_queries(cases.table.take(rows), request, {})[0]]
        if not len(self.rows):
            raise DataError("no case has a solution, so there is nothing to evaluate")
        self.sequence_numbers: Ints = cases.get_sequence_numbers(self.rows)
        self.label_columns = [attribute.slot for attribute in self.label_attributes]
        self.y_true: Floats = self.extract_labels(cases.table.take(self.rows))
        self.labels: Ints = factorize_rows(self.y_true)
        self.all_indices = np.arange(len(self.rows))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def arrival_order(self) -> Ints:
        """All indices in order of arrival: source cases first, then learned cases from the oldest."""
        is_learned = self.sequence_numbers < 0
        return np.concatenate([self.all_indices[~is_learned], self.all_indices[is_learned][::-1]])

    @cached_property
    def leave_one_out_predictions(self) -> Floats:
        """The label that all other cases predict for each case."""
        batch = solve_batch(self.cycle, self.cases.table.take(self.rows), self.request, self.rows)
        return self.extract_labels(batch.table)

    def extract_labels(self, table: Table) -> Floats:
        """Return the categorical solution cells, with BLANK_CODE for a blank and NaN in a row without a solution."""
        return np.where(get_solved_mask(table)[:, None], encode_blanks(table.cells[:, self.label_columns]), np.nan)

    def format_label(self, cells: Floats) -> str:
        """Format one row of encoded labels."""
        return " with ".join(
            BLANK_LABEL if cell == BLANK_CODE else quote(self.cases.table.decode(attribute, cell))
            for attribute, cell in zip(self.label_attributes, cells.tolist(), strict=True)
        )

    def create_subset(self, rows: Ints, ranges: Floats | None) -> CaseBase:
        """Return `rows` as a case base with the given numeric ranges, or with its own if `ranges` is None."""
        subset = self.cases.subset(rows, ranges)
        subset.notes = Notes(subset.notes.revision)  # a stored rejection would leak a solution
        return subset

    def build_cycle_without(self, is_removed: Bools) -> Cycle:
        """Return the cycle on the remaining cases, with their own ranges and refitted plugins."""
        remaining_rows = np.setdiff1d(self.cases.rows, self.rows[is_removed], assume_unique=True)
        return self.cycle.with_cases(self.create_subset(remaining_rows, None))

    def predict_labels(self, cycle: Cycle, indices: Ints, *, leave_out: bool) -> Floats:
        """Return the labels that a subset's `cycle` predicts, or NaN. Set `leave_out` if it contains these cases."""
        left_out = (
            cycle.cases.get_sequence_numbers().searchsorted(self.sequence_numbers[indices]) if leave_out else None
        )
        batch = solve_batch(cycle, self.cases.table.take(self.rows[indices]), self.request, left_out)
        return self.extract_labels(batch.table)

    def compute_accuracy(self, is_removed: Bools) -> float:
        """Return the leave-one-out accuracy on all cases, when only the remaining ones vote."""
        y_pred = self.leave_one_out_predictions.copy()
        if is_removed.any():
            cycle = self.build_cycle_without(is_removed)
            y_pred[is_removed] = self.predict_labels(cycle, self.all_indices[is_removed], leave_out=False)
            y_pred[~is_removed] = self.predict_labels(cycle, self.all_indices[~is_removed], leave_out=True)
        return float((y_pred == self.y_true).all(axis=1).mean())

    def create_search(self, mask: Bools) -> Search:
        """Return a search of the cases in `mask`, with the ranges of all cases."""
        return self.cycle.search.with_cases(self.create_subset(self.rows[mask], self.cases.spans))

    def find_neighbours(
        self, search: Search, indices: Ints, k: int, *, use_min_similarity: bool = True
    ) -> tuple[Ints, Floats]:
        """Return the indices and distances of each case's k nearest, itself included, padded with -1 and infinity."""
        min_similarity = self.request.min_similarity if use_min_similarity else 0.0
        request = Request(k, Form.POOLED, self.request.weights, self.request.where, min_similarity)
        ranking = search_case_neighbours(search, self.cases, self.rows[indices], request, None)
        if not len(search.cases):
            return ranking.rows, ranking.distances
        index_by_row = self.sequence_numbers.searchsorted(search.cases.get_sequence_numbers())
        return np.append(index_by_row, -1)[ranking.rows], ranking.distances

    def compute_nearest_enemy_distances(self, is_retained: Bools) -> Floats:
        """Return each retained case's distance to the nearest retained case with another label."""
        distances = np.full(len(self), np.inf)
        label_codes = np.unique(self.labels[is_retained], return_inverse=True)[1]
        # Two different codes differ in some bit, so two searches per bit cover every pair of labels.
        for bit in range(int(label_codes.max(initial=0)).bit_length()):
            for bit_value in (0, 1):
                is_enemy = np.zeros(len(self), bool)
                is_enemy[is_retained] = (label_codes >> bit & 1) == bit_value
                indices = self.all_indices[is_retained & ~is_enemy]
                _, nearest_distances = self.find_neighbours(
                    self.create_search(is_enemy), indices, 1, use_min_similarity=False
                )
                distances[indices] = np.minimum(distances[indices], nearest_distances[:, 0])
        return distances
