"""The reader for XML whose elements are records."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar
from xml.etree.ElementTree import Element, ParseError

from cbrkit.core import DataError, Examples, fold, unknown
from cbrkit.core.errors import format_list
from cbrkit.io import limits
from cbrkit.io.formats.documents import DocumentReader
from cbrkit.io.reader import Reading, format_option
from cbrkit.io.sheet import Sheet

_FIELD_TAGS = ("field", "column", "attribute", "att", "property")  # as in <field name="price">9100</field>
_SCHEMA_INSTANCE_NAMESPACE = "{http://www.w3.org/2001/XMLSchema-instance}"


def parse_xml(data: bytes | str, origin: object) -> Element:
    """Parse untrusted XML.

    Args:
        data: The document.
        origin: The file's name in error messages.

    Returns:
        The root element.

    Raises:
        DataError: The document is malformed, declares entities, or is nested beyond the limit.

    Example:
        >>> parse_xml('<car fuel="gas"/>', "cars.xml").attrib
        {'fuel': 'gas'}
    """
    from defusedxml import DefusedXmlException, ElementTree

    stream = io.BytesIO(data) if isinstance(data, bytes) else io.StringIO(data)
    depth = 0
    root = Element("")
    try:
        for event, element in ElementTree.iterparse(stream, ("start", "end")):
            root = element  # the last event is the end of the root
            depth += 1 if event == "start" else -1
            if depth > limits.MAX_NESTING_DEPTH:
                raise DataError(f"{origin}: {limits.NESTING_ERROR}")
    except DefusedXmlException:
        raise DataError(f"{origin}: it declares entities, which are not allowed; write their text out") from None
    except (ParseError, ValueError, LookupError) as error:
        raise DataError(f"{origin}: this is not XML, or not in the encoding that it declares: {error}") from None
    return root


class XmlReader(DocumentReader):
    """XML with an element for each case. Its attributes and its children are the columns."""

    name: ClassVar[str] = "xml"
    examples: ClassVar[Examples] = ({"sample": '<cars><car fuel="diesel"><price>9100</price></car></cars>'},)

    def load_document(self, path: Path, reading: Reading) -> object:
        return _convert_element(_read_root(path, reading))

    def read(self, path: Path, reading: Reading) -> Sheet:
        root = _read_root(path, reading)
        if reading.records is None:
            records = _find_records(root, path)
        else:
            records = _filter_by_tag(root.iter(), reading.records)
            if not records:
                raise DataError(f"{path}: {unknown('tag', reading.records, _list_tags(root.iter()))}")
        sheet = Sheet.of_records(str(path), map(_convert_element, records), row_name=lambda row: f"record {row + 1}")
        for cells in sheet.columns.values():
            if list in map(type, cells):  # in a column of lists, an element with one child is a list too
                cells[:] = [list(cell.values()) if type(cell) is dict and len(cell) == 1 else cell for cell in cells]
        return sheet


def _read_root(path: Path, reading: Reading) -> Element:
    data = path.read_bytes()
    return parse_xml(reading.decode(data, path) if reading.encoding else data, path)


def _strip_namespace(name: str) -> str:
    return name.rpartition("}")[2]


def _list_tags(elements: Iterable[Element]) -> list[str]:
    """Return the distinct tags, ignoring namespaces and letter case."""
    tags = (_strip_namespace(element.tag) for element in elements)
    return list({fold(tag): tag for tag in tags}.values())


def _filter_by_tag(elements: Iterable[Element], tag: str) -> list[Element]:
    return [element for element in elements if fold(_strip_namespace(element.tag)) == fold(tag)]


def _is_composite(element: Element) -> bool:
    return bool(len(element) or element.attrib)


def _has_field_tag(element: Element) -> bool:
    return _strip_namespace(element.tag).lower() in _FIELD_TAGS


def _find_records(parent: Element, path: Path) -> list[Element]:
    """Return the children with the only tag that has children or attributes, descending through wrapper elements."""
    tags = _list_tags(filter(_is_composite, parent))
    if len(tags) > 1:
        hint = format_option("records", "TAG")
        raise DataError(f"{path} has several tags: {format_list(tags)}. Name the cases' with {hint}")
    if not tags:
        return [parent] if len(parent) else []
    records = _filter_by_tag(parent, tags[0])
    if len(records) == 1 and len(_list_tags(records[0])) == 1:
        first_child = records[0][0]
        if _is_composite(first_child) and not _has_field_tag(first_child):
            return _find_records(records[0], path)
    return records


def _convert_element(element: Element) -> object:
    """Return a leaf's text, or else a mapping, with a list for each repeated tag."""
    attributes = {
        _strip_namespace(name): value
        for name, value in element.attrib.items()
        if not name.startswith(_SCHEMA_INSTANCE_NAMESPACE)
    }
    if not len(element):
        if attributes and (element.text or "").strip():
            return {**attributes, "value": element.text}
        return attributes or element.text
    values_by_name: dict[str, list[object]] = {name: [value] for name, value in attributes.items()}
    for child in element:
        if "name" in child.attrib and not len(child) and _has_field_tag(child):
            values_by_name.setdefault(child.attrib["name"], []).append(child.get("value", child.text))
            continue
        is_text_leaf = not len(child) and (child.text or "").strip()
        value = child.text if is_text_leaf else _convert_element(child)
        values_by_name.setdefault(_strip_namespace(child.tag), []).append(value)
    if len(values_by_name) == 1 and len(element) > 1:
        return values_by_name.popitem()[1]
    return {name: values if len(values) > 1 else values[0] for name, values in values_by_name.items()}
