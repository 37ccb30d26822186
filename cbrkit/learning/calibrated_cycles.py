"""Builds cycles that can calibrate themselves, and the splits on which they do."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from cbrkit.cases import CaseBase
from cbrkit.config import EvaluationSettings, ResolvedConfig
from cbrkit.core import DataError
from cbrkit.cycle import Cycle
from cbrkit.learning.confidence import ConfidenceEstimator
from cbrkit.learning.evaluation.splits import (
    EvaluationSplit,
    Refit,
    create_leave_one_out_split,
    is_supervised,
    list_plugins,
    sample_rows,
)
from cbrkit.learning.evaluation.splitter import Splitter
from cbrkit.reuse.adapters.boosted import list_boosted_adapters, replace_boosted_models

SAMPLE_SEED = 1  # on a cluster, a plugin is fitted to the sample with seed 0
FOLD_COUNT = 10
RETUNED_FOLD_COUNT = 5
# Above this, tuned weights overfit too little to matter, and tuning again would delay the first answer by seconds.
MAX_RETUNED_CASE_COUNT = 1000
MIN_UNSEEN_CASES = 30
MAX_FINGERPRINTED_CASES = 250_000

type RefitFactory = Callable[[ResolvedConfig, str | None], Refit]


def create_confidence_estimator(
    resolved_config: ResolvedConfig, profile: str | None = None, retune: RefitFactory | None = None
) -> ConfidenceEstimator:
    """Return the estimator of one profile. Omit `retune` inside a fold, where each run would be nested."""
    settings = resolved_config.config.evaluation
    create_splits = partial(create_calibration_splits, resolved_config, profile, retune=retune)
    return ConfidenceEstimator(create_splits, needs_refitting=bool(settings.group or settings.time))


def build_calibrated_cycle(
    resolved_config: ResolvedConfig,
    cases: CaseBase,
    profile: str | None = None,
    estimator: ConfidenceEstimator | None = None,
) -> Cycle:
    """Return the config's cycle on `cases`, with `estimator` or else with a new one as its calibrator."""
    cycle = resolved_config.build_cycle(cases, profile)
    estimator = estimator or create_confidence_estimator(resolved_config, profile)
    return Cycle(replace(cycle.phases, calibrator=estimator), cycle.search)


def create_calibration_splits(
    resolved_config: ResolvedConfig,
    profile: str | None,
    cycle: Cycle,
    max_queries: int,
    retune: RefitFactory | None = None,
) -> Iterable[EvaluationSplit]:
    """Return the splits on which confidence is calibrated. They honour the config's `evaluation`."""
    settings = resolved_config.config.evaluation
    if list_boosted_adapters(cycle.phases.reuser):
        if splits := _create_unseen_case_splits(cycle, settings, max_queries):
            return splits
        cycle, retune = cycle.with_reuser(replace_boosted_models(cycle.phases.reuser, {})), None
    cases = cycle.cases
    record = resolved_config.config.tuned
    if record and retune and cycle.supports_refitting and len(cases) <= MAX_RETUNED_CASE_COUNT:
        # Without its checksum, the config keeps its k and its reuser, whose votes are the ones to calibrate.
        config = resolved_config.config.model_copy(update={"tuned": record.model_copy(update={"checksum": ""})})
        create_refit = partial(retune, replace(resolved_config, config=config), profile)
        return _list_splits(Splitter(cases, settings, create_refit, RETUNED_FOLD_COUNT), max_queries)
    if settings.group or settings.time or (cycle.supports_refitting and any(map(is_supervised, list_plugins(cycle)))):
        return _list_splits(Splitter(cases, settings, lambda: cycle.with_cases, FOLD_COUNT), max_queries)
    rows = cases.sample(10 * max_queries, SAMPLE_SEED)
    return [create_leave_one_out_split(cycle, sample_rows(rows[cases.solved(rows)], max_queries))]


def _create_unseen_case_splits(cycle: Cycle, settings: EvaluationSettings, max_queries: int) -> list[EvaluationSplit]:
    """Return splits that answer, with the calibration trees, the cases that those were not trained on, if enough."""
    reuser = cycle.phases.reuser
    models = {adapter.model.target.name: adapter.model.calibration_model for adapter in list_boosted_adapters(reuser)}
    cycle = cycle.with_reuser(replace_boosted_models(reuser, models))
    cases = cycle.cases
    rows = cases.sample(MAX_FINGERPRINTED_CASES if cycle.supports_refitting else 10 * max_queries, SAMPLE_SEED)
    rows = rows[cases.solved(rows)]
    for model in models.values():
        rows = model.select_unseen_rows(cases.table, rows)
    if len(rows) < MIN_UNSEEN_CASES:
        return []
    plugins = list_plugins(cycle.with_reuser(replace_boosted_models(reuser, {})))
    if settings.group or settings.time or (cycle.supports_refitting and any(map(is_supervised, plugins))):
        splitter = Splitter(cases, settings, lambda: cycle.with_cases, FOLD_COUNT, eligible_rows=rows)
        return _list_splits(splitter, max_queries)
    return [create_leave_one_out_split(cycle, sample_rows(rows, max_queries))]


def _list_splits(splitter: Splitter, max_queries: int) -> list[EvaluationSplit]:
    try:
        return list(splitter.iter_sample_splits(max_queries))
    except DataError:  # too few cases, groups or times to hold any out
        return []
