"""Item vectors from who liked what, with popularity taken out.

The cosine of two items' raw columns mostly says how popular they are: a rare item is far from everything.
The leading eigenvectors of the scaled co-occurrence describe kinds of item instead, once the one direction
that all popular items share is removed.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from broaden._numeric.blas import serial_blas
from broaden._numeric.compute import spans
from broaden._numeric.sparse import Sparse
from broaden.data.dataset import Dataset
from broaden.data.histories import Histories

_RANKS = 32, 64, 128  # for a tiny catalogue, for a huge catalogue, and at most
_CELLS = 2**22  # items × rank, above which the rank falls
_POWER_STEPS = 2
_ROWS_A_BLOCK = 2**12
_ITEM_EXPONENT = 0.25
_NOISE = 0.7  # the share of the last eigenvalue that is taken off each, so that the cut is not abrupt
_POPULARITY_REMOVED = 0.9  # the rest keeps items alike in a log that is too small to show anything else


def embed(data: Dataset, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each item's vector, of any length, and how many users liked it."""
    products = data.products(partial(_likings, len(data.items)))
    counts = products.counts
    liked = np.flatnonzero(counts)
    if not len(liked):
        return np.zeros((len(counts), 0), np.float32), counts
    products = products.only(liked)
    scales = (counts[liked, None] ** -_ITEM_EXPONENT).astype(np.float32)

    def times(matrix: np.ndarray) -> np.ndarray:
        product = products.times(scales * matrix)
        return np.multiply(product, scales, out=product)

    with serial_blas:
        found = _factors(times, _start(data, liked, seed))
        popular = (counts[liked].astype(np.float32) / scales[:, 0]) @ found
        popular /= np.linalg.norm(popular) or 1
        for start, stop in spans(len(found), _ROWS_A_BLOCK):
            found[start:stop] -= np.outer(_POPULARITY_REMOVED * (found[start:stop] @ popular), popular)
    vectors = np.zeros((len(counts), found.shape[1]), np.float32)
    vectors[liked] = found
    return vectors, counts


def rare_level(counts: np.ndarray, share: float) -> float:
    """Return the count up to which items have only `share` of the total between them."""
    rising = np.sort(counts).astype(np.float64)
    return float(rising[np.searchsorted(rising.cumsum(), share * rising.sum())])


def _likings(n_items: int, histories: Histories) -> Sparse:
    """Return the liked items, scaled so that a user with many has no more say than one with few."""
    liked = histories.liked()
    values = np.repeat(np.maximum(liked.sizes, 1) ** np.float32(-0.5), liked.sizes).astype(np.float32)
    return Sparse(liked.offsets, liked.columns, values, n_items)


def _start(data: Dataset, liked: np.ndarray, seed: int) -> np.ndarray:
    """Return random vectors. Draws go to the items by id, whatever the order of the log's rows."""
    draws = np.random.default_rng(seed).random((len(liked), _rank(len(liked))), np.float32)
    draws -= 0.5
    return draws[data.items.order().argsort()[liked].argsort().argsort()]


def _rank(items: int) -> int:
    tiny, huge, most = _RANKS
    wanted = min(max(items // 4, tiny), max(_CELLS // items, huge), most)
    return min(wanted // 16 * 16, items)


def _factors(times: Callable[[np.ndarray], np.ndarray], basis: np.ndarray) -> np.ndarray:
    """Return F with FFᵀ near the leading part of the matrix that `times` applies, by subspace iteration."""
    for _ in range(_POWER_STEPS):
        basis = times(basis)
        squares, axes = _spectrum(basis, basis, 1e-10)
        basis = basis @ (axes / np.sqrt(squares)).astype(np.float32)
    image = times(basis)
    values, axes = _spectrum(basis, image, 1e-5)
    return image @ (axes * np.sqrt(values - _NOISE * values[0]) / values).astype(np.float32)


def _spectrum(left: np.ndarray, right: np.ndarray, least: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues of leftᵀ·right that pass `least` of the largest, rising, and their vectors."""
    product = np.zeros((left.shape[1],) * 2)
    for start, stop in spans(len(left), _ROWS_A_BLOCK):
        product += left[start:stop].T.astype(np.float64) @ right[start:stop].astype(np.float64)
    values, axes = np.linalg.eigh(product)
    kept = values > least * values[-1]
    return values[kept], axes[:, kept]
