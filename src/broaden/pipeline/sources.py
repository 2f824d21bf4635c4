"""Where the pipeline's scores come from: a predictor, an outside ranker, or item similarity."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from broaden._numeric.compute import kernel, spans
from broaden._numeric.scores import UNSCORED, Scores
from broaden._numeric.sparse import row_entries
from broaden.data.candidates import OutsideScores
from broaden.data.histories import Histories
from broaden.predictors import Predictor
from broaden.similarity.space import Space

_CANDIDATES_A_BLOCK = 2**17
_SIMILARITIES_A_BLOCK = 2**19
_NO_DOUBT = np.empty(0, np.float32)


class Source(ABC):
    """Scores the requests of one call, a block of rows at a time."""

    @abstractmethod
    def blocks(self, histories: Histories) -> list[tuple[int, int]]:
        """Cut all the call's rows into (start, stop) blocks."""

    @abstractmethod
    def score(self, block: Histories, start: int) -> Scores:
        """Return the scores of the block that begins at row `start`. The caller may overwrite them."""

    def influence(self, histories: Histories, items: np.ndarray) -> np.ndarray | None:
        """Return what `Predictor.influence` does, or None where the source cannot say."""
        return None


@dataclass(frozen=True, eq=False)
class PredictorScores(Source):
    predictor: Predictor

    def blocks(self, histories: Histories) -> list[tuple[int, int]]:
        return spans(len(histories), self.predictor.block_size(histories.n_items))

    def score(self, block: Histories, start: int) -> Scores:
        scores, sizes = self.predictor.score(block), block.sizes
        if not sizes.all():  # whatever a predictor says of someone with no history is a stand-in
            scores.values[row_entries(scores.offsets, np.flatnonzero(sizes == 0))[1]] = UNSCORED
        return scores

    def influence(self, histories: Histories, items: np.ndarray) -> np.ndarray | None:
        return self.predictor.influence(histories, items)


@dataclass(frozen=True, eq=False)
class GivenScores(Source):
    """Sparse scores that are already known, one row a request."""

    scores: Scores

    @classmethod
    def of(cls, candidates: OutsideScores, passing: np.ndarray | None = None) -> "GivenScores":
        """Return each user's best score for each product, among the variants that are `passing`."""
        best = candidates.best_variants(passing)
        return cls(Scores(best.offsets, best.scores, best.codes, best.vectors, best.variants))

    def blocks(self, histories: Histories) -> list[tuple[int, int]]:
        rows, sizes = len(self.scores), np.diff(self.scores.offsets)
        usual = max(1, _CANDIDATES_A_BLOCK * rows // max(len(self.scores.values), 1))
        return [part for span in spans(rows, usual) for part in _halved(sizes, *span)]

    def score(self, block: Histories, start: int) -> Scores:
        own = self.scores.span(start, start + len(block))
        return Scores(own.offsets, own.values.copy(), own.items.copy(), own.vectors, own.variants)


def _halved(sizes: np.ndarray, start: int, stop: int) -> list[tuple[int, int]]:
    """Halve a block until padding every row to its longest is cheap."""
    if stop - start < 2 or (stop - start) * sizes[start:stop].max() <= 4 * _CANDIDATES_A_BLOCK:
        return [(start, stop)]
    middle = (start + stop) // 2
    return _halved(sizes, start, middle) + _halved(sizes, middle, stop)


@dataclass(frozen=True, eq=False)
class SimilarityScores(Source):
    """Scores every item by its similarity to the one item of each history."""

    space: Space
    predictor: Predictor

    def blocks(self, histories: Histories) -> list[tuple[int, int]]:
        return spans(len(histories), max(1, _SIMILARITIES_A_BLOCK // histories.n_items))

    def score(self, block: Histories, start: int) -> Scores:
        found = self.space.between(block.items, np.arange(block.n_items, dtype=np.int32))
        _trust(found, _NO_DOUBT if self.space.doubt is None else self.space.doubt)
        new = np.flatnonzero(~self.space.known[block.items])
        if len(new):  # like nothing yet, though the predictor may know it by its content
            predicted = self.predictor.score(block.take(new)).matrix(block.n_items)
            found[new] = np.where(predicted > 0, predicted, UNSCORED)
        return Scores.dense(found)


@kernel
def _trust(found: np.ndarray, doubt: np.ndarray) -> None:
    """Shrink each likeness that rests on few users, as it is often chance, and leave the unlike unscored."""
    for row in range(len(found)):
        for item in range(found.shape[1]):
            trust = np.float32(1) - doubt[item] if len(doubt) else np.float32(1)
            likeness = found[row, item] * (trust * trust)
            found[row, item] = likeness if likeness > 0 else UNSCORED
