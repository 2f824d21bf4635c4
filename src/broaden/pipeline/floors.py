"""Meets each list's floors, by swapping its last picks for the best items that count."""

from typing import Any

import numpy as np

from broaden._numeric.compute import kernel
from broaden._numeric.pool import Pool
from broaden._numeric.scores import UNSCORED, Scores
from broaden._numeric.top_k import gathered
from broaden.pipeline.candidates import Ranking
from broaden.pipeline.own_vectors import pick_by_vectors
from broaden.pipeline.plan import Plan
from broaden.pipeline.rules import Group, choice_for
from broaden.variety import pick
from broaden.variety.limits import fits, use_room


def pick_places(
    plan: Plan, ranking: Ranking, scores: Scores, items: np.ndarray, pool: Pool, pinned: np.ndarray
) -> np.ndarray:
    """Return each row's list from a pool whose first `pinned` lead it, as places in `items`."""
    codes, limits = pool.arrange(items), plan.context.limits
    limits = limits._replace(pinned=pinned, listings=ranking.mask.listed(codes) if len(limits.caps) else None)
    context = plan.context._replace(limits=limits, histories=ranking.histories)
    if plan.variety and scores.vectors is not None:
        return pool.ranks_of(pick_by_vectors(pool, codes, scores, context))
    return pool.ranks_of(pick(plan.variety, pool, context))


def with_floors(
    plan: Plan,
    items: np.ndarray,
    picks: np.ndarray,
    pool: Pool,
    first_pin: int,
    ranking: Ranking,
    scores: Scores,
) -> np.ndarray:
    """Return each row's picks with its floors met, as far as its pins, the caps and its candidates allow.

    `picks` are positions in the rows of `items`, and those from `first_pin` on are pins.
    """
    floors, method, listings = plan.rules.floors, plan.variety, ranking.mask.listed(items)
    members = np.array([floor.members for floor in floors])
    needs = np.array([floor.amount for floor in floors], np.int64)
    rest = pool.first(pool.items.shape[1]) if pool.ranks is None else pool.ranks

    def met_from(*queues: np.ndarray) -> np.ndarray:
        met, queue = picks.copy(), np.concatenate([picks, *queues], axis=1)
        _meet(listings, queue, first_pin, members, needs, plan.rules.limits[:3], met)
        return met

    met = met_from(rest)
    if method is None or not method.ordered or (met == picks).all():
        return met
    # Now that it is known which picks stay, the method goes on from them to choose the rest.
    chosen = np.where((met[:, :, None] == picks[:, None]).any(axis=2), met, np.int32(-1))
    for floor in floors:
        own, pinned, ends = _after(chosen, floor, items, listings, rest, pool.relevance, plan)
        found = pick_places(plan, ranking, scores, items, own, pinned)
        chosen = np.where(np.arange(plan.n) < ends[:, None], found, np.int32(-1))
    return met_from(chosen, rest)


def _after(
    chosen: np.ndarray,
    floor: Group,
    items: np.ndarray,
    listings: np.ndarray,
    rest: np.ndarray,
    relevance: np.ndarray,
    plan: Plan,
) -> tuple[Pool, np.ndarray, np.ndarray]:
    """Return a pool of the chosen and then the floor's best items, and each list's size before and after."""
    need = int(min(floor.amount, plan.n))
    shape, counts = (len(chosen), plan.n + choice_for(need)), np.empty((3, len(chosen)), np.int32)
    ranks, own = np.full(shape, -1, np.int32), np.full(shape, UNSCORED)
    _line_up(chosen, floor.members, need, listings, rest, relevance, ranks, own, counts)
    pool = Pool(np.minimum(gathered(items, ranks), plan.relevance.known_items), own, counts[0], ranks)
    return pool, counts[1], counts[2]


@kernel
def _line_up(
    chosen: np.ndarray,
    members: np.ndarray,
    need: int,
    items: np.ndarray,
    rest: np.ndarray,
    relevance: np.ndarray,
    ranks: np.ndarray,
    own: np.ndarray,
    counts: np.ndarray,
) -> None:
    state = np.zeros(items.shape[1], np.int64)  # row + 1 where a position is chosen
    for row in range(len(chosen)):
        size, lacking = 0, need
        for position in chosen[row]:
            if position >= 0:
                ranks[row, size], state[position] = position, row + 1
                lacking -= members[items[row, position]]
                size += 1
        pinned = size
        for place in range(rest.shape[1] if lacking > 0 else 0):
            position = rest[row, place]
            if position < 0 or size - pinned == ranks.shape[1] - chosen.shape[1]:
                break
            if members[items[row, position]] and state[position] != row + 1:
                ranks[row, size], own[row, size] = position, relevance[row, place]
                size += 1
        for place in range(pinned):
            own[row, place] = own[row, pinned] if size > pinned else 0
        counts[0, row], counts[1, row], counts[2, row] = size, pinned, pinned + max(lacking, 0)


@kernel
def _meet(
    items: np.ndarray,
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
    state = np.zeros(items.shape[1], np.int64)  # row + 1 while a position is taken
    for row in range(len(picks)):
        queue, short, free = queues[row], 0, n
        for floor in range(len(needs)):
            lacking[floor] = needs[floor]
            found = 0
            for position in picks[row]:
                found += position >= 0 and members[floor, items[row, position]]
            short += found < needs[floor]
        if not short:
            continue
        for walk in range(len(needs) + 3):
            for position in queue[: n if walk == 0 else len(queue)]:
                if position < 0 or state[position] == row + 1:
                    continue
                item, helps, total = items[row, position], 0, 0
                for floor in range(len(needs)):
                    helps += lacking[floor] > 0 and members[floor, item]
                    total += max(lacking[floor], 0)
                if not free or (not total and 0 < walk < len(needs) + 2):
                    break
                if walk == 0:
                    wanted = position >= first_pin
                elif walk == 1:  # with too few slots left, an item must count towards several floors
                    wanted = helps * free >= total
                elif walk < len(needs) + 2:
                    wanted = lacking[walk - 2] > 0 and members[walk - 2, item]
                else:
                    wanted = True
                if wanted and (not len(caps) or fits(offsets, groups, room, item)):
                    state[position], free = row + 1, free - 1
                    for floor in range(len(needs)):
                        lacking[floor] -= members[floor, item]
                    if len(caps):
                        use_room(offsets, groups, room, item, 1)
        count = 0
        for position in queue:
            if position >= 0 and state[position] == row + 1:
                picks[row, count], state[position] = position, 0
                count += 1
                if len(caps):
                    use_room(offsets, groups, room, items[row, position], -1)
        for slot in range(count, n):
            picks[row, slot] = -1
