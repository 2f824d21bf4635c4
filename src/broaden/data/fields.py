"""The kinds of keyword: how each is checked, read from text and written as text.

A keyword is declared as `name: Annotated[type, Field]` in a `TypedDict`. `fields_of` reads such a table, and
the command line and the service build their options from what it returns.
"""

import math
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from numbers import Integral, Real
from typing import Any, ClassVar

from broaden.errors import InputError, check_number

MAX_RULES = 100  # of each kind
_MOST_WRITTEN = 30  # values of one keyword, on a command line
_AMOUNT = re.compile(r"(.+)[=:]\s*([-+]?(?:\d{1,30}(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)\s*(%?)", re.DOTALL)


@dataclass(frozen=True)
class Field:
    """A keyword whose text is its value, such as a name or a path."""

    help: str
    metavar: str = "NAME"
    _: KW_ONLY
    alias: str | None = None  # another name, on the command line and over HTTP
    choices: tuple[str, ...] = ()  # for the help; whoever uses the name refuses a wrong one
    takes: Any = object  # the types that a value may have
    example: str = ""  # shown when a value has another type

    repeated: ClassVar[bool] = False  # its text may be given several times

    def check(self, name: str, value: Any) -> None:
        if not isinstance(value, self.takes):
            raise InputError(f"{name} must be like {self.example}, not {type(value).__name__}")

    def parse(self, name: str, texts: Sequence[str]) -> Any:
        """Return the value that was given as text."""
        return list(texts) if self.repeated else texts[-1]

    def texts(self, value: Any) -> list[str] | None:
        """Return texts that `parse` reads as this value, or None if there are none, as for a data frame."""
        values = list(value) if self.repeated and isinstance(value, list | tuple | set) else [value]
        is_plain = all(isinstance(one, str | Real | os.PathLike) for one in values)
        return list(map(str, values)) if is_plain and 0 < len(values) <= _MOST_WRITTEN else None


@dataclass(frozen=True)
class PythonOnly(Field):
    """A keyword that has no text, and so is not on the command line or in the service."""

    def texts(self, value: Any) -> None:
        return None


@dataclass(frozen=True)
class Number(Field):
    metavar: str = "NUMBER"
    low: float = -math.inf
    high: float = math.inf

    kind: ClassVar[type] = Real
    convert: ClassVar[type] = float

    def check(self, name: str, value: Any) -> None:
        check_number(name, "None" if value is None else value, self.kind, self.low, self.high)

    def parse(self, name: str, texts: Sequence[str]) -> Any:
        value = texts[-1]
        with suppress(ValueError):
            value = self.convert(value)
        self.check(name, value)
        return value


@dataclass(frozen=True)
class Count(Number):
    metavar: str = "COUNT"
    low: float = 1

    kind = Integral
    convert = int


@dataclass(frozen=True)
class Switch(Field):
    takes: Any = bool
    example: str = "True or False"
    opposite: str | None = None  # the flag that turns it off, if not --no-NAME

    def parse(self, name: str, texts: Sequence[str]) -> bool:
        if texts[-1].lower() not in ("true", "false"):
            raise InputError(f"{name} is true or false, not {texts[-1][:60]!r}")
        return texts[-1].lower() == "true"


@dataclass(frozen=True)
class Duration(Field):
    def texts(self, value: Any) -> list[str] | None:
        return super().texts(f"{value.total_seconds():f}s" if isinstance(value, timedelta) else value)


@dataclass(frozen=True)
class Weights(Field):
    """A mapping, or one text that lists its pairs."""

    def texts(self, value: Any) -> list[str] | None:
        return super().texts(",".join(_pairs(value)) if isinstance(value, Mapping) else value)


class Heading(str):
    """The first line of a file of ids, if it reads like a column's name. It counts only as a known id."""


class CommaList(str):
    """A typed word with commas. It is one id if that is known, or if none of its parts is."""


class TypedIds(list[Any]):
    """Ids from a command line, with the words that gave them, such as @FILE."""

    words: Sequence[str] = ()


@dataclass(frozen=True)
class ItemIds(Field):
    metavar: str = "ID|@FILE"
    by_user: bool = False  # a table may give each user's own

    repeated = True

    def texts(self, value: Any) -> list[str] | None:
        if isinstance(value, TypedIds):
            return list(value.words)
        if isinstance(value, os.PathLike):
            return [f"@{value}"]
        texts = super().texts(value)
        return None if any(text.startswith("@") for text in texts or ()) else texts


@dataclass(frozen=True)
class Conditions(Field):
    metavar: str = "CONDITION"
    takes: Any = str | list | tuple | set | Mapping
    example: str = "'price<20', or a list of such conditions"

    repeated = True


@dataclass(frozen=True, kw_only=True)
class Amounts(Field):
    """A number for each of some conditions or item columns. As text, `margin>10=0.5` or `brand=2`."""

    takes: Any = Mapping
    amount: Number  # its help is the word for one of them, such as "cap"

    repeated = True

    def check(self, name: str, value: Any) -> None:
        super().check(name, value)
        if len(value) > MAX_RULES:
            raise InputError(f"{name} takes at most {MAX_RULES} conditions, not {len(value):,}")
        for key, amount in value.items():
            self.amount.check(f"the {self.amount.help} {key!r}", amount)

    def parse(self, name: str, texts: Sequence[str]) -> dict[str, float]:
        return dict(map(self._pair, texts))

    def texts(self, value: Any) -> list[str] | None:
        return _pairs(value)

    def _pair(self, text: str) -> tuple[str, float]:
        if not (found := _AMOUNT.fullmatch(text[:1000])):
            raise InputError(f"a {self.amount.help} looks like {self.metavar}, not {text[:60]!r}")
        key, number, percent = found.groups()
        is_whole = number.lstrip("+-").isdecimal()
        return key.strip(), float(number) / 100 if percent else int(number) if is_whole else float(number)


def fields_of(*tables: type) -> dict[str, Field]:
    """Return the field of each keyword in some `TypedDict`s."""
    return {name: hint.__metadata__[0] for table in tables for name, hint in table.__annotations__.items()}


def _pairs(mapping: Mapping[Any, Any]) -> list[str]:
    return [f"{key}={value}" for key, value in mapping.items()]
