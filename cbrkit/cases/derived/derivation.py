"""Computes the cells of one derived attribute from those of its inputs."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from cbrkit.cases.attribute import Attribute
from cbrkit.cases.derived.inputs import NAMESPACE, Definition, qualify_names
from cbrkit.cases.derived.number_or_date import NumberOrDate
from cbrkit.cases.expressions.parser import Expression
from cbrkit.cases.schema import Schema
from cbrkit.cases.table import Column, Table
from cbrkit.cases.types.base import JsonValue, Quantity
from cbrkit.cases.types.scalars import Boolean
from cbrkit.cases.types.temporal import Date, DateTime, Duration, Time
from cbrkit.core import Floats, Ints, quote

type RowErrors = dict[int, str]
type BulkEncoder = Callable[[Attribute, Floats], Floats | None]
"""Encodes the rows of a matrix as places or vectors at once, or returns None if any may be invalid."""


class Derivation:
    """A derived attribute and its inputs. The constructor raises ValueError if the definition is invalid."""

    def __init__(self, attribute: Attribute, definition: Definition, schema: Schema) -> None:
        self.attribute = attribute
        self.definition = definition
        self.inputs = tuple(dict.fromkeys(map(schema.find, definition.infer_input_types(attribute.type))))
        self._expression: Expression | None = None
        if definition.expression is not None:
            self._compile_expression(definition.expression, schema)

    def _compile_expression(self, text: str, schema: Schema) -> None:
        target = self.attribute
        is_label = not target.numeric and not isinstance(target.type, Boolean)
        self._label_schema = Schema([(target.path, JsonValue(), "problem")]) if is_label else None
        qualified_text = qualify_names(text, target.type)[0]
        try:
            result = self._label_schema.attributes[0] if self._label_schema else target
            # Only a syntax error leaves no inputs. With a target, such text would be parsed as a literal.
            self._expression = Expression(qualified_text, schema, [NAMESPACE], result if self.inputs else None)
        except ValueError as error:
            raise ValueError(str(error).replace(quote(qualified_text), quote(text))) from None
        attributes = (target, *self.inputs)
        in_days = [other.name for other in attributes if isinstance(other.type, Date | NumberOrDate)]
        in_seconds = [other.name for other in attributes if isinstance(other.type, DateTime | Duration | Time)]
        if in_days and in_seconds:
            raise ValueError(
                f"{quote(text)}: {in_seconds[0]} counts seconds, but {in_days[0]} counts days or has no type; "
                f"declare {in_days[0]} as a datetime, a duration or a number"
            )

    def compute_cells(
        self, table: Table, *, add: bool, encode_bulk: BulkEncoder | None = None
    ) -> tuple[Floats, RowErrors]:
        """Return the attribute's cell for each row of `table`, and the messages of the rows whose value is invalid."""
        attribute = self.attribute
        if self._expression is not None:
            return self._evaluate_expression(self._expression, table, add)
        if len(self.inputs) > 1:
            return self._combine_columns(table, add, encode_bulk)
        column = table.column(self.inputs[0])
        if attribute.numeric and type(column.attribute.type) is type(attribute.type):
            return self._validate_numbers(column.cells.copy())
        return self._convert_column(column, table, add)

    def _evaluate_expression(self, expression: Expression, table: Table, add: bool) -> tuple[Floats, RowErrors]:
        def get_column(_: str, operand: Attribute) -> Column:
            return table.column(operand)

        if self._label_schema is None:
            cells = np.array(expression.evaluate_cells(get_column, table, len(table)), np.float64)
            return self._validate_numbers(cells) if self.attribute.numeric else (cells, {})
        labels = Table(self._label_schema, np.empty((0, 1)))
        cells = expression.evaluate_cells(get_column, labels, len(table))
        return self._convert_column(Column(labels, self._label_schema.attributes[0], cells), table, add)

    def _validate_numbers(self, numbers: Floats) -> tuple[Floats, RowErrors]:
        quantity = self.attribute.type
        assert isinstance(quantity, Quantity)
        errors = {}
        for row in np.flatnonzero(~quantity.admits(numbers) & ~np.isnan(numbers)).tolist():
            errors[row] = _explain_invalid_number(quantity, float(numbers[row]))
            numbers[row] = np.nan
        return numbers, errors

    def _convert_column(self, column: Column, table: Table, add: bool) -> tuple[Floats, RowErrors]:
        distinct_cells, first_rows, inverse = np.unique(column.cells, return_index=True, return_inverse=True)
        order = np.argsort(first_rows)  # the first spelling in the table is the one that is kept
        values = (_decode_json(column.table, column.attribute, cell) for cell in distinct_cells[order].tolist())
        return self._encode_values(values, np.argsort(order)[inverse], table, add)

    def _combine_columns(self, table: Table, add: bool, encode_bulk: BulkEncoder | None) -> tuple[Floats, RowErrors]:
        matrix = table.cells[:, [attribute.slot for attribute in self.inputs]]
        is_complete = ~np.isnan(matrix).any(axis=1)
        cells = np.full(len(table), np.nan)
        has_only_numbers = all(attribute.type.python_type in (int, float) for attribute in self.inputs)
        if encode_bulk and has_only_numbers and (codes := encode_bulk(self.attribute, matrix[is_complete])) is not None:
            cells[is_complete] = codes
            return cells, {}
        rows = np.flatnonzero(is_complete)
        distinct_rows, inverse = _factorize_rows(matrix[rows])
        values = (
            [_decode_json(table, attribute, cell) for attribute, cell in zip(self.inputs, row, strict=True)]
            for row in distinct_rows
        )
        cells[rows], errors = self._encode_values(values, inverse, table, add)
        return cells, {int(rows[index]): message for index, message in errors.items()}

    def _encode_values(
        self, values: Iterable[object], inverse: Ints, table: Table, add: bool
    ) -> tuple[Floats, RowErrors]:
        """Encode distinct `values`, and expand the result to the rows by `inverse`."""
        cells, messages = [], {}
        for index, value in enumerate(values):
            try:
                cells.append(table.encode(self.attribute, value, add=add))
            except ValueError as error:
                cells.append(np.nan)
                messages[index] = str(error)
        invalid_rows = np.flatnonzero(np.isin(inverse, list(messages))).tolist() if messages else []
        return np.array(cells, np.float64)[inverse], {row: messages[inverse[row]] for row in invalid_rows}


def _factorize_rows(matrix: Floats) -> tuple[Sequence[tuple[float, ...]], Ints]:
    index_by_row: dict[tuple[float, ...], int] = {}
    inverse = [index_by_row.setdefault(tuple(row), len(index_by_row)) for row in matrix.tolist()]
    return list(index_by_row), np.array(inverse, np.int64)


def _decode_json(table: Table, attribute: Attribute, cell: float) -> object:
    value = table.decode(attribute, cell)
    return None if value is None else attribute.type.plain(value)


def _explain_invalid_number(quantity: Quantity, number: float) -> str:
    if not number.is_integer() and (quantity.python_type is int or isinstance(quantity, Date)):
        return f"{number:.15g} is not a whole number; use round() or floor()"
    try:
        quantity.to_cell(quantity.from_number(number))
    except ValueError as error:
        return str(error)
    return f"{number:.15g} is out of range for a {quantity.name}"
