"""Private: the predictors by name, and the choice of one when none is named."""

from collections.abc import Mapping
from inspect import Parameter, signature
from typing import Any

import numpy as np

from broaden.data.dataset import Dataset
from broaden.errors import InputError, choose
from broaden.predictors.base import Predictor, RatingPredictor
from broaden.predictors.content import Content, Features
from broaden.predictors.factors.als import Als
from broaden.predictors.factors.svd import Svd
from broaden.predictors.hybrid.blend import Blend
from broaden.predictors.hybrid.content_fill import ContentFill, content_neighbours
from broaden.predictors.hybrid.joint import Joint
from broaden.predictors.hybrid.svd_knn import SvdKnn
from broaden.predictors.knn.item_knn import ItemKnn
from broaden.predictors.knn.user_knn import UserKnn
from broaden.predictors.linear.ease import Ease
from broaden.predictors.linear.ease_neighbours import USUAL_HEAD, EaseNeighbours
from broaden.predictors.linear.neighbours import Neighbours
from broaden.predictors.next.fitting import fit_next
from broaden.predictors.popular import Popular
from broaden.predictors.trending import Trending
from broaden.similarity.sources import content_vectors

__all__ = ["PREDICTORS", "Predictor", "RatingPredictor", "fit_predictor"]

PREDICTORS: dict[str, type[Predictor]] = {
    predictor.name: predictor
    for predictor in (
        Ease,
        EaseNeighbours,
        Neighbours,
        Als,
        Popular,
        Trending,
        Svd,
        ItemKnn,
        UserKnn,
        Content,
        ContentFill,
        Joint,
        Blend,
        SvdKnn,
    )
}


def fit_predictor(data: Dataset, name: str | None = None, seed: int = 0, **params: Any) -> Predictor:
    """Fit the named predictor or, with no name, one that suits the data."""
    if name is not None:
        return _fit(choose("predictor", name, PREDICTORS), data, seed, params)

    features = Features.of_vectors(content_vectors(data), len(data.items))

    def without_times(part: Dataset) -> Predictor:
        base = _fit(_default_predictor(part), part, seed, params)
        neighbours = content_neighbours(part, features)
        return ContentFill(base, neighbours) if len(neighbours.columns) else base

    if data.is_ordered or data.trend:
        return fit_next(data, features, seed, without_times)
    return without_times(data)


def fit_part(data: Dataset, part: str | Mapping[str, Any], seed: int, **params: Any) -> Predictor:
    """Fit a part of a hybrid: a name, "default" or a mapping of "predictor" and its parameters."""
    params |= part if isinstance(part, Mapping) else {"predictor": part}
    name = params.pop("predictor", "default")
    predictor = _default_predictor(data) if name == "default" else choose("predictor", name, PREDICTORS)
    return _fit(predictor, data, seed, params)


def _default_predictor(data: Dataset) -> type[Predictor]:
    return Ease if np.count_nonzero(data.total("likers")) <= USUAL_HEAD else EaseNeighbours


def _fit(predictor: type[Predictor], data: Dataset, seed: int, params: Mapping[str, Any]) -> Predictor:
    taken = list(signature(predictor.fit).parameters.values())[2:]
    names = [parameter.name for parameter in taken]
    unknown = [param for param in params if param not in names]
    if unknown and not any(parameter.kind is Parameter.VAR_KEYWORD for parameter in taken):
        raise InputError(
            f"the predictor {predictor.name!r} has no parameter {unknown[0]!r}; "
            f"it takes {', '.join(names) or 'none'}"
        )
    return predictor.fit(data, seed, **params)
