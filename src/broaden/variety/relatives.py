"""Finds the candidates that share a family with a pick.

Each candidate's families are first summed up in a Bloom filter of one word, which rules most of them out.
"""

from typing import Any

import numpy as np

from broaden._numeric.compute import bare
from broaden._numeric.sparse import entries_of


@bare
def write_filters(families: Any, items: np.ndarray) -> None:
    """Prepare for one pool. `families` is the offsets and columns of items × families, and scratch words."""
    offsets, columns, filters = families
    for k in range(len(items)):
        entry, stop = entries_of(offsets, items[k])
        filters[k] = 0
        while entry < stop:
            filters[k] |= _bits(columns[entry])
            entry += np.uint64(1)


@bare
def mark_relatives(families: Any, item: int, items: np.ndarray, marks: np.ndarray) -> None:
    """Set `marks` to 1 for each of the pool's `items` that shares a family with `item`."""
    offsets, columns, filters = families
    for own in range(offsets[item], offsets[item + 1]):
        family, bits = columns[own], _bits(columns[own])
        for k in range(len(items)):
            if filters[k] & bits == bits:
                entry, stop = entries_of(offsets, items[k])
                while entry < stop and columns[entry] != family:
                    entry += np.uint64(1)
                marks[k] = max(marks[k], np.float32(entry < stop))


@bare
def _bits(family: int) -> int:
    return 1 << (family & 31) | 1 << (32 + (family + (family >> 5)) * 7 % 31)
