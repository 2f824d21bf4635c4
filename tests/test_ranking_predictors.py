"""popular, ease and the sparse path, against hand-worked cases and plain references."""

from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from support.rating_data import fitted, likings_only, scores_of
from support.timed import news

import broaden
from broaden import predictors
from broaden._numeric import machine
from broaden._numeric.products import gram
from broaden._numeric.scores import UNSCORED
from broaden._numeric.sparse import Sparse
from broaden.evaluation.splits import random_split
from broaden.io.history import histories_of
from broaden.io.interactions import read_dataset
from broaden.metrics import Hits
from broaden.predictors.linear.ease import Ease
from broaden.predictors.linear.neighbours import Neighbours, in_pieces
from broaden.predictors.linear.weighting import penalties, popularity_discount, training_rows


def clicks(*histories):
    rows = [{"user": user, "item": item} for user, items in enumerate(histories) for item in items]
    return read_dataset(pa.Table.from_pylist(rows))


@pytest.fixture(scope="module")
def data(planted):
    return likings_only(planted)


@pytest.fixture(scope="module")
def wide():
    """Long histories over more items than one tile or block holds."""
    rng = np.random.default_rng(0)
    return clicks(*(rng.choice(700, rng.integers(1, 90), replace=False).tolist() for _ in range(400)))


def test_popular_counts_likings_and_not_dislikes():
    table = pa.table({"user": [1, 2, 3, 1, 2, 4], "item": list("aaabbc"), "rating": [1, 1, 2, 5, 4, 3]})
    assert fitted(read_dataset(table), "popular").shares == pytest.approx([0, 2 / 4, 1 / 3 / 4])


def test_ease_by_hand():
    # XᵀX + I = [[4, 2], [2, 3]], so B_ab = 2 / 4 and B_ba = 2 / 3.
    model = fitted(clicks("ab", "ab", "a"), "ease", regularisation=1)
    np.testing.assert_allclose(model.weights, [[0, 2 / 4], [2 / 3, 0]], atol=1e-6)


def test_plain_ease_is_the_papers(wide):
    x = wide.histories.liked().dense().astype(float)
    inverse = np.linalg.inv(x.T @ x + 30 * np.eye(x.shape[1]))
    found = scores_of(fitted(wide, "ease", regularisation=30), wide.histories)
    expected = x @ (np.eye(len(inverse)) - inverse / inverse.diagonal())
    np.testing.assert_allclose(np.nan_to_num(found, neginf=0), expected, atol=1e-5)


def test_adaptive_ease_follows_its_formula(wide):
    x = wide.histories.liked().dense().astype(float)
    damped = x / x.sum(axis=1, keepdims=True) ** 0.25
    squares = (damped**2).sum(axis=0)
    inverse = np.linalg.inv(damped.T @ damped + np.diag(2 * penalties(squares)))
    weights = (np.eye(len(inverse)) - inverse / inverse.diagonal()) * (1 + squares / 10) ** -0.15
    np.testing.assert_allclose(fitted(wide, "ease", strength=2).weights, weights, atol=1e-6)


@pytest.mark.parametrize("options", [{"name": "ease"}, {"name": "ease-neighbours", "head": 300}])
def test_a_row_has_the_same_bits_alone_in_a_block_and_on_one_thread(wide, options, monkeypatch):
    monkeypatch.setenv("BROADEN_THREADS", "2")
    block = scores_of(fitted(wide, **options), wide.histories)
    monkeypatch.setenv("BROADEN_THREADS", "1")
    model = fitted(wide, **options)
    for row in range(100):
        assert np.array_equal(scores_of(model, wide.histories.span(row, row + 1))[0], block[row])


@pytest.mark.parametrize(
    "options", [{"name": "ease"}, {"name": "neighbours"}, {"name": "ease-neighbours", "head": 300}]
)
@pytest.mark.parametrize("size", [2, 40])  # lengthened with guesses, and not
def test_influences_sum_to_the_score(wide, options, size):
    events = [{"item": item, "event": "dislike" if item == 1 else "buy"} for item in range(size + 1)]
    model, history = fitted(wide, **options), histories_of(events, wide)
    scores = np.nan_to_num(scores_of(model, history)[0], neginf=0)
    found = model.influence(history, np.arange(len(scores), dtype=np.int32)[None])
    np.testing.assert_allclose(found.sum(axis=0), scores, atol=1e-5)


def test_only_short_histories_are_lengthened(wide):
    model = fitted(wide, "ease")
    plain = scores_of(replace(model, usual_size=0), wide.histories)
    changed = (scores_of(model, wide.histories) != plain).any(axis=1)
    assert changed.any() and np.array_equal(changed, wide.histories.sizes < model.usual_size / 8)


def test_a_dislike_counts_against_and_a_low_rating_does_not(planted):
    model = broaden.fit(planted, "ease")
    liked = [{"item": f"i{item}"} for item in range(1, 100, 5)]

    def score(*more):
        return model.recommend(history=[*liked, *more], allow=["i101"])["score"][0].as_py()

    assert score({"item": "i106", "event": "dislike"}) < score() == score({"item": "i106", "rating": 1})
    assert model.recommend(history=[{"item": "i2", "event": "dislike"}], n=1)["fallback"][0].as_py()


@pytest.mark.parametrize("name", ["ease", "neighbours", "ease-neighbours"])
def test_items_without_evidence_are_unscored(name):
    data = clicks("ab", "ab", "cd", "e")
    scored = scores_of(fitted(data, name), histories_of(["a"], data))[0] > UNSCORED
    assert scored[1:].tolist() == [True, False, False, False]
    lists = broaden.fit(data, name).recommend(3, n=3)
    assert lists["fallback"].to_pylist() == [True] * 3


def test_ease_can_be_summed_from_parts_of_the_users(data):
    products = sum(gram(training_rows(data.histories.span(*part))) for part in ((0, 100), (100, 300)))
    summed = Ease.from_gram(products, np.arange(len(data.items), dtype=np.int32), len(data.items))
    np.testing.assert_allclose(summed.weights, fitted(data, "ease").weights, atol=1e-6)


def test_neighbours_can_be_summed_elsewhere(data):
    rows = training_rows(data.histories)
    products = rows.dense().T @ rows.dense()
    np.fill_diagonal(products, 0)

    def best(keep, left, right):
        scaled = (left[:, None] * products * right).astype(np.float32)
        ranks = np.argsort(np.argsort(-scaled, kind="stable"))
        kept = np.where(ranks < keep[:, None], scaled, 0)
        offsets = np.append(0, np.cumsum(np.count_nonzero(kept, axis=1)))
        return Sparse(offsets, np.nonzero(kept)[1].astype(np.int32), kept[kept != 0], len(kept))

    sums = {"counts": (rows.dense() > 0).sum(axis=0), "squares": (rows.dense() ** 2).sum(axis=0)}
    summed = SimpleNamespace(**sums, best_pairs=lambda: nullcontext(best))
    found = Neighbours.from_products(summed, 5).links.dense()
    direct = fitted(data, "neighbours", k=5).links.dense()
    np.testing.assert_allclose(np.sort(found), np.sort(direct), rtol=1e-5)


def test_the_tail_holds_every_pair_that_the_head_does_not(data):
    model = fitted(data, "ease-neighbours", head=50, k=300)
    rows = training_rows(data.histories).dense()
    squares = (rows**2).sum(axis=0)
    expected = rows.T @ rows / (squares + penalties(squares))[:, None] * popularity_discount(squares, 0.4)
    np.fill_diagonal(expected, 0)
    expected[np.ix_(model.head.items, model.head.items)] = 0
    np.testing.assert_allclose(model.tail.links.dense(), expected, rtol=1e-5)
    likers = (rows > 0).sum(axis=0)
    assert likers[model.head.items].min() >= np.delete(likers, model.head.items).max()


def test_a_heavy_user_adds_pairs_in_proportion():
    rows = clicks(range(5000), [], range(3), range(401)).histories.liked()
    pieces = in_pieces(rows)
    assert pieces.sizes.max() <= 400 and pieces.sizes[-3:].tolist() == [3, 200, 201]
    assert pieces.offsets[-1] == len(rows.columns) and set(rows.offsets) <= set(pieces.offsets)


def test_the_default_turns_sparse_on_a_large_catalogue(data, monkeypatch):
    assert fitted(data).name == "ease"
    monkeypatch.setattr(predictors, "USUAL_HEAD", 50)
    model = fitted(data, head=50)
    assert model.name == "ease-neighbours" and not model.score(data.histories.span(0, 3)).is_dense


def test_a_replay_takes_the_parameters_of_the_whole_log(monkeypatch):
    data = read_dataset(news())
    monkeypatch.setattr(predictors, "USUAL_HEAD", np.count_nonzero(data.total("likers")) - 1)
    assert len(broaden.fit(data, head=20, k=5).recommend(1, n=3)) == 3


@pytest.mark.parametrize("name", ["ease", "joint", "svd-knn"])
def test_a_quadratic_method_refuses_first(planted, planted_items, name, monkeypatch):
    monkeypatch.setattr(machine, "total_memory", lambda: 100_000)
    with pytest.raises(broaden.InputError, match=f"{name} on .* items needs about .*; use the predictor"):
        fitted(read_dataset(planted, planted_items), name)


@pytest.mark.parametrize(
    "params",
    [{"regularisation": 0}, {"regularisation": "high"}, {"regularisation": 1e-9}, {"strength": 1e30}],
)
def test_ease_refuses_what_it_cannot_solve(data, params):
    with pytest.raises(broaden.InputError, match="regularisation"):
        fitted(data, "ease", **params)


def test_the_default_is_close_to_a_tuned_ease_on_movielens(real_data):
    split = random_split(broaden.load_dataset("ml-100k", real_data).without_times())
    users = split.users()

    def ndcg(*name, **params):
        model = broaden.fit(split.train, *name, **params)
        lists = model._fitted.lists(split.train.histories.take(users))
        return Hits.of(lists.items, split.relevant.take(users)).ndcg().mean()

    assert ndcg() > 0.97 * max(ndcg("ease", regularisation=ridge) for ridge in (100, 300, 1000))
