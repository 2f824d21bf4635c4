"""`content-fill`: scores the items that a predictor has seen little or nothing of, through their content."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from broaden._numeric.blas import serial_blas
from broaden._numeric.compute import kernel, spans, stream
from broaden._numeric.products import stacked
from broaden._numeric.progress import track
from broaden._numeric.propagation import propagate
from broaden._numeric.scores import UNSCORED, Scores
from broaden._numeric.sparse import Sparse, offsets_of, row_entries, row_numbers
from broaden._numeric.top_k import nearest, top
from broaden.data.dataset import Dataset
from broaden.data.histories import Histories
from broaden.data.trend import Trend
from broaden.predictors.base import Predictor
from broaden.predictors.content import features_of
from broaden.predictors.influence import each_history, influence_among, link_influence
from broaden.predictors.linear.weighting import most_liked
from broaden.similarity.vectors import ItemVectors

USUAL_SUPPORT = 3  # positives, under which an item is cold

_MOST_CANDIDATES = 4096
_NEIGHBOURS = (3, 16)  # the fewest and the most of one item
_LINKS = 2**18  # items get fewer neighbours past this many in all, to keep a request quick
_RELIABLE_FROM = 5.0  # positives at which a neighbour counts half
_SHARPNESS = 4
_SHRINKAGE = 0.02  # keeps an item with only faint similarities from gaining much
_CELLS_A_BLOCK = 2**19

_DISCOUNT = 0.15  # the most that left plain lists as accurate as before
_THRESHOLD = 0.05  # of the way from a history's mean score to its best
_PROMOTED_DISCOUNT = 0.7  # in validation, more cost accuracy and less hid new items
_SPACING = 4  # other items between two promoted ones, at the least, so that a big batch floods no list
_MOST_PROMOTED = 1000  # for one history
_TIE_BREAK = 1e-4


@dataclass(frozen=True, eq=False)
class ContentFill(Predictor):
    """Scores a cold item, one with little data or none, by its neighbours: liked items of similar content.

    It gains a discounted mean of how far they score above the history's mean, and a liking of it counts
    as one of them. Other items keep the base's scores.
    """

    name: ClassVar[str] = "content-fill"

    base: Predictor
    neighbours: Sparse  # items × items: a cold item's row sums to under 1, and less the more data it has
    # The service's own, which no file holds.
    unseen: int = 0  # the last items, which came after the base was fitted
    promotes: bool = False  # the cold items are new on offer, and so may enter plain lists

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

        neighbours = content_neighbours(data, features_of(data, features, cls.name), support)
        return cls(fit_part(data, base, seed, **base_params), neighbours)

    @property
    def known(self) -> int:
        """The number of items that the base scores."""
        return len(self.neighbours) - self.unseen

    def following(self, trend: Trend) -> Self:
        base, size = self.base.following(trend), len(trend.counts)
        neighbours = replace(self.neighbours.lengthened(size), width=size)
        unseen = size - self.known if base is self.base else 0
        return replace(self, base=base, neighbours=neighbours, unseen=unseen)

    def narrowed(self, items: np.ndarray) -> Self:
        return self if self._is_cold[items].any() else replace(self, base=self.base.narrowed(items))

    @cached_property
    def _links(self) -> Sparse:
        """For each item, the cold ones whose neighbour it is."""
        return self.neighbours.transposed()

    @cached_property
    def _is_neighbour(self) -> np.ndarray:
        return self._links.sizes > 0

    @cached_property
    def _is_cold(self) -> np.ndarray:
        return self.neighbours.sizes > 0

    @property
    def _discount(self) -> float:
        return _PROMOTED_DISCOUNT if self.promotes else _DISCOUNT

    def _expanded(self, histories: Histories) -> Histories:
        """Add the neighbours of liked cold items, if promoted or a third or more of the positives."""
        cold = self._is_cold.take(histories.items)
        if not np.count_nonzero(cold):
            return histories
        weights, liked = histories.preferences(), histories.weights > 0
        cold &= liked
        changed = self.promotes | (3 * weights.row_sums(cold) >= weights.row_sums(liked).clip(1))
        return _with_neighbours(histories, self.neighbours, cold & np.repeat(changed, histories.sizes))

    def _base_scores(self, histories: Histories) -> Scores:
        """Return the base's scores, with the unseen items unscored, and so the histories of only such."""
        if not self.unseen:
            return self.base.score(histories)
        scores = self.base.score(known := histories.among(self.known))
        scores.values[row_entries(scores.offsets, np.flatnonzero(known.sizes == 0))[1]] = UNSCORED
        if not scores.is_dense:
            return scores
        matrix = np.full((len(histories), histories.n_items), UNSCORED)
        matrix[:, : self.known] = scores.matrix(self.known)
        return Scores.dense(matrix)

    def score(self, histories: Histories) -> Scores:
        expanded = self._expanded(histories)
        scores = self._base_scores(expanded)
        if not len(self.neighbours.columns):
            return scores
        if not self.promotes:
            gains, means, _ = self._gains(scores, expanded)
            return propagate(gains, self._links, scores, means)
        (new := scores.copy()).hide(histories.preferences())
        gains, means, leads = self._gains(new, histories)
        (lifted := propagate(gains, self._links)).hide(histories.preferences())
        scores = propagate(_spaced(lifted, new, means, histories.n_items), self._identity, scores, means)
        # The base does not score what was added to a history, though it is most like what was liked.
        liked = histories.liked()
        liked = liked.with_values(liked.values.clip(max=1)).scaled(leads / liked.sizes.clip(1))
        return propagate(liked, self._closeness, scores, means)

    def _gains(self, scores: Scores, histories: Histories) -> tuple[Sparse, np.ndarray, np.ndarray]:
        """Return what each neighbour passes on, each row's mean score, and its best's lead over that."""
        room = len(scores.values) + len(histories.items)
        offsets, (means, leads) = np.zeros(len(scores) + 1, np.int64), np.zeros((2, len(scores)), np.float32)
        items, amounts = np.empty(room + 1, np.int32), np.empty(room + 1, np.float32)
        _neighbour_gains(
            scores.offsets, scores.items, scores.values, *histories.preferences().arrays, self._is_neighbour,
            self._discount, 0.0 if self.promotes else _THRESHOLD, means, leads, offsets, items, amounts,
        )  # fmt: skip
        return Sparse(offsets, items[: offsets[-1]], amounts[: offsets[-1]], histories.n_items), means, leads

    @cached_property
    def _closeness(self) -> Sparse:
        """The neighbours' weights over that of each row's closest, which comes first."""
        near = self.neighbours
        return near.with_values(near.values / near.values[np.repeat(near.offsets[:-1], near.sizes)])

    @cached_property
    def _identity(self) -> Sparse:
        return Sparse.one_hot(np.arange(len(self.neighbours)), len(self.neighbours))

    def block_size(self, n_items: int) -> int:
        cold = int(np.count_nonzero(self._is_cold))
        return min(self.base.block_size(n_items), super().block_size(cold // 2 + 1))

    def influence(self, histories: Histories, items: np.ndarray) -> np.ndarray | None:
        found = influence_among(self.base, self.known, histories, items)
        lists_cold = (self._is_cold[items] & (items >= 0)).any(axis=1)
        rows = np.flatnonzero(lists_cold | (self._expanded(histories).sizes != histories.sizes))
        if found is not None and len(rows):
            entries = row_entries(histories.offsets, rows)[1]
            found[entries] = self._cold_influence(histories.take(rows), items[rows])
        return found

    @each_history
    def _cold_influence(self, history: Histories, items: np.ndarray) -> np.ndarray:
        """Explain a cold item through its neighbours, and credit added neighbours to their cold items."""
        full, near = self._expanded(history), self.neighbours.take(items)
        influences = influence_among(self.base, self.known, full, np.append(items, near.columns)[None])
        assert influences is not None
        own, indirect = influences[:, : len(items)].copy(), influences[:, len(items) :]
        is_liked_neighbour = (full.items[:, None] == near.columns) & (full.weights > 0)[:, None]
        indirect = indirect + is_liked_neighbour * (influences.sum(axis=0).max(initial=0) or 1)
        np.add.at(own.T, row_numbers(near.offsets), (indirect * near.values * self._discount).T)
        is_own = np.isin(full.items, history.items)
        shares = link_influence(history, history.weights.clip(0), self.neighbours, full.items[None, ~is_own])
        shares /= full.weights[~is_own].clip(1e-30)
        return own[is_own] + shares @ own[~is_own]

    def alternatives(self) -> list[dict[str, Any]]:
        return self.base.alternatives()


def content_neighbours(
    data: Dataset, features: ItemVectors, support: int = USUAL_SUPPORT, among: np.ndarray | None = None
) -> Sparse:
    """Return items × items: the neighbours, closest first, of each item with fewer than `support` positives.

    Only the items that `among` marks get any, if it is given.
    """
    described, likers = features.known(), data.total("likers")
    cold = np.flatnonzero(described & (likers < support) & (True if among is None else among))
    candidates = most_liked(likers * described, _MOST_CANDIDATES)
    if not len(cold) or not len(candidates):
        return Sparse.empty(len(likers), len(likers))
    count, content = int(np.clip(_LINKS // len(cold), *_NEIGHBOURS)), features.take(candidates)
    reliability = (likers[candidates] / (likers[candidates] + _RELIABLE_FROM)).astype(np.float32)

    def closest(span: tuple[int, int]) -> Sparse:
        items = cold[slice(*span)]
        alike = content.products(features.take(items))
        alike *= reliability
        alike[np.nonzero(items[:, None] == candidates)] = 0
        return nearest(Scores.dense(alike), count, len(candidates))

    tasks = spans(len(cold), _CELLS_A_BLOCK // len(candidates))
    with serial_blas:
        found = stacked(list(track(stream(closest, tasks), "Comparing content", len(tasks))), len(candidates))
    found = Sparse(found.offsets, candidates[found.columns], found.values**_SHARPNESS, len(likers))
    found = found.scaled((1 - likers[cold] / support) / (found.row_sums(found.values) + _SHRINKAGE))
    rows = np.full(len(likers), -1)
    rows[cold] = np.arange(len(cold))
    return found.where(found.values > 0).take(rows)


def _with_neighbours(histories: Histories, neighbours: Sparse, marked: np.ndarray) -> Histories:
    """Add the neighbours of the marked entries, as if they were liked with them but not rated.

    They share the entry's weight. An item that the history already has stays as it is.
    """
    size = len(histories.items)
    offsets, links = row_entries(neighbours.offsets, np.where(marked, histories.items, -1))
    if not len(links):
        return histories
    entries = np.append(np.arange(size), row_numbers(offsets))
    items = np.append(histories.items, neighbours.columns[links])
    rows = row_numbers(histories.offsets)[entries]
    _, kept, places = np.unique(rows * np.int64(histories.n_items) + items, True, True)
    sums = np.bincount(places[size:], histories.weights[entries[size:]] * neighbours.values[links], len(kept))
    offsets, added = offsets_of(np.bincount(rows[kept], minlength=len(histories))), kept >= size
    users = np.where(np.diff(offsets) == histories.sizes, histories.users, np.int32(-1))
    longer = histories.of_entries(offsets, entries[kept], users)
    longer.weights[added] = sums[added]
    if longer.ratings is not None:
        longer.ratings[added] = np.nan
    return replace(longer, items=items[kept])


def _spaced(gains: Scores, scores: Scores, means: np.ndarray, width: int) -> Sparse:
    """Return the largest gains over the means, cut so that `_SPACING` of the scores lie between any two."""
    best, leads = top(gains, _MOST_PROMOTED), (top(scores, _MOST_PROMOTED).scores - means[:, None]).clip(0)
    most = leads.take(1 + _SPACING * np.arange(best.items.shape[1]), axis=1, mode="clip")
    cut = best._replace(scores=np.minimum(best.scores, most + _TIE_BREAK * best.scores))
    return cut.as_scores().as_sparse(width)


@kernel
def _neighbour_gains(
    offsets: np.ndarray,
    items: np.ndarray,
    scores: np.ndarray,
    seen_offsets: np.ndarray,
    seen: np.ndarray,
    weights: np.ndarray,
    is_neighbour: np.ndarray,
    discount: float,
    threshold: float,
    means: np.ndarray,
    leads: np.ndarray,
    out_offsets: np.ndarray,
    out_items: np.ndarray,
    out_amounts: np.ndarray,
) -> None:
    """Find each row's mean score and its best's lead, and what its high and liked neighbours pass on."""
    dense = len(items) < len(scores)
    for row in range(len(means)):
        first, end = offsets[row], out_offsets[row]
        values = scores[first : offsets[row + 1]]
        total, count, best = np.float64(0), 0, UNSCORED
        for place in range(len(values)):
            total += values[place] if values[place] != UNSCORED else np.float32(0)
            count += values[place] != UNSCORED
            best = max(best, values[place])
        means[row] = mean = np.float32(total / max(count, 1))
        leads[row] = lead = best - mean if best > mean else np.float32(1)
        least = np.float32(mean + threshold * lead)
        for place in range(len(values)):
            item, at = np.uint32(place if dense else items[np.uint64(first + place)]), np.uint64(end)
            out_items[at], out_amounts[at] = item, np.float32(discount) * (values[place] - mean)
            end += (values[place] > least) & is_neighbour[item]
        # A predictor need not score the history's own items well, so they count as the best item does.
        for entry in range(seen_offsets[row], seen_offsets[row + 1]):
            out_items[end], out_amounts[end] = seen[entry], discount * lead * min(weights[entry], 1)
            end += (weights[entry] > 0) & is_neighbour[seen[entry]]
        out_offsets[row + 1] = end
