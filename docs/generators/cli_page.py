"""The command reference, from the Typer application."""

from collections import Counter
from collections.abc import Iterator
from enum import StrEnum

import typer

from cbrkit.cli import app
from docs.generators.markdown import (
    GENERATED_NOTE,
    format_code_list,
    format_table,
    get_description,
    get_description_line,
)

MIN_COMMANDS_FOR_COMMON_ARGUMENT = 3
ARGUMENT_HEADER = ("Argument", "Meaning")


def iter_cli_blocks() -> Iterator[str]:
    yield "# Command reference"
    yield f"{GENERATED_NOTE} Results go to stdout; progress, notices and errors to stderr. Invalid input exits with 2."
    commands = typer.main.get_command(app).commands
    summaries = {name: get_description(command.help).split("\n\n")[0] for name, command in commands.items()}
    yield format_table(("Command", "Does"), ((f"[{name}](#cbrkit-{name})", text) for name, text in summaries.items()))
    row_counts = Counter(_format_row(parameter) for command in commands.values() for parameter in command.params)
    common_rows = [row for row, count in row_counts.items() if count >= MIN_COMMANDS_FOR_COMMON_ARGUMENT]
    yield "## Common arguments"
    yield format_table(ARGUMENT_HEADER, common_rows)
    for name, command in commands.items():
        arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
        options = [parameter for parameter in command.params if parameter not in arguments]
        common_options = [option.opts[-1] for option in options if _format_row(option) in common_rows]
        usage = " ".join(["cbrkit", name, *map(_format_usage, arguments)])
        suffix = f" Common options: {format_code_list(common_options)}." if common_options else ""
        yield f"## cbrkit {name}"
        yield f"`{usage}`: {get_description_line(command.help)}{suffix}"
        yield format_table(ARGUMENT_HEADER, (row for row in map(_format_row, command.params) if row not in common_rows))


def _format_usage(parameter) -> str:
    """Typer's own usage text differs between its versions."""
    choices = type(parameter.default) if isinstance(parameter.default, StrEnum) else ()
    value = parameter.metavar or "|".join(choices) or parameter.name.upper()
    if parameter.param_type_name == "argument":
        return value if parameter.required or value.startswith("[") else f"[{value}]"
    return ", ".join(parameter.opts + parameter.secondary_opts) + ("" if parameter.is_flag else f" {value}")


def _format_row(parameter) -> tuple[str, str]:
    meaning = parameter.help or ""
    if not (parameter.required or parameter.default is None or parameter.default is False):
        meaning += f" Default: `{parameter.default}`."
    if parameter.required and parameter.param_type_name == "option":
        meaning += " Required."
    return f"`{_format_usage(parameter)}`", meaning
