"""What lists are judged by: the items' likeness, popularity, value and providers, from the training data."""

from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from broaden import metrics
from broaden._numeric.progress import notes
from broaden._numeric.sparse import Sparse, row_numbers
from broaden.data.dataset import Dataset
from broaden.errors import InputError
from broaden.evaluation.tables import Row
from broaden.metrics.slots import ratio
from broaden.options import ItemValues
from broaden.similarity import ItemVectors, behaviour_vectors, content_vectors
from broaden.similarity.clusters import Clusters
from broaden.similarity.space import Space

ROUNDING = 1e-5
_CLOSEST = 0.05  # the share of the plain lists' pairs that are near-duplicates
_PAIRS = 200_000
_POPULAR_ITEMS = 64
_INTERESTS = 40  # clusters, where there are no categories
# Its vectors cost more than judging a thousand lists does, so a likeness lasts as long as its data.
_KEPT: WeakKeyDictionary[Dataset, "Likeness"] = WeakKeyDictionary()


class Likeness:
    """How alike the items are: by content where there is any, and otherwise by behaviour."""

    def __init__(
        self,
        data: Dataset,
        content: ItemVectors | None = None,
        behaviour: ItemVectors | None = None,
        near_duplicate_from: float | None = None,
    ) -> None:
        """What is not given is computed from `data`."""
        content = content or content_vectors(data)
        self._vectors, self.by_content = content or behaviour or behaviour_vectors(data), bool(content)
        self._categories = data.catalogue.groups()[1] if data.catalogue.has_categories else None
        self._order = data.items.order()  # by id, since codes depend on the order of a table's rows
        self.near_duplicate_from = near_duplicate_from or self._nearest_to_popular(data.total("likers"))
        self.judged_by = "content" if content else "behaviour (the dial's own measure)"
        self.about = {
            "judged_by": self.judged_by,
            "interests_by": "clusters" if self._categories is None else "categories",
            "near_duplicate_from": self.near_duplicate_from,
        }

    @cached_property
    def distances(self) -> metrics.Distances:
        return metrics.Distances(self._vectors.sparse, self._vectors.dense)

    @cached_property
    def interests(self) -> Sparse:
        """Each item's categories, or else its cluster."""
        if self._categories is not None:
            return self._categories
        clusters = Clusters.of(self._vectors, _INTERESTS, 0, self._order)
        return Sparse.one_hot(clusters.labels, len(clusters)).where(self._vectors.known())

    def near_duplicates_in(self, plain: np.ndarray) -> float:
        """Return the similarity that the closest twentieth of the plain lists' pairs reach."""
        first, second = np.triu_indices(min(plain.shape[1], 100), 1)
        lists = plain[: _PAIRS // max(len(first), 1)]
        pairs = np.stack([lists[:, first], lists[:, second]], axis=-1).reshape(-1, 2)
        alike = 1 - self.distances.within(pairs).ild
        if not len(alike := alike[alike > ROUNDING]):
            return self.near_duplicate_from
        return float(np.sort(alike)[-min(max(int(_CLOSEST * len(pairs)), 1), len(alike))])

    def _nearest_to_popular(self, likers: np.ndarray) -> float:
        """Return how alike a popular item typically is to its nearest neighbour."""
        space, order = Space.of(self._vectors.with_blank(), pairs=0), self._order
        by_popularity = order[np.argsort(-likers[order], kind="stable")]
        items = by_popularity[space.known[by_popularity]][:_POPULAR_ITEMS]
        alike = space.between(items, np.arange(len(order)))
        alike[np.arange(len(items)), items] = 0
        nearest = alike.max(axis=1, initial=0)
        return float(np.median(nearest[nearest > ROUNDING])) if (nearest > ROUNDING).any() else 1.0


class Labels:
    """The labels of an item column, by default the categories. A slot counts for each label of its item."""

    def __init__(self, data: Dataset, column: str | None = None) -> None:
        if not isinstance(column, str | None):
            raise InputError(f"reach_by names an item column, such as 'seller', not {column!r}")
        self.names, self._members = data.catalogue.groups(column)
        if not self.names:
            raise InputError(f"no item has a value in column {column!r}; do the tables use the same ids?")

    def sums(self, by_item: np.ndarray) -> np.ndarray:
        """Add a number for each item up by label."""
        members = self._members
        return np.bincount(members.columns, by_item[row_numbers(members.offsets)], len(self.names))

    def shares(self, by_item: np.ndarray) -> np.ndarray:
        return ratio(self.sums(by_item), by_item.sum())


class Judge:
    """All that the metrics know of the items. `full` allows the slower and rarer ones."""

    def __init__(
        self,
        data: Dataset,
        value: ItemValues | None = None,
        full: bool = False,
        reach_by: str | None = None,
        likeness: Likeness | None = None,
    ) -> None:
        self.data, self.likers = data, data.total("likers")
        self.likeness = _KEPT[data] = likeness or _KEPT.get(data) or Likeness(data)
        self.audience = metrics.audience(data.histories)  # each item's users, and all users
        if data.totals:
            self.audience = data.total("seen").astype(np.int64), data.totals.users
        if value is not None:
            self.values = item_values(data, value)
        if reach_by is not None:
            self.providers = Labels(data, reach_by)
        known = {
            "history": data.has_interactions,
            "likes": self.likers.any(),
            "full": full and data.has_interactions,
            "categories": data.catalogue.has_categories,
            "vectors": data.catalogue.vectors is not None,
            "values": value is not None,
            "providers": reach_by is not None,
        }
        self.has = {name for name, is_known in known.items() if is_known}

    @cached_property
    def barely_known(self) -> np.ndarray:
        return metrics.barely_known(self.likers)

    @cached_property
    def distances(self) -> metrics.Distances:
        return metrics.Distances.of_behaviour(self.data.histories)

    @cached_property
    def by_category(self) -> metrics.Distances:
        return metrics.Distances(self.data.catalogue.groups()[1])

    @cached_property
    def by_vector(self) -> metrics.Distances:
        return metrics.Distances(Sparse.empty(len(self.data.items)), self.data.catalogue.vectors)

    @cached_property
    def all_pairs(self) -> tuple[float, float]:
        return self.distances.over_all_pairs()

    def provider_shares(self, shown: np.ndarray, name: str, before: np.ndarray) -> list[Row]:
        """Return each provider's share of the slots, by its gain over `before`, whose column is `name`."""
        if "providers" not in self.has:
            return []
        names, items = self.providers.names, self.providers.sums(np.ones(len(shown)))
        slots, then = self.providers.shares(shown), self.providers.shares(before)
        gains = slots - np.nan_to_num(then)
        return [
            {"provider": names[k], "items": int(items[k])}
            | {"slots": float(slots[k]), name: float(then[k]), "gain": float(gains[k])}
            for k in sorted(range(len(gains)), key=lambda k: (-gains[k], names[k]))
        ]


def never_shown(providers: list[Row]) -> list[Row]:
    """Return the providers that no list shows: first those who lose most, then those with most items."""
    return sorted(
        (row for row in providers if not row["slots"]), key=lambda row: (row["gain"], -row["items"])
    )


def item_values(data: Dataset, value: ItemValues) -> np.ndarray:
    """Return a number for each item, from an item column or a mapping; NaN where an item has none."""
    if isinstance(value, str):
        values = data.catalogue.numbers(value)
    else:
        pairs = dict(value.items())
        codes, values = data.items.encode(list(pairs)), np.full(len(data.items), np.nan)
        try:
            values[codes[codes >= 0]] = np.array(list(pairs.values()), np.float64)[codes >= 0]
        except (TypeError, ValueError) as error:
            raise InputError(f"each item's value must be a number: {error}") from None
    missing = int(np.isnan(values).sum())
    if missing == len(values) or np.isinf(values).any():
        raise InputError("value needs a finite number for the items, under the ids that the interactions use")
    if missing:
        notes.warning(f"{missing:,} of {len(values):,} items have no value; a hit on one counts as 0")
    return values
