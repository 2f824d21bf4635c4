"""Finds the most diverse setting whose loss on validation data is clearly within the budget."""

from dataclasses import dataclass, replace

import numpy as np

from broaden import metrics
from broaden._numeric.progress import track
from broaden.data.settings import Settings
from broaden.errors import InputError
from broaden.evaluation.budget import most_diverse
from broaden.evaluation.exposure import exposure_figures
from broaden.evaluation.tuning.trials import Trial, Trials, by_user
from broaden.pipeline.learned import Learned
from broaden.predictors.next.predictor import Next

# The dials turn together along a ray: (variety, reach) at its far end. The first ray compares rankers.
RAYS = {
    "both": [(0.4, 1.0), (1.0, 0.5), (0.0, 1.0)],
    "variety": [(1.0, 0.0)],
    "reach": [(0.0, 1.0)],
}
CONFIDENCE = 0.9  # that the loss is within the budget
_HALVINGS = 6
_CLEAR_GAIN = 0.01


@dataclass(frozen=True, eq=False)
class Choice:
    variant: dict
    learned: Learned | None
    settings: Settings
    accuracy: metrics.Estimate  # its change from the plain lists of the ranker as given
    gains: np.ndarray  # the fall in sameness, and the rise in evenness


class Search:
    def __init__(self, trials: Trials, plain: Settings, budget: float, favour: str) -> None:
        self._trials, self._plain, self._budget, self._rays = trials, plain, budget, RAYS[favour]
        self._favour = favour
        self._given = [trials.to_choose({}, fold) for fold in range(trials.folds)]
        lists = [trial.lists(plain) for trial in self._given]
        self._accuracies = [trial.accuracy(own) for trial, own in zip(self._given, lists, strict=True)]
        self._interests = [
            self._interests_of(trial, own) for trial, own in zip(self._given, lists, strict=True)
        ]
        self._diversity = self._diversity_of(self._given[0], lists[0])
        if not self._accuracies[0].any():
            raise InputError("no plain list holds a held-out item, so no loss can be measured; do ids match?")

    def best(self) -> Choice:
        """The ranker is chosen on the first fold; the dials are then set on all of them."""
        plain = Choice({}, None, self._plain, metrics.Estimate(0, 0, 0), np.zeros(2))
        variant, first = self._best_variant()
        trials = self._given
        if variant:
            trials = [first, *(self._trials.to_choose(variant, k) for k in range(1, self._trials.folds))]
        found: list[Choice] = []
        rays = self._rays
        if learned := self._learned(variant):
            taught = first.learning(learned)
            tried = [
                self._farthest([trial], variant, self._rays[0])
                for trial in track((first, taught), "Learning")
            ]
            learns = bool(self._most_diverse([plain, *tried[0], *tried[1]]).learned)
            if learns:
                trials = [taught, *(trial.learning(learned) for trial in trials[1:])]
            if len(trials) == 1:  # then that was the first ray's search
                found, rays = tried[learns], rays[1:]
        for ray in track(rays, "Turning the dials", len(rays)):
            found += self._farthest(trials, variant, ray)
        return self._most_diverse([plain, *found])

    def _best_variant(self) -> tuple[dict, Trial]:
        """A fold has less data than the final model, which moves the best value: only clear gains count."""
        best: tuple[dict, Trial] = {}, self._given[0]
        to_beat = _CLEAR_GAIN
        for variant in track(self._trials.variants, "Trying the predictor", len(self._trials.variants)):
            trial = self._trials.to_choose(variant, 0)
            gain = metrics.compare(self._accuracies[0], trial.accuracies([self._plain])[0]).change.low
            if gain > to_beat:
                best, to_beat = (variant, trial), gain
        return best

    def _most_diverse(self, choices: list[Choice]) -> Choice:
        return choices[most_diverse(np.array([choice.gains for choice in choices]), self._favour)]

    def _learned(self, variant: dict) -> Learned | None:
        has_learned = isinstance(self._given[0].fitted.predictor, Next)  # from more signals than these
        if has_learned or not (trials := self._trials.to_learn(variant)):
            return None
        spread = trials[0].fitted.calibration.score_spread.get()
        examples = [example for trial in trials for example in trial.examples(self._plain.n)]
        if not spread or not any(worth.any() for _, worth in examples):
            return None
        return Learned.fit(examples, spread if trials[0].fitted.calibration.own_scores else 0.0)

    def _farthest(self, trials: list[Trial], variant: dict, ray: tuple[float, float]) -> list[Choice]:
        """Bisect for the last point of the ray that is within the budget; there may be none."""
        plain = by_user(trials, self._accuracies[: len(trials)])
        found, low, high = None, 0.0, 1.0
        for _ in range(_HALVINGS):
            turn = (low + high) / 2
            settings = replace(self._plain, variety=round(turn * ray[0], 3), reach=round(turn * ray[1], 3))
            lists = [trial.lists(settings) for trial in trials]
            accuracy = by_user(
                trials, [trial.accuracy(own) for trial, own in zip(trials, lists, strict=True)]
            )
            before, after = metrics.resampled_means(np.stack([plain, accuracy]))
            changes = after / np.maximum(before, 1e-12) - 1
            within = np.quantile(changes[1:], 1 - CONFIDENCE) >= -self._budget
            if within and (not settings.variety or self._covers_as_much(trials, lists)):
                found, low = (settings, metrics.Estimate.of(changes), lists[0]), turn
            else:
                high = turn
        if found is None:
            return []
        gains = (self._diversity_of(trials[0], found[2]) / self._diversity - 1) * (-1, 1)
        return [Choice(variant, trials[0].fitted.calibration.learned, found[0], found[1], gains)]

    def _covers_as_much(self, trials: list[Trial], lists: list[np.ndarray]) -> bool:
        """Tell whether the lists cover no fewer interests than the plain ones; else variety is no gain."""
        covered = sum(self._interests_of(trial, own) for trial, own in zip(trials, lists, strict=True))
        return covered >= sum(self._interests[: len(trials)])

    def _interests_of(self, trial: Trial, lists: np.ndarray) -> float:
        return float(np.nansum(self._trials.judge.interests_covered(lists, trial.relevant)))

    def _diversity_of(self, trial: Trial, lists: np.ndarray) -> np.ndarray:
        """Return sameness and evenness, which are steady enough to take from one fold."""
        sameness = metrics.bootstrap(self._trials.judge.measure(lists)["sameness"]).value
        data = replace(trial.fitted.data, catalogue=self._trials.catalogue)
        spread = exposure_figures(data, trial.counts(lists), self._plain.reach_by)
        return np.array(
            [sameness if sameness > 0 else np.nan, spread.get("provider_evenness", spread["evenness"])]
        )
