"""The setting that `evaluate` recommends, with what it costs and gains, in figures and in words."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from broaden import metrics
from broaden.evaluation.choice import Choice
from broaden.evaluation.commands import Origin
from broaden.evaluation.exposure import exposure_figures
from broaden.evaluation.judge import FIGURES, meaningful
from broaden.evaluation.results import Results
from broaden.evaluation.wording import LABELS, between, dials_in_words, percent, shown
from broaden.metrics import Estimate
from broaden.metrics.slots import ratio

_GROUPS, _T = 20, 2.093  # of the jackknife, and Student's 97.5% point for them
_FEW_USERS = 30
_COUNTED = ("items_shown", "evenness", "evenness_on_offer", "providers_shown", "provider_evenness")


@dataclass(frozen=True, eq=False)
class Recommendation:
    """What to ship. Accuracy and interests covered are those of users who played no part in the choice."""

    method: str  # with `at`, its row of `sweep`; "plain" where no setting is worth its cost
    at: float
    settings: dict[str, Any]  # the keywords of `recommend` or `rerank`, rules included
    command: str | None  # that applies it; None where an input has no form on the command line
    code: str  # the same in Python
    max_loss: float
    accuracy: str  # what that is called
    users: int  # who played no part in the choice
    plain: dict[str, float]
    recommended: dict[str, float]
    change: dict[str, Estimate]  # as shares, with 95% intervals

    @classmethod
    def of(cls, results: Results, choice: Choice, budget: float, origin: Origin) -> "Recommendation":
        best, point = choice.setting, results.points[choice.setting]
        figures = results.among(choice.untouched)
        figures |= {name: results.resampled[name] for name in FIGURES[1:] if name in results.resampled}
        figures = {
            k: values for k, values in figures.items() if values[[0, best], 0].max() > 0 or k == "accuracy"
        }
        sides = [{name: float(values[k, 0]) for name, values in figures.items()} for k in (0, best)]
        change = {name: Estimate.of(ratio(values[best], values[0]) - 1) for name, values in figures.items()}
        change = meaningful(change, sides[0])
        for name, error in _counted_errors(results, best).items():
            sides[0][name], sides[1][name] = results.points[0][name], point[name]
            gain = float(ratio(sides[1][name], sides[0][name]) - 1)
            change[name] = Estimate(gain, gain - error, gain + error)
        settings = results.keywords(best)
        return cls(
            point["method"], point["at"], settings, origin.command(settings), origin.code(settings), budget,
            results.about["accuracy"], len(choice.untouched), sides[0], sides[1], change,
        )  # fmt: skip

    @property
    def title(self) -> str:
        return "Keep the plain lists" if self.method == "plain" else f"Set {dials_in_words(self.settings)}"

    @property
    def cost(self) -> str:
        """Say what it does to accuracy, and whether that is within the budget."""
        budget, change = percent(self.max_loss, trim=True), self.change["accuracy"]
        if self.method == "plain":
            return f"No measured setting made the lists more diverse for {budget} of accuracy."
        if np.isnan(change.value):
            return "Too few users had a hit to tell what it costs."
        if change.low >= -self.max_loss:
            verdict = f"That is safely within the budget of {budget}."
        elif change.value >= -self.max_loss:
            verdict = f"That is within the budget of {budget}, but this sample cannot rule out a larger loss."
        elif change.high >= -self.max_loss:
            verdict = f"That is over the budget of {budget}, though it may be so by chance."
        else:
            verdict = f"That is clearly over the budget of {budget}, so run again with a smaller one."
        if self.users < _FEW_USERS:
            verdict = f"This rests on only {self.users} users, too few to tell if it keeps to {budget}."
        moves = "rises" if change.value > 0 else "falls"
        return (
            f"Accuracy ({self.accuracy}) {moves} by {percent(abs(change.value))}; the true change is "
            f"likely {between(change.low, change.high)}. {verdict}"
        )

    @property
    def gain(self) -> str:
        """Say what it does to the lists."""
        if self.method == "plain":
            return ""
        parts = []
        if same := self.change.get("sameness"):
            way = f"{percent(abs(same.value))} {'less' if same.value <= 0 else 'more'}"
            low, high = sorted((abs(same.low), abs(same.high)))
            is_clear = same.low * same.high > 0
            known = f"{percent(low)} to {percent(high)}" if is_clear else between(same.low, same.high)
            parts.append(f"The items of a list are {way} alike ({known}).")
        for name, noun in (("items_shown", "different items"), ("providers_shown", "providers")):
            if (change := self.change.get(name)) and change.value:
                counts = f"{self.recommended[name]:,.0f} {noun} in place of {self.plain[name]:,.0f}"
                parts.append(f"The lists show {counts} ({between(change.low, change.high)}).")
        return " ".join(parts)

    @property
    def rows(self) -> list[dict[str, str]]:
        """A row of text for each figure."""
        return [
            {
                "measure": label,
                "plain": shown(self.plain[name], spec),
                "recommended": shown(self.recommended[name], spec),
                "change": percent(change.value, True),
                "95% interval": between(change.low, change.high),
                "meaning": meaning,
            }
            for name, (label, spec, meaning) in LABELS.items()
            if (change := self.change.get(name))
        ]

    def __str__(self) -> str:
        return "\n".join(filter(None, (f"{self.title}.", self.cost, self.gain, self.command or self.code)))


def _counted_errors(results: Results, setting: int) -> dict[str, float]:
    """Return half the interval of each change that is counted over all lists.

    A bootstrap repeats users and so biases such counts; this jackknife leaves a twentieth of them out.
    """
    fold, reach_by = results.folds[0], results.about["reach_by"]
    lists, size = fold.lists[[0, setting]], len(fold.data.items)
    whole = [metrics.exposure_counts(one, size) for one in lists]
    names = [name for name in _COUNTED if name in results.points[0]]
    names = [name for name in names if name != "evenness_on_offer" or fold.data.off_sale.any()]
    ratios = []
    for group in range(_GROUPS):
        before, after = (
            exposure_figures(fold.data, counts - metrics.exposure_counts(one[group::_GROUPS], size), reach_by)
            for counts, one in zip(whole, lists, strict=True)
        )
        ratios.append([ratio(after[name], before[name]) for name in names])
    errors = _T * np.std(ratios, axis=0) * np.sqrt((_GROUPS - 1) * lists.shape[1] / len(fold.users))
    return dict(zip(names, errors.tolist(), strict=True))
