"""Middleware that checks each request's key, origin and size, and times it."""

import hmac
import ipaddress
import time
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from broaden.service.messages import MAX_BODY, MAX_LARGE_BODY, MAX_QUERY
from broaden.service.options import Options
from broaden.service.telemetry import Telemetry

GUARDED = ("/v1/", "/metrics")
_HEADERS = [
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
    (b"cache-control", b"no-store"),
]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@lru_cache(maxsize=64)
def _names_loopback(host_header: bytes) -> bool:
    try:
        return is_loopback(urlsplit("//" + host_header.decode("latin-1")).hostname or "")
    except ValueError:
        return False


class Guard:
    def __init__(self, app: ASGIApp, options: Options, telemetry: Telemetry) -> None:
        self._app, self._key = app, options.api_key.encode() if options.api_key else None
        self._root = options.root_path
        self._latency = lru_cache(maxsize=None)(telemetry.latency.labels)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start = time.perf_counter()
        # Probes and scrapers come past the proxy, with no prefix.
        if self._root and f"{scope['path']}/".startswith(f"{self._root}/"):
            scope["root_path"] = self._root

        async def timed(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
                route = getattr(scope.get("route"), "path_format", "other")
                self._latency(route, message["status"]).observe(time.perf_counter() - start)
            await send(message)

        if refusal := self._refusal(scope, dict(scope["headers"])):
            headers = {"www-authenticate": "Bearer"} if refusal[0] == 401 else None
            return await JSONResponse({"detail": refusal[1]}, refusal[0], headers)(scope, receive, timed)
        await self._app(scope, receive, timed)

    def _refusal(self, scope: Scope, headers: dict[bytes, bytes]) -> tuple[int, str] | None:
        host = headers.get(b"host", b"localhost")
        # Another site can point a name of its own at this machine, and a browser then takes us for that site.
        if self._key is None and not _names_loopback(host):
            return 403, "without an API key, the service answers only as localhost or a loopback address"
        if not scope["path"].removeprefix(scope.get("root_path", "")).startswith(GUARDED):
            return None
        if self._key is not None:
            bearer = headers.get(b"authorization", b"").partition(b" ")[2]
            if not hmac.compare_digest(headers.get(b"x-api-key", bearer).strip(), self._key):
                return 401, "send the API key, as `Authorization: Bearer KEY`"
        if _from_another_site(headers, host if self._key is None else None):
            return 403, "another site's page may not use this service"
        if len(scope["query_string"]) > MAX_QUERY:
            return 414, f"the query is longer than {MAX_QUERY:,} bytes"
        length = int(headers.get(b"content-length", 0))
        most = MAX_LARGE_BODY if scope["path"].endswith(("/v1/rerank", "/v1/items")) else MAX_BODY
        if length > most:  # FastAPI holds a body of unstated length to the same limit
            return 413, f"the body is larger than {most:,} bytes"
        kind = headers.get(b"content-type", b"").partition(b";")[0].strip().lower()
        if (length or b"transfer-encoding" in headers) and kind != b"application/json":
            return 415, "send the body with `Content-Type: application/json`"
        return None


def _from_another_site(headers: dict[bytes, bytes], host: bytes | None) -> bool:
    """With a key there is no `host` to compare, since a proxy may change it and no other site has the key."""
    if site := headers.get(b"sec-fetch-site"):
        return site not in (b"same-origin", b"none")
    return host is not None and headers.get(b"origin", b"://" + host).partition(b"://")[2] != host
