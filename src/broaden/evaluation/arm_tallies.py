"""Measures logged lists a chunk at a time and sums the results by arm, so that no list is kept."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import xxhash

from broaden._numeric.sparse import offsets_of, row_numbers
from broaden.data.dataset import Dataset
from broaden.data.feedback import PURCHASES
from broaden.data.ids import key_of
from broaden.data.names import normalised
from broaden.evaluation.judge import Judge
from broaden.evaluation.measures import measured
from broaden.metrics.intervals import GROUPS

if TYPE_CHECKING:
    from broaden.store.impressions import Impression, ImpressionLog

RATES = (
    "click_rate",
    "conversion_rate",
    "seen_sameness",
    "sameness",
    "near_duplicates",
    "barely_known",
    "ild",
)
_JACKKNIFE_GROUPS = 20
_NO_USER = 0  # in place of a hash


class MeasuredLists(NamedTuple):
    """One value a list, but for `codes` and `owners`, which have one a slot."""

    users: np.ndarray  # hashes
    arms: np.ndarray
    values: dict[str, np.ndarray]  # for each of RATES
    codes: np.ndarray
    owners: np.ndarray
    n_items: int  # met so far


def _hashes(users: Iterable[str | None]) -> np.ndarray:
    hashes = (_NO_USER if user is None else xxhash.xxh3_64_intdigest(user.encode()) for user in users)
    return np.fromiter(hashes, np.uint64)


def users_by_arm(log: "ImpressionLog") -> dict[str | None, np.ndarray]:
    """Return the sorted hashes of each arm's users, which puts the users in a shuffled order."""
    parts = defaultdict(list)
    for rows in log.users():
        for arm in {row[0] for row in rows}:
            parts[arm].append(_hashes(user for own, user in rows if own == arm and user is not None))
    return {arm: np.sort(np.concatenate(hashes)) for arm, hashes in parts.items()}


class ImpressionMeasurer:
    """Finds each list's clicks, conversions and diversity. `conversion` names the events that convert."""

    def __init__(self, data: Dataset, conversion: str | Iterable[str] | None) -> None:
        names = conversion.split(",") if isinstance(conversion, str) else conversion
        self._converting = PURCHASES if names is None else {normalised(str(name)) for name in names}
        self._data, self.judge = data, Judge(data)
        self._unknown: dict[str, int] = {}  # codes for listed items that the history lacks
        self._outcome = cache(self._outcome_of)
        self.credited = 0  # events on an item of their request's list

    @property
    def n_items(self) -> int:
        return len(self._data.items) + len(self._unknown)

    def measure(self, lists: list["Impression"]) -> MeasuredLists:
        slots = list(chain.from_iterable(one.items for one in lists))
        code_of = self._codes(list(dict.fromkeys(slots)))
        codes = np.fromiter(map(code_of.__getitem__, slots), np.int32, len(slots))
        offsets = offsets_of(np.array([len(one.items) for one in lists]))
        counts = np.zeros((2, len(lists)))
        for place, one in enumerate(lists):
            if one.responses:
                counts[:, place] = self._responses(one)
        return MeasuredLists(
            _hashes(one.user for one in lists),
            np.array([one.arm for one in lists], object),
            dict(zip(RATES, counts, strict=False)) | self._variety(offsets, codes),
            codes,
            row_numbers(offsets),
            self.n_items,
        )

    def _codes(self, items: list[Any]) -> dict[Any, int]:
        return {
            item: code if code >= 0 else self._unknown.setdefault(key_of(item), self.n_items)
            for item, code in zip(items, self._data.items.positions(items).tolist(), strict=True)
        }

    def _responses(self, one: "Impression") -> tuple[int, int]:
        """Return how many of a list's items met with a positive event, and how many with a conversion."""
        listed, clicked, converted = set(map(key_of, one.items)), set(), set()
        for item, event, rating in one.responses:
            if item in listed:
                self.credited += 1
                positive, converts = self._outcome(event)
                if converts or (positive if rating is None else rating >= self._data.feedback.like_from):
                    clicked.add(item)
                if converts:
                    converted.add(item)
        return len(clicked), len(converted)

    def _outcome_of(self, event: str | None) -> tuple[bool, bool]:
        """Return whether a kind of event is positive, and whether it is a conversion."""
        (amount,), (verdict,) = self._data.feedback.event_effects([event])
        return bool(amount > 0 or verdict > 0), event is not None and normalised(event) in self._converting

    def _variety(self, offsets: np.ndarray, codes: np.ndarray) -> dict[str, np.ndarray]:
        sizes, known = np.diff(offsets), np.where(codes < len(self._data.items), codes, np.int32(-1))
        found = {name: np.full(len(sizes), np.nan) for name in RATES[2:]}
        for size in np.unique(sizes[sizes > 0]):
            rows = np.flatnonzero(sizes == size)
            lists = known[offsets[rows, None] + np.arange(size)]
            for name, values in measured(self.judge, lists, RATES).items():
                found[name][rows] = values
        return found


class ArmTally:
    """Sums over lists, by groups of `users`. A list with no user is a user of its own."""

    def __init__(self, users: np.ndarray) -> None:
        self.users, self.n_users, self.n_lists = users, len(users), 0
        self.sums = {name: np.zeros((2, GROUPS)) for name in RATES}  # of the values, and how many there are
        self.shown = np.zeros((_JACKKNIFE_GROUPS, 0), np.int64)  # how often each item was

    def add(self, lists: MeasuredLists, chosen: np.ndarray) -> None:
        places = np.searchsorted(self.users, lists.users)
        anonymous = np.flatnonzero(chosen & (lists.users == _NO_USER))
        places[anonymous] = self.n_users + np.arange(len(anonymous))
        self.n_users += len(anonymous)
        self.n_lists += int(chosen.sum())
        for name, values in lists.values.items():
            counted = chosen & ~np.isnan(values)
            groups = places[counted] % GROUPS
            self.sums[name] += np.bincount(groups, values[counted], GROUPS), np.bincount(groups, None, GROUPS)
        if added := lists.n_items - self.shown.shape[1]:
            self.shown = np.pad(self.shown, ((0, 0), (0, added)))
        slots = chosen[lists.owners]
        np.add.at(self.shown, (places[lists.owners[slots]] % _JACKKNIFE_GROUPS, lists.codes[slots]), 1)
