"""Commands for plugin authors."""

import json
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cbrkit.cli.arguments import ForceOption, TrustOption, validate_output_path
from cbrkit.cli.console import Row, print_json, print_lines, print_table, print_to_stderr

if TYPE_CHECKING:
    from cbrkit.config.catalogue import CatalogueEntry
    from cbrkit.core import Registry

commands = typer.Typer()

PLUGIN_KINDS = "type, measure, aggregate, retriever, reuser, adapter, reviser, policy, reader, importer or store"
ConfigOption = Annotated[Path | None, typer.Option("--config", help="Include the local plugins of this config.")]


class ListFormat(StrEnum):
    table = "table"
    json = "json"


@commands.command("plugins")
def show_plugins(
    name: Annotated[str | None, typer.Argument(help="A plugin to describe in full, or a kind to list.")] = None,
    config: ConfigOption = None,
    trust: TrustOption = False,
    format: Annotated[ListFormat, typer.Option(help="The output format.")] = ListFormat.table,
) -> None:
    """List the installed plugins, with their options."""
    from cbrkit.config.catalogue import list_plugins
    from cbrkit.core import ConfigError, unknown

    all_entries = list(list_plugins(_load_registry(config, trust)))
    entries = [entry for entry in all_entries if name in (None, entry.name, entry.kind)]
    if not entries:
        valid_names = [entry.kind for entry in all_entries] + [entry.name for entry in all_entries]
        raise ConfigError(unknown("plugin or kind", name, valid_names))
    if format is ListFormat.json:
        print_json([_serialize_entry(entry) for entry in entries])
    elif all(entry.name == name for entry in entries):
        for entry in entries:
            _print_entry(entry)
    else:
        print_table(("kind", "name", "from", "options"), map(_create_entry_row, entries))
        print_to_stderr(*(entry.error for entry in entries if entry.error), "`cbrkit plugins NAME` describes one.")


@commands.command("schema")
def write_json_schema(
    output: Annotated[Path | None, typer.Option("-o", "--output", help="A file to write, instead of stdout.")] = None,
    config: ConfigOption = None,
    trust: TrustOption = False,
    force: ForceOption = False,
) -> None:
    """Print the JSON Schema of a config, for completion in an editor."""
    from cbrkit.config.json_schema import build_json_schema
    from cbrkit.io.writing import replace_atomically

    validate_output_path(output, force, [config])
    schema = build_json_schema(_load_registry(config, trust))
    if output is None:
        print_json(schema)
        return
    with replace_atomically(output) as temporary_path:
        temporary_path.write_text(json.dumps(schema, indent=1) + "\n", encoding="utf-8")


@commands.command("new-plugin")
def create_plugin_package(
    name: Annotated[str, typer.Argument(help="The plugin's name in configs.", show_default=False)],
    kind: Annotated[str, typer.Option(help=f"One of {PLUGIN_KINDS}.")] = "measure",
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="The output directory; by default cbrkit-NAME.")
    ] = None,
) -> None:
    """Generate a package with a working plugin and its test."""
    from cbrkit.testing.scaffold import write_package

    print_lines(write_package(name, kind, output))
    print_to_stderr("Wrote the package. In its directory: pip install -e . pytest && pytest")


def _load_registry(config: Path | None, trust: bool) -> Registry | None:
    from cbrkit.config import read_config

    return None if config is None else read_config(config, trust=trust).registry


def _serialize_entry(entry: CatalogueEntry) -> dict[str, object]:
    options = [
        {
            "name": option.name,
            "takes": option.type_description,
            "default": option.default,
            "description": option.description,
        }
        for option in entry.options
    ]
    return {
        "kind": entry.kind,
        "name": entry.name,
        "source": entry.source,
        "description": entry.description,
        "fault": entry.error,
        "options": options,
    }


def _create_entry_row(entry: CatalogueEntry) -> Row:
    options = ", ".join(option.name for option in entry.options) if entry.plugin else "(broken)"
    return entry.kind, entry.name, entry.source, options


def _print_entry(entry: CatalogueEntry) -> None:
    print_lines(f"{entry.name}: {entry.kind}, {entry.source}", "", entry.description, "")
    if entry.options:
        rows = [
            (option.name, option.type_description, option.default or "(required)", option.description)
            for option in entry.options
        ]
        print_table(("option", "takes", "default", "meaning"), rows)
        print_lines("")
