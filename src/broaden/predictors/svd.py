"""`svd`: biased matrix factorisation by stochastic gradient descent (Koren, Bell & Volinsky 2009)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from broaden.compute import kernel, parallel
from broaden.data.dataset import Dataset
from broaden.errors import InputError
from broaden.memory import require_memory
from broaden.predictors.factor_table import FactorTable
from broaden.predictors.factors import MOST_FACTORS, Equations, random_factors
from broaden.predictors.parameters import number, whole
from broaden.predictors.rating_scale import RatingScale, ScalePredictor
from broaden.progress import track
from broaden.scores import Scores
from broaden.sparse import Sparse, offsets_of, row_numbers
from broaden.stored import require, require_array, stored

_FIRST_SIZE = 0.02  # of the random factors
_RATINGS_A_BLOCK = 50_000
_MOST_STRIPES = 16
_FOLD_IN_PRIOR = 3.0  # holds a short history's factors near zero
_UNSEEN_A_LIKING = 3
_SHARPNESS = 2.0  # how much a click's direction counts against popularity


@stored("svd")
@dataclass(frozen=True, eq=False)
class Svd(ScalePredictor):
    """μ + b_u + b_i + q_i·p_u, learned in standard deviations so that one setting suits any scale."""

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
        factors, epochs = whole("factors", factors, 1, MOST_FACTORS), whole("epochs", epochs, 1)
        rate, penalty = number("learning_rate", learning_rate, True), number("regularisation", regularisation)
        rated, rng = data.histories.rated(), np.random.default_rng(seed)
        require_memory(8 * factors * (len(rated) + rated.width), "svd", "use fewer factors")
        scale = RatingScale.of(rated, data.histories, min_support)
        if scale.has_ratings:
            users, items = row_numbers(rated.offsets), rated.columns
            values = (rated.values - np.float32(scale.mean)) / np.float32(scale.deviation)
        else:
            users, items, values = _against_unseen(data.histories.preferences(), rng)
        p = random_factors(np.bincount(users, minlength=len(rated)) > 0, factors, _FIRST_SIZE, rng)
        q = random_factors(np.bincount(items, minlength=rated.width) > 0, factors, _FIRST_SIZE, rng)
        user_biases, item_biases = np.zeros(len(p), np.float32), np.zeros(len(q), np.float32)
        learned = p, q, user_biases, item_biases
        rounds = _rounds(users, items, values, len(p), len(q), rng)
        for _ in track(range(epochs), "Learning factors", epochs):
            for blocks in rounds:
                parallel(
                    lambda block: _descend(*block, *learned, np.float32(rate), np.float32(penalty)), blocks
                )
        if not all(np.abs(array).max(initial=0) < 1e6 for array in learned):
            raise InputError(f"svd diverged at a learning_rate of {rate:g}; give a lower one")
        ones = np.ones(len(q), np.float32)
        return cls(scale, np.column_stack([p, user_biases]), np.column_stack([q, ones]), item_biases, penalty)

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
        residuals = (ratings.values - self.scale.mean) / self.scale.deviation - self.item_biases[
            ratings.columns
        ]
        prior = np.full(self.item_factors.shape[1], _FOLD_IN_PRIOR, np.float32)
        ridges = (self.regularisation * ratings.sizes).astype(np.float32)
        return Equations(ratings.with_values(np.ones_like(residuals)), residuals, ridges).solve(
            self.item_factors, prior
        )

    def _directions(self, items: np.ndarray | slice) -> np.ndarray:
        return _unit_rows(self.item_factors[items, :-1])

    @cached_property
    def _direction_table(self) -> FactorTable:
        return FactorTable.of(_SHARPNESS * self._directions(slice(None)), -_SHARPNESS)

    def _affinity(self, preferences: Sparse) -> Scores:
        """Popularity × exp(2 (cosine − 1)), the cosine being between an item's factors and the history's."""
        profiles = np.zeros((len(preferences), self.item_factors.shape[1] - 1), np.float32)
        weighted = self._directions(preferences.columns) * preferences.values[:, None]
        filled = preferences.sizes > 0
        profiles[filled] = np.add.reduceat(weighted, preferences.offsets[:-1][filled])
        affinities = self._direction_table.scores(_unit_rows(profiles))
        np.exp(affinities, out=affinities)
        affinities *= self.scale.popularity
        affinities[~profiles.any(axis=1)] = 0
        return Scores.dense(affinities)

    def alternatives(self) -> list[dict[str, Any]]:
        return [{"regularisation": self.regularisation * factor} for factor in (0.5, 2)]

    def check(self, n_users: int, n_items: int) -> None:
        self.scale.check(n_items)
        require_array(self.item_factors, np.float32, (n_items, None), "factors")
        require_array(self.user_factors, np.float32, (n_users, self.item_factors.shape[1]), "factors")
        require_array(self.item_biases, np.float32, (n_items,), "factors")
        require(self.item_factors.shape[1] > 1 and self.regularisation >= 0, "factors")


def _unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)


def _against_unseen(preferences: Sparse, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Ratings for data that has none: 1 for a liking, and 0 for the rest and for items drawn at random."""
    users = np.tile(row_numbers(preferences.offsets), 1 + _UNSEEN_A_LIKING)
    seen = np.unique(preferences.columns)
    drawn = seen[rng.integers(len(seen) or 1, size=len(users) - len(preferences.columns))]
    values = np.concatenate([preferences.values > 0, np.zeros(len(drawn), np.float32)])
    return users, np.concatenate([preferences.columns, drawn]), values


def _rounds(
    users: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
    n_users: int,
    n_items: int,
    rng: np.random.Generator,
) -> list[list[tuple[np.ndarray, ...]]]:
    """The shuffled ratings in blocks. The blocks of a round share no user and no item (Gemulla et al. 2011).

    So threads cannot disturb each other, and their number does not change the result.
    """
    stripes = int(np.clip(2 * round(np.sqrt(len(values) / _RATINGS_A_BLOCK) / 2), 1, _MOST_STRIPES))
    blocks = _stripes(users, n_users, stripes) * stripes + _stripes(items, n_items, stripes)
    order = np.argsort(blocks, kind="stable")
    bounds = offsets_of(np.bincount(blocks, minlength=stripes**2))

    def gather(block: tuple[int, np.random.Generator]) -> tuple[np.ndarray, ...]:
        number, shuffler = block
        entries = order[bounds[number] : bounds[number + 1]]
        shuffler.shuffle(entries)
        return users[entries], items[entries], values[entries]

    grid = parallel(gather, enumerate(rng.spawn(stripes**2)))
    return [
        [grid[row * stripes + (row + turn) % stripes] for row in range(stripes)] for turn in range(stripes)
    ]


def _stripes(codes: np.ndarray, count: int, stripes: int) -> np.ndarray:
    """Each entry's stripe: runs of codes with about equal numbers of entries."""
    sizes = np.bincount(codes, minlength=count)
    return ((np.cumsum(sizes) - sizes) * stripes // max(len(codes), 1)).astype(np.uint8)[codes]


@kernel
def _descend(
    users: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
    p: np.ndarray,
    q: np.ndarray,
    user_biases: np.ndarray,
    item_biases: np.ndarray,
    rate: float,
    penalty: float,
) -> None:
    kept = np.float32(1) - rate * penalty
    for entry in range(len(values)):
        user, item = np.uint32(users[entry]), np.uint32(items[entry])
        dot = np.float32(0)
        for f in range(p.shape[1]):
            dot += p[user, f] * q[item, f]
        step = rate * (values[entry] - user_biases[user] - item_biases[item] - dot)
        user_biases[user] = kept * user_biases[user] + step
        item_biases[item] = kept * item_biases[item] + step
        for f in range(p.shape[1]):
            old_p, old_q = p[user, f], q[item, f]
            p[user, f] = kept * old_p + step * old_q
            q[item, f] = kept * old_q + step * old_p
