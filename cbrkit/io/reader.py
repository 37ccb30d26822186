"""The interface of a file reader, and the read options."""

import codecs
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import Field, field_validator

from cbrkit.core import DataError, Options, Plugin, quote
from cbrkit.io.sheet import Sheet

_LAYOUT_OPTIONS = (
    "validated",
    "format",
    "sheet",
    "records",
    "query",
    "header_row",
    "skip_first",
    "skip_last",
    "delimiter",
)


class Reading(Options):
    """The config's `read:` key: properties of a file that cannot be detected from its content.

    Example:
        >>> Reading(delimiter="tab", decimal=",").delimiter
        '\\t'
    """

    format: str | None = Field(None, description="The reader, where the file's extension does not name it.")
    encoding: str | None = Field(None, description="The text encoding, such as cp1252 or utf-16. By default UTF-8.")
    delimiter: str | None = Field(None, description="The field separator of a CSV file; `tab` for a tab.")
    sheet: str | None = Field(None, description="The sheet of a workbook, or the table of a database.")
    records: str | None = Field(None, description="The key or tag that has the cases in JSON, YAML, TOML or XML.")
    query: str | None = Field(None, description="The SELECT statement that returns a database's cases.")
    header_row: int | None = Field(None, ge=1, description="The row that has the column names, counting from 1.")
    skip_first: int = Field(0, ge=0, description="The number of rows to skip below the header, such as units.")
    skip_last: int = Field(0, ge=0, description="The number of rows to skip at the end, such as totals.")
    odd_rows: Literal["refuse", "keep"] = Field(
        "refuse", description="What to do with a row that looks like totals, a footnote or rows run together."
    )
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark; the other one groups thousands.")
    dates: str | None = Field(None, description="day_first, month_first, or a strptime format such as %d/%m/%y.")
    date_system: Literal[1900, 1904] | None = Field(
        None, description="Reads five-digit numbers in date columns as a spreadsheet's day numbers; Excel uses 1900."
    )
    units: tuple[str, ...] = Field((), description="Units to strip from numbers, such as kg, % or $.")
    missing: tuple[str, ...] = Field((), description="Additional missing-value markers, such as -999 or unknown.")
    validated: bool = Field(
        False, description="Whether the cases have passed through the validators of the application's models already."
    )

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except LookupError, ValueError:
            raise ValueError(f"unknown encoding {quote(name)}; common ones are utf-8, cp1252 and utf-16") from None
        return name

    @field_validator("delimiter")
    @classmethod
    def _validate_delimiter(cls, value: str | None) -> str | None:
        if value in ("tab", "\\t"):
            return "\t"
        if value is not None and (len(value) != 1 or not value.isascii() or value in '"\r\n\0'):
            raise ValueError(f"got {quote(value)}; a delimiter is one ASCII character other than a quote, or `tab`")
        return value

    @field_validator("date_system", mode="before")
    @classmethod
    def _parse_date_system(cls, value: object) -> object:
        return int(value) if value in ("1900", "1904") else value  # the command line passes text

    @field_validator("dates")
    @classmethod
    def _validate_dates(cls, value: str | None) -> str | None:
        if value not in (None, "day_first", "month_first") and "%" not in str(value):
            raise ValueError(f"got {quote(value)}. Allowed: day_first, month_first, or a format such as %d/%m/%y")
        return value

    @field_validator("units", "missing", mode="before")
    @classmethod
    def _wrap_single_value(cls, value: object) -> object:
        return value if isinstance(value, list | tuple) else [value]

    def for_queries(self) -> Self:
        """Return the options for a file of queries: those that describe the case files' layout are reset.

        Example:
            >>> Reading(skip_last=1).for_queries().skip_last
            0
        """
        if self.model_fields_set.isdisjoint(_LAYOUT_OPTIONS):
            return self
        return self.model_copy(update={key: Reading.model_fields[key].default for key in _LAYOUT_OPTIONS})

    def decode(self, data: bytes, origin: object) -> str:
        """Decode a file's content with `encoding`.

        Args:
            data: The content.
            origin: The file's name in error messages.

        Returns:
            The text, without a byte-order mark.

        Raises:
            DataError: `data` is in another encoding.

        Example:
            >>> Reading(encoding="cp1252").decode(b"\\x8akoda", "cars.csv")
            'Škoda'
        """
        encoding = self.encoding or "utf-8"
        try:
            text = data.decode(encoding).removeprefix("\ufeff")
        except UnicodeError as error:
            line_number = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise DataError(
                f"{origin}, line {line_number}: the text is not {encoding.upper()}. "
                f"Save it as UTF-8, or name its encoding: {format_option('encoding', 'cp1252')} for Western Windows, "
                "utf-16 for Excel's Unicode text"
            ) from None
        if "\0" in text[:4]:
            hint = format_option("encoding", "utf-16-le")
            raise DataError(f"{origin}: this is not {encoding.upper()} text; try {hint}")
        is_legacy_encoding = not codecs.lookup(encoding).name.startswith("utf")
        if is_legacy_encoding and not data.isascii() and "\ufffd" not in data.decode(errors="replace"):
            raise DataError(f"{origin}: the text is UTF-8, which {format_option('encoding', encoding)} would garble")
        return text


def format_option(key: str, value: object) -> str:
    """Format a read option for an error message."""
    return f"`read: {{{key}: {value}}}`"


class Reader(Plugin):
    """Reads one file format, without inferring types.

    Its name is the file extension or the URL scheme.

    Example:
        >>> class LineReader(Reader):
        ...     def read(self, path, reading):
        ...         lines = reading.decode(path.read_bytes(), path).splitlines()
        ...         return Sheet(str(path), {"line": lines}, len(lines))
    """

    kind: ClassVar[str] = "reader"
    built_ins: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(("csv", "tsv", "tab", "txt"), "cbrkit.io.formats.csv:CsvReader"),
        **dict.fromkeys(("xlsx", "xlsm", "xlsb", "xls", "ods"), "cbrkit.io.formats.workbooks:WorkbookReader"),
        **dict.fromkeys(("jsonl", "ndjson"), "cbrkit.io.formats.documents:JsonLinesReader"),
        **dict.fromkeys(("yaml", "yml"), "cbrkit.io.formats.documents:YamlReader"),
        "json": "cbrkit.io.formats.documents:JsonReader",
        "toml": "cbrkit.io.formats.documents:TomlReader",
        "xml": "cbrkit.io.formats.xml:XmlReader",
        "parquet": "cbrkit.io.formats.columnar:ParquetReader",
        **dict.fromkeys(("arrow", "feather"), "cbrkit.io.formats.columnar:ArrowReader"),
        **dict.fromkeys(("sqlite", "sqlite3", "db"), "cbrkit.io.formats.sql:SqliteReader"),
    }

    def read(self, path: Path, reading: Reading) -> Sheet:
        """Read a file.

        Args:
            path: The file.
            reading: The read options.

        Returns:
            The table, with its cells unparsed.

        Raises:
            DataError: The file is malformed. An `OSError` or a `ValueError` is converted to this.
        """
        raise NotImplementedError("a reader defines `read`")

    def fetch(self, url: str, reading: Reading) -> Sheet:
        """Read the table at a URL. Only a reader that is named after a scheme overrides this.

        Args:
            url: The complete URL.
            reading: The read options.

        Returns:
            The table, with its cells unparsed.

        Raises:
            ValueError: The reader does not support URLs.
        """
        raise ValueError(f"{self.label} reads files, not URLs")
