"""Applies adapters to the neighbours of one query or of many."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial

import numpy as np

from cbrkit.cases import Attribute, Column, Quantity, Query, Table
from cbrkit.core import Floats, blame, quote
from cbrkit.retrieve import Neighbours
from cbrkit.reuse.adapter import BoundAdapter
from cbrkit.reuse.adjustment import Adaptation, Adjustment
from cbrkit.reuse.lazy_sequence import LazySequence
from cbrkit.reuse.solutions import AttributeValues, encode_value, find_changed_values


class AdaptedSolutions(LazySequence[Adaptation]):
    """The neighbours' solutions in columns, after the adapters applied so far. `queries` encodes new values."""

    def __init__(self, queries: Table, neighbours: Neighbours) -> None:
        self.queries = queries
        self.neighbours = neighbours
        self.columns: Mapping[str, Column] = {
            attribute.name: Column(queries, attribute, neighbours.cells(attribute))
            for attribute in queries.schema.solution
        }
        self.score_shifts: dict[str, Floats] = {}
        """By attribute name, a (neighbours, classes) array to add to the class scores."""
        self._limits: list[tuple[str, tuple[float, float]]] = []
        self._adjustment_getters: list[Callable[[int], Sequence[Adjustment]]] = []
        self._query_by_row: dict[int, Query] = {}

    def __len__(self) -> int:
        return len(self.neighbours)

    def compute_item(self, index: int) -> Adaptation:
        solution = _decode_solution(self.columns, index)
        adjustments = [adjustment for getter in self._adjustment_getters for adjustment in getter(index)]
        return Adaptation(solution, adjustments)

    @property
    def is_adapted(self) -> bool:
        return bool(self._adjustment_getters)

    def apply_adapter(self, label: str, adapter: BoundAdapter) -> None:
        """Run `adapt_many` if the adapter has it, and otherwise `adapt` for each neighbour."""
        try:
            compute_adjustments = partial(self._compute_adjustments, label, adapter, self.columns)
            adapt_many = getattr(adapter, "adapt_many", None)
            changes = adapt_many(self.queries, self.neighbours, self.columns) if adapt_many else None
            if changes is None:
                adjustments_by_entry = [compute_adjustments(entry) for entry in range(len(self))]
                self._apply_changes(self._convert_to_changes(adjustments_by_entry))
                self._adjustment_getters.append(adjustments_by_entry.__getitem__)
            else:
                self._apply_changes(changes.items())
                self._adjustment_getters.append(compute_adjustments)
            if hasattr(adapter, "limits"):
                self._limits += adapter.limits().items()
        except Exception as error:
            raise blame(label, error) from error

    def collect_cells(self) -> list[Floats]:
        """Return each solution attribute's cells. Equal unseen values get the same code."""
        return [self._merge_unseen_codes(column) for column in self.columns.values()]

    def clip_to_limits(self, rows: Floats | Sequence[Floats]) -> None:
        """Clip each solution attribute's row in place: to the adapters' limits, and then to its declared range."""
        for attribute, cells in zip(self.queries.schema.solution, rows, strict=True):
            if isinstance(attribute.type, Quantity):
                adapter_limits = [limits for name, limits in self._limits if name == attribute.name]
                for low, high in filter(None, [*adapter_limits, attribute.type.limits()]):
                    np.maximum(cells, low, out=cells)
                    np.minimum(cells, high, out=cells)

    def _apply_changes(self, changes: Iterable[tuple[str, Floats]]) -> None:
        columns = dict(self.columns)  # a copy, because explanations call each adapter with its original input
        for name, change in changes:
            if len(change) != len(self) or not _is_finite_or_blank(change, columns[name].cells):
                raise ValueError(f"it must give a finite {name} for each neighbour")
            if change.ndim == 1:
                columns[name] = Column(self.queries, columns[name].attribute, np.ascontiguousarray(change, float))
            elif name in self.score_shifts:
                self.score_shifts[name] = _add_score_shifts(self.score_shifts[name], change)
            else:
                self.score_shifts[name] = change
        self.columns = columns

    def _compute_adjustments(
        self, label: str, adapter: BoundAdapter, columns: Mapping[str, Column], entry: int
    ) -> list[Adjustment]:
        """Call `adapter.adapt` for one neighbour, and normalise its result."""
        table = self.neighbours.cases.table
        case = table.record(int(self.neighbours.rows[entry]), table.schema.attributes)
        query_row = int(self.neighbours.owners[entry])
        if query_row not in self._query_by_row:
            self._query_by_row[query_row] = Query(self.queries.take(slice(query_row, query_row + 1)))
        result = adapter.adapt(self._query_by_row[query_row], case, _decode_solution(columns, entry))
        if result is None:
            return []
        if isinstance(result, Mapping):
            changed_values = find_changed_values(table.schema, result, _decode_solution(columns, entry))
            return [Adjustment(name, f"{label} says so", value=value) for name, value in changed_values.items()]
        adjustments = list(result) if isinstance(result, Iterable) else [result]
        for adjustment in adjustments:
            if not isinstance(adjustment, Adjustment):
                raise TypeError(f"it gave {quote(adjustment)}; it must give Adjustments")
        return adjustments

    def _convert_to_changes(self, adjustments_by_entry: Sequence[Sequence[Adjustment]]) -> list[tuple[str, Floats]]:
        """Convert each neighbour's adjustments to the arrays that `adapt_many` would return."""
        schema = self.queries.schema
        cells = {name: column.cells.copy() for name, column in self.columns.items()}
        score_shifts: dict[str, Floats] = {}
        for entry, adjustments in enumerate(adjustments_by_entry):
            for adjustment in adjustments:
                attribute = schema.find(adjustment.attribute, schema.solution)
                if adjustment.amount is not None and attribute.numeric:
                    cells[attribute.name][entry] += adjustment.amount
                elif adjustment.scores is not None and not attribute.numeric:
                    if attribute.name not in score_shifts:
                        class_count = len(self.queries.vocabularies[attribute.slot])
                        score_shifts[attribute.name] = np.zeros((len(self), class_count))
                    for value, score in adjustment.scores.items():
                        score_shifts[attribute.name][entry, self._find_class_code(attribute, value)] += score
                elif adjustment.value is not None:
                    cells[attribute.name][entry] = encode_value(self.queries, attribute, adjustment.value)
                else:
                    expected_field = "amount" if attribute.numeric else "scores"
                    raise ValueError(f"an adjustment of {attribute.name} needs `{expected_field}` or `value`")
        return [*cells.items(), *score_shifts.items()]

    def _find_class_code(self, attribute: Attribute, value: object) -> int:
        code = self.queries.vocabularies[attribute.slot].find_code(attribute.type.parse(value))
        if code is None:
            raise ValueError(f"no case has the {attribute.name} {quote(value)}, so it has no score")
        return code

    def _merge_unseen_codes(self, column: Column) -> Floats:
        attribute = column.attribute
        if attribute.numeric or not self.queries.unseen_values or column.cells.min() >= 0:
            return column.cells
        distinct, inverse = column.distinct()
        code_by_key: dict[Hashable, float] = {}
        codes = distinct.cells.tolist()
        for index, code in enumerate(codes):
            if code < 0:
                codes[index] = code_by_key.setdefault(attribute.type.key(self.queries.decode(attribute, code)), code)
        return np.array(codes)[inverse]


def _is_finite_or_blank(change: Floats, original_cells: Floats) -> bool:
    """Return whether an adapter's result is finite, except for cells that were blank and remain so."""
    if np.isfinite(change).all():
        return True
    return change.ndim == 1 and bool((np.isfinite(change) | (np.isnan(change) & np.isnan(original_cells))).all())


def _decode_solution(columns: Mapping[str, Column], entry: int) -> AttributeValues:
    """Return one neighbour's solution. An integer attribute is not rounded until after the vote."""
    solution = {}
    for name, column in columns.items():
        attribute = column.attribute
        cell = float(column.cells[entry])
        is_fractional = attribute.numeric and attribute.type.python_type is int and cell % 1 > 0
        solution[name] = cell if is_fractional else column.table.decode(attribute, cell)
    return solution


def _add_score_shifts(first: Floats, second: Floats) -> Floats:
    """Add two adapters' score shifts, which may have different numbers of classes."""
    narrow, wide = sorted((first, second), key=lambda shifts: shifts.shape[1])
    total = wide.copy()
    total[:, : narrow.shape[1]] += narrow
    return total
