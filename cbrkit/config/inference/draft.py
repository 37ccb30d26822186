"""Refines the types and roles of a table's columns by what the columns show together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cbrkit.config.inference import names
from cbrkit.config.inference.column_types import MAX_SAMPLE_SIZE, ColumnProfile, InferredType
from cbrkit.config.inference.costs import CostSuggestion, suggest_costs
from cbrkit.config.inference.entities import find_entity_column
from cbrkit.config.inference.leaks import find_leaks
from cbrkit.config.inference.places import declare_place, find_coordinate_pairs
from cbrkit.config.inference.roles import (
    PROBLEM_ROLE,
    InferredRole,
    has_id_type,
    infer_role,
    is_foreign_key,
)
from cbrkit.config.inference.samples import ColumnSample, sample_column
from cbrkit.config.inference.sentinels import find_sentinels
from cbrkit.core import Ints, fold
from cbrkit.io import Reading

MAX_ENTITY_SAMPLE_SIZE = 50_000


@dataclass
class Inference:
    """An inferred config without its `cases`, and the reasons for the choices."""

    config: dict[str, Any]
    notes: dict[str, str] = field(default_factory=dict)
    """The reason for a column's type or role, by column name."""
    excluded_columns: dict[str, str] = field(default_factory=dict)
    """The reason for excluding a column, by column name."""
    warnings: list[str] = field(default_factory=list)
    """The findings that the user must check, such as target leakage."""
    cost_suggestion: CostSuggestion | None = None


class ConfigDraft:
    """The types and roles of a table's columns, which successive steps refine."""

    def __init__(
        self,
        profiles: Mapping[str, ColumnProfile],
        inferred_types: dict[str, InferredType],
        solution_names: Sequence[str],
        reading: Reading,
    ) -> None:
        self.profiles = profiles
        self.types = inferred_types
        self.solution_names = solution_names
        self.reading = reading
        self.unassigned_profiles = {name: profile for name, profile in profiles.items() if name not in solution_names}
        """The columns whose role the caller has not fixed."""
        self.roles = {name: PROBLEM_ROLE for name in inferred_types if name not in profiles}
        self.row_count = max((len(profile.cells) for profile in profiles.values()), default=0)
        self.id: str | None = None
        self.entity_column: str | None = None
        self.warnings: list[str] = []

    def list_problem_names(self) -> list[str]:
        return [name for name, inferred in self.roles.items() if inferred.role == "problem"]

    def assign_roles(self, first_name: str) -> None:
        for name, profile in self.unassigned_profiles.items():
            if name != self.id:
                self.roles[name] = infer_role(profile, self.types[name], is_first=name == first_name)
                if self.roles[name] == PROBLEM_ROLE and is_foreign_key(profile, self.types[name]):
                    self.types[name] = InferredType("category")
        if not self.list_problem_names():  # fall back to every column that has a type
            self.roles |= {
                name: PROBLEM_ROLE for name in self.roles if self.types[name].declaration not in (None, "any")
            }

    def find_missing_markers(self) -> dict[str, str]:
        """Return the sentinels by column, except those that are valid in another column: `read.missing` is global."""
        compared_names = [name for name in (*self.list_problem_names(), *self.solution_names) if name in self.profiles]
        sentinels = find_sentinels(
            {name: self.profiles[name].numbers for name in compared_names if self.types[name].type_name == "number"}
        )
        markers = {}
        for name, sentinel in sentinels.items():
            other_names = [other for other in self.types if other != self.id and sentinels.get(other) != sentinel]
            if any(other not in self.profiles or sentinel in self.profiles[other].numbers for other in other_names):
                self.warnings.append(f"{name}: if {sentinel} stands for a missing value, empty those cells")
            else:
                markers[name] = str(sentinel)
        return markers

    def assign_entity_column(self) -> None:
        rows = np.arange(min(self.row_count, MAX_ENTITY_SAMPLE_SIZE))
        columns = self._sample_columns([name for name in self.roles if self.roles[name].role != "excluded"], rows)
        candidates = {
            column.name for column in columns if has_id_type(self.profiles[column.name], self.types[column.name])
        }
        name = find_entity_column(columns, self._sample_columns(self.solution_names, rows), candidates)
        if name is None:
            return
        self.entity_column = name
        reason = "several cases share each value, so evaluation holds them out together"
        # Queries may use a label such as a country's name, but an id has no meaning for a new entity.
        is_id = names.is_named(name, names.ID, names.ENTITY) or all(
            any(map(str.isdigit, label)) for label in self.profiles[name].labels
        )
        if is_id and self.list_problem_names() != [name]:
            self.roles[name] = InferredRole("info", reason if self.solution_names else "the id of an entity")
        else:
            self.types[name] = InferredType("category", reason if self.solution_names else "")

    def exclude_leaks(self) -> None:
        if not self.solution_names:
            return
        sample_size = min(self.row_count, MAX_SAMPLE_SIZE)
        rows = np.sort(np.random.default_rng(0).choice(self.row_count, sample_size, replace=False))
        for solution in self._sample_columns(self.solution_names, rows):
            problem_names = self.list_problem_names()
            if len(problem_names) < 2:
                return
            columns = self._sample_columns([name for name in problem_names if name != self.entity_column], rows)
            leaks = find_leaks(columns, solution)
            # If most columns are involved, the solution is a rule that the cases are meant to teach.
            can_exclude = 2 * sum(leak.is_certain for leak in leaks.values()) <= len(problem_names)
            for name, leak in leaks.items():
                if leak.is_certain and can_exclude:
                    self.roles[name] = InferredRole("info", f"gives {solution.name} away")
                    self.warnings.append(
                        f"{name} gives {solution.name} away ({leak.relation}), so it is under `info`. "
                        "If queries will have it, declare its type to compare it."
                    )
                else:
                    self.types[name] = replace(self.types[name], note=f"may give {solution.name} away")
                    self.warnings.append(
                        f"{name} may give {solution.name} away ({leak.relation}). "
                        "Unless queries will have it, move it to `info`."
                    )

    def combine_coordinates(self) -> None:
        """Replace each pair of latitude and longitude columns in the problem with a derived place."""
        numeric_names = [name for name in self.list_problem_names() if self.types[name].type_name == "number"]
        numbers = {name: self.profiles[name].numbers for name in numeric_names if name in self.profiles}
        used_names = {fold(name) for name in self.types}
        for name, source in find_coordinate_pairs(numbers).items():
            if fold(name) in used_names:
                name = "_".join(source)
            self.types[name] = InferredType(declare_place(source, *(numbers[column] for column in source)))
            self.roles[name] = PROBLEM_ROLE
            for column in source:
                del self.types[column], self.roles[column]

    def build_inference(self) -> Inference:
        notes = {name: inferred.note for name, inferred in self.types.items() if inferred.note}
        inference = Inference({}, notes, warnings=self.warnings)
        problem = {}
        info = []
        for name, inferred in self.types.items():
            match self.roles.get(name):
                case ("problem", _):
                    problem[name] = inferred.declaration
                case ("info", reason):
                    info.append(name)
                    inference.notes[name] = reason
                case ("excluded", reason):
                    inference.excluded_columns[name] = reason
        solution = {name: self.types[name].declaration for name in self.solution_names}
        read = self._build_read_options([self.types[name] for name in (*problem, *solution)])
        config = {"read": read, "id": self.id, "problem": problem, "solution": solution, "info": info}
        if self.entity_column and solution:
            config["evaluation"] = {"group": self.entity_column}
        if len(solution) == 1 and self.types[name := self.solution_names[0]].type_name in ("category", "boolean"):
            inference.cost_suggestion = suggest_costs(self.profiles[name].value_counts)
        inference.config = {key: value for key, value in config.items() if value}
        return inference

    def _build_read_options(self, inferred_types: Sequence[InferredType]) -> dict[str, Any]:
        read: dict[str, Any] = self.reading.to_config()
        detected_units = (inferred.unit for inferred in inferred_types)
        if units := list(dict.fromkeys(filter(None, (*self.reading.units, *detected_units)))):
            read["units"] = units
        if any(inferred.has_date_serials for inferred in inferred_types):
            read.setdefault("date_system", 1900)
        return read

    def _sample_columns(self, column_names: Sequence[str], rows: Ints) -> list[ColumnSample]:
        profiles = (self.profiles[name] for name in column_names if name in self.profiles)
        return [sample for profile in profiles if (sample := sample_column(profile, self.types[profile.name], rows))]
