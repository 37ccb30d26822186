"""Normalizes values that a user enters, like the same text in a file, but without a column to resolve ambiguity."""

from collections.abc import Mapping
from functools import partial

from cbrkit.cases import Attribute, CaseBase
from cbrkit.cases.derived.number_or_date import NumberOrDate
from cbrkit.cases.preferences import RANGE_SEPARATOR, split_range
from cbrkit.core import QueryError
from cbrkit.io.arrays import Cell
from cbrkit.io.parsing.ambiguous_numbers import (
    describe_ambiguous_number,
    get_plausible_range,
    is_ambiguous_number,
    is_number_text,
)
from cbrkit.io.parsing.columns import normalize_values
from cbrkit.io.parsing.number_formats import find_decimal_marks
from cbrkit.io.parsing.units import describe_other_unit
from cbrkit.io.reader import Reading

MAX_NORMALIZED_LENGTH = 100  # longer text is neither a number nor a date
_TYPES_WITH_TEXT = (str, list, dict)


def normalize_record(values: Mapping[str, object], cases: CaseBase, reading: Reading) -> dict[str, Cell]:
    """Normalize the numbers and dates in a record. The engine reports any other invalid value."""
    normalized = dict(values)
    for name, value in values.items():
        if not isinstance(value, _TYPES_WITH_TEXT):
            continue
        attribute = cases.schema.by_name.get(name) or cases.schema.get(name)
        if attribute and _needs_normalization(attribute, reading):
            normalized[name] = _normalize_value(value, attribute, cases, reading)
    return normalized


def _needs_normalization(attribute: Attribute, reading: Reading) -> bool:
    return attribute.numeric or isinstance(attribute.type, NumberOrDate) or bool(reading.missing)


def _normalize_value(value: object, attribute: Attribute, cases: CaseBase, reading: Reading) -> Cell:
    """Normalize a value, or each one of a preference."""
    normalize = partial(_normalize_value, attribute=attribute, cases=cases, reading=reading)
    match value:
        case str() if attribute.numeric and (bounds := split_range(attribute, value)):
            return RANGE_SEPARATOR.join(
                bound and str(normalize_text(bound, attribute, cases, reading)) for bound in bounds
            )
        case str():
            return normalize_text(value, attribute, cases, reading)
        case list() if attribute.numeric:
            return list(map(normalize, value))
        case dict() if attribute.numeric:
            return {operator: normalize(operand) for operator, operand in value.items()}
    return value


def normalize_text(text: str, attribute: Attribute, cases: CaseBase, reading: Reading) -> Cell:
    """Normalize one value. The form in which results are shown is accepted unless another number is plausible."""
    if not _needs_normalization(attribute, reading) or len(text) > MAX_NORMALIZED_LENGTH:
        return text
    if message := describe_other_unit(text, reading.units, cases.table.vocabularies[attribute.slot].unit):
        raise QueryError(f"{attribute.name}: {message}")
    (value,), errors = normalize_values([text], attribute.type, reading, lambda: False)
    if not is_number_text(text, attribute):
        if errors:
            raise QueryError(f"{attribute.name}: {errors[0]}; or write it year first, as in 2024-01-31")
        return value
    number = text.strip().replace("−", "-")
    mark = "." if "." in number else ","
    is_decimal_comma = mark == reading.decimal == "," and mark in number
    # The extra digit keeps the engine from finding the normalized number ambiguous.
    result = f"{value}0" if is_decimal_comma and is_ambiguous_number(value, attribute, cases, reading) else value
    if mark not in number or len(find_decimal_marks(number)) < 2 or mark == reading.decimal == ".":
        return text if errors else result

    # The mark may be a decimal mark or a group separator. The cases' range shows which values are plausible.
    as_integer = number.replace(mark, "")
    as_decimal = number.replace(",", ".")
    low, high = get_plausible_range(attribute, cases)
    plausible = [form for form in (as_integer, as_decimal) if low <= float(form) <= high]
    if mark == ".":
        is_accepted = plausible == [value] if reading.decimal else as_integer not in plausible
    else:
        is_accepted = not plausible or value in plausible
    if errors or not is_accepted:
        raise QueryError(f"{attribute.name}: {describe_ambiguous_number(text)}")
    return result
