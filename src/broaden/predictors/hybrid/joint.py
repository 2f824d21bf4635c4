"""`joint`: one EASE model of behaviour and content."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from broaden._numeric.blas import serial_blas
from broaden._numeric.checks import require
from broaden._numeric.compute import run_spans
from broaden._numeric.scores import Scores
from broaden.data.dataset import Dataset
from broaden.data.histories import Histories
from broaden.predictors.base import Predictor
from broaden.predictors.content import Features
from broaden.predictors.linear.ease import Ease, require_table, usual_size
from broaden.predictors.linear.weighting import training_rows
from broaden.predictors.parameters import number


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
        weight = number("content_weight", content_weight, True)
        content, behaviour = Features.of(data, features, cls.name), data.products(training_rows)
        items = np.flatnonzero((behaviour.counts > 0) | (content.lengths() > 0)).astype(np.int32)
        require_table(len(items), cls.name)
        products, content = behaviour.only(items).table(), content.take(items)

        def add_content(start: int, stop: int) -> None:
            products[start:stop] += weight * content.products(content.take(np.arange(start, stop)))

        size = usual_size(products)  # before features count as histories
        with serial_blas:
            run_spans(add_content, len(items), 256)
        ease = Ease.from_gram(products, items, behaviour.width, strength=strength)
        return cls(replace(ease, usual_size=size), weight)

    def score(self, histories: Histories) -> Scores:
        return self.ease.score(histories)

    def influence(self, histories: Histories, items: np.ndarray) -> np.ndarray:
        return self.ease.influence(histories, items)

    def alternatives(self) -> list[dict[str, Any]]:
        return [{"content_weight": self.content_weight * factor} for factor in (0.25, 4)]

    def check(self, n_users: int, n_items: int) -> None:
        require(isinstance(self.ease, Ease), "predictors")
        self.ease.check(n_users, n_items)
