"""Tells a file's format from its first bytes, and reads it."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import chain
from pathlib import Path
from xml.parsers.expat import ExpatError

import pyarrow as pa

from broaden._numeric.machine import require_memory
from broaden.data import arrow
from broaden.data.names import is_column_name
from broaden.errors import InputError
from broaden.io.delimited import as_utf8, delimited_sheets
from broaden.io.layout import Hints
from broaden.io.profile import SAMPLE_ROWS
from broaden.io.records import json_line_sheets, json_sheet, matrix_market_sheet, npz_sheet
from broaden.io.sheet import Sheet, flattened, rows_of, unique_names, unreadable
from broaden.io.workbooks import check_extent, workbook_sheet

# Real tables shrink about 5 to 30 times. A file may unpack to the larger of these two.
MAX_EXPANSION = 200
FREE_BYTES = 2**26
PIECE_BYTES = 2**25
_BYTES_A_CELL = 16  # at the peak of reading a log

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_COMPRESSIONS |= {b"BZh%d1AY" % level: "bz2" for level in range(1, 10)}
# What the libraries raise for a damaged or locked file.
_DAMAGE: tuple[type[Exception], ...] = (OSError, EOFError, ValueError, RuntimeError, KeyError, OverflowError)
_DAMAGE += (pa.ArrowException, zipfile.BadZipFile, zlib.error, ExpatError)
_COMMENT = re.compile(rb"(?m)^(\xef\xbb\xbf)?[ \t]*(//|#).*")
_PARQUET, _ARROW, _ARROW_STREAM = b"PAR1", b"ARROW1", b"\xff\xff\xff\xff"
_ZIP, _OLD_WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


@contextmanager
def _refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        raise unreadable(str(path), error) from None


def file_sheets(path: Path, hints: Hints, batch_rows: int | None = None) -> Iterator[Sheet]:
    """Read a file's table in pieces, whatever its name says of the format."""
    name = str(path)
    with _refusing_damage(path), path.open("rb") as file:
        start = file.peek(8)
        codec = next((codec for mark, codec in _COMPRESSIONS.items() if start.startswith(mark)), None)
        if start.startswith(_PARQUET):
            yield from _parquet_sheets(path, batch_rows)
        elif start.startswith(_ZIP):
            yield from _zip_sheets(file.read(), name, hints)
        elif codec is None and not start.startswith((_ARROW, _ARROW_STREAM)):
            yield from _content_sheets(iter(lambda: file.read(PIECE_BYTES), b""), name, hints)
        else:
            with pa.OSFile(name) if file.seekable() else arrow.reader(file.read()) as source:
                if codec is not None:
                    yield from _content_sheets(_unpacked(source, codec, name), name, hints)
                    return
                open_arrow = pa.ipc.open_file if start.startswith(_ARROW) else pa.ipc.open_stream
                table = open_arrow(source).read_all()
                table.validate(full=True)
                yield Sheet.of(name, table)


def plain_lines(path: Path) -> list[str] | None:
    """Return the filled lines of a text file that has one value a line; None for any other."""
    with _refusing_damage(path):
        if path.is_dir():
            return None
        data = path.read_bytes()
    if data.startswith((*_COMPRESSIONS, _PARQUET, _ARROW, _ARROW_STREAM, _ZIP, _OLD_WORKBOOK)):
        return None
    lines = [line.strip() for line in as_utf8(data, str(path)).decode().splitlines() if line.strip()]
    rows = [re.split(r'[,;\t|"]|::', line) for line in lines[:10]]  # a title may stand above a header
    is_table = rows and (len(rows[0]) > 1 or any(sum(map(is_column_name, row)) > 1 for row in rows))
    return None if is_table and path.is_file() else lines


def check_expansion(packed: int, unpacked: int, name: str) -> None:
    if unpacked > max(FREE_BYTES, MAX_EXPANSION * packed):
        raise InputError(
            f"{name}: unpacks to over {MAX_EXPANSION} times its size, the limit; unpack it first"
        )


def _unpacked(source: pa.NativeFile, codec: str, name: str) -> Iterator[bytes]:
    stream, total = pa.CompressedInputStream(source, codec), 0
    while piece := stream.read(PIECE_BYTES):
        total += len(piece)
        check_expansion(source.tell(), total, name)
        yield piece


def _parquet_sheets(path: Path, batch_rows: int | None) -> Iterator[Sheet]:
    from pyarrow.parquet import ParquetFile

    @cache
    def head() -> Sheet:
        with _refusing_damage(path), ParquetFile(path, pre_buffer=False) as file:
            return Sheet.of(name, next(file.iter_batches(SAMPLE_ROWS), None) or file.read())

    def column(asked: str) -> arrow.Column:
        outer, inner = stored[asked]
        # One reader a call, so that threads may share the sheet.
        with _refusing_damage(path), ParquetFile(path) as file:
            return flattened(file.read([outer])).column(inner)

    # By default Arrow keeps all the bytes that it has read, so that memory would grow with the file.
    with ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
        name, size, empty = str(path), file.metadata.num_rows, pa.Table.from_batches([], file.schema_arrow)
        fields = [
            (outer, inner)
            for place, outer in enumerate(empty.column_names)
            for inner in flattened(empty.select([place])).column_names
        ]
        stored = dict(zip(unique_names([inner for _, inner in fields]), fields, strict=True))
        unpacked = sum(file.metadata.row_group(n).total_byte_size for n in range(file.num_row_groups))
        if batch_rows is None:
            needed = size * _BYTES_A_CELL * min(len(stored), 4)
            require_memory(needed, f"{path}: reading {size:,} rows", "read a part of it, or use Spark")
        check_expansion(path.stat().st_size, max(size, unpacked), name)
        if batch_rows is None or size <= batch_rows:
            yield Sheet(name, list(stored), size, column, rows_of(name), peek=lambda n: head().column(n))
            return
        done = 0
        for batch in file.iter_batches(batch_rows):
            yield Sheet.of(name, batch, done + 1)
            done += batch.num_rows


def _zip_sheets(data: bytes, name: str, hints: Hints) -> Iterator[Sheet]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_expansion(len(data), sum(member.file_size for member in archive.infolist()), name)
        members = [
            member for member in archive.namelist() if not member.endswith("/") and "__MACOSX" not in member
        ]
        if "[Content_Types].xml" in members or "content.xml" in members:
            check_extent(archive, name)
            yield workbook_sheet(data, name, hints)
        elif "format.npy" in members:
            yield npz_sheet(name, data)
        elif len(members) != 1:
            raise InputError(f"{name}: holds {len(members)} files; unpack it and name the one to read")
        else:
            yield from _content_sheets(iter([archive.read(members[0])]), name, hints)


def _content_sheets(pieces: Iterator[bytes], name: str, hints: Hints) -> Iterator[Sheet]:
    """Read the bytes of a plain or an unpacked file."""
    first = next(pieces, b"")
    if first.startswith(b"```"):  # copied with its Markdown fence
        first = re.sub(rb"(?m)^```.*$", b"", first)
    start = first[:4096].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    opening = b"".join(_COMMENT.sub(b"", start).split())[:2]
    if opening.startswith((b"[", b"{")) and _COMMENT.search(start):
        first = _COMMENT.sub(b"", first)
    pieces = chain([first], pieces)
    if first.startswith(_OLD_WORKBOOK):
        yield workbook_sheet(b"".join(pieces), name, hints)
    elif opening in (b"[{", b"[]", b"[["):
        yield json_sheet(as_utf8(b"".join(pieces), name), name)
    elif opening in (b'{"', b"{}"):
        yield from json_line_sheets(pieces, name)
    elif start.startswith(b"%%MatrixMarket"):
        yield matrix_market_sheet(name, as_utf8(b"".join(pieces), name))
    else:
        yield from delimited_sheets(pieces, name, hints)
