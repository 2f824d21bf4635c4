"""The one greedy loop. A method supplies only the gain of each candidate, given those already picked."""

from collections.abc import Callable
from typing import Any

import numpy as np

from broaden._numeric.kernels import inlined, kernel
from broaden._numeric.pool import Pool
from broaden.variety.context import Context
from broaden.variety.limits import NO_ROWS

_PARTS, _LEAST_PART = 16, 128  # skipping a smaller part saves less than its bookkeeping costs
_LONG_AGO = -(2**30)


def run(
    select: Callable[..., None],
    pool: Pool,
    context: Context,
    *state: Any,
    lazy: bool = False,
    falling_from: int = 2**31,
) -> np.ndarray:
    """Return each row's picks by a kernel that is just `pick_greedily(task, state, its_gains)`.

    A method whose gains never rise may be `lazy`: a part of the pool is then brought up to date only when
    one of its old gains is the best, which spares most similarities of a large pool. From the position
    `falling_from` on, each gain is lower than all before it.
    """
    items, relevance, limits = pool.items, pool.relevance, context.limits
    if above := context.above.shape[1]:
        items = np.hstack([context.above, items])
        relevance = np.hstack([relevance[:, :1].repeat(above, axis=1), relevance])
    picks, width = np.full((len(items), context.n), -1, np.int32), items.shape[1]
    span = max(width // _PARTS + 1, _LEAST_PART) if lazy else width + 1
    rows = (
        items,
        relevance,
        pool.sizes,
        limits.listings_of(pool),
        limits.pinned,
        limits.above,
        limits.earliest,
    )
    labels = limits.offsets, limits.groups, limits.caps.copy(), limits.distances
    scratch = np.empty((4, width), np.float32), np.empty(width, bool), np.zeros(len(limits.caps), np.int32)
    select((*rows, labels, scratch, above, span, falling_from, picks), state)
    return picks


def enforced(pool: Pool, picks: np.ndarray, context: Context) -> np.ndarray:
    """Return the pins, then the picks, then the rest by relevance, each as soon as the limits let it in."""
    priority = np.empty((len(picks), pool.items.shape[1] + 1), np.float32)  # the last takes the padding
    priority[:] = np.arange(0, -priority.shape[1], -1)
    priority[np.arange(len(picks))[:, None], picks] = np.arange(picks.shape[1], 0, -1)
    queue, plain = pool._replace(relevance=priority), context._replace(above=NO_ROWS)
    return run(_by_priority, queue, plain, falling_from=int(picks.max(initial=0)) + 1)


@inlined
def pick_greedily(task: Any, state: Any, find_gains: Any) -> None:
    """Fill each row's picks, each time with the candidate of most gain that the limits let in.

    `find_gains(state, row, step, last, part, items, relevance, work, gains)` fills `gains` for one step, in
    which `last` is the position of the pick before. `work` is three rows of memory that last between steps.
    Only a lazy method need heed `part`, the (start, stop) of the gains to fill. To a method, the items above
    the list are its first candidates and its first picks.
    """
    all_items, all_relevance, sizes, all_listings, pinned, shown, all_earliest = task[:7]
    labels, (work, is_open, free_from), above, span, falling_from, picks = task[7:]
    steps_done = np.empty(_PARTS, np.int64)
    for row in range(len(sizes)):
        listings, pins, placed = all_listings[row], pinned[row] if len(pinned) else 0, 0
        earliest = all_earliest[row] if len(all_earliest) else pinned[:0]
        while placed < above and all_items[row, above - placed - 1] >= 0:
            placed += 1
        start, stop = above - placed, above + sizes[row]
        items, relevance = all_items[row, start:stop], all_relevance[row, start:stop]
        gains = work[3, : len(items)]
        _start_row(gains, is_open, steps_done)
        for place in range(-shown.shape[1], 0):
            _count(shown[row, place], 0, place, labels, free_from)
        step = best = 0
        while best >= 0 and step < min(picks.shape[1], sizes[row]):
            index = (placed + best) // span
            for done in range(steps_done[index], placed + step + 1):
                part = index * span, min(index * span + span, len(items))
                last = done - 1 if done <= placed else placed + picks[row, done - placed - 1]
                find_gains(state, row, done, last, part, items, relevance, work, gains)
            steps_done[index] = placed + step + 1
            best = _best(
                gains[placed:], is_open, listings, earliest, pins, falling_from, step, labels, free_from
            )
            if best >= 0 and steps_done[(placed + best) // span] > placed + step:  # its gain is up to date
                picks[row, step], is_open[best] = best, False
                _count(listings[best], 1, step, labels, free_from)
                step, best = step + 1, 0
        for place in range(shown.shape[1]):
            _count(shown[row, place], 0, _LONG_AGO, labels, free_from)
        for place in range(step):
            _count(listings[picks[row, place]], -1, _LONG_AGO, labels, free_from)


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
    earliest: np.ndarray,
    pins: int,
    falling_from: int,
    step: int,
    limits: Any,
    free_from: np.ndarray,
) -> int:
    """Return the position of the next pin, or else of the open candidate of most gain, or else -1.

    Ties go to the earlier one. A cap always holds. If no candidate keeps the labels' distances and its
    earliest place, those that come closest to it are compared.
    """
    offsets, labels, room, _ = limits
    best, most, least_wait = -1, np.float32(-np.inf), -_LONG_AGO
    for k in range(len(gains)):
        if k >= falling_from and not least_wait:
            break
        if (gains[k] > most or least_wait) and is_open[k]:
            wait = max(earliest[k] - step, 0) if len(earliest) else 0
            if len(room):
                for entry in range(offsets[listings[k]], offsets[listings[k] + 1]):
                    is_open[k] &= room[labels[entry]] > 0
                    wait = max(wait, free_from[labels[entry]] - step)
            if is_open[k] and (wait < least_wait or (wait == least_wait and gains[k] > most)):
                best, most, least_wait = k, gains[k], wait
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
            free_from[labels[entry]] = step + distances[labels[entry]]


@inlined
def _priorities(
    state: Any, row: int, step: int, last: int, part: Any, items: Any, priority: Any, work: Any, gains: Any
) -> None:
    for k in range(0 if step else len(gains)):
        gains[k] = priority[k]


@kernel
def _by_priority(task: Any, state: Any) -> None:
    pick_greedily(task, state, _priorities)
