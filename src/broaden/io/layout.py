"""Finds where a table starts in a text file or a worksheet, and whether it has a header."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from statistics import mode, multimode

import pyarrow as pa

from broaden._numeric.progress import notes
from broaden.data.names import is_column_name, normalised
from broaden.io.sheet import Sheet, unique_names

LAYOUT_ROWS = 200  # from which a layout is found
_is_total = re.compile(r"(Grand )?[Tt]otals?:|(Grand [Tt]|T)otals?|(GRAND )?TOTALS?").fullmatch
_has_digit = re.compile(r"\d").search
is_number = re.compile(r"[-+]?[.,]?\d[\d.,:/ -]*([eE][-+]?\d+)?").fullmatch


@dataclass(frozen=True)
class Hints:
    """What the caller knows of a file before it is read."""

    columns: Collection[str] = ()  # as options name them
    is_log: bool = False  # and no option says which column is which


@dataclass(frozen=True)
class Layout:
    """Where a table stands among the rows of a file, and what its columns are called."""

    names: list[str]
    has_header: bool
    skip: int  # rows before the first row of data
    width: int  # without the empty columns that a separator at the end of each line makes

    def sheet(self, name: str, cells: pa.Table, first_row: int) -> Sheet:
        """Wrap the rows under the header, as text, without a closing row of totals."""
        firsts = cells.column(0)[max(0, len(cells) - 5) :].to_pylist()
        last = max((place for place, cell in enumerate(firsts) if cell), default=None)
        if last is not None and _is_total(firsts[last]) and firsts.count(firsts[last]) == 1:
            cells = cells[: len(cells) - len(firsts) + last]
            notes.warning("%s, row %d: a closing total, left out", name, first_row + len(cells))
        sheet = Sheet.of(name, cells.select(range(self.width)), first_row)
        return replace(sheet, has_header=self.has_header, typed=False)


def find_layout(rows: Sequence[Sequence[str]], hints: Hints) -> Layout | None:
    """Find the layout from the first rows, which may hold a title and blank lines."""
    filled = {number: [*map(str.strip, row)] for number, row in enumerate(rows) if "".join(row).strip()}
    filled = {number: row for number, row in filled.items() if not _is_comment(row)} or filled
    if not filled:
        return None
    wanted = {normalised(hint) for hint in hints.columns if not hint.isdecimal()}

    def known(row: list[str]) -> int:
        return sum(is_column_name(cell) or normalised(cell) in wanted for cell in row[:50])

    widths = {number: sum(map(bool, row)) for number, row in filled.items()}
    numeric = {number for number, row in filled.items() if any(map(is_number, row))}
    usual = max(multimode(widths.values()))
    # Known names mark a header anywhere above the first full row of data. Otherwise the first row decides.
    opening = takewhile(lambda n: n not in numeric or widths[n] < usual, list(filled)[:30])
    named = [n for n in opening if n not in numeric and 2 * widths[n] > usual and known(filled[n]) >= 2]
    start = named[0] if named else next(n for n in filled if widths[n] >= min(usual, 2))
    row, below = filled[start], [row for number, row in filled.items() if number > start]
    if start in numeric:  # columns may be numbered, as those of vectors are
        is_header = (not row[0] or known(row[:1]) > 0) and row[1:3] in (["0", "1"], ["1", "2"])
    else:
        is_over_numbers = 2 * sum(number > start for number in numeric) > len(below)
        is_header = bool(named) or known(row[:2]) > 0 or is_over_numbers or _is_unlike_the_rest(row, below)
    if is_header:
        return Layout(unique_names(row), True, start + 1, len(row))
    length = mode(map(len, (row, *below)))
    ends_empty = not any(cell for cells in (row, *below) for cell in cells[length - 1 :])
    return Layout([str(place + 1) for place in range(length)], False, start, length - ends_empty)


def _is_unlike_the_rest(first: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Tell whether a row of words is a header in any language, by how it differs from the ids under it."""
    columns = [Counter(cells) for cells in zip(*below, strict=False)][: len(first)]
    if len(columns) < 2 or any(cell in column for cell, column in zip(first, columns, strict=False)):
        return False
    # Either the ids have digits and it has none, or hardly any row is as wholly new as it is.
    has_digits = [all(map(_has_digit, column)) for column in columns]
    chance = math.prod(([*column.values()].count(1) + 1) / (len(below) + 1) for column in columns)
    return chance < 0.04 or (any(has_digits) and not any(map(_has_digit, first)))


def _is_comment(row: Sequence[str]) -> bool:
    return row[0].startswith(("# ", "sep=")) and not any(map(is_column_name, row[1:]))
