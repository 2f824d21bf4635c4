"""Turns each row's best scores into the pool of candidates that the dials work on."""

from typing import Any, NamedTuple

import numpy as np

from broaden._numeric.lazy import Lazy
from broaden._numeric.pool import Pool
from broaden._numeric.top_k import Top
from broaden.data.histories import Histories
from broaden.pipeline.signals import Learned, Ranked
from broaden.variety.scales import relevance_of


class Relevance(NamedTuple):
    unit: float | None  # as `relevance_of` takes it
    learned: Learned | None
    popularity: Lazy[np.ndarray]
    known_items: int
    off_sale: np.ndarray | None  # bool: the listings that are left out, unless the plain top `n` has them
    n: int

    def pool(
        self, best: Top, histories: Histories, listings: np.ndarray | None = None, starts: Any = 0
    ) -> Pool:
        """Return the pool. `starts` counts the places above each row's list."""
        items = with_blanks(best.items, self.known_items, histories.n_items)
        pool = Pool(items, relevance_of(best, self.unit, starts), best.sizes)
        if self.learned is not None:
            read = best if self.learned.score_spread else without_scale(best)
            worth = self.learned.worth(Ranked(items, read, histories, self.popularity.get()))
            np.copyto(worth[:, 0], worth.max(axis=1), where=starts == 0)  # the ranker's best stays first
            pool = pool.reranked(worth)
        if self.off_sale is None:
            return pool
        return pool.without(self.off_sale.take(best.items if listings is None else listings), self.n)


def without_scale(best: Top) -> Top:
    """Put the dials' relevance in place of an outside ranker's scores, which may later come as ranks."""
    return best._replace(scores=relevance_of(best))


def with_blanks(items: np.ndarray, known_items: int, n_items: int) -> np.ndarray:
    """Put the blank item in place of each item that the calibration does not know."""
    return items if n_items == known_items else np.minimum(items, known_items)
