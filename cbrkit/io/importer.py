"""The interface of an importer, which converts another tool's case base to a config."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from cbrkit.core import Plugin, fold
from cbrkit.io.reader import Reading

type Declaration = Any
"""An attribute as a config declares it: the name of a type, or a mapping of options."""


@dataclass
class Imported:
    """The result of an import.

    Example:
        >>> imported = Imported({"problem": {"area": "number"}, "cases": [{"area": 40}]})
        >>> len(cbrkit.load(imported.config).cases)
        1
    """

    config: dict[str, Any]
    """A config that `load` accepts, with `cases` as a list of mappings."""
    notes: list[str] = field(default_factory=list)
    """One message for each thing that was omitted or changed."""


class Importer(Plugin):
    """Converts another tool's format, with the types and similarities that it declares.

    Its name is the file extension.

    Example:
        >>> class LabelImporter(Importer):
        ...     def convert(self, path, reading):
        ...         cases = [{"label": line} for line in path.read_text().splitlines()]
        ...         return Imported({"problem": {"label": "category"}, "cases": cases})
    """

    kind: ClassVar[str] = "importer"
    built_ins: ClassVar[Mapping[str, str]] = {
        "arff": "cbrkit.io.formats.arff:ArffImporter",
        **dict.fromkeys(("names", "data"), "cbrkit.io.formats.c45:C45Importer"),
    }
    packaged: ClassVar[Mapping[str, str]] = {"prj": "mycbr"}

    def convert(self, path: Path, reading: Reading) -> Imported:
        """Convert a file to a config.

        Args:
            path: The file to import.
            reading: The read options, such as the encoding.

        Returns:
            The config, in which every attribute that the format does not mark as the solution is in the problem.

        Raises:
            DataError: The file is malformed.
        """
        raise NotImplementedError("an importer defines `convert`")


def enumerate_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line with its number, counting from 1."""
    return enumerate(re.split(r"\r\n?|\n", text), 1)


def category_of(labels: Sequence[str]) -> Declaration:
    """Declare a category attribute.

    Args:
        labels: The allowed values. Blank and repeated ones are ignored.

    Returns:
        The declaration, which is case-sensitive if two labels differ only in letter case.

    Example:
        >>> category_of(["diesel", "gas"])
        {'type': 'category', 'values': ['diesel', 'gas']}
    """
    values = list(dict.fromkeys(label.strip() for label in labels if label.strip()))
    if not values:
        return "category"
    if len(set(map(fold, values))) < len(values):
        return {"type": "category", "values": values, "case_sensitive": True}
    return {"type": "category", "values": values}
