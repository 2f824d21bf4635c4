"""The tables. A change here needs a migration, and a test checks that the two agree.

Ids are text, in the spelling of `key_of`. Times are seconds since 1970. A column's `since` is the version
that added it.

A model records which events it has read as the last `sequence` of each `producer`. A producer has a random
name and commits one batch after another, so that record needs no lock, and stays true when a backup is
restored or the row numbers start again. For an event with no producer, the store's identity and the event's
`number` stand in.
"""

from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Index, Integer, MetaData, Table, Text

VERSION = "3"  # of the last migration
VERSION_TABLE = "broaden_version"
DIALS = "variety", "reach", "method", "reach_method"  # the settings that each list is logged with

metadata = MetaData()


def _number() -> Column:
    return Column("number", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)


# One row.
about = Table(
    "broaden_about",
    metadata,
    Column("identity", Text, primary_key=True),
    Column("stock_revision", BigInteger, nullable=False),
    Column("deletions", Text),  # a new random value whenever events are deleted
)

users = Table(
    "broaden_users",
    metadata,
    Column("user_id", Text, primary_key=True),
    Column("revision", Text),  # a new random value whenever the user's events change
    Column("dials", JSON(none_as_null=True)),
)

events = Table(
    "broaden_events",
    metadata,
    _number(),
    Column("user_id", Text, nullable=False),
    Column("item_id", Text, nullable=False),
    Column("event", Text),
    Column("rating", Double),
    Column("time", Double, nullable=False),
    Column("event_id", Text),
    Column("request_id", Text),
    Column("producer", Text, info={"since": 2}),
    Column("sequence", BigInteger, info={"since": 2}),
    Column("quantity", Double, info={"since": 3}),
    Index("broaden_events_once", "user_id", "event_id", unique=True),
    sqlite_autoincrement=True,  # no number is used twice
)

impressions = Table(
    "broaden_impressions",
    metadata,
    _number(),
    Column("request_id", Text, nullable=False),
    Column("time", Double, nullable=False),
    Column("user_id", Text),
    Column("route", Text, nullable=False),
    Column("arm", Text),
    Column("variety", Double, nullable=False),
    Column("reach", Double, nullable=False),
    Column("method", Text, nullable=False),
    Column("reach_method", Text, nullable=False),
    Column("page", Integer, nullable=False),
    Column("items", Text, nullable=False),  # a JSON array
    Column("experiment", Integer, info={"since": 3}),  # the one that its service was running
    Column("shelf", Text, info={"since": 3}),
    Index("broaden_impressions_by_user", "user_id"),
    Index("broaden_impressions_by_time", "time"),
)

experiments = Table(
    "broaden_experiments",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("arms", JSON, nullable=False),  # each one's name, settings and share
    Column("seed", Integer, nullable=False),  # of the hash that deals users out
    Column("started", Double, nullable=False),
    Column("ended", Double),
)

# The impressions that count towards fading and exposure: each of a user's different lists in each period.
showings = Table(
    "broaden_showings",
    metadata,
    _number(),
    Column("user_id", Text),  # for a request with no user, a space and a hash of its history
    Column("period", Double, nullable=False),  # when it began
    Column("page", Integer, nullable=False),
    Column("reach", Double, nullable=False),  # 0 unless the method was `exposure`
    Column("items", Text, nullable=False),
    Column("digest", BigInteger, info={"since": 3}),  # a hash of the items
    Index("broaden_showings_once", "user_id", "period", "digest", unique=True),
    Index("broaden_showings_by_period", "period"),
)

stock = Table(
    "broaden_stock",
    metadata,
    Column("item_id", Text, primary_key=True),
    Column("available", Boolean, nullable=False),
    Column("revision", BigInteger, nullable=False),
    Index("broaden_stock_by_revision", "revision"),
)

# What `PUT /v1/items` was given. Its revisions are counted with the stock's.
items = Table(
    "broaden_items",
    metadata,
    _number(),
    Column("item_id", Text, nullable=False),
    Column("fields", Text),  # a JSON object with the latest field last; null once they were dropped
    Column("revision", BigInteger, nullable=False),
    Index("broaden_items_once", "item_id", unique=True),
    Index("broaden_items_by_revision", "revision"),
)
