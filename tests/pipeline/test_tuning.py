import numpy as np
import pyarrow as pa
import pytest
from support.lists import by_user, items_of

import broaden
from broaden import modelfile
from broaden.evaluation.choice import share_of
from broaden.io.demo import demo_tables


@pytest.fixture(scope="module")
def demo():
    ratings, items = demo_tables()
    held = np.random.default_rng(0).random(len(ratings)) < 0.25
    return ratings.filter(~held), ratings.filter(held), items


@pytest.fixture(scope="module")
def scored(demo):
    return broaden.fit(demo[0]).recommend(n=100)


def test_tuning_stores_a_setting_that_holds_on_fresh_data(demo, tmp_path):
    history, held_out, _ = demo
    tuning = broaden.tune(history, "3%", n=10, split="random")
    assert tuning.confirmed and tuning.settings["variety"] > 0 and tuning.settings["reach"] > 0
    tuning.save(tmp_path / "m")
    model = broaden.load(tmp_path / "m")
    assert model.recommend().equals(tuning.model.recommend(**tuning.settings))
    assert items_of(model.recommend(7)) == by_user(model.recommend())[7]
    assert all(
        own == sorted(own)[::-1] for own in by_user(model.recommend(variety=0, reach=0), "score").values()
    )
    plain, tuned = (
        broaden.audit(m.recommend(n=10), history, held_out) for m in (broaden.fit(history), model)
    )
    assert tuned["ndcg"] > 0.95 * plain["ndcg"]
    assert (
        tuned["evenness"] > 1.05 * plain["evenness"]
        and tuned["seen_sameness"] < 0.97 * plain["seen_sameness"]
    )


@pytest.mark.parametrize(("favour", "unused"), [("variety", "reach"), ("reach", "variety")])
def test_outside_candidates_give_a_reranker_and_more_budget_buys_more(demo, scored, favour, unused, tmp_path):
    history, held_out, _ = demo
    small, large = (
        broaden.tune(scored, loss, favour=favour, held_out=held_out, history=history) for loss in (0.01, 0.1)
    )
    measure, sign = ("sameness", -1) if favour == "variety" else ("evenness", 1)
    assert large.settings[unused] == 0 and sign * large.tuned[measure] > sign * small.tuned[measure]
    assert large.validation.value >= -0.1 and large.confirmed
    large.save(tmp_path / "r")
    reranker = broaden.load(tmp_path / "r")
    assert items_of(reranker.rerank(scored.slice(0, 100))) == items_of(reranker.rerank(scored))[:20]


def test_relevance_is_learned_where_the_ranker_has_a_bias(demo, scored):
    history, held_out, _ = demo
    users = np.bincount(history["item"].to_numpy(), minlength=1000)[scored["item"].to_numpy()]
    scores = scored["score"].to_numpy()
    biased = scored.set_column(3, "score", pa.array(scores + 6 * scores.std() * np.log1p(users)))
    tuning = broaden.tune(biased, 0, favour="reach", held_out=held_out, history=history)
    assert (
        tuning.learned
        and tuning.change["ndcg"].high > 0
        and tuning.tuned["evenness"] > tuning.plain["evenness"]
    )


def test_the_budget_can_count_value(demo):
    history, held_out, items = demo
    tuning = broaden.tune(broaden.fit(history, items=items), held_out=held_out, value="price", favour="reach")
    assert tuning.measure == "value" and tuning.plain["value"] > 1 and "value" in tuning.change


def test_the_file_keeps_the_budget_and_options(demo, tmp_path):
    history, held_out, items = demo
    for value, stored in (("price", "price"), ({1: 2.5, 2: 1}, [["1", 2.5], ["2", 1.0]])):
        prices = value if isinstance(value, str) else value | dict.fromkeys(range(3, 700), 1)
        broaden.tune(history, "3%", held_out=held_out, items=items, favour="reach", value=prices).save(
            tmp_path / "m"
        )
        kept = modelfile.read(tmp_path / "m").recipe["tuning"]
        assert (kept["max_loss"], kept["favour"], kept["split"]) == (0.03, "reach", None)
        assert kept["value"][: len(stored)] == stored


def test_a_better_parameter_is_kept_at_the_same_dials(demo):
    log = demo[0].drop_columns("time")
    options = {"predictor": "ease", "regularisation": 1000, "max_loss": "5%", "favour": "reach", "n": 10}
    tuning, advice = (
        broaden.tune(log, **options),
        broaden.evaluate(log, reach_methods="exposure", **options).recommendation,
    )
    assert tuning.params == {"regularisation": 400} and tuning.model.predictor.regularisation == 400
    assert (
        tuning.settings["reach"] == advice.settings["reach"] and tuning.plain["ndcg"] == advice.plain["ndcg"]
    )
    assert tuning.tuned["seen_evenness"] > advice.recommended["seen_evenness"]


def test_bad_requests_are_named(demo, scored):
    assert share_of("2%") == share_of(0.02) == share_of("0.02") == 0.02
    for call, message in [
        (lambda: broaden.tune(demo[0], 2), "a percentage such as 2%"),
        (lambda: broaden.tune(demo[0], favour="all"), "choose from both"),
        (lambda: broaden.tune(scored, history=demo[0]), "needs held-out"),
        (lambda: broaden.tune(scored, held_out=demo[1].slice(0, 20)), "tuning needs 30 or more users"),
    ]:
        with pytest.raises(broaden.InputError, match=message):
            call()


def test_interactions_beside_held_out_ones_are_fitted_and_settings_are_kept(demo):
    history, held_out, _ = demo
    first = broaden.tune(history, held_out=held_out, n=5, method="mmr", favour="variety", repeats=True)
    again = broaden.tune(first.model, held_out=held_out, favour="variety")
    assert isinstance(again.model, broaden.Model) and again.settings == first.settings
    audited = broaden.audit(again.model.recommend(variety=0), history, held_out)
    assert again.plain["ndcg"] == pytest.approx(audited["ndcg"], rel=0.3)


def test_a_tuned_reranker_ignores_any_change_of_scale(demo, scored):
    history, held_out, _ = demo
    reranker = broaden.tune(scored, "5%", held_out=held_out, history=history, n=10).model
    scores, lists = scored["score"].to_numpy().astype(float), items_of(reranker.rerank(scored))
    assert lists != items_of(reranker.rerank(scored, variety=0, reach=0))
    for changed in (scores / 4, scores - 7):
        table = scored.set_column(3, "score", pa.array(changed))
        assert items_of(reranker.rerank(table)) == lists
        assert items_of(reranker.rerank(table.slice(0, 100))) == lists[:10]
    squashed = scored.set_column(3, "score", pa.array(1 / (1 + np.exp(-8 * scores / scores.max()))))
    before, after = (
        broaden.audit(reranker.rerank(one), history, held_out)["ndcg"] for one in (scored, squashed)
    )
    assert after == pytest.approx(before, rel=0.03)  # it bends the scores, so the lists differ a little


def test_rules_hold_while_tuning_and_are_stored(demo, tmp_path, caplog):
    history, held_out, items = demo
    rules = {"floors": {"price<8": 2}, "where": "year>1970", "caps": {"studio": 2}, "allow": {1: [3, 4]}}
    broaden.tune(history, held_out=held_out, items=items, n=10, favour="reach", **rules).save(tmp_path / "m")
    assert "own allow was measured, but is not stored" in caplog.text
    about = {row["item"]: row for row in items.to_pylist()}
    for own in by_user(broaden.load(tmp_path / "m").recommend(range(1, 30), where="price<15")).values():
        assert sum(about[item]["price"] < 8 for item in own) >= 2
        assert all(about[item]["year"] > 1970 and about[item]["price"] < 15 for item in own)
