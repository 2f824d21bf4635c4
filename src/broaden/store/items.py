"""Stores the items' stock and the fields that were put for them, and reads both back."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import orjson
from sqlalchemy import Connection, func, select, update

from broaden.errors import InputError
from broaden.store.database import insert
from broaden.store.schema import about, items, stock
from broaden.store.store import Store

Fields = dict[str, Any]

MAX_ITEMS = 1_000_000
_ROWS_A_CHUNK = 5000


def _next_revision(connection: Connection) -> tuple[int, int]:
    """Raise the revision of the stock and the items, and return the old and the new. Other writers wait."""
    old = connection.execute(select(about.c.stock_revision).with_for_update()).scalar_one()
    new = max(old + 1, int(time.time() * 1000))  # so that it also rises after a backup is restored
    connection.execute(update(about).values(stock_revision=new))
    return old, new


def put_items(
    store: Store,
    changes: Mapping[str, Mapping[str, Any]],
    available: Mapping[str, bool],
    announce: Callable[[dict[int, int]], None] = lambda _: None,
) -> None:
    """Lay the fields over those stored before, and set the stock, all or nothing.

    `announce` gets `{new revision: old revision}`, before anyone can read the new.
    """
    if not changes and not available:
        return
    with store.database.transaction() as connection:
        old, revision = _next_revision(connection)
        announce({revision: old})
        known = select(items.c.item_id, items.c.fields).where(items.c.item_id.in_(list(changes)))
        stored = {item: orjson.loads(fields or "{}") for item, fields in connection.execute(known)}
        added = len(changes) - len(stored)
        if added and (connection.scalar(select(func.count()).select_from(items)) or 0) + added > MAX_ITEMS:
            raise InputError(f"the store holds at most {MAX_ITEMS:,} items; give the rest in the item table")
        rows: list[Fields] = []
        for item, fields in changes.items():
            kept = {name: value for name, value in stored.get(item, {}).items() if name not in fields}
            rows.append({"item_id": item, "fields": orjson.dumps(kept | dict(fields)).decode()})
        insert(connection, items, [row | {"revision": revision} for row in rows], "item_id")
        rows = [{"item_id": item, "available": on, "revision": revision} for item, on in available.items()]
        insert(connection, stock, rows, "item_id")


def forget_item(store: Store, item: str) -> bool:
    """Drop an item's stored fields, and tell whether it had any. The row stays, for other workers to see."""
    chosen = update(items).where(items.c.item_id == item, items.c.fields.is_not(None))
    with store.database.transaction() as connection:
        _, revision = _next_revision(connection)
        return connection.execute(chosen.values(fields=None, revision=revision)).rowcount > 0


def stock_changes(store: Store, after: int) -> dict[str, bool]:
    """Return whether each item is available, of those whose stock has changed since a revision."""
    changed = select(stock.c.item_id, stock.c.available).where(stock.c.revision > after)
    return dict(store.database.rows(changed))


def item_changes(store: Store, after: int = 0) -> tuple[dict[str, Fields | None], int]:
    """Return the items changed since a revision, in the order of their first coming, and the last revision.

    Each has all its stored fields, or None if they were dropped.
    """
    changes: dict[str, Fields | None] = {}
    if store.database.version > 1:  # a reader may not be allowed to migrate
        chosen = select(items.c.number, items.c.item_id, items.c.fields, items.c.revision)
        chunks = store.database.chunks(chosen.where(items.c.revision > after), _ROWS_A_CHUNK)
        for _, item, fields, revision in sorted(tuple(row) for rows in chunks for row in rows):
            changes[item], after = fields and orjson.loads(fields), max(after, revision)
    return changes, after
