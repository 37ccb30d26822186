"""Converts scikit-learn's `X` to named columns, and infers their attribute types."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from cbrkit.config.inference.table_config import infer
from cbrkit.core import Objects, fold, objects

MAX_CATEGORY_LABELS = 10  # text with so few values is a category, even if it reads as numbers or as yes and no

type ArrayLike = Any
"""An array, a list of rows, or a pandas, polars or Arrow table."""
type Columns = dict[str, Objects]


def read_features(estimator: BaseEstimator, X: ArrayLike, *, reset: bool) -> Columns:
    """Validate `X` as scikit-learn does, and return its columns by attribute name."""
    if hasattr(X, "columns"):
        validate_data(estimator, X, reset=reset, skip_check_array=True)
        columns = [_convert_frame_column(column) for column in _list_frame_columns(X)]
        if not columns or not len(columns[0]):
            raise ValueError(f"X has the shape {X.shape}; it needs at least one row and one column")
    elif _has_text(X):
        matrix = validate_data(estimator, X, reset=reset, dtype=object, ensure_all_finite=False)
        columns = [_convert_objects(column) for column in matrix.T]
    else:
        matrix = validate_data(estimator, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan")
        columns = list(matrix.T.copy())
    names = getattr(estimator, "feature_names_in_", [f"x{index}" for index in range(len(columns))])
    return dict(zip(make_names_unique(names), columns, strict=True))


def make_names_unique(names: Iterable[str]) -> list[str]:
    """Append underscores to each name that equals an earlier one, since attribute names ignore letter case."""
    names_by_key: dict[str, str] = {}
    for name in names:
        while fold(name) in names_by_key:
            name += "_"
        names_by_key[fold(name)] = name
    return list(names_by_key.values())


def find_ordinal_types(X: ArrayLike, names: Sequence[str]) -> dict[str, object]:
    """Return the declaration of each column of `X` whose categories are ordered."""
    if not hasattr(X, "columns"):
        return {}
    orders = zip(names, map(_get_category_order, _list_frame_columns(X)), strict=True)
    return {name: {"type": "ordinal", "values": order} for name, order in orders if len(order) > 1}


def infer_problem(columns: Mapping[str, Objects | list[object]], declared: Mapping[str, object]) -> dict[str, object]:
    """Return the config's `problem`. Numbers and labels keep their type; `infer` types the rest and omits ids."""
    numeric_columns = {
        name: column
        for name, column in columns.items()
        if isinstance(column, np.ndarray) and column.dtype.kind in "iuf"
    }
    # An empty column may get any type from a later batch.
    number_names = [name for name, column in numeric_columns.items() if not np.isnan(column).all()]
    if len(numeric_columns) == len(columns):
        return dict.fromkeys(number_names or numeric_columns, "number")
    category_names = [
        name
        for name, column in columns.items()
        if name in declared or (isinstance(column, list) and (_are_numbers(column) or _has_few_labels(column)))
    ]
    types = dict.fromkeys(number_names, "number") | dict.fromkeys(category_names, "category")
    return dict(infer(columns, types=types)["problem"]) | dict(declared)


def _list_frame_columns(frame: ArrayLike) -> list[Any]:
    if hasattr(frame, "iloc"):
        return [frame.iloc[:, index] for index in range(frame.shape[1])]
    return list(frame.columns) if hasattr(frame, "column_names") else [frame[name] for name in frame.columns]


def _get_category_order(column: Any) -> list[object]:
    """Return the categories of an ordered pandas Categorical, polars Enum or Arrow dictionary; else an empty list."""
    if hasattr(column, "chunks"):
        return column.combine_chunks().dictionary.to_pylist() if getattr(column.type, "ordered", False) else []
    is_ordered = getattr(column.dtype, "ordered", False) or str(column.dtype).startswith("Enum")
    return column.dtype.categories.to_list() if is_ordered else []


def _convert_frame_column(column: Any) -> Objects:
    """Categories stay objects, even if they are numbers."""
    is_arrow = hasattr(column, "chunks")
    type_name = str(column.type if is_arrow else column.dtype).lower()
    is_category = type_name.startswith(("categor", "enum", "dictionary"))
    array = np.array(column)
    if is_category or array.dtype.kind not in "biufM":
        array = objects(column.to_pylist() if is_arrow else column.to_list())
    return array if is_category or array.dtype != object else _convert_objects(array)


def _convert_objects(column: Objects) -> Objects:
    """Return a copy of `column`, as floats if all its values are numbers."""
    return column.astype(float) if _are_numbers(column) else column.copy()


def _has_text(X: ArrayLike) -> bool:
    if not isinstance(X, np.ndarray | list):
        return False
    array = np.asarray(X)
    return array.dtype.kind == "U" or (array.dtype == object and any(isinstance(value, str) for value in array.flat))


def _has_few_labels(values: list[object]) -> bool:
    labels = [value for value in values if isinstance(value, str)]
    return 0 < len(set(labels)) <= min(MAX_CATEGORY_LABELS, len(labels) // 2)


def _are_numbers(values: Iterable[object]) -> bool:
    return all(value is None or (isinstance(value, Real) and not isinstance(value, bool)) for value in values)
