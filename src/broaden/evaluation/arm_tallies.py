"""Measures logged lists and events a chunk at a time, and sums them by arm, so that none is kept."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, partial
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import xxhash
from scipy.sparse import coo_array

from broaden._numeric.sparse import offsets_of, row_numbers
from broaden.data.feedback import PURCHASES
from broaden.data.ids import key_of
from broaden.data.names import normalised
from broaden.evaluation.judge import Judge
from broaden.evaluation.measures import measured

if TYPE_CHECKING:
    from broaden.store.impressions import LoggedList

RESPONSES = {"click_rate": "clicks", "conversion_rate": "conversions"}  # each rate, and its total
VARIETY = "seen_sameness", "sameness", "near_duplicates", "barely_known", "ild"
GROUPS = 4096  # of users, whose spread gives the intervals
_JACKKNIFE_GROUPS = 20
_NO_USER = 0  # in place of a hash


class MeasuredRows(NamedTuple):
    """Lists or events, with one value each in every array."""

    users: np.ndarray  # hashes
    arms: np.ndarray
    values: dict[str, np.ndarray]


def _hashes(users: Iterable[str | None]) -> np.ndarray:
    hashes = (_NO_USER if user is None else xxhash.xxh3_64_intdigest(user.encode()) for user in users)
    return np.fromiter(hashes, np.uint64)


def users_by_group(pairs: Iterable[Sequence[Any]]) -> dict[Any, np.ndarray]:
    """Return the sorted hashes of each arm's or shelf's users, which puts the users in a shuffled order."""
    parts = defaultdict[Any, array](partial(array, "Q"))
    for group, user in chain.from_iterable(pairs):
        parts[group].extend(() if user is None else [xxhash.xxh3_64_intdigest(user.encode())])
    return {group: np.sort(np.array(hashes, np.uint64)) for group, hashes in parts.items()}


class LogMeasurer:
    """Measures logged lists and events. `conversion` names the events that count as a purchase."""

    def __init__(self, judge: Judge, conversion: str | Iterable[str] | None) -> None:
        names = conversion.split(",") if isinstance(conversion, str) else conversion
        self._converting = PURCHASES if names is None else {normalised(str(name)) for name in names}
        self._data, self._judge = judge.data, judge
        self._unknown: dict[str, int] = {}  # codes for listed items that the history lacks
        self._outcome = cache(self._outcome_of)
        self.totals = ["events", "purchases", *(["value"] if "values" in judge.has else [])]
        self.credited = 0  # events on an item of their request's list
        self.unpriced = 0  # purchases of an item with no value

    @property
    def n_items(self) -> int:
        return len(self._data.items) + len(self._unknown)

    def lists(self, lists: list["LoggedList"]) -> tuple[MeasuredRows, coo_array]:
        """Return each list's clicks, conversions and variety, and which of the items met so far it has."""
        slots = list(chain.from_iterable(one.items for one in lists))
        code_of = self._codes(list(dict.fromkeys(slots)))
        codes = np.fromiter(map(code_of.__getitem__, slots), np.int32, len(slots))
        offsets = offsets_of(np.array([len(one.items) for one in lists]))
        counts = np.array([self._responses(one) if one.responses else (0, 0) for one in lists], float).T
        values = dict(zip(RESPONSES, counts, strict=True)) | self._variety(offsets, codes)
        users, arms = _hashes(one.user for one in lists), np.array([one.arm for one in lists], object)
        listed = coo_array(
            (np.ones(len(codes), bool), (row_numbers(offsets), codes)), (len(lists), self.n_items)
        )
        return MeasuredRows(users, arms, values), listed

    def events(self, rows: Sequence[Any]) -> MeasuredRows:
        """Return what each row of `ImpressionLog.activity` adds to each of `totals`."""
        arms, users, items, events, ratings, quantities = zip(*rows, strict=True)
        positive, bought = np.array(list(map(self._outcome, events, ratings))).T
        values = {"events": positive, "purchases": bought}
        if "value" in self.totals:
            prices = np.append(self._judge.values, np.nan)[self._data.items.positions(items)]
            self.unpriced += int(np.isnan(prices[bought]).sum())
            values["value"] = np.nan_to_num(prices) * quantities * bought
        return MeasuredRows(_hashes(users), np.array(arms, object), values)

    def _codes(self, items: list[Any]) -> dict[Any, int]:
        return {
            item: code if code >= 0 else self._unknown.setdefault(key_of(item), self.n_items)
            for item, code in zip(items, self._data.items.positions(items).tolist(), strict=True)
        }

    def _responses(self, one: "LoggedList") -> tuple[int, int]:
        """Return how many of a list's items met with a positive event, and how many with a conversion."""
        listed = set(map(key_of, one.items))
        met = [(item, *self._outcome(*event)) for item, *event in one.responses if item in listed]
        self.credited += len(met)
        return len({item for item, liked, _ in met if liked}), len(
            {item for item, _, bought in met if bought}
        )

    def _outcome_of(self, event: str | None, rating: float | None) -> tuple[bool, bool]:
        """Return whether an event is positive, and whether it is a conversion."""
        feedback = self._data.feedback
        converts = event is not None and normalised(event) in self._converting
        if rating is not None:
            return converts or rating >= feedback.like_from, converts
        # An earlier model may have known more kinds of event.
        effects = feedback.event_effects([event] if event is None or feedback.knows(event) else [])
        return converts or bool(np.any(np.greater(effects, 0))), converts

    def _variety(self, offsets: np.ndarray, codes: np.ndarray) -> dict[str, np.ndarray]:
        sizes = np.diff(offsets)
        found = {name: np.full(len(sizes), np.nan) for name in VARIETY}
        for size in np.unique(sizes[sizes > 0]):
            rows = np.flatnonzero(sizes == size)
            lists = codes[offsets[rows, None] + np.arange(size)]
            for name, values in measured(self._judge, lists, VARIETY).items():
                found[name][rows] = values
        return found


class ArmTally:
    """Each metric's sums by groups of `users`, as `sequential` takes them. A list with no user adds one."""

    def __init__(self, users: np.ndarray, totals: Iterable[str] = ()) -> None:
        self.users, self.n_users, self.n_lists = users, len(users), 0
        self.sums = {name: np.zeros((2, GROUPS)) for name in (*RESPONSES, *VARIETY)}
        sizes = np.bincount(np.arange(len(users)) % GROUPS, minlength=GROUPS)
        self.sums |= {f"{name}_per_user": np.stack([np.zeros(GROUPS), sizes]) for name in totals}
        self.shown = np.zeros((_JACKKNIFE_GROUPS, 0), np.int64)  # how often each item was

    def add_lists(self, lists: MeasuredRows, slots: coo_array, chosen: np.ndarray) -> None:
        places = np.searchsorted(self.users, lists.users)
        anonymous = np.flatnonzero(chosen & (lists.users == _NO_USER))
        places[anonymous] = self.n_users + np.arange(len(anonymous))
        self.n_users += len(anonymous)
        self.n_lists += int(chosen.sum())
        for name, values in lists.values.items():
            counted = chosen & ~np.isnan(values)
            groups = places[counted] % GROUPS
            self.sums[name] += np.bincount(groups, values[counted], GROUPS), np.bincount(groups, None, GROUPS)
        if added := slots.shape[1] - self.shown.shape[1]:
            self.shown = np.pad(self.shown, ((0, 0), (0, added)))
        own = chosen[slots.row]
        np.add.at(self.shown, (places[slots.row[own]] % _JACKKNIFE_GROUPS, slots.col[own]), 1)

    def add_events(self, events: MeasuredRows, chosen: np.ndarray) -> None:
        groups = np.searchsorted(self.users, events.users[chosen]) % GROUPS
        for name, values in events.values.items():
            self.sums[f"{name}_per_user"][0] += np.bincount(groups, values[chosen], GROUPS)
