"""Writes tables, whole or in batches, in the format that a file's ending names."""

import csv
import gzip
import io
import json
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import IO, Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from broaden.data import arrow
from broaden.data.ids import unmixed
from broaden.errors import InputError
from broaden.io.atomic import atomic
from broaden.io.tables import read_table

Batches: TypeAlias = pa.Table | Iterable[pa.Table | pa.RecordBatch]
WORKSHEET_ROWS = 1_048_576
_BATCH_ROWS = 2**17
_MIXED = {b"ids": b"mixed"}


def _tables(source: Any) -> Iterator[pa.Table]:
    """Cut the source into tables of bounded size. An empty table still gives one, for its header."""
    for piece in [source] if hasattr(source, "columns") else source:
        table = piece if isinstance(piece, pa.Table) else read_table(piece)
        for start in range(0, max(table.num_rows, 1), _BATCH_ROWS):
            yield table.slice(start, _BATCH_ROWS)


def _flat(column: arrow.Column) -> arrow.Column:
    """Print a column of lists as `a|b`, and leave any other as it is."""
    column = arrow.plain(column)
    if arrow.is_list(column.type):
        return pc.binary_join(column.cast(pa.list_(pa.string())), arrow.scalar("|"))
    return column


def _texts(column: arrow.Column) -> list[str | None]:
    return arrow.as_text(_flat(column)).to_pylist()


def _quoted_csv(rows: Iterable[Iterable[Any]], separator: str) -> bytes:
    lines: list[str] = []
    # The writer quotes only the characters of its own line end, so it keeps its default of both.
    csv.writer(SimpleNamespace(write=lines.append), delimiter=separator).writerows(rows)
    return "".join(f"{line[:-2]}\n" for line in lines).encode()


def _csv_rows(table: pa.Table, separator: str) -> bytes:
    sink = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style="none")
    try:
        pyarrow.csv.write_csv(pa.table([*map(_flat, table.columns)], table.column_names), sink, options)
    except pa.ArrowInvalid:  # a cell needs quotes, and Arrow quotes either all text or none
        return _quoted_csv(zip(*map(_texts, table.columns), strict=True), separator)
    return sink.getvalue().to_pybytes()


def write_csv(source: Batches, stream: IO[Any], separator: str = ",") -> None:
    """Write CSV for programs: values stay exact, and are quoted only where they must be."""
    is_text = isinstance(stream, io.TextIOBase)
    if is_text and hasattr(stream, "buffer"):
        stream.flush()
        stream, is_text = stream.buffer, False
    for number, table in enumerate(_tables(source)):
        rows = _quoted_csv([] if number else [table.column_names], separator) + _csv_rows(table, separator)
        stream.write(rows.decode() if is_text else rows)
    stream.flush()


def marked_mixed(table: pa.Table, names: Collection[str]) -> pa.Table:
    """Mark columns of text ids in which JSON and workbooks should write the integers as integers."""
    fields = [field.with_metadata(_MIXED) if field.name in names else field for field in table.schema]
    return pa.Table.from_arrays(table.columns, schema=pa.schema(fields))


def _json_values(column: arrow.Column, mixed: bool) -> pa.Array:
    column = arrow.whole(arrow.plain(column))
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_finite(column), column, pa.nulls(len(column), column.type))
    if arrow.is_number(column.type) or pa.types.is_boolean(column.type):
        return pc.coalesce(column.cast(pa.string()), arrow.scalar("null"))
    values, codes = (
        (column, np.arange(len(column))) if pa.types.is_nested(column.type) else arrow.distinct(column)
    )
    cells = unmixed(values.to_pylist()) if mixed else values.to_pylist()
    texts = [json.dumps(value, ensure_ascii=False, default=str) for value in (*cells, None)]
    return arrow.take(arrow.from_texts(texts), codes % len(texts))


def _json_rows(source: Batches, before: str, after: str) -> Iterator[pa.Buffer]:
    # Arrow has no JSON writer, and orjson takes 2.4 times as long, since it needs a dict for each row.
    for table in filter(len, _tables(source)):
        parts: list[Any] = []
        for field, column in zip(table.schema, table.columns, strict=True):
            values = _json_values(column, field.metadata == _MIXED)
            opening = ", " if parts else before + "{"
            parts += [arrow.scalar(f"{opening}{json.dumps(field.name, ensure_ascii=False)}: "), values]
        rows = pc.binary_join_element_wise(*parts, arrow.scalar("}" + after), arrow.scalar(""))
        yield rows.buffers()[2][: np.frombuffer(rows.buffers()[1], np.int32)[len(rows)]]


def _write_json_lines(source: Batches, stream: IO[bytes]) -> None:
    stream.writelines(_json_rows(source, "", "\n"))


def _write_json(source: Batches, stream: IO[bytes]) -> None:
    stream.write(b"[")
    for number, rows in enumerate(_json_rows(source, ",\n", "")):
        stream.write(rows[0 if number else 1 :])
    stream.write(b"\n]\n")


def _write_parquet(source: Batches, stream: IO[bytes]) -> None:
    from pyarrow.parquet import ParquetWriter

    tables = _tables(source)
    first = next(tables, pa.table({}))
    with ParquetWriter(stream, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table if table.schema == first.schema else table.cast(first.schema))


def _workbook_cells(column: arrow.Column, field: pa.Field) -> list[Any]:
    if pa.types.is_integer(column.type) or field.metadata == _MIXED:  # a workbook keeps 15 digits
        cells = column.to_pylist() if pa.types.is_integer(column.type) else unmixed(_texts(column))
        return [str(cell) if isinstance(cell, int) and abs(cell) >= 10**15 else cell for cell in cells]
    if pa.types.is_floating(column.type):  # through text, so that float32 gains no false digits
        return [float(cell) if cell and "n" not in cell else None for cell in _texts(column)]
    return column.to_pylist() if pa.types.is_boolean(column.type) else _texts(column)


def _write_workbook(source: Batches, stream: IO[bytes]) -> None:
    from xlsxwriter import Workbook

    tables, size = [], 0
    for table in _tables(source):
        tables.append(table)
        if (size := size + table.num_rows) >= WORKSHEET_ROWS:
            raise InputError(f"a worksheet holds {WORKSHEET_ROWS - 1:,} rows; write CSV or Parquet instead")
    with TemporaryDirectory(prefix="broaden-") as scratch:
        workbook = Workbook(stream, {"constant_memory": True, "tmpdir": scratch})
        worksheet = workbook.add_worksheet()
        worksheet.freeze_panes(1, 0)
        header = [table.column_names for table in tables[:1]]
        rows = (
            row
            for table in tables
            for row in zip(*map(_workbook_cells, table.columns, table.schema), strict=True)
        )
        for number, row in enumerate(chain(header, rows)):
            for place, cell in enumerate(row):
                # `write` would take some text for a formula or a link.
                (worksheet.write_string if isinstance(cell, str) else worksheet.write)(number, place, cell)
        workbook.close()


_WRITERS: dict[str, Callable[[Batches, Any], None]] = {
    ".csv": write_csv,
    ".tsv": partial(write_csv, separator="\t"),
    ".txt": write_csv,
    ".json": _write_json,
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
    ".parquet": _write_parquet,
    ".xlsx": _write_workbook,
}


def writer_for(path: str | os.PathLike[str]) -> Callable[[Batches, Any], None]:
    """Return the writer for a file's ending. Commands call it early, to refuse before long work."""
    name = Path(path).name.lower()
    ending = Path(name.removesuffix(".gz")).suffix or ".csv"
    if ending not in _WRITERS or (name.endswith(".gz") and ending in (".parquet", ".xlsx")):
        raise InputError(
            f"cannot write {path}: end its name in {', '.join(_WRITERS)}, or add .gz to a text format"
        )
    return _WRITERS[ending]


def write_table(source: Batches, path: str | os.PathLike[str]) -> None:
    """Write a table in the format that the file's ending names."""
    write = writer_for(path)
    with atomic(path) as temporary, temporary.open("wb") as file:
        if Path(path).suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", compresslevel=3, fileobj=file, mtime=0) as packed:
                write(source, packed)
        else:
            write(source, file)
