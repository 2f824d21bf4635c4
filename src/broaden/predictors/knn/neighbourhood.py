"""What item kNN and user kNN share: their options, similarity measures and order of neighbours."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from broaden._numeric.compute import inlined, kernel
from broaden._numeric.sparse import Sparse
from broaden.errors import InputError, choose
from broaden.predictors.ratings import RatingScale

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

_ROUNDING = 1e-10  # a variance below this share of the sum of squares is zero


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
            min(k, 2**31 - 1),
            measure,
            normalisation,
            usual if shrinkage is None else shrinkage,
            weighted,
            keep_negative,
        )

    @property
    def is_plain_cosine(self) -> bool:
        return self.measure == "cosine" and not self.shrinkage

    @property
    def needs_only_products(self) -> bool:
        return MEASURES[self.measure] == ZERO_FILLED and not self.shrinkage

    def refuse_rating_options(self, name: str) -> None:
        """Refuse the options that would change nothing on data without ratings."""
        if not self.is_plain_cosine or not self.weighted:
            raise InputError(f"this data has no ratings, so {name} can only weight by the plain cosine")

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


def l1_normalised(weights: Sparse) -> Sparse:
    """Each row divided by the sum of its weights' sizes."""
    totals = weights.row_sums(np.abs(weights.values))
    return weights.scaled(1 / np.where(totals > 0, totals, 1))


@dataclass(frozen=True, eq=False)
class RowSimilarity:
    """Computes the similarity of any sparse vector to each row of a fitted matrix."""

    by_column: Sparse
    column_means: np.ndarray  # float32
    norms: np.ndarray  # float64, one a row
    options: Neighbourhood

    @classmethod
    def of(cls, rows: Sparse, options: Neighbourhood) -> Self:
        counts = np.bincount(rows.columns, minlength=rows.width).clip(1)
        column_means = (np.bincount(rows.columns, rows.values, rows.width) / counts).astype(np.float32)
        rows = _centred(rows, column_means, options.measure)
        return cls(rows.transposed(), column_means, np.sqrt(moments(rows)[2]), options)

    def similarities(self, vectors: Sparse) -> np.ndarray:
        """Return float32 similarities, vectors × rows, with 0 where a pair are not neighbours."""
        out = np.zeros((len(vectors), self.by_column.width), np.float32)
        vectors = _centred(vectors, self.column_means, self.options.measure)
        sums = np.zeros((self.by_column.width, 1 if self.options.needs_only_products else 6))
        options = MEASURES[self.options.measure], float(self.options.shrinkage), self.options.keep_negative
        _compare(*vectors.arrays, *self.by_column.arrays, self.norms, *options, sums, out)
        return out


def _centred(rows: Sparse, column_means: np.ndarray, measure: str) -> Sparse:
    if measure == "adjusted-cosine":
        return rows.with_values(rows.values - column_means[rows.columns])
    if measure == "centred-cosine":
        means = (rows.row_sums(rows.values) / rows.sizes.clip(1)).astype(np.float32)
        return rows.with_values(rows.values - np.repeat(means, rows.sizes))
    return rows


@inlined
def _over_common(sums: np.ndarray, other: int, centred: bool) -> float:
    """The cosine of two vectors over the columns they share, each less its mean there if `centred`."""
    product, x_squares, y_squares = sums[other, 0], sums[other, 4], sums[other, 5]
    if centred:
        common, x_total, y_total = sums[other, 1], sums[other, 2], sums[other, 3]
        product = common * product - x_total * y_total
        x_squares = common * x_squares - x_total * x_total
        y_squares = common * y_squares - y_total * y_total
    if x_squares <= _ROUNDING * sums[other, 4] or y_squares <= _ROUNDING * sums[other, 5]:
        return 0.0
    return product / np.sqrt(x_squares * y_squares)


@kernel
def _compare(
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    index_offsets: np.ndarray,
    index_rows: np.ndarray,
    index_values: np.ndarray,
    norms: np.ndarray,
    form: int,
    shrinkage: float,
    keep_negative: bool,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the similarity of each vector to each indexed row into `out`.

    `sums` gathers Σxy and, if it is wide enough, the count, Σx, Σy, Σx² and Σy² over common columns.
    """
    wide = sums.shape[1] > 1
    for row in range(len(offsets) - 1):
        own_squares = 0.0
        for entry in range(offsets[row], offsets[row + 1]):
            column, x = columns[entry], np.float64(values[entry])
            own_squares += x * x
            for place in range(np.uint64(index_offsets[column]), np.uint64(index_offsets[column + 1])):
                match, y = np.uint32(index_rows[place]), np.float64(index_values[place])
                sums[match, 0] += x * y
                if wide:
                    sums[match, 1] += 1
                    sums[match, 2] += x
                    sums[match, 3] += y
                    sums[match, 4] += x * x
                    sums[match, 5] += y * y
        for other in range(len(sums)):
            if sums[other, 1 if wide else 0] == 0:
                continue
            if form != ZERO_FILLED:
                similarity = _over_common(sums, other, form == CENTRED_OVER_COMMON)
            else:
                similarity = sums[other, 0] / max(np.sqrt(own_squares) * norms[other], 1e-300)
            if wide:
                similarity *= sums[other, 1] / (sums[other, 1] + shrinkage)
            if similarity > 0 or keep_negative:
                out[row, other] = similarity
            for kind in range(sums.shape[1]):
                sums[other, kind] = 0
