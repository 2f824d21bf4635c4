"""Private: the variety methods by name, and the one way in which every caller picks lists with them."""

import numpy as np

from broaden._numeric.pool import Pool
from broaden.variety import calibrated, clusdiv, cover, dpp, max_sum, mmr, profile, quadratic, random, topic
from broaden.variety.context import Context, Method
from broaden.variety.loop import enforced

METHODS: dict[str, Method] = {
    "max-sum": Method(max_sum.select, reads_histories=True, spaces_families=True),
    "mmr": Method(mmr.select, lazy=True),
    "dpp": Method(dpp.select, lazy=True),
    "cover": Method(cover.select, reads_scores=True),
    "calibrated": Method(calibrated.select, needs="categories", reads_histories=True),
    "clusdiv": Method(clusdiv.select, needs="clusters", ordered=False, whole_catalogue=True),
    "greedy": Method(max_sum.select_by_mean, bounded=True),
    "topic": Method(topic.select, needs="topics", bounded=True),
    "quadratic": Method(quadratic.select, ordered=False, bounded=True),
    "profile": Method(profile.select, reads_histories=True),
    "random": Method(random.select, needs=None, ordered=False),
}


def pick(method: Method | None, pool: Pool, context: Context) -> np.ndarray:
    """Return each row's list as positions in the pool, in the order shown and within the limits."""
    limits, picks = context.limits, pool.first(context.n)
    if method:
        shortlist = _shortlist(method, pool._replace(ranks=None), context)
        picks = shortlist.ranks_of(method.select(shortlist, context._replace(limits=limits.of(shortlist))))
    limited = len(limits.caps) or len(limits.pinned) or len(limits.earliest)
    if method and not method.ordered:
        picks = _in_order(enforced(pool, _in_order(picks), context) if limited else picks)
    elif method and not (limited and limits.gave_way(pool, picks)):
        return picks
    return enforced(pool, picks, context) if limited else picks


def _shortlist(method: Method, pool: Pool, context: Context) -> Pool:
    """Return the candidates that the method may list. One with no vector would pass for the most varied."""
    if method.needs in ("space", "topics"):
        unknown = ~getattr(context.similarity, method.needs).known.take(pool.items[:, context.n :])
        if (unknown & (pool.items[:, context.n :] >= 0)).any():
            pool = pool.without(np.pad(unknown, ((0, 0), (context.n, 0))), context.n)
    return pool.head(context.shortlist or pool.items.shape[1])


def _in_order(picks: np.ndarray) -> np.ndarray:
    """Sort each row's positions, with the padding last."""
    return np.sort(picks.view(np.uint32)).view(np.int32)
