"""Generated interactions with a long tail of items, of users' activity, and of tastes."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

MEAN_HISTORY = 100
_HELD_OUT = 5  # a user, on average
_TASTES = 100
_USERS_A_PART = 20_000


def catalogue_size(interactions: int) -> int:
    """200,000 items at 100 million interactions, growing by the square root."""
    return round(20 * interactions**0.5)


def _parts(interactions: int, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
    """Distinct pairs. Lengths are log-normal, popularity is Zipf's, and a user has three favourite tastes."""
    rng, n_items = np.random.default_rng(seed), catalogue_size(interactions)
    chances = np.cumsum(1 / (np.arange(n_items // _TASTES) + 1.0))
    for first in range(0, interactions // MEAN_HISTORY, _USERS_A_PART):
        count = min(_USERS_A_PART, interactions // MEAN_HISTORY - first)
        activity, tastes = rng.lognormal(0, 1, count), rng.integers(_TASTES, size=(count, 3))
        pairs = np.empty(0, np.int64)
        while missing := count * (MEAN_HISTORY + _HELD_OUT) - len(pairs):
            users = np.repeat(np.arange(count), rng.multinomial(missing, activity / activity.sum()))
            favourite = tastes[users, rng.integers(3, size=missing)]
            taste = np.where(rng.random(missing) < 0.7, favourite, rng.integers(_TASTES, size=missing))
            ranks = np.searchsorted(chances, rng.random(missing) * chances[-1])
            pairs = np.sort(np.append(pairs, users * n_items + ranks * _TASTES + taste))
            pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        users, items = np.divmod(rng.permutation(pairs), n_items)
        yield users + first, items, count * MEAN_HISTORY


def write(interactions: int, history: Path, held_out: Path, seed: int = 0) -> None:
    """`interactions` rows of history, and a twentieth as many held out, as Parquet."""
    schema = pa.schema({"user": pa.int64(), "item": pa.int64()})
    with pq.ParquetWriter(history, schema) as kept, pq.ParquetWriter(held_out, schema) as later:
        for users, items, cut in _parts(interactions, seed):
            table = pa.table([users, items], schema=schema)
            kept.write_table(table[:cut])
            later.write_table(table[cut:])
