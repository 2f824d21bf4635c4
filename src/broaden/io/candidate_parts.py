"""Reads a file of candidates that outgrows memory, a part at a time."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa

from broaden.data import arrow
from broaden.data.ids import Ids
from broaden.data.reading import DEFAULTS, Reading
from broaden.errors import InputError
from broaden.io.candidates import by_user, is_search, refuse_repeats, score_columns, upward_scores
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

    The file need not be sorted. It is read once, into a temporary file of 24 bytes a row and its vector.
    """
    name, width = _vector_layout(source, reading) if with_vectors else (None, 0)
    record = np.dtype([*_SPOOLED, ("vector", np.float32, (width,))])
    rows = max(rows * 24 // record.itemsize, 1)
    users, items, counts, done, stops = Ids.empty(), Ids.empty(), np.zeros(0, np.int64), 0, []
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
            _append(spool, block[by_user(block["user"], len(users))[1]])
            stops.append(counts.sum())
            pieces.append(replace(sheet, column=pa.table({}).column, peek=None))
            done += sheet.size
        if not len(users):
            raise InputError(f"{source}: no row has both a user and an item")
        whole = Sheet.joined(str(source), pieces)
        firsts = np.unique((np.cumsum(counts) - counts) // rows, return_index=True)[1]
        for first, stop in pairwise([*firsts, len(users)]):
            block = _rows_of_users(np.split(np.memmap(spool, record, "r"), stops), first, stop)
            refuse_repeats(Pairs(whole.take(block["row"]), users, block["user"], items, block["item"]))
            table = {
                key: users.take(block["user"]),
                "item": items.take(block["item"]),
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


def _rows_of_users(blocks: list[np.ndarray], first: int, stop: int) -> np.ndarray:
    """Gather the rows of a span of users, by user, from blocks that are each sorted by user."""
    span = np.array([first, stop], np.int32)
    rows = np.concatenate([block[slice(*block["user"].searchsorted(span))] for block in blocks])
    return rows[by_user(rows["user"] - span[0], stop - first)[1]]
