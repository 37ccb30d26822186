"""The pydantic models of a config."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from cbrkit.config.attributes import Declaration, SimilarityOptions
from cbrkit.config.evaluation import EvaluationSettings
from cbrkit.config.expectations import Expectation
from cbrkit.config.pydantic_models import expand_model
from cbrkit.config.tuning_record import TuningRecord
from cbrkit.core import Options
from cbrkit.io import Reading
from cbrkit.io.database_urls import redact_source
from cbrkit.retain import Policy
from cbrkit.retain.policies.basic import Always
from cbrkit.retrieve import Retriever
from cbrkit.retrieve.retriever import NearestCases
from cbrkit.reuse import Reuser, Vote
from cbrkit.revise import Reviser
from cbrkit.store import Store


class Profile(Options):
    """A named variant of the similarity. Keys that it omits have the values of the main config."""

    problem: dict[str, SimilarityOptions] = Field(
        {}, description="By attribute: a weight, or weight, measure and missing."
    )
    retrieve: Retriever | None = Field(None, description="The options of `retrieve` that differ.")

    @field_validator("problem", mode="before")
    @classmethod
    def _expand_weights(cls, problem: object) -> object:
        if not isinstance(problem, Mapping):
            return problem
        return {
            name: options if isinstance(options, Mapping | SimilarityOptions) else {"weight": options}
            for name, options in problem.items()
        }


class Config(Options):
    """The description of a case base and of its reasoning cycle. Validating a config reads no cases.

    Example:
        >>> engine.config.retrieve.k
        3
        >>> engine.config.to_config()["problem"]
        {'area': 'number'}
    """

    name: str | None = Field(None, description="The title in reports and in the workbench.")
    cases: Any = Field(
        None, description="A path or glob (relative to this file), a database URL, a list of these, or cases."
    )
    read: Reading = Field(default_factory=Reading, description="Options for reading the case files.")
    id: str | None = Field(None, description="The column of ids. Without it, a case's id is its row number.")
    partition_by: str | None = Field(
        None, min_length=1, description="The column whose value assigns each case to an isolated partition, or tenant."
    )
    problem: dict[str, Declaration] = Field(min_length=1, description="The attributes that are compared.")
    solution: dict[str, Declaration] = Field({}, description="The attributes to predict. Omit it for retrieval only.")
    info: dict[str, Declaration] = Field({}, description="Columns to keep, show and filter by: names, or with types.")
    retrieve: Retriever = Field(default_factory=NearestCases, description="How the cases are chosen.")
    reuse: Reuser = Field(default_factory=Vote, description="How their solutions make a new one.")
    revise: tuple[Reviser, ...] = Field((), description="Checks and repairs of that solution, in order.")
    retain: Policy = Field(default_factory=Always, description="Which solved cases `learn` keeps.")
    profiles: dict[str, Profile] = Field({}, description="Named variants of the similarity, chosen by `profile=`.")
    evaluation: EvaluationSettings = Field(
        default_factory=EvaluationSettings, description="How `evaluate`, `tune` and calibration hold out and score."
    )
    expect: tuple[Expectation, ...] = Field((), description="Answers and rankings that `cbrkit check` must find.")
    tuned: TuningRecord | None = Field(
        None, description="Written by `tune`: which settings were learned from the cases."
    )
    store: Store | None = Field(None, description="Where learned cases go. By default, <stem>.sqlite beside the file.")
    plugins: tuple[Path, ...] = Field((), description="Local Python files with plugins. They need `trust`.")

    @field_validator("problem", "solution", "info", mode="before")
    @classmethod
    def _expand_model(cls, declarations: object) -> object:
        return {} if declarations is None else expand_model(declarations)

    @field_validator("info", mode="before")
    @classmethod
    def _expand_names(cls, info: object) -> object:
        if isinstance(info, str):
            info = [info]
        return dict.fromkeys(map(str, info), "any") if isinstance(info, list | tuple) else info

    @field_validator("revise", "plugins", mode="before")
    @classmethod
    def _wrap_single_item(cls, value: object) -> object:
        if value is None:
            return ()
        return value if isinstance(value, list | tuple) else [value]

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        return ((name, redact_source(value) if name == "cases" else value) for name, value in super().__repr_args__())

    def to_config(self) -> dict[str, Any]:
        # `cases` may be a data frame, which cannot be compared with the default.
        values = Options.to_config(self.model_copy(update={"cases": None}))
        if self.cases is not None:
            values["cases"] = redact_source(self.cases)
        return {key: values[key] for key in Config.model_fields if key in values}
