"""The store's options."""

from typing import TYPE_CHECKING, ClassVar, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from cbrkit.core import Examples
from cbrkit.store import ConnectionPool, Journal, Store
from cbrkit_postgres.connection_url import ConnectionUrl

if TYPE_CHECKING:
    from cbrkit_postgres.journal import PostgreSQLJournal

MAX_NAME_LENGTH = 200


class PostgreSQL(Store):
    """A table in PostgreSQL, which any number of hosts can share. It is created by the first write.

    Parameters that the URL omits, such as the password, come from libpq's environment variables and files.

    Example:
        >>> print(PostgreSQL(url="postgresql://app:secret@db.example.com/shop?case_base=cars"))
        postgresql://app@db.example.com/shop?case_base=cars
    """

    name: ClassVar[str] = "postgresql"
    examples: ClassVar[Examples] = ()  # it needs a server; the package's tests start one

    url: SecretStr = Field(
        SecretStr("postgresql://"), description="A libpq URL. A password in it is used, but never shown or saved."
    )
    case_base: str | None = Field(
        None, description="The name that separates case bases in one database. In a URL: `?case_base=cars`."
    )
    patience: float = Field(
        30, ge=0, le=3600, description="The timeout, in seconds, for reconnecting after a disconnect during a commit."
    )

    @field_validator("url", mode="before")
    @classmethod
    def _validate_url(cls, value: object) -> SecretStr:
        url = value.get_secret_value() if isinstance(value, SecretStr) else str(value).strip()
        ConnectionUrl.parse(url)
        return SecretStr(url)

    @model_validator(mode="after")
    def _validate_case_base(self) -> Self:
        names = {self.case_base, self._parse_url().case_base} - {None}
        if len(names) > 1:
            raise ValueError("`case_base` and the URL name different case bases; name it once")
        if any(not name or len(name) > MAX_NAME_LENGTH or not name.isprintable() for name in names):
            raise ValueError(f"case_base must be 1 to {MAX_NAME_LENGTH} printable characters")
        return self

    def _parse_url(self) -> ConnectionUrl:
        return ConnectionUrl.parse(self.url.get_secret_value())

    def open(self) -> Journal:
        return self._open_journal(None)

    def open_partition(self, key: str) -> Journal:
        return self._open_journal(key)

    def list_partitions(self) -> list[str]:
        return self._open_journal(None).list_partitions()

    def _open_journal(self, partition_key: str | None) -> PostgreSQLJournal:
        from cbrkit_postgres.database import Database
        from cbrkit_postgres.journal import PostgreSQLJournal

        url = self._parse_url()
        database = Database(url, ConnectionPool.get_shared(self))
        return PostgreSQLJournal(database, self.case_base or url.case_base or "default", partition_key, self.patience)

    def to_config(self) -> object:
        return Store.to_config(self.model_copy(update={"url": self._parse_url().redacted}))

    def __str__(self) -> str:
        return self._parse_url().redacted
