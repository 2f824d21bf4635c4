"""Writes a tree of records, arrays and tables as one file, and reads it back. Every version shares this.

    magic (8 bytes) | version, header length, file length (little-endian 64-bit) | XXH3-128 of the rest
    JSON header | blobs, each aligned to 64 bytes

The header is the tree. Its arrays point into the blobs, so they can be used in place. Equal blobs are
stored once, and so is a long run of equal rows at an array's end, as for the items that no one has taken.
"""

import json
import math
import mmap
import os
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import xxhash

from broaden._numeric.machine import require_memory
from broaden.errors import ModelFileError
from broaden.io.atomic import atomic

MAGIC = b"\x89broaden"
_PREFIX = struct.Struct("<8sQQQ16s")
_ALIGNMENT = 64


@dataclass
class Record:
    tag: str
    fields: dict[str, Any]


def mapped_over(tree: Any, change: Callable[[Record], Any]) -> Any:
    """Return the tree with `change` of each record in its place, children first."""
    if isinstance(tree, list):
        return [mapped_over(part, change) for part in tree]
    if isinstance(tree, dict):
        return {key: mapped_over(part, change) for key, part in tree.items()}
    return change(Record(tree.tag, mapped_over(tree.fields, change))) if isinstance(tree, Record) else tree


def is_model_file(path: str | os.PathLike) -> bool:
    if not (path := Path(path).expanduser()).is_file():
        return False
    with path.open("rb") as file:
        start = file.read(len(MAGIC))
    return bool(start) and MAGIC.startswith(start)


def write(tree: Record, version: int, path: str | os.PathLike) -> None:
    packer = _Packer()
    header = json.dumps(packer.pack(tree), separators=(",", ":")).encode()
    header += b" " * (-(_PREFIX.size + len(header)) % _ALIGNMENT)
    checksum = xxhash.xxh3_128(header)
    for blob in packer.blobs:
        checksum.update(blob)
    length, is_new = _PREFIX.size + len(header) + packer.size, not Path(path).expanduser().exists()
    with atomic(Path(path)) as temporary, Path(temporary).open("wb") as file:
        if is_new:
            Path(temporary).chmod(0o600)  # it holds every user's history
        file.write(_PREFIX.pack(MAGIC, version, len(header), length, checksum.digest()))
        file.writelines([header, *packer.blobs])


def read(path: str | os.PathLike, latest: int, mapped: bool) -> tuple[Any, int]:
    """Return the tree in a file, and its format version, which may be up to `latest`."""
    with Path(path).expanduser().open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        version, header_length, checksum = _prefix(file.read(_PREFIX.size), size, latest)
        content = _content(file, size, mapped)[_PREFIX.size :]
    if xxhash.xxh3_128_digest(content.data) != checksum:
        raise ModelFileError("it has been altered or damaged: its checksum does not match")
    return _unpack(json.loads(content[:header_length].tobytes()), content[header_length:]), version


def _content(file: BinaryIO, size: int, mapped: bool) -> np.ndarray:
    """Return the file's bytes, aligned. They are writable, or each kernel would compile again."""
    if mapped:
        return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY), np.uint8)
    require_memory(size, "it", "load it with mapped=True")
    room = np.empty(size + _ALIGNMENT, np.uint8)
    content = room[-room.ctypes.data % _ALIGNMENT :][:size]
    file.seek(0)
    file.readinto(content.data)  # type: ignore[attr-defined]
    return content


def _prefix(prefix: bytes, size: int, latest: int) -> tuple[int, int, bytes]:
    if not prefix or not MAGIC.startswith(prefix[: len(MAGIC)]):
        raise ModelFileError("it is not a broaden model file")
    if len(prefix) < _PREFIX.size:
        raise ModelFileError("it is cut short")
    _, version, header_length, length, checksum = _PREFIX.unpack(prefix)
    if not 1 <= version <= latest:
        raise ModelFileError(
            f"it has format version {version}, and this broaden reads 1 to {latest}; upgrade broaden"
        )
    if size != length:
        raise ModelFileError(
            f"it is {'cut short' if size < length else 'too long'}: {size:,} bytes, not {length:,}"
        )
    return version, header_length, checksum


class _Packer:
    def __init__(self) -> None:
        self.blobs: list[Any] = []
        self.size = 0
        self._starts: dict[bytes, int] = {}  # by each blob's digest

    def _add(self, blob: np.ndarray) -> list[int]:
        if (digest := xxhash.xxh3_128_digest(blob.data)) not in self._starts:
            self._starts[digest], padding = self.size, -len(blob) % _ALIGNMENT
            self.blobs += [blob.data, bytes(padding)]
            self.size += len(blob) + padding
        return [self._starts[digest], len(blob)]

    def pack(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            blob = self._add(_without_last_run(np.ascontiguousarray(value)).reshape(-1).view(np.uint8))
            return {"array": blob, "dtype": value.dtype.str, "shape": value.shape}
        if isinstance(value, pa.Table | pa.Array):
            table, sink = value if isinstance(value, pa.Table) else _table_of(value), pa.BufferOutputStream()
            with pa.ipc.new_stream(
                sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")
            ) as writer:
                writer.write(table)
            return {
                "table" if table is value else "column": self._add(np.frombuffer(sink.getvalue(), np.uint8))
            }
        if isinstance(value, dict):
            return {"pairs": [[self.pack(key), self.pack(part)] for key, part in value.items()]}
        if isinstance(value, list):
            return [self.pack(part) for part in value]
        if isinstance(value, tuple):
            return {"tuple": self.pack(list(value))}
        if isinstance(value, Record):
            return {
                "class": value.tag,
                "parts": {name: self.pack(part) for name, part in value.fields.items()},
            }
        return value.item() if isinstance(value, np.generic) else value


def _without_last_run(array: np.ndarray) -> np.ndarray:
    """Cut the rows that equal the last down to one, if they are over a quarter of all."""
    if not array.size or not (array[len(array) * 3 // 4 :] == array[-1]).all():
        return array
    differs = (array != array[-1]).reshape(len(array), -1).any(axis=1)
    return array[: np.flatnonzero(differs).max(initial=-1) + 2]


def _table_of(column: pa.Array) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([column], ["values"])


def _unpack(node: Any, blobs: np.ndarray) -> Any:
    if isinstance(node, list):
        return [_unpack(part, blobs) for part in node]
    if not isinstance(node, dict):
        return node
    kind, content = next(iter(node.items()))
    if kind == "pairs":
        return dict(_unpack(content, blobs))
    if kind == "tuple":
        return tuple(_unpack(content, blobs))
    if kind == "class":
        return Record(content, {name: _unpack(part, blobs) for name, part in node["parts"].items()})
    start, length = content
    blob = blobs[start : start + length]
    if kind == "array":
        if np.dtype(node["dtype"]).kind not in "biuf" or start % _ALIGNMENT:
            raise ModelFileError("it holds an array that is not of numbers")
        values, shape = blob.view(node["dtype"]), node["shape"]
        if values.size == math.prod(shape):
            return values.reshape(shape)
        require_memory(math.prod(shape) * values.itemsize, "it", "use a larger machine")
        rows = values.reshape(-1, *shape[1:])
        return np.pad(rows, [(0, shape[0] - len(rows))] + [(0, 0)] * (rows.ndim - 1), "edge")
    reader = pa.ipc.open_stream(pa.py_buffer(blob.data))
    table = reader.read_all() if kind == "table" else reader.read_next_batch()
    table.validate(full=True)
    return table if kind == "table" else table.column(0)
