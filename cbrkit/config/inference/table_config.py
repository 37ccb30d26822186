"""Infers a config from a table: the type and the role of each column."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from cbrkit.config.inference.column_types import ColumnCells, ColumnProfile, InferredType
from cbrkit.config.inference.draft import ConfigDraft, Inference
from cbrkit.config.inference.roles import (
    find_id_column,
)
from cbrkit.core import ConfigError, DataError, fold, quote, unknown
from cbrkit.core.plugin import extract_config_issues
from cbrkit.io import Reading, Sheet, read_sheets
from cbrkit.io.arrays import to_list


def infer(
    table: object,
    solution: str | Sequence[str] | None = None,
    *,
    id: str | None = None,
    types: Mapping[str, Any] | None = None,
    ignore: str | Sequence[str] | None = None,
    read: Mapping[str, object] | None = None,
) -> dict[str, Any]:
    """Infer a config from a table.

    Args:
        table: Anything that `load` accepts as cases, such as a path, a data frame or a list of records.
        solution: The names of the solution columns. Omit it for retrieval only.
        id: The name of the id column. By default, it is inferred.
        types: Declarations that override the inferred types, by column name, such as `{"grade": "category"}`.
        ignore: The names of the columns to exclude.
        read: The options for reading files, as under a config's `read`.

    Returns:
        A config mapping for `load`, including `cases`.

    Raises:
        ConfigError: `read` is invalid.
        DataError: The table cannot be read, lacks a named column, or has no rows or no column to compare.

    Warns:
        UserWarning: A column gives the solution away, or has a number that probably stands for a missing value.

    Example:
        >>> config = cbrkit.infer({"area": [40.5, 55, 90], "band": ["low", "low", "high"]}, "band")
        >>> config["problem"], config["solution"]
        ({'area': 'number'}, {'band': 'category'})
    """
    if isinstance(table, Iterator) or hasattr(table, "fetchall"):  # it can be read only once
        table = read_sheets(table, Reading())
    reading = validate_read_options(read)
    inference = infer_from_sheets(read_sheets(table, reading), reading, solution, id, types, ignore)
    for message in inference.warnings:
        warnings.warn(message, stacklevel=2)
    return {"cases": os.fspath(table) if isinstance(table, os.PathLike) else table, **inference.config}


def validate_read_options(read: Mapping[str, object] | None) -> Reading:
    """Validate the value of a config's `read` key, or raise ConfigError."""
    try:
        return Reading.model_validate(read or {})
    except ValidationError as error:
        issues = extract_config_issues(error)
        lines = (f"{'.'.join(map(str, ('read', *key_path)))}: {message}" for key_path, message in issues)
        raise ConfigError("\n".join(lines)) from None


def infer_from_sheets(
    sheets: list[Sheet],
    reading: Reading,
    solution: str | Sequence[str] | None,
    id: str | None,
    types: Mapping[str, Any] | None,
    ignore: str | Sequence[str] | None,
) -> Inference:
    """Implement `infer` for a table that is already read."""
    columns = _concatenate_columns(sheets)
    origin = sheets[0].origin
    if not any(sheet.rows > len(sheet.faults) for sheet in sheets):
        errors = [f"{sheet.where(row)}: {message}" for sheet in sheets for row, message in sheet.faults.items()]
        raise DataError(errors[0] if errors else f"{origin} has no rows, so its columns' types cannot be inferred")

    def find_column(name: str) -> str:
        for column in (str(name), *columns):  # an exact match has priority
            if column in columns and fold(column) == fold(str(name)):
                return column
        raise DataError(f"{origin}: {unknown('column', name, columns)}")

    solution_names = list(map(find_column, _to_name_list(solution)))
    ignored_names = list(map(find_column, _to_name_list(ignore)))
    declarations = {find_column(name): declaration for name, declaration in (types or {}).items()}
    profiles = {
        name: ColumnProfile(name, cells, sheets[0], reading)
        for name, cells in columns.items()
        if name not in ignored_names and (name not in declarations or name in solution_names)
    }
    inferred_types = {
        name: InferredType(declarations[name])
        if name in declarations
        else profiles[name].infer_type(is_solution=name in solution_names)
        for name in columns
        if name not in ignored_names
    }
    for name in solution_names:
        if name in ignored_names:
            raise DataError(f"{origin}: the solution {quote(name)} is ignored")
        if inferred_types[name].declaration is None:
            raise DataError(f"{origin}: the solution {quote(name)} has no values")

    draft = ConfigDraft(profiles, inferred_types, solution_names, reading)
    draft.id = find_id_column(draft.unassigned_profiles, inferred_types, sheets) if id is None else find_column(id)
    draft.assign_roles(first_name=next(iter(columns)))
    if not draft.list_problem_names():
        raise DataError(f"{origin} has no column to compare cases by, besides the solution and the id")
    if markers := draft.find_missing_markers():
        reading = reading.model_copy(update={"missing": (*reading.missing, *markers.values())})
        inference = infer_from_sheets(sheets, reading, solution, id, types, ignore)
        inference.notes |= {name: f"{marker} is read as missing (`read.missing`)" for name, marker in markers.items()}
        return inference
    draft.assign_entity_column()
    draft.exclude_leaks()
    draft.combine_coordinates()
    return draft.build_inference()


def _concatenate_columns(sheets: list[Sheet]) -> dict[str, ColumnCells]:
    """Concatenate the columns of several sheets, matching them by folded name."""
    if len(sheets) == 1:
        return dict(sheets[0].columns)
    first_spellings = {fold(name): name for sheet in reversed(sheets) for name in sheet.columns}
    columns: dict[str, list[object]] = {fold(name): [] for sheet in sheets for name in sheet.columns}
    for sheet in sheets:
        sheet_columns = {fold(name): cells for name, cells in sheet.columns.items()}
        for folded_name, cells in columns.items():
            cells.extend(to_list(sheet_columns.get(folded_name, [None] * sheet.rows)))
    return {first_spellings[folded_name]: cells for folded_name, cells in columns.items()}


def _to_name_list(names: Any) -> list[str]:
    if names is None:
        return []
    return list(names) if isinstance(names, list | tuple | set) else [names]
