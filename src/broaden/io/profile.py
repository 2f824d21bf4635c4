"""Describes a column, or a sample of its rows: what kind of values it has, and what they are fixed for."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from broaden.data import arrow
from broaden.data.feedback import EVENT_WEIGHTS, usual_event
from broaden.data.ids import gaps_in
from broaden.data.numbers import CURRENCY, TRUTHS, BadValue, could_be_number, parse_numbers
from broaden.io.times import are_serial_days, parse_times

SAMPLE_ROWS = 2048
_RUNS = 8
_FEW_LABELS = 50
_is_date = re.compile(
    r"(?i)(\w+,? )?(\d{1,4}([^\w:])\d\d?\3\d{1,4}|"
    r"\d\d?\w*\W[a-z]{3,9}\W+\d{2,4}|[a-z]{3,9}\W+\d\d?\w*\W+\d{4})(?!\d)"
).match
_is_clock = re.compile(r"(?i)([01]?\d|2[0-4]):[0-5]\d(:[0-6]\d([.,]\d+)?)?\s?([ap]\.?m\.?)?").fullmatch


def sample_runs(size: int) -> list[slice]:
    """Return the rows that are sampled: a few runs, since a log's neighbouring rows show what repeats."""
    length = SAMPLE_ROWS // _RUNS
    starts = np.linspace(0, size - length, _RUNS).astype(int).tolist()
    return [slice(start, start + length) for start in starts] if size > SAMPLE_ROWS else [slice(0, size)]


def sampled(column: arrow.Column) -> arrow.Column:
    if len(column) <= SAMPLE_ROWS:
        return column
    return pa.chunked_array(piece for run in sample_runs(len(column)) for piece in arrow.chunks(column[run]))


@dataclass(frozen=True, eq=False)
class Profile:
    """What some rows of one column hold. Most columns are asked only for their type, so the rest waits."""

    column: arrow.Column

    @property
    def kind(self) -> pa.DataType:
        kind = self.column.type
        return kind.value_type if pa.types.is_dictionary(kind) else kind

    @cached_property
    def _distinct(self) -> tuple[pa.Array, np.ndarray]:
        try:
            values, codes = arrow.distinct(self.column)
            kept = ~gaps_in(values if pa.types.is_primitive(values.type) else arrow.as_text(values))
        except (pa.ArrowException, ValueError):  # lists, bytes and the like
            return pa.nulls(0), np.full(len(self.column), -1)
        if kept.all():
            return values, codes
        places = np.where(kept, kept.cumsum() - 1, -1)
        return arrow.take(values, np.flatnonzero(kept)), arrow.spread(places, codes, -1)

    @property
    def values(self) -> pa.Array:
        """The distinct values, without gaps."""
        return self._distinct[0]

    @property
    def codes(self) -> np.ndarray:
        """Each row's place among the values, -1 for a gap."""
        return self._distinct[1]

    @cached_property
    def texts(self) -> list[str]:
        return arrow.as_text(self.values).to_pylist()

    @cached_property
    def numbers(self) -> np.ndarray:
        """The distinct values as numbers; empty unless they all are."""
        with suppress(BadValue):
            first = str(self.values[0]) if arrow.is_text(self.kind) and len(self.values) else "0"
            if could_be_number(first):  # most text fails at once
                return parse_numbers(self.values, gaps=False).astype(np.float64)
        return np.empty(0)

    @property
    def rows(self) -> np.ndarray:
        """Each row's number, or NaN."""
        return arrow.spread(self.numbers, self.codes if len(self.numbers) else self.codes * 0 - 1, np.nan)

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of rows that hold each value."""
        return np.bincount(self.codes + 1, minlength=1)[1:]

    @property
    def completeness(self) -> float:
        return float(self.counts.sum() / max(len(self.codes), 1))

    @property
    def uniqueness(self) -> float:
        """The distinct values for each filled row: 1 where none repeats."""
        return len(self.values) / max(int(self.counts.sum()), 1)

    @property
    def is_text(self) -> bool:
        return arrow.is_text(self.kind) and len(self.values) > 0 and not len(self.numbers)

    @property
    def is_prose(self) -> bool:
        return self.is_text and 2 * sum(" " in text for text in self.texts) > len(self.texts)

    @property
    def is_whole(self) -> bool:
        return len(self.numbers) > 0 and not (self.numbers % 1).any()

    @property
    def is_row_number(self) -> bool:
        return self.is_whole and self.rows[0] in (0, 1) and bool((np.diff(self.rows[:100]) == 1).all())

    @property
    def is_flag(self) -> bool:
        return 0 < len(self.values) < 9 and all(
            text.lower() in (*TRUTHS, "0", "1", "0.0", "1.0") for text in self.texts
        )

    @cached_property
    def is_scale(self) -> bool:
        """Whether the values could be stars: steps of a half, up to 10."""
        numbers = self.numbers if len(self.values) <= _FEW_LABELS else np.empty(0)
        return len(numbers) > 0 and np.abs(numbers).max() <= 10 and not (2 * numbers % 1).any()

    @property
    def is_small_counts(self) -> bool:
        """Whether most rows hold 1 and higher values are ever rarer, as no scale of ratings has it."""
        if not self.is_whole or len(self.numbers) < 2 or self.numbers.min() != 1:
            return False
        ones, twos, rest = np.histogram(self.rows[self.codes >= 0], [1, 2, 3, np.inf])[0]
        top = (self.rows == self.numbers.max()).sum()
        return bool(ones > twos + rest and (not rest or (ones >= 10 and twos > 2 * top)))

    @property
    def is_money(self) -> bool:
        """Whether the values have a currency, or cents on amounts that no usual scale of ratings holds."""
        if not len(self.numbers) or any(map(CURRENCY.search, self.texts)):
            return len(self.numbers) > 0
        cents = np.round(100 * self.numbers % 100, 2)
        if (cents % 1).any() or not 1 < np.median(self.numbers) < 1e7 or self.numbers.min() < 0:
            return False
        has_cents = (cents % 10).any() or all(re.search(r"[.,]\d\d$", text) for text in self.texts)
        return bool(has_cents and self.numbers.max() > 10) or np.isin(cents, (49, 95, 99)).mean() > 0.5

    @cached_property
    def is_dates(self) -> bool:
        if not arrow.is_text(self.kind):
            return pa.types.is_timestamp(self.kind) or pa.types.is_date(self.kind)
        texts = self.values[:50].to_pylist()
        return 10 * sum(bool(_is_date(text)) for text in texts) >= 9 * len(texts) > 0

    @property
    def is_clocks(self) -> bool:
        """Whether the values are times of day with no date."""
        return (
            len(self.values) > 0
            and not len(self.numbers)
            and all(_is_clock(text.strip()) for text in self.texts)
        )

    @cached_property
    def is_times(self) -> bool:
        """Whether the values are dates, or numbers that read as times from 1990 to 2040."""
        if self.is_dates or not len(self.numbers):
            return self.is_dates
        seconds = parse_times(arrow.from_numpy(self.numbers))
        is_recent = np.fmin.reduce(seconds) > 6.3e8 and np.fmax.reduce(seconds) < 2.2e9
        return bool(is_recent) and not (self.is_serial_days and self.is_whole)

    @property
    def is_serial_days(self) -> bool:
        """Whether the values could be a spreadsheet's dates. They could be ids or prices just as well."""
        return len(self.numbers) > 0 and are_serial_days(self.numbers.min(), self.numbers.max())

    @cached_property
    def labels(self) -> list[str]:
        """The values, if they are a few words; otherwise none."""
        if not arrow.is_text(self.kind) or len(arrow.distinct(self.column[:200])[0]) > 2 * _FEW_LABELS:
            return []  # every spare column is asked, and its first rows mostly tell
        return self.texts if len(self.values) <= _FEW_LABELS and self.is_text else []

    @cached_property
    def event_weights(self) -> np.ndarray:
        """The weight of each label as a usual event, or NaN."""
        return np.array([EVENT_WEIGHTS.get(usual_event(label) or "", np.nan) for label in self.labels])

    @property
    def is_events(self) -> bool:
        """Whether most rows name a usual event. Mostly returns are a library's loans, or a status."""
        known, returns = ~np.isnan(self.event_weights), self.event_weights == EVENT_WEIGHTS["return"]
        return bool(self.labels and self.counts @ known > self.counts.sum() / 2 >= self.counts @ returns)

    def list_separator(self, is_plural: bool) -> str | None:
        """Return the character between the ids in each cell, or None if a cell holds just one.

        Titles and compound keys have separators too, but what follows one never starts another cell.
        """
        texts = self.texts if arrow.is_text(self.kind) and not self.is_dates else []
        if texts and all(text.startswith("[") and text.endswith("]") for text in texts):
            return ","
        for mark in ";|, " if is_plural else ";|,":
            cells = [[part.strip() for part in text.split(mark)] for text in texts if mark in text]
            later = {part for cell in cells for part in cell[1:]}
            if len(later) < 2 or (mark == " " and not all(re.search(r"\d", part) for part in later)):
                continue
            firsts = {text.split(mark)[0].strip() for text in texts}
            is_ragged = len(cells) < len(texts) or len(set(map(len, cells))) > 1
            if is_plural or (is_ragged and 3 * len(later & firsts) >= len(later)):
                return mark
        return None

    def agreements(self, key: "Profile", across: "Profile | None" = None) -> tuple[np.ndarray, np.ndarray]:
        """For each row that repeats a key, return whether it repeats the value too, and the key.

        With `across`, rows that also repeat that column's value say nothing new, and are left out.
        """
        rows = np.flatnonzero((self.codes >= 0) & (key.codes >= 0))
        narrow = np.min_scalar_type(len(key.values))  # NumPy sorts up to 16 bits by radix
        rows = rows[np.argsort(key.codes[rows].astype(narrow), kind="stable")]
        repeats = np.diff(key.codes[rows]) == 0
        if across is not None:
            repeats &= np.diff(across.codes[rows]) != 0
        return (np.diff(self.codes[rows]) == 0)[repeats], key.codes[rows[1:]][repeats]

    def is_fixed_for(self, key: "Profile", chance: float, across: "Profile | None" = None) -> bool:
        """Tell whether each key keeps to one value, as would happen by luck with less than this `chance`."""
        same, keys = self.agreements(key, across)
        if not len(same) or same.mean() < 0.97:
            return False
        coincidence = np.square(self.counts / self.counts.sum()).sum()
        return bool(coincidence ** len(np.unique(keys)) < chance)
