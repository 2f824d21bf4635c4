"""Measures served lists as `audit` does, for `explain` and for `/metrics`."""

from dataclasses import dataclass

import numpy as np

from broaden.evaluation.judge import Judge, Likeness
from broaden.evaluation.measures import measured
from broaden.evaluation.tables import without_nan
from broaden.similarity.items import ItemSimilarity
from broaden.similarity.space import Space
from broaden.similarity.vectors import ItemVectors

_NAMES = "seen_sameness", "sameness", "near_duplicates", "barely_known", "novelty"


@dataclass(frozen=True, eq=False)
class Measures:
    """The judge of a model's lists, and the similarity that its dial reads."""

    judge: Judge
    dial: Space

    @classmethod
    def of_model(cls, similarity: ItemSimilarity, content: ItemVectors | None) -> "Measures":
        """Return a model's measures. With no content, they reuse its stored vectors of behaviour."""
        data, space = similarity.data, similarity.space
        stored = ItemVectors.of_dense(space.dense[:-1]) if not content and space.dense.size else None
        return cls(Judge(data, likeness=Likeness(data, content, stored)), space)

    def changed(self, similarity: ItemSimilarity, content: ItemVectors | None) -> "Measures":
        """Return the measures of a changed catalogue, on the same scale."""
        data, before = similarity.data, self.judge.likeness
        if not (content and before.by_content):
            return Measures(self.judge, similarity.space)
        likeness = Likeness(data, content, near_duplicate_from=before.near_duplicate_from)
        return Measures(Judge(data, likeness=likeness), similarity.space)

    def of(self, lists: list[np.ndarray]) -> list[dict[str, float | None]]:
        """Return each list's figures, with None for those that cannot be measured."""
        padded = np.full((len(lists), max(map(len, lists))), -1, np.int32)
        for row, codes in zip(padded, lists, strict=True):
            row[: len(codes)] = codes
        found = measured(self.judge, padded, _NAMES) | {"diversity": np.array(list(map(self._spread, lists)))}
        return [without_nan({name: float(found[name][k]) for name in found}) for k in range(len(lists))]

    def _spread(self, codes: np.ndarray) -> float:
        """Return the mean distance of a list's pairs, by the dial's similarity."""
        known = codes[self.dial.known.take(codes, mode="clip")]  # the last is the blank
        alike = self.dial.between(known, known)[np.triu_indices(len(known), 1)]
        return 1 - alike.mean() if len(alike) else np.nan
