"""The similarities, clusters and categories that the variety methods read, computed on first use."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from broaden._numeric.sparse import Sparse
from broaden.data.dataset import Dataset
from broaden.data.histories import Histories
from broaden.errors import check_number, choose
from broaden.similarity.clusters import Clusters
from broaden.similarity.families import NO_FAMILIES, find_families
from broaden.similarity.sources import SOURCES, default_source, item_vectors
from broaden.similarity.space import Space
from broaden.similarity.vectors import ItemVectors

CLUSTERS, MAX_CLUSTERS = 20, 1000
_BY_BEHAVIOUR_ALONE = "behaviour", "cosine"


class Similarity:
    """Item similarity in each form. Every form has a last, blank item, which stands for any unknown one."""

    cluster_count: int
    seed: int
    pairs: float = np.inf  # about how many similarities will be read
    given_space: Space | None = None
    given_clusters: Clusters | None = None
    families: Sparse = NO_FAMILIES

    def vectors(self) -> ItemVectors:
        raise NotImplementedError

    def given_categories(self) -> Sparse | None:
        return None

    def item_order(self) -> np.ndarray | None:
        """Return an order of the items that does not depend on the order of the rows that they came in."""
        return None

    def likeness(
        self, items: np.ndarray, sizes: np.ndarray, histories: Histories | None, hopeful: bool = False
    ) -> np.ndarray:
        """Return how like its user's taste each row's items are: the sum of what they liked, at unit length.

        An item that no one has liked yet gets 0 or, if `hopeful`, its row's best: only showing it can tell.
        """
        if histories is None or not len(histories.items):
            return np.zeros(items.shape, np.float32)
        blank = len(self.rarity) - 1
        liked = histories.preferences().where((histories.weights > 0) & (histories.items < blank))
        liked = liked.with_values(np.minimum(liked.values, 1) * self.rarity[liked.columns])
        items = np.minimum(items, blank)
        found = self.space.likeness(liked, items, sizes)
        return np.where(self._is_cold.take(items), found.max(axis=1, keepdims=True) if hopeful else 0, found)

    @cached_property
    def _is_cold(self) -> np.ndarray:
        return np.asarray(~self.space.dense.any(axis=1) & (self.space.dense.size > 0))

    @cached_property
    def rarity(self) -> np.ndarray:
        raise NotImplementedError

    @cached_property
    def space(self) -> Space:
        return self.given_space or Space.of(self.vectors(), self.pairs)

    @cached_property
    def clusters(self) -> Clusters:
        if self.given_clusters is not None:
            return self.given_clusters
        return Clusters.of(self.vectors(), self.cluster_count, self.seed, self.item_order())

    @cached_property
    def categories(self) -> Sparse:
        """Each item's share in each category, or in each cluster where there are no categories."""
        given = self.given_categories()
        if given is not None:
            return given.scaled(1 / np.maximum(given.sizes, 1))
        return Sparse.one_hot(self.clusters.labels, len(self.clusters))

    @cached_property
    def topics(self) -> Space:
        """Similarity by category where there are categories."""
        given = self.given_categories()
        return self.space if given is None else Space.of(ItemVectors.of_sparse(given), pairs=0)


@dataclass(frozen=True, eq=False)
class ItemSimilarity(Similarity):
    """The similarity of a data set's items."""

    data: Dataset
    source: str
    cluster_count: int
    seed: int
    pairs: float = np.inf
    given_space: Space | None = None
    given_clusters: Clusters | None = None
    given_families: Sparse | None = None

    @classmethod
    def of_parts(cls, space: Space, clusters: Clusters, families: Sparse, **fields: Any) -> "ItemSimilarity":
        return cls(**fields, given_space=space, given_clusters=clusters, given_families=families)

    @classmethod
    def of(cls, data: Dataset, source: str | None, clusters: int, seed: int) -> "ItemSimilarity":
        """Return the similarity by `source`: by default the user's own vectors, or else all that is known."""
        check_number("clusters", clusters, Integral, 1, MAX_CLUSTERS)
        check_number("seed", seed, Integral, 0, 2**32 - 1)
        if source is not None:
            choose("similarity", source, SOURCES)
        return cls(data, source or default_source(data), int(clusters), int(seed))

    @property
    def is_blank(self) -> bool:
        return self.source in _BY_BEHAVIOUR_ALONE and not self.data.has_interactions

    def vectors(self) -> ItemVectors:
        return self._vectors

    @cached_property
    def _vectors(self) -> ItemVectors:
        return item_vectors(self.data, self.source, self.seed).with_blank()

    @cached_property
    def families(self) -> Sparse:  # type: ignore[override]
        """The series and product lines to which each item belongs, going by its title."""
        if self.given_families is not None:
            return self.given_families
        return families_of(self.data, self.source, self.vectors())

    @cached_property
    def rarity(self) -> np.ndarray:
        """Each item's weight in a taste: a liking says more about someone the fewer share it."""
        return np.maximum(np.append(self.data.total("seen"), 0), 1).astype(np.float32) ** np.float32(-0.5)

    def item_order(self) -> np.ndarray:
        return np.append(self.data.items.order(), len(self.data.items))

    def given_categories(self) -> Sparse | None:
        if not self.data.catalogue.has_categories:
            return None
        return self.data.catalogue.groups()[1].lengthened(len(self.data.items) + 1)


def families_of(data: Dataset, source: str, vectors: ItemVectors) -> Sparse:
    """Return items × families. `vectors` end with the blank."""
    if source in _BY_BEHAVIOUR_ALONE or (titles := data.catalogue.titles(np.arange(len(data.items)))) is None:
        return NO_FAMILIES
    return find_families([*titles, ""], vectors.dense[:, : vectors.behaviour_axes])
