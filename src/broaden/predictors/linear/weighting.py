"""Weights of histories and items in the item-to-item models, with constants chosen on validation data."""

import numpy as np

from broaden._numeric.sparse import Sparse
from broaden.data.histories import Histories

_PRIOR = 20.0
_COMMON = 10.0
_PLENTY = 500.0


def training_rows(histories: Histories) -> Sparse:
    """The training matrix X: √weight of each positive, with long histories damped.

    A row depends on its own history alone, so XᵀX can be summed over parts of the users.
    """
    liked = histories.liked()
    rows = liked.scaled(np.maximum(liked.row_sums(liked.values), 1) ** -0.5)
    np.sqrt(rows.values, out=rows.values)
    return rows


def query(histories: Histories) -> Sparse:
    """The signed weights that a history is scored by. One with no positive has none.

    A dislike or a return counts against. A low rating does not, since people mostly rate what they chose
    to try: counting it cost up to a fifth of the nDCG. Weights beyond ±1 count by their square root.
    """
    weights, counted = histories.preferences(), histories.weights > 0
    against = histories.weights < 0
    if histories.ratings is not None:
        against &= np.isnan(histories.ratings)
    if np.count_nonzero(against):
        counted |= against & np.repeat(weights.row_sums(counted) > 0, histories.sizes)
    weights = weights.where(counted)
    return weights.with_values(weights.values / np.sqrt(np.maximum(np.abs(weights.values), 1)))


def penalties(squares: np.ndarray) -> np.ndarray:
    """Each item's ridge penalty λ. It grows with the item's data, as dropout would, and levels off."""
    return _PRIOR + 2 * squares / (1 + squares / _PLENTY)


def popularity_discount(squares: np.ndarray, power: float) -> np.ndarray:
    """Each item's discount: 1 with hardly any data, less for a popular one, which goes with everything."""
    return (1 + squares / _COMMON).astype(np.float32) ** np.float32(-power)


def most_liked(likers: np.ndarray, most: int) -> np.ndarray:
    """Up to `most` of the items that someone likes, as ascending int32 codes."""
    best = np.argsort(-likers, kind="stable")[:most]
    return np.sort(best[likers[best] > 0]).astype(np.int32)
