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
_AXES = 64


@dataclass(frozen=True, eq=False)
class ListMeasurer:
    """The judge of a model's lists, and the similarity that its dial reads."""

    judge: Judge
    dial: Space

    @classmethod
    def of_model(cls, similarity: ItemSimilarity, content: ItemVectors | None) -> "ListMeasurer":
        """Return a model's measures. With no content, they reuse its stored vectors of behaviour."""
        likeness = Likeness(similarity.data, content, None if content else _stored_behaviour(similarity))
        return cls(Judge(similarity.data, likeness=likeness), similarity.space)

    def changed(self, similarity: ItemSimilarity, content: ItemVectors | None) -> "ListMeasurer":
        """Return the measures of a changed catalogue, on the same scale."""
        data, before = similarity.data, self.judge.likeness
        if not (content and before.by_content):
            return ListMeasurer(self.judge, similarity.space)
        likeness = Likeness(data, content, near_duplicate_from=before.near_duplicate_from)
        return ListMeasurer(Judge(data, likeness=likeness), similarity.space)

    def of(self, lists: list[np.ndarray]) -> list[dict[str, float | None]]:
        """Return each list's figures, with None for those that cannot be measured."""
        found = measured(self.judge, padded(lists, max(map(len, lists))), _NAMES) | {
            "diversity": np.array(list(map(self._spread, lists)))
        }
        return [without_nan({name: float(found[name][k]) for name in found}) for k in range(len(lists))]

    def _spread(self, codes: np.ndarray) -> float:
        """Return the mean distance of a list's pairs, by the dial's similarity."""
        known = codes[self.dial.known.take(codes, mode="clip")]  # the last is the blank
        alike = self.dial.between(known, known)[np.triu_indices(len(known), 1)]
        return 1 - alike.mean() if len(alike) else np.nan


def _stored_behaviour(similarity: ItemSimilarity) -> ItemVectors | None:
    """Return the vectors of behaviour that a file holds, or None where its histories must give them."""
    space = similarity.space
    if similarity.source != "cosine" or similarity.data.totals is None:
        return ItemVectors.of_dense(space.dense[:-1]) if space.dense.size else None
    from scipy.sparse.linalg import svds

    # A cluster kept only the cosines. Their largest axis, which comes last, is popularity.
    cosines = space.table if space.table.size else space.neighbours.to_scipy()
    axes, values, _ = svds(cosines, min(_AXES, len(similarity.data.items)), random_state=0)
    return ItemVectors.of_dense((axes * np.sqrt(values) * space.known[:, None])[:-1, :-1])


def padded(lists: list[np.ndarray], n: int) -> np.ndarray:
    """Return lists of item codes as a matrix, each cut or filled with -1 to `n` places."""
    matrix = np.full((len(lists), n), -1, np.int32)
    for row, codes in zip(matrix, lists, strict=True):
        row[: len(codes)] = codes[:n]
    return matrix
