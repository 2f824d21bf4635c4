"""What is learned from the sample, and how a plan uses it."""

import dataclasses

import numpy as np
import pyarrow as pa
import pytest
from support.lists import by_user, items_of

import broaden
from broaden.data.ids import Ids
from broaden.pipeline import results
from broaden.pipeline.plan import Live
from broaden.pipeline.requests import Requests
from broaden.pipeline.run import run_all
from broaden.pipeline.sampling import sample_order

FALLING = np.linspace(1, 0, 100, dtype=np.float32)


def test_a_boosted_score_leaves_the_rest_of_the_list_as_it_was():
    vectors = np.random.default_rng(0).normal(size=(100, 16))
    usual, boosted = (
        broaden.diversify(np.append(first, FALLING[1:] ** 9), vectors, 10, "mmr", 0.3) for first in (1.1, 1e6)
    )
    assert len(set(usual) & set(boosted)) >= 8 and set(boosted) != set(range(10))


def test_exposure_is_solved_for_the_stored_length_and_counts_by_place(model):
    reranker, weights = broaden.fit_reranker(model.recommend(n=30), n=7), 1 / np.log2(np.arange(7) + 2)
    assert reranker._fitted.calibration.exposure.get().slots == round(weights.sum() * len(model.data.users))


def test_the_sample_does_not_depend_on_the_order_of_the_users():
    forwards, backwards = (Ids.of(np.arange(50)[::step])[0] for step in (1, -1))
    assert forwards.plain(sample_order(forwards)) == backwards.plain(sample_order(backwards))


def test_a_calibration_cannot_be_changed(model):
    calibration = model._fitted.calibration
    for owner, part in (model, "_fitted"), (calibration, "exposure"), (calibration.similarity, "space"):
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(owner, part, None)


def test_a_long_list_gets_a_deeper_pool(films):
    assert films._fitted.plan(films.settings(reach=0.2, n=1, pool=7)).depth == 7
    wide = broaden.fit({"user": np.arange(3000) % 7, "item": np.arange(3000)}, "popular")
    assert [wide._fitted.plan(wide.settings(reach=0.2, n=n)).depth for n in (10, 400)] == [1000, 2000]


def test_similar_never_lists_the_item_itself(model):
    assert "i1" not in items_of(model.similar("i1", variety=0.5, repeats=True))


def test_a_models_stored_settings_do_not_apply_to_outside_scores(model):
    stored = broaden.Model(dataclasses.replace(model._fitted, defaults={"n": 3}))
    assert (len(stored.recommend("u1")), len(stored.rerank(model.recommend("u1", n=30)))) == (3, 20)


def lists_of(model, requests, settings, live):
    source, _, plan = model._fitted.recommend(requests, model._fitted.plan(settings, live))
    return run_all(source, requests, [plan])[0].items


def test_the_live_overlay_moves_lists_and_leaves_the_model(model):
    everyone, settings = Requests(model.data.histories), model.settings(reach=0.5)
    fitted = lists_of(model, everyone, settings, Live())
    shown = np.zeros(len(model.data.items))
    shown[favourite := fitted[0, -1]] = 1e5
    exposure = model._fitted.calibration.exposure.get().refreshed({0.5: shown})
    tired = lists_of(model, everyone, settings, Live(exposure=exposure))
    assert (tired == favourite).sum() < (fitted == favourite).sum()
    assert favourite not in lists_of(model, everyone, settings, Live(unavailable=shown > 0))
    np.testing.assert_array_equal(lists_of(model, everyone, settings, Live()), fitted)


def test_a_rows_own_exclusions_leave_the_other_rows_alone(model):
    twice, settings = model.data.histories.take(np.array([0, 0])), model.settings(n=3)
    plain = lists_of(model, Requests(twice), model.settings(n=4), Live())[0]
    excluded = np.array([[plain[0]], [-1]], np.int32)
    found = lists_of(model, Requests(twice, excluded=excluded), settings, Live())
    assert found.tolist() == [plain[1:].tolist(), plain[:3].tolist()]


def test_settings_that_share_a_pass_get_the_lists_that_each_gets_alone(model):
    each = [{"page": 2}, {"pin": "i3"}, {"fallback": False}, {"min_score": 0.1}, {"repeats": True}, {}]
    swept = model._fitted.sweep(model.data.histories, [model.settings(**one) for one in each])
    for lists, one in zip(swept, each, strict=True):
        np.testing.assert_array_equal(lists.items, model._fitted.lists(model.data.histories, **one).items)


def test_a_floor_on_scores_turns_the_fallback_off(model):
    assert len(model.recommend("u1", min_score=1e9)) == 0


def test_results_do_not_depend_on_the_size_of_their_pieces(model, monkeypatch):
    whole = model.recommend(n=3, explain=True)
    monkeypatch.setattr(results, "_ROWS_A_PIECE", 1)
    pieces = list(model.batches(n=3, explain=True))
    assert len(pieces) > 1 and by_user(pa.concat_tables(pieces), "because") == by_user(whole, "because")


def test_learned_relevance_applies_only_while_a_dial_is_on(request):
    tuned = broaden.load(request.path.parents[1] / "released/format-1/tuned.broaden")
    plans = (tuned._fitted.plan(tuned.settings(variety=0, reach=r, fade={"i1": 1})) for r in (0, 0.1))
    assert [plan.relevance.learned is not None for plan in plans] == [False, True]
