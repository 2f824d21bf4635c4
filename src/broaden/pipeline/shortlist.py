"""Cuts a pool down to the candidates that variety may lift."""

import numpy as np

from broaden._numeric.compute import bare
from broaden._numeric.pool import Pool

_LAST_RESORT = np.float32(-1e3)
_ALL_SPARED = 0.75  # the reach from which deep candidates are what is asked for
_LIKELY = np.float32(0.35)  # a share of the way from a pool's lowest relevance to its nth highest


def shortlisted(pool: Pool, count: int, n: int, reach: float, has_caps: bool) -> Pool:
    """Return the pool's best `count`. Caps may use those up, so then the rest stay as a last resort.

    Unlikely candidates that only a bonus brought near go last, as variety would favour the odd ones. Those
    that reach alone would list stay, and more of them as its dial rises.
    """
    width = pool.items.shape[1] if has_caps else min(count, pool.items.shape[1])
    if pool.places is not None and 0 < reach < _ALL_SPARED:
        order, relevance = np.empty((len(pool.sizes), width), np.int32), pool.relevance[:, :width].copy()
        spared = int(n + (count - n) * (reach / _ALL_SPARED) ** 2)
        _likely_first(
            pool.relevance, pool.unlifted, pool.places, pool.sizes, n, spared, count, order, relevance
        )
        pool = pool.arranged(order, relevance, np.minimum(pool.sizes, width), shown_as_before=True)
    if not has_caps:
        return pool.head(count)
    return pool.raised(np.where(np.arange(width) < count, np.float32(0), _LAST_RESORT))


@bare
def _likely_first(
    relevance: np.ndarray,
    unlifted: np.ndarray,
    places: np.ndarray,
    sizes: np.ndarray,
    n: int,
    spared: int,
    count: int,
    order: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(sizes)):
        lowest = nth = np.float32(1e9)
        for k in range(sizes[row]):
            if unlifted[row, k] < nth:
                lowest, nth = min(lowest, unlifted[row, k]), unlifted[row, k] if places[row, k] < n else nth
        bar, filled = lowest + _LIKELY * (nth - lowest), 0
        for last in range(2):
            for k in range(sizes[row]):
                if filled == order.shape[1]:
                    break
                if (k >= spared and places[row, k] >= count and unlifted[row, k] < bar) == last:
                    order[row, filled], out[row, filled] = k, relevance[row, k] + last * _LAST_RESORT
                    filled += 1
        for k in range(filled, order.shape[1]):
            order[row, k] = -1
