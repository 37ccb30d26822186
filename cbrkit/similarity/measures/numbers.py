"""Measures on the gap between two numbers, dates or ranks."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field, ValidationInfo, ValidatorFunctionWrapHandler, field_validator

from cbrkit.cases import Attribute, AttributeType, CaseBase, Date, DateTime, Number, Ordinal, Quantity, Time
from cbrkit.core import Examples, Floats, quote, reach
from cbrkit.similarity.comparers import Comparer, Gap
from cbrkit.similarity.kernels import scales
from cbrkit.similarity.kernels.cache import get_or_create_cached
from cbrkit.similarity.measure import Measure
from cbrkit.similarity.measures.categorical import UnitInterval

NAMED_SCALES = ("log", "log1p", "rank")
DEFAULT_HALF_FRACTION = 0.25  # the default of `half`, as a fraction of the span


def check_ordered_type(measure: Measure, type: AttributeType) -> None:
    if not isinstance(type, Quantity | Ordinal):
        raise ValueError(f"{measure.label} needs values with an order, such as numbers, dates or ordinals")


def check_ratio_scale(subject: str, type: AttributeType) -> None:
    """Raise ValueError unless `type` has a true zero, without which a quotient is meaningless."""
    if not isinstance(type, Quantity) or isinstance(type, Date | DateTime | Time):
        raise ValueError(f"{subject} needs amounts, such as numbers or durations, not {type.label}")


def parse_gap(type: AttributeType, option: str, value: object) -> float:
    """Parse the `value` of `option` as a positive difference between two values of `type`."""
    try:
        gap = (type if isinstance(type, Quantity) else Number()).gap(value)
    except ValueError as error:
        raise ValueError(f"{option}: {error}") from None
    if not gap > 0:
        raise ValueError(f"{option} is {quote(value)}; it must be above 0")
    return gap


@dataclass(frozen=True, eq=False)
class _FlooredGap(Gap):
    """A log-scale gap whose span starts at `floor`, because a case at 0 would make the span nearly infinite.

    Gaps can then exceed the span, which the index supports only with a `shape`.
    """

    floor: float = 1

    def ends(self, span: Floats) -> Floats:
        return super().ends(np.maximum(span, self.floor))


class GapMeasure(Measure):
    """A function of the gap, case - query, on some scale. Write `form`.

    Example:
        >>> class Gaussian(GapMeasure):
        ...     sigma: float = 1
        ...
        ...     def form(self, type):
        ...         return Gap(self.width(type, "sigma"), shape=lambda x: np.exp(-x * x / 2))
        >>> Gaussian(sigma=3).form(Number()).unit
        3.0
    """

    scale: Literal["log", "log1p", "rank"] | tuple[Any, ...] | None = Field(
        None,
        description="Where the gap is taken. `log`: gaps are factors, so `max: 2` is double or half. "
        "`log1p`: the same for 1 + |value|. `rank`: gaps are fractions of the cases. "
        "A list of rising values: they sit at equal steps from 0 to 1, and the scale continues past its ends.",
    )

    @field_validator("scale", mode="before")
    @classmethod
    def _validate_scale(cls, value: object) -> object:
        value = value.tolist() if isinstance(value, np.ndarray) else value
        if not (value is None or value in NAMED_SCALES or (isinstance(value, list | tuple) and len(value) > 1)):
            raise ValueError(f"got {quote(value)}. Allowed: {', '.join(NAMED_SCALES)}, or a list of rising values")
        return value

    def form(self, type: AttributeType) -> Gap:
        """Create the comparer without its scale, which `bind` adds.

        Args:
            type: The type of the attribute.

        Raises:
            ValueError: If an option is invalid for `type`.
        """
        raise NotImplementedError

    def width(self, type: AttributeType, option: str) -> float | None:
        """Parse an option whose value is a gap.

        Args:
            type: The type of the attribute.
            option: The name of the field.

        Returns:
            The gap on the measure's scale, or None if the field is None.

        Raises:
            ValueError: If the gap is not positive, or not above 1 on a log scale.
        """
        value = getattr(self, option)
        if value is None:
            return None
        gap = parse_gap(Number() if self.scale else type, option, value)
        if self.scale not in ("log", "log1p"):
            return gap
        if gap <= 1:
            raise ValueError(f"{option} is {quote(value)}; on a log scale it is a factor above 1")
        return math.log(gap)

    def check(self, type: AttributeType) -> None:
        check_ordered_type(self, type)
        self.form(type)
        if isinstance(self.scale, tuple):
            self._parse_knots(type)
        elif self.scale == "log":
            check_ratio_scale("`scale: log`", type)

    def _parse_knots(self, type: AttributeType) -> Floats:
        def parse_knot(value: object) -> float:
            try:
                return Number().to_number(value)
            except ValueError:
                return (type if isinstance(type, Quantity) else Number()).to_number(value)

        knots = np.array([parse_knot(value) for value in self.scale or ()])
        if (np.diff(knots) < 0).any():
            raise ValueError(f"scale is {quote(list(self.scale or ()))}; its values must not fall")
        return knots

    @property
    def fitted(self) -> bool:
        return self.scale == "rank" or (self.scale == "log" and self.form(Number()).unit is None)

    @property
    def supervised(self) -> bool:
        return False

    def bind(self, attribute: Attribute, cases: CaseBase) -> Comparer:
        gap = self.form(attribute.type)
        match self.scale:
            case None:
                return gap
            case "log":
                return self._bind_log_scale(replace(gap, scale=scales.apply_log_scale), attribute, cases)
            case "log1p":
                return replace(gap, scale=scales.apply_log1p_scale)
            case "rank":
                return replace(gap, scale=scales.create_rank_scale(cases.column(attribute).cells))
        return replace(gap, scale=scales.create_knot_scale(self._parse_knots(attribute.type)))

    def _bind_log_scale(self, gap: Gap, attribute: Attribute, cases: CaseBase) -> Gap:
        floor = None
        if gap.unit is None and cases.spans[0, attribute.slot] <= 0:
            cells = cases.column(attribute).cells
            floor = float(min(cells[cells > 0].tolist(), default=1))
            gap = _FlooredGap(None, gap.up, gap.down, gap.scale, _get_shape(gap), gap.turns, floor)
        # The index reuses its tree while the comparer is the same object.
        return get_or_create_cached(attribute, cases, (id(self), floor), lambda: (self, gap))[1]


class Linear(GapMeasure):
    """s = 1 - min(|case - query| / max, 1)."""

    name: ClassVar[str] = "linear"
    examples: ClassVar[Examples] = (
        {},
        {"scale": "rank"},
        {"scale": "log", "max": 3, "type": "number"},
        {"max": "30d", "tolerance": "1d", "type": "date"},
    )
    side_factors: ClassVar[tuple[float, float]] = (1, 1)

    max: Any = Field(None, description="The gap at which similarity reaches 0; by default the attribute's span.")
    tolerance: Any = Field(None, description="A gap up to which similarity stays 1. It needs `max`.")

    def form(self, type: AttributeType) -> Gap:
        unit = self.width(type, "max")
        tolerance = self.width(type, "tolerance")
        if tolerance is None:
            return Gap(unit, *self.side_factors)
        if unit is None or tolerance >= unit:
            raise ValueError(f"tolerance is {quote(self.tolerance)}; it needs a `max` above it")
        return Gap(unit, *self.side_factors, shape=lambda x: np.clip((1 - np.abs(x)) / (1 - tolerance / unit), 0, 1))


class LessIsBetter(Linear):
    """As `linear`, but a case at or below the query scores 1."""

    name: ClassVar[str] = "less_is_better"
    side_factors: ClassVar[tuple[float, float]] = (1, 0)


class MoreIsBetter(Linear):
    """As `linear`, but a case at or above the query scores 1."""

    name: ClassVar[str] = "more_is_better"
    side_factors: ClassVar[tuple[float, float]] = (0, 1)


class Polynomial(Linear):
    """s = (1 - min(|case - query| / max, 1))^power."""

    name: ClassVar[str] = "polynomial"

    power: float = Field(2, gt=0, description="Above 1 it falls early; below 1, late.")

    def form(self, type: AttributeType) -> Gap:
        linear_gap = super().form(type)
        return (
            linear_gap
            if self.power == 1
            else replace(linear_gap, shape=lambda x: _get_shape(linear_gap)(x) ** self.power)
        )


class Step(GapMeasure):
    """s = 1 if |case - query| ≤ max, else 0."""

    name: ClassVar[str] = "step"
    examples: ClassVar[Examples] = ({"max": 2, "type": "number"},)

    max: Any = Field(description="The largest gap that still scores 1.")

    def form(self, type: AttributeType) -> Gap:
        if (unit := self.width(type, "max")) is None:
            raise ValueError("a step needs `max`")
        return Gap(unit, shape=lambda x: (np.abs(x) <= reach(1.0)) * 1.0)


class Exponential(GapMeasure):
    """s = 0.5^(|case - query| / half)."""

    name: ClassVar[str] = "exponential"

    half: Any = Field(None, description="The gap at which similarity is 0.5; by default a quarter of the span.")

    def form(self, type: AttributeType) -> Gap:
        unit = self.width(type, "half")
        rate = 1 if unit else 1 / DEFAULT_HALF_FRACTION
        return Gap(unit, shape=lambda x: np.exp2(-rate * np.abs(x)))


class Sigmoid(Exponential):
    """A soft step: s = 1 / (1 + exp(steepness · (|case - query| / half - 1))), and 1 for equal values."""

    name: ClassVar[str] = "sigmoid"

    steepness: float = Field(6, gt=0, le=1e9, description="The higher, the more like a step.")

    def form(self, type: AttributeType) -> Gap:
        unit = self.width(type, "half")
        rate = 1 if unit else 1 / DEFAULT_HALF_FRACTION
        return Gap(unit, shape=lambda x: np.where(x, 0.5 - np.tanh(self.steepness * (rate * np.abs(x) - 1) / 2) / 2, 1))


class Ratio(Measure):
    """s = the smaller size / the larger. It is 0 for different signs."""

    name: ClassVar[str] = "ratio"

    def check(self, type: AttributeType) -> None:
        check_ratio_scale(self.label, type)

    def bind(self, attribute: Attribute, cases: CaseBase) -> Comparer:
        return Gap(1.0, scale=scales.apply_log_scale, shape=lambda x: np.exp(-np.abs(x)))


class Curve(GapMeasure):
    """Linear interpolation through points of (case - query, similarity), constant beyond the first and the last.

    On a log scale, a point's first number is the quotient case / query.
    """

    name: ClassVar[str] = "curve"
    examples: ClassVar[Examples] = ({"points": {-5: 0.5, 0: 1, 10: 0}, "type": "number"},)

    points: tuple[tuple[Any, UnitInterval], ...] = Field(
        min_length=1,
        description="Gap -> similarity, as a mapping or a list of pairs. Below the query, gaps are negative.",
    )

    @field_validator("points", mode="before")
    @classmethod
    def _convert_mapping_to_pairs(cls, value: object) -> object:
        return list(value.items()) if isinstance(value, Mapping) else value

    def form(self, type: AttributeType) -> Gap:
        parse_point_gap = (type if isinstance(type, Quantity) and not self.scale else Number()).gap
        gaps, similarities = np.array(sorted((parse_point_gap(gap), similarity) for gap, similarity in self.points)).T
        if (np.diff(gaps) == 0).any():
            raise ValueError(f"points has the gap {gaps[np.diff(gaps).argmin()]:g} twice")
        if self.scale in ("log", "log1p"):
            if gaps[0] < 0:
                raise ValueError(f"points has {gaps[0]:g}; on a log scale they are quotients, 0 or more")
            turns = np.log(gaps[gaps > 0]).tolist()
            return Gap(1.0, shape=lambda x: np.interp(np.exp(np.minimum(x, 700)), gaps, similarities), turns=turns)
        unit = float(np.abs(gaps).max()) or 1.0
        return Gap(unit, shape=lambda x: np.interp(x, gaps / unit, similarities), turns=(gaps / unit).tolist())


class Sides(GapMeasure):
    """One shape for cases below the query and another for those above. Equal values score 1."""

    name: ClassVar[str] = "sides"
    examples: ClassVar[Examples] = ({"below": 0.5, "above": "polynomial"},)

    below: Measure | UnitInterval = Field(1.0, description="A measure on the gap, or a fixed similarity.")
    above: Measure | UnitInterval = Field(1.0, description="A measure on the gap, or a fixed similarity.")

    @field_validator("below", "above", mode="wrap")
    @classmethod
    def _validate_side(cls, value: object, handler: ValidatorFunctionWrapHandler, info: ValidationInfo) -> object:
        try:
            constant = Number().to_number(value)
        except ValueError:
            side = Measure.model_validate(value, context=info.context)
            if not isinstance(side, GapMeasure) or side.scale:
                raise ValueError("a side is a measure on the gap, such as linear, without a `scale`") from None
            return side
        if not 0 <= constant <= 1:
            raise ValueError(f"got {quote(value)}; a similarity is from 0 to 1")
        return constant

    def form(self, type: AttributeType) -> Gap:
        below = self._create_side(self.below, type)
        above = self._create_side(self.above, type)
        gaps = [side for side in (below, above) if isinstance(side, Gap)]
        if len({gap.unit is None for gap in gaps}) > 1:
            raise ValueError("one side has a width, such as `max`, and the other follows the span; give both a width")
        unit = gaps[0].unit if gaps else 1.0

        def get_unit_ratio(side: Gap) -> float:
            return unit / side.unit if unit and side.unit else 1.0

        def evaluate_side(side: Gap | float, x: Floats) -> Floats | float:
            if not isinstance(side, Gap):
                return side
            return _get_shape(side)(x * get_unit_ratio(side) * np.where(x > 0, side.up, side.down))

        if all(side.shape is None if isinstance(side, Gap) else side == 1 for side in (below, above)):
            up = above.up * get_unit_ratio(above) if isinstance(above, Gap) else 0
            down = below.down * get_unit_ratio(below) if isinstance(below, Gap) else 0
            return Gap(unit, up, down)
        return Gap(
            unit,
            shape=lambda x: np.where(x < 0, evaluate_side(below, x), np.where(x > 0, evaluate_side(above, x), 1.0)),
            turns=[turn / get_unit_ratio(gap) for gap in gaps for turn in gap.turns],
        )

    def _create_side(self, side: Measure | float, type: AttributeType) -> Gap | float:
        if isinstance(side, GapMeasure):
            return side.model_copy(update={"scale": self.scale}).form(type)
        assert not isinstance(side, Measure)
        return side


def _get_shape(gap: Gap) -> Callable[[Floats], Floats]:
    return gap.shape or (lambda x: 1 - np.minimum(np.abs(x), 1))
