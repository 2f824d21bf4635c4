"""Narrows a caller's DataFrames to the columns that have a role, and keys them by user."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, FractionalType, IntegralType, StructType

from broaden.data import arrow
from broaden.data.catalogue import Catalogue
from broaden.data.dataset import Dataset
from broaden.data.ids import GAPS, WHOLE, Ids
from broaden.data.names import best_matches
from broaden.data.numbers import TRUTHS
from broaden.data.quantities import UsualQuantities
from broaden.data.reading import Reading
from broaden.errors import InputError
from broaden.io import exports
from broaden.io.candidates import is_search, score_columns
from broaden.io.columns import asked_columns, find_columns, report
from broaden.io.log_columns import LogColumns, facts_in_log, log_columns
from broaden.io.profile import SAMPLE_ROWS
from broaden.io.roles import RATING_EVENT
from broaden.io.sheet import Sheet, rows_of
from broaden.io.vectors import vector_column

SEARCH = "is_search"  # in the metadata of the candidates' user column
KEY = "key"  # the hash by which `sample_order` orders users
_ITEM = "(item)"
_YES = ["1", "1.0", *(text for text, number in TRUTHS.items() if number == "1")]


def local(table: Any) -> Any:
    """Collect a table about items, which the driver may hold. Vector columns become lists."""
    return _with_arrays(table).toArrow() if isinstance(table, DataFrame) else table


def _with_arrays(table: DataFrame) -> DataFrame:
    from pyspark.ml.functions import vector_to_array

    vectors = [field.name for field in table.schema if field.dataType.simpleString() == "vector"]
    return table.withColumns({name: vector_to_array(_column(name)) for name in vectors})


def interactions_in(frame: DataFrame, what: str, reading: Reading) -> DataFrame:
    """Narrow a log to its roles, and key the rows that have both a user and an item."""
    return keyed(rows_in(frame, what, reading))


def rows_in(frame: DataFrame, what: str, reading: Reading) -> DataFrame:
    """Narrow a log to its roles, as `read_log` would read it."""
    frame, sheet, found = _unpacked(frame, what, reading)
    report(sheet, found.used)
    columns = {role: _column(name) for role, name in found.taken.items()}
    if found.flags:
        columns["event"] = F.lit(found.unflagged).cast("string")
        for event, name in found.flags.items():
            is_set = F.lower(F.trim(_column(name).cast("string"))).isin(_YES)
            columns["event"] = F.when(is_set, event).otherwise(columns["event"])
    elif "rating" in found.guessed:  # beside events, a rating may be missing
        columns.setdefault("event", F.lit(None).cast("string"))
    if found.by_event:
        is_rating = F.coalesce(columns["event"].cast("string").rlike(RATING_EVENT), F.lit(True))
        columns["rating"] = F.when(is_rating, columns["rating"])
    if "time" in found.guessed and reading.half_life is None and reading.date_format is None:
        try:
            sheet.times(found.taken)
        except InputError:
            del columns["time"]
    if reading.ordered and "time" not in columns:
        raise InputError(f"{what}: a Spark table has no order of its own, so it needs a time column")
    users, codes = sheet.ids(found.taken["user"])
    if guests := users.texts(exports.guest_codes(sheet, users, codes)):
        columns["user"] = F.when(~_spelling(frame, found.taken["user"]).isin(guests), columns["user"])
    statuses = {name: _without_gaps(_column(name)) for name in found.statuses}
    items = sheet.ids(found.taken["item"])[1]
    if order := exports.order_lines(sheet, found.taken, codes, items, bool(statuses)):
        key = _column(order[0])

        def filled(given: Column) -> Column:
            shared = F.when(_without_gaps(key).isNotNull(), F.min(given).over(Window.partitionBy(key)))
            return F.coalesce(given, shared)

        columns |= {
            role: filled(_without_gaps(columns[role]))
            for role in columns.keys() & {"user", *exports.OF_AN_ORDER}
        }
        statuses |= {
            name: filled(statuses[name]) for name in exports.only_on_first_rows(sheet, statuses, order[1])
        }
    for name, labels in found.statuses.items():
        is_undone = statuses[name].isin(labels) if labels else statuses[name].isNotNull()
        columns["status"] = F.when(is_undone, "cancelled").otherwise(columns.get("status"))
    return _narrowed(frame, columns)


def _unpacked(frame: DataFrame, what: str, reading: Reading) -> tuple[DataFrame, Sheet, LogColumns]:
    """Give each product in a row's list its own row, and find the columns."""
    if lists := exports.product_lists(sheet := _sampled(frame, what)):
        name, fields = lists[0], [field.name for field in lists[1].type.value_type]
        if not isinstance(frame.schema[name].dataType, ArrayType):
            raise InputError(f"{what}: column {name!r} holds JSON as text; parse it with from_json first")
        frame = frame.withColumn(name, F.explode_outer(_column(name)))
        own = {field: _column(name)[field] for field in fields}
        merged = {
            field: F.coalesce(own[field], _column(field))
            for field in fields
            if field in frame.columns and field not in exports.OF_AN_EVENT
        }
        frame = frame.withColumns(
            merged | {f"{name}.{field}": own[field] for field in fields if field not in merged}
        ).drop(name)
        sheet = _sampled(frame, what)
    found = log_columns(sheet, reading)
    items = _column(name := found.taken["item"])
    if mark := exports.item_separator(sheet, name):
        ids = F.split(F.btrim(items, F.lit("[]")), re.escape(mark))
        items = F.transform(ids, lambda each: F.btrim(each, F.lit("\"' ")))
    if mark or isinstance(frame.schema[name].dataType, ArrayType):
        frame = frame.withColumn(name, F.explode_outer(items))
        sheet = _sampled(frame, what)
    return frame, sheet, found


def described(data: Dataset, frame: DataFrame, reading: Reading, has_items: bool) -> Dataset:
    """Note how a log is read. Without an item table, describe the items as `catalogue_in_log` does."""
    frame, sheet, found = _unpacked(frame, "interactions", reading)
    used, items = found.used, data.items
    taken = {} if has_items else facts_in_log(sheet, used, reading)
    data = replace(data, columns=used | taken, reading=reading.stored())
    if not taken:
        return data
    columns = {
        name: _column(name).cast("string") if role == "title" else _column(name)
        for role, name in taken.items()
    }
    commonest = [F.mode(_without_gaps(column), True).alias(name) for name, column in columns.items()]
    table = frame.groupBy(_column(used["item"]).alias(_ITEM)).agg(*commonest).toArrow()
    rows = np.full(len(items) + 1, -1)
    rows[items.encode(table[_ITEM])] = np.arange(len(table))
    table = arrow.take(table.drop_columns(_ITEM), rows[:-1])
    return replace(data, catalogue=Catalogue(table, len(items), taken.get("title"), taken.get("category")))


def usual_quantities(frame: DataFrame, name: str) -> UsualQuantities | None:
    """Learn each item's usual quantity from a narrowed log, as `UsualQuantities.of` does on one machine."""
    quantity = F.col(name).try_cast("float")
    rows = frame.select(_spelling(frame, "item").alias("item"), quantity.alias("quantity"))
    rows = rows.where((F.col("quantity") > 0) & ~F.isnan("quantity"))
    median = F.expr("percentile_disc(0.5) WITHIN GROUP (ORDER BY quantity)").cast("float")
    table = rows.groupBy("item").agg(median.alias("median"), F.count("*").alias("rows")).toArrow()
    items = Ids.of(table["item"])[0]
    return UsualQuantities.of_medians(items, arrow.to_numpy(table["median"]), arrow.to_numpy(table["rows"]))


def users_in(frame: DataFrame, reading: Reading) -> DataFrame:
    """Narrow to user ids, or to interactions where there is an item column too."""
    sheet = _sampled(frame, "users")
    if len(sheet.names) == 1:
        return keyed(frame.toDF("user"))
    if best_matches(sheet.names, "item") if reading.item_column is None else reading.item_column != "none":
        return interactions_in(frame, "users", reading)
    taken = find_columns(sheet, ["user"], asked_columns(sheet, ["user"], reading, strict=True), ["user"])
    report(sheet, taken)
    return keyed(frame.select(_column(taken["user"]).alias("user")))


def ordered_in(
    frame: DataFrame, what: str, reading: Reading, are_lists: bool = False, with_vectors: bool = False
) -> DataFrame:
    """Narrow candidates or lists. One array of records a user, as Spark's ALS gives, is unpacked."""
    nested = [
        field.name
        for field in _checked(frame, what).schema
        if isinstance(field.dataType, ArrayType) and isinstance(field.dataType.elementType, StructType)
    ]
    if len(nested) == 1 and not best_matches(frame.columns, "item"):
        frame = frame.select("*", F.inline(_column(nested[0]))).drop(nested[0])
    sheet = _sampled(frame, what)
    taken, lower = score_columns(sheet, reading, Ids.empty(), are_lists)
    if len(taken) < 3:
        raise InputError(f"{what}: a Spark table has no order of its own, so it needs a rank or score column")
    if with_vectors and (name := vector_column(sheet)):
        taken["vector"] = name
        frame = _with_arrays(frame)
    report(sheet, taken)
    columns = {role: _column(name) for role, name in taken.items()}
    if lower != ("rank" in taken):
        values = columns.pop("rank" if "rank" in taken else "score")
        columns["score"] = -values if lower else values
    return keyed(_narrowed(frame, columns)).withMetadata("user", {SEARCH: is_search(sheet, taken)})


def first_users(frame: DataFrame, count: int, most_rows: float = np.inf) -> pa.Table:
    """Collect the rows of the first `count` users in sample order, or of fewer if they pass `most_rows`."""
    sizes = frame.groupBy(KEY).count().orderBy(KEY).limit(count).toArrow()
    fitting = int(np.searchsorted(sizes["count"].to_numpy().cumsum(), most_rows, "right"))
    last = sizes[KEY][max(fitting, 1) - 1].as_py() if len(sizes) else 0
    return frame.where(F.col(KEY) <= last).toArrow()


def _checked(frame: Any, what: str) -> DataFrame:
    if not isinstance(frame, DataFrame):
        raise InputError(f"{what}: expected a Spark DataFrame, not {type(frame).__name__}")
    return frame


def _column(name: str) -> Column:
    return F.col(f"`{name.replace('`', '``')}`")


def _without_gaps(column: Column) -> Column:
    return F.when(~column.cast("string").isin(*GAPS), column)


def _sampled(frame: DataFrame, what: str) -> Sheet:
    """Stand in for a DataFrame with its first rows."""
    sample = local(_checked(frame, what).limit(SAMPLE_ROWS))
    return Sheet(
        what, frame.columns, len(sample), lambda name: sample[frame.columns.index(name)], rows_of(what)
    )


def _narrowed(frame: DataFrame, columns: dict[str, Column]) -> DataFrame:
    return frame.select(*(column.alias(role) for role, column in columns.items()))


def keyed(frame: DataFrame) -> DataFrame:
    """Key narrowed rows by user. Those that lack an id go now, before they all crowd into one task."""
    for role in {"user", "item"}.intersection(frame.columns):
        frame = frame.where(has_id(frame, role))
    return frame.select(F.xxhash64(_spelling(frame, "user")).alias(KEY), "*")


def has_id(frame: DataFrame, role: str) -> Column:
    whole = isinstance(frame.schema[role].dataType, IntegralType)
    return F.col(role).isNotNull() & (F.lit(True) if whole else ~_spelling(frame, role).isin(*GAPS))


def _spelling(frame: DataFrame, name: str) -> Column:
    """Spell ids as `ids.key_of` does, so that all the forms of one id meet in one part."""
    column, kind = _column(name), frame.schema[name].dataType
    if isinstance(kind, IntegralType):
        return column.cast("string")
    if isinstance(kind, FractionalType):
        whole = column.try_cast("long")
        return F.when(column == whole, whole.cast("string")).otherwise(column.cast("string"))
    return F.regexp_replace(F.btrim(column.cast("string"), F.lit(" \t\r\n\u00a0")), WHOLE, "$1")
