"""Between Arrow and NumPy by their buffers: pyarrow's own converters import pandas, which is slow to load."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

Column: TypeAlias = pa.Array | pa.ChunkedArray


def chunks(column: Column) -> list[pa.Array]:
    return column.chunks if isinstance(column, pa.ChunkedArray) else [column]


def whole(column: Column) -> pa.Array:
    """As one array, copied only if it is in pieces."""
    pieces = chunks(column)
    if len(pieces) == 1:
        return pieces[0]
    return pa.concat_arrays(pieces) if pieces else pa.nulls(0, column.type)


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def plain(column: Column) -> Column:
    """Without dictionary encoding, and with text as Arrow's ordinary strings."""
    if pa.types.is_dictionary(column.type):
        values = plain(pa.nulls(0, column.type.value_type)).type
        column = column.cast(pa.dictionary(pa.int32(), values)).cast(values)
    return column.cast(pa.string()) if is_text(column.type) else column


def _bits(buffer: pa.Buffer, array: pa.Array) -> np.ndarray:
    bits = np.unpackbits(np.frombuffer(buffer, np.uint8), count=array.offset + len(array), bitorder="little")
    return bits[array.offset :].view(bool)


def _dtype(kind: pa.DataType) -> np.dtype:
    if pa.types.is_boolean(kind):
        return np.dtype(bool)
    letter = "f" if pa.types.is_floating(kind) else "u" if pa.types.is_unsigned_integer(kind) else "i"
    return np.dtype(f"{letter}{kind.bit_width // 8}")


def _values(array: pa.Array, missing: Any) -> np.ndarray:
    dtype = _dtype(array.type)
    if not len(array):
        return np.empty(0, dtype)
    validity, data = array.buffers()
    if dtype.kind == "b":
        values = _bits(data, array)
    else:
        values = np.frombuffer(data, dtype, len(array), array.offset * dtype.itemsize)
        values.flags.writeable = False
    if not array.null_count:
        return values
    if missing is None:
        missing = False if dtype.kind == "b" else np.nan
    return np.where(_bits(validity, array), values, missing)


def to_numpy(column: Column, missing: Any = None) -> np.ndarray:
    """Numbers or booleans, as a read-only view where possible; text as objects.

    Nulls become `missing`: NaN (or False) unless it is given.
    """
    if not (pa.types.is_primitive(column.type)) or pa.types.is_null(column.type):
        return np.fromiter(column.to_pylist(), object, len(column))
    pieces = [_values(piece, missing) for piece in chunks(column)]
    return pieces[0] if len(pieces) == 1 else np.concatenate([np.empty(0, _dtype(column.type)), *pieces])


def _packed(flags: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def from_numpy(values: np.ndarray, valid: np.ndarray | None = None) -> pa.Array:
    """A one-dimensional array, null where `valid` is False. Numbers are not copied."""
    if values.dtype.kind in "OUT":
        texts = values if valid is None else np.where(valid, values, np.array(None))
        return from_texts(texts.tolist())
    data = _packed(values) if values.dtype.kind == "b" else pa.py_buffer(np.ascontiguousarray(values))
    validity = None if valid is None else _packed(valid)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, data])


def from_texts(texts: Sequence[str | None]) -> pa.Array:
    encoded = [b"" if text is None else text.encode(errors="replace") for text in texts]
    offsets = np.zeros(len(encoded) + 1, np.int32)
    np.cumsum(np.fromiter(map(len, encoded), np.int32, len(encoded)), out=offsets[1:])
    validity = _packed(np.array([text is not None for text in texts])) if None in texts else None
    buffers = [validity, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def take(column: Column | pa.Table, rows: np.ndarray) -> Any:
    """The given rows; -1 gives null."""
    return column.take(from_numpy(rows, rows >= 0 if len(rows) and rows.min() < 0 else None))


def distinct(column: Column) -> tuple[pa.Array, np.ndarray]:
    """The distinct values by first appearance, and each row's place among them, -1 for null."""
    if pa.types.is_dictionary(column.type):
        column = plain(column)
    pieces = chunks(column.dictionary_encode())
    if not pieces:
        return plain(whole(column)), np.empty(0, np.int32)
    codes = np.concatenate([to_numpy(piece.indices, -1) for piece in pieces])
    return plain(pieces[-1].dictionary), codes


def spread(values: np.ndarray, codes: np.ndarray, missing: Any) -> np.ndarray:
    """`values[codes]`, with `missing` for code -1."""
    return np.append(values, np.array(missing, values.dtype))[codes]
