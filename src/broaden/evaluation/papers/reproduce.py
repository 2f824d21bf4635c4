"""`reproduce`: run both papers' experiments and write printed and obtained values side by side."""

import json
from datetime import date
from itertools import product
from pathlib import Path
from typing import Any

from broaden._numeric.progress import track
from broaden._numeric.sparse import Sparse
from broaden.datasets import load_dataset
from broaden.errors import InputError
from broaden.evaluation.papers.claims import CLAIMS, judge
from broaden.evaluation.papers.datasets import STUDIES, Study
from broaden.evaluation.papers.departures import DEPARTURES
from broaden.evaluation.papers.figures import thesis_figures, threshold_figure
from broaden.evaluation.papers.summary import summary
from broaden.evaluation.papers.thesis import PREDICTORS, Run, describe, run_study
from broaden.evaluation.papers.threshold import run_thresholds
from broaden.evaluation.report import render, write_text
from broaden.evaluation.tables import without_nan


def reproduce(data: str | Path | None, output: str | Path) -> dict[str, Any]:
    """Rerun both papers' experiments, and write printed and obtained values side by side.

    Parameters
    ----------
    data : str, Path or None
        The folder that holds ml-1m, jester and book-crossing. With `None` they are downloaded into the cache.
    output : str or Path
        The folder for report.html, results.json and figures/.

    Returns
    -------
    dict
        The contents of results.json: `summary`, `departures`, `data_sets`, `claims`, `runs`, `second_paper`
        and `figures`.

    Examples
    --------
    >>> results = reproduce("data", "papers")  # doctest: +SKIP
    >>> {claim["claim"]: claim["verdict"] for claim in results["claims"]}  # doctest: +SKIP
    """
    ratings = {study.source: load_dataset(study.source, data).histories.rated() for study in STUDIES}
    return run_papers(STUDIES, ratings, Path(output).expanduser())


def run_papers(studies: list[Study], ratings: dict[str, Sparse], output: Path) -> dict[str, Any]:
    try:
        (output / "figures").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write into {output}: {error.strerror}") from None
    prepared = {study.title: study.prepare(ratings[study.source]) for study in studies}
    runs = [
        run_study(study, prepared[study.title], predictor)
        for study, predictor in track(list(product(studies, PREDICTORS)), "Running the thesis's experiments")
    ]
    results: dict[str, Any] = {
        "data_sets": [
            {"data": study.title, "printed": study.printed, "obtained": describe(prepared[study.title])}
            for study in studies
        ],
        "claims": [judge(claim, runs) for claim in CLAIMS],
        "runs": [_values(run) for run in runs],
        "second_paper": run_thresholds(ratings["ml-1m"]),
    }
    figures = thesis_figures([[run for run in runs if run.study is study] for study in studies])
    threshold = threshold_figure(results["second_paper"])
    results = {"summary": summary(results), "departures": DEPARTURES} | results
    results["figures"] = [figure.values for figure in [*figures, threshold]]
    for figure in [*figures, threshold]:
        write_text(output / "figures" / f"{figure.name}.svg", figure.svg)
    write_text(output / "results.json", json.dumps(without_nan(results), indent=1))
    page = render("papers.html", **results, drawn=figures, threshold=threshold, date=date.today())
    write_text(output / "report.html", page)
    return results


def _values(run: Run) -> dict[str, Any]:
    """The numbers behind a run's curves."""
    values: dict[str, Any] = {"data": run.study.title, "predictor": run.predictor, "cases": run.cases}
    for method, sweep in (("clusdiv", run.clusdiv), ("random", run.random)):
        curves = {name: getattr(sweep, name)[:, 0].tolist() for name in ("recall", "ild", "novelty")}
        values[method] = {"steps": sweep.steps} | curves
    return values
