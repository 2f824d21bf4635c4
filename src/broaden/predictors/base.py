"""The interface between a predictor and the pipeline."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np

from broaden._numeric.scores import Scores
from broaden.data.dataset import Dataset
from broaden.data.histories import Histories
from broaden.data.trend import Trend


class Predictor(ABC):
    """A stored dataclass that scores histories, and never changes once fitted."""

    name: ClassVar[str]
    # Whether `fit` reads the interactions only through `data.total` and `data.products`, as Spark requires,
    summable: ClassVar[bool] = False
    # and the parameters with which it would need more.
    unsummable_parameters: ClassVar[tuple[str, ...]] = ()

    @classmethod
    @abstractmethod
    def fit(cls, data: Dataset, seed: int) -> Self:
        """Learn from `data`. A predictor's own parameters follow, as keywords with defaults."""

    @abstractmethod
    def score(self, histories: Histories) -> Scores:
        """Score a block on the calling thread; a row's scores do not depend on the other rows.

        Items that nothing links to the history are left unscored, and the pipeline tops the list up from
        the fallback. The pipeline also masks seen items.
        """

    def block_size(self, n_items: int) -> int:
        """The number of histories to score at once: few enough for their scores to stay in cache."""
        return max(4, min(256, 2**19 // n_items))

    def influence(self, histories: Histories, items: np.ndarray) -> np.ndarray | None:
        """How much each entry of the histories (rows) adds to the score of each of its `items` (columns).

        `items` has a row for each history, in which -1 gets nothing. With `None`, explanations name the
        liked items that are most similar.
        """
        return None

    @property
    def taste(self) -> "Predictor | None":
        """The predictor whose scores compare users, as `audience` must; None where all users score alike."""
        return self

    def narrowed(self, items: np.ndarray) -> Self:
        """This predictor with less work to do, and right scores for these items alone."""
        return self

    def following(self, trend: Trend) -> Self:
        """This predictor under a later trend, which may have more items than it was fitted to."""
        return self

    def alternatives(self) -> list[dict[str, Any]]:
        """Other values of the main parameter for `tune` to try, as keywords of `fit`."""
        return []


class RatingPredictor(Predictor):
    """A predictor that also predicts ratings."""

    @abstractmethod
    def predict(self, histories: Histories, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The finite rating that history `rows[k]` would give `items[k]`; item -1 is an unknown one."""
