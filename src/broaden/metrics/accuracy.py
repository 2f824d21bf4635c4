"""How well lists match what users went on to like. Users with nothing held out get NaN."""

from dataclasses import dataclass

import numpy as np

from broaden._numeric.sparse import Sparse, row_numbers
from broaden._numeric.top_k import discounts
from broaden.metrics.slots import look_up, ratio


@dataclass(frozen=True, eq=False)
class Hits:
    """The slots that hold a relevant item, and the accuracy metrics that follow from them.

    Each metric gives one float a user. N is the width of the lists, however short one of them is.

    Examples
    --------
    >>> hits = metrics.Hits(np.array([[4, 2]]), found=np.array([[True, False]]), wanted=np.array([4]))
    >>> hits.precision(), hits.recall()
    (array([0.5]), array([0.25]))
    """

    lists: np.ndarray
    found: np.ndarray  # bool, users × N
    wanted: np.ndarray  # how many relevant items each user has
    grades: Sparse | None = None  # the relevant items, where nDCG is to count their values

    @classmethod
    def of(cls, lists: np.ndarray, relevant: Sparse, graded: bool = False) -> "Hits":
        """Find the hits in lists.

        Parameters
        ----------
        lists : int array, users × N
            Item codes, best first and padded with -1.
        relevant : Sparse, users × items
            The items that each user went on to like.
        graded : bool
            Whether the values of `relevant` are grades, which nDCG then takes as the gains.

        Returns
        -------
        Hits
        """
        return cls(lists, look_up(lists, relevant) >= 0, relevant.sizes, relevant if graded else None)

    def _judged(self, values: np.ndarray) -> np.ndarray:
        return np.where(self.wanted > 0, values, np.nan)

    def precision(self) -> np.ndarray:
        """Hits over N."""
        return self._judged(self.found.mean(axis=1))

    def recall(self) -> np.ndarray:
        """Hits over relevant items."""
        return ratio(self.found.sum(axis=1), self.wanted)

    def f1(self) -> np.ndarray:
        """The harmonic mean of precision and recall."""
        return self._judged(2 * self.found.sum(axis=1) / (self.found.shape[1] + self.wanted))

    def hit_rate(self) -> np.ndarray:
        """1 for a list with any hit, and otherwise 0."""
        return self._judged(self.found.sum(axis=1) > 0)

    def ndcg(self) -> np.ndarray:
        """Normalised discounted cumulative gain. The ideal list has min(N, relevant) hits."""
        weights = discounts(self.found.shape[1])
        if self.grades is not None:
            return ratio(*_discounted_gains(self.lists, self.grades, weights))
        ideals = np.concatenate([[0], np.cumsum(weights)])
        gains = np.einsum("ur,r->u", self.found, weights)
        return ratio(gains, ideals[np.minimum(self.wanted, len(weights))])

    def taken(self) -> np.ndarray:
        """The different items that were listed to someone who went on to take them."""
        return np.unique(self.lists[self.found])

    def auc(self, candidates: np.ndarray | int) -> np.ndarray:
        """The chance that a relevant item outranks another of the user's `candidates`.

        Unlisted items tie below the list, so a list of every candidate gives the usual AUC.
        """
        others = candidates - self.wanted
        misses_so_far = np.cumsum((self.lists >= 0) & ~self.found, axis=1, dtype=np.int32)
        listed = self.found.sum(axis=1)
        won = listed * others - (misses_so_far * self.found).sum(axis=1)
        tied = (self.wanted - listed) * (others - misses_so_far[:, -1])
        return ratio(won + tied / 2, self.wanted * others)

    def value(self, item_values: np.ndarray) -> np.ndarray:
        """The summed value (price, margin) of each user's hits. An item without a value counts as 0."""
        rows, ranks = np.nonzero(self.found)
        earned = np.nan_to_num(item_values[self.lists[rows, ranks]])
        return self._judged(np.bincount(rows, earned, len(self.lists)))

    def serendipity(self, expected: np.ndarray) -> np.ndarray:
        """The share of hits among the items that a primitive ranker would not list (Ge et al. 2010)."""
        surprises = (self.lists >= 0) & ~expected
        return self._judged((self.found & surprises).sum(axis=1) / np.maximum(surprises.sum(axis=1), 1))


def precision_in_top_n(lists: np.ndarray, ratings: Sparse, high: float) -> float:
    """The share of listed items that are truly rated high, pooled over users.

    Parameters
    ----------
    lists : int array, users × N
        Item codes, best first and padded with -1.
    ratings : Sparse, users × items
        The held-out ratings.
    high : float
        The lowest rating that counts as high.

    Returns
    -------
    float

    Examples
    --------
    >>> log = {"user": [1, 1], "item": [7, 8], "rating": [5, 2]}
    >>> ratings = broaden.fit(log, "popular").data.histories.rated()
    >>> metrics.precision_in_top_n(np.array([[0, 1]]), ratings, high=4)
    0.5
    """
    found = look_up(lists, ratings.where(ratings.values >= high)) >= 0
    return float(ratio(found.sum(), (lists >= 0).sum()))


def half_life_utility(
    lists: np.ndarray, ratings: Sparse, neutral: float, half_life: float = 5
) -> tuple[np.ndarray, np.ndarray]:
    """Each user's half-life utility, and the best that N slots allow (Breese et al. 1998).

    Parameters
    ----------
    lists : int array, users × N
        Item codes, best first and padded with -1.
    ratings : Sparse, users × items
        The held-out ratings.
    neutral : float
        The rating that is worth nothing.
    half_life : float
        The rank that counts half.

    Returns
    -------
    utility, best : float arrays, one a user
        Σ max(r − neutral, 0) / 2^((rank − 1) / (half_life − 1)). The metric is Σ utility / Σ best.

    Examples
    --------
    >>> log = {"user": [1, 1], "item": [7, 8], "rating": [5, 2]}
    >>> ratings = broaden.fit(log, "popular").data.histories.rated()
    >>> metrics.half_life_utility(np.array([[1, 0]]), ratings, neutral=3, half_life=2)
    (array([1.]), array([2.]))
    """
    liked = ratings.where(ratings.values > neutral)
    weights = 0.5 ** (np.arange(lists.shape[1]) / (half_life - 1))
    return _discounted_gains(lists, liked.with_values(liked.values - neutral), weights)


def _discounted_gains(lists: np.ndarray, table: Sparse, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each list's sum of its items' values in `table` by `weights`, and the best possible sum."""
    gains, rows = table.values.astype(np.float64), row_numbers(table.offsets)
    earned = np.append(gains, 0)[look_up(lists, table)] @ weights
    ranks = np.minimum(np.arange(len(gains)) - table.offsets[rows], len(weights))
    best_first = gains[np.lexsort((-gains, rows))]
    return earned, np.bincount(rows, best_first * np.append(weights, 0)[ranks], len(lists))
