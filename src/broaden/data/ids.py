"""Users' own ids, and the dense codes that stand for them inside."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from broaden.data import arrow
from broaden.data.arrow import Column
from broaden.data.frames import column_of
from broaden.errors import InputError

# How programs spell a gap. Only "none" and "null" count in any case, since Nan and Na are names.
GAPS: tuple[str, ...] = ("", "nan", "NaN", "NA", "N/A", "n/a", "\\N", "<NA>", "NaT")
GAPS += ("#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "(not set)", "__HIVE_DEFAULT_PARTITION__")
GAPS += tuple(
    "".join(letters)
    for word in ("none", "null")
    for letters in product(*zip(word, word.upper(), strict=True))
)
GAP_TEXTS = arrow.from_texts(GAPS)

# A whole number as it prints, also after a column with gaps has turned it into a float.
WHOLE = r"^(0|-?[1-9][0-9]*)(?:[.,]00?)?$"
_whole = re.compile(WHOLE).match
_EXACT_FLOATS = 2**53


@dataclass(frozen=True, eq=False)
class Ids:
    """Distinct ids, with code c for `values[c]`. 1, "1", 1.0 and "1.0" are one id; "007" and 7 are two."""

    values: pa.Array  # int64 or string
    # Text has joined integers, which are now held as text but are still given back as integers.
    mixed: bool = field(default=False, kw_only=True)
    # Further ids that are looked up as one of these, such as a product's variants, and the code of each.
    aliases: "Ids | None" = field(default=None, kw_only=True)
    alias_codes: np.ndarray | None = field(default=None, kw_only=True)
    # The ids that these start with. They look their own up, so that a few more need no new index of all.
    head: "Ids | None" = field(default=None, kw_only=True)

    @classmethod
    def empty(cls) -> "Ids":
        return cls(pa.nulls(0, pa.int64()))

    @classmethod
    def of(cls, column: Any) -> tuple["Ids", np.ndarray]:
        """Return a column's ids by first appearance, and each row's code, -1 where the row has none."""
        spellings, codes = arrow.distinct(_comparable(column_of(column)))
        if pa.types.is_integer(spellings.type):
            return cls(spellings.cast(pa.int64())), codes
        if spellings.type != pa.string():
            raise InputError("the distinct ids come to more than the limit of 2 GB")
        keys = _keys(spellings)
        gaps = arrow.to_numpy(pc.is_in(keys, GAP_TEXTS))
        if not gaps.any() and keys.equals(spellings):
            return cls(spellings), codes
        kept = np.flatnonzero(~gaps)
        merged = np.full(len(keys), -1, np.int32)
        merged[kept] = arrow.distinct(arrow.take(keys, kept))[1]
        firsts = kept[np.unique(merged[kept], return_index=True)[1]]
        return cls(arrow.take(spellings, firsts)), arrow.spread(merged, codes, -1)

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def are_integers(self) -> bool:
        return bool(self.values.type == pa.int64())

    @cached_property
    def _text_keys(self) -> pa.Array:
        return self.values.cast(pa.string()) if self.are_integers else _keys(self.values)

    @cached_property
    def _codes(self) -> dict[str, int]:
        if self.head is not None:
            added = self.values[len(self.head) :].to_pylist()
            return {key_of(value): code for code, value in enumerate(added, len(self.head))}
        codes = {key: code for code, key in enumerate(self._text_keys.to_pylist())}
        if self.aliases is not None and self.alias_codes is not None:
            codes.update(zip(self.aliases._text_keys.to_pylist(), self.alias_codes.tolist(), strict=True))
        return codes

    def positions(self, ids: Collection[Any]) -> np.ndarray:
        """Look up the codes of a few Python values, -1 for unknown ones."""
        find = self._codes.get
        codes = np.array([find(key_of(value), -1) for value in ids], np.int32)
        return codes if self.head is None else np.where(codes < 0, self.head.positions(ids), codes)

    def encode(self, column: Any) -> np.ndarray:
        """Look up the codes of a column or a list, -1 for unknown and missing ids."""
        if isinstance(column, list | tuple):
            return self.positions(column)
        found, codes = Ids.of(column)
        return arrow.spread(self._find(found), codes, -1)

    def _find(self, other: "Ids") -> np.ndarray:
        if len(other) * 100 < len(self):  # hashing all our ids again for each small request would be slow
            return self.positions(other.values.to_pylist())
        if self.are_integers and other.are_integers:
            codes = np.array(arrow.to_numpy(pc.index_in(other.values, self.values), -1))
        else:
            codes = np.array(arrow.to_numpy(pc.index_in(other._text_keys, self._text_keys), -1))
        if self.aliases is None or self.alias_codes is None:
            return codes
        return np.where(codes < 0, arrow.spread(self.alias_codes, self.aliases._find(other), -1), codes)

    def extended(self, column: Any) -> "Ids":
        """Append the new ids of a column or a list."""
        ids = self.joined(Ids.of(column)[0].as_integers())[0]
        return self if ids is self else replace(ids, head=self)

    def joined(self, other: "Ids") -> tuple["Ids", np.ndarray]:
        """Append the new ids of `other`, and return the code of each of its ids too."""
        if not len(self):
            return other, np.arange(len(other), dtype=np.int32)
        places = self._find(other)
        new = np.flatnonzero(places < 0)
        if not len(new):
            return self, places
        places[new] = np.arange(len(self), len(self) + len(new))
        added = Ids(arrow.take(other.values, new))
        if self.are_integers:
            added = added.as_integers()
        parts = (
            [self, added] if self.are_integers and added.are_integers else [self.as_text(), added.as_text()]
        )
        mixed = self.mixed or (self.are_integers and not added.are_integers)
        values = pa.concat_arrays([part.values for part in parts])
        return Ids(values, mixed=mixed, aliases=self.aliases, alias_codes=self.alias_codes), places

    def as_integers(self) -> "Ids":
        """Convert to integers, if every id prints as one."""
        if self.are_integers or not pc.all(pc.match_substring_regex(self._text_keys, WHOLE)).as_py():
            return self
        try:
            return Ids(self._text_keys.cast(pa.int64()))
        except pa.ArrowInvalid:  # beyond 64 bits
            return self

    def as_text(self) -> "Ids":
        if not self.are_integers and not self.mixed:
            return self
        values = self._text_keys if self.are_integers else self.values
        return Ids(values, aliases=self.aliases, alias_codes=self.alias_codes)

    def order(self) -> np.ndarray:
        """The codes in the order of their ids as text, which the order of a table's rows does not change."""
        return arrow.to_numpy(pc.array_sort_indices(self.as_text().values)).astype(np.int64)

    def used(self, codes: np.ndarray) -> tuple["Ids", np.ndarray]:
        """Keep only the ids that `codes` mentions, numbered again by first appearance."""
        old, codes = arrow.distinct(arrow.from_numpy(codes))
        return Ids(self.values.take(old), mixed=self.mixed), codes

    def take(self, codes: np.ndarray) -> pa.Array:
        """Return ids as an Arrow array, null for code -1."""
        return arrow.take(self.values, np.asarray(codes, np.int32))

    def plain(self, codes: np.ndarray) -> list[Any]:
        """Return ids as Python values, each of the type that it was given as."""
        values = self.take(codes).to_pylist()
        return list(map(unmixed, values)) if self.mixed else values

    def texts(self, codes: np.ndarray) -> list[str]:
        return [str(value) for value in self.plain(codes)]


def unmixed(value: Any) -> Any:
    """Turn the text of an integer back into one, also inside a list."""
    if isinstance(value, list):
        return list(map(unmixed, value))
    is_integer = (
        isinstance(value, str) and len(value) <= 20 and (number := _whole(value)) and number[1] == value
    )
    return int(value) if is_integer and abs(int(value)) < 2**63 else value


def key_of(value: Any) -> str:
    """Return the one spelling that all forms of an id share."""
    text = str(value).strip()
    if text[-1:] == "0" and (number := _whole(text)):
        return number[1]
    return text


def gaps_in(column: Column) -> np.ndarray:
    """Mark the cells that hold no value."""
    column = arrow.plain(column)
    gaps = arrow.to_numpy(pc.is_null(column, nan_is_null=True))
    if arrow.is_text(column.type):
        return gaps | arrow.to_numpy(pc.is_in(pc.utf8_trim_whitespace(column), GAP_TEXTS))
    return gaps


def _keys(texts: pa.Array) -> pa.Array:
    """Apply `key_of` to a whole array."""
    texts = pc.utf8_trim_whitespace(texts)
    if not len(texts) or not np.isin(np.frombuffer(texts.buffers()[2], np.uint8), list(b".,")).any():
        return texts
    return pc.replace_substring_regex(texts, WHOLE, r"\1")


def _comparable(column: Column) -> Column:
    """Convert to integers or text, the two kinds of id."""
    if pa.types.is_dictionary(column.type):
        if arrow.is_text(column.type.value_type):
            return column
        column = arrow.plain(column)
    kind = column.type
    if arrow.is_text(kind) or (pa.types.is_integer(kind) and kind != pa.uint64()):
        return column
    if pa.types.is_floating(kind):
        numbers = arrow.to_numpy(column)
        present = ~np.isnan(numbers)
        exact = _EXACT_FLOATS if kind == pa.float64() else 2**24
        if (np.abs(numbers) > exact).any():
            raise InputError(
                f"the id {np.nanmax(np.abs(numbers))} has lost digits by being stored as a float; "
                "store ids as text or integers"
            )
        if (numbers == np.rint(numbers))[present].all():
            return arrow.from_numpy(np.where(present, numbers, 0).astype(np.int64), present)
    elif arrow.is_number(kind) or pa.types.is_null(kind):
        try:
            return column.cast(pa.int64())
        except pa.ArrowInvalid:
            pass
    elif pa.types.is_nested(kind):
        raise InputError(f"an id is a number or text, not {kind}")
    elif isinstance(kind, pa.BaseExtensionType):  # UUIDs, say
        return arrow.from_texts([None if value is None else str(value) for value in column.to_pylist()])
    try:
        return column.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise InputError(f"an id is a number or text, not {kind}") from None
