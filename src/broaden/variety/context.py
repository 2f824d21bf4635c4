"""What a variety method is given, and what it promises."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from broaden._numeric.pool import HEAD, Pool
from broaden._numeric.sparse import Sparse, offsets_of
from broaden.data.histories import Histories
from broaden.data.settings import Settings
from broaden.similarity.items import Similarity
from broaden.variety.limits import NO_ROWS, Limits


class Context(NamedTuple):
    n: int
    settings: Settings
    similarity: Similarity
    similarity_spread: float  # among a user's best candidates
    limits: Limits
    histories: Histories | None
    shortlist: int | None  # how many of the best candidates the method chooses from; None for all
    above: np.ndarray = NO_ROWS  # the screenful of items above each row's list, padded with -1 in front

    def weight(self, strength: float) -> float:
        """Return the w of a method's formula. `strength` makes a dial value cost each method alike."""
        if self.settings.weight is not None:
            return float(self.settings.weight)
        return strength * self.settings.variety / (1.1 - self.settings.variety)

    def similarity_weight(self, strength: float) -> float:
        """Return a w that multiplies similarities, whose spread differs from one data set to the next."""
        return self.weight(strength / self.similarity_spread)

    def liked(self, pool: Pool) -> Sparse:
        """Return each user's liked items; where there are none, their best candidates stand in."""
        liked = Sparse.empty(len(pool.sizes)) if self.histories is None else self.histories.liked()
        borrowed = np.where(liked.sizes == 0, np.minimum(pool.sizes, HEAD), 0)
        stand_ins = pool.items[:, :HEAD][np.arange(pool.items[:, :HEAD].shape[1]) < borrowed[:, None]]
        at = np.repeat(liked.offsets[:-1], borrowed)
        items, weights = np.insert(liked.columns, at, stand_ins), np.insert(liked.values, at, 1)
        return Sparse(offsets_of(liked.sizes + borrowed), items, weights, liked.width)


@dataclass(frozen=True)
class Method:
    """A variety method. `select` returns each row's chosen positions in the pool, padded with -1.

    The limits are enforced afterwards where the method did not.
    """

    select: Callable[[Pool, Context], np.ndarray]
    needs: str | None = "space"  # the part of `Similarity` that it reads
    reads_histories: bool = False
    spaces_families: bool = False
    ordered: bool = True  # whether its picks are shown in the order of choice, or by relevance
    bounded: bool = False  # whether its paper looks only at the best 5n
    whole_catalogue: bool = False  # whether its pool is every scored item
    lazy: bool = False  # whether a deep pool costs it little, so that `diversify` offers it all
    reads_scores: bool = False  # whether it makes its own relevance of the scores

    def is_linear(self, settings: Settings) -> bool:
        """Tell whether relevance is just the rescaled scores, as it is for a paper's own formula."""
        return self.reads_scores or settings.weight is not None

    def shortlist(self, settings: Settings, n: int) -> int | None:
        """Return how many of the best candidates it chooses from, or None for the whole pool."""
        if settings.bound or self.bounded:
            return max(settings.bound or 5 * n, n)
        if self.needs == "space" and settings.weight is None:  # deeper ones cost time, and are seldom wanted
            return max(settings.pool or max(HEAD, min(5 * n, 2 * n + 300)), n)
        return None
