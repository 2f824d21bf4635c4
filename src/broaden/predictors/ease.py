"""`ease`: each item regressed on all the others, in closed form (Steck 2019)."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from broaden.compute import kernel
from broaden.data.dataset import Dataset
from broaden.data.histories import Histories
from broaden.memory import require_memory
from broaden.predictors.base import Predictor
from broaden.predictors.inverse import invert_negated
from broaden.products import gram
from broaden.scores import UNSCORED, Scores
from broaden.stored import require_array, stored

_TILE = 512


@stored("ease")
@dataclass(frozen=True, eq=False)
class Ease(Predictor):
    """With P = (XᵀX + λI)⁻¹, B = I − P / diag(P) by column; a history x scores xB."""

    name: ClassVar[str] = "ease"

    weights: np.ndarray  # float32 B
    known: np.ndarray  # bool: items that someone likes
    regularisation: float

    @classmethod
    def fit(cls, data: Dataset, seed: int, regularisation: float | None = None) -> Self:
        n_items = data.histories.n_items
        require_memory(4 * n_items**2, f"ease on {n_items:,} items", "use the predictor 'neighbours'")
        return cls.from_gram(gram(data.histories.liked()), regularisation)

    @classmethod
    def from_gram(cls, products: np.ndarray, regularisation: float | None = None) -> Self:
        """From float32 XᵀX, which is overwritten."""
        known = products.diagonal() > 0
        regularisation = regularisation or 400.0
        np.fill_diagonal(products, products.diagonal() + regularisation)
        invert_negated(products)
        products *= -1 / products.diagonal()
        np.fill_diagonal(products, 0)
        return cls(products, known, regularisation)

    def score(self, histories: Histories) -> Scores:
        liked = histories.liked()
        liked = liked.where(self.known[liked.columns])
        scores = np.zeros((len(liked), liked.width), np.float32)
        _add_rows(*liked.arrays, self.weights, scores)
        scores[:, ~self.known] = UNSCORED
        scores[liked.sizes == 0] = UNSCORED
        return Scores.dense(scores)

    def influence(self, history: Histories, items: np.ndarray) -> np.ndarray:
        return self.weights[np.ix_(history.items, items)] * history.weights.clip(0)[:, None]

    def alternatives(self) -> list[dict[str, Any]]:
        return [{"regularisation": self.regularisation * factor} for factor in (0.4, 2.5)]

    def check(self, n_users: int, n_items: int) -> None:
        require_array(self.weights, np.float32, (n_items, n_items), "item weights")
        require_array(self.known, np.bool_, (n_items,), "item weights")


@kernel
def _add_rows(
    offsets: np.ndarray, columns: np.ndarray, values: np.ndarray, table: np.ndarray, out: np.ndarray
) -> None:
    for start in range(0, table.shape[1], _TILE):
        stop = min(start + _TILE, table.shape[1])
        for row in range(len(offsets) - 1):
            sums = out[row, start:stop]
            for entry in range(offsets[row], offsets[row + 1]):
                value, added = values[entry], table[columns[entry], start:stop]
                for place in range(len(sums)):
                    sums[place] += value * added[place]
