"""Selection and execution of an evaluation method that leaks no test case into fitting or tuning."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Protocol

import numpy as np
from pydantic import ValidationError

from cbrkit.cases import CaseBase
from cbrkit.config import EvaluationSettings, ResolvedConfig
from cbrkit.core import DataError, QueryError, quote
from cbrkit.core.errors import format_list
from cbrkit.core.plugin import extract_config_issues
from cbrkit.core.progress import track_progress
from cbrkit.core.validation import validate_integer
from cbrkit.cycle import Cycle, QueryOptions
from cbrkit.io.parsing.tables import ParsedTable
from cbrkit.learning.calibrated_cycles import build_calibrated_cycle
from cbrkit.learning.evaluation.goals import get_goal_metric
from cbrkit.learning.evaluation.hold_out_table import HoldOutTable
from cbrkit.learning.evaluation.k_selection import ChoiceOfK, choose_k
from cbrkit.learning.evaluation.probabilities import PROBABILITY_METRICS
from cbrkit.learning.evaluation.results import Evaluation
from cbrkit.learning.evaluation.scoring import evaluate_splits
from cbrkit.learning.evaluation.splits import (
    EvaluationSplit,
    Refit,
    create_leave_one_out_split,
    get_solved_rows,
    list_supervised_plugins,
    sample_rows,
)
from cbrkit.learning.evaluation.splitter import Splitter
from cbrkit.learning.prequential import LearnerFactory, list_stream_batches, predict_prequential
from cbrkit.learning.retuning import (
    create_retuning_refit,
    needs_retuning,
    retune_on_cases,
)
from cbrkit.retrieve import Request
from cbrkit.retrieve.request import MAX_NEIGHBOURS

DEFAULT_FOLD_COUNT = 10
TUNED_FOLD_COUNT = 5  # fewer, because each fold is tuned again
LEAKAGE_NOTICE = "the score is optimistically biased: {components} had seen the evaluation cases"


class EvaluationContext(Protocol):
    """What an evaluation needs from an engine."""

    resolved_config: ResolvedConfig

    def prepare_request(self, k: int | None, options: QueryOptions, *, solving: bool) -> tuple[Cycle, Request]: ...
    def read_queries(self, table: object, cases: CaseBase, *, with_solution: bool = False) -> ParsedTable: ...


class EvaluationRunner:
    """Validates the arguments of `Engine.evaluate` and `Engine.choose_k`, and runs the method that they imply."""

    def __init__(
        self,
        context: EvaluationContext,
        *,
        test: object,
        folds: int | None,
        group: str | None,
        time: str | None = None,
        metric: str | None = None,
        sample: int | None,
        refit: bool,
        seed: int,
        k: int | None = None,
        options: QueryOptions,
    ) -> None:
        self._context = context
        self._test_source = test
        self._k = k
        self._options = options
        self._cycle, request = context.prepare_request(k, options, solving=True)
        self._cases = self._cycle.cases
        self._seed = validate_integer("seed", seed, 0)
        self._cycle.search.metric_for(request)  # invalid weights raise here instead of causing abstentions
        self._overrides: dict[str, object] = {"weights": request.weights, "where": request.where}
        if k is not None:
            self._overrides["k"] = request.k
        self._sample_size = None if sample is None else validate_integer("sample", sample, 1)
        self._requested_fold_count = None if folds is None else validate_integer("folds", folds, 2)
        self._settings = override_settings(context.resolved_config, group=group, time=time, metric=metric)
        if test is not None and folds is not None:
            raise QueryError("give a test table or folds, not both")
        if folds is not None and self._settings.time and not self._settings.group:
            raise QueryError(
                f"folds cannot be combined with time: each case is answered from earlier {self._settings.time}"
            )
        self._has_explicit_folds = bool(folds or self._settings.group or self._settings.time)
        is_tuned = needs_retuning(context.resolved_config.config)
        self._is_retuned = is_tuned and refit
        self._has_tuning_leakage = is_tuned and not refit
        self._supervised_plugins = list_supervised_plugins(self._cycle)
        self._needs_folds = self._has_explicit_folds or self._is_retuned or (refit and bool(self._supervised_plugins))

    def evaluate_k_values(self, ks: Iterable[int]) -> ChoiceOfK:
        """Score each k in `ks`."""
        k_values = [validate_integer("k", k, 1, MAX_NEIGHBOURS) for k in ks] if isinstance(ks, Iterable) else []
        if not k_values:
            raise QueryError(f"ks must be a non-empty iterable of integers, such as range(1, 21), got {quote(ks)}")
        metric = self._settings.metric or get_goal_metric(self._context.resolved_config)
        return choose_k(self._iter_splits(), k_values, self._overrides, self._describe_method(), metric)

    def evaluate_splits(self) -> Evaluation:
        """Run a hold-out, leave-one-out, cross-validated or forward evaluation."""
        get_id = self._cases.get_id if self._test_source is None else lambda row: f"row {row + 1}"
        method, notices = self._describe_method(), self._list_notices()
        return evaluate_splits(self._iter_splits(), self._overrides, method, get_id, notices, self._settings.metric)

    def evaluate_prequential(self, create_learner: LearnerFactory) -> Evaluation:
        """Run a test-then-learn evaluation on the cases in their order of arrival, or of `time`."""
        settings = self._settings
        if self._test_source is not None or self._requested_fold_count or (settings.group and settings.time):
            raise QueryError("stream=True cannot be combined with test, with folds, or with both group and time")
        if settings.metric in PROBABILITY_METRICS:
            raise QueryError(f"stream=True cannot compute {settings.metric}; give another metric, such as accuracy")
        cases = self._cases
        self._splitter.answerable_rows  # noqa: B018  # raises if there is none
        batches = list_stream_batches(cases.listed[cases.solved(cases.listed)], self._splitter.keys, self._sample_size)
        resolved_config = self._resolved_config
        retune = partial(retune_on_cases, resolved_config) if self._is_retuned else None
        predictions, table = predict_prequential(
            create_learner, resolved_config, cases, batches, self._k, self._options, retune=retune
        )
        notices = [LEAKAGE_NOTICE.format(components="the tuning")] if self._has_tuning_leakage else []
        method = f"test-then-learn by {key}" if (key := settings.time or settings.group) else "test-then-learn"
        if self._is_retuned:
            method += ", tuned afresh as the cases double"
        return predictions.compute_evaluation(method, table, cases.get_id, notices, settings.metric)

    def _iter_splits(self) -> Iterator[EvaluationSplit]:
        if self._test_source is not None:
            yield from self._iter_test_splits()
            return
        rows = sample_rows(self._splitter.answerable_rows, self._sample_size, self._seed)
        if self._is_leave_one_out:
            yield create_leave_one_out_split(self._cycle, rows)
            return
        with track_progress("Evaluating", len(rows)) as advance:
            for split in self._splitter.iter_splits(rows):
                yield split
                advance(len(split.rows))

    def _iter_test_splits(self) -> Iterator[EvaluationSplit]:
        test, queries = self._test, self._test.parsed.table
        rows = sample_rows(test.rows, self._sample_size, self._seed)
        if len(held_out_rows := rows[~test.is_leaking[rows]]):
            yield EvaluationSplit(self._cycle, queries.take(held_out_rows), held_out_rows)
        if not len(rows := rows[test.is_leaking[rows]]):
            return
        if self._is_leave_one_out:
            yield EvaluationSplit(self._cycle, queries.take(rows), rows, True, case_rows=test.twin_rows[rows])
        else:
            yield from self._splitter.iter_test_splits(queries, test.time_limits, rows, test.twin_rows)

    @cached_property
    def _is_leave_one_out(self) -> bool:
        # Under leave-one-out, the calibration of probabilities would have seen each case.
        return not (self._needs_folds or self._has_copies or self._settings.metric in PROBABILITY_METRICS)

    @cached_property
    def _has_copies(self) -> bool:
        return self._settings.group is None and self._splitter.keys.groups is not None

    @cached_property
    def _resolved_config(self) -> ResolvedConfig:
        """The config with the call's `group` and `time`, which the tuning in each fold must honour too."""
        resolved_config = self._context.resolved_config
        config = resolved_config.config
        settings = self._settings.model_copy(update={"metric": config.evaluation.metric})
        return replace(resolved_config, config=config.model_copy(update={"evaluation": settings}))

    @cached_property
    def _splitter(self) -> Splitter:
        def create_refit() -> Refit:
            if self._is_retuned:
                return create_retuning_refit(self._resolved_config, self._options.get("profile"))
            if self._cycle.phases.needs_confidence or self._settings.metric in PROBABILITY_METRICS:
                # Each fold has its own calibration, which honours the call's `group` and `time`.
                return partial(build_calibrated_cycle, self._resolved_config, profile=self._options.get("profile"))
            return self._cycle.with_cases

        fold_count = self._requested_fold_count or (TUNED_FOLD_COUNT if self._is_retuned else DEFAULT_FOLD_COUNT)
        return Splitter(self._cases, self._settings, create_refit, fold_count, self._seed)

    @cached_property
    def _test(self) -> HoldOutTable:
        parsed = self._context.read_queries(self._test_source, self._cases, with_solution=True)
        return HoldOutTable(parsed, self._cases, self._settings)

    def _describe_method(self) -> str:
        if self._test_source is None:
            return self._describe_own_method()
        leaking_count = np.count_nonzero(self._test.is_leaking[self._test.rows])
        if not leaking_count:
            return "hold-out"
        return f"{self._describe_own_method()}, for the {leaking_count:,} test rows that overlap the cases"

    def _describe_own_method(self) -> str:
        """Describe how the engine's own cases are held out. Raise DataError if there are too few."""
        if self._is_leave_one_out:
            return "leave-one-out"
        group, time = self._settings.group, self._settings.time
        parts = [f"forward validation by {time}"] if time else []
        if group or not time:
            fold_count = self._splitter.used_fold_count
            if (min_count := self._requested_fold_count or 2) > fold_count:
                unit = f"values of {group}" if group else "cases with a solution"
                raise DataError(f"{min_count} folds need at least as many {unit}, and there are {fold_count}")
            parts.append(f"{fold_count}-fold cross-validation" + (f" by {group}" if group else ""))
        method = " and ".join(parts)
        if not self._is_retuned:
            return method
        return f"{method}, tuned afresh {'as the cases double' if time else 'in each fold'}"

    def _list_notices(self) -> list[str]:
        notices = []
        if self._test_source is not None:
            notices = self._test.list_notices()
            if not self._test.is_leaking[self._test.rows].any():
                return notices
        elif unscored_count := len(get_solved_rows(self._cases)) - len(self._splitter.answerable_rows):
            notices.append(
                f"cases for which no case has an earlier {self._settings.time} were left out: {unscored_count}"
            )
        if self._has_copies:
            copy_count = len(self._cases) - self._splitter.keys.count_groups(self._cases.rows)
            notices.append(f"cases that are copies of another were held out together with it: {copy_count}")
        if self._supervised_plugins and not (self._is_leave_one_out or self._has_explicit_folds or self._is_retuned):
            plugins = format_list(self._supervised_plugins)
            notices.append(f"leave-one-out would overestimate {plugins}, which is fitted to cases; folds were used")
        components = ["the tuning"] if self._has_tuning_leakage else []
        if self._is_leave_one_out:
            components += self._supervised_plugins
        return notices + ([LEAKAGE_NOTICE.format(components=format_list(components))] if components else [])


def override_settings(resolved_config: ResolvedConfig, **arguments: str | None) -> EvaluationSettings:
    """Return the config's `evaluation` with the `arguments` that are not None."""
    values = dict(resolved_config.config.evaluation) | {
        key: value for key, value in arguments.items() if value is not None
    }
    try:
        settings = EvaluationSettings.model_validate(values)
        settings.check(resolved_config.schema)
    except ValidationError as error:
        raise QueryError("; ".join(f"{path[0]}: {message}" for path, message in extract_config_issues(error))) from None
    except ValueError as error:
        raise QueryError(str(error)) from None
    return settings
