"""A first score for every item in reach: a fixed mixture of the base's scores, the links and the trend."""

from typing import NamedTuple

import numpy as np

from broaden._numeric.compute import kernel
from broaden._numeric.scores import UNSCORED, Scores
from broaden._numeric.sparse import row_numbers
from broaden.data.histories import Histories
from broaden.data.trend import Trend
from broaden.predictors.influence import link_influence
from broaden.predictors.next.links import Links
from broaden.predictors.next.sequences import DECAYS, RECENT, Recent

_TRENDING = 1000  # items that are scored for everyone
_MIXED = np.array([0, 1, 1, 1, 0], np.float32) / 6  # the weight of each decay's links
_FAINTEST = 1e-6  # even with no weight, the base orders the items that nothing else tells apart


class TrendPart(NamedTuple):
    """The trend's part of each item's score, and the items whose part is largest."""

    values: np.ndarray
    items: np.ndarray

    @classmethod
    def of(cls, trend: Trend, timed: bool) -> "TrendPart":
        values = (trend.shares[:, 1] + trend.shares[:, 2]) * np.float32(0.5 if timed else 0.05)
        best = np.argpartition(-values, min(_TRENDING, len(values)) - 1)[:_TRENDING]
        return cls(values, np.sort(best[values[best] > 0]).astype(np.int32))


class Mixture(NamedTuple):
    scores: Scores  # a row with any positive begins with its history's items, unscored
    bases: np.ndarray  # beside the scores: the base's, over its best in the row
    own: np.ndarray  # the score of each entry of the histories

    @classmethod
    def of(
        cls,
        histories: Histories,
        recent: Recent,
        base: Scores,
        base_weight: float,
        links: Links,
        trend: TrendPart,
    ) -> "Mixture":
        rows, n_items, seen = len(histories), len(trend.values), len(histories.items)
        reached = min(seen, rows * RECENT) * links.widest + rows * len(trend.items)
        room = min(len(base.values) + seen + reached, rows * n_items)
        offsets, items = np.zeros(rows + 1, np.int64), np.empty(room, np.int32)
        values, bases = np.empty(room, np.float32), np.empty(room, np.float32)
        own = np.zeros(seen, np.float32)
        _mix(
            histories.offsets, histories.items, *recent[:3], base.offsets, base.items, base.values,
            base_weight, *links.chances.arrays, *trend, np.zeros(n_items, np.int32), offsets, items, values,
            bases, own,
        )  # fmt: skip
        return cls(Scores(offsets, values[: offsets[-1]], items[: offsets[-1]]), bases, own)


def mixed_influence(
    histories: Histories, items: np.ndarray, links: Links, base: np.ndarray, base_weight: float
) -> np.ndarray:
    """Return what each entry adds to the mixture of each of its row's `items`, given the base's influence."""
    recent, weights = Recent.of(histories), np.zeros(len(histories.items), np.float32)
    real = np.arange(RECENT) < recent.sizes[:, None]
    weights[recent.entries[real]] = recent.decays[real] @ _MIXED
    # The base counts over its best score among the row's items.
    rows, scores = row_numbers(histories.offsets), np.zeros(items.shape, np.float32)
    np.add.at(scores, rows, base)
    scales = max(base_weight, _FAINTEST) / np.abs(scores).max(axis=1, keepdims=True).clip(1e-30)
    return link_influence(histories, weights, links.chances, items) + scales[rows] * base


@kernel
def _mix(
    offsets: np.ndarray,
    seen: np.ndarray,
    sizes: np.ndarray,
    entries: np.ndarray,
    decays: np.ndarray,
    base_offsets: np.ndarray,
    base_items: np.ndarray,
    base_values: np.ndarray,
    base_weight: float,
    link_offsets: np.ndarray,
    targets: np.ndarray,
    chances: np.ndarray,
    trends: np.ndarray,
    trending: np.ndarray,
    places: np.ndarray,
    out_offsets: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
    bases: np.ndarray,
    own: np.ndarray,
) -> None:
    """Write each row's sum of the base's scores, the trend and its latest items' links.

    `places` holds an item's last place in `items`, plus 1; those of earlier rows need no clearing.
    """
    for row in range(len(sizes)):
        first = end = out_offsets[row + 1] = out_offsets[row]
        if not sizes[row]:
            continue
        for item in seen[offsets[row] : offsets[row + 1]]:
            items[end], values[end], bases[end], places[item] = item, trends[item], 0, end + 1
            end += 1
        new, highest = end, np.float32(1e-30)
        for entry in range(np.uint64(base_offsets[row]), np.uint64(base_offsets[row + 1])):
            item = np.uint32(base_items[entry] if len(base_items) else np.int64(entry) - base_offsets[row])
            if base_values[entry] != UNSCORED and places[item] <= first:
                items[np.uint64(end)], bases[np.uint64(end)] = item, base_values[entry]
                values[np.uint64(end)], places[item] = trends[item], end + 1
                highest = max(highest, base_values[entry])
                end += 1
        weight, scale = np.float32(max(base_weight, _FAINTEST)), np.float32(1) / highest
        heard, floor = np.float32(base_weight > 0), np.float32(-1)
        for place in range(np.uint64(new), np.uint64(end)):
            share = max(bases[place] * scale, floor)
            values[place] += weight * np.float32(0.5) * (share + np.sqrt(share * share + np.float32(1e-4)))
            bases[place] = share * heard
        for item in trending:
            if places[item] <= first:
                items[end], values[end], bases[end], places[item] = item, trends[item], 0, end + 1
                end += 1
        for k in range(sizes[row]):
            source, weight = seen[entries[row, k]], np.float32(0)
            if source >= len(link_offsets) - 1:
                continue
            for decay in range(DECAYS):
                weight += decays[row, k, decay] * _MIXED[decay]
            for link in range(np.uint64(link_offsets[source]), np.uint64(link_offsets[source + 1])):
                item = np.uint32(targets[link])
                if places[item] <= first:
                    items[end], values[end], bases[end], places[item] = item, trends[item], 0, end + 1
                    end += 1
                values[np.uint32(places[item] - 1)] += weight * chances[link]
        for place in range(first, new):
            own[offsets[row] + place - first], values[place] = values[place], UNSCORED
        out_offsets[row + 1] = end
