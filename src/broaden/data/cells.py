"""Fits the JSON values of a change into the columns of an item table."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from broaden.data import arrow
from broaden.data.catalogue import is_stock, number_kind
from broaden.data.ids import GAPS, key_of
from broaden.data.labels import label_key, split_labels
from broaden.data.names import sure_role
from broaden.data.numbers import BadValue, parse_numbers

LABELS = pa.list_(pa.string())
_TRUTHS = {"true": True, "false": False}
_EXACT_FLOATS = 2**53


def new_column(name: str, values: list[Any], size: int) -> pa.Array:
    """Return an empty column of a type that holds all the values, in whatever order they come."""
    values = [value for value in values if value not in (None, "")]
    kinds = set(map(type, values))
    if sure_role(name) == "price" or (
        kinds & {int, float} and None not in (_parsed(v, name) for v in values)
    ):
        return pa.nulls(size, pa.int64())
    is_flag = bool in kinds and all(label_key(value) in _TRUTHS for value in values)
    return pa.nulls(size, pa.bool_() if is_flag else pa.string())


def as_labels(column: pa.Array) -> pa.Array:
    """Return categories as lists, so that the separators in one cell cannot change how another is split."""
    if arrow.is_list(column.type):
        return column.cast(LABELS)
    texts, codes = arrow.distinct(arrow.as_text(column))
    return arrow.take(pa.array(split_labels(texts.to_pylist(), True), LABELS), codes)


def cells_for(
    column: pa.Array, name: str, values: list[Any], refuse: Callable[[int, str], None]
) -> tuple[pa.Array, pa.Array, np.ndarray]:
    """Return the column and the values in one type, and which values fit. `refuse` hears of the others."""
    kind = column.type
    convert: Callable[[Any], Any]
    if arrow.is_number(kind):
        convert, wanted = (lambda value: _parsed(value, name)), "a number"
    elif pa.types.is_boolean(kind):
        convert, wanted = (lambda value: _TRUTHS.get(label_key(value))), "true or false"
    elif kind == LABELS:
        convert, wanted = _labels, "labels"
    elif arrow.is_text(kind):
        convert, wanted = _text, "text"
    else:
        convert, wanted = (lambda value: _cast(value, kind)), f"a value of type {kind}"
    cells = [None if value is None or value == "" else convert(value) for value in values]
    fits = np.array([c is not None or v is None or v == "" for c, v in zip(cells, values, strict=True)], bool)
    for place in np.flatnonzero(~fits):
        refuse(int(place), f"{name!r} holds {wanted}, not {str(values[place])[:60]!r}")
    if arrow.is_number(kind):
        whole = pa.types.is_integer(kind) and not any(isinstance(cell, float) for cell in cells)
        kind = pa.int64() if whole else kind if kind == pa.float32() else pa.float64()
    return column.cast(kind, safe=False), pa.array(cells, kind), fits


def _parsed(value: Any, name: str) -> int | float | None:
    if isinstance(value, str) and value.strip() not in GAPS:
        try:
            value = float(parse_numbers(arrow.from_texts([value]), False, number_kind(name))[0])
        except BadValue:
            return None
    if isinstance(value, bool) and is_stock(name):
        return int(value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return int(value) if value == int(value) and abs(value) <= _EXACT_FLOATS else float(value)


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "|".join(map(_text, value))
    return value if isinstance(value, str) else key_of(value).lower()


def _labels(value: Any) -> list[str]:
    return list(map(_text, value)) if isinstance(value, list) else split_labels([_text(value)], True)[0]


def _cast(value: Any, kind: pa.DataType) -> Any:
    try:
        return pa.scalar(value).cast(kind).as_py()
    except (pa.ArrowException, ValueError, OverflowError):
        return None
