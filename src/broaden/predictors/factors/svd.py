"""`svd`: biased matrix factorisation by stochastic gradient descent (Koren, Bell & Volinsky 2009)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from broaden._numeric.machine import require_memory
from broaden._numeric.products import times
from broaden._numeric.scores import Scores
from broaden._numeric.sparse import Sparse, row_numbers
from broaden._numeric.units import units
from broaden.data.dataset import Dataset
from broaden.errors import InputError
from broaden.predictors.factors.descent import Ratings, descend
from broaden.predictors.factors.factor_table import FactorTable
from broaden.predictors.factors.least_squares import Equations
from broaden.predictors.ratings import RatingScale, ScalePredictor

_FOLD_IN_PRIOR = 3.0  # holds a short history's factors near zero
_NEGATIVES_A_POSITIVE = 3
_SHARPNESS = 2.0  # how much a click's direction counts against popularity


@dataclass(frozen=True, eq=False)
class Svd(ScalePredictor):
    """Biased matrix factorisation of ratings.

    It predicts μ + b_u + b_i + q_i·p_u, learned in standard deviations so that one setting suits any scale.
    """

    name: ClassVar[str] = "svd"

    scale: RatingScale
    user_factors: np.ndarray  # float32 rows (p_u, b_u)
    item_factors: np.ndarray  # float32 rows (q_i, 1)
    item_biases: np.ndarray  # float32
    regularisation: float

    @classmethod
    def fit(
        cls,
        data: Dataset,
        seed: int,
        factors: int = 100,
        epochs: int = 20,
        learning_rate: float = 0.015,
        regularisation: float = 0.04,
        min_support: int | None = None,
    ) -> Self:
        rated, rng = data.histories.rated(), np.random.default_rng(seed)
        require_memory(12 * factors * (len(rated) + rated.width), "svd", "use fewer factors")
        scale = RatingScale.of(data, min_support)
        if scale.has_ratings:
            values = (rated.values - np.float32(scale.mean)) / np.float32(scale.deviation)
            ratings = Ratings(row_numbers(rated.offsets), rated.columns, values)
            counts = rated.sizes, scale.counts
        else:
            ratings = _with_negative_samples(data.histories.preferences(), rng)
            by_user = np.bincount(ratings.users, minlength=len(rated))
            counts = by_user, np.bincount(ratings.items, minlength=rated.width)
        learned = descend(ratings, counts, factors, epochs, learning_rate, regularisation, rng)
        if not all(np.abs(array).max(initial=0) < 1e6 for array in learned):
            raise InputError(f"svd diverged at a learning_rate of {learning_rate:g}; give a lower one")
        p, q, user_biases, item_biases = learned
        ones = np.ones(len(q), np.float32)
        return cls(
            scale, np.column_stack([p, user_biases]), np.column_stack([q, ones]), item_biases, regularisation
        )

    def _estimate(self, ratings: Sparse, users: np.ndarray) -> tuple[np.ndarray, None]:
        vectors = self.user_factors[users]
        fresh = np.flatnonzero(users < 0)
        if len(fresh):
            vectors[fresh] = self._fold_in(ratings.take(fresh))
        return self._table.scores(vectors * np.float32(self.scale.deviation)), None

    @cached_property
    def _table(self) -> FactorTable:
        return FactorTable.of(self.item_factors, self.scale.mean + self.scale.deviation * self.item_biases)

    def _fold_in(self, ratings: Sparse) -> np.ndarray:
        """The factors and bias that fit each history best, with the items held fixed."""
        standardised = (ratings.values - self.scale.mean) / self.scale.deviation
        residuals = standardised - self.item_biases[ratings.columns]
        prior = np.full(self.item_factors.shape[1], _FOLD_IN_PRIOR, np.float32)
        ridges = (self.regularisation * ratings.sizes).astype(np.float32)
        equations = Equations(ratings.with_values(np.ones_like(residuals)), residuals, ridges)
        return equations.solve(self.item_factors, prior)

    @cached_property
    def _directions(self) -> np.ndarray:
        return units(self.item_factors[:, :-1])

    @cached_property
    def _direction_table(self) -> FactorTable:
        return FactorTable.of(_SHARPNESS * self._directions, -_SHARPNESS)

    def _affinity(self, preferences: Sparse) -> Scores:
        """Score clicks by popularity × exp(2 (cosine − 1)), between an item's factors and the history's."""
        profiles = times(preferences, self._directions)
        affinities = self._direction_table.scores(units(profiles))
        np.exp(affinities, out=affinities)
        affinities *= self.scale.popularity
        affinities[~profiles.any(axis=1)] = 0
        return Scores.dense(affinities)

    def alternatives(self) -> list[dict[str, Any]]:
        return [{"regularisation": self.regularisation * factor} for factor in (0.5, 2)]


def _with_negative_samples(preferences: Sparse, rng: np.random.Generator) -> Ratings:
    """Make ratings for data without any: 1 for a positive, 0 for the rest and for sampled negatives."""
    users = np.tile(row_numbers(preferences.offsets), 1 + _NEGATIVES_A_POSITIVE)
    seen = np.unique(preferences.columns)
    drawn = seen[rng.integers(len(seen) or 1, size=len(users) - len(preferences.columns))]
    values = np.concatenate([preferences.values > 0, np.zeros(len(drawn), np.float32)])
    return Ratings(users, np.concatenate([preferences.columns, drawn]), values)
