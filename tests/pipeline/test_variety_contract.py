"""What every variety method promises. A method in the registry inherits all of this."""

import numpy as np
import pytest
from support.lists import by_user, candidates, items_of

import broaden
from broaden import metrics
from broaden.variety import METHODS

pytestmark = pytest.mark.parametrize("method", METHODS)


def test_dial_zero_is_the_plain_top_n(model, method):
    assert model.recommend(n=7, method=method, variety=0).equals(model.recommend(n=7))


@pytest.mark.parametrize("reach", [{}, {"reach": 0.5}, {"reach": 0.5, "reach_method": "popularity"}])
def test_lists_are_full_and_unseen_and_one_request_equals_the_batch(model, planted, method, reach):
    seen, batch = by_user(planted), model.recommend(n=9, method=method, variety=0.6, **reach)
    lists = by_user(batch)
    assert all(len(set(own) - set(seen[user])) == len(own) == 9 for user, own in lists.items())
    for user in ("u0", "u151", "u299"):
        assert items_of(model.recommend(user, 9, method=method, variety=0.6, **reach)) == lists[user]
    if not reach and not METHODS[method].ordered:
        assert all(own == sorted(own, reverse=True) for own in by_user(batch, "score").values())


def test_the_dial_raises_diversity_all_the_way(model, method):
    settings = [model.settings(n=10, method=method, variety=dial) for dial in (0, 0.3, 0.6, 1)]
    stack = np.stack([lists.items for lists in model._fitted.sweep(model.data.histories, settings)])
    if METHODS[method].needs in ("categories", "topics") and method != "calibrated":
        distances = metrics.Distances(model.data.catalogue.groups()[1])
    else:
        distances = metrics.Distances.of_behaviour(model.data.histories)
    assert (np.diff(distances.within(stack).ild.mean(axis=1)) > 0).all()


def test_near_copies_are_broken_up_by_the_middle_of_the_dial(method):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(100, 32))
    vectors[:20] = vectors[0] + rng.normal(0, 0.02, (20, 32))
    scores = np.concatenate([np.linspace(1, 0.98, 20), np.linspace(0.7, 0.2, 80)])
    assert (broaden.diversify(scores, vectors, 10, method, 0.5) < 20).sum() <= 7


@pytest.mark.parametrize("seed", range(4))
def test_the_scale_of_scores_does_not_matter_and_arrays_agree_with_tables(method, seed):
    rng = np.random.default_rng(seed)
    scores, vectors = rng.normal(size=60), rng.normal(size=(60, 8))
    picks = broaden.diversify(scores, vectors, 20, method, 0.5).tolist()
    for rescaled in (scores / 1000, scores * 1e200, scores * 1e-200, scores - 1000):
        assert broaden.diversify(rescaled, vectors, 20, method, 0.5).tolist() == picks
    if METHODS[method].needs not in ("clusters", "categories"):  # clusters are seeded by the items' ids
        assert (
            items_of(broaden.rerank(candidates(scores), vectors=vectors, method=method, variety=0.5)) == picks
        )


def test_ranks_cost_about_what_scores_do(model, method):
    given = model.recommend(n=100)
    ranks, plain = given["rank"].to_numpy(), by_user(given)

    def kept(scores):
        table = given.select(["user", "item"]).append_column("score", [scores])
        lists = by_user(model.rerank(table, n=10, method=method, variety=0.4))
        return np.mean([len(set(own) & set(plain[user][:10])) for user, own in lists.items()])

    usual = kept(given["score"].to_numpy())
    assert min(kept(-1.0 * ranks), kept(1 / (60 + ranks))) > usual - 1


@pytest.mark.parametrize("count", [1, 2, 5, 30])
@pytest.mark.parametrize("vectors", [np.zeros((30, 3)), np.ones((30, 3)), np.eye(30), np.empty((30, 0))])
def test_odd_pools_give_valid_lists(method, count, vectors):
    for scores in (np.zeros(count), -np.arange(count)):
        picks = broaden.diversify(scores, vectors[:count], 5, method, 1).tolist()
        assert len(set(picks)) == len(picks) == min(count, 5) and min(picks) >= 0


def test_rules_hold_and_pages_repeat_nothing(model, planted_items, method):
    brand = dict(zip(planted_items["item"].to_pylist(), planted_items["brand"].to_pylist(), strict=True))
    rules = {"caps": {"brand": 1}, "pin": ["i208"], "exclude": ["i0", "i5"], "where": "price<16"}
    pages = [
        by_user(model.recommend(n=6, method=method, variety=0.7, reach=0.4, page=p, **rules))
        for p in (1, 2, 3)
    ]
    for user, first in pages[0].items():
        feed = [item for page in pages for item in page[user]]
        assert first[0] == "i208" and len(set(feed) - {"i0", "i5"}) == 18
        assert all(len({brand[item] for item in page[user]}) == 6 for page in pages)
        assert all(5 + int(item[1:]) % 13 < 16 for item in feed)
