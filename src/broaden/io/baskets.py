"""Reads a log that has several items on each line: a basket, or a user and their items."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from broaden._numeric.progress import notes
from broaden.data import arrow
from broaden.data.feedback import usual_event
from broaden.data.names import is_column_name
from broaden.io.layout import is_number
from broaden.io.sheet import Sheet

_is_id = re.compile(r"\w[\w-]*(?<!\d-\d\d-\d\d)").fullmatch
_SCALE = {str(rating) for rating in range(11)}


def basket_sheet(
    name: str, sample: list[list[str]], separator: str, first: bytes, rest: Iterable[bytes]
) -> Sheet | None:
    """Read the blocks of a file as one row an item, or return None if the `sample` is of a table."""
    rows = [cells for row in sample if (cells := list(filter(None, map(str.strip, row))))]
    has_users = _is_adjacency_list(rows, len({len(row) for row in sample if row}) == 1, separator, first)
    if not has_users and not _are_baskets(rows):
        return None
    notes.info("%s: each line is read as %s", name, "a user and their items" if has_users else "a basket")
    return replace(Sheet.of(name, _pairs(chain([first], rest), separator, has_users)), typed=False)


def _are_baskets(rows: list[list[str]]) -> bool:
    """Tell whether each row is a basket: rows of many lengths, whose first cells are items like the rest."""
    lengths, firsts = Counter(map(len, rows)), {row[0] for row in rows}
    if len(lengths) < 3 or max(lengths.values()) > 0.7 * len(rows) or sum(map(is_column_name, rows[0])) > 1:
        return False
    is_log = max(lengths) <= 4 and all(map(is_number, firsts))  # with some ratings or times left off
    return not is_log and 3 * len(firsts & {cell for row in rows for cell in row[1:]}) >= len(firsts)


def _is_adjacency_list(rows: list[list[str]], is_grid: bool, separator: str, block: bytes) -> bool:
    """Tell whether each row is a user and their items, as research data sets often are."""
    lengths = {len(row) for row in rows}
    if len(rows) < 2 or len({row[0] for row in rows}) < len(rows) or any(map(is_column_name, rows[0][:9])):
        return False
    if not all(_is_id(cell) and not usual_event(cell) for row in rows for cell in row[:9]):
        return False
    longest = max(len(cell) for row in rows for cell in row[1:2] or [""]) + 2
    is_short = all(len(cell) <= longest for row in rows for cell in row[2:4])  # as no time beside an id is
    if len(lengths - {1}) > 2 and (max(lengths) > 6 or (not is_grid and is_short)):
        return True
    # Rows of one or two lengths could be a table, unless the later cells are more of what the second is.
    seconds, rest = {row[1] for row in rows if row[1:]}, {cell for row in rows for cell in row[2:]}
    if separator != " " or max(lengths) < 4 or all(row[2] in _SCALE for row in rows if row[2:]):
        return False
    is_alike = {*map(str.isdecimal, seconds)} == {*map(str.isdecimal, rest)}
    if not is_alike or not is_short:
        return False
    users = re.findall(rb"(?m)^ *(\S+)", block)
    return len(set(users)) == len(users)


def _pairs(blocks: Iterable[bytes], separator: str, has_users: bool) -> pa.Table:
    """Turn lines of items into one row a pair. The user is each line's first cell, or else its number."""
    lines = pa.chunked_array([arrow.from_texts(block.decode().splitlines()) for block in blocks])
    lines = pc.utf8_trim(lines, f" \t{separator}")
    cells = pc.utf8_split_whitespace(lines) if separator == " " else pc.split_pattern(lines, separator)
    items = pc.list_slice(cells, int(has_users))
    users = (
        pc.list_flatten(pc.list_slice(cells, 0, 1))
        if has_users
        else arrow.from_numpy(np.arange(len(lines)) + 1)
    )
    users = users.take(pc.list_parent_indices(items))
    return pa.table({"user": users, "item": pc.utf8_trim(pc.list_flatten(items), ' \t"')})
