"""Reads scores from another ranker: `user, item, score`."""

from typing import Any

import numpy as np

from broaden._numeric.compute import kernel
from broaden.data.candidates import Candidates
from broaden.data.events import grouped
from broaden.data.ids import Ids
from broaden.data.reading import DEFAULTS, Reading
from broaden.io.columns import report
from broaden.io.log import Pairs, read_pairs
from broaden.io.score_columns import score_columns
from broaden.io.sheet import Sheet
from broaden.io.tables import open_sheet
from broaden.io.vectors import vector_column, vectors_in


def read_candidates(
    source: Any,
    items: Ids | None = None,
    reading: Reading = DEFAULTS,
    alone: bool = False,
    with_vectors: bool = False,
) -> Candidates:
    """Read candidates, and add their new items to `items`. `alone` says that no other table is read."""
    sheet = open_sheet(source, "candidates", reading)
    taken, lower = score_columns(sheet, reading, None if alone else items or None)
    pairs = read_pairs(sheet, taken)
    scores = upward_scores(sheet, taken, lower, pairs)
    offsets, order = by_user(pairs.user_codes, len(pairs.users))
    codes = pairs.item_codes if order is None else pairs.item_codes[order]
    if (place := first_repeat(offsets, codes, np.full(len(pairs.items), -1, np.int32))) >= 0:
        place = place if order is None else int(order[place])
        cause = repeated(pairs.users, pairs.user_codes[place], pairs.items, pairs.item_codes[place])
        raise sheet.error(cause, pairs.row(place))
    vectors = None
    if with_vectors and (name := vector_column(sheet)):
        taken["vector"], vectors = name, own_vectors(sheet, name, pairs, order)
    report(sheet, taken)
    ids, variants = pairs.items, None
    if items is not None:
        ids, places = items.joined(pairs.items)
        if sheet.typed and not pairs.items.are_integers:  # text in gives text out
            ids = ids.as_text()
        if items.aliases is not None:
            variants = items.aliases.encode(pairs.items.values).take(codes)
        codes = places.take(codes)
    scores = scores if order is None else scores[order]
    return Candidates(pairs.users, ids, offsets, codes, scores, variants, vectors)


def upward_scores(sheet: Sheet, taken: dict[str, str], lower: bool, pairs: Pairs) -> np.ndarray:
    """Read scores that run upward: ranks and distances are negated."""
    role = "rank" if "rank" in taken else "score"
    scores = sheet.numbers(taken[role], role, pairs.rows)
    return 0 - scores if lower else scores


def own_vectors(sheet: Sheet, name: str, pairs: Pairs, order: np.ndarray | None = None) -> np.ndarray:
    rows = np.arange(sheet.size) if pairs.rows is None else pairs.rows
    return vectors_in(sheet, [name], rows if order is None else rows[order])


def by_user(users: np.ndarray, n_users: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Return offsets, and the order that groups the rows, or None if they are grouped already."""
    if (users[1:] >= users[:-1]).all():
        return np.searchsorted(users, np.arange(n_users + 1, dtype=np.int32)).astype(np.int64), None
    return grouped(users, n_users)


@kernel
def first_repeat(offsets: np.ndarray, codes: np.ndarray, last_user: np.ndarray) -> int:
    for user in range(len(offsets) - 1):
        for place in range(offsets[user], offsets[user + 1]):
            item = np.uint32(codes[np.uint64(place)])
            if last_user[item] == user:
                return place
            last_user[item] = user
    return -1


def repeated(users: Ids, user: int, items: Ids, item: int) -> str:
    return f"item {items.values[item].as_py()!r} is a candidate twice for user {users.values[user].as_py()!r}"
