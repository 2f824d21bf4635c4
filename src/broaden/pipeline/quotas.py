"""Adds the candidates that rules may need, however low they score."""

from typing import Any, NamedTuple

import numpy as np

from broaden._numeric.compute import kernel
from broaden._numeric.scores import Scores
from broaden._numeric.sparse import offsets_of
from broaden._numeric.top_k import Top
from broaden.pipeline.fallback import widened


class Quota(NamedTuple):
    members: np.ndarray  # bool, one an item and a last one for an empty slot
    wanted: int  # a row's candidates hold so many members, if the ranker scores them
    required: int  # and the fallback makes them up to so many


class Quotas(NamedTuple):
    """Several quotas, one a row, as kernels read them."""

    members: np.ndarray
    wanted: np.ndarray
    required: np.ndarray
    offsets: np.ndarray  # into `codes`, which list the members
    codes: np.ndarray

    @classmethod
    def of(cls, quotas: list[Quota], off_sale: np.ndarray | None) -> "Quotas | None":
        """Return the quotas over the items that are on offer, or None if there are no quotas."""
        if not quotas:
            return None
        members, wanted, required = map(np.array, zip(*quotas, strict=True))
        if off_sale is not None:
            members[:, : len(off_sale) - 1] &= ~off_sale[:-1]
        codes = [np.flatnonzero(row) for row in members]
        return cls(members, wanted, required, offsets_of(np.array(list(map(len, codes)))), np.hstack(codes))

    def met(self, best: Top, scores: Scores, depth: int) -> tuple[Top, np.ndarray]:
        """Return `best` with the next best members added, and the quotas that need the fallback."""
        n_items = self.members.shape[1] - 1
        best = widened(best, min(best.items.shape[1] + int(self.wanted.sum()), n_items))
        short = np.zeros(len(self.wanted), bool)
        spare = np.zeros(n_items, np.int8), np.empty(n_items + 1, np.int32), np.empty(n_items + 1)
        _add(tuple(self), scores.offsets, scores.values, scores.items, depth, spare, short, *best)
        return best, np.flatnonzero(short)


@kernel
def _insert(items: np.ndarray, scores: np.ndarray, first: int, place: int, item: int, score: float) -> None:
    """Put an item among those from `first` up to `place`, which are in order of falling score."""
    while place > first and scores[place - 1] < score:
        items[place], scores[place] = items[place - 1], scores[place - 1]
        place -= 1
    items[place], scores[place] = item, score


@kernel
def _add(
    quotas: Any,
    offsets: np.ndarray,
    values: np.ndarray,
    named: np.ndarray,
    depth: int,
    spare: Any,
    short: np.ndarray,
    items: np.ndarray,
    scores: np.ndarray,
    sizes: np.ndarray,
) -> None:
    (members, wanted, required, starts, codes), (held, more, more_scores) = quotas, spare
    dense = len(named) < len(values)
    for row in range(len(sizes)):
        own, cut = values[offsets[row] : offsets[row + 1]], sizes[row]
        names = named[offsets[row] : offsets[row + 1]]
        for item in items[row, :cut]:
            held[item] = 1  # and 2 for one that is added
        for quota in range(len(wanted)):
            has, found, lowest, counts = 0, 0, -np.inf, members[quota]
            for item in items[row, :cut]:
                has += counts[item]
            lacking, listed = wanted[quota] - has, codes[starts[quota] : starts[quota + 1]]
            for k in range((len(listed) if dense else len(own)) if lacking > 0 and cut >= depth else 0):
                item = listed[k] if dense else names[k]
                score = own[item if dense else k]
                if score > lowest and counts[item] and held[item] != 1:
                    _insert(more, more_scores, 0, found, item, score)
                    found = min(found + 1, lacking)
                    lowest = more_scores[found - 1] if found == lacking else lowest
            short[quota] |= has + found < required[quota]
            for k in range(found):
                if not held[more[k]]:
                    _insert(items[row], scores[row], cut, sizes[row], more[k], more_scores[k])
                    held[more[k]] = 2
                    sizes[row] += 1
        for item in items[row, : sizes[row]]:
            held[item] = 0
