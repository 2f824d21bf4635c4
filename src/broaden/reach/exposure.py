"""`exposure`: maximise total relevance + μ · Σ ln(c + c₀), where c counts the lists that show an item.

At the optimum everyone gets the top n of relevance plus a bonus μ / (c + c₀) for each item. The bonuses
are solved on a sample of users at a few dial values and then frozen, so a request needs no state. They
decide which items are shown, not their order: a count does not depend on where in the list an item stands.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from broaden._numeric.checks import require, require_array
from broaden._numeric.compute import kernel, parallel
from broaden._numeric.lazy import Lazy
from broaden._numeric.pool import Pool
from broaden._numeric.progress import track
from broaden._numeric.sparse import Sparse, row_numbers
from broaden.data.settings import Settings
from broaden.reach.usage import Rescore, Usage, unchanged

KNOTS = 8  # dial values, evenly spaced up to 1
JOINT_VARIETY, JOINT_REACH = 0.3, 0.75  # where the dials are solved together
_JOINT_FROM = 0.4  # the reach below which variety does not upset the balance
_DILUTION = 0.15  # below that it only weakens the pull of bonuses that are matched to tastes, by this share
_OFFSET = 0.7  # c₀, as a share of the mean count
_ROUNDS = 32
_FIRST_STEP = 0.2  # in units of relevance; larger ones start swings that the rounds do not settle


def largest_bonus(reach: float) -> float:
    """Return μ / c₀, the bonus of an item that no one is shown."""
    return 4 * reach + 8 * reach**3


def rescorer(usage: Usage, settings: Settings) -> Rescore:
    bonuses = usage.exposure.get().bonuses(settings.reach)
    if bonuses.min() == bonuses.max():
        return unchanged
    varied = min(settings.variety / JOINT_VARIETY, 1) if settings.reach_by is None else 0
    share = float(np.interp(settings.reach, (_JOINT_FROM, JOINT_REACH), (0, 1)))
    if varied and usage.matched:
        bonuses = bonuses * np.float32(1 + _DILUTION * varied * (1 - share))
    if varied and share and (shift := usage.variety_shift.get()) is not None:
        bonuses = bonuses + np.float32(varied * share) * shift
    return lambda pool, best: pool.reranked(pool.relevance + bonuses.take(pool.items), shown_as_before=True)


@dataclass(frozen=True, eq=False)
class Exposure:
    """Each item's bonus at a few dial values, each solved when it is first asked for."""

    slots: int  # in the sample's lists
    offset: float  # c₀
    knots: list[Lazy[np.ndarray]]  # the bonuses from dial 0 to dial 1

    @classmethod
    def of(cls, pools: list[Pool], size: int, n: int, providers: Sparse | None = None) -> "Exposure":
        """Return the exposure of `size` items, the blank included. It takes `pools` over.

        With `providers`, which has each item's labels, it is those that are counted and given bonuses.
        """
        offered = np.zeros(size, bool)
        for pool in pools:
            offered[pool.items] = True
        slots = sum(int(np.minimum(pool.sizes, n).sum()) for pool in pools)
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
        """Average live traffic into the sample's counts. `shown` has each dial value's counts."""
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

    def check(self, size: int) -> None:
        require_array(self.table, np.float32, (KNOTS + 1, size), "exposure bonuses")
        require(np.isfinite(self.table).all() and self.offset > 0, "exposure bonuses")


def solve(
    pools: list[Pool], size: int, n: int, largest: float, offset: float, labels: Sparse | None = None
) -> np.ndarray | None:
    """Move each bonus towards the one that its count calls for. None where no bonuses even anything out.

    An item that many users rank alike jumps in and out of all their lists at once. Averaging the counts
    hides that until the bonuses are frozen, so each item has its own step, halved when it overshoots.
    """
    picks = [pool.first(min(n, pool.items.shape[1])) for pool in pools]
    count = size if labels is None else labels.width
    bonuses = np.full(count, largest * _OFFSET / (1 + _OFFSET), np.float32)  # as at the mean count
    steps, directions, lanes = np.full(count, _FIRST_STEP), np.zeros(count), min(len(pools), 8) or 1

    def counted(by_item: np.ndarray) -> np.ndarray:
        def lane_counts(lane: int) -> np.ndarray:
            counts = np.zeros(size, np.int32)
            for pool, picked in zip(pools[lane::lanes], picks[lane::lanes], strict=True):
                _repick(pool.items, pool.relevance, pool.sizes, by_item, largest, picked, counts)
            return counts

        counts = np.sum(parallel(lane_counts, range(lanes)), axis=0)
        return (
            counts
            if labels is None
            else np.bincount(labels.columns, counts[row_numbers(labels.offsets)], count)
        )

    plain = counts = counted(np.full(size, bonuses.max(initial=0)))
    for _ in range(_ROUNDS):
        gaps = largest * offset / (counts + offset) - bonuses
        turns, directions = np.sign(gaps) * directions, np.sign(gaps)
        steps *= np.where(turns < 0, 0.5, np.where(turns > 0, 1.15, 1))
        bonuses += directions * np.minimum(steps, np.abs(gaps))
        counts = counted(bonuses if labels is None else _by_item(bonuses, labels))
    # One user, or users who all rank alike, would only be given worse items.
    return bonuses if np.log1p(counts / offset).sum() > np.log1p(plain / offset).sum() + 1e-6 else None


def _by_item(bonuses: np.ndarray, labels: Sparse) -> np.ndarray:
    """Return the mean of each item's labels' bonuses. An item with no label gets none."""
    return (labels.row_sums(bonuses[labels.columns]) / np.maximum(labels.sizes, 1)).astype(np.float32)


@kernel
def _repick(
    items: np.ndarray,
    relevance: np.ndarray,
    sizes: np.ndarray,
    bonuses: np.ndarray,
    largest: float,
    picks: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Bring each row's picks up to date with the bonuses, and count them. Few change in a round."""
    merits, held = np.empty(items.shape[1], np.float32), np.empty(picks.shape[1], np.float32)
    for row in range(len(sizes)):
        own, size, n = picks[row], sizes[row], min(sizes[row], picks.shape[1])
        for slot in range(n):
            held[slot] = (
                relevance[row, np.uint32(own[slot])] + bonuses[np.uint32(items[row, np.uint32(own[slot])])]
            )
        weakest, floor = _least(held, n)
        while size > 1 and relevance[row, size * 3 // 4] + largest < floor:  # no bonus could lift the rest
            size = size * 3 // 4
        for k in range(size):
            merits[k] = relevance[row, k] + bonuses[np.uint32(items[row, k])]
        for slot in range(n):
            merits[np.uint32(own[slot])] = -np.inf
        for k in range(size):
            if merits[k] > floor:
                own[weakest], held[weakest] = k, merits[k]
                weakest, floor = _least(held, n)
        for slot in range(n):
            counts[np.uint32(items[row, np.uint32(own[slot])])] += 1


@kernel
def _least(values: np.ndarray, count: int) -> tuple[np.uint32, np.float32]:
    place, least = 0, np.float32(np.inf)
    for k in range(count):
        place, least = k if values[k] < least else place, min(values[k], least)
    return np.uint32(place), least
