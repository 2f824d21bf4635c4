"""`mmr`: maximal marginal relevance (Carbonell & Goldstein 1998).

    gain = relevance − w · the greatest similarity to those picked

On the dial, a copy of one that was picked loses much more. A bare `weight` gives the formula alone.
"""

from typing import Any

import numpy as np

from broaden._numeric.kernels import inlined, kernel
from broaden._numeric.pool import Pool
from broaden.similarity.space import similarities
from broaden.variety.context import Context
from broaden.variety.loop import pick_greedily, run

_COPY = np.float32(0.99)  # the similarity above which two candidates are the same


def select(pool: Pool, context: Context) -> np.ndarray:
    for_copy = context.weight(30.0) if context.settings.weight is None else 0.0
    weights = np.float32(context.similarity_weight(1.0)), np.float32(for_copy)
    return run(_select, pool, context, context.similarity.space.reader(), *weights, lazy=True)


@inlined
def _gains(
    state: Any, row: int, step: int, last: int, part: Any, items: Any, relevance: Any, work: Any, gains: Any
) -> None:
    (reader, weight, for_copy), (start, stop) = state, part
    closest, relevance, gains = work[0, start:stop], relevance[start:stop], gains[start:stop]
    if step:
        similarities(reader, items[last], items[start:stop], gains)
    for k in range(len(gains)):
        closest[k] = max(closest[k], gains[k]) if step else np.float32(-1)
        gains[k] = relevance[k] - weight * closest[k] - (for_copy if closest[k] > _COPY else np.float32(0))


@kernel
def _select(task: Any, state: Any) -> None:
    pick_greedily(task, state, _gains)
