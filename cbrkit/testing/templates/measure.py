"""A similarity measure for cbrkit."""

from typing import ClassVar

from pydantic import Field

from cbrkit import Measure
from cbrkit.core import Examples


class Starter(Measure):
    """The length of the common prefix of two values, as suits postcodes and part numbers."""

    name: ClassVar[str] = "starter"
    examples: ClassVar[Examples] = ({"length": 3, "type": "category", "samples": ["AB12", "AB13", "AC12", "X"]},)

    length: int = Field(4, ge=1, description="How many characters count.")

    def similarity(self, query: object, case: object) -> float:
        query_prefix, case_prefix = (str(value).casefold()[: self.length] for value in (query, case))
        max_length = max(len(query_prefix), len(case_prefix))
        return sum(query_prefix[:end] == case_prefix[:end] for end in range(1, max_length + 1)) / max_length
