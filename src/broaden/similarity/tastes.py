"""A user's taste: the direction, among the item vectors from behaviour, of what they liked."""

from dataclasses import dataclass

import numpy as np

from broaden._numeric.compute import bare
from broaden._numeric.top_k import Top
from broaden.data.dataset import Dataset
from broaden.data.histories import Histories
from broaden.similarity.behaviour import rare_level
from broaden.similarity.space import Space, dot_products

_RARITY = np.float32(0.8)  # a liking says more about a user the fewer share it
_USUAL = np.float32(0.9)  # how much of what all tastes share is taken off each one
_RARE_SHARE = 0.03  # the rarest items, with this share of all interactions, count as about equally rare


@dataclass(frozen=True, eq=False)
class Tastes:
    """Arrays have one entry an item, and a last one for the blank."""

    vectors: np.ndarray
    doubt: np.ndarray
    weights: np.ndarray  # float32: of a liking of the item
    usual: np.ndarray  # the unit vector of all users together
    fame: np.ndarray  # float32: the item's log popularity, less the mean of that over all interactions

    @classmethod
    def of(cls, space: Space, data: Dataset) -> "Tastes | None":
        """Return None for a space that has no vectors from behaviour."""
        if space.doubt is None:
            return None
        counts = np.append(data.total("seen"), 0).astype(np.float32)
        weights = np.maximum(counts, 1) ** -_RARITY
        usual = np.einsum("i,ij->j", counts * weights, space.dense)
        logs = np.log(counts + np.float32(max(rare_level(counts, _RARE_SHARE), 1)))
        fame = logs - np.float32(np.average(logs, weights=counts + 1e-9))
        return cls(space.dense, space.doubt, weights, usual / (np.linalg.norm(usual) or 1), fame)

    def likeness(self, best: Top, histories: Histories) -> np.ndarray:
        """Return each candidate's product with its user's taste, whose length is 1 at most."""
        tastes = np.zeros((len(histories), self.vectors.shape[1]), np.float32)
        _sum_likings(*histories.preferences().arrays, self.vectors, self.weights, self.usual, tastes)
        found = np.empty(best.items.shape, np.float32)
        _compare(tastes, self.vectors, np.minimum(best.items, len(self.vectors) - 1), best.sizes, found)
        return found


@bare
def _compare(
    tastes: np.ndarray, vectors: np.ndarray, items: np.ndarray, sizes: np.ndarray, found: np.ndarray
) -> None:
    for row in range(len(sizes)):
        dot_products(tastes[row], vectors, items[row, : sizes[row]], found[row])


@bare
def _sum_likings(
    offsets: np.ndarray,
    items: np.ndarray,
    preferences: np.ndarray,
    vectors: np.ndarray,
    weights: np.ndarray,
    usual: np.ndarray,
    tastes: np.ndarray,
) -> None:
    for row in range(len(tastes)):
        for entry in range(offsets[row], offsets[row + 1]):
            if preferences[entry] > 0 and items[entry] < len(vectors):
                item = np.uint32(items[entry])
                weight = min(preferences[entry], np.float32(1)) * weights[item]
                for axis in range(len(usual)):
                    tastes[row, axis] += weight * vectors[item, axis]
        square = shared = 0.0
        for axis in range(len(usual)):
            square += np.float64(tastes[row, axis]) ** 2
            shared += np.float64(tastes[row, axis]) * usual[axis]
        for axis in range(len(usual) if square else 0):
            tastes[row, axis] = (tastes[row, axis] - _USUAL * shared * usual[axis]) / np.sqrt(square)
