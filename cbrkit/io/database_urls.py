"""Recognizes URLs among table sources, and removes their secrets."""

import re
from typing import TypeIs

_SCHEME = re.compile(r"([a-z][a-z0-9]+)(?:\+\w+)?://")
_SECRET_OPTION = re.compile(r"(?i)(?<=[?&])[^=&]*(?:pass|pwd|secret|token|key|credential|odbc_connect)[^=&]*=[^&]*&?")
_PASSWORD = re.compile(r"(://[^:/]*):.*@", re.DOTALL)  # up to the last @, because a password may have unescaped ones


def is_url(source: object) -> TypeIs[str]:
    return isinstance(source, str) and _SCHEME.match(source) is not None


def get_scheme(url: str) -> str:
    """Return the scheme without SQLAlchemy's driver: `mysql` for `mysql+pymysql://`."""
    return re.split("[+:]", url, maxsplit=1)[0]


def redact_url(url: str) -> str:
    """Return `url` without its password and without options that may be secret."""
    if get_scheme(url) == "sqlite":
        return url
    return _PASSWORD.sub(r"\1@", _SECRET_OPTION.sub("", url)).rstrip("?&")


def redact_source(source: object) -> object:
    """Return a table source in which each URL is redacted."""
    if isinstance(source, list | tuple) and source and isinstance(source[0], str):
        return [redact_source(item) for item in source]
    return redact_url(source) if is_url(source) else source
