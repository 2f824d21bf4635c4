"""`content` and `joint`: predictors that read the items' categories, text and vectors."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from broaden._numeric.blas import serial_blas
from broaden._numeric.checks import require_array
from broaden._numeric.compute import run_spans
from broaden._numeric.scores import UNSCORED, Scores
from broaden._numeric.sparse import Sparse
from broaden.data.dataset import Dataset
from broaden.data.histories import Histories
from broaden.errors import InputError, choose
from broaden.predictors.base import Predictor
from broaden.predictors.influence import each_history, no_influence
from broaden.predictors.linear.ease import Ease, require_table, usual_size
from broaden.predictors.linear.weighting import query, training_rows
from broaden.predictors.propagation import propagate
from broaden.similarity.sources import SOURCES, content_vectors, item_vectors
from broaden.similarity.vectors import ItemVectors

_CONTENT_SOURCES = dict.fromkeys(("content", "categories", "text", "vectors"))


@dataclass(frozen=True, eq=False)
class Features:
    """Content feature vectors, each with a dense and a sparse part."""

    dense: np.ndarray  # float32
    sparse: Sparse

    @classmethod
    def of(cls, data: Dataset, source: str, name: str) -> Self:
        """Each item's features, of length 1, or 0 where it has none, for the predictor `name`."""
        choose("features", source, _CONTENT_SOURCES)
        try:
            vectors = item_vectors(data, source)
        except InputError:
            raise InputError(f"the predictor {name} needs {SOURCES[source][1]}") from None
        return cls(vectors.dense, vectors.sparse)

    @classmethod
    def of_vectors(cls, vectors: ItemVectors | None, n_items: int) -> Self:
        """The features of content vectors, with no columns where there are none."""
        if vectors is None:
            return cls(np.zeros((n_items, 0), np.float32), Sparse.empty(n_items))
        return cls(vectors.dense, vectors.sparse)

    @classmethod
    def of_any(cls, data: Dataset) -> Self:
        return cls.of_vectors(content_vectors(data), len(data.items))

    def check(self, n_items: int) -> None:
        require_array(self.dense, np.float32, (n_items, None), "item features")
        self.sparse.check(n_items, self.sparse.width, "item features")

    def take(self, rows: np.ndarray) -> "Features":
        return Features(self.dense[rows], self.sparse.take(rows))

    def lengths(self) -> np.ndarray:
        squares = np.einsum("ij,ij->i", self.dense, self.dense)
        return np.sqrt(squares + self.sparse.row_sums(np.square(self.sparse.values)), dtype=np.float32)

    @cached_property
    def _by_feature(self) -> Sparse:
        return self.sparse.transposed()

    def products(self, queries: "Features") -> np.ndarray:
        """The dot product of each query (rows) with each of these (columns)."""
        products = queries.dense @ self.dense.T
        propagate(queries.sparse, self._by_feature, Scores.dense(products))
        return products

    def sums(self, weights: Sparse) -> "Features":
        """The weighted sums of these rows, only to be used as queries: their columns are in no order."""
        dense = np.zeros((len(weights), self.dense.shape[1]), np.float32)
        if dense.size:
            for row, (start, stop) in enumerate(zip(weights.offsets, weights.offsets[1:], strict=False)):
                dense[row] = weights.values[start:stop] @ self.dense[weights.columns[start:stop]]
        sparse = propagate(weights, self.sparse)
        return Features(dense, Sparse(sparse.offsets, sparse.items, sparse.values, self.sparse.width))


@dataclass(frozen=True, eq=False)
class Content(Predictor):
    """Scores an item by the cosine of its features with the history's weighted sum of features."""

    name: ClassVar[str] = "content"

    features: Features

    @classmethod
    def fit(cls, data: Dataset, seed: int, features: str = "content") -> Self:
        return cls(Features.of(data, features, cls.name))

    def score(self, histories: Histories) -> Scores:
        profiles = self.features.sums(query(histories))
        scores = self.features.products(profiles)
        scores /= profiles.lengths().clip(1e-12)[:, None]
        np.putmask(scores, scores == 0, UNSCORED)
        return Scores.dense(scores)

    @each_history
    def influence(self, history: Histories, items: np.ndarray) -> np.ndarray:
        weights = query(history)
        length = self.features.sums(weights).lengths().clip(1e-12)
        cosines = self.features.take(items).products(self.features.take(weights.columns))
        shares = no_influence(history, items[None])
        shares[np.searchsorted(history.items, weights.columns)] = weights.values[:, None] * cosines / length
        return shares

    def check(self, n_users: int, n_items: int) -> None:
        self.features.check(n_items)


@dataclass(frozen=True, eq=False)
class Joint(Predictor):
    """EASE with each feature as one more row of X, so XᵀX gains `content_weight` × content cosines."""

    name: ClassVar[str] = "joint"

    ease: Ease
    content_weight: float

    @classmethod
    def fit(
        cls,
        data: Dataset,
        seed: int,
        content_weight: float = 5.0,
        features: str = "content",
        strength: float = 1.0,
    ) -> Self:
        content, behaviour = Features.of(data, features, cls.name), data.products(training_rows)
        items = np.flatnonzero((behaviour.counts > 0) | (content.lengths() > 0)).astype(np.int32)
        require_table(len(items), cls.name)
        products, content = behaviour.only(items).table(), content.take(items)

        def add_content(start: int, stop: int) -> None:
            products[start:stop] += content_weight * content.products(content.take(np.arange(start, stop)))

        size = usual_size(products)  # before features count as histories
        with serial_blas:
            run_spans(add_content, len(items), 256)
        ease = Ease.from_gram(products, items, behaviour.width, strength=strength)
        return cls(replace(ease, usual_size=size), content_weight)

    def score(self, histories: Histories) -> Scores:
        return self.ease.score(histories)

    def influence(self, histories: Histories, items: np.ndarray) -> np.ndarray:
        return self.ease.influence(histories, items)

    def alternatives(self) -> list[dict[str, Any]]:
        return [{"content_weight": self.content_weight * factor} for factor in (0.25, 4)]

    def check(self, n_users: int, n_items: int) -> None:
        self.ease.check(n_users, n_items)
