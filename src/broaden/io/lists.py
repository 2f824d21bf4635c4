"""Reads finished lists from any system: `user, item, rank`."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from broaden._numeric.sparse import offsets_of
from broaden.data.ids import Ids
from broaden.data.reading import DEFAULTS, Reading, option
from broaden.errors import check_number
from broaden.io.candidates import is_trec_run, refuse_repeats, score_columns, upward_scores
from broaden.io.columns import report
from broaden.io.log import Pairs, read_pairs
from broaden.io.tables import open_sheet

_SPARE_SLOTS = 20_000_000


@dataclass(frozen=True, eq=False)
class UserLists:
    users: Ids
    items: Ids
    codes: np.ndarray  # int32, users × N, best first and padded with -1


def read_lists(
    source: Any, items: Ids, n: int | None = None, reading: Reading = DEFAULTS, new_items: bool = False
) -> UserLists:
    """Read lists, each ordered by rank, else by score, else as it stands, and cut to `n`.

    Items that `items` lacks are refused, or with `new_items` added to it.
    """
    check_number("n", n, Integral, 1, math.inf)
    sheet = open_sheet(source, "lists", reading)
    taken, lower = score_columns(sheet, reading, items, are_lists=True)
    pairs = read_pairs(sheet, taken)
    sizes = np.bincount(pairs.user_codes)
    order, places = _ordered(pairs, taken, lower, sizes)
    refuse_repeats(pairs, "listed")
    width = n or int(sizes.max())
    if len(sizes) * width > 10 * len(order) + _SPARE_SLOTS:
        typical = int(np.median(sizes))
        raise sheet.error(
            f"most lists hold {typical:,} items, far fewer than {width:,}; cut them all with -n"
        )
    report(sheet, taken)

    if width < sizes.max():
        order, places = order[places < width], places[places < width]
    listed, codes = pairs.items.used(pairs.item_codes[order])
    extended, known = items.joined(listed)
    if len(extended) > len(items) and not new_items:
        first = int(np.argmax(known[codes] >= len(items)))
        cause = (
            f"{len(extended) - len(items):,} of {len(listed):,} listed items are not in the history, such as "
            f"{listed.values[codes[first]].as_py()!r}; check the ids, name them in {option('items')}, "
            f"or accept them with {option('new_items')}"
        )
        raise pairs.sheet.error(cause, order[first])
    padded = np.full((len(sizes), width), -1, np.int32)
    padded[pairs.user_codes[order], places] = known[codes]
    if items.aliases is not None and ((np.diff(rising := np.sort(padded)) == 0) & (rising[:, 1:] >= 0)).any():
        raise sheet.error(f"a list holds two variants of one product; audit it without {option('variants')}")
    return UserLists(pairs.users, extended, padded)


def _ordered(
    pairs: Pairs, taken: dict[str, str], lower: bool, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sort the rows by user and then from best to worst, and give each one's place in its list."""
    sheet, users, keys = pairs.sheet, pairs.user_codes, 0 - upward_scores(pairs.sheet, taken, lower)
    steps = np.diff(users)
    in_order = ((steps > 0) | ((steps == 0) & (np.diff(keys) >= 0))).all()
    if not in_order and not sheet.has_header and "rank" in taken:
        remedy = f"add a header, or say which with {option('lower_is_better')} or --higher-is-better"
        raise sheet.error(f"without a header, the third column could be a rank or a score; {remedy}")
    if is_trec_run(sheet):  # ties fall as in trec_eval: by id as text, from the last
        order = np.lexsort((-np.argsort(pairs.items.order())[pairs.item_codes], keys, users))
    else:
        order = np.arange(len(users)) if in_order else np.lexsort((keys, users))
    places = np.arange(len(users)) - np.repeat(offsets_of(sizes)[:-1], sizes)
    if "rank" in taken and lower:
        first = 0 if keys.min() == 0 else 1
        if len(wrong := np.flatnonzero(keys[order] != places + first)):
            row = order[wrong[0]]
            cause = (
                f"user {pairs.users.values[users[row]].as_py()!r} has rank {keys[row]:g} where "
                f"{places[wrong[0]] + first} is due; each list's ranks must count up with no gap or tie"
            )
            raise sheet.error(cause, row)
    return order, places
