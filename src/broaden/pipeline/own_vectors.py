"""Lets `variety` work on the vectors that came with the candidates, as `diversify` would."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from broaden._numeric.pool import Pool
from broaden._numeric.scores import Scores
from broaden._numeric.sparse import row_entries
from broaden.data.settings import Settings
from broaden.errors import choose
from broaden.pipeline.plan import Plan
from broaden.pipeline.vector_list import chooser, vector_list
from broaden.variety import METHODS
from broaden.variety.context import Context, Method
from broaden.variety.limits import Limits

_WHOLE_POOL = 2**31 - 1


def covering(settings: Settings, *options: Mapping[str, Any]) -> Settings:
    """Return the settings with `diversify`'s default method, unless any of the options name or imply one."""
    is_named = settings.method != Settings.method or any(each.get("method") for each in options)
    return settings if is_named else replace(settings, method="cover")


def unvaried(settings: Settings) -> Settings:
    """Return the settings for the rest of the plan, which then needs no stored similarity."""
    choose("method", settings.method, METHODS)
    off: dict[str, Any] = {"method": Settings.method, "variety": 0.0, "weight": None, "cluster_cap": None}
    return replace(settings, pool=settings.pool or _WHOLE_POOL, **off)


def varied(plan: Plan, settings: Settings) -> Plan:
    """Put `variety` back into a plan that was made `unvaried`."""
    return replace(
        plan,
        settings=settings,
        depth=min(max(settings.pool or _WHOLE_POOL, settings.bound or 0, plan.n), len(plan.items)),
        variety=METHODS[settings.method],
        context=plan.context._replace(settings=settings),
    )


def on_vectors(
    method: Method, pool: Pool, codes: np.ndarray, limits: Limits, scores: Scores, vectors: np.ndarray
) -> tuple[Method, Pool, Limits]:
    """Return the three with each place in the pool as an item of its own. `codes` are the real items."""
    entries = np.full(pool.items.shape, -1)  # a pin need not be a candidate
    for row, (start, stop) in enumerate(zip(scores.offsets[:-1], scores.offsets[1:], strict=True)):
        if stop > start:
            order = start + np.argsort(scores.items[start:stop])
            found = order.take(np.searchsorted(scores.items[order], codes[row]), mode="clip")
            entries[row] = np.where(scores.items[found] == codes[row], found, -1)
    places = np.arange(pool.items.size, dtype=np.int32).reshape(pool.items.shape)
    method = replace(method, select=partial(_select, vectors, entries.ravel()))
    return method, pool._replace(items=places), _of_items(limits, pool.items.ravel().clip(0))


def _select(vectors: np.ndarray, entries: np.ndarray, pool: Pool, context: Context) -> np.ndarray:
    settings, limits = context.settings, context.limits
    unruled = chooser(settings)
    picks = np.full((len(pool.sizes), context.n), -1, np.int32)
    for row in np.flatnonzero(pool.sizes):
        items, relevance = pool.items[row, : pool.sizes[row]], pool.relevance[row, : pool.sizes[row]]
        own = vectors[entries[items]]
        own[entries[items] < 0] = 0
        if len(limits.caps) or len(limits.pinned):
            rules = _of_items(limits, items)._replace(pinned=limits.pinned[row : row + 1])
            chosen = vector_list(settings, relevance, own, rules)
        else:
            chosen = unruled(relevance, own)
        picks[row, : len(chosen)] = chosen
    return picks


def _of_items(limits: Limits, items: np.ndarray) -> Limits:
    if not len(limits.caps):
        return limits
    offsets, entries = row_entries(limits.offsets, items)
    return limits._replace(offsets=offsets, groups=limits.groups[entries])
