"""The ordinary repository, with the source queried about many steps at once."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from cbrkit.cases import CaseBase, Notes, Table
from cbrkit.cluster.cases import ID_BATCH_SIZE, ClusterCases
from cbrkit.cluster.ids import ClusterRowKeys
from cbrkit.cluster.revision import ClusterRevision
from cbrkit.cluster.serialization import SerializedTable
from cbrkit.core import Ints
from cbrkit.store import CaseRepository, Journal, RowKeys, Step


class ClusterRepository(CaseRepository):
    holds_all_rows = False

    def __init__(self, revision: ClusterRevision, journal: Journal, *, is_persistent: bool) -> None:
        self._source_value_counts = list(map(len, revision.empty_table.vocabularies))
        self._first_revision = revision
        id_column = revision.empty_table.schema.id
        row_keys = RowKeys(revision.ids, None, None)
        if is_persistent or id_column:
            row_keys = ClusterRowKeys(revision.source, revision.ids, id_column)
        super().__init__(ClusterCases(revision), row_keys, journal)

    def copy_source_cases(self) -> CaseBase:
        source = self.create_initial_state(Notes())
        assert isinstance(source, ClusterCases)
        table, updated_cases = source.revision.empty_table, source.revision.local_cases
        vocabularies = [
            vocabulary.select_values(range(count))
            for vocabulary, count in zip(table.vocabularies, self._source_value_counts, strict=True)
        ]
        empty_cases = CaseBase.from_table(Table(table.schema, table.cells, vocabularies))
        updated_rows = SerializedTable.from_rows(updated_cases.table, updated_cases.rows)
        cells = updated_rows.encode_cells(empty_cases.table, range(len(table.schema.attributes)))
        local_cases = CaseBase.from_table(empty_cases.table).apply_changes(
            [], cells, source.revision.local_numbers.tolist()
        )
        self._first_revision = replace(source.revision, empty_cases=empty_cases, local_cases=local_cases)
        return ClusterCases(self._first_revision)

    def iter_live_tables(self) -> Iterator[tuple[Table, Ints]]:
        cases = self.cases
        assert isinstance(cases, ClusterCases)
        for start in range(0, len(cases), ID_BATCH_SIZE):
            numbers = cases.revision.get_numbers_by_rank(np.arange(start, min(start + ID_BATCH_SIZE, len(cases))))
            view = cases.create_view()
            rows = view.fetch_rows(numbers)
            yield view.table.take(rows), numbers

    def prefetch_rows(self, sequence_numbers: Sequence[int]) -> None:
        revision = self._first_revision
        remote_numbers = [number for number in sequence_numbers if number < revision.source.case_count]
        if revision.ids.source_ids:
            revision.ids.file_ids.get_values(remote_numbers)
        revision.source_rows.get_values(remote_numbers)

    def prefetch_cases(self, steps: Sequence[Step]) -> None:
        """Fill the caches with everything that the projection will look up, case by case, to apply `steps`."""
        changes = [change for step in steps for change in step.changes]
        case_ids = [change.id for change in changes]
        case_ids += [id for step in steps for block in step.blocks for id in block.ids]
        if not case_ids:
            return
        ids = self._first_revision.ids
        file_keys = [change.key for change in changes if not isinstance(change.key, int)]
        numbers = list(self.keys.find_sequence_numbers(file_keys))
        if ids.source_ids:
            numbers += ids.file_numbers.get_optional_values(case_ids)
        self.prefetch_rows([number for number in numbers if number is not None])
