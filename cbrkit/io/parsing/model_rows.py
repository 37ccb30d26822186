"""Applies the defaults and the validators of the application's models to the encoded rows of a sheet."""

from collections.abc import Mapping, Sequence

import numpy as np

from cbrkit.cases import Attribute
from cbrkit.cases.bound_model import BoundModel
from cbrkit.cases.model_inputs import ModelInput, find_instances
from cbrkit.cases.types.base import is_missing
from cbrkit.io.arrays import RawColumn, to_list
from cbrkit.io.parsing.columns import ColumnEncoder, ColumnErrors
from cbrkit.io.parsing.error_reports import create_row_errors


def apply_models(encoder: ColumnEncoder, columns: Mapping[Attribute, RawColumn]) -> None:
    """Update the cells and the errors of a written sheet. A query gets no defaults."""
    for role, model in encoder.table.schema.bound_models.items():
        with_defaults = encoder.is_case_table or role != "problem"
        is_needed = model.has_checks or (with_defaults and model.defaulted_names)
        has_columns = any(attribute.role == role for attribute in columns)
        if is_needed and (has_columns or role == "info"):
            _ModelRows(encoder, columns, model, with_defaults).apply_model()


class _ModelRows:
    def __init__(
        self, encoder: ColumnEncoder, columns: Mapping[Attribute, RawColumn], model: BoundModel, with_defaults: bool
    ) -> None:
        self.encoder = encoder
        self.model = model
        self.with_defaults = with_defaults
        self.schema = encoder.table.schema
        self.slots = slice(model.attributes[0].slot, model.attributes[-1].slot + 1)
        self.column_attributes = tuple(attribute for attribute in model.attributes if attribute in columns)
        self.raw_columns = {
            attribute.name: to_list(columns[attribute])
            for attribute in self.column_attributes
            if attribute.name in model.lenient_names
        }
        self.parse_errors = self._take_parse_errors()

    def _take_parse_errors(self) -> dict[int, dict[str, str]]:
        """Remove the errors of the cells that a validator may convert, and return them by row and attribute."""
        errors_by_row: dict[int, dict[str, str]] = {}
        remaining_errors: list[ColumnErrors] = []
        for errors in self.encoder.errors:
            if errors.column is None or errors.column not in self.raw_columns:
                remaining_errors.append(errors)
                continue
            for index, row in enumerate(errors.rows.tolist()):
                errors_by_row.setdefault(row, {})[errors.column] = f"{errors.column}: {errors.get_reason(index)}"
        self.encoder.errors = remaining_errors
        return errors_by_row

    def apply_model(self) -> None:
        cells, model = self.encoder.output[:, self.slots], self.model
        is_defaulted = [attribute.name in model.defaulted_names for attribute in model.attributes]
        is_selected = np.isnan(cells[:, is_defaulted]).any(axis=1) | model.has_checks
        for errors in self.encoder.errors:
            is_selected[errors.rows] = False
        if model.role != "info":  # defaults alone are no problem, and no solution
            is_empty = np.isnan(cells).all(axis=1)
            is_empty[list(self.parse_errors)] = False
            is_selected &= ~is_empty
        # Equal cells give an equal result, unless the model sees the raw input or calls a factory.
        is_cacheable = not self.raw_columns and not model.has_default_factories
        results: dict[tuple[object, ...], list[float] | str] = {}
        messages = {}
        for row in np.flatnonzero(is_selected).tolist():
            record = self.encoder.sheet.records[row] if self.encoder.sheet.records else None
            instances = tuple(find_instances(self.schema, model, record))
            if "" in instances and row not in self.parse_errors:
                continue
            if self.encoder.reading.validated:
                instances = ("",)
            given_attributes = self._find_given_attributes(record)
            key = cells[row].tobytes(), given_attributes, instances
            result = results.get(key) or self._compute_cells(row, instances, given_attributes)
            if is_cacheable:
                results[key] = result
            if isinstance(result, str):
                messages[row] = result
            else:
                cells[row] = result
        self.encoder.errors += create_row_errors(messages)

    def _find_given_attributes(self, record: object) -> tuple[Attribute, ...]:
        """A record may omit a key, whereas every row of a table has all its columns."""
        if record is None:
            return self.column_attributes
        try:
            present_attributes = {self.schema.get(name) for name, _ in self.schema.flatten(record)}
        except ValueError:  # a nested object is JSON text
            return self.column_attributes
        return tuple(attribute for attribute in self.column_attributes if attribute in present_attributes)

    def _compute_cells(
        self, row: int, instances: tuple[str, ...], given_attributes: Sequence[Attribute]
    ) -> list[float] | str:
        """Return the row's cells for the model's attributes, or an error message."""
        table, cells = self.encoder.table, self.encoder.output[row].tolist()
        values = {attribute.name: table.decode(attribute, cells[attribute.slot]) for attribute in given_attributes}
        parse_errors = self.parse_errors.get(row, {})
        raw_values = {
            name: column[row]
            for name, column in self.raw_columns.items()
            if (values.get(name) is not None or name in parse_errors) and not is_missing(column[row])
        }
        try:
            model_input = ModelInput(values, raw_values, parse_errors, {self.model.role: instances})
            results = model_input.apply_model(self.schema, self.model, with_defaults=self.with_defaults)
            for name, value in results.items():
                attribute = self.schema.by_name[name]
                cells[attribute.slot] = table.encode(attribute, value, add=self.encoder.is_case_table)
        except ValueError as error:
            return str(error)
        return list(cells[self.slots])
