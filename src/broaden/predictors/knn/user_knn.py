"""`user-knn`: an item's rating from the most similar people who rated it (Resnick et al. 1994)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from broaden._numeric.compute import kernel
from broaden._numeric.propagation import propagate
from broaden._numeric.scores import Scores
from broaden._numeric.sparse import Sparse
from broaden._numeric.top_k import nearest
from broaden.data.dataset import Dataset
from broaden.predictors.knn.neighbourhood import (
    Neighbourhood,
    RowSimilarity,
    descending_order,
    l1_normalised,
    moments,
)
from broaden.predictors.ratings import RatingScale, ScalePredictor

_LEAST_NEIGHBOURS = 3  # behind a listed item's rating
_MORE_FOR_CLICKS = 4  # these neighbours serve all items, where each rating has k of its own
_SAME = 1 - 1e-5


@dataclass(frozen=True, eq=False)
class UserKnn(ScalePredictor):
    """User-based k nearest neighbours.

    It predicts centre_u + spread_u · Σ s_uv z_vi / Σ |s_uv|, over the k users most like u who rated i.
    A history is compared with the fitted users when it is scored, so there is no table of all pairs.
    """

    name: ClassVar[str] = "user-knn"

    options: Neighbourhood
    scale: RatingScale
    ratings: Sparse
    likings: Sparse

    @classmethod
    def fit(
        cls,
        data: Dataset,
        seed: int,
        k: int = 40,
        measure: str = "cosine",
        normalisation: str = "mean",
        shrinkage: float | None = None,
        weighted: bool = True,
        keep_negative: bool = False,
        min_support: int | None = None,
    ) -> Self:
        options = Neighbourhood.of(k, measure, normalisation, shrinkage, weighted, keep_negative)
        rated = data.histories.rated()
        scale = RatingScale.of(data, min_support)
        if not scale.has_ratings:
            options.refuse_rating_options(cls.name)
        return cls(options, scale, rated, data.histories.liked())

    @cached_property
    def _by_ratings(self) -> RowSimilarity:
        return RowSimilarity.of(self.ratings, self.options)

    @cached_property
    def _likers(self) -> Sparse:
        return self.likings.unit_rows().transposed()

    @cached_property
    def _deviations(self) -> np.ndarray:
        centres, spreads = self.options.baselines(*moments(self.ratings), self.scale)
        sizes = self.ratings.sizes
        return (self.ratings.values - np.repeat(centres, sizes)) / np.repeat(spreads, sizes)

    def block_size(self, n_items: int) -> int:
        return min(16, super().block_size(max(n_items, len(self.ratings)))) if self.scale.has_ratings else 32

    def _estimate(self, ratings: Sparse, users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        similarities = self._by_ratings.similarities(ratings)
        fitted = np.flatnonzero(users >= 0)
        similarities[fitted, users[fitted]] = 0  # no one is their own neighbour
        weights = similarities if self.options.weighted else np.sign(similarities)
        sums, masses = np.zeros((2, len(ratings), ratings.width), np.float32)
        counts = np.zeros(sums.shape, np.int32)
        table = self.ratings.offsets, self.ratings.columns, self._deviations
        _sum_first_raters(
            descending_order(similarities), weights, *table, self.options.k, sums, masses, counts
        )
        centres, spreads = self.options.baselines(*moments(ratings), self.scale)
        least = min(_LEAST_NEIGHBOURS, self.options.k, self.scale.min_support)
        return centres[:, None] + spreads[:, None] * sums / (masses + (masses == 0)), counts < least

    def _affinity(self, preferences: Sparse) -> Scores:
        """The share of the 4k most similar users who like each item, weighted by similarity."""
        cosines = propagate(preferences.unit_rows(), self._likers)
        cosines.values[cosines.values > _SAME] = 0  # someone with the same history has nothing to add
        neighbours = nearest(cosines, _MORE_FOR_CLICKS * self.options.k, len(self.likings))
        return propagate(l1_normalised(neighbours), self.likings)

    def alternatives(self) -> list[dict[str, Any]]:
        return self.options.alternatives()


@kernel
def _sum_first_raters(
    orders: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    k: int,
    sums: np.ndarray,
    masses: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Go down each row's neighbours, and let every item keep the first k who rated it."""
    for row in range(len(orders)):
        for neighbour in orders[row]:
            weight = weights[row, neighbour]
            if weight == 0:
                break
            for entry in range(np.uint64(offsets[neighbour]), np.uint64(offsets[neighbour + 1])):
                item = np.uint32(columns[entry])
                if counts[row, item] < k:
                    counts[row, item] += 1
                    sums[row, item] += weight * values[entry]
                    masses[row, item] += abs(weight)
