"""Reads the attributes of myCBR's XML elements. A ValueError names the invalid attribute."""

import math
from collections.abc import Callable
from xml.etree.ElementTree import Element

from cbrkit.core import quote

type Warn = Callable[[str], None]
"""Reports a part of the project that is dropped or approximated."""
type ConfigSection = dict[str, object]
type MeasureConfig = str | ConfigSection
"""A measure as a config declares it: by name, or with options."""


def get_text(element: Element, key: str = "name") -> str:
    if not (value := element.get(key, "").strip()):
        raise ValueError(f"a <{element.tag}> has no {key}")
    return value


def get_number(element: Element, key: str) -> float:
    """Return a finite number, as an int if it is integral, which is more readable in the config."""
    try:
        value = float(element.get(key, ""))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"the {key} of a <{element.tag}> is {quote(element.get(key))}, which is not a number")
    return int(value) if value.is_integer() and abs(value) < 1e15 else value


def is_true(element: Element, key: str) -> bool:
    return element.get(key, "").lower() == "true"
