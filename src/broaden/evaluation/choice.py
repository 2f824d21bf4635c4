"""Chooses the setting to recommend on half of the users, so that the other half can price it fairly."""

from dataclasses import dataclass, replace

import numpy as np

from broaden.evaluation.budget import most_diverse
from broaden.evaluation.curves import Curve
from broaden.evaluation.results import Results
from broaden.metrics.slots import ratio

_JOINT_STEPS = 3


@dataclass(frozen=True, eq=False)
class Choice:
    setting: int
    by_curve: list[int]  # each curve's furthest step within the budget, or else its first
    untouched: np.ndarray  # the places among the measured users of those who played no part in it


class Chooser:
    """Only accuracy and interests covered rest on held-out data, so the other measures are everyone's."""

    def __init__(self, results: Results, seed: int) -> None:
        self._results = results
        self._budget, self._favour = results.about["max_loss"], results.about["favour"]
        shuffled = np.random.default_rng(seed).permutation(len(results.users))
        choosing, self._untouched = np.array_split(shuffled, 2)
        accuracy, covered = results.among(choosing).values()
        self._losses, self._errors = _with_errors(1 - ratio(accuracy, accuracy[0]))
        varies = np.array([point["dial"] in ("variety", "both") for point in results.points])
        self._barred = varies & (np.add(*_with_errors(covered - covered[0])) < 0)
        if {curve.method for curve in results.curves} - {"random", None}:  # then it is only their baseline
            self._barred |= [point["method"] == "random" for point in results.points]
        self._measures = np.nan_to_num(results.measures())
        self._gains = ratio(self._measures[:, 2:] - self._measures[0, 2:], np.abs(self._measures[0, 2:]))

    def choice(self) -> Choice:
        """Choose the most diverse setting that is a standard error within the budget, or else just within."""
        results, measures = self._results, self._measures
        for caution in (1, 0):
            reached = [self._reached(curve, self._budget, caution) for curve in results.curves]
            if best := self._best([step for steps in reached for step in steps], self._favour):
                break
        while (
            better := (measures >= measures[best]).all(axis=1) & (measures > measures[best]).any(axis=1)
        ).any():
            best = int(np.flatnonzero(better)[most_diverse(self._gains[better], self._favour)])
        by_curve = [
            best if best in results.steps(curve)[1:] else max(steps, default=results.steps(curve)[1])
            for curve, steps in zip(results.curves, reached, strict=True)
        ]
        return Choice(best, by_curve, np.sort(self._untouched))

    def joint_curve(self) -> Curve | None:
        """Return a few more settings to try: the best `variety`, beside the best `reach` for half the budget.

        The two dials seldom cost the same at the same value, so the curve that turns both is often lopsided.
        """
        results, found = self._results, []
        for dial, budget in (("variety", self._budget), ("reach", self._budget / 2)):
            own = [curve for curve in results.curves if curve.dial == dial]
            best = self._best([step for curve in own for step in self._reached(curve, budget, 0)], dial)
            found += [
                (curve, results.points[best]["at"]) for curve in own if best in results.steps(curve)[1:]
            ]
        if len(found) < 2 or self._favour != "both":
            return None
        (varied, furthest), (spread, held) = found
        dials = tuple(at for at in varied.dials if at <= furthest)[-_JOINT_STEPS:]
        return replace(spread, method=varied.method, dials=dials, held_reach=held)

    def _reached(self, curve: Curve, budget: float, caution: int) -> list[int]:
        """Return the steps before the first one over the budget; a later one within it is only lucky."""
        steps = np.array(self._results.steps(curve)[1:])
        within = self._losses[steps] + caution * self._errors[steps] <= budget
        return steps[np.minimum.accumulate(within)].tolist()

    def _best(self, steps: list[int], favour: str) -> int:
        """Return the most diverse of the plain lists and those steps that cover no fewer interests."""
        allowed = [0, *(step for step in steps if not self._barred[step])]
        return allowed[most_diverse(self._gains[allowed], favour)]


def _with_errors(resampled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return resampled[:, 0], np.nan_to_num(resampled[:, 1:]).std(axis=1)
