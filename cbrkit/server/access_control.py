"""Host, origin and token checks. They are middleware, so they also apply to a mounted app."""

import hmac
import ipaddress
import socket
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from cbrkit.core import ConfigError, quote

MIN_TOKEN_LENGTH = 16
_PROXY_HEADERS = frozenset({b"forwarded", b"x-forwarded-for", b"x-real-ip"})

type _Headers = dict[bytes, bytes]


class _Denial(NamedTuple):
    status_code: int
    detail: str


@lru_cache(1024)
def _parse_ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


@lru_cache(1024)
def is_loopback(host: str) -> bool:
    address = _parse_ip_address(host)
    return host.lower() == "localhost" if address is None else address.is_loopback


@lru_cache(1024)
def _parse_hostname(authority: bytes) -> str:
    """Return the lower-case hostname of `host[:port]`, or "" if it is malformed."""
    try:
        return urlsplit(f"//{authority.decode('latin-1')}").hostname or ""
    except ValueError:
        return ""


def validate_token(token: str | None) -> None:
    if token is None:
        return
    if len(token) < MIN_TOKEN_LENGTH or not all("!" <= character <= "~" for character in token):
        raise ConfigError(
            f"token must have at least {MIN_TOKEN_LENGTH} ASCII characters and no whitespace. "
            "Generate one with: python -c 'import secrets; print(secrets.token_urlsafe())'"
        )


class AccessControlMiddleware:
    """Responds with 401 or 403 to a request that is not allowed. `public_paths` serve no data and need no token."""

    def __init__(
        self,
        app: ASGIApp,
        *,
        token: str | None,
        hosts: Collection[str],
        is_authenticated: bool,
        public_paths: Collection[str],
    ) -> None:
        self._app = app
        self._public_paths = public_paths
        self._token = token.encode() if token else None
        self._is_loopback_only = token is None and not is_authenticated
        self._hostnames = {_parse_hostname(host.encode()) for host in hosts}
        if not self._is_loopback_only:
            self._hostnames.add(socket.gethostname().lower())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (denial := self._check_access(scope)):
            headers = {"WWW-Authenticate": "Bearer"} if denial.status_code == 401 else None
            await JSONResponse({"detail": denial.detail}, denial.status_code, headers)(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _check_access(self, scope: Scope) -> _Denial | None:
        headers = dict(scope["headers"])
        hostname = _parse_hostname(headers.get(b"host", b""))
        if not self._is_allowed_hostname(hostname):
            return _Denial(403, f"the Host {quote(hostname)} is not allowed; add it with --allow-host, or to `hosts`")
        if self._is_cross_origin(scope, headers):
            return _Denial(403, "cross-origin requests are not allowed")
        if self._is_loopback_only and _is_remote_client(scope, headers):
            return _Denial(403, "the request comes from another machine; start the server with a token to allow that")
        if self._token and not self._is_public(scope) and not _has_bearer_token(headers, self._token):
            return _Denial(401, "send the server's token, as the header `Authorization: Bearer TOKEN`")
        return None

    def _is_allowed_hostname(self, hostname: str) -> bool:
        if is_loopback(hostname) or hostname in self._hostnames:
            return True
        # DNS rebinding needs a domain name, so an IP address is safe.
        return not self._is_loopback_only and _parse_ip_address(hostname) is not None

    def _is_cross_origin(self, scope: Scope, headers: _Headers) -> bool:
        fetch_site = headers.get(b"sec-fetch-site", b"none")
        if fetch_site not in (b"none", b"same-origin") and not self._is_public(scope):
            return True
        if b"origin" not in headers:
            return False
        host = headers.get(b"host", b"")
        origin_authority = headers[b"origin"].partition(b"://")[2]
        if fetch_site == b"same-origin":  # a proxy may have dropped the port, as nginx's `Host $host` does
            return _parse_hostname(origin_authority) != _parse_hostname(host)
        return origin_authority.lower() != host.lower()

    def _is_public(self, scope: Scope) -> bool:
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        return scope["method"] in ("GET", "HEAD") and path in self._public_paths


def _is_remote_client(scope: Scope, headers: _Headers) -> bool:
    if not _PROXY_HEADERS.isdisjoint(headers):
        return True
    client_host = (scope.get("client") or ("",))[0]
    return _parse_ip_address(client_host) is not None and not is_loopback(client_host)


def _has_bearer_token(headers: _Headers, token: bytes) -> bool:
    scheme, _, credentials = headers.get(b"authorization", b"").partition(b" ")
    return scheme.lower() == b"bearer" and hmac.compare_digest(credentials.strip(), token)
