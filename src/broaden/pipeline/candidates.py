"""Cuts each row's candidates: its best scores, those that a rule may need, and the fallback's."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from broaden._numeric.compute import kernel
from broaden._numeric.pool import Pool
from broaden._numeric.scores import UNSCORED, Scores
from broaden._numeric.top_k import Top, top
from broaden.data.histories import Histories
from broaden.pipeline.mask import BARRED, EVERYTHING, Mask, enter, listing_of
from broaden.pipeline.plan import Plan
from broaden.pipeline.relevance import Relevance
from broaden.variety.context import Context


@dataclass(eq=False)
class Candidates:
    """What each row of a block chooses from. A candidate's *place* is its column in the matrices."""

    best: Top  # by falling score
    scored: np.ndarray  # how many of each row's best are the ranker's own, and not the fallback's
    items: np.ndarray  # the best, and then the pins
    scores: np.ndarray
    listings: np.ndarray  # see `Rules`
    pins: np.ndarray | None  # rows × pins: the place of each, or -1 where the row may not have it
    histories: Histories
    with_vectors: Scores | None  # an outside ranker's scores, where they came with vectors
    # Kept for every plan that shares the candidates.
    _pool: Pool | None = None
    _likeness: np.ndarray | None = None

    def pool(self, relevance: Relevance, starts: Any) -> Pool:
        """Return them by relevance, without those that may not be lifted."""
        if self._pool is None:
            self._pool = relevance.pool(self.best, self.histories, self.listings, starts)
        return self._pool

    def likeness(self, context: Context) -> np.ndarray:
        """Return how like its user's taste each candidate is."""
        if self._likeness is None:
            items, _, sizes = self.best
            self._likeness = context.similarity.likeness(items, sizes, self.histories, hopeful=True)
        return self._likeness


def cut(
    plan: Plan,
    scores: Scores,
    histories: Histories,
    mask: Mask,
    pin_scores: np.ndarray | None = None,
    deeper: int = 0,
) -> Candidates:
    """Mask the scores in place, and return each row's best: `deeper` of them, or else as the plan says."""
    if plan.settings.min_score is not None:
        with np.errstate(over="ignore"):
            scores.values[scores.values < scores.values.dtype.type(plan.settings.min_score)] = UNSCORED
    mask.apply(scores, plan.rules.allowed)
    depth, quotas, size = deeper or plan.depth, plan.rules.quotas, len(plan.items)
    best, short = top(scores, depth), np.zeros(0 if quotas is None else len(quotas.wanted), bool)
    if quotas is not None:
        best = _widened(best, min(best.items.shape[1] + int(quotas.wanted.sum()), size))
        spare = np.zeros(size, np.int8), np.empty(size + 1, np.int32), np.empty(size + 1)
        given = scores.offsets, scores.values, scores.items
        _add_members(tuple(quotas), mask.arrays, *given, depth, spare, short, *best)
    scored = best.sizes
    if plan.fallback is not None and scored.min() < (deeper or plan.n):
        sizes = np.where(scored < (deeper or plan.n), deeper or plan.fallback_depth, 0)
        best = _topped_up(best, sizes, plan.fallback, mask, plan.rules.allowed, EVERYTHING)
    if plan.fallback is not None and quotas is not None:
        for quota in np.flatnonzero(short):
            members, allowed = quotas.members[quota], np.zeros(size, bool)
            own = quotas.items[quotas.offsets[quota] : quotas.offsets[quota + 1]]
            allowed[own] = plan.rules.allowed[own] if len(plan.rules.allowed) else True
            lacking = quotas.required[quota] - np.count_nonzero(members.take(mask.listed(best.items)), axis=1)
            best = _topped_up(best, best.sizes + lacking, plan.fallback, mask, allowed, members)
    items, values, pins = best.items, best.scores, None
    if pin_scores is not None:  # a pin with no score gets the row's lowest
        lowest = np.where(best.sizes > 0, values[np.arange(len(values)), best.sizes - 1], 0)
        values = np.hstack([values, np.where(pin_scores > UNSCORED, pin_scores, lowest[:, None])])
        pins = np.tile(plan.rules.pins, (len(items), 1))
        items, places = np.hstack([items, pins]), np.arange(items.shape[1], values.shape[1], dtype=np.int32)
        pins = np.where(mask.look_up(pins) == BARRED, BARRED, places)
    with_vectors = None if scores.vectors is None else scores
    return Candidates(best, scored, items, values, mask.listed(items), pins, histories, with_vectors)


def _widened(best: Top, width: int) -> Top:
    """Return a copy with room for `width` items in each row."""
    shape, before = (len(best.sizes), max(width, best.items.shape[1])), best.items.shape[1]
    wide = Top(np.full(shape, -1, np.int32), np.full(shape, -np.inf, best.scores.dtype), best.sizes.copy())
    wide.items[:, :before], wide.scores[:, :before] = best.items, best.scores
    return wide


def _topped_up(
    best: Top, sizes: np.ndarray, fallback: Top, mask: Mask, allowed: np.ndarray, members: np.ndarray
) -> Top:
    """Fill each row up to its size from the fallback, with `allowed` items that are listed as `members`."""
    full, short = _widened(best, int(sizes.max())), sizes > best.sizes
    items, scores, _ = fallback
    if len(allowed) and np.count_nonzero(short) > 1:  # spares each row passing over the rest
        items, scores = (part[:, allowed[items[0]]].copy() for part in (items, scores))
    orders = [(np.flatnonzero(short & ~mask.restricted), items, scores)]
    if len(rows := np.flatnonzero(short & mask.restricted)):  # each of these goes through its own few items
        own, shares = mask.take(rows), np.full(mask.n_items + 1, UNSCORED)
        shares[items[0]] = scores[0]
        orders.append((rows, *top(Scores(own.offsets, shares[own.items], own.items), len(own.items))[:2]))
    for order in orders:
        _top_up(*order, sizes.astype(np.int64), mask.arrays, allowed, members, *full)
    return full


@kernel
def _top_up(
    rows: np.ndarray,
    popular: np.ndarray,
    shares: np.ndarray,
    wanted: np.ndarray,
    mask: Any,
    allowed: np.ndarray,
    members: np.ndarray,
    items: np.ndarray,
    scores: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """Append `popular` items to `rows`. It and its `shares` have one row for all, or one for each."""
    held_by = np.zeros(len(mask[-1]), np.int32)  # row + 1
    for k, row in enumerate(rows):
        size, source = sizes[row], min(k, len(popular) - 1)
        lowest = scores[row, size - 1] if size else 1.0
        enter(mask, row)
        for item in items[row, :size]:
            held_by[item] = row + 1
        for place, item in enumerate(popular[source]):
            if size == wanted[row] or item < 0:
                break
            if held_by[item] == row + 1 or (len(allowed) and not allowed[item]):
                continue
            listing = listing_of(mask, row, item)
            if listing != BARRED and (len(members) == 0 or members[listing]):
                items[row, size], scores[row, size] = item, lowest - abs(lowest) * (1 - shares[source, place])
                held_by[item], size = row + 1, size + 1
        sizes[row] = size


@kernel
def _insert(items: np.ndarray, scores: np.ndarray, first: int, place: int, item: int, score: float) -> None:
    """Put an item among those from `first` up to `place`, which are in order of falling score."""
    while place > first and scores[place - 1] < score:
        items[place], scores[place] = items[place - 1], scores[place - 1]
        place -= 1
    items[place], scores[place] = item, score


@kernel
def _add_members(
    quotas: Any,
    mask: Any,
    offsets: np.ndarray,
    values: np.ndarray,
    named: np.ndarray,
    depth: int,
    spare: Any,
    short: np.ndarray,
    items: np.ndarray,
    scores: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """Add each quota's next best members to each row, and mark in `short` those that need the fallback."""
    (members, wanted, required, starts, codes), (held, more, more_scores) = quotas, spare
    dense = len(named) < len(values)
    for row in range(len(sizes)):
        own, size = values[offsets[row] : offsets[row + 1]], sizes[row]
        names = named[offsets[row] : offsets[row + 1]]
        enter(mask, row)
        for item in items[row, :size]:
            held[item] = 1  # and 2 for one that is added
        for quota in range(len(wanted)):
            has, found, lowest, counts = 0, 0, -np.inf, members[quota]
            for item in items[row, :size]:
                has += counts[listing_of(mask, row, item)]
            lacking, listed = wanted[quota] - has, codes[starts[quota] : starts[quota + 1]]
            for k in range((len(listed) if dense else len(own)) if lacking > 0 and size >= depth else 0):
                item = listed[k] if dense else names[k]
                score = own[item if dense else k]
                if score > lowest and held[item] != 1 and counts[listing_of(mask, row, item)]:
                    _insert(more, more_scores, 0, found, item, score)
                    found = min(found + 1, lacking)
                    lowest = more_scores[found - 1] if found == lacking else lowest
            short[quota] |= has + found < required[quota]
            for k in range(found):
                if not held[more[k]]:
                    _insert(items[row], scores[row], size, sizes[row], more[k], more_scores[k])
                    held[more[k]] = 2
                    sizes[row] += 1
        for item in items[row, : sizes[row]]:
            held[item] = 0
