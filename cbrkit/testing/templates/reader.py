"""A file reader for cbrkit. Its name is the extension of the files that it reads."""

from pathlib import Path
from typing import ClassVar

from cbrkit import Reader
from cbrkit.core import Examples
from cbrkit.io import Reading, Sheet


class Starter(Reader):
    """A case on each line, as NAME=VALUE pairs with semicolons between them."""

    name: ClassVar[str] = "starter"
    examples: ClassVar[Examples] = ({"sample": "size=1; colour=red\nsize=2; colour=blue\n"},)

    def read(self, path: Path, reading: Reading) -> Sheet:
        records = []
        for line_number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), 1):
            pairs = [pair.partition("=") for pair in line.split(";") if pair.strip()]
            if not all(equals for _, equals, _ in pairs):
                raise ValueError(f"line {line_number} is not NAME=VALUE; NAME=VALUE; ...")
            if pairs:
                records.append({name.strip(): value for name, _, value in pairs})
        return Sheet.of_records(str(path), records)
