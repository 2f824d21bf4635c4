"""The service's queries and writes. Any number of threads and processes may share a store."""

import json
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cache
from operator import itemgetter
from typing import Any, NamedTuple

from sqlalchemy import Column, ColumnElement, bindparam, cast, delete, func, null, select, update

from broaden.store.database import Database, insert
from broaden.store.location import database_url
from broaden.store.schema import about, events, impressions, showings, users

Row = dict[str, Any]

MAX_LIVE_EVENTS = 20_000  # of a user's events that are read one by one
_MAX_SHOWINGS = 1000
_ROWS_A_DELETE = 2000
_PROBE_BYTES = 2**20  # as much as the largest post

_KIND = events.c.item_id, events.c.event, events.c.rating
_POSITION = events.c.producer, events.c.sequence, events.c.number
_EVENT = select(*_KIND, events.c.time, events.c.quantity, *_POSITION)
_OF_USER = events.c.user_id == bindparam("user")
_LATEST_EVENTS = _EVENT.where(_OF_USER).order_by(events.c.number.desc()).limit(MAX_LIVE_EVENTS)
_LAST_OF_EACH_KIND = (
    select(func.max(events.c.number)).where(_OF_USER, events.c.number < bindparam("before")).group_by(*_KIND)
)
_EARLIER_EVENTS = _EVENT.where(events.c.number.in_(_LAST_OF_EACH_KIND)).order_by(events.c.number)
_LAST_EVENT = select(select(func.max(events.c.number)).scalar_subquery(), about.c.deletions)
_EVENTS_BETWEEN = (
    select(events.c.user_id, *_EVENT.selected_columns)
    .where(events.c.number > bindparam("after"), events.c.number <= bindparam("until"))
    .order_by(events.c.number)
)
_NAMED_EVENTS = (
    select(events.c.event_id, *_KIND)
    .where(_OF_USER, events.c.event_id.is_not(None))
    .order_by(events.c.number.desc())
    .limit(bindparam("limit"))
)
_IN_PERIODS = showings.c.period >= bindparam("since"), showings.c.period < bindparam("until")
_SHOWINGS = (
    select(showings.c.period, showings.c["items"])
    .where(showings.c.user_id == bindparam("user"), *_IN_PERIODS)
    .order_by(showings.c.period.desc())
    .limit(_MAX_SHOWINGS)
)


class State(NamedTuple):
    """Enough to tell whether anything that bears on a user's list has changed."""

    stock_revision: int
    revision: str | None  # None for a user with no events
    dials: Row | None


class Store(AbstractContextManager["Store"]):
    def __init__(self, location: str, write: bool) -> None:
        self.database = _open_database(location, write)
        self.name, self.is_file = self.database.name, self.database.is_file
        self.identity: str = self.database.rows(select(about.c.identity))[0][0]
        self._idle_producers: list[tuple[str, int]] = []  # each with its last sequence number
        self._unerased = True  # an earlier process may have left deleted rows on disk

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.database.close()

    def column(self, column: Column) -> ColumnElement[Any]:
        """Return a column, or null if this store predates it: a reader may not be allowed to migrate."""
        return column if self.database.version >= column.info["since"] else cast(null(), column.type)

    def state(self, user: str | None) -> State:
        return self.states([user])[0]

    def states(self, wanted: Sequence[str | None]) -> list[State]:
        """Return the state of each of a few users, from one query."""
        values = {f"user{place}": user for place, user in enumerate(wanted)}
        rows = self.database.rows(_states_query(len(wanted)), values)
        found, blank = {row[0]: State(*row[1:]) for row in rows}, State(rows[0][1], None, None)
        return [found.get(user, blank) for user in wanted]

    def events_of(self, user: str, absorbed: Mapping[str, int]) -> tuple[list[Row], frozenset[str]]:
        """Return a user's events that `absorbed` does not cover, oldest first, and all their events' items.

        Before the latest `MAX_LIVE_EVENTS`, repeats of one event on one item count once.
        """
        rows = self.database.rows(_LATEST_EVENTS, {"user": user})[::-1]
        if len(rows) == MAX_LIVE_EVENTS:
            rows = [*self.database.rows(_EARLIER_EVENTS, {"user": user, "before": rows[0].number}), *rows]
        later = [
            {"item": row[0], "event": row[1], "rating": row[2], "time": row[3], "quantity": row[4]}
            for row in rows
            if not self.covers(absorbed, row)
        ]
        return later, frozenset([row[0] for row in rows])

    def all_events(self, size: int) -> Iterator[Sequence[Any]]:
        """Yield each event's user, item, kind, rating, quantity, time, producer and sequence, in chunks."""
        producer = func.coalesce(self.column(events.c.producer), self.identity)
        sequence = func.coalesce(self.column(events.c.sequence), events.c.number)
        chosen = select(
            events.c.user_id, *_KIND, self.column(events.c.quantity), events.c.time, producer, sequence
        )
        return self.database.chunks(chosen.order_by(events.c.number), size)

    def last_event(self) -> tuple[int, str | None]:
        """Return the highest event number, or 0, and a value that changes whenever events are deleted."""
        last, deletions = self.database.rows(_LAST_EVENT)[0]
        return last or 0, deletions

    def events_between(self, after: int, until: int, absorbed: Mapping[str, int]) -> list[tuple]:
        """Return the user, item, kind, rating, time and quantity of a range of events, less `absorbed`."""
        rows = self.database.rows(_EVENTS_BETWEEN, {"after": after, "until": until})
        return [row[:6] for row in rows if not self.covers(absorbed, row)]

    def covers(self, absorbed: Mapping[str, int], row: Any) -> bool:
        """Tell whether a model has read an event, whose row ends in its producer, sequence and number."""
        return (row[-2] or row[-1]) <= absorbed.get(row[-3] or self.identity, 0)

    def named_events(self, user: str, limit: int) -> Sequence[Any]:
        """Return the id, item, event and rating of the user's latest events that have an id, newest first."""
        return self.database.rows(_NAMED_EVENTS, {"user": user, "limit": limit})

    def showings_to(self, user: str, since: float, until: float) -> Sequence[Any]:
        """Return the period and items of each of the user's latest showings."""
        return self.database.rows(_SHOWINGS, {"user": user, "since": since, "until": until})

    def exposures(self, since: float, until: float, limit: int) -> Iterator[Sequence[Any]]:
        """Return the period, user, reach and items of the latest showings that had exposure bonuses."""
        user, period, reach = showings.c.user_id, showings.c.period, showings.c.reach
        chosen = select(period, user, reach, showings.c["items"]).where(reach > 0, *_IN_PERIODS)
        latest = chosen.order_by(period.desc(), user, showings.c.number).limit(limit)
        return self.database.chunks(latest, 500, {"since": since, "until": until})

    def add_events(self, rows: list[Row]) -> int:
        """Store events, but for those whose user has sent their `event_id` before, and return how many."""
        if not rows:
            return 0
        try:
            producer, sequence = self._idle_producers.pop()
        except IndexError:
            producer, sequence = secrets.token_hex(6), 0
        revision, position = secrets.token_hex(8), {"producer": producer, "sequence": sequence + 1}
        touched = sorted({row["user_id"] for row in rows})  # in one order, so that writers cannot deadlock
        with self.database.transaction() as connection:
            insert(
                connection, users, [{"user_id": user, "revision": revision} for user in touched], "user_id"
            )
            added = insert(connection, events, [row | position for row in rows])
        # A producer whose write failed is never used again, since that write may yet commit.
        self._idle_producers.append((producer, sequence + 1))
        return added

    def add_impressions(self, shown: list[Row], counted: list[Row]) -> None:
        """Log the lists that were `shown`, and the showings among them."""
        with self.database.transaction() as connection:
            insert(connection, impressions, shown)
            insert(connection, showings, sorted(counted, key=itemgetter("user_id", "period")))

    def save_dials(self, user: str, dials: Row) -> None:
        with self.database.transaction() as connection:
            insert(
                connection,
                users,
                [{"user_id": user, "dials": json.dumps(dials) if dials else None}],
                "user_id",
            )

    def delete_event(self, user: str, event_id: str) -> Sequence[Any]:
        """Delete the user's event with this id, and return its producer, sequence and number, if any."""
        chosen = delete(events).where(events.c.user_id == user, events.c.event_id == event_id)
        revised = update(users).where(users.c.user_id == user).values(revision=secrets.token_hex(8))
        with self.database.transaction() as connection:
            connection.execute(revised)  # first, as in `add_events`, so that the two cannot deadlock
            if gone := connection.execute(chosen.returning(*_POSITION)).all():
                connection.execute(update(about).values(deletions=secrets.token_hex(8)))
        return gone

    def delete_user(self, user: str) -> dict[str, int]:
        """Delete all of a user's rows, and return how many events and impressions they had."""
        with self.database.transaction() as connection:
            gone = [
                connection.execute(delete(table).where(table.c.user_id == user)).rowcount
                for table in (users, events, impressions, showings)
            ]
            if gone[1]:
                connection.execute(update(about).values(deletions=secrets.token_hex(8)))
        self._unerased = True
        self.erase_deleted()
        return {"events": gone[1], "impressions": gone[2]}

    def erase_deleted(self) -> None:
        """Remove deleted users' rows from the disk, if a reader kept them there so far."""
        if self._unerased:
            self._unerased = False
            if not self.database.erase_deleted():
                self._unerased = True

    def prune(self, showings_before: float, impressions_before: float | None) -> bool:
        """Delete some of the old showings and impressions, and return whether more may be left."""
        deleted = 0
        for when, before in ((showings.c.period, showings_before), (impressions.c.time, impressions_before)):
            old = select(when.table.c.number).where(when < (before or 0)).limit(_ROWS_A_DELETE)
            with self.database.transaction() as connection:
                deleted += connection.execute(delete(when.table).where(when.table.c.number.in_(old))).rowcount
        return deleted > 0

    def check_writable(self) -> None:
        """Raise unless events can be stored. After any failed write, that takes a write to prove."""
        self.database.check_in_place()
        if self.database.write_failed:
            probe = {"user_id": "", "item_id": secrets.token_hex(_PROBE_BYTES // 2), "time": 0}
            with self.database.transaction() as connection:
                connection.execute(events.insert(), probe)
                connection.execute(delete(events).where(events.c.user_id == ""))
            self.database.write_failed = False


@cache
def _states_query(size: int) -> Any:
    """Return the query for so many users' states. SQLAlchemy is slow to expand a list at each call."""
    wanted = users.c.user_id.in_([bindparam(f"user{place}") for place in range(size)])
    chosen = select(users.c.user_id, about.c.stock_revision, users.c.revision, users.c.dials)
    return chosen.select_from(about.outerjoin(users, wanted))


def _open_database(location: str, write: bool) -> Database:
    url = database_url(location)
    if url.get_backend_name() == "sqlite":
        from broaden.store.sqlite import SqliteDatabase

        return SqliteDatabase(url, write)
    from broaden.store.postgres import PostgresDatabase

    return PostgresDatabase(url, write)
