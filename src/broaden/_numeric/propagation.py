"""Propagate weights along sparse links between items, and add them to scores."""

import numpy as np

from broaden._numeric.compute import kernel
from broaden._numeric.scores import UNSCORED, Scores
from broaden._numeric.sparse import Sparse


def propagate(
    amounts: Sparse, links: Sparse, onto: Scores | None = None, floors: np.ndarray | None = None
) -> Scores:
    """Add the product `amounts` × `links` to the scores `onto`, which may be overwritten.

    An item that had no score starts from its row's floor, or from 0. Sparse scores stay sparse.
    """
    if onto is None:
        offsets, items, values = Sparse.empty(len(amounts)).arrays
        onto = Scores(offsets, values, items)
    floors = np.zeros(len(amounts), np.float32) if floors is None else floors
    if onto.is_dense:
        _propagate_dense(*amounts.arrays, *links.arrays, floors, onto.matrix(links.width))
        return onto
    reached = amounts.row_sums(links.offsets[1:][amounts.columns] - links.offsets[amounts.columns])
    room = int(np.minimum(reached + np.diff(onto.offsets), links.width).sum())
    offsets, items, values = np.zeros_like(onto.offsets), np.empty(room, np.int32), np.empty(room, np.float32)
    given, places = (onto.offsets, onto.items, onto.values), np.zeros(links.width, np.int32)
    _propagate_sparse(*amounts.arrays, *links.arrays, floors, *given, places, offsets, items, values)
    return Scores(offsets, values[: offsets[-1]], items[: offsets[-1]])


@kernel
def _propagate_dense(
    offsets: np.ndarray,
    sources: np.ndarray,
    amounts: np.ndarray,
    link_offsets: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    floors: np.ndarray,
    scores: np.ndarray,
) -> None:
    for row in range(len(offsets) - 1):
        sums, floor = scores[row], floors[row]
        for entry in range(offsets[row], offsets[row + 1]):
            source, amount = sources[entry], amounts[entry]
            for link in range(np.uint64(link_offsets[source]), np.uint64(link_offsets[source + 1])):
                item = np.uint32(targets[link])
                sums[item] = (floor if sums[item] == UNSCORED else sums[item]) + amount * weights[link]


@kernel
def _propagate_sparse(
    offsets: np.ndarray,
    sources: np.ndarray,
    amounts: np.ndarray,
    link_offsets: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    floors: np.ndarray,
    given_offsets: np.ndarray,
    given_items: np.ndarray,
    given_values: np.ndarray,
    places: np.ndarray,
    out_offsets: np.ndarray,
    items: np.ndarray,
    sums: np.ndarray,
) -> None:
    # `places` holds an item's last position in `items`, plus 1; those of earlier rows need no clearing.
    for row in range(len(offsets) - 1):
        first = end = out_offsets[row]
        for entry in range(np.uint64(given_offsets[row]), np.uint64(given_offsets[row + 1])):
            if given_values[entry] != UNSCORED:
                items[np.uint64(end)], sums[np.uint64(end)] = given_items[entry], given_values[entry]
                end += 1
                places[np.uint32(given_items[entry])] = end
        for entry in range(offsets[row], offsets[row + 1]):
            source, amount = sources[entry], amounts[entry]
            for link in range(np.uint64(link_offsets[source]), np.uint64(link_offsets[source + 1])):
                item = np.uint32(targets[link])
                if places[item] <= first:
                    items[end], sums[end] = item, floors[row]
                    end += 1
                    places[item] = end
                sums[np.uint32(places[item] - 1)] += amount * weights[link]
        out_offsets[row + 1] = end
