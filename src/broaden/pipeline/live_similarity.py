"""Carries a fitted similarity over to a changed catalogue.

An item's own content counts wherever the similarity reads content. What it lacks, which is above all
behaviour, it borrows from its lenders.
"""

from dataclasses import replace

import numpy as np

from broaden._numeric.scores import Scores
from broaden._numeric.sparse import Sparse
from broaden.data.dataset import Dataset
from broaden.pipeline.live_content import LiveContent
from broaden.predictors.knn.neighbourhood import nearest
from broaden.predictors.linear.propagation import propagate
from broaden.similarity.clusters import Clusters
from broaden.similarity.items import ItemSimilarity
from broaden.similarity.sources import BEHAVIOUR_SHARE
from broaden.similarity.space import TABLE_LIMIT, Space
from broaden.similarity.vectors import ItemVectors, beside

_LARGEST_TABLE = TABLE_LIMIT + 2000  # items; past this, each keeps only its closest
_KEPT, _KEPT_BY_A_BORROWER = 1000, 100
_KIN = 0.25  # the weight from which an item joins its closest neighbour's families


def extended(fitted: ItemSimilarity, data: Dataset, content: LiveContent, lenders: Sparse) -> ItemSimilarity:
    """Return the similarity of the items of `data`. Each row of `lenders` begins with its closest."""
    size, known, space, source = len(data.items), len(fitted.data.items), fitted.space, fitted.source
    if content.vectors is not None and not _is_described(fitted.data):
        source = "content" if fitted.is_blank else "both" if source == "behaviour" else source
    if space.doubt is not None:
        space = _by_behaviour(fitted, content.vectors if source == "both" else None, lenders)
    elif source in ("cosine", "both", "behaviour") and fitted.data.has_interactions:
        space = _by_pairs(space, known, lenders)
    else:
        space = _by_content(None if source == "behaviour" else content.part(source), lenders)
    borrowers = np.flatnonzero(lenders.sizes)
    own = np.append(np.minimum(np.arange(size), known), known)  # with the blank for a new item
    like, kin, firsts = own.copy(), own.copy(), lenders.offsets[borrowers]
    like[borrowers] = lenders.columns[firsts]
    kin[borrowers] = np.where(lenders.values[firsts] >= _KIN, like[borrowers], known)
    return replace(
        fitted,
        data=data,
        source=source,
        given_space=space,
        given_clusters=Clusters(fitted.clusters.labels[like], fitted.clusters.similarity),
        given_families=fitted.families.take(kin) if len(fitted.families) else fitted.families,
    )


def _is_described(data: Dataset) -> bool:
    catalogue = data.catalogue
    return catalogue.has_categories or catalogue.vectors is not None or bool(catalogue.prose)


def _borrowed(matrix: np.ndarray, lenders: Sparse) -> np.ndarray:
    """Return each borrower's weighted sum of its lenders' rows."""
    return replace(lenders.take(np.flatnonzero(lenders.sizes)), width=len(matrix)).to_scipy() @ matrix


def _by_behaviour(fitted: ItemSimilarity, content: ItemVectors | None, lenders: Sparse) -> Space:
    known, given, stored = len(fitted.data.items), fitted.data.catalogue.vectors, fitted.space
    axes = stored.dense.shape[1] - (given.shape[1] if given is not None and fitted.source == "both" else 0)
    had_content = np.asarray(stored.dense[:known, axes:].any(axis=1))
    had_content[: len(stored.features)] |= stored.features.sizes[:known] > 0
    behaviour = np.zeros((len(lenders), axes), np.float32)
    scales = np.where(had_content, BEHAVIOUR_SHARE**-0.5, 1).astype(np.float32)
    np.multiply(stored.dense[:known, :axes], scales[:, None], out=behaviour[:known])
    behaviour[lenders.sizes > 0] = _borrowed(behaviour, lenders)
    vectors = ItemVectors(behaviour, Sparse.empty(len(behaviour)), behaviour_axes=axes)
    if content is not None:
        shares = np.where(content.known(), BEHAVIOUR_SHARE, 1)
        vectors = beside([vectors.scaled(np.sqrt(shares)), content.scaled(np.sqrt(1 - shares))])
    return Space.of(vectors.with_blank())


def _by_content(own: ItemVectors | None, lenders: Sparse) -> Space:
    vectors = (own or ItemVectors.of_sparse(Sparse.empty(len(lenders)))).with_blank()
    lacking = lenders.where(np.repeat(~vectors.known()[:-1], lenders.sizes))
    vectors.dense[np.flatnonzero(lacking.sizes)] = _borrowed(vectors.dense, lacking)
    return Space.of(vectors, pairs=0)


def _by_pairs(space: Space, known: int, lenders: Sparse) -> Space:
    """Extend similarities that are stored pair by pair, from which no vectors can be had."""
    size, borrowers = len(lenders) + 1, np.flatnonzero(lenders.sizes)
    if space.table.size and size <= _LARGEST_TABLE:
        table = np.zeros((size, size), np.float32)
        table[:known, :known] = space.table[:known, :known]
        rows = _borrowed(table, lenders)
        rows[:, borrowers] = _borrowed(np.ascontiguousarray(rows.T), lenders)
        table[borrowers], table[:, borrowers], table[borrowers, borrowers] = rows, rows.T, 1
        return Space.of_table(table)
    pairs = _closest(Scores.dense(space.table), _KEPT, size) if space.table.size else space.neighbours
    pairs = replace(pairs.lengthened(size), width=size)
    added = _closest(propagate(lenders, pairs), _KEPT_BY_A_BORROWER, size).lengthened(size).to_scipy()
    merged = pairs.to_scipy().maximum(added.maximum(added.T))
    dense = np.zeros((size, space.dense.shape[1]), np.float32)
    dense[: len(space.dense)] = space.dense
    features = space.features.lengthened(size) if len(space.features) else space.features
    neighbours = Sparse(merged.indptr.astype(np.int64), merged.indices.astype(np.int32), merged.data, size)
    return Space(np.empty((0, 0), np.float32), dense, features, neighbours)


def _closest(similarities: Scores, count: int, width: int) -> Sparse:
    """Return `nearest`, with no room spent on the empty rows."""
    rows = np.flatnonzero(np.diff(similarities.offsets))
    return Sparse.empty(0).with_rows(rows, nearest(similarities.take(rows), count, width), len(similarities))
