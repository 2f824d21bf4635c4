"""Private: helpers for padded lists."""

from typing import Any

import numpy as np

from broaden._numeric.sparse import Sparse
from broaden.errors import InputError


def as_codes(lists: np.ndarray, n_items: int) -> np.ndarray:
    """Convert lists to the layout that kernels take, and refuse codes that are out of bounds."""
    if lists.size and (lists.max() >= n_items or lists.min() < -1):
        raise InputError(f"lists must hold item codes below {n_items}, or -1 for an empty slot")
    return np.require(lists, np.int32, ["C", "W"])


def ratio(top: Any, bottom: Any) -> np.ndarray:
    """Return top / bottom, and NaN where there is nothing to divide by."""
    return top / np.where(bottom > 0, bottom, np.nan)


def look_up(lists: np.ndarray, table: Sparse) -> np.ndarray:
    """Return, for each slot, the entry of the same row of `table` that holds its item, or -1."""
    if len(lists) != len(table):
        raise InputError(f"there are {len(lists)} lists for {len(table)} users")
    return table.find(np.arange(len(lists))[:, None], as_codes(lists, table.width))
