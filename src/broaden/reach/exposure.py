"""`exposure`: list each user's candidates in the order of

    relevance + w · (0.6 · likeness to the user's taste + c₀ / (c + c₀))

where c counts an item's showings, each weighted by its place as nDCG weighs it. That maximises relevance plus
Σ ln(c + c₀). The last term, an item's bonus, is solved on a sample of users at a few dial values and then
frozen, so a request needs no state.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from broaden._numeric.compute import kernel, parallel
from broaden._numeric.lazy import Lazy
from broaden._numeric.pool import Pool, steepened
from broaden._numeric.progress import track
from broaden._numeric.sparse import Sparse, row_numbers
from broaden._numeric.top_k import Top, discounts
from broaden.data.settings import Settings
from broaden.reach.usage import Rescore, Usage

KNOTS = 8  # dial values, evenly spaced up to 1
_TASTE = 0.6  # so that each item goes to the users whom it suits
_OFFSET = 0.7  # c₀, as a share of the mean count
_ROUNDS = 24
_FIRST_STEP = 0.2  # in units of relevance; larger ones start swings that the rounds do not settle


def largest_bonus(reach: float) -> float:
    """Return w, the bonus of an item that no one is shown."""
    return 4 * reach + 8 * reach**3


def rescorer(usage: Usage, settings: Settings) -> Rescore | None:
    bonuses = usage.exposure.get().bonuses(settings.reach)
    if bonuses.min() == bonuses.max():
        return None
    if usage.off_sale is not None:  # the plain list may hold it, but it must not rise there
        bonuses = np.where(usage.off_sale[: len(bonuses)], np.float32(0), bonuses)
    taste = 0.0 if settings.reach_by else _TASTE * largest_bonus(settings.reach)

    def rescore(pool: Pool, best: Top, likeness: Callable[[], np.ndarray], starts: Any) -> Pool:
        pool = pool.reranked(pool.relevance + bonuses.take(pool.items) + (taste and taste * likeness()))
        steep = steepened(pool.relevance, starts)  # or variety would find the tail level
        return pool._replace(relevance=steep)

    return rescore


class Block(NamedTuple):
    """Some users of the sample."""

    items: np.ndarray
    relevance: np.ndarray  # falling
    sizes: np.ndarray
    likeness: np.ndarray  # to each user's taste


@dataclass(frozen=True, eq=False)
class Exposure:
    """Each item's bonus at a few dial values, each solved when it is first asked for."""

    slots: int  # in the sample's lists, weighted by place
    offset: float  # c₀
    knots: list[Lazy[np.ndarray]]  # the bonuses from dial 0 to dial 1

    @classmethod
    def of(cls, pools: list[Block], size: int, n: int, providers: Sparse | None = None) -> "Exposure":
        """Return the exposure of `size` items, the blank included. It takes `pools` over.

        With `providers`, which has each item's labels, it is those that are counted and given bonuses.
        """
        offered = np.zeros(size, bool)
        for pool in pools:
            offered[pool.items] = True
        n = min(n, max((pool.items.shape[1] for pool in pools), default=1))
        totals = np.append(0, discounts(n).cumsum())
        slots = round(sum(totals[np.minimum(pool.sizes, n)].sum() for pool in pools))
        labels = None if providers is None else providers.take(np.flatnonzero(offered))
        counted = offered[:-1].sum() if labels is None else len(np.unique(labels.columns))
        offset = _OFFSET * max(slots, 1) / max(int(counted), 1)
        places = np.cumsum(offered, dtype=np.int32) - 1  # the solver's work then follows the sample's size
        for pool in pools:
            pool.items[:] = places.take(pool.items)

        def solved(largest: float) -> np.ndarray:
            bonuses = np.full(size, largest, np.float32)
            if (
                largest
                and (found := solve(pools, int(offered.sum()), n, largest, offset, labels)) is not None
            ):
                if providers is not None:
                    return _by_item(found, providers)
                bonuses[offered] = found
            return bonuses

        return cls(slots, offset, [Lazy(partial(solved, largest_bonus(k / KNOTS))) for k in range(KNOTS + 1)])

    @classmethod
    def of_table(cls, slots: int, offset: float, table: np.ndarray) -> "Exposure":
        return cls(slots, offset, [Lazy.of(row) for row in table])

    @property
    def table(self) -> np.ndarray:
        """A copy of the bonuses, as knots × items."""
        return np.stack([knot.get() for knot in self.knots])

    def warm(self) -> None:
        """Solve every knot now."""
        for knot in track(self.knots, "Balancing exposure", len(self.knots)):
            knot.get()

    def bonuses(self, reach: float) -> np.ndarray:
        knot, beyond = int(reach * KNOTS), np.float32(reach * KNOTS % 1)
        below = self.knots[knot].get()
        return below + beyond * (self.knots[knot + 1].get() - below) if beyond else below

    def refreshed(self, shown: Mapping[float, np.ndarray]) -> "Exposure":
        """Average live traffic into the sample's counts. `shown` has each dial value's, by place."""
        table = self.table
        for knot in range(1, KNOTS + 1):
            real = np.zeros(table.shape[1])
            for reach, counts in shown.items():
                real[: len(counts)] += max(1 - abs(reach * KNOTS - knot), 0) * counts
            if real.any():
                pull = largest_bonus(knot / KNOTS) * self.offset
                solved = pull / table[knot] - self.offset
                table[knot] = pull / ((solved + real) * self.slots / (self.slots + real.sum()) + self.offset)
        return Exposure.of_table(self.slots, self.offset, table)


def solve(
    pools: list[Block], size: int, n: int, largest: float, offset: float, labels: Sparse | None = None
) -> np.ndarray | None:
    """Move each bonus towards the one that its count calls for. None where no bonuses even anything out.

    An item that many users rank alike jumps in and out of all their lists at once. Averaging the counts
    hides that until the bonuses are frozen, so each item has its own step, halved when it overshoots.
    """
    count = size if labels is None else labels.width
    bonuses = np.full(count, largest * _OFFSET / (1 + _OFFSET), np.float32)  # as at the mean count
    steps, directions, lanes = np.full(count, _FIRST_STEP), np.zeros(count), min(len(pools), 8) or 1
    lists = [np.tile(np.arange(n, dtype=np.int32), (len(pool.sizes), 1)) for pool in pools]

    def counted(by_item: np.ndarray, taste: float) -> np.ndarray:
        def lane_counts(lane: int) -> np.ndarray:
            counts = np.zeros(size)
            for pool, listed in zip(pools[lane::lanes], lists[lane::lanes], strict=True):
                _count(*pool, by_item, np.float32(taste), largest + taste, discounts(n), listed, counts)
            return counts

        counts = np.sum(parallel(lane_counts, range(lanes)), axis=0)
        return (
            counts
            if labels is None
            else np.bincount(labels.columns, counts[row_numbers(labels.offsets)], count)
        )

    plain = counts = counted(np.zeros(size, np.float32), 0)
    for _ in range(_ROUNDS):
        gaps = largest * offset / (counts + offset) - bonuses
        turns, directions = np.sign(gaps) * directions, np.sign(gaps)
        steps *= np.where(turns < 0, 0.5, np.where(turns > 0, 1.15, 1))
        bonuses += directions * np.minimum(steps, np.abs(gaps))
        counts = counted(bonuses if labels is None else _by_item(bonuses, labels), _TASTE * largest)
    # One user, or users who all rank alike, would only be given worse items.
    return bonuses if np.log1p(counts / offset).sum() > np.log1p(plain / offset).sum() + 1e-6 else None


def _by_item(bonuses: np.ndarray, labels: Sparse) -> np.ndarray:
    """Return the mean of each item's labels' bonuses. An item with no label gets none."""
    return (labels.row_sums(bonuses[labels.columns]) / np.maximum(labels.sizes, 1)).astype(np.float32)


@kernel
def _count(
    items: np.ndarray,
    relevance: np.ndarray,
    sizes: np.ndarray,
    likeness: np.ndarray,
    bonuses: np.ndarray,
    taste: float,
    most_lift: float,
    weights: np.ndarray,
    lists: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Make each row's list under the bonuses, and add the weight of each place to its item's count.

    `lists` holds the last round's positions, whose worst merit is a floor that few others reach.
    """
    merits, last = np.empty(len(weights), np.float32), len(weights) - 1
    for row in range(len(sizes)):
        listed, floor, filled = lists[row], np.float32(np.inf), 0
        for k in listed[: sizes[row]]:
            floor = min(floor, relevance[row, k] + taste * likeness[row, k] + bonuses[items[row, k]])
        floor -= np.float32(1e-4 * (1 + abs(floor)))  # the sum below may be rounded otherwise
        for k in range(sizes[row]):
            if relevance[row, k] + most_lift < floor:
                break
            merit = relevance[row, k] + taste * likeness[row, k] + bonuses[np.uint32(items[row, k])]
            if merit > floor:
                place, filled = min(filled, last), filled + 1
                while place and merits[place - 1] < merit:
                    listed[place], merits[place] = listed[place - 1], merits[place - 1]
                    place -= 1
                listed[place], merits[place] = k, merit
                floor = merits[last] if filled > last else floor
        for place in range(min(filled, len(weights))):
            counts[items[row, listed[place]]] += weights[place]
