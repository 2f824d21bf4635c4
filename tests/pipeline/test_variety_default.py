"""What the default variety promises, on a made-up shop with departments, product lines and a long tail."""

import numpy as np
import pyarrow as pa
import pytest
from support.lists import by_user, items_of

import broaden
from broaden import metrics
from broaden._numeric.cooccurrence import LocalCooccurrence
from broaden.io.interactions import read_dataset
from broaden.similarity import behaviour_vectors
from broaden.similarity.families import find_families

COLOURS = ["red", "blue", "green", "pink", "ivory", "black", "white", "grey"]
DEPARTMENTS, SIZE, USERS = 6, 40, 900
LINE = set(range(len(COLOURS)))  # the colours of one bag, in the first department


@pytest.fixture(scope="module")
def log():
    rng, items = np.random.default_rng(0), np.arange(DEPARTMENTS * SIZE)
    chances = np.tile(0.9 ** (items % SIZE), (USERS, 1))
    favourites = rng.integers(0, DEPARTMENTS, (USERS, 2))
    chances *= np.where((favourites[:, :, None] == items // SIZE).any(axis=1), 0.55, 0.03)
    chances[:, : len(LINE)] = np.where(np.arange(USERS) < 150, 0.6, 0.01)[:, None]
    users, taken = np.nonzero(rng.random(chances.shape) < chances)
    titles = [
        f"Jumbo bag {COLOURS[item]}" if item in LINE else f"{COLOURS[item % 8]} w{item} x{item}"
        for item in taken
    ]
    return pa.table({"user": users, "item": taken, "title": titles})


@pytest.fixture(scope="module")
def shop(log):
    return broaden.fit(log)


def test_behaviour_tells_departments_apart_whatever_the_popularity(log):
    data = read_dataset(log)
    ids, vectors = data.items.values.to_numpy(), behaviour_vectors(data).dense
    similar, together = vectors @ vectors.T, ids[:, None] // SIZE == ids // SIZE
    popular = (ids % SIZE < 6) & (ids >= SIZE)
    middling = (ids % SIZE >= 15) & (ids % SIZE < 25)
    assert abs(similar[np.outer(popular, popular) & ~together].mean()) < 0.15
    assert similar[np.outer(popular, middling) & together].mean() > 0.3


def test_behaviour_does_not_depend_on_the_order_of_the_log(log):
    def similarities(table):
        data = read_dataset(table)
        vectors = behaviour_vectors(data).dense[data.items.order()]
        return vectors @ vectors.T

    shuffled = log.take(np.random.default_rng(1).permutation(len(log)))
    np.testing.assert_allclose(similarities(log), similarities(shuffled), atol=1e-3)


def test_the_product_with_the_cooccurrence_is_the_plain_one(log):
    rows = read_dataset(log).histories.liked()
    matrix, plain = np.random.default_rng(0).normal(size=(rows.width, 70)), rows.dense().astype(np.float64)
    np.testing.assert_allclose(LocalCooccurrence(rows).times(matrix), plain.T @ plain @ matrix, atol=1e-8)


def test_a_series_is_a_family_and_a_shared_word_is_not():
    titles = ["Rocky (1976)", "Rocky 2 (1979)", "Rocky 3 (1982)", "Rocky 4 (1985)"]
    titles += ["Love in a Cold Town", "All My Love Forever", "Love among Thieves", "From Paris with Love"]
    families = find_families(titles, np.empty((8, 0), np.float32))
    assert families.dense().tolist() == [[1]] * 4 + [[0]] * 4


@pytest.mark.parametrize("reach", [0, 0.3])
def test_a_fan_and_similar_get_at_most_three_of_a_family(shop, reach):
    def counts(**dials):
        lists = shop.recommend(history=[0], n=10, **dials), shop.similar(0, 10, **dials)
        return [len(LINE & set(items_of(one))) for one in lists]

    assert min(counts()) >= 6 and max(counts(variety=0.6, reach=reach)) <= 3


def test_the_top_of_a_list_is_varied_too(shop):
    def in_the_top(**dials):
        return np.mean(
            [len(LINE & set(own[:3])) for own in by_user(shop.recommend(range(150), 10, **dials)).values()]
        )

    assert in_the_top(variety=0.6) < 0.8 * in_the_top()
    assert in_the_top(variety=0.6, reach=0.5) < 0.8 * in_the_top()


@pytest.mark.parametrize("reach", [0, 0.3])
def test_two_of_a_family_do_not_stand_side_by_side_however_well_they_score(shop, reach):
    items = shop.data.items.values.to_numpy()
    scores = np.where(items < 4, 50.0, 0) + np.random.default_rng(0).random(len(items))
    given = pa.table({"user": [500] * len(items), "item": items, "score": scores})
    in_line = np.isin(items_of(shop.rerank(given, n=10, variety=0.3, reach=reach)), list(LINE))
    assert in_line[0] and in_line.sum() > 1 and not (in_line[1:] & in_line[:-1]).any()


@pytest.mark.parametrize("variety", [0.3, 0.6, 1])
def test_the_rankers_best_item_opens_the_list(shop, variety):
    plain, varied = (by_user(shop.recommend(n=10, variety=dial)) for dial in (0, variety))
    assert all(varied[user][0] == plain[user][0] for user in plain)


def test_what_comes_in_is_from_the_departments_that_the_user_likes():
    rng = np.random.default_rng(0)
    users, items = np.nonzero(
        (np.arange(300)[:, None] % 6 == np.arange(120) // 20) & (rng.random((300, 120)) < 0.4)
    )
    history = pa.table({"user": [*users, *[999] * 6], "item": [*items, 0, 1, 20, 21, 40, 41]})
    ranking = [2, 3, 4, 62, 82, 102, 22, 42, *range(5, 20)]  # the unwanted departments are the better ranked
    given = pa.table({"user": [999] * len(ranking), "item": ranking, "score": -np.arange(len(ranking))})
    assert {item // 20 for item in items_of(broaden.rerank(given, history, n=3, variety=0.6))} == {0, 1, 2}


def test_a_rerankers_lists_do_not_follow_the_scale_of_later_scores(shop, log):
    given = shop.recommend(range(200), n=100)
    reranker, dials = broaden.fit_reranker(given, log, n=10), {"variety": 0.4, "reach": 0.3}
    later = given.select(["user", "item"]).append_column("score", [given["score"].to_numpy() / 128])
    assert items_of(reranker.rerank(later, **dials)) == items_of(reranker.rerank(given, **dials))


def test_the_dial_starts_smoothly_and_buys_no_obscurity(shop):
    histories, rare = shop.data.histories, metrics.barely_known(shop.data.total("likers"))
    plain, slight, much = (shop._fitted.lists(histories, n=10, variety=dial).items for dial in (0, 0.02, 0.6))
    assert (slight[:, :, None] == plain[:, None]).any(axis=2).mean() > 0.9
    assert rare[much].mean() < rare[plain].mean() + 0.02


def test_rerank_keeps_to_the_callers_best_candidates(log):
    rng = np.random.default_rng(0)
    ranking = rng.permutation(np.unique(log["item"]))
    given = pa.table({"user": [200] * len(ranking), "item": ranking, "score": -np.arange(len(ranking))})
    assert len(set(items_of(broaden.rerank(given, log, n=10, variety=0.02))) & set(ranking[:10])) >= 8
    assert set(items_of(broaden.rerank(given, log, n=10, variety=1))) <= set(ranking[:100])


def test_reach_keeps_its_gain_beside_variety(shop):
    def evenness(**dials):
        lists = shop._fitted.lists(shop.data.histories, **dials).items
        return metrics.evenness(metrics.exposure_counts(lists, len(shop.data.items)))

    assert evenness(reach=0.75, variety=0.3) - evenness() > 0.9 * (evenness(reach=0.75) - evenness())


def test_a_little_reach_does_not_let_variety_lift_junk(films):
    def poorest_scores(**dials):
        lists = (films.recommend(history=[item], n=10, variety=0.4, **dials) for item in range(1, 30))
        return np.median([min(one["score"].to_pylist()) for one in lists])

    assert poorest_scores(reach=0.1) > 0.6 * poorest_scores() > 0
