"""`rerank`, `fit_reranker` and `Reranker`: the dials on anyone's scores."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self, Unpack, cast

import pyarrow as pa

from broaden import modelfile
from broaden.data.dataset import Dataset
from broaden.data.frames import convert, kind_of
from broaden.data.reading import Reading, split_options
from broaden.data.settings import Settings
from broaden.io.candidates import read_candidates
from broaden.io.interactions import read_dataset
from broaden.options import (
    CandidateOptions,
    Frame,
    ListOptions,
    Path,
    PlainTable,
    RerankerOptions,
    RerankOptions,
    Table,
)
from broaden.pipeline.fitted import Call, Fitted, candidate_similarity
from broaden.pipeline.outside import batch_calls, is_large, spooled, stored_calls, tables_of

__all__ = ["Reranker", "fit_reranker", "rerank", "rerank_batches"]


def rerank(
    candidates: Frame | PlainTable,
    history: Table | None = None,
    items: Table | None = None,
    vectors: Table | None = None,
    *,
    n: int | None = None,
    variety: float | None = None,
    reach: float | None = None,
    **options: Unpack[RerankOptions],
) -> Frame:
    """Make lists from another ranker's scores. Scales and exposure come from this batch.

    Parameters
    ----------
    candidates : path or table
        The columns user (or query), item and score, on any scale. A query's list is varied as `diversify`
        would vary it, and so is one whose candidates have a column `vector` or `embedding`.
    history, items, vectors : path or table, optional
        What users did before, the item table, and your own item vectors. `variety` needs one of them,
        or that column.
    n : int, optional
        Items in a list; by default 20.
    variety, reach : float, optional
        The dials, from 0 to 1.
    **options
        The settings of `Model.recommend`, `similarity` and `clusters`, and how to read the tables.

    Returns
    -------
    table
        The columns user, item, rank and score, in the kind of table that `candidates` is, or as Arrow.

    Examples
    --------
    >>> candidates = model.recommend([1, 2], n=100)
    >>> len(broaden.rerank(candidates, history="ratings.csv", n=10, variety=0.4))
    20
    """
    asked = {"n": n, "variety": variety, "reach": reach, **options}
    return _as_frame(batch_calls(candidates, history, items, vectors, asked), candidates)


def rerank_batches(
    candidates: Table,
    history: Table | None = None,
    items: Table | None = None,
    vectors: Table | None = None,
    *,
    n: int | None = None,
    variety: float | None = None,
    reach: float | None = None,
    **options: Unpack[RerankOptions],
) -> Iterator[pa.Table]:
    """Re-rank more candidates than memory should hold at once. A large file streams through by user.

    Parameters
    ----------
    candidates, history, items, vectors, n, variety, reach, **options
        As for `rerank`.

    Returns
    -------
    iterator of Arrow tables
        The rows of `rerank`.

    Examples
    --------
    >>> pieces = broaden.reranking.rerank_batches(model.recommend([1, 2], n=100), n=10, reach=0.3)
    >>> sum(len(piece) for piece in pieces)
    20
    """
    asked = {"n": n, "variety": variety, "reach": reach, **options}
    return tables_of(batch_calls(candidates, history, items, vectors, asked), ahead=False)


def fit_reranker(
    candidates: Table,
    history: Table | None = None,
    items: Table | None = None,
    vectors: Table | None = None,
    *,
    n: int = 20,
    repeats: bool | None = None,
    seed: int = 0,
    **options: Unpack[RerankerOptions],
) -> "Reranker":
    """Keep the scales and exposure of a typical batch, so that one user later gets the list a batch would.

    Parameters
    ----------
    candidates, history, items, vectors
        As for `rerank`.
    n, repeats
        Stored as the defaults of later calls.
    seed : int
        For the clusters.
    **options
        `similarity` and `clusters`, and how to read the tables.

    Returns
    -------
    Reranker

    Examples
    --------
    >>> reranker = broaden.fit_reranker(model.recommend(n=50), history="ratings.csv", n=10)
    >>> len(reranker.rerank(model.recommend(1, n=50), variety=0.4, reach=0.3))
    10
    """
    reading, rest = split_options(options)
    data = read_dataset(history, items, vectors, reading)
    if is_large(candidates):
        with spooled(candidates, reading, data.items) as (candidates, _):
            reading = Reading()
    read = read_candidates(candidates, data.items, reading)
    similarity = candidate_similarity(data, read, seed, **rest)
    defaults = {"n": n, "repeats": repeats} | ({"method": "cover"} if read.is_search else {})
    return Reranker(Fitted.of_candidates(read, similarity, defaults))


@dataclass(frozen=True, eq=False, repr=False)
class Ranker:
    """What a `Model` and a `Reranker` can both do."""

    _fitted: Fitted

    @property
    def data(self) -> Dataset:
        """The users, items and histories that it was fitted to."""
        return self._fitted.data

    @property
    def columns(self) -> dict[str, str]:
        """The column that was read for each role, such as `{"user": "CustomerID", "item": "StockCode"}`."""
        return dict(self.data.columns)

    def settings(
        self,
        *,
        n: int | None = None,
        variety: float | None = None,
        reach: float | None = None,
        **options: Unpack[ListOptions],
    ) -> Settings:
        """Return the settings that a call would run with: its own, over those that are stored.

        Parameters
        ----------
        n, variety, reach, **options
            As for `Model.recommend`.

        Returns
        -------
        Settings
            Each setting as an attribute.

        Examples
        --------
        >>> model.settings(variety=0.3).n
        20
        """
        return self._fitted.settings({"n": n, "variety": variety, "reach": reach, **options})

    def rerank(
        self,
        candidates: Frame | PlainTable,
        *,
        n: int | None = None,
        variety: float | None = None,
        reach: float | None = None,
        **options: Unpack[CandidateOptions],
    ) -> Frame:
        """Make lists from another ranker's scores, with the stored similarities and item table.

        A re-ranker uses its stored settings, and what it learned of its ranker's scores and of which items
        they favour. A model learns the last two from `candidates`.

        Parameters
        ----------
        candidates, n, variety, reach, **options
            As for `broaden.rerank`.

        Returns
        -------
        table
            As from `broaden.rerank`.

        Examples
        --------
        >>> candidates = [{"user": 1, "item": item, "score": 1 / item} for item in range(1, 100)]
        >>> len(model.rerank(candidates, n=10, variety=0.4))
        10
        """
        asked = {"n": n, "variety": variety, "reach": reach, **options}
        return _as_frame(stored_calls(self._fitted, candidates, asked), candidates)

    def warm(self) -> Self:
        """Prepare all that the dials need now, so that no later call waits for it.

        With an item table of up to 8,500 items, that includes a table of similarities: up to 300 MB.

        Returns
        -------
        the same object

        Examples
        --------
        >>> model.warm() is model
        True
        """
        self._fitted.calibration.warm()
        self._fitted.calibration.similarity.space.expect()
        return self

    def save(self, path: Path) -> None:
        """Write one file with all that is needed to serve. It appears whole or not at all.

        Parameters
        ----------
        path : path
            A new file can be read by its owner alone, since it holds the users' histories.

        Examples
        --------
        >>> model.save("films.broaden")
        """
        modelfile.write(self._fitted, path)


class Reranker(Ranker):
    """The dials, calibrated for an outside ranker. Made by `fit_reranker`, `tune` or `load`."""

    def __repr__(self) -> str:
        return f"<Reranker: {len(self.data.items):,} items>"


def _as_frame(calls: Iterator[Call], candidates: Frame | PlainTable) -> Frame:
    return cast(Frame, convert(pa.concat_tables(tables_of(calls)), kind_of(candidates)))
