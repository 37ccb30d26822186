"""The key of a purged source row, which identifies the row without containing its values or its id.

It is `{"columns": names, "bucket": 16 bits, "digest": SHA-256 of the cells, "occurrence": n}`. The bucket can be
computed for all rows at once, and selects the few whose digest must be computed. If the row was identified by its id,
`"id_digest"` replaces `"occurrence"`.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence

import numpy as np

from cbrkit.cases import IdRegistry
from cbrkit.core import Ints
from cbrkit.io.arrays import to_arrow_strings
from cbrkit.store.records import RowKey
from cbrkit.store.row_digests import Cell, NormalizedColumn, RowSet, compute_cell_codes, compute_digests, hash_text

BUCKET_SHIFT = 48


def create_digest_key(key: RowKey) -> RowKey:
    """Convert a key from `RowKeys.compute_keys`."""
    if "cells" in key:
        return _digest_cells(key["cells"]) | {"occurrence": key["occurrence"]}
    if "id" in key:
        (cell,) = NormalizedColumn(to_arrow_strings([key["id"]])).get_cells(np.zeros(1, int))
        return _digest_cells({key["column"]: cell}) | {"id_digest": compute_sha256(key["id"])}
    return key


def find_rows_by_digest(row_set: RowSet, column_names: Sequence[str], keys: Sequence[RowKey]) -> list[Ints]:
    """Return, for each key, the source rows with its content, in order of occurrence."""
    rows_by_digest: dict[str, list[int]] = {}
    for names in {tuple(key["columns"]) for key in keys if set(key["columns"]).issubset(column_names)}:
        columns = [row_set.get_column(name) for name in names]
        buckets = compute_digests([column.stable_codes for column in columns]) >> BUCKET_SHIFT
        rows = np.flatnonzero(np.isin(buckets, [key["bucket"] for key in keys]))
        ranks = [ranks[rows] for column in columns if (ranks := column.compute_spelling_ranks()) is not None]
        rows = rows[np.lexsort(ranks)] if ranks else rows
        for row, *cells in zip(rows.tolist(), *(column.get_cells(rows) for column in columns), strict=True):
            rows_by_digest.setdefault(compute_sha256([names, cells]), []).append(row)
    return [np.array(rows_by_digest.get(key["digest"], []), np.int64) for key in keys]


def is_id_digest(key: RowKey, id_column: str | None) -> bool:
    """Return whether `key` is the digest of an id in the column `id_column`."""
    return "id_digest" in key and key["columns"] == [id_column]


def select_digest_rows(
    keys: Sequence[RowKey], matches: Sequence[Sequence[int]], ids: IdRegistry, id_column: str | None
) -> list[int | None]:
    """Return the row that each key identifies, given the rows that had its content when the source was read."""
    appended_rows = {compute_sha256(id): row for id, row in ids.appended_source_ids.items()}
    selected_rows: list[int | None] = []
    for key, rows in zip(keys, matches, strict=True):
        if is_id_digest(key, id_column):  # 1.1 and 1.10 are different ids with the same content
            row = next((row for row in rows if compute_sha256(ids.get_id(row)) == key["id_digest"]), None)
            selected_rows.append(appended_rows.get(key["id_digest"], row))
        else:
            occurrence = key.get("occurrence", 0)
            selected_rows.append(rows[occurrence] if occurrence < len(rows) else None)
    return selected_rows


def _digest_cells(cells: Mapping[str, Cell]) -> dict[str, object]:
    names = sorted(cells)
    digest = compute_digests([compute_cell_codes([cells[name]], hash_text) for name in names]).item()
    return {
        "columns": names,
        "bucket": digest >> BUCKET_SHIFT,
        "digest": compute_sha256([names, [cells[name] for name in names]]),
    }


def compute_sha256(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
