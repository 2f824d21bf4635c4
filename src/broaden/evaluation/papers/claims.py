"""The thesis's claims (sections 4.9 and 5), each as a test of one data set under one predictor."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from broaden import metrics
from broaden.evaluation.papers.thesis import Run
from broaden.metrics.slots import ratio

HELD, FAILED, UNCLEAR = "held", "failed", "unclear"
_SLACK = 0.001
_NEAR = 0.01

Finding = tuple[str, str]  # the verdict, and the figures behind it


def _sign(resampled: np.ndarray) -> str:
    """The verdict on a claim that a resampled difference is positive."""
    estimate = metrics.Estimate.of(resampled)
    return HELD if estimate.low > 0 else FAILED if estimate.high < 0 else UNCLEAR


def _moves(before: float, after: float) -> str:
    """Say which way a value goes, with enough digits to show it."""
    places = next((k for k in (3, 4) if round(before, k) != round(after, k)), 5)
    way = "rises" if after > before else "falls" if after < before else "stays"
    return f"{way} from {before:.{places}f} to {after:.{places}f}"


def _cap_moves(metric: str, direction: int, run: Run) -> Finding:
    values, caps = getattr(run.clusdiv, metric), run.clusdiv.steps
    for k, step in enumerate(direction * np.diff(values, axis=0)):
        if _sign(step + _SLACK) == FAILED:
            return FAILED, f"{_moves(*values[k : k + 2, 0])} as the cap goes from {caps[k]} to {caps[k + 1]}"
    verdict = _sign(direction * (values[-1] - values[0]))
    doubt = ", which may be chance" if verdict == UNCLEAR else ""
    return verdict, _moves(values[0, 0], values[-1, 0]) + doubt


def _every_user_gains(run: Run) -> Finding:
    before, after = run.clusdiv.user_ild[[0, -1]]
    change, users = metrics.compare(before, after), int((~np.isnan(after - before)).sum())
    if change.gained == 1:
        return HELD, f"all {users:,} users gain"
    return FAILED, f"{round((1 - change.gained) * users):,} of {users:,} users do not gain"


def _beats_random(metric: str, run: Run) -> Finding:
    recall, ours = run.clusdiv.recall, getattr(run.clusdiv, metric)[-1]
    loss = np.maximum(1 - ratio(recall[-1], recall[0]), 0)
    theirs = metrics.at_loss(run.random.recall, getattr(run.random, metric), loss)
    side = "above" if ours[0] > theirs[0] else "not above"
    return _sign(ours - theirs), f"{ours[0]:.3f} is {side} random's {theirs[0]:.3f}"


def _random_reaches_the_mean(run: Run) -> Finding:
    reached, printed = run.random.ild[-1, 0], run.study.printed["mean"]
    gap = abs(reached - printed)
    return (HELD if gap <= _NEAR else FAILED), f"{reached:.3f} is {gap:.3f} from the printed {printed:.3f}"


def _bound_can_lower_diversity(run: Run) -> Finding | None:
    if run.predictor == "svd":
        return None
    bounds = [bound for bound in run.random.steps if bound <= 300]
    for k, (before, after) in enumerate(pairwise(run.random.ild[: len(bounds)])):
        if _sign(before - after - _SLACK) == HELD:
            return (
                HELD,
                f"{_moves(before[0], after[0])} as the bound goes from {bounds[k]} to {bounds[k + 1]}",
            )
    return FAILED, f"no step up to a bound of {bounds[-1]} surely lowers it"


@dataclass(frozen=True)
class Claim:
    statement: str
    rule: str
    test: Callable[[Run], Finding | None]
    one_case_suffices: bool = False


_MOVES = f"It must hold from the plain list to a cap of 1, and no step may surely go back by over {_SLACK}."
_BEATS = "ClusDiv with a cap of 1 must beat the most that random reaches with no greater loss of recall."
CLAIMS = [
    Claim("A lower cap raises diversity", _MOVES, partial(_cap_moves, "ild", 1)),
    Claim("A lower cap raises novelty", _MOVES, partial(_cap_moves, "novelty", 1)),
    Claim("A lower cap lowers recall", _MOVES, partial(_cap_moves, "recall", -1)),
    Claim(
        "Every user gains diversity",
        "Each user's list must be more diverse with a cap of 1 than their plain list is.",
        _every_user_gains,
    ),
    Claim("ClusDiv beats random on diversity", _BEATS, partial(_beats_random, "ild")),
    Claim("ClusDiv beats random on novelty", _BEATS, partial(_beats_random, "novelty")),
    Claim(
        "Random over the whole catalogue gives Table 4.2's mean",
        f"Diversity must lie within {_NEAR} of the printed mean. The thesis warns that Jester may differ.",
        _random_reaches_the_mean,
    ),
    Claim(
        "Under kNN, a larger bound does not always raise diversity",
        f"Some step up to a bound of 300 must surely lower it by over {_SLACK}. One case is enough.",
        _bound_can_lower_diversity,
        one_case_suffices=True,
    ),
]


def judge(claim: Claim, runs: list[Run]) -> dict[str, Any]:
    """Test a claim on every run. A claim about all data sets and predictors fails if one does."""
    cases = [
        {"data": run.study.title, "predictor": run.predictor, "verdict": finding[0], "figures": finding[1]}
        for run in runs
        if (finding := claim.test(run))
    ]
    verdicts = [case["verdict"] for case in cases]
    verdict = FAILED if FAILED in verdicts else UNCLEAR if UNCLEAR in verdicts else HELD
    if claim.one_case_suffices and HELD in verdicts:
        verdict = HELD
    counts = {kind: verdicts.count(kind) for kind in (HELD, UNCLEAR, FAILED)}
    return {"claim": claim.statement, "rule": claim.rule, "verdict": verdict, **counts, "cases": cases}
