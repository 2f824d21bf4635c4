"""`max-sum`: relevance less the summed similarity to those taken (Borodin, Lee & Ye 2012).

    gain = discount(step) · relevance − w · Σ s − guard

Relevance is discounted much as nDCG discounts it, so the foot of the list pays for most of the variety.
A sum alone tolerates near-duplicates in an otherwise varied list. The guard does not: it rises with the cube
of a candidate's relatives among those taken, steeply once they are too many, and steeply for a copy.
It also keeps two of a family from standing side by side, which a far better score would otherwise buy.
"""

from typing import Any

import numpy as np

from broaden._numeric.compute import bare, inlined, kernel
from broaden._numeric.pool import Pool
from broaden.similarity.lookahead import looking_ahead
from broaden.similarity.space import similarities
from broaden.variety.context import Context
from broaden.variety.loop import pick_greedily, run
from broaden.variety.one_list import one_task, picked
from broaden.variety.relatives import mark_relatives, write_filters

_STRENGTH = 3.0
_STEEPNESS = 1.35  # the power of nDCG's discount, on the dial
_RELATIVES, _TOO_MANY, _COPY, _BESIDE = 4.0, 200, 30, 1e4  # the guard's weights
# Shares of the way from the usual similarity to 1: where a relative begins, is a whole one, and is a copy.
_NEAR, _TWIN, _SAME = 0.6, 0.85, 0.95
_LOOSENING = 0.7  # how far the last falls over the dial, unless by behaviour, where alike is not the same
_SPAN = 256  # candidates in a part of a large pool


def select(pool: Pool, context: Context) -> np.ndarray:
    similarity, filters = context.similarity, np.empty(pool.items.shape[1], np.int64)
    families = similarity.families.offsets, similarity.families.columns, filters
    terms = _terms(context.n, context.scales(), similarity.space.doubt is None)
    return run(_select, pool, context, similarity.space.reader(), families, terms, np.zeros(1))


@kernel
def one_list(
    scores: np.ndarray, vectors: np.ndarray, order: np.ndarray, n: int, pull: float, variety: float
) -> np.ndarray:
    task, reader, mean, spread = one_task(scores, vectors, order, n, _SPAN)
    if spread:
        items, gains, no_families = task[0][0], task[7][0], (task[3], task[4], task[3])
        terms = _terms(n, (pull, variety, mean, spread), True)
        _select(task, (looking_ahead(reader, items, gains, n), no_families, terms, np.zeros(1)))
    return picked(task, spread)


@kernel
def _terms(n: int, scales: Any, loosens: bool) -> Any:
    """Return w, each step's discount, and the guard's. A bare `weight` has no guard, and nDCG's own discount.

    A relative shares a family, or else is very similar. The guard lets three into a list of ten at 0.6.
    """
    pull, variety, mean, spread = scales
    force, usual = pull if variety else 0.0, min(mean, 0.999)
    allowed, span = 1 + max(n - 2, 0) * (1 - variety) ** 2, 1 - usual
    same = _SAME - _LOOSENING * variety * loosens
    weights = _RELATIVES * force / n, _TOO_MANY * force, allowed, _COPY * force, _BESIDE * force**3
    bars = usual + span * _NEAR, usual + span * _TWIN, usual + span * same
    weight = pull * _STRENGTH / max(n, 2) / spread if variety else pull
    discounts = np.empty(n, np.float32)
    for step in range(n):
        discounts[step] = (np.log2(n / 2 + 2) / np.log2(step + 2)) ** (_STEEPNESS if variety else 1.0)
    return weight, discounts, weights, bars


@inlined
def _gains(
    state: Any, row: int, step: int, last: int, part: Any, items: Any, relevance: Any, work: Any, gains: Any
) -> None:
    (reader, families, terms, _), (start, stop) = state, part
    weight, _, (cubic, too_many, allowed, copy, beside), (near, twin, same) = terms
    single, others, relevance, gains = np.float32, items[start:stop], relevance[start:stop], gains[start:stop]
    cost, relatives, kin, zero = work[0, start:stop], work[1, start:stop], work[2, start:stop], single(0)
    if step == 0:
        for k in range(len(others)):
            cost[k], relatives[k], gains[k] = zero, zero, relevance[k]
        if len(families[1]):
            write_filters(families, others)
        return
    similarities(reader, items[last], others, gains)
    ramp, slope = single(1 / (twin - near)), single(copy / (1 - same))
    for k in range(len(others)):
        cost[k] += single(weight) * gains[k] + slope * max(gains[k] - single(same), zero)
        kin[k] = min(max((gains[k] - single(near)) * ramp, zero), single(1))
    named = gains  # its similarities are used up
    for k in range(len(others)):
        named[k] = zero
    if len(families[1]):
        mark_relatives(families, items[last], others, named)
    discount = terms[1][step]
    for k in range(len(others)):
        count = relatives[k] = relatives[k] + max(kin[k], named[k])
        guard = single(cubic) * count * count * count + single(too_many) * max(count - single(allowed), zero)
        gains[k] = discount * relevance[k] - cost[k] - guard - single(beside) * named[k]


@inlined
def _ceilings(state: Any, step: int, last: int, span: int, relevance: Any, work: Any, ceilings: Any) -> bool:
    """A gain can rise, but no sum of cosines is below minus the length of the sum of the picks' vectors."""
    terms, squared = state[2], state[3]  # w² times the square of that length, or more
    if step and len(ceilings) > 1:
        squared[0] += terms[0] * (terms[0] + 2 * work[0, last])
        discount, most = terms[1][step], 1.001 * np.sqrt(max(squared[0], 0))
        for index in range(len(ceilings)):
            ceilings[index] = discount * relevance[index * span] + most
    return False


@bare
def _select(task: Any, state: Any) -> None:
    pick_greedily(task, state, _gains, _ceilings)
