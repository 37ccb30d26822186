"""The attribute that assigns each case to a partition, and the key that a partition's cases share."""

from collections.abc import Collection
from dataclasses import dataclass

from cbrkit.cases.attribute import Attribute
from cbrkit.cases.types.base import Value, is_missing, to_text
from cbrkit.core import Error, quote

MAX_KEY_LENGTH = 255


class PartitionError(Error):
    """A call was made outside a partition, or with an invalid partition key.

    Example:
        >>> cbrkit.load({"problem": {"area": "number"}, "partition_by": "tenant"}).get_partition("")
        Traceback (most recent call last):
        cbrkit.cases.partition.PartitionError: tenant: the partition key is missing
    """


@dataclass(frozen=True)
class Partitioning:
    """The config's `partition_by`. Its methods raise ValueError, with messages that name no other partition."""

    attribute: Attribute
    allowed_keys: Collection[str] | None = None
    """The `values` that the config declares. The attribute's type omits them, so that no schema lists them."""
    key: str | None = None
    """Set in the schema of a partition."""

    def parse_key(self, given: object) -> str:
        """Return the key for a raw or a parsed value of the attribute."""
        value = None if is_missing(given) else self.attribute.read(given)
        if value is None:
            raise ValueError("the partition key is missing")
        key = to_text(value)
        if not 0 < len(key) <= MAX_KEY_LENGTH or not key.isprintable():
            raise ValueError(f"the partition key {quote(given)} must have 1 to {MAX_KEY_LENGTH} printable characters")
        if self.allowed_keys is not None and key not in self.allowed_keys:
            raise ValueError(f"the partition key {quote(key)} is not among the declared, case-sensitive `values`")
        return key

    @property
    def value(self) -> Value:
        """The parsed value of the attribute in the cases of this partition."""
        return self.attribute.read(self.key)

    def validate_value(self, given: object) -> None:
        """Check that `given` is missing or is the key of this partition."""
        if self.key is not None and not is_missing(given) and not self._is_own_key(given):
            raise ValueError(f"{self.attribute.name} is {quote(given)}, but this is the partition {quote(self.key)}")

    def _is_own_key(self, given: object) -> bool:
        try:
            return self.parse_key(given) == self.key
        except ValueError:
            return False

    def assign_key(self, values: dict[str, Value]) -> None:
        """Give a case's parsed `values` the key of this partition, unless they have another."""
        if self.key is not None:
            self.validate_value(values.get(self.attribute.name))
            if is_missing(values.get(self.attribute.name)):
                values[self.attribute.name] = self.value
