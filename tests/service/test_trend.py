"""The trend follows the posted events, on every worker and across restarts."""

import pytest
from support.serving import ask, gauges, in_process, listed, ok, post, until
from support.timed import DAY, HOUR, START, news

import broaden

END = START + 4 * DAY
FRESH = 9001


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("news")
    for name in (None, "ease", "neighbours", "als", "trending"):
        broaden.fit(news(), name).save(folder / f"{name}.broaden")
    return lambda name=None: folder / f"{name}.broaden"


def clicks(item, count, at=END + 300, **more):
    return [{"user": f"reader{k}", "item": item, "time": at + k} | more for k in range(count)]


def test_an_article_that_the_model_lacks_is_listed_on_every_worker_and_after_a_restart(files, events):
    with in_process(files(), events) as one, in_process(files(), events) as other:
        before = listed(one, 7)
        assert before == broaden.load(files()).recommend(7)["item"].to_pylist()
        post(one, *clicks(FRESH, 60))
        other.service.follow_trend()
        lists = [listed(one, 7), listed(one, "stranger"), listed(one, 7, variety=0.3, reach=0.3)]
        assert all(FRESH in each[:3] for each in lists) and FRESH not in before
        assert [listed(other, 7), listed(other, "stranger")] == lists[:2]
    with in_process(files(), events) as again:
        again.service.follow_trend()
        assert [listed(again, 7), listed(again, "stranger")] == lists[:2]


@pytest.mark.parametrize("name", [None, "ease", "neighbours", "als", "trending"])
def test_a_new_article_is_not_listed_for_those_who_read_it(files, events, name):
    with in_process(files(name), events) as client:
        post(client, {"user": 7, "item": FRESH, "time": END + 1})
        listed(client, 7)  # their history is now cached, without the article
        post(client, *clicks(FRESH, 60))
        client.service.follow_trend()
        assert listed(client, "stranger")[0] == FRESH
        for method in ("max-sum", "calibrated", "profile"):
            asked = {"variety": 0.5, "reach": 0.5, "method": method, "explain": True}
            for rows in (
                ask(client, 7, **asked)["items"],
                ask(client, history=[FRESH, 190], **asked)["items"],
            ):
                assert len(rows) == 20 and FRESH not in [row["item"] for row in rows]
        assert ok(client.get("/v1/users/7"))["in_model"]


def test_what_is_no_sign_of_a_trend_moves_nothing(files, events):
    with in_process(files(), events) as client:
        before = listed(client, "stranger")
        post(client, *[{"user": "bot", "item": FRESH, "time": END + k} for k in range(60)])
        post(client, *clicks(3, 60, event="dismiss"), *clicks(4, 60, event="impression"))
        post(client, *clicks(5, 60, at=START + DAY))
        client.service.follow_trend()
        assert listed(client, "stranger") == before


def test_one_click_long_after_the_fit_does_not_wipe_the_trend_out(files, events):
    with in_process(files(), events) as client:
        before = listed(client, "stranger", n=5)
        post(client, {"user": "reader", "item": 3})
        client.service.follow_trend()
        assert len(set(listed(client, "stranger", n=5)) & set(before)) >= 4


def test_one_busy_reader_after_a_quiet_night_leads_no_list(files, events):
    with in_process(files(), events) as client:
        before = listed(client, "stranger", n=5)
        post(client, *[{"user": "early", "item": item, "time": END + 10 * HOUR} for item in range(150)])
        client.service.follow_trend()
        assert len(set(listed(client, "stranger", n=5)) & set(before)) >= 4


def test_one_click_after_a_quiet_night_leads_no_list(tmp_path, events):
    log, cut = news(), START + 3 * DAY
    before = log.filter(log["time"].to_numpy() < cut)
    broaden.fit(before, "trending").save(tmp_path / "model")
    with in_process(tmp_path / "model", events) as client:
        day = log[len(before) :].to_pylist()
        for start in range(0, len(day), 1000):
            post(client, *day[start : start + 1000])
        client.service.follow_trend()
        evening = listed(client, "stranger", n=5)
        assert min(evening) > 175
        post(client, {"user": "early", "item": 3, "time": END + 10 * HOUR})
        client.service.follow_trend()
        assert set(listed(client, "stranger", n=5)) == set(evening)
        refitted = broaden.fit(before, "trending", events=events)
        assert min(refitted.recommend(history=[], n=5)["item"].to_pylist()) > 175
        post(client, *clicks(FRESH, 60, at=END + 10 * HOUR))
        client.service.follow_trend()
        assert listed(client, "stranger")[0] == FRESH


def test_events_count_though_a_log_in_local_time_seems_to_end_after_them(files, events):
    with in_process(files(), events) as client:
        post(client, *clicks(5, 200, at=END - 9 * HOUR))
        client.service.follow_trend()
        assert listed(client, "stranger")[0] == 5


def test_a_user_counts_once_for_an_item_however_the_events_are_dated(files, tmp_path, events):
    found = []
    for store, count in (events, 24), (tmp_path / "other.db", 1):
        with in_process(files("trending"), store) as client:
            client.clock.now = END
            post(client, *[{"user": "bot", "item": 3, "time": END + k * HOUR} for k in range(count)])
            client.service.follow_trend()
            found.append(ask(client, history=[190], n=200)["items"])
    assert found[0] == found[1]


def test_unavailable_new_articles_are_not_listed(files, events):
    with in_process(files(), events) as client:
        post(client, *clicks(FRESH, 60))
        ok(client.post("/v1/availability", json={"unavailable": [FRESH]}))
        assert FRESH not in listed(client, 7) + listed(client, "stranger")


def test_undone_events_leave_the_trend_on_every_worker(files, events):
    with in_process(files(), events) as one, in_process(files(), events) as other:
        before = ask(one, 7)["items"]
        post(one, *clicks(FRESH, 3, id="a"))
        other.service.follow_trend()
        assert ask(other, 7)["items"] != before
        for k in range(3):
            ok(one.delete("/v1/events", params={"user": f"reader{k}", "id": "a"}))

        def is_undone(worker):
            worker.service.follow_trend()
            return ask(worker, 7)["items"] == before

        until(lambda: is_undone(one) and is_undone(other))


def test_a_click_on_a_listed_new_article_is_a_live_hit(files, events):
    with in_process(files(), events) as client:
        client.clock.now = files().stat().st_mtime + 1
        post(client, *clicks(FRESH, 60))
        assert FRESH in listed(client, 7)
        client.service.impressions.flush()
        client.clock.now += 1
        post(client, {"user": 7, "item": FRESH})
        assert gauges(client)["live.hit_rate"] == 1
