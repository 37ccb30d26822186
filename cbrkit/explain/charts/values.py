"""Selection and formatting of the case values that a chart shows."""

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, MaxNLocator

from cbrkit.cases import Attribute, CaseBase, Ordinal
from cbrkit.core import Floats
from cbrkit.explain.text import escape_line, format_value, truncate_text

MAX_LABEL_LENGTH = 24


def escape_label(text: object, max_length: int = MAX_LABEL_LENGTH) -> str:
    """Truncate and escape user text, so that matplotlib does not parse it as mathtext."""
    return truncate_text(escape_line(text), max_length).replace("$", r"\$")


def format_cell(cases: CaseBase, attribute: Attribute, cell: float, max_length: int = MAX_LABEL_LENGTH) -> str:
    """Format an encoded value as a label."""
    return escape_label(format_value(attribute, cases.table.decode(attribute, cell)), max_length)


def select_frequent_codes(attribute: Attribute, cells: Floats, max_count: int) -> Floats:
    """Return the most frequent codes, in the order of their first use or declaration."""
    if isinstance(attribute.type, Ordinal) and len(attribute.type.values) <= max_count:
        return np.arange(float(len(attribute.type.values)))
    codes, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    return np.sort(codes[np.argsort(-counts, kind="stable")[:max_count]])


def compute_axis_limits(cells: Floats) -> tuple[float, float]:
    """Return the range of `cells` without the outliers that would compress the other values."""
    minimum, low, high, maximum = np.nanpercentile(cells, [0, 2, 98, 100]).tolist()
    margin = (high - low) / 2 or maximum - minimum
    return max(minimum, low - margin), min(maximum, high + margin)


def set_numeric_ticks(axis: Axis, cases: CaseBase, attribute: Attribute, tick_count: int = 6) -> None:
    """Label a numeric axis with the attribute's decoded values, such as dates."""
    python_type = attribute.type.python_type
    if python_type not in (int, float):
        tick_count //= 2  # the labels are longer
    axis.set_major_locator(MaxNLocator(tick_count, integer=python_type is int))
    axis.set_major_formatter(FuncFormatter(lambda cell, _: format_cell(cases, attribute, cell, 16)))
