"""Interactions that stay on the cluster. The driver learns their items, their scale and their totals."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from operator import add
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import RDD
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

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
from broaden.io.log import Log, read_log
from broaden.io.tables import open_sheet
from broaden.spark.frames import KEY, described, local, usual_quantities, without_columns
from broaden.spark.parts import in_order, kept, objects

_FEEDBACK_ROWS = 40_000
_SAMPLE_ROWS = 3_000_000
_DRAW = "draw"


@dataclass(frozen=True, eq=False)
class Reader:
    """Reads any part of one log as it would count within the whole, whatever that part alone suggests."""

    data: Dataset  # only its items and its feedback
    reading: Reading
    counts: bool  # whether what is called a rating is a quantity

    @classmethod
    def of(cls, frame: DataFrame, data: Dataset, reading: Reading) -> "Reader":
        """Make a reader in the terms of `data`. A sample tells ratings from counts, if `data` cannot."""
        reading, counts = _by_role(frame, reading), False
        if "rating" in frame.columns and not data.feedback.scale:
            sample = _with_draws(frame).orderBy(_DRAW).limit(_FEEDBACK_ROWS).toArrow()
            counts = len(sample) > 0 and "rating" not in _log(sample, reading).taken
        return cls(_bare(data.items, data.feedback), reading, counts)

    def whole(self, table: pa.Table | None) -> tuple[Ids, Histories]:
        """Read a part as `read_against` does."""
        if table is None:
            return self.data.users, self.data.histories
        users, histories = read_against(table, self.data, self._reading_of(table))
        if self.data.feedback.scale and histories.ratings is None:
            histories = replace(histories, ratings=np.full(len(histories.items), np.nan, np.float32))
        return users, histories

    def _reading_of(self, table: pa.Table) -> Reading:
        if "rating" not in table.column_names:
            return self.reading
        role = "quantity" if self.counts else "rating"
        return replace(self.reading, **{"rating_column": "none", f"{role}_column": "rating"})  # type: ignore[arg-type]

    def dataset(self, table: pa.Table, data: Dataset) -> Dataset:
        """Return `data` with the users of a part of its log, and their events."""
        users, histories, events = read_events(table, self.data, self._reading_of(table))
        return replace(data, users=users, histories=histories, log=events)

    def known(self, table: pa.Table | None) -> tuple[Ids, Histories]:
        """Read a part without the items that are not known."""
        users, histories = self.whole(table)
        return users, histories.among(len(self.data.items))


@dataclass(frozen=True, eq=False)
class ClusterLog:
    data: Dataset  # with totals, and with no users
    reader: Reader
    histories: RDD  # of Histories, a part of the users each
    sample: Dataset  # of some users, where the log has times

    def behaviour(self) -> RDD:
        """Return the rows by which items are compared."""
        raters = self.data.total("raters").sum()
        usual = float(self.data.total("absolute_ratings").sum() / raters) if raters else None
        return self.histories.map(lambda part: part.behaviour(usual))


@contextmanager
def cluster_log(
    source: DataFrame, frame: DataFrame, items: Any, vectors: Any, reading: Reading
) -> Iterator[ClusterLog]:
    """Read `frame`, which `interactions_in` made of `source`. Items are numbered in order of id."""
    with kept(objects({"log": _with_draws(frame)}, lambda part: part["log"])) as tables:
        reader = _survey(tables, _by_role(frame, reading))
        data = reader.data
        name = "rating" if reader.counts and "quantity" not in frame.columns else "quantity"
        if name in frame.columns:
            usual = usual_quantities(frame, name)
            data = replace(data, feedback=replace(data.feedback, usual_quantities=usual))
        data = described(data, source, reading, has_items=items is not None)
        data = read_dataset(data, local(items), local(vectors), reading)
        reader = replace(reader, data=_bare(data.items, data.feedback))
        shared = tables.context.broadcast(reader)
        with kept(tables.map(lambda table: shared.value.known(table)[1])) as histories:
            totals = histories.map(lambda part: Totals.of(part, shared.value.data.feedback)).treeReduce(add)
            sample = _sample(frame, tables, reader, data) if "time" in frame.columns else data
            tables.unpersist()
            if clock := Clock.of(sample.histories):
                trend = histories.map(partial(Trend.of, clock=clock)).treeReduce(add)
                stopped = stopped_items(
                    trend, lambda part: histories.map(part).treeReduce(add), data.items, {}
                )
                totals = replace(totals, trend=trend, stopped=stopped)
            if sample.log is not None and sample.log.times is not None:
                report_set_aside(clock, sample.log.times)
            yield ClusterLog(replace(data, totals=totals), reader, histories, sample)


def _sample(frame: DataFrame, tables: RDD, reader: Reader, data: Dataset) -> Dataset:
    """Return the data of as many users as the driver needs to learn how the log moves in time."""
    share = min(_SAMPLE_ROWS / tables.map(len).sum(), 1)
    table = in_order(frame.where(F.col(KEY) <= int(share * 2**64) - 2**63 - 1).toArrow())
    return reader.dataset(table, data) if table else data


def in_id_order(ids: Ids) -> Ids:
    return Ids(ids.values.take(pc.array_sort_indices(ids.values)))


def _by_role(frame: DataFrame, reading: Reading) -> Reading:
    """Drop the column options, but keep what naming the rating column says: that it holds ratings."""
    named = reading.rating_column is not None and "rating" in frame.columns
    return replace(without_columns(reading), rating_column="rating" if named else None)


def _with_draws(frame: DataFrame) -> DataFrame:
    """Add a hash of each pair, so that a sample is the same however the parts are cut and merged."""
    return frame.withColumn(_DRAW, F.xxhash64(KEY, "item"))


def _bare(items: Ids, feedback: Feedback) -> Dataset:
    return Dataset(Ids.empty(), items, Histories.empty(0, len(items)), Catalogue.empty(len(items)), feedback)


def _survey(tables: RDD, reading: Reading) -> Reader:
    """Find the items and the feedback, from each part's items and a few of its rows."""

    def outline(table: pa.Table) -> tuple[Ids, pa.Table]:
        return Ids.of(table["item"])[0], _feedback_rows(table, reading)

    def merged(first: Any, second: Any) -> Any:
        if first is None or second is None:
            return first or second
        return first[0].joined(second[0])[0], _feedback_rows(pa.concat_tables([first[1], second[1]]), reading)

    found = tables.map(outline).treeAggregate(None, merged, merged)
    if found is None:
        raise InputError("interactions: no row has both a user and an item")
    items, log = in_id_order(found[0]), _log(found[1], reading)
    feedback = Feedback.of(log.ratings, log.times, reading)
    return Reader(_bare(items, feedback), reading, "rating" not in log.taken)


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
