import json
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from support.matrices import as_sparse

from broaden import load_dataset
from broaden.cli import main
from broaden.evaluation.papers import reproduce
from broaden.evaluation.papers.claims import CLAIMS, judge
from broaden.evaluation.papers.datasets import STUDIES
from broaden.evaluation.papers.thesis import Run, Sweep, describe
from broaden.evaluation.papers.threshold import run_thresholds

approx = pytest.approx


def stand_in(low, high, seed):
    """200 users and 170 items, dense enough to pass the papers' filters."""
    rng = np.random.default_rng(seed)
    tastes = rng.normal(size=(200, 3)) @ rng.normal(size=(3, 170)) + rng.normal(size=170)
    ratings = np.round(low + (high - low) * np.clip(0.6 + tastes / 5, 0, 1))
    return as_sparse(ratings * (rng.random(ratings.shape) < 0.7))


def test_the_whole_run_on_stand_ins(tmp_path, monkeypatch, capsys):
    ratings = {
        "ml-1m": stand_in(1, 5, 0),
        "jester": stand_in(-10, 10, 1),
        "book-crossing": stand_in(1, 10, 2),
    }
    studies = [replace(study, repeats=min(study.repeats, 2)) for study in STUDIES]
    monkeypatch.setattr(reproduce, "reproduce", lambda *_: reproduce.run_papers(studies, ratings, tmp_path))
    assert main(["reproduce", "-o", str(tmp_path)]) == 0
    assert "A lower cap raises diversity" in capsys.readouterr().out

    titles = {
        path.stem: ElementTree.parse(path).getroot().get("aria-label") for path in tmp_path.glob("figures/A*")
    }
    assert set(titles) == {f"A.{number}" for number in range(1, 34)}
    assert "Jester, ClusDiv: diversity" in titles["A.5"] and "Jester, cap of 7" in titles["A.16"]
    assert "Book-Crossing, random: recall" in titles["A.31"]
    results = json.loads((tmp_path / "results.json").read_text())
    assert len(results["runs"]) == 9
    for run in results["runs"]:
        assert run["clusdiv"]["ild"][0] == approx(run["random"]["ild"][0])  # both start from the plain lists
    table_claim = results["claims"][6]
    assert table_claim["verdict"] == "failed"  # these are not the thesis's data
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count('class="chart"') == 34 and "0.924" in page and 'class="tag failed">failed' in page
    assert (
        "the printed numbers differ" in results["summary"]["answer"] and results["summary"]["answer"] in page
    )
    figures = {figure["figure"]: figure["series"] for figure in results["figures"]}
    assert (
        set(figures) == {*titles, "threshold"}
        and figures["A.2"][0]["y"] == results["runs"][0]["clusdiv"]["ild"]
    )
    for series in figures["A.16"]:
        assert sum(series["shares"]) == approx(1) and len(series["edges"]) == len(series["shares"]) + 1


def sweep_of(ild, recall=(0.5, 0.45, 0.4), noise=0.0, users=((0.1, 0.2), (0.3, 0.3), (0.4, 0.5))):
    def resampled(values):
        draws = np.random.default_rng(0).normal(0, noise, (3, 201))
        draws[:, 0] = 0
        return np.array(values)[:, None] + draws

    return Sweep([3, 2, 1], resampled(recall), resampled(ild), resampled(ild), np.array(users))


@pytest.mark.parametrize(
    ("claim", "clusdiv", "verdict"),
    [
        (0, sweep_of([0.5, 0.6, 0.7]), "held"),
        (0, sweep_of([0.5, 0.4, 0.7]), "failed"),
        (0, sweep_of([0.5, 0.5, 0.51], noise=0.1), "unclear"),
        (1, sweep_of([0.5, 0.6, 0.4]), "held"),
        (1, sweep_of([0.5, 0.45, 0.4]), "failed"),
        (2, sweep_of([0.5, 0.6, 0.7]), "held"),
        (2, sweep_of([0.5, 0.6, 0.7], recall=(0.4, 0.4, 0.5)), "failed"),
        (3, sweep_of([0.5, 0.6, 0.7]), "held"),
        (3, sweep_of([0.5, 0.6, 0.7], users=((0.1, 0.6), (0.3, 0.3), (0.9, 0.5))), "failed"),
        (4, sweep_of([0.5, 0.6, 0.7]), "held"),
        (4, sweep_of([0.5, 0.55, 0.6]), "failed"),
        (5, sweep_of([0.5, 0.7, 0.4]), "held"),
    ],
)
def test_claims_follow_the_figures(claim, clusdiv, verdict):
    random = sweep_of([0.5, 0.65, 0.9], recall=(0.5, 0.4, 0.1))
    assert judge(CLAIMS[claim], [Run(STUDIES[0], "svd", 100, clusdiv, random)])["verdict"] == verdict


def test_a_failed_case_shows_the_step_that_fails_it():
    sweep = sweep_of([0.5, 0.8, 0.7])
    (case,) = judge(CLAIMS[0], [Run(STUDIES[0], "svd", 100, sweep, sweep)])["cases"]
    assert case["figures"].startswith(
        "falls from 0.800 to 0.700 as the cap goes from 2 to 1; in all it rises"
    )


def test_a_claim_is_no_stronger_than_the_thesis_makes_it():
    rising, falling = sweep_of([0.5, 0.6, 0.92]), sweep_of([0.99, 0.95, 0.92])
    runs = [Run(STUDIES[0], "svd", 100, rising, rising), Run(STUDIES[1], "svd", 100, falling, falling)]
    novelty, mean = judge(CLAIMS[1], runs), judge(CLAIMS[6], runs)
    assert (novelty["verdict"], novelty["held"], novelty["failed"]) == ("held", 1, 1)
    assert mean["verdict"] == "held" and [case["data"] for case in mean["cases"]] == ["MovieLens"]


@pytest.mark.parametrize(
    ("study", "expected"),
    list(
        zip(
            STUDIES,
            [(6040, 3706, 0.922, 0.076), (5000, 97, 0.85, 0.170), (6358, 2178, 0.981, 0.031)],
            strict=True,
        )
    ),
    ids=[study.title for study in STUDIES],
)
def test_table_4_2_on_the_real_data(real_data, study, expected):
    found = describe(study.prepare(load_dataset(study.source, real_data).histories.rated()))
    assert tuple(found.values()) == approx(expected, abs=0.003)


def test_the_second_paper_on_the_real_data(real_data):
    found = run_thresholds(load_dataset("ml-1m", real_data).histories.rated())
    assert [row["precision"] for row in found["table"]] == approx([0.819, 0.69, 0.896, 0.697], abs=0.025)
    assert [row["items"] for row in found["table"]] == approx([61, 725, 425, 1486], rel=0.15)
    assert [claim["verdict"] for claim in found["claims"]] == ["held", "held", "failed"]
