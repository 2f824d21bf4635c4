"""A table as it arrived, whose columns load on demand and whose errors name the file and the row."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from broaden._numeric.progress import notes
from broaden.data import arrow
from broaden.data.arrow import Column
from broaden.data.frames import period_starts
from broaden.data.ids import Ids, gaps_in
from broaden.data.numbers import NOT_A_NUMBER, BadValue, parse_numbers, printed_integers
from broaden.data.reading import option
from broaden.errors import InputError
from broaden.io.profile import SAMPLE_ROWS, Profile, sampled
from broaden.io.times import DAY, parse_clocks, parse_times

MAX_COLUMNS = 10_000
MAX_ROWS = 2**31 - 1
MAX_NESTING = 5  # levels of nested fields that become columns

Place: TypeAlias = Callable[[int], str]  # names a row, counted from 0, as its user would find it


def rows_of(name: str, first_row: int = 1) -> Place:
    return lambda row: f"{name}, row {first_row + row}"


@dataclass(frozen=True, eq=False)
class Sheet:
    """One table from any source. `column` loads a column by its name."""

    name: str
    names: Sequence[str]  # "1", "2", ... where there is no header
    size: int
    column: Callable[[str], Column]
    place: Place
    has_header: bool = True
    typed: bool = True  # False where the format keeps everything as text
    peek: Callable[[str], Column] | None = None  # a sample, where a whole column is slow to load

    def __post_init__(self) -> None:
        if len(self.names) > MAX_COLUMNS:
            raise self.error(f"{len(self.names):,} columns; the limit is {MAX_COLUMNS:,}")
        if self.size > MAX_ROWS:
            raise self.error(f"{self.size:,} rows; the limit is {MAX_ROWS:,}")

    @classmethod
    def of(cls, name: str, table: pa.Table, first_row: int = 1) -> "Sheet":
        table = flattened(table)
        columns = dict(zip(unique_names(table.column_names), table.columns, strict=True))
        return cls(name, list(columns), table.num_rows, columns.__getitem__, rows_of(name, first_row))

    @classmethod
    def joined(cls, name: str, parts: Sequence["Sheet"]) -> "Sheet":
        """Join parts with the same columns, end to end."""

        def column(name: str) -> Column:
            pieces = [pa.table({name: arrow.plain(part.column(name))}) for part in parts if part.size]
            try:
                return pa.concat_tables(pieces, promote_options="permissive")[name]
            except (pa.ArrowTypeError, pa.ArrowInvalid):
                return pa.concat_tables(pa.table({name: _as_strings(piece[name])}) for piece in pieces)[name]

        def place(row: int) -> str:
            number = int(np.searchsorted(starts, row, side="right")) - 1
            return parts[number].place(row - starts[number])

        *starts, size = accumulate((part.size for part in parts), initial=0)
        if len(parts) == 1 or not size:
            return parts[0]
        largest = max(parts, key=lambda part: part.size)
        peek = None if size <= SAMPLE_ROWS else largest.peek or largest.column
        return replace(parts[0], name=name, size=size, column=column, place=place, peek=peek)

    @cached_property
    def _profiles(self) -> dict[str, Profile]:
        return {}

    def profile(self, name: str) -> Profile:
        """Describe a sample of a column, once. Every column is sampled at the same rows."""
        if name not in self._profiles:
            self._profiles[name] = Profile(sampled((self.peek or self.column)(name)))
        return self._profiles[name]

    def census(self, name: str) -> Profile:
        """Describe every row of a column."""
        return Profile(self.column(name))

    def take(self, rows: np.ndarray) -> "Sheet":
        """Select rows, which errors still name as the user knows them."""
        return replace(
            self,
            size=len(rows),
            column=lambda name: arrow.take(arrow.plain(self.column(name)), rows),
            place=lambda row: self.place(int(rows[row])),
            peek=self.peek or self.column,
        )

    def with_columns(self, columns: Mapping[str, Callable[[], Column]]) -> "Sheet":
        """Add or replace columns, which load on demand."""
        names = list(dict.fromkeys([*self.names, *columns]))
        return replace(
            self, names=names, column=lambda n: columns[n]() if n in columns else self.column(n), peek=None
        )

    def error(self, cause: str, row: int | None = None) -> InputError:
        return InputError(f"{self.name if row is None else self.place(row)}: {cause}")

    def warn(self, text: str) -> None:
        notes.warning("%s: %s", self.name, text)

    def ids(self, name: str) -> tuple[Ids, np.ndarray]:
        """Read a column as `Ids.of` does. In a text file, ids are integers if they all print as such."""
        column = self.column(name)
        try:
            if self.typed:
                return Ids.of(column)
            integers = printed_integers(column)
            ids, codes = Ids.of(column if integers is None else integers)
        except InputError as error:
            raise self.error(f"column {name!r}: {error}") from None
        ids = ids.as_integers()
        if not ids.are_integers:
            rounded = arrow.to_numpy(pc.match_substring_regex(ids.values, r"^\d([.,]\d+)?[eE]\+\d\d$"))
            if rounded.all() and (numbers := parse_numbers(ids.values, False)).max(initial=0) < 1e11:
                ids, places = Ids.of(numbers)  # as NumPy saves them; spreadsheets round only longer ones
                return ids, arrow.spread(places, codes, -1)
            if rounded.any():
                code = int(rounded.argmax())
                cause = f"the id {ids.values[code]} was rounded by a spreadsheet; export ids as text"
                raise self.error(cause, int((codes == code).argmax()))
        return ids, codes

    def _parsed(self, name: str, what: str, parse: Callable[[Column], np.ndarray]) -> np.ndarray:
        column = self.column(name)
        try:
            return parse(column)
        except BadValue as bad:
            value = column[bad.row].as_py()
            shown = "" if value is None or value == "" else f" {str(value)[:60]!r}"
            cause = f"the {what}{shown} {bad.cause}"
            if what in ("rating", "quantity") and bad.cause == NOT_A_NUMBER:
                cause += f"; if column {name!r} is not the {what}, set {option(f'{what}_column')} to none"
            raise self.error(cause, bad.row) from None

    def numbers(self, name: str, what: str, gaps: bool = False) -> np.ndarray:
        """Read finite floats, perhaps read-only. With `gaps`, an empty cell is NaN."""
        return self._parsed(name, what, lambda column: parse_numbers(column, gaps, what))

    def times(self, taken: Mapping[str, str], date_format: str | None = None) -> np.ndarray:
        """Read the "time" column, with any "clock" added, as seconds since 1970; NaN for an empty cell."""
        times = self._parsed(taken["time"], "time", lambda column: parse_times(column, date_format))
        if "clock" not in taken:
            return times
        is_bare_day = times % DAY == 0
        return times + is_bare_day * self._parsed(taken["clock"], "time of day", parse_clocks)

    def blank(self, rows: np.ndarray) -> np.ndarray:
        """Return those of the given rows that hold nothing at all."""
        for name in self.names:
            rows = rows[gaps_in(arrow.take(self.column(name), rows))] if len(rows) else rows
        return rows


def _as_strings(column: Column) -> Column:
    if pa.types.is_nested(column.type):
        return arrow.from_texts([None if cell is None else str(cell) for cell in column.to_pylist()])
    return column.cast(pa.string())


def unreadable(name: str, error: Exception) -> InputError:
    cause = getattr(error, "strerror", None) or str(error).partition("\n")[0][:200]
    return InputError(f"{name}: cannot be read: {cause}")


def flattened(table: pa.Table | pa.RecordBatch) -> pa.Table:
    """Give each field of a struct a column, named `outer.inner`, and turn pandas' periods into times."""
    table = table if isinstance(table, pa.Table) else pa.Table.from_batches([table])
    for _ in range(MAX_NESTING):
        if any(map(pa.types.is_struct, table.schema.types)):
            table = table.flatten()
    for place, column in enumerate(table.schema):
        kind = (column.metadata or {}).get(b"ARROW:extension:name", b"").decode(errors="replace")
        if "pandas.period" in (kind, getattr(column.type, "extension_name", "")):
            table = table.set_column(place, column.name, period_starts(column, table.column(place)))
    return table


def unique_names(names: Sequence[object]) -> list[str]:
    """Make column names distinct. A repeated one still suggests its role, and so is reported."""
    seen: dict[str, None] = {}
    for place, given in enumerate(names, 1):
        name = str(given).strip() or f"({place})"
        seen[f"{name} ({place})" if name in seen else name] = None
    return list(seen)
