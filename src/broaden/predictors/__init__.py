"""The predictors by name, and the choice of one when none is named."""

from inspect import signature
from typing import Any

from broaden.data.dataset import Dataset
from broaden.errors import InputError, choose
from broaden.predictors.als import Als
from broaden.predictors.base import Predictor, RatingPredictor
from broaden.predictors.ease import Ease
from broaden.predictors.item_knn import ItemKnn
from broaden.predictors.popular import Popular
from broaden.predictors.svd import Svd
from broaden.predictors.user_knn import UserKnn

__all__ = ["PREDICTORS", "Predictor", "RatingPredictor", "fit_predictor", "parameters_of"]

PREDICTORS: dict[str, type[Predictor]] = {
    predictor.name: predictor
    for predictor in (
        Ease,
        Popular,
        Als,
        Svd,
        ItemKnn,
        UserKnn,
    )
}


def parameters_of(predictor: type[Predictor]) -> list[str]:
    """The keywords that its `fit` takes after the data and the seed."""
    return list(signature(predictor.fit).parameters)[2:]


def fit_predictor(data: Dataset, name: str | None = None, seed: int = 0, **params: Any) -> Predictor:
    """Fit the named predictor, or one that suits the data."""
    predictor = choose("predictor", name or "ease", PREDICTORS)
    valid = parameters_of(predictor)
    for param in params:
        if param not in valid:
            raise InputError(
                f"the predictor {predictor.name!r} has no parameter {param!r}; "
                f"it takes {', '.join(valid) or 'none'}"
            )
    return predictor.fit(data, seed, **params)
