"""Finds the column that identifies an entity with several rows, such as a patient with several visits.

The rows of one entity resemble each other, so evaluation must hold them out together.
"""

from collections.abc import Collection, Sequence

import numpy as np

from cbrkit.config.inference import names
from cbrkit.config.inference.samples import ColumnSample, count_pairs, select_complete_rows

MIN_NAMED_ENTITIES = 5
MIN_ENTITIES = 10  # fewer values are levels of a factor, which queries will have too
MIN_ROWS_PER_ENTITY = 1.5
MIN_PANEL_DENSITY = 0.25  # the share of the (entity, time) pairs that have a row
MAX_SMOOTH_RATIO = 1.0


def find_entity_column(
    columns: Sequence[ColumnSample], solutions: Sequence[ColumnSample], candidate_names: Collection[str]
) -> str | None:
    """Return the name of the column that best identifies repeated entities, or None if none does.

    Args:
        columns: Consecutive rows of the columns other than the id and the solution.
        solutions: The same rows of the solution columns.
        candidate_names: The columns that have labels or integers.
    """
    ranks = {}
    for column in columns:
        row_count = int((column.codes >= 0).sum())
        if column.name not in candidate_names or not MIN_NAMED_ENTITIES <= column.distinct_count < row_count:
            continue
        has_many_repeats = row_count >= MIN_ROWS_PER_ENTITY * column.distinct_count
        if names.is_named(column.name, names.ENTITY) and _has_key_name_or_values(column):
            evidence = 3
        elif column.distinct_count < MIN_ENTITIES:
            continue
        elif names.is_named(column.name, names.ID):
            evidence = 2
        elif has_many_repeats and _has_entity_structure(column, columns, solutions):
            evidence = 1
        else:
            continue
        ranks[column.name] = (has_many_repeats, evidence, column.distinct_count)
    return max(ranks, key=ranks.__getitem__, default=None)


def _has_key_name_or_values(column: ColumnSample) -> bool:
    """Return False for a column such as `family` or `subject` with a few values, which is a size or a topic."""
    is_bare_noun = " " not in names.normalize_column_name(column.name) and not names.is_named(column.name, names.ID)
    return not is_bare_noun or _is_contiguous(column) or column.distinct_count >= 2 * MIN_ENTITIES


def _has_entity_structure(
    column: ColumnSample, columns: Sequence[ColumnSample], solutions: Sequence[ColumnSample]
) -> bool:
    if names.is_named(column.name, names.TIME, names.QUANTITY, names.CODE_SYSTEM):
        return False
    if column.is_numeric and any(_is_smooth(column, solution) for solution in solutions):
        return False
    others = [other for other in columns if other is not column]
    is_contiguous = _is_contiguous(column)
    if names.is_named(column.name, names.NAME) and _count_runs(column) < min(
        2 * column.distinct_count, len(column.codes) / 3
    ):
        return True
    for other in others:
        if names.is_named(other.name, names.TIME) and _is_panel(column, other, is_contiguous):
            return True
    if is_contiguous:
        return any(_is_constant_per_entity(column, other) for other in (*others, *solutions))
    # In shuffled rows, only a value that nearly identifies the entity, such as a birth date, is evidence.
    identifying_columns = (other for other in others if 2 * other.distinct_count > column.distinct_count)
    return column.distinct_count >= 2 * MIN_ENTITIES and any(
        _is_constant_per_entity(column, other) for other in identifying_columns if other.is_numeric
    )


def _is_contiguous(column: ColumnSample) -> bool:
    """Return whether the rows of nearly every value are adjacent."""
    return _count_runs(column) <= 1.2 * column.distinct_count


def _count_runs(column: ColumnSample) -> int:
    return int(np.count_nonzero(np.diff(column.codes[column.codes >= 0]))) + 1


def _is_panel(column: ColumnSample, time: ColumnSample, is_contiguous: bool) -> bool:
    """Return whether there is at most one row for each value of `column` and `time`, which is not by chance."""
    _, _, counts = count_pairs(*select_complete_rows(column, time))
    if counts.max(initial=0) != 1 or len(counts) < MIN_ROWS_PER_ENTITY * column.distinct_count:
        return False
    density = len(counts) / (column.distinct_count * time.distinct_count)
    expected_collisions = density * len(counts) / 2
    return density >= MIN_PANEL_DENSITY and (is_contiguous or expected_collisions > 10)


def _is_constant_per_entity(column: ColumnSample, other: ColumnSample) -> bool:
    """Return whether `column` determines `other`, other than as its bins or a monotonic function do."""
    codes, other_codes, counts = count_pairs(*select_complete_rows(column, other))
    if len(codes) < MIN_ENTITIES or (np.diff(codes) == 0).any():
        return False
    # A nearly constant column is constant per entity by chance.
    minority_count = counts.sum() - np.bincount(other_codes, counts).max()
    if minority_count * (1 - len(codes) / counts.sum()) < MIN_ENTITIES:
        return False
    if not column.is_numeric:
        return other.is_numeric  # a label that determines another label is a level of a hierarchy
    steps = np.diff(other_codes)
    steps = steps[steps != 0]
    if not other.is_numeric:
        return len(steps) >= other.distinct_count + 2
    return bool(np.count_nonzero(np.diff(np.sign(steps))) > 2)  # a square has one turning point


def _is_smooth(column: ColumnSample, solution: ColumnSample) -> bool:
    """Return whether adjacent values of `column` have similar solutions, as those of a quantity do.

    The von Neumann ratio of the mean solutions is about 2 if the order of the values is arbitrary.
    """
    codes, ranks = select_complete_rows(column, solution)
    counts = np.bincount(codes)
    means = np.bincount(codes, ranks)[counts > 0] / counts[counts > 0]
    return len(means) > 2 and bool(np.mean(np.diff(means) ** 2) < MAX_SMOOTH_RATIO * np.var(means))
