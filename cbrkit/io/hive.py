"""Reads the partition columns that Hive, Spark and Arrow store in directory names such as `year=2024`."""

from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from cbrkit.cases.arrow import to_arrow_numbers
from cbrkit.core import fold
from cbrkit.io.arrays import to_arrow_strings
from cbrkit.io.sheet import Sheet

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def add_partition_columns(sheet: Sheet, path: Path) -> Sheet:
    """Add a column for each `key=value` directory directly above the file `path`, unless `sheet` has that column."""
    names = takewhile(lambda name: "=" in name[1:], reversed(path.absolute().parent.parts))
    existing_columns = set(map(fold, sheet.columns))
    columns = {}
    for name in reversed(list(names)):
        key, value = map(unquote, name.split("=", 1))
        if fold(key) not in existing_columns:
            text = "" if value == _NULL_PARTITION else value
            if sheet.from_records:
                columns[key] = [text or None] * sheet.rows
            else:
                columns[key] = to_arrow_strings([text]).take(to_arrow_numbers(np.zeros(sheet.rows, np.int64)))
    return replace(sheet, columns={**sheet.columns, **columns}) if columns else sheet
