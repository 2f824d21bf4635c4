"""Turns lists into result rows, with ranks and explanations, and rows into the table that callers get."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from broaden._numeric.compute import parallel
from broaden._numeric.progress import notes
from broaden._numeric.scores import UNSCORED, Scores
from broaden._numeric.sparse import offsets_of
from broaden._numeric.top_k import top
from broaden.data import arrow
from broaden.data.arrow import from_numpy, from_texts
from broaden.data.histories import Histories
from broaden.pipeline.plan import Plan
from broaden.pipeline.requests import Requests
from broaden.pipeline.run import run
from broaden.pipeline.select import PIN, SOURCES, Lists
from broaden.pipeline.shares import missed
from broaden.pipeline.sources import Source
from broaden.predictors.influence import each_history

_ROWS_A_PIECE = 2**19
_REASONS = 3  # liked items that are named for each listed one
_CELLS_A_BLOCK = 2**18  # of liked items × listed ones


class Rows(NamedTuple):
    """One entry for each listed item, request after request."""

    requests: np.ndarray  # which request of the call it answers
    items: np.ndarray  # int32 codes
    listings: np.ndarray  # see `Rules`
    ranks: np.ndarray  # from 1, and running on across pages
    scores: np.ndarray
    fallback: np.ndarray  # bool
    sources: np.ndarray  # with `explain`: positions in SOURCES
    because: np.ndarray | None  # with `explain`: rows × liked items, padded with -1
    shortfalls: dict[str, np.ndarray]  # the requests for which a rule was not met, under a note on it


def result_rows(source: Source, requests: Requests, plan: Plan, ahead: bool = True) -> Iterator[Rows]:
    """Run the plan, and yield the rows in pieces of bounded size; always at least one piece."""
    waiting: list[Lists] = []
    start = stop = 0
    for (lists,) in run(source, requests, [plan], ahead):
        waiting.append(lists)
        stop += len(lists.items)
        if stop == len(requests) or (stop - start) * plan.n >= _ROWS_A_PIECE:
            yield _rows(Lists.stacked(waiting), start, source, requests, plan)
            waiting, start = [], stop


def result_tables(source: Source, requests: Requests, plan: Plan, ahead: bool = True) -> Iterator[pa.Table]:
    """Run the plan, and yield the rows as Arrow tables in the caller's own ids."""
    assert requests.users is not None
    rules, short, slots, held = plan.rules, Counter[str](), 0, np.zeros(len(plan.rules.shares))
    for rows in result_rows(source, requests, plan, ahead):
        slots += len(rows.items)
        held += [share.held(rows.listings) for share in rules.shares]
        short.update({note: len(each) for note, each in rows.shortfalls.items()})
        columns = {
            "user": requests.users.take(from_numpy(rows.requests)),
            "item": _ids(rows, plan),
            "rank": from_numpy(rows.ranks),
            "score": from_numpy(rows.scores),
        }
        if plan.settings.titles:
            columns["title"] = titles(rows, plan)
        if plan.marks_fallback:
            columns["fallback"] = from_numpy(rows.fallback)
        if rows.because is not None:
            named = rows.because >= 0
            offsets = from_numpy(offsets_of(np.count_nonzero(named, axis=1)).astype(np.int32))
            columns["source"] = from_texts(SOURCES).take(from_numpy(rows.sources))
            columns["because"] = pa.ListArray.from_arrays(offsets, plan.items.take(rows.because[named]))
        yield pa.Table.from_arrays(list(columns.values()), list(columns))
    unmet = (note.format(f"{count:,} list(s)") for note, count in short.items() if count)
    for note in *rules.notes, *missed(rules, held, slots, len(requests)), *unmet:
        notes.warning("%s", note)


def _ids(rows: Rows, plan: Plan) -> pa.Array:
    """Return the id of each listed item, or of its variant where it has one."""
    ids, variants = plan.items.take(rows.items), plan.rules.variants
    if variants is None or plan.items.aliases is None:
        return ids
    return pc.coalesce(plan.items.aliases.take(variants[rows.listings]).cast(ids.type), ids)


def titles(rows: Rows, plan: Plan) -> arrow.Column:
    """Return the title of each listed variant, or else of its item."""
    name, table, variants = plan.catalogue.title_column, plan.rules.table, plan.rules.variants
    found = arrow.take(
        plan.catalogue.column(name), np.where(rows.items < plan.catalogue.size, rows.items, -1)
    )
    if variants is None or table.title_column is None:
        return found
    return pc.coalesce(arrow.take(table.column(table.title_column), variants[rows.listings]), found)


def _rows(lists: Lists, start: int, source: Source, requests: Requests, plan: Plan) -> Rows:
    filled, settings = lists.items >= 0, plan.settings
    rows, slots = filled.nonzero()
    keep = slice(None) if len(rows) == filled.size else filled.ravel()
    items, listings, scores, fallback, sources = (part.ravel()[keep] for part in lists[:5])
    because = None
    if settings.explain:
        because = _reasons(lists, source, requests.histories.span(start, start + len(filled)), plan)[keep]
    shortfalls = plan.rules.shortfalls(lists.listings, lists.crowded, settings.n)
    short = {note: start + np.flatnonzero(each) for note, each in shortfalls.items()}
    ranks = slots + lists.starts[rows] + 1
    return Rows(rows + start, items, listings, ranks, scores, fallback, sources, because, short)


def _reasons(lists: Lists, source: Source, histories: Histories, plan: Plan) -> np.ndarray:
    """Return, for each slot of each list in turn, the liked items that did most for it, padded with -1."""
    explained = (lists.sources != PIN) & ~lists.fallback & (lists.items < plan.relevance.known_items)
    items = np.where(explained, lists.items, np.int32(-1))
    found, n = np.full((*items.shape, _REASONS), -1, np.int32), items.shape[1]

    def explain(span: tuple[int, int]) -> None:
        block, listed = histories if len(cuts) == 2 else histories.span(*span), items[slice(*span)]
        if (influence := source.influence(block, listed)) is None:
            influence = _similarities(plan, block, listed)
        values = np.where((influence.T > 0) & (block.weights > 0), influence.T, UNSCORED).ravel()
        starts = np.arange(n)[:, None] * len(block.items) + block.offsets[:-1]  # slot by slot, and row by row
        best = top(Scores(np.append(starts, len(values)), values, np.tile(block.items, n)), _REASONS).items
        found[slice(*span), :, : best.shape[1]] = best.reshape(n, len(block), best.shape[1]).swapaxes(0, 1)

    blocks = (histories.offsets[:-1] + np.arange(len(items))) * n // _CELLS_A_BLOCK
    cuts = [0, *(np.flatnonzero(blocks[1:] != blocks[:-1]) + 1).tolist(), len(items)]
    parallel(explain, pairwise(cuts))
    return found.reshape(-1, _REASONS)


@each_history
def _similarities(plan: Plan, history: Histories, items: np.ndarray) -> np.ndarray:
    liked = history.items.clip(max=plan.relevance.known_items)
    return plan.context.similarity.space.between(items, liked).T * history.weights[:, None]
