"""An attribute of a case."""

from dataclasses import dataclass, field
from typing import Literal

from cbrkit.cases.types.base import AttributeType, Quantity, Value
from cbrkit.core import Error, blame

type Role = Literal["problem", "solution", "info"]


@dataclass(frozen=True, eq=False)
class Attribute:
    """One typed value of a case. The fields of a nested object are attributes named `object.field`.

    Example:
        >>> attribute = engine.schema.find("area")
        >>> attribute.role, attribute.read("72")
        ('problem', 72.0)
    """

    path: tuple[str, ...]
    """The names of the enclosing objects, followed by its own."""
    type: AttributeType
    role: Role
    slot: int
    """Its column index in a table's cells."""
    name: str = field(init=False)
    """The components of `path`, joined by dots."""
    numeric: bool = field(init=False)
    """Whether its cells are numbers instead of codes."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", ".".join(self.path))
        object.__setattr__(self, "numeric", isinstance(self.type, Quantity))

    def read(self, given: object) -> Value:
        """Parse an input with the attribute's type.

        Args:
            given: Text or a Python object.

        Returns:
            The value, or None if `given` is missing.

        Raises:
            ValueError: `given` is invalid. The message states what is allowed.
            PluginError: The type raised another exception.
        """
        try:
            return self.type.read(given)
        except ValueError:
            raise
        except Exception as error:
            raise self.blame(error) from error

    def blame(self, error: Exception) -> Error:
        """Return `error`, which the attribute's type raised, wrapped with the names of the attribute and the type."""
        return blame(f"{self.name}: {self.type.label}", error)
