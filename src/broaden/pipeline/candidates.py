"""Cuts each row's candidates: its best scores, those that a rule may need, and the fallback's."""

from dataclasses import dataclass

import numpy as np

from broaden._numeric.pool import Pool
from broaden._numeric.scores import Scores
from broaden._numeric.top_k import Top, top
from broaden.data.histories import Histories
from broaden.pipeline.eligible import EVERYTHING
from broaden.pipeline.fallback import topped_up
from broaden.pipeline.filters import Filters
from broaden.pipeline.plan import Plan
from broaden.pipeline.suitability import Suitability


@dataclass(eq=False)
class Ranking:
    """Candidates by falling score. In each row the first `scored` are the ranker's own."""

    best: Top
    scored: np.ndarray
    histories: Histories
    _likeness: np.ndarray | None = None  # kept for both dials, and for every plan that shares the ranking

    def suited(self, pool: Pool, suitability: Suitability, n: int) -> Pool:
        """Return a pool of these candidates, with `suitability` added to their relevance."""
        if self._likeness is None:
            self._likeness = suitability.tastes.likeness(self.best, self.histories)
        return pool.raised(suitability.of(pool, self._likeness, n))


def ranking(
    plan: Plan, scores: Scores, histories: Histories, filters: Filters, depth: int, enough: int, fill_to: int
) -> Ranking:
    """Return each row's best `depth` items. A row with fewer than `enough` is topped up to `fill_to`."""
    best, quotas, short = top(scores, depth), plan.quotas, np.empty(0, int)
    if quotas:
        best, short = quotas.met(best, scores, depth)
    scored, allowed = best.sizes, plan.rules.allowed
    if plan.fallback is None:
        return Ranking(best, scored, histories)
    if best.sizes.min() < enough:
        best = topped_up(best, np.where(best.sizes < enough, fill_to, 0), plan.fallback, filters, allowed)
    for members, required in (
        zip(quotas.members[short], quotas.required[short], strict=True) if quotas else ()
    ):
        lacking = required - np.count_nonzero(members.take(best.items), axis=1)
        if lacking.max() > 0:
            sizes = np.where(lacking > 0, best.sizes + lacking, 0)
            eligible = members[:-1] if allowed is EVERYTHING else members[:-1] & allowed
            best = topped_up(best, sizes, plan.fallback, filters, eligible)
    return Ranking(best, scored, histories)
