import numpy as np
import pytest
from sklearn import metrics

from cbrkit.learning import ClassFigures
from tests.learning.samples import load_line_engine


def test_classification_metrics_match_scikit_learn():
    y_true = np.random.default_rng(0).choice(list("abc"), 200)
    y_pred = np.random.default_rng(1).choice(list("bcd"), 200)
    actual = ClassFigures.of_values(y_true.tolist(), y_pred.tolist())
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(y_true, y_pred, average=None, zero_division=0)
    assert [actual.classes[label].precision for label in "abcd"] == pytest.approx(precision)
    assert [actual.classes[label].recall for label in "abcd"] == pytest.approx(recall)
    assert [actual.classes[label].f1 for label in "abcd"] == pytest.approx(f1)
    assert actual.accuracy == pytest.approx(np.mean(y_true == y_pred))
    assert actual.macro_f1 == pytest.approx(f1.mean())
    matrix = [[actual.confusion.get(label, {}).get(prediction, 0) for prediction in "abcd"] for label in "abcd"]
    assert matrix == metrics.confusion_matrix(y_true, y_pred).tolist()


def test_retrieval_metrics_from_judgements():
    judgements = [{"query": {"x": 0}, "relevant": {"2": 3, "5": 1}}, {"query": {"x": 4}, "relevant": [5]}]
    relevance = load_line_engine("aaaaa").evaluate_retrieval(judgements, k=2)
    first_ndcg = metrics.ndcg_score([[0, 3, 0, 0, 1]], [[5, 4, 3, 2, 1]], k=2)
    assert relevance.precision == 0.5
    assert relevance.recall == 0.75
    assert relevance.reciprocal_rank == 0.75
    assert relevance.ndcg == pytest.approx((first_ndcg + 1) / 2)
