import numpy as np
import pyarrow as pa
import pytest
from support.lists import by_user, candidates, items_of, steep

import broaden
from broaden import metrics
from broaden.reach import METHODS

SCORES = [4.9, 4.6, 4.4, 4.0, 3.7, 3.2]
# Item k has 9, 2, 5, 1, 3 and 4 users.
HISTORY = pa.Table.from_pylist(
    [
        {"user": user, "item": item, "rating": 1 + (user * item) % 5}
        for item, count in enumerate([9, 2, 5, 1, 3, 4])
        for user in range(count)
    ]
)


def reranked(**settings):
    items = pa.table({"item": range(6), "margin": [1.0, 2, 9, 3, 8, 7]})
    return items_of(broaden.rerank(candidates(SCORES), HISTORY, items, **settings))


def test_popularity_thresholds_by_hand():
    assert reranked(rank_threshold=4.4, min_score=3.5) == [1, 2, 0, 3, 4]
    assert reranked(rank_threshold=3.5, min_score=3.5) == [3, 1, 4, 2, 0]
    assert reranked(rank_threshold=5) == [0, 1, 2, 3, 4, 5]
    assert reranked(reach=0.5, reach_method="popularity", n=2) == [0, 3]
    assert reranked(reach=1, reach_method="popularity", n=2) == [3, 1]


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("-margin", [2, 4, 5, 3, 1, 0]),
        ("mean-rating", [0, 3, 5, 1, 2, 4]),
        ("-likeability", [4, 2, 0, 1, 3, 5]),
        ("-variance", [4, 2, 1, 0, 3, 5]),
        ({5: 1, 3: 2}, [5, 3, 0, 1, 2, 4]),
    ],
)
def test_any_key_stands_in_for_popularity(key, expected):
    assert reranked(rank_threshold=0, key=key) == expected


@pytest.mark.parametrize("reach_method", METHODS)
def test_the_dial_evens_exposure_out(films, reach_method):
    settings = [films.settings(n=10, reach=dial, reach_method=reach_method) for dial in (0, 0.1, 0.3, 0.5)]
    swept = films._fitted.sweep(films.data.histories, settings)
    evenness = [metrics.evenness(metrics.exposure_counts(lists.items, 600)) for lists in swept]
    assert (np.diff(evenness) > 0).all()


@pytest.mark.parametrize("reach", [0.07, 0.25, 0.61, 1])
def test_one_request_equals_the_batch_at_any_dial_value(model, reach):
    batch = by_user(model.recommend(n=8, reach=reach))
    assert all(items_of(model.recommend(user, 8, reach=reach)) == batch[user] for user in list(batch)[::30])


@pytest.mark.parametrize("reach", [0.25, 0.5])
def test_frozen_bonuses_come_near_the_best_that_single_moves_find(reach):
    rng, users, size, n = np.random.default_rng(0), 150, 30, 3
    scores = rng.normal(size=(users, size)) + np.linspace(3, 0, size)
    falling = [steep(-np.sort(-own) / own.std()) for own in scores]
    relevance = np.take_along_axis(np.array(falling), (-scores).argsort().argsort(), 1)
    weights = 1 / np.log2(np.arange(n) + 2)
    offset, largest = 0.7 * users * weights.sum() / size, 4 * reach + 8 * reach**3

    def showings(lists):
        return np.bincount(lists.ravel(), np.tile(weights, len(lists)), size)

    def objective(lists):
        seen = np.take_along_axis(relevance, lists, 1) @ weights
        return seen.sum() + largest * offset * np.log(showings(lists) + offset).sum()

    plain = np.argsort(-scores)[:, :n]
    best = plain.copy()
    for user in list(range(users)) * 8:
        bonuses = largest * offset * np.log1p(1 / (showings(np.delete(best, user, 0)) + offset))
        best[user] = np.argsort(-relevance[user] - bonuses)[:n]
    table = pa.concat_tables(candidates(own, user) for user, own in enumerate(scores))
    frozen = np.reshape(items_of(broaden.rerank(table, n=n, reach=reach)), (users, n))
    assert objective(frozen) - objective(plain) > 0.97 * (objective(best) - objective(plain))


def test_reach_may_lift_an_item_above_the_foot():
    scores = np.random.default_rng(0).normal(size=(200, 50)) + np.linspace(6, 0, 50)
    table = pa.concat_tables(candidates(own, user) for user, own in enumerate(scores))
    plain, lists = (by_user(broaden.rerank(table, n=6, reach=reach)) for reach in (0, 0.7))
    assert np.mean([not set(own[:3]) <= set(plain[user]) for user, own in lists.items()]) > 0.2


def test_of_two_users_who_rank_alike_the_one_whom_a_rare_item_suits_gets_it():
    vectors = np.eye(4)[[0] * 8 + [1, 2, 1, 2]]  # items 8 and 9 are like 10 and 11
    history = pa.table({"user": range(40), "item": [10, 11] * 20})
    table = pa.concat_tables(candidates(np.linspace(1, 0, 10), user) for user in range(40))
    lists = by_user(broaden.rerank(table, history, vectors=vectors, n=3, reach=0.8))
    assert all(8 + user % 2 in own and 9 - user % 2 not in own for user, own in lists.items())


def test_traffic_moves_the_bonuses_of_its_own_dial_value(model):
    codes = model._fitted.lists(model.data.histories, reach=0.5).items
    favourite = np.bincount(codes.ravel()).argmin()
    shown = np.zeros(210)
    shown[favourite] = 3000
    fitted = model._fitted.calibration.exposure.get()
    fresh = fitted.refreshed({0.5: shown})
    before, after = fitted.bonuses(0.5), fresh.bonuses(0.5)
    assert after[favourite] < before[favourite] and (np.delete(after - before, favourite) >= -1e-6).all()
    np.testing.assert_array_equal(fresh.bonuses(1), fitted.bonuses(1))


def test_without_a_history_reach_counts_the_batch():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(200, 50)) + np.linspace(4, 0, 50)
    table = pa.table(
        {"user": np.arange(200).repeat(50), "item": np.tile(np.arange(50), 200), "score": scores.ravel()}
    )
    plain = len(set(items_of(broaden.rerank(table, n=5))))
    for reach_method in METHODS:
        assert len(set(items_of(broaden.rerank(table, n=5, reach=0.4, reach_method=reach_method)))) > plain
