"""Reads what lists are judged against: later interactions, TREC qrels, and judgements of subtopics."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from broaden._numeric.sparse import offsets_of
from broaden.data.dataset import Dataset
from broaden.data.histories import Histories
from broaden.data.ids import Ids
from broaden.data.names import best_matches, hinted, listed
from broaden.data.reading import Reading
from broaden.io.candidates import TREC_FILLERS
from broaden.io.columns import asked_columns, find_columns, free_columns, report
from broaden.io.interactions import read_against, read_dataset
from broaden.io.log import read_pairs
from broaden.io.named import named_source
from broaden.io.sheet import Sheet
from broaden.io.tables import open_sheet

_QRELS = {"user": "1", "item": "3", "grade": "4"}
_HIGHEST_GRADE = 100


class HeldOut(NamedTuple):
    """One row a user or query. Items that the data lack have codes from `len(data.items)` up."""

    users: Ids
    histories: Histories
    graded: bool = False  # whether the weights are grades of relevance, which nDCG then counts


def read_without_history(items: Any, vectors: Any, reading: Reading) -> Dataset:
    """Read the items alone. The options for reading interactions are left to the held-out ones."""
    own = {name: getattr(reading, name) for name in ("item_column", "title_column", "category_column")}
    return read_dataset(None, items, vectors, Reading(**own, variants=reading.variants))


def read_held_out(source: Any, data: Dataset, reading: Reading) -> HeldOut:
    """Read interactions, or graded judgements in which every grade above 0 is relevant."""
    sheet = open_sheet(named_source(source)[0], "interactions", reading)
    if (taken := _graded_columns(sheet, data.items, reading)) is None:
        if data.has_interactions:
            return HeldOut(*read_against(sheet, data, reading))
        # With no history, the table's own ratings settle what a liking is.
        feedback = read_dataset(source, reading=replace(reading, variants=None)).feedback
        users, rows = read_against(sheet, replace(data, feedback=feedback), reading)
        return HeldOut(users, replace(rows, weights=feedback.relevant(rows).astype(np.float32), ratings=None))
    pairs = read_pairs(sheet, taken)
    grades = np.maximum(pairs.sheet.numbers(taken["grade"], "grade"), 0).astype(np.float32)
    if reading.like_from is not None and not data.has_interactions:
        grades[grades < reading.like_from] = 0
    report(sheet, taken)
    items, places = data.items.joined(pairs.items)
    keys, by_grade = pairs.user_codes.astype(np.int64) << 32 | places[pairs.item_codes], np.argsort(-grades)
    keys, highest = np.unique(keys[by_grade], return_index=True)  # an item is judged once for each subtopic
    offsets, unfitted = offsets_of(np.bincount(keys >> 32)), np.full(len(pairs.users), -1, np.int32)
    rows = Histories(
        offsets, keys.astype(np.int32), grades[by_grade[highest]], None, None, unfitted, len(items)
    )
    return HeldOut(pairs.users, rows, graded=True)


def _graded_columns(sheet: Sheet, known: Ids, reading: Reading) -> dict[str, str] | None:
    """Return the columns of a table of graded judgements, or None for any other table."""
    if not sheet.has_header:
        if len(sheet.names) != 4 or not (grades := sheet.profile("4")).is_whole:
            return None
        second, third = (np.count_nonzero(known.positions(sheet.profile(k).texts) >= 0) for k in "23")
        is_trec = sheet.profile("2").texts in TREC_FILLERS or (third > second and not reading.item_column)
        return _QRELS if is_trec and np.abs(grades.numbers).max() <= _HIGHEST_GRADE else None
    found = _ids_of(sheet, reading)
    grades_in = best_matches(free_columns(sheet, found), "grade")
    if reading.rating_column or len(grades_in) != 1 or not hinted(found.get("user") or "", "query"):
        return None
    return find_columns(sheet, ("user", "item", "grade"), found | {"grade": grades_in[0]}, ("user", "item"))


def _ids_of(sheet: Sheet, reading: Reading) -> dict[str, str | None]:
    """Return the columns that options name, and the query's, which judgements may call a topic."""
    queries = best_matches(sheet.names, "user") or [name for name in sheet.names if hinted(name, "query")]
    own: dict[str, str | None] = {"user": queries[0]} if len(queries) == 1 else {}
    return own | asked_columns(sheet, ("user", "item"), reading, strict=False)


@dataclass(frozen=True, eq=False)
class Subtopics:
    """Which items are relevant to which subtopics of each query."""

    users: Ids
    items: Ids  # those of the data, and then any others
    judgements: np.ndarray  # a row of the codes of a query, an item and a subtopic
    alpha: float  # the share of its worth that a subtopic loses with each repeat


def read_subtopics(source: Any, known: Ids, reading: Reading, alpha: float) -> Subtopics:
    """Read TREC's diversity qrels, or a table of query, subtopic, item and perhaps a grade."""
    sheet, roles = open_sheet(source, "subtopics", reading), ("user", "subtopic", "item", "grade")
    found = _ids_of(sheet, reading) if sheet.has_header else {}
    if len(sheet.names) < 3 or (
        sheet.has_header and not best_matches(free_columns(sheet, found), "subtopic")
    ):
        raise sheet.error(f"subtopics need the columns query, subtopic and item, not {listed(sheet.names)}")
    taken = find_columns(sheet, roles, found, roles[: 3 if sheet.has_header else len(sheet.names)])
    pairs = read_pairs(sheet, taken)
    subtopics = pairs.sheet.ids(taken["subtopic"])[1]
    relevant = subtopics >= 0
    if "grade" in taken:
        relevant &= pairs.sheet.numbers(taken["grade"], "grade") > 0
    report(sheet, taken)
    items, places = known.joined(pairs.items)
    rows = np.column_stack([pairs.user_codes, places[pairs.item_codes], subtopics])
    return Subtopics(pairs.users, items, rows[relevant], alpha)
