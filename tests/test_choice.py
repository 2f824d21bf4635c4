"""`evaluate` and `tune` make one choice, on other data than they price it on."""

import numpy as np
import pandas as pd
import pytest
from support.sweeps import point, points

import broaden
from broaden.io.demo import demo_tables

approx = pytest.approx
DIALS = "variety", "reach"
DEFAULTS = {"methods": "max-sum", "reach_methods": "exposure"}


@pytest.fixture(scope="module")
def log():
    return demo_tables()[0].to_pandas()


@pytest.fixture(scope="module")
def given(log):
    """Another ranker's candidates, and the keywords that give their history and what came next."""
    ratings = log.drop(columns="time")
    held = np.random.default_rng(0).random(len(ratings)) < 0.25
    history, held_out = ratings[~held], ratings[held & (ratings.rating >= 4)]
    candidates = broaden.fit(history).recommend(n=60)[["user", "item", "score"]]
    return candidates, {"history": history, "held_out": held_out, "n": 8}


def assert_same_choice(source, **options):
    advice, tuning = broaden.evaluate(source, **options).recommendation, broaden.tune(source, **options)
    stored = tuning.model.settings()
    assert [advice.settings[dial] for dial in DIALS] == [stored.variety, stored.reach] != [0, 0]
    assert tuning.params or tuning.learned or tuning.change["ndcg"] == advice.change["accuracy"]


@pytest.mark.parametrize("split", ["time", "random"])
def test_tune_stores_what_evaluate_recommends(log, split):
    assert_same_choice(log, n=8, max_loss="5%", split=split)


def test_they_agree_on_candidates(given):
    assert_same_choice(given[0], **given[1])


def test_they_agree_on_movielens(real_data):
    assert_same_choice(real_data / "ml-100k" / "u.data", n=10)


def assert_within_budget(result):
    advice, row = result.recommendation, point(result)
    assert (row["method"], row["at"]) == (advice.method, advice.at)
    assert [row[dial] for dial in DIALS] == [advice.settings[dial] for dial in DIALS]
    assert row["loss"] == approx(-advice.change["accuracy"].value) and row["loss"] <= advice.max_loss
    if advice.too_few_users:
        assert advice.method == "plain" and "Too few users" in str(advice) and "longer log" in str(advice)


@pytest.mark.parametrize("seed", range(6))
def test_the_one_figure_for_the_cost_is_within_the_budget(planted, seed):
    result = broaden.evaluate(planted.drop_columns("time"), n=8, seed=seed, max_loss=0.01 * seed, **DEFAULTS)
    assert_within_budget(result)


@pytest.mark.parametrize("seed", [2, 3, 4])
def test_few_real_users_get_no_setting_over_the_budget(real_data, seed):
    assert_within_budget(
        broaden.evaluate(real_data / "ml-latest-small" / "ratings.csv", seed=seed, **DEFAULTS)
    )


def test_too_few_users_are_told_what_to_do(planted):
    few = planted.to_pandas().drop(columns="time").query("user < 'u12'")
    advice = broaden.evaluate(few, n=5, steps=2).recommendation
    assert advice.too_few_users and advice.title == "Too few users to choose" and "longer log" in advice.why


def test_steps_that_are_all_over_the_budget_are_not_blamed_on_few_users(given):
    advice = broaden.evaluate(given[0], **given[1], max_loss="3%", steps=[0.99]).recommendation
    assert advice.method == "plain" and not advice.too_few_users and "finer" in advice.why


def test_other_methods_are_only_compared_and_each_row_has_its_verdict(given):
    result = broaden.evaluate(given[0], **given[1], max_loss="3%")
    assert result.recommendation.method.startswith("max-sum+exposure")
    for row in points(result):
        is_ours = row["method"].startswith(("plain", "max-sum", "exposure"))
        assert (row["verdict"] == "only compared") != is_ours
    assert point(result, "max-sum+exposure", 1.0)["verdict"] == "over the budget"
    named = broaden.evaluate(given[0], **given[1], max_loss="3%", methods=["mmr", "max-sum"], steps=10)
    assert named.recommendation.method == "mmr" and len(points(named)) == 21


def test_no_budget_buys_no_setting_that_changes_nothing(given):
    advice = broaden.evaluate(given[0], **given[1], max_loss=0, **DEFAULTS).recommendation
    gains = -advice.change["seen_sameness"].value, advice.change["seen_evenness"].value
    assert advice.method == "plain" or (max(gains) > 0.005 and advice.change["accuracy"].value >= 0)


def test_a_user_informs_the_choice_or_the_price_and_never_both(given):
    candidates, options = given
    held_out, options = options["held_out"], options | {"max_loss": 0.9, "favour": "reach"}
    first, sides = broaden.tune(candidates, **options), []
    assert first.users == approx(held_out.user.nunique() / 2, abs=1)
    for user in candidates.groupby("user").head(1).merge(held_out).user[:6]:
        fewer = held_out.assign(item=held_out.item.where(held_out.user != user, -1))
        second = broaden.tune(candidates, **options | {"held_out": fewer})
        sides.append((second.validation != first.validation, second.plain["ndcg"] != first.plain["ndcg"]))
    assert set(sides) == {(True, False), (False, True)}


def test_the_last_period_informs_the_price_alone(log):
    last = log.time > log.time.quantile(0.998)
    changed = log.assign(rating=log.rating.where(~last, 5))
    first, second = (
        broaden.tune(one, 0.9, favour="reach", predictor="popular", n=8) for one in (log, changed)
    )
    assert first.validation == second.validation and first.plain["ndcg"] != second.plain["ndcg"]


@pytest.mark.parametrize("has_wide_interests", [True, False])
def test_variety_that_covers_fewer_interests_is_no_gain(has_wide_interests):
    """The best four candidates look alike, but are of four genres; all the others are of none of them."""
    items = pd.DataFrame({"item": range(24), "genre": [f"g{k % 4}" if k < 8 else "other" for k in range(24)]})
    vectors = np.eye(24)[np.maximum(np.arange(24), 7)]
    listed = [0, 1, 2, 3, *range(8, 24)]
    rows = [(user, item, 1 - 0.01 * place) for user in range(80) for place, item in enumerate(listed)]
    liked = [0, 5, 6, 7] if has_wide_interests else [0]
    held_out = pd.DataFrame([(user, item) for user in range(80) for item in liked], columns=["user", "item"])
    candidates = pd.DataFrame(rows, columns=["user", "item", "score"])
    options = {"held_out": held_out, "items": items, "n": 4, "favour": "variety", "max_loss": 0.5}
    options["vectors"] = pd.DataFrame({"item": range(24), "vector": list(vectors)})
    tuning, advice = (
        broaden.tune(candidates, **options),
        broaden.evaluate(candidates, **options).recommendation,
    )
    assert (tuning.settings["variety"] == 0) == (advice.method == "plain") == has_wide_interests
    assert ("lowers interests covered" in advice.why) == has_wide_interests and not advice.too_few_users


def passages(copies):
    """Each query has three needs, each met by so many like passages, ranked need by need above the rest."""
    rng, rows = np.random.default_rng(0), []
    for query in range(60):
        needs = rng.normal(size=(13, 32))
        for place in range(3 * copies + 10):
            need = place // copies if place < 3 * copies else place - 3 * copies + 3
            vector = needs[need] + 0.05 * rng.normal(size=32)
            rows.append((query, f"d{query}-{place}", 1 - 0.02 * place - 0.1 * (need > 2), vector, need))
    table = pd.DataFrame(rows, columns=["query", "doc", "score", "vector", "subtopic"])
    return table.drop(columns="subtopic"), table[table.subtopic < 3][["query", "subtopic", "doc"]]


def test_queries_seek_subtopics_by_their_own_vectors_and_no_reach():
    candidates, subtopics = passages(copies=3)
    result, tuning = (job(candidates, subtopics=subtopics, n=3) for job in (broaden.evaluate, broaden.tune))
    advice = result.recommendation
    assert {row["dial"] for row in points(result)} == {"none", "variety"} and advice.accuracy == "α-nDCG"
    assert advice.method == "cover" and advice.rows[1]["measure"] == "Subtopic recall"
    assert (tuning.settings["variety"], tuning.settings["reach"]) == (advice.at, 0)
    assert broaden.audit(tuning.model.rerank(candidates), subtopics=subtopics)["subtopic_recall"] > 0.9


def test_queries_are_known_by_their_column_with_vectors_apart_and_plain_pairs():
    candidates, subtopics = passages(copies=3)
    given = {"vectors": candidates[["doc", "vector"]], "held_out": subtopics[["query", "doc"]], "n": 3}
    result = broaden.evaluate(candidates.drop(columns="vector"), steps=2, **given)
    assert {row["dial"] for row in points(result)} == {"none", "variety"} and "users" not in str(result)
    assert point(result, "cover", 0.5)["verdict"] != "only compared"
    settings = broaden.tune(candidates.drop(columns="vector"), **given).model.settings()
    assert (settings.method, settings.reach) == ("cover", 0)


def test_queries_whose_recall_cannot_rise_stay_plain():
    candidates, subtopics = passages(copies=1)
    qrels = subtopics.drop(columns="subtopic").assign(relevance=1)
    advice = broaden.evaluate(candidates, held_out=qrels, n=3, max_loss="20%").recommendation
    assert advice.method == "plain" and "no more in recall" in advice.why
