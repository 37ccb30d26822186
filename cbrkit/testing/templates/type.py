"""An attribute type for cbrkit."""

from typing import Any, ClassVar

from cbrkit import AttributeType
from cbrkit.core import Examples


class Starter(AttributeType):
    """A code of letters and digits, whatever its spacing and punctuation: `ab-12` is `AB12`."""

    name: ClassVar[str] = "starter"
    python_type: ClassVar[Any] = str
    examples: ClassVar[Examples] = ({"samples": ["ab-12", "AB 13", "x9", "007"]},)

    def parse(self, given: object) -> str:
        code = "".join(filter(str.isalnum, str(given))).upper()
        if not code:
            raise ValueError(f"{given!r} is not a code; it needs a letter or a digit")
        return code
