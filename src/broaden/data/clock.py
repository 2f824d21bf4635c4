"""A log's own time scale, and which of its times can be believed."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from broaden._numeric.progress import notes
from broaden._numeric.top_k import discounts
from broaden.data.histories import JUST_NOW, LONG_AGO, Histories

HALF_LIVES = np.array([1 / 48, 1 / 12, 1 / 3, 1.5, 8])  # at which positives are summed, in horizons

_SAMPLE = 400_000  # positives
_LONGEST, _FEWEST = 1 / 8, 300  # a horizon's share of all positives, and its positives in the sample
_STEADY = 0.85  # the cosine between the item counts of one horizon and the next
_WINDOWS = 16
_HOUR = 3600
# An import's least share of the log, its least ratio to the periods around it, and how many those are.
_BULK_MOMENT, _BULK_HOUR = (0.02, 20, 10), (0.05, 100, 24)
_STRAY = 0.01
_CROWD = 20  # an import has this many users and items, and a log that comes back to life as many users


@dataclass(frozen=True, eq=False)
class Clock:
    """How fast a log moves, where it ends, and which of its times are bulk imports.

    The horizon is the longest period over which the most taken items stay much the same. It never holds more
    than an eighth of the log, so that there is a past to learn from.
    """

    horizon: float  # seconds
    share: float  # of the dated positives, in one horizon
    best: int  # which of `HALF_LIVES` best predicted the next horizon's positives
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
        if not taken.any() or not np.ptp(times[taken]):
            return None
        users = np.searchsorted(histories.offsets, np.arange(len(times)) * step, "right")
        bulk = _bulk_imports(times[taken], users[taken], items[taken])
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
        # A trend that fades within the horizon is wiped out by a shorter lull.
        end = min(end, _end(times, users, horizon, size, min(HALF_LIVES[best], 1)))
        return cls(horizon, size / len(times), best, end, bulk)

    def dated(self, times: np.ndarray) -> np.ndarray:
        """Tell which of the log's times say when something happened."""
        return (times > LONG_AGO / 2) & (times <= self.end) & ~_within(self.bulk, times)


def report_set_aside(clock: Clock | None, times: np.ndarray) -> None:
    """Warn of all the rows that `Clock.dated` leaves out, by cause."""
    causes = {"with no time, or one in the future": np.isnan(times)}
    if clock:
        late = times > clock.end
        causes["in a spike that looks like a bulk import"] = _within(clock.bulk, times) & ~late
        causes["dated after the rest of the log has ended"] = late
    if found := [f"{rows.sum():,} {cause}" for cause, rows in causes.items() if rows.any()]:
        notes.warning(
            "of %s rows, these count for taste but not for trends: %s", f"{len(times):,}", "; ".join(found)
        )


def _within(edges: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Tell which times lie from a start to before its stop. `edges` has them in turn."""
    return np.searchsorted(edges, times, "right") % 2 == 1 if len(edges) else np.zeros(times.shape, bool)


def _bulk_imports(times: np.ndarray, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Return `Clock.bulk`. A crowd on a few items is a launch, unless it came within a single tick."""
    edges, has_clock = np.empty(0), bool((times % _HOUR).any())
    for periods, limits in ((times // _HOUR, _BULK_HOUR), (times, _BULK_MOMENT)):
        for inside in _spikes(periods, *limits):
            start, last = times[inside].min(), times[inside].max()
            shares = np.bincount(items[inside]) / inside.sum()
            is_wide = min(len(np.unique(users[inside])), 1 / (shares @ shares)) >= _CROWD
            if (is_wide or (has_clock and start == last)) and not _within(edges, times[inside]).any():
                edges = np.sort(np.append(edges, [start, np.nextafter(last, np.inf)]))
    return edges


def _spikes(periods: np.ndarray, share: float, ratio: float, around: int) -> Iterator[np.ndarray]:
    """Mark the rows of each run of periods that holds far more than those around, as a busy day does not."""
    values, counts = np.unique(periods, return_counts=True)
    for peak in np.flatnonzero((counts > max(share * len(periods), 50)) & (len(values) > around)).tolist():
        near = np.arange(max(peak - around, 0), min(peak + around + 1, len(values)))
        usual = np.quantile(counts[near], 0.75)
        if counts[peak] > ratio * usual:
            is_next = values[near] - values[peak] == near - peak
            yield np.isin(periods, values[near[is_next & (counts[near] > _BULK_MOMENT[1] * usual)]])


def _window(items: np.ndarray, n_items: int, fewest: int) -> int:
    """Return how many positives make a horizon, given their items in order of time."""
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


def _end(times: np.ndarray, users: np.ndarray, horizon: float, size: int, span: float = 1) -> float:
    """Return the time past which the log has only strays, if it has any.

    They are a thin scatter over twice `span` horizons or, after a long silence, a placeholder date or a few
    users' wrong clocks.
    """
    tail = times[-max(int(_STRAY * len(times)), 2) - 1 :]
    visits = np.cumsum(np.diff(users, prepend=-1) != 0)  # a run of one user's rows is no crowd
    first, stop = np.searchsorted(times, tail - 2 * span * horizon), np.searchsorted(times, tail, "right")
    usual = 2 * span * size * visits[-1] / len(times)
    busy = tail[visits[stop - 1] - visits[first] + 1 >= max(_STRAY * usual, 3)]
    silence = max((tail[0] - times[len(times) // 4]) / 4, 4 * horizon)
    for last in np.flatnonzero(np.diff(tail) > silence)[::-1]:
        later = slice(len(times) - len(tail) + last + 1, np.searchsorted(times, tail[last + 1] + silence))
        if len(np.unique(users[later])) >= _CROWD and len(np.unique(times[later])) > 1:
            break
        busy = busy[busy <= tail[last]]
    return JUST_NOW / 2 if not len(busy) or busy[-1] == times[-1] else float(busy[-1])


def _best_half_life(times: np.ndarray, items: np.ndarray, n_items: int, horizon: float, size: int) -> int:
    hits, weights = np.zeros(len(HALF_LIVES)), discounts(min(20, n_items))
    for edge in range(len(times) - size, len(times) // 2, -size)[: _WINDOWS // 2]:
        cut = int(np.searchsorted(times, times[edge]))
        past = slice(max(cut - 24 * size, 0), cut)
        following = np.bincount(items[cut : edge + size], minlength=n_items)
        for place, half_life in enumerate(HALF_LIVES * horizon):
            counts = np.bincount(items[past], np.exp2((times[past] - times[edge]) / half_life), n_items)
            best = np.argpartition(-counts, len(weights) - 1)[: len(weights)]
            hits[place] += following[best[np.argsort(-counts[best])]] @ weights
    return int(len(hits) - 1 - hits[::-1].argmax())
