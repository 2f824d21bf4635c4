"""A fitted model with the items that were put since, as a model that the pipeline runs like any other.

`changed` is quick, and gives a new item its row in the item table and nothing more. `latest_build` works
out scores and similarities from the whole table, as a fit does, so workers agree however the puts came.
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
from broaden.pipeline.fitted import Fitted
from broaden.predictors.content_fill import ContentFill, content_neighbours
from broaden.reach.exposure import Exposure
from broaden.similarity.clusters import Clusters
from broaden.similarity.items import ItemSimilarity, families_of
from broaden.similarity.sources import BEHAVIOUR_SHARE, content_vectors, default_source, item_vectors, mixed
from broaden.similarity.space import TABLE_LIMIT, Space
from broaden.similarity.vectors import ItemVectors, words_of


class Build(NamedTuple):
    """All that follows from the items' content, as it was at one edition."""

    similarity: ItemSimilarity
    content: ItemVectors | None
    neighbours: Sparse  # items × items: those through which each new item is scored
    edition: int


@dataclass(frozen=True, eq=False)
class LiveCatalogue:
    original: Fitted  # as the file has it
    summed: Lazy[Dataset]  # its data with totals, so that no change reads the histories
    build: Build  # the latest
    fitted: Fitted  # the item table as it is now, with what the build knows of its items
    named: np.ndarray  # the codes of the items that were put
    edition: int = 0  # counts the changes of content

    @classmethod
    def of(cls, fitted: Fitted) -> "LiveCatalogue":
        data = fitted.data
        build = Build(fitted.calibration.similarity, content_vectors(data), Sparse.empty(len(data.items)), 0)
        return cls(fitted, Lazy(partial(_with_totals, data)), build, fitted, np.empty(0, np.int32))

    def changed(self, changes: Changes, refuse: Refuse, *, anew: bool = False) -> "LiveCatalogue":
        """Return the catalogue after these changes or, with `anew`, after only these.

        Each item that they name counts as still selling.
        """
        before = self.summed.get() if anew or self.fitted is self.original else self.fitted.data
        data = with_changes(before, changes, refuse)
        codes = np.unique(data.items.positions(changes))
        if data.totals and data.totals.stopped is not None:
            stopped = data.totals.stopped.copy()
            stopped[codes] = False
            data = replace(data, totals=replace(data.totals, stopped=stopped))
        moved = (anew and self.edition > 0) or _differs(before.catalogue, data.catalogue, codes).any()
        named = codes if anew else np.union1d(self.named, codes)
        live, build = replace(self, named=named, edition=self.edition + int(moved)), self.build
        if build.similarity.space.table.size and len(data.items) >= TABLE_LIMIT:  # it cannot grow so far
            build = live._rebuilt(data)
        return live.assembled(data, build)

    def latest_build(self) -> Build:
        """Return the build for the content as it is now. If that has changed, this may take seconds."""
        return self.build if self.build.edition == self.edition else self._rebuilt(self.fitted.data)

    def _rebuilt(self, data: Dataset) -> Build:
        """Return a build in which new items, and cold ones that are described anew, have neighbours."""
        similarity, before = self.original.calibration.similarity, self.original.data.catalogue
        content, promoted = content_vectors(data), np.zeros(len(data.items), bool)
        promoted[self.named] = _differs(before, data.catalogue, self.named, whole=False)
        neighbours = (
            content_neighbours(data, content, among=promoted) if content else Sparse.empty(len(promoted))
        )
        if _differs(before, data.catalogue, self.named).any():
            similarity = _similarity(similarity, data, content, neighbours)
        return Build(similarity, content, neighbours, self.edition)

    def assembled(self, data: Dataset, build: Build) -> "LiveCatalogue":
        """Return the catalogue of `data` with a build, which knows nothing of items that came after it."""
        original, size, built = self.original, len(data.items), build.similarity.data.items
        known, calibration, predictor = len(original.data.items), original.calibration, original.predictor
        later = built.encode(data.items.values[known:])
        rows = np.concatenate([np.arange(known), np.where(later < 0, len(built), later), [len(built)]])
        neighbours = replace(build.neighbours.lengthened(len(built) + 1).take(rows[:-1]), width=size)
        if predictor is not None and (size > known or len(neighbours.columns)):
            predictor = ContentFill(predictor, neighbours, size - known, promotes=True)

        def padded(values: Lazy[Any]) -> Lazy[np.ndarray]:  # a new item is as seldom shown as the blank
            return Lazy(lambda: np.pad(values.get(), (0, size - known), mode="edge"))

        exposure, sample = calibration.exposure.get(), calibration.sample.get()
        calibration = replace(
            calibration,
            similarity=_renumbered(build.similarity, data, rows),
            popularity=padded(calibration.popularity),
            exposure=Lazy.of(Exposure(exposure.slots, exposure.offset, list(map(padded, exposure.knots)))),
            sample=Lazy.of(sample and replace(sample, histories=sample.histories.among(size))),
        )
        fitted = replace(original, calibration=calibration, predictor=predictor).following(self.fitted)
        return replace(self, build=build, fitted=fitted)


def _with_totals(data: Dataset) -> Dataset:
    """Return the data with its sums over users kept, so that no later change reads the histories."""
    if data.totals or not data.has_interactions:
        return data
    totals = Totals.of(data.histories, data.feedback)
    return replace(data, totals=replace(totals, trend=data.trend, stopped=data.stopped))


def _differs(before: Catalogue, after: Catalogue, codes: np.ndarray, whole: bool = True) -> np.ndarray:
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


def _renumbered(similarity: ItemSimilarity, data: Dataset, rows: np.ndarray) -> ItemSimilarity:
    """Return the similarity of the items of `data`, each of which is as its entry in `rows` was."""
    space, clusters, families = similarity.space, similarity.clusters, similarity.families
    return replace(
        similarity,
        data=data,
        given_space=space if np.array_equal(rows, np.arange(len(clusters.labels))) else space.take(rows),
        given_clusters=Clusters(clusters.labels[rows], clusters.similarity),
        given_families=families.take(rows) if len(families) else families,
    )


def _similarity(
    fitted: ItemSimilarity, data: Dataset, content: ItemVectors | None, neighbours: Sparse
) -> ItemSimilarity:
    """Return the similarity of a changed catalogue. What an item lacks, it takes from its neighbours."""
    known, source, is_cold = len(fitted.data.items), fitted.source, neighbours.sizes > 0
    if fitted.is_blank or source == default_source(fitted.data) == "behaviour":
        source = default_source(data)  # it may have content now
    closest = np.minimum(np.arange(len(data.items) + 1), known)
    closest[:-1][is_cold] = neighbours.columns[neighbours.offsets[:-1][is_cold]]
    if source == "cosine" and not len(data.users):  # a cluster kept only the pairs
        return _renumbered(fitted, data, closest)
    if source in ("behaviour", "both") and fitted.space.doubt is not None:
        vectors = _filled(_stored_behaviour(fitted), neighbours)
        vectors = mixed(vectors, content) if source == "both" and content else vectors
    else:
        vectors = item_vectors(data, source, fitted.seed)
        lacking = is_cold & ~vectors.known() if source != "cosine" else is_cold
        vectors = _filled(vectors, neighbours.where(np.repeat(lacking, neighbours.sizes)))
    vectors = vectors.with_blank()
    return replace(
        fitted,
        data=data,
        source=source,
        given_space=Space.of(vectors, pairs=0),
        given_clusters=Clusters(fitted.clusters.labels[closest], fitted.clusters.similarity),
        given_families=families_of(data, source, vectors),
    )


def _stored_behaviour(fitted: ItemSimilarity) -> ItemVectors:
    """Return the vectors from behaviour, as they were before content was mixed in."""
    known, given, space = len(fitted.data.items), fitted.data.catalogue.vectors, fitted.space
    axes = space.dense.shape[1] - (given.shape[1] if given is not None and fitted.source == "both" else 0)
    had_content = np.asarray(space.dense[:known, axes:].any(axis=1))
    had_content[: len(space.features)] |= space.features.sizes[:known] > 0
    vectors = ItemVectors.of_rows(space.dense[:known, :axes], axes)
    return vectors.scaled(np.where(had_content, BEHAVIOUR_SHARE**-0.5, 1))


def _filled(vectors: ItemVectors, neighbours: Sparse) -> ItemVectors:
    """Return a vector for each row of `neighbours`: their weighted sum if it has any, and else its own."""
    from scipy.sparse import diags_array  # slow to import, and the main road does without it

    # Squared, so that an item lies near its twin, and not among all that are somewhat like it.
    squares = neighbours.with_values(neighbours.values**2)
    squares = squares.scaled(
        neighbours.row_sums(neighbours.values) / squares.row_sums(squares.values).clip(1e-30)
    )
    weights = squares.to_scipy() + diags_array(neighbours.sizes == 0, dtype=np.float32)
    return vectors.sums(Sparse.of_scipy(weights[:, : len(vectors)]))
