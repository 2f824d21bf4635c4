"""`topic`: topic diversification among the best `bound` (Ziegler, McNee, Konstan & Lausen 2005).

    gain = −(rank by relevance + w · rank by dissimilarity to the list)

The paper's θ is w / (1 + w). Candidates that are equally similar to the list share a rank.
"""

from typing import Any

import numpy as np

from broaden._numeric.kernels import inlined, kernel
from broaden._numeric.pool import Pool
from broaden.similarity.space import similarities
from broaden.variety.context import Context
from broaden.variety.loop import pick_greedily, run


def select(pool: Pool, context: Context) -> np.ndarray:
    return run(_select, pool, context, context.similarity.topics.reader(), context.weight(0.8))


@inlined
def _gains(
    state: Any, row: int, step: int, last: int, part: Any, items: Any, relevance: Any, work: Any, gains: Any
) -> None:
    reader, weight = state
    summed = work[0]
    if step:
        similarities(reader, items[last], items, gains)
        summed[last] = np.inf
    for k in range(len(items)):
        summed[k] = summed[k] + gains[k] if step else np.float32(0)
    for k in range(len(items)):
        less_similar = 0
        for other in range(len(items)):
            less_similar += summed[other] < summed[k]
        gains[k] = -(k + weight * less_similar)


@kernel
def _select(task: Any, state: Any) -> None:
    pick_greedily(task, state, _gains)
