"""What a schema knows of its derived attributes. `Derivations` implements it, and imports the schema."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, Protocol

from cbrkit.cases.attribute import Attribute
from cbrkit.cases.types.base import Value


class DerivationRules[Table](Protocol):
    """The methods are documented in `Derivations`."""

    query_inputs: tuple[Attribute, ...]

    def __contains__(self, attribute: object) -> bool: ...

    def list_inputs(self, attributes: Iterable[Attribute]) -> list[Attribute]: ...

    def list_dependents(self, attributes: Iterable[Attribute]) -> list[Attribute]: ...

    def list_stale_attributes(self, changed_names: Collection[str]) -> list[Attribute]: ...

    def list_computed_attributes(self, query: Table) -> list[Attribute]: ...

    def derive_table(
        self,
        table: Table,
        attributes: Collection[Attribute] | None = None,
        *,
        add: bool = False,
        encode_bulk: Any = None,
    ) -> dict[Attribute, dict[int, str]]: ...

    def derive_row(self, table: Table, attributes: Collection[Attribute] | None = None) -> None: ...

    def derive_values(self, values: Mapping[str, Value]) -> dict[str, Value]: ...

    def clear_computed_cells(self, table: Table) -> None: ...

    def omit_computed_values(self, values: Mapping[str, Value]) -> dict[str, Value]: ...
