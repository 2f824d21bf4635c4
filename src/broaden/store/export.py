"""Reads a store's events as a table of interactions."""

import time
from typing import Any

import numpy as np
import pyarrow as pa

from broaden.data import arrow
from broaden.data.ids import Ids
from broaden.errors import InputError
from broaden.store import open_store

_COLUMNS = ("user", "item", "event", "rating", "quantity", "time")
_NUMBERS = ("rating", "quantity")
_ROWS_A_CHUNK = 20_000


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
    before, now = absorbed or {}, time.time()
    parts, read = [pa.table({name: _column(name, ()) for name in _COLUMNS})], dict(before)
    with open_store(location) as store:
        for rows in store.all_events(_ROWS_A_CHUNK):
            if unread := [row for row in rows if row[-1] > before.get(row[-2], 0)]:
                *columns, times, producers, sequences = zip(*unread, strict=True)
                read.update(zip(producers, sequences, strict=True))
                past = np.minimum(times, now)  # a time in the future would age everyone else's events
                parts.append(pa.table(list(map(_column, _COLUMNS, [*columns, past])), _COLUMNS))
    table = pa.concat_tables(parts[1:] or parts)
    if not len(table) and absorbed is None:
        raise InputError(f"the event store {store.name} has no events yet")
    empty = [name for name in _NUMBERS if table[name].null_count == len(table)]
    kept = {name: table[name] for name in _COLUMNS if name not in empty}
    for name in ("user", "item"):
        ids, codes = Ids.of(table[name])
        kept[name] = ids.as_integers().take(codes)
    return pa.table(kept), read


def stored_fields(location: Any) -> dict[str, dict[str, Any] | None]:
    """Return the fields that the service was given for each item, or None where they were dropped."""
    with open_store(location) as store:
        from broaden.store.items import item_changes

        return item_changes(store)[0]
