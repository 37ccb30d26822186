"""Reading and validation of a config, from YAML or a mapping."""

from cbrkit.config.attributes import Declaration, SimilarityOptions
from cbrkit.config.evaluation import EvaluationSettings
from cbrkit.config.expectations import Expectation
from cbrkit.config.model import Config, Profile
from cbrkit.config.setup import Models, ResolvedConfig, read_config
from cbrkit.config.tuning_record import TuningRecord

__all__ = [
    "Config",
    "Declaration",
    "EvaluationSettings",
    "Expectation",
    "Models",
    "Profile",
    "ResolvedConfig",
    "SimilarityOptions",
    "TuningRecord",
    "read_config",
]
