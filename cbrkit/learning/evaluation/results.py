"""The result of an evaluation."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from cbrkit.core import Floats
from cbrkit.learning.evaluation.coverage import CoveragePoint, CoverageSample, compute_coverage
from cbrkit.learning.evaluation.metrics import ClassFigures, NumberFigures


@dataclass(frozen=True)
class Miss:
    """A wrong prediction of the first solution attribute, in JSON values."""

    id: str
    truth: object
    given: object
    """The prediction."""
    similarity: float | None
    """The similarity of the nearest voter."""


@dataclass(frozen=True)
class Evaluation:
    """The metrics of an engine on held-out cases.

    Example:
        >>> evaluation = engine.evaluate()
        >>> evaluation.method, evaluation.metric, evaluation.baseline
        ('leave-one-out', 'accuracy', 0.5)
    """

    method: str
    cases: int
    """The number of cases that were scored."""
    answered: float
    """The share of them that got a solution."""
    attributes: dict[str, NumberFigures | ClassFigures]
    """The metrics of each solution attribute."""
    misses: Sequence[Miss] = ()
    """The largest errors; for a category, the wrong predictions with the nearest voters."""
    notices: Sequence[str] = ()
    metric_name: str | None = None
    """The requested metric, as in the config's `evaluation`; None for accuracy or R²."""
    scored_cells: Floats | None = field(default=None, repr=False, compare=False)
    """The true and the predicted cell of the first solution attribute for each case, with shape (2, cases)."""
    coverage_samples: Sequence[CoverageSample] = field(default=(), repr=False, compare=False)
    """The input of `coverage`."""

    @cached_property
    def coverage(self) -> list[CoveragePoint]:
        """The accuracy, or the MAE, against the share answered if the least confident answers are withheld."""
        return compute_coverage(self.coverage_samples)

    def with_costs_of(self, other: Evaluation) -> Evaluation:
        """Return this evaluation with the `costs` of `other`, so that their expected costs are comparable."""
        attributes = {
            name: replace(figures, costs=other_figures.costs)
            if isinstance(figures, ClassFigures) and isinstance(other_figures, ClassFigures) and other_figures.costs
            else figures
            for (name, figures), other_figures in zip(self.attributes.items(), other.attributes.values(), strict=True)
        }
        return replace(self, attributes=attributes)

    @property
    def figures(self) -> NumberFigures | ClassFigures:
        """The metrics of the first solution attribute."""
        return next(iter(self.attributes.values()))

    @property
    def score(self) -> float:
        """The value of `metric` for the first solution attribute."""
        return self.figures.get_score(self.metric_name)

    @property
    def baseline(self) -> float:
        """The score of a constant prediction, such as the most frequent value or the mean."""
        return self.figures.get_baseline(self.metric_name)

    @property
    def metric(self) -> str:
        """The name of the score: "accuracy", "R²", or another value of the config's `evaluation.metric`."""
        if self.metric_name not in (None, "r2"):
            return str(self.metric_name)
        return "accuracy" if isinstance(self.figures, ClassFigures) else "R²"

    def to_json(self) -> dict[str, Any]:
        """Return the attributes and the score as JSON values."""
        return {
            **{key: getattr(self, key) for key in ("method", "cases", "answered", "metric", "score", "baseline")},
            "attributes": {name: metrics.to_json() for name, metrics in self.attributes.items()},
            "coverage": list(map(asdict, self.coverage)),
            "misses": list(map(asdict, self.misses)),
            "notices": list(self.notices),
        }

    def __repr__(self) -> str:
        return f"<{self.metric} {self.score:.4f} (baseline {self.baseline:.4f}) on {self.cases} cases, {self.method}>"
