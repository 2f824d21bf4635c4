"""Fills the cells that a shop's export leaves blank on the later rows of an order or a product."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from broaden._numeric.progress import notes
from broaden.data import arrow
from broaden.data.ids import gaps_in
from broaden.data.names import hinted
from broaden.io.sheet import Sheet

OF_AN_ORDER = ("time", "clock", "event")  # the roles beside the user that its later lines may leave blank


def first_order_lines(
    sheet: Sheet, taken: dict[str, str], users: np.ndarray, items: np.ndarray
) -> tuple[str, np.ndarray] | None:
    """Find the column that names orders, and for each row the first row of its order that has a user.

    None unless some row gains a user by it, and no order has two.
    """
    if (named := users >= 0).all():
        return None
    for name in sheet.names:
        if name in taken.values() or not hinted(name, "order") or not len(sheet.profile(name).values):
            continue
        orders = _group_codes(sheet, name)
        if (orders[named] < 0).any():
            continue
        if orders.min() < 0:  # the order's own name may be left blank too
            orders = orders[np.maximum.accumulate(np.where(orders < 0, 0, np.arange(len(orders))))]
        first_rows = _first_rows(orders, named)
        gained = ~named & (first_rows >= 0) & (items >= 0)
        if (
            gained.any()
            and (users[first_rows] == users)[named].all()
            and (items[first_rows] != items)[gained].mean() > 0.5
        ):
            notes.info("%s: %s row(s) take their user from their %r", sheet.name, f"{gained.sum():,}", name)
            return name, first_rows
    return None


def with_variants_filled(sheet: Sheet, key: str) -> Sheet:
    """Give each variant the cells that only the first row of its product has."""
    for name in sheet.names:
        if name == key or not hinted(name, "product") or not len(sheet.profile(name).values):
            continue
        first_rows = _first_rows(_group_codes(sheet, name), np.ones(sheet.size, bool))
        later = np.flatnonzero((first_rows >= 0) & (first_rows != np.arange(sheet.size)))
        if len(later):
            shared = [
                n for n in sheet.names if n != key and gaps_in(arrow.take(sheet.column(n), later)).all()
            ]
            return filled_down(sheet, shared, first_rows)
    return sheet


def filled_down(sheet: Sheet, names: Iterable[str], first_rows: np.ndarray) -> Sheet:
    """Fill each gap in some columns from the row that `first_rows` names."""

    def column(name: str) -> arrow.Column:
        given = sheet.column(name)
        return arrow.take(
            given, np.where(gaps_in(given) & (first_rows >= 0), first_rows, np.arange(sheet.size))
        )

    return sheet.with_columns({name: partial(column, name) for name in names})


def _group_codes(sheet: Sheet, name: str) -> np.ndarray:
    values, codes = arrow.distinct(sheet.column(name))
    return np.where(arrow.spread(gaps_in(values), codes, True), -1, codes)


def _first_rows(groups: np.ndarray, eligible: np.ndarray) -> np.ndarray:
    """Return, for each row, the first eligible row of its group, or -1."""
    rows = np.flatnonzero(eligible & (groups >= 0))[::-1]
    firsts = np.full(groups.max() + 2, -1)
    firsts[groups[rows]] = rows
    return firsts[groups]
