"""Cosine k-means over the item vectors (Karakaya 2012, section 4.8)."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from broaden._numeric.checks import require_array, require_positions
from broaden._numeric.compute import kernel, parallel, run_spans, spans
from broaden._numeric.sparse import offsets_of
from broaden.similarity.space import table_of
from broaden.similarity.vectors import ItemVectors

_ROUNDS = 12
_SETTLED = 0.005  # the share of items that may still be moving
_SEED_TRIALS = 16  # candidates for each first centre
_MOST_TRIALS = 4096
_LANES = 8  # centres are padded to a multiple, so that loops over them vectorise whole


class Affinity(Protocol):
    """All that k-means asks of the items, so that it can run where no one machine holds their vectors."""

    def evidence(self) -> np.ndarray:
        """How much is known of each item: 0 where it has no vector, and else 1 + its sparse entries."""

    def among(self, items: np.ndarray) -> np.ndarray:
        """The similarities of a few items, ascending, to each other."""

    def to_clusters(self, labels: np.ndarray, count: int) -> np.ndarray:
        """Items × clusters: the summed similarity to the members. Label -1 is in no cluster."""


@dataclass(frozen=True, eq=False)
class VectorAffinity:
    vectors: ItemVectors

    def evidence(self) -> np.ndarray:
        return (self.vectors.sparse.sizes + 1) * self.vectors.known()

    def among(self, items: np.ndarray) -> np.ndarray:
        return table_of(self.vectors.take(items))

    def to_clusters(self, labels: np.ndarray, count: int) -> np.ndarray:
        return _closeness(self.vectors, _sums(self.vectors, labels, count))


@dataclass(frozen=True, eq=False)
class Clusters:
    labels: np.ndarray  # int32, one an item; no cluster is empty
    similarity: np.ndarray  # float32, clusters × clusters: the mean over all pairs of their items

    @classmethod
    def of(cls, vectors: ItemVectors, count: int, seed: int, order: np.ndarray | None = None) -> "Clusters":
        return cls.by(VectorAffinity(vectors), count, seed, order)

    @classmethod
    def by(cls, affinity: Affinity, count: int, seed: int, order: np.ndarray | None = None) -> "Clusters":
        """Items with no vector join the first cluster. The seed's draws go to the items in `order`."""
        evidence = affinity.evidence()
        known = np.flatnonzero(evidence) if order is None else order[evidence[order] > 0]
        count = min(count, len(known))
        if count < 2:
            return cls.single(len(evidence))
        labels, rng = np.full(len(evidence), -1, np.int32), np.random.default_rng(seed)
        labels[_first_centres(affinity, known, evidence[known], count, rng)] = np.arange(count)
        summed = affinity.to_clusters(labels, count)
        for _ in range(_ROUNDS):
            members = np.flatnonzero(labels >= 0)
            squares = np.bincount(labels[members], summed[members, labels[members]])
            nearest = _nearest_with_none_empty(summed[known] / np.sqrt(squares.clip(1e-18), dtype=np.float32))
            moved = np.count_nonzero(labels[known] != nearest)
            labels[known] = nearest
            summed = affinity.to_clusters(labels, count)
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

    def check(self, size: int) -> None:
        require_array(self.labels, np.int32, (size,), "clusters")
        require_array(self.similarity, np.float32, (len(self), len(self)), "clusters")
        require_positions(self.labels, len(self), "clusters")


def _first_centres(
    affinity: Affinity, known: np.ndarray, evidence: np.ndarray, count: int, rng: np.random.Generator
) -> list[int]:
    """k-means++ among a sample, which favours items with much evidence over those that are like nothing."""
    size = min(len(known), _SEED_TRIALS * count, _MOST_TRIALS)
    sample = known[np.argsort(rng.exponential(size=len(known)) / evidence)[:size]]
    table, places = affinity.among(np.sort(sample)), sample.argsort().argsort()
    chosen, nearest = [0], np.full(size, -1.0)
    for _ in range(count - 1):
        nearest = np.maximum(nearest, table[places[chosen[-1]], places])
        chances = np.square(1 - nearest) + 1e-12
        chances[chosen] = 0
        chosen.append(rng.choice(size, p=chances / chances.sum()))
    return list(sample[chosen])


def _nearest_with_none_empty(closeness: np.ndarray) -> np.ndarray:
    """An empty cluster takes the worst-placed item that another can spare."""
    nearest = closeness.argmax(axis=1)
    sizes = np.bincount(nearest, minlength=closeness.shape[1])
    for empty in np.flatnonzero(sizes == 0):
        misfit = np.where(sizes[nearest] > 1, closeness.max(axis=1), np.inf).argmin()
        sizes[nearest[misfit]] -= 1
        nearest[misfit], sizes[empty] = empty, 1
    return nearest


def _sums(vectors: ItemVectors, labels: np.ndarray, count: int) -> np.ndarray:
    """Each cluster's summed vector, dense part first. Label -1 is in no cluster."""
    sums = np.zeros((count, vectors.dense.shape[1] + vectors.sparse.width), np.float32)
    half = -(-count // 2) if len(vectors.sparse.values) > 100_000 else count
    run_spans(_add_members, count, half, vectors.dense, *vectors.sparse.arrays, labels, sums)
    return sums


def _closeness(vectors: ItemVectors, centres: np.ndarray) -> np.ndarray:
    """Items × centres."""
    count, split = len(centres), vectors.dense.shape[1]
    by_column = np.zeros((centres.shape[1], -(-count // _LANES) * _LANES), np.float32)
    by_column[:, :count] = centres.T
    closeness = np.zeros((len(vectors), by_column.shape[1]), np.float32)
    work = offsets_of(vectors.sparse.sizes + split)
    cuts = [*np.searchsorted(work, [start for start, _ in spans(work[-1], 200_000)]), len(vectors)]
    arrays = vectors.dense, *vectors.sparse.arrays, by_column, closeness
    parallel(lambda k: _add_products(int(cuts[k]), int(cuts[k + 1]), *arrays), range(len(cuts) - 1))
    return closeness[:, :count]


@kernel
def _add_members(
    first: int,
    stop: int,
    dense: np.ndarray,
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    labels: np.ndarray,
    sums: np.ndarray,
) -> None:
    split = dense.shape[1]
    for item in range(len(labels)):
        if first <= labels[item] < stop:
            own = sums[labels[item]]
            for axis in range(split):
                own[axis] += dense[item, axis]
            for entry in range(np.uint64(offsets[item]), np.uint64(offsets[item + 1])):
                own[np.uint32(split + columns[entry])] += values[entry]


@kernel
def _add_products(
    start: int,
    stop: int,
    dense: np.ndarray,
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    by_column: np.ndarray,
    closeness: np.ndarray,
) -> None:
    split, width = dense.shape[1], by_column.shape[1]
    for item in range(start, stop):
        for axis in range(split):
            for centre in range(width):
                closeness[item, centre] += dense[item, axis] * by_column[axis, centre]
        for entry in range(np.uint64(offsets[item]), np.uint64(offsets[item + 1])):
            column, value = np.uint32(split + columns[entry]), values[entry]
            for centre in range(width):
                closeness[item, centre] += value * by_column[column, centre]
