"""The default for logs with times or order."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pyarrow as pa
import pytest
from support.rating_data import scores_of
from support.timed import DAY, HOUR, START, news, series, shop

import broaden
from broaden._numeric.sparse import row_numbers
from broaden.data.reading import Reading
from broaden.io.interactions import read_dataset
from broaden.metrics import Hits
from broaden.modelfile.schema import check
from broaden.predictors.learned import Examples, LearnedRelevance
from broaden.predictors.next.links import Links
from broaden.predictors.next.sequences import Recent, Sequences
from broaden.predictors.next.signals import SIGNALS


@pytest.fixture(scope="module")
def models():
    return {
        "news": broaden.fit(news()),
        "shop": broaden.fit(shop(), repeats=True),
        "series": broaden.fit(series(), ordered=True),
    }


@pytest.fixture(params=["news", "shop", "series"])
def model(request, models):
    assert models[request.param].predictor.name == "next"
    return models[request.param]


def items_of(table):
    return table["item"].to_pylist()


def test_the_next_hours_of_news_are_predicted_better_than_by_trend_or_taste_alone():
    before, after = read_dataset(news()).cut(START + 90 * HOUR, START + 92 * HOUR)
    taken = after.liked()
    taken = taken.where(~before.histories.preferences().holds(row_numbers(taken.offsets), taken.columns))
    users = np.flatnonzero((taken.sizes > 0) & (before.histories.sizes > 0))

    def ndcg(data, *name):
        lists = broaden.fit(data, *name)._fitted.lists(before.histories.take(users), n=10)
        return Hits.of(lists.items, taken.take(users)).ndcg().mean()

    assert ndcg(before) > 1.1 * max(ndcg(before, "trending"), ndcg(before.without_times()))


def test_a_history_is_in_order_oldest_first(models):
    assert items_of(models["series"].recommend(history=[50, 51, 10, 11], n=1)) == [12]
    assert items_of(models["series"].recommend(history=[10, 11, 50, 51], n=1)) == [52]


def test_things_come_back_when_they_are_due(models):
    end = START + 365 * DAY

    def score(days_ago):
        bought = [{"item": 15, "time": end - (days_ago + 60 * k) * DAY} for k in range(4)]
        listed = models["shop"].recommend(history=[*bought, {"item": 3, "time": end - 5 * DAY}], n=300)
        return listed["score"].to_pylist()[items_of(listed).index(15)]

    assert score(50) > 2 * score(2)
    assert 15 not in items_of(models["shop"].recommend(history=[15], repeats=False, n=300))


def test_a_row_has_the_same_bits_alone_and_in_a_block(model):
    block = model.data.histories.take(np.array([3, -1, 8, 3, 150]))
    alone = [scores_of(model.predictor, block.span(row, row + 1))[0] for row in range(5)]
    assert np.array_equal(scores_of(model.predictor, block), alone)
    assert len(model.predictor.score(block.span(0, 0))) == 0


def test_one_thread_and_a_saved_file_give_the_same_scores(model, monkeypatch, tmp_path):
    model.save(tmp_path / "model")
    monkeypatch.setenv("BROADEN_THREADS", "1")
    block = model.data.histories.span(0, 20)
    for other in (broaden.fit(model.data), broaden.load(tmp_path / "model")):
        assert np.array_equal(scores_of(other.predictor, block), scores_of(model.predictor, block))
    with pytest.raises(broaden.ModelFileError):
        check(model.predictor, len(model.data.users), len(model.data.items) - 1)


def test_every_taken_item_has_a_positive_score(model):
    assert (scores_of(model.predictor, model.data.histories.span(0, 20)) > 0).all()


def test_explanations_name_the_items_behind_a_score(models):
    row = models["series"].recommend(history=[50, 51, 10, 11], n=1, explain=True).to_pylist()[0]
    assert row["because"][:2] == [11, 10]


def test_the_order_of_a_timed_logs_rows_does_not_matter(models):
    log = news()
    shuffled = broaden.fit(log.take(np.random.default_rng(0).permutation(len(log))))
    ours, other = (items_of(one.recommend(range(50), n=5)) for one in (models["news"], shuffled))
    assert np.mean(np.equal(ours, other)) > 0.95


def test_it_can_be_named_and_then_gives_way_to_nothing_simpler(models):
    assert broaden.fit(news(), "next").recommend(range(20)) == models["news"].recommend(range(20))
    few = news().slice(0, 60)
    assert broaden.fit(few).predictor.name != "next"
    named = broaden.fit(few, "next")
    assert named.predictor.name == "next" and np.isfinite(named.recommend(n=3)["score"]).all()
    with pytest.raises(broaden.InputError, match="needs a time column whose times differ, or ordered=True"):
        broaden.fit(series(), "next")


def test_without_usable_times_the_default_is_unchanged():
    log = series()
    plain = broaden.fit(log).recommend()
    for times in (
        np.full(len(log), START),
        np.where(np.arange(len(log)) < 9, START + np.arange(len(log)), np.nan),
    ):
        assert broaden.fit(log.append_column("time", pa.array(times, from_pandas=True))).recommend() == plain


def test_where_only_trend_tells_the_default_is_no_worse_than_trending():
    log = news()
    log = log.set_column(0, "user", pa.array(np.random.default_rng(0).permutation(len(log)) // 3))
    ours, trending = (items_of(broaden.fit(log, *name).recommend(0, n=5)) for name in ((), ("trending",)))
    assert len(set(ours) & set(trending)) >= 3


@pytest.mark.parametrize("seed", range(12))
def test_awkward_small_logs_give_lists(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([3, 30, 400, 3000]))
    times = START + rng.integers(rng.choice([3, 10, 10**6]), size=rows) * rng.choice([1.0, DAY / 100])
    times[rng.random(rows) < rng.choice([0, 0.5])] = rng.choice([np.nan, START + 9e7])
    log = {"user": rng.integers(rng.choice([1, 20, 500]), size=rows), "item": rng.integers(2, 40, size=rows)}
    log["event"] = rng.choice(["view", "purchase", "dismiss", "return"], rows, p=[0.6, 0.2, 0.1, 0.1])
    log |= {} if seed % 4 == 0 else {"time": pa.array(times, from_pandas=True)}
    model = broaden.fit(pa.table(log), ordered=seed % 4 == 0, repeats=seed % 2 == 0)
    for lists in (
        model.recommend(n=3, explain=True),
        model.recommend(history=[5, 6], variety=0.5, reach=0.5),
    ):
        assert np.isfinite(lists["score"]).all()
    assert len(model.recommend("stranger", n=1)) == 1


def test_positives_are_in_order_of_time_with_undated_ones_first():
    histories = read_dataset(shop()).histories
    times = np.where(np.arange(len(histories.items)) % 9, histories.times, np.nan)
    histories = replace(histories, times=times, weights=np.where(histories.items % 7, histories.weights, 0))
    starts, stops, entries, _ = Sequences.of(histories)
    for start, stop, end in zip(starts, stops, histories.offsets[1:], strict=True):
        assert sorted(entries[start:stop]) == np.flatnonzero(histories.weights[start:end] > 0).tolist()
        assert (np.diff(np.nan_to_num(times[start + entries[start:stop]])) >= 0).all()


def plain_links(histories, weights=None):
    counts = np.zeros((histories.n_items, histories.n_items, 3))
    for start, stop in zip(histories.offsets, histories.offsets[1:], strict=False):
        order = start + np.argsort(histories.times[start:stop])
        items, left = histories.items[order], np.ones(len(order)) if weights is None else weights[order]
        for one, two in combinations(range(len(order)), 2):
            if (between := two - one - 1) < 20:
                near, far = 0.7 * 0.3**between, 0.15 * 0.85**between
                counts[items[one], items[two], :2] += left[two] * near, left[two] * far
                counts[items[two], items[one], 2] += left[one] * far
    return counts


def dense(links):
    counts = np.zeros((len(links.usual), len(links.usual), 3))
    counts[row_numbers(links.offsets), links.targets] = links.counts
    return counts


def test_links_match_a_plain_count_and_add_up_over_users():
    histories = read_dataset(series(), reading=Reading(ordered=True)).histories
    many, four = (np.full(histories.n_items, keep) for keep in (100, 4))
    counts, links = plain_links(histories), Links.of(histories, None, many)
    np.testing.assert_allclose(dense(links), counts, rtol=1e-4)
    halves = Links.of(histories.span(0, 150), None, many) + Links.of(histories.span(150, 400), None, many)
    np.testing.assert_allclose(dense(halves), counts, rtol=1e-4)
    for few in (Links.of(histories, None, four), links.strongest(four)):
        best = np.sort(counts.sum(axis=2))[:, -4:].sum(axis=1)
        np.testing.assert_allclose(dense(few).sum(axis=(1, 2)), best, rtol=1e-4)
        np.testing.assert_allclose(few.totals, counts.sum(axis=1), rtol=1e-4)


def test_faded_links_match_a_plain_count():
    rng = np.random.default_rng(0)
    items = np.concatenate([rng.permutation(60)[:50] for _ in range(30)])
    log = {
        "user": np.arange(len(items)) // 50,
        "item": items,
        "time": START + rng.random(len(items)) * 40 * DAY,
    }
    data = read_dataset(pa.table(log))
    trend = replace(data.trend, clock=replace(data.trend.clock, horizon=DAY))
    ages = (trend.now - data.histories.times) / (1.5 * DAY)
    left, links = 0.5**ages * (ages < 10), Links.of(data.histories, trend, np.full(60, 100))
    np.testing.assert_allclose(dense(links), plain_links(data.histories, left), rtol=1e-4, atol=1e-12)
    np.testing.assert_allclose(links.usual, np.bincount(data.histories.items, left), rtol=1e-4)


def test_holds_matches_a_dense_table():
    table, rng = read_dataset(shop()).histories.liked(), np.random.default_rng(0)
    rows, items = rng.integers(len(table), size=(200, 1)), rng.integers(-1, table.width, size=(200, 30))
    assert np.array_equal(table.holds(rows, items), (table.dense()[rows, items] > 0) & (items >= 0))


def test_link_signals_match_their_formula(models):
    predictor, history = models["series"].predictor, models["series"].data.histories.span(5, 6)
    links, found = predictor.signals.links, predictor.signals.gather(history, predictor.base.score(history))
    usual, (sizes, entries, views, _) = links.usual / links.usual.sum(), Recent.of(history)
    chances = (dense(links) + 5 * usual[:, None]) / (links.totals[:, None] + 5)
    items, sources = found.items[0, found.items[0] >= 0], history.items[entries[0, : sizes[0]]]
    mixed = np.einsum("sv,sik->vki", views[0, : sizes[0]], chances[sources][:, items]).reshape(15, -1)
    lifts = np.log((mixed + 3e-4) / (usual[items] + 3e-4))
    np.testing.assert_allclose(found.signals[0, SIGNALS - 15 :, : len(items)], lifts, atol=0.02)


def test_relevance_learns_a_known_chance_that_is_not_linear():
    rng = np.random.default_rng(0)
    signals = rng.normal(size=(3000, 3, 32)).astype(np.float32)
    chance = np.exp(signals[:, 0] - 1.5 * np.abs(signals[:, 1]) - 3)
    worth = rng.poisson(chance).astype(np.float32)
    examples = Examples(signals, worth, np.ones_like(worth), np.arange(3000) % 2 == 0)
    relevance, held_out = LearnedRelevance.fit([examples], 0)
    for found in (held_out, relevance.worth(signals.copy())):
        assert np.corrcoef(found.ravel(), chance.ravel())[0, 1] > 0.93
        assert found.mean() == pytest.approx(chance.mean(), rel=0.15)
