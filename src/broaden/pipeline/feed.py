"""What each request has on screen already: the items of `after`, and of the pages before its own."""

from typing import NamedTuple

import numpy as np

from broaden._numeric.sparse import offsets_of, row_entries


class Feed(NamedTuple):
    """Row r has shown the items from `offsets[r]` to `offsets[r + 1]`, top first."""

    offsets: np.ndarray  # int64
    items: np.ndarray  # int32
    listings: np.ndarray  # int32; see `Rules`

    @classmethod
    def empty(cls, rows: int) -> "Feed":
        return cls(np.zeros(rows + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.int32))

    def take(self, rows: np.ndarray) -> "Feed":
        offsets, entries = row_entries(self.offsets, rows)
        return Feed(offsets, self.items[entries], self.listings[entries])

    def continued(self, items: np.ndarray, listings: np.ndarray) -> "Feed":
        """Return the feed with a list below each row's. The matrices are padded with -1."""
        filled = items >= 0
        ends = self.offsets[filled.nonzero()[0] + 1]
        return Feed(
            self.offsets + offsets_of(filled.sum(axis=1)),
            np.insert(self.items, ends, items[filled]),
            np.insert(self.listings, ends, listings[filled]),
        )

    def last(self, count: int, values: np.ndarray) -> np.ndarray:
        """Return each row's last few `values`, which are its items or listings, padded with -1 in front."""
        entries = self.offsets[1:, None] + np.arange(-count, 0)
        return np.append(values, np.int32(-1))[np.where(entries >= self.offsets[:-1, None], entries, -1)]
