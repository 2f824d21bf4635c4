"""Runs the pipeline: scores each block of requests, masks it, cuts its candidates and selects its lists."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from broaden._numeric.cache import frozen
from broaden._numeric.compute import spans, stream, stream_to_user
from broaden._numeric.progress import track
from broaden._numeric.scores import Scores
from broaden.data.histories import Histories
from broaden.pipeline.candidates import Candidates, cut
from broaden.pipeline.feed import Feed
from broaden.pipeline.mask import Mask
from broaden.pipeline.plan import Plan
from broaden.pipeline.requests import Requests
from broaden.pipeline.select import Lists, select
from broaden.pipeline.sources import GivenScores, Source

_CELLS_A_RETRY = 2**19
_A_BATCH = 256  # fewer requests come from a service, which must not pause to prepare

T = TypeVar("T")
_Feeds = list[Feed | None]


def run(
    source: Source, requests: Requests, plans: Sequence[Plan], ahead: bool = True
) -> Iterator[list[Lists]]:
    """Yield each block's lists under each plan, in order. Every list in broaden is made here.

    Unless `ahead`, no work goes on at a yield, so that a user's own code may run there.
    """
    if not len(requests):
        return iter([[Lists.empty(plan.n) for plan in plans]])
    for plan in plans if len(requests) >= _A_BATCH else ():
        if plan.variety and plan.variety.needs == "space":
            plan.context.similarity.space.expect(
                len(requests) * plan.n * (plan.context.shortlist or plan.depth)
            )

    def block_lists(scores: Scores, histories: Histories, masks: list[Mask], feeds: _Feeds) -> list[Lists]:
        shared: dict[tuple, Candidates] | None = {} if len(plans) > 1 else None
        return list(map(partial(_lists, scores, histories, shared), plans, masks, feeds))

    return _by_block(source, requests, plans, block_lists, ahead)


def run_all(source: Source, requests: Requests, plans: Sequence[Plan]) -> list[Lists]:
    """Return everyone's lists under each plan."""
    return [Lists.stacked(list(parts)) for parts in zip(*run(source, requests, plans), strict=True)]


def kept_candidates(source: Source, requests: Requests, plan: Plan) -> GivenScores:
    """Return the scores that the plan chooses from, so that it and its like can be run again quickly."""

    def scored(scores: Scores, histories: Histories, masks: list[Mask], _: _Feeds) -> Scores:
        found = cut(plan, scores, histories, masks[0])
        best = found.best._replace(sizes=found.scored)
        if scores.variants is None:
            return best.as_scores()
        listings = best._replace(items=found.listings).as_scores().items
        return replace(best.as_scores(), variants=np.maximum(listings - len(plan.items), -1))

    return GivenScores(Scores.stacked(list(_by_block(source, requests, [plan], scored))))


def _by_block(
    source: Source,
    requests: Requests,
    plans: Sequence[Plan],
    work: Callable[[Scores, Histories, list[Mask], _Feeds], T],
    ahead: bool = True,
) -> Iterator[T]:
    """Yield `work` of each block's scores and histories, and its mask and feed under each plan."""
    own_masks = [plan.rules.mask(requests) for plan in plans]
    shown = [
        None if plan.settings.after is None else plan.rules.feeds(plan.settings.after, requests)
        for plan in plans
    ]

    def run_block(span: tuple[int, int]) -> T:
        histories = requests.histories if len(blocks) == 1 else requests.histories.span(*span)
        scores, masks = source.score(histories, span[0]), []
        feeds = [one and one[0].take(one[1][slice(*span)]) for one in shown]
        for plan, own, feed in zip(plans, own_masks, feeds, strict=True):
            mask = Mask.seen(histories, plan.repeats, plan.lately)._replace(n_items=len(plan.items))
            mask = mask if own is None else own.take(np.arange(*span)).joined(mask)
            mask = mask if feed is None else mask.joined(Mask.barring(*feed[:2], mask.n_items))
            masks.append(plan.rules.with_scored_variants(mask, scores))
        return work(scores, histories, masks, feeds)

    blocks = source.blocks(requests.histories)
    results = (stream if ahead else stream_to_user)(run_block, blocks)
    return iter(track(results, "Making lists", len(blocks))) if len(blocks) > 1 else results


def _lists(
    scores: Scores,
    histories: Histories,
    shared: dict[tuple, Candidates] | None,
    plan: Plan,
    mask: Mask,
    feed: Feed | None,
) -> Lists:
    """Return the page asked for, which comes after the feed and the pages before it.

    Several plans on one block keep their candidates in `shared`. A lone one may overwrite the scores.
    """
    rules, settings = plan.rules, plan.settings
    if histories.n_items > plan.relevance.known_items:  # nothing past the scores knows the newest items
        histories = histories.where(histories.items < plan.relevance.known_items)
    if shared is not None:
        has_own = len(rules.pins) or len(rules.limits.caps) or rules.quotas or rules.differs_by_user or feed
        if settings.page == 1 and not has_own:
            filters = frozen([rules.passing, rules.allowed, rules.off_sale]), settings.min_score, plan.repeats
            depths = plan.depth, plan.fallback is None, plan.fallback_depth, plan.n
            if (key := (filters, depths, plan.relevance.unit, plan.relevance.learned)) not in shared:
                shared[key] = cut(plan, scores.copy(), histories, mask)
            return select(plan, shared[key], None)
        scores = scores.copy()
    pin_scores = scores.columns(rules.pins) if len(rules.pins) else None
    lists = _page(plan, scores, histories, mask, pin_scores, feed)
    for _ in range(2, settings.page + 1):
        if (lists.items < 0).all():
            break
        mask = mask.joined(Mask.of_lists(lists.items, mask.n_items))
        feed = (feed or Feed.empty(len(histories))).continued(lists.items, lists.listings)
        lists = _page(plan, scores, histories, mask, pin_scores, feed)
    return lists


def _page(
    plan: Plan, scores: Scores, histories: Histories, mask: Mask, pins: np.ndarray | None, feed: Feed | None
) -> Lists:
    """Return one page. `pins` has each row's score for each pin."""
    rules, depth = plan.rules, plan.depth
    lists = select(plan, cut(plan, scores, histories, mask, pins), feed)
    # Limits can use the candidates up. Only those rows look deeper, so that a row never depends on its block.
    while (rules.has_caps or rules.can_space) and depth < len(plan.items):
        wanting = lists.sizes < min(plan.n, rules.room if rules.has_caps else 0)
        if rules.can_space and lists.crowded.any():
            wanting |= (lists.crowded & ~np.isin(lists.items, rules.pins)).any(axis=1)
        for floor in rules.floors:
            wanting |= floor.held(lists.listings) < min(floor.amount, plan.n, np.count_nonzero(floor.members))
        if not len(short := np.flatnonzero(wanting)):
            break
        depth = min(8 * depth, len(plan.items))
        for start, stop in spans(len(short), max(1, _CELLS_A_RETRY // depth)):
            rows = short[start:stop]
            own = (
                scores.take(rows),
                histories.take(rows),
                mask.take(rows),
                None if pins is None else pins[rows],
            )
            again = select(plan, cut(plan, *own, depth), feed and feed.take(rows))
            for whole, part in zip(lists, again, strict=True):
                whole[rows] = part
    return lists
