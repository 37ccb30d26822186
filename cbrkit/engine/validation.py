"""Validates new values before they are stored, because one that a measure rejects would fail every later query."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cbrkit.cases import Attribute, AttributeType, CaseBase, Table
from cbrkit.cases.types.verbatim import is_same_value
from cbrkit.core import DataError, Error, quote
from cbrkit.cycle import Cycle
from cbrkit.reuse import Reuser
from cbrkit.revise import Reviser
from cbrkit.similarity import Comparer, Criterion, Equality, GapMeasure


class CaseValidator:
    """The checks that a case's values must pass. One validator serves every revision of the cases."""

    def __init__(self, cycles: Sequence[Cycle]) -> None:
        """`cycles` has the cycle of each profile."""
        self._measure_checks: dict[tuple[int, int], _MeasureCheck] = {}
        for cycle in cycles:
            metric = cycle.search.metric
            for slot, criterion in enumerate(metric.similarity.criteria):
                if isinstance(criterion.measure, GapMeasure):
                    continue  # its scales accept any number, and the index samples its shape over all gaps
                comparer = None if criterion.measure.fitted else metric.comparer(slot)
                if not isinstance(comparer, Equality):
                    self._measure_checks[slot, id(criterion.measure)] = _MeasureCheck(criterion, comparer)
        phases = cycles[0].phases
        self._solution_plugins: list[Reuser | Reviser] = [phases.reuser, *phases.revisers]
        table = cycles[0].cases.table
        self._verbatim_attributes = [
            attribute for attribute in table.schema.attributes if table.vocabularies[attribute.slot].verbatim_values
        ]
        self._attributes_with_compatibility_check = [
            attribute
            for attribute in cycles[0].cases.schema.coded_attributes
            if type(attribute.type).check_beside is not AttributeType.check_beside
        ]

    def validate_values(self, cases: CaseBase, values: Mapping[str, object]) -> None:
        """Raise DataError unless these parsed values, of some or all attributes, can be stored in `cases`."""
        if self._attributes_with_compatibility_check:
            self._validate_compatibility(cases, values)
        for attribute in self._verbatim_attributes:
            if (value := values.get(attribute.name)) is not None:
                _check_cell_collision(cases, attribute, value)
        for check in self._measure_checks.values():
            check.validate_value(cases, values)
        self._validate_solution(values)

    def find_invalid_rows(self, cases: CaseBase, table: Table) -> dict[int, str]:
        """Return the message with which `validate_values` would refuse each row of `table`, by row index."""
        if not len(table) or self._is_table_valid(cases, table):
            return {}
        errors = {}
        for row in range(len(table)):
            try:
                self.validate_values(cases, table.record(row, table.schema.attributes))
            except DataError as error:
                errors[row] = str(error)
        return errors

    def _is_table_valid(self, cases: CaseBase, table: Table) -> bool:
        """Check whole columns at once. False means that some row may be invalid."""
        first_row = _RowValues(table, 0)
        try:
            self._validate_solution(first_row)
            if first_row.was_read:  # else no plugin's check depends on the values
                for row in range(1, len(table)):
                    self._validate_solution(_RowValues(table, row))
            for attribute in self._attributes_with_compatibility_check:
                for value in _list_distinct_values(table, attribute):
                    self._validate_compatibility(cases, {attribute.name: value})
            for attribute in self._verbatim_attributes:
                is_stored = np.isin(table.cells[:, attribute.slot], cases.column(attribute).cells)
                for value in _list_distinct_values(table.take(is_stored), attribute):
                    _check_cell_collision(cases, attribute, value)
        except DataError:
            return False
        return all(check.is_column_valid(cases, table) for check in self._measure_checks.values())

    def _validate_compatibility(self, cases: CaseBase, values: Mapping[str, object]) -> None:
        for attribute in self._attributes_with_compatibility_check:
            stored_values = cases.table.vocabularies[attribute.slot].values
            if stored_values and (value := values.get(attribute.name)) is not None:
                try:
                    attribute.type.check_beside(value, stored_values[0])
                except ValueError as error:
                    raise DataError(f"{attribute.name}: {error}") from None

    def _validate_solution(self, values: Mapping[str, object]) -> None:
        for plugin in self._solution_plugins:
            try:
                plugin.check_case(values)
            except ValueError as error:
                raise DataError(f"{plugin.label}: {error}") from None


class _RowValues(Mapping[str, object]):
    """One row's values by attribute name, decoded on access."""

    def __init__(self, table: Table, row: int) -> None:
        self._table = table
        self._row = row
        self.was_read = False

    def __getitem__(self, name: str) -> object:
        self.was_read = True
        attribute = self._table.schema.by_name[name]
        return self._table.decode(attribute, self._table.cells.item(self._row, attribute.slot))

    def __iter__(self) -> Iterator[str]:
        return (attribute.name for attribute in self._table.schema.attributes)

    def __len__(self) -> int:
        return len(self._table.schema.attributes)


def _list_distinct_values(table: Table, attribute: Attribute) -> list[object]:
    cells = np.unique(table.cells[:, attribute.slot])
    return [table.decode(attribute, cell) for cell in cells[~np.isnan(cells)].tolist()]


def _check_cell_collision(cases: CaseBase, attribute: Attribute, value: object) -> None:
    """Cases with equal cells come back with the same value, so a different one would overwrite that of the others."""
    cell = cases.table.blank(0).encode(attribute, value)
    stored_value = cases.table.decode(attribute, cell)
    if not is_same_value(stored_value, value) and (cases.column(attribute).cells == cell).any():
        new_text, stored_text = (quote(attribute.type.plain(item)) for item in (value, stored_value))
        raise DataError(
            f"{attribute.name}: {new_text} is indistinguishable from {stored_text} of another case; "
            "round a decimal to 15 digits, and give an offset with every datetime or with none"
        )


@dataclass(frozen=True)
class _MeasureCheck:
    """Runs one attribute's measure on a new value."""

    criterion: Criterion
    comparer: Comparer | None
    """None for a fitted measure, which is bound to the few compared values: a real fit would read every case."""

    def validate_value(self, cases: CaseBase, values: Mapping[str, object]) -> None:
        """Reject the value if a stored one can be compared with itself but not with it, or if it fails on its own."""
        value = values.get(self.criterion.attribute.name)
        if value is None:
            return
        stored_values = self._sample_stored_values(cases)
        if not stored_values and self.comparer is None:
            return  # a fit may need more than one case
        error = self._find_error(cases, values, stored_values or [value], value)
        if error and stored_values:
            valid_queries = [query for query in stored_values if not self._find_error(cases, values, [query], query)]
            if not valid_queries and self.comparer is None:
                return
            error = self._find_error(cases, values, valid_queries or [value], value)
        if error:
            raise DataError(f"{quote(value)} cannot be stored, since queries would fail on it: {error}") from error

    def is_column_valid(self, cases: CaseBase, table: Table) -> bool:
        """Return whether the measure accepts all of the attribute's values in `table`."""
        values = _list_distinct_values(table, self.criterion.attribute)
        queries = self._sample_stored_values(cases) or values[:1]
        return not values or self._find_error(cases, _RowValues(table, 0), queries, *values) is None

    def _sample_stored_values(self, cases: CaseBase) -> list[object]:
        attribute = self.criterion.attribute
        if not attribute.numeric:
            return cases.table.vocabularies[attribute.slot].values[:1]
        low, high = cases.spans[:, attribute.slot].tolist()
        return [cases.table.decode(attribute, bound) for bound in (low, high)] if low <= high else []

    def _find_error(
        self, cases: CaseBase, values: Mapping[str, object], queries: list[object], *case_values: object
    ) -> Error | None:
        try:
            self._compare_values(cases, values, queries, case_values)
        except Error as error:
            return error
        return None

    def _compare_values(
        self, cases: CaseBase, values: Mapping[str, object], queries: list[object], case_values: Sequence[object]
    ) -> None:
        criterion, schema, is_fitted = self.criterion, cases.schema, self.comparer is None
        attribute, row_count = criterion.attribute, len(queries) + len(case_values)
        if is_fitted:
            table = Table(schema, np.empty((row_count, len(schema.attributes))))
            table.cells[:] = [table.encode(other, values.get(other.name), add=True) for other in schema.attributes]
        else:
            table = cases.table.blank(row_count)
        cells = [table.encode(attribute, value, add=is_fitted) for value in (*queries, *case_values)]
        table.cells[:, attribute.slot] = cells
        comparer = self.comparer or criterion.run(criterion.measure.bind, attribute, CaseBase.from_table(table))
        query_column = table.column(attribute, np.arange(len(queries)).repeat(len(case_values)))
        case_column = table.column(attribute, np.tile(np.arange(len(queries), row_count), len(queries)))
        criterion.run(comparer.distances, query_column, case_column, np.array([min(cells), max(cells)], float))
