"""Selects one list from its own scores and vectors, with any variety method."""

from collections.abc import Callable
from functools import partial

import numpy as np

from broaden._numeric.compute import aligned_zeros, kernel
from broaden._numeric.pool import Pool
from broaden._numeric.scores import Scores
from broaden._numeric.sparse import Sparse
from broaden._numeric.top_k import top
from broaden._numeric.units import require_finite, units
from broaden.data.settings import Settings
from broaden.errors import choose
from broaden.similarity.items import CLUSTERS, Similarity
from broaden.similarity.space import Space
from broaden.similarity.vectors import ItemVectors
from broaden.variety import METHODS
from broaden.variety.context import Context, dial_of
from broaden.variety.limits import NO_LIMITS, Limits, enforced
from broaden.variety.one_list import MOST_TO_COUNT, measure

_UNORDERED = np.empty(0, np.int64)
_MOST_CELLS = 10**7  # places × candidates, past which a method first checks its memory
_WORTH_A_COPY = 40  # bytes read for each number, past which aligned float32 repays making it
_MOST_COPIED = 2**22  # numbers; most of a larger pool is read only once


def chooser(settings: Settings) -> Callable[..., np.ndarray]:
    """Return `choose(scores, vectors, groups=None, cap=None)`, which gives the positions of one list."""
    compiled = choose("method", settings.method, METHODS).one_list if settings.bound is None else None
    (pull, variety), n, general = dial_of(settings), int(settings.n), partial(vector_list, settings)

    # Roughly how often each vector is read. `max-sum` can seldom leave a part of the pool behind.
    reads = n if settings.method == "max-sum" else n // 2

    def choose_list(
        scores: np.ndarray, vectors: np.ndarray, groups: np.ndarray | None = None, cap: int = 0
    ) -> np.ndarray:
        count = len(scores)
        if groups is not None:
            caps = np.full(count, min(cap, count), np.int32)
            return general(
                scores, vectors, NO_LIMITS._replace(offsets=np.arange(count + 1), groups=groups, caps=caps)
            )
        if compiled and n * count <= _MOST_CELLS:
            order = _UNORDERED if count <= MOST_TO_COUNT else _order(scores)
            own = (
                _singles(vectors)
                if reads * vectors.itemsize > _WORTH_A_COPY and vectors.size <= _MOST_COPIED
                else vectors
            )
            if len(picks := compiled(scores, own, order, n if n < count else count, pull, variety)):
                return picks
        return general(scores, vectors, NO_LIMITS)

    return choose_list


def vector_list(settings: Settings, scores: np.ndarray, vectors: np.ndarray, limits: Limits) -> np.ndarray:
    """Return the list's positions, as shown. `limits` go by position, and pins score highest."""
    method, count = METHODS[settings.method], len(scores)
    pool = Pool(np.empty((1, count), np.int32), np.empty((1, count), np.float32), np.empty(1, np.int32))
    order, inverses = _UNORDERED if count <= MOST_TO_COUNT else _order(scores), np.empty(count, np.float32)
    similarity, n = (
        _OwnVectors(aligned_zeros(count + 1, vectors.shape[1]), settings),
        min(int(settings.n), count),
    )
    dense = similarity.space.dense[:-1]
    mean, spread = measure(scores, order, (vectors, inverses), *pool[:3], False)
    if spread:
        _write_units(vectors, inverses, dense)
    else:
        require_finite(scores, vectors)
        dense[:], inverses[:] = units(vectors), 1
        mean, spread = measure(scores, order, (dense, inverses), *pool[:3], True)
        if method.needs in ("space", "topics"):
            pool = pool.unknown_last(similarity.space.known, n)
    picks = method.select(pool, Context(n, settings, similarity, mean, spread, limits, None))
    if len(limits.caps) or len(limits.pinned):
        picks = enforced(
            pool, picks if method.ordered else np.sort(picks.view(np.uint32)).view(np.int32), limits
        )
    own = picks[0, picks[0] >= 0]
    if not method.ordered:
        own = own[np.argsort(own if pool.places is None else pool.places[0, own])]
    return pool.items[0, own].astype(np.int64)


@kernel
def _singles(vectors: np.ndarray) -> np.ndarray:
    """Return a copy as float32 that starts on a cache line."""
    room = np.empty(vectors.size + 16, np.float32)
    copy, flat = room[-np.int64(room.ctypes.data) % 64 // 4 :][: vectors.size], vectors.ravel()
    for entry in range(len(flat)):
        copy[entry] = flat[entry]
    return copy.reshape(vectors.shape)


@kernel
def _write_units(vectors: np.ndarray, inverses: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(vectors)):
        for axis in range(vectors.shape[1]):
            out[row, axis] = vectors[row, axis] * inverses[row]


def _order(scores: np.ndarray) -> np.ndarray:
    """Return the positions by falling score. Those that are not finite may be left out."""
    return top(Scores.dense(scores[None]), len(scores)).items[0].astype(np.int64)


class _OwnVectors(Similarity):
    def __init__(self, unit_vectors: np.ndarray, settings: Settings) -> None:
        self.space = Space.of_units(unit_vectors)
        self.cluster_count, self.seed = min(settings.n, CLUSTERS), settings.seed

    def vectors(self) -> ItemVectors:
        return ItemVectors(self.space.dense, Sparse.empty(len(self.space.dense)))
