"""`calibrated`: match the list's mix of categories to the history's (Steck 2018).

gain = relevance − w · KL(the history's mix ‖ 0.99 · the list's mix + 0.01 · the history's)
"""

from typing import Any

import numpy as np

from broaden._numeric.kernels import inlined, kernel
from broaden._numeric.pool import Pool
from broaden.variety.context import Context
from broaden.variety.loop import pick_greedily, run

_SMOOTHING = 0.01


def select(pool: Pool, context: Context) -> np.ndarray:
    categories = context.similarity.categories
    mixes = np.empty((2, categories.width))
    weight = context.weight(4.0 * context.n)
    return run(_select, pool, context, categories.arrays, context.liked(pool).arrays, mixes, weight)


@kernel
def _add_mix(categories: Any, item: int, amount: float, mix: np.ndarray) -> float:
    offsets, labels, shares = categories
    for entry in range(offsets[item], offsets[item + 1]):
        mix[labels[entry]] += amount * shares[entry]
    return amount if offsets[item + 1] > offsets[item] else 0.0


@inlined
def _gains(
    state: Any, row: int, step: int, last: int, part: Any, items: Any, relevance: Any, work: Any, gains: Any
) -> None:
    categories, (taste_offsets, tastes, strengths), mixes, weight = state
    offsets, labels, shares = categories
    wanted, listed = mixes[0], mixes[1]
    if step == 0:
        total = 0.0
        for label in range(len(wanted)):
            wanted[label] = listed[label] = 0
        for entry in range(taste_offsets[row], taste_offsets[row + 1]):
            total += _add_mix(categories, tastes[entry], np.float64(strengths[entry]), wanted)
        for label in range(len(wanted) if total else 0):
            wanted[label] /= total
    else:
        _add_mix(categories, items[last], 1.0, listed)
    slot_share = (1 - _SMOOTHING) / (step + 1)
    for k in range(len(items)):
        closer = 0.0  # the fall in KL; a candidate changes only the terms of its own categories
        for entry in range(offsets[items[k]], offsets[items[k] + 1]):
            label = labels[entry]
            if wanted[label] > 0:
                without = slot_share * listed[label] + _SMOOTHING * wanted[label]
                closer += wanted[label] * np.log(np.float32(1 + slot_share * shares[entry] / without))
        gains[k] = relevance[k] + weight * closer


@kernel
def _select(task: Any, state: Any) -> None:
    pick_greedily(task, state, _gains)
