"""Adds items to a data set and changes their fields, as the service and the next fit both must."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from broaden._numeric.progress import notes
from broaden.data import arrow
from broaden.data.catalogue import Catalogue, is_stock, number_kind
from broaden.data.dataset import Dataset
from broaden.data.extended_ids import ExtendedIds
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
    return replace(data, items=data.items.whole(), overridden=data.overridden | overridden)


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
        items, variants, own = _extended(data.items, list(changes)), None, changes
    else:
        items, variants, own = _with_variants(data, changes, refuse)
    catalogue = replace(data.catalogue, variants=variants) if variants else data.catalogue
    codes = items.positions(own)
    catalogue = _changed(catalogue, len(items), codes, own, refuse)
    catalogue.inherit(data.catalogue)
    bare = replace(data, catalogue=Catalogue.empty(len(data.items))).with_items(items)
    return replace(bare, catalogue=catalogue)


def _extended(known: Ids, ids: list[str]) -> Ids:
    new = [ids[place] for place in np.flatnonzero(known.positions(ids) < 0)]
    # Ids that each led to the ones before would make a look-up as slow as there have been changes.
    indexed = known.known if isinstance(known, ExtendedIds) else known
    return replace(ExtendedIds.after(known, new), known=indexed) if new else known


def _with_variants(data: Dataset, changes: Changes, refuse: Refuse) -> tuple[Ids, Catalogue, Changes]:
    """Return the products, the table of variants, and the changes to the variants that stand for products."""
    items, before, column = data.items, data.catalogue.variants, data.catalogue.variant_column
    assert items.aliases is not None and items.alias_codes is not None and before is not None
    known = dict(zip(changes, items.aliases.positions(changes).tolist(), strict=True))
    fields = {item: dict(own) for item, own in changes.items()}
    for item, row in known.items():
        for name in [name for name in fields[item] if row >= 0 and before.find(name) == column]:
            if key_of(fields[item].pop(name)) != key_of(before.column(column)[row].as_py()):
                refuse(item, f"{name!r} says which product it is, which only a fit can change")
    aliases = _extended(items.aliases, list(changes))
    variants = _changed(before, len(aliases), aliases.positions(fields), fields, refuse)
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
    return items, variants, {item: own for item, own in fields.items() if item in standing}


def _changed(
    catalogue: Catalogue, size: int, codes: np.ndarray, changes: Changes, refuse: Refuse
) -> Catalogue:
    ids, table = dict(zip(codes.tolist(), changes, strict=True)), catalogue.table
    roles: dict[Any, str | None] = {"title": catalogue.title_column, "category": catalogue.category_column}
    given: dict[str, dict[int, Any]] = defaultdict(dict)
    names: dict[str, str] = {VECTOR: VECTOR}
    for code, fields in zip(ids, changes.values(), strict=True):
        for name, value in fields.items():
            if name not in names:
                role = sure_role(name)
                names[name] = catalogue.find(name) or named(list(given), name) or roles.get(role) or name
                roles[role] = roles.get(role) or (names[name] if role else None)
            given[names[name]][code] = value
    vectors = _changed_vectors(
        catalogue.vectors, size, given.pop(VECTOR, {}), lambda c, why: refuse(ids[c], why)
    )
    columns = {name: _padded(table[name], size) for name in table.column_names}
    if (category := roles["category"]) in columns:
        columns[category] = _as_labels(columns[category])
    for name, values in given.items():
        column = columns.get(name)
        if column is None or column.null_count == size:
            is_text = name in (roles["title"], roles["category"])
            column = _new_column(name, [] if is_text else list(values.values()), size)
        column = _as_labels(column) if name == roles["category"] else column
        columns[name] = _written(column, name, values, lambda code, why: refuse(ids[code], why))
    return replace(
        catalogue,
        table=pa.table(columns),
        size=size,
        title_column=roles["title"],
        category_column=roles["category"],
        vectors=vectors,
    )


def _padded(column: arrow.Column, size: int) -> pa.Array:
    column = arrow.whole(column)
    more = size - len(column)
    return pa.concat_arrays([column, pa.nulls(more, column.type)]) if more else column


def _written(
    column: pa.Array, name: str, values: dict[int, Any], refuse: Callable[[int, str], None]
) -> pa.Array:
    codes, rows = np.array(list(values)), np.arange(len(column))
    column, cells, fits = _cells_for(
        column, name, list(values.values()), lambda k, why: refuse(codes[k], why)
    )
    rows[codes[fits]] = len(column) + np.flatnonzero(fits)
    return arrow.take(pa.concat_arrays([column, cells]), rows)


def _changed_vectors(
    vectors: np.ndarray | None, size: int, given: dict[int, Any], refuse: Callable[[int, str], None]
) -> np.ndarray | None:
    if vectors is None:
        if (first := next((code for code, vector in given.items() if vector), None)) is None:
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
    for code, vector in given.items():
        if vector and len(vector) != vectors.shape[1]:
            refuse(code, f"its vector has {len(vector):,} numbers, and the others {vectors.shape[1]:,}")
        else:
            vectors[code] = vector or 0
    return vectors


def _new_column(name: str, values: list[Any], size: int) -> pa.Array:
    """Return an empty column of a type that holds all the values, in whatever order they come."""
    values = [value for value in values if value not in (None, "")]
    kinds = set(map(type, values))
    if sure_role(name) == "price" or (
        kinds & {int, float} and None not in (_parsed(v, name) for v in values)
    ):
        return pa.nulls(size, pa.int64())
    is_flag = bool in kinds and all(label_key(value) in _TRUTHS for value in values)
    return pa.nulls(size, pa.bool_() if is_flag else pa.string())


def _as_labels(column: pa.Array) -> pa.Array:
    """Return categories as lists, so that the separators in one cell cannot change how another is split."""
    if arrow.is_list(column.type):
        return column.cast(_LABELS)
    texts, codes = arrow.distinct(arrow.as_text(column))
    return arrow.take(pa.array(split_labels(texts.to_pylist(), True), _LABELS), codes)


def _cells_for(
    column: pa.Array, name: str, values: list[Any], refuse: Callable[[int, str], None]
) -> tuple[pa.Array, pa.Array, np.ndarray]:
    """Return the column and the values in one type, and which values fit. `refuse` hears of the others."""
    kind = column.type
    convert: Callable[[Any], Any]
    if arrow.is_number(kind):
        convert, wanted = (lambda value: _parsed(value, name)), "a number"
    elif pa.types.is_boolean(kind):
        convert, wanted = (lambda value: _TRUTHS.get(label_key(value))), "true or false"
    elif kind == _LABELS:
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
