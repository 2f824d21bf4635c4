"""The candidates that the dials work on."""

from typing import Any, NamedTuple

import numpy as np

from broaden._numeric.compute import kernel
from broaden._numeric.scores import UNSCORED, Scores
from broaden._numeric.top_k import gathered, top

HEAD = 100  # the best candidates, from which spreads are taken
_LAST = np.float32(-1e12)


class Pool(NamedTuple):
    """One row a user, by falling relevance, padded with item -1 and a relevance of minus infinity.

    A candidate of which nothing is known stands as the blank item, which follows the last real one.
    """

    items: np.ndarray  # int32
    relevance: np.ndarray  # float32, in standard deviations of a user's best scores
    sizes: np.ndarray  # int32
    ranks: np.ndarray | None = None  # each one's place in the plain ranking; None while that is the order
    places: np.ndarray | None = None  # the order for showing the chosen; None where that is the pool's own
    unlifted: np.ndarray | None = None  # with `places`: the relevance from which that order came

    def ranks_of(self, positions: np.ndarray) -> np.ndarray:
        return positions if self.ranks is None else gathered(self.ranks, positions)

    def reranked(self, relevance: np.ndarray, shown_as_before: bool = False) -> "Pool":
        """Sorted by a new relevance, in which minus infinity drops a candidate."""
        return self.arranged(*top(Scores.dense(relevance), relevance.shape[1]), shown_as_before)

    def arranged(
        self, order: np.ndarray, relevance: np.ndarray, sizes: np.ndarray, shown_as_before: bool
    ) -> "Pool":
        """The candidates at the positions `order`, with a new relevance."""
        places = unlifted = None
        if shown_as_before:
            places = order if self.places is None else gathered(self.places, order)
            before = self.relevance if self.unlifted is None else self.unlifted
            unlifted = gathered(before, order, UNSCORED)
        return Pool(gathered(self.items, order), relevance, sizes, self.ranks_of(order), places, unlifted)

    def head(self, count: int) -> "Pool":
        """A copy of each row's first `count`."""
        if count >= self.items.shape[1]:
            return self
        parts: list[Any] = [None if part is None else part[..., :count].copy() for part in self]
        return Pool(*parts)._replace(sizes=np.minimum(self.sizes, count))

    def raised(self, amounts: np.ndarray) -> "Pool":
        """With `amounts` added to relevance, and the candidates left in their order."""
        unlifted = None if self.unlifted is None else self.unlifted + amounts
        return self._replace(relevance=self.relevance + amounts, unlifted=unlifted)

    def unknown_last(self, known: np.ndarray, n: int) -> "Pool":
        """An item of which nothing is known would pass for the most varied; keep it from entering the n."""
        unknown = ~known.take(self.items) & (self.items >= 0)
        unknown[:, :n] = False
        if not unknown.any():
            return self
        return self.reranked(np.where(unknown, _LAST, self.relevance), shown_as_before=True)

    def without(self, dropped: np.ndarray, kept_ranks: int) -> "Pool":
        """Drop the places of the plain ranking that `dropped` marks, unless they are among its first few."""
        ranks = self.first(self.items.shape[1]) if self.ranks is None else self.ranks.copy()
        pool = Pool(self.items.copy(), self.relevance.copy(), self.sizes.copy(), ranks)
        _drop(dropped, kept_ranks, pool.items, pool.relevance, pool.sizes, ranks)
        return pool

    def within(self, bound: int) -> "Pool":
        """Only each row's first `bound`."""
        return self._replace(sizes=np.minimum(self.sizes, min(bound, self.items.shape[1])))

    def first(self, n: int) -> np.ndarray:
        """The positions of each row's first n, padded with -1."""
        positions = np.arange(n, dtype=np.int32)
        return np.where(positions < self.sizes[:, None], positions, np.int32(-1))


@kernel
def _drop(
    dropped: np.ndarray,
    kept_ranks: int,
    items: np.ndarray,
    relevance: np.ndarray,
    sizes: np.ndarray,
    ranks: np.ndarray,
) -> None:
    for row in range(len(sizes)):
        size = 0
        for place in range(sizes[row]):
            item, rank = items[row, place], ranks[row, place]
            items[row, size], relevance[row, size], ranks[row, size] = item, relevance[row, place], rank
            size += (rank < kept_ranks) | (not dropped[row, rank])
        for place in range(size, sizes[row]):
            items[row, place], relevance[row, place], ranks[row, place] = -1, -np.inf, -1
        sizes[row] = size
