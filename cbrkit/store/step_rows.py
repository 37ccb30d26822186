"""Steps as rows of an SQL table, each with a checksum."""

import json
import logging
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from cbrkit.core import StoreError, quote
from cbrkit.store.journal import StoreDamaged, StoreReplaced
from cbrkit.store.records import FORMAT, SNAPSHOT_ACTION, Step

SNAPSHOT_REVISION = 0  # of the snapshot's row
CHECKSUM_SUFFIX = ', "checksum": "{:08x}"}}'
CHECKSUM_SUFFIX_LENGTH = len(CHECKSUM_SUFFIX.format(0))
PARSE_BATCH_SIZE = 4096


class StepRow(NamedTuple):
    """One row of a table of steps."""

    revision: int
    format: int
    token: str
    text: str | bytes
    """The step's JSON. In format 2, its last member is the CRC-32 of the partition key and the preceding text."""


class StepRowCodec:
    """Converts between the steps of one stream and rows, and detects damage and replacement.

    Args:
        label: The store's name in error messages.
        partition_key: The stream's partition, if any.

    Example:
        >>> codec, step = StepRowCodec("the store", None), Step(1, "a1", 0.0, "ann", "learn", "", [])
        >>> codec.decode_new_rows([codec.encode_step(step)], after=0) == [step]
        True
    """

    def __init__(self, label: str, partition_key: str | None) -> None:
        self.label = label if partition_key is None else f"partition {quote(partition_key)} of {label}"
        self.last_step = (0, "")
        """The revision and the token of the latest step that was read or written."""
        self._initial_checksum = zlib.crc32((partition_key or "").encode(errors="surrogatepass"))

    def encode_step(self, step: Step) -> StepRow:
        """Return the row of a step."""
        return StepRow(step.revision, FORMAT, step.token, self.add_checksum(step.to_json()))

    def encode_snapshot(self, snapshot: Step) -> StepRow:
        """Return the row of a snapshot."""
        return self.encode_step(snapshot)._replace(revision=SNAPSHOT_REVISION)

    def add_checksum(self, text: str) -> str:
        """Convert the JSON of a step from format 1 to format 2."""
        body = text.rstrip()[:-1]
        return body + CHECKSUM_SUFFIX.format(zlib.crc32(body.encode(), self._initial_checksum))

    def decode_new_rows(self, rows: Sequence[StepRow], after: int) -> list[Step]:
        """Implement `Journal.read`, given all rows from the revision `max(after, 1)`. That of `after` needs no text."""
        if after:
            last_revision, last_token = self.last_step
            if not rows or rows[0].revision != after or (last_revision == after and rows[0].token != last_token):
                self.last_step = (0, "")
                raise StoreReplaced(f"{self.label} was replaced or compacted: it no longer has revision {after}")
        steps = self.decode_rows(rows[1:] if after else rows, after + 1)
        if rows:
            self.last_step = (rows[-1].revision, rows[-1].token)
        return steps

    def decode_snapshot(self, rows: Sequence[StepRow]) -> Step | None:
        """Implement `ExtendedJournal.read_snapshot`, given the rows with the revision 0."""
        if not rows:
            return None
        try:
            snapshot = Step.from_json(self._verify_checksum(rows[0]).decode())
        except StoreDamaged:
            logging.getLogger("cbrkit").warning("the snapshot of %s is damaged; reading all its steps", self.label)
            return None
        self.last_step = (snapshot.revision, snapshot.token)
        return snapshot

    def decode_rows(self, rows: Sequence[StepRow], first: int | None) -> list[Step]:
        """Parse rows. Unless `first` is None, they must be consecutive from that revision or from a snapshot."""
        steps: list[Step] = []
        for start in range(0, len(rows), PARSE_BATCH_SIZE):
            steps += self._parse_rows(rows[start : start + PARSE_BATCH_SIZE])
        if first is not None and steps:
            first = steps[0].revision if steps[0].action == SNAPSHOT_ACTION else first
            if steps[-1].revision != first + len(steps) - 1:
                revision = next(revision for revision, step in enumerate(steps, first) if step.revision != revision)
                raise self.create_damage_error(revision, "the step is missing")
        return steps

    def create_damage_error(self, revision: int, cause: object) -> StoreDamaged:
        """Return the error that reports damage at `revision`."""
        return StoreDamaged(
            f"{self.label} is damaged at revision {revision}: {cause}. "
            "`cbrkit salvage` copies the intact steps to a new store"
        )

    def _parse_rows(self, rows: Sequence[StepRow]) -> list[Step]:
        texts = list(map(self._verify_checksum, rows))
        try:
            steps = list(map(Step.from_fields, json.loads(b"[%b]" % b",".join(texts))))
            if [step.revision for step in steps] != [row.revision for row in rows]:
                raise ValueError("the row has the step of another revision")
        except (ValueError, TypeError, KeyError) as error:
            if len(rows) == 1:
                raise self.create_damage_error(rows[0].revision, f"it is not a valid step ({error})") from error
            return [step for row in rows for step in self._parse_rows([row])]
        return steps

    def _verify_checksum(self, row: StepRow) -> bytes:
        """Return the row's JSON without its checksum."""
        text = row.text if type(row.text) is bytes else str(row.text).encode()
        if row.format == 1:
            return text
        if row.format != FORMAT:
            raise StoreError(f"{self.label} has format {row.format}; this cbrkit reads up to {FORMAT}. Upgrade cbrkit")
        body = text[:-CHECKSUM_SUFFIX_LENGTH]
        if not text.endswith(CHECKSUM_SUFFIX.format(zlib.crc32(body, self._initial_checksum)).encode()):
            raise self.create_damage_error(row.revision, "the step does not match its checksum")
        return body + b"}"
