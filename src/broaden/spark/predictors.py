"""Fit a predictor to a log on the cluster: one of ours from its sums, or from Spark's own ALS."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from inspect import signature
from operator import add
from typing import Any, TypeVar

import numpy as np
from pyspark import RDD
from pyspark.ml.recommendation import ALSModel

from broaden._numeric.cooccurrence import Cooccurrence
from broaden._numeric.sparse import Sparse
from broaden.data.dataset import Dataset
from broaden.data.histories import Histories
from broaden.errors import InputError, choose
from broaden.predictors import PREDICTORS, Predictor, fit_predictor
from broaden.predictors.factors.als import Als
from broaden.predictors.parameters import checked
from broaden.spark.logs import ClusterLog
from broaden.spark.products import Products

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class ClusterDataset(Dataset):
    """A dataset whose histories stay on the cluster, which sums their co-occurrence."""

    parts: RDD = field(kw_only=True)  # of Histories
    drawn: Dataset = field(kw_only=True)  # the users whom the driver holds

    @classmethod
    def of(cls, log: ClusterLog) -> "ClusterDataset":
        own = {one.name: getattr(log.data, one.name) for one in fields(Dataset)}
        return cls(**own, parts=log.histories, drawn=log.sample)

    def summed(self, part: Callable[[Histories], T]) -> T:
        return self.parts.map(part).treeReduce(add)

    def sample(self, size: int, seed: int = 0) -> Dataset:
        return self.drawn.sample(size, seed)

    def products(self, rows: Callable[[Histories], Sparse]) -> Cooccurrence:
        return Products(self.parts.map(rows), rows(self.histories).width)


def predictor_builder(
    predictor: str | ALSModel | None, seed: int, params: dict[str, Any]
) -> Callable[[ClusterLog], Predictor]:
    """A function that fits the predictor. What Spark cannot fit is refused now, before the log is read."""
    if isinstance(predictor, ALSModel):
        _refuse_others("als", params, ["regularisation", "confidence"])
        return _of_als(predictor, **checked(params))
    if predictor is not None:
        summable = {name: kind for name, kind in PREDICTORS.items() if kind.summable}
        kind = choose("predictor on Spark", predictor, summable)
        names = list(signature(kind.fit).parameters)[2:]
        _refuse_others(predictor, params, [name for name in names if name not in kind.unsummable_parameters])
    return lambda log: fit_predictor(ClusterDataset.of(log), predictor, seed, **params)


def _refuse_others(predictor: str, params: dict[str, Any], names: list[str]) -> None:
    for unknown in sorted(params.keys() - names):
        takes = ", ".join(names) or "none"
        raise InputError(
            f"on Spark, the predictor {predictor!r} has no parameter {unknown!r}; it takes {takes}"
        )


def _of_als(
    model: ALSModel, regularisation: float | None = None, confidence: float | None = None
) -> Callable[[ClusterLog], Als]:
    """A function that makes our ALS from Spark's item factors. Spark does not save `regParam` and `alpha`."""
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
