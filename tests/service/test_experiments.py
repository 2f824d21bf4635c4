"""Experiments: how users are dealt out, what the store records, and what `audit` concludes."""

import json
import socket
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from support.serving import EVERY_STORE, ask, in_process, listed, ok, post

import broaden
from broaden import metrics
from broaden.cli import main

DAY = 86400
WIDE = "wide:variety=0.6,reach=0.4"


def visit(client, users, **query):
    """Each user's list, asked for in batches since thousands of requests would take long."""
    from broaden.service.messages import PersonalRequest

    asked = [PersonalRequest(user=user, **{"n": 3} | query) for user in users]
    return [one for k in range(0, len(asked), 32) for one in client.service.recommend(asked[k : k + 32])]


def traffic(client, users, rates, seed=0, event="click"):
    """Each user gets a list, and takes its first item at their arm's rate."""
    rng, events = np.random.default_rng(seed), []
    for user, reply in zip(users, visit(client, users), strict=True):
        if rng.random() < (rates[reply["arm"]] if isinstance(rates, dict) else rates):
            item, request = reply["items"][0]["item"], reply["request_id"]
            events.append({"user": user, "item": item, "event": event, "request_id": request})
    for start in range(0, len(events), 1000):
        post(client, *events[start : start + 1000])


def named(prefix, count):
    return [f"{prefix}{k}" for k in range(count)]


def arms_of(client, users):
    return [reply["arm"] for reply in visit(client, users, log=False)]


def by_name(result):
    return {arm["arm"]: arm for arm in result["arms"]}


def forget_experiments(path):
    """Make a store what release 0.2.0 would have left."""
    with closing(sqlite3.connect(path)) as store:
        store.executescript(
            "DROP TABLE broaden_experiments; ALTER TABLE broaden_events DROP quantity;"
            "ALTER TABLE broaden_impressions DROP experiment; ALTER TABLE broaden_impressions DROP shelf;"
            "DROP INDEX broaden_showings_once; DELETE FROM broaden_showings;"
            "ALTER TABLE broaden_showings DROP digest;"
            "CREATE UNIQUE INDEX broaden_showings_once ON broaden_showings (user_id, period, page);"
            "UPDATE broaden_version SET version_num = '2'"
        )


@pytest.fixture
def store(tmp_path):
    return str(tmp_path / "events.db")


def test_each_arm_gets_its_settings(model, model_file, events):
    with in_process(model_file, events, arms=["control", "wide: variety=0.6, reach=0.4"]) as client:
        replies = {user: ask(client, user) for user in named("u", 12)}
        for user, reply in replies.items():
            dials = {"control": {}, "wide": {"variety": 0.6, "reach": 0.4}}[reply["arm"]]
            assert [row["item"] for row in reply["items"]] == model.recommend(user, **dials)[
                "item"
            ].to_pylist()
            assert ask(client, user, n=3)["arm"] == ok(client.get(f"/v1/users/{user}"))["arm"] == reply["arm"]
        assert {reply["arm"] for reply in replies.values()} == {"control", "wide"}
        ok(client.put("/v1/users/u2/dials", json={"variety": 0.1}))
        assert ask(client, "u1", variety=0.1)["arm"] is ask(client, "u2")["arm"] is ask(client)["arm"] is None


def test_an_arm_holds_any_setting_or_rule(model, model_file, store, tmp_path):
    (tmp_path / "pins.csv").write_text("item\ni9\n")
    rules = "n=7,where=price<9,where=price>1,cap=price=2,boost=price>7=0.5,share=price=3=0.2,repeats=true"
    keywords = {"n": 7, "where": ["price<9", "price>1"], "caps": {"price": 2}, "boost": {"price>7": 0.5}}
    keywords |= {"shares": {"price=3": 0.2}, "repeats": True, "exclude": ["i3", "i4"], "pin": ["i9"]}
    arms = ["control", f"ruled:{rules},exclude=i3,i4,pin=@{tmp_path / 'pins.csv'},share=3"]
    with in_process(model_file, store, arms=arms) as client:
        users = named("u", 16)
        dealt = arms_of(client, users), [ask(client, user)["arm"] for user in users]
        assert set(dealt[0]) == {None}  # these requests set `n`, in whichever arm
        assert set(dealt[1]) == {"control", "ruled"}
        for user, arm in zip(users, dealt[1], strict=True):
            expected = model.recommend(user, **(keywords if arm == "ruled" else {}))
            assert listed(client, user) == expected["item"].to_pylist()
    with in_process(model_file, store, arms=arms[::-1]):
        assert broaden.audit(store, model)["experiment"] == 1


@pytest.mark.parametrize(("first", "pins"), [("book", ["book", "b"]), ("sku", ["b"])])
def test_a_known_id_in_an_arms_file_is_no_header(first, pins, store, tmp_path):
    broaden.fit({"user": [1, 1, 1, 2], "item": ["c", "b", "book", "c"]}, "popular").save(tmp_path / "m")
    (tmp_path / "pins.txt").write_text(f"{first}\nb\n")
    with in_process(tmp_path / "m", store, arms=[f"pinned:pin=@{tmp_path / 'pins.txt'}"]) as client:
        assert listed(client, "new")[: len(pins) + 1] == [*pins, "c"]


@pytest.mark.parametrize("events", ["sqlite", "pgbouncer"], indirect=True)
def test_a_change_starts_a_new_experiment_and_nothing_else_does(model, model_file, events, tmp_path):
    def dealt(day, *arms, served=model_file):
        with in_process(served, events, arms=arms, day=day) as client:
            ask(client, "u1")
            return np.array(arms_of(client, named("v", 400)))

    broaden.fit({"user": [1, 2], "item": ["i1", "i2"]}, "popular").save(tmp_path / "refitted")
    first = dealt(0, "control", WIDE)
    assert (dealt(1, f"{WIDE},share=2", "control:share=2", served=tmp_path / "refitted") == first).all()
    assert set(dealt(2)) == {None}
    assert (dealt(3, "control", WIDE) == first).all()
    second = dealt(4, "control", "wide:variety=0.7,reach=0.4")
    assert 0.4 < np.mean(second == first) < 0.6
    assert np.mean(dealt(5, "control:share=3", WIDE) == "control") == pytest.approx(0.75, abs=0.06)
    dealt(6)
    result = broaden.audit(events, model)
    one, two, three = result["experiments"]
    assert result["experiment"] == three["number"] == 3 and result["lists"] == 7
    assert one["started"] < one["ended"] == two["started"] < two["ended"] == three["started"] < three["ended"]
    assert two["arms"][1] == {"name": "wide", "settings": {"variety": 0.7, "reach": 0.4}, "share": 1}
    lists = [
        sum(arm["lists"] for arm in broaden.audit(events, model, experiment=k)["arms"]) for k in (1, 2, 3)
    ]
    assert lists == [4, 1, 1]
    with pytest.raises(broaden.InputError, match="no experiment 4; the store has 3"):
        broaden.audit(events, model, experiment=4)


def test_a_service_that_cannot_start_ends_no_experiment(model, model_file, store, capsys):
    with in_process(model_file, store, arms=["control", WIDE]) as client:
        ask(client, "u1")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        serve = ["serve", str(model_file), "--events", store, "--port", str(taken.getsockname()[1])]
        for arm, cause in {"a:cap=colour=2": "arm 'a'", "a": "cannot listen"}.items():
            assert main([*serve, "--arm", arm]) == 2 and cause in capsys.readouterr().err
    assert [one["ended"] for one in broaden.audit(store, model)["experiments"]] == [None]


def test_a_machine_that_changes_over_late_stays_in_its_own_experiment(model, model_file, events):
    with (
        in_process(model_file, events, arms=["control", WIDE]) as old,
        in_process(model_file, events, arms=["control", "wide:variety=1"], day=1) as new,
    ):
        old.clock.now += 2 * DAY
        traffic(old, named("a", 30), 1.0)
        old.clock.now += 1
        ask(old, "a0")
        traffic(new, named("b", 20), 1.0)
    for number, users in {1: 30, 2: 20}.items():
        arms = broaden.audit(events, model, experiment=number)["arms"]
        assert sum(arm["users"] for arm in arms) == sum(arm["events"] for arm in arms) == users


def assert_no_effect(result):
    arm = next(arm for arm in result["arms"] if "verdict" in arm)
    assert arm["verdict"] == "not yet known" and result["summary"].startswith("It is not yet known whether")
    assert arm["click_rate_change_low"] < 0 < arm["click_rate_change_high"] and result["split_ok"]


def test_new_shares_while_the_click_rate_rises_name_no_winner(model, model_file, store):
    with in_process(model_file, store, arms=["control:share=9", "same"]) as client:
        traffic(client, named("a", 3000), 0.1)
    with in_process(model_file, store, arms=["control", "same"], day=7) as client:
        traffic(client, named("b", 3000), 0.3)
    for number in (None, 1):
        assert_no_effect(broaden.audit(store, model, experiment=number))
    forget_experiments(store)
    result = broaden.audit(store, model)
    assert not result["split_ok"] and by_name(result)["same"]["verdict"] == "not yet known"


@pytest.mark.parametrize("second", [["plain", "other"], ["control", "other"]])
def test_a_second_experiment_is_not_compared_with_the_first(model, model_file, store, second):
    with in_process(model_file, store, arms=["control", "same"]) as client:
        traffic(client, named("a", 1000), 0.1)
    with in_process(model_file, store, arms=second, day=7) as client:
        traffic(client, named("a", 1000), 0.4)
    for _ in ("recorded", "inferred"):
        result = broaden.audit(store, model)
        assert (result["experiment"], result["control"], set(by_name(result))) == (2, second[0], set(second))
        assert_no_effect(result)
        assert set(by_name(broaden.audit(store, model, experiment=1))) == {"control", "same"}
        with in_process(model_file, store, arms=second, day=8):
            pass
        forget_experiments(store)


def test_one_conversion_against_none_says_how_little_is_known(model, model_file, store):
    with in_process(model_file, store, arms=["control", "same"]) as client:
        users = named("a", 200)
        traffic(client, users, 0)
        client.service.impressions.flush()
        assert "too few users or events" in broaden.audit(store, model)["summary"]
        traffic(client, [users[arms_of(client, users).index("control")]], 1, event="purchase")
    result = broaden.audit(store, model)
    same = by_name(result)["same"]
    assert same["conversion_rate_change"] == same["conversion_rate_change_low"] == -1
    assert same["conversion_rate_change_high"] > 10 and same["conversion_rate_high"] > 0.02
    assert result["decided_by"] == "purchases_per_user" and same["users_needed"] > 100_000
    turned = by_name(broaden.audit(store, model, control="same"))["control"]
    assert turned["conversion_rate_change_low"] < -0.9 and turned["conversion_rate_change_high"] is None


def test_the_interval_of_a_share_in_a_small_arm_ends_at_one(model, model_file, store):
    with in_process(model_file, store, arms=["control", WIDE]) as client:
        visit(client, named("u", 30))
    shares = "seen_sameness", "sameness", "near_duplicates", "barely_known", "ild", "coverage", "evenness"
    for arm in broaden.audit(store, model)["arms"]:
        assert all(0 <= arm[f"{name}_low"] <= arm[name] <= arm[f"{name}_high"] <= 1 for name in shares)


def test_a_winner_and_a_loser_are_named(model, model_file, store):
    with in_process(model_file, store, arms=["control", "good", "broken"]) as client:
        traffic(client, named("a", 1500), {"control": 0.3, "good": 0.6, "broken": 0})
    result = broaden.audit(store, model)
    assert [arm.get("verdict") for arm in result["arms"]] == ["worse", None, "better"]
    assert result["summary"].startswith("broken is worse than control: events a user −100% (−100% to −")
    assert "; good is better than control: events a user +" in result["summary"]


def test_a_split_that_departs_from_its_shares_is_flagged(model, model_file, store):
    with in_process(model_file, store, arms=["control", "leaky"]) as client:
        users = named("a", 1500)
        pairs = enumerate(zip(users, arms_of(client, users), strict=True))
        kept = [user for place, (user, arm) in pairs if arm == "control" or place % 3]
        traffic(client, kept, {"control": 0.3, "leaky": 0.6})
    result = broaden.audit(store, model)
    assert not result["split_ok"] and "did not fall by the arms' shares" in result["summary"]
    assert by_name(result)["leaky"]["verdict"] == "not yet known"


@EVERY_STORE
def test_all_that_users_did_counts_from_their_first_list_until_the_end(model, model_file, events):
    """Both arms buy the same. `pushy` only moves the purchases to its lists."""
    users = named("a", 200)
    price = dict(zip(model.data.items.values.to_pylist(), model.data.catalogue.numbers("price"), strict=True))
    with in_process(model_file, events, arms=["control", "pushy"]) as client:
        post(client, *({"user": user, "item": "i7", "event": "purchase"} for user in users))
        client.clock.now += 60
        spent = {"control": 0, "pushy": 0}
        for user, reply in zip(users, visit(client, users), strict=True):
            item = reply["items"][0]["item"]
            bought = {"user": user, "item": item, "event": "purchase"}
            if reply["arm"] == "pushy":  # from a client whose clock is behind
                bought |= {"request_id": reply["request_id"], "time": client.clock.now - 1}
            post(
                client, bought, {"user": user, "item": "i8"}, {"user": user, "item": "i9", "event": "dismiss"}
            )
            spent[reply["arm"]] += price[item]
        post(client, {"user": "never-shown", "item": "i7", "event": "purchase"})
    with in_process(model_file, events, day=1) as client:
        post(client, *({"user": user, "item": "i7", "event": "purchase"} for user in users))
    result = broaden.audit(events, model, value="price")
    control, pushy = result["arms"]
    for arm in (control, pushy):
        assert (arm["events_per_user"], arm["purchases_per_user"]) == (2, 1)
        assert arm["value"] == pytest.approx(spent[arm["arm"]]) == arm["value_per_user"] * arm["users"]
    assert (control["conversion_rate"], pushy["conversion_rate"]) == (0, 1)
    assert result["decided_by"] == "value_per_user" and pushy["verdict"] == "not yet known"


@EVERY_STORE
def test_figures_of_the_lists(model, model_file, events, capsys, monkeypatch):
    """Control users click once a list; `wide` users click twice, and every other one buys."""
    lists, batch = {"control": [], "wide": []}, []
    with in_process(model_file, events, arms=["control", "wide:variety=0.8,reach=0.8,share=2"]) as client:
        with pytest.raises(broaden.InputError, match="no impressions"):
            broaden.audit(events, model)
        for user, reply in zip(named("u", 150), visit(client, named("u", 150), n=10), strict=True):
            items, base = (
                [row["item"] for row in reply["items"]],
                {"user": user, "request_id": reply["request_id"]},
            )
            lists[reply["arm"]].append(model.data.items.encode(items))
            batch += [base | {"item": items[0]}, base | {"item": items[0], "event": "view"}]
            batch += [base | {"item": items[2], "event": "dismiss"}, base | {"item": "not-listed"}]
            if reply["arm"] == "wide":
                batch.append(base | {"item": items[1], "event": "buy" if len(lists["wide"]) % 2 else "cart"})
        post(client, *batch, {"user": "u1", "item": "i1", "event": "purchase"})
        ask(client, "u200", variety=0.1)

    result = broaden.audit(events, model)
    monkeypatch.setattr("broaden.store.impressions._SLOTS_A_CHUNK", 70)
    for whole, chunked in zip(result["arms"], broaden.audit(events, model)["arms"], strict=True):
        assert chunked == pytest.approx(whole, abs=1e-6)
    control, wide, rest = result["arms"]
    assert (control["arm"], wide["arm"], rest["arm"], rest["lists"]) == ("control", "wide", "(no arm)", 1)
    assert (control["click_rate"], control["conversions"], wide["click_rate"]) == (1, 0, 2)
    assert wide["conversions"] == (len(lists["wide"]) + 1) // 2
    assert 0.3 < wide["conversion_rate_low"] < 0.5 < wide["conversion_rate_high"] < 0.75
    assert wide["click_rate_change"] == 1 and wide["ild_change_low"] > 0
    for arm in (control, wide):
        codes = np.array(lists[arm["arm"]])
        assert arm["coverage"] == len(np.unique(codes)) / 210
        assert arm["coverage_low"] < arm["coverage"] < arm["coverage_high"]
        ild = metrics.Distances.of_behaviour(model.data.histories).within(codes).ild
        assert arm["ild"] == pytest.approx(np.nanmean(ild))
    assert control["matched_coverage"] == control["coverage"] and wide["matched_coverage"] < wide["coverage"]
    assert rest["click_rate_low"] is None

    command = ["audit", events, "--history", str(model_file)]
    assert (
        main([*command, "--json", "--control", "wide", "--conversion", "cart,buy", "--experiment", "1"]) == 0
    )
    printed = json.loads(capsys.readouterr().out)
    assert printed["arms"][0]["click_rate_change"] == -0.5 and printed["conversions"] == wide["lists"]
    assert main(command) == 0 and len((piped := capsys.readouterr()).out.splitlines()) == 5
    assert result["summary"] in piped.err
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert main(command) == 0 and capsys.readouterr().out.startswith("wide is better than control: purchases")
