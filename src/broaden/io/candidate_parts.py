"""Reads a file of candidates that outgrows memory, a part at a time."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa

from broaden.data import arrow
from broaden.data.ids import Ids
from broaden.data.reading import DEFAULTS, Reading
from broaden.errors import InputError
from broaden.io.candidates import by_user, is_search, items_in_order, score_columns, upward_scores
from broaden.io.columns import report
from broaden.io.log import Pairs, read_pairs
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
    """Read a file that outgrows memory as tables of `user` (or `query`), `item, score`, in whole users.

    The file need not be sorted. It is read once, into temporary files of 24 bytes a row and its vector.
    """
    name, width = _vector_layout(source, reading) if with_vectors else (None, 0)
    record = np.dtype([*_SPOOLED, ("vector", np.float32, (width,))])
    rows = max(rows * 24 // record.itemsize, 1)
    users, items, counts, done = Ids.empty(), Ids.empty(), np.zeros(0, np.int64), 0
    pieces: list[Sheet] = []  # without their data, to name a row in an error
    with TemporaryDirectory(prefix="broaden-") as temporary:
        spool = Path(temporary) / "all"
        for sheet in filter(lambda sheet: sheet.size, open_sheets(source, "candidates", reading, rows)):
            if not pieces:
                taken, lower = score_columns(sheet, reading, known or None)
                key = "query" if is_search(sheet, taken) else "user"
                report(sheet, taken | ({"vector": name} if name else {}))
            pairs = read_pairs(sheet, taken, may_be_empty=True)
            users, user_places = users.joined(pairs.users)
            items, item_places = items.joined(pairs.items)
            block = np.empty(len(pairs.user_codes), record)
            block["user"], block["item"] = user_places[pairs.user_codes], item_places[pairs.item_codes]
            block["score"] = scores = upward_scores(pairs.sheet, taken, lower)
            block["row"] = done + np.arange(sheet.size)[pairs.rows]
            if name:
                if (vectors := vectors_in(pairs.sheet, [name], np.arange(len(block)))).shape[1] != width:
                    raise sheet.error(f"{vectors.shape[1]} numbers where others have {width}", 0)
                block["vector"] = vectors
            counts = np.pad(counts, (0, len(users) - len(counts)))
            counts[user_places] += np.bincount(pairs.user_codes, minlength=len(pairs.users))
            _append(spool, block)
            pieces.append(replace(sheet, column=pa.table({}).column, peek=None))
            done += sheet.size
        if not len(users):
            raise InputError(f"{source}: no row has both a user and an item")
        whole = Sheet.joined(str(source), pieces)
        for part in _split(spool, record, (np.cumsum(counts) - counts) // rows, rows):
            block = np.fromfile(part, record)
            part.unlink()
            offsets, order = by_user(block["user"] - block["user"].min(), np.ptp(block["user"]) + 1)
            block = block[order]
            pairs = Pairs(whole.take(block["row"]), users, block["user"], items, block["item"])
            table = {
                key: users.take(block["user"]),
                "item": items.take(items_in_order(pairs, offsets, slice(None))),
                "score": arrow.from_numpy(block["score"].astype(scores.dtype)),
            }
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
            block = block[order]
            for number in np.flatnonzero(np.diff(offsets)):
                _append(parts[number], block[offsets[number] : offsets[number + 1]])
    spool.unlink()
    return parts
