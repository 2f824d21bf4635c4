"""Distances d = 1 − cosine between items, exact on any catalogue.

Slots are visited item by item, so each pair that occurs is computed once however many lists hold it. Only
where many lists share few items, as in a sweep, are those items' cosines put in a table.
An item with no vector (no rating, no category) has no distance to anything and is left out.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from broaden._numeric.compute import kernel, parallel, run_spans
from broaden._numeric.cooccurrence import positions_of
from broaden._numeric.products import gram
from broaden._numeric.sparse import Sparse
from broaden._numeric.top_k import discounts
from broaden.data.events import grouped
from broaden.data.histories import Histories
from broaden.metrics.exposure import exposure_counts
from broaden.metrics.slots import as_codes, ratio

EXACT_SPREAD_ITEMS = 6000
_TABLED_ITEMS = 4096
_STRIPES = 16
_AHEAD = 256


@dataclass(frozen=True, eq=False)
class Diversity:
    """Intra-list distances, one a list; NaN for a list with fewer than two items that have a vector."""

    ild: np.ndarray  # the mean distance over its pairs
    min_distance: np.ndarray  # that of its two closest items
    near_duplicates: np.ndarray  # the share of its pairs that are at least as alike as was asked
    seen_sameness: np.ndarray  # each item's mean similarity to those above it, under nDCG's discount


class Distances:
    """Cosine distances between items whose vectors have a sparse part, a dense part or both.

    Parameters
    ----------
    sparse : Sparse, items × features
        The sparse part.
    dense : float array, items × dimensions, optional
        The dense part.
    by_feature : Sparse, optional
        The transpose of `sparse`, if it is at hand.

    Examples
    --------
    >>> seen = broaden.fit({"user": [1, 2, 2], "item": [7, 7, 8]}, "popular").data.histories
    >>> metrics.Distances.of_behaviour(seen).within(np.array([[0, 1]])).ild.round(2)
    array([0.29])
    """

    def __init__(
        self, sparse: Sparse, dense: np.ndarray | None = None, by_feature: Sparse | None = None
    ) -> None:
        self._by_item = sparse
        self._by_feature = sparse.transposed() if by_feature is None else by_feature
        self._dense = np.require(
            np.empty((len(sparse), 0)) if dense is None else dense, np.float32, ["C", "W"]
        )
        squares = sparse.row_sums(np.square(sparse.values)) + np.square(self._dense).sum(axis=1)
        self.known = squares > 0
        self._scales = np.nan_to_num(ratio(1, np.sqrt(squares)))
        # A pair is computed by its item with the longer vector, which then reads only the shorter one.
        self._length_ranks = np.argsort(sparse.sizes, kind="stable").argsort().astype(np.int32)

    @classmethod
    def of_behaviour(cls, histories: Histories) -> "Distances":
        """Build from histories: the zero-filled cosine over ratings, or over likings without them."""
        by_user = histories.behaviour()
        return cls(by_user.transposed(), by_feature=by_user)

    def __len__(self) -> int:
        return len(self._by_item)

    def within(self, lists: np.ndarray, alike: float = np.inf) -> Diversity:
        """Measure the diversity within each list.

        Parameters
        ----------
        lists : int array, users × N
            Or settings × users × N at once, which shares the work.
        alike : float, optional
            The similarity from which a pair counts among the near-duplicates.

        Returns
        -------
        Diversity
        """
        if lists.ndim > 2:  # a user's lists share most items, so they are best kept together in memory
            by_user = np.moveaxis(lists, -2, 0)
            found = self.within(by_user.reshape(-1, lists.shape[-1]), alike)
            parts = vars(found).values()
            return Diversity(*(np.moveaxis(part.reshape(by_user.shape[:-1]), 0, -1) for part in parts))
        rows = np.array(self._known_only(lists))
        gaps = ((rows[:, :-1] < 0) & (rows[:, 1:] >= 0)).any(axis=1)
        rows[gaps] = np.take_along_axis(rows[gaps], np.argsort(rows[gaps] < 0, stable=True), 1)
        total, greatest, near, seen = self._pair_summaries(rows, alike)
        sizes, weights = (rows >= 0).sum(axis=1), pair_weights(rows.shape[1])
        pairs, weighed = sizes * (sizes - 1) / 2, np.append(0, np.cumsum(weights * np.arange(len(weights))))
        return Diversity(
            ild=np.maximum(1 - ratio(total, pairs), 0),
            min_distance=np.maximum(np.where(sizes > 1, 1 - greatest, np.nan), 0),
            near_duplicates=ratio(near, pairs),
            seen_sameness=ratio(seen, weighed[sizes]),
        )

    def _pair_summaries(self, lists: np.ndarray, alike: float) -> np.ndarray:
        """Return 4 × lists: the summed cosines, the greatest, how many are `alike`, and the sum by place.

        Padding must come last.
        """
        counts = exposure_counts(lists, len(self))
        shown = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]  # the busy ones share a cache
        if len(shown) <= _TABLED_ITEMS and lists.size * lists.shape[1] > 4 * len(shown) ** 2:
            table, places = self._cosines(shown), positions_of(shown, len(self) + 1).take(lists)
            summaries, weights = np.empty((4, len(lists))), pair_weights(lists.shape[1])
            run_spans(_look_up_pairs, len(lists), 8192, places, table, weights, float(alike), summaries)
            return summaries
        offsets = np.arange(len(lists) + 1, dtype=np.int64) * lists.shape[1]
        by_slot = self._similarities(lists, offsets, lists.reshape(-1), True, alike)
        summaries = by_slot.sum(axis=2, dtype=np.float64)
        summaries[1] = by_slot[1].max(axis=1, initial=-1)
        return summaries

    def to_history(self, lists: np.ndarray, history: Sparse) -> np.ndarray:
        """Each slot's mean distance to the items in the same row of `history`; NaN where there is none."""
        if (len(history), history.width) != (len(lists), len(self)):
            raise ValueError("the histories do not belong to these lists and items")
        rows, history = self._known_only(lists), history.where(self.known[history.columns])
        sums = self._similarities(rows, history.offsets, history.columns, False, np.inf)[0]
        return np.where(rows >= 0, 1 - ratio(sums, history.sizes[:, None]), np.nan)

    def to_catalogue(self) -> np.ndarray:
        """Each item's mean distance to all the others."""
        by_item, by_feature = self._by_item, self._by_feature
        totals = by_feature.row_sums(by_feature.values * self._scales[by_feature.columns])
        products = by_item.row_sums(by_item.values * totals[by_item.columns])
        products += self._dense @ (self._scales @ self._dense)
        return np.where(self.known, 1 - ratio(products * self._scales - 1, self.known.sum() - 1), np.nan)

    def over_all_pairs(self) -> tuple[float, float]:
        """The mean and SD of d. Past EXACT_SPREAD_ITEMS items, the SD is that of a seeded sample of them."""
        items = np.flatnonzero(self.known)
        if len(items) < 2:
            return np.nan, np.nan
        mean = float(self.to_catalogue()[items].mean())
        items = np.random.default_rng(0).permutation(items)[:EXACT_SPREAD_ITEMS]
        table = self._cosines(items)
        np.fill_diagonal(table, 0)
        pairs = len(items) * (len(items) - 1)
        squares = np.einsum("ij,ij->i", table, table).sum(dtype=np.float64)
        return mean, float(np.sqrt(max(squares / pairs - (table.sum(dtype=np.float64) / pairs) ** 2, 0)))

    def _cosines(self, items: np.ndarray) -> np.ndarray:
        table = gram(self._by_item.take(items).scaled(self._scales[items]).transposed())
        if self._dense.size:
            units = self._dense[items] * self._scales[items, None].astype(np.float32)
            table += units @ units.T
        return table

    def _known_only(self, lists: np.ndarray) -> np.ndarray:
        lists = as_codes(lists, len(self))
        return lists if self.known.all() else np.where(self.known[lists], lists, np.int32(-1))

    def _similarities(
        self, lists: np.ndarray, offsets: np.ndarray, partners: np.ndarray, once: bool, alike: float
    ) -> np.ndarray:
        """Return 4 × lists × N: each slot's cosines with its row's partners, as in `_pair_summaries`.

        `once` counts a pair for only one of its slots.
        """
        starts, slots = grouped(lists.reshape(-1) + 1, len(self) + 1)
        starts = starts[1:]  # past the padding
        shown = np.flatnonzero(np.diff(starts))
        shown = shown[np.argsort(self._length_ranks[shown])]  # neighbours then read much the same rows
        found, weights = np.zeros((4, lists.size), np.float32), pair_weights(np.diff(offsets).max(initial=0))
        found[1], weights = -1, np.pad(weights, (0, lists.shape[1]))

        def work(items: np.ndarray) -> None:
            scratch = np.zeros(len(self._by_feature), np.float32), np.zeros(len(self))
            # `met` has a spare place, and a last one whose write keeps `_touch` from being compiled away.
            marks = np.full(len(self), -1, np.int32), np.empty(len(self) + 2, np.int32)
            _compare(
                items, starts, slots, lists.shape[1], offsets, partners, self._length_ranks, once,
                self._by_item.arrays, self._by_feature.arrays, self._dense, self._scales,
                *scratch, *marks, float(alike), weights, found,
            )  # fmt: skip

        stripes = _STRIPES if len(slots) > 2000 else 1
        parallel(work, [shown[first::stripes].copy() for first in range(stripes)])
        return found.reshape(4, *lists.shape)


def pair_weights(n: int) -> np.ndarray:
    """Return what a pair counts in seen sameness, by the place of its lower item."""
    return np.append(0, discounts(n)[1:] / np.arange(1, n))


def z_diversity(ild: np.ndarray, mean: float, spread: float) -> np.ndarray:
    """Each list's intra-list distance as a z-score.

    Parameters
    ----------
    ild : float array, one a list
        From `Distances.within`.
    mean, spread : float
        The mean and SD of all distances, from `Distances.over_all_pairs`.

    Returns
    -------
    float array, one a list

    Examples
    --------
    >>> metrics.z_diversity(np.array([0.75]), mean=0.5, spread=0.125)
    array([2.])
    """
    return ratio(ild - mean, spread)


@kernel
def _look_up_pairs(
    start: int,
    stop: int,
    lists: np.ndarray,
    table: np.ndarray,
    weights: np.ndarray,
    alike: float,
    out: np.ndarray,
) -> None:
    for row in range(start, stop):
        total, greatest, near, seen = 0.0, np.float32(-1), 0, 0.0
        for place in range(lists.shape[1]):
            for above in range(place if lists[row, place] >= 0 else 0):
                cosine = table[np.uint32(lists[row, place]), np.uint32(lists[row, above])]
                total, seen = total + cosine, seen + weights[place] * cosine
                greatest, near = max(greatest, cosine), near + (cosine >= alike)
        out[0, row], out[1, row], out[2, row], out[3, row] = total, greatest, near, seen


@kernel
def _compare(
    items: np.ndarray,
    starts: np.ndarray,
    slots: np.ndarray,
    width: int,
    offsets: np.ndarray,
    partners: np.ndarray,
    length_ranks: np.ndarray,
    once: bool,
    by_item: Any,
    by_feature: Any,
    dense: np.ndarray,
    scales: np.ndarray,
    scattered: np.ndarray,
    products: np.ndarray,
    met_by: np.ndarray,
    met: np.ndarray,
    alike: float,
    weights: np.ndarray,
    found: np.ndarray,
) -> None:
    for item in items:
        limit = length_ranks[item] if once else len(length_ranks)
        count = 0
        for first in range(starts[item], starts[item + 1], _AHEAD):
            last = min(first + _AHEAD, starts[item + 1])
            met[-1] = _touch(first, last, slots, width, offsets, partners)
            for place in range(first, last):
                row = slots[place] // width
                for entry in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
                    other = np.uint32(partners[entry] if partners[entry] >= 0 else item)
                    met[np.uint64(count)] = other
                    count += (met_by[other] != item) & (length_ranks[other] < limit)
                    met_by[other] = item
        _sparse_products(item, met[:count], by_item, by_feature, scattered, products)
        for other in met[:count]:
            product = products[other]
            for axis in range(dense.shape[1]):
                product += dense[item, axis] * dense[other, axis]
            products[other] = product * scales[item] * scales[other]
        for first in range(starts[item], starts[item + 1], _AHEAD):
            last = min(first + _AHEAD, starts[item + 1])
            met[-1] = _touch(first, last, slots, width, offsets, partners)
            for place in range(first, last):
                slot, total, greatest, near, seen = slots[place], 0.0, -1.0, 0.0, 0.0
                row, rank = slot // width, slot % width
                for entry in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
                    other = np.uint32(partners[entry] if partners[entry] >= 0 else item)
                    counted = np.float64(length_ranks[other] < limit)
                    total += counted * products[other]
                    greatest = max(greatest, counted * (products[other] + 1) - 1)
                    near += counted * (products[other] >= alike)
                    seen += counted * products[other] * weights[max(rank, np.int64(entry) - offsets[row])]
                found[0, slot], found[1, slot], found[2, slot], found[3, slot] = total, greatest, near, seen


@kernel
def _touch(
    first: int, last: int, slots: np.ndarray, width: int, offsets: np.ndarray, partners: np.ndarray
) -> int:
    """Read the ends of these slots' rows in one tight loop, so that their cache misses overlap."""
    total = 0
    for place in range(first, last):
        row = slots[place] // width
        if offsets[row + 1] > offsets[row]:
            total += partners[offsets[row]] + partners[offsets[row + 1] - 1]
    return total


@kernel
def _sparse_products(
    item: int, others: np.ndarray, by_item: Any, by_feature: Any, scattered: np.ndarray, products: np.ndarray
) -> None:
    """Set products[other] to <item, other>, walking their vectors or its features, whichever is shorter."""
    offsets, features, values = by_item
    feature_offsets, feature_items, weights = by_feature
    own = range(offsets[item], offsets[item + 1])
    saving = 0
    for other in others:
        products[other] = 0.0
        saving += offsets[other + 1] - offsets[other]
    for entry in own:
        # A scattered sum costs about two gathered ones.
        saving -= 2 * (feature_offsets[features[entry] + 1] - feature_offsets[features[entry]])
    if saving > 0:
        for entry in own:
            feature, value = features[entry], values[entry]
            for place in range(np.uint64(feature_offsets[feature]), np.uint64(feature_offsets[feature + 1])):
                products[np.uint32(feature_items[place])] += value * weights[place]
        return
    for entry in own:
        scattered[features[entry]] = values[entry]
    for other in others:
        total = np.float32(0)
        for place in range(np.uint64(offsets[other]), np.uint64(offsets[other + 1])):
            total += values[place] * scattered[np.uint32(features[place])]
        products[other] = total
    for entry in own:
        scattered[features[entry]] = 0
