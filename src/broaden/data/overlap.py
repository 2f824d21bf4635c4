"""Finds the posted events that a fresh export holds too, so that they count once."""

import numpy as np
import pyarrow as pa

from broaden._numeric.compute import kernel
from broaden.data import arrow
from broaden.data.dataset import Dataset
from broaden.data.events import Events
from broaden.data.histories import CLOCK_SKEW

_AT_ONCE = 5.0  # seconds


def held_already(data: Dataset, posted: Events, kinds: pa.ChunkedArray) -> np.ndarray:
    """Mark the `posted` events that pair off with a row of the same user and item, at about the same time.

    An export may be in local time or have dates alone. So if it runs into the events' period, those left over
    then pair off within a day: the weightiest kinds first, so that an order takes its purchase and no click.
    """
    log, held = data.events, np.zeros(len(posted), bool)
    if log.times is None or posted.times is None or posted.amounts is None:
        return held
    amounts = np.full(len(log), log.verdicts is None) if log.amounts is None else log.amounts
    free = log.times >= posted.times.min() - CLOCK_SKEW
    if not free.any():
        return held
    times, amounts, n_items = log.times[free], amounts[free], len(data.items)
    rows = _keys(log.users[free], log.items[free], amounts, n_items)
    events = _keys(posted.users, posted.items, posted.amounts, n_items)
    names, codes = arrow.distinct(kinds)
    weights = np.abs(data.feedback.event_effects([*names.to_pylist(), None])[0])[codes]
    weights[posted.amounts == 0] = 0  # a rating cannot count twice, and may be a change of mind
    decay = data.feedback.decay(times)
    sizes = np.abs(amounts if decay is None else amounts / decay) if "event" in data.columns else np.inf
    used, is_overlap = np.zeros(len(rows), bool), posted.times.min() <= times.max()
    by_row, by_event = np.lexsort((times, rows)), np.lexsort((posted.times, events))
    for within in (_AT_ONCE, float(CLOCK_SKEW))[: 1 + is_overlap]:
        for weight in np.unique(weights[weights > 0])[::-1]:
            # Where rows have kinds, a view does not stand for the purchase that followed it.
            open_rows = ~used & ((within == _AT_ONCE) | (sizes > 0.99 * weight))
            left = by_row[open_rows[by_row]], by_event[(~held & (weights == weight))[by_event]]
            _pair_off(*left, rows, times, events, posted.times, within, used, held)
    return held


def _keys(users: np.ndarray, items: np.ndarray, amounts: np.ndarray, n_items: int) -> np.ndarray:
    return (users.astype(np.int64) * n_items + items) * 3 + (amounts > 0) + (amounts >= 0)


@kernel
def _pair_off(
    rows: np.ndarray,
    events: np.ndarray,
    row_keys: np.ndarray,
    row_times: np.ndarray,
    keys: np.ndarray,
    times: np.ndarray,
    within: float,
    used: np.ndarray,
    held: np.ndarray,
) -> None:
    """Give each event the earliest free row of its key that is near enough. Both come by key and time."""
    place = 0
    for event in events:
        key, time = keys[event], times[event]
        while place < len(rows) and (row_keys[rows[place]], row_times[rows[place]]) < (key, time - within):
            place += 1
        if place < len(rows) and (row_keys[rows[place]], row_times[rows[place]]) <= (key, time + within):
            used[rows[place]] = held[event] = True
            place += 1
