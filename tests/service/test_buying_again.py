"""A shop whose customers buy the same things again."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from support.serving import ask, in_process, listed, post
from support.timed import DAY, HOUR, START, shop

import broaden

END = START + 365 * DAY


@pytest.fixture(scope="module")
def grocer(tmp_path_factory):
    path = tmp_path_factory.mktemp("grocer") / "model.broaden"
    broaden.fit(shop(), repeats=True).save(path)
    return path


def staple_of(user):
    return Counter(row["item"] for row in shop().to_pylist() if row["user"] == user).most_common(1)[0][0]


def weights(model):
    data = model.data
    users = data.users.plain(np.repeat(np.arange(len(data.users)), data.histories.sizes))
    pairs = zip(users, data.items.plain(data.histories.items), strict=True)
    return dict(zip(pairs, data.histories.weights.round(4).tolist(), strict=True))


def test_only_what_a_user_never_took_fades(grocer, tmp_path):
    with in_process(grocer, tmp_path / "events.db") as client:
        first = set(listed(client, 7, n=10))
        for _ in range(15):
            client.service.impressions.flush()
            client.clock.now += 600
            last = set(listed(client, 7, n=10))
        taken = {row["item"] for row in shop().to_pylist() if row["user"] == 7}
        assert staple_of(7) in first & taken <= last != first


def test_a_fit_says_how_much_it_would_hide_unless_told(caplog):
    for repeats in True, False:
        broaden.fit(shop(), "popular", repeats=repeats)
    assert not caplog.text
    broaden.fit(shop(), "popular")
    assert "65% of the interactions repeat" in caplog.text and "--repeats" in caplog.text


def test_what_is_in_the_cart_or_just_bought_is_not_due_until_later(grocer, tmp_path):
    model, staple = broaden.load(grocer), staple_of(7)
    bought = [{"item": 3, "time": END + 2 * DAY}, {"item": 4, "time": END + 12 * DAY}]
    assert 3 not in model.recommend(history=[{"item": 3, "event": "cart"}])["item"].to_pylist()
    assert {3, 4} & set(model.recommend(history=bought)["item"].to_pylist()) == {3}
    with in_process(grocer, tmp_path / "events.db") as client:
        post(client, {"user": "new", "item": 3, "event": "cart", "time": END + DAY})
        post(client, {"user": 7, "item": staple, "event": "purchase", "time": END + DAY})
        assert 3 not in listed(client, "new") and staple not in listed(client, 7)
        post(client, {"user": 8, "item": 30, "time": END + 11 * DAY})
        client.service.follow_trend()
        assert staple in listed(client, 7, n=3)


def test_the_service_does_not_add_what_the_export_holds(tmp_path):
    model = broaden.fit(shop(), "ease", repeats=False)
    model.save(tmp_path / "model")
    with in_process(tmp_path / "model", tmp_path / "events.db") as client:
        before = ask(client, 7)["items"]
        post(client, *[row | {"event": "purchase"} for row in shop().to_pylist() if row["user"] == 7][:40])
        assert ask(client, 7)["items"] == before


def test_the_audience_of_a_staple_starts_with_its_buyers(grocer):
    buyers = {row["user"] for row in shop().to_pylist() if row["item"] == 3}
    users = broaden.load(grocer).audience(3, n=len(buyers) + 5)["user"].to_pylist()
    assert set(users[: len(buyers)]) == buyers and len(users) == len(buyers) + 5


def test_a_quantity_counts_live_and_in_a_refit(events, tmp_path):
    log = shop().append_column("quantity", pa.array(np.full(len(shop()), 2)))
    model = broaden.fit(log, "ease")
    model.save(tmp_path / "model")
    order = [{"item": 25, "event": "purchase", "quantity": 6}, {"item": 26, "event": "purchase"}]
    with in_process(tmp_path / "model", events) as client:
        post(client, *[line | {"user": "new"} for line in order])
        scores = [row["score"] for row in ask(client, "new")["items"]]
        assert scores == pytest.approx(model.recommend(history=order)["score"].to_pylist(), rel=1e-4)
    found = weights(broaden.fit(log, "popular", events=events))
    assert found["new", 25] == pytest.approx(np.log2(1 + 4 * 3), abs=1e-3)


@pytest.mark.parametrize("exported", [lambda t: t, lambda t: t + 9 * HOUR, lambda t: t // DAY * DAY])
def test_orders_in_both_the_export_and_the_store_count_once(grocer, events, exported):
    orders = [{"user": user, "item": 3, "time": END + day * DAY} for user in (1, 2) for day in (2, 3, 3, 9)]
    later = [{"user": 1, "item": 3, "event": "purchase", "time": END + 12 * DAY}]
    clicks = [order | {"event": "click", "time": order["time"] - 60} for order in orders[:1]]
    with in_process(grocer, events) as client:
        post(client, *clicks, *[order | {"event": "purchase"} for order in orders], *later)
    fresh = pa.Table.from_pylist([order | {"time": exported(order["time"])} for order in orders])
    export = pa.concat_tables([shop(), fresh])
    alone, both = (weights(broaden.fit(export, "popular", events=store)) for store in (None, events))
    assert 2 ** both.pop((1, 3)) - 2 ** alone.pop((1, 3)) == pytest.approx(5, abs=0.02)
    assert both == alone
