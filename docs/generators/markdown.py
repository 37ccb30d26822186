"""Markdown formatting for the generated reference."""

import inspect
import re
from collections.abc import Iterable, Sequence

GENERATED_NOTE = "Generated from the source by `make docs`."
SECTION_START = re.compile(r"^(Args|Returns|Yields|Raises|Attributes|Examples?):$|^>>>", re.MULTILINE)


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table, or an empty string if there are no rows."""
    body = [[_escape_cell(cell) for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *body]) if body else ""


def format_code_list(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def get_description(docstring: str | None) -> str:
    """Return a docstring up to its first section or doctest."""
    return SECTION_START.split(inspect.cleandoc(docstring or ""))[0].strip()


def get_description_line(docstring: str | None) -> str:
    return " ".join(get_description(docstring).split())


def _escape_cell(text: str) -> str:
    text = re.sub(r"`[^`]*`|<", lambda match: "&lt;" if match[0] == "<" else match[0], text)
    return " ".join(text.split()).replace("|", "\\|")
