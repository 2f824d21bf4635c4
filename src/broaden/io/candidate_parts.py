"""Reads a file of candidates that outgrows memory, a part at a time."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa

from broaden.data import arrow
from broaden.data.ids import Ids
from broaden.data.reading import DEFAULTS, Reading
from broaden.errors import InputError
from broaden.io.candidates import by_user, first_repeat, own_vectors, repeated, score_columns, upward_scores
from broaden.io.columns import report
from broaden.io.log import read_pairs
from broaden.io.sheet import Sheet
from broaden.io.tables import open_sheets
from broaden.io.vectors import vector_column, vectors_in

_SPOOLED = ("user", np.int32), ("item", np.int32), ("score", np.float64), ("row", np.int64)


def candidate_parts(
    source: Any,
    rows: int = 2_000_000,
    reading: Reading = DEFAULTS,
    known: Ids | None = None,
    with_vectors: bool = False,
) -> Iterator[pa.Table]:
    """Read a file that outgrows memory as tables of `user, item, score`, with whole users in each.

    The file need not be sorted. It is read once, into temporary files of 24 bytes a row and its vector.
    """
    name, width = _vector_layout(source, reading) if with_vectors else (None, 0)
    record = np.dtype([*_SPOOLED, ("vector", np.float32, (width,))])
    rows = max(rows * 24 // record.itemsize, 1)
    sheets = open_sheets(source, "candidates", reading, batch_rows=rows)
    opening = list(islice(sheets, 1))
    taken: dict[str, str] = {}
    users, items, counts, done = Ids.empty(), Ids.empty(), np.zeros(0, np.int64), 0
    origins: list[Sheet] = []
    with TemporaryDirectory(prefix="broaden-") as temporary:
        spool = Path(temporary) / "all"
        for sheet in filter(lambda sheet: sheet.size, chain(opening, sheets)):
            if not taken:
                taken, lower = score_columns(sheet, reading, known or None)
            pairs = read_pairs(sheet, taken, may_be_empty=True)
            users, user_places = users.joined(pairs.users)
            items, item_places = items.joined(pairs.items)
            block = np.empty(len(pairs.user_codes), record)
            block["user"], block["item"] = user_places[pairs.user_codes], item_places[pairs.item_codes]
            block["score"] = scores = upward_scores(sheet, taken, lower, pairs)
            block["row"] = done + (np.arange(len(block)) if pairs.rows is None else pairs.rows)
            if name:
                taken["vector"], vectors = name, own_vectors(sheet, name, pairs)
                if vectors.shape[1] != width:
                    raise sheet.error(f"{vectors.shape[1]} numbers where others have {width}", 0)
                block["vector"] = vectors
            counts = np.pad(counts, (0, len(users) - len(counts)))
            counts[user_places] += np.bincount(pairs.user_codes, minlength=len(pairs.users))
            _append(spool, block)
            origins.append(sheet.emptied())
            done += sheet.size
        if not len(users):
            raise opening[0].error("no row has both a user and an item")
        report(origins[0], taken)
        opening.clear()
        for part in _split(spool, record, (np.cumsum(counts) - counts) // rows, rows):
            block = np.fromfile(part, record)
            part.unlink()
            first = int(block["user"].min())
            offsets, order = by_user(block["user"] - first, int(block["user"].max()) - first + 1)
            block = block if order is None else block[order]
            codes = np.ascontiguousarray(block["item"])
            if (place := first_repeat(offsets, codes, np.full(len(items), -1, np.int32))) >= 0:
                user, item, _, row, _ = block[place].item()
                raise Sheet.error_among(origins, repeated(users, user, items, item), row)
            score = arrow.from_numpy(block["score"].astype(scores.dtype))
            table = {"user": users.take(block["user"]), "item": items.take(codes), "score": score}
            if name:
                flat = arrow.from_numpy(block["vector"].ravel())
                table["vector"] = pa.FixedSizeListArray.from_arrays(flat, width)
            yield pa.table(table)


def _vector_layout(source: Any, reading: Reading) -> tuple[str | None, int]:
    """Return the vector column and its width, from the first rows."""
    sheet = next(open_sheets(source, "candidates", reading, batch_rows=1000))
    name = vector_column(sheet)
    return name, vectors_in(sheet, [name], np.arange(1)).shape[1] if name else 0


def _append(path: Path, block: np.ndarray) -> None:
    try:
        with path.open("ab") as file:
            file.write(block.view(np.uint8).data)
    except OSError as error:
        raise InputError(
            f"cannot write to {path.parent}: {error.strerror}; set TMPDIR to a roomier folder"
        ) from None


def _split(spool: Path, record: np.dtype, part_of_user: np.ndarray, rows: int) -> list[Path]:
    """Deal the spooled rows into one file a part."""
    numbers, part_of_user = np.unique(part_of_user, return_inverse=True)
    if len(numbers) == 1:
        return [spool]
    parts = [spool.with_name(str(number)) for number in numbers]
    with spool.open("rb") as file:
        while len(block := np.fromfile(file, record, rows)):
            offsets, order = by_user(part_of_user[block["user"]].astype(np.int32), len(parts))
            block = block if order is None else block[order]
            for number in np.flatnonzero(np.diff(offsets)):
                _append(parts[number], block[offsets[number] : offsets[number + 1]])
    spool.unlink()
    return parts
