"""`trending`: what is most taken lately, the same for everyone."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from broaden.data.dataset import Dataset
from broaden.data.trend import Trend
from broaden.errors import InputError
from broaden.predictors.popular import SameForAll


@dataclass(frozen=True, eq=False)
class Trending(SameForAll):
    """An item's score is its share of the recent takings, at the half-life that best predicts the next."""

    name: ClassVar[str] = "trending"

    trend: Trend

    @classmethod
    def fit(cls, data: Dataset, seed: int) -> Self:
        if data.trend is None:
            raise InputError("the predictor trending needs a time column whose times differ; use popular")
        return cls(data.trend)

    def following(self, trend: Trend) -> Self:
        return type(self)(trend)

    @property
    def shares(self) -> np.ndarray:  # type: ignore[override]
        return self.trend.recent

    def check(self, n_users: int, n_items: int) -> None:
        self.trend.check(n_items)
