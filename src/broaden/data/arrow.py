"""Helpers for Arrow columns, and conversion to and from NumPy."""

# `pa.array`, `pa.scalar` and `Array.to_numpy` import pandas where it is installed, which adds 0.15 to
# 0.3 s to every start. DLPack, which carries only numbers without nulls, and `from_buffers` do not.

from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from broaden.errors import InputError

Column: TypeAlias = pa.Array | pa.ChunkedArray
MAX_STRING_BYTES = 2**31 - 1


def chunks(column: Column) -> list[pa.Array]:
    return column.chunks if isinstance(column, pa.ChunkedArray) else [column]


def whole(column: Column) -> pa.Array:
    """Join a column's chunks into one array, copying only if there are several."""
    pieces = chunks(column)
    if len(pieces) > 1:
        return _widening(lambda column: pa.concat_arrays(column.chunks), column)
    return pieces[0] if pieces else pa.nulls(0, column.type)


def _widening(operation: Callable[[Any], Any], column: Column) -> Any:
    """Run an operation, again with 64-bit offsets if its result passes the 2 GB that a string array holds."""
    try:
        return operation(column)
    except (pa.ArrowInvalid, pa.ArrowCapacityError):
        if getattr(column, "type", None) != pa.string():
            raise
        return operation(column.cast(pa.large_string()))


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def plain(column: Column) -> Column:
    """Decode a dictionary column, and turn views of text into ordinary strings."""
    if pa.types.is_dictionary(column.type):
        return take(*distinct(column))
    if is_list(column.type) and pa.types.is_string_view(column.type.value_type):
        return column.cast(pa.large_list(pa.large_string()))
    return as_text(column) if is_text(column.type) else column


def as_text(column: Column) -> Column:
    """Cast to strings, large ones only if ordinary ones cannot hold the text."""
    if pa.types.is_string(column.type):
        return column
    is_large = column.get_total_buffer_size() >= MAX_STRING_BYTES
    try:
        return column.cast(pa.large_string() if is_large else pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise InputError(f"expected a column of text, not one of {column.type}") from None


def to_numpy(column: Column, missing: Any = None) -> np.ndarray:
    """Convert numbers or booleans, as a read-only view where possible. Text becomes objects.

    Nulls become `missing`: NaN (or False) unless it is given.
    """
    if not pa.types.is_primitive(column.type) or pa.types.is_null(column.type):
        return np.fromiter(column.to_pylist(), object, len(column))
    array = whole(column)
    if array.null_count:
        values = to_numpy(
            pa.Array.from_buffers(array.type, len(array), [None, array.buffers()[1]], offset=array.offset)
        )
        if missing is None:
            missing = False if values.dtype == bool else np.nan
        return np.where(to_numpy(array.is_valid()), values, missing)
    if pa.types.is_boolean(array.type):
        bits = np.frombuffer(array.buffers()[1] or b"", np.uint8)
        return np.unpackbits(bits, count=array.offset + len(array), bitorder="little")[array.offset :].view(
            bool
        )
    return np.from_dlpack(array)


def from_numpy(values: np.ndarray, valid: np.ndarray | None = None) -> pa.Array:
    """Convert a one-dimensional array, with nulls where `valid` is False. Numbers are not copied."""
    if values.dtype.kind in "OUT":
        texts = values if valid is None else np.where(valid, values, np.array(None))
        return from_texts(texts.tolist())
    if values.dtype.kind == "b":
        kind, data = pa.bool_(), _bits(values)
    else:
        kind, native = _types(values.dtype)
        data = pa.py_buffer(np.ascontiguousarray(values, native))
    return pa.Array.from_buffers(kind, len(values), [None if valid is None else _bits(valid), data])


@cache
def _types(dtype: np.dtype) -> tuple[pa.DataType, np.dtype]:
    return pa.from_numpy_dtype(dtype), dtype.newbyteorder("=")


def _bits(flags: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def from_texts(texts: Sequence[str | None]) -> pa.Array:
    """Convert Python strings, with a null for each None."""
    encoded = [b"" if text is None else text.encode(errors="replace") for text in texts]
    data = b"".join(encoded)
    kind, width = (pa.string(), np.int32) if len(data) < MAX_STRING_BYTES else (pa.large_string(), np.int64)
    offsets = np.fromiter(accumulate(map(len, encoded), initial=0), width, len(encoded) + 1)
    valid = _bits(np.array([text is not None for text in texts])) if None in texts else None
    return pa.Array.from_buffers(kind, len(encoded), [valid, pa.py_buffer(offsets), pa.py_buffer(data)])


def scalar(text: str) -> pa.Scalar:
    return from_texts([text])[0]


def take(column: Column | pa.Table, rows: np.ndarray) -> Any:
    """Select rows; -1 gives null."""
    places = from_numpy(rows, rows >= 0 if len(rows) and rows.min() < 0 else None)
    return _widening(lambda column: column.take(places), column)


def distinct(column: Column) -> tuple[pa.Array, np.ndarray]:
    """Return the distinct values by first appearance, and each row's place among them, -1 for null."""
    if pa.types.is_dictionary(column.type):
        column = whole(column)
        used, places = distinct(column.indices)
        values, codes = distinct(plain(column.dictionary).take(used))
        return values, spread(codes, places, -1)
    pieces = chunks(_widening(lambda column: column.dictionary_encode(), column))
    if not pieces:
        return plain(whole(column)), np.empty(0, np.int32)
    codes = np.concatenate([to_numpy(piece.indices, -1) for piece in pieces])
    return plain(pieces[-1].dictionary), codes


def reader(data: bytes) -> pa.BufferReader:
    """Open a copy of the bytes as an Arrow file."""
    # Arrow's threads may drop their input as Python exits, which aborts the process if Python owns it.
    copy = pa.allocate_buffer(len(data))
    pa.FixedSizeBufferWriter(copy).write(data)
    return pa.BufferReader(copy)


def spread(values: np.ndarray, codes: np.ndarray, missing: Any) -> np.ndarray:
    """Return `values[codes]`, with `missing` for code -1."""
    return np.append(values, np.array(missing, values.dtype))[codes]
