"""`fit` for interactions that no one machine holds: the cluster sums, and the driver solves."""

from typing import Unpack

from pyspark.ml.recommendation import ALSModel
from pyspark.sql import DataFrame

from broaden.data.reading import split_options
from broaden.model import Model
from broaden.options import FitOptions, Table
from broaden.pipeline.fitted import Fitted
from broaden.pipeline.sampling import SAMPLE, predictor_sample
from broaden.similarity.items import CLUSTERS, ItemSimilarity
from broaden.spark.frames import first_users, interactions_in
from broaden.spark.logs import cluster_log
from broaden.spark.parts import in_order, plain_errors
from broaden.spark.predictors import predictor_builder
from broaden.spark.similarity import on_cluster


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
    frame = interactions_in(interactions, "interactions", reading)
    build = predictor_builder(predictor, seed, params)
    with cluster_log(interactions, frame, items, vectors, reading) as log:
        similarity = ItemSimilarity.of(log.data, source, clusters, seed)
        fitted, similarity = build(log), on_cluster(similarity, log)
    sample = predictor_sample(fitted, *log.reader.known(in_order(first_users(frame, SAMPLE))))
    recipe = {} if isinstance(predictor, ALSModel) else {"name": predictor, "params": params}
    model = Fitted.of_predictor(fitted, similarity, defaults, sample=sample, recipe=recipe)
    model.calibration.warm()
    return Model(model)
