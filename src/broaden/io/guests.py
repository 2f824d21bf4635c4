"""Finds the one id under which a shop files all of its guests, as WooCommerce does under 0."""

import numpy as np

from broaden._numeric.progress import notes
from broaden.data.arrow import from_texts
from broaden.data.ids import Ids
from broaden.data.names import hinted
from broaden.io.sheet import Sheet

_GUESTS = Ids(from_texts(["0", "-1", "guest", "Guest", "GUEST", "anonymous", "Anonymous"]))
_LEAD = 2  # how many times the rows of the busiest customer


def is_from_shop(sheet: Sheet) -> bool:
    return any(hinted(name, "shop") for name in sheet.names)


def guest_codes(sheet: Sheet, users: Ids, codes: np.ndarray) -> np.ndarray:
    """Return the codes that stand for guests. A customer who is merely numbered 0 is like any other."""
    if not is_from_shop(sheet):
        return np.empty(0, np.int32)
    rows = np.bincount(codes + 1, minlength=len(users) + 1)[1:]
    suspects = np.flatnonzero(_GUESTS.encode(users.values) >= 0)
    others = np.delete(rows, suspects)
    guests = suspects[rows[suspects] > _LEAD * others.max()] if len(others) > 1 else suspects[:0]
    for guest in users.plain(guests):
        notes.warning(
            "%s: user %r has far more rows than any other, and is read as guests, who have no id; "
            "if it is one person, give them another id",
            sheet.name,
            guest,
        )
    return guests
