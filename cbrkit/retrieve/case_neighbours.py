"""Searches that use stored cases as the queries, and progress reports for large batches."""

from collections.abc import Iterator

from cbrkit.cases import CaseBase
from cbrkit.core import Ints
from cbrkit.core.progress import track_progress
from cbrkit.retrieve.candidates import Candidates
from cbrkit.retrieve.matches import Ranking
from cbrkit.retrieve.request import Request
from cbrkit.retrieve.search import Search

MIN_PROGRESS_QUERY_COUNT = 10_000


def report_progress(chunks: Iterator[Candidates], query_count: int, label: str) -> Iterator[Candidates]:
    """Pass `chunks` through, reporting progress if `query_count` is large."""
    return chunks if query_count < MIN_PROGRESS_QUERY_COUNT else _iter_with_progress(chunks, query_count, label)


def _iter_with_progress(chunks: Iterator[Candidates], query_count: int, label: str) -> Iterator[Candidates]:
    with track_progress(label, query_count) as advance:
        for chunk in chunks:
            yield chunk
            advance(len(chunk))


def search_case_neighbours(
    search: Search, cases: CaseBase, rows: Ints, request: Request, left_out: Ints | None
) -> Ranking:
    """Return the k nearest cases in `search` for each of the `rows` of `cases`. An empty problem gets none."""
    queries = cases.table.take(rows)
    valid_rows, errors = search.select_valid_queries(queries, request, {})
    chunks = search.nearest(queries.take(valid_rows), request, None if left_out is None else left_out[valid_rows])
    return Ranking(search.cases, request.k, valid_rows, report_progress(chunks, len(valid_rows), "Comparing"), errors)
