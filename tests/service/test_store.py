"""The store's schema, and reading it back with `fit` and `audit`."""

import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pyarrow as pa
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import text
from support.serving import EVERY_STORE, ask, in_process, listed, ok, post, refusal

import broaden
from broaden.cli import main
from broaden.store import open_store, schema
from broaden.store.database import MIGRATIONS
from broaden.store.export import stored_interactions

EVENTS = [
    {"user": "u1", "item": "i51", "event": "purchase"},
    {"user": "u1", "item": "i51", "event": "click"},
    {"user": "u2", "item": "i2", "rating": 1.0},
    {"user": "visitor", "item": "i3"},
    {"user": "visitor", "item": "i8", "event": "like"},
]


@EVERY_STORE
def test_migrations_give_the_schema(events):
    assert ScriptDirectory(str(MIGRATIONS)).get_current_head() == schema.VERSION
    with open_store(events, write=True) as store, store.database.connection() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert compare_metadata(context, schema.metadata) == []


@EVERY_STORE
def test_a_later_schema_is_refused(events):
    with open_store(events, write=True) as store, store.database.transaction() as connection:
        connection.execute(text("UPDATE broaden_version SET version_num = '99'"))
    with pytest.raises(broaden.InputError, match=r"schema version 99.*upgrade broaden"):
        open_store(events, write=True)


def test_what_is_no_store_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("precious " * 100)
    with pytest.raises(broaden.InputError, match="not a database"):
        open_store(tmp_path / "notes.txt", write=True)
    assert (tmp_path / "notes.txt").read_text() == "precious " * 100
    with closing(sqlite3.connect(tmp_path / "shop.db")) as other:
        other.execute("CREATE TABLE orders (x)")
    before = (tmp_path / "shop.db").read_bytes()
    with pytest.raises(broaden.InputError, match="not one that `broaden serve` has written to"):
        broaden.fit(tmp_path / "shop.db")
    assert (tmp_path / "shop.db").read_bytes() == before


@pytest.mark.parametrize(
    "location",
    [
        "postgresql://me:secret@/shop?host=/nowhere",
        "postgresql:///shop?host=/nowhere&password=secret",
        "postgresql://me:pa@secret@/shop?host=/nowhere",
        "postgresql:/me:secret@127.0.0.1/shop",
        "jdbc:postgresql://127.0.0.1/shop?password=secret",
        "me:secret@127.0.0.1/shop",
        "host=/nowhere dbname=shop password=secret",
        "password='a secret' host=/nowhere",
        "host=/nowhere password=my secret",
        "Host=/nowhere;Database=shop;Password=secret",
        "host=/nowhere;password=secret",
    ],
)
def test_a_password_is_in_no_message_and_no_file_name(location, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(broaden.InputError) as raised:
        open_store(location, write=True)
    assert "secret" not in str(raised.value) and not list(tmp_path.iterdir())


def test_a_connection_string_is_postgresql(model_file, postgres):
    from psycopg.conninfo import conninfo_to_dict, make_conninfo

    keywords = make_conninfo(**conninfo_to_dict(postgres))
    with in_process(model_file, keywords) as client:
        post(client, *EVENTS)
    for location in (postgres, keywords):
        assert len(broaden.fit(location, "popular").data.users) == 3


def test_an_old_sqlite_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(broaden.InputError, match=r"needs SQLite 3\.35"):
        open_store(tmp_path / "events.db", write=True)
    assert not list(tmp_path.iterdir())


def test_the_service_outlives_its_connections(model_file, postgres):
    others = "application_name = current_setting('application_name') AND pid <> pg_backend_pid()"
    with in_process(model_file, postgres) as client, open_store(postgres) as store:
        first = listed(client, "u1")
        store.database.rows(text(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}"))
        post(client, {"user": "u1", "item": first[0]})
        assert first[0] not in listed(client, "u1")


@EVERY_STORE
def test_a_store_that_refuses_gives_503_and_loses_no_impression(client):
    database = client.service.store.database

    def rename(*pairs):
        with database.transaction() as connection:
            for old, new in pairs:
                connection.execute(text(f"ALTER TABLE {old} RENAME TO {new}"))

    rename(("broaden_events", "a"), ("broaden_impressions", "b"))
    assert "event store" in refusal(client.post("/v1/events", json=EVENTS), 503)
    listed(client, "u7")
    with pytest.raises(broaden.InputError):
        client.service.impressions.flush()
    rename(("a", "broaden_events"), ("b", "broaden_impressions"))
    client.service.impressions.flush()
    assert database.rows(text("SELECT user_id FROM broaden_impressions")) == [("u7",)]


def entries(model, user):
    history = model.data.histories.take(model.data.users.encode([user]))
    return dict(zip(model.data.items.plain(history.items), history.weights.round(4).tolist(), strict=True))


@EVERY_STORE
def test_closing_the_loop_counts_each_event_once(model_file, planted, planted_items, events, tmp_path):
    served = shutil.copy(model_file, tmp_path / "model.broaden")
    with in_process(served, events) as client:
        assert broaden.fit(planted, "popular", events=events).data.histories.items.size == len(planted)
        post(client, *EVENTS, {"user": "visitor", "item": "brand-new"})
        refitted = broaden.fit(planted.drop_columns("time"), items=planted_items, events=events)
        later = [event | {"time": int(client.clock.now)} for event in EVENTS]
        rows = [row | {"event": None} for row in planted.to_pylist()] + later
        together = broaden.fit(
            pa.Table.from_pylist([*rows, {"user": "visitor", "item": "brand-new"}]), "popular"
        )
        for user in ("u1", "u2", "u3", "visitor"):
            assert entries(refitted, user) == entries(together, user)

        post(client, {"user": "visitor", "item": "i13"})
        refitted.save(served)
        assert ok(client.post("/v1/model/reload"))["users"] == 301
        for user, history in (("u1", None), ("visitor", ["i13"])):
            scores = refitted.recommend(user, history=history)["score"].to_pylist()
            assert [row["score"] for row in ask(client, user)["items"]] == scores


@EVERY_STORE
def test_fit_on_the_store_alone(client, events, tmp_path, capsys):
    assert main(["fit", events, "-o", str(tmp_path / "out")]) == 2
    assert "no events yet" in capsys.readouterr().err
    post(client, *({"user": user, "item": item} for user in range(5) for item in (user, 9)))
    assert main(["fit", events, "-o", str(tmp_path / "out")]) == 0
    data = broaden.load(tmp_path / "out").data
    assert data.users.values.to_pylist() == list(range(5)) and len(data.histories.items) == 10
    again = broaden.fit(events, events=events).data.histories
    assert np.array_equal(again.weights, data.histories.weights)


@EVERY_STORE
def test_a_fit_beside_writers_misses_no_event(events):
    def write(store, name):
        for k in range(25):
            row = {"user_id": name, "item_id": str(k), "time": 1.7e9}
            store.add_events([row | dict.fromkeys(["event", "rating", "event_id", "request_id"])])

    with open_store(events, write=True) as store, ThreadPoolExecutor() as pool:
        writers, read, absorbed = [pool.submit(write, store, name) for name in "abc"], 0, {}
        while True:
            done = all(writer.done() for writer in writers)
            table, absorbed = stored_interactions(events, absorbed)
            read += len(table)
            if done:
                break
    assert read == 75


def test_pgbouncer_gets_no_prepared_statement_and_no_session_state(model_file, pgbouncer):
    import psycopg

    def shop(user):
        for item in listed(client, user, n=8):
            post(client, {"user": user, "item": item})
            assert item not in listed(client, user)

    with in_process(model_file, pgbouncer) as client, ThreadPoolExecutor(8) as pool:
        list(pool.map(shop, [f"u{k}" for k in range(16)]))
        with psycopg.connect(pgbouncer, autocommit=True, prepare_threshold=None) as other:
            left = "SELECT current_setting('lock_timeout'), count(*) FROM pg_prepared_statements"
            assert {other.execute(left).fetchone() for _ in range(20)} == {("0", 0)}


@EVERY_STORE
def test_services_that_start_together_share_one_experiment(model, model_file, events):
    def serve(user):
        with in_process(model_file, events, arms=["control", "wide:variety=0.5"]) as client:
            return listed(client, user)

    with ThreadPoolExecutor() as pool:
        assert all(pool.map(serve, "abcd"))
    result = broaden.audit(events, model)
    assert len(result["experiments"]) == 1 and result["lists"] == 4


def test_audit_of_lists_takes_a_model_as_their_history(model, model_file, planted, planted_items):
    lists = model.recommend(n=5)
    expected = broaden.audit(lists, planted.drop_columns("time"), items=planted_items)
    assert broaden.audit(lists, model_file) == broaden.audit(lists, model) == expected
