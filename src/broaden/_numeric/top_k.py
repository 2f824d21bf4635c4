"""Each row's best scores, in order. Ties keep the order in which they came."""

from typing import Any, NamedTuple

import numpy as np

from broaden._numeric.compute import kernel
from broaden._numeric.scores import Scores
from broaden._numeric.sparse import Sparse, offsets_of

_LANES_A_PLACE = 8  # more lanes give a tighter floor, and cost more to partition


class Top(NamedTuple):
    """Rows are padded with item -1 and a score of minus infinity."""

    items: np.ndarray  # int32, rows × depth; for dense scores, also the position in the row
    scores: np.ndarray
    sizes: np.ndarray  # int32

    def as_scores(self) -> Scores:
        own = np.arange(self.items.shape[1]) < self.sizes[:, None]
        return Scores(offsets_of(self.sizes), self.scores[own], self.items[own])


def top(scores: Scores, depth: int) -> Top:
    """Return the `depth` best of each row, leaving out what is unscored.

    A row is dealt into lanes. The depth-th highest lane peak is a floor that few entries reach, so
    only those are packed into integer keys for NumPy's vectorised sort.
    """
    offsets, values, rows = scores.offsets, scores.values, len(scores)
    longest = int((offsets[1:] - offsets[:-1]).max(initial=0))
    depth = max(1, min(depth, longest))
    lanes = max(1, min(longest, _LANES_A_PLACE * depth))
    peaks = np.full((rows, lanes), -np.inf, values.dtype)
    _lane_peaks(offsets, values, peaks)
    floors = np.partition(peaks, lanes - depth)[:, lanes - depth].copy()
    found, position_mask = np.empty(rows, np.int32), (1 << longest.bit_length()) - 1
    keys = np.empty((rows, min(longest, 2 * depth + 32) + 1), np.int64)
    while (most := _pack(offsets, values, peaks, floors, position_mask, keys, found)) >= keys.shape[1]:
        keys = np.empty((rows, most + 1), np.int64)  # many scores tie at the floor
    keys[:, :most].sort()
    best = Top(np.full((rows, depth), -1, np.int32), np.full((rows, depth), -np.inf, values.dtype), found)
    _unpack(offsets, values, scores.items, position_mask, keys, *best)
    return best


def discounts(n: int) -> np.ndarray:
    """Return what each of a list's `n` places counts in nDCG."""
    return 1 / np.log2(np.arange(n) + 2)


def gathered(matrix: np.ndarray, positions: np.ndarray, padding: Any = -1) -> np.ndarray:
    """Return `matrix[row, positions[row]]` for each row, where position -1 gives `padding`."""
    out = np.empty(positions.shape, matrix.dtype)
    _gather(matrix, positions, matrix.dtype.type(padding), out)
    return out


def nearest(similarities: Scores, count: int, width: int) -> Sparse:
    """Return the `count` largest positive similarities of each row, largest first and ties in order."""
    best = top(similarities, count)
    kept = best.scores > 0
    return Sparse(offsets_of(kept.sum(axis=1)), best.items[kept], best.scores[kept], width)


@kernel
def _gather(matrix: np.ndarray, positions: np.ndarray, padding: Any, out: np.ndarray) -> None:
    for row in range(len(positions)):
        for place in range(positions.shape[1]):
            position = positions[row, place]
            out[row, place] = matrix[row, np.uint32(position)] if position >= 0 else padding


@kernel
def _lane_peaks(offsets: np.ndarray, values: np.ndarray, peaks: np.ndarray) -> None:
    lanes = peaks.shape[1]
    for row in range(len(peaks)):
        highest = peaks[row]
        for base in range(offsets[row], offsets[row + 1], lanes):
            deal = values[base : min(base + lanes, offsets[row + 1])]
            for lane in range(len(deal)):
                highest[lane] = deal[lane] if deal[lane] > highest[lane] else highest[lane]


@kernel
def _sort_key(score: float, position: int, position_mask: int) -> np.int64:
    """Return an integer that rises as the score falls, with the position in its lowest bits."""
    bits = np.float64(score).view(np.int64)
    size = bits & 0x7FFF_FFFF_FFFF_FFFF
    return ((size if bits < 0 else -size) & ~position_mask) | position


@kernel
def _pack(
    offsets: np.ndarray,
    values: np.ndarray,
    peaks: np.ndarray,
    floors: np.ndarray,
    position_mask: int,
    keys: np.ndarray,
    found: np.ndarray,
) -> int:
    """Write the keys of the entries that reach their row's floor, as far as there is room.

    Return how many the fullest row has.
    """
    lanes, most, last = peaks.shape[1], 0, keys.shape[1] - 1
    high_lanes = np.empty(lanes + 1, np.uint32)
    for row in range(len(keys)):
        own, out, count = values[offsets[row] : offsets[row + 1]], keys[row], 0
        floor, high = floors[row], 0
        for lane in range(lanes):  # write first and count after: these tests cannot be predicted
            high_lanes[np.uint32(high)] = lane
            high += (peaks[row, lane] >= floor) & (peaks[row, lane] > -np.inf)
        for base in range(0, len(own), lanes):
            for k in range(high):
                position = base + high_lanes[k]
                if position < len(own):
                    score = own[np.uint32(position)]
                    out[np.uint32(min(count, last))] = _sort_key(score, position, position_mask)
                    count += (score >= floor) & (score > -np.inf)
        found[row], most = count, max(most, count)
    for row in range(len(keys)):
        for place in range(found[row], min(most, last)):
            keys[row, place] = 0x7FFF_FFFF_FFFF_FFFF
    return most


@kernel
def _unpack(
    offsets: np.ndarray,
    values: np.ndarray,
    items: np.ndarray,
    position_mask: int,
    keys: np.ndarray,
    best_items: np.ndarray,
    best_scores: np.ndarray,
    sizes: np.ndarray,
) -> None:
    depth = best_items.shape[1]
    for row in range(len(keys)):
        own, positions = values[offsets[row] : offsets[row + 1]], keys[row, : sizes[row]]
        for place in range(len(positions)):  # float64 scores may differ only in the masked bits
            position, slot = positions[place] & position_mask, place
            while own.itemsize == 8 and slot > 0 and own[positions[slot - 1]] < own[position]:
                positions[slot] = positions[slot - 1]
                slot -= 1
            positions[np.uint32(slot)] = position
        sizes[row] = min(sizes[row], depth)
        for place in range(sizes[row]):
            position = positions[place]
            best_items[row, place] = items[np.uint64(offsets[row] + position)] if len(items) else position
            best_scores[row, place] = own[np.uint32(position)]
