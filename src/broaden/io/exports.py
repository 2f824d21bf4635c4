"""Undoes the layouts of exports: lists in cells, cells left blank, and one id for all guests."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from broaden._numeric.progress import notes
from broaden.data import arrow
from broaden.data.frames import column_of
from broaden.data.ids import Ids, gaps_in
from broaden.data.names import best_matches, hinted, name_rank, normalised
from broaden.io.sheet import Sheet, flattened

OF_AN_ORDER = ("time", "clock", "event")  # the roles beside the user that its later lines may leave blank
OF_AN_EVENT = ("id", "name", "title")  # beside a list of products, these are not the products'
_GUESTS = Ids(arrow.from_texts(["0", "-1", "guest", "Guest", "GUEST", "anonymous", "Anonymous"]))
_LEAD = 2  # how many times the rows of the busiest customer


def product_lists(sheet: Sheet) -> tuple[str, pa.Array] | None:
    """Find a column of lists of products with their own fields, for the rows that have no item otherwise."""
    plain = [name for name in sheet.names if name_rank(name, "item") < 2 and not _holds_records(sheet, name)]
    if any(sheet.profile(name).completeness == 1 for name in best_matches(plain, "item")):
        return None
    for name in (name for name in sheet.names if _holds_records(sheet, name)):
        lists = sheet.column(name)
        if arrow.is_text(lists.type):
            with suppress(ValueError, RecursionError):  # JSON in a cell, as a warehouse writes it to CSV
                lists = column_of([json.loads(cell or "null") for cell in lists.to_pylist()])
        is_records = arrow.is_list(lists.type) and pa.types.is_struct(lists.type.value_type)
        if is_records and best_matches([f"{name}.{field.name}" for field in lists.type.value_type], "item"):
            lacking = np.ones(sheet.size, bool)
            for own in best_matches(plain, "item"):
                lacking &= gaps_in(sheet.column(own))
            return name, arrow.whole(arrow.take(lists, np.where(lacking, np.arange(sheet.size), -1)))
    return None


def _holds_records(sheet: Sheet, name: str) -> bool:
    values = sheet.profile(name)
    if arrow.is_list(values.kind):
        return pa.types.is_struct(values.kind.value_type)
    return values.is_text and any(text.startswith("[{") for text in values.values[:20].to_pylist())


def with_products_unpacked(sheet: Sheet) -> Sheet:
    """Give each product in an event's list a row. Its fields join the event's own of the same names."""
    if (found := product_lists(sheet)) is None:
        return sheet
    name, lists = found
    fields = flattened(pa.table({name: pc.list_flatten(lists)}))
    sheet, places = _repeated(sheet, lists)
    columns = {}
    for inner in fields.column_names:
        column = arrow.take(fields[inner], places)
        outer = "".join(name.rpartition(".")[:2]) + inner.removeprefix(f"{name}.")
        if outer in sheet.names and outer not in OF_AN_EVENT:
            own = sheet.column(outer)
            if own.type != column.type and not pa.types.is_nested(column.type):
                own, column = arrow.as_text(own), arrow.as_text(column)
            inner, column = outer, pc.coalesce(column, own) if own.type == column.type else column
        columns[inner] = partial(arrow.whole, column)
    return replace(
        sheet.with_columns(columns), names=[*dict.fromkeys(n for n in (*sheet.names, *columns) if n != name)]
    )


def item_separator(sheet: Sheet, name: str) -> str | None:
    """Return the character between the ids in an item column's cells, or None if they hold one each."""
    is_plural = normalised(name).endswith(("ids", "skus", "items", "products", "list"))
    return None if normalised(name) == "item" else sheet.profile(name).list_separator(is_plural)


def with_items_unpacked(sheet: Sheet, name: str) -> Sheet:
    """Give each id in a column of lists, or of text such as `7;8`, a row."""
    if mark := item_separator(sheet, name):
        notes.info("%s: the cells of %r hold lists, and each id in them counts", sheet.name, name)
        lists = pc.split_pattern(pc.utf8_trim(arrow.plain(sheet.column(name)), "[]"), mark)
        items = pc.utf8_trim(pc.list_flatten(lists), "\"' ")
    elif arrow.is_list(sheet.profile(name).kind):
        items = pc.list_flatten(lists := sheet.column(name))
    else:
        return sheet
    sheet, places = _repeated(sheet, lists)
    return sheet.with_columns({name: partial(arrow.take, items, places)})


def _repeated(sheet: Sheet, lists: arrow.Column) -> tuple[Sheet, np.ndarray]:
    """Repeat each row for each entry in its list, and return the entries' places, -1 for an empty list."""
    lengths = arrow.to_numpy(pc.list_value_length(lists), 0)
    rows = np.repeat(np.arange(sheet.size), np.maximum(lengths, 1))
    places = np.where(lengths[rows] > 0, np.cumsum(lengths[rows] > 0) - 1, -1)
    return sheet.take(rows), places


def guest_codes(sheet: Sheet, users: Ids, codes: np.ndarray) -> np.ndarray:
    """Return the codes that stand for a shop's guests. A customer may merely be numbered 0."""
    if not any(hinted(name, "shop") for name in sheet.names):
        return np.empty(0, np.int32)
    rows = np.bincount(codes + 1, minlength=len(users) + 1)[1:]
    suspects = np.flatnonzero(_GUESTS.encode(users.values) >= 0)
    others = np.delete(rows, suspects)
    guests = suspects[rows[suspects] > _LEAD * others.max()] if len(others) > 1 else suspects[:0]
    for guest in users.plain(guests):
        sheet.warn(
            f"user {guest!r} has far more rows than any other, and is read as guests, who have no id; "
            "if it is one person, give them another id"
        )
    return guests


def order_lines(
    sheet: Sheet, taken: Mapping[str, str], users: np.ndarray, items: np.ndarray, has_status: bool
) -> tuple[str, np.ndarray] | None:
    """Find the column that numbers orders, and for each row the first row of its order that has a user.

    An order has one user and several items. None unless some row gains a user by it, or may gain a status.
    """
    rows, named = np.arange(sheet.size), users >= 0
    if named.all() and not has_status:
        return None
    for name in sorted(
        set(sheet.names) - set(taken.values()), key=lambda name: (not hinted(name, "order"), name)
    ):
        values, is_hinted = sheet.profile(name), hinted(name, "order")
        # Under any other name, its values have digits, and the user is on no line but the first.
        if not len(values.values) or not (is_hinted or _could_number_orders(sheet, name, taken["user"])):
            continue
        orders = sheet.census(name).codes
        if (orders[named] < 0).any():
            continue
        orders = orders[np.maximum.accumulate(np.where(orders < 0, 0, rows))]  # it may be left blank too
        first_rows = _first_rows(orders, named)
        later = (first_rows >= 0) & (first_rows != rows) & (items >= 0) & (~named | has_status)
        is_in_runs = is_hinted or (orders[later] == orders[rows[later] - 1]).all()
        is_one_each = (users[first_rows] == users)[named].all()
        if later.any() and is_in_runs and is_one_each and (items[first_rows] != items)[later].mean() > 0.5:
            if gained := (later & ~named).sum():
                notes.info("%s: %s row(s) take their user from their %r", sheet.name, f"{gained:,}", name)
            return name, first_rows
    return None


def _could_number_orders(sheet: Sheet, name: str, user: str) -> bool:
    values = sheet.profile(name)
    is_code = values.is_whole or (
        values.is_text and all(any(map(str.isdecimal, text)) for text in values.texts)
    )
    return is_code and not values.is_dates and not len(sheet.profile(user).agreements(values)[0])


def with_variants_filled(sheet: Sheet, key: str) -> Sheet:
    """Give each variant the cells that only the first row of its product has."""
    for name in sheet.names:
        if name != key and hinted(name, "product") and len(sheet.profile(name).values):
            first_rows = _first_rows(sheet.census(name).codes, np.ones(sheet.size, bool))
            if shared := only_on_first_rows(sheet, set(sheet.names) - {key}, first_rows):
                return filled_down(sheet, shared, first_rows)
    return sheet


def only_on_first_rows(sheet: Sheet, names: Iterable[str], first_rows: np.ndarray) -> list[str]:
    """Return the columns that are blank on all the later rows of an order or a product."""
    later = np.flatnonzero((first_rows >= 0) & (first_rows != np.arange(sheet.size)))
    return [name for name in names if len(later) and gaps_in(arrow.take(sheet.column(name), later)).all()]


def filled_down(sheet: Sheet, names: Iterable[str], first_rows: np.ndarray) -> Sheet:
    """Fill each gap in some columns from the row that `first_rows` names."""

    def column(name: str) -> arrow.Column:
        given = sheet.column(name)
        return arrow.take(
            given, np.where(gaps_in(given) & (first_rows >= 0), first_rows, np.arange(sheet.size))
        )

    return sheet.with_columns({name: partial(column, name) for name in names})


def _first_rows(groups: np.ndarray, eligible: np.ndarray) -> np.ndarray:
    """Return, for each row, the first eligible row of its group, or -1."""
    rows = np.flatnonzero(eligible & (groups >= 0))[::-1]
    firsts = np.full(groups.max() + 2, -1)
    firsts[groups[rows]] = rows
    return firsts[groups]
