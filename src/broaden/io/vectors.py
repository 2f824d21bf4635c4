"""Reads the user's own item vectors."""

import re
from collections.abc import Mapping
from operator import length_hint
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from broaden._numeric.progress import notes
from broaden.data import arrow
from broaden.data.ids import Ids
from broaden.data.names import best_matches, listed, normalised
from broaden.data.reading import Reading
from broaden.errors import InputError
from broaden.io.columns import key_column
from broaden.io.sheet import Place, Sheet, rows_of
from broaden.io.tables import is_path, open_sheet

MAX_DIMENSIONS = 16_384
_VECTOR_NAME = re.compile("(?!query|user|question).*(vector|embedding)s?|vec|emb")
_is_numeral = re.compile(r"[-+−(]?[.,]?\d|(?i:true|false|-?inf)$").match


def keyed(sheet: Sheet, known: Ids, reading: Reading) -> tuple[str, Ids, np.ndarray]:
    """Return the id column of a table about items, the known ids extended by its own, and each row's code."""
    key = key_column(sheet, known, reading)
    found, codes = sheet.ids(key)
    if not len(found):
        is_blank = len(sheet.blank(np.arange(sheet.size))) == sheet.size
        raise sheet.error("a header but no rows" if is_blank else "no row has an item id")
    return key, *_matched(known, found, codes, sheet.name)


def _matched(known: Ids, found: Ids, codes: np.ndarray, name: str) -> tuple[Ids, np.ndarray]:
    """Extend the known ids by those found, and recode each row. A table that shares no id is refused."""
    ids, places = known.joined(found)
    if len(known) and len(found) and not (places < len(known)).any():
        theirs, ours = (listed(some.values[:3].to_pylist()) for some in (found, known))
        raise InputError(f"{name}: none of its ids ({theirs}, ...) is among the items ({ours}, ...)")
    return ids, arrow.spread(places, codes, -1)


def last_rows(codes: np.ndarray, size: int) -> np.ndarray:
    """Return the last row that has each code, or -1."""
    rows = np.full(size + 1, -1)
    np.maximum.at(rows, codes, np.arange(len(codes)))
    return rows[:-1]


def is_vector_column(column: arrow.Column) -> bool:
    return arrow.is_list(column.type) and pa.types.is_floating(column.type.value_type)


def vector_column(sheet: Sheet) -> str | None:
    """Return the column that holds each candidate's own vector, going by its name."""
    return _list_column(sheet, [name for name in sheet.names if _VECTOR_NAME.fullmatch(normalised(name))])


def _list_column(sheet: Sheet, names: list[str]) -> str | None:
    found = [name for name in names if _holds_lists(sheet.column(name))]
    if len(found) > 1:
        raise sheet.error(f"the vectors could be any of {listed(found)}; keep one")
    return found[0] if found else None


def read_vectors(
    source: Any, ids: Ids, table_rows: np.ndarray | None, reading: Reading
) -> tuple[Ids, np.ndarray]:
    """Return the ids, extended by those that only have a vector, and one float32 row for each.

    `table_rows` holds the item code of each row of the item table, which the rows of an array follow.
    """
    name = str(source) if is_path(source) else "vectors"
    if is_path(source) and Path(source).suffix.lower() == ".npy":
        source = _load(Path(source).expanduser())
    if isinstance(source, Mapping):
        given = {item: vector for item, vector in source.items() if vector is not None}
        matrix = _matrix(list(given.values()), name)
        ids, codes = _matched(ids, *Ids.of(list(given)), name)
        matrix = _in_item_order(matrix, last_rows(codes, len(ids)), lambda n: f"{name}, item {[*given][n]!r}")
    elif hasattr(source, "toarray"):
        raise InputError("vectors must be dense; reduce a sparse matrix to a few hundred columns first")
    elif (
        is_path(source)
        or hasattr(source, "columns")
        or (isinstance(source, list) and source and isinstance(source[0], Mapping))
    ):
        ids, matrix = _from_sheet(open_sheet(source, name, reading), ids, reading)
    else:
        ids, matrix = _from_array(_matrix(source, name), ids, table_rows, name)
    if (lacking := int((~matrix.any(axis=1)).sum())) == len(matrix):
        raise InputError(f"{name}: every vector is zero")
    if lacking:
        notes.warning("%s: %s item(s) have no vector, or a zero one", name, f"{lacking:,}")
    return ids, matrix


def _load(path: Path) -> np.ndarray:
    try:
        return np.load(path, mmap_mode="r", allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        cause = getattr(error, "strerror", None) or "not a whole .npy file of numbers"
        raise InputError(f"{path}: {cause}") from None


def _matrix(source: Any, name: str) -> np.ndarray:
    if isinstance(source, list | tuple):
        _width(np.array([length_hint(vector) for vector in source], int), rows_of(name))
    try:
        matrix = np.asarray(source)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.dtype.kind not in "biuf" or matrix.ndim != 2 or not matrix.size:
        raise InputError(f"{name}: expected numbers with one row an item, not {matrix.dtype} {matrix.shape}")
    if matrix.shape[1] > MAX_DIMENSIONS:
        raise InputError(f"{name}: {matrix.shape[1]:,} dimensions; the limit is {MAX_DIMENSIONS:,}")
    return matrix


def _width(lengths: np.ndarray, place: Place) -> int:
    """Return the length that all vectors but empty ones share."""
    width = int(np.median(lengths[lengths > 0])) if lengths.any() else 0
    if (odd := (lengths > 0) & (lengths != width)).any():
        raise InputError(f"{place(int(odd.argmax()))}: {lengths[odd][0]} numbers where others have {width}")
    return width


def _in_item_order(matrix: np.ndarray, rows: np.ndarray, place: Place) -> np.ndarray:
    """Take row `rows[c]` for item c, or zeros for -1."""
    with np.errstate(over="ignore"):
        placed = np.ascontiguousarray(np.asarray(matrix)[rows], np.float32)
    placed[rows < 0] = 0
    if len(bad := rows[~np.isfinite(placed).all(axis=1)]):
        raise InputError(f"{place(int(bad.min()))}: the vector holds NaN, infinity or a gap")
    return placed


def _from_array(
    matrix: np.ndarray, ids: Ids, table_rows: np.ndarray | None, name: str
) -> tuple[Ids, np.ndarray]:
    if table_rows is not None:
        if len(table_rows) != len(matrix):
            raise InputError(f"{name}: {len(matrix):,} rows, but the item table has {len(table_rows):,}")
        rows = last_rows(table_rows, len(ids))
    else:
        ids = ids.joined(Ids(arrow.from_numpy(np.flatnonzero(matrix.any(axis=1)))))[0]
        numbered = ids.as_integers()
        rows = arrow.to_numpy(numbered.values) if numbered.are_integers else np.array([-1])
        if ((rows < 0) | (rows >= len(matrix))).any():
            raise InputError(
                f"{name}: nothing says which item each row is; give an item table in the same order, "
                f"a table with ids, or item ids that are row numbers from 0 to {len(matrix) - 1:,}"
            )
        notes.info("%s: row k, counting from 0, is taken as item k", name)
    return ids, _in_item_order(matrix, rows, rows_of(name))


def _from_sheet(sheet: Sheet, known: Ids, reading: Reading) -> tuple[Ids, np.ndarray]:
    key, ids, codes = keyed(sheet, known, reading)
    rows = last_rows(codes, len(ids))
    if len(repeated := np.flatnonzero((codes >= 0) & (rows[codes] != np.arange(len(codes))))):
        raise sheet.error(f"item {ids.plain(codes[repeated[:1]])[0]!r} has a second vector", int(repeated[0]))
    names = [name for name in sheet.names if name != key and name != "(1)"]  # pandas writes its index unnamed
    if name := _list_column(sheet, names):
        return ids, vectors_in(sheet, [name], rows)
    names = [name for name in names if not any(best_matches([name], role) for role in ("title", "category"))]
    names = [name for name in names if _could_be_numbers(sheet.column(name))]
    if not names:
        raise sheet.error("no vectors beside the ids; give a column of lists, or one column a dimension")
    return ids, vectors_in(sheet, names, rows)


def _could_be_numbers(column: arrow.Column) -> bool:
    if not arrow.is_text(column.type):
        return column.null_count < len(column)
    return any(_is_numeral(cell.as_py() or "") for cell in column)


def _holds_lists(column: arrow.Column) -> bool:
    if arrow.is_text(column.type):
        return bool(pc.any(pc.match_substring_regex(arrow.plain(column[:100]), r"^\[\s*[-+.\d]")).as_py())
    return arrow.is_list(column.type) and arrow.is_number(column.type.value_type)


def vectors_in(sheet: Sheet, names: list[str], rows: np.ndarray) -> np.ndarray:
    """Read the vector in row `rows[c]` for each item c, from a column of lists or several of numbers."""
    column = sheet.column(names[0])
    if _holds_lists(column):
        matrix = _stacked_lists(sheet, column)
    else:
        matrix = np.stack([sheet.numbers(name, f"value in {name!r}", gaps=True) for name in names], axis=1)
        matrix[np.isnan(matrix).all(axis=1)] = 0
    return _in_item_order(_matrix(matrix, sheet.name), rows, sheet.place)


def _stacked_lists(sheet: Sheet, column: arrow.Column) -> np.ndarray:
    if arrow.is_text(column.type):  # lists as CSV prints them
        inner = pc.utf8_trim(pc.replace_substring(arrow.plain(column), ",", " "), "[] \n")
        filled = arrow.to_numpy(pc.binary_length(inner), 0) > 0
        column = pc.utf8_split_whitespace(arrow.take(inner, np.where(filled, np.arange(len(inner)), -1)))
    lengths = arrow.to_numpy(pc.list_value_length(column), 0)
    filled, width = lengths > 0, _width(lengths, sheet.place)
    try:
        values = arrow.to_numpy(pc.list_flatten(column).cast(pa.float32(), safe=False)).reshape(
            int(filled.sum()), width
        )
    except pa.ArrowInvalid as error:
        raise sheet.error(f"a vector holds text: {error}") from None
    return values if filled.all() else np.insert(values, np.cumsum(filled)[~filled], 0, axis=0)
