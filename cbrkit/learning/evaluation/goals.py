"""The metric that a config asks for, and the direction in which each metric improves."""

from cbrkit.config import ResolvedConfig

LOSSES = ("log_loss", "expected_cost", "mae", "mape")


def get_goal_metric(resolved_config: ResolvedConfig) -> str | None:
    """Return the metric that selects k and the reuser: the stated one, or the one that the reuser's options imply."""
    config = resolved_config.config
    if config.evaluation.metric or resolved_config.schema.solution[0].numeric:
        return config.evaluation.metric
    if getattr(config.reuse, "costs", None):
        return "expected_cost"
    return "balanced_accuracy" if getattr(config.reuse, "balance", False) else None


def to_utility(metric: str, score: float) -> float:
    """Return `score` with the sign for which higher is better, rounded so that rounding errors tie."""
    return round(-score if metric in LOSSES else score, 12)
