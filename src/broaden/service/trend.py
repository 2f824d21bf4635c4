"""Keeps a model's trend live from the store's events. Every worker reads them all, so they all agree."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain, compress
from typing import Any

import numpy as np

from broaden.data.clock import HALF_LIVES
from broaden.data.dataset import Dataset
from broaden.data.histories import CLOCK_SKEW, JUST_NOW
from broaden.data.ids import Ids
from broaden.data.trend import Trend
from broaden.store.store import Store

_ROWS_A_READ = 20_000
_REPLAYED = 1_000_000  # of the latest events, at the start
_OVERLAP = 200  # events that are read again, since PostgreSQL may commit them out of order
_REMEMBERED = 200_000  # positives, and as many older ones, that are known to have been counted
_FEWEST_USERS = 3  # before an item that the model lacks is listed
_MOST_NEW_ITEMS = 200_000
_FASTEST = 10  # the trend fades at most this many times as fast as traffic replaces it
_DUTY, _BURST = 0.05, 0.5  # the share of the time, and the seconds at once, that posts spend on updates

Positive = tuple[str, float, float]  # the item, the trend's time and the weight


class LiveTrend:
    """The fitted trend, carried on by the events that the model has not read. A user counts once for an item.

    The trend keeps its own time, which each event moves on by at most `_step`, or one click after a quiet
    night would be all the trend; and a run of one user's events by at most `_stride`, or their visit would.
    It catches up as traffic returns, and depends on the events' order alone.
    """

    def __init__(self, data: Dataset, fitted: Trend, store: Store, clock: Callable[[], float]) -> None:
        self._data, self._store, self._clock = data, store, clock
        self._fitted = replace(fitted, clock=replace(fitted.clock, end=JUST_NOW / 2, bulk=np.empty(0)))
        usual = fitted.totals[3] * math.log(2) / HALF_LIVES[3]  # positives in a horizon
        self._step = _FASTEST * fitted.clock.horizon / max(usual, 1)
        self._stride = max(self._step, HALF_LIVES[0] * fitted.clock.horizon)
        self._lock = threading.Lock()
        self._credit, self._credited = _BURST, time.monotonic()
        self._listener: Any = None
        self._start(*store.last_event())

    def _start(self, last: int, deletions: str | None) -> None:
        self._last, self._items = max(last - _REPLAYED, 0), self._data.items
        self._trend = replace(self._fitted, counts=self._fitted.counts.astype(np.float64))
        self._latest: float | None = None  # the time of the latest event
        self._now, self._lag = self._fitted.now, 0.0  # the trend's own time, and what it has to catch up
        self._mover, self._left = None, 0.0  # the user who last moved it, and how much further they may
        self._deletions = deletions
        self._counted: tuple[set[int], set[int]] = set(), set()
        self._new: list[str] = []
        self._waiting: dict[str, list[Positive]] = {}  # of the new items that have too few

    def update(self, publish: Callable[[Ids, Trend | None], None], *, spare: bool = False) -> None:
        """Read the new events and, if they move the trend or `publish` is new, publish it and its items.

        With `spare`, that is left to a later call when updates have been positive too much time.
        """
        began = time.monotonic()
        credit = min(self._credit + _DUTY * (began - self._credited), _BURST)
        if (spare and credit < 0) or not self._lock.acquire(blocking=not spare):
            return
        try:
            before, (last, deletions) = (self._trend, self._latest), self._store.last_event()
            was_restored = last < self._last - _OVERLAP
            # Counts cannot be taken back one by one, so after a deletion they are made again as time allows.
            has_time = credit >= 0 and (last <= _ROWS_A_READ or not spare)
            if was_restored or (has_time and deletions != self._deletions):
                self._start(last, deletions)
            while self._last < last:
                until = min(self._last + _ROWS_A_READ, last)
                again = 0 if self._store.is_file else _OVERLAP
                self._count(self._store.events_between(self._last - again, until, self._data.absorbed))
                self._last = until
            if (self._trend, self._latest) != before or publish != self._listener:
                self._listener = publish
                publish(self._items, self._in_real_time())
        finally:
            self._credited = time.monotonic()
            self._credit = credit - (self._credited - began)
            self._lock.release()

    def _count(self, rows: Sequence[Any]) -> None:
        positives = self._positives(rows)
        codes = self._items.positions([item for item, _, _ in positives])
        counted, admitted = list(compress(positives, codes >= 0)), []
        if len(self._waiting) >= _MOST_NEW_ITEMS:
            self._waiting.clear()
        for positive in compress(positives, (codes < 0) & (len(self._new) < _MOST_NEW_ITEMS)):
            (earlier := self._waiting.setdefault(positive[0], [])).append(positive)
            admitted += [positive[0]] * (len(earlier) == _FEWEST_USERS)
        if admitted:
            counted += chain.from_iterable(map(self._waiting.pop, admitted))
            self._new += admitted
            self._items = self._data.items.extended(self._new)
        if counted:
            items, times, weights = zip(*counted, strict=True)
            codes, clock = self._items.positions(items), self._trend.clock
            self._trend += Trend.of_positives(
                codes, np.array(times), np.array(weights, np.float32), len(self._items), clock
            )

    def _positives(self, rows: Sequence[Any]) -> list[Positive]:
        """Return the positives that were not yet counted, and move the trend's time on."""
        feedback, now, end = self._data.feedback, self._clock(), self._fitted.now
        kinds = {kind for _, _, kind, *_ in rows if kind is None or feedback.knows(kind)}
        weights = dict(zip(kinds, np.fmax(*feedback.event_effects(list(kinds))).tolist(), strict=True))
        rated = feedback.rating_weights(np.array([row[3] for row in rows], np.float32)).tolist()
        positives = []
        for (user, item, kind, rating, when, quantity), of_rating in zip(rows, rated, strict=True):
            weight = weights.get(kind, 0) if rating is None else of_rating
            if weight <= 0 or (quantity is not None and quantity <= 0):
                continue
            when, key = min(when, now), hash((user, item))  # a fast clock must not age the rest
            if self._latest is None and when > end - CLOCK_SKEW:
                self._latest = min(when, end)  # a log in local time may seem to end after what follows it
            gap, age = 0.0, end - when
            if self._latest is not None:
                gap, age = max(when - self._latest, 0), max(self._latest - when, 0)
                self._latest = max(when, self._latest)
            self._lag = min(self._lag + gap, _FASTEST * self._fitted.clock.horizon)
            if not any(key in keys for keys in self._counted):
                if len(self._counted[0]) >= _REMEMBERED:
                    self._counted = set(), self._counted[0]
                self._counted[0].add(key)
                left = self._left if user == self._mover else self._stride
                step = min(self._lag, self._step, left)
                self._mover, self._left = user, left - step
                self._now, self._lag = self._now + step, self._lag - step
                positives.append((item, self._now - age, weight))
        return positives

    def _in_real_time(self) -> Trend | None:
        """Return the trend moved to the latest event's time, as histories have it; None before any event."""
        if self._latest is None and not self._counted[0]:
            return None
        trend, now = self._trend.rounded(), self._latest or self._fitted.now
        pause = now - trend.now
        return replace(trend, now=now, first=trend.first + pause, last=trend.last + pause)
