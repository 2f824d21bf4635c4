"""A table as it arrived, whose columns load on demand and whose errors name the file and the row."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from broaden.data import arrow
from broaden.data.arrow import Column
from broaden.data.frames import period_starts
from broaden.data.ids import Ids, gaps_in
from broaden.data.numbers import NOT_A_NUMBER, BadValue, parse_numbers, printed_integers
from broaden.data.reading import option
from broaden.errors import InputError
from broaden.io.profile import SAMPLE_ROWS, Profile
from broaden.io.times import DAY, parse_clocks, parse_times

MAX_COLUMNS = 10_000
MAX_ROWS = 2**31 - 1
MAX_NESTING = 5  # levels of nested fields that become columns


@dataclass(frozen=True, eq=False)
class Sheet:
    name: str
    names: Sequence[str]  # "1", "2", ... where there is no header
    size: int
    column: Callable[[str], Column]
    has_header: bool = True
    typed: bool = True  # False where the format keeps everything as text
    first_row: int = 1  # as its user would count it
    parts: Sequence["Sheet"] = field(default=())
    peek: Callable[[str], Column] | None = None  # a sample, where a whole column is slow to load
    origins: np.ndarray | None = None  # the row that each came from, where lists were unpacked

    def __post_init__(self) -> None:
        if len(self.names) > MAX_COLUMNS:
            raise self.error(f"{len(self.names):,} columns; the limit is {MAX_COLUMNS:,}")
        if self.size > MAX_ROWS:
            raise self.error(f"{self.size:,} rows; the limit is {MAX_ROWS:,}")

    @classmethod
    def of(cls, name: str, table: pa.Table) -> "Sheet":
        table = flattened(table)
        names = unique_names(table.column_names)
        return cls(name, names, table.num_rows, dict(zip(names, table.columns, strict=True)).__getitem__)

    @classmethod
    def joined(cls, name: str, parts: Sequence["Sheet"]) -> "Sheet":
        """Join parts with the same columns, end to end."""

        def column(name: str) -> Column:
            pieces = [pa.table({name: arrow.plain(part.column(name))}) for part in parts if part.size]
            try:
                return pa.concat_tables(pieces, promote_options="permissive")[name]
            except (pa.ArrowTypeError, pa.ArrowInvalid):
                texts = [pa.table({name: _as_strings(piece[name])}) for piece in pieces]
                return pa.concat_tables(texts)[name]

        if len(parts) == 1 or not any(part.size for part in parts):
            return parts[0]
        size, largest = sum(part.size for part in parts), max(parts, key=lambda part: part.size)
        peek = None if size <= SAMPLE_ROWS else largest.peek or largest.column
        return replace(parts[0], name=name, size=size, column=column, parts=parts, peek=peek)

    @cached_property
    def _profiles(self) -> dict[str, Profile]:
        return {}

    def profile(self, name: str) -> Profile:
        """Describe a column's values, once."""
        if name not in self._profiles:
            self._profiles[name] = Profile.of((self.peek or self.column)(name))
        return self._profiles[name]

    def with_columns(self, columns: Mapping[str, Callable[[], Column]]) -> "Sheet":
        """Add or replace columns, which load on demand."""
        names = list(dict.fromkeys([*self.names, *columns]))
        return replace(
            self, names=names, column=lambda n: columns[n]() if n in columns else self.column(n), peek=None
        )

    def table(self) -> pa.Table:
        return pa.table({name: self.column(name) for name in self.names})

    def error(self, cause: str, row: int | None = None) -> InputError:
        if row is None:
            return InputError(f"{self.name}: {cause}")
        row = row if self.origins is None else int(self.origins[row])
        if self.parts:
            return self.error_among(self.parts, cause, row)
        return InputError(f"{self.name}, row {self.first_row + row}: {cause}")

    @staticmethod
    def error_among(parts: Sequence["Sheet"], cause: str, row: int) -> InputError:
        starts = np.cumsum([0, *(part.size for part in parts[:-1])])
        number = int(np.searchsorted(starts, row, side="right")) - 1
        return parts[number].error(cause, row - int(starts[number]))

    def emptied(self) -> "Sheet":
        """Drop the data, and keep what is needed to name a row in an error."""
        return replace(self, column=pa.table({}).column, peek=None, parts=[p.emptied() for p in self.parts])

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

    def _parsed(
        self, name: str, what: str, rows: np.ndarray | None, parse: Callable[[Column], np.ndarray]
    ) -> np.ndarray:
        column = self.column(name)
        try:
            return parse(column if rows is None else arrow.take(column, rows))
        except BadValue as bad:
            row = bad.row if rows is None else int(rows[bad.row])
            value = column[row].as_py()
            shown = "" if value is None or value == "" else f" {str(value)[:60]!r}"
            cause = f"the {what}{shown} {bad.cause}"
            if what in ("rating", "quantity") and bad.cause == NOT_A_NUMBER:
                cause += f"; if column {name!r} is not the {what}, set {option(f'{what}_column')} to none"
            raise self.error(cause, row) from None

    def numbers(self, name: str, what: str, rows: np.ndarray | None = None, gaps: bool = False) -> np.ndarray:
        """Read finite floats from the given rows, perhaps read-only. With `gaps`, an empty cell is NaN."""
        return self._parsed(name, what, rows, lambda column: parse_numbers(column, gaps, what))

    def times(self, taken: Mapping[str, str], rows: np.ndarray | None, date_format: str | None) -> np.ndarray:
        """Read the "time" column, with any "clock" added, as seconds since 1970; NaN for an empty cell."""
        times = self._parsed(taken["time"], "time", rows, lambda column: parse_times(column, date_format))
        if "clock" not in taken:
            return times
        is_bare_day = times % DAY == 0
        return times + is_bare_day * self._parsed(taken["clock"], "time of day", rows, parse_clocks)

    def blank(self, rows: np.ndarray) -> np.ndarray:
        """Mark which of the given rows hold nothing at all."""
        blank = np.ones(len(rows), bool)
        for name in self.names:
            if not blank.any():
                break
            blank &= gaps_in(arrow.take(self.column(name), rows))
        return blank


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


def flat_names(column: pa.Field, depth: int = 0) -> list[str]:
    """List the columns that `flattened` makes of one."""
    if depth == MAX_NESTING or not pa.types.is_struct(column.type):
        return [column.name]
    return [name for inner in column.flatten() for name in flat_names(inner, depth + 1)]


def unique_names(names: Sequence[object]) -> list[str]:
    """Make column names distinct. A repeated one still suggests its role, and so is reported."""
    seen: dict[str, None] = {}
    for place, given in enumerate(names, 1):
        name = str(given).strip() or f"({place})"
        seen[f"{name} ({place})" if name in seen else name] = None
    return list(seen)
