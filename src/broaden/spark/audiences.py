"""`audience` for users whose interactions stay on the cluster."""

from typing import Any, Unpack

from pyspark.sql import DataFrame

from broaden.data.reading import only_reading
from broaden.model import Model
from broaden.options import IdList, Path, ReadOptions
from broaden.pipeline.audience import Notices, Shortlists
from broaden.pipeline.requests import Requests
from broaden.spark.frames import interactions_in
from broaden.spark.lists import with_ids
from broaden.spark.logs import Reader
from broaden.spark.parts import Part, objects, plain_errors
from broaden.spark.shipping import opened, ship, shipped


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
    notices = Notices.of(fitted, items, n, per_user, with_ids({"exclude": exclude})["exclude"])
    shared, name = context.broadcast((notices, Reader.of(frame, fitted.data, reading))), ship(fitted, context)

    def shortlists(part: Part) -> Shortlists:
        notices, reader = shared.value
        ids, histories = reader.known(part["users"])
        return notices.shortlists(shipped(name), Requests(histories, ids.values))

    found = objects({"users": frame}, shortlists).treeReduce(lambda *two: shared.value[0].merged(*two))
    return interactions.sparkSession.createDataFrame(notices.table(fitted, found))
