"""Reads an item table into the catalogue."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from broaden.data import arrow
from broaden.data.catalogue import Catalogue, number_kind
from broaden.data.ids import Ids, gaps_in
from broaden.data.names import best_matches, listed
from broaden.data.numbers import TRUTHS, BadValue, parse_numbers, printed_integers
from broaden.data.reading import DEFAULTS, Reading, option
from broaden.io.columns import asked_columns, find_columns, free_columns, report
from broaden.io.exports import with_variants_filled
from broaden.io.log import Log
from broaden.io.log_columns import facts_in_log
from broaden.io.profile import Profile
from broaden.io.sheet import Sheet
from broaden.io.tables import open_sheet
from broaden.io.vectors import is_vector_column, keyed, last_rows, read_vectors, vectors_in

_NOT_NUMBERS = rf"(?i)^(0\d|\d{{16}}|({'|'.join(TRUTHS)})$)"  # though they would parse as numbers
_LETTERED = r"^[a-z]+ ?\d|\d ?[a-z]+$"  # a currency in a price, but elsewhere a code


def read_catalogue(
    known: Ids,
    items: Any = None,
    vectors: Any = None,
    reading: Reading = DEFAULTS,
    base: Catalogue | None = None,
) -> tuple[Ids, Catalogue]:
    """Return the known ids followed by those only in `items` or `vectors`, and the catalogue of them all.

    Whatever is not given is kept from `base`.
    """
    ids, catalogue, rows = known, base or Catalogue.empty(len(known)), None
    if items is not None:
        ids, read, rows = _read_items(open_sheet(items, "items", reading), known, reading)
        kept = catalogue.padded(len(ids)).vectors
        catalogue = replace(read, vectors=kept) if read.vectors is None else read
    if vectors is not None:
        ids, matrix = read_vectors(vectors, ids, rows, reading)
        catalogue = replace(catalogue.padded(len(ids)), vectors=matrix)
    return ids, catalogue


def _read_items(sheet: Sheet, known: Ids, reading: Reading) -> tuple[Ids, Catalogue, np.ndarray]:
    """Return the ids, the catalogue, and the item code of each row that is not blank."""
    key, ids, codes = keyed(sheet, known, reading)
    sheet, rows = with_variants_filled(sheet, key), last_rows(codes, len(ids))
    nameless = np.flatnonzero(codes < 0)
    blank = sheet.blank(nameless)
    names = [name for name in sheet.names if name != key]
    embedded = next((name for name in names if is_vector_column(sheet.column(name))), None)
    names = [name for name in names if name != embedded]
    taken = _title_and_category(sheet, {"item": key, "vectors": embedded}, reading)
    columns = {name: arrow.plain(sheet.column(name)) for name in (*names, *taken.values())}
    report(sheet, {"item": key, **taken, **({"vectors": embedded} if embedded else {})})
    repeats = sheet.size - len(nameless) - int((rows >= 0).sum())
    joined = _labels_on_many_rows(sheet, names, taken, rows[codes]) if repeats else []
    for count, problem in (
        (len(nameless) - len(blank), "row(s) without an item left out"),
        (
            repeats,
            "row(s) repeat an item; the last counts"
            + f", but {listed(joined)} keeps every label" * bool(joined),
        ),
        (int((rows < 0).sum()), "item(s) have no row here"),
    ):
        if count:
            sheet.warn(f"{count:,} {problem}")
    described = {name: arrow.take(column, rows) for name, column in columns.items()}
    described |= {name: _all_labels(columns[name], codes, len(ids)) for name in joined}
    catalogue = _catalogue(described, taken, len(ids), sheet)
    if embedded:
        catalogue = replace(catalogue, vectors=vectors_in(sheet, [embedded], rows))
    return ids, catalogue, np.delete(codes, blank)


def _title_and_category(sheet: Sheet, used: dict[str, str | None], reading: Reading) -> dict[str, str]:
    roles = ["title", "category"]
    given, free = asked_columns(sheet, roles, reading, strict=False), free_columns(sheet, used)
    needed = [] if sheet.has_header else roles[: len(free) if len(free) <= 2 else 1]  # wider ones vary
    if len(needed) == 2 and not given and (last := sheet.profile(free[1])).is_text:
        has_bars = any("|" in text for text in last.texts)
        if sheet.profile(free[0]).uniqueness < 0.75 * last.uniqueness and not has_bars:
            needed.reverse()  # categories repeat more than titles
    needed = [role for role in needed if role not in given][: len(free_columns(sheet, used | given))]
    taken = {
        role: name for role, name in find_columns(sheet, roles, used | given, needed).items() if role in roles
    }
    if "title" in taken and pa.types.is_nested(sheet.profile(taken["title"]).kind):
        raise sheet.error(f"column {taken['title']!r} holds no titles; choose with {option('title_column')}")
    return taken


def _labels_on_many_rows(
    sheet: Sheet, names: list[str], taken: dict[str, str], lasts: np.ndarray
) -> list[str]:
    """Find the columns in which an item's rows each give a label. `lasts` has each row's item's last.

    Beside the category, that is any text that differs between them, unless a title, a price, a date or
    the stock differs too: then the later row is a correction.
    """
    kinds = {
        name: values
        for name, values in zip(names, map(sheet.census, names), strict=True)
        if (values.codes != values.codes[lasts])[lasts >= 0].any() and not values.is_row_number
    }
    labels = [
        name
        for name, values in kinds.items()
        if values.is_text
        and not (values.is_dates or values.is_flag or name == taken.get("title"))
        and not best_matches([name], "description")
        and not re.search("(?i)stock|availab|status", name)
    ]
    is_correction = any(
        kinds[name].is_text or best_matches([name], "price") for name in kinds if name not in labels
    )
    return [name for name in labels if not is_correction or name == taken.get("category")]


def _all_labels(column: arrow.Column, codes: np.ndarray, size: int) -> pa.Array:
    labels: list[dict[str, None]] = [{} for _ in range(size + 1)]
    for code, label in zip(codes.tolist(), column.to_pylist(), strict=True):
        labels[code][label] = None
    return arrow.from_texts(["|".join(filter(None, cell)) for cell in labels[:-1]])


def _catalogue(columns: dict[str, arrow.Column], taken: dict[str, str], size: int, sheet: Sheet) -> Catalogue:
    roles = {name: role for role, name in taken.items()}
    tidy = {}
    for name, column in columns.items():
        if roles.get(name) == "title":
            column = arrow.as_text(column)
        elif roles.get(name) == "category" and name.endswith(":token_seq"):  # RecBole's, between spaces
            column = pc.replace_substring(column, " ", "|")
        elif not sheet.typed and roles.get(name) != "category":
            column = _typed(column, number_kind(name))
        tidy[name if sheet.has_header else roles.get(name, name)] = arrow.whole(column)
    title, category = (
        taken.get(r) if sheet.has_header else r if r in taken else None for r in ("title", "category")
    )
    return Catalogue(pa.table(tidy), size, title, category)


def _typed(column: arrow.Column, kind: str) -> arrow.Column:
    """Convert text to numbers, if it all is and none looks like a code such as 007."""
    if not arrow.is_text(column.type):
        return column
    if (integers := printed_integers(column)) is not None:
        return integers
    if pc.any(
        pc.match_substring_regex(column, _NOT_NUMBERS if kind else f"{_NOT_NUMBERS}|{_LETTERED}")
    ).as_py():
        return column
    try:
        if not kind:  # most text fails early
            parse_numbers(column[:100], gaps=True)
        numbers = parse_numbers(column, True, kind)
    except BadValue:
        return column
    present = ~np.isnan(numbers)
    return arrow.from_numpy(numbers, present) if present.any() else column


def _modes(column: arrow.Column, items: np.ndarray, size: int) -> pa.Array:
    """Return each item's commonest value, or of lists its last."""
    if pa.types.is_nested(column.type):
        return arrow.take(arrow.plain(column), last_rows(np.where(gaps_in(column), -1, items), size))
    found = Profile(column)
    pairs, counts = np.unique(
        (items.astype(np.int64) << 32 | found.codes)[found.codes >= 0], return_counts=True
    )
    pairs = pairs[np.argsort(counts, kind="stable")]
    return arrow.take(found.values, arrow.spread(pairs & 0xFFFFFFFF, last_rows(pairs >> 32, size), -1))


def catalogue_in_log(log: Log, taken: dict[str, str]) -> Catalogue:
    """Describe items from some of a log's columns."""
    sheet, size = log.pairs.sheet, len(log.pairs.items)
    columns = {name: _modes(sheet.column(name), log.pairs.item_codes, size) for name in taken.values()}
    return _catalogue(columns, taken, size, sheet)


def with_words_from(log: Log, catalogue: Catalogue) -> Catalogue:
    """Add the titles and descriptions in a log, where the item table has none."""
    table, title = catalogue.table, catalogue.title_column
    gaps = gaps_in(table[title]) if title else np.ones(catalogue.size, bool)
    wanted = ["title"] if gaps[: len(log.pairs.items)].any() else []
    wanted += [] if best_matches(table.column_names, "description") else ["description"]
    taken = facts_in_log(log.pairs.sheet, log.taken, DEFAULTS, wanted)
    own = catalogue_in_log(log, taken).padded(catalogue.size)
    for role, name in taken.items():
        if role == "title" and title:
            titles = pc.if_else(arrow.from_numpy(gaps), own.table[name], table[title])
            table = table.set_column(table.column_names.index(title), title, titles)
        elif name not in table.column_names:
            table = pa.table({n: table[n] for n in table.column_names} | {name: own.table[name]})
            title = name if role == "title" else title
    return replace(catalogue, table=table, title_column=title)
