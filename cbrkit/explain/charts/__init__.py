"""Charts of an answer and of a case base (extra `charts`). Each is a matplotlib Figure that displays in a notebook."""

from cbrkit.core.optional_imports import require_extra
from cbrkit.explain.protocols import (
    AnswerLike,
    ChoiceOfKLike,
    ConfigLike,
    EngineContextLike,
    EngineLike,
    EvaluationLike,
    ResolvedConfigLike,
)

require_extra("charts")

from cbrkit.explain.charts.canvas import Chart  # noqa: E402
from cbrkit.explain.charts.maps import case_map, regions  # noqa: E402
from cbrkit.explain.charts.measures import curves, parts, weights  # noqa: E402
from cbrkit.explain.charts.scores import confusion, score_by_k  # noqa: E402

__all__ = [
    "AnswerLike",
    "Chart",
    "ChoiceOfKLike",
    "ConfigLike",
    "EngineContextLike",
    "EngineLike",
    "EvaluationLike",
    "ResolvedConfigLike",
    "case_map",
    "confusion",
    "curves",
    "parts",
    "regions",
    "score_by_k",
    "weights",
]
