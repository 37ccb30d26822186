"""Summarises the voters that tie for rank k, and selects those that represent them in a list of k."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cbrkit.cases import Attribute, Table
from cbrkit.cases.blanks import encode_blanks
from cbrkit.core import Floats, Ints
from cbrkit.explain.text import format_label, format_value
from cbrkit.retrieve import Neighbours
from cbrkit.reuse.solutions import encode_combinations

MAX_LISTED_GROUPS = 4


@dataclass(frozen=True)
class Tie:
    """Equally similar voters, of which only some fit in the list of k. `str` gives a one-line summary.

    Example:
        >>> config = {"problem": {"area": "number"}, "solution": {"band": "category"}}
        >>> tied_engine = cbrkit.load(config, cases={"area": [50] * 8, "band": ["high"] * 2 + ["low"] * 6})
        >>> print(tied_engine.solve({"area": 50}).explain().tie)
        8 equally similar cases: 6 low, 2 high
    """

    count: int
    """The number of tied cases."""
    similarity: float
    groups: Sequence[tuple[dict[str, Any], int]]
    """The most frequent categorical solutions, as JSON values by attribute name, each with its number of cases."""
    summary: str
    """The groups as text or, if the solution is numeric, the range of each attribute."""
    start: int
    """The index of the first tied case in the matches."""
    representatives: Sequence[int]
    """The indices of the tied cases to list. Every prefix is a proportional sample of the tie."""

    @property
    def listed_entries(self) -> list[int]:
        """The indices of the k matches to list, nearest first."""
        return [*range(self.start), *sorted(self.representatives)]

    def __str__(self) -> str:
        return f"{self.count:,} equally similar cases: {self.summary}"

    def to_json(self) -> dict[str, Any]:
        """Return the count, the similarity, the groups and the text as JSON values."""
        groups = [{"solution": solution, "count": count} for solution, count in self.groups]
        return {"count": self.count, "similarity": self.similarity, "groups": groups, "text": str(self)}


def find_tie(neighbours: Neighbours, support: Floats | None, k: int) -> Tie | None:
    """Return the tie among one query's voters, or None if there are at most `k` of them."""
    if len(neighbours.rows) <= k:
        return None
    start = min(int((neighbours.shares < 1).argmax()), k - 1)
    table = neighbours.cases.table
    rows = neighbours.rows[start:]
    weights = neighbours.shares[start:] if support is None else np.abs(support[start:])
    label_attributes = [attribute for attribute in table.schema.solution if not attribute.numeric]
    groups = []
    if label_attributes:
        columns = [table.cells[rows, attribute.slot] for attribute in label_attributes]
        labels = _number_by_first_occurrence(columns[0] if len(columns) == 1 else encode_combinations(columns))
        counts = np.bincount(labels)
        for label in np.argsort(-counts, kind="stable")[:MAX_LISTED_GROUPS].tolist():
            first_row = rows.item((labels == label).argmax())
            groups.append((_serialize_labels(table, first_row, label_attributes), counts.item(label)))
        summary = _format_groups(groups, len(rows))
    else:
        summary = ", ".join(_format_range(table, attribute, rows) for attribute in table.schema.solution)
        labels = _assign_quantile_bins(table.cells[rows, table.schema.solution[0].slot], k - start)
    representatives = [start + index for index in _select_representatives(labels, weights, k - start)]
    return Tie(len(rows), 1 - neighbours.distances.item(start), groups, summary, start, representatives)


def _number_by_first_occurrence(codes: Floats | Ints) -> Ints:
    """Codes depend on the order in which cases arrived, so they must not decide between equal groups."""
    _, first_indices, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return first_indices.argsort().argsort()[inverse]


def _select_representatives(labels: Ints, weights: Floats, count: int) -> list[int]:
    """Apportion `count` entries among the labels by weight (Sainte-Laguë). Each label's heaviest entries come first."""
    totals = np.bincount(labels, weights)
    order = np.lexsort((-weights, labels))
    sizes = np.bincount(labels)
    stops = sizes.cumsum()
    heap = []
    for label in np.lexsort((-sizes, -totals))[:count].tolist():
        if size := sizes.item(label):
            members = order[stops.item(label) - size : stops.item(label)][:count].tolist()
            total = totals.item(label)
            heap += [(-round(total / (2 * rank + 1), 12), rank, entry) for rank, entry in enumerate(members)]
    return [entry for *_, entry in heapq.nsmallest(count, heap)]


def _assign_quantile_bins(numbers: Floats, bin_count: int) -> Ints:
    """Equal numbers share a bin."""
    numbers = encode_blanks(numbers)
    return np.sort(numbers).searchsorted(numbers) * bin_count // len(numbers)


def _serialize_labels(table: Table, row: int, attributes: Sequence[Attribute]) -> dict[str, Any]:
    values = table.record(row, attributes)
    return {
        attribute.name: None if (value := values[attribute.name]) is None else attribute.type.plain(value)
        for attribute in attributes
    }


def _format_groups(groups: Sequence[tuple[dict[str, Any], int]], total_count: int) -> str:
    parts = [f"{count:,} {' with '.join(map(format_label, solution.values()))}" for solution, count in groups]
    if other_count := total_count - sum(count for _, count in groups):
        parts.append(f"{other_count:,} with other solutions")
    return ", ".join(parts)


def _format_range(table: Table, attribute: Attribute, rows: Ints) -> str:
    cells = table.cells[rows, attribute.slot]
    low, high = (
        format_value(attribute, table.decode(attribute, float(bound.reduce(cells)))) for bound in (np.fmin, np.fmax)
    )
    return f"{attribute.name} {low}" if low == high else f"{attribute.name} from {low} to {high}"
