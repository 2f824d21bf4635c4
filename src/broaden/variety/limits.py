"""Caps, spacing and pins: the rules that hold while a list is being chosen."""

from typing import NamedTuple

import numpy as np

from broaden._numeric.compute import kernel
from broaden._numeric.pool import Pool
from broaden._numeric.sparse import Sparse
from broaden._numeric.top_k import gathered

_NONE = np.empty(0, np.int32)
NO_ROWS = np.empty((0, 0), np.int32)
NO_CAP = 2**31 - 1


class Limits(NamedTuple):
    """Listing i has the labels `groups[offsets[i]:offsets[i + 1]]`. With no labels, `caps` is empty."""

    offsets: np.ndarray = np.zeros(1, np.int64)
    groups: np.ndarray = _NONE
    caps: np.ndarray = _NONE  # the most that a list holds of each label
    distances: np.ndarray = _NONE  # how many places in a row hold at most one of each label
    span: int = 1  # the longest of those distances
    pinned: np.ndarray = _NONE  # how many of each row's first candidates are pins; empty where none are
    listings: np.ndarray | None = None  # of the pool's candidates, where those are not its items
    above: np.ndarray = NO_ROWS  # the listings in the places above each row's list, padded with -1 in front
    earliest: np.ndarray = NO_ROWS  # the first place that each of the pool's candidates may take

    def adding(self, labels: Sparse, cap: int = NO_CAP, distance: int = 1) -> "Limits":
        """Return these limits and one more, on each of the `labels` of the listings."""
        caps = np.append(self.caps, np.full(labels.width, cap, np.int32))
        distances = np.append(self.distances, np.full(labels.width, distance, np.int32))
        if len(self.caps):
            own = Sparse(self.offsets, self.groups, np.ones(len(self.groups), np.float32), len(self.caps))
            labels = Sparse.beside([own, labels])
        span = max(self.span, distance)
        return self._replace(
            offsets=labels.offsets, groups=labels.columns, caps=caps, distances=distances, span=span
        )

    def of(self, part: Pool) -> "Limits":
        """Return the limits for a part of the pool, whose `ranks` are positions in the whole."""
        if part.ranks is None:
            return self
        listings = None if self.listings is None else gathered(self.listings, part.ranks)
        earliest = gathered(self.earliest, part.ranks) if self.earliest.size else NO_ROWS
        return self._replace(listings=listings, earliest=earliest)

    def listings_of(self, pool: Pool) -> np.ndarray:
        return pool.items if self.listings is None else self.listings

    def gave_way(self, pool: Pool, picks: np.ndarray) -> bool:
        """Tell whether the greedy loop ran out of candidates that fit, for any of the pool's lists."""
        is_early = self.earliest.size and (gathered(self.earliest, picks) > np.arange(picks.shape[1])).any()
        return bool(
            is_early or picks.min() < 0 or self.crowded(gathered(self.listings_of(pool), picks)).any()
        )

    def crowded(self, listings: np.ndarray) -> np.ndarray:
        """Mark the places of each list that come too soon after another with the same label."""
        shown = np.hstack([self.above, listings]) if self.above.size else listings
        found = np.zeros(shown.shape, bool)
        if self.span > 1:
            _mark_crowded(self.offsets, self.groups, self.distances, self.span, shown, found)
        return found[:, self.above.shape[1] :]


NO_LIMITS = Limits()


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
def _mark_crowded(
    offsets: np.ndarray,
    groups: np.ndarray,
    distances: np.ndarray,
    span: int,
    listings: np.ndarray,
    found: np.ndarray,
) -> None:
    free_from = np.zeros(len(distances), np.int64)
    for row in range(len(listings)):
        for place, listing in enumerate(listings[row]):
            step = row * (listings.shape[1] + span) + place  # each row starts out of the last one's reach
            for label in groups[offsets[listing] : offsets[listing + 1]]:
                found[row, place] |= free_from[label] > step
                free_from[label] = step + distances[label]
