"""Measures served lists as `audit` does, for `explain` and for `/metrics`."""

import numpy as np

from broaden.data.dataset import Dataset
from broaden.evaluation.judge import Judge, Likeness
from broaden.evaluation.measures import measured
from broaden.evaluation.tables import without_nan
from broaden.similarity.items import ItemSimilarity
from broaden.similarity.space import Space
from broaden.similarity.vectors import ItemVectors

_NAMES = "seen_sameness", "sameness", "near_duplicates", "barely_known", "novelty"
_AXES = 64


def judge_of(similarity: ItemSimilarity, content: ItemVectors | None) -> Judge:
    """Return the judge of a model's lists. With no content, it reuses the stored vectors of behaviour."""
    likeness = Likeness(similarity.data, content, None if content else _stored_behaviour(similarity))
    return Judge(similarity.data, likeness=likeness)


def changed_judge(judge: Judge, data: Dataset, content: ItemVectors | None) -> Judge:
    """Return the judge of a changed catalogue, on the same scale."""
    if not (content and judge.likeness.by_content):
        return judge
    return Judge(
        data, likeness=Likeness(data, content, near_duplicate_from=judge.likeness.near_duplicate_from)
    )


def list_figures(judge: Judge, dial: Space, lists: list[np.ndarray]) -> list[dict[str, float | None]]:
    """Return each list's figures, with None for those that cannot be measured."""
    found = measured(judge, padded(lists, max(map(len, lists))), _NAMES) | {
        "diversity": np.array([_spread(dial, codes) for codes in lists])
    }
    return [without_nan({name: float(found[name][k]) for name in found}) for k in range(len(lists))]


def _spread(dial: Space, codes: np.ndarray) -> float:
    """Return the mean distance of a list's pairs, by the dial's similarity."""
    known = codes[dial.known.take(codes, mode="clip")]  # the last is the blank
    alike = dial.between(known, known)[np.triu_indices(len(known), 1)]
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
