"""The similarities that the variety kernels read, in a form that suits the catalogue's size."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from broaden._numeric.compute import kernel, run_spans
from broaden._numeric.products import gram, top_products
from broaden._numeric.sparse import Sparse
from broaden.similarity.vectors import ItemVectors

TABLE_LIMIT = 8500  # items; the table then takes under 300 MB
_LONGEST_HISTORY = 20_000  # a user costs the square of their items, and one with more is a crawler
_MOST_NEIGHBOURS = 1000
_SPARE_NEIGHBOURS = 12_000_000  # shared equally among the items, on top of four for each of an item's users

_NO_MATRIX = np.empty((0, 0), np.float32)
_NO_ROWS = Sparse.empty(0)
_NO_SPARSE_PARTS = *_NO_ROWS.arrays, *_NO_ROWS.arrays, _NO_ROWS.values

Reader = tuple[np.ndarray, ...]


@dataclass
class _Demand:
    pairs: float = 0
    table: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Space:
    """A `table` of all pairs or, with none, the sum of the next three parts, any of which may be empty.

    The last item is a blank that is like nothing, and stands in for any unknown item.
    """

    table: np.ndarray  # float32, items × items
    dense: np.ndarray  # float32, items × d
    features: Sparse  # short rows, such as words and categories
    neighbours: Sparse  # each item's raw cosines with some others; the rest count as 0
    doubt: np.ndarray | None = None  # float32: the share of each vector that is missing for lack of data

    @classmethod
    def of(cls, vectors: ItemVectors, pairs: float = np.inf) -> "Space":
        """Return the form that suits about `pairs` reads. `vectors` end with the blank."""
        count, sparse = len(vectors), vectors.sparse
        features = sparse if sparse.width else _NO_ROWS
        if vectors.behaviour_axes:  # short enough to multiply as they are read
            return cls(_NO_MATRIX, vectors.dense, features, _NO_ROWS, (1 - vectors.squared_lengths()).clip(0))
        if count <= TABLE_LIMIT and (vectors.by_user or (pairs > 2 * count**2 and vectors.known().any())):
            return cls(table_of(vectors), vectors.dense, _NO_ROWS if vectors.by_user else features, _NO_ROWS)
        if vectors.by_user:
            return cls(_NO_MATRIX, vectors.dense, _NO_ROWS, _neighbours(sparse))
        return cls(_NO_MATRIX, vectors.dense, features, _NO_ROWS)

    @classmethod
    def of_units(cls, units: np.ndarray) -> "Space":
        return cls(_NO_MATRIX, units, _NO_ROWS, _NO_ROWS)

    @cached_property
    def _demand(self) -> _Demand:
        return _Demand()

    def expect(self, pairs: float = np.inf) -> None:
        """Prepare for that many reads. Once a table of all pairs would have paid for itself, one is kept.

        It holds exactly the values that are otherwise worked out, so no list depends on it.
        """
        demand, count = self._demand, len(self.dense)
        demand.pairs += pairs
        is_slow = len(self.features) and not self.table.size and demand.table is None
        if is_slow and count <= TABLE_LIMIT and demand.pairs > 2 * count**2:
            table, items = np.empty((count, count), np.float32), np.arange(count, dtype=np.int32)
            run_spans(
                lambda low, high: _fill(self.reader(), items[low:high], items, table[low:high]),
                count,
                64,
            )
            demand.table = table

    def reader(self) -> Reader:
        """Return what `similarities` takes. It holds scratch memory, so each thread needs its own."""
        if (table := self._demand.table) is not None:
            return table, _NO_MATRIX, *_NO_SPARSE_PARTS
        scratch = np.zeros(int(max(self.features.width, self.neighbours.width)), np.float32)
        return self.table, self.dense, *self.features.arrays, *self.neighbours.arrays, scratch

    @cached_property
    def known(self) -> np.ndarray:
        """Which items are like anything at all."""
        if self.table.size:
            return self.table.diagonal() > 0
        known = np.asarray(self.dense.any(axis=1))
        for rows in self.features, self.neighbours:
            known[: len(rows)] |= rows.sizes > 0
        return known

    def take(self, rows: np.ndarray) -> "Space":
        """Return the space whose items are these of ours. The last must be the blank."""
        features, neighbours = self.features, self.neighbours
        return Space(
            self.table[np.ix_(rows, rows)] if self.table.size else self.table,
            self.dense[rows],
            features.take(rows) if len(features) else features,
            Sparse.of_scipy(neighbours.to_scipy()[rows][:, rows]) if len(neighbours) else neighbours,
            None if self.doubt is None else self.doubt[rows],
        )

    def likeness(self, liked: Sparse, items: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Return the product of each row's items with the sum of its `liked` ones, taken at unit length."""
        found, scratch = np.zeros(items.shape, np.float32), np.zeros(self.features.width, np.float32)
        _likeness(self.dense, self._feature_rows.arrays, scratch, liked.arrays, items, sizes, found)
        return found

    @cached_property
    def _feature_rows(self) -> Sparse:
        return self.features.lengthened(len(self.dense))

    def between(self, items: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Return the similarities of `items` (rows) to `others` (columns)."""
        out = np.empty((len(items), len(others)), np.float32)
        _fill(self.reader(), np.array(items, np.int32), np.array(others, np.int32), out)
        return out


def _neighbours(units: Sparse) -> Sparse:
    """Return each item's cosines with those that share most of its users, and so its pools."""
    units = units.where(np.bincount(units.columns)[units.columns] <= _LONGEST_HISTORY)
    keep = np.minimum(_SPARE_NEIGHBOURS // len(units) + 4 * units.sizes, _MOST_NEIGHBOURS)
    favour = np.sqrt(np.maximum(units.sizes, 1), dtype=np.float32)
    kept = top_products(units, keep, np.ones(len(units)), favour)
    np.divide(kept.values, favour.take(kept.columns), out=kept.values)
    return kept


def table_of(vectors: ItemVectors) -> np.ndarray:
    """Return the dot products of all pairs of vectors."""
    dense, table = vectors.dense, gram(vectors.sparse.transposed())

    def add_dense(start: int, stop: int) -> None:
        table[start:stop] += dense[start:stop] @ dense.T

    if dense.size:
        run_spans(add_dense, len(table), 128)
    return table


@kernel
def _likeness(
    dense: np.ndarray, features: Any, scratch: np.ndarray, liked: Any, items: Any, sizes: Any, out: np.ndarray
) -> None:
    (offsets, columns, values), (starts, history, weights) = features, liked
    for row in range(len(sizes)):
        taste, square = np.zeros(dense.shape[1], np.float32), np.float32(1e-30)
        own, others = range(starts[row], starts[row + 1]), items[row, : sizes[row]]
        for k in own:
            item, weight = np.uint32(history[k]), weights[k]
            for axis in range(len(taste)):
                taste[axis] += weight * dense[item, axis]
            at, stop = np.uint64(offsets[item]), np.uint64(offsets[item + 1])
            while at < stop:  # as in `_add_products`
                scratch[np.uint32(columns[at])] += weight * values[at]
                at += np.uint64(1)
        _dot_products(taste, dense, others, out[row])
        _add_products(offsets, columns, values, scratch, others, out[row])
        for axis in range(len(taste)):
            square += taste[axis] * taste[axis]
        for k in own:  # each feature is counted once, as it is cleared
            for entry in range(offsets[history[k]], offsets[history[k] + 1]):
                column = np.uint32(columns[np.uint64(entry)])
                square, scratch[column] = square + scratch[column] * scratch[column], 0
        for k in range(len(others)):
            out[row, k] /= np.sqrt(square)


@kernel
def similarities(reader: Any, item: int, others: np.ndarray, out: np.ndarray) -> None:
    """Write the similarity of `item` to each of `others`."""
    if len(reader[0]):
        for k in range(len(others)):
            out[k] = reader[0][np.uint32(item), np.uint32(others[k])]
    else:
        _dot_products(reader[1][item], reader[1], others, out)
        if len(reader[2]) > 1:
            _add_features(reader[2], reader[3], reader[4], reader[8], item, others, out)
        if len(reader[5]) > 1:
            _add_neighbours(reader[5], reader[6], reader[7], reader[8], item, others, out)


@kernel
def _fill(reader: Any, items: np.ndarray, others: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(items)):
        similarities(reader, items[row], others, out[row])


@kernel
def _dot_products(vector: np.ndarray, dense: np.ndarray, others: np.ndarray, out: np.ndarray) -> None:
    """Write the product of `vector` with each of the rows `others` of `dense`."""
    last = len(others) - 1
    for k in range(0, len(others), 4):  # four sums at once hide each other's latency
        k1, k2, k3 = min(k + 1, last), min(k + 2, last), min(k + 3, last)
        a, b = np.uint32(others[k]), np.uint32(others[np.uint32(k1)])
        c, d = np.uint32(others[np.uint32(k2)]), np.uint32(others[np.uint32(k3)])
        sum_a = sum_b = sum_c = sum_d = dense.dtype.type(0)
        for axis in range(dense.shape[1]):
            value = vector[axis]
            sum_a += value * dense[a, axis]
            sum_b += value * dense[b, axis]
            sum_c += value * dense[c, axis]
            sum_d += value * dense[d, axis]
        out[k], out[k1], out[k2], out[k3] = sum_a, sum_b, sum_c, sum_d


@kernel
def _add_features(
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    scratch: np.ndarray,
    item: int,
    others: np.ndarray,
    out: np.ndarray,
) -> None:
    for entry in range(offsets[item], offsets[item + 1]):
        scratch[columns[entry]] = values[entry]
    _add_products(offsets, columns, values, scratch, others, out)
    for entry in range(offsets[item], offsets[item + 1]):
        scratch[columns[entry]] = 0


@kernel
def _add_products(
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    scratch: np.ndarray,
    others: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the product of the vector in `scratch` with each of the sparse rows `others`."""
    for k in range(len(others)):
        at, stop = np.uint64(offsets[np.uint32(others[k])]), np.uint64(offsets[np.uint32(others[k] + 1)])
        shared = np.float32(0)
        while at < stop:  # LLVM would vectorise a `for`, which rows this short cannot repay
            shared += scratch[np.uint32(columns[at])] * values[at]
            at += np.uint64(1)
        out[k] += shared


@kernel
def _add_neighbours(
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    scratch: np.ndarray,
    item: int,
    others: np.ndarray,
    out: np.ndarray,
) -> None:
    own, strengths = columns[offsets[item] : offsets[item + 1]], values[offsets[item] : offsets[item + 1]]
    for entry in range(len(own)):
        scratch[np.uint32(own[entry])] = strengths[entry]
    for k in range(len(others)):
        out[k] += scratch[np.uint32(others[k])]
    for entry in range(len(own)):
        scratch[np.uint32(own[entry])] = 0
