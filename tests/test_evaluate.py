import csv
import io
import json

import numpy as np
import pandas as pd
import pytest

import broaden
from broaden import InputError, metrics
from broaden._numeric.sparse import row_numbers
from broaden.cli import main
from broaden.data.settings import Settings
from broaden.evaluation import measuring, protocols, sweep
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
    table, points = result.table, result.sweep
    assert isinstance(table, pd.DataFrame) and set(table.dial) == {"variety", "reach", "both"}
    for method, rows in table.groupby("method"):
        assert rows.loss.tolist() == [0, 0.01, 0.02, 0.05, 0.1] and rows["at"].is_monotonic_increasing
        curve = points[points.method.isin(["plain", method])]
        for name in ("ild", "category_ild", "evenness"):
            assert rows[name].tolist() == approx(np.interp(rows["at"], curve["at"], curve[name]))
        lost = np.interp(rows["at"], curve["at"], curve.loss)
        assert ((abs(lost - rows.loss) < 1e-9) | (rows["at"] == 1)).all()
    assert (points.accuracy_low < points.accuracy).all() and (points.accuracy < points.accuracy_high).all()


def test_evaluate_agrees_with_fitting_recommending_and_auditing_by_hand(planted):
    data = read_dataset(planted)
    split = random_split(data)
    model = broaden.fit(split.train)
    lists = model.recommend(data.users.texts(split.users()), n=8, variety=0.5)
    audited = broaden.audit(lists, split.train, pairs_table(data, split.held_out))
    point = broaden.evaluate(planted, split="random", **QUICK)._found.points[1]
    for name in (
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
    assert alone.baselines[1]["accuracy"] == approx(alone._found.points[0]["accuracy"])
    timeless = broaden.evaluate(planted.drop_columns("time"), **QUICK)
    assert timeless.about["split"] == "random" and [row["predictor"] for row in timeless.baselines] == [
        "popular"
    ]
    assert result._found.points[0]["near_duplicates"] >= 0.045


def test_nothing_held_out_reaches_the_lists_or_their_diversity(planted, monkeypatch):
    data = read_dataset(planted)
    held = np.random.default_rng(0).random(len(data.histories.items)) < 0.3
    fewer = data.feedback.relevant(data.histories) | ~held  # drops the held-out dislikes
    found = []
    for split in (Split.of(data, held), Split.of(data.where(fewer), held[fewer])):
        monkeypatch.setattr(sweep, "make_splits", lambda *_, split=split: [split])
        found.append(broaden.evaluate(data, n=8, steps=2, methods=["clusdiv", "mmr"], reach_methods="all"))
    assert not fewer.all() and np.array_equal(found[0]._found.folds[0].lists, found[1]._found.folds[0].lists)
    for name in ("ild", "novelty", "long_tail"):
        assert np.array_equal(found[0]._found.values[name], found[1]._found.values[name])


def test_per_user_values_carry_paired_comparisons(result):
    before, after = result.per_user(), result.per_user("max-sum", 0.5)
    change = result.compare("max-sum", 0.5)
    assert change.difference.value == approx((after.ild - before.ild).mean())
    assert change.difference.low > 0 and change.gained > 0.5
    with pytest.raises(InputError, match="was measured at"):
        result.compare("max-sum", 0.123)


@pytest.mark.parametrize("split", ["k-fold", "leave-last-out", "time"])
def test_every_split_shows_the_dial_at_work(planted, split):
    plain, _, widest = broaden.evaluate(planted, split=split, folds=2, **QUICK)._found.points
    assert widest["ild"] > plain["ild"] and plain["accuracy"] > 0.1


def test_users_are_sampled_and_it_is_said(planted, caplog):
    caplog.set_level("INFO", "broaden")
    found = broaden.evaluate(planted, users=40, **QUICK)
    assert found.about["users"] == 40 and found.about["sampled"] and "a random 40 of" in caplog.text


def test_batches_of_users_change_nothing(planted, monkeypatch):
    whole = broaden.evaluate(planted, **QUICK)._found.points
    monkeypatch.setattr(measuring, "_SLOTS_AT_ONCE", 2000)
    for batched, point in zip(broaden.evaluate(planted, **QUICK)._found.points, whole, strict=True):
        assert batched == approx(point, abs=1e-6, nan_ok=True)


def test_value_takes_the_place_of_hits(planted):
    plain = broaden.evaluate(planted, value={f"i{item}": 2 for item in range(200)}, **QUICK)._found.points[0]
    assert plain["accuracy"] == approx(2 * 8 * plain["precision"])


def test_rating_predictors_report_their_errors(planted):
    errors = broaden.evaluate(planted, "svd", **QUICK).rating_accuracy
    assert 0 < errors["mae"] < errors["rmse"] < 2 and errors["nmae"] == approx(errors["mae"] / 4)


@pytest.fixture(scope="module")
def trial(planted):
    split = random_split(read_dataset(planted), 0.3)
    model = broaden.fit(split.train, "svd", min_support=0)
    return protocols.Holdout(model._fitted, split.train.histories, split.held_out, split.relevant)


def test_sampled_recall_ranks_each_case_among_unrated_items(trial, monkeypatch):
    scores = trial.model.predictor.score(trial.seen).matrix(200)
    unrated = (trial.seen.rated().dense() + trial.held_out.rated().dense()) == 0
    expected = np.zeros(len(scores))
    for user, item in zip(row_numbers(trial.relevant.offsets), trial.relevant.columns, strict=True):
        expected[user] += (scores[user, unrated[user]] > scores[user, item]).sum() < 10
    settings = [Settings(n=10)]
    assert expected.sum() > 0 and protocols.sampled_hits(trial, settings)[0] == approx(expected)
    monkeypatch.setattr(protocols, "DECOYS", 9)
    assert protocols.sampled_hits(trial, settings)[0].sum() > 0.98 * len(trial.relevant.columns)


def test_the_held_out_protocol_lists_only_held_out_items(trial):
    outcome = protocols.rank_held_out(trial, [Settings(n=3)])
    lists = outcome.lists[0]
    assert np.array_equal(metrics.Hits.of(lists, trial.held_out.rated()).found, lists >= 0)
    pooled = metrics.precision_in_top_n(lists, trial.held_out.rated(), 4)
    assert outcome.earned.sum() / outcome.chances.sum() == approx(pooled)


@pytest.mark.parametrize("protocol", ["sampled", "held-out"])
def test_the_papers_protocols_run_through_evaluate(planted, protocol, tmp_path):
    found = broaden.evaluate(planted, protocol=protocol, **QUICK)
    found.report(tmp_path / "report.html")
    assert 0.1 < found._found.points[0]["accuracy"] <= 1
    assert found.about["accuracy"] in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": "best"}, "unknown method 'best'"),
        ({"split": "odd"}, "unknown split"),
        ({"protocol": "easy"}, "unknown protocol"),
        ({"held_out": 20}, "between 0 and 1"),
        ({"steps": 10**6}, "from 1 to 100"),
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
    assert main(quick) == 0 and "Evenness gained" in capsys.readouterr().out
