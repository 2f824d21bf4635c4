"""Reads JSON, JSON Lines, rows or columns of Python values, and sparse matrices."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from io import BytesIO
from itertools import chain
from typing import Any

import numpy as np

from broaden._numeric.machine import require_memory
from broaden.data.frames import column_of, columns_of_records
from broaden.errors import InputError
from broaden.io.delimited import MAX_LINE_BYTES, as_utf8, whole_lines
from broaden.io.sheet import MAX_NESTING, Sheet, rows_of, unique_names


def records_sheet(name: str, records: list[Any], first_row: int = 1) -> Sheet:
    """Read rows given as dicts, or as tuples in the usual order."""
    try:
        if records and all(isinstance(row, list | tuple) and len(row) == len(records[0]) for row in records):
            return unnamed_sheet(name, zip(*records, strict=True))
        return columns_sheet(name, columns_of_records(records), first_row)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def unnamed_sheet(name: str, columns: Iterable[Any]) -> Sheet:
    return replace(columns_sheet(name, dict(enumerate(columns, 1))), has_header=False)


def columns_sheet(name: str, given: Mapping[Any, Any], first_row: int = 1) -> Sheet:
    """Read a dict of columns. A column of dicts becomes one column a field, named `outer.inner`."""
    names, values = zip(*_unnested(given, ""), strict=True) if given else ((), ())
    columns = dict(zip(unique_names(names), map(column_of, values), strict=True))
    sizes = {len(column) for column in columns.values()}
    if len(sizes) > 1:
        raise InputError(f"the columns differ in length: {', '.join(map(str, sorted(sizes)))}")
    return Sheet(name, list(columns), max(sizes, default=0), columns.__getitem__, rows_of(name, first_row))


def _unnested(columns: Mapping[Any, Any], prefix: str, depth: int = 0) -> Iterator[tuple[str, Any]]:
    for name, values in columns.items():
        first = next((value for value in values if value is not None), None) if type(values) is list else None
        if isinstance(first, dict) and depth < MAX_NESTING:
            with suppress(InputError):  # not all dicts, or keyed by data and not by field names
                if fields := columns_of_records([{} if value is None else value for value in values]):
                    yield from _unnested(fields, f"{prefix}{name}.", depth + 1)
                    continue
        yield f"{prefix}{name}", values


def _loaded(text: bytes, name: str, line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{name}, row {line + error.lineno - 1}: not valid JSON: {error.msg}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{name}, row {line}: JSON nested too deeply, or with an endless number") from None


def json_sheet(text: bytes, name: str) -> Sheet:
    content = _loaded(text, name)
    if isinstance(content, dict):  # rows under one key, or one row
        lists = [value for value in content.values() if value and isinstance(value, list)]
        if len(lists) == len(content) > 1:
            return columns_sheet(name, content)
        tables = _tables_in(content)
        content = tables[0] if len(tables) == 1 else [content]
    return records_sheet(name, content)


def _tables_in(node: Any, depth: int = 0) -> list[list[Any]]:
    """Find the lists of objects in an object, such as Elasticsearch's `hits.hits`."""
    if isinstance(node, dict) and depth < MAX_NESTING:
        return [table for value in node.values() for table in _tables_in(value, depth + 1)]
    return [node] if isinstance(node, list) and node and isinstance(node[0], dict) else []


def json_line_sheets(pieces: Iterator[bytes], name: str) -> Iterator[Sheet]:
    first = next(pieces)
    opening, _, rest = (
        first[: 2 * MAX_LINE_BYTES].replace(b"\0", b"").replace(b"\r", b"\n").lstrip().partition(b"\n")
    )
    if not opening.rstrip().endswith(b"}") or not rest.strip():  # one object, not one a line
        yield json_sheet(as_utf8(b"".join([first, *pieces]), name), name)
        return
    line = 1
    for block in whole_lines(chain([first], pieces), name):
        lines = block.splitlines()
        try:
            records = json.loads(b"[%b]" % b",".join(text.strip() or b"{}" for text in lines))
        except (RecursionError, ValueError):
            records = [_loaded(text.strip() or b"{}", name, line + n) for n, text in enumerate(lines)]
        yield records_sheet(name, records, line)
        line += len(lines)


def matrix_sheet(name: str, matrix: Any, first_id: int = 0) -> Sheet:
    """List the entries of a SciPy matrix as `user, item, value`."""
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise InputError(f"{name}: expected a matrix of real numbers, with a row for each user")
    if hasattr(matrix, "check_format"):  # SciPy trusts the indices that it loads
        matrix.check_format(full_check=True)
    entries = matrix.tocoo()
    users, items = (ids.astype(np.int64) + first_id for ids in (entries.row, entries.col))
    return columns_sheet(name, {"user": users, "item": items, "value": entries.data})


def npz_sheet(name: str, data: bytes) -> Sheet:
    from scipy.sparse import load_npz

    return matrix_sheet(name, load_npz(BytesIO(data)))


def matrix_market_sheet(name: str, text: bytes) -> Sheet:
    """Read a Matrix Market file. Ids count from 1, as they are written in it."""
    from scipy.io import mminfo, mmread
    from scipy.sparse import coo_array

    require_memory(40 * mminfo(BytesIO(text))[2], f"{name}: the matrix", "check the sizes in its header")
    return matrix_sheet(name, coo_array(mmread(BytesIO(text.rstrip() + b"\n"))), first_id=1)
