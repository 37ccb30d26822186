"""The importer for Weka's ARFF format."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from cbrkit.core import DataError, Examples, fold, quote
from cbrkit.io import limits
from cbrkit.io.importer import Declaration, Imported, Importer, category_of, enumerate_lines
from cbrkit.io.java_dates import parse_java_date, strptime_format
from cbrkit.io.reader import Reading

_TOKEN = re.compile(
    r"""[\s,]*(?:(?P<end>%.*|\Z)|(?P<brace>[{}])"""
    r"""|'(?P<single_quoted>[^'\\]*(?:\\.[^'\\]*)*)'|"(?P<double_quoted>[^"\\]*(?:\\.[^"\\]*)*)\""""
    r"""|(?P<word>[^\s,{}%'"][^\s,{}%]*))"""
)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


class QuotedToken(str):
    """A token in quotes, which is a value even if it is `?` or a brace."""


@dataclass
class ArffAttribute:
    name: str
    declaration: Declaration | None
    """None for a relational attribute, which is not imported."""
    sparse_default: str | None = "0"
    """The value in a sparse row that omits the attribute."""
    date_format: str | None = None

    def parse_token(self, token: str) -> str | None:
        if _is_symbol(token, "?"):
            return None
        if self.date_format is None:
            return str(token)
        try:
            timestamp = parse_java_date(str(token), self.date_format)
        except ValueError as error:
            raise ValueError(f"{self.name}: {error}") from None
        return (timestamp.date() if self.declaration == "date" else timestamp).isoformat()


class ArffImporter(Importer):
    """Weka's ARFF, dense or sparse. The last attribute is the solution, as in Weka."""

    name: ClassVar[str] = "arff"
    examples: ClassVar[Examples] = (
        {"sample": "@attribute fuel {diesel}\n@attribute price numeric\n@data\ndiesel,9100\n"},
    )

    def convert(self, path: Path, reading: Reading) -> Imported:
        lines = enumerate_lines(reading.decode(path.read_bytes(), path))
        current_line_number = 1

        def tokenize_lines() -> Iterator[list[str]]:
            nonlocal current_line_number
            for line_number, line in lines:
                current_line_number = line_number
                if tokens := _tokenize_line(line):
                    yield tokens

        try:
            return _convert_rows(tokenize_lines())
        except ValueError as error:
            raise DataError(f"{path}, line {current_line_number}: {error}") from None


def _is_symbol(token: str, symbol: str) -> bool:
    return token == symbol and not isinstance(token, QuotedToken)


def _tokenize_line(line: str) -> list[str]:
    tokens: list[str] = []
    position = 0
    while (match := _TOKEN.match(line, position)) and match["end"] is None:
        if unquoted := match["brace"] or match["word"]:
            tokens.append(unquoted)
        else:
            quoted = match["single_quoted"] or match["double_quoted"] or ""
            tokens.append(QuotedToken(re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), quoted)))
        position = match.end()
    if match is None:
        raise ValueError(f"a quote is not closed in {quote(line[position:])}")
    return tokens


def _convert_rows(rows: Iterator[list[str]]) -> Imported:
    relation, attributes = _parse_header(rows)
    cases = []
    weighted_count = 0
    for tokens in rows:
        has_weight = len(tokens) > 3 and _is_symbol(tokens[-3], "{") and _is_symbol(tokens[-1], "}")
        if has_weight:
            weighted_count += tokens[-2] not in ("1", "1.0")
            tokens = tokens[:-3]
        parse_row = _parse_sparse_row if _is_symbol(tokens[0], "{") else _parse_dense_row
        pairs = zip(attributes, parse_row(tokens, attributes), strict=True)
        cases.append({attribute.name: value for attribute, value in pairs if attribute.declaration})
        if len(cases) * len(attributes) > limits.MAX_SHEET_CELLS:
            raise ValueError(f"the table has more than {limits.MAX_SHEET_CELLS:,} cells, which is the limit")

    notes = []
    problem = {}
    for attribute in attributes:
        if not attribute.declaration:
            notes.append(f"The relational attribute {quote(attribute.name)} is left out.")
        elif attribute.declaration == "string":
            word_count = sum(len((case[attribute.name] or "").split()) for case in cases)
            problem[attribute.name] = "text" if word_count > 3 * len(cases) else "string"
        else:
            problem[attribute.name] = attribute.declaration
    if weighted_count:
        notes.append(f"Instance weights are left out ({weighted_count} had one): every case counts alike.")
    solution = dict([problem.popitem()]) if len(problem) > 1 else {}
    return Imported({"name": relation, "problem": problem, "solution": solution, "cases": cases}, notes)


def _parse_header(rows: Iterator[list[str]]) -> tuple[str | None, list[ArffAttribute]]:
    """Consume the rows up to `@data`, and return the relation's name and attributes."""
    relation = None
    relational_depth = 0
    attributes: dict[str, ArffAttribute] = {}
    for keyword, *arguments in rows:
        match keyword.lower():
            case "@relation":
                relation = " ".join(arguments)
            case "@attribute":
                attribute = _parse_attribute(arguments)
                if not relational_depth and attributes.setdefault(fold(attribute.name), attribute) is not attribute:
                    raise ValueError(
                        f"the attribute {quote(attribute.name)} is there twice; letter case does not count"
                    )
                if attribute.declaration is None:
                    relational_depth += 1
            case "@end" if relational_depth:
                relational_depth -= 1
            case "@data" if attributes and not arguments:
                return relation, list(attributes.values())
            case _:
                raise ValueError(f"got {quote(str(keyword))}; expected @relation, @attribute, or @data after them")
    raise ValueError("the file ends without @data")


def _parse_attribute(tokens: list[str]) -> ArffAttribute:
    if len(tokens) < 2:
        raise ValueError("an attribute needs a name and a type")
    name = str(tokens[0]).strip()
    type_name = tokens[1].lower()
    if _is_symbol(tokens[1], "{"):
        labels = [str(token) for token in tokens[2:-1]]
        if not _is_symbol(tokens[-1], "}"):
            raise ValueError(f"the values of {quote(name)} lack their closing brace")
        return ArffAttribute(name, category_of(labels), sparse_default=next(iter(labels), None))
    if type_name == "date":
        date_format = str(tokens[2]) if len(tokens) > 2 else "yyyy-MM-dd'T'HH:mm:ss"
        declaration = "datetime" if re.search("%[HIMSz]", strptime_format(date_format)) else "date"
        return ArffAttribute(name, declaration, sparse_default="1970-01-01", date_format=date_format)
    # Weka treats `integer` as any number, and real files have fractions in such columns.
    if re.match(r"(numeric|real|integer)\b", type_name):
        return ArffAttribute(name, "number")
    if type_name in ("string", "relational"):
        return ArffAttribute(name, "string" if type_name == "string" else None, sparse_default=None)
    raise ValueError(
        f"{quote(name)} has the type {quote(type_name)}. Allowed: numeric, real, integer, string, date, {{a, b}}"
    )


def _parse_dense_row(tokens: list[str], attributes: list[ArffAttribute]) -> list[str | None]:
    if len(tokens) != len(attributes):
        raise ValueError(f"it has {len(tokens)} values for {len(attributes)} attributes; write ? for a missing one")
    return [attribute.parse_token(token) for attribute, token in zip(attributes, tokens, strict=True)]


def _parse_sparse_row(tokens: list[str], attributes: list[ArffAttribute]) -> list[str | None]:
    if len(tokens) % 2 or not _is_symbol(tokens[-1], "}"):
        raise ValueError("a sparse row is pairs of an index and a value, between braces")
    values = [attribute.sparse_default for attribute in attributes]
    index = -1
    for index_token, value_token in zip(tokens[1:-1:2], tokens[2:-1:2], strict=True):
        if not (index_token.isdecimal() and len(index_token) < 10 and index < int(index_token) < len(attributes)):
            raise ValueError(
                f"the index {quote(str(index_token))} is invalid; indices must increase from 0 to {len(attributes) - 1}"
            )
        index = int(index_token)
        values[index] = attributes[index].parse_token(value_token)
    return values
