"""Judges how varied lists are, by content where there is any, and by what users went on to like."""

from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from broaden import metrics
from broaden._numeric.sparse import Sparse
from broaden.data.dataset import Dataset
from broaden.similarity import ItemVectors, behaviour_vectors, content_vectors
from broaden.similarity.clusters import Clusters
from broaden.similarity.space import Space

FIGURES = ("interests_covered", "sameness", "near_duplicates", "barely_known")
_CLOSEST = 0.05  # the share of the plain lists' pairs that are near-duplicates
_PAIRS = 200_000
_POPULAR_ITEMS = 64
_INTERESTS = 40  # clusters, where there are no categories
_NEXT_TO_NOTHING = 0.0005  # of the slots
ROUNDING = 1e-5
# Its vectors cost more than judging a thousand lists does, so a judge lasts as long as its data.
_JUDGES: WeakKeyDictionary[Dataset, "Judge"] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Judge:
    vectors: ItemVectors
    by_content: bool
    categories: Sparse | None
    rarity: np.ndarray | None  # 1 for a barely known item; None with no interactions
    order: np.ndarray  # the items by id, since their codes depend on the order of a table's rows
    near_duplicate_from: float  # the similarity of the least alike pair that counts

    @classmethod
    def of(cls, data: Dataset) -> "Judge":
        """Return the judge whose near-duplicates are as alike as a popular item and its nearest neighbour."""
        if data not in _JUDGES:
            _JUDGES[data] = cls._built_for(data)
        return _JUDGES[data]

    @classmethod
    def _built_for(cls, data: Dataset) -> "Judge":
        content, likers = content_vectors(data), data.total("likers")
        vectors = behaviour_vectors(data) if content is None else content
        return cls(
            vectors,
            by_content=content is not None,
            categories=data.catalogue.groups()[1] if data.catalogue.has_categories else None,
            rarity=metrics.barely_known(likers) if likers.any() else None,
            order=data.items.order(),
            near_duplicate_from=near_duplicate_level(Space.of(vectors.with_blank(), pairs=0), data),
        )

    def beside(self, plain: np.ndarray) -> "Judge":
        """Return the judge whose near-duplicates are as alike as the closest twentieth in the plain lists."""
        first, second = np.triu_indices(min(plain.shape[1], 100), 1)
        lists = plain[: _PAIRS // max(len(first), 1)]
        pairs = np.stack([lists[:, first], lists[:, second]], axis=-1).reshape(-1, 2)
        alike = 1 - self._distances.within(pairs).ild if len(pairs) else np.empty(0)
        if not len(alike := alike[alike > ROUNDING]):
            return self
        closest = np.sort(alike)[-min(max(int(_CLOSEST * len(pairs)), 1), len(alike))]
        return replace(self, near_duplicate_from=float(closest))

    @property
    def about(self) -> dict[str, str | float]:
        """What the figures were judged by, as fields of a result."""
        return {
            "judged_by": judged_by(self.by_content),
            "interests_by": "clusters" if self.categories is None else "categories",
            "near_duplicate_from": self.near_duplicate_from,
        }

    def measure(self, lists: np.ndarray, liked: Sparse | None = None) -> dict[str, np.ndarray]:
        """Return each list's figures, for users × N or settings × users × N. `liked` is held out."""
        found, stack = {}, lists.reshape(-1, *lists.shape[-2:])
        if liked is not None:
            found["interests_covered"] = self.interests_covered(lists, liked)
        within = self._distances.within(lists, self.near_duplicate_from - ROUNDING)
        found |= {"sameness": 1 - within.ild, "near_duplicates": within.near_duplicates}
        if self.rarity is not None:
            rare = [metrics.list_mean(metrics.per_slot(one, self.rarity)) for one in stack]
            found["barely_known"] = np.reshape(rare, lists.shape[:-1])
        return found

    def interests_covered(self, lists: np.ndarray, liked: Sparse) -> np.ndarray:
        return metrics.interests_covered(lists, liked, self._interests)

    @cached_property
    def _distances(self) -> metrics.Distances:
        return metrics.Distances(self.vectors.sparse, self.vectors.dense)

    @cached_property
    def _interests(self) -> Sparse:
        if self.categories is not None:
            return self.categories
        clusters, size = Clusters.of(self.vectors, _INTERESTS, 0, self.order), len(self.vectors)
        members = Sparse(np.arange(size + 1), clusters.labels, np.ones(size, np.float32), len(clusters))
        return members.where(self.vectors.known())


def meaningful(change: dict[str, metrics.Estimate], plain: dict[str, float]) -> dict[str, metrics.Estimate]:
    """Blank the change in barely known items where it is from next to nothing, and would only mislead."""
    if plain.get("barely_known", 1) < _NEXT_TO_NOTHING:
        return change | {"barely_known": metrics.Estimate(np.nan, np.nan, np.nan)}
    return change


def judged_by(by_content: bool) -> str:
    return "content" if by_content else "behaviour (the dial's own measure)"


def near_duplicate_level(space: Space, data: Dataset) -> float:
    """Return how alike a popular item typically is to its nearest neighbour."""
    order = data.items.order()
    by_popularity = order[np.argsort(-data.total("likers")[order], kind="stable")]
    items = by_popularity[space.known[by_popularity]][:_POPULAR_ITEMS]
    alike = space.between(items, np.arange(len(order)))
    alike[np.arange(len(items)), items] = 0
    nearest = alike.max(axis=1, initial=0)
    return float(np.median(nearest[nearest > ROUNDING])) if (nearest > ROUNDING).any() else 1.0
