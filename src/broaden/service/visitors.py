"""Each user's live state: their fitted history, their later events, and the items that fade for them."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import orjson

from broaden._numeric.cache import Cache
from broaden.data.dataset import Dataset
from broaden.data.events import merged
from broaden.data.histories import Histories
from broaden.data.ids import Ids, key_of
from broaden.io.history import histories_of
from broaden.store.store import Store

MEMORY = 14 * 86400  # seconds after which a showing is forgotten, and a faded item may return
_FADE_STEP = 0.5  # of relevance; a top-20 list spans about 3
_MAX_KEPT = 20_000


@dataclass(eq=False, slots=True)
class Visitor:
    history: Histories
    touched: frozenset[str] = frozenset()  # the items of all their stored events
    fades: dict[str, float] | None = None
    revision: str | None = None
    period: float = 0
    lists_shown: set[int] = field(default_factory=set)  # the digests of those of this period
    unknown: tuple[str, ...] = ()  # the items of their events that the history leaves out


class Visitors:
    """A cache of visitors. Each is kept until the user's events change or the period ends."""

    def __init__(self, data: Dataset, store: Store, fade_after: int) -> None:
        self._data, self._store, self._fade_after = data, store, fade_after
        self._live = data  # with the items that have come since the fit
        self._nobody = Histories.empty(1, len(data.items))
        self._kept = Cache[Visitor](_MAX_KEPT)

    def get(self, user: str | None, revision: str | None, period: float) -> Visitor:
        if user is None:
            return Visitor(self._nobody, period=period)
        load = partial(self._load, user, revision, period)
        while True:
            kept = self._kept.get(user, load)
            if kept.revision == revision and kept.period == period and not self._has_come(kept):
                return kept
            self.forget(user)

    def _load(self, user: str, revision: str | None, period: float) -> Visitor:
        events, touched = self._store.events_of(user, self._data.absorbed) if revision else ([], frozenset())
        code = self._data.users.positions([user])[0]
        history = self._data.histories.span(code, code + 1) if code >= 0 else self._nobody
        knows = self._data.feedback.knows  # an earlier model may have known more kinds of event
        rows = self._unread(history, [row for row in events if row["event"] is None or knows(row["event"])])
        codes = self._live.items.positions([row["item"] for row in rows])
        unknown = tuple({rows[place]["item"] for place in np.flatnonzero(codes < 0)})
        history = self.extended(history, rows)
        fades = self._fades(user, history, touched, period)
        return Visitor(history, touched, fades, revision, period, unknown=unknown)

    def _unread(self, history: Histories, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Leave out the clicks and purchases that a fitted export reaches to, for this user and item."""
        if not rows or history.times is None:
            return rows
        last = dict(zip(history.items.tolist(), history.times.tolist(), strict=True))
        codes = self._data.items.positions([row["item"] for row in rows]).tolist()
        amounts = self._data.feedback.event_effects([row["event"] for row in rows])[0].tolist()
        return [
            row
            for row, code, amount in zip(rows, codes, amounts, strict=True)
            if not (amount > 0 and row["rating"] is None and row["time"] <= last.get(code, 0))
        ]

    def _has_come(self, visitor: Visitor) -> bool:
        return bool(visitor.unknown) and self._live.items.positions(visitor.unknown).max() >= 0

    def follow(self, items: Ids) -> None:
        """Let histories hold these items, which begin with the model's own."""
        known, before = len(self._data.items), self._live.items.values
        if not items.values[known : len(before)].equals(before[known:]):  # the trend has started again
            self._kept = Cache(_MAX_KEPT)
        self._live = replace(self._data, items=items)

    def extended(self, history: Histories, rows: list[dict[str, Any]]) -> Histories:
        """A history with further events added, but for those on unknown items."""
        if not rows:
            return history
        data = self._live
        known = np.flatnonzero(data.items.positions([row["item"] for row in rows]) >= 0)
        return merged(history.among(len(data.items)), histories_of([rows[place] for place in known], data))

    def _fades(
        self, user: str, history: Histories, touched: frozenset[str], period: float
    ) -> dict[str, float] | None:
        """The relevance that each ignored item loses. Only finished periods count, so pages hold still."""
        showings = self._store.showings_to(user, period - MEMORY, period) if self._fade_after else []
        if len(showings) < self._fade_after:
            return None
        shown = {(when, item) for when, items in showings for item in orjson.loads(items)}
        counts = Counter(key_of(item) for _, item in shown)
        often = [item for item, count in counts.items() if count >= self._fade_after and item not in touched]
        ignored = compress(often, ~np.isin(self._live.items.positions(often), history.liked().columns))
        return {item: _FADE_STEP * (counts[item] - self._fade_after + 1) for item in ignored} or None

    def forget(self, user: str) -> None:
        self._kept.drop(user)
