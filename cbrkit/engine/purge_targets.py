"""Finds the live and the forgotten cases that a purge erases."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from cbrkit.cases import CaseBase, Filter, Table, UnknownCase
from cbrkit.io.parsing.derived_columns import derive_columns
from cbrkit.store.records import CaseKey, Change, JsonObject, OrphanKey, Step
from cbrkit.store.step_reader import StepReader


def iter_changes(reader: StepReader) -> Iterator[tuple[Step, list[tuple[CaseKey, Change]]]]:
    """Yield every stored step, with its changes and their cases, including those in blocks."""
    for step in reader.iter_steps(1, reader.last_revision):
        changes = step.expand_blocks().changes
        yield step, list(zip(reader.resolve_case_keys(changes), changes, strict=True))


def find_cases_by_id(reader: StepReader, ids: Sequence[str], *, must_exist: bool = True) -> dict[CaseKey, str]:
    """Return every case that has or had one of `ids`, with that id, or raise UnknownCase."""
    registry, requested_ids = reader.projection.cases.ids, set(ids)
    ids_by_key: dict[CaseKey, str] = {number: id for id in ids for number in registry.get_sequence_numbers(id)}
    source_ids = {id for key, id in ids_by_key.items() if isinstance(key, int) and key >= 0}
    for _, changes in iter_changes(reader):
        for key, change in changes:
            if change.id not in requested_ids:
                continue
            if isinstance(change.key, int):
                ids_by_key[key] = change.id
            elif isinstance(key, OrphanKey) and ("id" in change.key or change.id not in source_ids):
                ids_by_key[key] = change.id  # otherwise the id is a row number that another row has now
    found_ids = set(ids_by_key.values())
    for id in ids:
        if must_exist and id not in found_ids:
            raise UnknownCase(id)
    return ids_by_key


def find_cases_by_filter(reader: StepReader, where: Filter, live_numbers: Sequence[int]) -> dict[CaseKey, str]:
    """Return `live_numbers`, and the cases that are not live but whose last values pass `where`, with their ids."""
    projection = reader.projection
    last_changes: dict[CaseKey, Change] = {}
    for _, changes in iter_changes(reader):
        for key, change in changes:
            is_live = isinstance(key, int) and projection.is_live(key)
            if not is_live and change.id and (change.state != "forgotten" or key not in last_changes):
                last_changes[key] = change
    ids_by_key: dict[CaseKey, str] = {}
    for number in live_numbers:
        ids_by_key[number] = projection.cases.ids.get_id(number)
        if (shadowed_row := projection.find_shadowed_row(number)) is not None:
            ids_by_key[shadowed_row] = ids_by_key[number]
    records = {key: read_values(reader, key, change) for key, change in last_changes.items()}
    records = {key: values for key, values in records.items() if values}
    if records:
        mask = where.passes(_encode_records(projection.cases, list(records.values())))
        ids_by_key |= {key: last_changes[key].id for key, is_match in zip(records, mask, strict=True) if is_match}
    return ids_by_key


def read_values(reader: StepReader, key: CaseKey, change: Change | None) -> JsonObject:
    """Return the JSON values of a case after `change`. Those of a row that left the source come from its key."""
    values: JsonObject = {}
    if isinstance(key, int) and key >= 0:
        values = reader.projection.get_source_values(key)
    elif change and not isinstance(change.key, int):
        values = change.key.get("cells", {})
    return {**values, **(change.values if change else {})}


def _encode_records(cases: CaseBase, records: Sequence[JsonObject]) -> Table:
    table = Table(cases.schema, np.full((len(records), len(cases.schema.attributes)), np.nan))
    for row, record in enumerate(records):
        for name, value in record.items():
            if attribute := cases.schema.get(name):
                with suppress(ValueError):
                    table.cells[row, attribute.slot] = table.encode(attribute, value, add=True)
    if cases.schema.derivations:
        derive_columns(table, add=True)
    return table
