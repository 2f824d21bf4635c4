"""`audit`: each part of the users is tallied on an executor, and the tallies add up."""

import math
from copy import copy
from dataclasses import replace
from numbers import Integral
from operator import add
from typing import Any, NamedTuple, Unpack

import numpy as np
from pyspark import RDD
from pyspark.sql import DataFrame

from broaden.data.ids import Ids
from broaden.errors import InputError, check_number
from broaden.evaluation.audit import Audit, Auditor, reading_of
from broaden.evaluation.judge import Likeness
from broaden.evaluation.tally import Tally
from broaden.io.lists import UserLists, read_lists
from broaden.options import ItemValues, ReadOptions, Table
from broaden.spark.distances import with_distances
from broaden.spark.frames import interactions_in, ordered_in
from broaden.spark.logs import Reader, history_in, in_id_order
from broaden.spark.parts import Part, kept, objects, plain_errors


class _Outline(NamedTuple):
    """The listed items, the held-out items, and the length and number of the lists, over all parts."""

    listed: Ids
    held_out: Ids
    n: int
    lists: int

    def merged(self, other: "_Outline") -> "_Outline":
        listed, held_out = self.listed.joined(other.listed)[0], self.held_out.joined(other.held_out)[0]
        return _Outline(listed, held_out, max(self.n, other.n), self.lists + other.lists)


@plain_errors()
def audit(
    lists: DataFrame,
    history: Table,
    held_out: DataFrame | None = None,
    items: Table | None = None,
    *,
    vectors: Table | None = None,
    n: int | None = None,
    value: ItemValues | None = None,
    reach_by: str | None = None,
    full: bool = False,
    new_items: bool = False,
    **options: Unpack[ReadOptions],
) -> Audit:
    """Measure any system's lists, on the executors.

    Parameters
    ----------
    lists, held_out : DataFrame
        What was shown, and what users went on to do.
    history : DataFrame, or a table on the driver
        What they had done before.
    items, vectors, n, value, reach_by, full, new_items, **options
        As for `broaden.audit`.

    Returns
    -------
    Audit
        As from `broaden.audit`, but without `per_user`.

    Examples
    --------
    >>> broaden.spark.audit(lists, ratings)["coverage"]  # doctest: +SKIP
    """
    reading = reading_of(options, value, held_out)
    check_number("n", n, Integral, 1, math.inf)
    frames = {"lists": ordered_in(lists, "lists", reading, are_lists=True)}
    if held_out is not None:
        frames["held_out"] = interactions_in(held_out, "held_out", reading)
    if full and isinstance(history, DataFrame):
        raise InputError("full=True needs a history that the driver holds: a path or a local table")
    with (
        history_in(history, items, vectors, reading) as (data, log),
        kept(objects(frames | {"history": log.frame} if log else frames, dict)) as parts,
    ):
        outline = _outline(parts, data.items, n, new_items)
        known, listed = data.items.joined(in_id_order(outline.listed))
        data = data.with_items(known)
        likeness = Likeness(log.under(data)) if log else None
        auditor = Auditor(data, value, full, likeness, reach_by)
        later = Reader.of(frames["held_out"], auditor.data, reading) if held_out is not None else None
        job = _Job(
            auditor, log.reader if log else None, later, outline.n, len(known.joined(outline.held_out)[0])
        )
        shared = parts.context.broadcast(job)
        if log is None:
            tallies = parts.map(lambda part: shared.value.tally(part))
        else:
            products, pairs = log.behaviour(len(known)), outline.lists * math.comb(outline.n, 2)
            measured, auditor.judge.distances = with_distances(
                parts, lambda part: shared.value.lists(part).codes, products, np.sort(listed), pairs
            )
            tallies = measured.map(lambda pair: shared.value.tally(*pair))
        return auditor.summary(tallies.treeReduce(add), outline.n, held_out is not None)


def _outline(parts: RDD, items: Ids, n: int | None, new_items: bool) -> _Outline:
    shared, nothing = parts.context.broadcast(items), _Outline(Ids.empty(), Ids.empty(), 0, 0)

    def outline(part: Part) -> _Outline:
        held_out = Ids.of(part["held_out"]["item"])[0] if "held_out" in part else Ids.empty()
        if "lists" not in part:
            return nothing._replace(held_out=held_out)
        lists = read_lists(part["lists"], shared.value, n, new_items=new_items)
        listed = lists.items.used(lists.codes[lists.codes >= 0])[0]
        return _Outline(listed, held_out, lists.codes.shape[1], len(lists.codes))

    found = parts.map(outline).treeAggregate(nothing, _Outline.merged, _Outline.merged)
    if not found.n:
        raise InputError("there are no lists to audit")
    return found


class _Job(NamedTuple):
    auditor: Auditor
    history: Reader | None  # None where the auditor holds the history
    held_out: Reader | None
    n: int
    held_out_items: int  # the catalogue, and those that only the held-out data knows

    def lists(self, part: Part) -> UserLists:
        items = self.auditor.data.items
        if "lists" not in part:
            return UserLists(Ids.empty(), items, np.empty((0, self.n), np.int32))
        return read_lists(part["lists"], items, self.n)

    def tally(self, part: Part, distances: Any = None) -> Tally:
        auditor, data, truth = self.auditor, self.auditor.data, None
        if self.held_out:
            users, histories = self.held_out.whole(part.get("held_out"))
            truth = users, replace(histories, n_items=self.held_out_items)
        if self.history:
            users, histories = self.history.known(part.get("history"))
            auditor = copy(auditor)
            auditor.data = replace(data, users=users, histories=histories.among(len(data.items)))
            auditor.judge = copy(auditor.judge)
            auditor.judge.distances = distances
        return auditor.tally(self.lists(part), truth)
