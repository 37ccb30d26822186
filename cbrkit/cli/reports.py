"""Prints evaluation and tuning results in each output format."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple
from typing import NamedTuple

from cbrkit.cli.arguments import Format
from cbrkit.cli.console import Row, print_csv, print_json, print_lines, print_table, print_to_stderr
from cbrkit.engine import Engine
from cbrkit.learning import ChoiceOfK, ClassFigures, Evaluation, NumberFigures, Relevance

MAX_LISTED_CLASSES = 30
MAX_CONFUSION_MATRIX_CLASSES = 12


class _MetricRow(NamedTuple):
    name: str
    score: float | None
    baseline: float | None = None


def print_evaluation(evaluation: Evaluation, format: Format) -> None:
    print_to_stderr(*evaluation.notices)
    if format is Format.json:
        print_json(evaluation.to_json())
        return
    if format is Format.table:
        print_lines(
            f"{evaluation.method} on {evaluation.cases:,} cases, of which {evaluation.answered:.1%} were answered",
            f"{evaluation.metric} {_round_cell(evaluation.score)}, baseline {_round_cell(evaluation.baseline)}",
            "",
        )
    rows = [(name, *row) for name, metrics in evaluation.attributes.items() for row in _list_metrics(metrics)]
    _print_rows(("attribute", "figure", "score", "baseline"), rows, format)
    if format is Format.csv:
        return
    for name, metrics in evaluation.attributes.items():
        if isinstance(metrics, ClassFigures):
            _print_class_metrics(name, metrics)
    _print_coverage(evaluation)
    if evaluation.misses:
        print_lines("", "The worst misses:")
        _print_rows(("id", "truth", "answer", "similarity"), [astuple(miss) for miss in evaluation.misses], format)


def print_comparison(evaluations: Mapping[str, Evaluation], format: Format) -> None:
    reference = evaluations["cbrkit"]
    print_to_stderr(*reference.notices)
    for name, evaluation in evaluations.items():
        print_to_stderr(*(f"{name}: {notice}" for notice in evaluation.notices if notice not in reference.notices))
    if format is Format.json:
        print_json({name: evaluation.to_json() for name, evaluation in evaluations.items()})
        return
    if format is Format.table:
        print_lines(f"{reference.method} on {reference.cases:,} cases", "")
    rows = [(name, evaluation.score, evaluation.answered) for name, evaluation in evaluations.items()]
    _print_rows(("method", reference.metric, "answered"), [*rows, ("baseline", reference.baseline, 1.0)], format)


def print_k_scores(choice: ChoiceOfK, format: Format) -> None:
    if format is Format.json:
        print_json(choice.to_json())
        return
    if format is Format.table:
        print_lines(f"k = {choice.k} is the best, by {choice.method}", "")
    _print_rows(("k", choice.metric), list(choice.scores.items()), format)


def print_information_gain(gain_by_attribute: Mapping[str, float], format: Format) -> None:
    if format is Format.json:
        print_json(gain_by_attribute)
    else:
        _print_rows(("attribute", "bits"), list(gain_by_attribute.items()), format)


def print_relevance(relevance: Relevance, format: Format) -> None:
    if format is Format.json:
        print_json(relevance.to_json())
    else:
        _print_rows(list(relevance.to_json()), [astuple(relevance)], format)


def print_tuning(engine: Engine, summary_lines: Sequence[str], format: Format) -> None:
    if format is Format.table:
        print_lines(*summary_lines, f"k = {engine.config.retrieve.k}, with {engine.config.reuse.label}", "")
    _print_rows(("attribute", "weight"), list(get_sorted_weights(engine).items()), format)


def get_sorted_weights(engine: Engine) -> dict[str, float]:
    """Return each attribute's weight, in descending order."""
    weights = engine.context.resolved_config.build_similarity().full_weights.tolist()
    names = [attribute.name for attribute in engine.schema.problem]
    return dict(sorted(zip(names, weights, strict=True), key=lambda item: -item[1]))


def _list_metrics(metrics: ClassFigures | NumberFigures) -> list[_MetricRow]:
    if isinstance(metrics, NumberFigures):
        return [
            _MetricRow("R²", metrics.r2, 0.0),
            _MetricRow("MAE", metrics.mae, metrics.baseline_mae),
            _MetricRow("RMSE", metrics.rmse, metrics.baseline_rmse),
            _MetricRow("MAPE", metrics.mape, metrics.baseline_mape),
            _MetricRow("bias", metrics.bias, 0.0),
        ]
    rows = [
        _MetricRow("accuracy", metrics.accuracy, metrics.baseline),
        _MetricRow("balanced accuracy", metrics.balanced_accuracy, metrics.get_baseline("balanced_accuracy")),
        _MetricRow("macro F1", metrics.macro_f1, metrics.get_baseline("f1")),
    ]
    for name, metric in (("AUC", "auc"), ("log loss", "log_loss")):
        if (score := getattr(metrics, metric)) is not None:
            rows.append(_MetricRow(name, score, metrics.get_baseline(metric)))
    if metrics.costs:
        rows.append(_MetricRow("expected cost", metrics.expected_cost, metrics.get_baseline("expected_cost")))
    if metrics.hit_at_k is not None:
        rows.append(_MetricRow("hit@k", metrics.hit_at_k))
    return rows


def _print_coverage(evaluation: Evaluation) -> None:
    if len(evaluation.coverage) < 2:
        return
    header = (
        ("answered", "accuracy", "min_probability")
        if isinstance(evaluation.figures, ClassFigures)
        else ("answered", "MAE")
    )
    print_lines("", "If only the most confident answers are given:")
    rows = [
        (f"{point.answered:.0%}", point.score, point.min_probability)[: len(header)] for point in evaluation.coverage
    ]
    _print_rows(header, rows, Format.table)


def _print_class_metrics(attribute_name: str, metrics: ClassFigures) -> None:
    rows = [(str(label), *astuple(scores)) for label, scores in metrics.classes.items()]
    print_lines("")
    _print_rows((attribute_name, "precision", "recall", "F1", "cases"), rows[:MAX_LISTED_CLASSES], Format.table)
    if len(rows) > MAX_LISTED_CLASSES:
        print_lines(f"... and {len(rows) - MAX_LISTED_CLASSES:,} rarer values")
    if len(rows) <= MAX_CONFUSION_MATRIX_CLASSES:
        print_lines("")
        _print_confusion_matrix(metrics)


def _print_confusion_matrix(metrics: ClassFigures) -> None:
    predicted_labels: list[object] = list(metrics.classes)
    if any(None in counts for counts in metrics.confusion.values()):  # abstentions
        predicted_labels.append(None)
    header = ["truth \\ answer", *("(none)" if label is None else str(label) for label in predicted_labels)]
    rows = [
        (str(true_label), *(counts.get(label, 0) for label in predicted_labels))
        for true_label, counts in metrics.confusion.items()
    ]
    print_table(header, rows)


def _print_rows(header: Sequence[str], rows: Sequence[Row], format: Format) -> None:
    if format is Format.csv:
        print_csv(header, rows)
    else:
        print_table(header, [[_round_cell(cell) for cell in row] for row in rows])


def _round_cell(cell: object) -> object:
    return float(f"{cell:.4g}") if isinstance(cell, float) and abs(cell) < 1000 else cell
