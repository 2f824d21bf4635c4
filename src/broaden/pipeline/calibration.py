"""What was learned about the items and a ranker's scores, so that one request gets a batch's list."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from broaden._numeric.checks import require, require_array
from broaden._numeric.lazy import Lazy
from broaden._numeric.scores import Scores
from broaden._numeric.top_k import Top, top
from broaden.data.dataset import Dataset
from broaden.data.trend import Trend
from broaden.pipeline.kept_sample import KeptSample
from broaden.pipeline.learned import Learned
from broaden.predictors.baselines import Popular
from broaden.reach.exposure import Exposure
from broaden.similarity.items import ItemSimilarity

POOL = 1000  # candidates of our own predictors; an outside ranker's are all used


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
    rank_profile: Lazy[np.ndarray | None]  # float32: the usual scores by rank, where only order counts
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

    def check(self) -> None:
        size = len(self.data.items) + 1
        self.similarity.check()
        self.exposure.get().check(size)
        require_array(self.popularity.get(), np.float32, (size,), "popularities")
        spread = self.similarity_spread.get()
        require(np.isfinite([self.score_spread.get(), spread]).all() and spread > 0, "scales")
        if (profile := self.rank_profile.get()) is not None:
            require_array(profile, np.float32, (None,), "scales")
            require(len(profile) and np.isfinite(profile).all(), "scales")
        if sample := self.sample.get():
            sample.check(size - 1)
            require((sample.scores is None) == self.own_scores, "sample")
        if self.learned:
            self.learned.check()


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
