"""Selects each row's list from its candidates: relevance, reach and variety, within the rules."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from broaden._numeric.compute import kernel
from broaden._numeric.pool import Pool
from broaden._numeric.scores import UNSCORED
from broaden._numeric.top_k import gathered
from broaden.data.settings import SCREENFUL
from broaden.pipeline.candidates import Candidates
from broaden.pipeline.feed import Feed
from broaden.pipeline.own_vectors import pick_by_vectors
from broaden.pipeline.plan import Plan
from broaden.pipeline.rules import choice_for
from broaden.variety import pick
from broaden.variety.limits import fits, use_room

SOURCES = ("ranking", "dial", "pin", "fallback", "boost", "share", "floor")
RANKING, DIAL, PIN, FALLBACK, BOOST, SHARE, FLOOR = range(len(SOURCES))


class Lists(NamedTuple):
    """Finished lists in item codes, users × n. A short list is padded with item -1."""

    items: np.ndarray  # int32
    listings: np.ndarray  # int32: the variant as which each is listed; see `Rules`
    scores: np.ndarray  # the ranker's own
    fallback: np.ndarray  # bool: the ranker did not score it
    sources: np.ndarray  # int8, with `explain`: what placed it, as a position in SOURCES
    crowded: np.ndarray  # bool: the spacing gave way here
    starts: np.ndarray  # one a user: how many places lie above the list

    @classmethod
    def empty(cls, n: int) -> "Lists":
        kinds = np.int32, np.int32, np.float32, bool, np.int8, bool
        return cls._make([*(np.empty((0, n), kind) for kind in kinds), np.empty(0, np.int64)])

    @classmethod
    def stacked(cls, blocks: list["Lists"]) -> "Lists":
        return blocks[0] if len(blocks) == 1 else cls(*map(np.concatenate, zip(*blocks, strict=True)))

    @property
    def sizes(self) -> np.ndarray:
        return np.count_nonzero(self.items >= 0, axis=1)


def select(plan: Plan, candidates: Candidates, feed: Feed | None) -> Lists:
    """Return the lists below the feed. Until they are written out, they are places among the candidates."""
    rules, pins, bonus = plan.rules, candidates.pins, None
    starts = np.zeros(len(candidates.items), np.int64) if feed is None else np.diff(feed.offsets)
    if not (plan.variety or plan.reach or rules.chooses or pins is not None):
        places = Pool(*candidates.best).first(plan.n)
        return _lists(plan, candidates, places, places, bonus, starts)
    if feed is not None:
        limits = plan.context.limits._replace(above=feed.last(plan.context.limits.span - 1, feed.listings))
        above = feed.last(SCREENFUL, feed.items)
        plan = replace(plan, context=plan.context._replace(limits=limits, above=above))
    pool = _rescored(plan, candidates, 0 if feed is None else starts)
    if rules.share_bonuses is not None:
        pages = np.minimum(-(-starts // plan.n), len(rules.share_bonuses) - 1)
        bonus = rules.share_bonuses[pages[:, None], candidates.listings]
        plain, pool = pool, pool.reranked(pool.relevance + pool.arrange(bonus, 0))
    picks = _picked(plan, candidates, pool, pins)
    if bonus is not None:  # a share decides who gets in, and not the order, unless the spacing needs that
        ordered = _picked(plan, candidates, plain.without(~_marked(picks, candidates), 0), pins)
        crowded = plan.context.limits.crowded(gathered(candidates.listings, ordered))
        picks = np.where((bonus.any(axis=1) & ~crowded.any(axis=1))[:, None], ordered, picks)
    places = _with_floors(plan, candidates, pool, picks) if rules.floors else picks
    if rules.floors and plan.context.limits.span > 1:
        places = _spaced(plan, candidates, pool, places, (places == picks).all(axis=1))
    return _lists(plan, candidates, places, picks, bonus, starts)


def _rescored(plan: Plan, candidates: Candidates, starts: Any) -> Pool:
    """Return the candidates by their relevance, with boosts and reach added."""
    pool = candidates.pool(plan.relevance, starts)
    if plan.rules.bonus is not None:
        pool = pool.reranked(pool.relevance + plan.rules.bonus.take(pool.arrange(candidates.listings)))
    if plan.reach:
        return plan.reach(
            pool, candidates.best, lambda: pool.arrange(candidates.likeness(plan.context), 0), starts
        )
    return pool


def _picked(plan: Plan, candidates: Candidates, pool: Pool, first: np.ndarray | None) -> np.ndarray:
    """Return each row's list: the places in `first` that are not -1, and then its picks from the pool."""
    limits = plan.context.limits
    if first is not None:
        highest = np.where(pool.sizes > 0, pool.relevance.max(axis=1), np.float32(0))[:, None]
        relevance = np.hstack([np.where(first >= 0, highest, UNSCORED), pool.relevance])
        places = np.hstack([first, pool.ranks_of(pool.first(pool.items.shape[1]))])
        known = np.minimum(gathered(candidates.items, places), plan.relevance.known_items)
        pool = Pool(known, relevance, pool.sizes, places).reranked(relevance)
        limits = limits._replace(pinned=(first >= 0).sum(axis=1, dtype=np.int32))
    limits = limits._replace(listings=pool.arrange(candidates.listings) if len(limits.caps) else None)
    if (off_sale := plan.rules.off_sale) is not None and off_sale.take(
        candidates.listings[:, : plan.n]
    ).any():
        places = pool.ranks_of(pool.first(pool.items.shape[1]))  # it keeps the one it earned, or a lower one
        limits = limits._replace(earliest=places * off_sale.take(pool.arrange(candidates.listings)))
    context = plan.context._replace(limits=limits, histories=candidates.histories)
    if plan.variety and candidates.with_vectors is not None:
        codes = pool.arrange(candidates.items)
        return pool.ranks_of(pick_by_vectors(pool, codes, candidates.with_vectors, context))
    if context.above.size:
        context = context._replace(above=np.minimum(context.above, plan.relevance.known_items))
    return pool.ranks_of(pick(plan.variety, pool, context))


def _marked(places: np.ndarray, candidates: Candidates) -> np.ndarray:
    """Mark each row's candidates that are at `places`."""
    marks = np.zeros((len(places), candidates.items.shape[1] + 1), bool)
    np.put_along_axis(marks, places, True, axis=1)
    return marks[:, :-1].copy()


def _lists(
    plan: Plan,
    candidates: Candidates,
    places: np.ndarray,
    picks: np.ndarray,
    shared: np.ndarray | None,
    starts: np.ndarray,
) -> Lists:
    """Return the lists at `places`, which were `picks` before their floors were met."""
    items, sources = gathered(candidates.items, places), np.zeros(places.shape, np.int8)
    listings, is_pin = gathered(candidates.listings, places), places >= candidates.best.items.shape[1]
    fallback = (places >= candidates.scored[:, None]) & ~is_pin
    if (
        plan.settings.explain
    ):  # what the plain top n lacks is credited to a rule that favours it, or the dials
        lifted = (places >= plan.n) | fallback
        sources[lifted] = DIAL if plan.variety or plan.reach else RANKING
        sources[fallback] = FALLBACK
        if plan.rules.bonus is not None:
            sources[lifted & (plan.rules.bonus[listings] > 0)] = BOOST
        if shared is not None:
            sources[lifted & (gathered(shared, places) > 0)] = SHARE
        sources[is_pin] = PIN
        if places is not picks:
            sources[~gathered(_marked(picks, candidates), places, True)] = FLOOR
    crowded = plan.rules.limits._replace(above=plan.context.limits.above).crowded(listings)
    scores = gathered(candidates.scores, places, UNSCORED)
    return Lists(items, listings, scores, fallback, sources, crowded, starts)


def _with_floors(plan: Plan, candidates: Candidates, pool: Pool, picks: np.ndarray) -> np.ndarray:
    """Return the picks with each row's floors met, as far as its pins, the caps and its candidates allow."""
    floors, listings, first_pin = plan.rules.floors, candidates.listings, candidates.best.items.shape[1]
    members = np.array([floor.members for floor in floors])
    needs = np.array([floor.amount for floor in floors], np.int64)
    rest = pool.ranks_of(pool.first(pool.items.shape[1]))

    def met_from(*queues: np.ndarray) -> np.ndarray:
        met = picks.copy()
        _meet(listings, np.hstack([picks, *queues]), first_pin, members, needs, plan.rules.limits[:3], met)
        return met

    met = met_from(rest)
    if plan.variety is None or not plan.variety.ordered or (met == picks).all():
        return met
    # Now that it is known which picks stay, the method goes on from them to choose the rest.
    chosen = np.where(gathered(_marked(picks, candidates), met, False), met, np.int32(-1))
    for floor in floors:
        need = int(min(floor.amount, plan.n))
        ends = (chosen >= 0).sum(axis=1) + np.maximum(need - floor.held(gathered(listings, chosen)), 0)
        own = pool.without(_marked(chosen, candidates) | ~floor.members.take(listings), 0)
        found = _picked(plan, candidates, own.head(choice_for(need)), chosen)
        chosen = np.where(np.arange(plan.n) < ends[:, None], found, np.int32(-1))
    return met_from(chosen, rest)


def _spaced(plan: Plan, candidates: Candidates, pool: Pool, met: np.ndarray, done: np.ndarray) -> np.ndarray:
    """Space out the lists that floors have changed. Their items move up until there is room between them.

    Where there never is, the floors hold and the spacing gives way.
    """
    floors, listings = plan.rules.floors, gathered(candidates.listings, met)
    needs = [np.minimum(floor.held(listings), floor.amount) for floor in floors]
    is_member = np.any([floor.members.take(listings) for floor in floors], axis=0)
    priorities = np.zeros((len(met), candidates.items.shape[1] + 1), np.float32)
    rest = np.where(pool.items >= 0, -np.arange(pool.items.shape[1], dtype=np.float32), UNSCORED)
    leads: list[tuple[float, Any]] = [
        (0, rest),
        *((2**power + 0.5, rest) for power in range(plan.n.bit_length() + 1)),
        (plan.n, UNSCORED),
    ]
    spaced = met.copy()
    for lead, others in leads:
        if done.all():
            break
        np.put_along_axis(priorities, met, np.arange(plan.n, 0, -1) + lead * is_member, axis=1)
        own = pool.arrange(priorities, 0)
        queue = pool.reranked(np.where(own > 0, own, others))
        tried = _picked(replace(plan, variety=None), candidates, queue, candidates.pins)
        held = [floor.held(gathered(candidates.listings, tried)) for floor in floors]
        fine = ~done & np.greater_equal(held, needs).all(axis=0) & ((tried < 0) == (met < 0)).all(axis=1)
        spaced[fine], done = tried[fine], done | fine
    return spaced


@kernel
def _meet(
    listings: np.ndarray,
    queues: np.ndarray,
    first_pin: int,
    members: np.ndarray,
    needs: np.ndarray,
    limits: Any,
    picks: np.ndarray,
) -> None:
    """Walk each queue several times: for pins, for any floor, for each floor in turn, and to fill up."""
    offsets, groups, caps = limits
    room, lacking, n = caps.copy(), needs.copy(), picks.shape[1]
    state = np.zeros(listings.shape[1], np.int64)  # row + 1 while a position is taken
    for row in range(len(picks)):
        queue, short, free = queues[row], 0, n
        for floor in range(len(needs)):
            lacking[floor] = needs[floor]
            found = 0
            for position in picks[row]:
                found += position >= 0 and members[floor, listings[row, position]]
            short += found < needs[floor]
        if not short:
            continue
        for walk in range(len(needs) + 3):
            for position in queue[: n if walk == 0 else len(queue)]:
                if position < 0 or state[position] == row + 1:
                    continue
                listing, helps, total = listings[row, position], 0, 0
                for floor in range(len(needs)):
                    helps += lacking[floor] > 0 and members[floor, listing]
                    total += max(lacking[floor], 0)
                if not free or (not total and 0 < walk < len(needs) + 2):
                    break
                if walk == 0:
                    wanted = position >= first_pin
                elif walk == 1:  # with too few slots left, an item must count towards several floors
                    wanted = helps * free >= total
                elif walk < len(needs) + 2:
                    wanted = lacking[walk - 2] > 0 and members[walk - 2, listing]
                else:
                    wanted = True
                if wanted and (not len(caps) or fits(offsets, groups, room, listing)):
                    state[position], free = row + 1, free - 1
                    for floor in range(len(needs)):
                        lacking[floor] -= members[floor, listing]
                    if len(caps):
                        use_room(offsets, groups, room, listing, 1)
        count = 0
        for position in queue:
            if position >= 0 and state[position] == row + 1:
                picks[row, count], state[position] = position, 0
                count += 1
                if len(caps):
                    use_room(offsets, groups, room, listings[row, position], -1)
        for slot in range(count, n):
            picks[row, slot] = -1
