"""`recommend`, `rerank` and `audience` for DataFrames. The executors make the lists."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from broaden._numeric.progress import notes
from broaden.data.dataset import Dataset
from broaden.data.reading import only_reading, split_options
from broaden.data.settings import Settings
from broaden.errors import InputError
from broaden.io.candidates import read_candidates
from broaden.io.rules import id_list, with_rules_read
from broaden.model import Model
from broaden.options import CandidateOptions, IdList, Path, ReadOptions, RerankOptions, Table
from broaden.pipeline.audience import Notices, Shortlists
from broaden.pipeline.fitted import SIMILARITY_OPTIONS, Fitted, candidate_similarity
from broaden.pipeline.own_vectors import covering, unvaried
from broaden.pipeline.plan import reads_histories
from broaden.pipeline.requests import Requests
from broaden.pipeline.results import result_tables
from broaden.pipeline.sampling import SAMPLE, SAMPLE_ROWS, SCALE_SAMPLE
from broaden.reranking import Reranker
from broaden.similarity.clusters import Clusters
from broaden.similarity.families import NO_FAMILIES
from broaden.similarity.space import Space
from broaden.spark.fitting import on_cluster
from broaden.spark.frames import KEY, SEARCH, first_users, interactions_in, ordered_in, users_in
from broaden.spark.logs import ClusterLog, Reader, history_in
from broaden.spark.parts import Part, in_order, map_parts, objects, opened, plain_errors, ship, shipped
from broaden.variety import METHODS

_MOST_RULE_ROWS = 50_000_000


@plain_errors()
def recommend(
    model: Model[Any] | Path,
    users: DataFrame,
    n: int | None = None,
    *,
    variety: float | None = None,
    reach: float | None = None,
    **options: Unpack[CandidateOptions],
) -> DataFrame:
    """Make a list for each user, on the executors.

    Parameters
    ----------
    model : Model or path
        From `broaden.fit` or `broaden.spark.fit`.
    users : DataFrame
        Ids, or interactions. Those are then the users' whole histories, whatever the model holds.
    n, variety, reach, **options
        As for `Model.recommend`, and how to read `users`.

    Returns
    -------
    DataFrame
        The rows of `Model.recommend`, made lazily.

    Examples
    --------
    >>> lists = broaden.spark.recommend(model, ratings, n=10, variety=0.4)  # doctest: +SKIP
    """
    fitted = opened(model, "model")
    if fitted.predictor is None:
        raise InputError("model must be a Model, or the path of its file, not a Reranker")
    reading, rest = split_options({"n": n, "variety": variety, "reach": reach, **options})
    frame, settings = users_in(users, reading), fitted.settings(_rules_read(rest))
    _check(fitted, settings)
    context, reader = users.sparkSession.sparkContext, None
    if "item" in frame.columns:
        reader = context.broadcast(Reader.of(frame, fitted.data, reading))
    elif not len(fitted.data.users):
        raise InputError("this model was fitted on Spark and holds no users; give their interactions")
    name, asked = ship(fitted, context), context.broadcast(settings)

    def work(part: Part) -> Iterator[pa.Table]:
        own = shipped(name)
        if reader is None:
            requests = Requests.of_users(own.data, part["users"]["user"])
        else:
            ids, histories = reader.value.known(part["users"])
            requests = Requests(histories, ids.values)
        return result_tables(*own.recommend(requests, own.plan(asked.value)))

    item = T.LongType() if fitted.data.items.are_integers else T.StringType()
    schema = _schema(frame.schema["user"].dataType, item, T.FloatType(), settings, fallback=True)
    return map_parts({"users": frame}, work, schema)


@plain_errors()
def rerank(
    candidates: DataFrame,
    history: Table | None = None,
    items: Table | None = None,
    vectors: Table | None = None,
    *,
    reranker: Reranker | Model[Any] | Path | None = None,
    n: int | None = None,
    variety: float | None = None,
    reach: float | None = None,
    **options: Unpack[RerankOptions],
) -> DataFrame:
    """Make lists from another ranker's scores, on the executors.

    The dials are calibrated now, on one sample of all the users.

    Parameters
    ----------
    candidates : DataFrame
        The columns user, item and score, and perhaps vector.
    history, items, vectors : optional
        As for `broaden.rerank`. `history` may be a DataFrame of any size.
    reranker : Reranker, Model or path, optional
        In place of `history`, `items` and `vectors`.
    n, variety, reach, **options
        As for `broaden.rerank`.

    Returns
    -------
    DataFrame
        The rows of `broaden.rerank`, made lazily.

    Examples
    --------
    >>> lists = broaden.spark.rerank(candidates, ratings, n=10, variety=0.4)  # doctest: +SKIP
    """
    reading, rest = split_options({"n": n, "variety": variety, "reach": reach, **options})
    alike = {name: rest.pop(name) for name in SIMILARITY_OPTIONS if name in rest}
    stored = None if reranker is None else opened(reranker, "reranker")
    settings = stored.rerank_settings(_rules_read(rest)) if stored else Settings.of(_rules_read(rest))
    is_told = vectors is not None or alike.get("similarity")
    frame = ordered_in(candidates, "candidates", reading, with_vectors=settings.varies and not is_told)
    if "vector" in frame.columns or frame.schema["user"].metadata[SEARCH]:
        settings = covering(settings, rest, stored.defaults if stored and not stored.predictor else {})
    planned = unvaried(settings) if "vector" in frame.columns else settings
    frames, frame, log = {"candidates": frame}, frame.drop("vector"), None
    if stored is None:
        with history_in(history, items, vectors, reading) as (data, log):
            fitted = _for_one_job(frame, data, log, planned, alike)
    elif any(given is not None for given in (history, items, vectors, alike.get("similarity"))):
        raise InputError("a re-ranker brings its own history, items, vectors and similarity")
    elif stored.predictor is None:
        fitted = stored
    else:
        sample = read_candidates(in_order(_sample(frame, settings)), stored.data.items)
        fitted = stored.reranker(sample, settings.n)
    _check(fitted, replace(planned, pin=None))
    context = candidates.sparkSession.sparkContext
    name, asked = ship(fitted, context), context.broadcast(settings)
    shared = None
    if log and reads_histories(fitted.calibration, settings):
        frames["history"], shared = log.frame, context.broadcast(log.reader)

    def work(part: Part) -> Iterator[pa.Table]:
        if "candidates" in part:
            own, requests = shipped(name), None
            read = read_candidates(part["candidates"], own.data.items, with_vectors=True)
            if shared:
                users, histories = shared.value.known(part.get("history"))
                requests = Requests(histories.take(users.encode(read.users.values)), read.users.values)
            yield from result_tables(*own.rerank(read, asked.value, requests))

    kinds = {field.name: field.dataType for field in frame.schema}
    score = T.FloatType() if kinds.get("score") == T.FloatType() else T.DoubleType()
    return map_parts(frames, work, _schema(kinds["user"], kinds["item"], score, settings, fallback=False))


@plain_errors()
def audience(
    model: Model[Any] | Path,
    interactions: DataFrame,
    items: IdList,
    n: int = 100,
    *,
    per_user: int | None = 3,
    exclude: IdList | None = None,
    **options: Unpack[ReadOptions],
) -> DataFrame:
    """Find whom to tell about each item, among the users of a DataFrame.

    Parameters
    ----------
    model : Model or path
        From `broaden.fit` or `broaden.spark.fit`.
    interactions : DataFrame
        The users' whole histories.
    items, n, per_user, exclude
        As for `Model.audience`.
    **options
        How to read `interactions`.

    Returns
    -------
    DataFrame
        The rows of `Model.audience`, which are found now.

    Examples
    --------
    >>> notices = broaden.spark.audience(model, ratings, [12, 40], n=50)  # doctest: +SKIP
    """
    fitted, reading = opened(model, "model"), only_reading("audience", options)
    frame = interactions_in(interactions, "interactions", reading)
    context = interactions.sparkSession.sparkContext
    notices = Notices.of(fitted, items, n, per_user, _rules_read({"exclude": exclude})["exclude"])
    shared, name = context.broadcast((notices, Reader.of(frame, fitted.data, reading))), ship(fitted, context)

    def shortlists(part: Part) -> Shortlists:
        notices, reader = shared.value
        ids, histories = reader.known(part["users"])
        return notices.shortlists(shipped(name), Requests(histories, ids.values))

    found = objects({"users": frame}, shortlists).treeReduce(lambda *two: shared.value[0].merged(*two))
    return interactions.sparkSession.createDataFrame(notices.table(fitted, found))


def _check(fitted: Fitted, settings: Settings) -> None:
    """Refuse a bad setting, and note a rule that cannot be met, here and not in every task."""
    for note in fitted.plan(settings).rules.notes:
        notes.warning("%s", note)


def _rules_read(settings: dict[str, Any]) -> dict[str, Any]:
    """Read the rules on the driver, collecting any that came as a DataFrame."""
    for rule in ("allow", "exclude", "after", "pin"):
        if isinstance(ids := settings.get(rule), DataFrame):
            table = ids.limit(_MOST_RULE_ROWS + 1).toArrow()
            if len(table) > _MOST_RULE_ROWS:
                raise InputError(
                    f"{rule} takes at most {_MOST_RULE_ROWS:,} rows; split the users into several jobs"
                )
            settings[rule] = id_list(table.column(0)) if table.num_columns == 1 else table
    return with_rules_read(settings)


def _schema(user: T.DataType, item: T.DataType, score: T.DataType, settings: Settings, fallback: bool) -> Any:
    columns = {"user": user, "item": item, "rank": T.LongType(), "score": score}
    if settings.titles:
        columns["title"] = T.StringType()
    if fallback:
        columns["fallback"] = T.BooleanType()
    if settings.explain:
        columns |= {"source": T.StringType(), "because": T.ArrayType(item)}
    return T.StructType([T.StructField(name, kind) for name, kind in columns.items()])


def _sample(frame: DataFrame, asked: Settings) -> pa.Table:
    return first_users(frame, SAMPLE if asked.reaches or asked.shares else SCALE_SAMPLE, SAMPLE_ROWS)


def _needs(asked: Settings, data: Dataset) -> tuple[bool, bool]:
    """Tell whether the job reads the space, and the clusters. Each may stand in for categories."""
    part = METHODS[asked.method].needs if asked.varies and asked.method in METHODS else None
    if part in ("topics", "categories") and not data.catalogue.has_categories:
        part = "space" if part == "topics" else "clusters"
    return part == "space" or asked.explain or asked.reach > 0, part == "clusters"


def _for_one_job(
    frame: DataFrame,
    data: Dataset,
    log: ClusterLog | None,
    settings: Settings,
    alike: dict[str, Any],
) -> Fitted:
    """Return a re-ranker for these candidates alone, with blanks for the parts that the job never reads."""
    rows, sampled = _sample(frame, settings), None
    sample = read_candidates(in_order(rows), data.items)
    similarity = candidate_similarity(data, sample, settings.seed % 2**32, once_for=settings.n, **alike)
    (space, clusters), size = _needs(settings, data), len(similarity.data.items) + 1
    similarity = replace(
        similarity,
        given_space=None if space else Space.of_units(np.zeros((size, 0), np.float32)),
        given_clusters=None if clusters else Clusters.single(size),
        given_families=None if space else NO_FAMILIES,
    )
    if log is not None:
        own = log.frame.where(log.frame[KEY] <= (pc.max(rows[KEY]).as_py() or 0)).toArrow()
        users, histories = log.reader.known(in_order(own))
        similarity, sampled = on_cluster(similarity, log), replace(data, users=users, histories=histories)
    defaults = {"n": settings.n, "repeats": settings.repeats}
    return Fitted.of_candidates(sample, similarity, defaults, history=sampled)
