"""The base class of reusers, adapters and revisers."""

from collections.abc import Sequence
from typing import Any

from cbrkit.cases import CaseBase, Schema
from cbrkit.cases.expressions.parser import Expression
from cbrkit.core import Plugin
from cbrkit.reuse.solutions import AttributeValues


class SolutionPlugin(Plugin):
    """A plugin that produces or changes solutions."""

    def check(self, schema: Schema) -> None:
        """Validate the options against the schema, when the config is loaded.

        Args:
            schema: The attributes of the case base.

        Raises:
            ValueError: If the options are incompatible with `schema`.
        """

    def check_case(self, values: AttributeValues) -> None:
        """Validate a case before it is stored.

        Args:
            values: The case's values by attribute name. Some attributes may be absent.

        Raises:
            ValueError: If the case must not be stored.
        """

    def list_expressions(self, schema: Schema) -> Sequence[Expression]:
        """Return the expressions in the options, whose labels `load` checks for misspellings.

        Args:
            schema: The attributes of the case base.
        """
        return ()

    def bind(self, cases: CaseBase) -> Any:
        """Prepare the plugin for a case base.

        Args:
            cases: The current revision of the cases.

        Returns:
            The object whose methods the cycle calls; by default, the plugin itself. It holds any fitted state, and
            may omit the optional methods.
        """
        return self

    @property
    def needs_confidence(self) -> bool:
        """Whether it reads `Proposal.confidence`, so that the cycle must calibrate before it answers."""
        return False

    @property
    def fitted(self) -> bool:
        """Whether `bind` reads the cases, and so must run again after they change."""
        return False
