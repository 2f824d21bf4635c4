"""Each item's usual quantity, so that 40 litres of petrol count as much as one loaf."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from broaden.data import arrow
from broaden.data.ids import Ids

_ENOUGH_ROWS = 3  # for an item to have a usual quantity of its own


@dataclass(frozen=True, eq=False)
class UsualQuantities:
    """The median of each item's positive quantities. A rare or new item takes the median of those."""

    items: Ids  # whose usual quantity is not `default`
    values: np.ndarray  # float32
    default: float

    @classmethod
    def of(cls, items: Ids, codes: np.ndarray, quantities: np.ndarray) -> "UsualQuantities | None":
        """Learn from a log's rows, given as item codes and float32 quantities."""
        # Positive floats sort as their bits do, so one sort of integers orders each item's quantities.
        keys = (codes.astype(np.int64) << 32 | quantities.view(np.uint32))[quantities > 0]
        if not len(keys):
            return None
        keys.sort()
        starts = np.searchsorted(keys, np.arange(len(items) + 1) << 32)
        rows = np.diff(starts)
        middles = keys.take(starts[:-1] + (rows - 1) // 2, mode="clip").astype(np.uint32).view(np.float32)
        return cls.of_medians(items, middles, rows)

    @classmethod
    def of_medians(cls, items: Ids, medians: np.ndarray, rows: np.ndarray) -> "UsualQuantities | None":
        """Keep the medians that rest on enough rows. None if there are none."""
        if not (trusted := rows >= _ENOUGH_ROWS).any():
            return None
        default = float(np.quantile(medians[trusted], 0.5, method="lower"))
        own = np.flatnonzero(trusted & (medians != default))
        return cls(Ids(items.take(own)), medians[own], default)

    def of_items(self, ids: Any) -> np.ndarray:
        """Return the usual quantity for each of a list or column of ids."""
        return arrow.spread(self.values, self.items.encode(ids), self.default)
