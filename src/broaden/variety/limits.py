"""Caps, spacing and pins: the rules that hold while a list is being chosen."""

from typing import Any, NamedTuple

import numpy as np

from broaden._numeric.compute import kernel
from broaden._numeric.pool import Pool
from broaden._numeric.sparse import Sparse
from broaden._numeric.top_k import gathered

_NONE = np.empty(0, np.int32)


class Limits(NamedTuple):
    """Listing i has the labels `groups[offsets[i]:offsets[i + 1]]`. With no labels, `caps` is empty."""

    offsets: np.ndarray = np.zeros(1, np.int64)
    groups: np.ndarray = _NONE
    caps: np.ndarray = _NONE  # the most that a list holds of each label
    distances: np.ndarray = _NONE  # how many places in a row hold at most one of each label
    pinned: np.ndarray = _NONE  # how many of each row's first candidates are pins; empty where none are
    listings: np.ndarray | None = None  # of the pool's candidates, where those are not its items

    def adding(self, labels: Sparse, cap: int = 2**31 - 1, distance: int = 1) -> "Limits":
        """Return these limits and one more, on each of the `labels` of the listings."""
        caps = np.append(self.caps, np.full(labels.width, cap, np.int32))
        distances = np.append(self.distances, np.full(labels.width, distance, np.int32))
        if len(self.caps):
            own = Sparse(self.offsets, self.groups, np.ones(len(self.groups), np.float32), len(self.caps))
            labels = Sparse.beside([own, labels])
        return self._replace(offsets=labels.offsets, groups=labels.columns, caps=caps, distances=distances)

    def of(self, part: Pool) -> "Limits":
        """Return the limits for a part of the pool, whose `ranks` are positions in the whole."""
        if self.listings is None or part.ranks is None:
            return self
        return self._replace(listings=gathered(self.listings, part.ranks))

    def listings_of(self, pool: Pool) -> np.ndarray:
        return pool.items if self.listings is None else self.listings


NO_LIMITS = Limits()


def enforced(pool: Pool, picks: np.ndarray, limits: Limits) -> np.ndarray:
    """Return the pins, then the picks, then the rest by relevance: as many of them as the caps let in."""
    kept = np.full_like(picks, -1)
    _enforce(limits.listings_of(pool), pool.sizes, (*limits[:3], limits.pinned), picks, kept)
    return kept


@kernel
def fits(offsets: np.ndarray, groups: np.ndarray, room: np.ndarray, item: int) -> bool:
    for entry in range(offsets[item], offsets[item + 1]):  # noqa: SIM110, as Numba has no generators
        if room[groups[entry]] <= 0:
            return False
    return True


@kernel
def use_room(offsets: np.ndarray, groups: np.ndarray, room: np.ndarray, item: int, amount: int) -> None:
    for entry in range(offsets[item], offsets[item + 1]):
        room[groups[entry]] -= amount


@kernel
def _enforce(items: np.ndarray, sizes: np.ndarray, limits: Any, picks: np.ndarray, kept: np.ndarray) -> None:
    offsets, groups, caps, pinned = limits
    room, taken_in, n = caps.copy(), np.zeros(items.shape[1], np.int64), picks.shape[1]
    for row in range(len(items)):
        pins, count = pinned[row] if len(pinned) else 0, 0
        for turn in range(pins + n + sizes[row]):
            position = (
                turn if turn < pins else picks[row, turn - pins] if turn < pins + n else turn - pins - n
            )
            if position < 0 or taken_in[position] == row + 1:
                continue
            if len(caps):
                if not fits(offsets, groups, room, items[row, position]):
                    continue
                use_room(offsets, groups, room, items[row, position], 1)
            kept[row, count], taken_in[position] = position, row + 1
            count += 1
            if count == n:
                break
        for slot in range(count if len(caps) else 0):
            use_room(offsets, groups, room, items[row, kept[row, slot]], -1)
