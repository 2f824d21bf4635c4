"""Adds items to a data set and changes their fields, as the service and the next fit both must."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from broaden._numeric.progress import notes
from broaden.data import arrow
from broaden.data.catalogue import Catalogue, is_stock, number_kind
from broaden.data.dataset import Dataset
from broaden.data.ids import GAPS, Ids, key_of
from broaden.data.labels import label_key, split_labels
from broaden.data.names import named, sure_role
from broaden.data.numbers import BadValue, parse_numbers

Changes = Mapping[str, Mapping[str, Any]]  # each item's fields; of two names for one column, the later counts
Puts = Mapping[str, Mapping[str, Any] | None]  # as a store has them: None for an item whose were dropped
Refuse = Callable[[str, str], None]  # hears of an item and why a value does not fit; if it returns, skip that

VECTOR = "vector"
_MOST_VECTOR_CELLS = 2**27  # for a catalogue that had no vectors
_LABELS = pa.list_(pa.string())
_TRUTHS = {"true": True, "false": False}
_EXACT_FLOATS = 2**53


@contextmanager
def skipping() -> Iterator[Refuse]:
    """Leave out the stored values that do not fit, as after a change of model, with one warning."""
    faults: list[str] = []
    yield lambda item, why: faults.append(f"item {item!r}: {why}")
    if faults:
        notes.warning(
            "%s stored value(s) do not fit the item table and are left out; %s", len(faults), faults[0]
        )


def changes_of(puts: Puts, data: Dataset) -> Changes:
    """Return the changes that leave these items with only the puts' fields laid over their table's."""
    return {
        item: {**data.overridden.get(item, {}), **(fields or {})}
        for item, fields in puts.items()
        if fields is not None or item in data.overridden
    }


def with_puts(data: Dataset, puts: Puts) -> Dataset:
    """Return the data to fit, with the puts' fields. It keeps the table's own, for when those are dropped."""
    changes, catalogue = changes_of(puts, data), data.catalogue.variants or data.catalogue
    codes = (data.items.aliases or data.items).positions(changes)
    rows, names = catalogue.take(codes), {name for fields in changes.values() for name in fields}
    cells = {name: _plain_cells(rows, name) for name in names}
    overridden = {
        item: {name: cells[name][row] for name in fields} | data.overridden.get(item, {})
        for row, (item, fields) in enumerate(changes.items())
        if codes[row] >= 0
    }
    with skipping() as skip:
        data = with_changes(data, changes, skip)
    return replace(data, overridden=data.overridden | overridden)


def _plain_cells(rows: Catalogue, name: str) -> list[Any]:
    """Return a field of each row, as a put would give it."""
    if name == VECTOR and rows.vectors is not None:
        return rows.vectors.tolist()
    if name == VECTOR or (column := rows.find(name)) is None:
        return [None] * rows.size
    return json.loads(json.dumps(rows.table[column].to_pylist(), default=str), parse_constant=lambda _: None)


def with_changes(data: Dataset, changes: Changes, refuse: Refuse) -> Dataset:
    """Return the data with new items after its own, and with the given fields in place of its own."""
    if data.items.aliases is None:
        items, catalogue = _extended(data.items, list(changes)), data.catalogue
    else:
        items, catalogue, changes = _with_variants(data, changes, refuse)
    catalogue = _changed(catalogue, items, changes, refuse)
    catalogue.inherit(data.catalogue)
    bare = replace(data, catalogue=Catalogue.empty(len(data.items))).with_items(items)
    return replace(bare, catalogue=catalogue)


def _extended(known: Ids, ids: list[str]) -> Ids:
    # Ids that each led to the ones before would make a look-up as slow as there have been changes.
    new = [ids[place] for place in np.flatnonzero(known.positions(ids) < 0)]
    return replace(known.extended(new), head=known.head or known) if new else known


def _with_variants(data: Dataset, changes: Changes, refuse: Refuse) -> tuple[Ids, Catalogue, Changes]:
    """Change the variants. Return the products, their catalogue, and the changes left to make to that."""
    items, before, column = data.items, data.catalogue.variants, data.catalogue.variant_column
    assert items.aliases is not None and items.alias_codes is not None and before is not None
    known = dict(zip(changes, items.aliases.positions(changes).tolist(), strict=True))
    fields = {item: dict(own) for item, own in changes.items()}
    for item, row in known.items():
        for name in [name for name in fields[item] if row >= 0 and before.find(name) == column]:
            if key_of(fields[item].pop(name)) != key_of(before.column(column)[row].as_py()):
                refuse(item, f"{name!r} says which product it is, which only a fit can change")
    aliases = _extended(items.aliases, list(changes))
    variants = _changed(before, aliases, fields, refuse)
    if new := [item for item, row in known.items() if row < 0]:
        labels = Ids.of(variants.column(column))[1]
        products = np.full(len(labels) + 1, -1, np.int32)
        products[labels[: before.size]] = items.alias_codes
        leaders: list[str] = []
        codes = items.positions(new)
        for place, label in enumerate(labels[before.size :]):
            if codes[place] < 0 and (label < 0 or products[label] < 0):
                products[label] = len(items) + len(leaders)
                leaders.append(new[place])
            codes[place] = codes[place] if codes[place] >= 0 else products[label]
        joined = _extended(items, leaders)
        alias_codes = np.append(items.alias_codes, codes)
        items = Ids(joined.values, mixed=joined.mixed, aliases=aliases, alias_codes=alias_codes)
    standing = set(map(key_of, items.plain(items.positions(changes))))
    left = {item: own for item, own in fields.items() if item in standing}
    return items, replace(data.catalogue, variants=variants), left


def _changed(catalogue: Catalogue, items: Ids, changes: Changes, refuse: Refuse) -> Catalogue:
    """Return the catalogue with a row for each of the items, and with the changes written into it."""
    roles: dict[Any, str | None] = {"title": catalogue.title_column, "category": catalogue.category_column}
    given: dict[str, dict[str, Any]] = defaultdict(dict)  # by column, and then by item
    names: dict[str, str] = {VECTOR: VECTOR}
    for item, fields in changes.items():
        for name, value in fields.items():
            if name not in names:
                role = sure_role(name)
                names[name] = catalogue.find(name) or named(list(given), name) or roles.get(role) or name
                roles[role] = roles.get(role) or (names[name] if role else None)
            given[names[name]][item] = value
    title, category, size = roles["title"], roles["category"], len(items)
    vectors = _changed_vectors(catalogue.vectors, items, given.pop(VECTOR, {}), refuse)
    columns = {name: _padded(catalogue.table[name], size) for name in catalogue.table.column_names}
    for name, values in given.items():
        if name not in columns or columns[name].null_count == size:
            columns[name] = pa.nulls(
                size, _type_for(name, [] if name in (title, category) else values.values())
            )
    if category in columns:
        columns[category] = _as_labels(columns[category])
    columns |= {name: _written(columns[name], name, items, values, refuse) for name, values in given.items()}
    table = pa.table(columns)
    return replace(
        catalogue, table=table, size=size, title_column=title, category_column=category, vectors=vectors
    )


def _padded(column: arrow.Column, size: int) -> pa.Array:
    column = arrow.whole(column)
    more = size - len(column)
    return pa.concat_arrays([column, pa.nulls(more, column.type)]) if more else column


def _written(column: pa.Array, name: str, items: Ids, values: dict[str, Any], refuse: Refuse) -> pa.Array:
    """Return the column with each item's value in its row, where the value fits the column's type."""
    kind, cells = column.type, dict[str, Any]()
    convert, wanted = _converter(kind, name)
    for item, value in values.items():
        if value is None or value == "":
            cells[item] = None
        elif (cell := convert(value)) is not None:
            cells[item] = cell
        else:
            refuse(item, f"{name!r} holds {wanted}, not {str(value)[:60]!r}")
    if arrow.is_number(kind):
        whole = pa.types.is_integer(kind) and float not in map(type, cells.values())
        kind = pa.int64() if whole else kind if kind == pa.float32() else pa.float64()
    rows = np.arange(len(column))
    rows[items.positions(cells)] = len(column) + np.arange(len(cells))
    return arrow.take(pa.concat_arrays([column.cast(kind, safe=False), pa.array(cells.values(), kind)]), rows)


def _changed_vectors(
    vectors: np.ndarray | None, items: Ids, given: dict[str, Any], refuse: Refuse
) -> np.ndarray | None:
    size = len(items)
    if vectors is None:
        if (first := next((item for item, vector in given.items() if vector), None)) is None:
            return None
        if size * len(given[first]) > _MOST_VECTOR_CELLS:
            refuse(
                first, f"{size:,} items with no vectors can take {_MOST_VECTOR_CELLS // size:,} numbers each"
            )
            return None
        vectors = np.empty((0, len(given[first])), np.float32)
    if not given and size == len(vectors):
        return vectors
    vectors = np.pad(vectors, ((0, size - len(vectors)), (0, 0)))
    for code, (item, vector) in zip(items.positions(given), given.items(), strict=True):
        if vector and len(vector) != vectors.shape[1]:
            refuse(item, f"its vector has {len(vector):,} numbers, and the others {vectors.shape[1]:,}")
        else:
            vectors[code] = vector or 0
    return vectors


def _type_for(name: str, values: Iterable[Any]) -> pa.DataType:
    """Return the type for a new column that holds all the values, in whatever order they come."""
    values = [value for value in values if value not in (None, "")]
    kinds = set(map(type, values))
    if sure_role(name) == "price" or (
        kinds & {int, float} and None not in (_parsed(v, name) for v in values)
    ):
        return pa.int64()
    is_flag = bool in kinds and all(label_key(value) in _TRUTHS for value in values)
    return pa.bool_() if is_flag else pa.string()


def _as_labels(column: pa.Array) -> pa.Array:
    """Return categories as lists, so that the separators in one cell cannot change how another is split."""
    if arrow.is_list(column.type):
        return column.cast(_LABELS)
    texts, codes = arrow.distinct(arrow.as_text(column))
    return arrow.take(pa.array(split_labels(texts.to_pylist(), True), _LABELS), codes)


def _converter(kind: pa.DataType, name: str) -> tuple[Callable[[Any], Any], str]:
    """Return what makes a cell of a value, or None of one that does not fit; and the type in words."""
    if arrow.is_number(kind):
        return lambda value: _parsed(value, name), "a number"
    if pa.types.is_boolean(kind):
        return lambda value: _TRUTHS.get(label_key(value)), "true or false"
    if kind == _LABELS:
        return _labels, "labels"
    if arrow.is_text(kind):
        return _text, "text"
    return lambda value: _cast(value, kind), f"a value of type {kind}"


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
