"""Distances within lists, where the history that gives them stays on the cluster."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from pyspark import RDD

from broaden._numeric.cooccurrence import positions_of
from broaden.metrics import Distances
from broaden.similarity import space
from broaden.spark.parts import regrouped
from broaden.spark.products import Products

_FEW_PAIRS = 2**22

Lookup = Callable[[np.ndarray, np.ndarray], np.ndarray]  # XᵀX at pairs of places among the listed items


class SummedDistances(Distances):
    """`Distances` for `within` alone, looked up in co-occurrence that was summed already."""

    def __init__(self, places: np.ndarray, squares: np.ndarray, lookup: Lookup) -> None:
        self._places, self._norms, self._lookup = places, np.sqrt(squares), lookup
        self.known = np.append(squares, 0)[places] > 0

    def __len__(self) -> int:
        return len(self._places)

    def _pair_summaries(self, lists: np.ndarray, alike: float) -> np.ndarray:
        summaries = np.zeros((4, len(lists)))  # near-duplicates and seen sameness are not judged by these
        summaries[1] = -1
        for filled, first, second in _pairs(np.append(self._places, -1)[lists]):
            found = np.zeros(filled.shape)
            found[filled] = self._lookup(first, second) / (self._norms[first] * self._norms[second])
            summaries[0] += found.sum(axis=1)
            summaries[1] = np.maximum(summaries[1], np.where(filled, found, -1).max(axis=1))
        return summaries


def _pairs(lists: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield, for each slot, which earlier slots pair with it, and each pair's lower and higher item."""
    for slot in range(1, lists.shape[1]):
        low, high = (pick(lists[:, :slot], lists[:, slot, None]) for pick in (np.minimum, np.maximum))
        yield low >= 0, low[low >= 0], high[low >= 0]


def with_distances(
    parts: RDD, codes: Callable[[Any], np.ndarray], products: Products, listed: np.ndarray, pairs: int
) -> tuple[RDD, SummedDistances]:
    """Pair each of `parts` with the distances among its lists' `codes`; also return which are `known`.

    `listed` are the items in any list, ascending, and the lists hold at most so many `pairs`. If the pairs or
    the items are few, every executor gets all of their products. Otherwise each part asks for its own.
    """
    places, products = positions_of(listed, products.width), products.only(listed)
    distances, width = partial(SummedDistances, places, products.squares), np.int64(len(listed))

    def cells_of(part: Any) -> np.ndarray:
        cells = [first * width + second for _, first, second in _pairs(np.append(places, -1)[codes(part)])]
        return _distinct(np.empty(0, np.int64), *cells)

    if pairs <= min(_FEW_PAIRS, len(listed) ** 2):
        cells = parts.map(cells_of).treeReduce(_distinct)
        shared = parts.context.broadcast(
            partial(_in_cells, cells, products.at(*np.divmod(cells, width)), width)
        )
        measured = parts.map(lambda part: (part, distances(shared.value)))
    elif width <= space.TABLE_LIMIT:
        table = parts.context.broadcast(products.table())
        measured = parts.map(lambda part: (part, distances(lambda first, second: table.value[first, second])))
    else:
        measured = _answered(parts, cells_of, products).mapValues(distances)
    return measured, distances(np.add)


def _distinct(*cells: np.ndarray) -> np.ndarray:
    rising = np.sort(np.concatenate(cells))  # many times as fast as `np.unique`, which hashes
    return rising[np.diff(rising, prepend=-1) > 0]


def _in_cells(
    cells: np.ndarray, values: np.ndarray, width: np.int64, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """Look pairs up among some cells of XᵀX, which ascend and are numbered `first * width + second`."""
    return values[np.searchsorted(cells, first * width + second)]


def _answered(parts: RDD, cells_of: Callable[[Any], np.ndarray], products: Products) -> RDD:
    """Pair each part with its own cells, which it asks the blocks of XᵀX for."""
    count, width, numbered = products.block_count, np.int64(products.width), parts.zipWithUniqueId()

    def questions(part: Any, number: int) -> Iterator[tuple[int, int, Any]]:
        wanted = cells_of(part)
        blocks = wanted // width % count
        cuts = np.bincount(blocks, minlength=count).cumsum()[:-1]
        for block, own in enumerate(np.split(wanted[np.argsort(blocks, kind="stable")], cuts)):
            if len(own):
                yield block, 1, (number, own)

    def answers(block: int, arrivals: Iterator[Any]) -> Iterator[tuple[int, int, Any]]:
        sums = next(arrivals)
        for arrival in arrivals:
            if not isinstance(arrival, tuple):
                sums = sums + arrival
                continue
            number, cells = arrival
            sums.sum_duplicates()  # sorts its rows, so that a look-up is a binary search
            yield number, 1, (cells, sums[cells // width // count, cells % width])

    def joined(number: int, arrivals: Iterator[Any]) -> Iterator[tuple[Any, Lookup]]:
        part, found = next(arrivals), [(np.empty(0, np.int64), np.empty(0, np.float32)), *arrivals]
        cells, values = map(np.concatenate, zip(*found, strict=True))
        order = np.argsort(cells)
        yield part, partial(_in_cells, cells[order], values[order], width)

    asked = products.partial_blocks().union(numbered.flatMap(lambda pair: questions(*pair)))
    answered = regrouped(asked, answers, products.partitions)
    again = numbered.map(lambda pair: (pair[1], 0, pair[0]))
    partitions = max(parts.context.defaultParallelism, parts.getNumPartitions())
    return regrouped(again.union(answered), joined, partitions)
