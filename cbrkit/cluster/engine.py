"""The engine on a cluster."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self, Unpack

import numpy as np
import pyarrow as pa

from cbrkit.cases import CaseBase, IdRegistry, Table
from cbrkit.cluster import evaluation
from cbrkit.cluster.cases import ClusterCases
from cbrkit.cluster.context import open_cluster_context
from cbrkit.cluster.errors import ClusterError
from cbrkit.cluster.parquet import ParquetSlice, is_parquet, list_source_paths
from cbrkit.cluster.protocols import CaseSource, SearchBackend
from cbrkit.cluster.serialization import SerializedTable
from cbrkit.config import ResolvedConfig
from cbrkit.core.validation import validate_integer
from cbrkit.cycle import QueryOptions, solve_batch
from cbrkit.engine import Answers, Engine, SourceChanges
from cbrkit.engine.answer import create_answers
from cbrkit.engine.context import EngineContext
from cbrkit.engine.label_validation import validate_config_labels
from cbrkit.engine.partitions import check_store_is_unpartitioned
from cbrkit.io import Sheet, read_sheets
from cbrkit.learning import Evaluation, evaluate_splits, list_supervised_plugins
from cbrkit.learning.evaluation_runner import override_settings
from cbrkit.retrieve import Request

OVERLAP_SAMPLE_SIZE = 100_000
TUNING_SAMPLE_SIZE = 100_000
STREAM_BATCH_SIZE = 2**16
WARM_UP_QUERY_COUNT = 16


class ClusterEngine[Problem = Any, Solution = Any](Engine[Problem, Solution]):
    """An engine whose files' cases stay on the workers. What it learns is in its store and in the client."""

    def solve_stream(
        self, table: object, k: int | None = None, **options: Unpack[QueryOptions]
    ) -> Iterator[tuple[Sheet, Answers[Solution]]]:
        """Solve a table in blocks, reading Parquet files incrementally. The arguments are those of `solve_many`.

        Yields:
            Each block of queries with its answers.
        """
        cycle, request = self.context.prepare_request(k, options, solving=True)
        confidence = self.context.confidence_estimators[options.get("profile")]
        for sheet in self._iter_query_sheets(table, STREAM_BATCH_SIZE):
            queries = self.context.read_queries(sheet, cycle.cases, request.where)
            batch = solve_batch(cycle, queries.table, request, errors=queries.errors)
            yield sheet, create_answers(batch, confidence, queries.notices)

    def reload(self) -> SourceChanges:
        """Read the Parquet files into new shards, which are indexed again, and apply the store's changes to them.

        Raises:
            ClusterError: An in-memory store has changed rows that have no id, and so cannot be found again.
        """
        repository = self.context.repository
        with repository.write_lock:
            cases = repository.sync()
            assert isinstance(cases, ClusterCases)
            if repository.keys.positions is not None and repository.keys.positions.sequence_numbers:
                raise ClusterError("to reload rows that were changed, a cluster needs `id` or a persistent store")
            source, backend = cases.revision.source.reopen_files()
            context = open_cluster_context(self.context.resolved_config, source, backend, repository.journal)
            context.repository.write_lock = repository.write_lock  # calls in progress still write to the same journal
            context.repository.source_version = repository.source_version + 1
            self.context = context
            return SourceChanges(source.case_count, len(context.repository.cases))

    def evaluate(
        self,
        test: object = None,
        *,
        folds: int | None = None,
        group: str | None = None,
        time: str | None = None,
        metric: str | None = None,
        stream: bool = False,
        sample: int | None = None,
        refit: bool = True,
        seed: int = 0,
        k: int | None = None,
        **options: Unpack[QueryOptions],
    ) -> Evaluation:
        """Evaluate by leave-one-out or on a test table, in blocks. The arguments are those of `Engine.evaluate`.

        Raises:
            ClusterError: The evaluation needs folds, a group, a time or a stream, or `test` overlaps the cases.
                Run it on `engine.sample(count)`.
        """
        settings = override_settings(self.context.resolved_config, group=group, time=time, metric=metric)
        sample_size = None if sample is None else validate_integer("sample", sample, 1)
        seed = validate_integer("seed", seed, 0)
        cycle, request = self.context.prepare_request(k, options, solving=True)
        fitted_components = []
        if test is None:
            fitted_components = ["the tuning"] * bool(self.config.tuned) + list_supervised_plugins(cycle)
        has_hold_out_key = test is None and (settings.group or settings.time)
        if folds is not None or has_hold_out_key or stream or (fitted_components and refit):
            cause = f"leave-one-out is biased for {fitted_components[0]}, and " if fitted_components else ""
            raise ClusterError(
                f"{cause}a cluster supports no folds, group, time or stream=True; "
                "give a test table, or evaluate `engine.sample(100_000)`"
            )
        cases = cycle.cases
        assert isinstance(cases, ClusterCases)
        notices = [
            f"the score is optimistically biased: {name} was fitted on these cases" for name in fitted_components
        ]
        overrides = {"weights": request.weights, "where": request.where, "k": request.k}
        create_cycle = partial(self.context.get_cycle, options.get("profile"), cases)
        if test is None:
            splits = evaluation.iter_leave_one_out_splits(create_cycle, cases, sample_size, seed)
            return evaluate_splits(splits, overrides, "leave-one-out", cases.ids.get_id, notices, settings.metric)
        # A sample is drawn from the whole table, so that is read as one block.
        sources = self._iter_query_sheets(test, evaluation.SPLIT_SIZE) if sample_size is None else [test]
        blocks = evaluation.iter_held_out_blocks(
            sources, self.context, cases, self.sample(OVERLAP_SAMPLE_SIZE), settings
        )
        splits = evaluation.iter_hold_out_splits(create_cycle, blocks, notices, sample_size, seed)
        return evaluate_splits(splits, overrides, "hold-out", lambda row: f"row {row + 1}", notices, settings.metric)

    def sample(self, count: int, seed: int = 0) -> Engine[Problem, Solution]:
        """Draw a random sample of the live cases.

        Args:
            count: The maximum number of cases.
            seed: The seed of the sample.

        Returns:
            An ordinary engine on those cases. What it learns stays in memory.

        Raises:
            QueryError: An argument is not a valid integer.
        """
        cases, schema = self.context.get_cycle().cases, self.schema
        rows = cases.sample(validate_integer("count", count, 1), validate_integer("seed", seed, 0))
        table = Table(schema, np.empty(0))
        table.cells = SerializedTable.from_rows(cases.table, rows).encode_cells(table, range(len(schema.attributes)))
        ids = IdRegistry(len(rows), pa.array(cases.ids_of(rows), pa.large_string()))
        config = self.config.model_copy(update={"cases": (), "store": None})
        resolved_config = replace(self.context.resolved_config, config=config)
        return Engine(EngineContext.open_parsed(resolved_config, CaseBase.from_table(table, ids), None, []))

    def tune(self, *, seed: int = 0, best: int | None = None, sample: int = TUNING_SAMPLE_SIZE) -> Self:
        """Tune on a sample of `sample` cases. The other arguments are those of `Engine.tune`.

        Returns:
            A new engine on the same shards and store. Its `tuning` has the scores on the sample.
        """
        tuned = self.sample(sample, seed).tune(seed=seed, best=best)
        config = tuned.config.model_copy(update={"cases": self.config.cases, "store": self.config.store})
        return type(self)(self.context.with_config(replace(self.context.resolved_config, config=config)), tuned.tuning)

    def _iter_query_sheets(self, table: object, max_rows: int) -> Iterator[Sheet]:
        reading, registry = self.config.read.for_queries(), self.context.resolved_config.registry
        paths = list_source_paths(table, Path())
        if not paths:
            yield from read_sheets(table, reading, registry=registry)
        for path in paths:
            if is_parquet(path) and len(file := ParquetSlice.from_file(path)):
                yield from file.iter_sheets(max_rows)
            else:
                yield from read_sheets(path, reading, registry=registry)


def connect_engine(resolved_config: ResolvedConfig, source: CaseSource, backend: SearchBackend) -> ClusterEngine:
    """Create an engine on a back end, and wait until every shard is indexed.

    Args:
        resolved_config: The result of `cbrkit.engine.resolve_config`.
        source: Reads the cases of the shards.
        backend: Searches them.

    Returns:
        The engine.

    Raises:
        ClusterError: The cluster failed, or a measure cannot be sent to it.
    """
    check_store_is_unpartitioned(resolved_config)
    engine = ClusterEngine(open_cluster_context(resolved_config, source, backend))
    cycle, request = engine.context.get_cycle(), Request(1)
    validate_config_labels(resolved_config, cycle.cases)
    queries = cycle.cases.table.take(cycle.cases.sample(WARM_UP_QUERY_COUNT))
    valid_rows, _ = cycle.search.select_valid_queries(queries, request, {})
    list(cycle.search.nearest(queries.take(valid_rows), request))
    return engine
