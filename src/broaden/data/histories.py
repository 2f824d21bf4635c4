"""What people did with items: one row a person, one entry an item."""

from dataclasses import dataclass, replace

import numpy as np

from broaden._numeric.sparse import Sparse, row_entries

# Times that give only an order are counted from one of these: the rows of an ordered log come before every
# real time, and those of a history given with a request come after.
LONG_AGO, JUST_NOW = -(2.0**50), 2.0**50
CLOCK_SKEW = 86400  # seconds by which a true time may seem off, as in the wrong time zone


@dataclass(frozen=True, eq=False)
class Histories:
    """Sparse rows: r has seen `items[offsets[r]:offsets[r + 1]]`, ascending and without repeats."""

    offsets: np.ndarray  # int64
    items: np.ndarray  # int32
    weights: np.ndarray  # float32 preference: 1 is a plain positive, 0 is only seen, below 0 counts against
    ratings: np.ndarray | None  # float32, NaN where an entry has none
    times: np.ndarray | None  # float64 seconds of an entry's last event, NaN where it has none
    users: np.ndarray  # int32: the fitted user whose unchanged history the row is, or -1
    n_items: int
    # float32 summed events, latest verdict and its seconds before `times`, where a log has both kinds
    parts: np.ndarray | None = None
    # float32 number of positives at different times, and seconds since the first; None where none is repeated
    recurrence: np.ndarray | None = None

    @classmethod
    def empty(cls, rows: int, n_items: int) -> "Histories":
        offsets, items, weights = Sparse.empty(rows).arrays
        return cls(offsets, items, weights, None, None, np.full(rows, -1, np.int32), n_items)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def sizes(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]  # np.diff takes several times as long on one row

    def of_entries(self, offsets: np.ndarray, entries: np.ndarray | slice, users: np.ndarray) -> "Histories":
        """The given entries, cut into rows at `offsets`."""
        ratings = None if self.ratings is None else self.ratings[entries]
        times = None if self.times is None else self.times[entries]
        items, weights = self.items[entries], self.weights[entries]
        parts = None if self.parts is None else _rows(self.parts, entries)
        recurrence = None if self.recurrence is None else _rows(self.recurrence, entries)
        return Histories(offsets, items, weights, ratings, times, users, self.n_items, parts, recurrence)

    def span(self, start: int, stop: int) -> "Histories":
        offsets = self.offsets[start : stop + 1]
        return self.of_entries(offsets - offsets[0], slice(offsets[0], offsets[-1]), self.users[start:stop])

    def take(self, rows: np.ndarray) -> "Histories":
        """The given rows, in that order; -1 gives an empty history."""
        if len(rows) == 1 and (row := int(rows[0])) >= 0:
            return self.span(row, row + 1)
        users = np.full(len(rows), -1, np.int32)
        users[rows >= 0] = self.users[rows[rows >= 0]]
        return self.of_entries(*row_entries(self.offsets, rows), users)

    def where(self, keep: np.ndarray) -> "Histories":
        """The same rows with only the entries that `keep` marks: one side of a split."""
        entries = np.flatnonzero(keep)
        return self.of_entries(np.searchsorted(entries, self.offsets).astype(np.int64), entries, self.users)

    def among(self, n_items: int) -> "Histories":
        """The same rows in a catalogue of `n_items`, without the items past it."""
        if n_items == self.n_items:
            return self
        return replace(self if n_items > self.n_items else self.where(self.items < n_items), n_items=n_items)

    def preferences(self) -> Sparse:
        """Every entry's signed weight."""
        return Sparse(self.offsets, self.items, self.weights, self.n_items)

    def liked(self) -> Sparse:
        """The positives: the entries whose weight is above 0."""
        return self.preferences().where(self.weights > 0)

    def rated(self) -> Sparse:
        """The explicit ratings, zeros included."""
        if self.ratings is None:
            return Sparse.empty(len(self), self.n_items)
        return self.preferences().with_values(self.ratings).where(~np.isnan(self.ratings))

    def behaviour(self, usual: float | None = None) -> Sparse:
        """What items are compared by: the ratings where there are any, or else the positives.

        Among ratings, a positive without one counts as `usual`, by default their mean size.
        """
        if self.ratings is None or (usual is None and np.isnan(self.ratings).all()):
            return self.liked()
        unrated = np.isnan(self.ratings)
        if not unrated.any():
            return self.preferences().with_values(self.ratings)
        filled = np.where(
            unrated, np.abs(self.ratings[~unrated]).mean() if usual is None else usual, self.ratings
        )
        return self.preferences().with_values(filled).where(~unrated | (self.weights > 0))


def _rows(table: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
    """Return `table[rows]`, which for an array of rows is several times as slow."""
    return table[rows] if isinstance(rows, slice) else table.take(rows, 0)
