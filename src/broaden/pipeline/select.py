"""Selects each row's list from its candidates: relevance, reach and variety, within the rules."""

import numpy as np

from broaden._numeric.compute import kernel
from broaden._numeric.pool import Pool
from broaden._numeric.scores import UNSCORED, Scores
from broaden._numeric.top_k import Top, gathered
from broaden.pipeline.candidates import Ranking
from broaden.pipeline.floors import with_floors
from broaden.pipeline.lists import DIAL, FALLBACK, FOR_A_FLOOR, PIN, RANKING, Lists
from broaden.pipeline.own_vectors import on_vectors
from broaden.pipeline.plan import Plan
from broaden.pipeline.shortlist import shortlisted
from broaden.variety.context import Context, Method
from broaden.variety.limits import NO_LIMITS, enforced


def select(plan: Plan, scores: Scores, ranking: Ranking, pins: np.ndarray | None, page: int) -> Lists:
    """Return one page of lists. `pins` has each row's score for each pin, or NaN where it is excluded."""
    best, rules, ranked = ranking.best, plan.rules, ranking.best.items.shape[1]
    if plan.variety or plan.reach or rules.chooses or pins is not None:
        pool = rescored(plan, ranking, page)
        best, places = choose_lists(plan, ranking, pool, pins, scores)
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


def rescored(plan: Plan, ranking: Ranking, page: int = 1) -> Pool:
    """Return the candidates by their relevance, with boosts, reach and shares added."""
    best = ranking.best
    listed = best._replace(items=ranking.mask.listed(best.items))
    pool = plan.relevance.pool(best, ranking.histories, listed.items)
    if plan.rules.bonus is not None:
        pool = pool.reranked(pool.relevance + plan.rules.bonus.take(_codes(listed, pool)))
    if plan.match:
        pool = ranking.suited(pool, plan.match, plan.n)
    if plan.reach:
        pool = plan.reach(pool, best)
    if (bonus := plan.rules.share_bonus(page)) is not None:
        pool = pool.reranked(pool.relevance + bonus.take(_codes(listed, pool)), shown_as_before=True)
    return pool


def choose_lists(
    plan: Plan, ranking: Ranking, pool: Pool, pins: np.ndarray | None, scores: Scores | None
) -> tuple[Top, np.ndarray]:
    """Return the ranking with the pins added, and each list's places in it."""
    best, rules, n, limits = ranking.best, plan.rules, plan.n, plan.rules.limits
    if plan.shortlist:
        pool = shortlisted(pool, plan.shortlist, n, plan.settings.reach, rules.has_caps)
    if plan.comparable is not None:
        pool = pool.unknown_last(plan.comparable, n)
    if plan.suitability:
        pool = ranking.suited(pool, plan.suitability, n)
    if pins is not None:
        best, pool, pinned = _with_pins(best, pool, rules.pins, pins, plan.relevance.known_items)
        limits = limits._replace(pinned=pinned)
    method = plan.variety
    if method and scores is not None and scores.vectors is not None:
        method, pool, limits = on_vectors(method, pool, _codes(best, pool), limits, scores, scores.vectors)
    context = plan.context._replace(limits=limits, histories=ranking.histories)
    picks = method.select(pool, context) if method else pool.first(n)
    ordering = method if method and method.ordered else None
    if pins is not None or rules.has_caps:
        listed = pool._replace(items=ranking.mask.listed(_codes(best, pool)))
        hard = rules.limits._replace(pinned=limits.pinned)
        picks = enforced(listed, picks if ordering else _in_order(picks, None), hard)
    if ordering is None:
        picks = _in_order(picks, pool.places)
    elif plan.reach or any(bonus is not None for bonus in rules.share_bonuses):
        picks = _reordered(ordering, pool, picks, context)
    return best, pool.ranks_of(picks)


def _reordered(method: Method, pool: Pool, picks: np.ndarray, context: Context) -> np.ndarray:
    """Return the picks as the method orders them without the bonuses that only decide who gets in."""
    if pool.unlifted is None:
        return picks
    picks = _in_order(picks, pool.places)
    sizes = (picks >= 0).sum(axis=1, dtype=np.int32)
    chosen = Pool(gathered(pool.items, picks), gathered(pool.unlifted, picks, UNSCORED), sizes)
    pinned = context.limits.pinned
    if len(pinned):  # caps may have kept some out
        pinned = ((picks >= 0) & (picks < pinned[:, None])).sum(axis=1, dtype=np.int32)
    return gathered(picks, method.select(chosen, context._replace(limits=NO_LIMITS._replace(pinned=pinned))))


def _codes(best: Top, pool: Pool) -> np.ndarray:
    """Return the pool's own item codes, with no blank for unknown ones."""
    return best.items if pool.ranks is None else gathered(best.items, pool.ranks)


def _with_pins(
    best: Top, pool: Pool, items: np.ndarray, scores: np.ndarray, known: int
) -> tuple[Top, Pool, np.ndarray]:
    """Add the pins after the ranking's last column and before the pool's first, and count each row's."""
    rows, ranked = len(scores), best.items.shape[1]
    free = ~np.isnan(scores)
    lowest = np.where(best.sizes > 0, best.scores[np.arange(rows), best.sizes - 1], 0)
    scores = np.where(np.isfinite(scores), scores, lowest[:, None])
    front = np.broadcast_to(np.arange(len(items), dtype=np.int32), scores.shape)
    positions = pool.first(pool.items.shape[1])
    highest = np.where(pool.sizes > 0, pool.relevance.max(axis=1), np.float32(0))[:, None]
    joined = Pool(
        np.hstack([np.minimum(items, known)[front], pool.items]),
        np.hstack([np.where(free, highest, UNSCORED), pool.relevance]),
        pool.sizes,
        np.hstack([front + ranked, pool.ranks_of(positions)]),
        np.hstack([front, (positions if pool.places is None else pool.places) + len(items)]),
        None if pool.unlifted is None else np.hstack([np.where(free, highest, UNSCORED), pool.unlifted]),
    )
    best = Top(np.hstack([best.items, items[front]]), np.hstack([best.scores, scores]), best.sizes)
    return best, joined.reranked(joined.relevance, shown_as_before=True), free.sum(axis=1, dtype=np.int32)


def _in_order(picks: np.ndarray, places: np.ndarray | None) -> np.ndarray:
    """Sort the picks by place, or else by position. Padding stays last."""
    if places is None:
        return np.sort(picks.view(np.uint32)).view(np.int32)
    keys = np.empty(picks.shape, np.int64)
    _place_keys(picks, places, keys)
    keys.sort()
    return keys.astype(np.int32)


@kernel
def _place_keys(picks: np.ndarray, places: np.ndarray, keys: np.ndarray) -> None:
    for row in range(len(picks)):
        for slot in range(picks.shape[1]):
            pick = picks[row, slot]
            keys[row, slot] = (np.int64(places[row, pick]) << 32) | pick if pick >= 0 else 2**63 - 1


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
