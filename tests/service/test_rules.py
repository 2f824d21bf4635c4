"""Rules under live stock and traffic."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event, Semaphore

import numpy as np
import pyarrow as pa
from support.serving import ask, in_process, listed, ok

import broaden
from broaden.pipeline import shares

USERS = [f"u{user}" for user in range(300)]


def test_solving_a_share_holds_up_no_other_request(client, model, monkeypatch):
    solved = listed(client, "u1", shares="brand=brand1=0.3", log=False)
    solve, started, release = shares.kept_candidates, Semaphore(0), Event()

    def stalled(*arguments):
        started.release()
        assert release.wait(120)
        return solve(*arguments)

    monkeypatch.setattr(shares, "kept_candidates", stalled)
    with ThreadPoolExecutor(12) as clients:
        new = [clients.submit(listed, client, "u1", shares=f"brand=brand2={0.2 + k / 50}") for k in range(12)]
        try:
            assert started.acquire(timeout=120)
            assert ok(client.get("/readyz")) and ok(client.get("/v1/search"))
            assert len(listed(client, "u2", n=101)) == 101
            assert listed(client, "u1", shares="brand=brand1=0.3", log=False) == solved
            assert not any(one.done() for one in new)
        finally:
            release.set()
    assert new[0].result() == model.recommend("u1", shares={"brand=brand2": 0.2})["item"].to_pylist()


def test_shares_follow_the_live_stock(model_file, tmp_path):
    brand = [f"i{item}" for item in range(1, 210, 8)]
    with in_process(model_file, tmp_path / "events.db") as client:
        query = {"n": 10, "shares": "brand=brand1=0.3", "log": False}
        before = [item for user in USERS for item in listed(client, user, **query)]
        ok(client.post("/v1/availability", json={"unavailable": sorted(brand, key=before.count)[13:]}))
        after = [item for user in USERS for item in listed(client, user, **query)]
        assert 0.29 <= np.isin(after, brand).mean() <= 0.32 and "notes" not in ask(client, "u1", **query)
        ok(client.post("/v1/availability", json={"unavailable": brand}))
        notes = ask(client, "u1", **query)["notes"]
    assert notes == ["the share 'brand=brand1' comes to about 0.0% of the slots, not 30.0%"]


def test_availability_overrides_the_stock_column_for_that_variant_alone(tmp_path):
    skus = [f"{product}-{size}" for product in "abc" for size in "SL"]
    items = {"sku": skus, "title": [f"Shirt {sku}" for sku in skus], "handle": [sku[0] for sku in skus]}
    items |= {"size": list("SL" * 3), "sale": list("nnnnyy"), "stock": [1, 1, 1, 1, 0, 0]}
    log = pa.table({"user": range(6), "item": ["a-S"] * 3 + ["b-S"] * 2 + ["c-S"]})
    broaden.fit(log, "popular", items=items, variants="handle").save(tmp_path / "m")
    with in_process(tmp_path / "m", tmp_path / "events.db") as client:
        assert listed(client, n=1, floors="sale=y=1") == ["a-S"]
        ok(client.post("/v1/availability", json={"available": ["c-L"]}))
        (row,) = ask(client, n=1, floors="sale=y=1")["items"]
        assert (row["item"], row["title"]) == ("c-L", "Shirt c-L")
        assert listed(client, n=1, floors="sale=y=1", where="size=S") == ["a-S"]


def test_an_item_that_stopped_selling_is_lifted_once_it_is_said_to_be_available(tmp_path):
    rng, chances = np.random.default_rng(0), 1 / (np.arange(200) + 10)
    items, days = rng.choice(200, 12_000, p=chances / chances.sum()), rng.random(12_000) * 365
    log = pa.table({"user": rng.integers(0, 400, 12_000), "item": items, "time": 1.6e9 + days * 86400})
    table = {"item": range(200), "kind": ["gift" if item in (50, 51) else "plain" for item in range(200)]}
    broaden.fit(log.filter((items % 5 > 0) | (days < 180)), "popular", items=table).save(tmp_path / "m")
    with in_process(tmp_path / "m", tmp_path / "events.db") as client:
        assert {50, 51} & set(listed(client, n=2, floors="kind=gift=2")) == {51}
        ok(client.post("/v1/availability", json={"available": [50]}))
        assert sorted(listed(client, n=2, floors="kind=gift=2")) == [50, 51]
