"""Another ranker's scored items for each user."""

from dataclasses import dataclass

import numpy as np

from broaden._numeric.sparse import row_entries, row_numbers
from broaden.data.ids import Ids


@dataclass(frozen=True, eq=False)
class OutsideScores:
    """Scored items by user: u has `codes[offsets[u]:offsets[u + 1]]`. All keep their order of appearance."""

    users: Ids
    items: Ids
    offsets: np.ndarray  # int64
    codes: np.ndarray  # int32
    scores: np.ndarray  # float64, or float32 if given so; may be the caller's own array, read-only
    variants: np.ndarray | None = None  # each one's place among the items' aliases, or -1
    vectors: np.ndarray | None = None  # float32, one row each; zeros where one has none
    is_search: bool = False  # whether the "users" are queries

    def __len__(self) -> int:
        return len(self.users)

    @property
    def suits_cover(self) -> bool:
        """Whether `variety` defaults to `diversify`'s method."""
        return self.is_search or self.vectors is not None

    def take(self, rows: np.ndarray) -> "OutsideScores":
        return self._entries(Ids(self.users.take(rows)), *row_entries(self.offsets, rows))

    def best_variants(self, allowed: np.ndarray | None = None) -> "OutsideScores":
        """Keep each user's best-scored variant of each product, among the `allowed` aliases."""
        if self.variants is None:
            return self
        entries = np.argsort(-self.scores, kind="stable")
        if allowed is not None:
            entries = entries[np.append(allowed, True)[self.variants[entries]]]
        pairs = row_numbers(self.offsets).astype(np.int64) * len(self.items) + self.codes
        entries = np.sort(entries[np.unique(pairs[entries], return_index=True)[1]])
        return self._entries(self.users, np.searchsorted(entries, self.offsets), entries)

    def _entries(self, users: Ids, offsets: np.ndarray, entries: np.ndarray) -> "OutsideScores":
        variants = None if self.variants is None else self.variants[entries]
        codes, vectors = self.codes[entries], None if self.vectors is None else self.vectors[entries]
        scores = self.scores[entries]
        return OutsideScores(users, self.items, offsets, codes, scores, variants, vectors, self.is_search)
