"""`dpp`: greedy MAP of a determinantal point process, by incremental Cholesky (Chen, Zhang & Zhou 2018).

    gain = relevance + w · ln(the squared distance from the span of those picked)

Once the similarities' rank runs out, every distance is at its floor and relevance fills the list.
"""

from typing import Any

import numpy as np

from broaden._numeric.kernels import inlined, kernel
from broaden._numeric.machine import require_memory
from broaden._numeric.pool import Pool
from broaden.similarity.space import similarities
from broaden.variety.context import Context
from broaden.variety.loop import pick_greedily, run

_FLOOR = np.float32(1e-4)  # what is left below this is rounding error


def select(pool: Pool, context: Context) -> np.ndarray:
    shape = context.above.shape[1] + context.n, context.above.shape[1] + pool.items.shape[1]
    if shape[0] * shape[1] > 10**7:
        require_memory(4 * shape[0] * shape[1], "dpp with a list and a pool this long", "use max-sum or mmr")
    weight = context.weight(0.06 / context.similarity_spread**2 + 1)
    reader, factor = context.similarity.space.reader(), np.empty(shape, np.float32)
    return run(_select, pool, context, reader, weight, factor, lazy=True)


@inlined
def _gains(
    state: Any, row: int, step: int, last: int, part: Any, items: Any, relevance: Any, work: Any, gains: Any
) -> None:
    """Gains are kept as exp(gain / w), which spares a logarithm for each candidate at each step."""
    (reader, weight, factor), (start, stop) = state, part
    left, quality, gains = work[0, start:stop], work[1, start:stop], gains[start:stop]
    if step == 0:
        for k in range(len(gains)):
            left[k], quality[k] = 1, np.exp((relevance[start + k] - relevance[0]) / weight + 80)
    else:
        newest, own = factor[step - 1, start:stop], np.float32(1)
        similarities(reader, items[last], items[start:stop], newest)
        for earlier in range(step - 1):
            overlap, older = factor[earlier, last], factor[earlier, start:stop]
            own -= overlap * overlap
            for k in range(len(gains)):
                newest[k] -= overlap * older[k]
        scaling = np.float32(1 / np.sqrt(own) if own > _FLOOR else 0)
        for k in range(len(gains)):
            newest[k] = min(max(newest[k] * scaling, np.float32(-1)), np.float32(1))
            left[k] = max(left[k] - newest[k] * newest[k], _FLOOR)
    for k in range(len(gains)):
        gains[k] = quality[k] * left[k]


@kernel
def _select(task: Any, state: Any) -> None:
    pick_greedily(task, state, _gains)
