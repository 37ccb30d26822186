"""The current state of the cases: the source cases with the journal's steps applied."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from cbrkit.cases import Attribute, CaseBase, Notes
from cbrkit.cases.notes import NoteChanges
from cbrkit.cases.pruning import prune_vocabularies
from cbrkit.cases.storage import CellRows
from cbrkit.cases.types.base import Value
from cbrkit.core import Bools, fold, quote
from cbrkit.store.case_blocks import BlockIndex, CaseBlock
from cbrkit.store.digest_keys import create_digest_key
from cbrkit.store.garbage import GarbageCounter
from cbrkit.store.records import (
    CASE_TOPIC_PREFIX,
    SNAPSHOT_ACTION,
    CaseKey,
    Change,
    JsonObject,
    OrphanKey,
    RowKey,
    State,
    Step,
    StoredKey,
)
from cbrkit.store.row_encoder import RowEncoder, get_source_cells
from cbrkit.store.row_keys import RowKeys
from cbrkit.store.source_overrides import (
    get_plain_values,
)
from cbrkit.store.spellings import SpellingTracker

type _AffectedCases = dict[int, None]
"""The sequence numbers of the cases whose row must be replaced."""


class Projection:
    """Applies steps to a case base. It retains the latest change of each case, but no step.

    If `apply_steps` raises, the projection is inconsistent and must be discarded.
    """

    def __init__(self, source_cases: CaseBase, initial_cases: CaseBase, row_keys: RowKeys) -> None:
        self.cases = initial_cases
        self.source_cases = source_cases
        self.revision = 0
        self.last_serial_number = 0
        self.first_revision = 0
        """The revision of the snapshot from which it started. It has no earlier versions of the notes."""
        self.latest_changes: dict[CaseKey, Change] = {}
        """Excludes the unchanged cases of blocks, and the learned cases that were forgotten before the snapshot."""
        self._change_revisions: dict[CaseKey, int] = {}
        self.garbage = GarbageCounter()
        self.spellings: SpellingTracker | None = SpellingTracker()
        """None if `cases` does not hold all its rows. Its vocabularies are then never pruned either."""
        self._blocks = BlockIndex()
        self._has_purged_orphans = False
        self._row_keys = row_keys
        self._notes_revision_offset = initial_cases.notes.revision
        self._latest_notes = initial_cases.notes
        """While steps are applied, these are ahead of `cases.notes`."""
        self._case_keys_by_serialized_key: dict[str, CaseKey] = {}
        self._change_warnings: dict[CaseKey, str] = {}
        """For each change that could not be applied as stored."""
        self._id_conflict_warnings: dict[int, str] = {}
        """For each source row whose id a learned case has."""

    def get_warnings(self) -> list[str]:
        return [*self._change_warnings.values(), *self._id_conflict_warnings.values()]

    def get_notes(self, revision: int) -> Notes:
        return self.cases.notes.with_revision(self._notes_revision_offset + revision)

    def get_state(self, sequence_number: int) -> State:
        if sequence_number >= 0 and self._is_deleted_source_row(sequence_number):
            return "forgotten"
        change = self.latest_changes.get(sequence_number)
        if change is not None:
            return change.state
        if sequence_number >= 0:
            return "original"
        return "learned" if self._blocks.find_row(-sequence_number) else "forgotten"

    def get_latest_change(self, key: CaseKey) -> Change | None:
        change = self.latest_changes.get(key)
        if change is None and isinstance(key, int) and (location := self._blocks.find_row(-key)):
            block, _, row = location
            return Change(block.ids[row], -key, "learned", block.list_records(slice(row, row + 1))[0])
        return change

    def get_change_revision(self, key: CaseKey) -> int:
        """Return the revision of `get_latest_change(key)`, or 0."""
        revision = self._change_revisions.get(key, 0)
        if not revision and self._blocks.row_count and isinstance(key, int):
            return location[0].revision if (location := self._blocks.find_row(-key)) else 0
        return revision

    def is_live(self, sequence_number: int) -> bool:
        if self.get_state(sequence_number) == "forgotten":
            return False
        is_shadowed = sequence_number in self._id_conflict_warnings and self.cases.ids.source_ids is not None
        return not is_shadowed

    def find_shadowed_row(self, sequence_number: int) -> int | None:
        """Return the source row that a learned case shadows because the files have since gained its id."""
        ids = self.cases.ids
        if sequence_number >= 0 or ids.source_ids is None:
            return None
        source_row = ids.find_file_sequence_number(ids.get_id(sequence_number))
        return None if source_row is None or self.get_state(source_row) == "forgotten" else source_row

    def get_source_values(self, sequence_number: int) -> JsonObject:
        """Return the JSON values of a source row, with None for a missing one."""
        cells = get_source_cells(self.source_cases, sequence_number)
        return get_plain_values(self.source_cases.table, cells)

    def compute_stored_keys(self, sequence_numbers: Sequence[int]) -> list[StoredKey]:
        """Return the journal's keys for these cases. A row that was changed before keeps its key."""
        if max(sequence_numbers, default=-1) < 0:
            return [-number for number in sequence_numbers]
        unchanged_rows = [number for number in sequence_numbers if number >= 0 and number not in self.latest_changes]
        new_keys = iter(self._row_keys.compute_keys(unchanged_rows) if unchanged_rows else ())
        stored_keys: list[StoredKey] = []
        for number in sequence_numbers:
            if number < 0:
                stored_keys.append(-number)
            elif number in self.latest_changes:
                stored_keys.append(self.latest_changes[number].key)
            else:
                stored_keys.append(next(new_keys))
        return stored_keys

    def resolve_stored_keys(self, stored_keys: Sequence[StoredKey]) -> list[CaseKey]:
        row_keys = [key for key in stored_keys if not isinstance(key, int)]
        source_rows = iter(self._row_keys.find_sequence_numbers(row_keys) if row_keys else ())
        case_keys: list[CaseKey] = []
        for key in stored_keys:
            sequence_number = -key if isinstance(key, int) else next(source_rows)
            case_keys.append(OrphanKey(json.dumps(key)) if sequence_number is None else sequence_number)
        return case_keys

    def resolve_serialized_keys(self, serialized_keys: Sequence[str]) -> list[CaseKey]:
        cache = self._case_keys_by_serialized_key
        if uncached_keys := [key for key in dict.fromkeys(serialized_keys) if key not in cache]:
            stored_keys = json.loads(f"[{','.join(uncached_keys)}]")
            cache.update(zip(uncached_keys, self.resolve_stored_keys(stored_keys), strict=True))
        return [cache[key] for key in serialized_keys]

    def resolve_note_keys(self, topic: str, stored_keys: Sequence[str]) -> list[str]:
        """Return the keys under which a topic's stored notes are read."""
        if topic.startswith(CASE_TOPIC_PREFIX):
            return [str(key) for key in self.resolve_serialized_keys(stored_keys)]
        return list(stored_keys)

    def apply_steps(self, steps: Sequence[Step], case_keys: Sequence[CaseKey]) -> None:
        """Advance by `steps`, whose changes affect `case_keys`."""
        previous_serial_number = self.last_serial_number
        revision = steps[-1].revision
        if steps_with_notes := [step for step in steps if step.notes]:
            self._apply_notes(steps_with_notes)
        self._latest_notes = self.get_notes(revision)
        affected_cases: _AffectedCases = {}
        new_blocks, remaining_keys = [], iter(case_keys)
        for step in steps:
            for block in step.blocks:
                new_blocks.append((block, self._register_block(block, affected_cases)))
            self._register_changes(step, remaining_keys, affected_cases)
        self._replace_rows(affected_cases, new_blocks, previous_serial_number)
        self.revision = revision

    def _replace_rows(
        self, affected_cases: Iterable[int], new_blocks: Sequence[tuple[CaseBlock, Bools]], previous_serial_number: int
    ) -> None:
        """Create the next revision of the cases, in which these cases have their current state."""
        cases = self.cases
        encoder = RowEncoder(cases, self.source_cases, self._latest_notes, self.spellings, self._change_warnings)
        removed_rows, added_cells, added_sequence_numbers = [], [], []
        for sequence_number in affected_cases:
            if sequence_number >= 0:
                self._resolve_id_conflict(sequence_number)
            existed_before = sequence_number >= -previous_serial_number
            if existed_before and (row := cases.find_row(sequence_number)) is not None:
                removed_rows.append(row)
            if self.is_live(sequence_number):
                added_sequence_numbers.append(sequence_number)
                added_cells.append(encoder.encode_row(sequence_number, self.latest_changes.get(sequence_number)))
        rows: CellRows = added_cells
        if new_blocks:
            blocks = [block.select_rows(is_current) for block, is_current in new_blocks]
            rows = np.concatenate([added_cells] * bool(added_cells) + list(map(encoder.encode_block, blocks)))
            for block in blocks:
                added_sequence_numbers += (-block.serial_numbers).tolist()
        if cases.schema.derivations and len(rows):
            rows = encoder.derive_attributes(rows, added_sequence_numbers)
        self.cases = cases.apply_changes(removed_rows, rows, added_sequence_numbers, self._latest_notes)
        if self.spellings and self.spellings.owners:
            changed_rows = [(cases.get_sequence_number(row), cases.table.cells[row].tolist()) for row in removed_rows]
            changed_rows += zip(added_sequence_numbers, np.asarray(rows).tolist(), strict=True)
            self.spellings.update_spellings(self.cases, self.source_cases, changed_rows, self._read_stored_value)
        if removed_rows and self.spellings and self.garbage.should_prune(self.cases, len(removed_rows)):
            self.prune_vocabularies()

    def prune_vocabularies(self) -> None:
        """Drop the values that no live case has. The codes then differ from those of `source_cases`."""
        if self.spellings:
            pruned_cases = prune_vocabularies(self.cases)
            self.spellings.translate_codes(self.cases.table, pruned_cases.table)
            self.cases = pruned_cases

    def apply_source_changes(self, source_cases: CaseBase, row_keys: RowKeys, sequence_numbers: Sequence[int]) -> None:
        """Advance to a source in which only these rows differ, and in which every stored key has the same row."""
        self.source_cases, self._row_keys = source_cases, row_keys
        for number in sequence_numbers:
            self._change_warnings.pop(number, None)
            if (change := self.latest_changes.get(number)) is None:
                continue
            if self._is_deleted_source_row(number):
                self._warn_of_orphan(number, change)
            elif not change.id:
                self._warn_of_purged_row(number)
        if sequence_numbers:
            self._latest_notes = self.cases.notes
            self._replace_rows(sequence_numbers, (), self.last_serial_number)

    def resolves_equally(self, row_keys: RowKeys) -> bool:
        """Return whether each stored key that is in use has the same source row under `row_keys`."""
        pairs = [(change.key, key) for key, change in self.latest_changes.items()]
        pairs += [(json.loads(text), key) for text, key in self._case_keys_by_serialized_key.items()]
        row_pairs = [(stored_key, key) for stored_key, key in pairs if not isinstance(stored_key, int)]
        source_rows = row_keys.find_sequence_numbers([stored_key for stored_key, _ in row_pairs])
        return source_rows == [None if isinstance(key, OrphanKey) else key for _, key in row_pairs]

    def has_orphan_keys(self, ids: Sequence[str], id_column: str) -> bool:
        """Return whether the store has changes or notes for any of these ids, which the source lacks."""
        deleted_numbers = self.source_cases.ids.look_up_source_ids(ids)
        row_keys: list[RowKey] = [{"column": fold(id_column), "id": id} for id in ids]
        if self._has_purged_orphans:
            row_keys += list(map(create_digest_key, row_keys))
        keys = map(json.dumps, row_keys)
        return any(number in self.latest_changes for number in deleted_numbers) or any(
            OrphanKey(key) in self.latest_changes or key in self._case_keys_by_serialized_key for key in keys
        )

    def _is_deleted_source_row(self, key: int) -> bool:
        return key >= 0 and not self.source_cases.has_sequence_number(key)

    def _apply_notes(self, steps: Sequence[Step]) -> None:
        """Append to the version history that all revisions of the notes share."""
        self._prefetch_note_keys(steps)
        for step in steps:
            self.cases.notes.apply_changes(self._notes_revision_offset + step.revision, self._resolve_notes(step))

    def _prefetch_note_keys(self, steps: Sequence[Step]) -> None:
        """Resolve all keys in one vectorised lookup, instead of one lookup per step."""
        serialized_keys: list[str] = []
        for step in steps:
            for topic, notes in step.notes.items():
                if topic.startswith(CASE_TOPIC_PREFIX):
                    serialized_keys += notes
        self.resolve_serialized_keys(serialized_keys)

    def _resolve_notes(self, step: Step) -> NoteChanges:
        return {
            topic: dict(zip(self.resolve_note_keys(topic, list(notes)), notes.values(), strict=True))
            for topic, notes in step.notes.items()
        }

    def _register_block(self, block: CaseBlock, affected_cases: _AffectedCases) -> Bools:
        """Return the mask of the block's rows, which later changes update."""
        ids = self.cases.ids
        self.last_serial_number = max(self.last_serial_number, int(block.serial_numbers[-1]))
        ids.assign_new_ids((-block.serial_numbers).tolist(), block.ids)
        for conflicting_row in ids.find_file_sequence_numbers(block.ids):
            affected_cases.setdefault(conflicting_row, None)
        self.garbage.count_block(block)
        return self._blocks.append_block(block)

    def _register_changes(self, step: Step, case_keys: Iterator[CaseKey], affected_cases: _AffectedCases) -> None:
        ids, is_snapshot = self.cases.ids, step.action == SNAPSHOT_ACTION
        if is_snapshot:
            self.first_revision = step.revision
        replaced_count = 0
        for index, change in enumerate(step.changes):
            key = next(case_keys)
            is_first_change = key not in self.latest_changes
            self.latest_changes[key] = change
            self._change_revisions[key] = step.previous_revisions[index] if is_snapshot else step.revision
            if self._change_warnings:
                self._change_warnings.pop(key, None)
            if isinstance(key, OrphanKey) or (key >= 0 and self._is_deleted_source_row(key)):
                self._warn_of_orphan(key, change)
                continue
            if key < 0:
                if -key > self.last_serial_number:
                    self.last_serial_number = -key
                elif is_first_change:
                    is_first_change = not self._blocks.supersede_row(-key)
                if is_first_change:
                    ids.assign_id(key, change.id)
                if (conflicting_row := ids.find_file_sequence_number(change.id)) is not None:
                    affected_cases.setdefault(conflicting_row, None)
            elif not change.id:
                self._warn_of_purged_row(key)
            replaced_count += not is_first_change
            affected_cases[key] = None
        self.garbage.count_step(step, replaced_count)

    def _warn_of_purged_row(self, source_row: int) -> None:
        self.garbage.has_purged_rows = True
        self._change_warnings[source_row] = (
            f"case {quote(self.cases.ids.get_id(source_row))} was purged and is ignored, but its row is still in the "
            "case file or source table; delete it there too"
        )

    def _warn_of_orphan(self, key: CaseKey, change: Change) -> None:
        self._has_purged_orphans |= not change.id
        if change.state != "original" and change.id:  # a purged row has no id, and is meant to be deleted
            self._change_warnings[key] = (
                f"case {quote(change.id)} was {change.state}, but no row of the case files fits it any more; "
                "the change is kept, and applies again if the row returns"
            )

    def _resolve_id_conflict(self, source_row: int) -> None:
        """If a learned case has a source row's id, rename the row (if ids are row numbers) or shadow it."""
        self._id_conflict_warnings.pop(source_row, None)
        if self.get_state(source_row) == "forgotten":
            return
        ids = self.cases.ids
        uses_row_numbers = ids.source_ids is None
        id = str(source_row + 1) if uses_row_numbers else ids.get_id(source_row)
        has_conflict = any(other < 0 and self.get_state(other) == "learned" for other in ids.get_sequence_numbers(id))
        if uses_row_numbers and (has_conflict or ids.get_id(source_row) != id):
            ids.assign_id(source_row, f"row-{id}" if has_conflict else id)
        if has_conflict:
            effect = f"row {id} of the files is 'row-{id}'" if uses_row_numbers else "it stands in for the files' case"
            self._id_conflict_warnings[source_row] = f"a learned case has the id {quote(id)}, so {effect}"

    def _read_stored_value(self, sequence_number: int, attribute: Attribute) -> Value:
        if change := self.get_latest_change(sequence_number):
            with suppress(ValueError):
                return attribute.read(change.values.get(attribute.name))
        return None
