"""Selects one list from its own scores and vectors, with any variety method."""

import numpy as np

from broaden._numeric.pool import Pool
from broaden._numeric.sparse import Sparse
from broaden._numeric.top_k import Top
from broaden._numeric.units import require_finite, units
from broaden.data.settings import SCREENFUL, Settings
from broaden.similarity.items import CLUSTERS, Similarity
from broaden.similarity.space import Space
from broaden.similarity.vectors import ItemVectors
from broaden.variety import METHODS, pick
from broaden.variety.context import Context
from broaden.variety.limits import NO_LIMITS, Limits
from broaden.variety.scales import relevance_of, similarity_spread


def group_limits(groups: np.ndarray | None, count: int, cap: int, spacing: int) -> Limits:
    """Return the limits on the groups of `count` candidates, and of the items above that follow them."""
    if groups is None:
        return NO_LIMITS
    labels = Sparse(np.arange(len(groups) + 1), groups, np.ones(len(groups), np.float32), groups.max() + 1)
    above = np.arange(count, len(groups), dtype=np.int32)[None]
    return NO_LIMITS.adding(labels, cap, spacing)._replace(above=above)


def vector_list(settings: Settings, scores: np.ndarray, vectors: np.ndarray, limits: Limits) -> np.ndarray:
    """Return the list's positions, as shown. Pins score highest.

    Any `vectors` past the candidates' are those of the items above the list.
    """
    method, order = METHODS[settings.method], (-scores).argsort(kind="stable").astype(np.int32)
    best = Top(order[None], scores[order][None], np.array([len(order)], np.int32))
    similarity = _OwnVectors(_unit_vectors(scores, vectors), settings)
    above = np.arange(max(len(scores), len(vectors) - SCREENFUL), len(vectors), dtype=np.int32)[None]
    pool = Pool(
        best.items, relevance_of(best, 0.0 if method.is_linear(settings) else None, above.size), best.sizes
    )
    spread = similarity_spread(similarity.space, [pool])
    n = min(settings.n, len(order))
    shortlist = None if method.lazy and not settings.bound else method.shortlist(settings, n)
    context = Context(n, settings, similarity, spread, limits, None, shortlist, above)
    picks = pick(method if settings.varies else None, pool, context)[0]
    return order[picks[picks >= 0]].astype(np.int64)


def _unit_vectors(scores: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Return the vectors at unit length, with a last one of zeros for the blank."""
    found = np.empty((len(vectors) + 1, vectors.shape[1]), np.float32)
    with np.errstate(all="ignore"):
        squares = np.vecdot(vectors, vectors)
    if squares.min() > 1e-30 and squares.max() < 1e30 and np.isfinite(scores).all():
        np.multiply(vectors, (squares**-0.5)[:, None], found[:-1], casting="same_kind")
    else:
        require_finite(scores, vectors)
        found[:-1] = units(vectors)
    found[-1] = 0
    return found


class _OwnVectors(Similarity):
    def __init__(self, unit_vectors: np.ndarray, settings: Settings) -> None:
        self.space = Space.of_units(unit_vectors)
        self.cluster_count, self.seed = min(settings.n, CLUSTERS), settings.seed

    def vectors(self) -> ItemVectors:
        return ItemVectors(self.space.dense, Sparse.empty(len(self.space.dense)))
