"""Reads a table of interactions, row by row as it stands, before any weighing."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from broaden._numeric.compute import parallel
from broaden._numeric.progress import notes
from broaden.data import arrow
from broaden.data.events import Events, weighed
from broaden.data.feedback import MAX_AMOUNT, Feedback, sample_of
from broaden.data.histories import LONG_AGO
from broaden.data.ids import Ids, gaps_in
from broaden.data.names import listed
from broaden.data.reading import Reading, option
from broaden.errors import InputError
from broaden.io import exports
from broaden.io.log_columns import LogColumns, log_columns
from broaden.io.roles import RATING_EVENT
from broaden.io.sheet import Sheet

_LARGE_ROWS = 5_000_000
_THREADED_ROWS = range(100_000, _LARGE_ROWS)  # beyond this, two raw columns at once cost too much memory


@dataclass(frozen=True, eq=False)
class Pairs:
    """The rows of a sheet that have both a user and an item."""

    users: Ids
    user_codes: np.ndarray
    items: Ids
    item_codes: np.ndarray
    rows: np.ndarray | None  # None for all
    first_rows: np.ndarray | None = None  # for each row of the sheet, the one that opens its order

    def row(self, place: int) -> int:
        return int(place if self.rows is None else self.rows[place])


def _each(jobs: list[Callable[[], Any]], rows: int) -> list[Any]:
    results = parallel(lambda job: job(), jobs) if rows in _THREADED_ROWS else [job() for job in jobs]
    if rows >= _THREADED_ROWS.start:  # Arrow would keep the raw columns' memory for later
        pa.default_memory_pool().release_unused()
    return results


def read_pairs(
    sheet: Sheet, taken: dict[str, str], may_be_empty: bool = False, log: LogColumns | None = None
) -> Pairs:
    """Read the users and items. Without a user column, all rows are one person's.

    In a `log`, guests have no user, and the later lines of an order take the user of its first.
    """

    def users_of() -> tuple[Ids, np.ndarray]:
        return sheet.ids(taken["user"]) if "user" in taken else Ids.of(np.zeros(sheet.size, np.int64))

    (users, user_codes), (items, item_codes) = _each([users_of, lambda: sheet.ids(taken["item"])], sheet.size)
    if log and len(guests := exports.guest_codes(sheet, users, user_codes)):
        user_codes = np.where(np.isin(user_codes, guests), np.int32(-1), user_codes)
    first_rows = None
    if log and (order := exports.order_lines(sheet, taken, user_codes, item_codes, bool(log.statuses))):
        first_rows = order[1]
        user_codes = arrow.spread(user_codes, first_rows, -1)
    if not sheet.size or min(user_codes.min(), item_codes.min()) >= 0:
        return Pairs(users, user_codes, items, item_codes, None, first_rows)
    whole = (user_codes >= 0) & (item_codes >= 0)
    rows, others = np.flatnonzero(whole), np.flatnonzero(~whole)
    halves = (user_codes[others] >= 0) | (item_codes[others] >= 0)
    lacking = int(halves.sum() + (~sheet.blank(others[~halves])).sum())
    if not len(rows) and not may_be_empty:
        raise sheet.error("no row has both a user and an item" if lacking else "a header but no rows")
    if lacking:
        notes.warning("%s: %s row(s) without a user or an item left out", sheet.name, f"{lacking:,}")
    (users, user_codes), (items, item_codes) = users.used(user_codes[rows]), items.used(item_codes[rows])
    if not sheet.typed:  # a closing "Total" must not turn numbered ids into text
        users, items = users.as_integers(), items.as_integers()
    return Pairs(users, user_codes, items, item_codes, rows, first_rows)


@dataclass(frozen=True, eq=False)
class Log:
    sheet: Sheet
    taken: dict[str, str]
    pairs: Pairs
    ratings: np.ndarray | None
    quantities: np.ndarray | None
    times: np.ndarray | None
    kinds: tuple[Ids, np.ndarray] | None  # event types, and each row's
    undone: np.ndarray | None  # which rows were cancelled or refunded

    def events(self, feedback: Feedback) -> Events:
        effects, ratings = None, None if self.ratings is None else feedback.without_marks(self.ratings)
        if self.kinds is not None:
            kinds, codes = self.kinds
            try:
                amounts, verdicts = feedback.event_effects([*kinds.values.to_pylist(), None])
            except InputError as error:
                remedy = f"or, if {self.taken['event']!r} holds no events, set --event-column none"
                raise self.sheet.error(f"{error}, {remedy}") from None
            effects = amounts[codes], verdicts[codes]
            if ratings is not None:
                effects[0][(codes < 0) & ~np.isnan(ratings)] = 0  # a bare rating is no click as well
        elif ratings is not None and self.quantities is None and (unrated := np.isnan(ratings)).any():
            effects = unrated.astype(np.float32), np.full(len(ratings), np.nan, np.float32)
        users, items = self.pairs.user_codes, self.pairs.item_codes
        quantities = self.quantities
        if quantities is not None and feedback.usual_quantities:
            quantities = quantities / feedback.usual_quantities.of_items(self.pairs.items.values)[items]
        events = weighed(users, items, feedback, ratings, effects, quantities, self.times)
        if self.undone is None or (events.amounts is None and events.verdicts is not None):
            return events
        amounts = np.ones(len(events), np.float32) if events.amounts is None else events.amounts
        return replace(events, amounts=np.where(self.undone, np.minimum(amounts, 0), amounts))


def read_log(
    sheet: Sheet,
    reading: Reading,
    feedback: Feedback | None = None,
    one_person: bool = False,
    like: Mapping[str, str] | None = None,
) -> Log:
    """Read a log's columns. After a fitted log, its `feedback` and its columns, `like`, settle any doubt."""
    rated = bool(feedback and feedback.scale)
    sheet = exports.with_products_unpacked(sheet)
    columns = log_columns(sheet, reading, one_person, rated, like)
    taken = dict(columns.taken)
    sheet = exports.with_items_unpacked(sheet, taken["item"])
    pairs = read_pairs(sheet, taken, log=columns)
    if pairs.first_rows is not None:
        shared = exports.only_on_first_rows(sheet, columns.statuses, pairs.first_rows)
        shared += [taken[role] for role in exports.OF_AN_ORDER if role in taken]
        sheet = exports.filled_down(sheet, shared, pairs.first_rows)
    kinds = _kinds(sheet, columns, pairs.rows)

    def amounts(role: str) -> np.ndarray | None:
        if role not in taken:
            return None
        gaps = "event" in taken or {"rating", "quantity"} <= set(taken) or role in columns.guessed
        rows = pairs.rows
        if role == "rating" and columns.by_event and kinds is not None:
            is_rating = np.array([bool(re.search(RATING_EVENT, str(k))) for k in kinds[0].values.to_pylist()])
            rows = np.arange(sheet.size) if rows is None else rows
            rows = np.where(arrow.spread(is_rating.astype(bool), kinds[1], True), rows, -1)
        numbers = sheet.numbers(taken[role], role, rows, gaps)
        if max(-np.fmin.reduce(numbers), np.fmax.reduce(numbers)) > MAX_AMOUNT:
            place = int(np.nanargmax(np.abs(numbers)))
            raise sheet.error(f"the {role} {numbers[place]:g} is beyond {MAX_AMOUNT:g}", pairs.row(place))
        return None if gaps and np.isnan(numbers).all() else numbers.astype(np.float32)

    def times_of() -> np.ndarray | None:
        try:
            return sheet.times(taken, pairs.rows, reading.date_format) if "time" in taken else None
        except InputError as error:
            if "time" not in columns.guessed or reading.date_format or reading.half_life:
                raise
            notes.warning("%s; no time is read", error)
            return None

    ratings, times, quantities = _each(
        [lambda: amounts("rating"), times_of, lambda: amounts("quantity")], sheet.size
    )
    taken = {
        role: name
        for role, name in columns.used.items()
        if role not in ("time", "clock") or times is not None
    }
    if reading.ordered and (times is None or not np.fmin.reduce(times) < np.fmax.reduce(times)):
        times = LONG_AGO + np.arange(len(pairs.user_codes))
    log = Log(sheet, taken, pairs, ratings, quantities, times, kinds, _undone(sheet, columns, pairs.rows))
    settled = rated or any(
        given is not None for given in (reading.rating_column, reading.like_from, reading.unrated)
    )
    if ratings is not None and quantities is None and not settled and _are_counts(log, ratings):
        notes.warning("%s: the ratings look like counts, and are read as quantities", sheet.name)
        taken = {"quantity" if role == "rating" else role: name for role, name in taken.items()}
        return replace(log, taken=taken, ratings=None, quantities=ratings)
    return log


def _kinds(sheet: Sheet, columns: LogColumns, rows: np.ndarray | None) -> tuple[Ids, np.ndarray] | None:
    """Return the event types and each row's, from the event column or from flags."""
    if columns.flags:
        events = [*columns.flags, "impression"]
        codes = np.array(len(columns.flags) if columns.unflagged else -1)
        for code, name in enumerate(columns.flags.values()):
            codes = np.where(sheet.numbers(name, f"flag {name!r}", rows, gaps=True) > 0, code, codes)
        return Ids(arrow.from_texts(events)), codes
    if "event" not in columns.taken:
        return None
    found, codes = sheet.ids(columns.taken["event"])
    return (found, codes) if rows is None else Ids.of(arrow.take(found.values, codes[rows]))


def _undone(sheet: Sheet, columns: LogColumns, rows: np.ndarray | None) -> np.ndarray | None:
    """Mark the rows that a status undoes."""
    if not columns.statuses:
        return None
    undone = np.zeros(sheet.size, bool)
    for name, labels in columns.statuses.items():
        cells = arrow.plain(sheet.column(name))
        undone |= arrow.to_numpy(pc.is_in(cells, arrow.from_texts(labels))) if labels else ~gaps_in(cells)
    undone = undone if rows is None else undone[rows]
    notes.warning(
        "%s: %s row(s) are cancelled, refunded or the like by %s, and count only as seen",
        sheet.name,
        f"{undone.sum():,}",
        listed(list(columns.statuses)),
    )
    return undone


def _are_counts(log: Log, ratings: np.ndarray) -> bool:
    """Tell counts from ratings by their long tail. A few outliers could be either, and are refused."""
    high, sample = np.fmax.reduce(ratings), sample_of(ratings)
    sample = np.abs(sample[sample != 0])
    if high <= 10 or not len(sample) or np.median(sample) > high / 5:
        return False
    if len(np.unique(ratings[ratings > 10])) >= 5:
        return True
    raise log.sheet.error(
        f"the rating {high:g} is far above the rest; correct it, or say what the column holds with "
        f"{option('quantity_column')} or --rating-column",
        log.pairs.row(int(np.nanargmax(ratings))),
    )
