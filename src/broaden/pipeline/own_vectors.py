"""Lets `variety` work on the vectors that came with the candidates, as `diversify` would."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from broaden._numeric.pool import Pool
from broaden._numeric.scores import Scores
from broaden.data.settings import Settings
from broaden.errors import choose
from broaden.pipeline.plan import Plan
from broaden.pipeline.vector_list import vector_list
from broaden.variety import METHODS
from broaden.variety.context import Context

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
        relevance=plan.relevance._replace(unit=0.0),  # each list is then read as `diversify` reads it
        variety=METHODS[settings.method],
        context=plan.context._replace(settings=settings),
    )


def pick_by_vectors(pool: Pool, codes: np.ndarray, scores: Scores, context: Context) -> np.ndarray:
    """Return what `variety.pick` does, by each row's own vectors. `codes` are the pool's real items."""
    limits, picks = context.limits, np.full((len(pool.sizes), context.n), -1, np.int32)
    for row in np.flatnonzero(pool.sizes).tolist():
        own, items = scores.span(row, row + 1), codes[row, : pool.sizes[row]]
        assert own.vectors is not None
        above = context.above[row][context.above[row] >= 0] if context.above.size else items[:0]
        wanted, order = np.append(items, above), own.items.argsort()
        vectors = np.zeros((len(wanted), own.vectors.shape[1]), np.float32)
        found = np.isin(wanted, own.items)  # a pin or an item above need not be a candidate
        vectors[found] = own.vectors[order[own.items.searchsorted(wanted[found], sorter=order)]]
        listings = None if limits.listings is None else limits.listings[row : row + 1]
        by_row = {name: getattr(limits, name)[row : row + 1] for name in ("pinned", "above", "earliest")}
        rules = limits._replace(listings=listings, **by_row)
        chosen = vector_list(context.settings, pool.relevance[row, : len(items)], vectors, rules)
        picks[row, : len(chosen)] = chosen
    return picks
