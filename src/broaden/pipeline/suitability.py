"""Adjusts relevance as a dial rises, so that the items it brings in are ones that suit the user.

Pushing a list apart favours whatever is unlike the rest, wanted or not. Three terms pull against that: for
likeness to the user's own history, against a ranker's lean to popular items, and against items that look
different only because little is known of them. All three vanish as the dial goes to 0.
"""

from typing import NamedTuple

import numpy as np

from broaden._numeric.compute import bare
from broaden._numeric.pool import Pool
from broaden._numeric.top_k import Top
from broaden.similarity.tastes import Tastes
from broaden.variety.context import pull

# In units of relevance, at a pull of 1.
_TASTE, _TASTE_POWER = 3.1, 0.65  # for a cosine of 1 with the user's taste
_POPULARITY, _MOST_POPULARITY = 0.85, 0.8  # against each e-fold of popularity
_DOUBT = 3.0  # against an item of which nothing is known

_MATCH, _WHOLE_MATCH = 1.1, 0.3  # reach's weight of taste, and the dial value from which it is whole
_FULL_BIAS = 0.6  # the mean fame of the plain lists from which the whole correction is made
_IN_ORDER = np.empty((0, 0), np.int32)


class Suitability(NamedTuple):
    """The weights of the three terms that are added to relevance."""

    tastes: Tastes
    taste: float
    correction: float = 0.0
    caution: float = 0.0

    @classmethod
    def for_reach(cls, tastes: Tastes, reach: float) -> "Suitability":
        """Return what comes before reach's bonuses, so that each item goes to the users whom it suits."""
        return cls(tastes, _MATCH * min(reach / _WHOLE_MATCH, 1))

    @classmethod
    def for_variety(
        cls, tastes: Tastes, variety: float, bias: float, before: "Suitability | None"
    ) -> "Suitability":
        """Return what comes before variety. The taste that was added `before` is not added again."""
        force = pull(variety)
        taste = max(_TASTE * force**_TASTE_POWER - (before.taste if before else 0), 0)
        return cls(tastes, taste, bias * min(_POPULARITY * force**2, _MOST_POPULARITY), _DOUBT * force)

    def of(self, pool: Pool, likeness: np.ndarray, n: int) -> np.ndarray:
        """Return the amount for each candidate. Doubt keeps an item out of the first n, and drops none.

        `likeness` to the user's taste is in the order of the plain ranking.
        """
        weights = np.float32(self.taste), np.float32(self.correction), np.float32(self.caution)
        amounts, ranks = (
            np.zeros(pool.items.shape, np.float32),
            _IN_ORDER if pool.ranks is None else pool.ranks,
        )
        _suit(
            pool.items, pool.sizes, ranks, likeness, self.tastes.fame, self.tastes.doubt, weights, n, amounts
        )
        return amounts


def popularity_bias(tastes: Tastes, heads: list[Top]) -> float:
    """Return, from 0 to 1, how much more popular a ranker's best items are than those that people take."""
    listed = np.concatenate([np.empty(0, np.int32), *(best.items[:, :10].ravel() for best in heads)])
    fame = tastes.fame[listed[listed >= 0]]
    return float(np.clip(fame.mean(dtype=np.float64) / _FULL_BIAS, 0, 1)) if len(fame) else 0.0


@bare
def _suit(
    items: np.ndarray,
    sizes: np.ndarray,
    ranks: np.ndarray,
    likeness: np.ndarray,
    fame: np.ndarray,
    doubt: np.ndarray,
    weights: tuple,
    n: int,
    amounts: np.ndarray,
) -> None:
    strength, correction, caution = weights
    for row in range(len(sizes)):
        for k in range(sizes[row]):
            amounts[row, k] = strength * likeness[row, np.uint32(ranks[row, k] if len(ranks) else k)]
        for k in range(sizes[row] if correction or caution else 0):
            item = np.uint32(items[row, k])
            amounts[row, k] -= correction * fame[item] + (caution * doubt[item] if k >= n else np.float32(0))
