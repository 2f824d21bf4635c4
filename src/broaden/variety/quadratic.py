"""`quadratic`: a relaxed quadratic programme over the best `bound`, rounded (Zhang & Hurley 2008).

    maximise  relevanceᵀy − (w / 2) · yᵀSy,  with 0 ≤ y ≤ 1 and Σy = n

With Σy fixed, that is the paper's yᵀDy but for a constant. Weight moves between the two candidates whose
gradients differ most, which needs two rows of S at a time and never all of it. The n heaviest are kept.
"""

from typing import Any

import numpy as np

from broaden._numeric.compute import kernel
from broaden._numeric.pool import Pool
from broaden._numeric.scores import Scores
from broaden._numeric.top_k import top
from broaden.similarity.space import similarities
from broaden.variety.context import Context

_MOVES_A_PLACE = 20
_SETTLED = 0.01  # in units of relevance


def relaxed(pool: Pool, context: Context) -> np.ndarray:
    """The continuous solution y, with minus infinity outside the pool."""
    shares = np.full(pool.items.shape, -np.inf, np.float32)
    weight = context.similarity_weight(2.4 / max(context.n, 2))
    _solve(
        context.similarity.space.reader(), pool.items, pool.relevance, pool.sizes, weight, context.n, shares
    )
    return shares


def select(pool: Pool, context: Context) -> np.ndarray:
    return top(Scores.dense(relaxed(pool, context)), context.n).items


@kernel
def _row_of(reader: Any, items: np.ndarray, position: int, out: np.ndarray) -> None:
    similarities(reader, items[position], items, out)
    out[position] = 1


@kernel
def _solve(
    reader: Any,
    all_items: np.ndarray,
    relevance: np.ndarray,
    sizes: np.ndarray,
    weight: float,
    n: int,
    shares: np.ndarray,
) -> None:
    work = np.empty((3, all_items.shape[1]), np.float32)
    gradient, like_taker, like_giver = work[0], work[1], work[2]
    for row in range(len(sizes)):
        size, y = sizes[row], shares[row]
        items = all_items[row, :size]
        for k in range(size):
            y[k], gradient[k] = k < n, relevance[row, k]
        for first in range(min(n, size)):
            _row_of(reader, items, first, like_taker)
            for k in range(size):
                gradient[k] -= weight * like_taker[k]
        for _ in range(_MOVES_A_PLACE * n if size > n else 0):
            taker = giver = -1
            for k in range(size):
                if y[k] < 1 and (taker < 0 or gradient[k] > gradient[taker]):
                    taker = k
                if y[k] > 0 and (giver < 0 or gradient[k] <= gradient[giver]):
                    giver = k
            gap = gradient[taker] - gradient[giver]
            if gap < _SETTLED:
                break
            _row_of(reader, items, taker, like_taker)
            _row_of(reader, items, giver, like_giver)
            moved = min(gap / max(2 * weight * (1 - like_taker[giver]), 1e-9), 1 - y[taker], y[giver])
            y[taker] += moved
            y[giver] -= moved
            for k in range(size):
                gradient[k] -= weight * moved * (like_taker[k] - like_giver[k])
