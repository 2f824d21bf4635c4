"""Parses query strings. FastAPI's own reading of twenty parameters takes longer than making the list."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar
from urllib.parse import unquote_plus

from fastapi import Request
from pydantic import BaseModel

from broaden.data.fields import ItemIds
from broaden.data.settings import SETTINGS
from broaden.errors import InputError

_NAMES = {field.alias: name for name, field in SETTINGS.items() if field.alias}
_WHOLE = {
    name for name, field in SETTINGS.items() if not isinstance(field, ItemIds)
}  # a comma splits only ids

M = TypeVar("M", bound=BaseModel)


def documented(kind: type[BaseModel]) -> dict[str, Any]:
    """A message's fields as OpenAPI query parameters, for a route's `openapi_extra`."""
    schema, parameters = kind.model_json_schema(), []
    for name, field in schema["properties"].items():
        form = field.get("anyOf", [field])[0]  # a query has neither null nor numbers as ids
        if form["type"] == "array":
            form = form | {"items": {"type": "string"}}
        about = {"required": name in schema.get("required", ()), "description": field.get("description", "")}
        parameters.append({"name": name, "in": "query", "schema": form} | about)
    return {"parameters": sorted(parameters, key=lambda one: one["name"] not in ("user", "item", "n"))}


@cache
def _repeatable(kind: type[BaseModel]) -> frozenset[str]:
    return frozenset(
        one["name"] for one in documented(kind)["parameters"] if one["schema"]["type"] == "array"
    )


def read_query(request: Request, kind: type[M], is_item: Callable[[str], bool]) -> M:
    """The message in a request's query. A parameter with no value counts as not given."""
    values: dict[str, Any] = {}
    repeatable = _repeatable(kind)
    for pair in request.scope["query_string"].decode(errors="replace").split("&"):
        name, _, value = pair.partition("=")
        if "%" in pair or "+" in pair:
            name, value = unquote_plus(name), unquote_plus(value)
        # An empty `allow` must not allow everything, and `price<20` is a name with no value.
        if not value and name != "allow" and not {"<", ">"} & set(name):
            continue
        if _NAMES.get(name) in repeatable:
            name = _NAMES[name]
        if name in repeatable:
            several = "," in value and name not in _WHOLE and not is_item(value)
            values.setdefault(name, []).extend(value.split(",") if several else [value])
        elif values.setdefault(name, value) != value and name in kind.model_fields:
            raise InputError(f"{name[:30]!r} is given twice")
    return kind.model_validate(values)
