"""Compressed sparse rows in the one layout that every kernel takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from broaden._numeric.compute import kernel


def offsets_of(sizes: np.ndarray) -> np.ndarray:
    """Return where each row starts, and where the last one ends, for rows of these sizes."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def row_entries(offsets: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the offsets of a matrix of just `rows`, and the positions of its entries. Row -1 is empty."""
    sizes = np.where(rows >= 0, offsets[rows + 1] - offsets[rows], 0)
    taken = offsets_of(sizes)
    return taken, np.repeat(offsets[rows] - taken[:-1], sizes) + np.arange(taken[-1])


def row_numbers(offsets: np.ndarray) -> np.ndarray:
    """Return the row of each entry."""
    return np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))


@dataclass(frozen=True, eq=False)
class Sparse:
    """Row r holds `columns[offsets[r]:offsets[r + 1]]`, ascending, and their `values`."""

    offsets: np.ndarray  # int64
    columns: np.ndarray  # int32
    values: np.ndarray  # float32
    width: int

    @classmethod
    def empty(cls, height: int, width: int = 0) -> "Sparse":
        return cls(np.zeros(height + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32), width)

    @classmethod
    def one_hot(cls, columns: np.ndarray, width: int) -> "Sparse":
        """Return rows that each hold a 1 in their one column."""
        ones = np.ones(len(columns), np.float32)
        return cls(np.arange(len(columns) + 1), columns.astype(np.int32, copy=False), ones, width)

    @classmethod
    def beside(cls, parts: list["Sparse"]) -> "Sparse":
        """Join matrices of one height side by side."""
        starts = offsets_of(np.array([part.width for part in parts])).tolist()
        order = np.argsort(np.concatenate([row_numbers(part.offsets) for part in parts]), kind="stable")
        columns = np.concatenate([part.columns + starts[k] for k, part in enumerate(parts)])[order]
        values = np.concatenate([part.values for part in parts])[order]
        return cls(np.sum([part.offsets for part in parts], axis=0), columns, values, starts[-1])

    @classmethod
    def of_scipy(cls, rows: Any) -> "Sparse":
        rows.sort_indices()
        return cls(rows.indptr.astype(np.int64), rows.indices.astype(np.int32), rows.data, rows.shape[1])

    def to_scipy(self) -> Any:
        from scipy.sparse import csr_array  # slow to import, and the main road does without it

        return csr_array((self.values, self.columns, self.offsets), shape=(len(self), self.width))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.offsets, self.columns, self.values

    @property
    def sizes(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]  # np.diff takes several times as long on one row

    def with_values(self, values: np.ndarray) -> "Sparse":
        return Sparse(self.offsets, self.columns, values.astype(np.float32, copy=False), self.width)

    def take(self, rows: np.ndarray) -> "Sparse":
        offsets, entries = row_entries(self.offsets, rows)
        return Sparse(offsets, self.columns[entries], self.values[entries], self.width)

    def lengthened(self, height: int) -> "Sparse":
        """Add empty rows at the end, up to `height`."""
        offsets = np.concatenate([self.offsets, np.full(height - len(self), self.offsets[-1])])
        return Sparse(offsets, self.columns, self.values, self.width)

    def where(self, keep: np.ndarray) -> "Sparse":
        """Return only the entries that `keep` marks."""
        if keep.all():
            return self
        entries = np.flatnonzero(keep)
        offsets = np.searchsorted(entries, self.offsets).astype(np.int64)
        return Sparse(offsets, self.columns[entries], self.values[entries], self.width)

    def find(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the entry at each pair of a row and a column, or -1. Column -1 never has one."""
        shape = np.broadcast_shapes(rows.shape, columns.shape)
        pairs = (np.broadcast_to(values, shape).astype(np.int32).ravel() for values in (rows, columns))
        found = np.empty(shape, np.int64)
        _find(*pairs, self.offsets, self.columns, np.zeros(self.width + 1, np.int64), found.ravel())
        return found

    def holds(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Tell, for pairs of a row and a column, whether there is an entry."""
        return self.find(rows, columns) >= 0

    def row_sums(self, values: np.ndarray) -> np.ndarray:
        """Sum one number an entry over each row, in float64."""
        sums, filled = np.zeros(len(self)), self.sizes > 0
        sums[filled] = np.add.reduceat(values, self.offsets[:-1][filled], dtype=np.float64)
        return sums

    def scaled(self, row_factors: np.ndarray) -> "Sparse":
        return self.with_values(self.values * np.repeat(row_factors.astype(np.float32), self.sizes))

    def unit_rows(self) -> "Sparse":
        norms = np.sqrt(self.row_sums(np.square(self.values, dtype=np.float64)))
        return self.scaled(1 / np.where(norms > 0, norms, 1))

    def transposed(self) -> "Sparse":
        offsets = offsets_of(np.bincount(self.columns, minlength=self.width))
        columns, values = np.empty_like(self.columns), np.empty_like(self.values)
        _scatter_by_column(*self.arrays, offsets[:-1].copy(), columns, values)
        return Sparse(offsets, columns, values, len(self))

    def dense(self) -> np.ndarray:
        matrix = np.zeros((len(self), self.width), np.float32)
        matrix[row_numbers(self.offsets), self.columns] = self.values
        return matrix


@kernel
def _scatter_by_column(
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    cursors: np.ndarray,
    out_rows: np.ndarray,
    out_values: np.ndarray,
) -> None:
    for row in range(len(offsets) - 1):
        for entry in range(offsets[row], offsets[row + 1]):
            place = cursors[columns[entry]]
            cursors[columns[entry]] = place + 1
            out_rows[place] = row
            out_values[place] = values[entry]


@kernel
def _find(
    rows: np.ndarray,
    items: np.ndarray,
    offsets: np.ndarray,
    columns: np.ndarray,
    marks: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the entry at which each row has its item. `marks` keeps each item's last entry, plus 1."""
    for k in range(len(rows)):
        row = rows[k]
        if k == 0 or row != rows[k - 1]:
            for entry in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
                marks[np.uint32(columns[entry])] = entry + np.uint64(1)
        out[k] = marks[items[k]] - 1 if offsets[row] < marks[items[k]] <= offsets[row + 1] else -1
