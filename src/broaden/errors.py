"""The errors a user can cause. Each message is one line that names the cause."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral
from typing import Any, TypeVar

T = TypeVar("T")


class BroadenError(ValueError):
    """Base of every error that bad input or a bad setting raises."""


class InputError(BroadenError):
    """A table, an array or a setting cannot be used."""


class ModelFileError(BroadenError):
    """A model file is damaged, foreign or from a later version."""


@contextmanager
def full_installation(what: str) -> Iterator[None]:
    """Say how to get what is imported inside, to someone who installed only `diversify`."""
    try:
        yield
    except ModuleNotFoundError as error:
        message = f"{what} needs {error.name}; install broaden with its dependencies, without --no-deps"
        raise ModuleNotFoundError(message, name=error.name) from error


def choose(kind: str, name: str, choices: Mapping[str, T]) -> T:
    """Look `name` up in a registry, or say what the choices are."""
    if not isinstance(name, str) or name not in choices:
        raise InputError(f"unknown {kind} {name!r}; choose from {', '.join(choices)}")
    return choices[name]


def check_number(name: str, value: Any, kind: type, low: float, high: float) -> None:
    """`kind` is `Integral` or `Real`. `None` passes, as a value that was not given."""
    if value is None:
        return
    if isinstance(value, bool) or not isinstance(value, kind) or not low <= value <= high:  # type: ignore[operator]
        what = "a whole number" if kind is Integral else "a number"
        limits = "" if low == -math.inf else f" from {low}" + ("" if high == math.inf else f" to {high:,}")
        raise InputError(f"{name} must be {what}{limits}, not {value!r}")
