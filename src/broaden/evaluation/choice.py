"""Chooses the dials for a budget. `evaluate` recommends this choice, and `tune` stores it.

Each dial goes as far as gains most within the budget on validation data, and then the two are turned down
together until they share it. One setting's loss is noisy, so it is read off a smooth curve through them all.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from broaden.errors import InputError
from broaden.evaluation.experiment import Experiment
from broaden.evaluation.measures import METRICS
from broaden.evaluation.study import Study
from broaden.evaluation.tally import Figures, Tally, accuracy_of, change_of, errors_of, figures
from broaden.metrics import Estimate

FAVOURS = {"both": ("variety", "reach"), "variety": ("variety",), "reach": ("reach",)}
_FINE = np.arange(101) / 100
_NEAR, _FAR = (0.1, 0.2, 0.3, 0.45), (0.7, 1.0)  # where each dial is measured; far, if the budget lasts
_TOGETHER = (0.5, 0.75, 1.0)  # of the way to both dials' own limits
_MILDER = (1.0, 0.9, 0.8, 0.7, 0.5, 0.3)  # of the way to the chosen setting
# What a dial must not lower while it seeks a figure that could be gamed.
_KEEPS = {"seen_sameness": "interests_covered", "seen_evenness": "items_taken"}
_LEAST_GAIN = 0.01
_ENOUGH_HITS = 3000  # more would hardly steady the choice, and each further split costs a fit


def share_of(max_loss: float | str) -> float:
    """Read a share such as 0.02, or text such as "2%"."""
    text = str(max_loss).strip()
    try:
        share = float(text.removesuffix("%").replace(",", ".")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = np.nan
    if not 0 <= share < 1:
        raise InputError(
            f"max_loss must be a share such as 0.02 or a percentage such as 2%, not {max_loss!r}"
        )
    return share


@dataclass(frozen=True)
class Limit:
    """How far a dial may go alone, and what stops it."""

    dial: float
    why: str
    is_unsure: bool  # whether more users might have let it go further


@dataclass(eq=False)
class Choice:
    """What the validation data allow."""

    budget: float
    methods: dict[str, str]  # of each dial
    goals: dict[str, str]  # the metric that each dial seeks, for those that may turn
    reach_by: str | None
    experiments: list[Experiment] = field(default_factory=list)
    limits: dict[str, Limit] = field(default_factory=dict)
    # The chosen dials and then ever milder ones, each with its change in accuracy.
    ladder: list[tuple[dict[str, float], Estimate]] = field(default_factory=list)
    is_below_steps: bool = False  # the budget allows a setting, but none of the steps that were asked for

    def keywords(self, dials: Mapping[str, float]) -> dict[str, Any]:
        return keywords_of(dials, self.methods, self.reach_by)


def keywords_of(
    dials: Mapping[str, float], methods: Mapping[str, str], reach_by: str | None
) -> dict[str, Any]:
    """Return the keywords that turn the dials so far, each with its method."""
    found: dict[str, Any] = {"variety": 0, "reach": 0}
    if dials.get("variety"):
        found |= {"variety": dials["variety"], "method": methods["variety"]}
    if dials.get("reach"):
        found |= {"reach": dials["reach"], "reach_method": methods["reach"]}
    return found | ({"reach_by": reach_by} if reach_by and found.get("reach_method") == "exposure" else {})


def named(keywords: Mapping[str, Any]) -> tuple[str, float]:
    """Return a setting's method and dial value in a sweep, as in ("mmr+exposure(0.3)", 0.2)."""
    variety, reach = keywords["variety"], keywords["reach"]
    methods = "+".join(filter(None, (keywords.get("method"), keywords.get("reach_method")))) or "plain"
    return methods + (f"({reach:.3g})" if 0 != variety != reach != 0 else ""), float(variety or reach)


def usual_goals(reach_by: str | None) -> dict[str, str]:
    """Return the metric that each dial seeks in lists for users."""
    return {"variety": "seen_sameness", "reach": "provider_evenness" if reach_by else "seen_evenness"}


def _goals(study: Study, favour: str, methods: dict[str, str]) -> dict[str, str]:
    """Return the goal of each dial that the favour names and the data can judge."""
    goals = usual_goals(study.reach_by)
    if study.is_search or study.test.split.subtopics is not None:
        goals["variety"] = "recall" if study.test.split.subtopics is None else "subtopic_recall"
        favour = "variety" if favour == "both" and ("variety" in methods or not study.can_vary) else favour
    turning = [dial for dial in FAVOURS[favour] if dial in methods and (study.can_vary or dial == "reach")]
    return {dial: goals[dial] for dial in turning}


def chosen(
    study: Study, budget: float, favour: str, methods: dict[str, str], steps: Sequence[float] | None = None
) -> Choice:
    """Choose on the study's validation data alone, among any hundredths of the dials or else the `steps`."""
    choice = Choice(budget, methods, _goals(study, favour, methods), study.reach_by)
    tried: list[dict[str, float]] = [{}, *({dial: step} for dial in choice.goals for step in _NEAR)]
    names = [*choice.goals.values(), *(_KEEPS[goal] for goal in choice.goals.values() if goal in _KEEPS)]
    folds: list[list[Tally]] = []  # for each experiment, a tally of each of `tried`
    hits = 0.0

    def measure(experiment: Experiment, turns: list[dict[str, float]], names: list[str]) -> list[Tally]:
        settings = [study.settings(choice.keywords(dials), experiment.model) for dials in turns]
        return experiment.measure(settings, study.judge, names)

    def changes_along(dial: str, names: list[str]) -> Figures:
        own = ([fold[k] for k, dials in enumerate(tried) if dials.keys() <= {dial}] for fold in folds)
        return {name: change_of(found) for name, found in figures(study.judge, *own, names=names).items()}

    for experiment in study.validation() if choice.goals else ():
        choice.experiments.append(experiment)
        folds.append(measure(experiment, tried, ["precision", *names]))
        if (hits := hits + folds[-1][0].sums["precision"][0].sum() * study.settings({}).n) >= _ENOUGH_HITS:
            break
    if not hits:
        return choice
    lasting = [
        dial for dial in choice.goals if not _is_over(-changes_along(dial, [])["accuracy"], budget).any()
    ]
    if further := [{dial: step} for dial in lasting for step in _FAR]:
        tried += further
        for fold, experiment in zip(folds, choice.experiments, strict=True):
            fold += measure(experiment, further, names)
    curves = {}
    for dial, goal in choice.goals.items():
        measured, changes = [dials[dial] for dials in tried if dial in dials], changes_along(dial, names)
        curves[dial] = _loss_curve(measured, -changes["accuracy"][1:], budget)
        choice.limits[dial] = _limit(measured, changes, curves[dial], goal, budget)
    far = {dial: limit.dial for dial, limit in choice.limits.items() if limit.dial}
    if len(far) == 2:
        together = [{dial: turn * end for dial, end in far.items()} for turn in _TOGETHER]
        both = (
            [fold[0], *measure(experiment, together, [])]
            for fold, experiment in zip(folds, choice.experiments, strict=True)
        )
        curve = _loss_curve(_TOGETHER, -change_of(accuracy_of(study.judge, *both))[1:], budget)
        furthest = _FINE[is_within(curve, budget)][-1]
    elif far:
        ((dial, furthest),) = far.items()
        curve, far = curves[dial], {dial: 1.0}
    allowed = _FINE if steps is None else np.append(0, steps)
    for turn in furthest * np.array(_MILDER) if far else ():
        dials = {dial: float(allowed[allowed <= turn * end + 1e-9][-1]) for dial, end in far.items()}
        if any(dials.values()) and dials not in (earlier for earlier, _ in choice.ladder):
            choice.ladder.append((dials, Estimate.of(-curve[int(100 * turn + 1e-6)])))
    choice.is_below_steps = bool(far and steps is not None and furthest and not choice.ladder)
    return choice


def _loss_curve(steps: Sequence[float], losses: np.ndarray, budget: float) -> np.ndarray:
    """Return the loss at each hundredth of the way, and in each resample, from that at the steps.

    It is the best parabola through 0, and ends at the first step that is clearly over the budget.
    """
    losses = np.nan_to_num(losses)
    errors, over = errors_of(losses), np.flatnonzero(_is_over(losses, budget))
    count = over[0] + 1 if len(over) else len(steps)
    weights = 1 / np.maximum(errors[:count, None], errors[:count].max() / 100 + 1e-12)
    powers = np.array([1, 2])
    terms = np.linalg.pinv(weights * np.array(steps)[:count, None] ** powers) @ (weights * losses[:count])
    return np.where(_FINE[:, None] <= steps[count - 1], _FINE[:, None] ** powers @ terms, 1.0)


def _is_over(losses: np.ndarray, budget: float) -> np.ndarray:
    """Mark the rows whose loss is clearly over the budget."""
    return losses[:, 0] - 2 * errors_of(losses) > budget


def is_within(losses: np.ndarray, budget: float) -> np.ndarray:
    """Mark the rows up to the last whose loss is within the budget, and with its error within twice it."""
    is_safe = (losses[:, 0] <= budget) & (losses[:, 0] + errors_of(losses) <= 2 * budget)
    return np.logical_or.accumulate(is_safe[::-1])[::-1]


def _limit(steps: Sequence[float], changes: Figures, curve: np.ndarray, goal: str, budget: float) -> Limit:
    """Return where one dial clearly gains most, within the budget and at no clear cost to what it keeps."""

    def along(name: str, caution: int) -> np.ndarray:
        gains = np.nan_to_num(METRICS[name].sign * changes[name])
        return np.interp(_FINE, [0, *steps], gains[:, 0] + caution * errors_of(gains))

    gains, within = along(goal, -1), is_within(curve, budget)
    keeps = along(_KEEPS[goal], 1) >= 0 if goal in _KEEPS else np.ones(len(_FINE), bool)
    worth = np.where(keeps & (gains >= _LEAST_GAIN), gains, 0)
    best = int(np.argmax(worth * within))
    is_unsure = worth[curve[:, 0] <= budget].max() > worth[best]
    if worth.max() > worth[best]:
        why = "the users are too few to tell its cost" if is_unsure else "it is over the budget"
    elif gains.max() > max(gains[best], _LEAST_GAIN):
        why = f"it lowers {_KEEPS[goal].replace('_', ' ')}"
    else:
        why = f"it gains no more in {goal.replace('_', ' ')}"
    return Limit(float(_FINE[best]), why, is_unsure)
