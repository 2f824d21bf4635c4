"""The rating scale, and the base class of the predictors that predict ratings on it."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from broaden._numeric.compute import parallel, spans
from broaden._numeric.scores import UNSCORED, Scores
from broaden._numeric.sparse import Sparse
from broaden.data.dataset import Dataset
from broaden.data.histories import Histories
from broaden.predictors.base import RatingPredictor

_USUAL_SUPPORT = 20

_HISTORIES_A_TASK = 64


@dataclass(frozen=True, eq=False)
class RatingScale:
    """Summary statistics of the fitted ratings. Data without ratings has the scale 0 to 1."""

    has_ratings: bool
    lowest: float
    highest: float
    mean: float
    deviation: float
    counts: np.ndarray  # int32: each item's ratings, or its positives on data without ratings
    popularity: np.ndarray  # float32: each item's positives, as a share of the most liked item's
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
        support = usual if min_support is None else min_support
        popularity = (likings / (likings.max() or 1)).astype(np.float32)
        counts, has_ratings = counts.astype(np.int32), bool(statistics)
        return cls(has_ratings, lowest, highest, mean, deviation or 1.0, counts, popularity, support)

    @property
    def headroom(self) -> float:
        """How far above the mean a plain positive lies."""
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
        values = np.where(unrated, self.mean + self.headroom * histories.weights.clip(-1, 1), ratings)
        return histories.preferences().with_values(values).where(~unrated | (histories.weights != 0))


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


class ScalePredictor(RatingPredictor):
    """Ranks a history of ratings by predicted rating, and a history of clicks by affinity.

    A predicted rating says little about a click: with one entry, the kNN formula is the item's mean plus
    a constant, whatever was clicked.
    """

    scale: RatingScale

    @abstractmethod
    def _estimate(self, ratings: Sparse, users: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Predict finite float32 ratings, rows × items, and mask those with too little support."""

    @abstractmethod
    def _affinity(self, preferences: Sparse) -> Scores:
        """Score clicks: up to about 1 for items that go with the positives, and not above 0 for others."""

    def _by_affinity(self, histories: Histories) -> np.ndarray:
        """Mark the rows in which at most half of the entries have a rating."""
        if not self.scale.has_ratings or histories.ratings is None:
            return np.ones(len(histories), np.bool_)
        unrated, rows = np.isnan(histories.ratings), histories.preferences()
        return rows.row_sums(unrated & (histories.weights != 0)) >= rows.row_sums(~unrated)

    def score(self, histories: Histories) -> Scores:
        by_affinity, n_items = self._by_affinity(histories), histories.n_items
        if by_affinity.all():
            scores = self._score_clicks(histories)
        elif not by_affinity.any():
            scores = Scores.dense(self._score_ratings(histories))
        else:
            clicks, rated = np.flatnonzero(by_affinity), np.flatnonzero(~by_affinity)
            matrix = np.empty((len(histories), n_items), np.float32)
            matrix[clicks] = self._score_clicks(histories.take(clicks)).matrix(n_items)
            matrix[rated] = self._score_ratings(histories.take(rated))
            scores = Scores.dense(matrix)
        if scores.is_dense:
            scores.matrix(n_items)[:] += self.scale.support_mask
        else:
            scores.values[:] += self.scale.support_mask[scores.items]
        return scores

    def _score_ratings(self, histories: Histories) -> np.ndarray:
        scores, unsupported = self._estimate(self.scale.ratings_of(histories), histories.users)
        if unsupported is not None and self.scale.min_support:
            np.putmask(scores, unsupported, UNSCORED)
        return scores

    def _score_clicks(self, histories: Histories) -> Scores:
        scores = self._affinity(histories.preferences())
        # On the rating scale, so that a dial and a threshold mean much the same for every history.
        values = np.where(scores.values > 0, self.scale.mean + self.scale.headroom * scores.values, UNSCORED)
        return replace(scores, values=values)

    def predict(self, histories: Histories, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        order = np.argsort(rows, kind="stable")
        asked, firsts, places = np.unique(rows[order], return_index=True, return_inverse=True)
        bounds = np.append(firsts, len(rows))
        predictions = np.empty(len(rows), np.float32)

        def fill(span: tuple[int, int]) -> None:
            start, stop = span
            pairs = slice(bounds[start], bounds[stop])
            block = histories.take(asked[start:stop])
            predictions[order[pairs]] = self._predict(block, places[pairs] - start, items[order[pairs]])

        parallel(fill, spans(len(asked), min(_HISTORIES_A_TASK, self.block_size(histories.n_items))))
        return predictions.clip(self.scale.lowest, self.scale.highest)

    def _predict(self, histories: Histories, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        if not self.scale.has_ratings:
            affinities = self._affinity(histories.preferences()).matrix(histories.n_items)
            return np.where(items >= 0, affinities[rows, items], 0)
        rated = histories.rated()
        totals = rated.row_sums(rated.values)
        own_means = np.where(rated.sizes > 0, totals / rated.sizes.clip(1), self.scale.mean)
        return np.where(items >= 0, self._estimate(rated, histories.users)[0][rows, items], own_means[rows])
