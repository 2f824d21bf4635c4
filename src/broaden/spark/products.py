"""Co-occurrence XᵀX, summed on the cluster over parts of the users."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import Any

import numpy as np
from pyspark import RDD

from broaden._numeric.compute import spans
from broaden._numeric.cooccurrence import BestPairs, LocalCooccurrence, positions_of, select_columns
from broaden._numeric.products import gram, stacked, top_products
from broaden._numeric.sparse import Sparse, offsets_of
from broaden.metrics import Distances
from broaden.spark.parts import kept, regrouped

_CELLS_A_STRIPE = 2**21
_PRODUCTS_A_BLOCK = 2**22


@dataclass(frozen=True, eq=False)
class Products:
    """`Cooccurrence` of the rows in an RDD of `Sparse` parts, each `width` columns wide."""

    rows: RDD
    width: int

    @cached_property
    def _sums(self) -> tuple[np.ndarray, np.ndarray, float]:
        def sums(part: Sparse) -> tuple:
            local = LocalCooccurrence(part)
            return local.counts, local.squares, np.square(part.sizes, dtype=np.float64).sum()

        return self.rows.map(sums).treeReduce(lambda first, second: tuple(map(add, first, second)))

    @property
    def counts(self) -> np.ndarray:
        return self._sums[0]

    @property
    def squares(self) -> np.ndarray:
        return self._sums[1]

    def map(self, change: Callable[[Sparse], Sparse]) -> "Products":
        return Products(self.rows.map(change), change(Sparse.empty(0, self.width)).width)

    def only(self, items: np.ndarray) -> "Products":
        positions, width = self.rows.context.broadcast(positions_of(items, self.width)), len(items)
        return Products(self.rows.map(lambda part: select_columns(part, positions.value, width)), width)

    def table(self) -> np.ndarray:
        """Return all of XᵀX, as float32. It is summed and fetched in stripes."""

        def summed(parts: Iterable[Sparse]) -> Iterator[np.ndarray]:
            tables = map(gram, parts)
            if (first := next(tables, None)) is not None:
                yield reduce(np.ndarray.__iadd__, tables, first)

        tables = self.rows.mapPartitions(summed)
        cuts = spans(self.width, max(_CELLS_A_STRIPE // (self.width or 1), 1))
        stripes = tables.flatMap(lambda table: ((start, 0, table[start:stop]) for start, stop in cuts))

        def add_up(start: int, parts: Iterator[np.ndarray]) -> Iterator[tuple[int, np.ndarray]]:
            yield start, sum(parts, next(parts).astype(np.float64)).astype(np.float32)

        table = np.empty((self.width, self.width), np.float32)
        partitions = max(self.rows.context.defaultParallelism, len(cuts) // 8)
        for start, stripe in regrouped(stripes, add_up, partitions).toLocalIterator(prefetchPartitions=True):
            table[start : start + len(stripe)] = stripe
        return table

    def at(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return XᵀX at some pairs of different columns, as float32."""
        shared = self.rows.context.broadcast(np.column_stack([first, second]).astype(np.int32))

        def products(part: Sparse) -> np.ndarray:
            cosines = 1 - Distances(part.transposed(), by_feature=part).within(shared.value).ild
            norms = np.sqrt(LocalCooccurrence(part).squares)[shared.value].prod(axis=1)
            return (np.nan_to_num(cosines) * norms).astype(np.float32)

        return self.rows.map(products).treeReduce(add)

    def times(self, matrix: np.ndarray) -> np.ndarray:
        shared = self.rows.context.broadcast(matrix)
        found = self.rows.map(lambda part: LocalCooccurrence(part).times(shared.value)).treeReduce(add)
        shared.destroy()
        return found

    @cached_property
    def block_count(self) -> int:
        """The number of blocks of XᵀX. Block b is every `block_count`th row from b, to even their sizes."""
        products = min(self._sums[2], self.width**2)
        return min(max(self.rows.context.defaultParallelism, int(products // _PRODUCTS_A_BLOCK)), self.width)

    @property
    def partitions(self) -> int:
        return max(self.rows.context.defaultParallelism, self.block_count // 4)

    def partial_blocks(self) -> RDD:
        """Return each part's share of each block, as SciPy rows, for `regrouped` at turn 0."""
        count = self.block_count

        def shares(part: Sparse) -> Iterator[tuple[int, int, Any]]:
            by_user = _compact(part)
            by_item = by_user.T.tocsr()
            return ((block, 0, by_item[block::count] @ by_user) for block in range(count))

        return self.rows.flatMap(shares)

    @contextmanager
    def best_pairs(self) -> Iterator[BestPairs]:
        """Yield `top_products` of X's columns. Only the products that are kept reach the driver."""
        count, width = self.block_count, self.width

        def best(keep: np.ndarray, left: np.ndarray, right: np.ndarray) -> Sparse:
            shared = blocks.context.broadcast((keep, left, right))
            found = blocks.map(lambda pair: (pair[0], _best_of(pair[0], count, pair[1], *shared.value)))
            by_block = dict(found.toLocalIterator(prefetchPartitions=True))
            items = np.concatenate([np.arange(block, width, count) for block in by_block])
            return stacked(list(by_block.values()), width).take(np.argsort(items))

        def add_up(block: int, shares: Iterator[Any]) -> Iterator[tuple[int, Any]]:
            yield block, reduce(add, shares)

        with kept(regrouped(self.partial_blocks(), add_up, self.partitions)) as blocks:
            blocks.count()  # on all executors at once, since fetching takes the partitions in turn
            yield best


def _compact(rows: Sparse) -> Any:
    """Convert to SciPy with 32-bit positions, which its products inherit."""
    return replace(rows, offsets=rows.offsets.astype(np.int32)).to_scipy()


def _best_of(
    block: int, count: int, sums: Any, keep: np.ndarray, left: np.ndarray, right: np.ndarray
) -> Sparse:
    """Return the largest products in each row of one block of XᵀX.

    A block's rows stand in for the users: each item holds its own row, with weight 1.
    """
    size, width = sums.shape
    rows = Sparse(sums.indptr.astype(np.int64), sums.indices.astype(np.int32), sums.data, width)
    offsets = offsets_of(np.arange(width) % count == block)
    own = Sparse(offsets, np.arange(size, dtype=np.int32), np.ones(size, np.float32), size)
    return top_products(own, keep, left, right, rows).take(np.arange(block, width, count))
