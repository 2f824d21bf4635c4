"""A log's own time scale, and which of its times can be believed."""

from dataclasses import dataclass

import numpy as np

from broaden._numeric.checks import require, require_array
from broaden.data.histories import JUST_NOW, LONG_AGO, Histories

HALF_LIVES = np.array([1 / 48, 1 / 12, 1 / 3, 1.5, 8])  # at which takings are summed, in horizons

_SAMPLE = 400_000  # takings
_LONGEST, _FEWEST = 1 / 8, 300  # a horizon's share of all takings, and its takings in the sample
_STEADY = 0.85  # the cosine between the item counts of one horizon and the next
_WINDOWS = 16
_BULK_SHARE, _BULK_RATIO = 0.02, 20
_HOUR, _SLOW_SHARE, _SLOW_RATIO = 3600, 0.05, 100  # of an import that stamped each row as it was written
_STRAY = 0.01
_CROWD = 20  # users; what fewer do is no import, and no sign that a log has come back to life


@dataclass(frozen=True, eq=False)
class Clock:
    """The horizon is the longest period over which the most taken items stay much the same.

    It never holds more than an eighth of the log, so that there is a past to learn from.
    """

    horizon: float  # seconds
    share: float  # of the dated takings, in one horizon
    best: int  # which of `HALF_LIVES` best predicted the next horizon's takings
    end: float  # later times are strays, as from a wrong clock
    bulk: np.ndarray  # float64, rising: each bulk import's start and stop, whose times say nothing

    @classmethod
    def of(cls, histories: Histories) -> "Clock | None":
        """Return the clock, or None where the times are missing, all but constant, or only an order."""
        if histories.times is None:
            return None
        step = len(histories.times) // _SAMPLE + 1
        times, items = histories.times[::step], histories.items[::step]
        taken = times > LONG_AGO / 2
        users = np.searchsorted(histories.offsets, np.arange(len(times)) * step, "right")
        bulk = _bulk_imports(times[taken], users[taken])
        dated = np.flatnonzero(taken & ~_within(bulk, times))
        dated = dated[np.argsort(times[dated], kind="stable")]
        times, items, users = times[dated], items[dated], users[dated]
        moments, ties = np.unique(times, return_counts=True)
        if len(moments) < 3 or len(times) < len(taken) / 20:
            return None
        size = _window(items, histories.n_items, max(_FEWEST, 3 * int(ties @ ties) // len(times)))
        edges = times[::-size][: _WINDOWS + 1]
        horizon = float(max(np.median(-np.diff(edges)), np.median(np.diff(moments))))
        end = _end(times, users, horizon, size)
        kept = times <= end
        best = _best_half_life(times[kept], items[kept], histories.n_items, horizon, size)
        return cls(horizon, size / len(times), best, end, bulk)

    def dated(self, times: np.ndarray) -> np.ndarray:
        """Tell which of the log's times say when something happened."""
        return (times > LONG_AGO / 2) & (times <= self.end) & ~_within(self.bulk, times)

    def check(self) -> None:
        require(0 < self.horizon < np.inf and self.best in range(len(HALF_LIVES)), "time scales")
        require_array(self.bulk, np.float64, (None,), "time scales")


def _within(edges: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Tell which times lie from a start to before its stop. `edges` has them in turn."""
    return np.searchsorted(edges, times, "right") % 2 == 1 if len(edges) else np.zeros(times.shape, bool)


def _bulk_imports(times: np.ndarray, users: np.ndarray) -> np.ndarray:
    """Return `Clock.bulk`."""
    edges = _bulk_hours(times, users)
    moments = _bulk_times(times)
    moments = moments[~_within(edges, moments)]
    return np.sort(np.concatenate([edges, moments, np.nextafter(moments, np.inf)]))


def _bulk_hours(times: np.ndarray, users: np.ndarray) -> np.ndarray:
    """Return the start and stop of each run of hours in which a crowd took far more than in those around."""
    hours, places, counts = np.unique(times // _HOUR, return_inverse=True, return_counts=True)
    edges: list[float] = []
    is_busy = (counts > max(_SLOW_SHARE * len(times), 50)) & (len(hours) > 24)
    for peak in np.flatnonzero(is_busy).tolist():
        near = np.arange(max(peak - 24, 0), min(peak + 25, len(hours)))
        usual = np.median(counts[near])
        run = near[(counts[near] > _BULK_RATIO * usual) & (hours[near] - hours[peak] == near - peak)]
        inside = np.isin(places, run)
        if counts[peak] > _SLOW_RATIO * usual and len(np.unique(users[inside])) >= _CROWD:
            start, stop = times[inside].min(), np.nextafter(times[inside].max(), np.inf)
            if not edges or start > edges[-1]:
                edges += start, stop
    return np.array(edges)


def _bulk_times(times: np.ndarray) -> np.ndarray:
    """Return the times that hold far more takings than those around them, which a busy week's days do not."""
    values, counts = np.unique(times, return_counts=True)
    bulk = []
    for place in np.flatnonzero(counts > max(_BULK_SHARE * len(times), 50)):
        around = np.sort(np.append(counts[max(place - 10, 0) : place], counts[place + 1 : place + 11]))
        if counts[place] > _BULK_RATIO * (around[len(around) * 3 // 4] if len(around) else 0):
            bulk.append(place)
    return values[bulk]


def _window(items: np.ndarray, n_items: int, fewest: int) -> int:
    """Return how many takings make a horizon, given their items in order of time."""
    size = max(int(len(items) * _LONGEST), 1)
    found = []
    while True:
        found.append((_steadiness(items, n_items, size), size))
        size //= 2
        if found[-1][0] >= _STEADY:
            return found[-1][1]
        if size < fewest:  # the log is never steady
            return next(size for cosine, size in found if cosine >= _STEADY * max(found)[0])


def _steadiness(items: np.ndarray, n_items: int, size: int) -> float:
    """Estimate the cosine between successive windows' item shares, free of sampling noise."""
    across = within = 0.0
    later, later_pairs = None, 0.0
    for stop in range(len(items), len(items) // 3, -size)[: _WINDOWS + 1]:
        counts = np.bincount(items[max(stop - size, 0) : stop], minlength=n_items).astype(np.float64)
        pairs = float(counts @ (counts - 1))
        if later is not None:
            across += float(counts @ later)
            within += (pairs * later_pairs) ** 0.5
        later, later_pairs = counts, pairs
    return across / within if within else 1.0


def _end(times: np.ndarray, users: np.ndarray, horizon: float, size: int) -> float:
    """Return the time past which the log has only strays, if it has any.

    They are a thin scatter or, after a long silence, a placeholder date or a few users' wrong clocks.
    """
    tail = times[-max(int(_STRAY * len(times)), 2) - 1 :]
    before = np.searchsorted(times, tail, "right") - np.searchsorted(times, tail - 2 * horizon)
    busy = tail[before >= max(2 * _STRAY * size, 3)]
    silence = max((tail[0] - times[len(times) // 4]) / 4, 4 * horizon)
    for last in np.flatnonzero(np.diff(tail) > silence)[::-1]:
        later = slice(len(times) - len(tail) + last + 1, np.searchsorted(times, tail[last + 1] + silence))
        if len(np.unique(users[later])) >= _CROWD and len(np.unique(times[later])) > 1:
            break
        busy = busy[busy <= tail[last]]
    return JUST_NOW / 2 if not len(busy) or busy[-1] == times[-1] else float(busy[-1])


def _best_half_life(times: np.ndarray, items: np.ndarray, n_items: int, horizon: float, size: int) -> int:
    hits, discounts = np.zeros(len(HALF_LIVES)), 1 / np.log2(np.arange(min(20, n_items)) + 2)
    for edge in range(len(times) - size, len(times) // 2, -size)[: _WINDOWS // 2]:
        cut = int(np.searchsorted(times, times[edge]))
        past = slice(max(cut - 24 * size, 0), cut)
        following = np.bincount(items[cut : edge + size], minlength=n_items)
        for place, half_life in enumerate(HALF_LIVES * horizon):
            counts = np.bincount(items[past], np.exp2((times[past] - times[edge]) / half_life), n_items)
            best = np.argpartition(-counts, len(discounts) - 1)[: len(discounts)]
            hits[place] += following[best[np.argsort(-counts[best])]] @ discounts
    return int(len(hits) - 1 - hits[::-1].argmax())
