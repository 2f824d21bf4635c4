"""Folds rows of a log into histories: one entry for each person and item."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from broaden._numeric.compute import kernel, stream
from broaden._numeric.sparse import offsets_of, row_numbers
from broaden.data.feedback import Feedback
from broaden.data.histories import JUST_NOW, Histories

_NO_FLOATS, _NO_TIMES, _NO_ROWS = np.empty(0, np.float32), np.empty(0), np.empty(0, np.int32)
_NO_PAIRS = np.empty((0, 2), np.float32)
_FEW_ROWS, _BLOCK_ROWS = 4096, 2**16


@dataclass(frozen=True, eq=False)
class Events:
    """The rows of a log, as columns. With neither amounts nor verdicts, each row adds 1."""

    users: np.ndarray  # int32
    items: np.ndarray  # int32
    amounts: np.ndarray | None = None  # float32: what the row adds
    verdicts: np.ndarray | None = None  # float32: the weight of a rating, like or dislike, or NaN
    ratings: np.ndarray | None = None  # float32
    times: np.ndarray | None = None  # float64
    recurrence: np.ndarray | None = None  # as in `Histories`, where a row stands for several positives
    verdict_ages: np.ndarray | None = None  # float32: how long before its time such a row had its verdict

    def __len__(self) -> int:
        return len(self.users)

    def take(self, rows: np.ndarray) -> "Events":
        """Return the rows with these numbers."""
        columns: Any = (None if values is None else values.take(rows, 0) for values in vars(self).values())
        return Events(*columns)

    def where(self, keep: np.ndarray) -> "Events":
        return self.take(np.flatnonzero(keep))

    def in_order(self) -> "Events":
        """Return a history's events with those that have no time placed just now, oldest first."""
        order = JUST_NOW + np.arange(len(self))
        times = order if self.times is None else np.where(np.isnan(self.times), order, self.times)
        return replace(self, times=times)

    def __add__(self, other: "Events") -> "Events":
        """Return these rows and then the other's."""

        def joined(name: str, dtype: type, absent: Any) -> np.ndarray | None:
            if getattr(self, name) is None and getattr(other, name) is None:
                return None
            values: np.ndarray = np.empty((len(self) + len(other), *np.shape(absent(self))), dtype)
            for part, rows in ((self, slice(len(self))), (other, slice(len(self), None))):
                values[rows] = absent(part) if getattr(part, name) is None else getattr(part, name)
            return values

        amounts = joined("amounts", np.float32, lambda part: part.verdicts is None)
        if amounts is None and (self.verdicts is None) != (other.verdicts is None):
            plain = [self.verdicts is None, other.verdicts is None]
            amounts = np.repeat(np.array(plain, np.float32), [len(self), len(other)])
        return Events(
            np.concatenate([self.users, other.users]),
            np.concatenate([self.items, other.items]),
            amounts,
            joined("verdicts", np.float32, lambda _: np.nan),
            joined("ratings", np.float32, lambda _: np.nan),
            joined("times", np.float64, lambda _: np.nan),
            joined("recurrence", np.float32, lambda _: (1, 0)),
            joined("verdict_ages", np.float32, lambda _: 0),
        )


def weighed(
    users: np.ndarray,
    items: np.ndarray,
    feedback: Feedback,
    ratings: np.ndarray | None = None,
    kinds: tuple[list[Any], np.ndarray] | None = None,
    quantities: np.ndarray | None = None,
    times: np.ndarray | None = None,
) -> Events:
    """Return a log's rows with their weights. `kinds` are the event types, and each row's or -1."""
    amounts = verdicts = None
    ratings = None if ratings is None else feedback.without_marks(ratings)
    if kinds is not None:
        amounts, verdicts = (effects[kinds[1]] for effects in feedback.event_effects([*kinds[0], None]))
        if ratings is not None:
            amounts[(kinds[1] < 0) & ~np.isnan(ratings)] = 0  # a bare rating is no click as well
        verdicts = None if np.isnan(verdicts).all() else verdicts
    elif ratings is not None and quantities is None and (unrated := np.isnan(ratings)).any():
        amounts = unrated.astype(np.float32)
    if quantities is not None:
        counts = np.where(np.isnan(quantities), np.float32(1), quantities)
        # A return is often logged with a negative quantity too, which must not cancel its sign.
        amounts = counts if amounts is None else amounts * np.where(amounts < 0, np.abs(counts), counts)
    if ratings is not None:
        rated = feedback.rating_weights(ratings)
        verdicts = rated if verdicts is None else np.where(np.isnan(rated), verdicts, rated)
    if (left := feedback.decay(times)) is not None:
        if amounts is None and verdicts is None:
            amounts = left
        else:
            amounts, verdicts = (None if values is None else values * left for values in (amounts, verdicts))
    return Events(users, items, amounts, verdicts, ratings, times)


def grouped(keys: np.ndarray, n_keys: int, order: np.ndarray = _NO_ROWS) -> tuple[np.ndarray, np.ndarray]:
    """A stable counting sort of the rows, taken in `order` if it is given: offsets, and the sorted rows."""
    offsets, rows = np.zeros(n_keys + 2, np.int64), np.empty(len(keys), np.int32)
    _counting_sort(keys, order, offsets, rows)
    return offsets[:-1], rows


@kernel
def _counting_sort(keys: np.ndarray, order: np.ndarray, offsets: np.ndarray, rows: np.ndarray) -> None:
    for row in range(len(keys)):
        offsets[keys[row] + 2] += 1
    for key in range(2, len(offsets)):
        offsets[key] += offsets[key - 1]
    for step in range(len(keys)):
        row = order[step] if len(order) else step
        cursor = keys[row] + 1
        rows[offsets[cursor]] = row
        offsets[cursor] += 1


def folded(events: Events, n_users: int, n_items: int) -> Histories:
    """Return histories with one entry for each user and item. The latest verdict, by time and row, stands."""
    size, is_rated, is_timed = len(events), events.ratings is not None, events.times is not None
    is_mixed = events.amounts is not None and events.verdicts is not None
    items, weights = np.empty(size, np.int32), np.empty(size, np.float32)
    ratings, times = np.empty(size * is_rated, np.float32), np.empty(size * is_timed)
    parts, recurrence = np.empty((size * is_mixed, 3), np.float32), np.empty((size * is_timed, 2), np.float32)
    sizes, count = np.zeros(n_users, np.int64), 0
    # Gathering a column at a time overlaps the cache misses, which the kernel would wait for one by one.
    for block in stream(events.take, _sorted_blocks(events, n_users, n_items)):
        count += _fold(
            block.users,
            block.items,
            _NO_FLOATS if block.amounts is None else block.amounts,
            _NO_FLOATS if block.verdicts is None else block.verdicts,
            _NO_FLOATS if block.ratings is None else block.ratings,
            _NO_TIMES if block.times is None else block.times,
            _NO_PAIRS if block.recurrence is None else block.recurrence,
            _NO_FLOATS if block.verdict_ages is None else block.verdict_ages,
            sizes,
            *(column[count:] for column in (items, weights, ratings, times, parts, recurrence)),
        )
    return Histories(
        offsets_of(sizes),
        items[:count],
        weights[:count],
        ratings[:count] if is_rated else None,
        times[:count] if is_timed else None,
        np.full(n_users, -1, np.int32),
        n_items,
        parts[:count] if is_mixed else None,
        recurrence[:count] if is_timed and recurrence[:count, 0].max(initial=0) > 1 else None,
    )


def _sorted_blocks(events: Events, n_users: int, n_items: int) -> list[np.ndarray]:
    """Return the rows in the order of user, item and row, in blocks of whole users."""
    if len(events) < _FEW_ROWS:  # a counting sort would go through the whole catalogue
        return [np.lexsort((events.items, events.users))]
    starts, order = grouped(events.users, n_users, grouped(events.items, n_items)[1])
    return np.split(order, starts[np.searchsorted(starts, range(_BLOCK_ROWS, len(order), _BLOCK_ROWS))])


@kernel
def _fold(
    users: np.ndarray,
    items: np.ndarray,
    amounts: np.ndarray,
    verdicts: np.ndarray,
    ratings: np.ndarray,
    times: np.ndarray,
    recurrence: np.ndarray,
    verdict_ages: np.ndarray,
    out_sizes: np.ndarray,
    out_items: np.ndarray,
    out_weights: np.ndarray,
    out_ratings: np.ndarray,
    out_times: np.ndarray,
    out_parts: np.ndarray,
    out_recurrence: np.ndarray,
) -> int:
    """Write one entry for each run of a user and an item, and count them. Absent columns are empty."""
    row = count = 0
    while row < len(users):
        user, item = users[row], items[row]
        amount, verdict, rating, verdict_time, last_time = 0.0, math.nan, math.nan, math.nan, math.nan
        positives, earliest, latest, previous = 0.0, math.inf, -math.inf, math.nan
        while row < len(users) and users[row] == user and items[row] == item:
            time = times[row] if len(times) else math.nan
            if time > last_time or last_time != last_time:
                last_time = time
            liked = len(verdicts) > 0 and verdicts[row] > 0
            if (liked or (amounts[row] > 0 if len(amounts) else len(verdicts) == 0)) and time == time:
                if time != previous and time != earliest and time != latest:
                    positives += recurrence[row, 0] if len(recurrence) else 1
                previous = time
                if time < JUST_NOW:
                    earliest = min(earliest, time - recurrence[row, 1] if len(recurrence) else time)
                    latest = max(latest, time)
            if len(amounts):
                amount += amounts[row]
            elif len(verdicts) == 0:
                amount += 1
            given = time - verdict_ages[row] if len(verdict_ages) else time
            if len(verdicts) and verdicts[row] == verdicts[row] and not given < verdict_time:
                verdict, verdict_time = verdicts[row], given
                rating = ratings[row] if len(ratings) else math.nan
            row += 1
        if verdict != verdict:
            weight = 1.0 if amount == 1 else math.copysign(math.log2(1 + abs(amount)), amount)
        elif verdict > 0 and amount > 0:
            weight = math.log2(2.0**verdict + amount)
        else:  # no number of clicks turns a dislike into a positive
            weight = verdict
        out_items[count], out_weights[count] = item, weight
        if len(ratings):
            out_ratings[count] = rating
        if len(times):
            out_times[count] = last_time
            span = (last_time if last_time < JUST_NOW else latest) - earliest
            out_recurrence[count, 0] = positives
            out_recurrence[count, 1] = span if positives > 1 and span > 0 else 0
        if len(out_parts):
            out_parts[count, 0], out_parts[count, 1] = amount, verdict
            out_parts[count, 2] = last_time - verdict_time
        out_sizes[user] += 1
        count += 1
    return count


def unfolded(histories: Histories) -> Events:
    """Return one event for each entry, which folds into it again."""
    amounts, verdicts = _parts(histories)
    users, times = row_numbers(histories.offsets), histories.times
    ages = None if histories.parts is None else np.ascontiguousarray(histories.parts[:, 2])
    return Events(
        users, histories.items, amounts, verdicts, histories.ratings, times, histories.recurrence, ages
    )


def _parts(histories: Histories) -> tuple[np.ndarray, np.ndarray]:
    """The amount and the verdict behind each weight."""
    if histories.parts is not None:
        return histories.parts[:, 0], histories.parts[:, 1]
    weights = histories.weights
    amounts = np.copysign(np.expm1(np.abs(weights) * np.float32(math.log(2))), weights)
    if histories.ratings is None:
        return amounts, np.full(len(weights), np.nan, np.float32)
    unrated = np.isnan(histories.ratings)
    return amounts * unrated, np.where(unrated, np.float32(np.nan), weights)


def merged(histories: Histories, more: Histories) -> Histories:
    """Add the same row of `more` to each history. The later verdict stands: by time, or else `more`'s."""
    if not len(more.items):
        return histories
    result = folded(unfolded(histories) + unfolded(more), len(more), histories.n_items)
    if len(more) > 1:
        np.copyto(result.users, histories.users, where=more.sizes == 0)
    return result


def events_of(histories: Histories) -> Events:
    """Return events that fold into these histories.

    Only the first and last of an entry's positives have known times. The others are scattered between them.
    """
    events = unfolded(histories)
    if histories.recurrence is None or histories.times is None or events.amounts is None:
        return events
    counts = np.maximum(histories.recurrence[:, 0], 1).astype(np.int64)
    offsets = offsets_of(counts)
    entries = row_numbers(offsets)
    back = np.random.default_rng(0).random(len(entries))
    back[offsets[:-1]], back[offsets[1:] - 1] = 1, 0
    return replace(
        events.take(entries),
        amounts=(events.amounts / counts).astype(np.float32)[entries],
        times=histories.times[entries] - back * histories.recurrence[entries, 1],
        recurrence=None,
    )


def decayed_anew(events: Events, feedback: Feedback, then: Feedback) -> Events:
    """Return the events with their decay counted as in `then`, and not as in `feedback`."""
    old, new = feedback.decay(events.times), then.decay(events.times)
    if old is None or new is None:
        return events
    amounts, verdicts = (None if v is None else v / old * new for v in (events.amounts, events.verdicts))
    return replace(events, amounts=amounts, verdicts=verdicts)
