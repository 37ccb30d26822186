"""Engines as scikit-learn estimators. They take arrays, or data frames with any mix of columns."""

try:
    from cbrkit.sklearn.estimators import CBRClassifier, CBRRegressor
except ModuleNotFoundError as error:
    if error.name != "sklearn":
        raise
    raise ModuleNotFoundError("cbrkit.sklearn needs scikit-learn: pip install scikit-learn", name="sklearn") from None

__all__ = ["CBRClassifier", "CBRRegressor"]
