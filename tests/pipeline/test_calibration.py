"""What is learned from the sample, and how a plan uses it."""

import dataclasses

import numpy as np
import pyarrow as pa
import pytest
from support.lists import by_user, candidates, items_of

import broaden
from broaden._numeric.lazy import Lazy
from broaden._numeric.scores import Scores
from broaden._numeric.top_k import top
from broaden.data.ids import Ids
from broaden.pipeline import results
from broaden.pipeline.plan import Live
from broaden.pipeline.requests import Requests
from broaden.pipeline.run import run_all
from broaden.pipeline.sampling import sample_order
from broaden.variety.scales import relevance_of, similarity_scale

FALLING = np.linspace(1, 0, 100, dtype=np.float32)


def relevance(scores, unit):
    return relevance_of(top(Scores.dense(scores[None]), len(scores)), unit)[0]


@pytest.mark.parametrize(("unit", "taken"), [(1e-3, 1 / 6), (0.5, 0.5), (1.2, 1.2), (1e3, 1.5)])
def test_the_shared_unit_is_held_near_a_users_own(unit, taken):
    assert relevance(FALLING, unit * float(FALLING.std())).std() == pytest.approx(1 / taken, rel=1e-3)


def test_a_boosted_score_hardly_moves_the_unit():
    boosted = np.append(np.float32(1e6), FALLING[1:])
    assert relevance(boosted, 0)[1:].std() > 0.6 * relevance(FALLING, 0)[1:].std()


def test_the_spread_of_similarity_is_bounded():
    assert similarity_scale(np.array([4, 2, 1.0])) == (0.5, 0.01)
    assert similarity_scale(np.array([2, 0, 2.0])) == (0, 0.25)


def test_the_unit_is_the_median_users_spread_of_eligible_scores():
    scores = np.append(np.float32(1.5), FALLING)
    table = pa.concat_tables(candidates(scores * scale, f"u{scale}") for scale in (1, 2, 50))
    seen = pa.table({"user": ["u1", "u2", "u50"], "item": [0, 0, 0]})
    calibration = broaden.fit_reranker(table, seen, repeats=False)._fitted.calibration
    assert calibration.score_spread.get() == pytest.approx(2 * FALLING.std(), rel=1e-3)


def test_exposure_is_solved_for_the_stored_length(model):
    reranker = broaden.fit_reranker(model.recommend(n=30), n=7)
    assert reranker._fitted.calibration.exposure.get().slots == 7 * len(model.data.users)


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


def test_similar_ignores_the_predictors_unit_and_never_lists_the_item_itself(model):
    calibration = dataclasses.replace(model._fitted.calibration, score_spread=Lazy.of(1e-9))
    other = broaden.Model(dataclasses.replace(model._fitted, calibration=calibration))
    lists = model.similar("i1", variety=0.5, repeats=True)
    assert other.similar("i1", variety=0.5).equals(lists) and "i1" not in items_of(lists)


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
