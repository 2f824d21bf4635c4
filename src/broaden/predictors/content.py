"""`content` and `joint`: predictors that read the items' categories, text and vectors."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from broaden._numeric.blas import serial_blas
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
from broaden.similarity.sources import SOURCES, content_vectors
from broaden.similarity.vectors import ItemVectors

_CONTENT_SOURCES = {name: SOURCES[name] for name in ("content", "categories", "text", "vectors")}


def features_of(data: Dataset, source: str, predictor: str) -> ItemVectors:
    """Return each item's content vector, of length 1, or 0 where it has none. `predictor` needs them."""
    build, needed = choose("features", source, _CONTENT_SOURCES)
    if (vectors := build(data, 0)) is None:
        raise InputError(f"the predictor {predictor} needs {needed}")
    return vectors


def any_features(data: Dataset) -> ItemVectors:
    """Return the vectors from all of the items' content, with no columns where there is none."""
    return content_vectors(data) or ItemVectors.of_sparse(Sparse.empty(len(data.items)))


@dataclass(frozen=True, eq=False)
class Content(Predictor):
    """Scores an item by the cosine of its features with the history's weighted sum of features."""

    name: ClassVar[str] = "content"

    features: ItemVectors

    @classmethod
    def fit(cls, data: Dataset, seed: int, features: str = "content") -> Self:
        return cls(features_of(data, features, cls.name))

    def score(self, histories: Histories) -> Scores:
        profiles = self.features.sums(query(histories))
        scores = self.features.products(profiles)
        scores /= profiles.squared_lengths().clip(1e-24)[:, None] ** 0.5
        np.putmask(scores, scores == 0, UNSCORED)
        return Scores.dense(scores)

    @each_history
    def influence(self, history: Histories, items: np.ndarray) -> np.ndarray:
        weights = query(history)
        length = self.features.sums(weights).squared_lengths().clip(1e-24) ** 0.5
        cosines = self.features.take(items).products(self.features.take(weights.columns))
        shares = no_influence(history, items[None])
        shares[np.searchsorted(history.items, weights.columns)] = weights.values[:, None] * cosines / length
        return shares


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
        content, behaviour = features_of(data, features, cls.name), data.products(training_rows)
        items = np.flatnonzero((behaviour.counts > 0) | content.known()).astype(np.int32)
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
