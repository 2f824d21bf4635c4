"""Prices the chosen setting on the test data, and says what it costs and gains."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from broaden._numeric.progress import notes
from broaden.data.settings import Settings
from broaden.errors import InputError
from broaden.evaluation.choice import Choice, Limit, named
from broaden.evaluation.experiment import Experiment
from broaden.evaluation.measures import METRICS, Exposure, Overall
from broaden.evaluation.study import FEWEST_USERS, Study
from broaden.evaluation.tables import Row, with_interval
from broaden.evaluation.tally import accuracy_of, change_of, figures
from broaden.evaluation.wording import between, dials_in_words, percent, shown
from broaden.metrics import Estimate, Hits
from broaden.metrics.slots import ratio

_GROUPS, _T = 20, 2.093  # of the jackknife, and Student's 97.5% point for them
_NEXT_TO_NOTHING = 0.0005  # of the slots
_SHORT = "{:,} of {:,} plain lists have fewer than {:,} items, since the rules or candidates allow no more"
_WHOLE_RULES = ("allow", "exclude", "pin", "fade", "min_score")
_LISTED_RULES = {
    "where": "where",
    "caps": "cap",
    "spacing": "spacing",
    "boost": "boost",
    "floors": "floor",
    "shares": "share",
}


class Outcome:
    """The boldest of the chosen settings that keeps to the budget on the test data too, or the plain one.

    So the test data can only turn the dials down. `improved` is the test with a better ranker, whose lists
    are still set against the plain ones of the ranker as it was given.
    """

    def __init__(self, study: Study, choice: Choice, improved: Experiment | None = None) -> None:
        self.study, self.choice, self.test = study, choice, improved or study.test
        plain = study.settings({})
        before = study.test.lists([plain])
        for dials, validation in (*choice.ladder, ({}, Estimate(0, 0, 0))):
            self.dials, self.validation, self.keywords = dials, validation, choice.keywords(dials)
            self.settings = [plain, study.settings(self.keywords)]
            self.lists = np.concatenate(
                [before, self.test.lists(self.settings[1:]) if self.dials else before]
            )
            accuracy = accuracy_of(study.judge, self.test.tallies(self.settings, self.lists, study.judge, ()))
            if not accuracy[0, 0] > 0:
                raise InputError(
                    "the plain lists found no held-out item, so there is no accuracy to trade; do ids match?"
                )
            if change_of(accuracy)[1, 0] >= -choice.budget:
                break
        level = study.judge.likeness.near_duplicates_in(before[0])
        self.tallies = self.test.tallies(self.settings, self.lists, study.judge, None, level)
        self.about: Row = study.about | study.judge.likeness.about
        self.about |= {"max_loss": choice.budget, "near_duplicate_from": level}

    @cached_property
    def recommendation(self) -> "Recommendation":
        found, choice = figures(self.study.judge, self.tallies), self.choice
        plain, after = ({name: values[k, 0].item() for name, values in found.items()} for k in (0, 1))
        change = {name: Estimate.of(change_of(values)[1]) for name, values in found.items()}
        for name, error in self._jackknife().items():
            change[name] = Estimate(gain := change[name].value, gain - error, gain + error)
        if plain.get("barely_known", 1) < _NEXT_TO_NOTHING:  # a change from there would only mislead
            change["barely_known"] = Estimate(np.nan, np.nan, np.nan)
        if self.test.protocol == "full" and (short := int((self.lists[0, :, -1] < 0).sum())):
            notes.warning(_SHORT.format(short, len(self.lists[0]), self.about["n"]))
        method, at = named(self.keywords)
        leading = [*choice.goals.values(), *(k for k in METRICS if METRICS[k].label)]
        return Recommendation(
            method=method,
            at=at,
            settings={"n": self.about["n"]} | self.keywords | self.study.shared,
            max_loss=choice.budget,
            accuracy=self.about["accuracy"],
            users=len(self.lists[0]),
            plain=plain,
            recommended=after,
            change=change,
            why=self._why(change),
            too_few_users=self._has_too_few_users,
            leading=[k for k in dict.fromkeys(leading) if max(plain.get(k, 0), after.get(k, 0)) > 0],
            about=self.about,
        )

    @property
    def _has_too_few_users(self) -> bool:
        choice = self.choice
        is_unsure = not choice.limits or any(
            limit.is_unsure or limit.dial for limit in choice.limits.values()
        )
        return bool(choice.goals) and not self.dials and is_unsure and not choice.is_below_steps

    def _why(self, change: dict[str, Estimate]) -> str:
        """Say what keeps the dials from going further."""
        choice, who = self.choice, self.about["who"]
        if not choice.goals:
            if self.study.can_vary:
                return "No method of the favoured dial was named."
            return "Nothing tells which items are alike: give vectors, an item table or a history."
        if self._has_too_few_users:
            count, more = self.study.users, "hold out more" if self.study.is_given else "give a longer log"
            if count < FEWEST_USERS:
                return f"It takes {FEWEST_USERS} {who} with a held-out hit, and there are {count}; {more}."
            return f"With {count:,} {who}, chance hides so small a loss. Allow a larger one, or {more}."
        stops = [
            f"{dial} alone stops at {limit.dial:g}, past which {limit.why}"
            if limit.dial
            else f"{dial} stays at 0, since {limit.why}"
            for dial, limit in choice.limits.items()
            if limit.dial < 1
        ]
        parts = [f"On validation data, {'; '.join(stops)}."] if stops else []
        if len(self.dials) == 2:
            parts.append("Together the two share the budget.")
            parts += [
                f"The other dial takes back all that {dial} gains; to keep that, favour {dial}."
                for dial, goal in choice.goals.items()
                if METRICS[goal].sign * change[goal].value < 0
            ]
        if choice.is_below_steps:
            parts.append("The budget allows less than the lowest of the steps; give finer ones.")
        if choice.ladder and self.dials != choice.ladder[0][0]:
            bolder = dials_in_words(choice.keywords(choice.ladder[0][0]), "")
            parts.append(f"The choice there, {bolder}, lost too much on the test data and was turned down.")
        return " ".join(parts)

    def verdict(self, point: Row) -> str:
        """Say why a row of the sweep is not the recommended one."""
        choice, turned = self.choice, {dial: point[dial] for dial in ("variety", "reach") if point[dial]}
        if (point["method"], point["at"]) == named(self.keywords):
            return "recommended"
        if turned.keys() - choice.goals.keys() or point["method"] != named(choice.keywords(turned))[0]:
            return "only compared"
        if point["loss"] > choice.budget:
            return "over the budget"
        for dial, turn in turned.items():
            if turn > (limit := choice.limits.get(dial, Limit(0, "there are too few users", True))).dial:
                return f"on validation data, {limit.why}"
        if all(turn <= self.dials.get(dial, 0) for dial, turn in turned.items()):
            return "gains less"
        return "leaves too little of the budget for the other dial" if len(self.dials) == 2 else "not as sure"

    def _jackknife(self) -> dict[str, float]:
        """Return half the interval of each leading change that is counted over all the lists.

        A bootstrap repeats users and so biases such counts; this leaves out a twentieth of them at a time.
        """
        names = [name for name, one in METRICS.items() if isinstance(one, Overall) and one.label]
        judge, has, changes = self.study.judge, self.tallies[0].has, []
        both = [Hits.of(lists, self.test.split.relevant) for lists in self.lists]
        for group in range(_GROUPS):
            rest = np.arange(len(self.lists[0])) % _GROUPS != group
            parts = (Hits(hits.lists[rest], hits.found[rest], hits.wanted[rest]) for hits in both)
            before, after = (
                Exposure.of(one, len(judge.data.items)).figures(judge, has, names) for one in parts
            )
            changes.append([ratio(after[name], before[name]) for name in before])
        return dict(zip(before, (_T * np.std(changes, axis=0) * np.sqrt(_GROUPS - 1)).tolist(), strict=True))

    @property
    def providers(self) -> list[Row]:
        plain, after = (tally.exposure.shown for tally in self.tallies)
        return self.study.judge.provider_shares(after, "plain", plain)

    def rule_costs(self, *others: Experiment) -> list[Row]:
        """Return what each rule costs at this setting, and all together, on the test's users and `others`."""
        settings = self.settings[1]
        without = dict(_without_each(settings))
        if len(without) > 1:
            without["all rules"] = {name: None for change in without.values() for name in change}
        if not without:
            return []
        tried = [settings, *(replace(settings, **change) for change in without.values())]
        ruled, *free = self._accuracies([self.test, *others], tried)
        return [
            {"rule": rule, "with": float(ruled[0]), "without": float(one[0])}
            | with_interval("cost", 1 - ratio(ruled, one))
            for rule, one in zip(without, free, strict=True)
        ]

    def baselines(self, *others: Experiment) -> list[Row]:
        """Return the accuracy of the simplest recommenders, on the test's users and `others`."""
        plain = replace(self.settings[0], min_score=None)
        each = [experiment.baselines(bool(plain.repeats)) for experiment in (self.test, *others)]
        return [
            {"predictor": name}
            | with_interval("accuracy", self._accuracies([k[name] for k in each], [plain])[0])
            for name in each[0]
        ]

    def _accuracies(self, experiments: list[Experiment], settings: list[Settings]) -> np.ndarray:
        judge = self.study.judge
        return accuracy_of(judge, *(one.measure(settings, judge, ()) for one in experiments))


def _without_each(settings: Settings) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each rule's name, and the change of settings that drops it."""
    for name in _WHOLE_RULES:
        if getattr(settings, name) is not None:
            yield name.replace("_", " "), {name: None}
    for name, noun in _LISTED_RULES.items():
        rules = getattr(settings, name, None) or ()
        if isinstance(rules, Mapping):
            for key, amount in rules.items():
                yield f"{noun} {key}: {amount}", {name: {k: v for k, v in rules.items() if k != key} or None}
        else:
            rules = [rules] if isinstance(rules, str) else list(rules)
            for rule in rules:
                yield f"{noun} {rule}", {name: [other for other in rules if other != rule] or None}


@dataclass(frozen=True, eq=False)
class Recommendation:
    """What to ship. Its figures are those of the test data, on which it was not chosen."""

    method: str  # with `at`, its row of `sweep`; "plain" where no setting is worth its cost
    at: float
    settings: dict[str, Any]  # the keywords of `recommend` or `rerank`, rules included
    max_loss: float
    accuracy: str  # what that is called
    users: int  # of the test data
    plain: dict[str, float]
    recommended: dict[str, float]
    change: dict[str, Estimate]  # as shares, with 95% intervals
    why: str  # the dials go no further
    too_few_users: bool  # to choose any setting
    leading: list[str]  # the metrics to show, after accuracy
    about: dict[str, Any]
    command: str | None = None  # that applies it; None where an input has no form on the command line
    code: str = ""  # the same in Python

    @property
    def title(self) -> str:
        if self.too_few_users:
            return f"Too few {self.about['who']} to choose"
        return "Keep the plain lists" if self.method == "plain" else f"Set {dials_in_words(self.settings)}"

    @property
    def cost(self) -> str:
        """Say what it does to accuracy."""
        budget, change = percent(self.max_loss, trim=True), self.change["accuracy"]
        if self.method == "plain":
            return f"No setting was clearly worth turning on for a loss of {budget} in {self.accuracy}."
        verdict = f"That is safely within the budget of {budget}."
        if not change.low >= -self.max_loss:
            verdict = f"That is within the budget of {budget}, but this sample cannot rule out a larger loss."
        subject = f"Accuracy ({self.accuracy})" if self._is_accuracy else f"The {self.accuracy} per user"
        return (
            f"{subject} {'rises' if change.value > 0 else 'falls'} by {percent(abs(change.value))}; the true "
            f"change is likely {between(change.low, change.high)}. {verdict}"
        )

    @property
    def gain(self) -> str:
        """Say what it does to the lists."""
        if self.method == "plain":
            return ""
        parts = []
        for name in self.leading:
            change, label = self.change[name], METRICS[name].title(name)
            if name in ("seen_sameness", "recall", "subtopic_recall") and change.value:
                moves = f"{'rises' if change.value > 0 else 'falls'} by {percent(abs(change.value))}"
                parts.append(f"{label} {moves} ({between(change.low, change.high)}).")
            elif name in ("items_taken", "items_shown", "providers_shown") and self.settings["reach"]:
                parts.append(f"{label}: {self.recommended[name]:,.0f} in place of {self.plain[name]:,.0f}.")
        return " ".join(parts)

    @property
    def rows(self) -> list[dict[str, str]]:
        """A row of text for accuracy and for each leading figure."""
        cost = "Accuracy" if self._is_accuracy else self.about["measure"]
        described = {"accuracy": (cost, "#.3g", self.accuracy)}
        described |= {
            k: (METRICS[k].title(k), METRICS[k].spec, METRICS[k].meaning.format(**self.about))
            for k in self.leading
        }
        return [
            {
                "measure": label,
                "plain": shown(self.plain[name], spec),
                "recommended": shown(self.recommended[name], spec),
                "change": percent(self.change[name].value, True),
                "95% interval": between(self.change[name].low, self.change[name].high),
                "meaning": meaning,
            }
            for name, (label, spec, meaning) in described.items()
        ]

    @property
    def _is_accuracy(self) -> bool:
        return bool(self.about["measure"] == "accuracy")

    def __str__(self) -> str:
        lines = f"{self.title}.", self.cost, self.gain, self.why, self.command or self.code
        return "\n".join(filter(None, lines))
