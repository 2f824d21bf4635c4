"""What is known of a history's own items: how often they are taken again, and whether they are due."""

import numpy as np

from broaden._numeric.compute import kernel
from broaden.data.histories import Histories
from broaden.predictors.next.sequences import Sequences
from broaden.predictors.next.signals import AWAY, OLD, Gathered, Signals

REPEAT_SIGNALS = 15


def cycles_of(histories: Histories) -> np.ndarray:
    """Return items × 2: how many times each was taken again, and the seconds that those repeats spanned."""
    cycles = np.zeros((histories.n_items, 2), np.float32)
    if histories.recurrence is not None:
        again = np.flatnonzero(histories.recurrence[:, 0] > 1)
        items, (positives, spans) = histories.items[again], histories.recurrence[again].T
        cycles[:, 0], cycles[:, 1] = (
            np.bincount(items, part, len(cycles)) for part in (positives - 1, spans)
        )
    return cycles


def repeat_signals(histories: Histories, signals: Signals, found: Gathered, cycles: np.ndarray) -> np.ndarray:
    """Return the logarithms of the signals, as 1 × REPEAT_SIGNALS × entries."""
    size, trend = len(histories.items), signals.trend
    if signals.timed:
        times = np.full(size, np.nan) if histories.times is None else histories.times
        since, horizon = (trend.now - times) / trend.clock.horizon, trend.clock.horizon
    else:
        since, horizon = Sequences.of(histories).later(histories).astype(np.float64), np.inf
    recurrence = np.zeros((size, 2), np.float32) if histories.recurrence is None else histories.recurrence
    out = np.empty((1, REPEAT_SIGNALS, size), np.float32)
    _describe(
        histories.offsets, histories.items, histories.weights, since, recurrence, horizon, found.mixture.own,
        found.signals, cycles, trend.counts, signals.by_item, out[0],
    )  # fmt: skip
    return np.log(out, out=out)


@kernel
def _describe(
    offsets: np.ndarray,
    items: np.ndarray,
    weights: np.ndarray,
    since: np.ndarray,
    recurrence: np.ndarray,
    horizon: float,
    mixture: np.ndarray,
    others: np.ndarray,
    cycles: np.ndarray,
    counts: np.ndarray,
    by_item: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the signals of each history's own items.

    A user's own interval for an item is drawn toward that of all who take it again.
    """
    for row in range(len(offsets) - 1):
        size, repeats, away = offsets[row + 1] - offsets[row], 0.0, np.exp(others[row, AWAY, 0])
        for entry in range(offsets[row], offsets[row + 1]):
            repeats += max(recurrence[entry, 0] - 1, 0)
        for entry in range(offsets[row], offsets[row + 1]):
            item, again = items[entry], max(recurrence[entry, 0] - 1, 0)
            everyone, spanned = (cycles[item, 0], cycles[item, 1]) if item < len(cycles) else (0.0, 0.0)
            usual = (spanned / horizon + 1) / (everyone + 1)
            interval = (recurrence[entry, 1] / horizon + usual / 2) / (again + 0.5)
            age = max(since[entry], 0) if since[entry] < OLD else OLD
            due = (age + 0.05) / (interval + 0.05)
            own = out[:, entry]
            own[0], own[1], own[2], own[3] = again + 1, age + 0.02, interval + 0.02, due
            own[4], own[5] = np.exp(min(due, 1.0)), np.e if age <= 1.01 * away else 1.0
            own[6], own[7] = max(weights[entry], 0.05), mixture[entry] + 1e-5
            own[8], own[9], own[10] = size, (repeats + 0.5) / (size + 2), away
            own[11] = (everyone + 0.2) / (counts[item, -1] + 2)
            own[12], own[13], own[14] = by_item[item, 1], by_item[item, 2], by_item[item, 3]
