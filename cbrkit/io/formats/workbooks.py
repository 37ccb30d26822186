"""The reader for Excel and OpenDocument spreadsheets."""

import io
import re
import zipfile
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import ClassVar

import python_calamine as calamine

from cbrkit.core import DataError, fold, unknown
from cbrkit.core.errors import format_list
from cbrkit.io import limits
from cbrkit.io.arrays import Cell
from cbrkit.io.formats.workbook_cells import PERCENT, Annotation, find_annotations, parse_column_letters
from cbrkit.io.parsing.error_cells import UNCALCULATED_FORMULA
from cbrkit.io.parsing.headers import Row, build_sheet, is_blank
from cbrkit.io.parsing.units import PercentCell
from cbrkit.io.reader import Reader, Reading, format_option
from cbrkit.io.sheet import Sheet
from cbrkit.io.writing import ANSWER_SHEET_NAMES

type CellRange = tuple[tuple[int, int], tuple[int, int]]
"""The first and the last (row, column)."""
type MergedRangesBySheet = defaultdict[int, list[CellRange]]

# References of non-empty cells. A distant one is beyond column Z or row 99,999.
_CELL_ROW = re.compile(rb"""r=["'][A-Za-z]+(\d{1,12})["'][^<>/]{0,200}>""")
_DISTANT_CELL = re.compile(rb"""r=["']([A-Za-z]{2,9}|[A-Za-z](?=\d{6}))(\d{1,12})["'][^<>/]{0,200}>""")
_OPENDOCUMENT_TAG = re.compile(rb"<table:(table|table-row|(?:covered-)?table-cell)(?=[\s/>])([^<>]*)")


class WorkbookReader(Reader):
    """A sheet of an Excel or OpenDocument workbook. A formula gives the value that was saved with it."""

    name: ClassVar[str] = "xlsx"

    def read(self, path: Path, reading: Reading) -> Sheet:
        data = path.read_bytes()
        is_archive = data.startswith(b"PK") or zipfile.is_zipfile(path)
        ranges_by_sheet = _inspect_archive(path) if is_archive else None
        try:
            with calamine.CalamineWorkbook.from_filelike(io.BytesIO(data)) as workbook:
                sheet = _select_sheet(workbook, reading, path, load_merged_cells=ranges_by_sheet is None)
                grid: list[list[Cell]] = sheet.to_python(preserve_errors=True)
                sheet_index = workbook.sheet_names.index(sheet.name)
                merged_ranges = sheet.merged_cell_ranges if ranges_by_sheet is None else ranges_by_sheet[sheet_index]
        except BaseException as error:  # a Rust panic is not an `Exception`
            if isinstance(error, calamine.CalamineError) or type(error).__name__ == "PanicException":
                raise DataError(f"cannot read {path}: it is damaged, protected or no workbook ({error})") from error
            raise
        for cells in grid:
            if calamine.CellError in map(type, cells):
                cells[:] = [cell.value if isinstance(cell, calamine.CellError) else cell for cell in cells]
        top, left = sheet.start or (0, 0)
        annotations = None
        if is_archive:
            with limits.open_archive(path) as archive:
                annotations = find_annotations(archive, sheet_index)
        _apply_annotations(grid, annotations or [], top, left)
        rows = [Row(number, cells) for number, cells in enumerate(grid, top + 1) if not all(map(is_blank, cells))]
        # A vertically merged value applies to each of its rows.
        for (first_row, column), (last_row, _) in merged_ranges or ():
            if 0 <= first_row - top < len(grid) and 0 <= column - left < len(grid[0]):
                for cells in grid[first_row - top + 1 : last_row - top + 1]:
                    cells[column - left] = grid[first_row - top][column - left]
        table = build_sheet(rows, reading, f"{path}, sheet {sheet.name!r}")
        if UNCALCULATED_FORMULA in table.columns:
            raise DataError(f"{table.origin}: a column's name is a formula without a saved value; recalculate and save")
        if annotations is None and "%" in reading.units:
            _reject_possible_percent_cells(table)
        return table


def _apply_annotations(grid: list[list[Cell]], annotations: list[Annotation], top: int, left: int) -> None:
    """Replace the annotated cells of `grid`, whose first cell has the row index `top` and the column index `left`."""
    width = len(grid[0]) if grid else 0
    for sheet_row, sheet_column, annotation in annotations:
        row, column = sheet_row - top, sheet_column - left
        if row < 0 or not 0 <= column < width:
            continue
        if annotation != PERCENT:
            # calamine omits trailing rows that have only formulas without a value.
            if (row + 1) * width > limits.MAX_SHEET_CELLS:
                raise ValueError(f"a sheet spans more than {limits.MAX_SHEET_CELLS:,} cells, the limit")
            grid.extend([""] * width for _ in range(len(grid), row + 1))
            grid[row][column] = annotation
        elif row < len(grid) and type(grid[row][column]) in (int, float):
            grid[row][column] = PercentCell(grid[row][column])


def _reject_possible_percent_cells(sheet: Sheet) -> None:
    """Refuse fractions in a binary workbook, whose number formats are not read: 0.05 might be displayed as 5%."""
    for name, cells in sheet.columns.items():
        for row, cell in enumerate(cells):
            if type(cell) is float and 0 < abs(cell) < 1:
                raise DataError(
                    f"{sheet.where(row)}, column {name!r}: {cell:g} may be a percent cell, and this format's number "
                    "formats cannot be read. Save the workbook as .xlsx"
                )


def _select_sheet(
    workbook: calamine.CalamineWorkbook, reading: Reading, path: Path, *, load_merged_cells: bool
) -> calamine.CalamineSheet:
    """Return `reading.sheet`, or else the only visible sheet that has a table rather than a few lines of notes."""
    load_sheet = partial(workbook.get_sheet_by_name, load_merged_cells=load_merged_cells)
    if reading.sheet is not None:
        for name in workbook.sheet_names:
            if fold(name) == fold(reading.sheet):
                return load_sheet(name)
        raise DataError(f"{path}: {unknown('sheet', reading.sheet, workbook.sheet_names)}")
    if tuple(workbook.sheet_names) == ANSWER_SHEET_NAMES:
        return load_sheet(ANSWER_SHEET_NAMES[0])
    visible_sheets = [
        load_sheet(metadata.name)
        for metadata in workbook.sheets_metadata
        if metadata.visible == calamine.SheetVisibleEnum.Visible and metadata.typ == calamine.SheetTypeEnum.WorkSheet
    ]
    non_empty_sheets = [sheet for sheet in visible_sheets if sheet.height]
    candidates = [sheet for sheet in non_empty_sheets if sheet.height > 1 and sheet.width > 1] or non_empty_sheets
    if len(candidates) > 1:
        names = format_list(sheet.name for sheet in candidates)
        hint = format_option("sheet", candidates[0].name)
        raise DataError(f"{path} has several sheets: {names}. Choose one with {hint}")
    if not candidates:
        raise DataError(f"{path} is empty; it needs a header with the columns' names")
    return candidates[0]


def _inspect_archive(path: Path) -> MergedRangesBySheet | None:
    """Check the size of each sheet. For OpenDocument, also return the merged ranges, which calamine does not report.

    calamine allocates a dense grid, so a single distant cell could exhaust the memory.
    """
    ranges_by_sheet: MergedRangesBySheet | None = None
    with limits.open_archive(path) as archive:
        for member in archive.infolist():
            content = limits.read_member(archive, member)
            if member.filename == "content.xml":
                ranges_by_sheet = defaultdict(list)
                cell_count = _scan_opendocument(content, ranges_by_sheet)
            else:
                cell_count = _estimate_excel_cell_count(content) if b"sheetData" in content else 0
            if cell_count > limits.MAX_SHEET_CELLS:
                raise DataError(
                    f"{path}: a sheet spans {cell_count:,} cells, and the limit is {limits.MAX_SHEET_CELLS:,}. "
                    "Clear any stray cell far from the table"
                )
    return ranges_by_sheet


def _estimate_excel_cell_count(content: bytes) -> int:
    """Return the area up to the last non-empty cells, considering only distant ones."""
    references = _DISTANT_CELL.findall(content)
    width = max(map(parse_column_letters, {letters.upper() for letters, _ in references}), default=0)
    height = max((int(row) for _, row in references), default=0)
    if width * 100_000 > limits.MAX_SHEET_CELLS:
        height = max(height, *map(int, _CELL_ROW.findall(content)))
    if height > 2**20:
        width = max(width, 26)
    return width * height


def _scan_opendocument(content: bytes, ranges_by_sheet: MergedRangesBySheet) -> int:
    """Collect the merged ranges, and return the total area up to the last non-empty cells, including repeats."""
    sheet_index = -1
    cell_count = height = width = row = column = 0
    for tag, attributes in _OPENDOCUMENT_TAG.findall(content):
        if tag == b"table":
            sheet_index += 1
            cell_count += height * width
            height = width = row = 0
        elif tag == b"table-row":
            row += _parse_count_attribute(b"repeated", attributes)
            column = 0
        else:
            row_span = _parse_count_attribute(b"rows-spanned", attributes)
            if row_span > 1:
                ranges_by_sheet[sheet_index].append(((row - 1, column), (row + row_span - 2, column)))
            column += _parse_count_attribute(b"repeated", attributes)
            if b"value" in attributes:
                height = row
                width = max(width, column)
    return cell_count + height * width


def _parse_count_attribute(name: bytes, attributes: bytes) -> int:
    match = re.search(name + rb"""\s*=\s*["'](\d{1,18})""", attributes) if name in attributes else None
    return int(match[1]) if match else 1
