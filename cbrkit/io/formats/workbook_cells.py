"""Finds the cell properties that calamine does not report: percent formats, and formulas without a saved value."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from xml.etree.ElementTree import Element, iterparse

from cbrkit.io import limits
from cbrkit.io.formats.xml import parse_xml
from cbrkit.io.parsing.error_cells import UNCALCULATED_FORMULA

type Annotation = tuple[int, int, str]
"""A cell's row and column index, with `PERCENT` or the error text that replaces its value."""

PERCENT = "%"
_BUILT_IN_PERCENT_FORMATS = {"9", "10"}
_FORMAT_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')
_FORMULA_TAG = re.compile(rb"<(?:\w+:)?f[ >/]")
_OPENDOCUMENT_MARKERS = (b"percentage", b"formula=")


def parse_column_letters(letters: bytes) -> int:
    """Return the column number, counting from 1, of an upper-case reference such as `AB`."""
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number


def find_annotations(archive: zipfile.ZipFile, sheet_index: int) -> list[Annotation] | None:
    """Return the annotations of one sheet, or None if the workbook is in a binary format."""
    names = archive.namelist()
    if "content.xml" in names:
        return list(_scan_opendocument(_read_part(archive, "content.xml"), sheet_index))
    return _scan_excel(archive, sheet_index) if "xl/workbook.xml" in names else None


def _read_part(archive: zipfile.ZipFile, name: str) -> bytes:
    """Return a member's content, or an empty document if it is absent. Part names are case-insensitive."""
    members = (member for member in archive.infolist() if member.filename.lower() == name.lower())
    return next((limits.read_member(archive, member) for member in members), b"<absent/>")


def _get_attributes(element: Element) -> dict[str, str]:
    """Return the attributes without namespaces, which differ between the strict and transitional formats."""
    return {name.rpartition("}")[2]: value for name, value in element.items()}


def _scan_excel(archive: zipfile.ZipFile, sheet_index: int) -> list[Annotation]:
    workbook, relationships, styles = (
        parse_xml(_read_part(archive, f"xl/{name}"), archive.filename)
        for name in ("workbook.xml", "_rels/workbook.xml.rels", "styles.xml")
    )
    relationship_id = _get_attributes(workbook.findall("{*}sheets/{*}sheet")[sheet_index])["id"]
    target = next(item.attrib["Target"] for item in relationships if item.get("Id") == relationship_id)
    content = _read_part(archive, posixpath.normpath(posixpath.join("/xl", target)).lstrip("/"))
    percent_styles = _find_percent_styles(styles)
    if not percent_styles and not _FORMULA_TAG.search(content):
        return []

    annotations = []
    zero_formulas = []
    has_calculated_formula = False
    for row, column, cell in _iterate_excel_cells(content):
        if cell.get("s", "0") in percent_styles:
            annotations.append((row, column, PERCENT))
        if cell.find("{*}f") is None:
            continue
        value = cell.findtext("{*}v")
        if value == "0":
            zero_formulas.append((row, column, UNCALCULATED_FORMULA))
        elif value or (value == "" and cell.get("t") == "str") or cell.find("{*}is") is not None:
            has_calculated_formula = True
        else:
            annotations.append((row, column, UNCALCULATED_FORMULA))
    # Libraries such as XlsxWriter save 0 for every formula, and ask the spreadsheet to recalculate on load.
    needs_calculation = any(item.get("fullCalcOnLoad") in ("1", "true") for item in workbook.iterfind("{*}calcPr"))
    return annotations + zero_formulas if needs_calculation and not has_calculated_formula else annotations


def _find_percent_styles(styles: Element) -> set[str]:
    format_ids = _BUILT_IN_PERCENT_FORMATS | {
        number_format.get("numFmtId")
        for number_format in styles.iterfind("{*}numFmts/{*}numFmt")
        if "%" in _FORMAT_LITERAL.sub("", number_format.get("formatCode", ""))
    }
    cell_styles = styles.iterfind("{*}cellXfs/{*}xf")
    return {str(index) for index, style in enumerate(cell_styles) if style.get("numFmtId") in format_ids}


def _iterate_excel_cells(content: bytes) -> Iterator[tuple[int, int, Element]]:
    """Yield each cell with its row and column index. A row or cell without a reference follows the previous one."""
    row_number = 0
    for _, element in iterparse(io.BytesIO(content)):
        if element.tag.rpartition("}")[2] != "row":
            continue
        row_number = int(element.get("r", row_number + 1))
        column_number = 0
        for cell in element:
            letters = cell.get("r", "").rstrip("0123456789").upper()
            column_number = parse_column_letters(letters.encode()) or column_number + 1
            yield row_number - 1, column_number - 1, cell
        element.clear()


def _scan_opendocument(content: bytes, sheet_index: int) -> Iterator[Annotation]:
    if not any(marker in content for marker in _OPENDOCUMENT_MARKERS):
        return
    table_index = first_row = 0
    for _, element in iterparse(io.BytesIO(content)):
        tag = element.tag.rpartition("}")[2]
        table_index += tag == "table"
        if tag != "table-row":
            continue
        if table_index == sheet_index:
            rows = range(first_row, first_row + int(_get_attributes(element).get("number-rows-repeated", 1)))
            first_column = 0
            for cell in element:
                attributes = _get_attributes(cell)
                columns = range(first_column, first_column + int(attributes.get("number-columns-repeated", 1)))
                if annotation := _classify_opendocument_cell(cell, attributes):
                    if rows.stop * columns.stop > limits.MAX_SHEET_CELLS:
                        raise ValueError(f"a sheet spans more than {limits.MAX_SHEET_CELLS:,} cells, the limit")
                    yield from ((row, column, annotation) for row in rows for column in columns)
                first_column = columns.stop
            first_row = rows.stop
        element.clear()


def _classify_opendocument_cell(cell: Element, attributes: dict[str, str]) -> str | None:
    value_type = attributes.get("value-type")  # LibreOffice's own attribute comes last, and so takes precedence
    if value_type == "percentage":
        return PERCENT
    if value_type == "error":
        return "".join(cell.itertext()).strip() or "#ERROR!"
    has_value = len(cell) or any(name.endswith("value") for name in attributes)
    return UNCALCULATED_FORMULA if "formula" in attributes and not has_value else None
