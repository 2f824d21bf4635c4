"""Reads delimited text. Every cell stays text, so that ids come back as they were typed."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from broaden._numeric.progress import notes
from broaden.data import arrow
from broaden.errors import InputError
from broaden.io.baskets import basket_sheet
from broaden.io.layout import LAYOUT_ROWS, Hints, find_layout
from broaden.io.sheet import MAX_COLUMNS, Sheet

MAX_LINE_BYTES = 2**20
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
_SEPARATORS = ("::", "\t", ";", ",", "|")
_UNIT = "\x1f"  # stands in for `::`, since parsers take one character
_SAMPLE_BYTES = 2**16
_STRAY_QUOTE = '^".*[^"]$|^[^"].*"'


def as_utf8(data: bytes, name: str) -> bytes:
    """Convert text to UTF-8 without a byte-order mark, and refuse what is not text."""
    if not data.isascii():
        from charset_normalizer import from_bytes

        readings = from_bytes(
            data, steps=1, threshold=100, cp_isolation=_ENCODINGS, preemptive_behaviour=False
        )
        # Its own ranking can put Windows-1252 above valid UTF-8.
        best = min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding), default="\0")
        data = str(best).encode()
    if b"\0" in data:
        raise InputError(
            f"{name}: not a table, or not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8"
        )
    return data


def whole_lines(pieces: Iterable[bytes], name: str) -> Iterator[bytes]:
    """Join and cut pieces of a file so that each ends where a row does."""
    pieces = iter(pieces)
    block = next(pieces, b"")
    if block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # its line ends are not single bytes
        block = b"".join([block, *pieces])
    for piece in pieces:
        _check_lines(block, name)
        cut = _last_row_end(block)
        if cut:
            yield as_utf8(block[:cut], name)
        block = block[cut:] + piece
    _check_lines(block, name)
    yield as_utf8(block, name)


def _check_lines(block: bytes, name: str) -> None:
    for start in range(0, len(block) - MAX_LINE_BYTES, MAX_LINE_BYTES // 2):
        if all(block.find(end, start, start + MAX_LINE_BYTES) < 0 for end in (b"\n", b"\r")):
            raise InputError(f"{name}: a line is longer than the limit of {MAX_LINE_BYTES // 2**20} MB")


def _last_row_end(block: bytes) -> int:
    """Find the last line end outside quotes. A stray quote, as in 5" nails, opens nothing."""
    end = b"\n" if b"\n" in block else b"\r"
    last = cut = block.rfind(end) + 1
    quotes = block.count(b'"', 0, cut) if b'"' in block else 0
    while quotes % 2 and cut > max(0, last - MAX_LINE_BYTES):
        earlier = block.rfind(end, 0, cut - 1) + 1
        quotes -= block.count(b'"', earlier, cut)
        cut = earlier
    opens_cell = re.compile(rb'(?:^|[,;\t| ])"[^"\n]*(?:""[^"\n]*)*$', re.MULTILINE)
    is_open = quotes % 2 == 0 and opens_cell.search(block[cut : block.find(end, cut)])
    return cut if is_open else last


def delimited_sheets(pieces: Iterable[bytes], name: str, hints: Hints) -> Iterator[Sheet]:
    """Yield one sheet for each piece of the file."""
    layout, header, line = None, b"", 1
    blocks = whole_lines(pieces, name)
    for block in blocks:
        if layout is None:
            lines = _first_lines(block)
            separator = _separator(lines)
            rows, ends = _sample(lines, separator)
            if hints.is_log and (sheet := basket_sheet(name, rows, separator, block, blocks)):
                yield sheet
                return
            if max(map(len, rows), default=0) > MAX_COLUMNS:
                raise InputError(f"{name}: more columns than the limit of {MAX_COLUMNS:,}")
            if (layout := find_layout(rows, hints)) is None:
                raise InputError(f"{name}: the file is empty")
            above = lines[: ends[layout.skip]]
            header = above[-1].encode() if layout.has_header else b""
            if not layout.has_header and "".join(above).strip():
                notes.warning("%s: skipped %d line(s) above the table", name, len(above))
            block, line = block[len("".join(above).encode()) :], len(above) + 1
        if header.endswith(b"\n"):  # files that were joined end to end repeat it
            block = block.replace(b"\n" + header, b"\n\n")
        table = _parse(block, separator, layout.names, name, line)
        yield layout.sheet(name, table, line)
        line += table.num_rows


def _first_lines(block: bytes) -> list[str]:
    end = block.find(b"\n", _SAMPLE_BYTES, 4 * MAX_LINE_BYTES) + 1 or 4 * MAX_LINE_BYTES
    return list(islice(io.StringIO(block[:end].decode(errors="ignore"), newline=""), LAYOUT_ROWS))


def _normalise_separators(block: bytes, separator: str) -> bytes:
    """Rewrite each separator as one character."""
    if separator == "::":
        return block.replace(b"::", _UNIT.encode())
    if separator == " " and any(gap in block for gap in (b"  ", b"\t", b" \n", b" \r", b"\n ")):
        block = re.sub(rb'("[^"\n]*")|[ \t]+', lambda found: found[1] or b" ", block)
        return re.sub(rb"(?m)^ | (?=\r?$)", b"", block)
    return block


def _reader(block: bytes, separator: str, strict: bool) -> "csv.Reader":  # type: ignore[name-defined]
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_BYTES))
    lines = io.StringIO(block.decode(), newline="")
    if separator == "::":
        return csv.reader(lines, delimiter=_UNIT, quoting=csv.QUOTE_NONE)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _sample(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """Split lines into rows, and count the lines before each."""
    reader = _reader(_normalise_separators("".join(lines).encode(), separator), separator, strict=False)
    rows, ends = [], [0]
    with suppress(csv.Error):  # one huge cell
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    return rows, ends


def _separator(lines: list[str]) -> str:
    """Choose the separator that cuts the most rows into the same number of cells."""
    # Of 14 public data files, csv.Sniffer misreads 6, and decimal commas too. CleverCSV misreads the two
    # with `::`, and takes 0.14 s to import.
    text = "".join(lines)

    def fit(separator: str) -> tuple[int, int]:
        rows = _sample(lines, separator)[0] if separator in text else []
        widths = Counter(len(row) for row in rows if len(row) > 1)
        regular = max(((count, width) for width, count in widths.items()), default=(0, 0))
        return regular[0] + widths.total(), regular[1]

    fits = {separator: fit(separator) for separator in _SEPARATORS}
    best = max(fits, key=fits.__getitem__)
    filled = sum(bool("".join(row).strip()) for row in _sample(lines, best)[0])  # a cell may span lines
    if fits[best][0] < filled and fit(" ")[0] > 2 * fits[best][0]:
        return " "
    return best if fits[best][0] else ","


def _parse(block: bytes, separator: str, names: list[str], name: str, line: int) -> pa.Table:
    """Parse whole rows into columns of text. `line` is the number of the first, for errors."""
    table = _parse_regular(block, separator, names, False) if separator == "::" else None
    if table is None:
        table = _parse_quoted(_normalise_separators(block, separator), separator, names, name, line)
    if b" " in block:
        return pa.table([pc.utf8_trim_whitespace(column) for column in table.columns], table.column_names)
    return table


def _parse_quoted(block: bytes, separator: str, names: list[str], name: str, line: int) -> pa.Table:
    """Parse in the first style of quoting that gives every row its width."""
    quoted = separator != "::" and b'"' in block
    table = None
    # Arrow would let an unclosed quote swallow the rows below it, and keep the quotes of `a, "b"`.
    if not quoted or (block.count(b'"') % 2 == 0 and f'{separator} "'.encode() not in block[:_SAMPLE_BYTES]):
        table = _parse_regular(block, _UNIT if separator == "::" else separator, names, quoted)
    if table is None and quoted and b'\\"' in block:  # as MySQL writes a quote inside quotes
        table = _parse_regular(block, separator, names, quoted, escape="\\")
    if quoted and separator in "\t|" and (table is None or table.num_rows < block.count(b"\n")):
        # Such files often quote nothing, so that a quote which opens a cell but never closes it is text.
        bare = _parse_regular(block, separator, names, False)
        if bare and any(
            pc.any(pc.match_substring_regex(cells, _STRAY_QUOTE)).as_py() for cells in bare.columns
        ):
            table = bare
    return _parse_ragged(block, separator, names, name, line) if table is None else table


def _parse_regular(
    block: bytes, separator: str, names: list[str], quoted: bool, escape: str | bool = False
) -> pa.Table | None:
    """Parse with Arrow; None if a row has another width. `::` is read as colons around an empty cell."""
    types = dict.fromkeys(names, pa.string())
    if separator == "::":
        cells = [cell for name in names for cell in ((f" {name}", pa.null()), (name, pa.string()))]
        types = dict(cells[1:])
    try:
        return pyarrow.csv.read_csv(
            arrow.reader(block),
            pyarrow.csv.ReadOptions(column_names=list(types), block_size=2 * MAX_LINE_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=separator[0],
                quote_char='"' if quoted else False,
                escape_char=escape,
                newlines_in_values=quoted,
                ignore_empty_lines=False,
            ),
            pyarrow.csv.ConvertOptions(column_types=types, null_values=[""], check_utf8=False),
        ).select(names)
    except pa.ArrowInvalid:
        return None


def _parse_ragged(block: bytes, separator: str, names: list[str], name: str, line: int) -> pa.Table:
    """Parse with the csv module, which is slower but fills short rows and can name the row at fault."""
    columns: list[list[str]] = [[] for _ in names]
    reader, done = _reader(block, separator, strict=True), 0
    try:
        for row in reader:
            if row and row[0].startswith("# ") and len(row) != len(names):
                row = []
            if len(row) > len(names) and "".join(row[len(names) :]).strip():
                cause = (
                    f"{len(row)} cells where {len(names)} are expected; quote cells that hold {separator!r}"
                )
                raise InputError(f"{name}, row {line + done}: {cause}")
            for place, column in enumerate(columns):
                column.append(row[place] if place < len(row) else "")
            done = reader.line_num
            if len(columns[0]) * len(names) > 20 * len(block) + 10**6:
                raise InputError(f"{name}: most rows have far fewer cells than the {len(names)} expected")
    except csv.Error:
        raise InputError(f"{name}, row {line + done}: a quote is not closed where its cell ends") from None
    return pa.table([arrow.from_texts(column) for column in columns], names)
