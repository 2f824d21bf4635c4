"""The type and bounds of each predictor's parameters. A name means the same to all that take it."""

from collections.abc import Mapping
from typing import Any

from broaden.data.fields import Count, Field, Number, Switch

_LARGEST = 1e30

PARAMETERS: dict[str, Field] = {
    "k": Count("Neighbours of each item or prediction."),
    "head": Count("The most liked items, among which EASE is solved."),
    "strength": Number("Multiplies EASE's penalties.", low=0, high=_LARGEST),
    "regularisation": Number("The penalty on squared weights.", low=0, high=_LARGEST),
    "factors": Count("Numbers for each user and item.", high=1024),
    "rounds": Count("Of alternating least squares."),
    "confidence": Number("How much more a seen item counts than an unseen one.", low=0, high=_LARGEST),
    "epochs": Count("Of gradient descent."),
    "learning_rate": Number("Of gradient descent.", low=1 / _LARGEST, high=_LARGEST),
    "min_support": Count("Ratings that an item needs to be listed.", low=0),
    "shrinkage": Number("Ratings in common at which a similarity counts half.", low=0, high=_LARGEST),
    "weighted": Switch("Neighbours count by their similarity."),
    "keep_negative": Switch("Neighbours of negative similarity count."),
    "knn_share": Number("The neighbours' weight beside SVD's.", low=0, high=1),
    "support": Count("Positives under which an item is cold."),
    "content_weight": Number("Of content, against behaviour.", low=0, high=_LARGEST),
}


def checked(params: Mapping[str, Any]) -> dict[str, Any]:
    """Return the parameters that are not None, with numbers as Python's own. A bad value is refused."""
    given = {name: value for name, value in params.items() if value is not None}
    for name, value in given.items():
        if field := PARAMETERS.get(name):
            field.check(name, value)
            given[name] = field.convert(value) if isinstance(field, Number) else value
    return given
