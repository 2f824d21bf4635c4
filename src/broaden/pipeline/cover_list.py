"""Selects one list from its own scores and vectors, by `cover` or by score alone, without importing Numba."""

import math
from typing import Any

import numpy as np

from broaden._numeric.blas import serial_blas
from broaden._numeric.coverage import Room, bound_for, cover
from broaden._numeric.units import require_finite, units
from broaden.data.settings import Settings


def plain_list(
    settings: Settings,
    scores: np.ndarray,
    vectors: np.ndarray,
    groups: np.ndarray | None = None,
    cap: int = 0,
) -> np.ndarray:
    """Return the positions of the n best scores, with at most `cap` of a group."""
    _check(scores, vectors)
    return _capped(np.argsort(-scores, kind="stable"), groups, cap)[: settings.n]


@serial_blas
def cover_list(
    settings: Settings,
    scores: np.ndarray,
    vectors: np.ndarray,
    groups: np.ndarray | None = None,
    cap: int = 0,
) -> np.ndarray:
    """Return the positions that `cover` picks among the best. Any places that it leaves go by score."""
    n, order = min(settings.n, len(scores)), None
    bound = bound_for(n, settings.bound)
    best: Any = slice(None)
    if len(scores) > bound:
        _check(scores, vectors)
        order = np.argsort(-scores, kind="stable")
        best = _capped(order, groups, max(cap * bound // n, cap))[:bound]  # enough groups to fill the list
    own = vectors[best]
    with np.errstate(all="ignore"):
        own = own.astype(np.float32, copy=False)
        products = own.dot(own.T)
        squares, total = np.sort(products.diagonal()), float(scores.dot(scores))
    if not (squares.item(0) > 1e-15 and squares.item(-1) < 1e15 and math.isfinite(total)):
        require_finite(scores, vectors)
        own = units(vectors[best])
        products = own.dot(own.T)
    room = None if groups is None else Room(np.arange(len(own)), groups[best], np.full(len(own), cap))
    picks = np.array(cover(scores[best], products, n, settings.variety, settings.weight, 0, room))
    picks = picks if order is None else best[picks]
    if len(picks) == n:
        return picks
    order = np.argsort(-scores, kind="stable")
    return _capped(np.concatenate([picks, order[~np.isin(order, picks)]]), groups, cap)[:n]


def _check(scores: np.ndarray, vectors: np.ndarray) -> None:
    """Refuse what is not finite, by way of sums, which are far quicker than a look at each number."""
    with np.errstate(all="ignore"), serial_blas:
        total = float(scores.sum()) + float(np.vdot(vectors, vectors))
    if not math.isfinite(total):
        require_finite(scores, vectors)


def _capped(order: np.ndarray, groups: np.ndarray | None, cap: int) -> np.ndarray:
    """Keep the first `cap` of each group."""
    if groups is None:
        return order
    by_group = np.argsort(groups[order], kind="stable")
    labels = groups[order[by_group]]
    return order[np.sort(by_group[np.arange(len(order)) - np.searchsorted(labels, labels) < cap])]
