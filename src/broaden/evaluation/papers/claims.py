"""The thesis's claims, no stronger than it makes them, as tests of one data set under one predictor."""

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
    overall = _moves(values[0, 0], values[-1, 0])
    for k, step in enumerate(direction * np.diff(values, axis=0)):
        if _sign(step + _SLACK) == FAILED:
            back = _moves(*values[k : k + 2, 0])
            return FAILED, f"{back} as the cap goes from {caps[k]} to {caps[k + 1]}; in all it {overall}"
    verdict = _sign(direction * (values[-1] - values[0]))
    return verdict, overall + (", which may be chance" if verdict == UNCLEAR else "")


def _best_cap(metric: str, run: Run) -> int:
    """The step, past the plain list, at which ClusDiv's metric is highest."""
    return 1 + int(getattr(run.clusdiv, metric)[1:, 0].argmax())


def _novelty_can_rise(run: Run) -> Finding:
    plain, ours = run.clusdiv.novelty[[0, best := _best_cap("novelty", run)]]
    return _sign(ours - plain), f"{_moves(plain[0], ours[0])} at a cap of {run.clusdiv.steps[best]}"


def _every_user_gains(run: Run) -> Finding:
    before, after = run.clusdiv.user_ild[[0, -1]]
    change, users = metrics.compare(before, after), int((~np.isnan(after - before)).sum())
    if change.gained == 1:
        return HELD, f"all {users:,} users gain"
    return FAILED, f"{round((1 - change.gained) * users):,} of {users:,} users do not gain"


def _beats_random(metric: str, run: Run) -> Finding:
    recall, ours = run.clusdiv.recall, getattr(run.clusdiv, metric)[best := _best_cap(metric, run)]
    loss = np.maximum(1 - ratio(recall[best], recall[0]), 0)
    theirs = metrics.at_loss(run.random.recall, getattr(run.random, metric), loss)
    side = "above" if ours[0] > theirs[0] else "not above"
    cap = run.clusdiv.steps[best]
    return _sign(ours - theirs), f"{ours[0]:.3f} at a cap of {cap} is {side} random's {theirs[0]:.3f}"


def _random_reaches_the_mean(run: Run) -> Finding | None:
    reached, printed = run.random.ild[-1, 0], run.study.printed["mean"]
    gap = abs(reached - printed)
    figures = f"{reached:.3f} is {gap:.3f} from the printed {printed:.3f}"
    return None if run.study.source == "jester" else (HELD if gap <= _NEAR else FAILED, figures)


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
_BEATS = (
    "Section 5 finds ClusDiv better than random by every measure, without saying at which settings. At its "
    "best cap, it must beat the most that random reaches with no greater loss of recall."
)
CLAIMS = [
    Claim(
        "A lower cap raises diversity",
        f"Section 4.9 says so of every data set. {_MOVES}",
        partial(_cap_moves, "ild", 1),
    ),
    Claim(
        "ClusDiv can raise novelty",
        "Section 4.9 says only that it is able to. Its best cap must surely beat the plain list, and one "
        "case is enough.",
        _novelty_can_rise,
        one_case_suffices=True,
    ),
    Claim(
        "A lower cap lowers recall",
        f"Section 4.8 says so, and 4.9 takes the loss to be unavoidable. {_MOVES}",
        partial(_cap_moves, "recall", -1),
    ),
    Claim(
        "Every user gains diversity",
        "Sections 4.9 and 5 say so, and 4.3.2.1 counts a user whose diversity stays the same against it. "
        "Each user's list must be more diverse with a cap of 1 than their plain list is.",
        _every_user_gains,
    ),
    Claim("ClusDiv beats random on diversity", _BEATS, partial(_beats_random, "ild")),
    Claim("ClusDiv beats random on novelty", _BEATS, partial(_beats_random, "novelty")),
    Claim(
        "Random over the whole catalogue gives Table 4.2's mean, except on Jester",
        "Section 4.4.4 exempts Jester, whose users have rated much of its catalogue, and rated items are "
        f"never listed. Elsewhere diversity must lie within {_NEAR} of the printed mean.",
        _random_reaches_the_mean,
    ),
    Claim(
        "Under kNN, a larger bound does not always raise diversity",
        "Section 4.9 finds this up to a bound of 300. Some step up to there must surely lower it by over "
        f"{_SLACK}, and one case is enough.",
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
