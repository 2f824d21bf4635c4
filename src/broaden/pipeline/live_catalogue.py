"""Derives, from a fitted model and changes to its items, a model that the pipeline can run as any other.

The result depends on the items' fields alone, and not on the batches in which they came, so all workers
agree. After the first change, none reads the histories.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from broaden._numeric.lazy import Lazy
from broaden._numeric.sparse import Sparse
from broaden.data.catalogue import Catalogue
from broaden.data.changes import Changes, Refuse, with_changes
from broaden.data.dataset import Dataset
from broaden.data.totals import Totals
from broaden.pipeline.borrowing import Borrowing
from broaden.pipeline.calibration import Calibration
from broaden.pipeline.fitted import Fitted
from broaden.pipeline.live_content import LiveContent
from broaden.pipeline.live_similarity import extended
from broaden.predictors.content import Features
from broaden.predictors.hybrid.lenders import USUAL_SUPPORT, closest_lenders
from broaden.predictors.linear.weighting import most_liked
from broaden.reach.exposure import Exposure
from broaden.similarity.items import ItemSimilarity
from broaden.similarity.vectors import words_of

_MOST_CANDIDATES, _LENDERS_AN_ITEM = 2**15, 8


class _Summary(NamedTuple):
    """All that a change needs from the histories."""

    totals: Totals | None
    likers: np.ndarray
    candidates: np.ndarray  # the items that may lend their scores

    @classmethod
    def of(cls, data: Dataset) -> "_Summary":
        totals = data.totals
        if totals is None and data.has_interactions:
            totals = replace(Totals.of(data.histories, data.feedback), trend=data.trend, stopped=data.stopped)
        likers = data.total("likers")
        return cls(totals, likers, most_liked(likers, _MOST_CANDIDATES))


@dataclass(frozen=True, eq=False)
class LiveCatalogue:
    original: Fitted
    fitted: Fitted  # with the changes so far
    content: LiveContent
    borrowers: np.ndarray  # the codes of new items, and of barely liked ones that are now described otherwise
    lenders: Sparse  # items × items: each borrower's, closest first
    summary: Lazy[_Summary]

    @classmethod
    def of(cls, fitted: Fitted) -> "LiveCatalogue":
        data = fitted.data
        nobody = np.empty(0, np.int32), Sparse.empty(len(data.items), len(data.items))
        return cls(fitted, fitted, LiveContent.of(data.catalogue), *nobody, Lazy(partial(_Summary.of, data)))

    def changed(self, changes: Changes, refuse: Refuse) -> "LiveCatalogue":
        """Return the catalogue after these changes. Each item that they name counts as still selling."""
        before = self.fitted.data
        data = with_changes(
            replace(before, totals=before.totals or self.summary.get().totals), changes, refuse
        )
        codes = np.unique(data.items.positions(changes))
        if data.totals and data.totals.stopped is not None:
            stopped = data.totals.stopped.copy()
            stopped[codes] = False
            data = replace(data, totals=replace(data.totals, stopped=stopped))
        moved = codes[_differs(before.catalogue, data.catalogue, codes, whole=True)]
        if not len(moved):
            calibration = self.fitted.calibration
            calibration = replace(calibration, similarity=replace(calibration.similarity, data=data))
            return replace(self, fitted=replace(self.fitted, calibration=calibration).following(self.fitted))
        return self._described(data, moved)

    def _described(self, data: Dataset, moved: np.ndarray) -> "LiveCatalogue":
        """Return the catalogue of `data`, in which the items `moved` have new content."""
        original, (_, likers, candidates), size = self.original, self.summary.get(), len(data.items)
        content = self.content.changed(data.catalogue, moved)
        cold = moved[np.append(likers, 0).take(moved, mode="clip") < USUAL_SUPPORT]
        cold = cold[_differs(original.data.catalogue, data.catalogue, cold, whole=False)]
        borrowers = np.union1d(np.setdiff1d(self.borrowers, moved), cold).astype(np.int32)
        asking = borrowers if np.isin(moved, candidates).any() else cold
        lenders = self.lenders.with_rows(moved, Sparse.empty(len(moved), size), size)
        if (vectors := content.vectors) is not None:
            features = Features(vectors.dense, vectors.sparse)
            found = closest_lenders(features, asking, candidates, likers, _LENDERS_AN_ITEM)
            lenders = lenders.with_rows(asking, found, size)
        similarity = extended(original.calibration.similarity, data, content, lenders)
        predictor = original.predictor
        if predictor is not None:
            predictor = Borrowing(predictor, len(original.data.items), lenders, similarity.space)
        fitted = replace(original, calibration=_grown(original.calibration, similarity), predictor=predictor)
        fitted = fitted.following(self.fitted)
        return replace(self, fitted=fitted, content=content, borrowers=borrowers, lenders=lenders)


def _differs(before: Catalogue, after: Catalogue, codes: np.ndarray, whole: bool) -> np.ndarray:
    """Mark the items that are new or have another title, category or vector; if `whole`, any other text."""
    one, other = (_descriptions(each, codes, whole) for each in (before, after))
    return (codes >= before.size) | np.array([a != b for a, b in zip(one, other, strict=True)], bool)


def _descriptions(catalogue: Catalogue, codes: np.ndarray, whole: bool) -> list[tuple[Any, ...]]:
    rows, nothing = catalogue.take(np.where(codes < catalogue.size, codes, -1)), [None] * len(codes)
    titles, labels = (
        rows.table[name].to_pylist() if name else nothing
        for name in (rows.title_column, rows.category_column)
    )
    labels = [" ".join(map(str, cell)) if isinstance(cell, list) else cell for cell in labels]
    texts = [titles, labels, rows.text() if whole else nothing]
    vectors = (
        nothing if rows.vectors is None else [row.tobytes() if row.any() else None for row in rows.vectors]
    )
    words = ([[] if cell is None else words_of(str(cell)) for cell in column] for column in texts)
    return list(zip(*words, vectors, strict=True))


def _grown(calibration: Calibration, similarity: ItemSimilarity) -> Calibration:
    """Return the calibration in which each new item is as unknown and as seldom shown as the blank."""
    size, exposure, sample = len(similarity.data.items), calibration.exposure.get(), calibration.sample.get()
    shift = calibration.variety_shift

    def padded(values: Lazy[Any]) -> Lazy[np.ndarray]:
        return Lazy(lambda: np.pad(values.get(), (0, size - len(calibration.data.items)), mode="edge"))

    return replace(
        calibration,
        similarity=similarity,
        popularity=padded(calibration.popularity),
        variety_shift=Lazy.of(None) if shift.get() is None else padded(shift),
        exposure=Lazy.of(Exposure(exposure.slots, exposure.offset, list(map(padded, exposure.knots)))),
        sample=Lazy.of(sample and replace(sample, histories=sample.histories.among(size))),
    )
