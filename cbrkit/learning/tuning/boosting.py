"""Whether boosted trees adapt better than the selected reuser, and with which k, vote and strength.

The trees are compared on cases that they were not trained on, whose neighbours have in-sample residuals, as a new
query's do.
"""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cbrkit.cases import Attribute, CaseBase
from cbrkit.config import ResolvedConfig
from cbrkit.core import Ints
from cbrkit.learning.evaluation.goals import get_goal_metric
from cbrkit.learning.evaluation.hold_out import HoldOutKeys
from cbrkit.learning.evaluation.k_selection import narrow_candidates
from cbrkit.learning.evaluation.splits import EvaluationSplit, assign_folds, sample_rows, select_training_cases
from cbrkit.learning.tuning.reuse_selection import has_many_ties
from cbrkit.learning.tuning.settings import replace_config_fields
from cbrkit.learning.tuning.tree_training import TreeTrainer
from cbrkit.retrieve import Candidates, Form
from cbrkit.reuse import Reuser, Vote
from cbrkit.reuse.adapters.additive_model import has_curve
from cbrkit.reuse.adapters.boosted import Boosted, list_boosted_adapters, replace_boosted_models
from cbrkit.reuse.adapters.boosted_model import BoostedModel
from cbrkit.reuse.reusers.kriging import Kriging

MIN_CASES = 5000  # on fewer, trees gain nothing over the additive model
MIN_TRAINING_CASES = 200
MIN_VALIDATION_CASES = 30
MAX_TRAINING_CASES = 200_000
MAX_VALIDATION_CASES = 5000
MAX_QUERIES = 3000
FOLD_COUNT = 7  # one fold is held out
MAX_INPUTS = 64
MAX_CLASSES = 32
K_VALUES = (10, 25, 50, 100)
KRIGING_K = 30
SMOOTHING_VALUES = (0.1, 0.5, 3.0)
STRENGTHS = (1.0, 0.8, 0.5)
SQUARED_ERROR_METRICS = (None, "accuracy", "auc", "log_loss", "expected_cost", "r2")  # those that it is a proxy for

type Choice = tuple[int, Reuser]


def select_boosted_reuser(resolved_config: ResolvedConfig, cases: CaseBase, rows: Ints, seed: int) -> Choice | None:
    """Return a k and a reuser with boosted trees, if their held-out squared error is less than that of the config's."""
    config = resolved_config.config
    if len(rows) < MIN_CASES or len(cases.schema.solution) != 1 or not isinstance(config.reuse, Vote | Kriging):
        return None
    if get_goal_metric(resolved_config) not in SQUARED_ERROR_METRICS:
        return None
    if has_many_ties(resolved_config.build_cycle(cases).search, rows):
        return None
    if not (result := _train_trees(resolved_config, cases, rows, cases.schema.solution[0], seed)):
        return None
    trainer, validation_rows = result
    is_training = cases.live.copy()
    is_training[validation_rows] = False
    query_rows = sample_rows(validation_rows, MAX_QUERIES, seed)
    cycle = resolved_config.build_cycle(select_training_cases(cases, is_training))
    scorer = _SplitScorer(EvaluationSplit(cycle, cases.table.take(query_rows), query_rows), config.retrieve.k)

    model = trainer.validation_model
    votes = _iter_votes(config.reuse)
    k, vote = min(votes, key=lambda choice: scorer.compute_error(choice[0], _with_trees(choice[1], model, 1)))
    errors = {
        (choice, strength): scorer.compute_error(choice[0], _with_trees(choice[1], model, strength))
        for choice in [(k, vote), (config.retrieve.k, config.reuse.model_copy(update={"costs": None, "adapt": ()}))]
        for strength in STRENGTHS
    }
    (k, vote), strength = min(errors, key=errors.__getitem__)
    if not min(errors.values()) < scorer.compute_error(config.retrieve.k, config.reuse):
        return None
    vote = vote.model_copy(update={"costs": config.reuse.costs})
    return k, _with_trees(vote, trainer.train_final_model(), strength)


def retrain_boosted_models(resolved_config: ResolvedConfig, cases: CaseBase, seed: int) -> ResolvedConfig:
    """Return the config with its trees trained on `cases` alone, or without them if the cases are too few."""
    reuser = resolved_config.config.reuse
    if not (adapters := list_boosted_adapters(reuser)):
        return resolved_config
    models = {}
    for name in {adapter.model.target.name for adapter in adapters}:
        if result := _train_trees(resolved_config, cases, cases.rows, cases.schema.find(name), seed):
            models[name] = result[0].train_final_model()
    return replace_config_fields(resolved_config, reuse=replace_boosted_models(reuser, models))


def _with_trees(reuser: Reuser, model: BoostedModel, strength: float) -> Reuser:
    return reuser.model_copy(update={"adapt": (Boosted(strength=strength, model=model),)})


def _iter_votes(selected: Vote | Kriging) -> Iterator[Choice]:
    for k in K_VALUES:
        yield k, Vote(weights="triangular", joint=selected.joint)
    if isinstance(selected, Kriging):  # otherwise the measures may not support it
        for smoothing in SMOOTHING_VALUES:
            yield KRIGING_K, Kriging(smoothing=smoothing, joint=selected.joint)


def _train_trees(
    resolved_config: ResolvedConfig, cases: CaseBase, rows: Ints, target: Attribute, seed: int
) -> tuple[TreeTrainer, Ints] | None:
    """Return the trainer and the rows that it held out, or None if the cases do not suit trees."""
    cells = cases.table.cells
    rows = sample_rows(rows[~np.isnan(cells[rows, target.slot])], MAX_TRAINING_CASES, seed)
    if len(rows) < MIN_TRAINING_CASES or not has_curve(target):
        return None
    value_count = len(np.unique(cells[rows, target.slot]))
    if value_count < 2 or (value_count > MAX_CLASSES and not target.numeric):
        return None
    weights = resolved_config.build_similarity().full_weights
    inputs = [
        attribute
        for attribute in sorted(cases.schema.problem, key=lambda attribute: -weights[attribute.slot])
        if weights[attribute.slot] and has_curve(attribute) and not np.isnan(cells[rows, attribute.slot]).all()
    ][:MAX_INPUTS]
    validation_rows = _select_validation_rows(resolved_config, cases, rows, seed)
    if not inputs or not MIN_VALIDATION_CASES <= len(validation_rows) <= len(rows) / 2:
        return None
    inputs.sort(key=lambda attribute: attribute.slot)
    validation_indices = np.flatnonzero(np.isin(rows, validation_rows))
    try:
        return TreeTrainer(cases.table.take(rows), inputs, target, validation_indices, seed), validation_rows
    except OSError as error:  # LightGBM's wheel does not include OpenMP
        logging.getLogger("cbrkit").warning("Tuning without boosted trees; install libgomp or libomp: %s", error)
        return None


def _select_validation_rows(resolved_config: ResolvedConfig, cases: CaseBase, rows: Ints, seed: int) -> Ints:
    """Return the latest of `rows` under `evaluation.time`, or else a fold. Either has whole groups."""
    keys = HoldOutKeys.from_cases(cases, resolved_config.config.evaluation)
    fold_count = max(FOLD_COUNT, len(rows) // MAX_VALIDATION_CASES)
    if keys.times is None:
        return np.asarray(rows[assign_folds(cases, fold_count, seed, keys.groups)[rows] == 0])
    times = np.nan_to_num(keys.times[rows], nan=-np.inf)
    is_held_out = times >= np.quantile(times, 1 - 1 / fold_count, method="higher")
    if keys.groups is not None:
        is_held_out |= np.isin(keys.groups[rows], keys.groups[rows[is_held_out]])
    return np.asarray(rows[is_held_out])


class _SplitScorer:
    """Scores reusers on one retrieval."""

    def __init__(self, split: EvaluationSplit, k: int) -> None:
        self.cycle = split.cycle
        search = split.cycle.search
        request = split.request(k=max(k, *K_VALUES), form=Form.VOTERS, min_similarity=0.0, look_ahead=True)
        self.queries = split.queries.take(search.select_valid_queries(split.queries, request, {})[0])
        self.parts: list[Candidates] = []
        for chunk in search.nearest(self.queries, request, None):
            for part in chunk.parts(Form.VOTERS):
                if (has_voters := np.diff(part.settled(Form.VOTERS).starts) > 0).any():
                    self.parts.append(part.only(has_voters))

    def compute_error(self, k: int, reuser: Reuser) -> float:
        """Return the sum of the squared errors of the number, or of the class shares."""
        bound_reuser = reuser.bind(self.cycle.cases)
        (target,) = self.queries.schema.solution
        error = 0.0
        for part in self.parts:
            neighbours = narrow_candidates(part, part.request._replace(k=k)).settled(Form.VOTERS)
            neighbours = replace(neighbours, metric=self.cycle.search.metric)
            for vote in bound_reuser.iter_votes(self.queries.take(part.positions), neighbours):
                y_true = vote.table.cells[:, target.slot]
                if target.numeric:
                    error += np.nansum(np.square(vote.cells[0] - y_true))
                else:
                    codes, shares = vote.compute_class_shares(0)
                    is_true = codes[shares.columns] == y_true[shares.rows]
                    error += len(y_true) + shares.values @ (shares.values - 2 * is_true)
        return float(error)
