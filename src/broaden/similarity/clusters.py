"""Cosine k-means over the item vectors (Karakaya 2012, section 4.8)."""

from dataclasses import dataclass

import numpy as np

from broaden._numeric.blas import serial_blas
from broaden._numeric.products import times
from broaden._numeric.sparse import Sparse
from broaden.similarity.space import table_of
from broaden.similarity.vectors import ItemVectors

_ROUNDS = 12
_SETTLED = 0.005  # the share of items that may still be moving
_SEED_TRIALS = 16  # candidates for each first centre
_MOST_TRIALS = 4096


@dataclass(frozen=True, eq=False)
class Clusters:
    labels: np.ndarray  # int32, one an item; no cluster is empty
    similarity: np.ndarray  # float32, clusters × clusters: the mean over all pairs of their items

    @classmethod
    def of(cls, vectors: ItemVectors, count: int, seed: int, order: np.ndarray | None = None) -> "Clusters":
        """Cluster the items. Those with no vector join the first cluster, and random draws follow `order`."""
        evidence = (vectors.sparse.sizes + 1) * vectors.known()
        known = np.flatnonzero(evidence) if order is None else order[evidence[order] > 0]
        count = min(count, len(known))
        if count < 2:
            return cls.single(len(evidence))
        labels, rng = np.full(len(evidence), -1, np.int32), np.random.default_rng(seed)
        labels[_first_centres(vectors, known, evidence[known], count, rng)] = np.arange(count)
        summed = _summed_similarities(vectors, labels, count)
        for _ in range(_ROUNDS):
            members = np.flatnonzero(labels >= 0)
            squares = np.bincount(labels[members], summed[members, labels[members]])
            nearest = _nearest_with_none_empty(summed[known] / np.sqrt(squares.clip(1e-18), dtype=np.float32))
            moved = np.count_nonzero(labels[known] != nearest)
            labels[known] = nearest
            summed = _summed_similarities(vectors, labels, count)
            if moved <= _SETTLED * len(known):
                break
        sizes = np.bincount(nearest)
        between = np.stack([np.bincount(nearest, column) for column in summed[known].T])
        return cls(
            np.maximum(labels, 0), ((between + between.T) / np.outer(2 * sizes, sizes)).astype(np.float32)
        )

    @classmethod
    def single(cls, size: int) -> "Clusters":
        return cls(np.zeros(size, np.int32), np.ones((1, 1), np.float32))

    def __len__(self) -> int:
        return len(self.similarity)


def _first_centres(
    vectors: ItemVectors, known: np.ndarray, evidence: np.ndarray, count: int, rng: np.random.Generator
) -> list[int]:
    """Pick the first centres by k-means++, among a sample that favours items with many features."""
    size = min(len(known), _SEED_TRIALS * count, _MOST_TRIALS)
    sample = known[np.argsort(rng.exponential(size=len(known)) / evidence)[:size]]
    table, places = table_of(vectors.take(np.sort(sample))), sample.argsort().argsort()
    chosen, nearest = [0], np.full(size, -1.0)
    for _ in range(count - 1):
        nearest = np.maximum(nearest, table[places[chosen[-1]], places])
        chances = np.square(1 - nearest) + 1e-12
        chances[chosen] = 0
        chosen.append(rng.choice(size, p=chances / chances.sum()))
    return list(sample[chosen])


def _nearest_with_none_empty(closeness: np.ndarray) -> np.ndarray:
    """Return each item's nearest cluster. An empty one takes the worst-placed item that another can spare."""
    nearest = closeness.argmax(axis=1)
    sizes = np.bincount(nearest, minlength=closeness.shape[1])
    for empty in np.flatnonzero(sizes == 0):
        misfit = np.where(sizes[nearest] > 1, closeness.max(axis=1), np.inf).argmin()
        sizes[nearest[misfit]] -= 1
        nearest[misfit], sizes[empty] = empty, 1
    return nearest


@serial_blas
def _summed_similarities(vectors: ItemVectors, labels: np.ndarray, count: int) -> np.ndarray:
    """Return items × clusters: the summed similarity to the members. Label -1 is in no cluster."""
    centres = vectors.sums(Sparse.one_hot(labels, count).where(labels >= 0).transposed())
    return vectors.dense @ centres.dense.T + times(vectors.sparse, centres.sparse.dense().T)
