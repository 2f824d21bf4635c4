import io
import json
import re
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.browser import browser_page
from support.sweeps import point, points

import broaden
from broaden import InputError
from broaden.cli import main
from broaden.evaluation import tuning
from broaden.evaluation.choice import chosen
from broaden.evaluation.commands import Origin
from broaden.evaluation.wording import percent
from broaden.io.demo import demo_tables
from broaden.metrics import Estimate

approx = pytest.approx
QUICK = {"n": 8, "steps": [0.02, 0.1, 0.3], "methods": "max-sum", "reach_methods": "exposure"}


@pytest.fixture(scope="module")
def demo():
    ratings, items = (table.to_pandas() for table in demo_tables())
    items["title"] = "<script>document.title='owned'</script>" + items["title"]
    items["seller"] = ["" if k % 9 == 0 else f"<i>s{k % 150}|s{k // 4}" for k in range(len(items))]
    ratings = ratings.drop(columns="time")
    held = np.random.default_rng(0).random(len(ratings)) < 0.25
    return ratings[~held], ratings[held], items


@pytest.fixture(scope="module")
def scored(demo):
    return broaden.fit(demo[0]).recommend(n=60)[["user", "item", "rank", "score"]]


@pytest.fixture(scope="module")
def ruled(demo):
    history, held_out, items = demo
    rules = {"where": "price>3", "floors": {"genres=Comedy": 3}, "reach_by": "seller"}
    return broaden.evaluate(history, held_out=held_out, items=items, n=8, max_loss="5%", **rules)


def test_the_dials_are_swept_under_the_rules_and_each_rule_is_priced(demo, ruled):
    history, held_out, items = demo
    model, settings = broaden.fit(history, items=items), ruled.recommendation.settings

    def audited(**changes):
        lists = model.recommend(ruled.per_user().user, **settings | changes)
        return broaden.audit(lists, model, held_out, reach_by="seller")

    row, shipped = point(ruled), audited()
    assert settings["reach"] > 0 and settings["reach_by"] == "seller"
    for name in ("ndcg", "sameness", "provider_evenness", "provider_coverage"):
        assert row[name] == approx(shipped[name], abs=1e-6)
    assert {row["provider"] for row in ruled.never_shown} == {row["provider"] for row in shipped.never_shown}
    assert ruled.providers[0]["slots"] - ruled.providers[0]["plain"] == approx(ruled.providers[0]["gain"])
    costs = {row["rule"]: row for row in ruled.rule_costs}
    assert list(costs) == ["where price>3", "floor genres=Comedy: 3", "all rules"]
    floor = costs["floor genres=Comedy: 3"]
    assert floor["cost"] == approx(1 - shipped["ndcg"] / audited(floors=None)["ndcg"])
    assert 0 < floor["cost_low"] < floor["cost"] < floor["cost_high"]


def test_tune_prices_rules_and_names_providers(demo):
    history, held_out, items = demo
    own = held_out[held_out.user % 2 == 0][["user", "item"]]
    tuning = broaden.tune(
        history, 0.05, held_out=held_out, items=items, favour="reach", reach_by="seller", exclude=own
    )
    (cost,) = tuning.rule_costs
    assert cost["rule"] == "exclude" and cost["cost"] == approx(0.5, abs=0.1)
    assert cost["with"] == approx(tuning.tuned["ndcg"]) and tuning.providers[0]["gain"] > 0
    assert tuning.tuned["provider_evenness"] > tuning.plain["provider_evenness"]
    assert len(tuning.never_shown) == tuning.tuned["providers"] - tuning.tuned["providers_shown"]


@pytest.mark.parametrize("form", ["score", "rank", "distance"])
def test_outside_candidates_are_measured_as_rerank_lists_them(demo, scored, form):
    history, held_out, _ = demo
    candidates = scored.assign(distance=9 - scored.score)[["user", "item", form]]
    result = broaden.evaluate(candidates, held_out=held_out, history=history, **QUICK)
    lists = broaden.rerank(candidates, history=history, n=8, variety=0.3, reach=0.3)
    audited = broaden.audit(lists[lists.user.isin(result.per_user().user)], history, held_out)
    row = point(result, "max-sum+exposure", 0.3)
    assert [row[name] for name in ("ndcg", "ild", "evenness")] == approx(
        [audited[name] for name in ("ndcg", "ild", "evenness")], abs=1e-6
    )
    assert len(result.table) == 15 and result.baselines[0]["accuracy"] < points(result)[0]["accuracy"]


@pytest.mark.parametrize("has_items", [True, False])
def test_queries_need_no_history(demo, scored, has_items, tmp_path):
    _, held_out, items = demo
    run = scored.assign(q="Q0", tag="x")[["user", "q", "item", "rank", "score", "tag"]]
    qrels = held_out.assign(zero=0, grade=held_out.rating.astype(int) - 3)[["user", "zero", "item", "grade"]]
    for name, table in (("run", run), ("qrels", qrels)):
        table.to_csv(tmp_path / name, sep=" ", header=False, index=False)
    given = {"held_out": tmp_path / "qrels", "items": items if has_items else None, "n": 8}
    result = broaden.evaluate(tmp_path / "run", steps=2, **given)
    assert points(result)[0]["accuracy"] == approx(broaden.audit(tmp_path / "run", **given)["ndcg"])
    assert {row["dial"] for row in points(result)} == {"none", "variety" if has_items else "reach"}
    assert not result.baselines and not result.recommendation.settings["reach"]
    result.report(tmp_path / "report.html")
    assert not re.search(r"\bnan\b|None", (tmp_path / "report.html").read_text(encoding="utf-8"))


def test_candidates_may_bring_their_own_vectors():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"query": np.repeat(range(40), 15), "doc": range(600), "score": rng.random(600)})
    table["vector"] = list(rng.normal(size=(600, 6)) + 1)
    qrels = table[rng.random(600) < table.score][["query", "doc"]].assign(relevance=2)
    result = broaden.evaluate(table, held_out=qrels, n=4, steps=[0.9])
    for method in ("cover", "mmr"):
        lists = broaden.rerank(table, n=4, variety=0.9, method=method)
        row = point(result, method, 0.9)
        assert (
            row["ndcg"] == approx(broaden.audit(lists, held_out=qrels)["ndcg"]) != points(result)[0]["ndcg"]
        )
    assert row["sameness"] < points(result)[0]["sameness"]


def test_a_model_is_measured_as_it_is(demo, scored):
    history, held_out, _ = demo
    model = broaden.fit(history)
    result = broaden.evaluate(model, held_out=held_out, **QUICK)
    assert points(result)[0]["ndcg"] == approx(broaden.audit(scored, history, held_out, n=8)["ndcg"])
    assert result.recommendation.command is None and result.recommendation.code.startswith("model.recommend(")
    for source, options, message in [
        (model, {}, "needs held-out"),
        (scored, {"history": history, "held_out": 0.2}, "needs held-out"),
        (scored, {"held_out": held_out, "split": "time"}, "held-out data were given"),
        (scored, {"held_out": held_out.assign(user=-held_out.user)}, "no user in common"),
    ]:
        with pytest.raises(InputError, match=message):
            broaden.evaluate(source, **options)


@pytest.mark.parametrize("kind", ["log", "candidates"])
def test_the_command_applies_the_setting_whatever_the_files_are_called(
    demo, scored, kind, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    history, held_out, items = demo
    name = "-it's $(touch owned); a `log`.csv"
    for path, table in {name: history, "c d.csv": scored, "next": held_out, "i.csv": items}.items():
        table.to_csv(path, index=False)
    held_out[["user", "item"]][::5].to_csv("no.csv", index=False)
    source = (
        [f"./{name}", "--param", "regularisation=90"] if kind == "log" else ["c d.csv", "--history", name]
    )
    rules = [
        "--items",
        "i.csv",
        "--exclude",
        "@no.csv",
        "--where",
        "price>3",
        "--boost",
        "price>9=0.25",
        "-n",
        "6",
    ]
    sweep = ["--method", "mmr", "--steps", "10", "--max-loss", "20%", "--sweep", "sweep.json"]
    assert main(["evaluate", *source, *rules, *sweep, "--held-out", "next"]) == 0
    command = capsys.readouterr().err.splitlines()[-1]
    words = subprocess.run(["sh", "-c", f"printf '%s\\n' {command}"], capture_output=True, text=True).stdout
    assert words.splitlines() == shlex.split(command) and not Path("owned").exists()
    assert main(words.splitlines()[1:]) == 0
    lists = pd.read_csv(io.StringIO(capsys.readouterr().out))
    (best,) = (row for row in json.loads(Path("sweep.json").read_text()) if row["recommended"])
    assert best["variety"] > 0 and broaden.audit(lists, history, held_out, items)["ndcg"] == approx(
        best["ndcg"]
    )


def test_a_random_split_of_a_timed_log_recommends_the_predictor_that_was_measured(planted):
    result = broaden.evaluate(planted, split="random", **QUICK)
    code = result.recommendation.code.partition(".recommend(")[0]
    assert (
        eval(code, {"broaden": broaden, "interactions": planted})._fitted.predictor.name
        == result.about["predictor"]
    )


def test_no_password_reaches_the_command():
    origin = Origin("interactions", "postgresql://me:secret@db/events", {"events": "host=db password=secret"})
    assert "secret" not in f"{origin.name} {origin.command({'n': 5})} {origin.code({'n': 5})}"


def test_shares_are_printed_truthfully():
    shares = [percent(share) for share in (0, 1e-5, 0.995, 0.99999, 1, float("nan"))]
    assert shares == ["0.0%", "<0.1%", "99.5%", ">99.9%", "100.0%", "–"]
    assert [percent(share, True) for share in (-1e-5, -0.0, -0.02, 12.5)] == [
        "0.0%",
        "0.0%",
        "−2.0%",
        "+1,250%",
    ]


def test_the_report_opens_with_the_setting_and_hides_nothing(ruled, tmp_path):
    ruled.report(path := tmp_path / "report.html")
    advice = ruled.recommendation
    with browser_page(1280, 720, offline=True) as page:
        page.goto(path.as_uri())
        assert not page.errors and page.requested == [path.as_uri()] and not page.locator("script, i").count()
        for text in (advice.title, advice.cost, advice.gain, advice.code):
            assert text in page.inner_text("#recommendation")
        assert page.locator("#command").bounding_box()["y"] < 500
        assert ruled.about["date"] in page.inner_text("header") and "<script>" in page.inner_text("#examples")
        assert f"reach {advice.settings['reach']:g} " in page.inner_text("#alternatives .marked")
        for example in page.locator(".example").all():
            assert example.locator("del").count() == example.locator("ins").count() > 0
        assert "floor genres=Comedy: 3" in page.inner_text("#rules")
        assert "<i>s" in page.inner_text("#providers")
        assert page.locator(".curves .mark").count() == page.locator(".curves .chart").count() == 6
        assert not re.search(r"−0\.0%|\bnan\b", page.inner_text("main"))
        page.keyboard.press("Tab")
        assert page.evaluate("document.activeElement.id") == "command"
        rightmost = (
            "Math.max(...[...document.querySelectorAll('td')].map(e => e.getBoundingClientRect().right))"
        )
        for media, width in (("screen", 360), ("print", 700)):
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 700})
            assert page.evaluate(rightmost) <= width >= page.evaluate("document.documentElement.scrollWidth")


def test_lists_that_the_rules_cut_short_are_counted(demo, caplog):
    history, held_out, items = demo
    given = {"held_out": held_out, "items": items.assign(half=np.arange(len(items)) % 2), **QUICK}
    broaden.evaluate(history, caps={"half": 4}, **given)
    assert "fewer than 8 items" not in caplog.text
    users = broaden.evaluate(history, caps={"half": 3}, **given).recommendation.users
    assert f"{users:,} of {users:,} plain lists have fewer than 8 items" in caplog.text


@pytest.mark.parametrize(("variety", "is_lost"), [(0.02, True), (0.5, False)])
def test_the_advice_says_when_reach_takes_back_what_variety_gains(monkeypatch, variety, is_lost):
    rng, popularity = np.random.default_rng(0), 1 / np.arange(1, 31)
    tastes = rng.choice(10, (500, 2))  # a user keeps to two categories, so reach digs deeper into them
    ranks = rng.choice(30, (500, 10), p=popularity / popularity.sum())
    bought = 10 * ranks + np.take_along_axis(tastes, rng.integers(0, 2, ranks.shape), 1)
    log = {"user": np.repeat(np.arange(500), 10), "item": bought.ravel()}
    items = {"item": np.arange(300), "category": [f"c{k % 10}" for k in range(300)]}
    ladder = [({"variety": variety, "reach": 0.3}, Estimate(0, 0, 0))]
    monkeypatch.setattr(tuning, "chosen", lambda *given: replace(chosen(*given), ladder=ladder))
    advice = broaden.tune(log, "50%", items=items).recommendation
    assert (advice.change["seen_sameness"].value > 0) == ("favour variety" in advice.why) == is_lost
    assert "favour reach" not in advice.why
