"""`blend`, a weighted mean of any predictors, and `svd-knn`, one of SVD and item kNN (Paterek 2007)."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar, Self, cast

import numpy as np

from broaden._numeric.blas import serial_blas
from broaden._numeric.compute import run_spans
from broaden._numeric.machine import require_memory
from broaden._numeric.products import mirror
from broaden._numeric.scores import UNSCORED, Scores
from broaden.data.dataset import Dataset
from broaden.data.histories import Histories
from broaden.errors import InputError
from broaden.predictors.base import Predictor, RatingPredictor
from broaden.predictors.factors.svd import Svd
from broaden.predictors.influence import each_history
from broaden.predictors.knn.item_knn import ItemKnn, require_table
from broaden.predictors.knn.neighbourhood import Neighbourhood

Part = str | Mapping[str, Any]  # a name, or {"predictor": name, parameter: value, ...}


@dataclass(frozen=True, eq=False)
class Blend(Predictor):
    """A weighted mean of the parts' scores, each standardised by history to the first part's scale.

    An item that a part leaves unscored takes that part's lowest score.
    """

    name: ClassVar[str] = "blend"

    parts: list[Predictor]
    weights: list[float]  # they sum to 1

    @classmethod
    def fit(
        cls,
        data: Dataset,
        seed: int,
        parts: str | Sequence[Part] = ("default", "als"),
        weights: str | Sequence[float] | None = None,
    ) -> Self:
        from broaden.predictors import fit_part  # the registry imports this file

        asked = _listed("parts", parts)
        shares = [1.0] * len(asked) if weights is None else [_weight(w) for w in _listed("weights", weights)]
        if len(asked) < 2 or len(shares) != len(asked):
            raise InputError(
                f"a blend needs two or more parts and a weight for each, not {len(asked)} and {len(shares)}"
            )
        fitted = [fit_part(data, part, seed) for part in asked]
        kind = RatingBlend if all(isinstance(part, RatingPredictor) for part in fitted) else Blend
        return cast(Self, kind(fitted, [share / sum(shares) for share in shares]))

    def _terms(self, histories: Histories) -> tuple[list[np.ndarray], list[np.ndarray], np.ndarray]:
        """Each part's scores, each part's factor by row, and what is added to each row."""
        tables = [part.score(histories).matrix(histories.n_items) for part in self.parts]
        unscored = np.logical_and.reduce([table == UNSCORED for table in tables])
        means, deviations, active = np.array([_fill_and_describe(table) for table in tables]).swapaxes(0, 1)
        tables[0][unscored] = UNSCORED
        shares = np.array(self.weights)[:, None] * active
        shares /= shares.sum(axis=0).clip(1e-30)
        factors, shift = self._rescale(shares, means, deviations)
        return tables, list(factors.astype(np.float32)), shift.astype(np.float32)

    def _rescale(
        self, shares: np.ndarray, means: np.ndarray, deviations: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        leader = np.argmax(deviations > 0, axis=0), np.arange(shares.shape[1])
        factors = shares * deviations[leader] / np.where(deviations > 0, deviations, np.inf)
        return factors, means[leader] - (factors * means).sum(axis=0)

    def score(self, histories: Histories) -> Scores:
        tables, factors, shift = self._terms(histories)
        total = tables[0]
        np.multiply(total, factors[0][:, None], out=total, where=total != UNSCORED)
        total += shift[:, None]
        for table, factor in zip(tables[1:], factors[1:], strict=True):
            table *= factor[:, None]
            total += table
        return Scores.dense(total)

    def block_size(self, n_items: int) -> int:
        return min(super().block_size(n_items), *(part.block_size(n_items) for part in self.parts))

    @each_history
    def influence(self, history: Histories, items: np.ndarray) -> np.ndarray | None:
        influences = [part.influence(history, items[None]) for part in self.parts]
        pairs = zip(influences, self._terms(history)[1], strict=True)
        known = [influence * factor for influence, factor in pairs if influence is not None]
        return np.sum(known, axis=0) if known else None

    def alternatives(self) -> list[dict[str, Any]]:
        return [{"weights": [self.weights[0] * factor, *self.weights[1:]]} for factor in (0.4, 2.5)]


@dataclass(frozen=True, eq=False)
class RatingBlend(Blend, RatingPredictor):
    """A plain weighted mean of predicted ratings, which are on one scale already."""

    def _rescale(
        self, shares: np.ndarray, means: np.ndarray, deviations: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        return shares, np.zeros(shares.shape[1])

    def predict(self, histories: Histories, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        predictions = [cast(RatingPredictor, part).predict(histories, rows, items) for part in self.parts]
        return np.average(predictions, axis=0, weights=self.weights).astype(np.float32)


@dataclass(frozen=True, eq=False)
class SvdKnn(RatingBlend):
    """The blend (1 − knn_share) × svd + knn_share × item-knn, with the factors' cosine as similarity."""

    name: ClassVar[str] = "svd-knn"

    @classmethod
    def fit(  # type: ignore[override]
        cls,
        data: Dataset,
        seed: int,
        knn_share: float = 0.3,
        k: int = 20,
        factors: int = 100,
        epochs: int = 20,
        min_support: int | None = None,
    ) -> Self:
        if knn_share in (0, 1):
            raise InputError(f"knn_share must lie between 0 and 1, not {knn_share!r}")
        n_items = data.histories.n_items
        require_memory(6 * n_items**2, f"svd-knn on {n_items:,} items", "use the predictor 'svd'")
        require_table(n_items)
        svd = Svd.fit(data, seed, factors, epochs, min_support=min_support)
        tastes, products = svd.item_factors[:, :-1].copy(), np.empty((n_items, n_items), np.float32)

        def multiply(start: int, stop: int) -> None:
            np.maximum(tastes[start:stop] @ tastes[:stop].T, 0, out=products[start:stop, :stop])

        with serial_blas:
            run_spans(multiply, n_items, 256)
        mirror(products)
        rated = data.histories.rated()
        totals = np.bincount(rated.columns, rated.values, n_items)
        knn = ItemKnn.from_products(products, totals, svd.scale, Neighbourhood.of(k))
        return cls([svd, knn], [1 - knn_share, knn_share])

    def alternatives(self) -> list[dict[str, Any]]:
        return [{"knn_share": self.weights[1] / 2}, {"knn_share": (1 + self.weights[1]) / 2}]


def _fill_and_describe(table: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give unscored items their row's lowest score. Return each row's mean, spread and whether it has any."""
    unscored = table == UNSCORED
    active = ~unscored.all(axis=1)
    np.putmask(table, unscored, np.inf)
    lowest = np.where(active, table.min(axis=1), 0)
    np.copyto(table, lowest[:, None], where=unscored)
    varies = table.max(axis=1) > lowest
    return table.mean(axis=1), table.std(axis=1) * varies, active


def _listed(name: str, value: Any) -> list[Any]:
    """Return a list, given one or text with commas as the command line gives it."""
    if isinstance(value, str):
        return [piece.strip() for piece in value.split(",")]
    if not isinstance(value, Sequence | np.ndarray):
        raise InputError(f"{name} must be a list, not {value!r}")
    return list(value)


def _weight(value: Any) -> float:
    with suppress(TypeError, ValueError):
        if 0 < float(value) < np.inf:
            return float(value)
    raise InputError(f"each of weights must be a number above 0, not {value!r}")
