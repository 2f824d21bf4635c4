"""What is learned about the items and a ranker's scores, so that one request gets a batch's list.

It is learned from a sample of users, each part when a call first needs it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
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
from broaden.data.trend import Trend
from broaden.pipeline.mask import Mask
from broaden.pipeline.relevance import Relevance, with_blanks
from broaden.pipeline.sampling import SAMPLE, SCALE_SAMPLE, KeptSample, Sample
from broaden.pipeline.signals import Learned
from broaden.pipeline.sources import Source
from broaden.predictors.baselines import Popular
from broaden.reach.exposure import Block, Exposure
from broaden.similarity.items import ItemSimilarity
from broaden.variety.scales import score_spreads, similarity_spread

POOL = 1000  # candidates of our own predictors; an outside ranker's are all used
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Calibration:
    """An immutable value, made by `calibrate` or read from a file.

    Arrays have one entry an item, and a last one for the blank that stands for any unknown item.
    """

    similarity: ItemSimilarity
    own_scores: bool  # a predictor's are cut to a pool, leave seen items out, and are topped up
    learned: Learned | None
    popularity: Lazy[np.ndarray]  # float32
    score_spread: Lazy[float]  # the median user's: the unit of a boost
    similarity_spread: Lazy[float]  # among a user's best candidates
    exposure: Lazy[Exposure]
    sample: Lazy[KeptSample | None]  # None where the data's own users serve

    @property
    def data(self) -> Dataset:
        return self.similarity.data

    @cached_property
    def fallback(self) -> Top:
        """The ranking from which short lists are topped up: trending with times, and else popular."""
        return fallback_of(self.data, self.data.trend)

    def warm(self) -> None:
        """Compute every part now."""
        _ = self.similarity.clusters, self.similarity.families, self.similarity.rarity
        _ = self.similarity_spread.get(), self.popularity.get()
        self.exposure.get().warm()


def fallback_of(data: Dataset, trend: Trend | None) -> Top:
    """Return all items in the order of the trend or, with none, of popularity."""
    shares = trend.recent if trend else Popular.fit(data, 0).shares
    return top(Scores.dense(shares[None]), len(shares))


def pool_depth(own_scores: bool) -> int:
    """Return how many candidates the dials choose from, unless a call says."""
    return POOL if own_scores else 2**31


def repeats_of(asked: bool | None, own_scores: bool) -> bool | None:
    """Return the `repeats` in force. None leaves it to an outside ranker."""
    return False if asked is None and own_scores else asked


def calibrate(
    similarity: ItemSimilarity,
    sample: Sample,
    *,
    own_scores: bool,
    n: int = 20,
    repeats: bool | None = None,
    learned: Learned | None = None,
) -> Calibration:
    """Return the calibration for lists of `n`. `learned` may have been fitted to a part of the data."""
    data, repeats = similarity.data, repeats_of(repeats, own_scores)
    known = len(data.items)

    def ranked(users: int, depth: int, then: Callable[[Top, Histories], T]) -> list[T]:
        return plain_rankings(*sample(users), depth, repeats, known, then)

    heads = Lazy(lambda: ranked(SCALE_SAMPLE, HEAD, lambda best, _: best))
    spread = Lazy(lambda: _score_spread(heads.get()))
    popularity = Lazy(lambda: _popularity(data, lambda: ranked(SAMPLE, n, lambda best, _: best.items)))
    if learned:
        learned = learned.adapted(popularity.get(), spread.get())

    def exposure() -> Exposure:
        relevance = Relevance(None, learned, popularity, known, np.append(data.off_sale, False), n)

        def block(best: Top, histories: Histories) -> Block:
            pool = relevance.pool(best, histories)
            return Block(*pool[:3], similarity.likeness(pool.items, pool.sizes, histories, hopeful=True))

        return Exposure.of(ranked(SAMPLE, pool_depth(own_scores), block), known + 1, n)

    alike = Lazy(lambda: similarity_spread(similarity.space, heads.get()))
    kept = Lazy(lambda: None if own_scores and len(data.users) else KeptSample.of(sample))
    return Calibration(similarity, own_scores, learned, popularity, spread, alike, Lazy(exposure), kept)


def provider_exposure(
    calibration: Calibration, source: Source, histories: Histories, settings: Settings
) -> Exposure:
    """Return the exposure that evens out the labels of the item column `reach_by`."""
    data, own_scores, n = calibration.data, calibration.own_scores, settings.n
    size = len(data.items) + 1
    providers = data.catalogue.groups(settings.reach_by)[1].lengthened(size)
    relevance = Relevance(
        None, calibration.learned, calibration.popularity, size - 1, np.append(data.off_sale, False), n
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
