"""Reads one person's history, given with a request."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from broaden._numeric.progress import notes
from broaden.data.dataset import Dataset
from broaden.data.events import Events, folded, weighed
from broaden.data.feedback import amount_of
from broaden.data.frames import column_of
from broaden.data.histories import Histories
from broaden.data.names import listed
from broaden.data.numbers import BadValue
from broaden.data.reading import DEFAULTS
from broaden.errors import InputError
from broaden.io.log import read_log
from broaden.io.rules import id_list, is_table
from broaden.io.tables import open_sheet
from broaden.io.times import parse_times


def histories_of(history: Any, data: Dataset) -> Histories:
    """Read a list of ids, a dict of ratings, a list of event dicts or a table, without unknown items."""
    events, given = (_from_table if is_table(history) else _from_values)(history, data)
    if len(given) and events.items.min() < 0:
        known = events.items >= 0
        unknown = list(dict.fromkeys(str(given[place]) for place in np.flatnonzero(~known)))
        notes.warning("history: %d unknown item(s) left out: %s", len(unknown), listed(unknown, 5))
        events = events.where(known)
    return folded(events.in_order(), 1, len(data.items))


def _from_table(history: Any, data: Dataset) -> tuple[Events, list[Any]]:
    if hasattr(history, "__len__") and not len(history):
        return _from_values([], data)
    log = read_log(open_sheet(history, "history"), DEFAULTS, data.feedback, one_person=True)
    if len(log.pairs.users) > 1:
        raise log.pairs.sheet.error(f"a history is one person's, but this has {len(log.pairs.users):,} users")
    given = log.pairs.items.plain(log.pairs.item_codes)
    return replace(log.events(data.feedback), items=data.items.positions(given)), given


def _from_values(history: Any, data: Dataset) -> tuple[Events, list[Any]]:
    given: list[Any]
    if isinstance(history, Mapping):
        given = [{"item": item, "rating": rating} for item, rating in history.items()]
    elif isinstance(history, str) or not isinstance(history, Iterable):
        given = [history]
    else:
        given = history.to_pylist() if hasattr(history, "to_pylist") else list(history)
    if not any(isinstance(entry, dict | tuple | list) for entry in given):
        given = id_list(given, known=data.items)
        return Events(np.zeros(len(given), np.int32), data.items.positions(given)), given
    rows = [_row(entry, number) for number, entry in enumerate(given, 1)]
    items, kinds = [row["item"] for row in rows], [row.get("event") for row in rows]
    ratings, quantities = (_field(rows, name, amount_of, np.float32) for name in ("rating", "quantity"))
    if quantities is not None and data.feedback.usual_quantities:
        quantities /= data.feedback.usual_quantities.of_items(items)
    places = np.array([-1 if kind is None else place for place, kind in enumerate(kinds)])
    codes, times = data.items.positions(items), _field(rows, "time", seconds_of, np.float64)
    users = np.zeros(len(rows), np.int32)
    return weighed(users, codes, data.feedback, ratings, (kinds, places), quantities, times), items


def _row(entry: Any, number: int) -> Mapping[str, Any]:
    if isinstance(entry, tuple | list) and len(entry) == 2:
        return {"item": entry[0], "rating": entry[1]}
    if isinstance(entry, tuple | list) or (isinstance(entry, dict) and "item" not in entry):
        raise InputError(
            f"history, row {number}: expected an id, an (id, rating) pair or a dict with an 'item'"
        )
    return entry if isinstance(entry, dict) else {"item": entry}


def _field(
    rows: list[Mapping[str, Any]], name: str, read: Callable[[Any, str], float], dtype: type
) -> np.ndarray | None:
    """Read one field of each row, NaN where it lacks it; or return None if all do."""
    if all(row.get(name) is None for row in rows):
        return None
    cells = ((row.get(name), f"history, row {number}: the {name}") for number, row in enumerate(rows, 1))
    return np.array([math.nan if value is None else read(value, what) for value, what in cells], dtype)


def seconds_of(value: Any, what: str) -> float:
    """Parse one time in any form that a table may have, NaN for None."""
    if value is None:
        return math.nan
    if isinstance(value, int | float) and 1e8 < value < 1e11:
        return float(value)
    if isinstance(value, datetime) and value == value:  # pandas' NaT is a datetime too
        return value.replace(tzinfo=value.tzinfo or UTC).timestamp()
    try:
        return float(parse_times(column_of([value]))[0])
    except BadValue:
        raise InputError(f"{what} {str(value)[:60]!r} is not a clear date; use ISO 8601") from None
