"""Parses times into seconds since 1970. A time without a zone is taken as UTC."""

import re
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from broaden._numeric.progress import notes
from broaden.data import arrow
from broaden.data.arrow import Column
from broaden.data.ids import GAP_TEXTS, GAPS
from broaden.data.numbers import BadValue, parse_numbers, quick_cast
from broaden.data.reading import option

_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
DAY = 86400
_SPREADSHEET_EPOCH = 25569  # 1970 in days since 1900
_LEAP_YEAR = 2000  # for dates without a year, so that 29 February exists
# Hours east of UTC. IST, BST and CST each name several zones, and so are left out.
_ZONES = {"WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3, "HKT": 8, "SGT": 8}
_ZONES |= {"JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "UTC": 0, "GMT": 0, "Z": 0}
_ZONES |= {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "HST": -10}
_CLOCK = (
    r"(?:T|[\s\p{Zs}])(?P<hour>[01]?\d|2[0-4]):(?P<minute>[0-5]\d)(?::(?P<second>[0-6]\d(?:[.,]\d+)?))?"
    r"(?:\p{Zs}?(?P<half>[ap])\.?m\.?)?(?P<zone>.*)"
)
_NUMBER = r"^-?\d+([.,'’\p{Zs}]\d{3})*([.,]\d+)?([eE]\+?\d+)?$"
_day_and_month = re.compile(r"(?:[A-Za-z]+,? )??(\d\d?)([-/. ]) ?(\d\d?)(?![\d:])").match
_UNREADABLE = f"is not a date; give its form with {option('date_format')}, or set --time-column none"


def parse_times(column: Column, date_format: str | None = None) -> np.ndarray:
    """Return a new float64 array of seconds, NaN for an empty cell."""
    column = arrow.plain(column)
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("s"))
    if pa.types.is_timestamp(column.type) or pa.types.is_duration(column.type):
        return arrow.to_numpy(column.cast(pa.int64())) / _PER_SECOND[column.type.unit]
    if pa.types.is_nested(column.type):
        raise BadValue(0, _UNREADABLE)
    if date_format is None and (arrow.is_number(column.type) or column.type == pa.null()):
        return _from_numbers(column)
    column = arrow.as_text(column)
    if date_format is None:
        for kind in (pa.int64(), pa.float64(), pa.timestamp("us"), pa.timestamp("us", "UTC")):
            if (parsed := quick_cast(column, kind)) is not None:
                return parse_times(parsed)
    spellings, codes = arrow.distinct(column)
    spellings = pc.utf8_trim_whitespace(spellings)
    filled = np.flatnonzero(~arrow.to_numpy(pc.is_in(spellings, GAP_TEXTS)))
    seconds = np.full(len(spellings), np.nan)
    try:
        seconds[filled] = _from_text(arrow.take(spellings, filled), date_format)
    except BadValue as bad:
        raise BadValue(int((codes == filled[bad.row]).argmax()), bad.cause) from None
    return arrow.spread(seconds, codes, np.nan)


def parse_clocks(column: Column) -> np.ndarray:
    """Return times of day as seconds since midnight, and 0 for a cell that holds none."""
    spellings, codes = arrow.distinct(column)
    texts = [(text or "").strip() for text in arrow.as_text(spellings).to_pylist()]
    times = arrow.from_texts([f"1970-01-01 {text}" for text in texts])
    is_clock = arrow.to_numpy(pc.match_substring_regex(times, rf"(?is)^1970-01-01{_CLOCK}$"))
    if odd := [texts[k] for k in np.flatnonzero(~is_clock) if texts[k] not in GAPS]:
        notes.warning("%r is not a time of day, so rows like it count by their date alone", odd[0][:40])
    codes = np.where(arrow.spread(is_clock, codes, False), codes, -1)
    return np.nan_to_num(parse_times(arrow.take(times, codes)))


def are_serial_days(low: float, high: float) -> bool:
    """Tell whether numbers are dates from 1968 to 2050, as a spreadsheet counts them."""
    return bool(low > 25_000 and high < 55_000)


def _from_numbers(column: Column) -> np.ndarray:
    numbers = arrow.to_numpy(column) if pa.types.is_integer(column.type) else parse_numbers(column, gaps=True)
    if not len(numbers):
        return np.empty(0)
    low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    if -1 <= low <= 0 < high:  # 0 or -1 among dates marks a missing one
        least = np.fmin.reduce(numbers[numbers > 0])
        if least >= 19000101 or are_serial_days(least, high):
            numbers, low = np.where(numbers > 0, numbers, np.nan), least
    for digits, form in ((1, "%Y%m%d"), (10**6, "%Y%m%d%H%M%S")):
        if low >= 19000101 * digits and high < 21000000 * digits:
            try:
                whole = arrow.from_numpy(np.nan_to_num(numbers).astype(np.int64), ~np.isnan(numbers))
                return parse_times(whole, form)
            except BadValue:
                break
    if are_serial_days(low, high):
        return np.round((numbers.astype(np.float64) - _SPREADSHEET_EPOCH) * DAY, 3)
    if _unit(low) != _unit(high):
        # Units are mixed if each number, in its own unit, falls between 1990 and 2100.
        seconds = numbers / _unit(numbers)
        if np.fmin.reduce(seconds) > 6.3e8 and np.fmax.reduce(seconds) < 4.1e9:
            return seconds
    return np.divide(numbers, _unit(high), dtype=np.float64)


def _unit(numbers: np.ndarray) -> np.ndarray:
    """Return the ticks in a second. Seconds pass 1e11 in the year 5138; milliseconds passed it in 1973."""
    return 1000.0 ** np.searchsorted([1e11, 1e14, 1e17], numbers)


def _from_text(texts: pa.Array, date_format: str | None) -> np.ndarray:
    if date_format is not None:
        return np.array([_by_format(text, date_format, row) for row, text in enumerate(texts.to_pylist())])
    numeric = arrow.to_numpy(pc.match_substring_regex(texts, _NUMBER))
    if numeric.all():
        return _from_numbers(arrow.from_numpy(parse_numbers(texts, gaps=False)))
    missing = arrow.to_numpy(pc.match_substring_regex(texts, r"^(0|-1|0000-00-00[ T0:.]*)$"))
    if (numeric & ~missing).any():
        raise BadValue(int((~numeric).argmax()), "is not a number, as other rows are; keep to one form")
    # dateutil takes 20 µs a value, so it is given each day once, at midnight, and the clock is added here.
    fields = pc.extract_regex(texts, rf"(?is)^(?P<day>.*?)(?:{_CLOCK})?$").flatten()
    days, codes = arrow.distinct(pc.binary_join_element_wise(fields[0], fields[5], arrow.scalar(" 0:00")))
    firsts = np.unique(codes, return_index=True)[1].tolist()
    spelled = {row: day for row, day in zip(firsts, days.to_pylist(), strict=True) if not missing[row]}
    day_first, starts = _is_day_first(spelled), np.full(len(days), np.nan)
    starts[codes[list(spelled)]] = [_by_dateutil(day, day_first, row) for row, day in spelled.items()]
    hour, minute, second = (_clock_numbers(field) for field in fields[1:4])
    is_am, is_pm = (arrow.to_numpy(pc.starts_with(pc.ascii_lower(fields[4]), half)) for half in "ap")
    hour = np.where(is_am | is_pm, hour % 12 + 12 * is_pm, hour)
    return starts[codes] + 3600 * hour + 60 * minute + second


def _clock_numbers(field: pa.Array) -> np.ndarray:
    texts, codes = arrow.distinct(field)
    return np.array([float(text.replace(",", ".") or 0) for text in texts.to_pylist()])[codes]


def _is_day_first(dates: dict[int, str]) -> bool:
    """Tell the order of day and month. One clear date settles it, and dates with dots start with the day."""
    found = {row: match for row, date in dates.items() if (match := _day_and_month(date))}
    day_first, month_first = ([row for row in found if int(found[row][part]) > 12] for part in (1, 3))
    if day_first and month_first:
        row = max(day_first[0], month_first[0])
        raise BadValue(row, "has its day and month in another order than earlier rows")
    if day_first or month_first or all(match[2] == "." for match in found.values()):
        return not month_first
    for row, match in found.items():
        if int(match[1]) != int(match[3]):
            cause = f"could start with the day or the month; give its form with {option('date_format')}"
            raise BadValue(row, f"{cause}, such as %d/%m/%Y")
    return False


def _by_dateutil(text: str, day_first: bool, row: int) -> float:
    from dateutil.parser import parse

    def zone(name: str | None, offset: int | None) -> int:
        if offset is None and name is not None and name not in _ZONES:
            raise BadValue(row, f"has a zone, {name}, that is not clear; write it as an offset such as +0100")
        return 3600 * _ZONES[name or "UTC"] if offset is None else offset

    # dateutil would read GMT+2 as west of Greenwich, and a lone word or clock as a date.
    text = re.sub(r"(?:UTC|GMT)(?=[-+]\d)| \(.*\)$", "", " ".join(text.split()))
    if len(text) > 80 or len(re.findall(r"\d+|[A-Za-z]{3,}", re.sub(r"\d+:\d\d.*", "", text))) < 2:
        raise BadValue(row, _UNREADABLE)
    try:
        day_first = day_first and bool(_day_and_month(text))
        text = text.removesuffix(" 0:00")
        return parse(text, default=datetime(_LEAP_YEAR, 1, 1), dayfirst=day_first, tzinfos=zone).timestamp()
    except (ValueError, ArithmeticError):
        raise BadValue(row, _UNREADABLE) from None


def _by_format(text: str, date_format: str, row: int) -> float:
    try:
        if not any(code in date_format for code in ("%Y", "%y", "%c", "%x", "%G")):
            moment = datetime.strptime(f"{text} {_LEAP_YEAR}", f"{date_format} %Y")
        else:
            moment = datetime.strptime(text, date_format)
    except Exception:  # a bad format raises errors of several kinds
        raise BadValue(row, f"does not have the form {date_format!r}") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
