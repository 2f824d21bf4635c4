"""Scores the items that a predictor has never seen through their lenders."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from broaden._numeric.scores import Scores
from broaden._numeric.sparse import Sparse, offsets_of, row_entries
from broaden._numeric.top_k import Top, top
from broaden.data.dataset import Dataset
from broaden.data.histories import Histories
from broaden.data.trend import Trend
from broaden.pipeline.calibration import POOL
from broaden.pipeline.eligible import EVERYTHING
from broaden.pipeline.filters import Exclusions, mask
from broaden.pipeline.recent import AmongFitted
from broaden.predictors import Predictor
from broaden.predictors.hybrid.lenders import with_lenders
from broaden.predictors.influence import each_history, influence_among
from broaden.predictors.linear.propagation import propagate
from broaden.similarity.space import Space

_DISCOUNT = 0.7  # on the lenders' lead; in validation, more cost accuracy and less hid new items
_SPACING = 4  # fitted items between two borrowers, at the least, so that a big batch floods no list
_TIE_BREAK = 1e-4


@dataclass(frozen=True, eq=False)
class Borrowing(Predictor):
    """A fitted predictor in a catalogue that has grown. It is never stored.

    A borrower gains a discounted mean of its lenders' scores, and liking it counts as liking them. For
    anyone else, no other score changes. Unlike `content-fill`, it lifts borrowers into plain lists.
    """

    name: ClassVar[str] = "borrowing"

    base: Predictor
    known: int  # the items that the base scores
    lenders: Sparse  # items × items
    space: Space

    @classmethod
    def fit(cls, data: Dataset, seed: int) -> Self:
        raise TypeError("it wraps a predictor that has been fitted")

    def check(self, n_users: int, n_items: int) -> None:
        self.base.check(n_users, self.known)
        self.lenders.check(n_items, n_items, "items' content neighbours")

    def following(self, trend: Trend) -> Self:
        if (base := self.base.following(trend)) is self.base:
            return self
        size = len(trend.counts)
        return replace(
            self, base=base, known=size, lenders=replace(self.lenders.lengthened(size), width=size)
        )

    def block_size(self, n_items: int) -> int:
        return self.base.block_size(n_items)

    @cached_property
    def _borrowers(self) -> Sparse:
        return self.lenders.transposed()

    @cached_property
    def _closest(self) -> Sparse:
        """The lenders' weights over that of each row's closest, which comes first."""
        firsts = np.repeat(self.lenders.offsets[:-1], self.lenders.sizes)
        return self.lenders.with_values(self.lenders.values / self.lenders.values[firsts])

    @cached_property
    def _themselves(self) -> Sparse:
        size = len(self.lenders)
        return Sparse(np.arange(size + 1), np.arange(size, dtype=np.int32), np.ones(size, np.float32), size)

    def score(self, histories: Histories) -> Scores:
        expanded = with_lenders(histories, self.lenders, histories.weights > 0)
        scores = AmongFitted(self.base, self.known).score(expanded, 0)
        if not len(self.lenders.columns):
            return scores
        best = _best_unseen(scores.copy(), histories, min(POOL, self.known // 2 + 1))
        floors = np.where(best.sizes > 0, best.scores[np.arange(len(scores)), best.sizes - 1], 0)
        leads = np.where(best.items >= 0, best.scores - floors[:, None], 0)
        # A predictor need not score the history's own items, so they count as the best item does.
        liked = histories.liked()
        best_leads = np.where(leads[:, 0] > 0, leads[:, 0], 1e-6)
        liked = liked.with_values(liked.values.clip(max=1)).scaled(best_leads)
        gains = propagate(_rows(best, leads, histories.n_items), self._borrowers)
        gains = propagate(liked, self._borrowers, gains)
        lifted = _best_unseen(gains, histories, POOL)
        amounts = _DISCOUNT * np.where(lifted.items >= 0, lifted.scores, 0)
        most = leads.take(1 + _SPACING * np.arange(amounts.shape[1]), axis=1, mode="clip")
        amounts = np.minimum(amounts, most + _TIE_BREAK * amounts)
        scores = propagate(_rows(lifted, amounts, histories.n_items), self._themselves, scores, floors)
        return propagate(liked.scaled(1 / np.maximum(liked.sizes, 1)), self._closest, scores, floors)

    @each_history
    def influence(self, history: Histories, items: np.ndarray) -> np.ndarray | None:
        """Explain by similarity whatever concerns a borrower, and all else as the base does."""
        if (pulls := influence_among(self.base, self.known, history, items[None])) is None:
            return None
        blank = len(self.space.known) - 1
        borrows = [np.diff(row_entries(self.lenders.offsets, each)[0]) > 0 for each in (history.items, items)]
        if borrows[0].any() or borrows[1].any():
            alike = self.space.between(history.items.clip(max=blank), items.clip(max=blank))
            alike *= np.where(pulls.any(axis=0), np.abs(pulls).max(axis=0), 1)
            pulls = np.where(borrows[0][:, None] | borrows[1], alike, pulls)
        return pulls


def _best_unseen(scores: Scores, histories: Histories, depth: int) -> Top:
    mask(scores, Exclusions(histories.offsets, histories.items), EVERYTHING, None, histories.n_items)
    return top(scores, depth)


def _rows(best: Top, amounts: np.ndarray, width: int) -> Sparse:
    listed = best.items >= 0
    return Sparse(offsets_of(best.sizes), best.items[listed], amounts[listed].astype(np.float32), width)
