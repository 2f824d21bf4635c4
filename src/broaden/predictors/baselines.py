"""`popular` and `trending`: the same ranking for everyone."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from broaden._numeric.scores import Scores
from broaden.data.dataset import Dataset
from broaden.data.histories import Histories
from broaden.data.trend import Trend
from broaden.errors import InputError
from broaden.predictors.base import Predictor
from broaden.predictors.influence import no_influence


class SameForAll(Predictor):
    """Scores every history by the items' `shares`."""

    summable: ClassVar[bool] = True

    shares: np.ndarray

    def score(self, histories: Histories) -> Scores:
        return Scores.dense(np.tile(self.shares, (len(histories), 1)))

    @property
    def taste(self) -> None:
        return None

    def influence(self, histories: Histories, items: np.ndarray) -> np.ndarray:
        return no_influence(histories, items)


@dataclass(frozen=True, eq=False)
class Popular(SameForAll):
    """Scores an item by the share of users who like it. A partial positive counts in part."""

    name: ClassVar[str] = "popular"

    shares: np.ndarray  # float32

    @classmethod
    def fit(cls, data: Dataset, seed: int) -> Self:
        return cls((data.total("likings") / max(data.n_users, 1)).astype(np.float32))


@dataclass(frozen=True, eq=False)
class Trending(SameForAll):
    """Scores an item by its share of the recent positives, at the half-life that best predicts the next."""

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
