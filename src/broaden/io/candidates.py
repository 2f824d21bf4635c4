"""Reads scores from another ranker: `user, item, score`."""

from typing import Any

import numpy as np

from broaden._numeric.progress import notes
from broaden.data import arrow
from broaden.data.candidates import OutsideScores
from broaden.data.events import grouped
from broaden.data.ids import Ids
from broaden.data.names import best_matches, hinted
from broaden.data.reading import DEFAULTS, Reading, option
from broaden.io.columns import IDS, asked_columns, find_columns, free_columns, report
from broaden.io.log import Pairs, read_pairs
from broaden.io.profile import SAMPLE_ROWS
from broaden.io.sheet import Sheet
from broaden.io.tables import open_sheet
from broaden.io.vectors import vector_column, vectors_in

TREC_FILLERS = (["Q0"], ["q0"], ["0"])  # all that the second column of a run or of qrels holds
_TREC = {"user": "1", "item": "3", "score": "5"}
_MANY_PAIRS = 20


def read_candidates(
    source: Any,
    items: Ids | None = None,
    reading: Reading = DEFAULTS,
    alone: bool = False,
    with_vectors: bool = False,
) -> OutsideScores:
    """Read candidates, and add their new items to `items`. `alone` says that no other table is read."""
    sheet = open_sheet(source, "candidates", reading)
    taken, lower = score_columns(sheet, reading, None if alone else items or None)
    pairs = read_pairs(sheet, taken)
    offsets, order = by_user(pairs.user_codes, len(pairs.users))
    scores, codes = upward_scores(pairs.sheet, taken, lower)[order], pairs.item_codes[order]
    refuse_repeats(pairs)
    vectors = None
    if with_vectors and (name := vector_column(sheet)):
        taken["vector"], vectors = name, vectors_in(pairs.sheet, [name], np.arange(len(codes))[order])
    report(sheet, taken)
    ids, variants = pairs.items, None
    if items is not None:
        ids, places = items.joined(pairs.items)
        if sheet.typed and not pairs.items.are_integers:  # text in gives text out
            ids = ids.as_text()
        if items.aliases is not None:
            variants = items.aliases.encode(pairs.items.values).take(codes)
        codes = places.take(codes)
    return OutsideScores(pairs.users, ids, offsets, codes, scores, variants, vectors, is_search(sheet, taken))


def score_columns(
    sheet: Sheet, reading: Reading, known: Ids | None, are_lists: bool = False
) -> tuple[dict[str, str], bool]:
    """Return the columns of the user, the item and the score or rank, and whether lower is better.

    `known` holds the items of any other tables in the call, for which the options may be meant. Lists go by
    their ranks where they have both, and may have neither.
    """
    alone = known is None
    found = asked_columns(
        sheet, (*IDS, "score"), reading, alone, not alone and _are_numbers_meant_for(sheet, reading, known)
    )
    if is_trec_run(sheet):
        found = _TREC | found
    ranks = best_matches(free_columns(sheet, found), "rank")
    by_rank = "score" not in found and bool(ranks) and (are_lists or not best_matches(sheet.names, "score"))
    if not sheet.has_header and "score" not in found and not are_lists and len(sheet.names) > 3:
        remedy = f"add one, or give their numbers with {option('score_column')} and the like"
        raise sheet.error(f"{len(sheet.names)} columns and no header; {remedy}")
    by_rank |= are_lists and not sheet.has_header and "score" not in found and reading.lower_is_better is None
    roles = (*IDS, "rank" if by_rank else "score")
    is_needed = not are_lists or (not sheet.has_header and len(sheet.names) > 2 and "score" not in found)
    taken = find_columns(sheet, roles, found, roles if is_needed else IDS)
    if (name := taken.get("score")) is None:
        return taken, reading.lower_is_better is not False
    lower = reading.lower_is_better
    if lower is None and (lower := _is_lower_better(sheet, taken, [] if "score" in found else ranks)):
        notes.info("%s: in column %r, lower is better", sheet.name, name)
    return taken, bool(lower)


def is_trec_run(sheet: Sheet) -> bool:
    return not sheet.has_header and len(sheet.names) == 6 and sheet.profile("2").texts in TREC_FILLERS


def is_search(sheet: Sheet, taken: dict[str, str]) -> bool:
    """Tell whether candidates are keyed by query, as a TREC run is."""
    return is_trec_run(sheet) or hinted(taken["user"], "query")


def _are_numbers_meant_for(sheet: Sheet, reading: Reading, known: Ids | None) -> bool:
    """Tell whether the options' column numbers are meant for this table, and not just for the history."""
    if sheet.has_header:
        return not all(best_matches(sheet.names, role) for role in IDS)
    item = reading.column("item") or ("1" if reading.column("user") == "2" else "2")
    if known is None or item not in sheet.names or len(sheet.names) < 2:
        return False
    asked, usual = (
        arrow.spread(known.positions(p.texts) >= 0, p.codes, False).sum()
        for p in map(sheet.profile, (item, "2"))
    )
    return bool(asked >= usual)


def _is_lower_better(sheet: Sheet, taken: dict[str, str], ranks: list[str]) -> bool:
    name = taken["score"]
    if best_matches([name], "rank") or hinted(name, "distance"):
        return True
    if sheet.has_header and len(ranks) != 1:
        return False
    users, scores = sheet.profile(taken["user"]).codes, sheet.profile(name)
    places = sheet.profile(ranks[0]).rows if ranks else np.arange(len(users))
    order = np.lexsort((places, users))
    order = order[(users[order] >= 0) & ~np.isnan(scores.rows[order] + places[order])]
    is_pair = (np.diff(users[order]) == 0) & (np.diff(places[order]) > 0)
    steps = np.diff(scores.rows[order])[is_pair]
    if not steps.any() or (
        len(steps) < _MANY_PAIRS and (len(users) < sheet.size or len(users) == SAMPLE_ROWS)
    ):
        return False
    if ranks:  # they say that lower is better if no score ever falls as they rise
        return bool(steps.min() >= 0)
    is_dense = (
        scores.is_whole
        and scores.numbers.min() in (0, 1)
        and np.ptp(scores.numbers) < 2 * len(scores.numbers)
    )
    if not is_dense or not steps.all() or steps.max() < 0:
        return False
    if steps.min() > 0 or (steps == 1).mean() > 0.9:
        return True
    if len(np.unique(users.astype(np.int64) << 32 | scores.codes)) < len(users):  # ranks have no ties
        return False
    remedy = f"add a header, or say which with {option('lower_is_better')} or --higher-is-better"
    raise sheet.error(f"column {name} could hold ranks or scores; {remedy}")


def upward_scores(sheet: Sheet, taken: dict[str, str], lower: bool) -> np.ndarray:
    """Read scores that run upward: ranks and distances are negated. Without either, all rows tie."""
    role = "rank" if "rank" in taken else "score"
    scores = sheet.numbers(taken[role], role) if role in taken else np.zeros(sheet.size)
    return 0 - scores if lower else scores


def by_user(users: np.ndarray, n_users: int) -> tuple[np.ndarray, np.ndarray | slice]:
    """Return offsets, and the order that groups the rows: a slice if they are grouped already."""
    if (users[1:] >= users[:-1]).all():
        return np.searchsorted(users, np.arange(n_users + 1, dtype=np.int32)).astype(np.int64), slice(None)
    return grouped(users, n_users)


def refuse_repeats(pairs: Pairs, what: str = "a candidate") -> None:
    """Refuse the first row whose user has had its item already."""
    keys = pairs.user_codes.astype(np.int64) << 32 | pairs.item_codes
    if not np.diff(np.sort(keys)).all():
        row = np.delete(np.arange(len(keys)), np.unique(keys, return_index=True)[1])[0]
        item, user = pairs.items.values[pairs.item_codes[row]], pairs.users.values[pairs.user_codes[row]]
        raise pairs.sheet.error(f"item {item.as_py()!r} is {what} twice for user {user.as_py()!r}", row)
