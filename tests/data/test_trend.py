"""Cutting a log at a moment, its time scale, and its trend."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from support.timed import DAY, HOUR, START, news, shop

import broaden
from broaden.data.clock import HALF_LIVES
from broaden.data.events import merged
from broaden.data.reading import Reading
from broaden.data.trend import Trend
from broaden.io.history import histories_of
from broaden.io.interactions import read_dataset


def entries(data, histories=None):
    histories = data.histories if histories is None else histories
    users = data.users.plain(np.repeat(np.arange(len(histories)), histories.sizes))
    recurrence = np.tile([1, 0], (len(users), 1)) if histories.recurrence is None else histories.recurrence
    values = np.column_stack([histories.weights, histories.times - START, recurrence]).round(3).tolist()
    return dict(zip(zip(users, data.items.plain(histories.items), strict=True), values, strict=True))


@pytest.mark.parametrize(("log", "half_life"), [(shop, None), (shop, 30), (news, None)])
def test_a_cut_equals_reading_each_side_alone(log, half_life):
    log, reading = log(), Reading(half_life=half_life)
    times = log["time"].to_numpy()
    moment = np.sort(times)[len(times) * 3 // 4] + 1e-3
    before, after = read_dataset(log, reading=reading).cut(moment, moment + 20 * DAY)
    assert entries(before) == entries(read_dataset(log.filter(times < moment), reading=reading))
    later = entries(read_dataset(log.filter((times >= moment) & (times < moment + 20 * DAY))))
    assert entries(before, after) == later
    assert log is news() or later.keys() & entries(before).keys()


def test_rebuilt_events_fold_into_the_same_histories():
    data = read_dataset(shop())
    assert entries(replace(data, log=None).cut(np.inf)[0]) == entries(data)


def test_takings_at_one_time_are_one_taking_and_returns_are_none():
    times = [START + days * DAY for days in (0, 0, 10, 30, 30, 3)]
    log = {"user": [1] * 6, "item": list("aaaaab"), "time": times, "quantity": [1, 2, 1, -1, 1, 1]}
    assert read_dataset(pa.table(log)).histories.recurrence.tolist() == [[3, 30 * DAY], [1, 0]]


def test_a_given_history_follows_the_stored_one_in_order():
    data = read_dataset(pa.table({"user": [1] * 3, "item": list("cab")}), reading=Reading(ordered=True))
    both = merged(data.histories, histories_of(["a", "c"], data))
    assert data.is_ordered and data.trend is None
    assert data.items.plain(both.items[np.argsort(both.times)]) == ["b", "a", "c"]


def test_the_horizon_is_hours_for_news_and_weeks_for_a_shop():
    assert HOUR / 2 < read_dataset(news()).trend.clock.horizon < 6 * HOUR
    assert 7 * DAY < read_dataset(shop()).trend.clock.horizon < 60 * DAY


def test_the_trend_matches_a_plain_sum_and_adds_up_over_users():
    data = read_dataset(news())
    trend, histories = data.trend, data.histories
    for column, half_life in enumerate(HALF_LIVES * trend.clock.horizon):
        plain = np.bincount(histories.items, 0.5 ** ((histories.times.max() - histories.times) / half_life))
        np.testing.assert_allclose(trend.counts[:, column], plain, rtol=1e-4, atol=1e-4)
    halves = [Trend.of(histories.span(*span), trend.clock) for span in ((0, 90), (90, len(histories)))]
    np.testing.assert_allclose((halves[0] + halves[1]).counts, trend.counts, rtol=1e-4, atol=1e-4)
    assert np.array_equal((halves[0] + halves[1]).last, trend.last)


@pytest.mark.parametrize(("rows", "offset"), [(3000, 60.0), (2, 365 * DAY), (500, None)])
def test_imports_wrong_clocks_and_missing_times_do_not_trend(rows, offset):
    log = news()
    time = offset and log["time"].to_numpy().max() + offset
    odd = {
        "user": np.arange(rows) + 10**6,
        "item": np.zeros(rows, int),
        "time": pa.array([time] * rows, "f8"),
    }
    models = [broaden.fit(table, "trending") for table in (log, pa.concat_tables([log, pa.table(odd)]))]
    clean, spoiled = (model.recommend(history=[], n=3)["item"].to_pylist() for model in models)
    assert set(spoiled) == set(clean)


def with_rows(log, users, items, times):
    odd = {"user": users + 10**6, "item": items, "time": np.asarray(times, float)}
    return pa.concat_tables([log, pa.table(odd)])


@pytest.mark.parametrize("kind", ["placeholder", "wrong clock"])
def test_a_cluster_of_far_times_does_not_move_the_logs_end(kind):
    log = news()
    end, rows = log["time"].to_numpy().max(), np.arange(len(log) // 200)
    odd = {"user": 10**6 + (rows if kind == "placeholder" else rows % 2), "item": rows}
    odd["time"] = end + 365 * DAY + rows * (0.0 if kind == "placeholder" else 9.0)
    assert read_dataset(pa.concat_tables([log, pa.table(odd)])).trend.now == pytest.approx(end, abs=HOUR)


def test_one_busy_reader_after_a_quiet_spell_does_not_move_the_logs_end(caplog):
    log, rows = news(), np.arange(40)
    clean = read_dataset(log).trend
    times = clean.now + 3 * clean.clock.horizon + 20 * rows
    assert read_dataset(with_rows(log, 0 * rows, rows, times)).trend.now == clean.now
    assert "40 dated after the rest of the log has ended" in caplog.text


def test_one_click_after_a_short_lull_does_not_lead_a_fast_trend():
    rng = np.random.default_rng(0)
    times = np.sort(rng.uniform(0, 2 * DAY, 20_000))
    items = (times // 600).astype(int) + 100 - rng.geometric(0.15, len(times))
    log = pa.table({"user": rng.integers(3000, size=len(times)), "item": items, "time": START + times})
    late = with_rows(log, np.array([0]), np.array([5]), [START + 2 * DAY + HOUR])
    clean, spoiled = (broaden.fit(table, "trending").recommend(history=[], n=5) for table in (log, late))
    assert spoiled["item"].equals(clean["item"])


def test_a_crowd_that_comes_back_after_a_silence_is_believed():
    log = news()
    times = log["time"].to_numpy().max() + 100 * DAY + np.arange(len(log) // 200)
    users = np.arange(len(times))
    assert read_dataset(with_rows(log, users, 0 * users, times)).trend.now == times[-1]


@pytest.mark.parametrize("seconds", [0, 600, 3 * HOUR])
def test_an_import_neither_trends_nor_is_held_out_however_long_it_took(seconds, caplog):
    log = shop()
    times, rows = log["time"].to_numpy(), np.arange(len(log))
    stamps = times.max() + HOUR + np.linspace(0, seconds, len(rows))
    data = read_dataset(with_rows(log, rows, log["item"], stamps))
    assert f"{len(rows):,} in a spike that looks like a bulk import" in caplog.text
    clean, moment = read_dataset(log), np.quantile(times, 0.9)
    assert data.trend.now == clean.trend.now
    assert len(data.cut(moment)[1].items) == len(clean.cut(moment)[1].items)


@pytest.mark.parametrize("seconds", [0, HOUR])
def test_a_launch_trends_in_a_log_with_times_or_with_dates(seconds, caplog):
    log, rows = shop(), np.arange(2500)
    log = log.set_column(2, "time", pa.array(log["time"].to_numpy() // DAY * DAY))
    stamps = log["time"].to_numpy().max() + DAY + np.linspace(0, seconds, len(rows), endpoint=False)
    model = broaden.fit(with_rows(log, rows, 900 + rows % 3, stamps), "trending", repeats=False)
    assert set(model.recommend(history=[], n=3)["item"].to_pylist()) == {900, 901, 902}
    assert not model.data.stopped[-3:].any() and not caplog.text


def test_times_that_have_not_come_yet_are_set_aside_however_many(caplog):
    log, rows = news(), np.arange(600)
    spoiled = with_rows(log, rows, rows % 100, 4_102_358_400 + rows * 60)
    assert read_dataset(spoiled).trend.now == read_dataset(log).trend.now
    assert "not for trends: 600 with no time, or one in the future" in caplog.text
    assert read_dataset(spoiled, reading=Reading(half_life=1)).feedback.now < START + 5 * DAY


def test_unknown_visitors_get_what_is_trending():
    log = news()
    listed = broaden.fit(log, "ease").recommend("stranger", n=3)
    assert set(listed["item"].to_pylist()) <= set(log["item"].to_pylist()[-200:])
    assert listed["fallback"].to_pylist() == [True] * 3


def test_trending_needs_times_that_differ():
    with pytest.raises(broaden.InputError, match="needs a time column"):
        broaden.fit(pa.table({"user": [1, 2], "item": [1, 2], "time": [START, START]}), "trending")
