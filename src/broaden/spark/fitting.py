"""`fit` for interactions that no one machine holds: the cluster sums, and the driver solves."""

from collections.abc import Callable
from dataclasses import replace
from inspect import signature
from typing import Any, Unpack

import numpy as np
from pyspark.ml.recommendation import ALSModel
from pyspark.sql import DataFrame

from broaden.data.reading import split_options
from broaden.errors import InputError, choose
from broaden.model import Model
from broaden.options import FitOptions, Table
from broaden.pipeline.fitted import Fitted
from broaden.pipeline.sampling import SAMPLE, predictor_sample
from broaden.predictors import PREDICTORS, Predictor, fit_predictor
from broaden.predictors.factors.als import Als
from broaden.predictors.parameters import checked
from broaden.similarity.items import CLUSTERS, ItemSimilarity
from broaden.spark.frames import first_users
from broaden.spark.logs import ClusterLog, cluster_log
from broaden.spark.parts import in_order, plain_errors


@plain_errors()
def fit(
    interactions: DataFrame,
    predictor: str | ALSModel | None = None,
    *,
    items: Table | None = None,
    vectors: Table | None = None,
    seed: int = 0,
    **options: Unpack[FitOptions],
) -> Model:
    """Fit a model to a DataFrame of any size.

    Parameters
    ----------
    interactions : DataFrame
        The log, with the columns that `broaden.fit` reads.
    predictor : str or ALSModel, optional
        One of ours, or an ALS that Spark fitted to these interactions with `implicitPrefs=True`.
    items, vectors, seed, **options
        As for `broaden.fit`.

    Returns
    -------
    Model
        It holds no users, so lists are made from histories.

    Examples
    --------
    >>> broaden.spark.fit(ratings).save("films.broaden")  # doctest: +SKIP
    """
    reading, params = split_options(options)
    source, clusters = params.pop("similarity", None), params.pop("clusters", CLUSTERS)
    defaults = {"repeats": True} if params.pop("repeats", None) else {}
    build = _predictor_builder(predictor, seed, params)
    with cluster_log(interactions, "interactions", items, vectors, reading) as log:
        similarity = ItemSimilarity.of(log.data, source, clusters, seed)
        fitted, similarity = build(log), on_cluster(similarity, log)
    sample = predictor_sample(fitted, *log.reader.known(in_order(first_users(log.frame, SAMPLE))))
    recipe = {} if isinstance(predictor, ALSModel) else {"name": predictor, "params": params}
    model = Fitted.of_predictor(fitted, similarity, defaults, sample=sample, recipe=recipe)
    model.calibration.warm()
    return Model(model)


def _predictor_builder(
    predictor: str | ALSModel | None, seed: int, params: dict[str, Any]
) -> Callable[[ClusterLog], Predictor]:
    """Return a function that fits the predictor. What Spark cannot fit is refused now, before any reading."""
    if isinstance(predictor, ALSModel):
        _refuse_others("als", params, ["regularisation", "confidence"])
        return _of_als(predictor, **checked(params))
    if predictor is not None:
        summable = {name: kind for name, kind in PREDICTORS.items() if kind.summable}
        kind = choose("predictor on Spark", predictor, summable)
        names = list(signature(kind.fit).parameters)[2:]
        _refuse_others(predictor, params, [name for name in names if name not in kind.unsummable_parameters])
    return lambda log: fit_predictor(log.under(log.data), predictor, seed, **params)


def _refuse_others(predictor: str, params: dict[str, Any], names: list[str]) -> None:
    for unknown in sorted(params.keys() - names):
        takes = ", ".join(names) or "none"
        raise InputError(
            f"on Spark, the predictor {predictor!r} has no parameter {unknown!r}; it takes {takes}"
        )


def _of_als(
    model: ALSModel, regularisation: float | None = None, confidence: float | None = None
) -> Callable[[ClusterLog], Als]:
    """Return a function that makes our ALS from Spark's item factors."""
    # Spark does not save `regParam` and `alpha`, so a loaded model has no estimator to ask.
    if estimator := model._java_obj.parent():  # type: ignore[union-attr]
        if not estimator.getImplicitPrefs():
            raise InputError(
                "only an ALS with implicitPrefs=True can become a model; "
                "give this one's recommendForAllUsers to broaden.spark.rerank"
            )
        regularisation = estimator.getRegParam() if regularisation is None else regularisation
        confidence = estimator.getAlpha() if confidence is None else confidence
    if regularisation is None or confidence is None:
        raise InputError(
            "a loaded ALS model needs its regParam as regularisation= and its alpha as confidence="
        )

    def build(log: ClusterLog) -> Als:
        table = model.itemFactors.toArrow()
        codes = log.data.items.encode(table["id"])
        if (codes < 0).all():
            raise InputError("the ALS model and the interactions have no item in common")
        factors = np.zeros((len(log.data.items) + 1, model.rank), np.float32)
        factors[codes] = table["features"].combine_chunks().flatten().to_numpy().reshape(len(codes), -1)
        return Als.from_item_factors(factors[:-1], regularisation, confidence, per_liking=True)

    return build


def on_cluster(similarity: ItemSimilarity, log: ClusterLog) -> ItemSimilarity:
    """Return `similarity` with its space, clusters and families computed from the log on the cluster."""
    if similarity.source == "cosine":
        raise InputError("similarity 'cosine' needs the whole log on one machine; on Spark, use 'behaviour'")
    if similarity.source not in ("behaviour", "both"):
        return similarity
    summed = replace(similarity, data=log.under(similarity.data))
    return replace(
        similarity, given_space=summed.space, given_clusters=summed.clusters, given_families=summed.families
    )
