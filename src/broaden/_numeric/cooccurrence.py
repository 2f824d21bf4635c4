"""The co-occurrence XᵀX of a sparse matrix X, behind one interface for this machine and for a cluster."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Protocol, Self

import numpy as np

from broaden._numeric.compute import aligned_zeros, kernel, run_spans, spans
from broaden._numeric.products import gram, top_products, weighted_rows
from broaden._numeric.sparse import Sparse

_COLUMNS_A_TASK = 64

# Takes `keep`, `left` and `right`, and answers as `top_products` does on the columns of X.
BestPairs = Callable[[np.ndarray, np.ndarray, np.ndarray], Sparse]


class Cooccurrence(Protocol):
    """Sums over the rows of X, so that the rows may lie anywhere."""

    @property
    def width(self) -> int:
        """The number of columns."""

    @property
    def counts(self) -> np.ndarray:
        """Each column's number of entries."""

    @property
    def squares(self) -> np.ndarray:
        """Each column's sum of squares: the diagonal of XᵀX."""

    def map(self, change: Callable[[Sparse], Sparse]) -> Self:
        """Return the co-occurrence of changed rows. `change` must treat each row on its own."""

    def only(self, items: np.ndarray) -> Self:
        """Return the co-occurrence of these columns alone, which are ascending."""

    def table(self) -> np.ndarray:
        """Return all of XᵀX, as a new float32 array."""

    def times(self, matrix: np.ndarray) -> np.ndarray:
        """Return XᵀX·matrix, in the matrix's own type of float."""

    def best_pairs(self) -> AbstractContextManager[BestPairs]:
        """Provide, within a `with` block, a function that finds the largest entries in each row of XᵀX."""


@dataclass(frozen=True, eq=False)
class LocalCooccurrence:
    """`Cooccurrence` of rows that this machine holds."""

    rows: Sparse

    @property
    def width(self) -> int:
        return self.rows.width

    @cached_property
    def counts(self) -> np.ndarray:
        return self._column_sums(np.int64, lambda _: None)

    @cached_property
    def squares(self) -> np.ndarray:
        return self._column_sums(np.float64, np.square)

    def _column_sums(self, dtype: type, weights: Callable[[np.ndarray], np.ndarray | None]) -> np.ndarray:
        sums: np.ndarray = np.zeros(self.width, dtype)
        for start, stop in spans(len(self.rows.columns), 2**22):  # bincount copies its input as 64 bits
            sums += np.bincount(
                self.rows.columns[start:stop], weights(self.rows.values[start:stop]), self.width
            )
        return sums

    def map(self, change: Callable[[Sparse], Sparse]) -> Self:
        return type(self)(change(self.rows))

    def only(self, items: np.ndarray) -> Self:
        return type(self)(select_columns(self.rows, positions_of(items, self.width), len(items)))

    def table(self) -> np.ndarray:
        return gram(self.rows)

    def times(self, matrix: np.ndarray) -> np.ndarray:
        product = np.empty_like(matrix)

        def multiply(start: int, stop: int) -> None:
            columns, sums = (aligned_zeros(len(matrix), stop - start, dtype=matrix.dtype) for _ in range(2))
            columns[:] = matrix[:, start:stop]
            _add_products(*self.rows.arrays, columns, aligned_zeros(stop - start, dtype=matrix.dtype), sums)
            product[:, start:stop] = sums

        run_spans(multiply, matrix.shape[1], _COLUMNS_A_TASK)
        return product

    @contextmanager
    def best_pairs(self) -> Iterator[BestPairs]:
        yield partial(top_products, self.rows.transposed(), by_column=self.rows)


def best_cosines(products: Cooccurrence, k: int) -> Sparse:
    """Return each column's `k` largest cosines with other columns."""
    scales = np.where(products.squares > 0, products.squares, np.inf) ** -0.5
    with products.best_pairs() as best:
        return best(np.full(products.width, k), scales, scales)


def positions_of(items: np.ndarray, n_items: int) -> np.ndarray:
    """Return each item's position among `items`, or -1."""
    positions = np.full(n_items, -1, np.int32)
    positions[items] = np.arange(len(items))
    return positions


def select_columns(rows: Sparse, positions: np.ndarray, width: int) -> Sparse:
    """Return the `width` columns that have a position, renumbered by it."""
    if width == rows.width:
        return rows
    columns = positions.take(rows.columns)
    return Sparse(rows.offsets, columns, rows.values, width).where(columns >= 0)


@kernel
def _add_products(
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    matrix: np.ndarray,
    own: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add xᵀ·(x·matrix) to `sums` for each row x."""
    for row in range(len(offsets) - 1):
        weighted_rows(columns, values, offsets[row], offsets[row + 1], matrix, 0, own)
        for entry in range(offsets[row], offsets[row + 1]):
            column, value = np.uint32(columns[entry]), values[entry]
            for axis in range(len(own)):
                sums[column, axis] += value * own[axis]
