"""Runs the pipeline: scores each block of requests, filters it, cuts its candidates and selects its lists."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

import numpy as np
import xxhash

from broaden._numeric.compute import spans, stream, stream_to_user
from broaden._numeric.progress import track
from broaden._numeric.scores import Scores
from broaden.data.histories import Histories
from broaden.pipeline.candidates import Ranking, ranking
from broaden.pipeline.filters import Exclusions, Filters, look_up, mask
from broaden.pipeline.lists import Lists
from broaden.pipeline.plan import Plan
from broaden.pipeline.requests import Requests
from broaden.pipeline.select import select
from broaden.pipeline.sources import GivenScores, Source

_CELLS_A_RETRY = 2**19
_A_BATCH = 256  # fewer requests come from a service, which must not pause to prepare

T = TypeVar("T")
Rankings = dict[int, dict[tuple, Ranking]]  # under each block's first row, and what a ranking depends on


def run(
    source: Source,
    requests: Requests,
    plans: Sequence[Plan],
    ahead: bool = True,
    kept: Rankings | None = None,
) -> Iterator[list[Lists]]:
    """Yield each block's lists under each plan, in order. Every list in broaden is made here.

    Unless `ahead`, no work goes on at a yield, so that a user's own code may run there. `kept` holds the
    rankings from one run of the same source and requests to the next.
    """
    if not len(requests):
        return iter([[Lists.empty(0, plan.n, np.dtype(np.float32)) for plan in plans]])
    for plan in plans if len(requests) >= _A_BATCH else ():
        if plan.variety and plan.variety.needs == "space":
            plan.context.similarity.space.expect(len(requests) * plan.n * (plan.shortlist or plan.depth))

    def block_lists(start: int, scores: Scores, histories: Histories, filters: list[Filters]) -> list[Lists]:
        shared = kept.setdefault(start, {}) if kept is not None else {} if len(plans) > 1 else None
        return list(map(partial(_lists, scores, histories, shared), plans, filters))

    return _by_block(source, requests, plans, block_lists, ahead)


def run_all(
    source: Source, requests: Requests, plans: Sequence[Plan], kept: Rankings | None = None
) -> list[Lists]:
    """Return everyone's lists under each plan."""
    return [
        Lists.stacked(list(parts)) for parts in zip(*run(source, requests, plans, kept=kept), strict=True)
    ]


def kept_candidates(source: Source, requests: Requests, plan: Plan) -> GivenScores:
    """Return the scores that the plan chooses from, so that it and its like can be run again quickly."""

    def scored(_: int, scores: Scores, histories: Histories, filters: list[Filters]) -> Scores:
        found = _filtered_ranking(plan, scores, histories, filters[0])
        return found.best._replace(sizes=found.scored).as_scores()

    return GivenScores(Scores.stacked(list(_by_block(source, requests, [plan], scored))))


def _by_block(
    source: Source,
    requests: Requests,
    plans: Sequence[Plan],
    work: Callable[[int, Scores, Histories, list[Filters]], T],
    ahead: bool = True,
) -> Iterator[T]:
    """Yield `work` of each block's first row, scores and histories, and its filters under each plan."""
    own_filters = [plan.rules.eligible.filters(requests, plan.items) for plan in plans]

    def run_block(span: tuple[int, int]) -> T:
        histories = requests.histories if len(blocks) == 1 else requests.histories.span(*span)
        seen = (Exclusions.seen(histories, plan.repeats) for plan in plans)
        filters = [
            Filters(excluded) if own is None else own.take(np.arange(*span)).excluding(excluded)
            for excluded, own in zip(seen, own_filters, strict=True)
        ]
        return work(span[0], source.score(histories, span[0]), histories, filters)

    blocks = source.blocks(requests.histories)
    results = (stream if ahead else stream_to_user)(run_block, blocks)
    return iter(track(results, "Making lists", len(blocks))) if len(blocks) > 1 else results


def _lists(
    scores: Scores, histories: Histories, shared: dict[tuple, Ranking] | None, plan: Plan, filters: Filters
) -> Lists:
    """Return the page asked for. Each page is chosen from what the pages before it left.

    Several plans on one block keep their rankings in `shared`. A lone one may overwrite the scores.
    """
    rules = plan.rules
    if (
        histories.n_items > plan.relevance.known_items
    ):  # nothing past the scores knows the items that came after the fit
        histories = histories.where(histories.items < plan.relevance.known_items)
    if shared is not None:
        has_own = len(rules.pins) or rules.has_caps or rules.quotas or rules.eligible.differs_by_user
        if plan.settings.page == 1 and not has_own:
            same = (
                xxhash.xxh3_128_digest(rules.allowed.data),
                plan.settings.min_score,
                plan.repeats,
                plan.fallback is None,
            )
            if (key := (plan.depth, plan.fallback_depth, plan.n, *same)) not in shared:
                shared[key] = _filtered_ranking(plan, scores.copy(), histories, filters)
            return select(plan, scores, shared[key], None)
        scores = scores.copy()
    pins = _pin_scores(plan, scores, filters) if len(rules.pins) else None
    lists = _page(plan.on_page(1), scores, histories, filters, pins)
    for page in range(2, plan.settings.page + 1):
        if not (lists.items >= 0).any():
            break
        filters = filters.excluding(Exclusions.of_lists(lists.items))
        pins = None if pins is None else np.where(filters.bars(rules.pins), np.nan, pins)
        lists = _page(plan.on_page(page), scores, histories, filters, pins)
    return lists


def _page(
    plan: Plan, scores: Scores, histories: Histories, filters: Filters, pins: np.ndarray | None
) -> Lists:
    lists, depth = select(plan, scores, _filtered_ranking(plan, scores, histories, filters), pins), plan.depth
    # Caps can use the candidates up. Only those rows look deeper, so that a row never depends on its block.
    while plan.rules.has_caps and depth < len(plan.items):
        wanting = lists.sizes < min(plan.n, plan.rules.room)
        for floor in plan.rules.floors:
            wanting |= floor.listed(lists.items) < min(floor.amount, plan.n, np.count_nonzero(floor.members))
        if not len(short := np.flatnonzero(wanting)):
            break
        depth = min(8 * depth, len(plan.items))
        for start, stop in spans(len(short), max(1, _CELLS_A_RETRY // depth)):
            rows = short[start:stop]
            own = scores.take(rows)
            deeper = ranking(plan, own, histories.take(rows), filters.take(rows), depth, depth, depth)
            again = select(plan, own, deeper, None if pins is None else pins[rows])
            for whole, part in zip(lists, again, strict=True):
                whole[rows] = part
    return lists


def _filtered_ranking(plan: Plan, scores: Scores, histories: Histories, filters: Filters) -> Ranking:
    mask(scores, filters.excluded, plan.rules.allowed, plan.settings.min_score, len(plan.items))
    filters.restrict(scores, len(plan.items))
    return ranking(plan, scores, histories, filters, plan.depth, plan.n, plan.fallback_depth)


def _pin_scores(plan: Plan, scores: Scores, filters: Filters) -> np.ndarray:
    """Return rows × pins: minus infinity where the ranker has no score, and NaN where a pin is filtered."""
    pins = plan.rules.pins
    if scores.is_dense:
        found = scores.matrix(len(plan.items))[:, pins]
    else:
        found = look_up(scores.offsets, scores.items, scores.values, pins)
    return np.where(filters.bars(pins), np.nan, found)
