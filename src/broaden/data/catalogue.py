"""What is known about each item: titles, categories, other columns and vectors."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from broaden._numeric.sparse import Sparse
from broaden.data import arrow
from broaden.data.labels import NO_LABEL, labels_in
from broaden.data.names import best_matches, listed, named, normalised, sure_role
from broaden.data.numbers import BadValue, parse_numbers
from broaden.errors import InputError

_NOT_PROSE = re.compile(r".*(url[a-z]?|link|image|img|thumbnail|date|isbn|sku|uuid)")
_STOCK = re.compile(
    "(is)?(instock|available)|availability|stock(status|level|quantity|qty)?"
    "|(variant)?inventory(qty|quantity)?"
)
_IN_STOCK = re.compile(
    "true|t|yes|y|instock|available|preorder|backorder|presale|limitedavailability|onlineonly|instoreonly"
    "|madetoorder"
)
_OUT_OF_STOCK = re.compile("false|f|no|n|outofstock|unavailable|soldout|discontinued|reserved")

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Catalogue:
    """The item table in the order of item codes, with a null row for an item that it lacks."""

    table: pa.Table  # may have no columns
    size: int
    title_column: str | None = None
    category_column: str | None = None
    vectors: np.ndarray | None = None  # float32, zero for an item without one
    variants: "Catalogue | None" = None  # a row for each alias of the items, where variants were merged
    variant_column: str | None = None  # by which they were

    @classmethod
    def empty(cls, size: int) -> "Catalogue":
        return cls(pa.table({}), size)

    def take(self, rows: np.ndarray) -> "Catalogue":
        """Return the given rows; -1 gives an empty one."""
        table = arrow.take(self.table, rows) if self.table.schema else self.table
        vectors = None
        if self.vectors is not None:
            vectors = np.zeros((len(rows), self.vectors.shape[1]), np.float32)
            vectors[rows >= 0] = self.vectors[rows[rows >= 0]]
        return replace(self, table=table, size=len(rows), vectors=vectors)

    def padded(self, size: int) -> "Catalogue":
        """Add empty rows for further items."""
        rows = np.arange(size)
        return self if size == self.size else self.take(np.where(rows < self.size, rows, -1))

    def without(self, items: np.ndarray) -> "Catalogue":
        """Empty the rows of the marked items."""
        return self.take(np.where(items, -1, np.arange(self.size))) if items.any() else self

    def column(self, name: str | None) -> pa.ChunkedArray:
        return self.table[self.name(name)]

    @property
    def has_categories(self) -> bool:
        return self.category_column is not None

    @cached_property
    def _cache(self) -> dict[tuple[str, str], Any]:
        return {}

    def cached(self, kind: str, name: str, make: Callable[[], T]) -> T:
        """Return something that is made from one column, making it on first use."""
        if (kind, name) not in self._cache:
            self._cache[kind, name] = make()
        return self._cache[kind, name]

    def find(self, asked: str) -> str | None:
        """Return the column of this name, or else the one that holds the titles, categories or prices."""
        names = self.table.column_names
        price = next(iter(best_matches(names, "price")), None)
        roles: dict[Any, Any] = {"title": self.title_column, "category": self.category_column, "price": price}
        return named(names, asked) or roles.get(sure_role(asked))

    def name(self, asked: str | None) -> str:
        """Return the name of the column that `asked` means; None means the categories."""
        if asked is None and self.category_column is None:
            raise InputError("this needs an item table with a category column, such as genres")
        names = self.table.column_names
        name = self.category_column if asked is None else self.find(str(asked).strip())
        if name is None and best_matches([str(asked)], "category"):
            name = self.category_column
        if name is None:
            have = f"its columns are {listed(names)}" if names else "give one with --items (items= in Python)"
            raise InputError(f"no column {asked!r} in the item table; {have}")
        return name

    def titles(self, codes: np.ndarray) -> list[str] | None:
        """Return items' titles, empty for an item without one; None where no item has one."""
        if self.title_column is None:
            return None
        titles = arrow.take(self.table[self.title_column], np.asarray(codes, np.int32))
        return [title or "" for title in titles.to_pylist()]

    def groups(self, column: str | None = None) -> tuple[list[str], Sparse]:
        """Return a column's labels, and which items have which. A cell may hold several."""
        name = self.name(column)
        is_category = name == self.category_column
        has_paths = is_category or bool(best_matches([name], "category"))
        return self.cached("groups", name, lambda: labels_in(self.table[name], is_category, has_paths))

    def inherit(self, before: "Catalogue") -> None:
        """Take over what was worked out from the columns that another catalogue has the same."""
        found = before._cache.copy()
        same = {name for name in {name for _, name in found} if before.table[name].equals(self.table[name])}
        self._cache.update({key: value for key, value in found.items() if key[1] in same})

    def numbers(self, column: str) -> np.ndarray:
        """Return a column as read-only float64, NaN where an item has none."""
        name = self.name(column)

        def parsed() -> np.ndarray:
            try:
                numbers = parse_numbers(self.table[name], True, number_kind(name)).astype(np.float64)
            except BadValue as bad:
                value = str(self.table[name][bad.row].as_py())[:60]
                raise InputError(f"column {name!r} of the item table: {value!r} {bad.cause}") from None
            numbers.flags.writeable = False
            return numbers

        return self.cached("numbers", name, parsed)

    def stock(self) -> np.ndarray:
        """Return 1 for an item that a stock column says is on offer, 0 for one that is not, and else NaN."""
        name = next(filter(is_stock, self.table.column_names), None)
        if name is None or pa.types.is_nested(self.table[name].type):
            return np.full(self.size, np.nan)
        return self.cached("stock", name, lambda: _stock_of(self.table[name]))

    def text(self) -> list[str]:
        """Return each item's words, from all its columns of text."""
        columns = [
            _words(column)
            for name, column in zip(self.table.column_names, self.table.columns, strict=True)
            if arrow.is_text(column.type.value_type if arrow.is_list(column.type) else column.type)
            and not _NOT_PROSE.fullmatch(normalised(name))
        ]
        return [" ".join(filter(None, cells)) for cells in zip(*columns, strict=True)] or [""] * self.size


def _words(column: arrow.Column) -> list[str]:
    """Return the cells of a column of text, or of lists of it, with "" for each gap."""
    if arrow.is_list(column.type):
        column = arrow.from_texts([" ".join(filter(None, cell or ())) for cell in column.to_pylist()])
    texts, codes = arrow.distinct(column)
    words = np.array(["" if text in NO_LABEL else text for text in texts.to_pylist()], object)
    return arrow.spread(words, codes, "").tolist()


def number_kind(name: str) -> str:
    """Return the `kind` with which to parse a column of numbers."""
    return "price" if re.search("price|cost", name.lower()) else ""


def is_stock(name: str) -> bool:
    """Tell whether a column of this name says if an item is on offer."""
    return _STOCK.fullmatch(normalised(name)) is not None


def _stock_of(column: arrow.Column) -> np.ndarray:
    texts, codes = arrow.distinct(arrow.as_text(column))
    return arrow.spread(np.array([on_offer(text) for text in texts.to_pylist()], float), codes, np.nan)


def on_offer(text: str) -> float:
    """Return 1 or 0 for a quantity, a plain word or one of schema.org's availabilities, and else NaN."""
    if re.fullmatch(r"\s*-?\d+(\.\d*)?\s*", text):
        return float(float(text) > 0)
    word = normalised(text.lower().rpartition("schema.org/")[2])
    return 1.0 if _IN_STOCK.fullmatch(word) else 0.0 if _OUT_OF_STOCK.fullmatch(word) else np.nan
