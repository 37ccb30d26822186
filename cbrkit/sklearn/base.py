"""What the classifier and the regressor share: their cases, their config and their engine."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted

from cbrkit.core import Objects
from cbrkit.engine import Answers, Engine, load
from cbrkit.learning.tuning.tuner import MIN_CASE_COUNT
from cbrkit.sklearn.features import (
    ArrayLike,
    Columns,
    find_ordinal_types,
    infer_problem,
    make_names_unique,
    read_features,
)

RETUNING_GROWTH_FACTOR = 2


class CaseBasedEstimator(MultiOutputMixin, BaseEstimator):  # type: ignore[misc]
    """Keeps its cases and its config as plain values, so that it can be pickled. The engine is built from them."""

    _target_type: ClassVar[str]

    def __init__(
        self, *, tune: bool = True, k: int | None = None, config: Mapping[str, Any] | None = None, seed: int = 0
    ) -> None:
        self.tune = tune
        self.k = k
        self.config = config
        self.seed = seed

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, object]:
        return {**super().__getstate__(), "_engine_cache": []}

    @property
    def engine_(self) -> Engine:
        """The engine behind the predictions: `engine_.solve(row).explain()` explains one."""
        check_is_fitted(self)
        if not self._engine_cache:  # a list, because `predict` must not rebind attributes
            self._engine_cache.append(load(self.config_, cases=self._concatenate_cases()))
        return self._engine_cache[0]

    def _add_cases(self, X: ArrayLike, targets: Objects, *, reset: bool) -> Self:
        """Add a batch. `targets` has one column per output. If the batch is invalid, the cases stay as they were."""
        columns = read_features(self, X, reset=reset)
        check_consistent_length(next(iter(columns.values())), targets)
        if reset:
            self._batches: list[Columns] = []
            self._case_count_at_tuning = 0
            self._ordinal_types = find_ordinal_types(X, list(columns))
            self._target_names = make_names_unique([*columns, *["target"] * targets.shape[1]])[len(columns) :]
        previous_state = dict(vars(self))
        self._batches = [*self._batches, columns | dict(zip(self._target_names, targets.T, strict=True))]
        try:
            cases = self._concatenate_cases()
            case_count = len(cases[self._target_names[0]])
            if case_count >= RETUNING_GROWTH_FACTOR * self._case_count_at_tuning:
                self._engine_cache: list[Engine] = [self._configure_engine(cases, case_count)]
            else:
                self._engine_cache = [load(self.config_, cases=cases)]
        except Exception:
            self.__dict__ = previous_state
            raise
        return self

    def _configure_engine(self, cases: Mapping[str, Objects | list[object]], case_count: int) -> Engine:
        """Infer the attribute types, and tune."""
        user_config = dict(self.config or {})
        features = {name: column for name, column in cases.items() if name not in self._target_names}
        problem = infer_problem(features, self._ordinal_types) | user_config.get("problem", {})
        solution = dict.fromkeys(self._target_names, self._target_type)
        engine = load(user_config | {"problem": problem, "solution": solution}, cases=cases)
        if self.tune and case_count >= MIN_CASE_COUNT:
            engine = engine.tune(seed=self.seed)
        self.config_: dict[str, Any] = engine.config.model_copy(update={"cases": None}).to_config()
        self._case_count_at_tuning = case_count
        return engine

    def _concatenate_column(self, name: str) -> Objects:
        return np.concatenate([batch[name] for batch in self._batches])

    def _concatenate_cases(self) -> dict[str, Objects | list[object]]:
        return _convert_object_arrays({name: self._concatenate_column(name) for name in self._batches[0]})

    def _solve_rows(self, X: ArrayLike) -> Answers:
        engine = self.engine_
        columns = _convert_object_arrays(read_features(self, X, reset=False))
        queries = {name: column for name, column in columns.items() if engine.schema.get(name)}
        answers = engine.solve_many(queries, self.k)
        if answers.errors:  # these include the rows without any value, which are valid and get the prior
            parse_errors = engine.context.read_queries(columns, engine.cases).errors
            if parse_errors:
                raise ValueError(next(iter(parse_errors.values())))
        return answers


def validate_targets(y: ArrayLike, **check_options: object) -> Objects:
    """Return `y` as an array of one or two dimensions."""
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")
    return np.asarray(check_array(y, ensure_2d=False, input_name="y", **check_options))


def _convert_object_arrays(columns: Columns) -> dict[str, Objects | list[object]]:
    return {name: column.tolist() if column.dtype == object else column for name, column in columns.items()}
