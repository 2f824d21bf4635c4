"""`ease`: each item regressed on all the others, in closed form (Steck 2019)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from broaden._numeric.compute import aligned_zeros, kernel, run_spans
from broaden._numeric.cooccurrence import Cooccurrence, positions_of, select_columns
from broaden._numeric.machine import require_memory
from broaden._numeric.products import weighted_rows
from broaden._numeric.progress import notes
from broaden._numeric.scores import UNSCORED, Scores
from broaden._numeric.sparse import Sparse, offsets_of, row_numbers
from broaden.data.dataset import Dataset
from broaden.data.histories import Histories
from broaden.errors import InputError
from broaden.predictors.base import Predictor
from broaden.predictors.influence import no_influence
from broaden.predictors.linear.inverse import invert_negated
from broaden.predictors.linear.weighting import penalties, popularity_discount, query, training_rows

_DISCOUNT_POWER = 0.15
_SHORT = 1 / 8  # of the usual size of a history
_EXPANSION_ITEMS = 64
_EXPANSION_WEIGHT = 4.0
_SLOW_ITEMS = 25_000  # time grows with their cube
_TILE = 2048  # columns of the weights that a block of histories reads while they are in cache


@dataclass(frozen=True, eq=False)
class Ease(Predictor):
    """A linear item-to-item model, solved by ridge regression.

    With P = (XᵀX + Λ)⁻¹ and B = I − P / diag(P) by column, a history x scores xB.
    B holds what an item adds to a history of the usual size, which says too little about a much shorter
    one. That is first expanded, as a search query is, with items that it scores well and that many like.
    """

    name: ClassVar[str] = "ease"
    summable: ClassVar[bool] = True

    items: np.ndarray  # int32, ascending: the item of each row and column of `weights`
    weights: np.ndarray  # float32 B
    prominence: np.ndarray  # float32: the root of each item's data over a typical liked item's
    n_items: int
    regularisation: float | None  # the paper's λ, or None where each item has its own
    strength: float
    usual_size: float  # of a history; 0 in the plain model

    @classmethod
    def fit(
        cls, data: Dataset, seed: int, regularisation: float | None = None, strength: float = 1.0
    ) -> Self:
        """Fit the paper's plain model if given a `regularisation`, or else one that adapts to the data."""
        products = data.products(training_rows if regularisation is None else Histories.liked)
        return cls.from_products(
            products, np.flatnonzero(products.counts).astype(np.int32), regularisation, strength
        )

    @classmethod
    def from_products(
        cls,
        products: Cooccurrence,
        items: np.ndarray,
        regularisation: float | None = None,
        strength: float = 1.0,
    ) -> Self:
        """Fit to the co-occurrence of `items` alone."""
        require_table(len(items), cls.name)
        return cls.from_gram(products.only(items).table(), items, products.width, regularisation, strength)

    @classmethod
    def from_gram(
        cls,
        products: np.ndarray,
        items: np.ndarray,
        n_items: int,
        regularisation: float | None = None,
        strength: float = 1.0,
    ) -> Self:
        """Fit to float32 XᵀX over `items`, which is overwritten.

        X is `training_rows(histories)` or, with a `regularisation`, `histories.liked()`.
        """
        squares = products.diagonal().copy()
        if regularisation is None:
            ridges, factors, size = (
                penalties(squares),
                popularity_discount(squares, _DISCOUNT_POWER),
                usual_size(products),
            )
        else:
            ridges, factors, size = np.full_like(squares, regularisation), np.ones_like(squares), 0.0
        diagonal = squares + strength * ridges.astype(np.float64)
        # Outside these bounds, float32 has too few digits for the inverse.
        if not ((diagonal > 1.00001 * squares) & (diagonal < 1e15)).all():
            raise InputError("this regularisation is too small or too large to solve with; give another")
        np.fill_diagonal(products, diagonal)
        invert_negated(products)
        factors /= -products.diagonal()
        run_spans(lambda low, high: products[low:high].__imul__(factors), len(products), 512)
        np.fill_diagonal(products, 0)
        norms = np.sqrt(squares / max(np.square(squares).sum() / max(squares.sum(), 1e-9), 1e-9))
        return cls(items, products, norms, n_items, regularisation, strength, size)

    @cached_property
    def _positions(self) -> np.ndarray:
        return positions_of(self.items, self.n_items)

    @cached_property
    def _columns(self) -> np.ndarray:
        return np.arange(len(self.items), dtype=np.int32)

    def _query(self, histories: Histories) -> Sparse:
        return query(histories) if self.regularisation is None else histories.liked()

    def score(self, histories: Histories) -> Scores:
        return self.score_weights(self._query(histories))

    def score_weights(self, weights: Sparse) -> Scores:
        """Score rows of item weights, densely where the model covers most of the catalogue."""
        size = len(self.items)
        rows = self._expanded(select_columns(weights, self._positions, size))
        if 2 * size > self.n_items:
            return Scores.dense(self._products(rows, self.items, self.n_items))
        filled = np.flatnonzero(rows.sizes)
        values = self._products(rows.take(filled), self._columns, size)
        return Scores(offsets_of((rows.sizes > 0) * size), values.ravel(), np.tile(self.items, len(filled)))

    def _products(self, rows: Sparse, places: np.ndarray, width: int) -> np.ndarray:
        """Return rows × B, with B's columns put at `places`."""
        products = np.full((len(rows), width), UNSCORED)
        _add_rows(*rows.arrays, self.weights, aligned_zeros(_TILE), places, products)
        return products

    def _short(self, rows: Sparse) -> np.ndarray:
        sizes = rows.sizes
        return ((sizes < _SHORT * self.usual_size) & (sizes > 0)).nonzero()[0]

    def _expansion(self, rows: Sparse) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each short row, return the columns to add, their scores and the factor they count by."""
        scores = self._products(rows, self._columns, rows.width)
        np.maximum(scores, 0, out=scores)
        scores *= self.prominence
        count = min(_EXPANSION_ITEMS, rows.width)
        best = np.sort(scores.argpartition(-count)[:, -count:].astype(np.int32))
        factors = (_EXPANSION_WEIGHT * (_SHORT * self.usual_size / rows.sizes - 1)).astype(np.float32)
        return best, scores[np.arange(len(rows))[:, None], best], factors[:, None]

    def _expanded(self, rows: Sparse) -> Sparse:
        """Append each short row's expansion, so that a column may come twice and out of order."""
        short = self._short(rows)
        if not len(short):
            return rows
        best, scores, factors = self._expansion(rows.take(short))
        ends = np.repeat(rows.offsets[short + 1], best.shape[1])
        order = np.concatenate([np.arange(1, len(rows.columns) + 1), ends]).argsort(kind="stable")
        columns = np.concatenate([rows.columns, best.ravel()])[order]
        values = np.concatenate([rows.values, (factors * scores).ravel()])[order]
        return Sparse(rows.offsets + ends.searchsorted(rows.offsets, "right"), columns, values, rows.width)

    def block_size(self, n_items: int) -> int:
        return super().block_size(len(self.items) // 2 + 1)  # the more rows, the more often a tile is reused

    def influence(self, histories: Histories, items: np.ndarray) -> np.ndarray:
        """Return each entry's weight to each item: directly, and through the expansion of a short history."""
        weights, found = self._query(histories), no_influence(histories, items)
        rows = select_columns(weights, self._positions, len(self.items))
        targets = np.where(items >= 0, self._positions[items], -1)
        cells = targets.repeat(rows.sizes, axis=0) + rows.columns[:, None] * np.int64(rows.width)
        links = self.weights.take(cells)
        if len(short := self._short(rows)):
            added, scores, counts = self._expansion(rows.take(short))
            factors = (scores > 0) * counts * self.prominence[added]
            for row, columns, factor in zip(short, added, factors, strict=True):
                entries = slice(*rows.offsets[row : row + 2])
                onward = factor[:, None] * self.weights[columns[:, None], targets[row]]
                links[entries] += self.weights[rows.columns[entries, None], columns] @ onward
        links *= rows.values[:, None] * (targets >= 0).repeat(rows.sizes, axis=0)
        counted = weights.holds(row_numbers(histories.offsets), histories.items)
        found[counted & (self._positions[histories.items] >= 0)] = links
        return found

    def alternatives(self) -> list[dict[str, Any]]:
        if self.regularisation is None:
            return [{"strength": self.strength * factor} for factor in (0.4, 2.5)]
        return [{"regularisation": self.regularisation * factor} for factor in (0.4, 2.5)]


def usual_size(products: np.ndarray) -> float:
    """The mean size of the history that a positive is part of, from XᵀX."""
    return float(products.sum(axis=1).sum(dtype=np.float64) / max(products.trace(dtype=np.float64), 1e-30))


def require_table(size: int, name: str) -> None:
    """Refuse a table of all pairs of `size` items that cannot be held."""
    alternative = "use the predictor 'ease-neighbours', or name none"
    require_memory(4 * size**2, f"{name} on {size:,} items", alternative)
    if size > _SLOW_ITEMS:
        notes.warning("%s on %s items takes minutes or more; for seconds, %s", name, f"{size:,}", alternative)


@kernel
def _add_rows(
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    table: np.ndarray,
    sums: np.ndarray,
    out_places: np.ndarray,
    out: np.ndarray,
) -> None:
    """For each row that has entries, the weighted sum of their rows of `table`."""
    for start in range(0, len(table), len(sums)):
        places = out_places[start : start + len(sums)]
        for row in range(len(offsets) - 1):
            if offsets[row + 1] == offsets[row]:
                continue
            weighted_rows(columns, values, offsets[row], offsets[row + 1], table, start, sums[: len(places)])
            scores = out[row]
            for place in range(len(places)):
                # A sum is exactly 0 where no chain of users joins the item to the history.
                scores[np.uint32(places[place])] = sums[place] if sums[place] != 0 else UNSCORED
