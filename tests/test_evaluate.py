import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from support import timed
from support.sweeps import points

import broaden
from broaden import InputError, metrics
from broaden._numeric.sparse import row_numbers
from broaden.cli import main
from broaden.data.settings import Settings
from broaden.evaluation import experiment, study
from broaden.evaluation.splits import Split, random_split
from broaden.io.interactions import read_dataset

approx = pytest.approx
QUICK = {"n": 8, "steps": 2, "methods": "max-sum"}


@pytest.fixture(scope="module")
def result(planted, planted_items):
    return broaden.evaluate(planted.to_pandas(), items=planted_items, n=8)


def pairs_table(data, histories):
    users = data.users.texts(row_numbers(histories.offsets))
    return pd.DataFrame(
        {"user": users, "item": data.items.texts(histories.items), "rating": histories.ratings}
    )


def test_the_table_gives_each_method_at_each_loss(result):
    table, sweep = result.table, result.sweep
    assert isinstance(table, pd.DataFrame) and set(table.dial) == {"variety", "reach", "both"}
    for method, rows in table.groupby("method"):
        assert rows.loss.tolist() == [0, 0.01, 0.02, 0.05, 0.1] and rows["at"].is_monotonic_increasing
        curve = sweep[sweep.method.isin(["plain", method])]
        for name in ("ild", "category_ild", "evenness"):
            assert rows[name].tolist() == approx(np.interp(rows["at"], curve["at"], curve[name]))
        lost = np.interp(rows["at"], curve["at"], curve.loss)
        assert ((abs(lost - rows.loss) < 1e-9) | (rows["at"] == 1)).all()
    assert (sweep.accuracy_low < sweep.accuracy).all() and (sweep.accuracy < sweep.accuracy_high).all()


def test_evaluate_agrees_with_fitting_recommending_and_auditing_by_hand(planted):
    data = read_dataset(planted)
    split = random_split(data)
    model = broaden.fit(split.train)
    lists = model.recommend(data.users.texts(split.users()), n=8, variety=0.5)
    audited = broaden.audit(lists, split.train, pairs_table(data, split.held_out))
    point = points(broaden.evaluate(planted, split="random", **QUICK))[1]
    for name in (
        "seen_sameness",
        "seen_evenness",
        "items_taken",
        "interests_covered",
        "sameness",
        "barely_known",
        "ndcg",
        "ild",
        "novelty",
        "serendipity",
        "coverage",
        "evenness",
    ):
        assert point[name] == approx(audited[name], abs=1e-6)
    assert point["accuracy"] == approx(audited["ndcg"])


def test_timed_logs_are_split_by_time_beside_both_baselines(result, planted):
    assert result.about["split"] == "time" and result.about["judged_by"] == "content"
    assert {"plain_accuracy", "popular_accuracy", "trending_accuracy"} <= set(result.table.columns)
    alone = broaden.evaluate(planted, "trending", **QUICK)
    assert alone.baselines[1]["accuracy"] == approx(points(alone)[0]["accuracy"])
    timeless = broaden.evaluate(planted.drop_columns("time"), **QUICK)
    assert timeless.about["split"] == "random" and [row["predictor"] for row in timeless.baselines] == [
        "popular"
    ]
    assert points(result)[0]["near_duplicates"] >= 0.045


def test_nothing_held_out_reaches_the_lists_or_their_diversity(planted, monkeypatch):
    data = read_dataset(planted)
    held = np.random.default_rng(0).random(len(data.histories.items)) < 0.3
    fewer = data.feedback.relevant(data.histories) | ~held  # drops the held-out dislikes
    found = []
    for split in (Split.of(data, held), Split.of(data.where(fewer), held[fewer])):
        monkeypatch.setattr(study, "make_splits", lambda *_, seed=0, repeats=0, split=split: [split])
        found.append(broaden.evaluate(data, n=8, steps=2, methods=["clusdiv", "mmr"], reach_methods="all"))
    assert not fewer.all()
    for method in ("clusdiv", "mmr", "exposure", "popularity"):
        first, second = (one.per_user(method, 0.5).to_pydict() for one in found)
        assert all(first[name] == second[name] for name in ("ndcg", "seen_sameness", "ild", "novelty"))


def test_per_user_values_carry_paired_comparisons(result):
    before, after = result.per_user(), result.per_user("max-sum", 0.5)
    change = result.compare("max-sum", 0.5)
    assert change.difference.value == approx((after.ild - before.ild).mean())
    assert change.difference.low > 0 and change.gained > 0.5
    with pytest.raises(InputError, match="was measured at"):
        result.compare("max-sum", 0.123)


@pytest.mark.parametrize("split", ["k-fold", "leave-last-out", "time"])
def test_every_split_shows_the_dial_at_work(planted, split):
    plain, _, widest = points(broaden.evaluate(planted, split=split, folds=2, **QUICK))
    assert widest["ild"] > plain["ild"] and plain["accuracy"] > 0.1


def test_users_are_sampled_and_it_is_said(planted, caplog):
    caplog.set_level("INFO", "broaden")
    found = broaden.evaluate(planted, users=40, **QUICK)
    assert found.about["users"] == 40 and found.about["sampled"] and "a random 40 of" in caplog.text


def test_a_numpy_integer_counts_the_steps(planted):
    found = broaden.evaluate(planted, methods="mmr", steps=np.int64(2))
    assert [point["at"] for point in points(found)] == [0, 0.5, 1]


def test_batches_of_settings_change_nothing(planted, monkeypatch):
    whole = points(broaden.evaluate(planted, **QUICK))
    monkeypatch.setattr(experiment, "_SLOTS_AT_ONCE", 2000)
    for batched, point in zip(points(broaden.evaluate(planted, **QUICK)), whole, strict=True):
        assert batched == approx(point, abs=1e-6)


def test_value_takes_the_place_of_hits(planted):
    plain = points(broaden.evaluate(planted, value={f"i{item}": 2 for item in range(200)}, **QUICK))[0]
    assert plain["accuracy"] == approx(2 * 8 * plain["precision"])


def test_money_is_called_by_its_column(planted, planted_items, tmp_path):
    items = planted_items.rename_columns({"price": "UnitPrice"})
    result = broaden.evaluate(planted, items=items, value="UnitPrice", max_loss=0.5, n=8, steps=[0.2])
    advice = result.recommendation
    assert advice.cost.startswith("The held-out UnitPrice") and advice.rows[0]["measure"] == "UnitPrice"
    result.report(tmp_path / "report.html")
    assert "ccuracy" not in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_with_repeats_a_users_own_most_bought_items_are_a_baseline():
    log = timed.shop().to_pandas()
    result = broaden.evaluate(log, "popular", repeats=True, held_out=0.05, n=2, steps=1, methods="mmr")
    moment = pd.Timestamp(result.about["held_out_as"].split()[3]).timestamp()
    past, later = log[log.time < moment], log[log.time >= moment]
    own = past.groupby(["user", "item"]).size().sort_values(ascending=False).groupby("user").head(2)
    lists = own.reset_index()[["user", "item"]]
    by_hand = broaden.audit(lists, past, later)["ndcg"]
    found = {row["predictor"]: row["accuracy"] for row in result.baselines}
    assert found["repeats"] == approx(by_hand) and found["repeats"] > 2 * found["trending"]


def test_a_users_folds_are_averaged(planted):
    result = broaden.evaluate(planted, split="k-fold", folds=3, **QUICK)
    each = result.per_user().to_pandas()
    assert each.user.is_unique and len(each) == result.about["users"] > result.recommendation.users
    assert each.ndcg.mean() == approx(points(result)[0]["ndcg"], rel=0.05)


def test_rating_predictors_report_their_errors(planted):
    errors = broaden.evaluate(planted, "svd", **QUICK).rating_accuracy
    assert 0 < errors["mae"] < errors["rmse"] < 2 and errors["nmae"] == approx(errors["mae"] / 4)


@pytest.fixture(scope="module")
def trial(planted):
    split = random_split(read_dataset(planted), 0.3)
    model = broaden.fit(split.train, "svd", min_support=0)
    return experiment.Experiment(model._fitted, split)


def test_sampled_recall_ranks_each_case_among_unrated_items(trial, monkeypatch):
    scores = trial.model.predictor.score(trial.split.seen).matrix(200)
    unrated = (trial.split.seen.rated().dense() + trial.split.held_out.rated().dense()) == 0
    expected = np.zeros(len(scores))
    for user, item in zip(
        row_numbers(trial.split.relevant.offsets), trial.split.relevant.columns, strict=True
    ):
        expected[user] += (scores[user, unrated[user]] > scores[user, item]).sum() < 10
    settings = [Settings(n=10)]
    assert expected.sum() > 0 and trial.sampled_hits(settings)[0] == approx(expected)
    monkeypatch.setattr(experiment, "DECOYS", 9)
    assert trial.sampled_hits(settings)[0].sum() > 0.98 * len(trial.split.relevant.columns)


def test_the_held_out_protocol_lists_only_held_out_items(trial):
    (lists,) = trial.held_out_lists([Settings(n=3)])
    rated = trial.split.held_out.rated()
    assert np.array_equal(metrics.Hits.of(lists, rated).found, lists >= 0)


def test_the_held_out_protocol_counts_precision_in_top_n(planted):
    found = broaden.evaluate(planted, "svd", min_support=0, protocol="held-out", n=3, steps=1, methods="mmr")
    split = random_split(read_dataset(planted), 0.4)
    split, model = split.take(split.users()), broaden.fit(split.train, "svd", min_support=0)
    (lists,) = experiment.Experiment(model._fitted, split).held_out_lists([Settings(n=3)])
    assert points(found)[0]["accuracy"] == approx(
        metrics.precision_in_top_n(lists, split.held_out.rated(), 4)
    )


@pytest.mark.parametrize("protocol", ["sampled", "held-out"])
def test_the_papers_protocols_run_through_evaluate(planted, protocol, tmp_path):
    found = broaden.evaluate(planted, protocol=protocol, **QUICK)
    found.report(tmp_path / "report.html")
    assert 0.1 < points(found)[0]["accuracy"] <= 1
    assert found.about["accuracy"] in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": "best"}, "unknown method 'best'"),
        ({"split": "odd"}, "unknown split"),
        ({"protocol": "easy"}, "unknown protocol"),
        ({"held_out": 20}, "between 0 and 1"),
        ({"steps": 10**6}, "from 1 to 100"),
        ({"steps": 0.3}, "or that many dial values"),
        ({"steps": ["0.3"]}, "dial values from 0 to 1"),
        ({"variety": 0.5}, "sweeps variety itself"),
        ({"cluster_cap": 2}, "sweeps cluster_cap itself"),
        ({"users": 0}, "users must be"),
        ({"held_out": 1e-9}, "too little data"),
    ],
)
def test_bad_settings_are_refused(planted, options, message):
    with pytest.raises(InputError, match=message):
        broaden.evaluate(planted, **options)


def test_the_commands_write_csv_json_and_tables(planted, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ratings = planted.to_pandas()
    ratings.to_csv("ratings.csv", index=False)
    quick = ["evaluate", "ratings.csv", "--method", "mmr", "--steps", "2", "-n", "5", "--users", "all"]
    assert main([*quick, "--sweep", "sweep.json", "--report", "report.html"]) == 0
    assert len(list(csv.DictReader(io.StringIO(capsys.readouterr().out)))) == 5
    assert len(json.loads((tmp_path / "sweep.json").read_text())) == 3 and (tmp_path / "report.html").exists()
    assert main([*quick, "--report", "ratings.csv"]) == 2 and "also an input" in capsys.readouterr().err

    ratings[::2].to_csv("past.csv", index=False)
    ratings[1::2].to_csv("next.csv", index=False)
    assert main(["recommend", "past.csv", "-o", "lists.csv"]) == 0
    audit = ["audit", "lists.csv", "--history", "past.csv", "--held-out", "next.csv"]
    assert main([*audit, "--json", "--per-user", "users.csv"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert all(0 < figures[name] <= 1 for name in ("ndcg", "ild", "coverage", "evenness"))
    assert pd.read_csv("users.csv").ndcg.mean() == approx(figures["ndcg"])

    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert main(audit) == 0 and f"{figures['ndcg']:.4f}" in capsys.readouterr().out
    assert main(quick) == 0 and "Change in seen evenness" in (printed := capsys.readouterr().out)
    assert "Near-duplicates" in printed and "Change in near-duplicates" not in printed
