"""The options that say how to read a table, for when the defaults cannot tell."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from datetime import timedelta
from typing import Annotated, Any, TypeAlias, TypedDict

from broaden.data.fields import Duration, Field, Number, Switch, Weights
from broaden.errors import InputError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "y": 365 * 86400}
OF_INTERACTIONS = ("event_weights", "like_from", "half_life", "unrated")

Path: TypeAlias = str | os.PathLike[str]
Column: TypeAlias = str | int | None


def _column(role: str) -> Field:
    return Field(f"The {role} column: a name, a number from 1, or none.", "COLUMN")


class ReadOptions(TypedDict, total=False):
    """How to read tables, where the defaults cannot tell. See docs/inputs.md."""

    user_column: Annotated[Column, _column("user")]
    item_column: Annotated[Column, _column("item")]
    rating_column: Annotated[Column, _column("rating")]
    time_column: Annotated[Column, _column("time")]
    event_column: Annotated[Column, _column("event")]
    quantity_column: Annotated[Column, _column("quantity")]
    score_column: Annotated[Column, _column("score")]
    title_column: Annotated[Column, _column("title")]
    category_column: Annotated[Column, _column("category")]
    date_format: Annotated[str | None, Field("How dates are written, as in %d/%m/%Y.", "FORMAT")]
    event_weights: Annotated[
        Mapping[Any, float | str] | str | None,
        Weights("What events count, as in 0=click,1=buy or view=0.5.", "NAME=WEIGHT,..."),
    ]
    like_from: Annotated[float | None, Number("The lowest rating that counts as liked.", "RATING")]
    unrated: Annotated[
        float | str | None, Field("The rating that stands for none, such as 0; or none.", "RATING")
    ]
    lower_is_better: Annotated[
        bool | None, Switch("Which way scores run, as for distances.", opposite="higher-is-better")
    ]
    half_life: Annotated[
        float | str | timedelta | None, Duration("Halve an event's weight at this age: days, or 12h.", "DAYS")
    ]
    ordered: Annotated[bool, Switch("There are no times, but each user's rows are oldest first.")]
    variants: Annotated[str | None, Field("Items that share this column's value are one product.", "COLUMN")]
    events: Annotated[Path | None, Field("Add the events that `broaden serve` has stored.", "PATH|URL")]


@dataclass(frozen=True)
class Reading:
    """Options for reading. A column is given by name, by number from 1, or as "none"."""

    user_column: str | None = None
    item_column: str | None = None
    rating_column: str | None = None
    time_column: str | None = None
    event_column: str | None = None
    quantity_column: str | None = None
    score_column: str | None = None
    title_column: str | None = None
    category_column: str | None = None
    date_format: str | None = None  # as for strptime
    event_weights: Mapping[Any, float] | str | None = None  # or as text: "0=1,1=4" or "0=click,1=buy"
    like_from: float | None = None
    unrated: float | str | None = None  # the rating that stands for none; "none" if there is no such mark
    lower_is_better: bool | None = None  # of scores
    half_life: float | str | timedelta | None = None  # days, or text such as "12h"
    ordered: bool = False  # without times, each user's rows are oldest first
    variants: str | None = None  # the item column whose value the variants of one product share
    events: Any = None  # an event store, whose events are added to the interactions

    def __post_init__(self) -> None:
        if self.lower_is_better not in (None, True, False):
            raise InputError(f"lower_is_better is True or False, not {self.lower_is_better!r}")

    def column(self, role: str) -> str | None:
        name = getattr(self, f"{role}_column", None)
        return None if name is None else str(name)

    def stored(self) -> dict[str, Any]:
        """Return the options that were given, as plain values that `Reading` takes again.

        The event store is left out: it is a source of rows, and its address may hold a password.
        """
        given = {
            name: value for name, value in vars(self).items() if value is not None and value is not False
        }
        return {name: _plain(value) for name, value in given.items() if name != "events"}

    def refuse_changes(self, stored: Mapping[str, Any], names: Iterable[str]) -> None:
        """Refuse any of these options that differs from those with which a Dataset was read."""
        given = self.stored()
        for name in names:
            if name in given and given[name] != stored.get(name):
                raise InputError(
                    f"{option(name)} applies while reading a table, and this Dataset has been read already"
                )

    def refuse_unread(self, cause: str, more: Iterable[str] = ()) -> None:
        """Refuse the options that concern only interactions, in a call that reads none."""
        for name in (*OF_INTERACTIONS, *more):
            if getattr(self, name) not in (None, "none"):
                raise InputError(f"{option(name)} applies while reading interactions, and {cause}")

    @property
    def half_life_seconds(self) -> float | None:
        if self.half_life is None:
            return None
        given = _plain(self.half_life)
        units = r"(s|sec(?:ond)?s?|min(?:ute)?s?|h|hours?|d|days?|w|weeks?|y|years?)?"
        found = re.fullmatch(rf"(\d*\.?\d+)\s*{units}", str(given).strip().lower())
        seconds = float(found[1]) * _SECONDS[(found[2] or "d")[0]] if found else 0
        if not 0 < seconds < math.inf:
            raise InputError(f"half_life is a number of days above 0, or text such as 12h, not {given!r}")
        return seconds


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(name): _plain(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, timedelta):
        return f"{value.total_seconds()}s"
    value = value.item() if hasattr(value, "item") else value  # NumPy's numbers
    return value if isinstance(value, int | float) else str(value)


def split_options(options: Mapping[str, Any]) -> tuple[Reading, dict[str, Any]]:
    """Separate the options that concern reading from the rest."""
    names = {field.name for field in fields(Reading)}
    rest = {name: value for name, value in options.items() if name not in names}
    return Reading(**{name: value for name, value in options.items() if name in names}), rest


def only_reading(call: str, options: Mapping[str, Any]) -> Reading:
    """Return the options of a call that takes none but those for reading."""
    reading, unknown = split_options(options)
    if unknown:
        raise InputError(f"{call} has no option {next(iter(unknown))!r}")
    return reading


def option(name: str) -> str:
    """Spell an option for the command line and for Python."""
    return f"--{name.replace('_', '-')} ({name}= in Python)"


DEFAULTS = Reading()
