"""The errors a user can cause. Each message is one line that names the cause."""

from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")


class BroadenError(ValueError):
    """Base of every error that bad input or a bad setting raises."""


class InputError(BroadenError):
    """A table, an array or a setting cannot be used."""


class ModelFileError(BroadenError):
    """A model file is damaged, foreign or from a later version."""


def choose(kind: str, name: str, choices: Mapping[str, T]) -> T:
    """Look `name` up in a registry, or say what the choices are."""
    if not isinstance(name, str) or name not in choices:
        raise InputError(f"unknown {kind} {name!r}; choose from {', '.join(choices)}")
    return choices[name]
