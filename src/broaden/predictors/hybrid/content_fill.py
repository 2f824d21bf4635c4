"""`content-fill`: any predictor, with content filling in for items that have little data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from broaden._numeric.checks import require
from broaden._numeric.compute import kernel
from broaden._numeric.scores import UNSCORED, Scores
from broaden._numeric.sparse import Sparse, offsets_of, row_entries, row_numbers
from broaden._numeric.top_k import highest
from broaden.data.dataset import Dataset
from broaden.data.histories import Histories
from broaden.predictors.base import Predictor
from broaden.predictors.content import Features
from broaden.predictors.hybrid.lenders import USUAL_SUPPORT, closest_lenders, with_lenders
from broaden.predictors.influence import each_history, link_influence
from broaden.predictors.linear.propagation import propagate
from broaden.predictors.linear.weighting import most_liked
from broaden.predictors.parameters import whole

_MOST_CANDIDATES = 4096
_LENDERS_AN_ITEM = (3, 16)  # the fewest and the most
_LINKS = 2**20  # items get fewer lenders past this many in all, to keep a request quick
_DISCOUNT = 0.15  # the most that left plain lists as accurate as before
_THRESHOLD = 0.05  # of the way from a history's mean score to its best


@dataclass(frozen=True, eq=False)
class ContentFill(Predictor):
    """Scores a cold item, one with little data, through its lenders.

    It gains a discounted mean of how far they score above the history's mean. A history made largely of
    cold items is expanded with their lenders.
    """

    name: ClassVar[str] = "content-fill"

    base: Predictor
    lenders: Sparse  # items × items: a cold item's row sums to under 1, and less the more data its item has

    @classmethod
    def fit(
        cls,
        data: Dataset,
        seed: int,
        base: str | Mapping[str, Any] = "default",
        support: int = USUAL_SUPPORT,
        features: str = "content",
        **base_params: Any,
    ) -> Self:
        from broaden.predictors import fit_part  # the registry imports this file

        lenders = cold_lenders(data, Features.of(data, features, cls.name), whole("support", support, 1))
        return cls(fit_part(data, base, seed, **base_params), lenders)

    @cached_property
    def _borrowers(self) -> Sparse:
        return self.lenders.transposed()

    @cached_property
    def _is_lender(self) -> np.ndarray:
        return self._borrowers.sizes > 0

    @cached_property
    def _is_cold(self) -> np.ndarray:
        return self.lenders.sizes > 0

    def _expanded(self, histories: Histories) -> Histories:
        """Add the lenders of liked cold items, where those are a third or more of the likings."""
        cold = self._is_cold.take(histories.items)
        if not np.count_nonzero(cold):
            return histories
        weights, liked = histories.preferences(), histories.weights > 0
        cold &= liked
        changed = 3 * weights.row_sums(cold) >= weights.row_sums(liked).clip(1)
        return with_lenders(histories, self.lenders, cold & np.repeat(changed, histories.sizes))

    def score(self, histories: Histories) -> Scores:
        histories = self._expanded(histories)
        scores = self.base.score(histories)
        room = len(scores.values) + len(histories.items)
        offsets, means = np.zeros(len(scores) + 1, np.int64), np.zeros(len(scores), np.float32)
        items, amounts = np.empty(room + 1, np.int32), np.empty(room + 1, np.float32)
        seen = histories.offsets, histories.items, histories.weights
        inputs = scores.offsets, scores.items, scores.values, *seen, self._is_lender
        _lender_gains(*inputs, means, offsets, items, amounts)
        gains = Sparse(offsets, items[: offsets[-1]], amounts[: offsets[-1]], histories.n_items)
        return propagate(gains, self._borrowers, scores, means)

    def block_size(self, n_items: int) -> int:
        cold = int(np.count_nonzero(self._is_cold))
        return min(self.base.block_size(n_items), super().block_size(cold // 2 + 1))

    def influence(self, histories: Histories, items: np.ndarray) -> np.ndarray | None:
        found = self.base.influence(histories, items)
        lists_cold = (self._is_cold[items] & (items >= 0)).any(axis=1)
        rows = np.flatnonzero(lists_cold | (self._expanded(histories).sizes != histories.sizes))
        if found is not None and len(rows):
            entries = row_entries(histories.offsets, rows)[1]
            found[entries] = self._cold_influence(histories.take(rows), items[rows])
        return found

    @each_history
    def _cold_influence(self, history: Histories, items: np.ndarray) -> np.ndarray:
        """Explain a cold item through its lenders, and credit added lenders to their cold items."""
        full, lenders = self._expanded(history), self.lenders.take(items)
        influences = self.base.influence(full, np.concatenate([items, lenders.columns])[None])
        assert influences is not None
        own, indirect = influences[:, : len(items)].copy(), influences[:, len(items) :]
        is_liked_lender = (full.items[:, None] == lenders.columns) & (full.weights > 0)[:, None]
        indirect = indirect + is_liked_lender * (influences.sum(axis=0).max(initial=0) or 1)
        np.add.at(own.T, row_numbers(lenders.offsets), (indirect * lenders.values * _DISCOUNT).T)
        is_own = np.isin(full.items, history.items)
        shares = link_influence(history, history.weights.clip(0), self.lenders, full.items[None, ~is_own])
        shares /= full.weights[~is_own].clip(1e-30)
        return own[is_own] + shares @ own[~is_own]

    def alternatives(self) -> list[dict[str, Any]]:
        return self.base.alternatives()

    def check(self, n_users: int, n_items: int) -> None:
        require(isinstance(self.base, Predictor), "predictors")
        self.base.check(n_users, n_items)
        self.lenders.check(n_items, n_items, "items' content neighbours")


def cold_lenders(data: Dataset, features: Features, support: int) -> Sparse:
    """Return items × items: the lenders of each item that has content and fewer than `support` likings."""
    if not (described := features.lengths() > 0).any():
        return Sparse.empty(len(described), len(described))
    likers = data.total("likers")
    cold = np.flatnonzero(described & (likers < support))
    count = int(np.clip(_LINKS // (len(cold) or 1), *_LENDERS_AN_ITEM))
    found = closest_lenders(features, cold, most_liked(likers * described, _MOST_CANDIDATES), likers, count)
    sizes = np.zeros(len(likers), np.int64)
    sizes[cold] = found.sizes
    return replace(found.scaled(1 - likers[cold] / support), offsets=offsets_of(sizes))


@kernel
def _lender_gains(
    offsets: np.ndarray,
    items: np.ndarray,
    scores: np.ndarray,
    seen_offsets: np.ndarray,
    seen: np.ndarray,
    weights: np.ndarray,
    is_lender: np.ndarray,
    means: np.ndarray,
    out_offsets: np.ndarray,
    out_items: np.ndarray,
    out_amounts: np.ndarray,
) -> None:
    """Find each row's mean score, and the gain that its high-scoring and liked lenders pass on."""
    dense = len(items) < len(scores)
    for row in range(len(means)):
        first, end = offsets[row], out_offsets[row]
        values = scores[first : offsets[row + 1]]
        total, count, best = np.float64(0), 0, highest(values)
        for place in range(len(values)):
            total += values[place] if values[place] != UNSCORED else np.float32(0)
            count += values[place] != UNSCORED
        means[row] = mean = np.float32(total / max(count, 1))
        lead = best - mean if best > mean else np.float32(1)
        least = np.float32(mean + _THRESHOLD * lead)
        for place in range(len(values)):
            item, at = np.uint32(place if dense else items[np.uint64(first + place)]), np.uint64(end)
            out_items[at], out_amounts[at] = item, np.float32(_DISCOUNT) * (values[place] - mean)
            end += (values[place] > least) & is_lender[item]
        # A predictor need not score the history's own items well, so they count as the best item does.
        for entry in range(seen_offsets[row], seen_offsets[row + 1]):
            out_items[end], out_amounts[end] = seen[entry], _DISCOUNT * lead * min(weights[entry], 1)
            end += (weights[entry] > 0) & is_lender[seen[entry]]
        out_offsets[row + 1] = end
