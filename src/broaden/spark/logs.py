"""Interactions that stay on the cluster. The driver learns their items, their scale and their totals."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from functools import partial
from operator import add, itemgetter, or_
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import RDD
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from broaden._numeric.cooccurrence import Cooccurrence
from broaden._numeric.sparse import Sparse
from broaden.data import arrow
from broaden.data.catalogue import Catalogue
from broaden.data.clock import Clock, report_set_aside
from broaden.data.dataset import Dataset
from broaden.data.feedback import Feedback
from broaden.data.histories import Histories
from broaden.data.ids import Ids
from broaden.data.reading import Reading
from broaden.data.stopped import stopped_items
from broaden.data.totals import Totals
from broaden.data.trend import Trend
from broaden.errors import InputError
from broaden.io.interactions import read_against, read_dataset, read_events
from broaden.io.log import Log, Pairs, read_log
from broaden.io.log_columns import ROLES
from broaden.io.tables import open_sheet
from broaden.spark.frames import KEY, described, has_id, keyed, local, rows_in, usual_quantities
from broaden.spark.parts import Part, in_order, kept, objects
from broaden.spark.products import Products

_FEEDBACK_ROWS = 40_000
_SAMPLE_ROWS = 3_000_000
_DRAW = "draw"


@dataclass(frozen=True, eq=False)
class Reader:
    """Reads any part of one log as it would count within the whole, whatever that part alone suggests."""

    data: Dataset  # only its items and its feedback
    reading: Reading

    @classmethod
    def of(cls, frame: DataFrame, data: Dataset, reading: Reading) -> "Reader":
        """Make a reader in the terms of `data`. A sample tells ratings from counts, if `data` cannot."""
        reading, taken = _by_role(frame, reading), {"rating": "rating"}
        if "rating" in frame.columns and not data.feedback.scale:
            sample = _with_draws(frame).orderBy(_DRAW).limit(_FEEDBACK_ROWS).toArrow()
            taken = _log(sample, reading).taken if len(sample) else taken
        return cls(_bare(data.items, data.feedback), _settled(frame, reading, taken))

    def whole(self, table: pa.Table | None) -> tuple[Ids, Histories]:
        """Read a part as `read_against` does."""
        if table is None:
            return self.data.users, self.data.histories
        users, histories = read_against(table, self.data, self.reading)
        if self.data.feedback.scale and histories.ratings is None:
            histories = replace(histories, ratings=np.full(len(histories.items), np.nan, np.float32))
        return users, histories

    def known(self, table: pa.Table | None) -> tuple[Ids, Histories]:
        """Read a part without the items that are not known."""
        users, histories = self.whole(table)
        return users, histories.among(len(self.data.items))


@dataclass(frozen=True, eq=False)
class ClusterLog:
    frame: DataFrame  # narrowed and keyed
    data: Dataset  # with totals, and with no users
    reader: Reader
    histories: RDD  # of Histories, a part of the users each
    sample: Dataset  # of some users, where the log has times

    def under(self, data: Dataset) -> "ClusterDataset":
        """Return `data`, which may have more items than ours, with these histories to sum."""
        return ClusterDataset(**{one.name: getattr(data, one.name) for one in fields(Dataset)}, cluster=self)

    def behaviour(self, width: int) -> Products:
        """Return the co-occurrence of the rows by which items are compared, among so many items."""
        raters = self.data.total("raters").sum()
        usual = float(self.data.total("absolute_ratings").sum() / raters) if raters else None
        return Products(self.histories.map(lambda part: part.among(width).behaviour(usual)), width)


@dataclass(frozen=True, eq=False)
class ClusterDataset(Dataset):
    """A dataset whose histories stay on the cluster, which sums their co-occurrence."""

    cluster: ClusterLog = field(kw_only=True)

    def summed(self, part: Callable[[Histories], Any]) -> Any:
        return self.cluster.histories.map(part).treeReduce(add)

    def sample(self, size: int, seed: int = 0) -> Dataset:
        return self.cluster.sample.sample(size, seed)

    def products(self, rows: Callable[[Histories], Sparse]) -> Cooccurrence:
        return Products(self.cluster.histories.map(rows), rows(self.histories).width)


@contextmanager
def history_in(
    history: Any, items: Any, vectors: Any, reading: Reading
) -> Iterator[tuple[Dataset, ClusterLog | None]]:
    """Read a history on the driver or, if it is a DataFrame, on the cluster."""
    if isinstance(history, DataFrame):
        with cluster_log(history, "history", items, vectors, reading) as log:
            yield log.data, log
    else:
        yield read_dataset(history, local(items), local(vectors), reading), None


@contextmanager
def cluster_log(
    source: DataFrame, what: str, items: Any, vectors: Any, reading: Reading
) -> Iterator[ClusterLog]:
    """Read a caller's log, which messages call `what`. Items are numbered in order of id."""
    frame = keyed(rows := rows_in(source, what, reading))
    with kept(objects({"log": _with_draws(frame)}, itemgetter("log"))) as tables:
        known, log = _survey(tables, by_role := _by_role(frame, reading))
        feedback = Feedback.of(log.ratings, log.times, by_role)
        if "quantity" in log.taken:
            feedback = replace(feedback, usual_quantities=usual_quantities(frame, log.taken["quantity"]))
        data = described(_bare(known, feedback), source, reading, has_items=items is not None)
        data = read_dataset(data, local(items), local(vectors), reading)
        reader = Reader(_bare(data.items, data.feedback), _settled(frame, by_role, log.taken))
        shared = tables.context.broadcast(reader)
        with kept(tables.map(lambda table: shared.value.known(table)[1])) as histories:

            def summed(part: Callable[[Histories], Any]) -> Any:
                return histories.map(part).treeReduce(add)

            totals = summed(lambda part: Totals.of(part, shared.value.data.feedback))
            sample = _sample(frame, tables, reader, data) if "time" in frame.columns else data
            tables.unpersist()
            if clock := Clock.of(sample.histories):
                trend = summed(partial(Trend.of, clock=clock))
                stopped = stopped_items(trend, summed, data.items, _guest_sales(rows, reading.date_format))
                totals = replace(totals, trend=trend, stopped=stopped)
            if sample.log is not None and sample.log.times is not None:
                report_set_aside(clock, sample.log.times)
            yield ClusterLog(frame, replace(data, totals=totals), reader, histories, sample)


def _sample(frame: DataFrame, tables: RDD, reader: Reader, data: Dataset) -> Dataset:
    """Return the data of as many users as the driver needs to learn how the log moves in time."""
    share = min(_SAMPLE_ROWS / tables.map(len).sum(), 1)
    if not (table := in_order(frame.where(F.col(KEY) <= int(share * 2**64) - 2**63 - 1).toArrow())):
        return data
    users, histories, events = read_events(table, reader.data, reader.reading)
    return replace(data, users=users, histories=histories, log=events)


def _guest_sales(rows: DataFrame, date_format: str | None) -> dict[str, float]:
    """Return each item's latest sale among the narrowed rows that have no user."""

    def latest(part: Part) -> dict[str, float]:
        sheet = open_sheet(part["guests"], "interactions")
        pairs = Pairs(sheet, Ids.empty(), np.full(sheet.size, -1), *sheet.ids("item"))
        return pairs.guest_sales({role: role for role in sheet.names}, date_format)

    by_item = keyed(rows.where(~has_id(rows, "user")).withColumn("user", F.col("item")))
    return objects({"guests": by_item}, latest).fold({}, or_)


def in_id_order(ids: Ids) -> Ids:
    return Ids(ids.values.take(pc.array_sort_indices(ids.values)))


def _by_role(frame: DataFrame, reading: Reading) -> Reading:
    """Drop the column options, but keep what naming the rating column says: that it holds ratings."""
    named = reading.rating_column is not None and "rating" in frame.columns
    unset: dict[str, Any] = {f"{role}_column": None for role in (*ROLES, "score")}
    return replace(replace(reading, **unset), rating_column="rating" if named else None)


def _settled(frame: DataFrame, reading: Reading, taken: dict[str, str]) -> Reading:
    """Have every part read the rating column as a sample's was `taken`: as ratings, or as quantities."""
    if "rating" not in frame.columns:
        return reading
    return replace(reading, rating_column=taken.get("rating", "none"), quantity_column=taken.get("quantity"))


def _with_draws(frame: DataFrame) -> DataFrame:
    """Add a hash of each pair, so that a sample is the same however the parts are cut and merged."""
    return frame.withColumn(_DRAW, F.xxhash64(KEY, "item"))


def _bare(items: Ids, feedback: Feedback) -> Dataset:
    return Dataset(Ids.empty(), items, Histories.empty(0, len(items)), Catalogue.empty(len(items)), feedback)


def _survey(tables: RDD, reading: Reading) -> tuple[Ids, Log]:
    """Return the items of all the parts, and the few rows that settle the feedback."""

    def outline(table: pa.Table) -> tuple[Ids, pa.Table]:
        return Ids.of(table["item"])[0], _feedback_rows(table, reading)

    def merged(first: Any, second: Any) -> Any:
        if first is None or second is None:
            return first or second
        return first[0].joined(second[0])[0], _feedback_rows(pa.concat_tables([first[1], second[1]]), reading)

    found = tables.map(outline).treeAggregate(None, merged, merged)
    if found is None:
        raise InputError("interactions: no row has both a user and an item")
    return in_id_order(found[0]), _log(found[1], reading)


def _log(table: pa.Table, reading: Reading) -> Log:
    return read_log(open_sheet(table, "interactions"), reading)


def _feedback_rows(table: pa.Table, reading: Reading) -> pa.Table:
    """Keep the rows that settle a log's feedback: the extremes of its ratings and times, and a sample."""
    if len(table) <= _FEEDBACK_ROWS:
        return table
    sheet, keep = open_sheet(table, "interactions"), np.zeros(len(table), bool)
    columns = [sheet.numbers("rating", "rating", gaps=True)] if "rating" in sheet.names else []
    if "time" in sheet.names:
        columns.append(sheet.times({role: role for role in sheet.names}, reading.date_format))
    for values in columns:
        if not np.isnan(values).all():
            keep[[np.nanargmin(values), np.nanargmax(values)]] = True
    keep[np.argpartition(arrow.to_numpy(table[_DRAW]), _FEEDBACK_ROWS)[:_FEEDBACK_ROWS]] = True
    return table.filter(arrow.from_numpy(keep))
