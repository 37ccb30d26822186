"""Paragraphs and tables that render as plain text in a terminal and as HTML in a notebook."""

import html
import json
import math
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from cbrkit.cases import Attribute, Query, Schema
from cbrkit.cases.blanks import BLANK_LABEL
from cbrkit.cases.preferences import get_preferences

MAX_LINE_WIDTH = 100
MAX_CELL_LENGTH = 28
MAX_LABEL_LENGTH = 60
COLUMN_PADDING = 2
KEY_COLUMN_COUNT = 2  # the leading columns that are repeated when a table wraps
DECIMALS = 4
# Line separators, bidirectional controls and noncharacters.
_UNSAFE_CHARACTERS = frozenset("\u2028\u2029\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069\ufffe\uffff")


def escape_line(text: object) -> str:
    r"""Escape the characters that could control a terminal or start a new line.

    >>> print(escape_line("red\x1b[31m\nline"))
    red\x1b[31m\nline
    """
    text = str(text)
    if text.isprintable():
        return text
    return "".join(
        ascii(char)[1:-1] if char in _UNSAFE_CHARACTERS or unicodedata.category(char) in ("Cc", "Cs") else char
        for char in text
    )


def truncate_text(text: str, max_length: int = MAX_CELL_LENGTH) -> str:
    return text if len(text) <= max_length else text[: max_length - 3] + "..."


def format_number(value: float) -> str:
    """Format with six significant digits, and with an exponent only for extreme magnitudes.

    >>> [format_number(value) for value in (45.0, 2015, 1234567.891, 0.1 + 0.2)]
    ['45', '2015', '1,234,568', '0.3']
    """
    if 1e5 <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value:,.6g}" if abs(value) >= 1e4 else f"{value:.6g}"


def format_percent(share: float) -> str:
    """Format a share without rounding it to 0% or 100%."""
    text = f"{share:.1%}".replace(".0%", "%")
    if text == "0%" and share > 1e-12:
        return "<0.1%"
    if text == "100%" and share < 1 - 1e-9:
        return ">99.9%"
    return text


def format_json_value(value: object) -> str:
    """Format a JSON value for display."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return format_number(value)
    if isinstance(value, list):
        return f"[{', '.join(map(format_json_value, value))}]"
    return escape_line(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str))


def format_label(label: object) -> str:
    """Format a key of `Answer.votes` for display."""
    return BLANK_LABEL if label is None else truncate_text(format_json_value(label), MAX_LABEL_LENGTH)


def format_value(attribute: Attribute, value: object) -> str:
    """Format a typed value for display."""
    return "missing" if value is None else format_json_value(attribute.type.plain(value))


def format_query_value(query: Query, attribute: Attribute) -> str:
    """Format and truncate a query's value or preference."""
    preference = get_preferences(query).get(attribute.slot)
    return truncate_text(
        format_json_value(preference.text) if preference else format_value(attribute, query[attribute.name])
    )


def format_solution(schema: Schema, solution: Mapping[str, object]) -> str:
    """Format a solution on one line."""
    return ", ".join(
        f"{attribute.name} = {format_value(attribute, solution[attribute.name])}" for attribute in schema.solution
    )


def round_preserving_sum(parts: Sequence[float], decimals: int = DECIMALS) -> list[float]:
    """Round by the largest remainder method, so that the parts add up to their rounded sum.

    >>> round_preserving_sum([1 / 3, 1 / 3, 1 / 3], 2)
    [0.34, 0.33, 0.33]
    """
    scaled_parts = [part * 10**decimals for part in parts]
    units = [math.floor(part) for part in scaled_parts]
    indices_by_remainder = sorted(range(len(units)), key=lambda index: units[index] - scaled_parts[index])
    for index in indices_by_remainder[: round(sum(scaled_parts)) - sum(units)]:
        units[index] += 1
    return [unit / 10**decimals for unit in units]


@dataclass(frozen=True)
class TextTable:
    """Labelled rows in titled sections that share their columns."""

    header: Sequence[str]
    sections: Mapping[str, Sequence[Sequence[str]]]

    def render_lines(self) -> Iterator[str]:
        header = list(map(escape_line, self.header))
        sections = {}
        for title, section_rows in self.sections.items():
            indent = "  " if title else ""
            sections[title] = [[indent + escape_line(row[0]), *map(escape_line, row[1:])] for row in section_rows]
        all_rows = [header, *(row for rows in sections.values() for row in rows)]
        widths = [max(map(_get_display_width, column)) + COLUMN_PADDING for column in zip(*all_rows, strict=True)]
        for group_index, columns in enumerate(_wrap_columns(widths)):
            if group_index:
                yield ""
            yield _align_row(header, columns, widths)
            yield _align_row(["-" * (width - COLUMN_PADDING) for width in widths], columns, widths)
            for title, rows in sections.items():
                if title:
                    yield from ("", title)
                yield from (_align_row(row, columns, widths) for row in rows)

    def render_html(self) -> str:
        html_rows = []
        for title, rows in self.sections.items():
            if title:
                html_rows.append(_render_html_row("th", [title], f' colspan="{len(self.header)}"'))
            html_rows += [_render_html_row("td", row) for row in rows]
        return f"<table><thead>{_render_html_row('th', self.header)}</thead><tbody>{''.join(html_rows)}</tbody></table>"


def _get_display_width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len  # slow to import

    return cell_len(text)


def _wrap_columns(widths: Sequence[int]) -> list[list[int]]:
    """Group the column indices so that each group fits on a line and starts with the key columns."""
    groups = [list(range(KEY_COLUMN_COUNT))]
    for column in range(KEY_COLUMN_COUNT, len(widths)):
        line_width = sum(widths[index] for index in (*groups[-1], column)) - COLUMN_PADDING
        if len(groups[-1]) > KEY_COLUMN_COUNT + 1 and line_width > MAX_LINE_WIDTH:
            groups.append(list(range(KEY_COLUMN_COUNT)))
        groups[-1].append(column)
    return groups


def _align_row(row: Sequence[str], columns: Sequence[int], widths: Sequence[int]) -> str:
    return "".join(
        row[column] + " " * (widths[column] - _get_display_width(row[column])) for column in columns
    ).rstrip()


def _render_html_row(tag: str, cells: Iterable[str], attributes: str = "") -> str:
    start_tag = f'<{tag} style="text-align:left"{attributes}>'
    html_cells = "".join(f"{start_tag}{html.escape(escape_line(cell))}</{tag}>" for cell in cells)
    return f"<tr>{html_cells}</tr>"


type Block = Sequence[str] | TextTable
"""The lines of a paragraph, or a table."""


def _render_block_text(block: Block) -> str:
    return "\n".join(block.render_lines() if isinstance(block, TextTable) else map(escape_line, block))


def _render_block_html(block: Block) -> str:
    if isinstance(block, TextTable):
        return block.render_html()
    return f"<p>{'<br>'.join(html.escape(escape_line(line)) for line in block)}</p>"


class RichText(str):
    """A string that also holds the data from which it was rendered, and displays as HTML in a notebook."""

    _blocks: Sequence[Block] = ()

    @classmethod
    def _from_blocks(cls, blocks: Iterable[Block], **attributes: object) -> Self:
        nonempty_blocks = [block for block in blocks if block]
        text = cls("\n\n".join(map(_render_block_text, nonempty_blocks)))
        vars(text).update(attributes, _blocks=nonempty_blocks)
        return text

    def __repr__(self) -> str:
        return str(self)

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)  # the attributes reference the whole case base

    def _repr_html_(self) -> str:
        return "".join(map(_render_block_html, self._blocks))
