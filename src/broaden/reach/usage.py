"""What a reach method is given, and what it returns."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from broaden._numeric.lazy import Lazy
from broaden._numeric.pool import Pool
from broaden._numeric.top_k import Top
from broaden.data.dataset import Dataset

# From a pool, its plain ranking, a getter of its likeness to users' tastes and the number of places above
# each list, to the pool in a new order.
Rescore = Callable[[Pool, Top, Callable[[], np.ndarray], Any], Pool]


class Usage(NamedTuple):
    """How much each item is used and shown. Arrays have a last entry for any unknown item."""

    data: Dataset
    popularity: Lazy[np.ndarray]
    exposure: Lazy[Any]  # an Exposure
    off_sale: np.ndarray | None  # bool
