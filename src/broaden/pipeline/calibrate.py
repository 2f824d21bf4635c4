"""Learns a calibration from a sample of users. Each part is learned when a call first needs it."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from broaden._numeric.compute import parallel
from broaden._numeric.lazy import Lazy
from broaden._numeric.pool import HEAD
from broaden._numeric.scores import Scores
from broaden._numeric.top_k import Top, top
from broaden.data.dataset import Dataset
from broaden.data.histories import Histories
from broaden.data.settings import Settings
from broaden.pipeline.calibration import POOL, Calibration, pool_depth, repeats_of
from broaden.pipeline.kept_sample import KeptSample
from broaden.pipeline.learned import Learned
from broaden.pipeline.mask import Mask
from broaden.pipeline.relevance import Relevance, by_rank, with_blanks
from broaden.pipeline.sampling import SAMPLE, SCALE_SAMPLE, Sample
from broaden.pipeline.sources import GivenScores, Source
from broaden.reach.exposure import Block, Exposure
from broaden.similarity.items import ItemSimilarity
from broaden.variety.scales import relevance_of, score_spreads, similarity_spread

T = TypeVar("T")
_WIDEST_GAP = 5  # in units of relevance; a boosted or blocked score counts no further


def calibrate(
    similarity: ItemSimilarity,
    sample: Sample,
    *,
    own_scores: bool,
    n: int = 20,
    repeats: bool | None = None,
    learned: Learned | None = None,
    order_only: bool = False,
) -> Calibration:
    """Return the calibration for lists of `n`. `learned` may have been fitted to a part of the data.

    With `order_only`, lists follow from the order of the scores, and no change of their scale moves them.
    """
    data, repeats = similarity.data, repeats_of(repeats, own_scores)
    known = len(data.items)

    def ranked(users: int, depth: int, then: Callable[[Top, Histories], T]) -> list[T]:
        return plain_rankings(*sample(users), depth, repeats, known, then)

    heads = Lazy(lambda: ranked(SCALE_SAMPLE, HEAD, lambda best, _: best))
    profile = Lazy(
        lambda: _rank_profile(ranked(SCALE_SAMPLE, POOL, lambda best, _: best)) if order_only else None
    )
    spread = Lazy(lambda: _score_spread([by_rank(best, profile.get()) for best in heads.get()]))
    popularity = Lazy(lambda: _popularity(data, lambda: ranked(SAMPLE, n, lambda best, _: best.items)))
    if learned:
        learned = learned.adapted(popularity.get(), spread.get())

    def exposure() -> Exposure:
        relevance = Relevance(
            None, profile.get(), learned, popularity, known, np.append(data.off_sale, False), n
        )

        def block(best: Top, histories: Histories) -> Block:
            pool = relevance.pool(best, histories)
            return Block(*pool[:3], similarity.likeness(pool.items, pool.sizes, histories))

        return Exposure.of(ranked(SAMPLE, pool_depth(own_scores), block), known + 1, n)

    alike = Lazy(lambda: similarity_spread(similarity.space, heads.get()))
    kept = Lazy(lambda: None if own_scores and len(data.users) else KeptSample.of(sample))
    return Calibration(
        similarity, own_scores, learned, popularity, spread, profile, alike, Lazy(exposure), kept
    )


def scored_once(sample: Sample, repeats: bool | None) -> Sample:
    """Return a predictor's sample with its candidates kept, for when it is calibrated more than once."""

    def score() -> tuple[Scores, Histories]:
        source, histories = sample(SAMPLE)
        parts = plain_rankings(
            source,
            histories,
            POOL,
            repeats_of(repeats, True),
            histories.n_items,
            lambda best, _: best.as_scores(),
        )
        return Scores.stacked(parts), histories

    def first(count: int) -> tuple[Source, Histories]:
        if count <= SCALE_SAMPLE:  # often all that is asked for
            return sample(count)
        scores, histories = kept.get()
        count = min(count, len(histories))
        return GivenScores(scores.span(0, count)), histories.span(0, count)

    kept = Lazy(score)
    return first


def provider_exposure(
    calibration: Calibration, source: Source, histories: Histories, settings: Settings
) -> Exposure:
    """Return the exposure that evens out the labels of the item column `reach_by`."""
    data, own_scores, n = calibration.data, calibration.own_scores, settings.n
    size, scales = len(data.items) + 1, (None, calibration.rank_profile.get())
    providers = data.catalogue.groups(settings.reach_by)[1].lengthened(size)
    relevance = Relevance(
        *scales, calibration.learned, calibration.popularity, size - 1, np.append(data.off_sale, False), n
    )
    repeats = repeats_of(settings.repeats, own_scores)
    pools = plain_rankings(source, histories, pool_depth(own_scores), repeats, size - 1, relevance.pool)
    return Exposure.of(
        [Block(*pool[:3], np.zeros_like(pool.relevance)) for pool in pools], size, n, providers
    )


def plain_rankings(
    source: Source,
    histories: Histories,
    depth: int,
    repeats: bool | None,
    known_items: int,
    then: Callable[[Top, Histories], T],
) -> list[T]:
    """Return `then` of each block's best `depth` items, with no dial and no rule."""

    def rank(span: tuple[int, int]) -> T:
        block = histories.span(*span)
        scores = source.score(block, span[0])
        Mask.seen(block, repeats).apply(scores)
        best = top(scores, depth)
        return then(best._replace(items=with_blanks(best.items, known_items, block.n_items)), block)

    return parallel(rank, source.blocks(histories))


def _rank_profile(blocks: list[Top]) -> np.ndarray:
    """Return the mean relevance at each rank. Summing mean gaps keeps it falling where rows end."""
    gaps, rows = np.zeros(POOL), np.zeros(POOL)
    for best in blocks:
        relevance, filled = np.nan_to_num(relevance_of(best, 0), neginf=0), best.items[:, 1:] >= 0
        gaps[1 : filled.shape[1] + 1] += np.diff(relevance).clip(-_WIDEST_GAP).sum(axis=0, where=filled)
        rows[1 : filled.shape[1] + 1] += filled.sum(axis=0)
    return np.cumsum(gaps / np.maximum(rows, 1), dtype=np.float32)


def _score_spread(heads: list[Top]) -> float:
    """Return the median user's standard deviation of their best scores."""
    spreads = np.concatenate([np.empty(0), *map(score_spreads, heads)])
    return float(np.median(spreads[spreads > 0])) if spreads.any() else 0.0


def _popularity(data: Dataset, plain_lists: Callable[[], list[np.ndarray]]) -> np.ndarray:
    """Return how many users have seen each item; with no history, how many plain lists show it."""
    if data.has_interactions:
        return np.append(data.total("seen"), 0).astype(np.float32)
    shown = np.concatenate([np.empty(0, np.int32), *map(np.ravel, plain_lists())])
    counts = np.bincount(shown[shown >= 0], minlength=len(data.items) + 1).astype(np.float32)
    counts[-1] = 0
    return counts
