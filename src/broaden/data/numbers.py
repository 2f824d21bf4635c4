"""Parses numbers as people write them."""

import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from broaden.data import arrow
from broaden.data.arrow import Column
from broaden.data.ids import GAPS

NOT_A_NUMBER = "is not a number"
_CODES = (
    "usd eur gbp jpy cny rmb inr cad aud nzd chf sek nok dkk pln czk huf ron brl mxn zar krw rub try sgd hkd"
)
_CODES += " aed ils thb idr myr php vnd twd uah kr zł kč ft rs rp"
CURRENCY = re.compile(rf"(?i)[a-z]{{0,2}}\$|[£¥€₠-₿฿円元]|(?<![a-z])({_CODES.replace(' ', '|')})(?![a-z])\.?")
_SPACING = re.compile(r"[\s'’]")
_POINT_STYLE = re.compile(r"[-+]?(\d+|[1-9]\d{0,2}(,\d{3})+)?(\.\d*)?(e[-+]?\d+)?")
_COMMA_STYLE = re.compile(r"[-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+)?(,\d*)?(e[-+]?\d+)?")
_AMBIGUOUS = "could have decimals or grouped thousands; write it as 1200 or as 1.2"
TRUTHS = dict.fromkeys(("true", "yes", "t", "y", "ja", "oui", "si", "sí", "sì", "sim", "wahr", "да"), "1")
TRUTHS |= dict.fromkeys(("false", "no", "f", "n", "nein", "nee", "non", "não", "falsch", "нет"), "0")


class BadValue(Exception):
    """Raised with a row of one column; the sheet turns it into a message for the user."""

    def __init__(self, row: int, cause: str) -> None:
        self.row, self.cause = row, cause


def refuse(bad: np.ndarray, cause: str) -> None:
    if bad.any():
        raise BadValue(int(bad.argmax()), cause)


def printed_integers(column: Column) -> Column | None:
    """Convert text to int64, if printing that would give the same text back."""
    if not pa.types.is_string(column.type) or column.null_count:
        return None
    odd = column.filter(
        pc.less(column, arrow.scalar("1"))
    ).unique()  # signs, leading zeros and gaps sort first
    return quick_cast(column, pa.int64()) if odd[:2].to_pylist() in ([], ["0"]) else None


def quick_cast(column: Column, kind: pa.DataType) -> Column | None:
    """Cast, or return None. Arrow is slow to fail, so a few rows go first."""
    try:
        column[:100].cast(kind)
        return column.cast(kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def parse_numbers(column: Column, gaps: bool, kind: str = "") -> np.ndarray:
    """Parse finite float32 or float64 values; with `gaps`, an empty cell is NaN.

    `kind` may be "quantity" or "price", in which 1.200 among whole numbers is unlikely to be 1.2.
    """
    column = arrow.plain(column)
    if arrow.is_text(column.type):
        parsed = quick_cast(column, pa.float64())
        numbers = _spelled_numbers(column, kind == "price") if parsed is None else arrow.to_numpy(parsed)
        if kind in ("quantity", "price") and (fractions := np.nan_to_num(numbers) % 1 > 0).any():
            grouped = arrow.to_numpy(pc.match_substring_regex(column, r"^-?[1-9]\d{0,2}\.\d{3}$"))
            if grouped[fractions].all() and kind == "quantity":
                refuse(grouped, _AMBIGUOUS)
            elif grouped[fractions].all() and not grouped.all():
                numbers = np.where(grouped, np.rint(1000 * numbers), numbers)
    elif column.type in (pa.float32(), pa.float64()):
        numbers = arrow.to_numpy(column)
    elif arrow.is_number(column.type) or column.type in (pa.bool_(), pa.null()):
        numbers = arrow.to_numpy(pc.cast(column, pa.float64(), safe=False))
    else:
        raise BadValue(0, NOT_A_NUMBER)
    if not np.isfinite(numbers).all():
        refuse(np.isinf(numbers), "is infinite")
        if not gaps:
            refuse(np.isnan(numbers), "is missing or NaN")
    return numbers


def _spelled_numbers(column: Column, is_price: bool) -> np.ndarray:
    """Parse decimal commas, grouped thousands and currency signs. One column keeps to one style."""
    spellings, codes = arrow.distinct(column)
    given = spellings.to_pylist()
    texts = [_bare(text) for text in given]
    point = np.array([bool(_POINT_STYLE.fullmatch(text)) for text in texts], bool)
    comma = np.array([bool(_COMMA_STYLE.fullmatch(text)) for text in texts], bool)
    digits = np.array([not text or any(map(str.isdecimal, text.partition("e")[0])) for text in texts], bool)
    refuse(arrow.spread(~(point | comma) | ~digits, codes, False), NOT_A_NUMBER)
    only_point, only_comma = (point & ~comma).any(), (comma & ~point).any()
    if not only_point and not only_comma and (is_price or any(map(CURRENCY.search, given))):
        texts = [re.sub(r"[.,](?=\d{3})", "", text) for text in texts]  # money has no third decimal
    elif only_point == only_comma:
        marks = ",." if only_point else ","
        unsure = point & comma & np.array([any(mark in text for mark in marks) for text in texts], bool)
        refuse(arrow.spread(unsure, codes, False), _AMBIGUOUS)
    decimal_comma = comma if only_comma else ~point
    numbers = [
        float((text.replace(".", "").replace(",", ".") if swap else text.replace(",", "")) or "nan")
        for text, swap in zip(texts, decimal_comma.tolist(), strict=True)
    ]
    return arrow.spread(np.array(numbers, np.float64), codes, np.nan)


def could_be_number(text: str) -> bool:
    return bool(_POINT_STYLE.fullmatch(bare := _bare(text)) or _COMMA_STYLE.fullmatch(bare))


def _bare(text: str) -> str:
    if text.strip() in GAPS:
        return ""
    text = unicodedata.normalize("NFKC", text)
    if any(map(str.isdecimal, text)):
        text = CURRENCY.sub("", text)
    text = re.sub(r"(?<=\d)[.,][-–]$", "", _SPACING.sub("", text)).lower().replace("−", "-")
    if len(text) > 1 and text.endswith("-"):
        return f"-{text[:-1]}"
    if text.startswith("(") and text.endswith(")"):  # an accountant's minus
        return f"-{text[1:-1]}"
    return TRUTHS.get(text, text)
