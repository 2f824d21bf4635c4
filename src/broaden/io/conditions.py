"""Finds the items that meet a condition such as `price<20`, for `where`, boosts, floors and shares."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa

from broaden._numeric.sparse import Sparse
from broaden.data import arrow
from broaden.data.catalogue import Catalogue
from broaden.data.labels import LEVELS, label_key
from broaden.data.numbers import BadValue
from broaden.errors import InputError
from broaden.io.times import DAY, parse_times

_COMPARISON = re.compile(r"([^<>=!]+)(<=|>=|!=|==|=|<|>)(.*)", re.DOTALL)
_QUOTED = re.compile(r"""(?<=[<>=])\s?('[^']*'|"[^"]*")""")
_OR, _AND = (
    re.compile(rf"(?i)(?:{joins})(?=([^<>=!]{{1,100}})[<>=!])")
    for joins in (r"\sor\s|\|\|?", r"\sand\s|&&?|[,;]")
)
_ISO_PERIOD = re.compile(r"\d{4}(-\d\d){0,2}")
_MOST_COMPARISONS = 100  # in one condition
_MOST_HINTED = 10_000  # labels among which the nearest to a mistaken one is looked for


def matching(catalogue: Catalogue, where: Any, notes: list[str]) -> np.ndarray:
    """Mark the items that meet a condition, a mapping of columns to values, or all of a list of these.

    An item with no value meets only `!=`. A label that looks mistyped is added to `notes`.
    """
    everything = np.ones(catalogue.size, bool)
    if isinstance(where, Mapping):
        each = (
            _equal(catalogue, catalogue.name(column), _several(wanted), notes)
            for column, wanted in where.items()
        )
        return reduce(np.logical_and, each, everything)
    if isinstance(where, str):
        if len(re.findall("[<>=]+", where)) > _MOST_COMPARISONS:
            raise InputError(f"a condition takes at most {_MOST_COMPARISONS} comparisons")
        found = ~everything
        for either in _split(where, _OR, catalogue):
            each = (_compared(catalogue, part, notes) for part in _split(either, _AND, catalogue))
            found |= reduce(np.logical_and, each)
        return found
    if not isinstance(where, Iterable):
        raise _malformed(where)
    return reduce(np.logical_and, (matching(catalogue, one, notes) for one in where), everything)


def _several(wanted: Any) -> list[Any]:
    return list(wanted) if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]


def _malformed(condition: Any) -> InputError:
    return InputError(f"a condition looks like price<20 or genres=Comedy, not {condition!r}")


def _split(text: str, joins: re.Pattern[str], catalogue: Catalogue) -> Iterator[str]:
    """Cut the text at each join that a column and a sign follow, so that `Rock and Roll` stays one label."""
    start = 0
    for join in joins.finditer(_QUOTED.sub(lambda quoted: "_" * len(quoted[0]), text)):
        if _COMPARISON.match(text[start : join.start()]) and catalogue.find(join[1].strip()):
            yield text[start : join.start()]
            start = join.end()
    yield text[start:]


def _compared(catalogue: Catalogue, comparison: str, notes: list[str]) -> np.ndarray:
    if (found := _COMPARISON.fullmatch(comparison)) is None:
        raise _malformed(comparison)
    name, sign, value = catalogue.name(found[1]), found[2], found[3].strip()
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        value = value[1:-1]
    if sign[0] not in "<>":
        return _equal(catalogue, name, value.split("|"), notes) ^ (sign == "!=")
    values, start, end = _scale(catalogue, name, value)
    edge = start if sign in ("<", ">=") else end
    return values < edge if sign[0] == "<" else values >= edge


def _equal(catalogue: Catalogue, name: str, wanted: list[Any], notes: list[str]) -> np.ndarray:
    """Mark the items that have any of the wanted numbers, dates or labels."""
    kind, found = catalogue.table[name].type, np.zeros(catalogue.size, bool)
    if arrow.is_number(kind) and None not in (numbers := [_number(value) for value in wanted]):
        return np.isin(catalogue.numbers(name), np.array(numbers))
    for value in map(str, wanted):
        is_date = "-" in value and _ISO_PERIOD.fullmatch(value) and _times(catalogue, name) is not None
        if is_date or arrow.is_number(kind) or pa.types.is_date(kind) or pa.types.is_timestamp(kind):
            values, start, end = _scale(catalogue, name, value)
            found |= (values >= start) & (values < end)
        else:
            found[_labelled(catalogue, name, value)] = True
    if wanted and not found.any() and arrow.is_text(kind.value_type if arrow.is_list(kind) else kind):
        labels, places = catalogue.groups(name)[0], _label_index(catalogue, name)[0]
        key = label_key(wanted[0])
        for near in get_close_matches(key, places if len(places) <= _MOST_HINTED else (), 1, 0.75):
            notes.append(f"no item has {name} {wanted[0]!r}; the nearest label is {labels[places[near]]!r}")
    return found


def _labelled(catalogue: Catalogue, name: str, value: str) -> np.ndarray:
    """Return the items that have a label, any of several between commas, or every level of a path."""
    places, items = _label_index(catalogue, name)
    readings = ([value], np.union1d), (value.split(","), np.union1d), (LEVELS.split(value), np.intersect1d)
    for parts, combined in readings:
        rows = [places.get(label_key(part), -1) for part in parts]
        if min(rows) >= 0:
            return reduce(combined, (items.take(np.array([row])).columns for row in rows))
    return np.empty(0, int)


def _label_index(catalogue: Catalogue, name: str) -> tuple[dict[str, int], Sparse]:
    """Return each label's number under its key, and the items that have it."""
    labels, members = catalogue.groups(name)
    return catalogue.cached(
        "index", name, lambda: ({label_key(one): k for k, one in enumerate(labels)}, members.transposed())
    )


def _scale(catalogue: Catalogue, name: str, value: str) -> tuple[np.ndarray, float, float]:
    """Return a column as numbers or times, and where the value starts and ends on that scale."""
    if (number := _number(value)) is not None:
        try:
            return catalogue.numbers(name), number, np.nextafter(number, np.inf)
        except InputError:
            if _times(catalogue, name) is None:
                raise
    period, times = _period(value), _times(catalogue, name)
    if times is None and period is not None:
        raise InputError(f"column {name!r} of the item table does not hold dates such as 2024-02-01")
    if times is None or period is None:
        kind = "numbers" if times is None else "dates such as 2024-02-01"
        raise InputError(f"{name!r} is compared with {kind}, not with {value!r}")
    return times, *period


def _number(value: Any) -> float | None:
    with suppress(TypeError, ValueError):
        return float({"true": 1, "false": 0}.get(label_key(value), value))
    return None


def _period(value: str) -> tuple[float, float] | None:
    """Return the start and end of a year, month, day or second, or None if the value is not one."""
    with suppress(ValueError, BadValue):
        if _ISO_PERIOD.fullmatch(value):
            start, end = (np.datetime64(value) + np.arange(2)).astype("datetime64[s]").astype(float)
            return start, end
        if (start := parse_times(arrow.from_texts([value]))[0]) == start:
            return start, start + (1 if ":" in value else DAY)
    return None


def _times(catalogue: Catalogue, name: str) -> np.ndarray | None:
    """Return a column as seconds since 1970, or None unless it holds dates."""

    def parsed() -> np.ndarray | None:
        with suppress(BadValue):
            times = parse_times(column := catalogue.table[name])
            is_small = arrow.is_number(column.type) and not (np.abs(times) > 365 * DAY).any()
            return None if is_small else times  # prices and years are not seconds since 1970
        return None

    return catalogue.cached("times", name, parsed)
