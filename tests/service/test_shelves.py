"""Feeds and shelves over HTTP."""

import numpy as np
import pytest
from support.lists import items_of
from support.serving import ask, in_process, listed, ok, post, refusal

import broaden
from broaden.cli import main

DIALS = {"n": 6, "variety": 0.5, "reach": 0.4}
SHELVES = [
    {"name": "for you", **DIALS},
    {"name": "like this", "item": "i7", "n": 4},
    {"name": "cheap", "where": "price<8", "spacing": {"brand": 3}, "n": 5},
]


def items(reply):
    return [row["item"] for row in reply["items"]]


def test_a_feed_is_the_librarys_by_get_and_by_post(client, model):
    first = listed(client, "u1", spacing="brand=3", **DIALS)
    expected = items_of(model.recommend("u1", page=2, spacing={"brand": 3}, **DIALS))
    assert listed(client, "u1", after=",".join(first), spacing="brand=3", **DIALS) == expected
    body = {"user": "u1", "after": ["undefined", *range(9000), *first], "spacing": {"brand": 3}, **DIALS}
    reply = ok(client.post("/v1/recommendations", json=body))
    assert items(reply) == expected and reply["items"][0]["rank"] == 7
    assert "at most 10000" in refusal(client.post("/v1/recommendations", json={"after": ["i1"] * 10_001}))


def test_a_feed_stays_whole_when_events_arrive_between_pages(client):
    shown = listed(client, "u1", **DIALS)
    everything = set(listed(client, "u1", n=200, log=False))
    for event in ("like", "dismiss") * 2:
        post(client, {"user": "u1", "item": shown[-2], "event": event})
        shown += listed(client, "u1", after=shown, **DIALS)
    shown += listed(client, "u1", after=shown, n=200)
    assert sorted(shown) == sorted(everything)


def test_similar_leaves_out_what_the_user_has_just_taken(client, model):
    expected = items_of(model.similar("i7", n=5, user="u2"))
    post(client, {"user": "u2", "item": expected[0]})
    assert items(ok(client.get("/v1/similar?item=i7&user=u2&n=4"))) == expected[1:]
    body = {"item": "i7", "user": "u2", "n": 3, "after": expected[:2]}
    assert items(ok(client.post("/v1/similar", json=body))) == expected[2:]


def test_shelves_follow_each_other_and_audit_tells_them_apart(model, model_file, events, capsys):
    with in_process(model_file, events) as client:
        for user in ("u1", "u2"):
            shelves = ok(
                client.post("/v1/shelves", json={"user": user, "after": ["i3"], "shelves": SHELVES})
            )["shelves"]
        shown = ["i3", *items_of(model.recommend("u2", after="i3", **DIALS))]
        shown += items_of(model.similar("i7", n=4, user="u2", after=shown))
        shown += items_of(model.recommend("u2", n=5, where="price<8", spacing={"brand": 3}, after=shown))
        assert [item for shelf in shelves for item in items(shelf)] == shown[1:]
        assert [shelf["name"] for shelf in shelves] == ["for you", "like this", "cheap"]
        post(client, {"user": "u2", "item": items(shelves[1])[0], "request_id": shelves[1]["request_id"]})
        broken = {"user": "u3", "shelves": [SHELVES[0], {"name": "x", "item": "nothing"}]}
        assert refusal(client.post("/v1/shelves", json=broken), 404).startswith("shelf 'x': there is no item")
    found = {row["shelf"]: (row["lists"], row["clicks"]) for row in broaden.audit(events, model)["shelves"]}
    assert found == {"for you": (2, 0), "like this": (2, 1), "cheap": (2, 0)}
    assert main(["audit", str(events), "--history", str(model_file)]) == 0
    assert "like this" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"shelves": [{"name": "a"}, {"name": "a"}]}, "a name of its own"),
        ({"shelves": [{"name": str(name)} for name in range(21)]}, "at most 20"),
        ({"shelves": [{"name": "a", "varity": 1}]}, "did you mean 'variety'"),
        ({"shelves": [{"name": "a"}], "n": 3}, "does not take 'n'"),
    ],
)
def test_bad_shelves_are_refused(client, body, cause):
    assert cause in refusal(client.post("/v1/shelves", json=body))


def test_each_item_counts_once_for_a_user_and_period_wherever_it_was(model_file, events):
    with in_process(model_file, events, fade_after=1) as client:
        shown = listed(client, "u1", **DIALS)
        shown += listed(client, "u1", after=shown, **DIALS)
        ask(client, "u1", **DIALS | {"n": 3})
        ok(client.post("/v1/shelves", json={"user": "u1", "shelves": SHELVES[:1]}))
        service = client.service
        service.impressions.flush()
        client.clock.now += 2 * service.options.period
        service.refresh_exposure()
        deployment = service.deployments[0]
        counts = deployment._traffic[0.4][deployment.data.items.positions(shown)]
        assert counts == pytest.approx(np.tile(1 / np.log2(np.arange(6) + 2), 2))
        visitor = service._visitor(deployment, "u1", service.store.state("u1"))
        assert visitor.fades == dict.fromkeys(shown, 0.5)
