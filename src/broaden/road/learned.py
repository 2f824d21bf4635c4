"""Learned relevance: what a candidate is expected to add to the user's accuracy.

It is linear in every product of three small sets of terms: on the score and rank, on the item's popularity,
and on the user's activity and spread of scores. `tune` fits it, and keeps it only where validation gains.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from broaden.data.histories import Histories
from broaden.pool import Pool
from broaden.ranking import Top
from broaden.relevance import HEAD, score_spreads
from broaden.scores import UNSCORED
from broaden.stored import require, require_array, stored

_DEPTH = 1000  # scores are measured up from this rank
_RIDGE = 10.0
_SHAPE = 3, 4, 3  # user, score and item terms

# A block's plain ranking, its histories, and what each candidate turned out to be worth.
Example = tuple[Top, Histories, np.ndarray]


@stored("learned")
@dataclass(frozen=True, eq=False)
class Learned:
    coefficients: np.ndarray  # float32, of _SHAPE
    score_spread: float
    ranges: np.ndarray  # float32: the lowest, mean and highest log popularity, log activity and log spread

    @classmethod
    def fit(cls, examples: list[Example], popularity: np.ndarray, score_spread: float) -> "Learned":
        """By least squares, with less weight far down the ranking, where most candidates lie."""
        blank = cls(np.zeros(_SHAPE, np.float32), score_spread, np.zeros((3, 3), np.float32))
        seen = [
            blank._raw(best.items[:, :HEAD], best, histories, popularity) for best, histories, _ in examples
        ]
        columns = [np.concatenate([raw[k].ravel() for raw in seen]) for k in range(3)]
        blank = replace(blank, ranges=np.array([[c.min(), c.mean(), c.max()] for c in columns], np.float32))
        products, targets = _RIDGE * np.eye(np.prod(_SHAPE)), np.zeros(np.prod(_SHAPE))
        for best, histories, worth in examples:
            user, score, item = blank._terms(best.items, best, histories, popularity)
            weights = np.minimum(1, (np.arange(1, worth.shape[1] + 1, dtype=np.float32) / 20) ** -0.125)
            weights = weights * (best.items >= 0)
            pairs = np.stack([weights * s * i for s in score for i in item], axis=1)
            sums = pairs @ pairs.transpose(0, 2, 1)  # user terms are the same along a row, so they come last
            products += np.einsum("ua,ub,ujk->ajbk", user, user, sums, optimize=True).reshape(products.shape)
            targets += np.einsum("ua,uj->aj", user, np.einsum("ujk,uk->uj", pairs, weights * worth)).ravel()
        fitted = replace(
            blank, coefficients=np.linalg.solve(products, targets).reshape(_SHAPE).astype(np.float32)
        )
        return replace(fitted, coefficients=fitted.coefficients / fitted._usual_spread(examples, popularity))

    def reranked(self, pool: Pool, best: Top, histories: Histories, popularity: np.ndarray) -> Pool:
        return pool.reranked(self._worth(pool.items, best, histories, popularity))

    def _worth(
        self, items: np.ndarray, best: Top, histories: Histories, popularity: np.ndarray
    ) -> np.ndarray:
        user, score, item = self._terms(items, best, histories, popularity)
        own = (user[:, :, None, None] * self.coefficients).sum(axis=1)[..., None]
        worth = sum(
            s * (own[:, j, 0] + item[1] * own[:, j, 1] + item[2] * own[:, j, 2]) for j, s in enumerate(score)
        )
        return np.where(best.items >= 0, worth, UNSCORED)

    def _raw(
        self, items: np.ndarray, best: Top, histories: Histories, popularity: np.ndarray
    ) -> list[np.ndarray]:
        spreads = np.maximum(score_spreads(best) / self.score_spread, 0.1)
        return [np.log1p(popularity.take(items)), np.log1p(histories.sizes), np.log(spreads)]

    def _terms(
        self, items: np.ndarray, best: Top, histories: Histories, popularity: np.ndarray
    ) -> tuple[np.ndarray, list[np.ndarray], list[np.ndarray]]:
        raw = self._raw(items, best, histories, popularity)
        known, active, spread = (
            (np.clip(values, low, high) - mean).astype(np.float32)
            for values, (low, mean, high) in zip(raw, self.ranges, strict=True)
        )
        rows, one = np.arange(len(items)), np.ones((1, 1), np.float32)
        base = np.where(best.sizes > 0, best.scores[rows, np.minimum(best.sizes, _DEPTH) - 1], 0)
        lead = np.clip((best.scores - base[:, None]) / (10 * self.score_spread), -10, 100).astype(np.float32)
        rank = (np.arange(items.shape[1], dtype=np.float32)[None] + 3) ** -0.5
        user = np.stack([np.ones_like(active), active, spread], axis=1)
        return user, [one, lead, np.log1p(3 * np.maximum(lead, 0)), rank], [one, known, known * known]

    def _usual_spread(self, examples: Iterable[Example], popularity: np.ndarray) -> np.float32:
        spreads = []
        for best, histories, _ in examples:
            pool = self.reranked(Pool(*best), best, histories, popularity)
            spreads.append(score_spreads(Top(*pool[:3])))
        return np.float32(np.median(np.concatenate(spreads)) or 1)

    def check(self) -> None:
        require_array(self.coefficients, np.float32, _SHAPE, "learned relevances")
        require_array(self.ranges, np.float32, (3, 3), "learned relevances")
        require(np.isfinite(self.coefficients).all() and self.score_spread > 0, "learned relevances")
