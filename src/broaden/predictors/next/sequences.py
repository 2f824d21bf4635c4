"""Each history's positives in order of time, and weights that favour its latest."""

from typing import NamedTuple

import numpy as np

from broaden._numeric.compute import kernel, run_spans
from broaden._numeric.sparse import row_numbers
from broaden.data.histories import LONG_AGO, Histories

_ROWS_A_TASK = 2048

RECENT = 64
_KEPT = np.array([1e-3, 0.6, 0.9, 0.99])  # what is left of a positive for each later one
DECAYS = len(_KEPT) + 1  # the last decay holds only the last positive but one


class Sequences(NamedTuple):
    """Each history's positives, oldest first. Those of row r are `entries[starts[r]:stops[r]]`.

    Those without a time come first. Ties are shuffled, the same way whatever the order of the log's rows.
    """

    starts: np.ndarray  # int64
    stops: np.ndarray  # int64
    entries: np.ndarray  # int32, counted from the start of the row
    times: np.ndarray  # float64, beside `entries`

    @classmethod
    def of(cls, histories: Histories) -> "Sequences":
        size, rows = len(histories.items), len(histories)
        times = np.full(size, np.nan) if histories.times is None else histories.times
        sequences = cls(
            histories.offsets[:-1], np.empty(rows, np.int64), np.zeros(size, np.int32), np.zeros(size)
        )
        arguments = histories.offsets, histories.items, histories.weights, times, *sequences[1:]
        run_spans(_sort, rows, _ROWS_A_TASK, *arguments)
        return sequences

    def later(self, histories: Histories) -> np.ndarray:
        """Return, for each entry, how many positives follow it in its history; -1 where it is no positive."""
        rows = row_numbers(histories.offsets)
        following = self.stops[rows] - 1 - np.arange(len(rows))
        taken = following >= 0
        later = np.full(len(rows), -1, np.int32)
        later[self.starts[rows[taken]] + self.entries[taken]] = following[taken]
        return later


@kernel
def _shuffled(item: int, time: float) -> np.uint64:
    mixed = (np.uint64(item) + np.float64(time).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)


@kernel
def _sort(
    start: int,
    stop: int,
    offsets: np.ndarray,
    items: np.ndarray,
    weights: np.ndarray,
    times: np.ndarray,
    stops: np.ndarray,
    entries: np.ndarray,
    out_times: np.ndarray,
) -> None:
    """Order each row's positives by time, with Shell's sort, which needs no room of its own."""
    for row in range(start, stop):
        first = end = offsets[row]
        for entry in range(first, offsets[row + 1]):
            if weights[entry] > 0:
                entries[end] = entry - first
                out_times[end] = times[entry] if times[entry] == times[entry] else 2 * LONG_AGO
                end += 1
        stops[row], gap = end, end - first
        while gap > 1:
            gap = 1 if gap < 12 else (gap * 3 // 10) | 1
            for place in range(first + gap, end):
                own, time = entries[place], out_times[place]
                while place - gap >= first and out_times[place - gap] >= time:
                    other = entries[place - gap]
                    if out_times[place - gap] == time and (
                        _shuffled(items[first + other], time) < _shuffled(items[first + own], time)
                    ):
                        break
                    entries[place], out_times[place] = other, out_times[place - gap]
                    place -= gap
                entries[place], out_times[place] = own, time


class Recent(NamedTuple):
    """Each row's latest positives, newest first."""

    sizes: np.ndarray  # int32
    entries: np.ndarray  # int32, rows × RECENT: their places in the block
    decays: np.ndarray  # float32, rows × RECENT × DECAYS: weights that sum to 1 in each decay
    latest: np.ndarray  # float64: the time of the last

    @classmethod
    def of(cls, histories: Histories) -> "Recent":
        rows = len(histories)
        entries, decays = np.empty((rows, RECENT), np.int32), np.empty((rows, RECENT, DECAYS), np.float32)
        found = cls(np.empty(rows, np.int32), entries, decays, np.empty(rows))
        _weigh_recent(*Sequences.of(histories), histories.weights, _KEPT, *found)
        return found


@kernel
def _weigh_recent(
    starts: np.ndarray,
    stops: np.ndarray,
    order: np.ndarray,
    times: np.ndarray,
    weights: np.ndarray,
    rates: np.ndarray,
    sizes: np.ndarray,
    entries: np.ndarray,
    decays: np.ndarray,
    latest: np.ndarray,
) -> None:
    """Write each row's latest positives and their weights by each decay. Those of one moment share theirs."""
    for row in range(len(starts)):
        last, size = stops[row] - 1, min(stops[row] - starts[row], RECENT)
        sizes[row], latest[row] = size, times[last] if size else 0
        for k in range(size):
            entries[row, k] = starts[row] + order[last - k]
        for decay in range(DECAYS):
            left, total, first = 1.0, 0.0, 0
            while first < size:
                end, shared = first, 0.0
                while end < size and times[last - end] == times[last - first]:
                    shared += left if decay < len(rates) else 1.0 * (end == 1)
                    left *= rates[min(decay, len(rates) - 1)]
                    end += 1
                for k in range(first, end):
                    weight = shared / (end - first) * min(weights[entries[row, k]], 1)
                    decays[row, k, decay] = weight if weight > 1e-12 else 0
                    total += weight
                first = end
            for k in range(size):
                decays[row, k, decay] /= max(total, 1e-12)
