from dataclasses import replace

import numpy as np
import pytest
from support.rating_data import (
    as_visitors,
    best_groups,
    dataset_of,
    fitted,
    likings_only,
    predict_all,
    random_ratings,
    scores_of,
)

from broaden import InputError
from broaden._numeric.sparse import row_numbers
from broaden.io.interactions import read_dataset
from broaden.predictors.factors import descent, svd
from broaden.predictors.factors.als import Als
from broaden.predictors.factors.factor_table import FactorTable


def floats(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize(("rows", "items", "width"), [(1, 1, 1), (7, 128, 64), (13, 300, 101)])
def test_factor_scores_are_products_whatever_the_block(rows, items, width):
    rng = np.random.default_rng(0)
    vectors, factors, biases = (
        rng.normal(size=(rows, width)),
        rng.normal(size=(items, width)),
        rng.random(items),
    )
    table = FactorTable.of(factors, biases)
    scores = table.scores(vectors)
    np.testing.assert_allclose(scores, vectors @ factors.T + biases, atol=1e-4)
    np.testing.assert_array_equal(scores, [table.scores(vector[None])[0] for vector in vectors])


def test_one_gradient_step_by_hand():
    p, q, user_bias, item_bias = (
        floats([1, 2] + [0] * 14),
        floats([3, -1] + [0] * 14),
        floats(0.5),
        floats(0.25),
    )
    first = np.zeros(1, np.int32)
    # The error is 3.75 − (0.5 + 0.25 + 1) = 2. At a rate of 0.1 and a penalty of 0.5, each keeps 0.95.
    descent._update(first, first, floats(3.75), p, q, user_bias, item_bias, *floats(0.1, 0.5), (0,))
    np.testing.assert_allclose(p[:, :2], [[0.95 + 0.6, 1.9 - 0.2]], rtol=1e-6)
    np.testing.assert_allclose(q[:, :2], [[2.85 + 0.2, -0.95 + 0.4]], rtol=1e-6)
    np.testing.assert_allclose([*user_bias, *item_bias], [0.475 + 0.2, 0.2375 + 0.2], rtol=1e-6)


def test_svd_rounds_hold_each_rating_once_and_share_no_row(monkeypatch):
    monkeypatch.setattr(descent, "_RATINGS_A_BLOCK", 20)
    monkeypatch.setenv("BROADEN_THREADS", "4")
    rng = np.random.default_rng(0)
    users, items = rng.integers(60, size=(2, 1000), dtype=np.int32)
    ratings = descent.Ratings(users, items, np.arange(1000, dtype=np.float32))
    rounds = descent.rounds_of(ratings, (np.bincount(users), np.bincount(items)), rng)
    assert len(rounds) > 1
    assert sorted(np.concatenate([block[2] for blocks in rounds for block in blocks])) == list(range(1000))
    for blocks in rounds:
        for side in 0, 1:
            codes = np.concatenate([np.unique(block[side]) for block in blocks])
            assert len(codes) == len(set(codes))


@pytest.mark.parametrize("model", ["svd", "als"])
def test_the_same_model_on_any_number_of_threads(model, planted, monkeypatch):
    monkeypatch.setattr(descent, "_RATINGS_A_BLOCK", 100)
    data, fits = read_dataset(planted), []
    for threads, seed in ("1", 3), ("2", 3), ("5", 3), ("2", 4):
        monkeypatch.setenv("BROADEN_THREADS", threads)
        fits.append(fitted(data, model, seed=seed).item_factors)
    np.testing.assert_array_equal(fits[0], fits[1])
    np.testing.assert_array_equal(fits[0], fits[2])
    assert not np.array_equal(fits[0], fits[3])


def test_svd_uses_trained_factors_for_users_and_least_squares_for_visitors():
    data = dataset_of(random_ratings(30, 25, 0.5))
    model = fitted(data, "svd", factors=6, epochs=60, min_support=0)
    mean, unit, y = model.scale.mean, model.scale.deviation, model.item_factors.astype(float)
    expected = mean + unit * (model.item_biases + model.user_factors @ y.T)
    np.testing.assert_allclose(scores_of(model, data.histories), expected, atol=1e-5)
    visitor = as_visitors(data.histories.span(4, 5))
    rated, residuals = y[visitor.items], (visitor.ratings - mean) / unit - model.item_biases[visitor.items]
    ridge = svd._FOLD_IN_PRIOR + model.regularisation * len(rated)
    vector = np.linalg.solve(rated.T @ rated + ridge * np.eye(7), rated.T @ residuals)
    np.testing.assert_allclose(
        scores_of(model, visitor)[0], mean + unit * (model.item_biases + y @ vector), 1e-4
    )


def test_svd_learns_the_same_on_any_scale():
    matrix = random_ratings(30, 25, 0.5)
    small, large = dataset_of(matrix), dataset_of(250 * matrix - 700)
    expected = 250 * predict_all(fitted(small, "svd"), small.histories) - 700
    np.testing.assert_allclose(predict_all(fitted(large, "svd"), large.histories), expected, atol=0.05)


def test_svd_names_a_learning_rate_that_diverges(planted):
    with pytest.raises(InputError, match="learning_rate of 5"):
        fitted(read_dataset(planted), "svd", learning_rate=5)


def test_svd_error_on_five_folds_of_movielens(real_data):
    data = read_dataset(real_data / "ml-1m" / "ratings.dat")
    folds, errors = np.random.default_rng(0).permutation(len(data.histories.items)) % 5, []
    for fold in range(5):
        train, test = data.where(folds != fold), data.histories.where(folds == fold)
        predictions = fitted(train, "svd").predict(train.histories, row_numbers(test.offsets), test.items)
        errors.append(np.sqrt(np.mean((predictions - test.ratings) ** 2)))
    assert np.mean(errors) <= 0.876


def plain_half_round(weights, fixed, penalties, confidence):
    """Each row's exact answer, over every column."""
    solutions = []
    for row, penalty in zip(weights, np.broadcast_to(penalties, len(weights)), strict=True):
        scaled = fixed.T * (1 + confidence * np.abs(row))
        solutions.append(np.linalg.solve(scaled @ fixed + penalty * np.eye(len(scaled)), scaled @ (row > 0)))
    return np.array(solutions)


def test_als_fold_in_by_hand():
    data = dataset_of([[5, 1, 3]])
    history = replace(as_visitors(data.histories), weights=floats(2, -1, 0))
    # Confidences are 7, 4 and 1, and only the first is liked: x = 7·1 / (7·1 + 4·4 + 1·9 + 3).
    model = Als.from_item_factors(floats([1], [2], [3]), regularisation=3, confidence=3)
    np.testing.assert_allclose(scores_of(model, history), [[0.2, 0.4, 0.6]], rtol=1e-6)


@pytest.mark.parametrize("per_liking", [False, True])
def test_als_from_given_factors_solves_each_history(per_liking, planted):
    histories = read_dataset(planted).histories.span(0, 20)
    factors = np.random.default_rng(0).normal(size=(200, 9))
    factors[7] = 0
    weights = histories.preferences().dense()
    penalties = 0.5 * (weights > 0).sum(1) if per_liking else 0.5
    expected = plain_half_round(weights, factors, penalties, 4) @ factors.T
    model = Als.from_item_factors(factors, 0.5, 4, per_liking)
    influence = model.influence(histories.span(3, 4), np.arange(200)[None])
    np.testing.assert_allclose(influence.sum(0), expected[3], atol=1e-4)
    expected[:, 7] = -np.inf
    np.testing.assert_allclose(scores_of(model, histories), expected, atol=1e-4)


def test_als_reaches_the_loss_of_exact_alternation(planted):
    data = read_dataset(planted)
    weights = data.histories.preferences().dense()

    def loss(x, y):
        errors = (1 + 3 * np.abs(weights)) * ((weights > 0) - x @ y.T) ** 2
        return errors.sum() + 5 * ((x**2).sum() + (y**2).sum())

    y = np.random.default_rng(0).normal(0, 0.1, (200, 8))
    for _ in range(15):
        x = plain_half_round(weights, y, 5, 3)
        y = plain_half_round(weights.T, x, 5, 3)
    model = fitted(data, "als", factors=8, regularisation=5, confidence=3)
    assert loss(model.user_factors, model.item_factors) == pytest.approx(loss(x, y), rel=0.01)


def test_als_gives_a_visitor_exactly_what_the_fitted_user_gets(planted):
    data = likings_only(planted)
    model = fitted(data, "als")
    np.testing.assert_array_equal(
        scores_of(model, data.histories), scores_of(model, as_visitors(data.histories))
    )


def test_als_counts_a_dislike_against(planted):
    data = read_dataset(planted)
    model, likes = fitted(data, "als"), {"i0": 5, "i1": 5}
    before = best_groups(model, data, likes, 30)
    after = best_groups(model, data, likes | {f"i{item}": 1 for item in range(6, 40, 5)}, 30)
    assert (after == 1).sum() < (before == 1).sum()


def test_als_refuses_factors_that_are_not_finite():
    with pytest.raises(InputError, match="item factors"):
        Als.from_item_factors([[1.0], [np.nan]], 1, 1)
