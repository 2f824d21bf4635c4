"""Parts for `Predictor.influence`, which gives a row for each history entry and a column for each slot."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from broaden._numeric.sparse import Sparse, row_numbers
from broaden.data.histories import Histories
from broaden.predictors.base import Predictor


def each_history(of_one: Callable[[Any, Histories, np.ndarray], np.ndarray | None]) -> Any:
    """Make `influence` from a method that takes one history and its items, none of them -1."""

    @wraps(of_one)
    def of_all(self: Any, histories: Histories, items: np.ndarray) -> np.ndarray | None:
        found = no_influence(histories, items)
        for row in np.flatnonzero((histories.sizes > 0) & (items >= 0).any(axis=1)).tolist():
            slots = np.flatnonzero(items[row] >= 0)
            if (own := of_one(self, histories.span(row, row + 1), items[row, slots])) is None:
                return None
            found[histories.offsets[row] : histories.offsets[row + 1], slots] = own
        return found

    return of_all


def influence_among(
    predictor: Predictor, known: int, histories: Histories, items: np.ndarray
) -> np.ndarray | None:
    """Return the influence of a predictor that knows only the first `known` items."""
    fitted = histories.among(known)
    own = predictor.influence(fitted, np.where(items < known, items, np.int32(-1)))
    if own is None or len(fitted.items) == len(histories.items):
        return own
    found = no_influence(histories, items)
    found[histories.items < known] = own
    return found


def no_influence(histories: Histories, items: np.ndarray) -> np.ndarray:
    return np.zeros((len(histories.items), items.shape[1]), np.float32)


def link_influence(histories: Histories, weights: np.ndarray, links: Sparse, items: np.ndarray) -> np.ndarray:
    """Return each entry's weight times its link to each of its row's items."""
    found = no_influence(histories, items)
    used = np.flatnonzero((weights != 0) & (histories.items < len(links)))
    targets = np.where(items < links.width, items, -1)[row_numbers(histories.offsets)[used]]
    entries = links.find(histories.items[used, None], targets)
    rows, slots = np.nonzero(entries >= 0)
    found[used[rows], slots] = weights[used[rows]] * links.values[entries[rows, slots]]
    return found
