"""Dot products of bare vectors, worked out for the next few picks at once.

Memory, not arithmetic, limits a pass over wide vectors, so comparing them with four costs little more than
with one. Each new pick is therefore joined by the three runners-up, which are often picked later.
"""

from typing import Any

import numpy as np

from broaden._numeric.compute import bare, kernel

_LEAST_WIDTH = 200  # below it, adding up the sixteen sums of a tile costs more than it saves


@kernel
def looking_ahead(reader: Any, items: np.ndarray, gains: np.ndarray, n: int) -> Any:
    """Return the reader for one list of `n`. `gains` are those of `items`, which the greedy loop keeps."""
    count, turns = (len(items), n) if reader[0].shape[1] >= _LEAST_WIDTH else (0, 0)
    whole = np.empty((count + 1) + turns * (4 + count), np.int32)  # one allocation, as each takes 0.1 µs
    slots, rest = whole[: count + 1], whole[count + 1 :]
    anchors, is_found = rest[: 4 * turns].reshape(turns, 4), rest[4 * turns :].reshape(turns, count)
    for k in range(count):
        slots[k], gains[k] = -1, -np.inf
    slots[count] = 0  # the passes so far
    found = np.empty((turns, count, 4), np.float32)
    return reader[0], reader[1], (slots, anchors, found, is_found, items, gains)


@bare
def products_ahead(vectors: np.ndarray, ahead: Any, item: int, others: np.ndarray, out: np.ndarray) -> bool:
    """Write the products of `item` with `others`, a fixed part of the pool. False for narrow vectors."""
    slots, anchors, found, is_found, items, gains = ahead
    if not len(anchors):
        return False
    if slots[item] < 0:
        _start_pass(item, slots, anchors, is_found, items, gains)
    turn, lane = slots[item] >> 2, slots[item] & 3
    if not is_found[turn, others[0]]:
        is_found[turn, others[0]] = 1
        _four_by_four(vectors, anchors[turn], others, found[turn])
    for k in range(len(others)):
        out[k] = found[turn, np.uint32(others[k]), lane]
    return True


@bare
def _start_pass(
    item: int,
    slots: np.ndarray,
    anchors: np.ndarray,
    is_found: np.ndarray,
    items: np.ndarray,
    gains: np.ndarray,
) -> None:
    turn, first, second, third = slots[-1], item, item, item
    most = more = much = np.float32(-np.inf)
    for k in range(len(items)):
        if gains[k] > much and slots[items[k]] < 0 and items[k] != item:
            much, third = gains[k], items[k]
            if much > more:
                more, much, second, third = much, more, third, second
            if more > most:
                most, more, first, second = more, most, second, first
    for lane, anchor in enumerate((item, first, second, third)):
        anchors[turn, lane], slots[anchor] = anchor, 4 * turn + lane
    for k in range(len(items)):
        is_found[turn, k] = 0
    slots[-1] += 1


@bare
def _four_by_four(vectors: np.ndarray, anchors: np.ndarray, others: np.ndarray, found: np.ndarray) -> None:
    p, q, r, s = vectors[anchors[0]], vectors[anchors[1]], vectors[anchors[2]], vectors[anchors[3]]
    last, zero = len(others) - 1, vectors.dtype.type(0)
    for k in range(0, len(others), 4):
        a, b = np.uint32(others[k]), np.uint32(others[min(k + 1, last)])
        c, d = np.uint32(others[min(k + 2, last)]), np.uint32(others[min(k + 3, last)])
        of_a = of_b = of_c = of_d = zero, zero, zero, zero
        for axis in range(len(p)):
            values = p[axis], q[axis], r[axis], s[axis]
            of_a, of_b = _added(of_a, vectors[a, axis], values), _added(of_b, vectors[b, axis], values)
            of_c, of_d = _added(of_c, vectors[c, axis], values), _added(of_d, vectors[d, axis], values)
        for other, sums in (a, of_a), (b, of_b), (c, of_c), (d, of_d):
            found[other, 0], found[other, 1], found[other, 2], found[other, 3] = sums


@bare
def _added(sums: Any, x: float, values: Any) -> Any:
    return sums[0] + x * values[0], sums[1] + x * values[1], sums[2] + x * values[2], sums[3] + x * values[3]
