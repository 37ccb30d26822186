"""An importer for cbrkit. Its name is the extension of the files that `cbrkit import` gives it."""

import csv
from pathlib import Path
from typing import ClassVar

from cbrkit.core import Examples
from cbrkit.io import Imported, Importer, Reading


class Starter(Importer):
    """A CSV file whose second line has the columns' types, and whose last column is the solution."""

    name: ClassVar[str] = "starter"
    examples: ClassVar[Examples] = ({"sample": "size,colour\nnumber,category\n1,red\n2,blue\n"},)

    def convert(self, path: Path, reading: Reading) -> Imported:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file))
        if not rows:
            raise ValueError("it needs a line of names, then a line of types")
        *problem, solution = rows[0].items()
        return Imported({"problem": dict(problem), "solution": dict([solution]), "cases": rows[1:]})
