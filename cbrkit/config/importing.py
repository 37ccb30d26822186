"""Converts another tool's case base to a validated config."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cbrkit.config.inference.table_config import validate_read_options
from cbrkit.config.setup import read_config
from cbrkit.core import ConfigError, DataError, Registry, fold, unknown
from cbrkit.io import Imported, Importer, Reading, Sheet
from cbrkit.io.parsing.tables import parse_case_table
from cbrkit.io.sources import translate_read_errors

_SIMILARITY_KEYS = ("weight", "measure", "missing")


def import_file(
    path: str | os.PathLike[str],
    solution: str | Sequence[str] | None = None,
    *,
    encoding: str | None = None,
    format: str | None = None,
) -> Imported:
    """Convert another tool's case base to a config.

    Args:
        path: The file to import.
        solution: The names of the solution attributes, overriding those that the file marks.
        encoding: The file's text encoding. By default, it is detected.
        format: The importer's name. By default, the file's extension.

    Returns:
        The config with its cases, and notes on what could not be converted.

    Raises:
        ConfigError: No importer has this name, or `solution` or `encoding` is invalid.
        DataError: The file cannot be read, or does not convert to a valid config with valid cases.

    Example:
        >>> from pathlib import Path
        >>> header = "@relation flats\\n@attribute area numeric\\n@attribute band {low,high}\\n"
        >>> _ = Path("flats.arff").write_text(header + "@data\\n40,low\\n90,high\\n")
        >>> list(import_file("flats.arff", "band").config["solution"])
        ['band']
    """
    file = Path(path)
    try:
        importer = Registry().find(Importer, format or file.suffix.lower().removeprefix("."))()
    except ValueError as error:
        raise ConfigError(f"cannot import {file}: {error}\nFor a plain table, use `cbrkit init`.") from None
    assert isinstance(importer, Importer)
    with translate_read_errors(file):
        imported = importer.convert(file, validate_read_options({"encoding": encoding} if encoding else {}))
    if solution:
        _assign_solution_attributes(imported.config, [solution] if isinstance(solution, str) else solution)
    cases = imported.config.pop("cases")
    imported.config = {key: value for key, value in imported.config.items() if value}
    try:
        schema = read_config(imported.config).schema
    except ConfigError as error:
        raise DataError(f"{file} does not make a valid config:\n{error}") from None
    sheet = Sheet.of_records(str(file), cases, row_name=lambda row: f"case {row + 1}")
    parse_case_table([sheet], schema, Reading())  # only for validation
    imported.config["cases"] = cases
    return imported


def _assign_solution_attributes(config: dict[str, Any], names: Sequence[str]) -> None:
    problem = config.get("problem", {}) | config.get("solution", {})
    name_by_folded_name = {fold(name): name for name in problem}
    config["problem"] = problem
    config["solution"] = {}
    for folded_name in dict.fromkeys(map(fold, names)):
        if folded_name not in name_by_folded_name:
            raise ConfigError(f"solution: {unknown('attribute', folded_name, name_by_folded_name.values())}")
        name = name_by_folded_name[folded_name]
        declaration = problem.pop(name)
        if isinstance(declaration, dict):
            declaration = {key: value for key, value in declaration.items() if key not in _SIMILARITY_KEYS}
        config["solution"][name] = declaration
        for profile in config.get("profiles", {}).values():
            profile.get("problem", {}).pop(name, None)
