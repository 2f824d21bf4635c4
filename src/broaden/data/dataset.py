"""Interactions with dense integer ids, and what is known about the items."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from broaden._numeric.cooccurrence import Cooccurrence, LocalCooccurrence
from broaden._numeric.progress import notes
from broaden._numeric.sparse import Sparse
from broaden.data.catalogue import Catalogue
from broaden.data.clock import Clock
from broaden.data.events import Events, decayed_anew, events_of, folded
from broaden.data.feedback import Feedback
from broaden.data.histories import LONG_AGO, Histories
from broaden.data.ids import Ids
from broaden.data.stopped import stopped_items
from broaden.data.totals import TOTALS, Totals
from broaden.data.trend import Trend

T = TypeVar("T")
_MANY_REPEATS = 0.2


@dataclass(frozen=True, eq=False)
class Dataset:
    """Users, items, their histories and the item table.

    Users and items are numbered by first appearance; items known only from the item table come last.
    """

    users: Ids
    items: Ids
    histories: Histories
    catalogue: Catalogue
    feedback: Feedback
    columns: dict[str, str] = field(default_factory=dict, kw_only=True)  # the one that was read for each role
    reading: dict[str, Any] = field(default_factory=dict, kw_only=True)  # the options that it was read with
    absorbed: dict[str, int] = field(default_factory=dict)  # for each event store, the last event read
    totals: Totals | None = None  # over all users, where `histories` holds only some of them or none
    # The timed rows behind `histories`, where some were folded together. A model file does not hold them.
    log: Events | None = None
    # For each item whose fields an event store has replaced, the item table's own.
    overridden: dict[str, dict[str, Any]] = field(default_factory=dict)
    guest_sales: dict[str, float] = field(default_factory=dict)  # items' latest times in rows with no user

    @cached_property
    def trend(self) -> Trend | None:
        """Each item's recent positives and the log's time scale, or None without usable times."""
        if self.totals:
            return self.totals.trend
        clock = Clock.of(self.histories)
        return Trend.of(self.histories, clock) if clock else None

    @cached_property
    def stopped(self) -> np.ndarray:
        """Which items have plainly stopped selling."""
        if self.totals and self.totals.stopped is not None:
            return self.totals.stopped
        trend = None if self.totals else self.trend
        if trend is None:
            return np.zeros(len(self.items), bool)
        return stopped_items(trend, self.summed, self.items, self.guest_sales)

    @cached_property
    def off_sale(self) -> np.ndarray:
        """Which items no dial may lift: by the item table's stock column, or else those that have stopped."""
        stock = self.catalogue.stock()
        return np.where(np.isnan(stock), self.stopped, stock <= 0)

    @cached_property
    def out_of_stock(self) -> np.ndarray:
        return self.catalogue.stock() <= 0

    @property
    def is_ordered(self) -> bool:
        """Whether the log was read with `ordered`, so that its times give only each user's order."""
        times = self.histories.times
        return times is not None and bool((times[:: len(times) // 1000 + 1] < LONG_AGO / 2).any())

    @property
    def events(self) -> Events:
        """The single interactions. Those of a loaded model are rebuilt from its histories."""
        return events_of(self.histories) if self.log is None else self.log

    @property
    def n_users(self) -> int:
        """How many users the totals are over, who on a cluster are more than `users` holds."""
        return self.totals.users if self.totals else len(self.histories)

    @property
    def has_interactions(self) -> bool:
        return self.totals is not None or len(self.histories.items) > 0

    def note_repeats(self) -> None:
        """Warn if many positives are for items that their users come back to, which lists leave out."""
        if (recurrence := self.histories.recurrence) is None:
            return
        counts, spans = recurrence.T  # a view, a cart and a purchase within a day are no repeats
        if (share := (counts[spans > 86400] - 1).sum(dtype=float) / counts.sum(dtype=float)) >= _MANY_REPEATS:
            notes.warning(
                "%.0f%% of the interactions repeat an item that the user had, and lists leave those out; "
                "to list them when they are due, give --repeats (repeats=True in Python)",
                100 * share,
            )

    def total(self, name: str) -> np.ndarray:
        """Each item's sum over all users of one of `TOTALS`."""
        return self.totals.by_item[name] if self.totals else TOTALS[name](self.histories, self.feedback)

    def products(self, rows: Callable[[Histories], Sparse]) -> Cooccurrence:
        """The co-occurrence XᵀX over all users, where X is `rows(histories)`.

        On a cluster `rows` gets part of the users at a time, so it must treat each history on its own.
        """
        return LocalCooccurrence(rows(self.histories))

    def summed(self, part: Callable[[Histories], T]) -> T:
        """The sum of `part(histories)` over all users, who on a cluster come some at a time."""
        return part(self.histories)

    def sample(self, size: int, seed: int = 0) -> "Dataset":
        """The data of users drawn at random, about `size` entries at most. Other users' rows are empty."""
        if len(self.histories.items) <= size:
            return self
        drawn = np.random.default_rng(seed).random(len(self.histories)) < size / len(self.histories.items)
        log = None if self.log is None else self.log.where(drawn[self.log.users])
        return replace(self.where(np.repeat(drawn, self.histories.sizes)), log=log)

    def cut(self, moment: float | np.ndarray, until: float = np.inf) -> tuple["Dataset", Histories]:
        """The data as it stood before `moment`, and what each user did from then to before `until`.

        `moment` is a time, or one for each user. An item taken on both sides is on both. Rows without a
        time come before; a later bulk import or stray time is on neither side.
        """
        histories, feedback = self.histories, self.feedback
        if histories.times is None:
            raise ValueError("only interactions with times can be cut")
        if self.log is None and histories.recurrence is None and feedback.half_life is None:
            after = histories.times >= (np.repeat(moment, histories.sizes) if np.ndim(moment) else moment)
            return self.where(~after), histories.where(after & self._dated_before(histories.times, until))
        events = self.events
        assert events.times is not None
        after = events.times >= (np.take(moment, events.users) if np.ndim(moment) else moment)
        then = feedback if feedback.now is None or np.ndim(moment) else replace(feedback, now=float(moment))
        earlier, later = (
            decayed_anew(events.where(part), feedback, then)
            for part in (~after, after & self._dated_before(events.times, until))
        )
        before, since = (
            replace(folded(part, len(histories), histories.n_items), users=histories.users)
            for part in (earlier, later)
        )
        return replace(self, histories=before, feedback=then, log=earlier, guest_sales={}), since

    def _dated_before(self, times: np.ndarray, until: float) -> np.ndarray:
        return (times < until) & (self.trend.clock.dated(times) if self.trend else True)

    def without_times(self) -> "Dataset":
        """The same interactions with neither times nor order."""
        return replace(self, histories=replace(self.histories, times=None, recurrence=None), log=None)

    def where(self, keep: np.ndarray) -> "Dataset":
        """The same users and items with only the interactions that `keep` marks."""
        return replace(self, histories=self.histories.where(keep), log=None, guest_sales={})

    def with_items(self, items: Ids) -> "Dataset":
        """The same data with more items, of which nothing is known; `items` starts with the present ones."""
        if items is self.items:  # keeps what has been computed
            return self
        histories = replace(self.histories, n_items=len(items))
        catalogue, totals = self.catalogue.padded(len(items)), self.totals and self.totals.padded(len(items))
        return replace(self, items=items, histories=histories, catalogue=catalogue, totals=totals)
