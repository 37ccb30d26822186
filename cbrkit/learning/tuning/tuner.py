"""Tuning as a transformation of a config: which settings may be learned, and in which order."""

from collections.abc import Iterable
from functools import partial

import numpy as np
from pydantic import ValidationError

from cbrkit.cases import Attribute, CaseBase
from cbrkit.config import ResolvedConfig
from cbrkit.config.attributes import iter_declarations
from cbrkit.config.inference.table_config import infer
from cbrkit.config.tuning_record import TuningRecord, compute_checksum
from cbrkit.core import ConfigError, DataError, Ints, quote
from cbrkit.core.plugin import extract_config_issues, to_config_value
from cbrkit.cycle import Cycle
from cbrkit.learning.calibrated_cycles import build_calibrated_cycle, create_confidence_estimator
from cbrkit.learning.evaluation.goals import get_goal_metric
from cbrkit.learning.evaluation.hold_out import HoldOutKeys, validate_keys
from cbrkit.learning.evaluation.splits import EvaluationSplit, create_leave_one_out_split, get_solved_rows, sample_rows
from cbrkit.learning.evaluation.splitter import Splitter
from cbrkit.learning.tuning.boosting import retrain_boosted_models, select_boosted_reuser
from cbrkit.learning.tuning.goal_selection import Finalist, iter_alternative_votes, list_k_values, select_finalist
from cbrkit.learning.tuning.information_gain import compute_information_gain
from cbrkit.learning.tuning.measures import learn_measure
from cbrkit.learning.tuning.reuse_selection import MAX_QUERIES, has_many_ties, sample_leave_one_out_rows, select_reuser
from cbrkit.learning.tuning.settings import (
    AttributeSettings,
    apply_attribute_settings,
    compute_reuse_checksum,
    get_declarations,
    get_edited_settings,
    remove_tuned_settings,
    replace_config_fields,
)
from cbrkit.learning.tuning.targets import encode_targets
from cbrkit.learning.tuning.weights import learn_weights
from cbrkit.reuse import Reuser, Vote
from cbrkit.reuse.adapters.additive import Additive
from cbrkit.reuse.adapters.additive_model import has_curve
from cbrkit.reuse.adapters.boosted import Boosted, list_boosted_adapters
from cbrkit.reuse.reusers.kriging import Kriging
from cbrkit.similarity import Measure
from cbrkit.similarity.aggregates import Euclidean, Mean

MIN_CASE_COUNT = 3
MAX_MEASURE_CASES = 50_000
MAX_ADAPTED_ATTRIBUTES = 64
MAX_GOAL_QUERIES = 5000
MIN_INDEPENDENT_CASES = 50
FOLD_COUNT = 5
PERMUTATION_COUNT = 3
FIXED_GROUP = -1  # the weight group of all attributes that are marked `fixed`
TUNABLE_REUSER_KEYS = frozenset({"use", "weights", "power", "smoothing", "joint", "adapt", "costs"})


def tune_config(resolved_config: ResolvedConfig, cases: CaseBase, seed: int, best: int | None) -> ResolvedConfig:
    """Return the config tuned on `cases`, with at most `best` attributes. Earlier tuning results are discarded."""
    _validate_cases(resolved_config, cases)
    tuned, checksums = _tune_similarity(remove_tuned_settings(resolved_config), cases, seed, best)
    tuned = _tune_reuse(tuned, cases, seed)
    record = TuningRecord(seed=seed, best=best, learned=checksums, checksum=compute_reuse_checksum(tuned.config))
    return replace_config_fields(tuned, tuned=record)


def retune_config(resolved_config: ResolvedConfig, cases: CaseBase) -> ResolvedConfig:
    """Repeat a config's tuning on `cases` alone, keeping the user's later edits."""
    config = resolved_config.config
    record = config.tuned
    untuned = remove_tuned_settings(resolved_config)
    if record is None:
        return retrain_boosted_models(untuned, cases, 0)
    try:
        _validate_cases(resolved_config, cases)
    except DataError:
        return retrain_boosted_models(untuned, cases, record.seed)
    retuned, _ = _tune_similarity(untuned, cases, record.seed, record.best)
    retuned = apply_attribute_settings(retuned, get_edited_settings(config))
    if record.checksum != compute_reuse_checksum(config):
        return retrain_boosted_models(replace_config_fields(retuned, retrieve=config.retrieve), cases, record.seed)
    return _tune_reuse(retuned, cases, record.seed)


def with_reuser(resolved_config: ResolvedConfig, reuser_config: object) -> ResolvedConfig:
    """Return the config with another reuser, and untuned if that reuser reads all cases instead of neighbours."""
    context = {"folder": resolved_config.config_directory, "registry": resolved_config.registry}
    try:
        reuser = Reuser.model_validate(reuser_config, context=context)
        reuser.check(resolved_config.schema)
    except ValidationError as error:
        raise ConfigError("; ".join(f"rival: {message}" for _, message in extract_config_issues(error))) from None
    except ValueError as error:
        raise ConfigError(f"the rival {quote(reuser_config)}: {error}") from None
    if reuser.reads_all_cases:
        resolved_config = remove_tuned_settings(resolved_config)
    return replace_config_fields(resolved_config, reuse=reuser)


def _validate_cases(resolved_config: ResolvedConfig, cases: CaseBase) -> None:
    """Raise DataError if there are too few cases, groups or times to tune on."""
    rows = get_solved_rows(cases)
    if len(rows) < MIN_CASE_COUNT:
        raise DataError(f"tuning needs at least {MIN_CASE_COUNT} cases with a solution, and there are {len(rows)}")
    settings = resolved_config.config.evaluation
    if settings.group or settings.time:
        validate_keys(HoldOutKeys.from_cases(cases, settings), rows, settings)


def _tune_similarity(
    resolved_config: ResolvedConfig, cases: CaseBase, seed: int, best: int | None
) -> tuple[ResolvedConfig, dict[str, str]]:
    """Return the config with learned measures and weights, and the checksum of each learned setting."""
    rows = get_solved_rows(cases)
    keys = HoldOutKeys.from_cases(cases, resolved_config.config.evaluation)
    zero_weights = {} if best is None else _drop_uninformative_attributes(resolved_config, cases, keys, best, seed)
    tuned = apply_attribute_settings(resolved_config, zero_weights)
    measures = _learn_measure_settings(tuned, cases, sample_rows(rows, MAX_MEASURE_CASES, seed), keys)
    tuned = apply_attribute_settings(tuned, measures)
    if isinstance(tuned.config.retrieve.aggregate, Euclidean):
        tuned = replace_config_fields(tuned, retrieve=tuned.config.retrieve.model_copy(update={"aggregate": Mean()}))
    weights = _learn_weight_settings(tuned, cases, rows, keys, seed)
    tuned = apply_attribute_settings(tuned, weights)
    checksums = {
        f"{name}.{key}": compute_checksum(to_config_value(value))
        for name in get_declarations(tuned.config)
        for settings in (zero_weights, measures, weights)
        for key, value in settings.get(name, {}).items()
    }
    return tuned, checksums


def _drop_uninformative_attributes(
    resolved_config: ResolvedConfig, cases: CaseBase, keys: HoldOutKeys, max_count: int, seed: int
) -> AttributeSettings:
    """Return a weight of 0 for each attribute outside the `max_count` with the largest information gain."""
    declarations = get_declarations(resolved_config.config)
    weights = resolved_config.build_similarity().full_weights
    rows = get_solved_rows(cases)
    if keys.count_groups(rows) >= MIN_INDEPENDENT_CASES:  # a value that identifies a group would seem informative
        rows = keys.select_one_per_group(rows)
    gains = compute_information_gain(cases, PERMUTATION_COUNT, seed, rows)
    names_by_gain = [name for name in gains if weights[cases.schema.by_name[name].slot]]
    return {name: {"weight": 0.0} for name in names_by_gain[max_count:] if not declarations[name].fixed}


def _learn_measure_settings(
    resolved_config: ResolvedConfig, cases: CaseBase, rows: Ints, keys: HoldOutKeys
) -> AttributeSettings:
    declarations = get_declarations(resolved_config.config)
    weights = resolved_config.build_similarity().full_weights
    sample = cases.table.take(rows)
    targets = encode_targets(sample)
    settings = {}
    for attribute in cases.schema.problem:
        is_tunable = weights[attribute.slot] and _is_measure_tunable(
            declarations[attribute.name].measure, attribute, cases
        )
        if is_tunable and (measure_config := learn_measure(sample, attribute, targets, keys.take(rows))):
            settings[attribute.name] = {"measure": Measure.model_validate(measure_config)}
    return settings


def _is_measure_tunable(measure: Measure | None, attribute: Attribute, cases: CaseBase) -> bool:
    """Return whether the user chose no measure: it is unset, or the one that `infer` gives for the source cases."""
    if measure is None:
        return True
    if attribute.type.name != "number":
        return False
    source_cells = cases.table.cells[cases.get_sequence_numbers() >= 0, attribute.slot]
    if np.isnan(source_cells).all():
        return False
    inferred = infer({"x": source_cells})["problem"]["x"]
    if not isinstance(inferred, dict):
        return False
    return compute_checksum(inferred.get("measure")) == compute_checksum(to_config_value(measure))


def _learn_weight_settings(
    resolved_config: ResolvedConfig, cases: CaseBase, rows: Ints, keys: HoldOutKeys, seed: int
) -> AttributeSettings:
    config = resolved_config.config
    problem = cases.schema.problem
    declarations = get_declarations(config)
    cycle = resolved_config.build_cycle(cases)
    metric = cycle.search.metric
    initial_weights = metric.similarity.full_weights
    if not initial_weights.any():
        raise DataError("every attribute has the weight 0, so there is nothing to tune")
    # A top-level object that contains a fixed weight keeps the ratios of all its inner weights.
    fixed_ratio_roots = {path[0] for path, declaration in iter_declarations(config.problem) if declaration.fixed}
    first_column_by_root = {attribute.path[0]: attribute.slot for attribute in reversed(problem)}

    def get_weight_group(attribute: Attribute) -> int:
        root = attribute.path[0]
        if declarations[root].fixed:
            return FIXED_GROUP
        return first_column_by_root[root] if root in fixed_ratio_roots else attribute.slot

    groups = np.array([get_weight_group(attribute) for attribute in problem])
    # An explicit `missing: 0` equals the default, but is the user's choice.
    is_missing_tunable = np.array(
        ["missing" not in declarations[attribute.name].model_fields_set for attribute in problem]
    )
    weights, missing_similarities = learn_weights(metric, rows, keys, cycle.where, groups, is_missing_tunable, seed)
    is_fixed = (groups == FIXED_GROUP) & (initial_weights > 0)
    if is_fixed.any():
        weights *= initial_weights[is_fixed].sum() / weights[is_fixed].sum()
    else:
        weights *= 1 / weights[initial_weights > 0].mean()
    settings: dict[str, dict[str, object]] = {name: {} for name in declarations}
    for path, declaration in iter_declarations(config.problem):
        total_weight = sum(weights[attribute.slot] for attribute in problem if attribute.path[: len(path)] == path)
        if total_weight and not declaration.fixed and (len(path) == 1 or path[0] not in fixed_ratio_roots):
            settings[".".join(path)]["weight"] = float(f"{total_weight:.3g}")
    for attribute in problem:
        if not np.isnan(missing_similarities[attribute.slot]):
            settings[attribute.name]["missing"] = round(float(missing_similarities[attribute.slot]), 2)
    return settings


def _tune_reuse(resolved_config: ResolvedConfig, cases: CaseBase, seed: int) -> ResolvedConfig:
    """Return the config with a learned k and reuser."""
    config = resolved_config.config
    rows = get_solved_rows(cases)
    compared_columns = np.flatnonzero(resolved_config.build_similarity().full_weights)
    rows = rows[~np.isnan(cases.table.cells[np.ix_(rows, compared_columns)]).all(axis=1)]
    is_tunable = isinstance(config.reuse, Vote | Kriging) and _has_only_tunable_options(config.reuse)
    # Leave-one-out needs a query and a case, and trees that have seen the query would bias the choice of k.
    if len(rows) < 2 or (list_boosted_adapters(config.reuse) and not is_tunable):
        return retrain_boosted_models(resolved_config, cases, seed)
    k, reuser = _select_k_and_reuser(resolved_config, cases, rows, seed)
    tuned = _with_k_and_reuser(resolved_config, k, reuser)
    if is_tunable and (choice := select_boosted_reuser(tuned, cases, rows, seed)):
        return _with_k_and_reuser(tuned, *choice)
    return tuned


def _with_k_and_reuser(resolved_config: ResolvedConfig, k: int, reuser: Reuser) -> ResolvedConfig:
    retrieve = resolved_config.config.retrieve.model_copy(update={"k": k})
    return replace_config_fields(resolved_config, retrieve=retrieve, reuse=reuser)


def _select_k_and_reuser(resolved_config: ResolvedConfig, cases: CaseBase, rows: Ints, seed: int) -> tuple[int, Reuser]:
    """Select by squared error, and then, if the config has another goal, by that goal among a few finalists."""
    cycle = build_calibrated_cycle(resolved_config, cases)
    reuser, settings = resolved_config.config.reuse, resolved_config.config.evaluation
    metric = get_goal_metric(resolved_config)
    splitter = Splitter(cases, settings, lambda: cycle.with_cases, FOLD_COUNT, seed)
    allows_leave_one_out = splitter.keys.groups is None and settings.time is None
    k_values = list_k_values(metric, len(rows))

    costs = getattr(reuser, "costs", None)
    # The least expected cost follows from good probabilities, and their squared error is far less noisy than a cost.
    needs_probabilities = bool(costs) and metric == "expected_cost"
    query_count = MAX_GOAL_QUERIES if needs_probabilities else MAX_QUERIES

    finalists: list[Finalist] = [(reuser, k_values)]
    if isinstance(reuser, Vote | Kriging) and _has_only_tunable_options(reuser):
        finalists = [(Vote(weights="triangular", joint=reuser.joint), k_values)]
        alternatives: list[Finalist] = [(vote, k_values) for vote in iter_alternative_votes(metric, reuser.joint)]
        if not has_many_ties(cycle.search, rows):
            splits: Iterable[EvaluationSplit] = (
                [create_leave_one_out_split(cycle, sample_leave_one_out_rows(cases, rows, seed, query_count))]
                if allows_leave_one_out
                else splitter.iter_sample_splits(query_count, is_frozen=True)
            )
            candidate_ks = k_values if needs_probabilities else list_k_values(None, len(rows))
            if best := select_reuser(splits, candidate_ks, _create_additive(cycle), reuser.joint):
                if needs_probabilities or not alternatives:
                    return best[0], _with_costs(best[1], costs)
                finalists = [(best[1], [best[0]])]
        finalists += [finalist for finalist in alternatives if finalist not in finalists]
        finalists = [(_with_costs(finalist, costs), ks) for finalist, ks in finalists]
    if allows_leave_one_out and metric is None:
        splits = [create_leave_one_out_split(cycle, sample_rows(rows, 2 * MAX_QUERIES, seed))]
    else:
        splits = splitter.iter_sample_splits(MAX_GOAL_QUERIES, is_frozen=True)
    return select_finalist(list(splits), finalists, metric, partial(create_confidence_estimator, resolved_config))


def _with_costs(reuser: Reuser, costs: object) -> Reuser:
    return reuser.model_copy(update={"costs": costs}) if costs else reuser


def _create_additive(cycle: Cycle) -> Additive:
    """Return the adapter of the attributes with the largest weights."""
    weights = cycle.search.metric.similarity.full_weights
    adaptable = list(filter(has_curve, cycle.cases.schema.problem))
    compared = [attribute for attribute in adaptable if weights[attribute.slot]]
    selected = sorted(compared, key=lambda attribute: -weights[attribute.slot])[:MAX_ADAPTED_ATTRIBUTES]
    names = tuple(attribute.name for attribute in adaptable if attribute in selected)
    return Additive(attributes=None if len(selected) == len(adaptable) else names)


def _has_only_tunable_options(reuser: Vote | Kriging) -> bool:
    if type(reuser) not in (Vote, Kriging) or not set(map(type, reuser.adapt)) <= {Additive, Boosted}:
        return False
    reuser_config = reuser.to_config()
    return isinstance(reuser_config, str) or reuser_config.keys() <= TUNABLE_REUSER_KEYS
