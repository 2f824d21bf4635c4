"""Opens any table that a user may give: a file, a folder of parts, a data frame or plain Python values."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, replace
from functools import cache, partial
from operator import getitem
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from broaden.data import arrow
from broaden.data.frames import column_of, kind_of
from broaden.data.names import listed, named
from broaden.data.reading import DEFAULTS, Reading
from broaden.errors import InputError
from broaden.io.files import file_sheets
from broaden.io.layout import Hints
from broaden.io.profile import SAMPLE_ROWS, sample_runs
from broaden.io.records import columns_sheet, matrix_sheet, records_sheet, unnamed_sheet
from broaden.io.sheet import Sheet, rows_of, unique_names
from broaden.store import is_store
from broaden.store.export import stored_interactions

_TABLE_FORMATS = {"_delta_log": "Delta Lake", "metadata/*.metadata.json": "Iceberg", ".hoodie": "Hudi"}


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def read_table(source: Any) -> pa.Table:
    """Read a whole table. Cells of text files and workbooks stay text."""
    sheet = open_sheet(source, may_be_empty=True)
    return pa.table({name: sheet.column(name) for name in sheet.names})


def open_sheet(
    source: Any, what: str = "table", reading: Reading = DEFAULTS, may_be_empty: bool = False
) -> Sheet:
    """Open a whole table. `what` names it in messages unless it is a file."""
    if isinstance(source, Sheet):
        return source
    if is_store(source):
        source, what = stored_interactions(source)[0], "the event store"
    sheet = Sheet.joined(str(source) if is_path(source) else what, list(open_sheets(source, what, reading)))
    if not sheet.size and not may_be_empty:
        raise sheet.error("a header but no rows" if sheet.names else "no rows")
    return sheet


def open_sheets(source: Any, what: str, reading: Reading, batch_rows: int | None = None) -> Iterator[Sheet]:
    """Read a table one piece at a time. The pieces have the same columns."""
    if not is_path(source):
        yield _frame_sheet(source, what)
        return
    path = Path(source).expanduser()
    named_columns = [getattr(reading, f.name) for f in fields(reading) if f.name.endswith("_column")]
    hints = Hints(
        [str(name) for name in named_columns if name],
        what == "interactions" and not (reading.user_column or reading.item_column or reading.rating_column),
    )
    first = None
    for file in _files(path):
        for sheet in file_sheets(file, hints, batch_rows):
            if file != path:
                sheet = _with_partitions(sheet, file.relative_to(path))
            first = first or sheet
            yield sheet if sheet is first else _aligned(sheet, first)


def _files(path: Path) -> list[Path]:
    if not os.path.exists(path):  # noqa: PTH110  (Path.exists raises for a name that is too long)
        raise InputError(f"{str(path)[:300]}: no such file or folder")
    if not path.is_dir():
        return [path]
    for mark, kind in _TABLE_FORMATS.items():
        if any(path.glob(mark)):
            raise InputError(
                f"{path}: a {kind} table, whose folder keeps deleted rows too; load it with its own library "
                "or Spark and pass the data frame, or export it as Parquet"
            )
    files = [
        file
        for file in path.rglob("*")
        if file.is_file()
        and file.stat().st_size
        and not any(part.startswith((".", "_", "~$", "README")) for part in file.relative_to(path).parts)
    ]
    if not files:
        raise InputError(f"{path}: the folder holds no table")
    return sorted(files, key=lambda file: (file.parent, len(file.name), file.name))  # part-2 before part-10


def _with_partitions(sheet: Sheet, file: Path) -> Sheet:
    """Add the columns that Spark and Hive keep in folder names, such as `event=click`."""
    columns = {
        name: partial(pa.repeat, arrow.scalar(unquote(value)), sheet.size)
        for name, mark, value in (folder.partition("=") for folder in file.parts[:-1])
        if mark and name not in sheet.names
    }
    return sheet.with_columns(columns) if columns else sheet


def _aligned(sheet: Sheet, first: Sheet) -> Sheet:
    """Put a later part under the first part's column names."""
    matches = (named(sheet.names, name) for name in first.names) if sheet.has_header else sheet.names
    own = dict(zip(first.names, matches, strict=False))
    if len(sheet.names) != len(first.names) or None in own.values():
        raise sheet.error(
            f"its columns ({listed(sheet.names)}) differ from those of {first.name} ({listed(first.names)}); "
            "name one file, or a folder that holds only parts of one table"
        )
    column, peek = (
        partial(lambda read, name: read(own[name]), read)
        for read in (sheet.column, sheet.peek or sheet.column)
    )
    return replace(sheet, names=first.names, has_header=first.has_header, column=column, peek=peek)


def _frame_sheet(source: Any, what: str) -> Sheet:
    kind = kind_of(source)
    if kind == "pandas" and hasattr(source, "columns"):
        return _pandas_sheet(source, what)
    if kind == "polars" and hasattr(source, "collect"):
        source = source.collect()
    if kind == "polars" and hasattr(source, "columns"):
        return _lazy_sheet(what, unique_names(source.columns), source, lambda frame, n: frame.to_series(n))
    if hasattr(source, "tocoo"):
        return matrix_sheet(what, source)
    if isinstance(source, pa.Table | pa.RecordBatch):
        return Sheet.of(what, source)
    if isinstance(source, Mapping):
        return columns_sheet(what, source)
    if isinstance(source, list | tuple):
        return records_sheet(what, list(source))
    if isinstance(source, np.ndarray) and source.ndim == 2:
        return unnamed_sheet(what, source.T)
    if hasattr(source, "__arrow_c_stream__") and kind == "arrow" and not isinstance(source, arrow.Column):
        return Sheet.of(what, pa.table(source))
    raise InputError(
        f"{what}: expected a path or a pandas, Polars or Arrow table, not {type(source).__name__}"
    )


def _pandas_sheet(frame: Any, what: str) -> Sheet:
    """Wrap a pandas frame. The named levels of its index are columns too."""
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    given = list(frame.columns)
    has_header = given != list(range(len(given)))
    names = unique_names(given if has_header else range(1, len(given) + 1))
    numbered = frame.copy(deep=False)  # names may repeat, and `iloc` is slow
    numbered.columns = range(len(given))
    return replace(_lazy_sheet(what, names, numbered, getitem), has_header=has_header)


def _lazy_sheet(what: str, names: list[str], frame: Any, series: Callable[[Any, int], Any]) -> Sheet:
    """Wrap a data frame. Columns convert one at a time, so one that is not used costs next to nothing."""
    rows = cache(lambda: getattr(frame, "iloc", frame)[np.r_[*sample_runs(len(frame))]])

    def column(name: str, of: Any = frame) -> arrow.Column:
        return column_of(series(of, names.index(name)))

    if len(frame) <= SAMPLE_ROWS:
        return Sheet(what, names, len(frame), cache(column), rows_of(what))
    return Sheet(what, names, len(frame), column, rows_of(what), peek=lambda name: column(name, rows()))
