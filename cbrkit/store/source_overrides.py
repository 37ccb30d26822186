"""Decides between a stored correction of a source row and a later edit of the same cell: the later one wins."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from cbrkit.cases import Attribute, Table
from cbrkit.core import Floats, quote
from cbrkit.store.records import JsonObject

SOURCE_VALUES_TOPIC = "cbrkit.source_values"
"""For each corrected source row, the JSON value that each corrected cell had in the source at that time."""


def get_plain_values(table: Table, cells: Floats) -> dict[str, Any]:
    """Return the JSON values of a row by attribute name, with None for a missing one."""
    return {
        attribute.name: None if cell != cell else attribute.type.plain(table.decode(attribute, cell))
        for attribute, cell in zip(table.schema.attributes, cells.tolist(), strict=True)
    }


def describe_overridden_values(id: str, names: Iterable[str]) -> str:
    return (
        f"case {quote(id)}: {', '.join(names)} was edited in the case file after a stored correction, so the file's "
        "value is used; `correct` the value again, or `undo` the correction, to end this notice"
    )


def find_edited_values(table: Table, cells: Floats, values: JsonObject, source_values: Mapping[str, Any]) -> list[str]:
    """Return the names in a correction's `values` whose source cell has since been changed to a third value."""
    return [
        name
        for name, value in values.items()
        if name in source_values
        and (attribute := table.schema.get(name))
        and not any(_is_cell_equal(table, attribute, cells, other) for other in (source_values[name], value))
    ]


def _is_cell_equal(table: Table, attribute: Attribute, cells: Floats, value: object) -> bool:
    try:
        return np.array_equal(table.blank(0).encode(attribute, value), cells[attribute.slot], equal_nan=True)
    except ValueError:  # the source's cell is valid, so it differs
        return False
