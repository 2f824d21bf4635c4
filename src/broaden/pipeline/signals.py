"""The signals of any ranker's candidates, from which `tune` learns their relevance.

They are every product of three small sets of terms: on the user's activity and spread of scores, on the
score and rank, and on the item's popularity.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from broaden._numeric.compute import spans
from broaden._numeric.pool import HEAD
from broaden._numeric.scores import UNSCORED, Scores
from broaden._numeric.top_k import Top, top
from broaden.data.histories import Histories
from broaden.predictors.learned import Examples, LearnedRelevance
from broaden.variety.scales import score_spreads

_DEPTH = 1000  # scores are measured up from this rank
RANKER_SIGNALS = 3 * 4 * 3  # user, score and item terms
_CELLS_AT_ONCE = 2**13  # candidates whose signals stay in cache
_DRAWN = 256  # ranks, at most, whose candidates are learned from


class Ranked(NamedTuple):
    """A block's candidates, best first, and what else their signals are made from."""

    items: np.ndarray  # those of `best`, with the blank for strangers
    best: Top
    histories: Histories
    popularity: np.ndarray


Example = tuple[Ranked, np.ndarray]  # and what each candidate turned out to be worth


@dataclass(frozen=True, eq=False)
class Learned:
    """A learned relevance, and the scales in which its signals are measured."""

    relevance: LearnedRelevance
    score_spread: float  # with 0, each row's own, so that rescaling the scores changes nothing
    interactions: float  # in the data that `ranges` describe
    ranges: np.ndarray  # float32: the lowest, mean and highest log popularity, log activity and log spread
    unit: float  # of worth

    @classmethod
    def fit(cls, examples: list[Example], score_spread: float) -> "Learned":
        """Learn what candidates are worth, in units of the median user's spread of that."""
        heads = [_raw(block._replace(items=block.items[:, :HEAD]), score_spread) for block, _ in examples]
        columns = [np.concatenate([raw.ravel() for raw in part]) for part in zip(*heads, strict=True)]
        ranges = np.array([[one.min(), one.mean(), one.max()] for one in columns[:3]], np.float32)
        # Further down, a candidate stands for those since the last that was drawn.
        ranks = np.unique(np.geomspace(1, max(worth.shape[1] for _, worth in examples), _DRAWN).astype(int))
        most, parts = max(worth.max() for _, worth in examples), []
        for block, worth in examples:
            places = np.minimum(ranks, worth.shape[1]) - 1
            signals = np.concatenate(
                [some[:, :, places] for _, some in _signals(block, score_spread, ranges)]
            )
            weights = np.diff(places, prepend=-1).astype(np.float32) * (block.items[:, places] >= 0)
            parts += [
                Examples(signals, worth[:, places].clip(0) / most, weights, np.arange(len(worth)) % 2 > 0)
            ]
        # The products serve as hidden units would, which take many times as long over a whole pool.
        relevance = LearnedRelevance.fit(parts, seed=0, hidden=0)[0]
        model = cls(relevance, score_spread, float(examples[0][0].popularity.sum()), ranges, 1.0)
        spreads = [score_spreads(top(Scores.dense(model.worth(block)), HEAD)) for block, _ in examples[:16]]
        return replace(model, unit=float(np.median(np.concatenate(spreads))) or 1.0)

    def adapted(self, popularity: np.ndarray, score_spread: float) -> "Learned":
        """Return it for a ranker fitted to more of the same data, in which every count is higher."""
        interactions = float(popularity.sum())
        shift = np.array([[1], [1], [0]], np.float32) * math.log(interactions / self.interactions)
        spread = self.score_spread and (score_spread or self.score_spread)
        return replace(self, score_spread=spread, interactions=interactions, ranges=self.ranges + shift)

    def worth(self, block: Ranked) -> np.ndarray:
        worth = np.empty(block.items.shape, np.float32)
        for rows, signals in _signals(block, self.score_spread, self.ranges):
            worth[rows] = self.relevance.worth(signals)
        return np.where(block.items >= 0, worth / np.float32(self.unit), UNSCORED)


def _raw(block: Ranked, score_spread: float) -> list[np.ndarray]:
    """Return log popularity, log activity and log spread, and each row's unit of score."""
    own = score_spreads(block.best)
    units = np.full_like(own, score_spread) if score_spread else np.where(own > 0, own, 1)
    popularity = np.log(1 + block.popularity.take(block.items))
    return [popularity, np.log1p(block.histories.sizes), np.log(np.maximum(own / units, 0.1)), units]


def _signals(block: Ranked, score_spread: float, ranges: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield some of the block's rows at a time, and their signals."""
    *raw, units = _raw(block, score_spread)
    known, active, spread = (
        (np.clip(values, low, high) - mean).astype(np.float32, copy=False)
        for values, (low, mean, high) in zip(raw, ranges, strict=True)
    )
    _, scores, sizes = block.best
    base = np.where(sizes > 0, scores[np.arange(len(sizes)), np.minimum(sizes, _DEPTH) - 1], 0)
    lead = np.clip((scores - base[:, None]) / (10 * units[:, None]), -10, 100).astype(np.float32)
    rank, one = (np.arange(lead.shape[1], dtype=np.float32) + 3) ** -0.5, np.float32(1)
    by_user, by_score, by_item = (
        np.stack(np.broadcast_arrays(one, *terms), axis=1)
        for terms in ((active, spread), (lead, np.log(1 + 3 * lead.clip(0)), rank), (known, known * known))
    )
    for span in spans(len(sizes), max(_CELLS_AT_ONCE // len(rank), 1)):
        rows = slice(*span)
        pairs = by_score[rows, None, :, None] * by_item[rows, None, None]
        signals = (by_user[rows, :, None, None, None] * pairs).reshape(-1, RANKER_SIGNALS, len(rank))
        yield rows, signals
