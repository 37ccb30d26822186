"""The object that users hold. Each method delegates to a lower layer."""

import os
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from cbrkit.cases import Case, CaseBase, Schema
from cbrkit.cases.partition import PartitionError
from cbrkit.config import Config
from cbrkit.core import QueryError
from cbrkit.core.validation import validate_integer
from cbrkit.cycle import QueryOptions, solve_batch
from cbrkit.engine import edits, feedback, recommendation, source_updates
from cbrkit.engine.answer import Answer, Answers, create_answers
from cbrkit.engine.candidate_case import parse_id
from cbrkit.engine.context import EngineContext
from cbrkit.engine.export import export_cases, save_config
from cbrkit.engine.learn import LearnResult
from cbrkit.engine.learn_many import ConflictAction, LearnManyResult, learn_table
from cbrkit.engine.notices import describe_matches, describe_ranking
from cbrkit.engine.purge import PurgeResult, purge_cases
from cbrkit.engine.source_updates import SourceChanges
from cbrkit.learning import ChoiceOfK, Evaluation, Relevance, TuningReport, Verdict
from cbrkit.learning.evaluation.retrieval_metrics import evaluate_relevance
from cbrkit.learning.evaluation_runner import EvaluationRunner
from cbrkit.learning.maintenance import Finding, MaintenancePlan, build_competence_graph, create_plan, run_diagnostics
from cbrkit.learning.tuning.information_gain import compute_information_gain
from cbrkit.retain import Recorded, TrackRecord, track_record
from cbrkit.retrieve import Inquiry, Matches, Ranking, Relaxation
from cbrkit.retrieve.questions import rank_questions
from cbrkit.store import Event
from cbrkit.store.compaction import DEFAULT_KEPT_REVISIONS, compact_history
from cbrkit.store.history import read_history
from cbrkit.store.undo import undo_step

if TYPE_CHECKING:
    import networkx

DEFAULT_K_VALUES = range(1, 51)
DEFAULT_RIVALS = ("id3", "c45", "naive_bayes")
K_SELECTION_SAMPLE_SIZE = 5000

type CompetenceGraph = networkx.DiGraph  # an alias is lazy, so inspecting the signature imports nothing


class Engine[Problem = Any, Solution = Any]:
    """A case base with its retrieve, reuse, revise and retain cycle. Create one with `cbrkit.load`.

    Threads may share an engine, and each call sees one revision of the cases. Each write is one step of the store,
    kept with its `actor` (by default the system's user) and its `reason`. A failed write changes nothing.

    The type parameters are the application's pydantic models, if the config has any.

    Example:
        The examples of the methods use this engine.

        >>> import cbrkit
        >>> flats = {"area": [40, 55, 70, 90, 100, 120], "band": ["low"] * 3 + ["high"] * 3}
        >>> config = {"problem": {"area": "number"}, "solution": {"band": "category"}, "retrieve": {"k": 3}}
        >>> engine = cbrkit.load(config, cases=flats)
    """

    def __init__(self, context: EngineContext, tuning: TuningReport | None = None) -> None:
        self.context = context
        self._tuning = tuning

    def __repr__(self) -> str:
        name = f" {self.config.name!r}" if self.config.name else ""
        return f"<Engine{name} of {len(self.context.repository.cases):,} cases>"

    def __reduce__(self) -> tuple[type[Engine], tuple[EngineContext]]:
        if type(self) is not Engine:
            raise TypeError(f"a {type(self).__name__} cannot be pickled; load one in each process")
        return Engine, (self.context,)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Wait for the current write, and release the store's connections. A `with` statement calls this.

        Later calls raise `StoreError`, also on the engines that `tune` derived from this one.

        Example:
            >>> with cbrkit.load({"problem": {"area": "number"}}, store="learned.sqlite") as other:
            ...     other.learn({"area": 75}).retained
            True
        """
        self.context.close()

    @property
    def revision(self) -> int:
        """The store's latest revision, or 0. Read it before the cases on which an `expected_revision` relies."""
        self.context.repository.sync()
        return self.context.repository.revision

    @property
    def config(self) -> Config:
        """The validated config."""
        return self.context.resolved_config.config

    @property
    def schema(self) -> Schema:
        """The attributes of a case."""
        return self.context.repository.cases.schema

    @property
    def cases(self) -> CaseBase[Problem, Solution]:
        """The live cases now, as a read-only mapping from id to `Case`."""
        return self.context.repository.sync()

    @property
    def notices(self) -> list[str]:
        """Warnings about stored changes that no longer fit the case files or the config. They stay stored."""
        self.context.repository.sync()
        return self.context.repository.notices

    # Partitions

    def get_partition(self, key: object) -> Engine[Problem, Solution]:
        """Return the engine of one partition, which behaves as if it had been loaded with its cases alone.

        Args:
            key: A value of the config's `partition_by` column. It is case-sensitive. A new key has no cases.

        Returns:
            The same engine for every call with this key. The cases that it learns get the key.

        Raises:
            PartitionError: The config has no `partition_by`, this engine is a partition, or `key` is invalid.

        Example:
            >>> cases = {"area": [40, 55, 70], "tenant": ["acme", "acme", "globex"]}
            >>> tenants = cbrkit.load({"problem": {"area": "number"}, "partition_by": "tenant"}, cases=cases)
            >>> len(tenants.get_partition("acme").cases)
            2
        """
        if self.partition_key is not None:
            raise PartitionError(f"this engine is the partition {self.partition_key!r}, and cannot reach any other")
        raise PartitionError("the config has no `partition_by`, so there are no partitions")

    def list_partitions(self) -> list[str]:
        """List the partitions that have cases or a history.

        Returns:
            Their sorted keys. The list is empty for a partition itself, and without `partition_by`.

        Example:
            >>> cases = {"area": [40, 55], "tenant": ["globex", "acme"]}
            >>> cbrkit.load({"problem": {"area": "number"}, "partition_by": "tenant"}, cases=cases).list_partitions()
            ['acme', 'globex']
        """
        return []

    @property
    def partition_key(self) -> str | None:
        """The key of this partition, or None if the engine is not from `get_partition`."""
        return self.schema.partition_key

    # Queries

    def retrieve(
        self, query: object, k: int | None = None, **options: Unpack[QueryOptions]
    ) -> Matches[Problem, Solution]:
        """Find the cases nearest to a query.

        Args:
            query: A mapping or a model with values for some problem attributes. A value may be a preference: a list
                of values, or a range such as `{"ge": 50, "le": 70}`.
            k: The number of cases. By default, the config's.
            **options: `weights`, `where` and `profile`.

        Returns:
            At most k matches, nearest first.

        Raises:
            QueryError: The query or an option is invalid, or the query has no value to compare.

        Example:
            >>> [match.case.id for match in engine.retrieve({"area": 60}, k=2)]
            ['2', '3']
        """
        cycle, request = self.context.prepare_request(k, options, solving=False)
        matches = cycle.retrieve_matches(self.context.parse_query(query, cycle.cases, request.where), request)
        confidence = self.context.confidence_estimators[options.get("profile")]
        matches.compute_notices = partial(describe_matches, cycle, confidence, request)
        return matches

    def retrieve_similar(
        self, id: object, k: int | None = None, *, query: object = None, **options: Unpack[QueryOptions]
    ) -> Matches[Problem, Solution]:
        """Find the other cases that are nearest to a case: "like this one, but cheaper".

        Args:
            id: The id of the reference case. In `where`, `query.NAME` is any of its attributes.
            k: The number of cases. By default, the config's.
            query: Values or preferences that replace those of the reference case.
            **options: `weights`, `where` and `profile`.

        Returns:
            At most k matches, nearest first, without the reference case.

        Raises:
            UnknownCase: No live case has the id.
            QueryError: `query` or an option is invalid.

        Example:
            >>> [match.case.id for match in engine.retrieve_similar("3", k=2)]
            ['2', '4']
        """
        return recommendation.retrieve_similar(self.context, id, k, query, options)

    def suggest_relaxations(
        self, query: object = None, *, like: object = None, **options: Unpack[QueryOptions]
    ) -> list[Relaxation]:
        """Find the smallest sets of conditions to drop from a `where` that no case passes.

        Args:
            query: As for `retrieve`. It matters only to relative conditions and to `min_similarity`.
            like: The id of a reference case, as for `retrieve_similar`.
            **options: `where`, `weights` and `profile`. The config's own filter is never relaxed.

        Returns:
            Each set that has no sufficient subset: the smallest first, then by descending number of cases. The list
            is empty if a case passes already.

        Raises:
            QueryError: The query or an option is invalid.
            UnknownCase: No live case has the id `like`.

        Example:
            >>> relaxations = engine.suggest_relaxations({"area": 60}, where={"area": {"lt": 60}, "band": "high"})
            >>> [(relaxation.conditions, relaxation.case_count) for relaxation in relaxations]
            [(('area < 60',), 3), (('band = high',), 2)]
        """
        return recommendation.suggest_relaxations(self.context, query, like, options)

    def solve(self, query: object, k: int | None = None, **options: Unpack[QueryOptions]) -> Answer[Solution]:
        """Retrieve, reuse and revise. Nothing is written.

        Args:
            query: A mapping or a model with values for some problem attributes.
            k: The number of neighbours. By default, the config's.
            **options: `weights`, `where` and `profile`.

        Returns:
            The solution, or the reason to abstain, with the cases behind it.

        Raises:
            QueryError: The query or an option is invalid, or the config has no `solution`.
            PluginError: A plugin failed.

        Example:
            >>> engine.solve({"area": 95}).solution
            {'band': 'high'}
        """
        context = self.context
        cycle, request = context.prepare_request(k, options, solving=True)
        result = cycle.solve(context.parse_query(query, cycle.cases, request.where), request)
        return Answer(result, cycle, context.confidence_estimators[options.get("profile")])

    def retrieve_many(self, table: object, k: int | None = None, **options: Unpack[QueryOptions]) -> Ranking:
        """Find the nearest cases of each row of a table.

        Args:
            table: A path, a data frame, an Arrow table, a list of records or a mapping of columns.
            k: The number of cases per query. By default, the config's.
            **options: `weights`, `where` and `profile`.

        Returns:
            Arrays of shape (queries, k). An invalid row has no cases, and its message is in `.errors`.

        Raises:
            QueryError: An option is invalid.
            DataError: The table cannot be read.

        Example:
            >>> engine.retrieve_many({"area": [45, 115]}, k=1).ids.tolist()
            [['1'], ['6']]
        """
        cycle, request = self.context.prepare_request(k, options, solving=False)
        queries = self.context.read_queries(table, cycle.cases, request.where)
        ranking = cycle.retrieve_ranking(queries.table, request, queries.errors, queries.notices)
        confidence = self.context.confidence_estimators[options.get("profile")]
        ranking.compute_row_notices = partial(describe_ranking, cycle, confidence, request)
        return ranking

    def solve_many(self, table: object, k: int | None = None, **options: Unpack[QueryOptions]) -> Answers[Solution]:
        """Solve each row of a table.

        Args:
            table: A path, a data frame, an Arrow table, a list of records or a mapping of columns.
            k: The number of neighbours. By default, the config's.
            **options: `weights`, `where` and `profile`.

        Returns:
            One answer per row. An invalid row abstains, and its message is also in `.errors`.

        Raises:
            QueryError: An option is invalid, or the config has no `solution`.
            DataError: The table cannot be read.

        Example:
            >>> engine.solve_many({"area": [45, 115]}).solutions["band"].tolist()
            ['low', 'high']
        """
        cycle, request = self.context.prepare_request(k, options, solving=True)
        queries = self.context.read_queries(table, cycle.cases, request.where)
        batch = solve_batch(cycle, queries.table, request, errors=queries.errors)
        return create_answers(batch, self.context.confidence_estimators[options.get("profile")], queries.notices)

    def next_question(
        self, query: object, k: int | None = None, *, skip: Iterable[str] = (), **options: Unpack[QueryOptions]
    ) -> str | None:
        """Choose the unanswered attribute that best separates the leading cases.

        Args:
            query: The values known so far. It may be empty.
            k: The number of leading cases. By default, the config's.
            skip: The names of the attributes that the user cannot answer.
            **options: `weights`, `where` and `profile`.

        Returns:
            The attribute's name, or None if no attribute separates them.

        Raises:
            QueryError: The query, `skip` or an option is invalid.

        Example:
            >>> engine.next_question({})
            'area'
        """
        questions = self.inquire(query, k, skip=skip, **options).questions
        return questions[0].attribute if questions else None

    def inquire(
        self, query: object, k: int | None = None, *, skip: Iterable[str] = (), **options: Unpack[QueryOptions]
    ) -> Inquiry:
        """Rank the unanswered attributes. The arguments and errors are those of `next_question`.

        Returns:
            Every useful question, best first, and the probability that two leading cases disagree.

        Example:
            >>> [question.attribute for question in engine.inquire({}).questions]
            ['area']
        """
        cycle, request = self.context.prepare_request(k, options, solving=False)
        schema = cycle.cases.schema
        try:
            skipped = [schema.find(name, schema.problem) for name in ([skip] if isinstance(skip, str) else skip)]
        except ValueError as error:
            raise QueryError(f"skip: {error}") from None
        parsed_query = self.context.parse_query(query, cycle.cases, request.where, is_partial=True)
        return rank_questions(cycle.search, parsed_query, request, skipped)

    # Changing the cases

    def learn(
        self,
        problem: object,
        solution: object = None,
        *,
        id: object = None,
        info: object = None,
        actor: str | None = None,
        reason: str | None = None,
    ) -> LearnResult[Problem, Solution]:
        """Offer a solved case to the retention policy. When this returns, the decision is stored.

        Args:
            problem: The problem's values, or an `Answer`. A record may also contain the id, the info and the solution.
            solution: The true solution, unless `problem` contains it.
            id: The case's id. By default, a random one. Learning the same case under the same id again changes nothing.
            info: Values for the `info` attributes.
            actor: Who makes the change.
            reason: Why. By default, the policy's reason.

        Returns:
            Whether the case was retained, and which cases were evicted.

        Raises:
            DataError: A value is invalid, or another case has the id.
            StoreError: The store cannot be written.

        Example:
            >>> engine.learn({"area": 75}, {"band": "high"}).retained
            True
        """
        return edits.learn_case(self.context, problem, solution, id=id, info=info, actor=actor, reason=reason)

    def learn_many(
        self,
        table: object,
        *,
        on_conflict: ConflictAction = "error",
        skip_invalid: bool = False,
        actor: str | None = None,
        reason: str | None = None,
    ) -> LearnManyResult:
        """Offer each row of a table to the retention policy, which sees the earlier rows. It is one revision.

        Args:
            table: Solved cases, in any form that `cases` accepts. The id column is the config's, or else `id`.
            on_conflict: What to do with a row that differs from the case with its id: `error`, `update` or `skip`.
            skip_invalid: Whether to report an invalid row in `errors` and go on, instead of failing.
            actor: Who makes the change.
            reason: Why.

        Returns:
            The counts, the ids and the errors.

        Raises:
            DataError: A column is absent, or a row is invalid. Nothing is learned.
            StoreError: The store cannot be written.

        Example:
            >>> engine.learn_many({"area": [75, 80], "band": ["high", "high"]}).retained_count
            2
        """
        return learn_table(
            self.context, table, on_conflict=on_conflict, skip_invalid=skip_invalid, actor=actor, reason=reason
        )

    def update_source(self, upserts: object = None, deletes: object = None) -> SourceChanges:
        """Mirror changes that the application made to its own rows. Neither the source nor the store is written.

        Args:
            upserts: A table of whole rows. A row with a known id keeps its position, and any other goes last.
            deletes: One id or several. An id that the source lacks is ignored.

        Returns:
            The numbers of source rows and of live cases.

        Raises:
            ConfigError: The config has no `id`.
            DataError: A row is invalid. Nothing is changed.

        Example:
            >>> engine = cbrkit.load({"id": "id", "problem": {"area": "number"}}, cases=[{"id": "a", "area": 40}])
            >>> engine.update_source(upserts=[{"id": "b", "area": 55}], deletes=["a"]).case_count
            1
        """
        return source_updates.update_source(self.context, upserts, deletes)

    def reload(self) -> SourceChanges:
        """Read the case files or the SQL source again, and apply the store's changes to it.

        Returns:
            The numbers of source rows and of live cases.

        Raises:
            DataError: The source is invalid. The engine keeps its cases.

        Example:
            >>> engine.reload().source_count
            6
        """
        return source_updates.reload_source(self.context)

    def correct(
        self,
        id: object,
        values: object,
        *,
        actor: str | None = None,
        reason: str | None = None,
        expected_revision: int | None = None,
    ) -> Case[Problem, Solution]:
        """Change some values of a case. The case files are not written.

        Args:
            id: The case's id.
            values: The new values by attribute name. None removes a value.
            actor: Who makes the change.
            reason: Why.
            expected_revision: The `revision` at which the case was read.

        Returns:
            The corrected case.

        Raises:
            ConflictError: The case has changed since `expected_revision`.
            UnknownCase: No live case has the id.
            DataError: `values` is empty or invalid.

        Example:
            >>> engine.correct("3", {"band": "high"}).solution
            {'band': 'high'}
        """
        return edits.correct_case(self.context, id, values, actor, reason, expected_revision)

    def forget(
        self, id: object, *, actor: str | None = None, reason: str | None = None, expected_revision: int | None = None
    ) -> None:
        """Remove cases in one step. The case files are not written.

        Args:
            id: A case's id, or a list or column of ids.
            actor: Who makes the change.
            reason: Why.
            expected_revision: The `revision` at which the cases were read.

        Raises:
            ConflictError: One of the cases has changed since `expected_revision`.
            UnknownCase: No live case has one of the ids.

        Example:
            >>> engine.forget(["1", "2"])
            >>> len(engine.cases)
            4
        """
        edits.forget_cases(self.context, id, actor, reason, expected_revision)

    def purge(
        self, ids: object = None, *, where: object = None, actor: str | None = None, reason: str | None = None
    ) -> PurgeResult:
        """Erase cases from the store, its history, the recorded answers and all caches. This cannot be undone.

        Args:
            ids: The id of a live or a forgotten case, or a list or column of ids.
            where: Instead of `ids`, conditions as for `retrieve`. A forgotten case is tested on its last values.
            actor: Who makes the change.
            reason: Why.

        Returns:
            What was erased, and which rows are still in the case files.

        Raises:
            UnknownCase: The store has no trace of one of the ids.
            QueryError: `where` is invalid or empty, or both or neither of `ids` and `where` are given.
            StoreError: The store cannot rewrite its steps.

        Example:
            >>> engine.purge(where={"area": {"gt": 95}}).ids
            ['5', '6']
        """
        return purge_cases(self.context, ids, where, actor, reason)

    def compact(self, keep_revisions: int = DEFAULT_KEPT_REVISIONS) -> int:
        """Drop older history, which can then be neither listed nor undone. Live cases, ids and outcomes stay.

        Args:
            keep_revisions: The number of latest revisions to keep.

        Returns:
            The number of revisions that were dropped.

        Raises:
            DataError: `keep_revisions` is not an integer of 0 or more.
            StoreError: The store cannot rewrite its steps.

        Example:
            >>> engine.forget("1")
            >>> engine.compact(keep_revisions=0), engine.history(), len(engine.cases)
            (1, [], 5)
        """
        return compact_history(self.context.repository, keep_revisions)

    def history(self, id: object = None, *, limit: int | None = None, before: int | None = None) -> list[Event]:
        """List the steps of the store.

        Args:
            id: List only the steps that changed this case.
            limit: List only this many of the latest steps.
            before: List only lower revisions. For the preceding page, pass the first revision of a page.

        Returns:
            The steps, oldest first.

        Raises:
            UnknownCase: No case has ever had the id.
            QueryError: `limit` or `before` is not a positive integer.

        Example:
            >>> engine.forget("1")
            >>> [event.action for event in engine.history()]
            ['forget']
        """
        limit = None if limit is None else validate_integer("limit", limit, 1)
        before = None if before is None else validate_integer("before", before, 1)
        return read_history(self.context.repository, None if id is None else parse_id(id), limit, before)

    def undo(self, revision: int | None = None, *, actor: str | None = None, reason: str | None = None) -> Event:
        """Revert a step. The reversal is a step too, and can be undone.

        Args:
            revision: The step's revision. By default, the latest change that is not undone.
            actor: Who makes the change.
            reason: Why.

        Returns:
            The new step.

        Raises:
            DataError: There is no such step, it is undone already, or one of its cases has changed since.

        Example:
            >>> engine.forget("1")
            >>> engine.undo().ids
            ['1']
        """
        return undo_step(self.context.repository, revision, actor, reason)

    # Outcomes

    def record(self, answer: Answer[Solution], id: object = None, *, actor: str | None = None) -> str:
        """Store an answer until its outcome is known.

        Args:
            answer: The result of `solve`.
            id: The id to store it under. By default, `answer.id`. A rejected answer's id may be used again.
            actor: Who gave the answer.

        Returns:
            The id, for `confirm` and `reject`.

        Raises:
            DataError: Another answer has the id.

        Example:
            >>> engine.record(engine.solve({"area": 60}), id="request-1")
            'request-1'
        """
        return feedback.record_answer(self.context, answer, id, actor)

    def pending(self, *, limit: int | None = None, offset: int = 0) -> list[Recorded]:
        """List the recorded answers that have no outcome yet.

        Args:
            limit: List at most this many.
            offset: Skip this many of the oldest.

        Returns:
            Those answers, oldest first.

        Example:
            >>> answer_id = engine.record(engine.solve({"area": 60}), id="request-1")
            >>> [recorded.id for recorded in engine.pending()]
            ['request-1']
        """
        return feedback.list_pending_answers(self.cases, limit, offset)

    def recorded(self, id: object) -> Recorded:
        """Look up a recorded answer.

        Args:
            id: The id that `record` returned.

        Returns:
            The answer, with its outcome if it has one.

        Raises:
            UnknownAnswer: No recorded answer has the id.

        Example:
            >>> engine.recorded(engine.record(engine.solve({"area": 60}))).status
            'pending'
        """
        return feedback.get_recorded_answer(self.cases, parse_id(id))

    def confirm(
        self,
        id: object,
        solution: object = None,
        *,
        info: object = None,
        actor: str | None = None,
        reason: str | None = None,
    ) -> LearnResult[Problem, Solution]:
        """Record an answer's true solution, and offer the case to the retention policy.

        Args:
            id: A recorded answer's id, or an `Answer`.
            solution: The true solution. By default, the answer's.
            info: Values for the `info` attributes.
            actor: Who confirms it.
            reason: Why.

        Returns:
            Whether the case was retained.

        Raises:
            UnknownAnswer: No recorded answer has the id.
            DataError: The answer has another outcome, or it has no solution and `solution` is None.

        Example:
            >>> engine.confirm(engine.solve({"area": 60})).case.solution
            {'band': 'low'}
        """
        return feedback.confirm_answer(self.context, id, solution, info=info, actor=actor, reason=reason)

    def reject(self, id: object, reason: str | None = None, *, actor: str | None = None) -> Recorded:
        """Record that an answer was wrong. Its solution is not proposed for that problem again.

        Args:
            id: A recorded answer's id, or an `Answer`.
            reason: Why.
            actor: Who rejects it.

        Returns:
            The recorded answer with its outcome.

        Raises:
            UnknownAnswer: No recorded answer has the id.
            DataError: The answer is confirmed already.

        Example:
            >>> engine.reject(engine.solve({"area": 60})).status
            'rejected'
            >>> engine.solve({"area": 60}).solution
            {'band': 'high'}
        """
        return feedback.reject_answer(self.context, id, reason, actor)

    def track_record(self, case_id: object) -> TrackRecord:
        """Count the outcomes of the answers that a case supported.

        Args:
            case_id: The case's id.

        Returns:
            The numbers of confirmed, corrected and rejected answers.

        Raises:
            UnknownCase: No live case has the id.

        Example:
            >>> result = engine.confirm(engine.solve({"area": 60}))
            >>> engine.track_record("2").confirmed
            1
        """
        return track_record(self.cases, parse_id(case_id))

    # Evaluation and tuning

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
        """Score the engine on solved cases that it has not seen. The default method is leave-one-out.

        Args:
            test: A hold-out table to solve instead of the engine's own cases. Rows that repeat a case, share its
                group or are no later are answered without that case.
            folds: Cross-validate with this many folds.
            group: A column whose equal values stay in one fold. By default, the config's `evaluation.group`.
            time: A date or number column. Each case is answered from strictly earlier cases alone. By default,
                the config's `evaluation.time`.
            metric: The metric of `score`, such as "balanced_accuracy" or "mape". By default, the config's
                `evaluation.metric`, else accuracy or R².
            stream: Evaluate prequentially: start with no case, and solve each case before learning it.
            sample: Solve at most this many cases.
            refit: Whether to repeat fitting and tuning in each fold. False gives an optimistically biased score.
            seed: The seed of the folds and the sample.
            k: The number of neighbours. By default, the config's.
            **options: `weights`, `where` and `profile`.

        Returns:
            The metrics of each solution attribute, and the errors.

        Raises:
            QueryError: An argument is invalid, or two exclude each other.
            DataError: There are too few solved cases, or no row of `test` can be scored.

        Example:
            >>> engine.evaluate().score
            1.0
        """
        runner = EvaluationRunner(
            self.context,
            test=test,
            folds=folds,
            group=group,
            time=time,
            metric=metric,
            sample=sample,
            refit=refit,
            seed=seed,
            k=k,
            options=options,
        )
        if stream:
            return runner.evaluate_prequential(lambda config, repository: Engine(EngineContext(config, repository)))
        return runner.evaluate_splits()

    def compare(
        self,
        rivals: Sequence[object] = DEFAULT_RIVALS,
        test: object = None,
        *,
        folds: int | None = None,
        **settings: Any,
    ) -> dict[str, Evaluation]:
        """Evaluate this engine beside baseline reusers, on the same folds or test table.

        Args:
            rivals: The baseline reusers, each written like the config's `reuse`.
            test: A hold-out table.
            folds: The number of folds. Without `test` or `time`, the default is 10.
            **settings: The other arguments of `evaluate`.

        Returns:
            The evaluations by reuser name. This engine's is under "cbrkit".

        Raises:
            ConfigError: A baseline is unknown or does not suit the schema.

        Example:
            >>> list(engine.compare(["nearest"], folds=3))
            ['cbrkit', 'nearest']
        """
        from cbrkit.learning.tuning.tuner import with_reuser

        has_hold_out_key = any(settings.get(key) or getattr(self.config.evaluation, key) for key in ("group", "time"))
        if folds is None and test is None and not has_hold_out_key:
            folds = 10
        engines = {"cbrkit": self}
        for rival in rivals:
            resolved_config = with_reuser(self.context.resolved_config, rival)
            reuser = resolved_config.config.reuse
            name = getattr(reuser, "name", type(reuser).__name__)
            unique_name = f"{name} ({len(engines)})" if name in engines else name
            engines[unique_name] = type(self)(self.context.with_config(resolved_config))
        evaluations = {name: engine.evaluate(test, folds=folds, **settings) for name, engine in engines.items()}
        return {name: evaluation.with_costs_of(evaluations["cbrkit"]) for name, evaluation in evaluations.items()}

    def choose_k(
        self,
        ks: Iterable[int] = DEFAULT_K_VALUES,
        test: object = None,
        *,
        folds: int | None = None,
        group: str | None = None,
        time: str | None = None,
        metric: str | None = None,
        sample: int | None = K_SELECTION_SAMPLE_SIZE,
        refit: bool = True,
        seed: int = 0,
        **options: Unpack[QueryOptions],
    ) -> ChoiceOfK:
        """Score several values of k from one retrieval. The other arguments and the errors are those of `evaluate`.

        Args:
            ks: The values of k.

        Returns:
            The score of each k, and the best one.

        Example:
            >>> engine.choose_k([1, 3]).k
            1
        """
        runner = EvaluationRunner(
            self.context,
            test=test,
            folds=folds,
            group=group,
            time=time,
            metric=metric,
            sample=sample,
            refit=refit,
            seed=seed,
            options=options,
        )
        return runner.evaluate_k_values(ks)

    def evaluate_retrieval(
        self, judgements: object, k: int | None = None, **options: Unpack[QueryOptions]
    ) -> Relevance:
        """Score retrieval against relevance judgements.

        Args:
            judgements: A list of {"query": ..., "relevant": ...}, or the path of a YAML or JSON file with one.
            k: The rank cut-off. By default, the config's k.
            **options: `weights`, `where` and `profile`.

        Returns:
            Precision, recall and nDCG at k.

        Raises:
            DataError: A judgement is invalid.

        Example:
            >>> engine.evaluate_retrieval([{"query": {"area": 60}, "relevant": ["2"]}], k=2).precision
            0.5
        """
        cycle, request = self.context.prepare_request(k, options, solving=False)
        return evaluate_relevance(judgements, cycle, request)

    def information_gain(self) -> dict[str, float]:
        """Compute how much each problem attribute alone tells about the first solution attribute.

        Returns:
            The gain in bits by attribute name, largest first.

        Raises:
            QueryError: The config has no `solution`.

        Example:
            >>> list(engine.information_gain())
            ['area']
        """
        cycle, _ = self.context.prepare_request(None, {}, solving=True)
        return compute_information_gain(cycle.cases)

    def expectations(self) -> list[Verdict]:
        """Run the config's `expect:` entries.

        Returns:
            One verdict per entry, with its failures.

        Example:
            >>> all(verdict.holds for verdict in engine.expectations())
            True
        """
        cases = self.cases
        return [
            Verdict.of(expectation, lambda profile: self.context.get_cycle(profile, cases))
            for expectation in self.config.expect
        ]

    def tune(self, *, seed: int = 0, best: int | None = None) -> Self:
        """Learn k, the weights, the measures and the reuser from the cases.

        Args:
            seed: The seed of the samples.
            best: Keep only this many attributes, chosen by information gain.

        Returns:
            A new engine on the same cases and store. Its `tuning` has the scores before and after.

        Raises:
            DataError: There are fewer than three solved cases.
            QueryError: An argument is invalid, or the config has no `solution`.

        Example:
            >>> engine.tune().solve({"area": 45}).solution
            {'band': 'low'}
        """
        from cbrkit.learning.tuning.tuner import tune_config

        seed = validate_integer("seed", seed, 0)
        best = None if best is None else validate_integer("best", best, 1)
        cycle, _ = self.context.prepare_request(None, {}, solving=True)
        original = self.context.resolved_config
        tuned = tune_config(original, cycle.cases, seed, best)
        return type(self)(self.context.with_config(tuned), TuningReport(original, tuned, cycle.cases))

    @property
    def tuning(self) -> TuningReport:
        """The scores before and after tuning. Only an engine that `tune` returned has them; others raise QueryError."""
        if self._tuning is None:
            raise QueryError("only an engine that `tune` has just returned has `tuning`; use `evaluate`")
        return self._tuning

    # Maintenance and files

    def maintain(self, name: str, k: int | None = None, **options: Unpack[QueryOptions]) -> MaintenancePlan:
        """Plan which cases an editing method would forget. Nothing changes until the plan's `apply`.

        Args:
            name: One of `enn`, `renn`, `cnn`, `bbnr`, `icf` and `drop3`.
            k: The number of neighbours. By default, the config's.
            **options: `weights`, `where` and `profile`.

        Returns:
            The ids to forget, the reasons, and the scores before and after.

        Raises:
            QueryError: `name` or an option is invalid, or the solution is not categorical.

        Example:
            >>> engine.maintain("enn").forget
            []
        """
        cycle, request = self.context.prepare_request(k, options, solving=True)
        return create_plan(name, cycle, request, self.context.repository)

    def competence(self, k: int | None = None, **options: Unpack[QueryOptions]) -> CompetenceGraph:
        """Build the competence graph. The arguments and errors are those of `maintain`.

        Returns:
            A graph of case ids, with an edge from each case to those that it helps to solve or misleads.

        Example:
            >>> engine.competence().has_edge("1", "2")
            True
        """
        return build_competence_graph(*self.context.prepare_request(k, options, solving=True))

    def check(self) -> list[Finding]:
        """Look for duplicates, contradictions, suspect solutions, outliers and stored changes that no longer apply.

        Returns:
            The findings, each with the ids of its cases.

        Example:
            >>> result = engine.learn({"area": 40}, {"band": "low"})
            >>> [finding.kind for finding in engine.check()]
            ['duplicate']
        """
        return run_diagnostics(self.context.get_cycle(), self.notices)

    def export(self, path: str | os.PathLike[str], format: str | None = None) -> int:
        """Write the live cases with their ids.

        Args:
            path: The output file.
            format: The file format. By default, that of the path's extension.

        Returns:
            The number of cases.

        Raises:
            DataError: The format is unknown, or `path` is one of the engine's own files.

        Example:
            >>> engine.export("flats.csv")
            6
        """
        cases = self.cases
        export_cases(self.context.resolved_config, cases, path, format)
        return len(cases)

    def save(self, path: str | os.PathLike[str], comment: str = "") -> None:
        """Write a config that loads this engine, on the same cases and store.

        Cases that exist only in memory are written beside it, to `NAME.cases.jsonl`.

        Args:
            path: The YAML file.
            comment: Text for a comment at the top of the file.

        Raises:
            ConfigError: `path` holds the engine's cases, or a plugin has no name to write.

        Example:
            >>> engine.save("flats.yaml")
            >>> cbrkit.load("flats.yaml")
            <Engine of 6 cases>
        """
        save_config(self.context.resolved_config, self.cases, Path(path), comment, self.context.get_changed_source())
