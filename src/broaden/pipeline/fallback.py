"""Tops short rows of candidates up from the fallback ranking."""

import numpy as np

from broaden._numeric.compute import kernel
from broaden._numeric.scores import UNSCORED, Scores
from broaden._numeric.top_k import Top, top
from broaden.pipeline.filters import Filters, set_flags


def widened(best: Top, width: int) -> Top:
    """Return a copy with room for `width` items in each row."""
    shape, before = (len(best.sizes), max(width, best.items.shape[1])), best.items.shape[1]
    wide = Top(np.full(shape, -1, np.int32), np.full(shape, -np.inf, best.scores.dtype), best.sizes.copy())
    wide.items[:, :before], wide.scores[:, :before] = best.items, best.scores
    return wide


def topped_up(best: Top, sizes: np.ndarray, fallback: Top, filters: Filters, allowed: np.ndarray) -> Top:
    """Fill each row up to its entry in `sizes` from the fallback, with scores below the row's own."""
    full, short, n_items = widened(best, int(sizes.max())), sizes > best.sizes, fallback.items.shape[1]
    parts = [(short, fallback)]
    if filters.allowed is not None and filters.restricted is not None:
        own = filters.allowed.take(np.flatnonzero(short & filters.restricted))
        shares = np.full(n_items + 1, UNSCORED)
        shares[fallback.items[0]] = fallback.scores[0]
        parts = [(short & ~filters.restricted, fallback)]
        parts += [
            (short & filters.restricted, top(Scores(own.offsets, shares[own.items], own.items), n_items))
        ]
    for rows, (items, scores, _) in parts:
        if len(allowed) and len(items) == 1 and rows.sum() > 1:  # spares each row passing over the rest
            items, scores = (one[:, allowed[items[0]]].copy() for one in (items, scores))
        flags = np.zeros(max(n_items, len(allowed)) + 1, bool)
        _top_up(
            np.flatnonzero(rows),
            sizes.astype(np.int64),
            items,
            scores,
            *filters.excluded,
            allowed,
            flags,
            *full,
        )
    return full


@kernel
def _top_up(
    rows: np.ndarray,
    wanted: np.ndarray,
    popular: np.ndarray,
    shares: np.ndarray,
    offsets: np.ndarray,
    excluded: np.ndarray,
    allowed: np.ndarray,
    flags: np.ndarray,
    items: np.ndarray,
    scores: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """`popular` and `shares` have one row for all, or one for each of `rows`."""
    for k, row in enumerate(rows):
        own, size, source = excluded[offsets[row] : offsets[row + 1]], sizes[row], min(k, len(popular) - 1)
        lowest = scores[row, size - 1] if size else 1.0
        set_flags(flags, own, 1)
        set_flags(flags, items[row, :size], 1)
        for place, item in enumerate(popular[source]):
            if size == wanted[row] or item < 0:
                break
            if not flags[item] and (len(allowed) == 0 or allowed[item]):
                items[row, size], scores[row, size] = item, lowest - abs(lowest) * (1 - shares[source, place])
                flags[item] = True
                size += 1
        set_flags(flags, own, 0)
        set_flags(flags, items[row, :size], 0)
        sizes[row] = size
