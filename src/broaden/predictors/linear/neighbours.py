"""`neighbours`, which links each item to those most often liked with it, and `ease-neighbours`."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from broaden._numeric.cooccurrence import Cooccurrence
from broaden._numeric.machine import require_memory
from broaden._numeric.propagation import propagate
from broaden._numeric.scores import Scores
from broaden._numeric.sparse import Sparse, offsets_of, row_numbers
from broaden.data.dataset import Dataset
from broaden.data.histories import Histories
from broaden.predictors.base import Predictor
from broaden.predictors.influence import link_influence
from broaden.predictors.linear.ease import Ease
from broaden.predictors.linear.weighting import (
    most_liked,
    penalties,
    popularity_discount,
    query,
    training_rows,
)

_LINKS_A_POSITIVE = 100  # as training weighs it, so that an item from one long history keeps few
_LONGEST_HISTORY = 400
_DISCOUNT_POWER = 0.4
_SATURATION = 10.0

USUAL_HEAD = 2048


@dataclass(frozen=True, eq=False)
class Neighbours(Predictor):
    """A sparse item-to-item model: each item's k nearest neighbours by co-occurrence.

    With G = XᵀX, item i links to j by G_ij / (G_ii + λ_i) × the popularity discount of j. That is the first
    term of EASE's weight. Lacking the others, it counts like items twice, so the sum over a history of
    size n is divided by √(1 + n / 10).
    """

    name: ClassVar[str] = "neighbours"
    summable: ClassVar[bool] = True

    links: Sparse
    k: int

    @classmethod
    def fit(cls, data: Dataset, seed: int, k: int = 300) -> Self:
        return cls.from_products(data.products(training_rows).map(in_pieces), k)

    @classmethod
    def from_products(cls, products: Cooccurrence, k: int, head: np.ndarray | None = None) -> Self:
        """Fit to the co-occurrence of rows that are `in_pieces`. No link joins two `head` items."""
        squares = products.squares
        keep = np.minimum(np.ceil(_LINKS_A_POSITIVE * squares).astype(np.int64), min(k, len(squares)))
        require_memory(24 * int(keep.sum()), f"keeping {k:,} neighbours of each item", "give a lower k")
        left, right = 1 / (squares + penalties(squares)), popularity_discount(squares, _DISCOUNT_POWER)
        with products.best_pairs() as best:
            if head is None:
                return cls(best(keep, left, right), k)
            in_tail = np.ones(len(squares), np.bool_)
            in_tail[head] = False
            from_tail = best(keep * in_tail, left, right)
            from_head = best(keep * ~in_tail, left, right * in_tail)
        # Each row is empty in one of the two.
        places = from_tail.offsets[row_numbers(from_head.offsets)]
        columns = np.insert(from_tail.columns, places, from_head.columns)
        values = np.insert(from_tail.values, places, from_head.values)
        return cls(Sparse(from_tail.offsets + from_head.offsets, columns, values, len(squares)), k)

    def score(self, histories: Histories) -> Scores:
        return self.score_weights(query(histories))

    def score_weights(self, weights: Sparse, onto: Scores | None = None) -> Scores:
        return propagate(_saturated(weights), self.links, onto)

    def narrowed(self, items: np.ndarray) -> Self:
        return replace(self, links=self.links.where(np.isin(self.links.columns, items, kind="table")))

    def block_size(self, n_items: int) -> int:
        return 128

    def influence(self, histories: Histories, items: np.ndarray) -> np.ndarray:
        counted, weights = _saturated(query(histories)), np.zeros_like(histories.weights)
        weights[counted.holds(row_numbers(histories.offsets), histories.items)] = counted.values
        return link_influence(histories, weights, self.links, items)

    def alternatives(self) -> list[dict[str, Any]]:
        return [{"k": max(self.k // 5, 1)}, {"k": self.k * 3}]


def _saturated(weights: Sparse) -> Sparse:
    return weights.scaled((1 + weights.row_sums(np.square(weights.values)) / _SATURATION) ** -0.5)


def in_pieces(rows: Sparse) -> Sparse:
    """Cut long rows into equal pieces, so that the pairs within rows grow no faster than the entries."""
    sizes = rows.sizes
    pieces = -(-sizes // _LONGEST_HISTORY)
    firsts = offsets_of(pieces)
    owners = row_numbers(firsts)
    starts = (
        rows.offsets[owners] + sizes[owners] * (np.arange(len(owners)) - firsts[owners]) // pieces[owners]
    )
    return Sparse(np.append(starts, rows.offsets[-1]), rows.columns, rows.values, rows.width)


@dataclass(frozen=True, eq=False)
class EaseNeighbours(Predictor):
    """EASE among the most liked items, plus neighbours for every pair with an item outside them."""

    name: ClassVar[str] = "ease-neighbours"
    summable: ClassVar[bool] = True

    head: Ease
    tail: Neighbours

    @classmethod
    def fit(
        cls, data: Dataset, seed: int, head: int = USUAL_HEAD, k: int = 100, strength: float = 1.0
    ) -> Self:
        products = data.products(training_rows)
        pieces = products.map(in_pieces)
        items = most_liked(pieces.counts, head)
        return cls(
            Ease.from_products(products, items, strength=strength), Neighbours.from_products(pieces, k, items)
        )

    def score(self, histories: Histories) -> Scores:
        weights = query(histories)
        return self.tail.score_weights(weights, self.head.score_weights(weights))

    def narrowed(self, items: np.ndarray) -> Self:
        return replace(self, tail=self.tail.narrowed(items))

    def block_size(self, n_items: int) -> int:
        return self.head.block_size(n_items)

    def influence(self, histories: Histories, items: np.ndarray) -> np.ndarray:
        return self.head.influence(histories, items) + self.tail.influence(histories, items)

    def alternatives(self) -> list[dict[str, Any]]:
        return self.head.alternatives()
