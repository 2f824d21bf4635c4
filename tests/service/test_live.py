"""What changes while the service runs. Each test runs on SQLite and on PostgreSQL."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from sqlalchemy import select
from support.serving import PERIOD, ask, in_process, listed, ok, post, refusal

import broaden
from broaden import metrics
from broaden.service.messages import PersonalRequest
from broaden.service.visitors import MEMORY
from broaden.store import schema
from broaden.store.store import MAX_LIVE_EVENTS


def stored(client, table):
    client.service.impressions.flush()
    return client.service.store.database.rows(select(table))


def next_period(client, periods=1):
    client.service.impressions.flush()
    client.clock.now += periods * PERIOD
    client.service.refresh_exposure()


def test_events_count_at_once(client, model):
    first = listed(client, "u1")
    events = [{"item": first[0]}, {"item": first[1], "event": "dismiss"}, {"item": "i52", "rating": 5}]
    for user in ("u1", "visitor"):
        assert post(client, *({"user": user} | event for event in events))["accepted"] == 3
        after = listed(client, user, variety=0.5)
        assert after == model.recommend(user, history=events, variety=0.5)["item"].to_pylist()
        assert not set(first[:2]) & set(after)
    assert listed(client, "u2") == model.recommend("u2")["item"].to_pylist()


def test_a_retried_event_counts_once(client):
    event = {"user": "v", "item": "i1", "id": "e1"}
    assert post(client, event, event) == {"accepted": 1, "duplicates": 1, "unknown_items": []}
    once = ask(client, "v")["items"]
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(lambda _: post(client, event, event | {"user": "w"})["accepted"], range(8))) == 1
    assert ask(client, "v")["items"] == once
    assert len(stored(client, schema.events)) == 2


def test_a_bad_event_stores_none_of_its_batch(client):
    good = {"user": "v", "item": "i1"}
    for bad, cause in [
        ({"event": "wink"}, "1.event: 'wink' has no weight"),
        ({"rating": 50}, "1.rating: 50 is beyond"),
        ({"rating": -5}, "1.rating: -5 is beyond"),
        ({"rating": 0}, "1.rating: 0 is beyond"),
        ({"time": "yesterday"}, "1.time"),
        ({"time": "2280-01-01T00:00:00Z"}, "1.time"),
        ({"user": "null"}, "1.user: 'null' stands for a missing id"),
        ({"item": "a\0b"}, "1.item"),
        ({"ratng": 5}, "did you mean 'rating'"),
    ]:
        assert cause in refusal(client.post("/v1/events", json=[good, good | bad]))
    assert not stored(client, schema.events)


def test_times_and_unknown_items_are_kept(client):
    times = ["2024-01-01T01:00:00+01:00", 1704067200, 1704067200000]
    receipt = post(client, *({"user": "v", "item": "new", "time": time, "browser": "x"} for time in times))
    assert receipt["unknown_items"] == ["new"]
    assert [row.time for row in stored(client, schema.events)] == [1704067200] * 3
    assert all(row["fallback"] for row in ask(client, "v")["items"])


def test_saved_dials(client, model):
    user, dials = "a/b ?'; --", {"variety": 0.7, "method": "mmr"}
    path = "/v1/users/a%2Fb%20%3F'%3B%20--"
    assert ok(client.put(f"{path}/dials", json=dials))["saved"] == dials
    post(client, {"user": user, "item": "i1"})
    assert listed(client, user) == model.recommend(history=["i1"], **dials)["item"].to_pylist()
    assert listed(client, user, variety=0) == model.recommend(history=["i1"])["item"].to_pylist()
    assert ok(client.get(path))["liked"] == [{"item": "i1", "title": "Comedy story 1"}]
    assert "unknown method" in refusal(client.put(f"{path}/dials", json={"method": "x"}))
    assert ok(client.put(f"{path}/dials", json={}))["dials"]["variety"] == 0


def test_impressions_are_logged_and_previews_are_not(client):
    reply = ask(client, "u1", variety=0.4, reach=0.3, n=5)
    assert ask(client, "u1", log=False)["request_id"] is None
    (row,) = stored(client, schema.impressions)
    assert (row.request_id, row.user_id, row.variety, row.reach) == (reply["request_id"], "u1", 0.4, 0.3)
    assert json.loads(row._mapping["items"]) == [one["item"] for one in reply["items"]]


def test_ignored_items_fade_and_return(client):
    first = listed(client, "u1", n=5)
    for _ in range(5):
        assert listed(client, "u1", n=5) == listed(client, "u1", n=5) == first
        next_period(client)
    seen = set(first)
    for _ in range(15):
        seen |= set(latest := listed(client, "u1", n=5))
        next_period(client)
    assert len(seen) >= 10 and latest != first
    next_period(client, MEMORY // PERIOD)
    assert listed(client, "u1", n=5) == first


def test_an_item_with_a_response_does_not_fade(client):
    post(client, {"user": "u1", "item": "i6", "event": "purchase"})
    query = {"allow": ["i6", "i205"], "repeats": True, "n": 1}
    for _ in range(40):
        assert listed(client, "u1", **query) == ["i6"]
        next_period(client)


def test_reach_holds_under_uneven_traffic(model, model_file, events):
    """All the traffic comes from one taste group, for which the stored bonuses were not solved."""
    requests = [PersonalRequest(user=f"u{user}", reach=0.75) for user in range(0, 300, 5)]
    counts = []
    with in_process(model_file, events, fade_after=0) as client:
        ok(client.get("/v1/model"))
        for _ in range(30):
            items = [row["item"] for reply in client.service.recommend(requests) for row in reply["items"]]
            counts.append(np.bincount(model.data.items.encode(items), minlength=len(model.data.items)))
            next_period(client)
    assert all(np.array_equal(counts[0], early) for early in counts[:17])  # the first 1,000 lists
    assert metrics.evenness(sum(counts[20:])) > 1.05 * metrics.evenness(counts[0])


def test_refreshing_counts_once_with_no_user_too(client):
    for _ in range(3):
        for query in ({"user": "u1"}, {}, {"history": "i1"}, {"history": "i2"}):
            ask(client, reach=0.5, **query)
    assert len(stored(client, schema.showings)) == 4 and len(stored(client, schema.impressions)) == 12


@pytest.mark.parametrize(("days", "kept"), [(None, 8), (30, 1)])
def test_impressions_are_pruned_only_if_a_retention_is_set(model_file, events, days, kept, monkeypatch):
    monkeypatch.setattr("broaden.store.store._ROWS_A_DELETE", 3)
    with in_process(model_file, events, keep_impressions=days) as client:
        for user in "abcdefg":
            ask(client, user)
        post(client, {"user": "a", "item": "i1"})
        next_period(client, 20 * 86400 // PERIOD)
        ask(client, "h")
        next_period(client, 13 * 86400 // PERIOD)
        client.service.prune()
        tables = schema.impressions, schema.showings, schema.events
        assert [len(stored(client, table)) for table in tables] == [kept, 1, 1]


def test_dismissals_and_purchases_outlast_the_limit_on_live_events(client):
    first = listed(client, "u1")
    post(client, {"user": "u1", "item": first[0], "event": "dismiss"})
    post(client, {"user": "u1", "item": first[1], "event": "purchase"})
    click = {"user_id": "u1", "item_id": first[2], "time": client.clock.now}
    client.service.store.add_events([click] * MAX_LIVE_EVENTS)
    assert not set(first[:3]) & set(listed(client, "u1", n=200))
    assert first[0] not in listed(client, "u1", n=200, repeats=True)


def test_availability(client, model):
    first = listed(client, "u1", variety=0.5)
    assert ok(client.post("/v1/availability", json={"unavailable": [*first[:3], "x"]}))["unknown_items"] == [
        "x"
    ]
    expected = model.recommend("u1", variety=0.5, exclude=first[:4])["item"].to_pylist()
    assert listed(client, "u1", variety=0.5, exclude=first[3], pin=first[0]) == expected
    assert not set(first[:3]) & set(listed(client, "u1", variety=0.5) + listed(client, n=200))
    assert first[0] not in [row["item"] for row in ok(client.get("/v1/similar?item=i1&n=200"))["items"]]
    assert ok(client.post("/v1/availability", json={"available": first}))["unavailable"] == 1
    assert listed(client, "u1", variety=0.5) == first
    assert "both" in refusal(client.post("/v1/availability", json={"available": [1], "unavailable": ["1"]}))


def test_availability_chooses_among_a_products_variants(planted, planted_items, events, tmp_path):
    broaden.fit(planted, items=planted_items, variants="price").save(tmp_path / "m")
    with in_process(tmp_path / "m", events) as client:
        first = listed(client)
        ok(client.post("/v1/availability", json={"unavailable": first[:1]}))
        other, *rest = listed(client)
        assert rest == first[1:] and other != first[0] and int(other[1:]) % 13 == int(first[0][1:]) % 13
        candidates = [{"item": item, "score": -place} for place, item in enumerate([first[0], other, "x"])]
        reply = ok(client.post("/v1/rerank", json={"candidates": candidates}))
        assert [row["item"] for row in reply["items"]] == [other, "x"]


def test_two_services_share_a_store(client, model_file, events):
    with in_process(model_file, events) as other:
        first = listed(other, "u1")
        post(client, {"user": "u1", "item": first[0]})
        ok(client.post("/v1/availability", json={"unavailable": [first[1]]}))
        ok(client.put("/v1/users/u1/dials", json={"reach": 0.5}))
        assert listed(other, "u1") == listed(client, "u1", reach=0.5)
        assert not set(first[:2]) & set(listed(other, "u1", n=200))


def test_deleting_a_user(client, events):
    user = "someone-who-left"
    for who in (user, "u1"):
        post(client, {"user": who, "item": "i1"})
        ok(client.put(f"/v1/users/{who}/dials", json={"variety": 1}))
        listed(client, who)
    assert ok(client.delete(f"/v1/users/{user}")) == {"events": 1, "impressions": 1, "in_model": False}
    for table in (schema.users, schema.events, schema.impressions, schema.showings):
        assert [row.user_id for row in stored(client, table)] == ["u1"]
    if client.service.store.is_file:
        assert not any(user.encode() in file.read_bytes() for file in Path(events).parent.iterdir())
    assert ask(client, user, log=False) == ask(client, log=False)


def test_the_cache_of_visitors_is_bounded(model_file, events, monkeypatch):
    monkeypatch.setattr("broaden.service.visitors._MAX_KEPT", 5)
    with in_process(model_file, events) as client:
        for k in range(12):
            ask(client, f"visitor{k}")
        assert 0 < len(client.service.deployments[0].visitors._kept._kept) <= 5


def test_metrics(client):
    from prometheus_client.parser import text_string_to_metric_families

    shown = set(listed(client, "u1") + listed(client, "stranger"))
    post(client, {"user": "v", "item": "i1"})
    client.service.impressions.flush()
    families = text_string_to_metric_families(client.get("/metrics").text)
    found = {(s.name, s.labels.get("route")): s.value for family in families for s in family.samples}
    assert found["broaden_request_seconds_count", "/v1/recommendations"] == 2
    assert [found[f"broaden_{name}_total", None] for name in ("lists", "fallback_lists", "events")] == [
        2,
        1,
        1,
    ]
    assert 0.5 < found["broaden_list_diversity_sum", None] / found["broaden_list_diversity_count", None] < 1
    assert found["broaden_coverage", None] == len(shown) / 210


def test_undo_takes_an_event_back_on_every_worker_and_from_a_refit(client, model_file, events, planted):
    def undo(event_id, user="u1"):
        return ok(client.delete("/v1/events", params={"user": user, "id": event_id}))

    before = ask(client, "u1", variety=0.4)["items"]
    first, second = (row["item"] for row in before[:2])
    with in_process(model_file, events) as other:
        post(client, {"user": "u1", "item": first, "event": "like", "id": "a"})
        post(client, {"user": "u1", "item": second, "event": "dismiss", "id": 7})
        assert not {first, second} & set(listed(other, "u1"))
        assert [(row["id"], row["item"]) for row in ok(other.get("/v1/users/u1"))["events"]] == [
            ("7", second),
            ("a", first),
        ]
        assert undo("a", "v")["events"] == 0
        assert undo("a") == undo(7) == {"events": 1, "in_model": False} and undo("a")["events"] == 0
        other.service.follow_trend()
        assert ask(other, "u1", variety=0.4)["items"] == ask(client, "u1", variety=0.4)["items"] == before
    refitted = broaden.fit(planted, "popular", events=events)
    assert len(refitted.recommend("u1", allow=[first, second], fallback=False)) == 2


def test_undo_says_when_the_model_has_read_the_event(client, events, planted, tmp_path):
    post(client, {"user": "v", "item": "i1", "id": "a"})
    broaden.fit(planted, "popular", events=events).save(tmp_path / "refitted")
    with in_process(tmp_path / "refitted", events) as later:
        assert ok(later.delete("/v1/events?user=v&id=a")) == {"events": 1, "in_model": True}
