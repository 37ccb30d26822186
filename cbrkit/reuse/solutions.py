"""Compares and encodes solutions that are given as values by attribute name."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from cbrkit.cases import Attribute, Quantity, Schema, Table
from cbrkit.core import Floats

type AttributeValues = Mapping[str, Any]
"""Decoded values by attribute name. Each value has the Python type of its attribute."""


def compute_solution_key(schema: Schema, solution: AttributeValues) -> tuple[Hashable, ...]:
    """Return a key that is equal for equal solutions."""
    return tuple(_compute_value_key(attribute, solution[attribute.name]) for attribute in schema.solution)


def _compute_value_key(attribute: Attribute, value: object) -> Hashable:
    return None if value is None else attribute.type.key(value)


def find_changed_values(schema: Schema, values: AttributeValues, solution: AttributeValues) -> AttributeValues:
    """Parse `values`, and return those that differ from `solution`."""
    changed_values = {}
    for name, raw_value in schema.flatten(values):
        attribute = schema.find(name, schema.solution)
        is_number = attribute.numeric and isinstance(raw_value, int | float)
        value = raw_value if is_number else attribute.type.read(raw_value)
        if _compute_value_key(attribute, value) != _compute_value_key(attribute, solution[attribute.name]):
            changed_values[attribute.name] = value
    return changed_values


def find_numeric_attribute(schema: Schema, name: str | None) -> Attribute:
    """Return the numeric solution attribute `name`. The name may be None if there is exactly one."""
    numeric_attributes = [attribute for attribute in schema.solution if attribute.numeric]
    if name is not None:
        return schema.find(name, numeric_attributes)
    if len(numeric_attributes) != 1:
        raise ValueError(f"the solution has {len(numeric_attributes)} numbers; one is needed, named by `attribute`")
    return numeric_attributes[0]


def encode_value(table: Table, attribute: Attribute, value: object) -> float:
    """Like `Table.encode`, but accept any number: only the vote's result must be an integer or within range."""
    if isinstance(attribute.type, Quantity) and value is not None:
        return value if isinstance(value, int | float) else attribute.type.to_number(value)
    return table.encode(attribute, value)


def encode_row(table: Table, values: AttributeValues) -> Table:
    """Return `values` as a one-row table with the vocabularies of `table`."""
    row = table.blank(1)
    for name, value in values.items():
        attribute = row.schema.by_name[name]
        row.cells[0, attribute.slot] = encode_value(row, attribute, value)
    return row


def encode_combinations(columns: list[Floats]) -> Floats:
    """Return a code from 0 for each row, equal for rows that are equal in all `columns`."""
    codes = np.unique(columns[0], return_inverse=True)[1]
    for column in columns[1:]:
        column_codes = np.unique(column, return_inverse=True)[1]
        codes = np.unique(codes * len(column) + column_codes, return_inverse=True)[1]
    return codes.astype(float)
