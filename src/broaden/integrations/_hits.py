"""Reads a retriever's hits, in one way for every framework."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from numbers import Real
from typing import Any

from broaden.errors import InputError

_RISES_A_FALL = 3  # enough to tell sorted runs from scores that follow no order


def upward(scores: Sequence[Any], lower_is_better: bool | None) -> list[float]:
    """Return the scores with higher as better. The best come first, so scores that rise are distances."""
    for place, score in enumerate(scores):
        if not isinstance(score, Real):
            raise InputError(f"the score of hit {place} is {score!r}, not a number")
    if lower_is_better is None:
        steps = list(pairwise(scores))
        lower_is_better = sum(a < b for a, b in steps) >= _RISES_A_FALL * sum(a > b for a, b in steps)
    return [-float(score) if lower_is_better else float(score) for score in scores]


def labels(metadata: Sequence[Mapping[str, Any]], key: str) -> list[Any]:
    """Return each hit's value of a metadata key, which at least one must have."""
    if not any(key in own for own in metadata):
        keys = ", ".join(dict.fromkeys(repr(name) for own in metadata for name in own))
        raise InputError(f"no hit has {key!r} in its metadata; they have {keys or 'none'}")
    return [own.get(key) for own in metadata]
