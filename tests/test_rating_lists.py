"""What the two kNNs, svd and als do with clicks, thin evidence, bad parameters and damaged parts."""

from dataclasses import fields, replace

import numpy as np
import pyarrow as pa
import pytest
from support.rating_data import as_visitors, best_groups, likings_only, predict_all, scores_of

from broaden import InputError, ModelFileError
from broaden.data.histories import Histories
from broaden.io.history import histories_of
from broaden.io.interactions import read_dataset
from broaden.modelfile.schema import check
from broaden.predictors import fit_predictor

RATING_PREDICTORS = ["item-knn", "user-knn", "svd"]
EVERY = pytest.mark.parametrize("name", [*RATING_PREDICTORS, "als"])
RATING = pytest.mark.parametrize("name", RATING_PREDICTORS)


@pytest.fixture(scope="module")
def rated(planted):
    return read_dataset(planted)


@pytest.fixture(scope="module", params=["ratings", "likings"])
def data(request, planted, rated):
    return rated if request.param == "ratings" else likings_only(planted)


@EVERY
def test_one_click_leads_to_its_own_taste_group(name, data):
    predictor = fit_predictor(data, name)
    shares = [np.mean(best_groups(predictor, data, [f"i{item}"]) == item % 5) for item in range(20)]
    assert np.mean(shares) > 0.7  # by chance, 0.2


@EVERY
def test_a_row_does_not_depend_on_its_block(name, data):
    histories = data.histories.take(np.array([5, 9, -1, 30, 2, 11, 40]))
    histories.users[3] = -1
    if histories.ratings is not None:
        histories.ratings[histories.offsets[4] : histories.offsets[5]] = np.nan
        histories.users[4] = -1
    predictor = fit_predictor(data, name)
    scores = scores_of(predictor, histories)
    np.testing.assert_array_equal(
        scores, [scores_of(predictor, histories.span(r, r + 1))[0] for r in range(7)]
    )
    assert np.isfinite(scores).any(axis=1).tolist() == [True, True, False, True, True, True, True]


@RATING
def test_a_click_moves_the_list_of_someone_with_ratings(name, rated):
    predictor = fit_predictor(rated, name)
    events = [{"item": f"i{item}", "rating": rating} for item, rating in [(0, 5), (1, 2), (2, 4), (5, 4)]]
    before, after = (
        scores_of(predictor, histories_of(h, rated)) for h in (events, [*events, {"item": "i3"}])
    )
    assert not np.array_equal(before, after)


@RATING
def test_an_item_with_one_top_rating_needs_support_to_be_listed(name, planted):
    lone = pa.Table.from_pylist([{"user": "u0", "item": "lone", "rating": 5.0, "time": 0}])
    data = read_dataset(pa.concat_tables([planted, lone]))
    history = data.histories.span(5, 6)
    assert np.isneginf(scores_of(fit_predictor(data, name), history)[0, -1])
    assert np.isfinite(scores_of(fit_predictor(data, name, min_support=0), history)).all()
    strict = scores_of(fit_predictor(data, name, min_support=40), history)[0]
    np.testing.assert_array_equal(np.isfinite(strict), np.bincount(data.histories.items) >= 40)


@RATING
def test_predictions_are_the_scores_held_to_the_scale(name, rated):
    predictor = fit_predictor(rated, name, min_support=0)
    for histories in rated.histories, as_visitors(rated.histories):
        scores = scores_of(predictor, histories).clip(1, 5)
        np.testing.assert_array_equal(predict_all(predictor, histories), scores)
        rows, items = np.random.default_rng(0).integers(200, size=(2, 500))
        np.testing.assert_array_equal(predictor.predict(histories, rows, items), scores[rows, items])


@RATING
def test_unknown_users_and_items_get_means(name, rated):
    predictor, first = fit_predictor(rated, name), np.zeros(1, np.int64)
    nobody, someone = Histories.empty(1, 200), rated.histories.span(0, 1)
    assert predictor.predict(nobody, first, first - 1) == pytest.approx(rated.histories.ratings.mean())
    assert predictor.predict(someone, first, first - 1) == pytest.approx(someone.ratings.mean())
    assert 1 < predictor.predict(nobody, first, first)[0] < 5
    assert len(predictor.predict(someone, first[:0], first[:0])) == 0


@EVERY
def test_tiny_data_and_data_with_no_liking_fit(name):
    for columns in {"rating": [1.0]}, {"rating": [5.0]}, {}:
        data = read_dataset(pa.table({"user": ["a"], "item": ["x"], **columns}))
        predictor = fit_predictor(data, name)
        check(predictor, 1, 1)
        assert not np.isnan(scores_of(predictor, data.histories)).any()


@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [
        ("item-knn", "k", 0),
        ("item-knn", "k", 2.5),
        ("item-knn", "measure", "euclid"),
        ("user-knn", "normalisation", "median"),
        ("user-knn", "shrinkage", -1),
        ("user-knn", "weighted", "no"),
        ("svd", "min_support", -1),
        ("svd", "factors", 10**9),
        ("svd", "learning_rate", 0),
        ("als", "regularisation", float("nan")),
        ("als", "rounds", "many"),
    ],
)
def test_a_bad_parameter_is_named(name, parameter, value, rated):
    with pytest.raises(InputError, match=parameter):
        fit_predictor(rated, name, **{parameter: value})


@EVERY
def test_alternatives_fit(name, rated):
    assert [
        fit_predictor(rated, name, **other).name for other in fit_predictor(rated, name).alternatives()
    ] == [name] * 2


@EVERY
def test_check_refuses_any_array_cut_short(name, rated):
    predictor = fit_predictor(rated, name)
    check(predictor, 300, 200)
    with pytest.raises(ModelFileError):
        check(predictor, 300, 201)
    for field in fields(predictor):
        if isinstance(array := getattr(predictor, field.name), np.ndarray):
            with pytest.raises(ModelFileError):
                check(replace(predictor, **{field.name: array[:-1]}), 300, 200)
