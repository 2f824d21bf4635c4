"""`item-knn`: an item's rating from the person's ratings of the most similar items (Sarwar et al. 2001)."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from broaden._numeric.compute import kernel, parallel, spans, stream
from broaden._numeric.cooccurrence import best_cosines
from broaden._numeric.machine import require_memory
from broaden._numeric.products import gram, stacked
from broaden._numeric.progress import track
from broaden._numeric.propagation import propagate
from broaden._numeric.scores import Scores
from broaden._numeric.sparse import Sparse
from broaden._numeric.top_k import nearest
from broaden.data.dataset import Dataset
from broaden.data.histories import Histories
from broaden.errors import InputError
from broaden.predictors.influence import each_history, link_influence
from broaden.predictors.knn.neighbourhood import (
    Neighbourhood,
    RowSimilarity,
    descending_order,
    l1_normalised,
    moments,
)
from broaden.predictors.ratings import RatingScale, ScalePredictor

MOST_ITEMS = 2**16 - 1  # ranks are 16 bits wide
_ROWS_A_TASK = 64
_TILE = 512
_POPULARITY_POWER = 0.25  # similar ratings alone would lead from a click to items that few people like
_NO_TABLE = np.empty((0, 0), np.float32)


@dataclass(frozen=True, eq=False)
class ItemKnn(ScalePredictor):
    """Item-based k nearest neighbours.

    It predicts centre_i + spread_i · Σ s_ij z_uj / Σ |s_ij|, over the k items most like i that u rated.
    Data without ratings needs no table of all pairs, and keeps only `links` to each item's k nearest.
    """

    name: ClassVar[str] = "item-knn"
    summable: ClassVar[bool] = True
    unsummable_parameters: ClassVar[tuple[str, ...]] = ("measure", "shrinkage")

    options: Neighbourhood
    scale: RatingScale
    centres: np.ndarray  # float32
    spreads: np.ndarray  # float32
    similarities: np.ndarray  # float32, symmetric, 0 on the diagonal; up to the last item with a rating
    ranks: np.ndarray  # uint16: [j, i] is j's place among the neighbours of i
    links: Sparse

    @classmethod
    def fit(
        cls,
        data: Dataset,
        seed: int,
        k: int = 40,
        measure: str = "cosine",
        normalisation: str = "mean",
        shrinkage: float | None = None,
        weighted: bool = True,
        keep_negative: bool = False,
        min_support: int | None = None,
    ) -> Self:
        options = Neighbourhood.of(k, measure, normalisation, shrinkage, weighted, keep_negative)
        scale = RatingScale.of(data, min_support)
        if not scale.has_ratings:
            options.refuse_rating_options(cls.name)
            return cls._of_links(options, scale, best_cosines(data.products(Histories.liked), options.k))
        width = int(np.flatnonzero(scale.counts)[-1]) + 1  # the item table's own items come last
        require_table(width)

        def rated(histories: Histories) -> Sparse:
            return replace(histories.rated(), width=width)

        if options.is_plain_cosine:
            totals = data.total("ratings")[:width]
            return cls.from_products(data.products(rated).table(), totals, scale, options)
        by_item = rated(data.histories).transposed()
        table = _similarities(by_item, options)
        return cls._of_table(options, scale, options.baselines(*moments(by_item), scale), table)

    @classmethod
    def from_products(
        cls, products: np.ndarray, totals: np.ndarray, scale: RatingScale, options: Neighbourhood
    ) -> Self:
        """Fit with the plain cosine from sums over users, which may be added up from parts of them.

        `products` is float32 XᵀX and is overwritten, and `totals` are X's column sums. X holds the
        ratings or, where `scale` has none, the weights of the positives.
        """
        squares = products.diagonal().astype(np.float64)
        _to_cosines(products, options.keep_negative and scale.has_ratings)
        if scale.has_ratings:
            baselines = options.baselines(scale.counts[: len(totals)], totals, squares, scale)
            return cls._of_table(options, scale, baselines, products)
        np.fill_diagonal(products, 0)
        blocks = [Scores.dense(products[slice(*span)]) for span in spans(len(products), _ROWS_A_TASK)]
        links = parallel(lambda block: nearest(block, options.k, len(products)), blocks)
        return cls._of_links(options, scale, stacked(links, len(products)))

    @classmethod
    def _of_links(cls, options: Neighbourhood, scale: RatingScale, links: Sparse) -> Self:
        unused = np.empty(0, np.float32)
        return cls(options, scale, unused, unused, _NO_TABLE, _NO_TABLE.astype(np.uint16), links)

    @classmethod
    def _of_table(
        cls,
        options: Neighbourhood,
        scale: RatingScale,
        baselines: tuple[np.ndarray, np.ndarray],
        table: np.ndarray,
    ) -> Self:
        np.fill_diagonal(table, 0)
        ranks = np.empty(table.shape, np.uint16)

        def rank(span: tuple[int, int]) -> None:
            columns = np.empty((len(table), span[1] - span[0]), np.uint16)
            _invert_orders(descending_order(table[slice(*span)]), columns)
            ranks[:, slice(*span)] = columns

        parallel(rank, spans(len(table), _ROWS_A_TASK))
        n_items = len(scale.counts)
        centres, spreads = np.full((2, n_items), [[scale.mean], [scale.deviation]], np.float32)
        centres[: len(table)], spreads[: len(table)] = baselines
        return cls(options, scale, centres, spreads, table, ranks, Sparse.empty(n_items, n_items))

    def block_size(self, n_items: int) -> int:
        return min(32, super().block_size(n_items)) if self.scale.has_ratings else 128

    def _normalised(self, ratings: Sparse) -> Sparse:
        return ratings.with_values(
            (ratings.values - self.centres[ratings.columns]) / self.spreads[ratings.columns]
        )

    def _sums(self, values: Sparse, k: int, weighted: bool) -> tuple[np.ndarray, np.ndarray]:
        """Σ s·value and Σ |s| over each item's k nearest in each row."""
        sums, masses = np.zeros((2, len(values), values.width), np.float32)
        values = values.where(values.columns < len(self.ranks))
        scratch = np.empty((3, _TILE), np.uint16)
        _sum_nearest(*values.arrays, self.similarities, self.ranks, k, weighted, *scratch, sums, masses)
        return sums, masses

    def _estimate(self, ratings: Sparse, users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sums, masses = self._sums(self._normalised(ratings), self.options.k, self.options.weighted)
        alone = masses == 0
        return self.centres + self.spreads * sums / (masses + alone), alone

    def _affinity(self, preferences: Sparse) -> Scores:
        """The weighted mean of an item's similarities to the history."""
        if self.scale.has_ratings:
            similarities = self._sums(l1_normalised(preferences), MOST_ITEMS, True)[0]
            return Scores.dense(similarities * self.scale.popularity**_POPULARITY_POWER)
        return propagate(l1_normalised(preferences), self.links)

    @each_history
    def influence(self, history: Histories, items: np.ndarray) -> np.ndarray:
        if not self.scale.has_ratings:
            return link_influence(history, history.weights, self.links, items[None])
        last = len(self.ranks) - 1
        cells = np.ix_(history.items.clip(max=last), items.clip(max=last))
        similarities = self.similarities[cells] * np.outer(history.items <= last, items <= last)
        if self._by_affinity(history)[0]:
            return similarities * history.weights[:, None]
        deviations = self._normalised(self.scale.ratings_of(history))
        used = np.searchsorted(history.items, deviations.columns)
        ranks = np.where(similarities != 0, self.ranks[cells], MOST_ITEMS)[used]
        among_nearest = ranks.argsort(axis=0).argsort(axis=0) < self.options.k
        weights = similarities[used] if self.options.weighted else np.sign(similarities[used])
        influence = np.zeros_like(similarities)
        weights *= among_nearest
        masses = np.abs(weights).sum(axis=0).clip(1e-30)
        influence[used] = self.spreads[items] * (weights / masses) * deviations.values[:, None]
        return influence

    def alternatives(self) -> list[dict[str, Any]]:
        return self.options.alternatives()


def require_table(n_items: int) -> None:
    """Refuse a catalogue whose table of all pairs cannot be held."""
    job, alternative = f"item-knn on {n_items:,} rated items", "use the predictor 'svd' or 'user-knn'"
    require_memory(6 * n_items**2, job, alternative)
    if n_items > MOST_ITEMS:
        raise InputError(f"{job} is past its limit of {MOST_ITEMS:,}; {alternative}")


def _similarities(by_item: Sparse, options: Neighbourhood) -> np.ndarray:
    similarity = RowSimilarity.of(by_item, options)
    if options.needs_only_products:
        return _to_cosines(gram(similarity.by_column), options.keep_negative)
    table = np.empty((len(by_item), len(by_item)), np.float32)

    def compare(span: tuple[int, int]) -> None:
        table[slice(*span)] = similarity.similarities(by_item.take(np.arange(*span)))

    tasks = spans(len(table), _ROWS_A_TASK)
    list(track(stream(compare, tasks), "Comparing items", len(tasks)))
    return table


def _to_cosines(products: np.ndarray, keep_negative: bool) -> np.ndarray:
    """Turn XᵀX into cosines, in place."""
    scales = 1 / np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), np.inf))

    def normalise(span: tuple[int, int]) -> None:
        rows = products[slice(*span)]
        rows *= np.outer(scales[slice(*span)], scales)  # in one step, to stay symmetric
        if not keep_negative:
            np.maximum(rows, 0, out=rows)

    parallel(normalise, spans(len(products), _ROWS_A_TASK))
    return products


@kernel
def _invert_orders(orders: np.ndarray, ranks: np.ndarray) -> None:
    for row in range(len(orders)):
        for place in range(orders.shape[1]):
            ranks[np.uint64(orders[row, place]), row] = place


@kernel
def _sum_nearest(
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    similarities: np.ndarray,
    ranks: np.ndarray,
    k: int,
    weighted: bool,
    limits: np.ndarray,
    trials: np.ndarray,
    counts: np.ndarray,
    sums: np.ndarray,
    masses: np.ndarray,
) -> None:
    """Add up Σ s·value and Σ |s| over each item's k nearest in each row.

    Find, bit by bit and for a tile of items at once, the rank below which exactly k rated items lie.
    """
    top_bit = 1
    while 2 * top_bit <= len(ranks):
        top_bit *= 2
    for start in range(0, len(ranks), len(limits)):
        stop = min(start + len(limits), len(ranks))
        for row in range(len(offsets) - 1):
            first, last = offsets[row], offsets[row + 1]
            bit = top_bit if last - first > k else 0
            for place in range(len(limits)):
                limits[place] = 0 if bit else MOST_ITEMS
            while bit:
                for place in range(len(limits)):
                    trials[place], counts[place] = limits[place] | bit, 0
                for entry in range(first, last):
                    its_ranks = ranks[columns[entry], start:stop]
                    for place in range(len(its_ranks)):
                        counts[place] += its_ranks[place] < trials[place]
                for place in range(len(limits)):
                    limits[place] |= bit if counts[place] <= k else 0
                bit //= 2
            row_sums, row_masses = sums[row, start:stop], masses[row, start:stop]
            for entry in range(first, last):
                its_ranks, value = ranks[columns[entry], start:stop], values[entry]
                its_weights = similarities[columns[entry], start:stop]
                for place in range(len(its_ranks)):
                    weight = its_weights[place] * np.float32(its_ranks[place] < limits[place])
                    if not weighted:
                        weight = np.float32(weight > 0) - np.float32(weight < 0)
                    row_sums[place] += weight * value
                    row_masses[place] += abs(weight)
