"""Measures one served list, for `explain` and for `/metrics`."""

from copy import copy

import numpy as np

from broaden import metrics
from broaden.evaluation.judge import ROUNDING, judged_by, near_duplicate_level
from broaden.metrics.distance import pair_weights
from broaden.similarity.items import ItemSimilarity
from broaden.similarity.space import Space
from broaden.similarity.vectors import ItemVectors


class Measures:
    """Judges by content as `audit` does; with none, by the similarity that the model has stored."""

    def __init__(self, similarity: ItemSimilarity, content: ItemVectors | None) -> None:
        data, self.by_content = similarity.data, content is not None
        self.judged_by = judged_by(self.by_content)
        self._read(similarity, content)
        self._near = near_duplicate_level(self._space, data)
        users = data.n_users
        self._by_item = {"barely_known": np.empty(0), "novelty": np.empty(0)}
        if users:
            self._by_item["barely_known"] = metrics.barely_known(data.total("likers"))
            self._by_item["novelty"] = metrics.self_information(data.total("seen"), users)

    def _read(self, similarity: ItemSimilarity, content: ItemVectors | None) -> None:
        self._dial = similarity.space
        self._space = Space.of(content.with_blank(), pairs=0) if content and self.by_content else self._dial

    def changed(self, similarity: ItemSimilarity, content: ItemVectors | None) -> "Measures":
        """Return the measures of a changed catalogue, on the same scale."""
        measures = copy(self)
        measures._read(similarity, content)
        return measures

    def of(self, codes: np.ndarray, near_duplicate_from: float | None = None) -> dict[str, float | None]:
        """Return a list's figures, each None where it cannot be measured."""
        alike, weights = _pairs(self._space, codes)
        values = {
            "seen_sameness": alike * weights * len(alike) / weights.sum(),
            "sameness": alike,
            "near_duplicates": alike >= (near_duplicate_from or self._near) - ROUNDING,
            **{name: each[codes[codes < len(each)]] for name, each in self._by_item.items()},
            "diversity": 1 - (alike if self._space is self._dial else _pairs(self._dial, codes)[0]),
        }
        return {name: float(each.mean()) if len(each) else None for name, each in values.items()}


def _pairs(space: Space, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the similarity of each pair of the items that the space knows, and its weight by place."""
    codes = codes[space.known.take(codes, mode="clip")]  # the last is the blank
    upper, lower = np.triu_indices(len(codes), 1)
    return space.between(codes, codes)[upper, lower], pair_weights(len(codes))[lower]
