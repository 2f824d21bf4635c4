"""`max-sum`, the default, and `greedy`: relevance less the summed similarity to the items above.

Their papers are Borodin, Lee & Ye 2012, who take the sum, and Smyth & McClave 2001, who take the mean.
"""

from typing import Any

import numpy as np

from broaden._numeric.kernels import inlined, kernel
from broaden._numeric.pool import Pool
from broaden.similarity.space import similarities
from broaden.variety.context import Context
from broaden.variety.loop import pick_greedily, run

_STRENGTH = 1.8
_TASTE = 0.45  # without it, the list is pushed towards whatever is unlike the rest, wanted or not
_POWER = 0.9  # near the mean, so that the second place is varied as much as the last
_BARRIER = 0.3  # keeps out the tail of a ranker whose scores fall steeply, as with news


def select(pool: Pool, context: Context) -> np.ndarray:
    """Keep the best candidate first and then, with k items placed, pick the greatest

    relevance − 0.3 / standing + w · (0.45 · likeness to the user's taste − Σ similarity to the k / k^0.9)

    A bare `weight` gives the paper's relevance − w · Σ similarity.
    """
    weight, reader = context.similarity_weight(_STRENGTH), context.similarity.space.reader()
    if context.settings.weight is not None:
        return run(_select, pool, context, reader, weight, 0.0)
    likeness = context.similarity.likeness(pool.items, pool.sizes, context.histories)
    merit = pool.relevance - _BARRIER / _standing(pool) + weight * _TASTE * likeness
    return run(_select, pool._replace(relevance=merit), context, reader, weight, _POWER)


def select_by_mean(pool: Pool, context: Context) -> np.ndarray:
    """Pick the greatest relevance − w · the mean similarity to the items above, as `greedy` does."""
    weight, reader = context.similarity_weight(_STRENGTH), context.similarity.space.reader()
    return run(_select, pool, context, reader, weight, 1.0)


def family_distance(variety: float) -> int:
    """Return how many places in a row hold at most one of a family: 2 from 0.2 on the dial, 4 from 0.6."""
    return 1 + int(5 * variety)


def _standing(pool: Pool) -> np.ndarray:
    """Return where each relevance lies between its row's last, just over 0, and its first, about 1."""
    sizes = np.maximum(pool.sizes, 1)
    lowest = np.where(pool.sizes > 0, pool.relevance[np.arange(len(sizes)), sizes - 1], np.float32(0))
    lead = np.maximum(pool.relevance - lowest[:, None], 0)
    return lead / np.maximum(lead[:, :1], 1e-6) + np.reciprocal(sizes, dtype=np.float32)[:, None]


@inlined
def _gains(
    state: Any, row: int, step: int, last: int, part: Any, items: Any, merit: Any, work: Any, gains: Any
) -> None:
    reader, weight, power = state
    summed, cost = work[0], np.float32(weight / max(step, 1) ** power)
    if step:
        similarities(reader, items[last], items, gains)
    for k in range(len(items)):
        summed[k] = summed[k] + gains[k] if step else np.float32(0)
        gains[k] = merit[k] - cost * summed[k] if step else np.float32(-k)


@kernel
def _select(task: Any, state: Any) -> None:
    pick_greedily(task, state, _gains)
