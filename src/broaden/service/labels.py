"""Turns item codes into what replies show: ids, titles, groups and popularity."""

from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from broaden.data.ids import Ids
from broaden.service.search import TitleIndex
from broaden.similarity.items import ItemSimilarity


class Labels:
    def __init__(self, similarity: ItemSimilarity) -> None:
        self._similarity, self._catalogue = similarity, similarity.data.catalogue
        self._items = similarity.data.items
        codes = np.arange(len(self._items), dtype=np.int32)
        self.ids, self._titles = self._items.plain(codes), self._catalogue.titles(codes)
        self._seen = similarity.data.total("seen")
        self._users = similarity.data.n_users

    def changed(self, similarity: ItemSimilarity, codes: np.ndarray) -> "Labels":
        """Return the labels of a catalogue that differs from ours at `codes`, which ascend."""
        labels, data = copy(self), similarity.data
        labels._similarity, labels._catalogue, labels._items = similarity, data.catalogue, data.items
        labels.ids = self.ids + data.items.plain(np.arange(len(self.ids), len(data.items)))
        labels._seen = np.pad(self._seen, (0, len(data.items) - len(self._seen)))
        if (titles := data.catalogue.titles(codes)) is not None:
            labels._titles = (self._titles or []) + [""] * (len(data.items) - len(self._titles or ()))
            for code, title in zip(codes.tolist(), titles, strict=True):
                labels._titles[code] = title
        names = [
            (labels._titles and labels._titles[code]) or str(labels.ids[code]) for code in codes.tolist()
        ]
        labels._index = self._index.changed(codes, names)
        return labels

    def named(self, codes: list[int], items: Ids | None = None) -> list[dict[str, Any]]:
        """Return each item's id and title. `items` may go on past the catalogue."""
        if items is None or items is self._items:
            ids = [self.ids[code] for code in codes]
        else:
            ids = items.plain(np.array(codes, np.int32))
        if (titles := self._titles) is None:
            return [{"item": item} for item in ids]
        known = len(titles)
        return [{"item": i, "title": titles[c] if c < known else ""} for i, c in zip(ids, codes, strict=True)]

    @property
    def grouped_by(self) -> str:
        return self._catalogue.category_column or "clusters"

    def groups(self, code: int) -> list[str]:
        if code >= len(self.ids):
            return []
        if not self._catalogue.has_categories:
            return [f"Cluster {self._similarity.clusters.labels[code] + 1}"]
        labels, members = self._catalogue.groups()
        return [labels[label] for label in members.columns[members.offsets[code] : members.offsets[code + 1]]]

    def popularity(self, code: int) -> float | None:
        """Return the share of the model's users who have met an item."""
        return float(self._seen[code] / self._users) if self._users and code < len(self.ids) else None

    @cached_property
    def _index(self) -> TitleIndex:
        titles = self._titles or [""] * len(self.ids)
        names = [title or str(item) for title, item in zip(titles, self.ids, strict=True)]
        return TitleIndex(names, np.argsort(-self._seen, kind="stable"))

    def search(self, query: str, n: int) -> list[int]:
        """Find items by title or id. Of equal matches, the more popular comes first."""
        code = int(self._items.positions([query])[0])
        return self._index.search(query, n, code if code >= 0 else None)
