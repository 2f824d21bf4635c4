"""Reads a table of interactions, row by row as it stands, before any weighing."""

import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from broaden._numeric.compute import parallel
from broaden._numeric.progress import notes
from broaden.data import arrow
from broaden.data.events import Events, weighed
from broaden.data.feedback import MAX_AMOUNT, Feedback, sample_of
from broaden.data.histories import CLOCK_SKEW, LONG_AGO
from broaden.data.ids import Ids, gaps_in
from broaden.data.names import listed
from broaden.data.reading import Reading, option
from broaden.errors import InputError
from broaden.io import exports
from broaden.io.log_columns import LogColumns, log_columns
from broaden.io.roles import RATING_EVENT
from broaden.io.sheet import Sheet

Kinds: TypeAlias = tuple[Ids, np.ndarray]  # the event types, and each row's
_THREADED_ROWS = range(100_000, 5_000_000)  # beyond this, two raw columns at once cost too much memory


@dataclass(frozen=True, eq=False)
class Pairs:
    """The users and the items in a sheet's rows."""

    sheet: Sheet
    users: Ids
    user_codes: np.ndarray
    items: Ids
    item_codes: np.ndarray
    rows: np.ndarray | slice = field(default_factory=lambda: slice(None))  # among those of the whole table

    def guest_sales(self, taken: dict[str, str], date_format: str | None) -> dict[str, float]:
        """Return each item's latest time among the rows that have no user, but for returns."""
        if "time" not in taken or self.user_codes.min(initial=0) >= 0:
            return {}
        rows, last = np.flatnonzero(self.item_codes >= 0), np.zeros(len(self.items))
        sheet, sold = self.sheet.take(rows), self.user_codes[rows] < 0  # all rows settle the date format
        with suppress(InputError):  # rows that are left out need not be well formed
            if "quantity" in taken:
                sold &= ~(sheet.numbers(taken["quantity"], "quantity", gaps=True) <= 0)
            np.fmax.at(last, self.item_codes[rows[sold]], _times(sheet, taken, date_format)[sold])
        return dict(zip(self.items.texts(np.flatnonzero(last)), last[last > 0].tolist(), strict=True))


def _run_all(jobs: list[Callable[[], Any]], rows: int) -> list[Any]:
    """Run the jobs that each read a column, at once if the table is of a size where that pays."""
    results = parallel(lambda job: job(), jobs) if rows in _THREADED_ROWS else [job() for job in jobs]
    if rows >= _THREADED_ROWS.start:  # Arrow would keep the raw columns' memory for later
        pa.default_memory_pool().release_unused()
    return results


def read_pairs(sheet: Sheet, taken: dict[str, str], may_be_empty: bool = False) -> Pairs:
    """Read the rows that have both a user and an item. With no user column, all are one person's."""
    return _with_both_ids(_every_row(sheet, taken), may_be_empty)


def _every_row(sheet: Sheet, taken: dict[str, str]) -> Pairs:
    """Read the ids of all the rows, with the code -1 where a row lacks one."""

    def users_of() -> tuple[Ids, np.ndarray]:
        return sheet.ids(taken["user"]) if "user" in taken else Ids.of(np.zeros(sheet.size, np.int64))

    users, items = _run_all([users_of, lambda: sheet.ids(taken["item"])], sheet.size)
    return Pairs(sheet, *users, *items)


def _as_orders(pairs: Pairs, columns: LogColumns) -> Pairs:
    """Leave a shop's guests without a user, and give an order's later lines what only its first has."""
    sheet, users, taken = pairs.sheet, pairs.user_codes, columns.taken
    if len(guests := exports.guest_codes(sheet, pairs.users, users)):
        users = np.where(np.isin(users, guests), np.int32(-1), users)
    if order := exports.order_lines(sheet, taken, users, pairs.item_codes, bool(columns.statuses)):
        shared = exports.only_on_first_rows(sheet, columns.statuses, order[1])
        shared += [taken[role] for role in exports.OF_AN_ORDER if role in taken]
        sheet, users = exports.filled_down(sheet, shared, order[1]), arrow.spread(users, order[1], -1)
    return replace(pairs, sheet=sheet, user_codes=users)


def _with_both_ids(pairs: Pairs, may_be_empty: bool = False) -> Pairs:
    """Leave out the rows that lack a user or an item, and count those that are not blank."""
    sheet, user_codes, item_codes = pairs.sheet, pairs.user_codes, pairs.item_codes
    if not sheet.size or min(user_codes.min(), item_codes.min()) >= 0:
        return pairs
    rows = np.flatnonzero((user_codes >= 0) & (item_codes >= 0))
    lacking = sheet.size - len(rows) - len(sheet.blank(np.flatnonzero((user_codes < 0) & (item_codes < 0))))
    if not len(rows) and not may_be_empty:
        raise sheet.error("no row has both a user and an item" if lacking else "a header but no rows")
    if lacking:
        sheet.warn(f"{lacking:,} row(s) without a user or an item left out")
    users, user_codes = pairs.users.used(user_codes[rows])
    items, item_codes = pairs.items.used(item_codes[rows])
    if not sheet.typed:  # a closing "Total" must not turn numbered ids into text
        users, items = users.as_integers(), items.as_integers()
    return Pairs(sheet.take(rows), users, user_codes, items, item_codes, rows)


@dataclass(frozen=True, eq=False)
class Log:
    """The columns of a log's rows that have both a user and an item."""

    taken: dict[str, str]
    pairs: Pairs
    ratings: np.ndarray | None
    quantities: np.ndarray | None
    times: np.ndarray | None
    kinds: Kinds | None
    undone: np.ndarray | None  # which rows were cancelled or refunded
    every_row: Pairs  # the guests' too

    def events(self, feedback: Feedback) -> Events:
        users, items, quantities = self.pairs.user_codes, self.pairs.item_codes, self.quantities
        if quantities is not None and feedback.usual_quantities:
            quantities = quantities / feedback.usual_quantities.of_items(self.pairs.items.values)[items]
        kinds = self.kinds and (self.kinds[0].values.to_pylist(), self.kinds[1])
        try:
            events = weighed(users, items, feedback, self.ratings, kinds, quantities, self.times)
        except InputError as error:
            remedy = f"or, if {self.taken['event']!r} holds no events, set --event-column none"
            raise self.pairs.sheet.error(f"{error}, {remedy}") from None
        if self.undone is None or (events.amounts is None and events.verdicts is not None):
            return events
        amounts = np.ones(len(events), np.float32) if events.amounts is None else events.amounts
        return replace(events, amounts=np.where(self.undone, np.minimum(amounts, 0), amounts))


def _times(sheet: Sheet, taken: dict[str, str], date_format: str | None) -> np.ndarray:
    """Read the times. One that has not come yet is a placeholder or a wrong clock, and counts as missing."""
    times = sheet.times(taken, date_format)
    is_future = times > time.time() + CLOCK_SKEW
    return np.where(is_future, np.nan, times) if is_future.any() else times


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
    taken = columns.used
    every_row = _as_orders(_every_row(exports.with_items_unpacked(sheet, taken["item"]), taken), columns)
    pairs = _with_both_ids(every_row)
    sheet, kinds = pairs.sheet, _kinds(pairs.sheet, columns)
    jobs = [partial(_amounts, sheet, columns, role, kinds) for role in ("rating", "quantity")]
    ratings, quantities, times = _run_all(
        [*jobs, partial(_times_if_clear, sheet, columns, reading)], sheet.size
    )
    taken = {role: name for role, name in taken.items() if role not in ("time", "clock") or times is not None}
    if reading.ordered and (times is None or not np.fmin.reduce(times) < np.fmax.reduce(times)):
        times = LONG_AGO + np.arange(sheet.size)
    settled = rated or (reading.rating_column, reading.like_from, reading.unrated) != (None, None, None)
    if ratings is not None and quantities is None and not settled and _are_counts(sheet, ratings):
        sheet.warn("the ratings look like counts, and are read as quantities")
        taken["quantity"], ratings, quantities = taken.pop("rating"), None, ratings
    undone = _undone(sheet, columns.statuses) if columns.statuses else None
    return Log(taken, pairs, ratings, quantities, times, kinds, undone, every_row)


def _amounts(sheet: Sheet, columns: LogColumns, role: str, kinds: Kinds | None) -> np.ndarray | None:
    """Read the ratings or the quantities, or return None if no row has one."""
    if role not in (taken := columns.taken):
        return None
    own, gaps = sheet, "event" in taken or {"rating", "quantity"} <= set(taken) or role in columns.guessed
    if role == "rating" and columns.by_event and kinds is not None:
        is_rating = np.array(
            [bool(re.search(RATING_EVENT, str(k))) for k in kinds[0].values.to_pylist()], bool
        )
        own = sheet.take(np.where(arrow.spread(is_rating, kinds[1], True), np.arange(sheet.size), -1))
    numbers = own.numbers(taken[role], role, gaps)
    if max(-np.fmin.reduce(numbers), np.fmax.reduce(numbers)) > MAX_AMOUNT:
        row = int(np.nanargmax(np.abs(numbers)))
        raise sheet.error(f"the {role} {numbers[row]:g} is beyond {MAX_AMOUNT:g}", row)
    return None if gaps and np.isnan(numbers).all() else numbers.astype(np.float32)


def _times_if_clear(sheet: Sheet, columns: LogColumns, reading: Reading) -> np.ndarray | None:
    """Read any times. A column that nothing named or asked for is left out if it cannot be read."""
    try:
        return _times(sheet, columns.taken, reading.date_format) if "time" in columns.taken else None
    except InputError as error:
        if "time" not in columns.guessed or reading.date_format or reading.half_life:
            raise
        notes.warning("%s; no time is read", error)
        return None


def _kinds(sheet: Sheet, columns: LogColumns) -> Kinds | None:
    """Return the event types and each row's, from the event column or from flags."""
    if not columns.flags:
        return sheet.ids(columns.taken["event"]) if "event" in columns.taken else None
    codes = np.array(len(columns.flags) if columns.unflagged else -1)
    for code, name in enumerate(columns.flags.values()):
        codes = np.where(sheet.numbers(name, f"flag {name!r}", gaps=True) > 0, code, codes)
    return Ids(arrow.from_texts([*columns.flags, "impression"])), codes


def _undone(sheet: Sheet, statuses: Mapping[str, list[str]]) -> np.ndarray:
    """Mark the rows that a status undoes."""
    undone = np.zeros(sheet.size, bool)
    for name, labels in statuses.items():
        cells = arrow.plain(sheet.column(name))
        undone |= arrow.to_numpy(pc.is_in(cells, arrow.from_texts(labels))) if labels else ~gaps_in(cells)
    sheet.warn(
        f"{undone.sum():,} row(s) are cancelled, refunded or the like by {listed(list(statuses))}, "
        "and count only as seen"
    )
    return undone


def _are_counts(sheet: Sheet, ratings: np.ndarray) -> bool:
    """Tell counts from ratings by their long tail. A few outliers could be either, and are refused."""
    high, sample = np.fmax.reduce(ratings), sample_of(ratings)
    sample = np.abs(sample[sample != 0])
    if high <= 10 or not len(sample) or np.median(sample) > high / 5:
        return False
    if len(np.unique(ratings[ratings > 10])) >= 5:
        return True
    raise sheet.error(
        f"the rating {high:g} is far above the rest; correct it, or say what the column holds with "
        f"{option('quantity_column')} or --rating-column",
        int(np.nanargmax(ratings)),
    )
