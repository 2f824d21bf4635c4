"""`popularity`: the ranking threshold T_R (Adomavicius & Kwon 2012).

Candidates that score `rank_threshold` or more come first, lowest `key` first; the rest follow by score.
The user's relevances are then handed out again in the new order.

The dial sets the threshold by rank, so that it suits scores on any scale. It also spares the head of the
list, less and less: reversing a whole list costs much accuracy and shows nothing new.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from broaden._numeric.cache import Cache, frozen
from broaden._numeric.pool import Pool
from broaden._numeric.scores import UNSCORED, Scores
from broaden._numeric.top_k import Top, gathered, top
from broaden.data.dataset import Dataset
from broaden.data.settings import Settings
from broaden.errors import InputError
from broaden.reach.usage import Rescore, Usage

_RATING_KEYS = ("mean-rating", "likeability", "variance")
_TURNS = Cache[np.ndarray](8)  # sorting a large catalogue takes longer than a request


def rescorer(usage: Usage, settings: Settings) -> Rescore:
    key = "popularity" if settings.key is None else settings.key
    values = _named_key(usage, key) if isinstance(key, str) else _given_key(usage, key)
    turns = _TURNS.get(frozen(values), lambda: _turns(values))
    last_turn = np.float32(len(turns))

    def reorder(pool: Pool, best: Top, *_: object) -> Pool:
        order = pool.first(pool.items.shape[1])
        if settings.rank_threshold is None:
            spared = int(settings.n * (1 - settings.reach))
            head = math.ceil(settings.n * (1 + 9 * settings.reach**2))
            keys = -turns[pool.items[:, :head]]
        else:
            scores = gathered(best.scores, pool.ranks_of(order))
            spared, head = 0, order.shape[1]
            keys = -np.where(
                scores >= scores.dtype.type(settings.rank_threshold), turns[pool.items], last_turn
            )
        keys[:, :spared] = 1
        keys[order[:, :head] < 0] = UNSCORED
        order[:, :head] = top(Scores.dense(keys), head).items
        return pool.arranged(order, pool.relevance, pool.sizes)

    return reorder


def _turns(values: np.ndarray) -> np.ndarray:
    """Return each value's rank among the distinct ones, missing ones last, which float32 holds exactly."""
    return np.unique(values, return_inverse=True)[1].astype(np.float32)


def _named_key(usage: Usage, name: str) -> np.ndarray:
    """Return each item's value under a key's name. A minus before the name reverses the order."""
    sign, name = -1 if name.startswith("-") else 1, name.removeprefix("-")
    if name == "popularity":
        return sign * usage.popularity.get()
    data = usage.data
    values = _rating_key(data, name) if name in _RATING_KEYS else data.catalogue.numbers(name)
    return sign * np.pad(values, (0, len(usage.data.items) + 1 - len(values)), constant_values=np.nan)


def _rating_key(data: Dataset, name: str) -> np.ndarray:
    raters = data.total("raters")
    if not raters.any():
        raise InputError(f"the key {name!r} needs interactions with ratings")

    def mean(total: str) -> np.ndarray:
        return data.total(total) / np.where(raters, raters, np.nan)

    if name == "variance":
        return mean("squared_ratings") - mean("ratings") ** 2
    return mean("ratings" if name == "mean-rating" else "high_raters")


def _given_key(usage: Usage, key: Any) -> np.ndarray:
    if not isinstance(key, Mapping):
        raise InputError("key must be a name, an item column or a mapping from item to number")
    values = np.full(len(usage.data.items) + 1, np.nan)
    try:
        values[usage.data.items.positions(list(key))] = list(key.values())
    except (TypeError, ValueError) as error:
        raise InputError(f"key must map each item to a number: {error}") from None
    values[-1] = np.nan
    return values
