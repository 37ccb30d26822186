"""The state that an engine's operations share: the config, the repository, and the cycle of each profile."""

from collections.abc import Callable, Sequence
from typing import Self

from cbrkit.cases import Attribute, CaseBase, Filter, Notes, Query, Schema
from cbrkit.cases.filters import list_filter_inputs
from cbrkit.cases.model_inputs import parse_query
from cbrkit.cases.pruning import list_removed_texts
from cbrkit.config import ResolvedConfig
from cbrkit.core import Lock, QueryError, unknown
from cbrkit.core.validation import validate_integer
from cbrkit.cycle import Cycle, QueryOptions
from cbrkit.engine.label_validation import iter_filter_values
from cbrkit.engine.validation import CaseValidator
from cbrkit.io import ParsedTable, Reading, build_canonical_columns, parse_cases, parse_queries, read_sheets
from cbrkit.io.parsing.ambiguous_numbers import validate_number_texts, validate_record_numbers
from cbrkit.io.parsing.case_rows import CaseRows, parse_case_rows
from cbrkit.learning.calibrated_cycles import build_calibrated_cycle, create_confidence_estimator
from cbrkit.learning.confidence import ConfidenceEstimator
from cbrkit.learning.retuning import create_retuning_refit
from cbrkit.retain.fingerprints import refold_fingerprint
from cbrkit.retrieve import Request
from cbrkit.retrieve.request import MAX_NEIGHBOURS
from cbrkit.store import CaseRepository, Memory, RowKeys, Step, open_journal
from cbrkit.store.backends.memory import MemoryJournal
from cbrkit.store.row_positions import RowPositions


class EngineContext:
    """Everything here lasts as long as the engine. What depends on a revision of the cases is held by its `Cycle`."""

    def __init__(self, resolved_config: ResolvedConfig, repository: CaseRepository) -> None:
        self.resolved_config = resolved_config
        self.repository = repository
        self.confidence_estimators = self._create_confidence_estimators()
        self._latest_cycles: dict[str | None, Cycle] = {}
        self._default_requests: dict[tuple[str | None, bool], Request] = {}
        self._query_read_options = resolved_config.config.read.for_queries()
        self._vocabularies = repository.cases.table.vocabularies
        self._case_validator: CaseValidator | None = None
        self._purge_count = repository.purge_count
        self._lock = Lock()

    @classmethod
    def open(cls, resolved_config: ResolvedConfig) -> Self:
        """Read the config's cases and open its store."""
        source_cases, row_keys = read_source(resolved_config)
        journal = open_journal(resolved_config.config.store or Memory())
        return cls(resolved_config, CaseRepository(source_cases, row_keys, journal))

    @classmethod
    def open_parsed(
        cls,
        resolved_config: ResolvedConfig,
        source_cases: CaseBase,
        positions: RowPositions | None,
        steps: Sequence[Step] | None,
    ) -> Self:
        """Start from parsed source cases, with an in-memory store that has `steps`, or else with the config's store."""
        row_keys = RowKeys(source_cases.ids, resolved_config.schema.id, None)
        row_keys.positions = positions or row_keys.positions
        store, key = resolved_config.config.store or Memory(), source_cases.schema.partition_key
        journal = open_journal(store, key) if steps is None else MemoryJournal(steps)
        return cls(resolved_config, CaseRepository(source_cases, row_keys, journal))

    def get_changed_source(self) -> CaseBase | None:
        """Return the source cases if they may differ from the config's because of `update_source`, else None."""
        is_changed = self.repository.source_version and self.resolved_config.schema.id
        return self.repository.source_cases if is_changed else None

    def copy(self) -> EngineContext:
        """Return a context that starts with the same bound plugins, but caches on its own."""
        context = self.with_config(self.resolved_config)
        context._case_validator = self.case_validator
        context._latest_cycles = dict(self._latest_cycles)
        return context

    def with_config(self, resolved_config: ResolvedConfig) -> EngineContext:
        """Return a context with another config on the same cases and store."""
        return EngineContext(resolved_config, self.repository)

    def close(self) -> None:
        """Release the store's connections. Those of a partition belong to the partitioned engine."""
        if self.repository.cases.schema.partition_key is None:
            self.repository.close()

    def read_source(self) -> tuple[CaseBase, RowKeys]:
        """Read the source cases again."""
        return read_source(self.resolved_config)

    def __reduce__(self) -> tuple[Callable[..., EngineContext], tuple[object, ...]]:
        """Reopen the same files and store. An in-memory store is copied."""
        store, repository = self.resolved_config.config.store, self.repository
        is_persistent = store is not None and store.is_persistent
        if is_persistent and self.get_changed_source() is None:
            return self.open, (self.resolved_config,)
        with repository.lock:
            steps = None if is_persistent else repository.journal.read(0)
            source_cases = repository.create_initial_state(Notes())
            return self.open_parsed, (self.resolved_config, source_cases, repository.keys.positions, steps)

    @property
    def case_validator(self) -> CaseValidator:
        """The validator of new values, which covers the measures of every profile."""
        validator = self._case_validator
        if validator is None or self._vocabularies is not self.repository.cases.table.vocabularies:
            profiles = (None, *self.resolved_config.config.profiles)
            validator = self._case_validator = CaseValidator([self.get_cycle(profile) for profile in profiles])
        return validator

    def get_cycle(self, profile: str | None = None, cases: CaseBase | None = None) -> Cycle:
        """Return the cycle of `profile` on `cases`, by default the live ones."""
        if cases is None:
            cases = self.repository.sync()
        cycle = self._latest_cycles.get(profile)
        if cycle is not None and cycle.cases is cases:
            return cycle
        with self._lock:
            if cases.table.vocabularies is not self._vocabularies:
                if cases.table.vocabularies is not self.repository.cases.table.vocabularies:
                    return self._create_cycle(profile, cases)  # a call that began before they were replaced
                self._reset_caches(cases)
            latest = self._latest_cycles.get(profile) or self._create_cycle(profile, cases)
            cycle = latest if latest.cases is cases else latest.with_cases(cases)
            if cases.notes.revision >= latest.cases.notes.revision:
                self._latest_cycles[profile] = cycle
        return cycle

    def purge_cached_texts(self, texts: Sequence[str]) -> None:
        """Remove `texts` from the caches that the measures of any profile keep outside this process."""
        for profile in (None, *self.resolved_config.config.profiles):
            for criterion in self.resolved_config.build_similarity(profile).criteria:
                criterion.run(criterion.measure.purge_texts, texts)

    def _reset_caches(self, cases: CaseBase) -> None:
        """Drop everything that depends on value codes, because `cases` has new vocabularies."""
        if self.repository.purge_count != self._purge_count:  # possibly by a process on another host
            self.purge_cached_texts(list_removed_texts(self._vocabularies, cases.table.vocabularies))
            refold_fingerprint.cache_clear()
            self._purge_count = self.repository.purge_count
        self._latest_cycles = {}
        self.confidence_estimators = self._create_confidence_estimators()
        self._case_validator = None
        self._vocabularies = cases.table.vocabularies

    def _create_confidence_estimators(self) -> dict[str | None, ConfidenceEstimator]:
        resolved_config = self.resolved_config
        return {
            profile: create_confidence_estimator(resolved_config, profile, create_retuning_refit)
            for profile in (None, *resolved_config.config.profiles)
        }

    def _create_cycle(self, profile: str | None, cases: CaseBase) -> Cycle:
        profiles = self.resolved_config.config.profiles
        if profile is not None and profile not in profiles:
            raise QueryError(unknown("profile", profile, profiles))
        return build_calibrated_cycle(self.resolved_config, cases, profile, self.confidence_estimators[profile])

    def prepare_request(self, k: int | None, options: QueryOptions, *, solving: bool) -> tuple[Cycle, Request]:
        """Validate a call's `k` and `options`, and return its cycle and its retrieval request."""
        profile = options.get("profile")
        if profile is not None and not isinstance(profile, str):
            raise QueryError(unknown("profile", profile, self.resolved_config.config.profiles))
        cycle = self.get_cycle(profile)
        request = self._default_requests.get((profile, solving))
        if request is None:
            request = self._default_requests[profile, solving] = cycle.build_request(solving=solving)
        if k is not None:
            request = request._replace(k=validate_integer("k", k, 1, MAX_NEIGHBOURS))
        if options:
            request = _apply_options(cycle, request, options, self._query_read_options, solving=solving)
        return cycle, request

    def parse_query(
        self, query: object, cases: CaseBase, where: Filter | None = None, *, is_partial: bool = False
    ) -> Query:
        """Parse one query. Reject an ambiguous number and, unless `is_partial`, the lack of a value for `where`."""
        parsed_query = parse_query(cases.table, query, list_filter_inputs(where))
        if cases.schema.partitioning:
            _validate_query_partition(cases.schema, query)
        if where and not is_partial:
            where.check_query(parsed_query.table)
        if parsed_query.number_texts:
            validate_number_texts(parsed_query.number_texts, cases, self._query_read_options)
        return parsed_query

    def parse_filter(self, where: object, cases: CaseBase) -> Filter:
        """Parse conditions on cases, and reject an ambiguous number."""
        case_filter = Filter.read(where, cases.table)
        validate_number_texts(iter_filter_values(case_filter), cases, self._query_read_options)
        return case_filter

    def validate_case_numbers(self, *records: object) -> None:
        """Raise DataError if one of these unparsed parts of a case has an ambiguous number."""
        validate_record_numbers(records, self.repository.cases, self._query_read_options)

    def read_queries(
        self, table: object, cases: CaseBase, where: Filter | None = None, *, with_solution: bool = False
    ) -> ParsedTable:
        """Read and parse a table of queries."""
        sheets = read_sheets(table, self._query_read_options, registry=self.resolved_config.registry)
        return parse_queries(
            sheets,
            cases,
            self._query_read_options,
            with_solution=with_solution,
            filter_inputs=list_filter_inputs(where),
        )

    def read_case_rows(self, table: object, cases: CaseBase, required: Sequence[Attribute], id_column: str) -> CaseRows:
        """Read, parse and validate a table of cases that will join `cases`."""
        sheets = read_sheets(table, self._query_read_options, registry=self.resolved_config.registry)
        rows = parse_case_rows(sheets, cases, self._query_read_options, required, id_column)
        for row, reason in self.case_validator.find_invalid_rows(cases, rows.table).items():
            rows.add_error(row, reason)
        return rows


def _validate_query_partition(schema: Schema, query: object) -> None:
    assert schema.partitioning is not None
    for name, value in schema.flatten(query):
        if schema.get(name) is schema.partitioning.attribute:
            try:
                schema.partitioning.validate_value(value)
            except ValueError as error:
                raise QueryError(str(error)) from None


def read_source(resolved_config: ResolvedConfig) -> tuple[CaseBase, RowKeys]:
    """Read the config's cases, and create the keys by which its store identifies them."""
    config, schema = resolved_config.config, resolved_config.schema
    source = [] if config.cases is None else config.cases
    sheets = read_sheets(source, config.read, resolved_config.config_directory, resolved_config.registry)
    source_cases = parse_cases(sheets, schema, config.read)
    canonical_columns = build_canonical_columns(sheets) if config.store and config.store.is_persistent else None
    return source_cases, RowKeys(source_cases.ids, schema.id, canonical_columns)


_OPTION_NAMES = tuple(QueryOptions.__annotations__)


def _apply_options(
    cycle: Cycle, request: Request, options: QueryOptions, reading: Reading, *, solving: bool
) -> Request:
    for name in options:
        if name not in _OPTION_NAMES:
            raise QueryError(unknown("option", name, ["k", *_OPTION_NAMES]))
    conditions = options.get("where")
    where = None if conditions is None else Filter.read(conditions, cycle.cases.table)
    if where is not None and not where.conditions:
        where = None
    if where is not None:
        validate_number_texts(iter_filter_values(where), cycle.cases, reading)
    reuser = cycle.phases.reuser
    if where is not None and solving and reuser.reads_all_cases:
        raise QueryError(f"where: {reuser.label} is fitted to all the cases, so it cannot honour a filter")
    if where is not None and solving:
        where.check_solvable()
    return request._replace(
        weights=options.get("weights"), where=where.extend(request.where) if where else request.where
    )
