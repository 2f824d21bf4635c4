"""Checks the body of `PUT /v1/items` against the catalogue, before anything is stored."""

import math
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Annotated, Any, NoReturn

from pydantic import Field

from broaden.data.catalogue import Catalogue, is_stock, on_offer
from broaden.data.changes import VECTOR, Changes, with_changes
from broaden.data.names import named, normalised, sure_role
from broaden.errors import InputError
from broaden.pipeline.live_catalogue import LiveCatalogue
from broaden.service.messages import Id, Message, is_text

MAX_COLUMNS = 100  # that the model's item table lacks
MAX_NAME = 60
MAX_VALUE = 10_000  # characters
MAX_LABELS = 100
MAX_VECTOR = 4096
MAX_NEW_ITEMS = 200_000  # that the model lacks

_LARGEST = 1e18
_FIELDS = "title", "categories", "price", "available", VECTOR
_USUAL = "item", "category", *_FIELDS
_SYNONYMS = dict.fromkeys(("vectors", "embedding", "embeddings"), VECTOR)
_NOT_IN_NAMES = frozenset("<>=!|")  # a condition could not name such a column
_STOCK_VALUES = "true or false, a quantity, or an availability such as 'in stock' or schema.org's"

Number = Annotated[float, Field(strict=True, ge=-_LARGEST, le=_LARGEST)]


class Item(Message):
    """Any other field is a column of the item table. Null empties a field, and one left out is kept."""

    item: Id
    title: Any = Field(None, examples=["Red wool scarf"])
    categories: Any = Field(None, description="A list of labels, or text.", examples=[["Scarves", "Winter"]])
    price: Any = Field(None, examples=[19.5])
    available: Any = Field(None, description="False takes it out of every list.", examples=[True])
    vector: Annotated[list[Number], Field(min_length=1, max_length=MAX_VECTOR)] | None = None


def fields_and_stock(batch: Sequence[Item]) -> tuple[Changes, dict[str, bool]]:
    """Return each item's fields, and whether it is available where they say. Refuse what no table takes."""
    changes: dict[str, dict[str, Any]] = {}
    available: dict[str, bool] = {}
    for one in batch:
        if (item := one.item) in changes:
            _refuse(item, "it is given twice")
        fields = {name: getattr(one, name) for name in _FIELDS if name in one.model_fields_set}
        changes[item] = fields = fields | (one.model_extra or {})
        for name, value in fields.items():
            if name != VECTOR and (fault := _fault(name, value)):
                _refuse(item, fault)
            if is_stock(name) and value not in (None, ""):
                if math.isnan(said := on_offer(str(value))):
                    _refuse(item, f"{name!r} is {_STOCK_VALUES}, not {str(value)[:60]!r}")
                available[item] = said > 0 and available.get(item, True)
    return changes, available


def _refuse(item: str, why: str) -> NoReturn:
    raise InputError(f"item {item!r}: {why}")


def _fault(name: str, value: Any) -> str | None:
    if len(name) > MAX_NAME or not name.isprintable() or not normalised(name):
        return f"a field's name is 1 to {MAX_NAME} printable characters, not {name[:MAX_NAME]!r}"
    if isinstance(value, list) and (len(value) > MAX_LABELS or sure_role(name) == "title"):
        return f"{name!r} cannot be a list of {len(value):,}"
    for each in value if isinstance(value, list) else () if value is None else [value]:
        if not isinstance(each, str | int | float):
            return f"{name!r} must be text, a number, true or false, or a list of those"
        if not isinstance(each, str) and not abs(each) <= _LARGEST:
            return f"{name!r} is not a finite number up to {_LARGEST:g}"
        if isinstance(each, str) and not is_text(each):
            return f"{name!r} holds a character that is not text"
    if len(str(value)) > MAX_VALUE:
        return f"{name!r} is longer than {MAX_VALUE:,} characters"
    return None


def tried(changes: Changes, live: LiveCatalogue) -> dict[str, Any]:
    """Make the changes to a copy of the item table, and return the reply."""
    data, fitted = live.fitted.data, live.original.data
    before, owners = data.catalogue, {name: item for item, fields in changes.items() for name in fields}
    new = [name for name in owners if name != VECTOR and before.find(name) is None]
    if before.table.num_columns + len(new) > fitted.catalogue.table.num_columns + MAX_COLUMNS:
        raise InputError(f"at most {MAX_COLUMNS} columns can be added to the model's")
    for name in new:
        if meant := _meant(name, before):
            _refuse(owners[name], f"there is no {name!r}; did you mean {meant!r}?")
        if not _NOT_IN_NAMES.isdisjoint(name):
            _refuse(owners[name], f"the name {name!r} holds a sign that conditions use")
    after = with_changes(data, changes, _refuse)
    if len(after.items) > len(fitted.items) + MAX_NEW_ITEMS:
        raise InputError(f"a model takes {MAX_NEW_ITEMS:,} items beyond its own; fit it again with --events")
    columns = {name: after.catalogue.find(name) or name for name in owners}
    for item, fields in changes.items():
        if len({columns[name] for name in fields}) < len(fields):
            twice = next(a for a in fields for b in fields if a != b and columns[a] == columns[b])
            _refuse(item, f"two of its fields are the column {columns[twice]!r}")
    added = int((data.items.positions(changes) < 0).sum())
    return {
        "added": added,
        "changed": len(changes) - added,
        "new_columns": after.catalogue.table.column_names[before.table.num_columns :],
        "taken_as": {name: column for name, column in columns.items() if name != column},
    }


def _meant(name: str, catalogue: Catalogue) -> str | None:
    """Return the field of which a new column's name is a misspelling. `image2` is none of `image1`."""
    plain = normalised(name)
    if name in _USUAL or sure_role(name) or any(map(str.isdigit, plain)):
        return None
    known = [*catalogue.table.column_names, *_USUAL]
    near = [normalised(one) for one in known if normalised(one)[:1] == plain[0]]
    close = get_close_matches(plain, [one for one in near if abs(len(one) - len(plain)) <= 1], 1, 0.8)
    return _SYNONYMS.get(plain) or (named(known, close[0]) if close else None)
