"""Reads a taxonomy file with the same readers as case files."""

from collections.abc import Mapping
from pathlib import Path

from cbrkit.cases.types.base import is_missing, to_text
from cbrkit.core import Error, Registry, fold
from cbrkit.core.errors import format_list
from cbrkit.io import Reading, read_sheets
from cbrkit.io.yaml_text import read_yaml


def read_taxonomy(path: Path, registry: Registry | None = None, read_options: object = None) -> object:
    """Read concepts from YAML, JSON or a `parent`/`child` table. `read_options` is the config's `read` value."""
    try:
        if path.suffix.lower() in (".yaml", ".yml", ".json"):
            return read_yaml(path).content
        encoding = read_options.get("encoding") if isinstance(read_options, Mapping) else None
        (sheet,) = read_sheets(path, Reading(encoding=encoding), registry=registry)
    except Error as error:
        raise ValueError(str(error)) from None
    for row, message in sheet.faults.items():
        raise ValueError(f"{sheet.where(row)}: {message}")
    column_names = {fold(name): name for name in sheet.columns}
    if not {"parent", "child"} <= column_names.keys():
        raise ValueError(f"{path} needs the columns parent and child. It has: {format_list(sheet.columns)}")
    edges = zip(sheet.values(column_names["parent"]), sheet.values(column_names["child"]), strict=True)
    return [[child] if is_missing(parent) else {to_text(parent): [child]} for parent, child in edges]
