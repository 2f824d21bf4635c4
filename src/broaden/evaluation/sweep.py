"""A `Sweep` is every metric of each method along its dial, as rows and as what a loss of accuracy buys."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np

from broaden import metrics, reach, variety
from broaden.errors import InputError, choose
from broaden.evaluation.choice import keywords_of, named
from broaden.evaluation.measures import METRICS
from broaden.evaluation.study import Study
from broaden.evaluation.tables import Row, with_interval
from broaden.evaluation.tally import Figures, change_of
from broaden.metrics.slots import ratio

STEPS = (0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7, 1.0)  # closest where losses are small
LOSSES = (0.0, 0.01, 0.02, 0.05, 0.1)
MOST_STEPS = 100
_COMPARED = ("mmr", "clusdiv", "random")
_REGISTRIES: dict[str, Mapping[str, Any]] = {"variety": variety.METHODS, "reach": reach.METHODS}

Names = str | Iterable[str] | None


def dial_values(steps: int | Sequence[float]) -> tuple[float, ...]:
    """Return so many even steps, or the given ones in order."""
    count = len(steps) if isinstance(steps, Sized) else steps
    if not isinstance(count, Integral) or not 1 <= count <= MOST_STEPS:
        raise InputError(f"steps must be from 1 to {MOST_STEPS}, or that many dial values")
    if not isinstance(steps, Sized):
        return tuple(step / int(steps) for step in range(1, steps + 1))
    if not all(isinstance(step, Real) and 0 <= step <= 1 for step in steps) or not any(steps):
        raise InputError("steps must be dial values from 0 to 1, and not only 0")
    return tuple(sorted({float(step) for step in steps} - {0}))


def methods_to_sweep(study: Study, favour: str, methods: Names, reach_methods: Names) -> dict[str, list[str]]:
    """Return each dial's methods, if any. The first may be recommended, and the rest are compared."""
    usual = study.methods
    if methods is None and reach_methods is None:
        for_search = [] if study.data.has_interactions else ["cover"]
        methods = [usual["variety"], *for_search, *_COMPARED] if study.can_vary else []
        reach_methods = [] if study.is_search and study.can_vary and favour != "reach" else ["all"]
    found: dict[str, list[str]] = {}
    for dial, given in (("variety", methods), ("reach", reach_methods)):
        names, registry = [given] if isinstance(given, str) else list(given or ()), _REGISTRIES[dial]
        names = [usual[dial], *registry] if "all" in names else names
        for name in names:
            choose("method" if dial == "variety" else "reach method", name, registry)
        if dial == "reach" and study.stored.get("reach_by"):  # no call can drop it, and it is `exposure`'s
            names = [name for name in names if name == "exposure"]
        found |= {dial: list(dict.fromkeys(names))} if names else {}
    if not found:
        raise InputError("name at least one method or reach method to sweep")
    return found


def steps_to_sweep(
    methods: dict[str, list[str]], steps: Sequence[float] | None, reach_by: str | None, recommended: Row
) -> list[Row]:
    """Return the keywords of the plain lists, of each method's steps, and of both dials together."""
    curves = [{dial: name} for dial, names in methods.items() for name in names]
    curves += [{dial: names[0] for dial, names in methods.items()}] if len(methods) == 2 else []
    rows = [keywords_of(dict.fromkeys(one, at), one, reach_by) for one in curves for at in steps or STEPS]
    rows = [keywords_of({}, {}, None), *rows]
    rows += [] if recommended in rows else [recommended]
    order = list(dict.fromkeys(named(row)[0] for row in rows))
    return sorted(rows, key=lambda row: (order.index(named(row)[0]), named(row)[1]))


class Sweep:
    """The figures of some settings, of which the first is the plain one."""

    def __init__(self, keywords: list[Row], figures: Figures) -> None:
        self.keywords, self.figures = keywords, figures | {"loss": 0 - change_of(figures["accuracy"])}

    @cached_property
    def points(self) -> list[Row]:
        """A row of every metric for each setting."""
        columns = self.figures | {
            change: change_of(self.figures[name]) for name, change in self._traded.items()
        }
        rows = []
        for setting, keywords in enumerate(self.keywords):
            dials = {dial: float(keywords[dial]) for dial in _REGISTRIES}
            turned = [dial for dial in dials if dials[dial]] or ["none"]
            row: Row = {"dial": "both" if len(turned) == 2 else turned[0]}
            row |= dict(zip(("method", "at"), named(keywords), strict=True)) | dials
            for name, resampled in columns.items():
                row |= with_interval(name, resampled[setting])
            rows.append(row)
        return rows

    @cached_property
    def curves(self) -> dict[str, list[int]]:
        """The settings of each method that starts from the plain lists, from those on."""
        found: dict[str, list[int]] = {}
        for setting, point in enumerate(self.points):
            if setting and (point["dial"] != "both" or point["variety"] == point["reach"]):
                found.setdefault(point["method"], [0]).append(setting)
        return found

    def setting(self, method: str, at: float) -> int:
        """Find a row by its method and dial value."""
        choose("method", method, {point["method"]: point for point in self.points})
        own = {point["at"]: k for k, point in enumerate(self.points) if point["method"] in (method, "plain")}
        if abs((nearest := min(own, key=lambda value: abs(value - at))) - at) > 1e-3 and method != "plain":
            raise InputError(f"{method} was measured at {', '.join(f'{value:g}' for value in own if value)}")
        return own[nearest]

    def at_losses(self, budget: float) -> list[Row]:
        """Return what each method reaches at the usual losses and the budget, read between its steps."""
        rows = []
        for method, steps in self.curves.items():
            places, dials = np.arange(len(steps), dtype=float)[:, None], [self.points[k]["at"] for k in steps]
            for loss in sorted({*LOSSES, budget}):
                # How far along the steps the loss allows, in each resample, and so each step's weight there.
                furthest = metrics.at_loss(self.figures["accuracy"][steps], places, loss)
                weights = np.maximum(1 - np.abs(places - furthest), 0)
                row = {"dial": self.points[steps[1]]["dial"], "method": method, "loss": loss}
                row["at"] = float(weights[:, 0] @ dials)
                for name, change in self._traded.items():
                    reached = (weights * (values := self.figures[name][steps])).sum(axis=0)
                    row |= {name: float(reached[0])} | with_interval(change, ratio(reached, values[0]) - 1)
                rows.append(row)
        return rows

    @property
    def _traded(self) -> dict[str, str]:
        """The metrics that are set against accuracy, each with the column of its change."""
        return {
            name: one.change(name) for name, one in METRICS.items() if one.traded and name in self.figures
        }
