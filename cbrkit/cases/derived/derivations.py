"""Fills the derived attributes of tables and records.

A derived value may also be given directly. It is used if one of its inputs is missing, and is otherwise computed.
"""

import graphlib
import math
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from cbrkit.cases.attribute import Attribute
from cbrkit.cases.derived.derivation import BulkEncoder, Derivation, RowErrors
from cbrkit.cases.schema import Schema
from cbrkit.cases.table import Table
from cbrkit.cases.types.base import Value
from cbrkit.core import quote
from cbrkit.core.errors import format_list

RELATIVE_TOLERANCE = 1e-9


class Derivations:
    """The derived attributes of a schema. The constructor raises ValueError if they depend on each other in a cycle."""

    def __init__(self, derivations: Sequence[Derivation], schema: Schema) -> None:
        self._schema = schema
        by_attribute = {derivation.attribute: derivation for derivation in derivations}
        sorter = graphlib.TopologicalSorter({attribute: by_attribute[attribute].inputs for attribute in by_attribute})
        try:
            order = [attribute for attribute in sorter.static_order() if attribute in by_attribute]
        except graphlib.CycleError as error:
            cycle = " -> ".join(attribute.name for attribute in error.args[1])
            raise ValueError(
                f"an attribute is derived from itself ({cycle}); give it another name than its input"
            ) from None
        self.by_attribute = {attribute: by_attribute[attribute] for attribute in order}
        """Each derivation follows those of its inputs."""
        self.query_inputs = tuple(
            attribute for attribute in self.list_inputs(schema.problem) if attribute.role != "problem"
        )
        """The attributes outside the problem from which a problem attribute is derived."""

    def __contains__(self, attribute: object) -> bool:
        return attribute in self.by_attribute

    def list_inputs(self, attributes: Iterable[Attribute]) -> list[Attribute]:
        """Return the direct and indirect inputs of `attributes`, in the order of the schema."""
        outputs, inputs = set(attributes), set[Attribute]()
        for attribute, derivation in reversed(self.by_attribute.items()):
            if attribute in outputs or attribute in inputs:
                inputs.update(derivation.inputs)
        return [attribute for attribute in self._schema.attributes if attribute in inputs]

    def list_dependents(self, attributes: Iterable[Attribute]) -> list[Attribute]:
        """Return the attributes that are derived from `attributes`, directly or indirectly."""
        changed, dependents = set(attributes), []
        for attribute, derivation in self.by_attribute.items():
            if not changed.isdisjoint(derivation.inputs):
                changed.add(attribute)
                dependents.append(attribute)
        return dependents

    def list_stale_attributes(self, changed_names: Collection[str]) -> list[Attribute]:
        """Return the derived attributes that a change of `changed_names` invalidates and does not itself set."""
        changed = [attribute for name in changed_names if (attribute := self._schema.get(name))]
        return [attribute for attribute in self.list_dependents(changed) if attribute not in changed]

    def list_computed_attributes(self, query: Table) -> list[Attribute]:
        """Return the derived attributes that have a value in the only row of `query`, and were not given directly."""
        explicit_values = Table(query.schema, query.cells.copy(), query.vocabularies, list(query.unseen_values))
        self.clear_computed_cells(explicit_values)
        is_computed = np.isnan(explicit_values.cells[0]) & ~np.isnan(query.cells[0])
        return [attribute for attribute in self.by_attribute if is_computed[attribute.slot]]

    def derive_table(
        self,
        table: Table,
        attributes: Collection[Attribute] | None = None,
        *,
        add: bool = False,
        encode_bulk: BulkEncoder | None = None,
    ) -> dict[Attribute, RowErrors]:
        """Write the cells of the derived `attributes` (by default all). An invalid value is reported and missing."""
        errors = {}
        for attribute, derivation in self.by_attribute.items():
            if attributes is None or attribute in attributes:
                cells, row_errors = derivation.compute_cells(table, add=add, encode_bulk=encode_bulk)
                given_cells = table.cells[:, attribute.slot]
                if (is_given := ~np.isnan(given_cells)).any():
                    is_given &= np.isnan(table.cells[:, [other.slot for other in derivation.inputs]]).any(axis=1)
                    cells = np.where(is_given, given_cells, cells)
                    row_errors = {row: message for row, message in row_errors.items() if not is_given[row]}
                table.cells[:, attribute.slot] = cells
                if row_errors:
                    suffix = f" (derived from {format_list(other.name for other in derivation.inputs)})"
                    errors[attribute] = {row: message + suffix for row, message in row_errors.items()}
        return errors

    def derive_row(self, table: Table, attributes: Collection[Attribute] | None = None) -> None:
        """Derive the only row of `table`. Raise ValueError if a value is invalid, or if a given one would change."""
        given_cells = table.cells[0].tolist()
        for attribute, row_errors in self.derive_table(table, attributes).items():
            raise ValueError(f"{attribute.name}: {row_errors[0]}")
        for attribute, derivation in self.by_attribute.items():
            given_cell, cell = given_cells[attribute.slot], table.cells.item(0, attribute.slot)
            if not math.isnan(given_cell) and not _are_equal_cells(table, attribute, given_cell, cell):
                explicit_text, computed = (_format_cell(table, attribute, value) for value in (given_cell, cell))
                input_names = format_list(other.name for other in derivation.inputs)
                raise ValueError(
                    f"{attribute.name}: got {explicit_text}, but it is derived from {input_names} as {computed}; "
                    f"omit {attribute.name}, or change its inputs"
                )

    def derive_values(self, values: Mapping[str, Value]) -> dict[str, Value]:
        """Return the derived attributes of a record of parsed `values`. Raise ValueError as `derive_row` does."""
        table = self._encode_values(values)
        self.derive_row(table)
        return table.record(0, self.by_attribute)

    def clear_computed_cells(self, table: Table) -> None:
        """Set each derived cell that its inputs give to NaN, because stored values must follow a changed definition."""
        for attribute, derivation in reversed(self.by_attribute.items()):
            cells = table.cells[:, attribute.slot]
            has_all_inputs = ~np.isnan(table.cells[:, [other.slot for other in derivation.inputs]]).any(axis=1)
            cells[has_all_inputs] = np.nan
            if len(rows := np.flatnonzero(~np.isnan(cells))):
                subset = table.take(rows)
                computed_cells, _ = derivation.compute_cells(subset, add=False)
                for row, computed_cell in zip(rows.tolist(), computed_cells.tolist(), strict=True):
                    if _are_equal_cells(subset, attribute, cells[row], computed_cell):
                        cells[row] = np.nan

    def omit_computed_values(self, values: Mapping[str, Value]) -> dict[str, Value]:
        """Return a complete record without the derived values that its inputs give."""
        table = self._encode_values(values)
        self.clear_computed_cells(table)
        computed_names = {attribute.name for attribute in self.by_attribute if np.isnan(table.cells[0, attribute.slot])}
        return {name: value for name, value in values.items() if name not in computed_names}

    def _encode_values(self, values: Mapping[str, Value]) -> Table:
        table = Table(self._schema, np.array([self._schema.missing_cells]))
        for attribute in {*self.by_attribute, *self.list_inputs(self.by_attribute)}:
            table.cells[0, attribute.slot] = table.encode(attribute, values.get(attribute.name))
        return table


def _are_equal_cells(table: Table, attribute: Attribute, first: float, second: float) -> bool:
    if attribute.numeric or math.isnan(second):
        tolerance = RELATIVE_TOLERANCE if attribute.type.python_type is float else 0
        return math.isclose(first, second, rel_tol=tolerance)
    return attribute.type.key(table.decode(attribute, first)) == attribute.type.key(table.decode(attribute, second))


def _format_cell(table: Table, attribute: Attribute, cell: float) -> str:
    return "missing" if math.isnan(cell) else quote(attribute.type.plain(table.decode(attribute, cell)))
