"""The type of an undeclared input that an expression may use as a number or as a date, such as in `sold - built`."""

import datetime as dt
from contextlib import suppress
from weakref import WeakKeyDictionary

import numpy as np

from cbrkit.cases.table import Column
from cbrkit.cases.types.base import MAX_EXACT_INTEGER, JsonValue, Value, parse_number
from cbrkit.cases.types.temporal import SECONDS_PER_DAY, DateTime
from cbrkit.cases.vocabulary import Vocabulary
from cbrkit.core import Floats, quote

_DATETIME = DateTime()
_EPOCH = dt.datetime(1970, 1, 1)

_numbers_by_vocabulary: WeakKeyDictionary[Vocabulary, Floats] = WeakKeyDictionary()


class NumberOrDate(JsonValue):
    """A number, or a date as ISO 8601 text."""

    def parse(self, given: object) -> Value:
        if not isinstance(given, dt.date):
            with suppress(ValueError):
                number = parse_number(given)
                return int(number) if number.is_integer() and abs(number) <= MAX_EXACT_INTEGER else number
        try:
            moment = _DATETIME.parse(given)
        except ValueError:
            raise ValueError(
                f"{quote(given)} is neither a number nor a date such as 2024-01-31; "
                "for other values, declare the column's type under `info`"
            ) from None
        return moment.isoformat().removesuffix("T00:00:00")

    def key(self, value: object) -> str | tuple[object]:
        return value if isinstance(value, str) else (value,)

    def check_beside(self, value: Value, other: Value) -> None:
        if isinstance(value, str) != isinstance(other, str):
            kind = "date" if isinstance(other, str) else "number"
            raise ValueError(f"{quote(value)} is not a {kind}, as the other values are, such as {quote(other)}")


def convert_to_numbers(column: Column) -> Floats:
    """Return the numbers of a `NumberOrDate` column. A date is a count of days, like the cell of a `date`."""
    numbers = np.full(len(column), np.nan)
    if (is_stored := column.cells >= 0).any():
        vocabulary = column.table.vocabularies[column.attribute.slot]
        stored = _numbers_by_vocabulary.get(vocabulary, numbers[:0])
        if new_values := vocabulary.values[len(stored) :]:
            stored = _numbers_by_vocabulary[vocabulary] = np.append(stored, list(map(_to_number, new_values)))
        numbers[is_stored] = stored[column.cells[is_stored].astype(np.intp)]
    if (is_unseen := column.cells < 0).any():
        distinct, inverse = column.take(is_unseen).distinct()
        values = [column.table.decode(column.attribute, cell) for cell in distinct.cells.tolist()]
        numbers[is_unseen] = np.array(list(map(_to_number, values)))[inverse]
    return numbers


def _to_number(value: str | float) -> float:
    if isinstance(value, str):
        return (dt.datetime.fromisoformat(value) - _EPOCH).total_seconds() / SECONDS_PER_DAY
    return float(value)
