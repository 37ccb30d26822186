"""A PostgreSQL store for cbrkit, so that many hosts learn into one case base."""

from cbrkit_postgres.store import PostgreSQL

__all__ = ["PostgreSQL"]
