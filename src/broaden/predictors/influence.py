"""Parts for `Predictor.influence`, which gives a row for each history entry and a column for each slot."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from broaden._numeric.compute import kernel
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


def entry_weights(histories: Histories, weights: Sparse) -> np.ndarray:
    """Return the value beside each entry of the histories in `weights`, which may lack some, or else 0."""
    found = np.zeros(len(histories.items), np.float32)
    found[weights.holds(row_numbers(histories.offsets), histories.items)] = weights.values
    return found


def link_influence(histories: Histories, weights: np.ndarray, links: Sparse, items: np.ndarray) -> np.ndarray:
    """Return each entry's weight times its link to each of its row's items."""
    sources = histories.offsets, histories.items, np.array(weights, np.float32)
    found, slots = no_influence(histories, items), np.zeros(max(histories.n_items, links.width), np.int32)
    _follow(*sources, *links.arrays, np.array(items, np.int32), slots, found)
    return found


@kernel
def _follow(
    offsets: np.ndarray,
    sources: np.ndarray,
    weights: np.ndarray,
    link_offsets: np.ndarray,
    targets: np.ndarray,
    values: np.ndarray,
    items: np.ndarray,
    slots: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add each entry's weight times its link to each of its row's items.

    `slots` holds an item's last column in the current row, plus 1.
    """
    for row in range(len(items)):
        own = items[row]
        for slot in range(len(own)):
            if own[slot] >= 0:
                slots[own[slot]] = slot + 1
        for entry in range(offsets[row], offsets[row + 1]):
            source = sources[entry]
            if weights[entry] == 0 or source >= len(link_offsets) - 1:
                continue
            for link in range(np.uint64(link_offsets[source]), np.uint64(link_offsets[source + 1])):
                column = slots[np.uint32(targets[link])] - 1
                if column >= 0:
                    out[entry, column] += weights[entry] * values[link]
        for slot in range(len(own)):
            if own[slot] >= 0 and slots[own[slot]] == slot + 1:
                slots[own[slot]] = 0
            elif own[slot] >= 0:  # the item comes again later in the row
                last = slots[own[slot]] - 1
                for entry in range(offsets[row], offsets[row + 1]):
                    out[entry, slot] = out[entry, last]
