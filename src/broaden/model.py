"""`fit`, `load` and `Model`: broaden's own predictors, with the dials."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from importlib.util import find_spec
from typing import Any, Generic, TypeAlias, Unpack, cast

import numpy as np
import pyarrow as pa

from broaden import modelfile
from broaden.data.dataset import Dataset
from broaden.data.frames import convert, kind_of
from broaden.data.reading import split_options
from broaden.errors import InputError
from broaden.io.interactions import read_dataset
from broaden.io.rules import id_list
from broaden.options import FitOptions, Frame, Id, IdList, ItemValues, ListOptions, Path, PlainTable, Table
from broaden.pipeline.audience import Notices
from broaden.pipeline.fitted import Call, Fitted, fit_model
from broaden.pipeline.mask import Mask
from broaden.pipeline.requests import Requests, codes_of
from broaden.pipeline.results import result_tables
from broaden.predictors import Predictor, RatingPredictor
from broaden.reranking import Ranker, Reranker

__all__ = ["Model", "fit", "load"]

History: TypeAlias = IdList | Mapping[Any, float] | Iterable[Mapping[str, Any]]


def fit(
    interactions: Frame | PlainTable,
    predictor: str | None = None,
    *,
    items: Table | None = None,
    vectors: Table | None = None,
    seed: int = 0,
    **options: Unpack[FitOptions],
) -> "Model[Frame]":
    """Fit a model to a table of what users did with items.

    Parameters
    ----------
    interactions : path, table or Dataset
        Users and items, perhaps with ratings, events, quantities and times.
    predictor : str, optional
        "ease", "als", "svd", "item-knn" and so on. By default, one that suits the data.
    items : path or table, optional
        Titles, categories and other columns.
    vectors : path, table or array, optional
        Your own item vectors.
    seed : int
        The same seed gives the same model, on any number of threads.
    **options
        `similarity` and `clusters` say what makes items alike, and `repeats` lets lists hold what a user
        already has. The rest say how to read the tables, or are the predictor's own parameters.

    Returns
    -------
    Model
        It answers with the kind of table that it was given, or with Arrow.

    Examples
    --------
    >>> model = broaden.fit("ratings.csv", items="items.csv")
    >>> len(model.recommend(1, n=5))
    5
    """
    reading, rest = split_options(options)
    if interactions is None:
        raise InputError("fit needs interactions: a path or a table")
    if reading.score_column is not None or reading.lower_is_better is not None:
        raise InputError(
            "score_column and lower_is_better describe candidates; for ratings, use rating_column"
        )
    if isinstance(interactions, Dataset):
        roles = (
            ("user",) if items is not None or vectors is not None else ("user", "item", "title", "category")
        )
        reading.refuse_changes(interactions.reading, [f"{role}_column" for role in roles])
    data = read_dataset(interactions, items, vectors, reading)
    if rest.get("repeats") is None:
        data.note_repeats()
    return Model(fit_model(data, predictor, seed=seed, frame=kind_of(interactions), **rest))


class Model(Ranker, Generic[Frame]):
    """A fitted recommender, made by `fit`, `tune` or `load`. It never changes, and threads may share it."""

    def __repr__(self) -> str:
        users, items = len(self.data.users), len(self.data.items)
        return f"<Model {self.predictor.name}: {users:,} users, {items:,} items>"

    @property
    def predictor(self) -> Predictor:
        """The fitted predictor, whose `name` says which it is."""
        return self._fitted.own_predictor

    def recommend(
        self,
        users: IdList | None = None,
        n: int | None = None,
        *,
        history: History | None = None,
        variety: float | None = None,
        reach: float | None = None,
        **options: Unpack[ListOptions],
    ) -> Frame:
        """Make a list for each user.

        Parameters
        ----------
        users : id or ids, optional
            By default everyone, or the one visitor whose `history` is given.
        n : int, optional
            Items in a list. By default 20, or what `tune` stored.
        history : ids, mapping of id to rating, or events, optional
            What a new visitor did. Beside one user, it is added to theirs.
        variety, reach : float, optional
            The dials, from 0 to 1. By default 0, or what `tune` stored.
        **options
            The methods, the rules and `explain`; and `after`, the items already on screen, or a `page`.

        Returns
        -------
        table
            The columns user, item, rank, score and fallback; with `explain`, also source and because.

        Examples
        --------
        >>> model.recommend([1, 2], n=10, variety=0.4, reach=0.3).column_names
        ['user', 'item', 'rank', 'score', 'fallback']
        """
        call = self._call(users, history, {"n": n, "variety": variety, "reach": reach, **options})
        return self._as_frame(result_tables(*call), users, history)

    def batches(
        self,
        users: IdList | None = None,
        n: int | None = None,
        *,
        history: History | None = None,
        variety: float | None = None,
        reach: float | None = None,
        **options: Unpack[ListOptions],
    ) -> Iterator[pa.Table]:
        """Make more lists than memory should hold at once, a piece at a time.

        Parameters
        ----------
        users, n, history, variety, reach, **options
            As for `recommend`.

        Returns
        -------
        iterator of Arrow tables
            The rows of `recommend`. No list is split between two tables.

        Examples
        --------
        >>> sum(len(table) for table in model.batches([1, 2], n=3, reach=0.3))
        6
        """
        call = self._call(users, history, {"n": n, "variety": variety, "reach": reach, **options})
        return result_tables(*call, ahead=False)

    def similar(
        self,
        items: IdList,
        n: int | None = None,
        *,
        user: Id | None = None,
        variety: float | None = None,
        reach: float | None = None,
        **options: Unpack[ListOptions],
    ) -> Frame:
        """List the items that are most like each of the given ones.

        Parameters
        ----------
        items : id or ids
            The items asked about.
        user : id, optional
            Who is looking. What they already have is left out, unless the call allows `repeats`.
        n, variety, reach, **options
            As for `recommend`.

        Returns
        -------
        table
            As from `recommend`, with the column like in place of user, and similarity as the score.

        Examples
        --------
        >>> len(model.similar(12, n=5, variety=0.5))
        5
        """
        asked = id_list(items, known=self.data.items)
        codes = self.data.items.positions(asked)
        if (codes < 0).any():
            raise InputError(f"there is no item {asked[codes.argmin()]!r}")
        settings = self._fitted.settings({"n": n, "variety": variety, "reach": reach, **options})
        history = self.data.histories.take(self.data.users.positions([user]))
        had = None if user is None else Mask.seen(history, bool(options.get("repeats"))).items
        parts = result_tables(*self._fitted.similar(codes, settings, had=had))
        return self._as_frame((part.rename_columns({"user": "like"}) for part in parts), items)

    def audience(
        self,
        items: IdList,
        n: int = 100,
        *,
        per_user: int | None = 3,
        exclude: IdList | Mapping[Any, IdList] | None = None,
    ) -> Frame:
        """Find whom to tell about each new, restocked or cheaper item. Sending is the caller's job.

        Parameters
        ----------
        items : id or ids
            They may be known only from the item table.
        n : int
            Users for each item, among those who have neither had nor dismissed it.
        per_user : int or None
            The most notices that one user gets in this call. The items take turns to pick.
        exclude : ids, table or mapping, optional
            Users who have opted out; or users and items not to be paired, such as the notices already sent.

        Returns
        -------
        table
            The columns item, user, rank and score.

        Examples
        --------
        >>> len(model.audience([12, 40], n=50))
        100
        """
        if not len(self.data.users):
            raise InputError("this model was fitted on Spark and holds no users; use broaden.spark.audience")
        notices = Notices.of(self._fitted, items, n, per_user, exclude)
        shortlists = notices.shortlists(self._fitted, Requests.of_users(self.data, None))
        return self._as_frame(iter([notices.table(self._fitted, shortlists)]), items)

    def predict(self, users: IdList, items: IdList) -> np.ndarray:
        """Predict the rating that each user would give the item beside them.

        Parameters
        ----------
        users, items : id or ids
            As many of each, or a single one that goes with all of the other.

        Returns
        -------
        array of float
            One finite rating a pair, for unknown users and items too.

        Examples
        --------
        >>> broaden.fit("ratings.csv", "item-knn").predict(1, [12, 40]).shape
        (2,)
        """
        if not isinstance(self.predictor, RatingPredictor):
            raise InputError(
                f"{self.predictor.name!r} only ranks; fit item-knn, user-knn or svd to predict ratings"
            )
        user_codes, item_codes = codes_of(self.data.users, users), codes_of(self.data.items, items)
        if len(user_codes) != len(item_codes) and 1 not in (len(user_codes), len(item_codes)):
            raise InputError(
                f"predict pairs users with items, but has {len(user_codes):,} and {len(item_codes):,}"
            )
        user_codes, item_codes = map(np.array, np.broadcast_arrays(user_codes, item_codes))
        distinct, rows = np.unique(user_codes, return_inverse=True)
        return self.predictor.predict(self.data.histories.take(distinct), rows.astype(np.int32), item_codes)

    def refit(
        self,
        interactions: Table,
        *,
        items: Table | None = None,
        vectors: Table | None = None,
        predictor: str | None = None,
        max_loss: float | str | None = None,
        favour: str | None = None,
        value: ItemValues | None = None,
        force: bool = False,
        **options: Unpack[FitOptions],
    ) -> "Model[Frame]":
        """Fit a new model to newer data as this one was fitted, and tune it to the same budget.

        Parameters
        ----------
        interactions : path, table or Dataset
            The whole log, not only its new rows.
        items, vectors : path or table, optional
            By default, those that this model has.
        predictor, max_loss, favour, value, **options
            As for `fit` and `tune`, such as `events`. Each replaces the stored choice from now on.
        force : bool
            Go on where the refit would be refused.

        Returns
        -------
        Model

        Raises
        ------
        InputError
            If the data are a stump of the old, or the new model is plainly worse than trending items and
            this one was not.

        Examples
        --------
        >>> len(model.refit("ratings.csv", items="items.csv").recommend(1, n=5))
        5
        """
        from broaden.evaluation.refit import refitted  # which tunes, and so builds on this class

        asked = {"predictor": predictor, "max_loss": max_loss, "favour": favour, "value": value, **options}
        return Model(refitted(self._fitted, interactions, items, vectors, force, asked))

    def _call(self, users: object, history: object, options: Mapping[str, Any]) -> Call:
        plan = self._fitted.planned(options)
        return self._fitted.recommend(Requests.of_users(self.data, users, history), plan)

    def _as_frame(self, parts: Iterator[pa.Table], *inputs: object) -> Frame:
        """Join the parts into the kind of table that the call, or else the fit, was given."""
        kind = next((kind for kind in map(kind_of, inputs) if kind != "arrow"), self._usual_kind)
        return cast(Frame, convert(pa.concat_tables(parts), kind))

    @cached_property
    def _usual_kind(self) -> str:
        kind = self._fitted.frame
        return kind if kind in ("pandas", "polars") and find_spec(kind) else "arrow"


# A Model or a Reranker. A plain union would make every caller check which; this is checked as a Model.
ModelOrReranker: TypeAlias = Model[Any] | Any


def load(path: Path, mapped: bool = False) -> ModelOrReranker:
    """Open a saved model or re-ranker, of this release or any earlier one.

    Parameters
    ----------
    path : path
        A file that `save` wrote.
    mapped : bool
        Map the file into memory, so that processes share one copy. It must then never be overwritten in
        place; `save` does not, but `cp` does.

    Returns
    -------
    Model or Reranker

    Raises
    ------
    ModelFileError
        If the file is damaged, foreign or from a later release.

    Examples
    --------
    >>> model.save("films.broaden")
    >>> len(broaden.load("films.broaden").recommend(1))
    20
    """
    return public(modelfile.read(path, mapped))


def public(fitted: Fitted) -> ModelOrReranker:
    """Wrap fitted state in the class that users know it by."""
    return Reranker(fitted) if fitted.predictor is None else Model(fitted)
