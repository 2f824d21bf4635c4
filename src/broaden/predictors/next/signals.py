"""What is known of a history's candidates: their links to it, their trend and age, and their content."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from broaden._numeric.compute import aligned_zeros, kernel
from broaden._numeric.scores import EVERY_ITEM, Scores
from broaden._numeric.top_k import Top, top
from broaden.data.clock import HALF_LIVES
from broaden.data.histories import Histories
from broaden.data.trend import Trend
from broaden.predictors.next.links import KINDS, Links
from broaden.predictors.next.mixture import Mixture, TrendPart
from broaden.predictors.next.sequences import DECAYS, Recent
from broaden.similarity.vectors import ItemVectors

CANDIDATES = 128
OLD = 1e4  # horizons
_RARE_LINK = np.float32(3e-4)
_SLOTS = CANDIDATES + 16  # and one for all other items, padded to a cache line

# Where each signal, or each group of them, is.
MIXTURE, _RANK, BASE, _SINCE_VISIT, _LIKE_LATEST, _LIKE_ALL = range(6)
_LENGTH, AWAY, _USUAL_POPULARITY, _LAST_POPULARITY, TREND = range(6, 11)
_LINKS = TREND + len(HALF_LIVES) + 3
SIGNALS = _LINKS + DECAYS * KINDS


class Gathered(NamedTuple):
    """A block's first scores, and the signals of each row's best new items."""

    mixture: Mixture
    best: Top  # its items are places in the mixture's rows
    items: np.ndarray  # rows × CANDIDATES, with -1 for padding and for items that no one has taken
    signals: np.ndarray  # logarithms, rows × SIGNALS × CANDIDATES


@dataclass(frozen=True, eq=False)
class Signals:
    """The tables from which signals are read. The trend may have more items than the others."""

    trend: Trend  # of an ordered log, by the number of positives that followed
    links: Links
    features: ItemVectors
    timed: bool
    base_weight: float  # of a row's best base score in the mixture; 0 where items turn over too fast for it

    @cached_property
    def _trend_part(self) -> TrendPart:
        return TrendPart.of(self.trend, self.timed)

    @cached_property
    def by_item(self) -> np.ndarray:
        """Each item's trends, popularity, age and time since its last positive."""
        trend, totals = self.trend, self.trend.totals
        table = np.empty((len(trend.counts), _LINKS - TREND), np.float32)
        table[:, :-3] = trend.shares[:, :-1] + (0.5 / (totals[:-1] + 1) + 1e-5).astype(np.float32)
        table[:, -3] = (trend.counts[:, -1] + 1) / (totals[-1] / len(self.links.usual) + 1)
        for column, times in ((-2, trend.first), (-1, trend.last)):
            table[:, column] = np.fmin((trend.now - times) / trend.clock.horizon, OLD).clip(0) + 0.02
        return table

    def gather(self, histories: Histories, base: Scores) -> Gathered:
        """Mix the first scores, and describe the candidates."""
        rows, recent, links = len(histories), Recent.of(histories), self.links
        mixture = Mixture.of(histories, recent, base, self.base_weight, links, self._trend_part)
        scores, latest = mixture.scores, (histories.items, *recent[:3])
        best = top(Scores(scores.offsets, scores.values, EVERY_ITEM), CANDIDATES)
        items = np.full((rows, CANDIDATES), -1, np.int32)
        signals = np.ones((rows, SIGNALS, CANDIDATES), np.float32)
        _describe(
            histories.offsets, *latest, recent.latest, scores.offsets, scores.items, mixture.bases, *best,
            self.by_item, self.trend.counts, self.trend.now if self.timed else -np.inf,
            self.trend.clock.horizon, items, signals,
        )  # fmt: skip
        _follow(
            *latest, links.offsets, links.targets, links.counts, links.scales, links.spare, links.shares,
            items, np.zeros(len(self.by_item), np.uint8), aligned_zeros(DECAYS + 1, KINDS, _SLOTS), signals,
        )  # fmt: skip
        dense, sparse = self.features.dense, self.features.sparse
        if width := dense.shape[1] + sparse.width:
            _compare(*latest, dense, *sparse.arrays, items, np.zeros((2, width), np.float32), signals)
        return Gathered(mixture, best, items, np.log(signals, out=signals))


@kernel
def _describe(
    seen_offsets: np.ndarray,
    seen: np.ndarray,
    sizes: np.ndarray,
    entries: np.ndarray,
    decays: np.ndarray,
    latest: np.ndarray,
    offsets: np.ndarray,
    items: np.ndarray,
    bases: np.ndarray,
    places: np.ndarray,
    mixture: np.ndarray,
    counts: np.ndarray,
    by_item: np.ndarray,
    positives: np.ndarray,
    now: float,
    horizon: float,
    chosen: np.ndarray,
    signals: np.ndarray,
) -> None:
    """Write all signals but those of links and content. A signed x is written as e^asinh(x)."""
    popularity, age = by_item.shape[1] - 3, by_item.shape[1] - 2
    for row in range(len(sizes)):
        if not sizes[row]:
            continue
        out, away, taste = signals[row], min(max(now - latest[row], 0) / horizon, OLD), 0.0
        for k in range(sizes[row]):
            taste += decays[row, k, 2] * np.log(by_item[seen[entries[row, k]], popularity])
        length, typical = seen_offsets[row + 1] - seen_offsets[row], np.exp(taste)
        for k in range(CANDIDATES):
            out[_LENGTH, k], out[AWAY, k], out[_USUAL_POPULARITY, k] = length, away + 0.005, typical
            out[_LAST_POPULARITY, k] = by_item[seen[entries[row, 0]], popularity]
        for k in range(counts[row]):
            place = offsets[row] + places[row, k]
            item = items[place]
            # Nothing can be learned of untaken items: those of a past moment are known to have sold later.
            if positives[item, -1] == 0:
                continue
            chosen[row, k] = item
            out[MIXTURE, k], out[_RANK, k] = mixture[row, k] + 1e-5, k + 2
            for signal, x in ((BASE, 10.0 * bases[place]), (_SINCE_VISIT, 5 * (by_item[item, age] - away))):
                root = abs(x) + np.sqrt(x * x + 1)
                out[signal, k] = root if x > 0 else 1 / root
            for column in range(by_item.shape[1]):
                out[TREND + column, k] = by_item[item, column]


@kernel
def _follow(
    seen: np.ndarray,
    sizes: np.ndarray,
    entries: np.ndarray,
    decays: np.ndarray,
    offsets: np.ndarray,
    targets: np.ndarray,
    counts: np.ndarray,
    scales: np.ndarray,
    spare: np.ndarray,
    usual: np.ndarray,
    chosen: np.ndarray,
    slots: np.ndarray,
    scratch: np.ndarray,
    signals: np.ndarray,
) -> None:
    """Write each candidate's chance by each decay and kind of link, over its usual share.

    That is 1 for an item that came after the fit. A source's counts are first laid out by candidate, with no
    branch, so that each decay adds them as vectors. `slots` counts down from CANDIDATES to 0, for the rest.
    """
    sums, counted, one = scratch[:DECAYS], scratch[DECAYS], np.float32(1)
    for row in range(len(sizes)):
        for k in range(CANDIDATES):
            if chosen[row, k] >= 0:
                slots[chosen[row, k]] = CANDIDATES - k
        for decay in range(DECAYS):
            for kind in range(KINDS):
                for k in range(CANDIDATES):
                    sums[decay, kind, k] = 0
        for k in range(sizes[row]):
            source = seen[entries[row, k]]
            if source >= len(usual) or offsets[source] == offsets[source + 1]:
                continue
            for link in range(np.uint64(offsets[source]), np.uint64(offsets[source + 1])):
                slot = np.uint32(CANDIDATES - slots[np.uint32(targets[link])])
                for kind in range(KINDS):
                    counted[kind, slot] = counts[link, kind]
            for kind in range(KINDS):
                for decay in range(DECAYS):
                    weight = decays[row, k, decay] * scales[source, kind]
                    for place in range(CANDIDATES if weight > 0 else 0):
                        sums[decay, kind, place] += weight * counted[kind, place]
                for place in range(CANDIDATES):
                    counted[kind, place] = 0
        shares = counted[0]
        for k in range(CANDIDATES):
            item = chosen[row, k]
            if item >= 0:
                slots[item], shares[k] = 0, usual[item] if item < len(usual) else 0
        for decay in range(DECAYS):
            for kind in range(KINDS):
                left = np.float32(sizes[row] < 2 and decay == DECAYS - 1)
                for k in range(sizes[row]):
                    source = seen[entries[row, k]]
                    left += decays[row, k, decay] * (spare[source, kind] if source < len(usual) else one)
                out = signals[row, _LINKS + decay * KINDS + kind]
                for k in range(CANDIDATES):
                    out[k] = (sums[decay, kind, k] + left * shares[k] + _RARE_LINK) / (shares[k] + _RARE_LINK)
        for k in range(CANDIDATES):
            shares[k] = 0


@kernel
def _compare(
    seen: np.ndarray,
    sizes: np.ndarray,
    entries: np.ndarray,
    decays: np.ndarray,
    dense: np.ndarray,
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    chosen: np.ndarray,
    profiles: np.ndarray,
    signals: np.ndarray,
) -> None:
    """Write each candidate's mean cosine with the latest positives, and with all that are recent."""
    width, lately, always = dense.shape[1], profiles[0], profiles[1]
    for row in range(len(sizes)):
        for k in range(sizes[row]):
            item, quick, slow = seen[entries[row, k]], decays[row, k, 1], decays[row, k, 3]
            if item < len(dense):
                for column in range(width):
                    lately[column] += quick * dense[item, column]
                    always[column] += slow * dense[item, column]
                for entry in range(np.uint64(offsets[item]), np.uint64(offsets[item + 1])):
                    lately[np.uint32(width + columns[entry])] += quick * values[entry]
                    always[np.uint32(width + columns[entry])] += slow * values[entry]
        for k in range(chosen.shape[1]):
            item = chosen[row, k]
            if 0 <= item < len(dense):
                quick = slow = np.float32(1)
                for column in range(width):
                    quick += lately[column] * dense[item, column]
                    slow += always[column] * dense[item, column]
                for entry in range(np.uint64(offsets[item]), np.uint64(offsets[item + 1])):
                    quick += lately[np.uint32(width + columns[entry])] * values[entry]
                    slow += always[np.uint32(width + columns[entry])] * values[entry]
                signals[row, _LIKE_LATEST, k] = max(quick, 0.1) ** 4
                signals[row, _LIKE_ALL, k] = max(slow, 0.1) ** 4
        for column in range(width):
            lately[column] = always[column] = 0
        for k in range(sizes[row]):
            item = seen[entries[row, k]]
            if item < len(dense):
                for entry in range(offsets[item], offsets[item + 1]):
                    lately[width + columns[entry]] = always[width + columns[entry]] = 0
