"""Parses a store's URL. Error messages never quote it, because it may contain a password."""

import re
from typing import NamedTuple
from urllib.parse import unquote

MALFORMED_URL_MESSAGE = (
    "the URL is not of the form postgresql://[user@][host][:port][/database][?case_base=NAME&OPTION=VALUE], "
    "with libpq's options. "
    "In a name or password write @ as %40, / as %2F, ? as %3F, & as %26 and % as %25, or use PGPASSWORD"
)
SECRET_OPTIONS = ("password", "sslpassword", "oauth_client_secret", "scram_client_key", "scram_server_key")

# A second @ is rejected: libpq would parse part of the password as the host, and quote it in its errors.
URL_PATTERN = re.compile(
    r"(?P<scheme>postgres(?:ql)?://)(?:(?P<user>[^@/?:]*)(?::[^@/]*)?@)?(?P<location>[^@?]*)(?:\?(?P<query>[^@]*))?"
)


class ConnectionUrl(NamedTuple):
    redacted: str
    """The URL without its secrets."""
    case_base: str | None
    parameters: dict[str, str]
    """The libpq connection parameters, including secrets."""

    @classmethod
    def parse(cls, url: str) -> ConnectionUrl:
        import psycopg

        if not (match := URL_PATTERN.fullmatch(url)):
            raise ValueError(MALFORMED_URL_MESSAGE)
        options = [(unquote(pair.partition("=")[0]), pair) for pair in (match["query"] or "").split("&") if pair]
        case_bases = [unquote(pair.partition("=")[2]) for key, pair in options if key == "case_base"]
        libpq_query = "&".join(pair for key, pair in options if key != "case_base")
        try:
            parameters = psycopg.conninfo.conninfo_to_dict(f"{url[: match.end('location')]}?{libpq_query}")
        except psycopg.Error, ValueError:
            parameters = None  # raising here would chain an exception that quotes the URL
        if parameters is None or len(case_bases) > 1 or not re.fullmatch(r"[\d,]*", str(parameters.get("port", ""))):
            raise ValueError(MALFORMED_URL_MESSAGE)
        redacted = match["scheme"] + (f"{match['user']}@" if match["user"] else "") + match["location"]
        if public_query := "&".join(pair for key, pair in options if key not in SECRET_OPTIONS):
            redacted += f"?{public_query}"
        case_base = case_bases[0] if case_bases else None
        return cls(redacted, case_base, {key: str(value) for key, value in parameters.items()})
