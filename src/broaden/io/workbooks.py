"""Reads Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from collections.abc import Iterator
from datetime import date, time
from functools import reduce
from typing import Any
from xml.parsers import expat

import pyarrow as pa

from broaden._numeric.progress import notes
from broaden.data import arrow
from broaden.errors import InputError
from broaden.io.layout import LAYOUT_ROWS, Hints, find_layout
from broaden.io.sheet import Sheet, unreadable

MAX_CELLS = 50_000_000  # in a worksheet


def check_extent(archive: zipfile.ZipFile, name: str) -> None:
    """Refuse a worksheet that spans too many cells. It loads as a full grid, however small its file."""
    for member in archive.namelist():
        count = _ods_cells if member == "content.xml" else _xlsx_cells
        if member.startswith(("content.xml", "xl/worksheets/")) and count(archive.read(member)) > MAX_CELLS:
            raise InputError(f"{name}: a worksheet spans more than the limit of {MAX_CELLS:,} cells")


def _xlsx_cells(xml: bytes) -> int:
    letters = set(re.findall(rb'c r="([A-Z]{2,3})\d+"[^<>/]*+>', xml))
    width = max((reduce(lambda n, letter: 26 * n + letter - 64, name, 0) for name in letters), default=26)
    height = max(map(int, re.findall(rb'row r="(\d{1,9})"', xml)), default=0)
    return width * height


def _ods_cells(xml: bytes) -> int:
    """Count the cells of all worksheets, which load together. Rows and cells may be marked as repeated."""
    done = row = column = height = width = 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal done, row, column, height, width
        if tag == "table:table":
            done, row, height, width = done + height * width, 0, 0, 0
        elif tag == "table:table-row":
            row, column = row + abs(int(attributes.get("table:number-rows-repeated", 1))), 0
        elif tag.endswith("table-cell"):
            column += abs(int(attributes.get("table:number-columns-repeated", 1)))
            if any(key.startswith(("office:", "table:formula")) for key in attributes):
                height, width = row, max(width, column)

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    parser.Parse(xml, True)
    return done + height * width


def worksheets(data: bytes, name: str) -> Iterator[tuple[str, list[list[Any]]]]:
    """Yield the name and the cells of each visible worksheet that has any."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for about in workbook.sheets_metadata:
            if about.visible == SheetVisibleEnum.Visible:
                worksheet = workbook.get_sheet_by_name(about.name, load_merged_cells=False)
                if worksheet.height:
                    yield about.name, worksheet.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise unreadable(name, error) from None


def _cell_text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:  # a workbook keeps 15 digits
        return str(int(cell))
    if isinstance(cell, float) and abs(cell) >= 1e15:
        return f"{cell:.14E}"
    return cell.isoformat() if isinstance(cell, date | time) else str(cell).strip()


def workbook_sheet(data: bytes, name: str, hints: Hints) -> Sheet:
    """Read the first worksheet that holds a table, and any later ones that continue it."""
    parts: list[Sheet] = []
    for title, rows in worksheets(data, name):
        left = min(next((n for n, cell in enumerate(row) if cell != ""), len(row)) for row in rows)
        layout = find_layout([[_cell_text(cell) for cell in row[left:]] for row in rows[:LAYOUT_ROWS]], hints)
        if layout is None or len(layout.names) < 2 or (parts and layout.names != parts[0].names):
            notes.info("%s: worksheet %r is not read", name, title)
            continue
        body = rows[layout.skip :]
        columns = [
            arrow.from_texts([_cell_text(row[left + n]) for row in body]) for n in range(len(layout.names))
        ]
        cells = pa.table(columns, layout.names)
        parts.append(layout.sheet(f"{name} ({title})" if parts else name, cells, layout.skip + 1))
    if not parts:
        raise InputError(f"{name}: no worksheet holds a table")
    return Sheet.joined(name, parts)
