"""The `expect:` entries of a config."""

from typing import Any, Self

from pydantic import Field, model_validator

from cbrkit.core import Options


class Expectation(Options):
    """A query and its expected result.

    Example:
        >>> Expectation(query={"area": 45}, solution={"band": "low"}).title
        'area=45'
    """

    name: str | None = Field(None, description="How reports refer to it; by default, by its query.")
    query: dict[str, Any] = Field(min_length=1, description="Values by attribute.")
    profile: str | None = Field(None, description="One of the config's `profiles`.")
    where: dict[str, Any] | str | list[dict[str, Any] | str] | None = Field(
        None, description="Conditions on the cases, as in a query."
    )
    solution: dict[str, Any] | None = Field(
        None, min_length=1, description="By attribute: a value, or conditions as in `where`: {ge: 8000, le: 9500}."
    )
    abstains: bool = Field(False, description="The engine must give no solution.")
    nearest: str | None = Field(None, description="The id of the case that must come first.")
    order: tuple[str, ...] | None = Field(None, min_length=2, description="Ids; each must be nearer than the next.")

    @model_validator(mode="after")
    def _check_assertions(self) -> Self:
        if not (self.solution or self.abstains or self.nearest or self.order):
            raise ValueError("it expects nothing; give `solution`, `abstains`, `nearest` or `order`")
        if self.solution and self.abstains:
            raise ValueError("`solution` and `abstains` cannot both hold")
        return self

    @property
    def title(self) -> str:
        """The name in reports."""
        return self.name or " ".join(f"{name}={value}" for name, value in self.query.items())
