"""Reads from SQLAlchemy: a query on the database at a URL, or an application's results, rows and ORM objects."""

import re
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from cbrkit.core import DataError, fold, unknown
from cbrkit.core.errors import format_list
from cbrkit.core.optional_imports import require_extra
from cbrkit.io.database_urls import redact_url
from cbrkit.io.reader import Reading, format_option
from cbrkit.io.sheet import Sheet

if TYPE_CHECKING:
    from sqlalchemy import URL, Connection

_LITERAL_OR_COMMENT = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|--[^\n]*|/\*.*?\*/""", re.DOTALL)
_SINGLE_SELECT = re.compile(r"[\s(]*(select|with|values|table)\b[^;]*[;\s]*", re.IGNORECASE)


def fetch_table(url: str, reading: Reading) -> Sheet:
    """Return the rows of `reading.query`, of the table `reading.sheet`, or of the only table. Nothing is committed."""
    require_extra("sql")
    import sqlalchemy

    origin = redact_url(url)
    if reading.query and not _SINGLE_SELECT.fullmatch(_LITERAL_OR_COMMENT.sub(" ", reading.query)):
        raise DataError(f"cannot read {origin}: `query` must be a single SELECT")
    parsed_url = _parse_url(url, origin)
    try:
        with sqlalchemy.create_engine(parsed_url, poolclass=sqlalchemy.NullPool).connect() as connection:
            connection.execution_options(postgresql_readonly=True, no_parameters=True)
            result = connection.exec_driver_sql(reading.query or _build_table_query(connection, reading.sheet, origin))
            return convert_result(result, origin)
    except ImportError as error:
        message = f"its driver is not installed ({error})"
    except (sqlalchemy.exc.SQLAlchemyError, TypeError, ValueError) as error:
        message = str(getattr(error, "orig", None) or error).strip()
    # Raised outside the handler, because a driver's exception may quote the password.
    if parsed_url.password:
        message = message.replace(parsed_url.password, "***")
    raise DataError(f"cannot read {origin}: {message}")


def _parse_url(url: str, origin: str) -> URL:
    import sqlalchemy

    try:
        parsed_url = sqlalchemy.make_url(re.sub(r"^postgres://", "postgresql://", url))
    except sqlalchemy.exc.ArgumentError, ValueError:
        parsed_url = None
    # After an unescaped @, the rest of the password would be taken for the host, and be quoted in errors.
    if parsed_url is None or url.partition("?")[0].count("@") > 1 or "@" in (parsed_url.host or ""):
        raise DataError(
            f"cannot read {origin}: a database URL is DIALECT[+DRIVER]://[USER[:PASSWORD]@]HOST[:PORT]/DATABASE. "
            "In a password, write @ as %40"
        )
    return parsed_url


def _build_table_query(connection: Connection, table_name: str | None, origin: str) -> str:
    """Return a query for all rows of `table_name`, or of the only table, in the order of its primary key."""
    import sqlalchemy

    inspector = sqlalchemy.inspect(connection)
    names = [*inspector.get_table_names(), *inspector.get_view_names()]
    name = select_table(names, table_name, origin)
    quote_name = connection.dialect.identifier_preparer.quote_identifier
    key_columns = ", ".join(map(quote_name, inspector.get_pk_constraint(name)["constrained_columns"]))
    return f"SELECT * FROM {quote_name(name)}" + (f" ORDER BY {key_columns}" if key_columns else "")


def select_table(names: list[str], table_name: str | None, origin: object) -> str:
    """Return the one of `names` that matches `table_name`, or the only one, or raise DataError."""
    matches = names if table_name is None else [name for name in names if fold(name) == fold(table_name)]
    if table_name is not None and not matches:
        raise DataError(f"{origin}: {unknown('table', table_name, names)}")
    if len(matches) != 1:
        raise DataError(f"{origin} has these tables: {format_list(names)}. Set {format_option('query', 'SELECT ...')}")
    return matches[0]


def is_result(source: object) -> bool:
    """Return whether `source` is a SQLAlchemy result of rows. No such object exists until SQLAlchemy is imported."""
    return "sqlalchemy" in sys.modules and isinstance(source, sys.modules["sqlalchemy"].Result)


def convert_result(result: Any, origin: str) -> Sheet:
    """Convert a SQLAlchemy result, whose rows have columns or ORM objects."""
    names, rows = list(result.keys()), result.all()
    if rows and any(map(_get_mapper, rows[0])):
        return Sheet.of_records(origin, map(convert_record, rows))
    columns = map(list, zip(*rows, strict=True)) if rows else ([] for _ in names)
    return Sheet.of_columns(origin, names, columns, len(rows))


def convert_record(record: object) -> object:
    """Return a SQLAlchemy row or ORM object as a mapping of its columns. Any other `record` is unchanged."""
    if mapper := _get_mapper(record):
        return {attribute.key: getattr(record, attribute.key) for attribute in mapper.column_attrs}
    if "sqlalchemy" not in sys.modules or not isinstance(record, sys.modules["sqlalchemy"].Row):
        return record
    values: dict[str, object] = {}
    for name, value in record._mapping.items():
        entity = convert_record(value) if _get_mapper(value) else None
        values |= entity if isinstance(entity, Mapping) else {name: value}
    return values


def _get_mapper(value: object) -> Any:
    """Return the mapper of an ORM object, or None for any other value."""
    return getattr(type(value), "__mapper__", None)
