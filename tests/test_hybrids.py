"""content, and the predictors that are made of others."""

from inspect import signature

import numpy as np
import pyarrow as pa
import pytest
from support.rating_data import fitted, predict_all, scores_of

import broaden
from broaden._numeric.scores import UNSCORED
from broaden.io.history import histories_of
from broaden.io.interactions import read_dataset
from broaden.predictors import PREDICTORS, RatingPredictor
from broaden.predictors.linear.ease import Ease
from broaden.predictors.linear.weighting import training_rows
from broaden.similarity import item_vectors

NEW_ITEMS = [f"i{item}" for item in range(200, 210)]


@pytest.fixture(scope="module")
def data(planted, planted_items):
    return read_dataset(planted, planted_items)


def group_of(item):
    return int(item[1:]) % 5


def test_content_by_hand():
    items = pa.table({"item": list("abcd"), "genres": ["x", "x|y", "y", "z"]})
    data = read_dataset(pa.table({"user": [1], "item": ["a"]}), items)
    model = fitted(data, "content", features="categories")
    half = 0.5**0.5
    assert scores_of(model, histories_of(["a"], data))[0] == pytest.approx([1, half, UNSCORED, UNSCORED])
    assert scores_of(model, histories_of(["a", "c"], data))[0] == pytest.approx([half, 1, half, UNSCORED])


def test_content_is_the_cosine_with_the_profile_over_all_kinds_of_feature(planted, planted_items):
    data = read_dataset(planted, planted_items, np.random.default_rng(0).normal(size=(210, 6)))
    vectors = item_vectors(data, "content")
    units = np.hstack([vectors.dense, vectors.sparse.dense()])
    model, history = fitted(data, "content"), data.histories.span(7, 8)
    profile = history.liked().dense()[0] @ units
    expected = units @ profile / np.linalg.norm(profile)
    np.testing.assert_allclose(scores_of(model, history)[0], expected, atol=1e-6)
    influence = model.influence(history, np.arange(210, dtype=np.int32)[None])
    np.testing.assert_allclose(influence.sum(axis=0), expected, atol=1e-6)


@pytest.mark.parametrize("name", ["content", "content-fill", "joint"])
def test_content_is_asked_for_where_there_is_none(planted, name):
    with pytest.raises(broaden.InputError, match=f"{name} needs an item table"):
        fitted(read_dataset(planted), name)


def test_joint_is_ease_with_features_as_extra_rows(data):
    features = item_vectors(data, "content").sparse.dense()
    rows = np.vstack([training_rows(data.histories).dense(), 2 * features.T])
    expected = Ease.from_gram(rows.T @ rows, np.arange(210, dtype=np.int32), 210)
    found = fitted(data, "joint", content_weight=4).ease
    np.testing.assert_allclose(found.weights, expected.weights, atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"predictor": "joint"},
        {"predictor": "content"},
        {"predictor": "content-fill", "base": "svd"},
        {"predictor": "content-fill", "base": "ease-neighbours", "head": 40},
    ],
)
def test_a_new_item_goes_to_those_who_like_its_kind(data, options):
    lists = broaden.fit(data, **options).recommend(n=1, allow=NEW_ITEMS, fallback=False).to_pylist()
    assert sum(group_of(row["user"]) == group_of(row["item"]) for row in lists) > 0.85 * 300


def test_the_default_leaves_well_known_items_as_they_were(data):
    known = np.bincount(data.histories.liked().columns, minlength=210) >= 3
    data = data.without_times()
    default, plain = (scores_of(fitted(data, name), data.histories) for name in (None, "ease"))
    assert np.array_equal(default[:, known], plain[:, known])
    assert (default >= plain).all() and (plain[:, 200:] == UNSCORED).all()


def test_a_history_of_cold_items_is_scored_as_one_with_their_neighbours(data):
    model = fitted(data, "content-fill")
    history = histories_of([*NEW_ITEMS, *data.items.plain(model.neighbours.columns[-1:])], data)
    own = history.preferences().dense()[0]
    weights = np.where(own, own, own @ model.neighbours.dense())
    longer = histories_of(data.items.plain(np.flatnonzero(weights)), data)
    longer.weights[:] = weights[longer.items]
    warm = model.neighbours.sizes == 0
    assert len(longer.items) > len(history.items)
    np.testing.assert_allclose(
        scores_of(model, history)[0, warm], scores_of(model.base, longer)[0, warm], atol=1e-6
    )


def test_content_fill_follows_its_formula(data):
    model, history = fitted(data, "content-fill"), data.histories.span(0, 1)
    base = scores_of(model.base, history)[0]
    mean = base[base > UNSCORED].mean()
    lead = base.max() - mean
    amounts = np.where(base - mean > 0.05 * lead, base - mean, 0) + lead * history.liked().dense()[0]
    borrowed = 0.15 * model.neighbours.dense() @ amounts
    expected = np.where(borrowed > 0, np.where(base > UNSCORED, base, mean) + borrowed, base)
    np.testing.assert_allclose(scores_of(model, history)[0], expected, atol=1e-6)
    assert borrowed.any() and model.neighbours.dense().sum(axis=1).max() < 1


def test_reach_lifts_new_items(data):
    model = broaden.fit(data.without_times())  # with times, they must be known to be on offer
    plain, lifted = (np.isin(model.recommend(n=10, reach=reach)["item"], NEW_ITEMS).sum() for reach in (0, 1))
    assert lifted > plain


def test_a_click_on_a_new_item_gives_a_relevant_list_that_it_explains(data):
    model, history = broaden.fit(data), histories_of(["i203"], data)
    lists = model.recommend(history=["i203"], n=10)
    assert {group_of(item) for item in lists["item"].to_pylist()} == {3}
    assert not any(lists["fallback"].to_pylist())
    assert (model.predictor.influence(history, data.items.encode(lists["item"])[None]) > 0).all()


def test_a_blend_brings_scores_to_the_first_parts_scale(data):
    model, block = (
        fitted(data, "blend", parts="content, popular", weights="3,1"),
        data.histories.span(0, 9),
    )
    content, popular = (scores_of(part, block) for part in model.parts)
    lowest = np.where(content > UNSCORED, content, np.inf).min(axis=1, keepdims=True)
    content = np.maximum(content, lowest)
    standard = (popular - popular[0].mean()) / popular[0].std()
    rescaled = content.mean(axis=1, keepdims=True) + content.std(axis=1, keepdims=True) * standard
    np.testing.assert_allclose(scores_of(model, block), 0.75 * content + 0.25 * rescaled, atol=1e-5)


def test_a_blend_of_rating_predictors_predicts_their_mean(data):
    parts = [{"predictor": "svd", "factors": 5}, "item-knn"]
    model, block = fitted(data, "blend", parts=parts, weights=[1, 3]), data.histories.span(0, 5)
    svd, knn = (predict_all(part, block) for part in model.parts)
    assert model.parts[0].item_factors.shape[1] == 6
    np.testing.assert_allclose(predict_all(model, block), 0.25 * svd + 0.75 * knn, rtol=1e-6)
    assert not isinstance(fitted(data, "blend", parts="svd,ease"), RatingPredictor)


def test_svd_knn_compares_items_by_their_factors(data):
    svd, knn = fitted(data, "svd-knn", factors=8).parts
    tastes = svd.item_factors[:200, :-1] / np.linalg.norm(svd.item_factors[:200, :-1], axis=1, keepdims=True)
    np.testing.assert_allclose(
        knn.similarities[:200, :200], (tastes @ tastes.T - np.eye(200)).clip(0), atol=1e-5
    )


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("blend", {"parts": "ease"}, "two or more parts"),
        ("blend", {"parts": 3}, "parts must be a list"),
        ("blend", {"weights": [1, 2, 3]}, "a weight for each"),
        ("blend", {"weights": "1,much"}, "a number above 0"),
        ("blend", {"parts": "ease,magic"}, "unknown predictor 'magic'"),
        ("content", {"features": "behaviour"}, "unknown features"),
        ("content-fill", {"support": 0}, "support must be"),
        ("svd-knn", {"knn_share": 1}, "between 0 and 1"),
    ],
)
def test_bad_parameters_are_named(data, name, params, message):
    with pytest.raises(broaden.InputError, match=message):
        fitted(data, name, **params)


@pytest.mark.parametrize("value", [-1, np.nan, np.inf, "much", [1]])
def test_every_number_and_switch_is_checked(data, value):
    for name, kind in PREDICTORS.items():
        for parameter in list(signature(kind.fit).parameters.values())[2:]:
            if parameter.name not in ("base_params", "base", "parts", "weights"):
                with pytest.raises(broaden.InputError, match=parameter.name):
                    broaden.fit(data, name, **{parameter.name: value})
