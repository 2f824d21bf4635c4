"""Private: the predictors by name, and the choice of one when none is named."""

from collections.abc import Mapping
from inspect import signature
from typing import Any

import numpy as np

from broaden.data.dataset import Dataset
from broaden.errors import InputError, choose
from broaden.predictors.base import Predictor, RatingPredictor
from broaden.predictors.baselines import Popular, Trending
from broaden.predictors.blend import Blend, SvdKnn
from broaden.predictors.content import Content, Joint, any_features
from broaden.predictors.content_fill import ContentFill, content_neighbours
from broaden.predictors.factors.als import Als
from broaden.predictors.factors.svd import Svd
from broaden.predictors.knn.item_knn import ItemKnn
from broaden.predictors.knn.user_knn import UserKnn
from broaden.predictors.linear.ease import Ease
from broaden.predictors.linear.neighbours import USUAL_HEAD, EaseNeighbours, Neighbours
from broaden.predictors.next.predictor import Next, fit_next
from broaden.predictors.parameters import checked

__all__ = ["PREDICTORS", "Predictor", "RatingPredictor", "fit_predictor"]

PREDICTORS: dict[str, type[Predictor]] = {
    predictor.name: predictor
    for predictor in (
        Ease,
        EaseNeighbours,
        Neighbours,
        Next,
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
    return fit_default(data, seed, params, or_simpler=True)


def fit_default(data: Dataset, seed: int, params: Mapping[str, Any], or_simpler: bool) -> Predictor:
    """Fit EASE, with content filling in for cold items, and `next` over it where the log has an order."""
    features, ease = any_features(data), _ease_for(data)  # the same kind for each replayed part of the log

    def fit_ease(known: Dataset) -> Predictor:
        return _fit(ease, known, seed, params)

    def filled(base: Predictor) -> Predictor:
        neighbours = content_neighbours(data, features)
        return ContentFill(base, neighbours) if len(neighbours.columns) else base

    if data.is_ordered or data.trend:
        return fit_next(data, features, seed, fit_ease, filled, or_simpler)
    return filled(fit_ease(data))


def fit_part(data: Dataset, part: str | Mapping[str, Any], seed: int, **params: Any) -> Predictor:
    """Fit a part of a hybrid: a name, "default" or a mapping of "predictor" and its parameters."""
    params |= part if isinstance(part, Mapping) else {"predictor": part}
    name = params.pop("predictor", "default")
    predictor = _ease_for(data) if name == "default" else choose("predictor", name, PREDICTORS)
    return _fit(predictor, data, seed, params)


def _ease_for(data: Dataset) -> type[Predictor]:
    return Ease if np.count_nonzero(data.total("likers")) <= USUAL_HEAD else EaseNeighbours


def _fit(predictor: type[Predictor], data: Dataset, seed: int, params: Mapping[str, Any]) -> Predictor:
    names = list(signature(predictor.fit).parameters)[2:]
    if "base_params" not in names and (unknown := [param for param in params if param not in names]):
        raise InputError(
            f"the predictor {predictor.name!r} has no parameter {unknown[0]!r}; "
            f"it takes {', '.join(names) or 'none'}"
        )
    return predictor.fit(data, seed, **checked(params))
