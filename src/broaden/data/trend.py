"""How much each item has been taken lately."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from broaden._numeric.compute import kernel
from broaden.data.clock import HALF_LIVES, Clock
from broaden.data.histories import LONG_AGO, Histories

_BORROWED = 5.0  # positives that each half-life borrows from the next longer one


@dataclass(frozen=True, eq=False)
class Trend:
    """Each item's positives, faded at several half-lives. A user counts once for an item, at their last.

    The trends of different users, or of different periods, add up.
    """

    clock: Clock
    now: float  # the time of the latest event
    counts: np.ndarray  # float32, items × half-lives, and then all positives, dated or not
    first: np.ndarray  # float64: each item's first positive, or NaN
    last: np.ndarray  # float64

    @classmethod
    def of(cls, histories: Histories, clock: Clock) -> "Trend":
        times = np.full(len(histories.items), np.nan) if histories.times is None else histories.times
        spans = None if histories.recurrence is None else histories.recurrence[:, 1]
        trend = cls.of_positives(histories.items, times, histories.weights, histories.n_items, clock, spans)
        return trend.rounded()

    @classmethod
    def of_positives(
        cls,
        items: np.ndarray,
        times: np.ndarray,
        weights: np.ndarray,
        n_items: int,
        clock: Clock,
        spans: np.ndarray | None = None,
    ) -> "Trend":
        """Count, in float64, the entries whose weight is above 0. Each began its span before its time."""
        dated = clock.dated(times)
        now = float(np.max(times, where=dated, initial=LONG_AGO))
        counts, first, last = np.zeros((n_items, len(HALF_LIVES) + 1)), *np.full((2, n_items), np.nan)
        spans = np.empty(0, np.float32) if spans is None else spans
        _count(items, times, weights, spans, dated, now, HALF_LIVES * clock.horizon, counts, first, last)
        return cls(clock, now, counts, first, last)

    def rounded(self) -> "Trend":
        """Return the trend in float32. Rounding each part of a sum would let its batches order near ties."""
        return replace(self, counts=self.counts.astype(np.float32))

    def __add__(self, other: "Trend") -> "Trend":
        now, size = max(self.now, other.now), max(len(self.counts), len(other.counts))
        one, two = self.at(now).padded(size), other.at(now).padded(size)
        first, last = np.fmin(one.first, two.first), np.fmax(one.last, two.last)
        return Trend(self.clock, now, one.counts + two.counts, first, last)

    def at(self, now: float) -> "Trend":
        """Return the trend at a later moment, with nothing taken in between."""
        left = np.append(np.exp2((self.now - now) / (HALF_LIVES * self.clock.horizon)), 1)
        return replace(self, now=now, counts=self.counts * left.astype(self.counts.dtype))

    def padded(self, n_items: int) -> "Trend":
        if not (more := n_items - len(self.counts)):
            return self
        first, last = (np.append(times, np.full(more, np.nan)) for times in (self.first, self.last))
        return replace(self, counts=np.pad(self.counts, ((0, more), (0, 0))), first=first, last=last)

    def renumbered(self, codes: np.ndarray, n_items: int) -> "Trend":
        """Return the trend with its last items moved to `codes`. Items that come together add up."""
        kept = len(self.counts) - len(codes)
        parts = (part[:kept].copy() for part in (self.counts, self.first, self.last))
        moved = Trend(self.clock, self.now, *parts).padded(n_items)
        np.add.at(moved.counts, codes, self.counts[kept:])
        np.fmin.at(moved.first, codes, self.first[kept:])
        np.fmax.at(moved.last, codes, self.last[kept:])
        return moved

    @cached_property
    def totals(self) -> np.ndarray:
        return np.einsum("ij->j", self.counts, dtype=np.float64)

    @cached_property
    def shares(self) -> np.ndarray:
        """Each item's share of each column of `counts`. After a lull, a half-life leans on the next one."""
        shares, totals = self.counts.copy(), self.totals
        shares[:, -1] /= max(totals[-1], 1e-9)
        for column in reversed(range(len(HALF_LIVES))):
            shares[:, column] += _BORROWED * shares[:, column + 1]
            shares[:, column] /= totals[column] + _BORROWED
        return shares

    @cached_property
    def recent(self) -> np.ndarray:
        """Each item's share of the positives, at the half-life that predicts best."""
        return np.ascontiguousarray(self.shares[:, self.clock.best])


@kernel
def _count(
    items: np.ndarray,
    times: np.ndarray,
    weights: np.ndarray,
    spans: np.ndarray,
    dated: np.ndarray,
    now: float,
    half_lives: np.ndarray,
    counts: np.ndarray,
    first: np.ndarray,
    last: np.ndarray,
) -> None:
    for entry in range(len(items)):
        if weights[entry] <= 0:
            continue
        item, time, weight = items[entry], times[entry], min(weights[entry], 1.0)
        counts[item, -1] += weight
        if not dated[entry]:
            continue
        began = time - spans[entry] if len(spans) else time
        if not first[item] <= began:
            first[item] = began
        if not last[item] >= time:
            last[item] = time
        for column in range(len(half_lives) - 1, -1, -1):
            age = (now - time) / half_lives[column]
            if age > 24:  # lost in a float32 sum
                break
            counts[item, column] += weight * np.exp2(-age)
