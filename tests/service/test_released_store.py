"""Stores of earlier releases open whole.

Release 0.1.0 wrote `released/events.db` while serving `popular` on LOG, and fitted `released/refitted.model`
after the store's first two events.
"""

import json
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, create_engine, text
from support.serving import EVERY_STORE, ask, in_process, listed, ok, post

import broaden
from broaden.store import open_store, schema
from broaden.store.database import MIGRATIONS
from broaden.store.location import database_url

RELEASED = Path(__file__).parent / "released"
MODEL = RELEASED / "refitted.model"
LOG = {"user": [1, 1, 2, 2, 3, 3, 3], "item": [1, 2, 2, 3, 3, 4, 5]}


def contents(location):
    """Each table's rows, without the columns that are null."""
    engine, tables = create_engine(database_url(str(location))), MetaData()
    with engine.connect() as connection:
        tables.reflect(connection, only=lambda name, _: name in schema.metadata.tables)
        rows = {
            name: connection.execute(table.select()).mappings().all() for name, table in tables.tables.items()
        }
    engine.dispose()
    return {name: [{k: v for k, v in row.items() if v is not None} for row in rows[name]] for name in rows}


@pytest.fixture
def released(events, tmp_path):
    """The released store, or on PostgreSQL the same rows in the released schema."""
    copy = shutil.copy(RELEASED / "events.db", tmp_path / "events.db")
    if "://" in events:
        engine = create_engine(database_url(events))
        with engine.begin() as connection:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(MIGRATIONS))
            command.upgrade(config, "1")
            connection.execute(schema.about.delete())
            for name, rows in contents(copy).items():
                for row in rows:
                    connection.execute(schema.metadata.tables[name].insert(), row)
            for name in ("events", "impressions", "showings"):
                connection.execute(text(f"ALTER SEQUENCE broaden_{name}_number_seq RESTART 100"))
        engine.dispose()
    return events


@EVERY_STORE
def test_migrating_keeps_every_row(released):
    before = contents(released)
    with open_store(released, write=True) as store:
        assert store.database.version == int(schema.VERSION)
    after = contents(released)
    assert {name: after[name] for name in before} == before and all(before.values())


@EVERY_STORE
def test_it_is_read_without_being_migrated(released):
    assert len(broaden.fit(LOG, "popular", events=released).data.histories.items) == 12
    assert [broaden.audit(released, MODEL)[name] for name in ("lists", "clicks", "conversions")] == [1, 1, 1]
    with open_store(released) as store:
        assert store.database.version == 1


def test_the_released_model_gets_only_the_later_events(released):
    with in_process(MODEL, released) as client:
        post(client, {"user": 1, "item": 4})
        visitors, store = client.service.deployments[0].visitors, client.service.store
        for user, weights in {"1": [1, 1, 2.322, 1], "guest": [1, -1, 1]}.items():
            history = visitors.get(user, store.state(user).revision, 0).history
            assert history.weights.tolist() == pytest.approx(weights, abs=1e-3)
        assert listed(client, "guest") == [3]
        assert ok(client.get("/v1/users/2"))["saved"] == {"variety": 0.25}


def test_a_service_waits_for_another_that_is_migrating(tmp_path, monkeypatch):
    monkeypatch.setattr("broaden.store.sqlite._LOCK_WAIT", 0.05)
    copy = shutil.copy(RELEASED / "events.db", tmp_path)

    def serve():
        with in_process(MODEL, copy) as client:
            return listed(client, "guest")

    with ThreadPoolExecutor() as pool, closing(sqlite3.connect(copy)) as migrating:
        migrating.execute("BEGIN IMMEDIATE")
        waiting = pool.submit(serve)
        assert not wait([waiting], timeout=1).done
        migrating.rollback()
        assert waiting.result() == [3]


@pytest.mark.parametrize(("release", "model"), [("00a3a66", "ease.broaden"), ("d1ee7be", "default.broaden")])
def test_the_larger_samples_keep_their_counts_and_their_users_arms(real_data, tmp_path, release, model):
    folder = real_data.parent / "released" / release
    if not folder.exists():
        pytest.skip("there is no folder `released` beside the real data")
    (expected,) = json.loads((folder / "expected.json").read_text())["stores"].values()
    store, model = shutil.copyfile(folder / "events.db", tmp_path / "events.db"), folder / model
    dealt = {row["user_id"]: row["arm"] for row in contents(store)["broaden_impressions"] if "arm" in row}
    for user in expected["saved_dials"]:
        dealt.pop(user, None)

    def arms(wide):
        with in_process(model, store, arms=["control:variety=0,reach=0", f"wide:{wide}"]) as client:
            return {user: ask(client, user, log=False)["arm"] for user in dealt}

    for _ in ("as released", "migrated"):
        result = broaden.audit(store, model)
        for arm in result["arms"]:
            assert arm.items() >= expected["arms"][arm["arm"]].items()
        assert result.items() >= expected["audit"].items() and len(result["arms"]) == 3
        assert arms("variety=0.4,reach=0.3") == dealt
    assert arms("variety=0.5,reach=0.3") != dealt
