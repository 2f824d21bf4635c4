"""Reads a store's events as a table of interactions."""

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from broaden.data import arrow
from broaden.data.ids import Ids
from broaden.errors import InputError
from broaden.store import open_store

if TYPE_CHECKING:
    from broaden.store.store import Store

_COLUMNS = ("user", "item", "event", "rating", "quantity", "time")
_NUMBERS = ("rating", "quantity")
_ROWS_A_CHUNK = 20_000


def event_table(store: "Store", absorbed: Mapping[str, int]) -> tuple[pa.Table, dict[str, int]]:
    """Return the events that `absorbed` does not cover, with ids as text, and what is absorbed then."""
    parts, read, now = [pa.table({name: _column(name, ()) for name in _COLUMNS})], dict(absorbed), time.time()
    for rows in store.database.chunks(_all_events(store), _ROWS_A_CHUNK):
        if absorbed:
            rows = [row for row in rows if row[-1] > absorbed.get(row[-2], 0)]
        if not rows:
            continue
        *columns, times, producers, sequences = zip(*rows, strict=True)
        read.update(zip(producers, sequences, strict=True))
        past = np.minimum(times, now)  # a time in the future would age everyone else's events
        parts.append(pa.table(list(map(_column, _COLUMNS, [*columns, past])), _COLUMNS))
    return pa.concat_tables(parts[1:] or parts), read


def _all_events(store: "Store") -> Any:
    from sqlalchemy import func, select

    from broaden.store.schema import events

    row = events.c
    producer = func.coalesce(store.column(row.producer), store.identity)
    sequence = func.coalesce(store.column(row.sequence), row.number)
    told = row.user_id, row.item_id, row.event, row.rating, store.column(row.quantity), row.time
    return select(*told, producer, sequence).order_by(row.number)


def _column(name: str, cells: Any) -> pa.Array:
    if name == "time":  # typed, so that no reader has to guess the unit
        return arrow.from_numpy(np.round(np.multiply(cells, 1e6)).astype(np.int64)).view(pa.timestamp("us"))
    if name in _NUMBERS:
        numbers = np.array(cells, float)
        return arrow.from_numpy(numbers, ~np.isnan(numbers))
    return arrow.from_texts(cells)


def stored_interactions(
    location: Any, absorbed: dict[str, int] | None = None
) -> tuple[pa.Table, dict[str, int]]:
    """Return the events that `absorbed` does not cover, and what is absorbed once they are read too."""
    with open_store(location) as store:
        table, read = event_table(store, absorbed or {})
    if not len(table) and absorbed is None:
        raise InputError(f"the event store {store.name} has no events yet")
    empty = [name for name in _NUMBERS if table[name].null_count == len(table)]
    columns = {name: table[name] for name in _COLUMNS if name not in empty}
    for name in ("user", "item"):
        ids, codes = Ids.of(table[name])
        columns[name] = ids.as_integers().take(codes)
    return pa.table(columns), read


def stored_fields(location: Any) -> dict[str, dict[str, Any] | None]:
    """Return the fields that the service was given for each item, or None where they were dropped."""
    with open_store(location) as store:
        from broaden.store.items import item_changes

        return item_changes(store)[0]
