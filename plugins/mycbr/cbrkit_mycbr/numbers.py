"""Converts myCBR's numeric functions to measures. Both define the gap as case - query."""

from xml.etree.ElementTree import Element

from cbrkit_mycbr.elements import ConfigSection, MeasureConfig, Warn, get_number

EPSILON = 1e-9
"""The relative offset that turns a discontinuity of myCBR's function into a steep line."""
DEFAULT_MAX_QUOTIENT = 10


def convert_standard_function(function: Element, span: float, warn: Warn) -> MeasureConfig:
    """Convert a function that has one shape for each side of the query."""
    is_quotient = function.get("mode") == "QUOTIENT"
    left_shape = function.get("ltype")
    left_parameter = abs(get_number(function, "lparam"))
    right_shape = function.get("rtype")
    right_parameter = abs(get_number(function, "rparam"))
    if is_quotient and not {left_shape, right_shape} <= {"CONSTANT", "STEP_AT"}:
        warn("a polynomial or smooth step on quotients is not supported; `ratio` is used instead")
        return "ratio"
    if is_quotient and left_shape == "STEP_AT":
        left_parameter = 1 / max(left_parameter, EPSILON)
    neutral_gap = 1.0 if is_quotient else 0.0
    below = _convert_side(left_shape, left_parameter, span, neutral_gap)
    above = _convert_side(right_shape, right_parameter, span, neutral_gap)
    scale_option: ConfigSection = {"scale": "log"} if is_quotient else {}
    if below == above and isinstance(below, dict):
        return below | scale_option
    return "equality" if below == above == 0 else {"use": "sides", "below": below, "above": above, **scale_option}


def _convert_side(shape: str | None, parameter: float, span: float, neutral_gap: float) -> ConfigSection | float:
    match shape:
        case "CONSTANT":
            return parameter
        case "STEP_AT":
            return {"use": "step", "max": parameter} if parameter > neutral_gap else 0
        case "POLYNOMIAL_WITH" if parameter == 1:
            return {"use": "linear", "max": span}
        case "POLYNOMIAL_WITH":
            return {"use": "polynomial", "max": span, "power": parameter} if parameter else 1
        case "SMOOTH_STEP_AT":
            midpoint = parameter or span * EPSILON
            return {"use": "sigmoid", "half": midpoint, "steepness": 100 * midpoint / span}
    raise ValueError(f"unknown shape {shape!r} of a function on numbers")


def convert_advanced_function(function: Element, span: float, warn: Warn) -> MeasureConfig:
    """Convert a piecewise linear function."""
    points = {get_number(point, "x"): get_number(point, "y") for point in function.findall("point")}
    if function.get("mode") == "QUOTIENT":
        has_max = bool(function.get("maxForQuotient"))
        max_quotient = get_number(function, "maxForQuotient") if has_max else DEFAULT_MAX_QUOTIENT
        last_similarity = points.get(max_quotient)
        points = {0: 0, 1: 1} | {x: y for x, y in points.items() if 0 <= x < max_quotient}
        if last_similarity:
            points[max_quotient * (1 - EPSILON)] = last_similarity
        points[max_quotient] = 0
        return {"use": "curve", "scale": "log", "points": dict(sorted(points.items()))}
    points.setdefault(0, 1)
    missing_ends = [end for end in (-span, span) if not any(x * end >= span * span for x in points)]
    if missing_ends:
        warn(f"its curve lacks end points, so myCBR's default is used: 0 at {' and '.join(map(str, missing_ends))}")
    return {"use": "curve", "points": dict(sorted((dict.fromkeys(missing_ends, 0) | points).items()))}
