"""The records that a store holds as JSON, and the keys that identify a case."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from cbrkit.cases.notes import NoteChanges
from cbrkit.store.case_blocks import CaseBlock

FORMAT = 2

SNAPSHOT_ACTION = "snapshot"
"""The action of a step that has the combined effect of all the steps up to its revision."""

PURGE_ACTION = "purge"
"""The action of a step that was committed together with a rewrite of earlier steps."""

LOST_ACTION = "lost"
"""The action of a step that stands for a damaged one in a salvaged store."""

ROW_KEY_JSON_PREFIX = '", {"'
"""Occurs in the JSON of every step that changes a source row: the end of the id, and the start of the key."""

CASE_TOPIC_PREFIX = "case:"
"""Marks topics with one note per case. The note is stored under the JSON of a `StoredKey`, read under a `CaseKey`."""

type JsonObject = Mapping[str, Any]

type State = Literal["learned", "corrected", "forgotten", "original"]

type RowKey = JsonObject
"""Identifies a source row across edits of its file; see `RowKeys`."""

type StoredKey = int | RowKey
"""Identifies a case in the journal: the serial number of a learned case, or the key of a source row."""


@dataclass(frozen=True, slots=True)
class OrphanKey:
    """A row key that matches no current source row."""

    serialized_key: str

    def __str__(self) -> str:
        return self.serialized_key


type CaseKey = int | OrphanKey
"""Identifies a case in memory: its sequence number (>= 0 for a source row, -serial for a learned case), if any."""


class Change(NamedTuple):
    """The complete new state of one case, so that the latest change alone determines it."""

    id: str
    """The case's id when the change was made."""
    key: StoredKey
    """The serial number of a learned case, from 1, or the key of a source row (see `RowKeys`)."""
    state: State
    """`original` is an unmodified source row."""
    values: Mapping[str, Any] = {}
    """JSON values by attribute name: all values of a learned case, or the overrides of a source row."""


@dataclass(slots=True)
class Step:
    """The changes of one commit. Revisions are consecutive, from 1.

    Example:
        >>> step = Step(1, "a1", 0.0, "ann", "learn", "", [Change("new", 1, "learned", {"area": 60})])
        >>> Step.from_json(step.to_json()) == step
        True
    """

    revision: int
    token: str
    """Unique, so that a store can detect whether a retried write was already committed."""
    time: float
    """Unix time in seconds."""
    actor: str
    action: str
    reason: str
    changes: Sequence[Change] = ()
    notes: NoteChanges = field(default_factory=dict)
    previous_revisions: Sequence[int] = ()
    """For each change, the latest revision that had changed its case, or 0. Steps of format 1 have none."""
    blocks: Sequence[CaseBlock] = ()
    """Further learned cases, in columnar form. A journal with only `read` and `write` never receives any."""

    def to_json(self) -> str:
        """Return the step as JSON text."""
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        fields["blocks"] = [block.to_fields() for block in self.blocks]
        for name in ("previous_revisions", "blocks"):
            if not fields[name]:
                del fields[name]
        return json.dumps(fields, allow_nan=False)

    def select_block_rows(self, serial_numbers: Sequence[int], *, invert: bool = False) -> Step:
        """Return the step with only these cases in its blocks or, if `invert` is true, with only the others."""
        masks = [np.isin(block.serial_numbers, serial_numbers, invert=invert) for block in self.blocks]
        blocks = [block.select_rows(mask) for block, mask in zip(self.blocks, masks, strict=True) if mask.any()]
        return replace(self, blocks=blocks or ())

    def expand_blocks(self) -> Step:
        """Return the equivalent step in which every case of `blocks` is one of `changes`."""
        if not self.blocks:
            return self
        changes, previous_revisions = [], []
        for block in self.blocks:
            rows = zip(block.ids, block.serial_numbers.tolist(), block.list_records(), strict=True)
            changes += [Change(id, serial_number, "learned", values) for id, serial_number, values in rows]
            previous_revisions += [block.revision if self.action == SNAPSHOT_ACTION else 0] * len(block)
        previous_revisions += self.previous_revisions
        return replace(self, changes=[*changes, *self.changes], previous_revisions=previous_revisions, blocks=())

    @classmethod
    def from_json(cls, text: str) -> Step:
        """Parse a step.

        Args:
            text: The result of `to_json`.

        Raises:
            ValueError, TypeError, KeyError: If `text` is not a serialised step.
        """
        return cls.from_fields(json.loads(text))

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Step:
        """Create a step from decoded JSON.

        Args:
            fields: The decoded result of `to_json`. It is modified.

        Raises:
            TypeError, KeyError: If a field is missing or unknown.
        """
        fields["changes"] = list(map(Change._make, fields["changes"]))
        if "blocks" in fields:
            fields["blocks"] = list(map(CaseBlock.from_fields, fields["blocks"]))
        return cls(**fields)
