"""Applies changes of the source cases to a repository. The caller must be within `CaseRepository.lock_source`."""

from collections.abc import Sequence
from typing import NamedTuple

from cbrkit.cases import Attribute, CaseBase, Table
from cbrkit.core import Floats
from cbrkit.store.repository import CaseRepository
from cbrkit.store.row_keys import RowKeys


class SourceUpdate(NamedTuple):
    table: Table
    """The new and changed rows, with any vocabularies."""
    sequence_numbers: Sequence[int]
    """The sequence number of each row. Those of new rows continue after the highest one."""
    new_ids: Sequence[str]
    """The ids of the new rows, in order."""
    deleted_numbers: Sequence[int]


def replace_source(repository: CaseRepository, source_cases: CaseBase, keys: RowKeys) -> None:
    """Apply the store to other source cases. If that fails, the repository keeps its source."""
    previous = repository.source_cases, repository.keys
    try:
        repository.source_cases, repository.keys = source_cases, keys
        repository.reload_projection()
    except BaseException:
        repository.source_cases, repository.keys = previous
        raise
    repository.source_version += 1


def apply_source_update(repository: CaseRepository, update: SourceUpdate, keys: RowKeys | None = None) -> None:
    """Replace some rows, so that the live cases keep their storage and their index. `keys` replaces the row keys."""
    source, projection = repository.source_cases, repository.projection
    numbers = [*update.sequence_numbers, *update.deleted_numbers]
    existing_numbers = [number for number in numbers if number < source.ids.file_case_count]
    repository.prefetch_rows(existing_numbers)
    if numbers and source.lineage is projection.cases.lineage:
        source = source.copy(source.ids, source.notes)  # the live cases append to the shared storage
    removed_rows = [row for number in existing_numbers if (row := source.find_row(number)) is not None]
    cells, respelled_values = _encode_rows(update.table, source.table)
    has_orphan_keys = source.schema.id and projection.has_orphan_keys(update.new_ids, source.schema.id)

    with repository.recover_from_interrupt():
        if numbers:
            for ids in {source.ids, projection.cases.ids, repository.keys.ids}:
                ids.append_source_ids(update.new_ids)
            source = source.apply_changes(removed_rows, cells, update.sequence_numbers)
            repository.source_cases = source
            repository.source_version += 1
        if keys is not None:
            repository.keys = keys
        for attribute, value, code, row in respelled_values:
            if source.is_first_with_code(update.sequence_numbers[row], attribute, code):
                for cases in (source, projection.cases):
                    vocabulary = cases.table.vocabularies[attribute.slot]
                    vocabulary.values[vocabulary.add_value(value)] = value
        if has_orphan_keys:  # their changes and notes apply again
            repository.reload_projection()
        else:
            projection.apply_source_changes(source, repository.keys, numbers)


def _encode_rows(table: Table, target: Table) -> tuple[Floats, list[tuple[Attribute, object, int, int]]]:
    """Return the cells in the codes of `target`, and the attribute, value, code and row of each new spelling."""
    cells = table.cells.copy()
    respelled_values: list[tuple[Attribute, object, int, int]] = []
    for attribute in table.schema.coded_attributes:
        vocabulary, values = target.vocabularies[attribute.slot], table.vocabularies[attribute.slot].values
        codes: dict[float, int] = {}
        for row, cell in enumerate(table.cells[:, attribute.slot].tolist()):
            if cell != cell:
                continue
            if cell not in codes:
                value = values[int(cell)]
                code = codes[cell] = vocabulary.add_value(value)
                if isinstance(value, str) and vocabulary.values[code] != value:
                    respelled_values.append((attribute, value, code, row))
            cells[row, attribute.slot] = codes[cell]
    for attribute in table.schema.attributes:
        if table.vocabularies[attribute.slot].verbatim_values:  # exact values that a cell only approximates
            for value in table.column(attribute).values():
                target.encode(attribute, value, add=True)
    return cells, respelled_values
