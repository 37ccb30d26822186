"""The comparison of a config before and after tuning."""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import Any

from cbrkit.cases import CaseBase
from cbrkit.config import ResolvedConfig
from cbrkit.core import quote
from cbrkit.core.errors import format_list
from cbrkit.learning.evaluation.goals import get_goal_metric, to_utility
from cbrkit.learning.evaluation.metrics import ClassFigures, PerClassMetrics
from cbrkit.learning.evaluation.results import Evaluation
from cbrkit.learning.evaluation.scoring import evaluate_splits
from cbrkit.learning.evaluation.splitter import Splitter
from cbrkit.learning.evaluation_runner import TUNED_FOLD_COUNT
from cbrkit.learning.retuning import create_retuning_refit

MAX_QUERIES = 5000
MAX_LISTED_CLASSES = 30
MIN_RECALL = 0.1  # below this, a class counts as not found


@dataclass(frozen=True)
class TuningReport:
    """The scores before and after tuning, on the same held-out cases. Each is computed on demand.

    Example:
        >>> engine.tune().tuning.before.method
        'held out from the tuning'
    """

    original: ResolvedConfig
    tuned: ResolvedConfig
    cases: CaseBase

    @cached_property
    def before(self) -> Evaluation:
        """The evaluation of the original config."""
        return self._evaluate_config(self.original)

    @cached_property
    def after(self) -> Evaluation:
        """The evaluation of the tuned config, tuned again in each fold."""
        return self._evaluate_config(self.tuned)

    def _evaluate_config(self, resolved_config: ResolvedConfig) -> Evaluation:
        seed = self.tuned.config.tuned.seed if self.tuned.config.tuned else 0
        create_refit = partial(create_retuning_refit, resolved_config, None)
        splitter = Splitter(self.cases, self.original.config.evaluation, create_refit, TUNED_FOLD_COUNT, seed)
        splits = splitter.iter_sample_splits(MAX_QUERIES)
        metric = get_goal_metric(self.original)
        return evaluate_splits(splits, {}, "held out from the tuning", self.cases.get_id, (), metric)

    @property
    def notices(self) -> list[str]:
        """Warnings that qualify the scores: no gain, no better than the baseline, or a class that is never found."""
        before, after = self.before, self.after
        utility = to_utility(after.metric, after.score)
        notices = []
        if utility < to_utility(after.metric, before.score):
            notices.append("tuning did not improve on the original config")
        if utility <= to_utility(after.metric, after.baseline):
            notices.append(f"the tuned {after.metric} is no better than that of a constant answer")
        missed_classes = [
            f"{round(metrics.recall * metrics.cases) or 'none'} of the {metrics.cases:,} cases of {quote(label)}"
            for label, metrics in self._get_classes(after).items()
            if metrics.recall < MIN_RECALL
        ]
        if missed_classes:
            notices.append(
                f"the tuned engine finds {format_list(missed_classes)}. If a rare class "
                "matters, set `evaluation: {metric: balanced_accuracy}` or the reuser's `costs`, and tune again"
            )
        return notices

    def format_scores(self) -> str:
        """Return one line with the scores before and after, and the baseline."""
        return (
            f"{self.after.metric} {self.before.score:.4f} before and {self.after.score:.4f} after, "
            f"on {self.after.cases:,} cases that the tuning did not see; the baseline is {self.after.baseline:.4f}"
        )

    def format_recalls(self) -> list[str]:
        """Return a line for each class with its recall before and after. Only the most frequent ones are listed."""
        before = self._get_classes(self.before)
        return [
            f"recall of {quote(label)} {before[label].recall:.4f} before and {metrics.recall:.4f} after, "
            f"on {metrics.cases:,} cases"
            for label, metrics in islice(self._get_classes(self.after).items(), MAX_LISTED_CLASSES)
        ]

    def to_json(self) -> dict[str, Any]:
        """Return both evaluations and the notices as JSON values."""
        return {"before": self.before.to_json(), "after": self.after.to_json(), "notices": self.notices}

    def __str__(self) -> str:
        return "\n".join([self.format_scores(), *self.format_recalls(), *self.notices])

    @staticmethod
    def _get_classes(evaluation: Evaluation) -> dict[object, PerClassMetrics]:
        if not isinstance(evaluation.figures, ClassFigures):
            return {}
        return {label: metrics for label, metrics in evaluation.figures.classes.items() if metrics.cases}
