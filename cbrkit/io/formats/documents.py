"""The readers for formats with nested values: JSON, JSON Lines, YAML and TOML."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar

from cbrkit.core import DataError, Examples, fold, quote, unknown
from cbrkit.core.errors import format_list
from cbrkit.io import limits
from cbrkit.io.reader import Reader, Reading, format_option
from cbrkit.io.sheet import Sheet
from cbrkit.io.yaml_text import read_yaml


class DocumentReader(Reader):
    """Reads a format whose file has a table of cases or, in a directory, possibly one case."""

    def load_document(self, path: Path, reading: Reading) -> object:
        """Return the file's content as mappings, lists and scalars."""
        raise NotImplementedError

    def read(self, path: Path, reading: Reading) -> Sheet:
        return _extract_sheet(self.load_document(path, reading), reading, str(path))


class JsonReader(DocumentReader):
    """JSON: a list of objects, perhaps under a key; an object of them by id; or an object of columns."""

    name: ClassVar[str] = "json"

    def load_document(self, path: Path, reading: Reading) -> object:
        try:
            return parse_json(reading.decode(path.read_bytes(), path))
        except json.JSONDecodeError as error:
            message = f"{path}, line {error.lineno}: {_describe_json_error(error)}"
            if error.msg == "Extra data":
                message += f". For an object on each line, set {format_option('format', 'jsonl')}"
            raise DataError(message) from None


class JsonLinesReader(Reader):
    """A JSON object on each line."""

    name: ClassVar[str] = "jsonl"

    def read(self, path: Path, reading: Reading) -> Sheet:
        text = reading.decode(path.read_bytes(), path).replace("\r\n", "\n").replace("\r", "\n")
        records: list[object] = []
        line_numbers = []
        errors = {}
        for line_number, line in enumerate(text.split("\n"), 1):
            if not line.strip():
                continue
            line_numbers.append(line_number)
            try:
                records.append(parse_json(line))
            except ValueError as error:
                errors[len(records)] = _describe_json_error(error)
                records.append({})
        return Sheet.of_records(str(path), records, errors, row_name=lambda row: f"line {line_numbers[row]}")


class YamlReader(DocumentReader):
    """YAML, in the same shapes as JSON. Every value is text until the schema parses it."""

    name: ClassVar[str] = "yaml"

    def load_document(self, path: Path, reading: Reading) -> object:
        return read_yaml(path, reading).content


class TomlReader(DocumentReader):
    """TOML: an array of tables such as [[cases]], or a table for each id."""

    name: ClassVar[str] = "toml"
    examples: ClassVar[Examples] = ({"sample": '[[cars]]\nfuel = "diesel"\nprice = 9100\n'},)

    def load_document(self, path: Path, reading: Reading) -> object:
        import tomllib

        text = reading.decode(path.read_bytes(), path)
        # The parser's time and memory are quadratic in the length of a dotted key.
        key_segment = r"""(?:[\w-]+|"[^"\n]*"|'[^'\n]*')[ \t]*\.[ \t]*"""
        if re.search(rf"^[ \t\[]*(?:{key_segment}){{{limits.MAX_NESTING_DEPTH + 1}}}", text, re.MULTILINE):
            raise ValueError(limits.NESTING_ERROR)
        content = tomllib.loads(re.sub(r"\r\n?", "\n", text))
        _validate_depth(content)
        return content


def _build_json_object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    record = dict(pairs)
    if len(record) < len(pairs):
        duplicate = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"the key {quote(duplicate)} is there twice")
    return record


_JSON_DECODER = json.JSONDecoder(object_pairs_hook=_build_json_object, strict=False)


def parse_json(text: str) -> Any:
    """Parse JSON. Raise ValueError for invalid syntax, a duplicate key or nesting beyond the limit."""
    try:
        content = _JSON_DECODER.decode(text)
    except RecursionError:
        raise ValueError(limits.NESTING_ERROR) from None
    if text.count("[") + text.count("{") > limits.MAX_NESTING_DEPTH:
        _validate_depth(content)
    return content


def _describe_json_error(error: ValueError) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return str(error)
    if not error.doc.strip():
        return "it is empty"
    return f"this is not JSON: {error.msg.removesuffix(' at').lower()} at {quote(error.doc[error.pos :][:30])}"


def _validate_depth(content: Any) -> None:
    level = [content]
    for _ in range(limits.MAX_NESTING_DEPTH + 1):
        containers = [item.values() if type(item) is dict else item for item in level if type(item) in (dict, list)]
        if not containers:
            return
        level = list(chain.from_iterable(containers))
    raise ValueError(limits.NESTING_ERROR)


def _extract_sheet(content: object, reading: Reading, origin: str) -> Sheet:
    """Find the table in a document: a list of records, records by id, columns, or a single record."""
    if reading.records is not None:
        content = _follow_key_path(content, reading.records, origin)
    elif isinstance(content, dict):
        content = _unwrap_records(content, origin)
    if isinstance(content, list):
        return Sheet.of_records(origin, content)
    if not isinstance(content, dict) or not content:
        reason = "it is empty" if content in (None, {}) else f"got {quote(content)}"
        raise DataError(f"{origin}: {reason}; write a list of cases, each a mapping from column to value")
    if all(isinstance(item, dict) for item in content.values()):
        ids = list(content)
        has_id = any(fold(key) == "id" for item in content.values() for key in item)
        records = (item if has_id else {"id": id, **item} for id, item in content.items())
        return Sheet.of_records(origin, records, row_name=lambda row: f"case {quote(ids[row])}")
    if all(isinstance(item, list) for item in content.values()):
        lengths = {name: len(column) for name, column in content.items()}
        if len(set(lengths.values())) > 1:
            raise DataError(f"{origin}: its columns differ in length: {quote(lengths)}")
        return Sheet(origin, content, max(lengths.values()))
    return Sheet.of_records(origin, [content])


def _unwrap_records(content: dict[str, object], origin: str) -> object:
    """Return the only list or mapping of records inside `content`, or else `content` itself."""
    table_keys = [key for key, value in content.items() if isinstance(value, list) and dict in map(type, value)]
    if len(table_keys) > 1:
        hint = format_option("records", "...")
        raise DataError(f"{origin} has several lists: {format_list(table_keys)}. Choose one with {hint}")
    if table_keys:
        return content[table_keys[0]]
    first_value = next(iter(content.values()), None)
    if len(content) == 1 and isinstance(first_value, dict):
        inner = _unwrap_records(first_value, origin)
        if isinstance(inner, list):
            return inner
        if isinstance(inner, dict) and inner and all(isinstance(item, dict) for item in inner.values()):
            return inner
    return content


def _follow_key_path(content: object, key_path: str, origin: str) -> object:
    """Return the value at `key_path`, which is one key or several joined by dots."""
    keys = [key_path] if isinstance(content, Mapping) and key_path in content else key_path.split(".")
    for key in keys:
        if not isinstance(content, Mapping) or key not in content:
            raise DataError(f"{origin}: {unknown('key', key, content if isinstance(content, Mapping) else ())}")
        content = content[key]
    return content
