"""Charts of prediction quality. A large case base is evaluated on a sample."""

import numpy as np
from matplotlib.ticker import MaxNLocator

from cbrkit.core import QueryError
from cbrkit.explain.charts.canvas import ACCENT, GREY, Chart, create_chart
from cbrkit.explain.charts.values import compute_axis_limits, escape_label, set_numeric_ticks
from cbrkit.explain.protocols import EngineLike
from cbrkit.explain.text import format_json_value

SAMPLE_SIZE = 5000
MAX_POINTS = 1000
MAX_CLASSES = 15
MIN_SCORE_RANGE = 0.05  # on the axis, so that noise does not look like a peak


def score_by_k(engine: EngineLike) -> Chart:
    """Draw the score of each k, as `Engine.choose_k` computes it.

    Args:
        engine: The engine to evaluate.

    Returns:
        A line chart that marks the best k and the configured k.

    Raises:
        QueryError: The config has no solution.
        DataError: No case has a solution.

    Example:
        >>> score_by_k(engine).axes[0].get_ylabel()
        'accuracy'
    """
    choice = engine.choose_k()
    best_score = choice.scores[choice.k]
    configured_k = engine.context.get_cycle().phases.retriever.k
    with create_chart() as chart:
        axes = chart.subplots()
        axes.plot(list(choice.scores), list(choice.scores.values()), color=ACCENT, marker=".")
        best_label = f"best: {best_score:.3f} at k = {choice.k}"
        axes.plot(choice.k, best_score, "o", color=ACCENT, markersize=10, fillstyle="none", label=best_label)
        axes.axvline(configured_k, color=GREY, linestyle=":", label=f"now: k = {configured_k}")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set(xlabel="k", ylabel=choice.metric)
        low, high = axes.get_ylim()
        axes.set_ylim(min(low, high - MIN_SCORE_RANGE), high)
        axes.grid(axis="y", color="#edf0f5")
        chart.legend(loc="outside upper left", ncols=2)
    return chart


def confusion(engine: EngineLike) -> Chart:
    """Draw the predictions of the first solution attribute against the true values.

    Args:
        engine: The engine to evaluate.

    Returns:
        A confusion matrix, or a scatter plot if the attribute is numeric.

    Raises:
        QueryError: The config has no solution.
        DataError: No case has a solution.

    Example:
        >>> confusion(engine).savefig("confusion.svg")
    """
    if not engine.schema.solution:
        raise QueryError("the config has no `solution`, so there are no answers to draw")
    return _draw_prediction_scatter(engine) if engine.schema.solution[0].numeric else _draw_confusion_matrix(engine)


def _draw_confusion_matrix(engine: EngineLike) -> Chart:
    evaluation = engine.evaluate(sample=SAMPLE_SIZE)
    counts: dict[object, dict[object, int]] = evaluation.figures.confusion  # type: ignore[attr-defined]
    classes = list(counts)[:MAX_CLASSES]
    class_indices = {value: index for index, value in enumerate(classes)}
    other_index = len(classes)
    abstention_index = other_index + 1
    matrix = np.zeros((other_index + 1, abstention_index + 1), int)
    for true_value, counts_by_prediction in counts.items():
        for prediction, count in counts_by_prediction.items():
            column = abstention_index if prediction is None else class_indices.get(prediction, other_index)
            matrix[class_indices.get(true_value, other_index), column] += count
    labels = np.array([*(escape_label(format_json_value(value), 16) for value in classes), "(other)", "(no answer)"])
    row_mask = matrix.any(axis=1)
    column_mask = matrix.any(axis=0) | (np.arange(len(labels)) < len(classes))
    matrix = matrix[row_mask][:, column_mask]
    shares = matrix / matrix.sum(axis=1, keepdims=True)
    is_small = len(matrix) < 9
    font_size = 10 if is_small else 8
    with create_chart(height=4.2 if is_small else 5.6) as chart:
        axes = chart.subplots()
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1.1, aspect="auto")
        for (row, column), count in np.ndenumerate(matrix):
            colour = "white" if shares[row, column] > 0.6 else None
            axes.text(column, row, f"{count or ''}", ha="center", va="center", color=colour, fontsize=font_size)
        axes.set_xticks(range(matrix.shape[1]), labels[column_mask], rotation=30, ha="right")
        axes.set_yticks(range(len(matrix)), labels[:-1][row_mask])
        axes.set(xlabel="answer", ylabel="truth")
        accuracy = evaluation.figures.accuracy  # type: ignore[attr-defined]
        title = f"accuracy {accuracy:.1%} on {evaluation.cases:,} cases, {evaluation.method}"
        axes.set_title(escape_label(title, 80), fontsize=10, loc="left")
    return chart


def _draw_prediction_scatter(engine: EngineLike) -> Chart:
    evaluation = engine.evaluate(sample=MAX_POINTS)
    cases = engine.cases
    target = cases.schema.solution[0]
    assert evaluation.scored_cells is not None
    y_true, y_pred = evaluation.scored_cells
    low, high = compute_axis_limits(y_true)
    margin = (high - low) / 25 or 1
    limits = low - margin, high + margin
    with create_chart() as chart:
        axes = chart.subplots()
        axes.plot(limits, limits, color=GREY, linestyle=":")
        axes.scatter(y_true, y_pred, 14, ACCENT, alpha=0.45, linewidths=0)
        axes.set(xlim=limits, ylim=limits, xlabel=f"true {escape_label(target.name)}", ylabel="answer")
        set_numeric_ticks(axes.xaxis, cases, target)
        set_numeric_ticks(axes.yaxis, cases, target)
        axes.set_title(escape_label(f"{evaluation.cases:,} cases, {evaluation.method}", 80), fontsize=10, loc="left")
    return chart
