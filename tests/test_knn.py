from dataclasses import replace
from itertools import product

import numpy as np
import pyarrow as pa
import pytest
from support.rating_data import (
    as_visitors,
    dataset_of,
    fitted,
    likings_only,
    predict_all,
    random_ratings,
    scores_of,
)

from broaden import InputError
from broaden._numeric import machine
from broaden._numeric.products import gram
from broaden.io.history import histories_of
from broaden.io.interactions import read_dataset
from broaden.modelfile.schema import check
from broaden.predictors.knn.item_knn import ItemKnn
from broaden.predictors.knn.neighbourhood import MEASURES, NORMALISATIONS, Neighbourhood

_ = np.nan
# Item means are 4, 3 and 3; user means are 4, 3, 2 and 4.5.
SMALL = [[5, 3, 4], [4, 2, _], [3, 2, 1], [_, 5, 4]]
BOTH = pytest.mark.parametrize("knn", ["item-knn", "user-knn"])


def predict_one(predictor, data, user, item):
    return predictor.predict(data.histories, np.array([user]), np.array([item]))[0]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"measure": "cosine"}, (15 + 8 + 6) / np.sqrt(50 * 42)),
        ({"measure": "cosine", "shrinkage": 3}, 29 / np.sqrt(50 * 42) / 2),
        # Less the items' means: (1, 0, −1, 0) and (0, −1, −1, 2).
        ({"measure": "centred-cosine"}, 1 / np.sqrt(2 * 6)),
        # Over the three common raters: (1, 0, −1) and (2/3, −1/3, −1/3).
        ({"measure": "pearson", "shrinkage": 0}, 1 / np.sqrt(2 * 2 / 3)),
        ({"measure": "pearson", "shrinkage": 9}, 1 / np.sqrt(2 * 2 / 3) / 4),
        # Less the users' means: (1, 1, 1) and (−1, −1, 0).
        ({"measure": "adjusted-cosine", "shrinkage": 0, "keep_negative": True}, -2 / np.sqrt(3 * 2)),
        ({"measure": "adjusted-cosine", "shrinkage": 0}, 0),
    ],
)
def test_similarity_by_hand(options, expected):
    similarities = fitted(dataset_of(SMALL), "item-knn", **options).similarities
    assert similarities[0, 1] == similarities[1, 0] == pytest.approx(expected)


def test_item_formulas_by_hand():
    data = dataset_of(SMALL)
    first, second = 23 / np.sqrt(50 * 33), 34 / np.sqrt(42 * 33)  # item 2's cosines; user 1 gave 4 and 2
    share = second / (first + second)
    for options, expected in [
        ({"normalisation": "none"}, 4 * (1 - share) + 2 * share),
        ({"normalisation": "mean"}, 3 + 0 * (1 - share) - 1 * share),
        ({"normalisation": "z-score"}, 3 + np.sqrt(2) * share * -1 / np.sqrt(1.5)),
        ({"k": 1}, 3 - 1),
        ({"weighted": False}, 3 - 0.5),
    ]:
        assert predict_one(fitted(data, "item-knn", **options), data, 1, 2) == pytest.approx(expected)


def test_user_formulas_by_hand():
    data = dataset_of(SMALL)
    # User 1 (mean 3, σ 1) against the raters of item 2, who gave 4, 1 and 4.
    cosines = np.array([26 / np.sqrt(20 * 50), 16 / np.sqrt(20 * 14), 10 / np.sqrt(20 * 41)])
    shares = cosines / cosines.sum()
    for options, expected in [
        ({"normalisation": "none"}, shares @ [4, 1, 4]),
        ({"normalisation": "mean"}, 3 + shares @ [0, -1, -0.5]),
        ({"normalisation": "z-score"}, 3 + shares @ [0, -1 / np.sqrt(2 / 3), -1]),
        ({"k": 1}, 3 - 1),
        ({"normalisation": "none", "weighted": False}, 3),
    ]:
        assert predict_one(fitted(data, "user-knn", **options), data, 1, 2) == pytest.approx(expected)


def plain_similarity(x, y, column_means, measure, shrinkage):
    common = ~np.isnan(x + y)
    if not common.any():
        return 0
    if measure == "centred-cosine":
        x, y, measure = x - np.nanmean(x), y - np.nanmean(y), "cosine"
    a, b = x[common], y[common]
    if measure == "pearson":
        a, b = a - a.mean(), b - b.mean()
    elif measure == "adjusted-cosine":
        a, b = a - column_means[common], b - column_means[common]
    norms = np.sqrt(np.nansum(x * x) * np.nansum(y * y) if measure == "cosine" else (a @ a) * (b @ b))
    return a @ b / norms * len(a) / (len(a) + shrinkage) if norms > 1e-9 else 0


def plain_knn(matrix, k, measure, normalisation, shrinkage, weighted, keep_negative):
    """Each cell from the rows most like its own."""
    means, column_means = np.nanmean(matrix, axis=1), np.nanmean(matrix, axis=0)
    centres = np.zeros(len(matrix)) if normalisation == "none" else means
    spreads = np.nanstd(matrix, axis=1) if normalisation == "z-score" else np.ones(len(matrix))
    spreads[spreads == 0] = np.nanstd(matrix)
    out = np.empty(matrix.shape)
    for row, x in enumerate(matrix):
        s = np.array([plain_similarity(x, y, column_means, measure, shrinkage) for y in matrix])
        s[row] = 0
        order = np.argsort(-s, kind="stable")
        order = order[s[order] != 0] if keep_negative else order[s[order] > 0]
        for column in range(matrix.shape[1]):
            near = order[~np.isnan(matrix[order, column])][:k]
            weights = s[near] if weighted else np.sign(s[near])
            if not len(near):
                out[row, column] = np.nanmean(matrix) if normalisation == "none" else means[row]
                continue
            deviations = (matrix[near, column] - centres[near]) / spreads[near]
            out[row, column] = centres[row] + spreads[row] * (weights @ deviations) / np.abs(weights).sum()
    return out


@BOTH
@pytest.mark.parametrize(("measure", "normalisation"), list(product(MEASURES, NORMALISATIONS)))
def test_scores_match_the_plain_formula(knn, measure, normalisation):
    for seed, (k, shrinkage, weighted, negative) in enumerate([(5, 0, True, False), (9, 4, False, True)]):
        matrix = random_ratings(33, 32, 0.7, seed, lowest=-10, highest=10)
        options = k, measure, normalisation, shrinkage, weighted, negative and normalisation != "none"
        expected = plain_knn(matrix.T, *options).T if knn == "item-knn" else plain_knn(matrix, *options)
        data = dataset_of(matrix)
        names = "k", "measure", "normalisation", "shrinkage", "weighted", "keep_negative"
        predictor = fitted(data, knn, **dict(zip(names, options, strict=True)), min_support=0)
        scores = scores_of(predictor, data.histories)
        np.testing.assert_allclose(scores, expected, atol=1e-4)


@pytest.mark.parametrize("n_items", [512, 700])
def test_item_neighbours_are_exact_among_ties_and_across_tiles(n_items):
    data = dataset_of(np.round(random_ratings(5, n_items, 0.6)))
    knn = fitted(data, "item-knn", k=7, min_support=0)
    history = data.histories.span(2, 3)
    similarities = knn.similarities[history.items]
    near = np.argsort(-similarities, axis=0, kind="stable")[:7]
    weights = np.take_along_axis(similarities, near, 0)
    expected = (weights * (history.ratings - knn.centres[history.items])[near]).sum(0) / weights.sum(0)
    np.testing.assert_allclose(scores_of(knn, history)[0], knn.centres + expected, atol=1e-5)
    influence = knn.influence(history, np.arange(n_items)[None])
    np.testing.assert_allclose(influence.sum(0), expected, atol=1e-5)


@BOTH
@pytest.mark.parametrize("normalisation", NORMALISATIONS)
def test_predictions_agree_with_surprise(knn, normalisation):
    surprise = pytest.importorskip("surprise")
    matrix = random_ratings(45, 40, 0.7)
    rows = [(user, item, rating, None) for (user, item), rating in np.ndenumerate(matrix) if rating > 0]
    trainset = surprise.Dataset(surprise.Reader(rating_scale=(1, 5))).construct_trainset(rows)
    kind = {"none": surprise.KNNBasic, "mean": surprise.KNNWithMeans, "z-score": surprise.KNNWithZScore}
    options = {"name": "pearson", "user_based": knn == "user-knn"}
    peer = kind[normalisation](k=6, sim_options=options, verbose=False).fit(trainset)
    data, unrated = dataset_of(matrix), np.isnan(matrix)
    ours = fitted(data, knn, k=6, measure="pearson", normalisation=normalisation, shrinkage=0)
    expected = [peer.predict(user, item).est for user, item in np.argwhere(unrated)]
    np.testing.assert_allclose(predict_all(ours, data.histories)[unrated], expected, atol=1e-4)


@BOTH
@pytest.mark.parametrize(("measure", "normalisation"), list(product(MEASURES, NORMALISATIONS)))
def test_equal_ratings_give_that_rating(knn, measure, normalisation):
    data = dataset_of([[3.3, 3.3, 3.3], [3.3, _, 3.3], [_, 3.3, _]])
    predictor = fitted(data, knn, measure=measure, normalisation=normalisation, min_support=0)
    np.testing.assert_allclose(scores_of(predictor, data.histories), 3.3, rtol=1e-6)


@BOTH
def test_no_neighbours_leave_items_unscored_but_predicted(knn):
    data = dataset_of([[5, 4, 1], [4, 5, _], [_, _, 2]])
    data = data.where(np.array([True, True, False, True, True, True]))
    predictor = fitted(data, knn)
    assert np.isneginf(scores_of(predictor, data.histories)[2]).all()
    assert predict_one(predictor, data, 2, 0) == (4.5 if knn == "item-knn" else 2)


@BOTH
def test_a_visitor_gets_what_a_user_with_that_history_gets(knn, planted):
    for data in read_dataset(planted), likings_only(planted):
        predictor, unseen = (
            fitted(data, knn),
            data.histories.preferences().with_values(np.ones(len(data.histories.items))).dense() == 0,
        )
        stored, visiting = (scores_of(predictor, h) for h in (data.histories, as_visitors(data.histories)))
        np.testing.assert_array_equal(stored[unseen], visiting[unseen])


def test_item_knn_from_sums_over_parts_of_the_users(planted):
    for data in read_dataset(planted), likings_only(planted):
        whole, rows = fitted(data, "item-knn", k=10), data.histories.behaviour()
        parts = [rows.take(np.arange(start, len(rows), 2)) for start in (0, 1)]
        sums = sum(map(gram, parts)), sum(part.dense().sum(0) for part in parts)
        built = ItemKnn.from_products(*sums, whole.scale, Neighbourhood.of(k=10))
        np.testing.assert_allclose(scores_of(built, data.histories), scores_of(whole, data.histories), 1e-5)


@pytest.mark.parametrize("density", [0.02, 0.5])
def test_item_knn_without_ratings_sums_the_nearest_cosines(density):
    weights = np.nan_to_num(random_ratings(20, 200, density, lowest=1, highest=9))
    data = dataset_of(np.where(weights > 0, weights, _))
    histories = replace(data.histories, weights=data.histories.ratings, ratings=None)
    unit = weights / np.linalg.norm(weights, axis=0)
    cosines = unit.T @ unit - np.eye(200)
    links = fitted(replace(data, histories=histories), "item-knn", k=5).links.dense()
    np.testing.assert_allclose(
        np.sort(links)[:, -6:], np.sort(cosines)[:, -6:] * [0, 1, 1, 1, 1, 1], atol=1e-5
    )
    np.testing.assert_allclose(links[links > 0], cosines[links > 0], atol=1e-5)


def test_user_knn_without_ratings_by_hand():
    table = pa.table({"user": list("aabbbbcc"), "item": list("xyxzvwvy")})
    data = read_dataset(table)
    scores = scores_of(fitted(data, "user-knn"), histories_of(["x"], data))[0]
    a, b = np.array([1 / np.sqrt(2), 1 / 2]) / (1 / np.sqrt(2) + 1 / 2)
    np.testing.assert_allclose(scores, [1, a, b, b, b], rtol=1e-6)


def test_a_table_too_large_is_refused(planted, monkeypatch):
    monkeypatch.setattr(machine, "total_memory", lambda: 100_000)
    with pytest.raises(InputError, match=r"item-knn on 200 rated items needs .* 'svd'"):
        fitted(read_dataset(planted), "item-knn")


@BOTH
def test_rating_options_are_refused_without_ratings(knn, planted):
    with pytest.raises(InputError, match="no ratings"):
        fitted(likings_only(planted), knn, measure="pearson")


def test_items_known_only_from_the_item_table_take_no_room(planted, planted_items):
    narrow, wide = read_dataset(planted), read_dataset(planted, planted_items)
    plain, knn = (fitted(data, "item-knn", k=3) for data in (narrow, wide))
    check(knn, 300, 210)
    assert knn.similarities.shape == (200, 200)
    ratings = {"i0": 5, "i1": 2, "i5": 4, "i7": 3, "i10": 5}
    short, history = histories_of(ratings, narrow), histories_of(ratings | {"i205": 5}, wide)
    np.testing.assert_array_equal(scores_of(knn, history)[0], [*scores_of(plain, short)[0], *[-np.inf] * 10])
    expected = np.pad(plain.influence(short, np.arange(200)[None]), ((0, 1), (0, 10)))
    np.testing.assert_allclose(knn.influence(history, np.arange(210)[None]), expected, atol=1e-6)
