"""A user's taste: the sum of the vectors of the items that they liked, at unit length."""

import numpy as np

from broaden._numeric.compute import kernel
from broaden.data.histories import Histories
from broaden.similarity.space import dot_products


def write_likeness(
    vectors: np.ndarray,
    weights: np.ndarray,
    histories: Histories,
    items: np.ndarray,
    sizes: np.ndarray,
    found: np.ndarray,
) -> None:
    """Write the product of each row's items with its user's taste. The last vector stands for any unknown."""
    _likeness(
        *histories.preferences().arrays, vectors, weights, np.minimum(items, len(vectors) - 1), sizes, found
    )


@kernel
def _likeness(
    offsets: np.ndarray,
    history: np.ndarray,
    preferences: np.ndarray,
    vectors: np.ndarray,
    weights: np.ndarray,
    items: np.ndarray,
    sizes: np.ndarray,
    found: np.ndarray,
) -> None:
    for row in range(len(sizes)):
        taste, square = np.zeros(vectors.shape[1], np.float32), np.float32(1e-30)
        for entry in range(offsets[row], offsets[row + 1]):
            if preferences[entry] > 0 and history[entry] < len(vectors):
                item = np.uint32(history[entry])
                weight = min(preferences[entry], np.float32(1)) * weights[item]
                for axis in range(len(taste)):
                    taste[axis] += weight * vectors[item, axis]
        for axis in range(len(taste)):
            square += taste[axis] * taste[axis]
        for axis in range(len(taste)):
            taste[axis] /= np.sqrt(square)
        dot_products(taste, vectors, items[row, : sizes[row]], found[row])
