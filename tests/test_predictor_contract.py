"""What every registered predictor promises. A new one is tested here as soon as it is registered."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from support.rating_data import as_visitors, best_groups, fitted, scores_of

import broaden
from broaden.io.history import histories_of
from broaden.io.interactions import read_dataset
from broaden.modelfile.schema import check
from broaden.predictors import PREDICTORS, RatingPredictor

# Settings under which the small planted data reaches all of a predictor's code.
PARAMS = {"ease-neighbours": {"head": 60}}
SAME_FOR_EVERYONE = {"popular", "trending"}

pytestmark = pytest.mark.parametrize("name", [None, *PREDICTORS], scope="module")


@pytest.fixture(scope="module", params=["ratings", "clicks"])
def data(request, planted, planted_items):
    clicks = planted.filter(pa.array(np.array(planted["rating"]) >= 4)).select(["user", "item", "time"])
    return read_dataset(planted if request.param == "ratings" else clicks, planted_items)


@pytest.fixture(scope="module")
def model(name, data):
    return broaden.fit(data, name, **PARAMS.get(name, {}))


def test_scores_are_well_formed_and_may_be_overwritten(model, data):
    block, n_items = data.histories.span(0, 20), len(data.items)
    scores = model.predictor.score(block)
    assert len(scores) == 20 and scores.offsets[-1] == len(scores.values)
    assert (scores.offsets.dtype, scores.values.dtype, scores.items.dtype) == (np.int64, np.float32, np.int32)
    assert (scores.values < np.inf).all()
    for row in np.split(scores.items, scores.offsets[1:-1]):
        assert len(set(row)) == len(row) and ((row >= 0) & (row < n_items)).all()
    before = scores.matrix(n_items).copy()
    scores.values[:] = 0
    assert np.array_equal(scores_of(model.predictor, block), before)
    assert model.predictor.block_size(n_items) >= 1


def test_a_row_does_not_depend_on_its_block(model, data):
    block = data.histories.take(np.array([3, -1, 8, 3, 150]))
    alone = [scores_of(model.predictor, block.span(row, row + 1))[0] for row in range(5)]
    np.testing.assert_allclose(scores_of(model.predictor, block), alone, rtol=1e-4, atol=1e-5)
    assert len(model.predictor.score(block.span(0, 0))) == 0


def test_the_same_seed_gives_the_same_model_on_one_thread(name, model, data, monkeypatch):
    monkeypatch.setenv("BROADEN_THREADS", "1")
    again, block = fitted(data, name, **PARAMS.get(name, {})), data.histories.span(0, 20)
    assert np.array_equal(scores_of(again, block), scores_of(model.predictor, block))


def test_one_click_gives_a_relevant_list(name, model, data):
    groups = np.array([best_groups(model.predictor, data, [f"i{item}"]) for item in range(5, 10)])
    if name in SAME_FOR_EVERYONE:
        assert len(np.unique(groups)) > 1
    else:
        assert (groups == np.arange(5)[:, None]).mean() > 0.6  # chance is 0.2


def test_no_usable_history_gets_the_marked_fallback(model):
    for history in ([], ["no such item"]):
        assert model.recommend(history=history, n=5)["fallback"].to_pylist() == [True] * 5


def test_a_dislike_is_not_taken_for_a_liking(name, model, data):
    liked = [{"item": f"i{item}", "event": "like"} for item in (1, 6, 11)]
    disliked = [{"item": f"i{item}", "event": "dislike"} for item in (2, 7, 12, 17)]
    groups = best_groups(model.predictor, data, liked + disliked)
    assert name in SAME_FOR_EVERYONE or (groups == 1).sum() > 2 * (groups == 2).sum()


def test_a_saved_model_scores_the_same(model, data, tmp_path):
    model.save(tmp_path / "model")
    loaded, visitors = broaden.load(tmp_path / "model"), as_visitors(data.histories.span(0, 10))
    assert np.array_equal(scores_of(loaded.predictor, visitors), scores_of(model.predictor, visitors))
    with pytest.raises(broaden.ModelFileError):
        check(loaded.predictor, len(data.users), len(data.items) - 1)


def test_influence_in_a_block_is_that_of_each_history_alone(model, data):
    histories = data.histories.take(np.array([4, -1, 9, 30, 31]))
    histories = histories.where(
        (np.arange(len(histories.items)) % 9 == 0) | (histories.offsets[3] > np.arange(len(histories.items)))
    )
    items = np.random.default_rng(0).integers(0, len(data.items), (5, 6), np.int32)
    items[0, 1], items[2, 4], items[3, 5] = -1, items[2, 0], len(data.items) - 1
    if (block := model.predictor.influence(histories, items)) is not None:
        alone = [model.predictor.influence(histories.span(row, row + 1), items[[row]]) for row in range(5)]
        np.testing.assert_allclose(block, np.concatenate(alone), atol=1e-6)
        assert not alone[0][:, 1].any() and np.array_equal(alone[2][:, 4], alone[2][:, 0])


def test_influence_has_a_row_for_each_entry(model, data):
    items = np.array([0, 17, len(data.items) - 1], np.int32)
    mixed = histories_of({"i1": 5, "i2": 1, "i205": 5}, data)
    for history in (data.histories.span(4, 5), mixed, histories_of(["i205"], data)):
        influence = model.predictor.influence(history, items[None])
        assert influence is None or (
            influence.shape == (len(history.items), 3) and np.isfinite(influence).all()
        )


def test_an_alternative_can_be_fitted(name, model, data):
    for params in model.predictor.alternatives()[:1]:
        other = fitted(data, name, **PARAMS.get(name, {}) | params)
        assert other.alternatives() != model.predictor.alternatives()


def test_predicted_ratings_are_finite(model, data):
    if isinstance(model.predictor, RatingPredictor):
        assert np.isfinite(model.predict(["u1", "u1", "stranger"], ["i3", "no such item", "i205"])).all()
    else:
        with pytest.raises(broaden.InputError, match="only ranks"):
            model.predict("u1", "i3")


def test_data_with_no_liking_still_gives_lists(name, data):
    histories = replace(data.histories, weights=-np.abs(data.histories.weights))
    model = broaden.fit(replace(data, histories=histories), name)
    for lists in (model.recommend("u1", n=3), model.recommend(history=["i1"], n=3)):
        assert len(lists) == 3 and np.isfinite(lists["score"]).all()


def test_the_smallest_data_fits(name, planted_items):
    if name in ("trending", "next"):
        pytest.skip("one row has no trend")
    model = broaden.fit(
        pa.table({"user": ["u"], "item": ["i1"], "rating": [5]}), name, items=planted_items[:3]
    )
    assert set(model.recommend("u", explain=True)["item"].to_pylist()) <= {"i0", "i2"}


def test_an_unknown_parameter_is_refused(name, data):
    with pytest.raises(broaden.InputError, match="has no parameter 'colour'; it takes"):
        fitted(data, name, colour="red")
