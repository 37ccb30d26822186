"""Infers the role of each column: the id, the problem, info, or none."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from cbrkit.config.inference import names
from cbrkit.config.inference.column_types import MAX_SAMPLE_SIZE, ColumnProfile, InferredType
from cbrkit.core import DataError
from cbrkit.io import Sheet
from cbrkit.io.parsing.ids import read_ids

MIN_ROWS_FOR_UNIQUENESS = 20  # with fewer rows, the values of a column may be unique by chance
_UNNAMED_PATTERN = re.compile(r"column \d+|Unnamed: \d+|__index_level_\d+__|\s*")


class InferredRole(NamedTuple):
    role: Literal["problem", "info", "excluded"]
    reason: str = ""


PROBLEM_ROLE = InferredRole("problem")


def has_id_type(profile: ColumnProfile, inferred: InferredType) -> bool:
    """Return whether the values are labels or integers, as ids are."""
    type_name = inferred.type_name
    return type_name == "category" or (type_name == "number" and not (np.nan_to_num(profile.numbers) % 1).any())


def is_foreign_key(profile: ColumnProfile, inferred: InferredType) -> bool:
    """Return whether a problem column holds ids, which must be compared as labels."""
    return names.is_named(profile.name, names.ID) and has_id_type(profile, inferred)


def find_id_column(
    profiles: Mapping[str, ColumnProfile], inferred_types: Mapping[str, InferredType], sheets: list[Sheet]
) -> str | None:
    """Return the column that is named most like an id and whose values are valid ids."""
    if len(profiles) < 2:
        return None
    first_name = next(iter(profiles))
    for pattern in (names.EXACT_ID, names.ID, names.POSSIBLE_ID):
        for name, profile in profiles.items():
            if _UNNAMED_PATTERN.fullmatch(name) or not names.is_named(name, pattern):
                continue
            has_enough_rows = profile.present_count >= MIN_ROWS_FOR_UNIQUENESS
            is_likely = pattern is not names.POSSIBLE_ID or name == first_name or has_enough_rows
            if is_likely and profile.is_unique and has_id_type(profile, inferred_types[name]):
                try:
                    read_ids(sheets, name)
                except DataError:
                    continue
                return name
    return None


def infer_role(profile: ColumnProfile, inferred: InferredType, *, is_first: bool) -> InferredRole:
    """Return the role that a column has regardless of the other columns."""
    name = profile.name
    distinct_share = len(profile.labels) / max(profile.present_count, 1)
    has_enough_rows = profile.present_count >= MIN_ROWS_FOR_UNIQUENESS
    if inferred.declaration is None:
        return InferredRole("excluded", "it has no values")
    if inferred.declaration == "any":
        return InferredRole("excluded", "no type fits its values")
    if _UNNAMED_PATTERN.fullmatch(name) and (profile.is_unique or not name.strip()):
        return InferredRole("excluded", "it has no name")
    if names.is_named(name, names.COMMENT) and 2 * profile.present_count < min(len(profile.cells), MAX_SAMPLE_SIZE):
        return InferredRole("info", "remarks that few cases have")
    if not has_id_type(profile, inferred):
        return PROBLEM_ROLE
    if names.is_named(name, names.ID):
        return InferredRole("info", "named like an id") if distinct_share > 0.5 else PROBLEM_ROLE
    if inferred.declaration == "category":
        is_name = names.is_named(name, names.NAME) and profile.is_unique
        if is_name or (profile.present_count >= MIN_ROWS_FOR_UNIQUENESS / 2 and distinct_share > 0.9):
            reason = "nearly every case has its own value; to compare spellings, make it a problem of type string"
            return InferredRole("info", reason)
    elif has_enough_rows:
        may_count_rows = is_first or names.is_named(name, names.POSSIBLE_ID)
        if may_count_rows and profile.numbers[0] in (0, 1) and (np.diff(profile.numbers) == 1).all():
            return InferredRole("excluded", "it counts the rows")
        if distinct_share > 0.9 and names.is_named(name, names.SERIAL_NUMBER, names.ENTITY):
            return InferredRole("info", "named like an id")
    return PROBLEM_ROLE
