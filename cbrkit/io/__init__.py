"""Reads tables from files and memory, parses them by the schema, and writes tables that read back equal."""

from cbrkit.io.arrays import ArrowArray, ArrowTable, RawColumn
from cbrkit.io.canonical_columns import build_canonical_columns
from cbrkit.io.formats.xml import parse_xml
from cbrkit.io.importer import Declaration, Imported, Importer, category_of
from cbrkit.io.java_dates import parse_java_date, strptime_format
from cbrkit.io.limits import open_archive, read_member
from cbrkit.io.parsing.tables import ParsedTable, parse_cases, parse_queries
from cbrkit.io.reader import Reader, Reading
from cbrkit.io.sheet import Cursor, Sheet
from cbrkit.io.sources import TableSource, list_files, read_sheets
from cbrkit.io.writing import Rows, dump_yaml, write_csv, write_table, write_yaml

__all__ = [
    "ArrowArray",
    "ArrowTable",
    "Cursor",
    "Declaration",
    "Imported",
    "Importer",
    "ParsedTable",
    "RawColumn",
    "Reader",
    "Reading",
    "Rows",
    "Sheet",
    "TableSource",
    "build_canonical_columns",
    "category_of",
    "dump_yaml",
    "list_files",
    "open_archive",
    "parse_cases",
    "parse_java_date",
    "parse_queries",
    "parse_xml",
    "read_member",
    "read_sheets",
    "strptime_format",
    "write_csv",
    "write_table",
    "write_yaml",
]
