"""A ranker's scores for a block of users."""

from dataclasses import dataclass

import numpy as np

from broaden._numeric.sparse import Sparse, offsets_of, row_entries, row_numbers

UNSCORED = np.float32(-np.inf)
EVERY_ITEM = np.empty(0, np.int32)


@dataclass(frozen=True, eq=False)
class Scores:
    """Row r is `values[offsets[r]:offsets[r + 1]]`: finite, or `UNSCORED` where the ranker cannot say.

    Dense scores have a value for every item in order, and `items` is `EVERY_ITEM`. Sparse scores name
    each value's item, in any order and without repeats. Whoever receives scores may overwrite `values`.
    """

    offsets: np.ndarray  # int64
    values: np.ndarray  # float32; outside scores may be float64
    items: np.ndarray  # int32
    vectors: np.ndarray | None = None  # float32, one a value, where outside candidates came with them
    variants: np.ndarray | None = None  # int32, one a value: the variant that an outside ranker scored, or -1

    @classmethod
    def dense(cls, matrix: np.ndarray) -> "Scores":
        """Wrap a float32 users × items matrix without copying it."""
        offsets = np.arange(len(matrix) + 1, dtype=np.int64) * matrix.shape[1]
        return cls(offsets, matrix.reshape(-1), EVERY_ITEM)

    @classmethod
    def stacked(cls, blocks: list["Scores"]) -> "Scores":
        """Join blocks of sparse scores."""
        parts = zip(*((np.diff(block.offsets), block.values, block.items) for block in blocks), strict=True)
        sizes, values, items = map(np.concatenate, parts)
        variants = [block.variants for block in blocks if block.variants is not None]
        return cls(offsets_of(sizes), values, items, None, np.concatenate(variants) if variants else None)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def is_dense(self) -> bool:
        return len(self.items) < len(self.values)

    def span(self, start: int, stop: int) -> "Scores":
        """Return a view of some rows of sparse scores."""
        offsets = self.offsets[start : stop + 1]
        return self._entries(offsets - offsets[0], slice(offsets[0], offsets[-1]))

    def take(self, rows: np.ndarray) -> "Scores":
        """Return a copy of the given rows."""
        if self.is_dense:
            return Scores.dense(self.values.reshape(len(self), -1)[rows])
        return self._entries(*row_entries(self.offsets, rows))

    def _entries(self, offsets: np.ndarray, entries: np.ndarray | slice) -> "Scores":
        vectors, variants = (
            None if part is None else part[entries] for part in (self.vectors, self.variants)
        )
        return Scores(offsets, self.values[entries], self.items[entries], vectors, variants)

    def as_sparse(self, width: int) -> Sparse:
        """Return sparse scores as rows, whose columns are in no order."""
        return Sparse(self.offsets, self.items, self.values, width)

    def copy(self) -> "Scores":
        return Scores(self.offsets, self.values.copy(), self.items, self.vectors, self.variants)

    def columns(self, wanted: np.ndarray) -> np.ndarray:
        """Return rows × `wanted`: the scores of some distinct items."""
        if self.is_dense:
            return self.values.reshape(len(self), -1)[:, wanted]
        rows = self.as_sparse(1 + max(self.items.max(initial=0), wanted.max(initial=0)))
        return np.append(self.values, UNSCORED)[rows.find(np.arange(len(self))[:, None], wanted)]

    def hide(self, seen: Sparse) -> None:
        """Leave each row's items in `seen` unscored."""
        if self.is_dense:
            self.matrix(seen.width)[row_numbers(seen.offsets), seen.columns] = UNSCORED
        else:
            self.values[seen.holds(row_numbers(self.offsets), self.items)] = UNSCORED

    def matrix(self, n_items: int) -> np.ndarray:
        """Return the scores as users × items, which is a view where they are dense."""
        if self.is_dense:
            return self.values.reshape(len(self), n_items)
        matrix = np.full((len(self), n_items), UNSCORED)
        matrix[row_numbers(self.offsets), self.items] = self.values
        return matrix
