"""The `init` and `import` commands, which generate a config from the user's files."""

import json
import os
import re
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cbrkit.cli.arguments import ForceOption, parse_pairs, validate_output_path
from cbrkit.cli.console import print_lines, print_to_stderr

if TYPE_CHECKING:
    from cbrkit.io import Sheet

commands = typer.Typer()

MAX_INLINE_CELLS = 2000  # a larger import goes to a CSV file, which a spreadsheet can edit

HINT_BY_ERROR_SUBSTRING = {
    "`read:": "A setting goes under `read:` in the config; or run this again with --read KEY=VALUE --force.",
    "is not a number": "Correct the cell, or empty it. If the column has labels, make its type `category`.",
}

OutputOption = Annotated[Path | None, typer.Option("-o", "--output", help="The YAML file to write, instead of stdout.")]
SolutionOption = Annotated[list[str] | None, typer.Option("--solution", help="The column to predict; may be repeated.")]
EncodingOption = Annotated[
    str | None, typer.Option(help="The encoding of a text file, such as cp1252. By default UTF-8.")
]


@commands.command("init")
def initialize_config(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="The cases: files, a directory or a database.")],
    solution: SolutionOption = None,
    output: OutputOption = None,
    id: Annotated[str | None, typer.Option("--id", help="The id column.")] = None,
    types: Annotated[
        list[str] | None, typer.Option("--type", metavar="COLUMN=TYPE", help="A type, instead of the inferred one.")
    ] = None,
    ignore: Annotated[list[str] | None, typer.Option(help="A column to exclude; may be repeated.")] = None,
    encoding: EncodingOption = None,
    decimal: Annotated[str | None, typer.Option(help="The decimal mark: . or ,")] = None,
    dates: Annotated[str | None, typer.Option(help="day_first, month_first, or a format such as %d/%m/%y.")] = None,
    sheet: Annotated[str | None, typer.Option(help="The sheet of a workbook, or the table of a database.")] = None,
    query: Annotated[str | None, typer.Option(help="The SELECT statement that returns a database's cases.")] = None,
    read: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Any other setting of `read:`, such as skip_last=1.")
    ] = None,
    force: ForceOption = False,
) -> None:
    """Write an initial config for a table of cases, inferring each column's type."""
    from cbrkit.config.inference.table_config import infer_from_sheets, validate_read_options
    from cbrkit.config.inference.template import render_config_template
    from cbrkit.core import DataError
    from cbrkit.io import read_sheets

    validate_output_path(output, force, files)
    named_options = {"encoding": encoding, "decimal": decimal, "dates": dates, "sheet": sheet, "query": query}
    read_options = validate_read_options(
        parse_pairs(read) | {key: value for key, value in named_options.items() if value is not None}
    )
    try:
        sheets = read_sheets(files, read_options)
    except DataError as error:
        raise DataError(_replace_settings_with_options(str(error))) from error
    inference = infer_from_sheets(sheets, read_options, solution, id, parse_pairs(types), ignore)

    paths = [_make_relative_to_config(file, output) for file in files]
    config: dict[str, object] = {}
    if "://" not in files[0]:
        config["name"] = Path(files[0]).absolute().stem
    config |= {"cases": paths if len(paths) > 1 else paths[0]}
    config |= {"store": _choose_store_name(output, files), **inference.config}
    load_error = _find_load_error(config, sheets)
    _write_config(render_config_template(config, inference), output)

    print_to_stderr(*(f"{column}: {note}" for column, note in inference.notes.items()))
    print_to_stderr(*(f"{column}: left out, as {reason}" for column, reason in inference.excluded_columns.items()))
    print_to_stderr(*(f"warning: {message}" for message in inference.warnings))
    if inference.cost_suggestion:
        print_to_stderr(f"{inference.cost_suggestion.reason}. The config's last comment suggests `costs`.")
    if any(re.fullmatch(r"-?\d+[.,]\d+", name) for name in sheets[0].columns):
        print_to_stderr("warning: the first row looks like a case, but was read as the header; add a header row")
    if load_error:
        hints = "".join(f"\n{hint}" for substring, hint in HINT_BY_ERROR_SUBSTRING.items() if substring in load_error)
        prefix = f"wrote {output}, but " if output else ""
        raise DataError(f"{prefix}the cases will not load until this is fixed:\n{load_error}{hints}")
    if not solution:
        print_to_stderr("Without --solution COLUMN, it can retrieve cases but not solve.")
    if output:
        case_count = sum(source.rows for source in sheets)
        next_command = f"cbrkit {'evaluate' if solution else 'check'} {shlex.quote(str(output))}"
        print_to_stderr(f"Wrote {output} for {case_count:,} cases. Next: {next_command}")
    elif sys.stdout.isatty():
        print_to_stderr("To save this config, add -o NAME.yaml.")


@commands.command("import")
def import_case_base(
    file: Annotated[
        Path, typer.Argument(help="Weka's .arff, C4.5's .names or .data, or a format that a plugin adds (.prj).")
    ],
    output: OutputOption = None,
    solution: SolutionOption = None,
    encoding: EncodingOption = None,
    format: Annotated[str | None, typer.Option(help="The importer, if the extension does not identify it.")] = None,
    force: ForceOption = False,
) -> None:
    """Convert another tool's case base, with its types and its similarity model."""
    from cbrkit.config.importing import import_file
    from cbrkit.io import dump_yaml, write_table
    from cbrkit.io.writing import format_yaml_comment

    validate_output_path(output, force, [file])
    imported = import_file(file, solution, encoding=encoding, format=format)
    config = imported.config
    cases = config["cases"]
    if output and sum(map(len, cases)) > MAX_INLINE_CELLS:
        cases_path = output.with_suffix(".cases.csv")
        validate_output_path(cases_path, force, [file])
        write_table(cases, cases_path)
        config["cases"] = cases_path.name
    config["store"] = _choose_store_name(output, [str(file)])
    comment = "\n".join([f"Imported from {file.name}.", *(f"- {note}" for note in imported.notes)])
    _write_config(format_yaml_comment(comment) + dump_yaml(config), output)
    print_to_stderr(*imported.notes)
    if output:
        print_to_stderr(f"Wrote {output} for {len(cases):,} cases.")


def _replace_settings_with_options(message: str) -> str:
    """Rewrite the `read:` settings in an error message as options of `init`, because no config exists yet.

    >>> _replace_settings_with_options("Choose one with `read: {sheet: May 2024}`")
    "Choose one with --read 'sheet=May 2024'"
    """
    return re.sub(r"`read: \{(\w+): (.*?)\}`", lambda match: f"--read {shlex.quote(f'{match[1]}={match[2]}')}", message)


def _choose_store_name(config_path: Path | None, case_files: list[str]) -> str:
    """Return the store's file name. The config states it, so that renaming the config keeps what was learned."""
    if config_path is None:
        return f"{'cases' if '://' in case_files[0] else Path(case_files[0]).absolute().stem}.learned.sqlite"
    store_path = config_path.with_suffix(".sqlite")
    is_case_file = any(store_path.resolve() == Path(file).resolve() for file in case_files)
    return f"{config_path.stem}.learned.sqlite" if is_case_file else store_path.name


def _make_relative_to_config(file: str, config_path: Path | None) -> str:
    """Return `file` relative to the config's directory. A URL, or an absolute path elsewhere, is unchanged."""
    if config_path is None or "://" in file:
        return file
    path = Path(file)
    config_directory = config_path.absolute().parent
    if path.is_absolute() and path.parent != config_directory:
        return file
    resolved_path = path.absolute().parent.resolve() / path.name
    try:
        return Path(os.path.relpath(resolved_path, config_directory.resolve())).as_posix()
    except ValueError:  # on Windows, the paths are on different drives
        return resolved_path.as_posix()


def _find_load_error(config: Mapping[str, object], sheets: list[Sheet]) -> str | None:
    """Return the message of the DataError that loading the cases would raise. An invalid config raises."""
    from cbrkit.config import read_config
    from cbrkit.core import DataError
    from cbrkit.io.parsing.tables import parse_case_table

    resolved_config = read_config(config)
    try:
        parse_case_table(sheets, resolved_config.schema, resolved_config.config.read)
    except DataError as error:
        return str(error)
    return None


def _write_config(text: str, output: Path | None) -> None:
    """Print a config, or write it to `output` with a JSON Schema for completion in editors."""
    if output is None:
        print_lines(text.rstrip())
        return
    from cbrkit.config.inference.template import SCHEMA_FILE
    from cbrkit.config.json_schema import build_json_schema
    from cbrkit.io.writing import replace_atomically

    with replace_atomically(output) as temporary_path:
        temporary_path.write_text(f"# yaml-language-server: $schema={SCHEMA_FILE}\n{text}", encoding="utf-8")
    schema_path = output.with_name(SCHEMA_FILE)
    if output.is_file() and not output.is_symlink() and not schema_path.exists():
        with replace_atomically(schema_path) as temporary_path:
            temporary_path.write_text(json.dumps(build_json_schema()), encoding="utf-8")
