"""The candidates that the dials work on."""

from typing import Any, NamedTuple

import numpy as np

from broaden._numeric.kernels import kernel
from broaden._numeric.scores import UNSCORED, Scores
from broaden._numeric.top_k import gathered, top

HEAD = 100  # the best candidates, from which spreads are taken


class Pool(NamedTuple):
    """One row a user, by falling relevance, padded with item -1 and a relevance of minus infinity.

    A candidate of which nothing is known stands as the blank item, which follows the last real one.
    """

    items: np.ndarray  # int32
    relevance: np.ndarray  # float32, in standard deviations of a user's best scores
    sizes: np.ndarray  # int32
    ranks: np.ndarray | None = None  # each one's place in the plain ranking; None while that is the order

    def ranks_of(self, positions: np.ndarray) -> np.ndarray:
        return positions if self.ranks is None else gathered(self.ranks, positions)

    def arrange(self, by_rank: np.ndarray, padding: Any = -1) -> np.ndarray:
        """Put values that follow the plain ranking into the pool's order."""
        return (
            by_rank[:, : self.items.shape[1]]
            if self.ranks is None
            else gathered(by_rank, self.ranks, padding)
        )

    def reranked(self, relevance: np.ndarray) -> "Pool":
        """Sort by a new relevance, in which minus infinity drops a candidate."""
        return self.arranged(*top(Scores.dense(relevance), relevance.shape[1]))

    def arranged(self, order: np.ndarray, relevance: np.ndarray, sizes: np.ndarray) -> "Pool":
        """Return the candidates at the positions `order`, with a new relevance."""
        return Pool(gathered(self.items, order), relevance, sizes, self.ranks_of(order))

    def head(self, count: int) -> "Pool":
        """Return a copy of each row's first `count`."""
        if count >= self.items.shape[1]:
            return self
        ranks = None if self.ranks is None else self.ranks[:, :count].copy()
        sizes = np.minimum(self.sizes, count)
        return Pool(self.items[:, :count].copy(), self.relevance[:, :count].copy(), sizes, ranks)

    def without(self, dropped: np.ndarray, kept_ranks: int) -> "Pool":
        """Drop the places of the plain ranking that `dropped` marks, unless they are among its first few."""
        ranks = self.ranks_of(self.first(self.items.shape[1]))
        keep = (ranks >= 0) & ((ranks < kept_ranks) | ~gathered(dropped, ranks, False))
        order = np.argsort(~keep, kind="stable").astype(np.int32)
        sizes = keep.sum(axis=1, dtype=np.int32)
        order[np.arange(keep.shape[1]) >= sizes[:, None]] = -1
        return self.arranged(order, gathered(self.relevance, order, UNSCORED), sizes)

    def first(self, n: int) -> np.ndarray:
        """The positions of each row's first n, padded with -1."""
        positions = np.arange(n, dtype=np.int32)
        return np.where(positions < self.sizes[:, None], positions, np.int32(-1))


def steepened(relevance: np.ndarray, starts: Any = 0) -> np.ndarray:
    """Lower falling relevance wherever it falls more slowly than −ln(rank), as real scores seldom do.

    Ranks, fused scores and a long flat tail hide how far one candidate leads another, and a dial would
    give that lead away for nothing. Ranks run on from each row's `starts`, or every page would open with
    what the last one passed over.
    """
    log_ranks = np.log1p(
        np.arange(relevance.shape[1], dtype=np.float32) + np.asarray(starts, np.float32)[..., None]
    )
    return _running_least(relevance + log_ranks) - log_ranks


@kernel
def _running_least(values: np.ndarray) -> np.ndarray:
    """Do in place what `np.minimum.accumulate` does along each row, at several times its speed."""
    for row in values:
        least = np.float32(np.inf)
        for k in range(len(row)):
            least = row[k] = row[k] if row[k] < least else least
    return values
