"""`svd-knn`: SVD blended with item kNN on SVD's own item factors (Paterek 2007)."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from broaden._numeric.blas import serial_blas
from broaden._numeric.compute import run_spans
from broaden._numeric.memory import require_memory
from broaden._numeric.products import mirror
from broaden.data.dataset import Dataset
from broaden.errors import InputError
from broaden.predictors.factors.svd import Svd
from broaden.predictors.hybrid.blend import RatingBlend
from broaden.predictors.knn.item_knn import ItemKnn, require_table
from broaden.predictors.knn.neighbourhood import Neighbourhood
from broaden.predictors.parameters import number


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
        share, options = number("knn_share", knn_share, True), Neighbourhood.of(k)
        if share >= 1:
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
        return cls([svd, ItemKnn.from_sums(products, totals, svd.scale, options)], [1 - share, share])

    def alternatives(self) -> list[dict[str, Any]]:
        return [{"knn_share": self.weights[1] / 2}, {"knn_share": (1 + self.weights[1]) / 2}]
