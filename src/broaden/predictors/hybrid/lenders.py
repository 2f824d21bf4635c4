"""An item with little data borrows from lenders: the well-liked items that are most like it in content."""

from dataclasses import replace

import numpy as np

from broaden._numeric.blas import serial_blas
from broaden._numeric.compute import spans, stream
from broaden._numeric.products import stacked
from broaden._numeric.progress import track
from broaden._numeric.scores import Scores
from broaden._numeric.sparse import Sparse, offsets_of, row_entries, row_numbers
from broaden.data.histories import Histories
from broaden.predictors.content import Features
from broaden.predictors.knn.neighbourhood import nearest

USUAL_SUPPORT = 3  # likings, under which an item borrows
_RELIABLE_FROM = 5.0  # likings at which a lender counts half
_SHARPNESS = 4
_SHRINKAGE = 0.02  # keeps an item with only faint similarities from borrowing much
_CELLS_A_BLOCK = 2**19


def closest_lenders(
    features: Features, borrowers: np.ndarray, candidates: np.ndarray, likers: np.ndarray, count: int
) -> Sparse:
    """Return borrowers × all items: `count` of the candidates each, closest first. A row sums to under 1."""
    width = len(features.dense)
    if not len(borrowers) or not len(candidates):
        return Sparse.empty(len(borrowers), width)
    described = features.take(candidates)
    reliability = (likers[candidates] / (likers[candidates] + _RELIABLE_FROM)).astype(np.float32)

    def closest(span: tuple[int, int]) -> Sparse:
        items = borrowers[slice(*span)]
        alike = described.products(features.take(items))
        alike *= reliability
        alike[np.nonzero(items[:, None] == candidates)] = 0
        return nearest(Scores.dense(alike), count, len(candidates))

    tasks = spans(len(borrowers), max(_CELLS_A_BLOCK // len(candidates), 1))
    with serial_blas:
        found = stacked(list(track(stream(closest, tasks), "Comparing content", len(tasks))), len(candidates))
    found = Sparse(found.offsets, candidates[found.columns], found.values**_SHARPNESS, width)
    found = found.scaled(1 / (found.row_sums(found.values) + _SHRINKAGE))
    return found.where(found.values > 0)


def with_lenders(histories: Histories, lenders: Sparse, borrowing: np.ndarray) -> Histories:
    """Add the lenders of the entries that `borrowing` marks, as if they were taken with them but not rated.

    They share the entry's weight. An item that the history already has stays as it is.
    """
    size = len(histories.items)
    offsets, links = row_entries(lenders.offsets, np.where(borrowing, histories.items, -1))
    if not len(links):
        return histories
    entries = np.append(np.arange(size), row_numbers(offsets))
    items = np.append(histories.items, lenders.columns[links])
    rows = row_numbers(histories.offsets)[entries]
    _, kept, places = np.unique(rows * np.int64(histories.n_items) + items, True, True)
    lent = np.bincount(places[size:], histories.weights[entries[size:]] * lenders.values[links], len(kept))
    offsets, added = offsets_of(np.bincount(rows[kept], minlength=len(histories))), kept >= size
    users = np.where(np.diff(offsets) == histories.sizes, histories.users, np.int32(-1))
    longer = histories.of_entries(offsets, entries[kept], users)
    longer.weights[added] = lent[added]
    if longer.ratings is not None:
        longer.ratings[added] = np.nan
    return replace(longer, items=items[kept])
