"""Selects each row's list from its candidates: relevance, reach and variety, within the rules."""

import numpy as np

from broaden._numeric.compute import kernel
from broaden._numeric.pool import Pool
from broaden._numeric.scores import UNSCORED, Scores
from broaden._numeric.top_k import Top
from broaden.pipeline.candidates import Ranking
from broaden.pipeline.floors import pick_places, with_floors
from broaden.pipeline.lists import DIAL, FALLBACK, FOR_A_FLOOR, PIN, RANKING, Lists
from broaden.pipeline.plan import Plan
from broaden.variety.limits import NO_LIMITS


def select(plan: Plan, scores: Scores, ranking: Ranking, pins: np.ndarray | None, page: int) -> Lists:
    """Return one page of lists. `pins` has each row's score for each pin, or NaN where it is excluded."""
    best, rules, ranked = ranking.best, plan.rules, ranking.best.items.shape[1]
    if plan.variety or plan.reach or rules.chooses or pins is not None:
        pool = _rescored(plan, ranking)
        if pins is not None:
            best = _with_pins(best, rules.pins, pins)
        places, pool = _chosen(plan, ranking, scores, best.items, pool, pins, rules.share_bonus(page))
    else:
        pool = Pool(best.items, best.scores, best.sizes)
        places = pool.first(plan.n)
    ranks = places
    if rules.floors:
        ranks = with_floors(plan, best.items, places, pool, ranked, ranking, scores)
    lists = Lists.empty(len(ranks), plan.n, best.scores.dtype)
    _write(ranks, best.items, best.scores, ranking.scored, plan.n, ranked, lists.items, *lists[2:])
    if rules.floors and plan.settings.explain:
        lists.sources[(ranks[:, :, None] != places[:, None]).all(axis=2)] += FOR_A_FLOOR
    return lists._replace(listings=ranking.mask.listed(lists.items))


def _rescored(plan: Plan, ranking: Ranking) -> Pool:
    """Return the candidates by their relevance, with boosts and reach added."""
    listings = ranking.mask.listed(ranking.best.items)
    pool = plan.relevance.pool(ranking.best, ranking.histories, listings)
    if plan.rules.bonus is not None:
        pool = pool.reranked(pool.relevance + plan.rules.bonus.take(pool.arrange(listings)))
    if plan.reach:
        return plan.reach(pool, ranking.best, lambda: pool.arrange(ranking.likeness(plan.context), 0))
    return pool


def _chosen(
    plan: Plan,
    ranking: Ranking,
    scores: Scores,
    items: np.ndarray,
    pool: Pool,
    pins: np.ndarray | None,
    share_bonus: np.ndarray | None,
) -> tuple[np.ndarray, Pool]:
    """Return each list as places in `items`, and the pool that it was chosen from."""

    def listed(pool: Pool) -> np.ndarray:
        pinned = NO_LIMITS.pinned
        if pins is not None:
            pool, pinned = _pins_first(pool, plan, ~np.isnan(pins), ranking.best.items.shape[1])
        return pick_places(plan, ranking, scores, items, pool, pinned)

    if share_bonus is None:
        return listed(pool), pool
    lifted = pool.reranked(pool.relevance + share_bonus.take(pool.arrange(ranking.mask.listed(items))))
    left_out = np.ones((len(items), items.shape[1] + 1), bool)
    np.put_along_axis(left_out, listed(lifted), False, axis=1)
    return listed(pool.without(left_out, 0)), lifted  # a share decides who gets in, and not the order


def _with_pins(best: Top, items: np.ndarray, scores: np.ndarray) -> Top:
    """Add the pins after the ranking's last column. One with no score gets the row's lowest."""
    lowest = np.where(best.sizes > 0, best.scores[np.arange(len(scores)), best.sizes - 1], 0)
    scores = np.where(np.isfinite(scores), scores, lowest[:, None])
    items = np.broadcast_to(items, scores.shape)
    return Top(np.hstack([best.items, items]), np.hstack([best.scores, scores]), best.sizes)


def _pins_first(pool: Pool, plan: Plan, free: np.ndarray, ranked: int) -> tuple[Pool, np.ndarray]:
    """Put each row's `free` pins before its candidates, and count them."""
    front = np.broadcast_to(np.arange(free.shape[1], dtype=np.int32), free.shape)
    highest = np.where(pool.sizes > 0, pool.relevance[:, 0], np.float32(0))[:, None]
    joined = Pool(
        np.hstack([np.minimum(plan.rules.pins, plan.relevance.known_items)[front], pool.items]),
        np.hstack([np.where(free, highest, UNSCORED), pool.relevance]),
        pool.sizes,
        np.hstack([front + ranked, pool.ranks_of(pool.first(pool.items.shape[1]))]),
    )
    return joined.reranked(joined.relevance), free.sum(axis=1, dtype=np.int32)


@kernel
def _write(
    ranks: np.ndarray,
    best_items: np.ndarray,
    best_scores: np.ndarray,
    scored: np.ndarray,
    plain: int,
    ranked: int,
    items: np.ndarray,
    scores: np.ndarray,
    sources: np.ndarray,
) -> None:
    for row in range(len(ranks)):
        for slot in range(ranks.shape[1]):
            rank = ranks[row, slot]
            if rank >= 0:
                items[row, slot], scores[row, slot] = best_items[row, rank], best_scores[row, rank]
                source = RANKING if rank < plain else DIAL
                sources[row, slot] = PIN if rank >= ranked else FALLBACK if rank >= scored[row] else source
