"""Writes replies and refusals as JSON."""

from typing import Any

import orjson
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from broaden._numeric.progress import notes
from broaden.errors import BroadenError
from broaden.service.lists import NotFound
from broaden.store.database import StoreError

REFUSED = BroadenError, RequestValidationError, ValidationError


class JsonResponse(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return orjson.dumps(content)


def reply(ignored: list[str], content: dict[str, Any]) -> JsonResponse:
    return JsonResponse(content | {"ignored": ignored} if ignored else content)


async def refuse(request: Request, error: Any) -> Response:
    """Answer one of the `REFUSED` errors with one line."""
    if isinstance(error, StoreError):
        notes.warning("%s", error)
        return JsonResponse({"detail": "the event store is down or cannot be written; try again"}, 503)
    status = 404 if isinstance(error, NotFound) else 422
    return JsonResponse({"detail": fault_of(error).encode(errors="replace").decode()}, status)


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
