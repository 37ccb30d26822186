"""The importer for C4.5 and C5.0 files: STEM.names declares the attributes, and STEM.data has the cases."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar, NamedTuple

from cbrkit.core import DataError, Examples, fold, quote
from cbrkit.io.importer import Declaration, Imported, Importer, category_of, enumerate_lines
from cbrkit.io.reader import Reading

# A full stop ends an entry only before white space, so that 2.5 is one value.
_TOKEN = re.compile(r"((?:[^\\,:|.]|\\.?|\.(?![\s|]|$))*)([,:|.]|$)")
_TYPE_NAMES = {"continuous": "number", "date": "date", "time": "time", "timestamp": "datetime", "label": "any"}


class Token(NamedTuple):
    text: str
    terminator: str
    """A comma, a colon or a full stop; empty at the end of a line."""


def _write_sample(path: Path) -> None:
    path.write_text("buy, skip.\nprice: continuous.\n")
    path.with_suffix(".data").write_text("9100, buy\n")


class C45Importer(Importer):
    """C4.5's .names with the .data beside it. The class is the solution."""

    name: ClassVar[str] = "names"
    examples: ClassVar[Examples] = ({"sample": _write_sample},)

    def convert(self, path: Path, reading: Reading) -> Imported:
        notes: list[str] = []
        columns, target = _read_declarations(_get_sibling_path(path, ".names"), reading, notes)
        declarations = {name: declaration for name, declaration in columns.items() if declaration is not None}
        info = [name for name, declaration in declarations.items() if declaration == "any" and name != target]
        problem = {name: declaration for name, declaration in declarations.items() if name not in (target, *info)}
        rows = _read_rows(_get_sibling_path(path, ".data"), reading, list(columns))
        cases = [{name: row[name] for name in declarations} for row in rows]
        test_path = _get_sibling_path(path, ".test")
        if test_path.exists():
            notes.append(f"The test cases in {test_path.name} are left out.")
        solution = {target: declarations[target]}
        config = {"name": path.stem, "problem": problem, "solution": solution, "info": info, "cases": cases}
        return Imported(config, notes)


def _get_sibling_path(path: Path, suffix: str) -> Path:
    return path.with_suffix(suffix.upper() if path.suffix.isupper() else suffix)


def _tokenize_line(line: str) -> list[Token]:
    tokens = []
    for raw_text, terminator in _TOKEN.findall(line):
        text = " ".join(re.sub(r"\\(.)", r"\1", raw_text).split())
        is_last = terminator in ("", "|")  # a bar starts a comment
        if text or not is_last:
            tokens.append(Token(text, terminator.strip("|")))
        if is_last:
            break
    return tokens


def _read_entries(path: Path, reading: Reading) -> Iterator[tuple[int, list[Token]]]:
    """Yield each entry with its line number. It ends at a full stop, or at a line end without a comma or colon."""
    entry: list[Token] = []
    for line_number, line in enumerate_lines(reading.decode(path.read_bytes(), path)):
        for token in _tokenize_line(line):
            if token.text or entry or token.terminator != ".":
                entry.append(token)
            if entry and token.terminator in ("", "."):
                yield line_number, entry
                entry = []
    if entry:
        raise DataError(f"{path}: it ends in the middle of the entry that starts with {quote(entry[0].text)}")


def _read_declarations(path: Path, reading: Reading, notes: list[str]) -> tuple[dict[str, Declaration], str]:
    """Return the declaration of each .data column (None for an ignored one), and the name of the solution."""
    entries = _read_entries(path, reading)
    _, class_entry = next(entries, (0, [Token("", ":")]))
    columns: dict[str, Declaration] = {}
    folded_names: set[str] = set()
    for line_number, ((name, terminator), *value_tokens) in entries:
        values = [token.text for token in value_tokens]
        location = f"{path}, line {line_number}"
        if fold(name) in folded_names:
            raise DataError(f"{location}: {quote(name)} is there twice")
        if terminator != ":" or not name or not values:
            raise DataError(f"{location}: {quote(name)} is no attribute; write `name: continuous.` or `name: a, b.`")
        if values[0].startswith("=") or name in ("attributes excluded", "attributes included"):
            notes.append(f"The entry {quote(name)} is left out: formulas and selections are not carried over.")
            continue
        folded_names.add(fold(name))
        columns[name] = _parse_declaration(values)
        if columns[name] is None:
            notes.append(f"The attribute {quote(name)} is left out, as {path.name} says to ignore it.")

    classes = [token.text for token in class_entry]
    has_colon = class_entry[0].terminator == ":"
    if classes[0] in columns and (len(classes) == 1 or has_colon):  # C5.0 names an attribute instead of the classes
        target = classes[0]
        if len(classes) > 1:
            notes.append(f"The thresholds on {quote(target)} are left out: it is a number.")
    elif columns and not has_colon:
        target = "class"
        while target in folded_names:
            target += "_"
        columns[target] = "number" if classes == ["continuous"] else category_of(classes)
    else:
        raise DataError(f"{path}: it must list the classes, as `yes, no.`, and then the attributes")
    if columns[target] is None:
        raise DataError(f"{path}: the class {quote(target)} is to be ignored")
    return columns, target


def _parse_declaration(values: list[str]) -> Declaration | None:
    keyword = values[0].lower() if len(values) == 1 else ""
    if keyword == "ignore":
        return None
    if keyword in _TYPE_NAMES or re.fullmatch(r"discrete( \d+)?", keyword):
        return _TYPE_NAMES.get(keyword, "category")
    declaration = category_of([values[0].removeprefix("[ordered]"), *values[1:]])
    is_ordered = values[0].startswith("[ordered]") and isinstance(declaration, dict)
    return declaration | {"type": "ordinal"} if is_ordered else declaration


def _read_rows(path: Path, reading: Reading, names: list[str]) -> Iterator[dict[str, str | None]]:
    for line_number, line in enumerate_lines(reading.decode(path.read_bytes(), path)):
        values = [token.text for token in _tokenize_line(re.sub(r"\\?:", r"\\:", line))]
        if not values:
            continue
        if len(values) != len(names):
            raise DataError(f"{path}, line {line_number}: it has {len(values)} values, not {len(names)}: {quote(line)}")
        yield {name: None if value in ("?", "N/A") else value for name, value in zip(names, values, strict=True)}
