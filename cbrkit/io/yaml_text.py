"""Reads YAML with its scalars as text, for the schema to parse, and with the line number of every key."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from cbrkit.core import ConfigError, DataError, quote
from cbrkit.io import limits
from cbrkit.io.reader import Reading

type Event = Any
"""A `yaml.Event`, whose attributes depend on its class."""

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULL_SCALARS = frozenset({"", "~", "null", "Null", "NULL"})
_STANDARD_TYPES = ("str", "int", "float", "bool", "null", "timestamp", "seq", "map")
_ALLOWED_TAGS = frozenset({None, "!", *(f"tag:yaml.org,2002:{name}" for name in _STANDARD_TYPES)})


@dataclass(frozen=True)
class Document:
    """A parsed YAML file."""

    path: Path
    content: Any
    text: str

    @cached_property
    def root(self) -> yaml.Node | None:
        root: yaml.Node | None = next(yaml.compose_all(self.text, _Loader), None)
        return root

    def find_line_number(self, key_path: Sequence[str | int]) -> int:
        """Return the line of the deepest key or item of `key_path` that exists."""
        node = self.root
        line_number = 1
        for key in key_path:
            if isinstance(node, yaml.MappingNode):
                for key_node, value_node in node.value:
                    if key_node.value == key:
                        node = value_node
                        line_number = key_node.start_mark.line + 1
                        break
            elif isinstance(node, yaml.SequenceNode) and isinstance(key, int) and key < len(node.value):
                node = node.value[key]
                line_number = node.start_mark.line + 1
        return line_number


def read_yaml(path: Path, reading: Reading | None = None) -> Document:
    """Read a config or, with `reading`, a file of cases. No tag runs any code."""
    error_class = ConfigError if reading is None else DataError
    try:
        with path.open("rb") as file:
            data = file.read(limits.MAX_YAML_BYTES + 1)
        if len(data) > limits.MAX_YAML_BYTES:
            max_megabytes = limits.MAX_YAML_BYTES // limits.MEGABYTE
            raise error_class(f"{path} is over the limit of {max_megabytes} MB for YAML; use CSV")
        text = reading.decode(data, path) if reading else data.decode("utf-8-sig")
        return Document(path, _DocumentBuilder(text).build_document(), text)
    except yaml.MarkedYAMLError as error:
        line_number = error.problem_mark.line + 1 if error.problem_mark else 1
        raise error_class(f"{path}:{line_number}: {_describe_syntax_error(error, text)}") from None
    except UnicodeDecodeError as error:
        line_number = data.count(b"\n", 0, error.start) + 1
        raise error_class(f"{path}:{line_number}: the text is not UTF-8; save it in that encoding") from None
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise error_class(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def _describe_syntax_error(error: yaml.MarkedYAMLError, text: str) -> str:
    """Return the parser's message, with hints for common mistakes."""
    message = str(error.problem)
    if "nesting depth" in message:
        return limits.NESTING_ERROR
    mark = error.problem_mark
    line = "".join(text.split("\n")[mark.line : mark.line + 1]) if mark else ""
    if error.context_mark and error.context:
        message += f" ({error.context} from line {error.context_mark.line + 1})"
    if "\t" in line:
        message += "; indent with spaces, not tabs"
    if "\xa0" in text:
        message += "; replace the no-break spaces in this file with plain ones"
    if "mapping values" in str(error.problem):
        message += "; write several options as {type: number, weight: 2}, and put quotes round a text that has ': '"
    if "\\" in line and "quoted" in str(error.context):
        message += "; write a path with / or in single quotes, since \\ is an escape between double ones"
    return message


class _Anchor(NamedTuple):
    value: object
    expanded_size: int
    height: int


class _DocumentBuilder:
    """Builds the content from parser events, so that it can stop as soon as a limit is exceeded."""

    def __init__(self, text: str) -> None:
        self._next_event = _Loader(text).get_event
        self._anchors: dict[str, _Anchor] = {}
        self._total_size = 0
        self._aliased_size = 0
        self._max_depth = 0

    def build_document(self) -> object:
        content = None
        is_first = True
        while not isinstance(event := self._next_event(), yaml.StreamEndEvent):
            if isinstance(event, yaml.NodeEvent):
                value = self._build_node(event, 0)
                if is_first:
                    content = value
                elif value is not None:
                    raise _create_error(event, "a second document starts here; remove the `---`, or write one list")
                is_first = False
        return content

    def _build_node(self, event: Event, depth: int) -> object:
        if type(event) is yaml.AliasEvent:
            return self._resolve_alias(event, depth)
        if event.tag not in _ALLOWED_TAGS:
            message = f"the tag {quote(event.tag)} is not allowed; put quotes round text that starts with !"
            raise _create_error(event, message)
        if event.anchor is None:
            return self._build_value(event, depth)
        size_before = self._total_size
        max_depth_before = self._max_depth
        self._max_depth = depth
        value = self._build_value(event, depth)
        if event.anchor in self._anchors:
            raise _create_error(event, f"the anchor {quote(event.anchor)} is there twice")
        self._anchors[event.anchor] = _Anchor(value, self._total_size - size_before, self._max_depth - depth)
        self._max_depth = max(self._max_depth, max_depth_before)
        return value

    def _build_value(self, event: Event, depth: int) -> object:
        if type(event) is yaml.ScalarEvent:
            self._total_size += 1 + len(event.value) // 16
            is_null = event.value in _NULL_SCALARS and (event.implicit[0] or str(event.tag).endswith(":null"))
            return None if is_null else event.value
        self._total_size += 1
        self._record_depth(event, depth + 1)
        if type(event) is yaml.MappingStartEvent:
            return self._build_mapping(event, depth + 1)
        items = []
        while type(item_event := self._next_event()) is not yaml.SequenceEndEvent:
            items.append(self._build_node(item_event, depth + 1))
        return items

    def _build_mapping(self, start_event: Event, depth: int) -> dict[str, object]:
        merged_items: dict[str, object] = {}
        items: dict[str, object] = {}
        while type(key_event := self._next_event()) is not yaml.MappingEndEvent:
            key = self._build_node(key_event, depth)
            if type(key_event) is yaml.ScalarEvent:
                key = key_event.value  # as a key, `null` is text
            if not isinstance(key, str):
                raise _create_error(key_event, f"a key is {quote(key)}; it must be a single value")
            value_event = self._next_event()
            value = self._build_node(value_event, depth)
            is_value_omitted = value is None and getattr(value_event, "value", None) == ""
            if key == "<<" and getattr(key_event, "implicit", [False])[0]:
                sources = value if isinstance(value, list) else [value]
                for source in sources:
                    if not isinstance(source, dict):
                        raise _create_error(key_event, f"`<<` merges mappings, not {quote(source)}")
                    for name, item in source.items():
                        merged_items.setdefault(name, item)
            elif key in items:
                raise _create_error(key_event, f"the key {quote(key)} is there twice")
            elif is_value_omitted and start_event.flow_style and key[:1].isdigit():  # as in {size: 1,5}
                message = f"{quote(key)} has no value; between braces, put quotes round a value with a comma"
                raise _create_error(key_event, message)
            else:
                items[key] = value
        return merged_items | items if merged_items else items

    def _resolve_alias(self, event: Event, depth: int) -> object:
        anchor = self._anchors.get(event.anchor)
        if anchor is None:
            raise _create_error(event, f"the alias {quote(event.anchor)} has no anchor before it, or is inside its own")
        self._total_size += anchor.expanded_size
        self._aliased_size += anchor.expanded_size
        if self._aliased_size > limits.MAX_ALIASED_VALUES:
            raise _create_error(event, f"its aliases expand past the limit of {limits.MAX_ALIASED_VALUES:,} values")
        self._record_depth(event, depth + anchor.height)
        return anchor.value

    def _record_depth(self, event: Event, depth: int) -> None:
        self._max_depth = max(self._max_depth, depth)
        if depth > limits.MAX_NESTING_DEPTH:
            raise _create_error(event, limits.NESTING_ERROR)


def _create_error(event: Event, message: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=message, problem_mark=event.start_mark)
