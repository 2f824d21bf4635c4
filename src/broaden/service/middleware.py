"""What lies around the routes: the checks of each request, the shortcut past FastAPI, and JSON replies."""

import hmac
import ipaddress
import time
from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from pydantic import ValidationError
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from broaden._numeric.progress import notes
from broaden.errors import BroadenError
from broaden.service.lists import NotFound
from broaden.service.messages import MAX_BODY, MAX_LARGE_BODY, MAX_QUERY
from broaden.service.options import Options
from broaden.service.telemetry import Telemetry
from broaden.store.database import StoreError

REFUSED = BroadenError, RequestValidationError, ValidationError
GUARDED = ("/v1/", "/metrics")
_HEADERS = [
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
    (b"cache-control", b"no-store"),
]


def reply(ignored: list[str], content: dict[str, Any]) -> Response:
    body = orjson.dumps(content | {"ignored": ignored} if ignored else content)
    return Response(body, media_type="application/json")


def _problem(status: int, detail: str) -> Response:
    return JSONResponse({"detail": detail}, status, {"www-authenticate": "Bearer"} if status == 401 else None)


async def refuse(request: Request, error: Any) -> Response:
    """Answer one of the `REFUSED` errors with one line."""
    if isinstance(error, StoreError):
        notes.warning("%s", error)
        return _problem(503, "the event store is down or cannot be written; try again")
    status = 404 if isinstance(error, NotFound) else 422
    return _problem(status, fault_of(error).encode(errors="replace").decode())


def fault_of(refused: Any) -> str:
    """Return one of the `REFUSED` errors as one line."""
    if isinstance(refused, BroadenError):
        return str(refused)
    error = refused.errors()[0]
    if error["type"] == "json_invalid":
        return f"the body is not JSON: {error['ctx']['error']}"
    if isinstance(cause := error.get("ctx", {}).get("error"), BroadenError):
        return str(cause)
    place = [part for part in error["loc"] if part not in ("body", "query", "path", "str", "int", "float")]
    where = ".".join(str(part) for part in place if isinstance(part, int) or part.isidentifier())
    return f"{where or 'request'}: {error['msg'].removeprefix('Value error, ')}"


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
    """Checks each request's key, origin and size, and times it."""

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
            return await _problem(*refusal)(scope, receive, timed)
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


class Shortcut:
    """Calls the busiest routes directly, since FastAPI's layers take as long as making a list."""

    def __init__(self, app: FastAPI, *endpoints: Callable[[Request], Awaitable[Response]]) -> None:
        """The `endpoints` are the app's own, for GET on a fixed path, and need nothing but the request."""
        self._app = app
        self._routes = {
            route.path: route
            for route in app.routes
            if isinstance(route, APIRoute) and route.endpoint in endpoints
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_get = scope.get("method") == "GET"
        route = is_get and self._routes.get(scope["path"].removeprefix(scope.get("root_path", "")))
        if not route:
            return await self._app(scope, receive, send)
        scope["route"], request = route, Request(scope)
        try:
            response = await route.endpoint(request)
        except REFUSED as error:
            response = await refuse(request, error)
        await response(scope, receive, send)
