"""Charts of the similarity: the weights, the measures, and their parts in one query's matches."""

import math

import numpy as np
from matplotlib.axes import Axes

from cbrkit.cases import Attribute, Column
from cbrkit.core import Floats, QueryError
from cbrkit.explain.charts.canvas import ACCENT, GREY, PALETTE, Chart, create_chart
from cbrkit.explain.charts.values import (
    compute_axis_limits,
    escape_label,
    format_cell,
    select_frequent_codes,
    set_numeric_ticks,
)
from cbrkit.explain.protocols import AnswerLike, EngineLike
from cbrkit.retrieve import Matches
from cbrkit.similarity import Metric

MAX_MATCHES = 15
MAX_BARS = 40
MAX_CURVES = 24
MAX_CATEGORIES = 7
SAMPLE_SIZE = 5000


def parts(source: AnswerLike | Matches) -> Chart:
    """Draw each attribute's part in the distance of each match.

    Args:
        source: An answer, or the result of a retrieval.

    Returns:
        A stacked bar for each of the nearest 15 matches.

    Raises:
        QueryError: There are no matches.

    Example:
        >>> parts(engine.solve({"area": 60})).savefig("parts.png")
    """
    matches = (source if isinstance(source, Matches) else source.matches)[:MAX_MATCHES]
    if not matches:
        raise QueryError("there are no matches to draw")
    names = list(matches[0].parts)
    values = np.array([list(match.parts.values()) for match in matches])
    order = np.argsort(-values.sum(axis=0), kind="stable")
    series = [
        (escape_label(names[index]), values[:, index], colour) for index, colour in zip(order, PALETTE, strict=False)
    ]
    if len(other_columns := order[len(PALETTE) :]):
        series.append((f"{len(other_columns)} others", values[:, other_columns].sum(axis=1), GREY))
    with create_chart(height=1.2 + 0.3 * max(len(matches), len(series))) as chart:
        axes = chart.subplots()
        positions = np.arange(len(matches))
        offsets = np.zeros(len(matches))
        handles = []
        for _, widths, colour in series:
            handles.append(axes.barh(positions, widths, 0.65, offsets, color=colour)[0])
            offsets = offsets + widths
        axes.set_yticks(positions, [escape_label(match.case.id) for match in matches])
        axes.set(xlabel="distance (1 − similarity)", ylabel="case", xlim=(0, offsets.max() * 1.04 or 1))
        axes.invert_yaxis()
        chart.legend(handles, [f" {name}" for name, *_ in series], loc="outside right upper")
    return chart


def weights(engine: EngineLike, *, profile: str | None = None) -> Chart:
    """Draw each attribute's share of the total weight.

    Args:
        engine: The engine, with configured or tuned weights.
        profile: One of the config's `profiles`.

    Returns:
        A bar for each of the 40 largest weights.

    Example:
        >>> weights(engine).savefig("weights.svg")
    """
    similarity = engine.context.get_cycle(profile).search.metric.similarity
    shares = similarity.full_weights / (similarity.full_weights.sum() or 1)
    order = np.argsort(-shares, kind="stable")[:MAX_BARS].tolist()
    with create_chart(height=max(0.9 + 0.27 * len(order), 2.4)) as chart:
        axes = chart.subplots()
        bars = axes.barh(range(len(order)), 100 * shares[order], 0.65, color=ACCENT)
        axes.bar_label(bars, [f"{shares[index]:.1%}" for index in order], padding=4)
        axes.set_yticks(range(len(order)), [escape_label(similarity.schema.problem[index].name) for index in order])
        axes.set_xlabel("% of the weight" + (f" (the {MAX_BARS} largest)" if len(shares) > MAX_BARS else ""))
        axes.margins(x=0.15, y=0.02)
        axes.invert_yaxis()
    return chart


def curves(engine: EngineLike, *, profile: str | None = None) -> Chart:
    """Draw each measure: a curve around the median for a number, and a table of frequent values otherwise.

    Args:
        engine: The engine whose measures are drawn.
        profile: One of the config's `profiles`.

    Returns:
        A subplot for each of the 24 attributes with the largest weights.

    Raises:
        QueryError: No case has a value.

    Example:
        >>> curves(engine).axes[0].get_title("left")
        'area (linear)'
    """
    metric = engine.context.get_cycle(profile).search.metric
    cells = metric.cases.table.cells[metric.cases.sample(SAMPLE_SIZE)]
    indices_by_weight = np.argsort(-metric.similarity.full_weights, kind="stable").tolist()
    indices = sorted([index for index in indices_by_weight if not np.isnan(cells[:, index]).all()][:MAX_CURVES])
    if not indices:
        raise QueryError("no case has a value to draw")
    column_count = min(len(indices), 3)
    row_count = math.ceil(len(indices) / column_count)
    with create_chart(3.6 * column_count, 2.9 * row_count) as chart:
        chart.set_layout_engine("constrained", hspace=0.1)
        for position, index in enumerate(indices, 1):
            axes = chart.add_subplot(row_count, column_count, position)
            criterion = metric.similarity.criteria[index]
            attribute = criterion.attribute
            draw_measure = _draw_curve if attribute.numeric else _draw_table
            draw_measure(axes, metric, attribute, cells[:, index])
            measure_name = getattr(criterion.measure, "name", "a function")
            axes.set_title(f"{escape_label(attribute.name)} ({escape_label(measure_name)})", fontsize=10, loc="left")
    return chart


def _compute_similarities(metric: Metric, attribute: Attribute, query_cells: Floats, case_cells: Floats) -> Floats:
    table = metric.cases.table
    return 1 - metric.similarity.criteria[attribute.slot].run(
        metric.comparer(attribute.slot).distances,
        Column(table, attribute, query_cells),
        Column(table, attribute, case_cells),
        metric.cases.spans[:, attribute.slot],
    )


def _draw_curve(axes: Axes, metric: Metric, attribute: Attribute, cells: Floats) -> None:
    median = float(np.nanpercentile(cells, 50, method="lower"))
    values = np.unique(np.append(np.linspace(*compute_axis_limits(cells), 200), median))
    if attribute.type.python_type is int:
        values = np.unique(values.round())
    axes.plot(values, _compute_similarities(metric, attribute, np.full(len(values), median), values), color=ACCENT)
    axes.axvline(median, color=GREY, linestyle=":")
    query_label = format_cell(metric.cases, attribute, median)
    axes.set(ylim=(-0.03, 1.05), xlabel=f"case, for the query {query_label}", ylabel="similarity")
    set_numeric_ticks(axes.xaxis, metric.cases, attribute, 4)


def _draw_table(axes: Axes, metric: Metric, attribute: Attribute, cells: Floats) -> None:
    codes = select_frequent_codes(attribute, cells, MAX_CATEGORIES)
    size = len(codes)
    labels = [format_cell(metric.cases, attribute, code, 12) for code in codes.tolist()]
    table = _compute_similarities(metric, attribute, codes.repeat(size), np.tile(codes, size)).reshape(size, size)
    axes.imshow(table, cmap="Blues", vmin=0, vmax=1.25, aspect="auto")
    for (row, column), value in np.ndenumerate(table):
        colour = "white" if value > 0.7 else None
        axes.text(column, row, f"{round(value, 2):g}", ha="center", va="center", fontsize=8, color=colour)
    axes.set_xticks(range(size), labels, rotation=30, ha="right", fontsize=8)
    axes.set_yticks(range(size), labels, fontsize=8)
    axes.set(xlabel="case", ylabel="query")
