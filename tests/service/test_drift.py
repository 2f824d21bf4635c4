"""The gauges that tell when to refit."""

import os

import numpy as np
import pytest
from support.serving import gauges, in_process, listed, ok, post

import broaden
from broaden.store.database import StoreError


def test_age_and_unknown_shares_until_a_refit(model, planted, events, tmp_path):
    model.save(path := tmp_path / "model")
    with in_process(path, events) as client:
        client.clock.now = path.stat().st_mtime + 90
        found = gauges(client)
        assert found["model_age_seconds"] == pytest.approx(90) and found["store_up"] == 1
        assert found["recent_events"] == found["unknown_item_share"] == found["live_sample.ndcg"] == 0
        pairs = [("u1", "i1"), ("u2", "new"), ("v", "i1"), ("w", "i2")]
        post(client, *({"user": user, "item": item} for user, item in pairs))
        found = gauges(client)
        assert [found[name] for name in ("recent_events", "unknown_item_share", "unknown_user_share")] == [
            4,
            0.25,
            0.5,
        ]
        broaden.fit(planted, "popular", events=events).save(path)
        os.utime(path, (client.clock.now - 5,) * 2)
        ok(client.post("/v1/model/reload"))
        found = gauges(client)
        assert found["model_age_seconds"] == pytest.approx(5)
        assert found["recent_events"] == found["unknown_item_share"] == found["coverage"] == 0


@pytest.mark.parametrize("has_content", [True, False])
def test_live_figures_and_their_drift_from_the_tuned_ones(
    planted, planted_items, events, tmp_path, has_content
):
    tuning = broaden.tune(
        planted, "20%", items=planted_items if has_content else None, predictor="ease", n=10
    )
    tuning.save(path := tmp_path / "model")
    users = [f"u{k}" for k in range(40)]
    with in_process(path, events) as client, in_process(path, events) as other:
        client.clock.now = other.clock.now = path.stat().st_mtime + 1
        post(client, {"user": "u0", "item": "before the list"})
        client.clock.now += 1
        lists = {user: listed(client, user) for user in users}
        client.service.impressions.flush()
        assert "drift.ndcg" not in gauges(client)
        client.clock.now = other.clock.now = client.clock.now + 1
        # Half take their third item, a quarter one that the model lacks, and a quarter like nothing.
        post(client, *({"user": user, "item": lists[user][2], "rating": 5} for user in users[:20]))
        post(client, *({"user": user, "item": "new", "event": "purchase"} for user in users[20:30]))
        post(client, *({"user": user, "item": lists[user][0], "event": "dismiss"} for user in users[30:]))
        found = gauges(other)
        assert found["live_sample.ndcg"] == 30 and found["live.hit_rate"] == pytest.approx(2 / 3)
        assert found["live.ndcg"] == pytest.approx(2 / 3 / np.log2(4))
        audited = broaden.audit(tuning.model.recommend(users), tuning.model.data)
        for name in ("sameness", "barely_known"):
            assert found[f"live.{name}"] == pytest.approx(audited[name], abs=0.01)
        for name in ("ndcg", "sameness", "near_duplicates", "barely_known"):
            assert found[f"tuned.{name}"] == tuning.tuned[name]
            assert found[f"drift.{name}"] == pytest.approx(found[f"live.{name}"] - tuning.tuned[name])


def test_a_live_hit_is_one_that_tune_would_count(model, client):
    had = model.data.items.plain(model.data.histories.span(0, 1).liked().columns)[0]
    (regular,) = model.data.users.plain(np.array([0]))
    client.clock.now = client.service.deployments[0].written + 1
    first = {user: listed(client, user)[0] for user in ("disliker", "returner", regular)}
    client.service.impressions.flush()
    client.clock.now += 1
    steps = {"disliker": ["dislike", "view"], "returner": ["purchase", "removefromcart"]}
    for user, kinds in steps.items():
        post(client, *({"user": user, "item": first[user], "event": kind} for kind in kinds))
    post(client, {"user": regular, "item": had, "event": "purchase"})
    found = gauges(client)
    # A view does not outweigh a dislike, a purchase outweighs its leaving the cart, and a repeat is no hit.
    assert found["live_sample.ndcg"] == 1 and found["live.ndcg"] == 1


def test_a_scrape_outlives_the_store(client, monkeypatch):
    def fail(*_):
        raise StoreError("down")

    listed(client, "u1")
    monkeypatch.setattr(client.service.store.database, "rows", fail)
    found = gauges(client)
    assert found["store_up"] == 0 and "model_age_seconds" in found and "recent_events" not in found
