"""What item kNN and user kNN share: their options, and the choice of the nearest."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from broaden._numeric.checks import require
from broaden._numeric.compute import kernel
from broaden._numeric.scores import Scores
from broaden._numeric.sparse import Sparse, offsets_of
from broaden._numeric.top_k import top
from broaden.errors import InputError, choose
from broaden.predictors.parameters import number, switch, whole
from broaden.predictors.rating_scale import RatingScale

ZERO_FILLED, OVER_COMMON, CENTRED_OVER_COMMON = range(3)
# Which form of cosine each measure is, once any means are taken off the ratings.
MEASURES = {
    "cosine": ZERO_FILLED,
    "centred-cosine": ZERO_FILLED,
    "pearson": CENTRED_OVER_COMMON,
    "adjusted-cosine": OVER_COMMON,
}
NORMALISATIONS = dict.fromkeys(("none", "mean", "z-score"))

_USUAL_SHRINKAGE = 50.0


@dataclass(frozen=True)
class Neighbourhood:
    k: int
    measure: str
    normalisation: str
    shrinkage: float
    weighted: bool
    keep_negative: bool

    @classmethod
    def of(
        cls,
        k: int = 40,
        measure: str = "cosine",
        normalisation: str = "mean",
        shrinkage: float | None = None,
        weighted: bool = True,
        keep_negative: bool = False,
    ) -> Self:
        choose("normalisation", normalisation, NORMALISATIONS)
        # Zero-filled cosine already discounts pairs with few ratings in common.
        usual = 0.0 if choose("measure", measure, MEASURES) == ZERO_FILLED else _USUAL_SHRINKAGE
        return cls(
            min(whole("k", k, 1), 2**31 - 1),
            measure,
            normalisation,
            usual if shrinkage is None else number("shrinkage", shrinkage),
            switch("weighted", weighted),
            switch("keep_negative", keep_negative),
        )

    @property
    def is_plain_cosine(self) -> bool:
        return self.measure == "cosine" and not self.shrinkage

    @property
    def needs_only_products(self) -> bool:
        return MEASURES[self.measure] == ZERO_FILLED and not self.shrinkage

    def refuse_rating_options(self, name: str) -> None:
        """On data without ratings, where they would change nothing."""
        if not self.is_plain_cosine or not self.weighted:
            raise InputError(f"this data has no ratings, so {name} can only weight by the plain cosine")

    def check(self) -> None:
        require(isinstance(self.k, int) and 0 < self.k < 2**31, "neighbour options")
        require(self.measure in MEASURES and self.normalisation in NORMALISATIONS, "neighbour options")

    def baselines(
        self, counts: np.ndarray, totals: np.ndarray, squares: np.ndarray, scale: RatingScale
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's centre and spread: its ratings are normalised as (rating − centre) / spread.

        Without normalisation the centre is the overall mean, which cancels out of a weighted average.
        """
        means = np.where(counts > 0, totals / counts.clip(1), scale.mean)
        variances = squares / counts.clip(1) - means**2
        varies = (variances > 1e-6 * means**2) & (counts > 1) & (self.normalisation == "z-score")
        spreads = np.sqrt(np.where(varies, variances, scale.deviation**2))
        centres = np.full(len(counts), scale.mean) if self.normalisation == "none" else means
        return centres.astype(np.float32), spreads.astype(np.float32)

    def alternatives(self) -> list[dict[str, int]]:
        return [{"k": k} for k in (self.k // 2, self.k * 2) if k]


def moments(rows: Sparse) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's count, sum and sum of squares."""
    return rows.sizes, rows.row_sums(rows.values), rows.row_sums(np.square(rows.values, dtype=np.float64))


def descending_order(similarities: np.ndarray) -> np.ndarray:
    """Each row's positions from the most similar down, ties in order and zeros last, as int64."""
    keys = np.empty(similarities.shape, np.int64)
    _sort_keys(similarities.view(np.int32), keys)
    keys.sort()  # several times faster than a stable argsort
    keys &= 0xFFFFFFFF
    return keys


@kernel
def _sort_keys(bits: np.ndarray, keys: np.ndarray) -> None:
    for row in range(len(bits)):
        for place in range(bits.shape[1]):
            size = bits[row, place] & 0x7FFFFFFF  # a float's magnitude sorts as its bits do
            key = 0x7FFFFFFF if size == 0 else size if bits[row, place] < 0 else -size
            keys[row, place] = (key << 32) | place


def nearest(similarities: Scores, count: int, width: int) -> Sparse:
    """The `count` largest positive similarities of each row, largest first and ties in order."""
    best = top(similarities, count)
    kept = best.scores > 0
    return Sparse(offsets_of(kept.sum(axis=1)), best.items[kept], best.scores[kept], width)


def l1_normalised(weights: Sparse) -> Sparse:
    """Each row divided by the sum of its weights' sizes."""
    totals = weights.row_sums(np.abs(weights.values))
    return weights.scaled(1 / np.where(totals > 0, totals, 1))
