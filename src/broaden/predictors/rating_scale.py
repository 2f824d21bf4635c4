"""The rating scale: its range, its mean, and how many ratings each item has."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from broaden._numeric.checks import require, require_array
from broaden._numeric.scores import UNSCORED
from broaden._numeric.sparse import Sparse
from broaden.data.dataset import Dataset
from broaden.data.histories import Histories
from broaden.predictors.parameters import whole

_USUAL_SUPPORT = 20


@dataclass(frozen=True, eq=False)
class RatingScale:
    """Summary statistics of the fitted ratings. Data without ratings has the scale 0 to 1."""

    has_ratings: bool
    lowest: float
    highest: float
    mean: float
    deviation: float
    counts: np.ndarray  # int32: each item's ratings, or its likings on data without ratings
    popularity: np.ndarray  # float32: each item's likings, as a share of the most liked item's
    min_support: int

    @classmethod
    def of(cls, data: Dataset, min_support: int | None) -> Self:
        counts, statistics = _rating_statistics(data)
        if statistics:
            likings, usual = data.total("likings"), int(np.clip(counts.max() // 10, 1, _USUAL_SUPPORT))
        else:
            counts = likings = data.total("likers")
            usual = 1
        lowest, highest, mean, deviation = map(float, statistics or (0, 1, 0, 1))
        support = whole("min_support", usual if min_support is None else min_support, 0)
        popularity = (likings / (likings.max() or 1)).astype(np.float32)
        counts, has_ratings = counts.astype(np.int32), bool(statistics)
        return cls(has_ratings, lowest, highest, mean, deviation or 1.0, counts, popularity, support)

    @property
    def headroom(self) -> float:
        """How far above the mean a plain liking lies."""
        return self.highest - self.mean or 1.0

    @cached_property
    def support_mask(self) -> np.ndarray:
        """A mask to add to scores: `UNSCORED` for items with too few ratings, and 0 for the others."""
        return np.where(self.counts < self.min_support, UNSCORED, np.float32(0))

    def ratings_of(self, histories: Histories) -> Sparse:
        """The histories' ratings, with one imputed from its weight for each unrated entry."""
        ratings = histories.ratings
        if ratings is None:
            ratings = np.full(len(histories.items), np.nan, np.float32)
        unrated = np.isnan(ratings)
        if not unrated.any():
            return histories.rated()
        values = np.where(unrated, self.mean + self.headroom * histories.weights.clip(-1, 1), ratings)
        return histories.preferences().with_values(values).where(~unrated | (histories.weights != 0))

    def check(self, n_items: int) -> None:
        require_array(self.counts, np.int32, (n_items,), "rating counts")
        require_array(self.popularity, np.float32, (n_items,), "rating counts")
        statistics = [self.lowest, self.highest, self.mean, self.deviation]
        require(np.isfinite(statistics).all() and self.deviation > 0, "ratings")


def _rating_statistics(data: Dataset) -> tuple[np.ndarray, tuple]:
    """Each item's number of ratings and, if there are any, their minimum, maximum, mean and deviation."""
    if data.totals:
        counts = data.total("raters")
        if not data.feedback.scale:
            return counts, ()
        mean, mean_square = (data.total(name).sum() / counts.sum() for name in ("ratings", "squared_ratings"))
        return counts, (*data.feedback.scale, mean, max(mean_square - mean**2, 0) ** 0.5)
    rated = data.histories.rated()
    values, counts = rated.values, np.bincount(rated.columns, minlength=rated.width)
    if not len(values):
        return counts, ()
    return counts, (values.min(), values.max(), values.mean(dtype=np.float64), values.std(dtype=np.float64))
