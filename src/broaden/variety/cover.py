"""`cover` for the pipeline's pools. `_numeric/coverage.py` has the method."""

from functools import partial

import numpy as np

from broaden._numeric.coverage import bound_for, cover, weight_for
from broaden._numeric.pool import Pool
from broaden._numeric.sparse import row_entries, row_numbers
from broaden.variety.context import Context
from broaden.variety.limits import Limits
from broaden.variety.loop import enforced


def select(pool: Pool, context: Context) -> np.ndarray:
    settings, limits, space = context.settings, context.limits, context.similarity.space
    bound, weight = bound_for(context.n, settings.bound), weight_for(settings.variety, settings.weight)
    sizes = np.minimum(pool.sizes, bound)
    n = context.n * (2 if limits.span > 1 else 1)  # spacing passes some over
    picks = np.full((len(sizes), n), -1, np.int32)
    for row in np.flatnonzero(sizes):
        items, relevance = pool.items[row, : sizes[row]], pool.relevance[row, : sizes[row]]
        if context.above.size:
            items = np.append(context.above[row][context.above[row] >= 0], items)
        pins = limits.pinned[row] if len(limits.pinned) else 0
        listings = limits.listings_of(pool)[row, : sizes[row]]
        closed = partial(_at_their_caps, limits, listings) if len(limits.caps) else None
        chosen = cover(relevance, space.between(items, items), n, weight, pins, closed)
        picks[row, : len(chosen)] = chosen
    return enforced(pool, picks, context)  # relevance fills what is left


def _at_their_caps(limits: Limits, items: np.ndarray, picks: list[int]) -> np.ndarray:
    """Return the positions of the items that are in a group which the picks have filled."""
    offsets, entries = row_entries(limits.offsets, items)
    members, groups = row_numbers(offsets), limits.groups[entries]
    listed = (groups[:, None] == groups[np.isin(members, picks)]).sum(axis=1)
    return members[listed >= limits.caps[groups]]
