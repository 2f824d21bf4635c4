"""Finds the items that have plainly stopped selling, as opposed to those that are merely rare.

The log itself says what a silence means. One horizon before its end, some items had been silent and others
of the same popularity had not; the last horizon shows how each kind then did.
"""

from collections.abc import Callable, Mapping

import numpy as np

from broaden.data.histories import Histories
from broaden.data.ids import Ids
from broaden.data.trend import Trend

_SILENCE = 1.5  # horizons
_MISSED = 2.0  # positives a horizon; an item that would get fewer is too rare for a silence to tell
_MISSED_A_COMEBACK = 60  # in a long tail, more must be missed the more often silent items come back
_COMEBACK = 0.4  # silent items' positives over the others'; above this, a silence tells nothing
_NO_COMEBACK = 0.05  # and below this, as with news, it always tells
_PRIOR_ITEMS, _FEWEST_POSITIVES = 5, 10


Summed = Callable[[Callable[[Histories], np.ndarray]], np.ndarray]  # adds a function up over all users


def stopped_items(trend: Trend, summed: Summed, items: Ids, guest_sales: Mapping[str, float]) -> np.ndarray:
    """Mark each item that has stopped, or never began. A late sale to a guest shows that it is on offer."""
    stopped, since = _silent(trend, summed), trend.now - _SILENCE * trend.clock.horizon
    sold = items.positions([item for item, time in guest_sales.items() if time >= since])
    stopped[sold[sold >= 0]] = False
    return stopped


def _silent(trend: Trend, summed: Summed) -> np.ndarray:
    horizon = trend.clock.horizon
    edges = trend.now - horizon * np.array([1 + _SILENCE, 1])
    early, middle, late = summed(lambda histories: _positives_by_period(histories, trend.clock.dated, edges))
    silent, selling, unsold = (early > 0) & (middle == 0), middle > 0, early + middle + late == 0
    levels, now = _level(early + middle), _level(early + middle + late)
    size = int(now.max(initial=0)) + 1
    sales, peers = np.bincount(levels[selling], late[selling], size), np.bincount(levels[selling], None, size)
    # A level with few items leans on the levels below it, which errs towards "merely rare".
    usual = (sales + _PRIOR_ITEMS * sales.cumsum() / np.maximum(peers.cumsum(), 1)) / (peers + _PRIOR_ITEMS)
    expected = usual[levels[silent]].sum()
    if expected < _FEWEST_POSITIVES or (comeback := late[silent].sum() / expected) > _COMEBACK:
        return unsold
    # Where even the middling item sells all the time, as in a shop, a rare one's silence tells too.
    middling = int(np.median(now[~unsold]))
    missed = _MISSED if usual[middling] >= _MISSED else max(_MISSED, _MISSED_A_COMEBACK * comeback)
    telling = usual[np.maximum(now, middling)] >= missed
    return unsold | (~(trend.last >= trend.now - _SILENCE * horizon) & (telling | (comeback < _NO_COMEBACK)))


def _level(positives: np.ndarray) -> np.ndarray:
    return np.log2(np.maximum(positives, 1)).astype(np.int64)


def _positives_by_period(
    histories: Histories, dated: Callable[[np.ndarray], np.ndarray], edges: np.ndarray
) -> np.ndarray:
    """Return periods × items. A positive with no date counts as early."""
    counts, times = np.zeros((3, histories.n_items)), histories.times
    for period, edge in enumerate([None, *edges]):
        since = histories.weights > 0
        if edge is not None:
            since &= False if times is None else dated(times) & (times >= edge)
        counts[period] = np.bincount(histories.items[since], minlength=histories.n_items)
    counts[:2] -= counts[1:].copy()
    return counts
