"""The one greedy loop. A method supplies only the gain of each candidate, given those already picked."""

from collections.abc import Callable
from typing import Any

import numpy as np

from broaden._numeric.kernels import inlined, kernel
from broaden._numeric.pool import Pool
from broaden.variety.context import Context

_PARTS, _LEAST_PART = 16, 24


def run(
    select: Callable[..., None], pool: Pool, context: Context, *state: Any, lazy: bool = False
) -> np.ndarray:
    """Return each row's picks by a kernel that is just `pick_greedily(task, state, its_gains)`.

    A method whose gains never rise may be `lazy`: a part of the pool is then brought up to date only when
    one of its old gains is the best, which spares most similarities of a large pool.
    """
    picks, width = np.full((len(pool.sizes), context.n), -1, np.int32), pool.items.shape[1]
    span, limits = max(width // _PARTS + 1, _LEAST_PART) if lazy else width + 1, context.limits
    labels = limits.offsets, limits.groups, limits.caps.copy(), limits.distances
    scratch = np.empty((4, width), np.float32), np.empty(width, bool), np.zeros(len(limits.caps), np.int32)
    select((*pool[:3], limits.listings_of(pool), limits.pinned, labels, scratch, span, picks), state)
    return picks


@inlined
def pick_greedily(task: Any, state: Any, find_gains: Any) -> None:
    """Fill each row's picks, each time with the candidate of most gain that the limits let in.

    `find_gains(state, row, step, last, part, items, relevance, work, gains)` fills `gains` for one step, in
    which `last` is the position of the pick before. `work` is three rows of memory that last between steps.
    Only a lazy method need heed `part`, the (start, stop) of the gains to fill.
    """
    all_items, all_relevance, sizes, all_listings, pinned, labels, scratch, span, picks = task
    (work, is_open, free_from), steps_done = scratch, np.empty(_PARTS, np.int64)
    for row in range(len(sizes)):
        size, listings, pins = sizes[row], all_listings[row], pinned[row] if len(pinned) else 0
        items, relevance, gains = all_items[row, :size], all_relevance[row, :size], work[3, :size]
        _start_row(gains, is_open, steps_done)
        step = best = 0
        while best >= 0 and step < min(picks.shape[1], size):
            index = best // span
            for done in range(steps_done[index], step + 1):
                part = index * span, min(index * span + span, size)
                find_gains(state, row, done, picks[row, done - 1], part, items, relevance, work, gains)
            steps_done[index] = step + 1
            best = _best(gains, is_open, listings, pins, step, labels, free_from)
            if best >= 0 and steps_done[best // span] > step:  # its gain is up to date
                picks[row, step], is_open[best] = best, False
                _count(listings[best], 1, step, labels, free_from)
                step, best = step + 1, 0
        for pick in picks[row]:
            if pick >= 0:
                _count(listings[pick], -1, 0, labels, free_from)


@kernel
def _start_row(gains: np.ndarray, is_open: np.ndarray, steps_done: np.ndarray) -> None:
    for k in range(len(gains)):
        gains[k], is_open[k] = np.inf, True
    for part in range(len(steps_done)):
        steps_done[part] = 0


@kernel
def _best(
    gains: np.ndarray,
    is_open: np.ndarray,
    listings: np.ndarray,
    pins: int,
    step: int,
    limits: Any,
    free_from: np.ndarray,
) -> int:
    """Return the position of the next pin, or else of the open candidate of most gain, or else -1.

    Ties go to the earlier one. A cap always holds; a label's distance gives way if no candidate keeps it.
    """
    offsets, labels, room, _ = limits
    best, most, best_is_apart = -1, np.float32(-np.inf), False
    for k in range(len(gains)):
        if (gains[k] > most or not best_is_apart) and is_open[k]:
            is_apart = True
            if len(room):
                for entry in range(offsets[listings[k]], offsets[listings[k] + 1]):
                    is_open[k] &= room[labels[entry]] > 0
                    is_apart &= free_from[labels[entry]] <= step
            if is_open[k] and (
                best < 0 or is_apart > best_is_apart or (is_apart == best_is_apart and gains[k] > most)
            ):
                best, most, best_is_apart = k, gains[k], is_apart
                if k < pins:
                    break
    return best


@kernel
def _count(listing: int, amount: int, step: int, limits: Any, free_from: np.ndarray) -> None:
    """Count a listing towards its labels' caps, and note the step from which each may come again."""
    offsets, labels, room, distances = limits
    if len(room):
        for entry in range(offsets[listing], offsets[listing + 1]):
            room[labels[entry]] -= amount
            free_from[labels[entry]] = step + distances[labels[entry]] if amount > 0 else 0
