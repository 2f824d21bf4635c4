"""Says which items each request may have, and as which variant."""

from typing import Any, NamedTuple

import numpy as np

from broaden._numeric.compute import kernel
from broaden._numeric.scores import UNSCORED, Scores
from broaden._numeric.sparse import row_entries, row_numbers
from broaden.data.histories import JUST_NOW, Histories

EVERYTHING = np.empty(0, bool)  # in place of a flag for each item, where all are set
BARRED = np.int32(-1)


class Lately(NamedTuple):
    """The time in which what a user took, or put in the cart, is not due again."""

    since: float
    span: float  # seconds; a history that runs on past `since` has only so many of its last

    def holds(self, histories: Histories) -> np.ndarray | bool:
        if (times := histories.times) is None or not (is_late := times > self.since).any():
            return False
        rows, latest = row_numbers(histories.offsets), np.full(len(histories), self.since)
        np.fmax.at(latest, rows, np.where(times < JUST_NOW / 2, times, np.nan))
        return is_late & (times > latest[rows] - self.span)


class Mask(NamedTuple):
    """Row r has the entries from `offsets[r]` to `offsets[r + 1]`: an item each, and its listing or BARRED.

    A bar is final; otherwise an item's last entry counts. An item with no entry is its own listing, unless
    the row is restricted. See `Rules` for what a listing is.
    """

    offsets: np.ndarray  # int64
    items: np.ndarray  # int32; an entry for item -1 says nothing
    listings: np.ndarray  # int32
    restricted: np.ndarray  # bool, one a row: it may have only the items that it has entries for
    n_items: int
    has_variants: bool = False  # whether any listing is other than its item

    @classmethod
    def barring(cls, offsets: np.ndarray, items: np.ndarray, n_items: int) -> "Mask":
        return cls(offsets, items, np.full(len(items), BARRED), np.zeros(len(offsets) - 1, bool), n_items)

    @classmethod
    def of_lists(cls, lists: np.ndarray, n_items: int) -> "Mask":
        """Bar each row's items in a matrix that is padded with -1."""
        return cls.barring(lists.shape[1] * np.arange(len(lists) + 1), lists.ravel(), n_items)

    @classmethod
    def seen(cls, histories: Histories, repeats: bool | None, lately: Lately | None = None) -> "Mask":
        """Bar what was seen; with `repeats`, what was not liked or was taken `lately`; with None, nothing."""
        if repeats is None:
            return cls.of_lists(np.empty((len(histories), 0), np.int32), histories.n_items)
        if repeats:
            histories = histories.where(
                (histories.weights <= 0) | (lately.holds(histories) if lately else False)
            )
        return cls.barring(histories.offsets, histories.items, histories.n_items)

    def take(self, rows: np.ndarray) -> "Mask":
        offsets, entries = row_entries(self.offsets, rows)
        items, listings = self.items[entries], self.listings[entries]
        return Mask(offsets, items, listings, self.restricted[rows], self.n_items, self.has_variants)

    def joined(self, more: "Mask") -> "Mask":
        """Return the mask with `more`'s entries after each row's own."""
        places = np.repeat(self.offsets[1:], np.diff(more.offsets))
        return Mask(
            self.offsets + more.offsets,
            np.insert(self.items, places, more.items),
            np.insert(self.listings, places, more.listings),
            self.restricted | more.restricted,
            self.n_items,
            self.has_variants or more.has_variants,
        )

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        """The mask as kernels take it, with room to note each item's entry."""
        return self.offsets, self.items, self.listings, self.restricted, np.zeros(self.n_items + 1, np.int32)

    def look_up(self, items: np.ndarray) -> np.ndarray:
        """Return the listing of each item in a matrix, or BARRED."""
        listings = items.astype(np.int32, order="C")
        _look_up(self.arrays, listings)
        return listings

    def listed(self, items: np.ndarray) -> np.ndarray:
        """Return `look_up` of items that are not barred, which takes no work where no row has a variant."""
        return self.look_up(items) if self.has_variants else items

    def apply(self, scores: Scores, allowed: np.ndarray = EVERYTHING) -> None:
        """Leave unscored whatever a row may not have, and the items that are not `allowed` to anyone."""
        _apply(self.arrays, scores.offsets, scores.values, scores.items, allowed)


@kernel
def enter(mask: Any, row: int) -> None:
    """Prepare `listing_of` for a row. Rows must come in ascending order."""
    offsets, items, listings, _, entries = mask
    for entry in range(offsets[row], offsets[row + 1]):
        before = entries[items[entry]]
        if before <= offsets[row] or listings[before - 1] != BARRED:
            entries[items[entry]] = entry + 1


@kernel
def listing_of(mask: Any, row: int, item: int) -> int:
    offsets, _, listings, restricted, entries = mask
    if entries[item] > offsets[row]:  # a smaller one is left from an earlier row
        return listings[entries[item] - 1]
    return -1 if restricted[row] else item


@kernel
def _look_up(mask: Any, items: np.ndarray) -> None:
    for row in range(len(items)):
        enter(mask, row)
        for place in range(items.shape[1]):
            if items[row, place] >= 0:
                items[row, place] = listing_of(mask, row, items[row, place])


@kernel
def _apply(mask: Any, starts: np.ndarray, values: np.ndarray, named: np.ndarray, allowed: np.ndarray) -> None:
    offsets, items, listings, restricted, _ = mask
    for row in range(len(restricted)):
        own = values[starts[row] : starts[row + 1]]
        if len(named) < len(values) and not restricted[row]:  # dense scores need not be looked up one by one
            for item in range(len(allowed)):
                own[item] = own[item] if allowed[item] else UNSCORED
            for entry in range(offsets[row], offsets[row + 1]):
                if items[entry] >= 0 and listings[entry] == BARRED:
                    own[items[entry]] = UNSCORED
        elif len(items) or len(allowed) or restricted[row]:
            enter(mask, row)
            for place in range(len(own)):
                item = named[starts[row] + place] if len(named) else place
                if listing_of(mask, row, item) == BARRED or (len(allowed) and not allowed[item]):
                    own[place] = UNSCORED
