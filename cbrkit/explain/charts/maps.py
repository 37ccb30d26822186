"""Two-dimensional views of the cases: the decision regions over two attributes, and an embedding."""

import copy
from dataclasses import replace

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.lines import Line2D

from cbrkit.cases import Attribute, CaseBase, Category
from cbrkit.core import Floats, Ints, QueryError
from cbrkit.cycle import solve_batch
from cbrkit.explain.axis_attributes import list_axis_attributes
from cbrkit.explain.charts.canvas import ACCENT, GREY, PALETTE, Chart, create_chart
from cbrkit.explain.charts.values import (
    compute_axis_limits,
    escape_label,
    format_cell,
    select_frequent_codes,
    set_numeric_ticks,
)
from cbrkit.explain.protocols import EngineLike
from cbrkit.similarity import Metric
from cbrkit.similarity.comparers import Pairwise

MAX_POINTS = 1000
GRID_SIZE = 160
LANDMARK_COUNT = 48
MAX_CATEGORIES = 16


class _SolutionColours:
    """Colours by the first solution attribute: one per frequent category, or a colour map for a number."""

    def __init__(self, cases: CaseBase, cells: Floats) -> None:
        self.cases = cases
        self.attribute = next(iter(cases.schema.solution), None)
        if self.attribute is None:
            return
        values = cells[:, self.attribute.slot]
        if np.isnan(values).all():
            self.attribute = None
            return
        self.codes = select_frequent_codes(self.attribute, values, len(PALETTE)).tolist()
        self.has_other_values = not np.isin(values, self.codes).all()
        colour_map = colormaps["viridis"].with_extremes(bad=GREY)
        self.scale = ScalarMappable(Normalize(*compute_axis_limits(values)), colour_map)

    def compute_rgba(self, cells: Floats) -> Floats:
        if self.attribute is None:
            return to_rgba_array([ACCENT] * len(cells))
        values = cells[:, self.attribute.slot]
        if self.attribute.numeric:
            return self.scale.to_rgba(values)
        colours = np.tile(to_rgba_array(GREY), (len(values), 1))
        for code, colour in zip(self.codes, to_rgba_array(PALETTE), strict=False):
            colours[values == code] = colour
        return colours

    def add_legend(self, chart: Chart, axes: Axes) -> None:
        attribute = self.attribute
        if attribute is None:
            return
        title = escape_label(attribute.name)
        if attribute.numeric:
            set_numeric_ticks(chart.colorbar(self.scale, ax=axes, label=title).ax.yaxis, self.cases, attribute)
            return
        # The space stops matplotlib from hiding a label that starts with an underscore.
        labels = [f" {format_cell(self.cases, attribute, code, 18)}" for code in self.codes]
        colours = list(PALETTE[: len(labels)])
        if self.has_other_values:
            labels.append(" other")
            colours.append(GREY)
        handles = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in colours]
        chart.legend(handles, labels, title=title, loc="outside right upper")


class _AttributeAxis:
    """One attribute as an axis: the values of the query grid, the cases' coordinates, and the limits."""

    def __init__(self, attribute: Attribute, cells: Floats) -> None:
        self.attribute = attribute
        values = cells[:, attribute.slot]
        if np.isnan(values).all():
            raise QueryError(f"too few cases have {attribute.name} to draw it")
        if attribute.numeric:
            python_type = attribute.type.python_type
            low, high = compute_axis_limits(values)
            if python_type is not float and high - low < GRID_SIZE and np.nanmax(values % 1) == 0:
                grid_values = np.arange(low // 1, high + 1)
                half_step = 0.5
            else:
                grid_values = np.linspace(low, high, GRID_SIZE)
                half_step = (high - low) / (2 * GRID_SIZE - 2) or 0.5
            self.grid_values: Floats = grid_values.round() if python_type is int else grid_values
            self.coordinates = values
            self.limits = grid_values[0] - half_step, grid_values[-1] + half_step
        else:
            codes = select_frequent_codes(attribute, values, MAX_CATEGORIES)
            jitter = np.random.default_rng(attribute.slot).uniform(-0.3, 0.3, len(values))
            self.grid_values = codes
            self.coordinates = np.where(np.isin(values, codes), codes.searchsorted(values) + jitter, np.nan)
            self.limits = -0.5, len(codes) - 0.5

    def set_labels(self, axis: Axis, cases: CaseBase, *, is_horizontal: bool) -> None:
        axis.set_label_text(escape_label(self.attribute.name, 40))
        if self.attribute.numeric:
            set_numeric_ticks(axis, cases, self.attribute)
        else:
            labels = [format_cell(cases, self.attribute, code, 14) for code in self.grid_values.tolist()]
            axis.set_ticks(range(len(labels)), labels, rotation=45 if is_horizontal and len(labels) > 5 else 0)


def regions(
    engine: EngineLike, x: str | None = None, y: str | None = None, *, k: int | None = None, profile: str | None = None
) -> Chart:
    """Draw the proposals for queries that have only two attributes. No reviser runs.

    Args:
        engine: The engine to query.
        x: The attribute on the horizontal axis. By default, the most informative one.
        y: The attribute on the vertical axis, with the same default.
        k: The number of neighbours. With 1, the regions are the Voronoi cells.
        profile: One of the config's `profiles`.

    Returns:
        The regions, with a sample of the cases as points.

    Raises:
        QueryError: The config has no solution, or two different attributes cannot be plotted.
    """
    cycle, request = engine.context.prepare_request(k, {"profile": profile}, solving=True)
    cycle = copy.copy(cycle)
    cycle.phases = replace(cycle.phases, revisers=())
    cases = cycle.cases
    metric = cycle.search.metric
    cells = cases.table.cells[cases.sample(MAX_POINTS)]
    x_axis, y_axis = (_AttributeAxis(attribute, cells) for attribute in _select_axis_attributes(metric, cells, x, y))
    queries = cases.table.blank(len(x_axis.grid_values) * len(y_axis.grid_values))
    queries.cells[:, x_axis.attribute.slot] = np.tile(x_axis.grid_values, len(y_axis.grid_values))
    queries.cells[:, y_axis.attribute.slot] = y_axis.grid_values.repeat(len(x_axis.grid_values))
    weight_overrides = {
        axis.attribute.name: 1 for axis in (x_axis, y_axis) if not metric.similarity.full_weights[axis.attribute.slot]
    }
    batch = solve_batch(cycle, queries, request._replace(weights=weight_overrides or None))
    colours = _SolutionColours(cases, cells)
    pixels = colours.compute_rgba(batch.table.cells)
    pixels[:, 3] = batch.answered * (0.55 if cases.schema.solution[0].numeric else 0.25)
    image = pixels.reshape(len(y_axis.grid_values), -1, 4)
    with create_chart() as chart:
        axes = chart.subplots()
        extent = (*x_axis.limits, *y_axis.limits)
        axes.imshow(image, origin="lower", extent=extent, aspect="auto", interpolation="nearest")
        point_colours = colours.compute_rgba(cells)
        axes.scatter(x_axis.coordinates, y_axis.coordinates, 16, point_colours, edgecolors="white", linewidths=0.4)
        x_axis.set_labels(axes.xaxis, cases, is_horizontal=True)
        y_axis.set_labels(axes.yaxis, cases, is_horizontal=False)
        axes.set(xlim=x_axis.limits, ylim=y_axis.limits)
        axes.set_title(f"k = {request.k}", fontsize=10, loc="left")
        colours.add_legend(chart, axes)
    return chart


def _select_axis_attributes(metric: Metric, cells: Floats, *names: str | None) -> list[Attribute]:
    """Look up `names`, replacing each None with the attribute that is most informative about the solution."""
    schema = metric.cases.schema
    eligible = list_axis_attributes(schema)
    try:
        selected = [None if name is None else schema.find(name, eligible) for name in names]
    except ValueError as error:
        raise QueryError(f"regions: {error}") from None
    if selected[0] is not None and selected[0] is selected[1]:
        raise QueryError(f"regions: x and y are both {selected[0].name}; choose two attributes")
    target = schema.solution[0]

    def compute_priority(attribute: Attribute) -> tuple[bool, float]:
        ratio = _compute_explained_variance(cells[:, attribute.slot], cells[:, target.slot], target)
        return attribute.numeric, metric.similarity.full_weights[attribute.slot] * ratio

    candidates = [
        attribute
        for attribute in eligible
        if attribute not in selected and not np.isnan(cells[:, attribute.slot]).all()
    ]
    candidates.sort(key=compute_priority)
    if len(candidates) < selected.count(None):
        raise QueryError("the regions need cases with two attributes that are numbers, dates or categories")
    return [attribute or candidates.pop() for attribute in selected]


def _compute_explained_variance(values: Floats, solutions: Floats, target: Attribute) -> float:
    """Return the share of the variance of `values` that lies between groups of similar solutions."""
    is_complete = ~np.isnan(values + solutions)
    values = values[is_complete]
    solutions = solutions[is_complete]
    if not len(values) or not values.var():
        return 0.0
    if target.numeric:
        solutions = np.quantile(solutions, np.arange(8) / 8).searchsorted(solutions)
    groups = np.unique(solutions, return_inverse=True)[1]
    group_means = np.bincount(groups, values) / np.bincount(groups)
    return float(group_means[groups].var() / values.var())


def case_map(engine: EngineLike, *, profile: str | None = None) -> Chart:
    """Draw a sample of the cases on a plane, at distances that approximate the engine's own.

    Args:
        engine: The engine whose cases and similarity are drawn.
        profile: One of the config's `profiles`.

    Returns:
        A scatter plot, coloured by the first solution attribute.

    Raises:
        QueryError: Fewer than three cases have a compared value.

    Example:
        >>> case_map(engine).axes[0].get_title("left")
        '6 of 6 cases'
    """
    metric = engine.context.get_cycle(profile).search.metric
    cases = metric.cases
    columns = np.flatnonzero(metric.similarity.full_weights).tolist()
    has_slow_measure = any(
        not isinstance(cases.schema.problem[column].type, Category) and isinstance(metric.comparer(column), Pairwise)
        for column in columns
    )
    sample_divisor = 4 if has_slow_measure else 1
    rows = cases.sample(MAX_POINTS // sample_divisor)
    missing_counts = np.isnan(cases.table.cells[rows][:, columns]).sum(axis=1)
    has_value = missing_counts < len(columns)
    rows = rows[has_value]
    missing_counts = missing_counts[has_value]
    if len(rows) < 3:
        raise QueryError("a map needs at least three cases")
    permutation = np.random.default_rng(0).permutation(len(rows))
    landmarks = permutation[np.argsort(missing_counts[permutation], kind="stable")[: LANDMARK_COUNT // sample_divisor]]
    query_indices = np.arange(len(landmarks)).repeat(len(rows))
    distances = metric.distances(cases.table.take(rows[landmarks]), query_indices, np.tile(rows, len(landmarks)))
    x, y = _compute_landmark_mds(distances.reshape(len(landmarks), -1) ** 2, landmarks)
    cells = cases.table.cells[rows]
    colours = _SolutionColours(cases, cells)
    with create_chart() as chart:
        axes = chart.subplots()
        axes.scatter(x, y, 18, colours.compute_rgba(cells), alpha=0.85, edgecolors="white", linewidths=0.4)
        axes.set(xticks=[], yticks=[])
        axes.set_aspect("equal", "datalim")
        axes.spines[:].set_visible(False)
        axes.set_title(f"{len(rows):,} of {len(cases):,} cases", fontsize=10, loc="left")
        colours.add_legend(chart, axes)
    return chart


def _compute_landmark_mds(squared_distances: Floats, landmarks: Ints) -> Floats:
    """Landmark multidimensional scaling: return (2, cases) points for (landmarks, cases) squared distances."""
    landmark_distances = (squared_distances[:, landmarks] + squared_distances[:, landmarks].T) / 2
    centring = np.eye(len(landmarks)) - 1 / len(landmarks)
    eigenvalues, eigenvectors = np.linalg.eigh(-centring @ landmark_distances @ centring / 2)
    largest_two = slice(None, -3, -1)
    scale = np.where(eigenvalues[largest_two] > 1e-12, eigenvalues[largest_two], np.inf) ** -0.5
    projection = (eigenvectors[:, largest_two] * scale).T
    return np.asarray(projection @ (landmark_distances.mean(axis=1, keepdims=True) - squared_distances) / 2)
