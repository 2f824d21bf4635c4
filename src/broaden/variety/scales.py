"""Measures the scales of scores and similarities, which give a dial the same meaning on any ranker."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from broaden._numeric.compute import kernel
from broaden._numeric.pool import HEAD, Pool, steepened
from broaden._numeric.top_k import Top
from broaden.similarity.space import Space, similarities

# A unit that all users share is held within these multiples of each one's own, or a small boost would
# overturn the list of someone whose scores lie far closer together than the usual.
_NARROWEST, _WIDEST = 1 / 6, 1.5
_SIMILARITY_SPREADS = 0.01, 0.25
_PROBES = 32
_OUTLYING = 4  # how far past the deciles a score may lie, in distances between them


def similarity_spread(space: Space, blocks: Iterable[Top | Pool]) -> float:
    """Return the standard deviation of the similarities among each row's best candidates."""
    moments, reader = np.zeros(3), space.reader()
    for block in blocks:
        _add_moments(reader, block.items, block.sizes, moments)
    _, mean, square = (moments / max(moments[0], 1)).tolist()
    return min(max(max(square - mean * mean, 0) ** 0.5, _SIMILARITY_SPREADS[0]), _SIMILARITY_SPREADS[1])


def score_spreads(best: Top) -> np.ndarray:
    spreads = np.empty(len(best.sizes))
    _score_spreads(best.scores, best.sizes, spreads)
    return spreads


def relevance_of(best: Top, unit: float | None = None, starts: Any = 0) -> np.ndarray:
    """Return each row's scores in standard deviations of its best ones, and `steepened` for the dials.

    With a `unit`, the scores are only rescaled: by that, or with 0 by each row's own.
    """
    relevance = np.empty(best.scores.shape, np.float32)
    _standardise(best.scores, best.sizes, unit or 0.0, relevance)
    return steepened(relevance, starts) if unit is None else relevance


@kernel
def _spread(scores: np.ndarray) -> float:
    """Return the standard deviation of falling scores, with outliers drawn in first."""
    if len(scores) < 2:
        return 0.0
    # Halves, and shares of the span, since the scores may be too large or too small to square.
    high, low, tenth = np.float64(scores[0]) / 2, np.float64(scores[-1]) / 2, _tenth(len(scores))
    upper, lower = np.float64(scores[tenth]) / 2, np.float64(scores[-1 - tenth]) / 2
    if upper > lower:
        high, low = (
            min(high, upper + _OUTLYING * (upper - lower)),
            max(low, lower - _OUTLYING * (upper - lower)),
        )
    if high - low < 1e-305:
        return 0.0
    total, squares, scaling = 0.0, 0.0, 1 / (high - low)
    for k in range(len(scores)):
        share = min(max((high - np.float64(scores[k]) / 2) * scaling, 0.0), 1.0)
        total += share
        squares += share * share
    return (high - low) * np.sqrt(4 * max(squares / len(scores) - (total / len(scores)) ** 2, 0.0))


@kernel
def _tenth(count: int) -> int:
    return (count + 2) // 10


@kernel
def _score_spreads(scores: np.ndarray, sizes: np.ndarray, spreads: np.ndarray) -> None:
    for row in range(len(sizes)):
        spreads[row] = _spread(scores[row, : min(sizes[row], HEAD)])


@kernel
def _standardise(scores: np.ndarray, sizes: np.ndarray, unit: float, out: np.ndarray) -> None:
    """Write (score − one of the row's best) / spread. The very best may be too far out to measure from."""
    for row in range(len(sizes)):
        own = scores[row, : sizes[row]]
        spread = _spread(own[:HEAD]) or unit or _spread(own)  # the best may all tie
        if unit:
            spread = min(max(unit, _NARROWEST * spread), _WIDEST * spread)
        scaling = 1 / spread if spread else 0.0
        origin = np.float64(own[_tenth(min(len(own), HEAD))]) if len(own) else 0.0
        for k in range(len(own)):
            out[row, k] = min(max((np.float64(own[k]) - origin) * scaling, -1e6), 1e6)
        for k in range(len(own), out.shape[1]):
            out[row, k] = -np.inf


@kernel
def _add_moments(reader: Any, items: np.ndarray, sizes: np.ndarray, moments: np.ndarray) -> None:
    """Compare three of each row's best candidates with a spread of the others."""
    others, found = np.empty(_PROBES, np.int32), np.empty(_PROBES, np.float32)
    for row in range(len(sizes)):
        head = min(sizes[row], HEAD)
        count = min(head, _PROBES)
        for k in range(count):
            others[k] = items[row, k * head // count]
        for anchor in range(min(count, 3)):
            similarities(reader, others[anchor], others[:count], found)
            for k in range(count):
                if k != anchor:
                    moments[0] += 1
                    moments[1] += found[k]
                    moments[2] += found[k] * found[k]
