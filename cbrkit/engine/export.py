"""Writes an engine's cases or its config to a file."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from cbrkit.cases import CaseBase, Column
from cbrkit.config import Config, ResolvedConfig
from cbrkit.core import ConfigError, DataError, Error, Objects, objects
from cbrkit.engine.ambiguous_store import AmbiguousStore
from cbrkit.io import dump_yaml, list_files, read_sheets, write_table, write_yaml
from cbrkit.io.database_urls import get_scheme, is_url, redact_url
from cbrkit.io.partitioned_source import select_partition_rows
from cbrkit.io.writing import format_yaml_comment
from cbrkit.retrieve.retriever import NearestCases
from cbrkit.store.backends.sqlite import SQLite

ID_COLUMN_NAMES = ("id", "case_id", "cbrkit_id")  # the first that is not an attribute is used

type Table = Mapping[str, Any] | list[dict[str, Any]]


def export_cases(
    resolved_config: ResolvedConfig, cases: CaseBase, path: str | os.PathLike[str], format: str | None
) -> None:
    """Implement `Engine.export`."""
    protected_paths = _list_data_paths(resolved_config) + ([resolved_config.path] if resolved_config.path else [])
    if any(Path(path).resolve().is_relative_to(protected.resolve()) for protected in protected_paths):
        raise DataError(f"{path} is among this case base's own files, which are never written; choose another")
    schema, rows = cases.schema, cases.listed
    columns = {attribute.name: _export_column(cases.table.column(attribute, rows)) for attribute in schema.attributes}
    id_name = schema.id or next(name for name in ID_COLUMN_NAMES if not schema.get(name))
    if id_attribute := schema.get(id_name):
        id_name = id_attribute.name
        del columns[id_name]
    write_table({id_name: cases.ids_of(rows)} | columns, path, format)


def _export_column(column: Column) -> Objects:
    """Return floats as they are, and other values in their JSON form, computed once per distinct value."""
    attribute_type = column.attribute.type
    if attribute_type.python_type is float and not column.table.vocabularies[column.attribute.slot].verbatim_values:
        return column.cells
    distinct, inverse = column.distinct()
    return objects([None if value is None else attribute_type.plain(value) for value in distinct.values()])[inverse]


def save_config(
    resolved_config: ResolvedConfig, cases: CaseBase, path: Path, comment: str, changed_source: CaseBase | None = None
) -> None:
    """Implement `Engine.save`."""
    if any(os.path.realpath(data_path) == os.path.realpath(path) for data_path in _list_data_paths(resolved_config)):
        raise ConfigError(f"{path} holds the engine's cases; choose another name for the config")
    keys, table = _serialize_config(resolved_config, cases, path.absolute().parent, changed_source)
    if table is not None:
        keys["cases"] = f"{path.stem}.cases.jsonl"
        write_table(table, path.with_name(keys["cases"]))
    write_yaml(keys, path, comment)


def dump_config(resolved_config: ResolvedConfig, cases: CaseBase, comment: str) -> str:
    """Return the config as YAML. Its paths are absolute, because its directory is unknown."""
    keys, table = _serialize_config(resolved_config, cases, None)
    return format_yaml_comment(comment) + dump_yaml(keys if table is None else keys | {"cases": table})


def list_input_files(resolved_config: ResolvedConfig) -> list[Path]:
    """Return the config file, its plugin files and its case files. A missing case file is listed too."""
    config, directory = resolved_config.config, resolved_config.config_directory
    case_paths = [path for path in _list_case_paths(resolved_config) if isinstance(path, Path)]
    with suppress(Error, OSError):
        case_paths = list_files(case_paths, directory) if case_paths else []
    config_paths = [resolved_config.path] if resolved_config.path else []
    return [*config_paths, *(directory / path for path in config.plugins), *case_paths]


def _list_case_paths(resolved_config: ResolvedConfig) -> list[Path | str]:
    """Return the config's paths and glob patterns, and its URLs without their secrets."""
    source, directory = resolved_config.config.cases, resolved_config.config_directory
    items = source if isinstance(source, list | tuple) else [source]
    return [_resolve_case_path(item, directory) for item in items if isinstance(item, str | os.PathLike)]


def _resolve_case_path(item: str | os.PathLike[str], directory: Path) -> Path | str:
    if not is_url(item):
        return directory / item
    if get_scheme(item) != "sqlite":
        return redact_url(item)
    return f"sqlite:///{(directory / item.partition(':///')[2]).absolute()}"


def _list_data_paths(resolved_config: ResolvedConfig) -> list[Path]:
    """Return the case files or directories, and the store's file."""
    store_path = getattr(resolved_config.config.store, "path", None)
    is_path = isinstance(store_path, str | os.PathLike)
    sources = [str(path).removeprefix("sqlite:///") for path in _list_case_paths(resolved_config)]
    paths = [Path(source) for source in sources if not is_url(source)] + list_files(sources)
    return paths + ([resolved_config.config_directory / str(store_path)] if is_path else [])


def _serialize_config(
    resolved_config: ResolvedConfig,
    cases: CaseBase,
    output_directory: Path | None,
    changed_source: CaseBase | None = None,
) -> tuple[dict[str, Any], Table | None]:
    """Return the config's keys, and the table of cases if no file has them (else None)."""
    config, case_paths = resolved_config.config, _list_case_paths(resolved_config)
    plugin_paths = tuple(resolved_config.config_directory / path for path in config.plugins)
    keys = config.model_copy(update={"cases": None, "plugins": plugin_paths}).to_config()
    keys = _make_paths_relative(keys, output_directory)
    if type(config.store) is AmbiguousStore:
        del keys["store"]
    if type(config.store) is SQLite and keys["store"]["path"].endswith(".sqlite"):
        keys["store"] = keys["store"]["path"]
    if type(config.retrieve) is NearestCases and "retrieve" in keys:
        del keys["retrieve"]["use"]

    table: Table | None = None
    is_persistent = config.store is not None and config.store.is_persistent
    has_inline_cases = resolved_config.path is not None and isinstance(config.cases, list)
    if not is_persistent and (cases.notes.revision or not (case_paths or has_inline_cases)):
        table = _serialize_live_cases(cases)  # nothing else keeps what was learned
        keys.pop("read", None)
    elif case_paths:
        is_list = isinstance(config.cases, list | tuple)
        keys["cases"] = _make_paths_relative(case_paths if is_list else case_paths[0], output_directory)
    elif changed_source is not None:
        table = _serialize_live_cases(changed_source)
        keys.pop("read", None)
    elif cases.schema.partition_key is not None and config.cases is not None:
        (sheet,) = read_sheets(config.cases, config.read)
        table = select_partition_rows(sheet, cases.schema, config.read).columns
    elif has_inline_cases:
        keys["cases"] = config.cases
    elif config.cases is not None:
        table = read_sheets(config.cases, config.read)[0].columns
    is_converted = isinstance(table, list) or _are_model_instances(config.cases)
    if table is not None and is_converted and any(model.has_checks for model in cases.schema.bound_models.values()):
        keys["read"] = keys.get("read", {}) | {"validated": True}
    if table is not None:
        keys["cases"] = None  # reserves the key's position
    return {key: keys[key] for key in Config.model_fields if key in keys}, table


def _are_model_instances(table: object) -> bool:
    return isinstance(table, list | tuple) and all(isinstance(record, BaseModel) for record in table)


def _serialize_live_cases(cases: CaseBase) -> list[dict[str, Any]]:
    schema, records = cases.schema, []
    for row, id in zip(cases.rows.tolist(), cases.ids_of(cases.rows), strict=True):
        values = schema.plain(cases.table.record(row, schema.attributes))
        records.append(({schema.id: id} if schema.id else {}) | schema.nest(values))
    return records


def _make_paths_relative(value: object, directory: Path | None) -> Any:
    """Write each `Path` relative to `directory`, so that the config and its files can move together."""
    if isinstance(value, dict):
        return {key: _make_paths_relative(item, directory) for key, item in value.items()}
    if isinstance(value, list):
        return [_make_paths_relative(item, directory) for item in value]
    if not isinstance(value, Path):
        return value
    real_path = value.parent.resolve() / value.name
    if directory is None or real_path.anchor != directory.resolve().anchor:
        return str(real_path)
    return Path(os.path.relpath(real_path, directory.resolve())).as_posix()
