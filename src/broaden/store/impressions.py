"""Reads logged lists and events back: all of them for `audit`, and the latest for the gauges."""

import math
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, groupby
from operator import itemgetter
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Table, case, false, func, select

from broaden.errors import InputError
from broaden.store.experiments import LiveExperiment
from broaden.store.schema import events, impressions
from broaden.store.store import Store

NO_ARM = "(no arm)"
_ROWS_A_CHUNK = 5000
_SLOTS_A_CHUNK = 200_000
_EVENT, _SHOWN = events.c, impressions.c
_DEPTH = 100_000  # of a table's latest rows, which bounds the work however active the users are


class LoggedList(NamedTuple):
    user: str | None
    arm: str | None  # None outside the experiment, and NO_ARM for a list within it that no arm made
    shelf: str | None
    items: list[Any]
    responses: list[tuple[str, str | None, float | None]]  # item, event and rating, by the request's id


class ImpressionLog:
    """The lists that had been logged when this was made, each with its arm in one experiment."""

    def __init__(self, store: Store, experiment: LiveExperiment | None) -> None:
        self._store, self._database, self._experiment = store, store.database, experiment
        last = self._database.rows(select(func.max(_SHOWN.number)))[0][0]
        if last is None:
            raise InputError(f"the event store {store.name} has no impressions yet")
        self._logged = _SHOWN.number <= last
        self.n_events: int = self._database.rows(select(func.count()).select_from(events))[0][0]
        self._within: Any = false()
        if experiment:
            # By its number, since machines change over one by one; by the time, where none was logged.
            number = store.column(_SHOWN.experiment)
            self._within = (number == experiment.number) | (number.is_(None) & experiment.spans(_SHOWN.time))
        self._arm = case((self._within, func.coalesce(_SHOWN.arm, NO_ARM)))
        self._shelf = store.column(_SHOWN.shelf)
        self._dealt = self._logged, self._within, _SHOWN.arm.is_not(None)
        first = func.min(_SHOWN.time).label("time"), func.min(_SHOWN.number).label("number")
        by_user = select(_SHOWN.arm, _SHOWN.user_id, *first).where(*self._dealt)
        self._entered = by_user.group_by(_SHOWN.arm, _SHOWN.user_id).subquery()

    def users(self, by_shelf: bool = False) -> Iterator[Sequence[Any]]:
        """Yield each distinct pair of an arm, or else a shelf, and a user, in chunks. Either may be None."""
        pairs = select(self._shelf if by_shelf else self._arm, _SHOWN.user_id).where(self._logged)
        pairs = pairs.where(self._shelf.is_not(None)) if by_shelf else pairs
        return self._database.chunks(pairs.distinct(), _ROWS_A_CHUNK)

    def early_users(self) -> dict[str, int]:
        """Return how many of the first half of the experiment's users each arm got."""
        half = func.ntile(2).over(order_by=self._entered.c.number).label("half")
        users = select(self._entered.c.arm, half).subquery()
        return dict(self._database.rows(select(users.c.arm, func.count()).filter_by(half=1).group_by("arm")))

    def lists(self) -> Iterator[list[LoggedList]]:
        """Yield the lists in chunks, in the order in which they were logged."""
        query = (
            select(_SHOWN.number, _SHOWN.user_id, self._arm, self._shelf, _SHOWN["items"])
            .add_columns(_EVENT.item_id, _EVENT.event, _EVENT.rating)
            .select_from(impressions.outerjoin(events, _EVENT.request_id == _SHOWN.request_id))
            .where(self._logged)
            .order_by(_SHOWN.number)
        )
        rows = chain.from_iterable(self._database.chunks(query, _ROWS_A_CHUNK))
        chunk, slots = [], 0
        for _, group in groupby(rows, itemgetter(0)):
            joined = list(group)
            _, user, arm, shelf, items, item, _, _ = joined[0]
            responses = [] if item is None else [row[5:] for row in joined]
            chunk.append(LoggedList(user, arm, shelf, orjson.loads(items), responses))
            slots += len(chunk[-1].items) + 1
            if slots >= _SLOTS_A_CHUNK:
                yield chunk
                chunk, slots = [], 0
        if chunk:
            yield chunk

    def activity(self) -> Iterator[Sequence[Any]]:
        """Yield the events of the arms' users in chunks, from each one's first list to the experiment's end.

        A row has the arm, user, item, event, rating and quantity.
        """
        # Without `distinct`, SQLite would scan the lists again for each event.
        entered, requests = self._entered, select(_SHOWN.request_id).where(*self._dealt).distinct().subquery()
        end = (self._experiment and self._experiment.ended) or math.inf
        # Another machine may have gone on with the experiment.
        end = (
            self._database.rows(select(func.max(_SHOWN.time)).where(_SHOWN.time > end, *self._dealt))[0][0]
            or end
        )
        query = (
            select(entered.c.arm, _EVENT.user_id, _EVENT.item_id, _EVENT.event, _EVENT.rating)
            .add_columns(func.coalesce(self._store.column(_EVENT.quantity), 1.0))
            .join_from(entered, events, _EVENT.user_id == entered.c.user_id)
            .outerjoin(requests, _EVENT.request_id == requests.c.request_id)
            # A response to a list came after it, whatever the client's clock says.
            .where((_EVENT.time >= entered.c.time) | requests.c.request_id.is_not(None), _EVENT.time < end)
        )
        return self._database.chunks(query, _ROWS_A_CHUNK)


def latest_events(store: Store, limit: int) -> Sequence[Any]:
    """Return the user, item, producer, sequence and number of each, newest first."""
    chosen = select(_EVENT.user_id, _EVENT.item_id, _EVENT.producer, _EVENT.sequence, _EVENT.number)
    return store.database.rows(chosen.order_by(_EVENT.number.desc()).limit(limit))


def events_since(store: Store, users: Collection[str], since: float, limit: int) -> Sequence[Any]:
    """Return the user, item, event, rating and time of these users' events, oldest first."""
    chosen = select(_EVENT.user_id, _EVENT.item_id, _EVENT.event, _EVENT.rating, _EVENT.time)
    theirs = chosen.where(_EVENT.user_id.in_(users), _EVENT.time >= since, _is_late(events))
    return store.database.rows(theirs.order_by(_EVENT.time, _EVENT.number).limit(limit))


def latest_lists(store: Store, route: str, since: float, limit: int) -> Sequence[Any]:
    """Return the items of the latest first pages."""
    chosen = select(_SHOWN["items"]).where(*_first_pages(route, since))
    return store.database.rows(chosen.order_by(_SHOWN.number.desc()).limit(limit))


def first_lists(store: Store, route: str, users: Collection[str], since: float) -> Sequence[Any]:
    """Return the user, time and items of the first list that each of these users got from a time on."""
    theirs = _SHOWN.user_id.in_(users), *_first_pages(route, since)
    firsts = select(func.min(_SHOWN.number)).where(*theirs).group_by(_SHOWN.user_id)
    chosen = select(_SHOWN.user_id, _SHOWN.time, _SHOWN["items"])
    return store.database.rows(chosen.where(_SHOWN.number.in_(firsts)))


def _first_pages(route: str, since: float) -> tuple[Any, ...]:
    # Adding 0 keeps the planner off the index by time, which may span most of the table.
    return _SHOWN.route == route, _SHOWN.page == 1, _SHOWN.time + 0 >= since, _is_late(impressions)


def _is_late(table: Table) -> Any:
    return table.c.number > select(func.max(table.c.number)).correlate(None).scalar_subquery() - _DEPTH
