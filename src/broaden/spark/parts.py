"""Runs the library on executors: sends them the model, and hands them the rows in parts of whole users."""

import os
import pickle
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, lru_cache, reduce
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from py4j.protocol import Py4JJavaError
from pyspark import RDD, SparkContext, SparkFiles, StorageLevel, TaskContext
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import BinaryType, StructField, StructType

from broaden import modelfile
from broaden.errors import InputError
from broaden.pipeline.fitted import Fitted
from broaden.reranking import Ranker
from broaden.spark.frames import KEY

PART_ROWS = 2**19
_SHIPPED: WeakKeyDictionary[Any, dict[str, str]] = WeakKeyDictionary()  # file names by application

Part = dict[str, pa.Table]  # the same users' rows of each table that has any


def map_parts(
    frames: Mapping[str, DataFrame], work: Callable[[Part], Iterable[pa.Table]], schema: StructType
) -> DataFrame:
    """Return the tables that `work` makes of each part. One shuffle brings each user's rows together."""
    columns = {name: frame.columns[1:] for name, frame in frames.items()}
    sides = [
        frame.select(KEY, *(F.col(column).alias(f"{name}_{column}") for column in columns[name]))
        for name, frame in frames.items()
    ]
    rows = reduce(lambda first, second: first.unionByName(second, allowMissingColumns=True), sides)
    has_vectors = any("vector" in own for own in columns.values())  # such rows are a hundred times as large
    wanted, size = to_arrow_schema(schema), PART_ROWS // 32 if has_vectors else PART_ROWS

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        _use_own_cores()
        try:
            for table in _whole_users(batches, size):
                for result in work(_separated(table, columns)):
                    yield from result.cast(wanted).to_batches()
        except InputError as error:
            raise _without_row(str(error)) from None

    return rows.repartition(KEY).sortWithinPartitions(KEY).mapInArrow(run, schema)


def objects(frames: Mapping[str, DataFrame], make: Callable[[Part], Any]) -> RDD:
    """Return the Python object that `make` makes of each part."""
    schema = StructType([StructField("pickled", BinaryType())])
    pickled = map_parts(frames, lambda part: [pa.table({"pickled": [pickle.dumps(make(part), 5)]})], schema)
    return pickled.rdd.map(lambda row: _unpickled(row[0]))


def regrouped(pairs: RDD, then: Callable[[int, Iterator[Any]], Iterable[Any]], partitions: int) -> RDD:
    """Group rows of (key, turn, value) by key, and apply `then` to each key's values, in order of turn.

    This is a DataFrame shuffle because that of an RDD buffers by count, and these values are large.
    """
    rows = pairs.map(lambda row: (row[0], row[1], pickle.dumps(row[2], 5)))
    frame = SparkSession.active().createDataFrame(
        rows, "key long, turn int, value binary", verifySchema=False
    )

    def run(rows: Iterable[Any]) -> Iterator[Any]:
        for key, group in groupby(rows, itemgetter(0)):
            yield from then(key, (_unpickled(row[2]) for row in group))

    return frame.repartition(partitions, "key").sortWithinPartitions("key", "turn").rdd.mapPartitions(run)


@contextmanager
def kept(parts: RDD) -> Iterator[RDD]:
    """Keep an RDD on the executors' disks, for several passes."""
    try:
        yield parts.persist(StorageLevel.DISK_ONLY)
    finally:
        parts.unpersist()


@contextmanager
def plain_errors() -> Iterator[None]:
    """Raise an executor's `InputError` as the one line that it would be on one machine."""
    try:
        yield
    except (Py4JJavaError, PySparkException) as error:
        if found := re.search(r"broaden\.errors\.InputError: (.*)", str(error)):
            raise _without_row(found[1]) from None
        raise


@cache
def _outbox() -> TemporaryDirectory:
    """Return the folder from which the driver serves model files, also to executors that start later."""
    return TemporaryDirectory(prefix="broaden-")


def opened(given: Any, what: str) -> Fitted:
    """Return the state of a model or a re-ranker, or of the file at that path."""
    if isinstance(given, str | os.PathLike):
        return modelfile.read(given)
    if not isinstance(given, Ranker):
        raise InputError(f"{what} must be a Model, a Reranker or the path of one, not {type(given).__name__}")
    return given._fitted


def ship(model: Fitted, context: SparkContext) -> str:
    """Send the model to the executors, once, and return the name under which they find it."""
    names = _SHIPPED.setdefault(model, {})
    if context.applicationId not in names:
        path = Path(_outbox().name, f"{uuid4().hex}.broaden")
        modelfile.write(model, path)
        context.addFile(str(path))
        names[context.applicationId] = path.name
    return names[context.applicationId]


@lru_cache(maxsize=2)
def shipped(name: str) -> Fitted:
    """Return a model on an executor, whose Python processes share one memory map of its file."""
    return modelfile.read(SparkFiles.get(name), mapped=True)


def in_order(table: pa.Table) -> pa.Table:
    """Sort rows by user and then by value, since the order in which Spark hands them over is chance."""
    return table.sort_by(
        [(name, "ascending") for name in table.column_names if name != "vector"]
    ).drop_columns(KEY)


def _without_row(message: str) -> InputError:
    """Return the error without its row number, which counts within a part and would mislead."""
    return InputError(re.sub(r", row [\d,]+:", ":", message, count=1))


def _use_own_cores() -> None:
    task = TaskContext.get()
    os.environ.setdefault("BROADEN_THREADS", str(max(int(task.cpus()), 1) if task else 1))


def _unpickled(content: bytes) -> Any:
    _use_own_cores()
    return pickle.loads(content)


def _whole_users(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.Table]:
    """Yield tables of about `size` rows that split no user, from batches that are sorted by key."""
    waiting: list[pa.RecordBatch] = []
    rows = 0
    for batch in batches:
        keys = batch[KEY].to_numpy()
        if rows + len(batch) > size and (cut := int(np.searchsorted(keys, keys[-1]))):
            yield pa.Table.from_batches([*waiting, batch[:cut]])
            waiting, rows, batch = [], 0, batch[cut:]
        waiting.append(batch)
        rows += len(batch)
    if rows:
        yield pa.Table.from_batches(waiting)


def _separated(table: pa.Table, columns: Mapping[str, list[str]]) -> Part:
    part = {}
    for name, own in columns.items():
        side = table.select([KEY, *(f"{name}_{column}" for column in own)]).rename_columns([KEY, *own])
        side = side.filter(pc.is_valid(side["user"])) if len(columns) > 1 else side
        if len(side):
            part[name] = in_order(side.combine_chunks())
    return part
