"""What `evaluate` found, for each setting and along each curve."""

from functools import cached_property
from typing import Any

import numpy as np

from broaden import metrics
from broaden.errors import InputError, choose
from broaden.evaluation.curves import Curve
from broaden.evaluation.judge import FIGURES
from broaden.evaluation.measures import catalogue_metrics
from broaden.evaluation.measuring import Measured
from broaden.evaluation.tables import Row, with_interval
from broaden.metrics.slots import ratio

LOSSES = (0.0, 0.01, 0.02, 0.05, 0.1)
DIVERSITIES = (
    *FIGURES, "evenness", "coverage", "ild", "category_ild", "vector_ild", "min_distance",
    "evenness_on_offer", "provider_evenness", "provider_coverage",
)  # fmt: skip


def change_of(name: str) -> str:
    """Return the column that holds a metric's change from the plain lists, as a share."""
    return f"{name}_change" if name in FIGURES else f"{name}_gain"


class Results:
    """Every setting's metrics. A user's folds are averaged."""

    def __init__(
        self, curves: list[Curve], shared: Row, folds: list[Measured], about: dict[str, Any]
    ) -> None:
        self.data, self.curves, self.folds = folds[0].data, curves, folds
        self._shared = shared
        self.users = np.unique(np.concatenate([fold.users for fold in folds]))
        self.about: dict[str, Any] = about | {"users": len(self.users), "items": len(self.data.items)}
        self.rating_accuracy = _mean_of([fold.rating_accuracy for fold in folds])
        self.baselines: list[Row] = [
            {"predictor": name}
            | with_interval("accuracy", np.mean([one.baselines[name] for one in folds], axis=0))
            for name in folds[0].baselines
        ]
        self.values = {name: self._over_folds(name) for name in folds[0].values}
        self._earned, self._chances = earned, chances = self.values.pop("earned"), self.values.pop("chances")
        accuracy = ratio(metrics.resampled_means(earned), metrics.resampled_means(chances))
        if not accuracy[0, 0] > 0:
            raise InputError(
                "the plain lists found no held-out item, so there is no accuracy to trade; do ids match?"
            )
        # Each metric as settings × (all users, then each resample). Resampling would bias the catalogue's.
        self.resampled = {name: metrics.resampled_means(values) for name, values in self.values.items()}
        self.resampled = {"accuracy": accuracy, "loss": 1 - ratio(accuracy, accuracy[0])} | self.resampled
        self.values = {"accuracy": ratio(earned, chances)} | self.values
        self.catalogue = [self._catalogue_at(setting) for setting in range(len(accuracy))]

    def among(self, users: np.ndarray) -> dict[str, np.ndarray]:
        """Resample the two figures that rest on held-out data, for some places among the measured users."""
        parts = self._earned, self._chances, self.values["interests_covered"]
        earned, chances, covered = (metrics.resampled_means(part[:, users]) for part in parts)
        return {"accuracy": ratio(earned, chances), "interests_covered": covered}

    @property
    def evenness(self) -> str:
        """The figure that `reach` is judged by."""
        return "provider_evenness" if self.about["reach_by"] else "evenness"

    def measures(self) -> np.ndarray:
        """Return settings × (accuracy, interests covered, minus sameness, evenness), so more is better."""
        names = "accuracy", "interests_covered", "sameness", self.evenness
        return np.array([[point[name] for name in names] for point in self.points]) * (1, 1, -1, 1)

    def keywords(self, setting: int) -> Row:
        """Return the keywords that make a setting's lists."""
        steps = [{}, *(curve.at(dial) for curve in self.curves for dial in curve.dials)]
        still = {dial: 0 for dial in ("variety", "reach") if dial not in steps[setting]}
        return {"n": self.about["n"]} | steps[setting] | still | self._shared

    def steps(self, curve: Curve) -> list[int]:
        """The settings along a curve, from the plain lists on."""
        first = 1 + sum(len(earlier.dials) for earlier in self.curves[: self.curves.index(curve)])
        return [0, *range(first, first + len(curve.dials))]

    def setting(self, method: str, at: float) -> int:
        if method == "plain":
            return 0
        curve = choose("method", method, {curve.name: curve for curve in self.curves})
        matches = np.flatnonzero(np.isclose([0, *curve.dials], at, atol=1e-3))
        if not len(matches):
            raise InputError(f"{method} was measured at {', '.join(f'{dial:g}' for dial in curve.dials)}")
        return self.steps(curve)[matches[0]]

    @cached_property
    def points(self) -> list[Row]:
        """The rows of `Evaluation.sweep`, by setting."""
        rows: list[Row] = [{"dial": "none", "method": "plain", "at": 0.0}]
        rows += [{"dial": one.dial, "method": one.name, "at": at} for one in self.curves for at in one.dials]
        for setting, row in enumerate(rows):
            row |= {dial: float(self.keywords(setting)[dial]) for dial in ("variety", "reach")}
            for name, resampled in self.resampled.items():
                row |= with_interval(name, resampled[setting])
            for name in filter(self.resampled.__contains__, (*FIGURES, "ild")):
                resampled = self.resampled[name]
                row |= with_interval(change_of(name), ratio(resampled[setting], resampled[0]) - 1)
            row |= self.catalogue[setting]
        return rows

    @property
    def whole_curves(self) -> list[Curve]:
        """The curves that start from the plain lists."""
        return [curve for curve in self.curves if curve.held_reach is None]

    @property
    def losses(self) -> list[float]:
        return sorted({*LOSSES, self.about["max_loss"]})

    @cached_property
    def trade_off(self) -> list[Row]:
        """The rows of `Evaluation.table`."""
        diversities = self.resampled | {
            name: np.array([[row[name]] for row in self.catalogue]) for name in self.catalogue[0]
        }
        rows = []
        for curve in self.whole_curves:
            steps = self.steps(curve)
            accuracy = self.resampled["accuracy"][steps]
            for loss in self.losses:
                # How far along the steps the loss allows, in each resample, and so each step's weight there.
                places = np.arange(len(steps), dtype=np.float64)[:, None]
                weights = np.maximum(1 - np.abs(places - metrics.at_loss(accuracy, places, loss)), 0)
                at = float(weights[:, 0] @ [0, *curve.dials])
                row: Row = {"dial": curve.dial, "method": curve.name, "loss": loss, "at": at}
                for name in filter(diversities.__contains__, DIVERSITIES):
                    values = diversities[name][steps]
                    reached = (weights * values).sum(axis=0)
                    row[name] = float(reached[0])
                    row |= with_interval(change_of(name), ratio(reached, values[0]) - 1)
                rows.append(row | self._context)
        return rows

    @property
    def _context(self) -> Row:
        """What each row of `table` is read beside: the plain lists' and the baselines' accuracy."""
        accuracies = {f"{row['predictor']}_accuracy": row["accuracy"] for row in self.baselines}
        return {
            "plain_accuracy": self.points[0]["accuracy"],
            **accuracies,
            "judged_by": self.about["judged_by"],
        }

    def _catalogue_at(self, setting: int) -> Row:
        by = self.about["reach_by"]
        return _mean_of([catalogue_metrics(f.data, f.counts[setting], len(f.users), by) for f in self.folds])

    def _over_folds(self, name: str) -> np.ndarray:
        if len(self.folds) == 1:
            return self.folds[0].values[name].astype(np.float64, copy=False)
        sums, counts = np.zeros((2, len(self.folds[0].counts), len(self.users)))
        for fold in self.folds:
            values, places = fold.values[name].astype(np.float64), np.searchsorted(self.users, fold.users)
            sums[:, places] += np.nan_to_num(values)
            counts[:, places] += ~np.isnan(values)
        return ratio(sums, counts)


def _mean_of(rows: list[dict[str, float]]) -> dict[str, float]:
    if len(rows) == 1:
        return rows[0]
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}
