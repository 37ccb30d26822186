"""The `evaluation:` key, which says how cases are held out and scored in evaluation, tuning and calibration."""

from typing import Literal

from pydantic import Field

from cbrkit.cases import Schema
from cbrkit.core import Options

type MetricName = Literal[
    "accuracy", "balanced_accuracy", "f1", "auc", "log_loss", "expected_cost", "r2", "mae", "mape"
]

REGRESSION_METRICS = ("r2", "mae", "mape")


class EvaluationSettings(Options):
    """How cases are held out and scored, in evaluation, tuning and calibration alike.

    Example:
        >>> EvaluationSettings(group="patient_id").to_config()
        {'group': 'patient_id'}
    """

    group: str | None = Field(
        None, description="A column such as a patient's id. No case is answered from cases with the same value."
    )
    time: str | None = Field(
        None, description="A date or number column. Each case is answered from strictly earlier cases alone."
    )
    metric: MetricName | None = Field(
        None, description="The score of the first solution attribute. By default, `accuracy` or `r2`."
    )

    def check(self, schema: Schema) -> None:
        """Check the settings against the attributes.

        Args:
            schema: The attributes of the cases.

        Raises:
            ValueError: A column is unknown or is part of the solution, or `metric` does not suit the solution's type.
        """
        for key, name in (("group", self.group), ("time", self.time)):
            if name is None:
                continue
            try:
                attribute = schema.find(name)
            except ValueError as error:
                raise ValueError(f"{key}: {error}. List the column under `info` to keep it") from None
            if attribute.role == "solution":
                raise ValueError(f"{key}: {name} is a solution attribute; give a problem attribute or an info column")
        if self.metric and schema.solution:
            target = schema.solution[0]
            if target.numeric != (self.metric in REGRESSION_METRICS):
                kind = "categorical" if target.numeric else "numeric"
                raise ValueError(f"metric: {self.metric} needs a {kind} solution, and {target.name} is not {kind}")
