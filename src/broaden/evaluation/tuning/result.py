"""What `tune` returns, and the measuring of it on untouched data."""

from dataclasses import dataclass, replace
from typing import Any

from broaden import metrics
from broaden.data.settings import Settings
from broaden.evaluation.baselines import baselines
from broaden.evaluation.exposure import exposure_figures, never_shown, provider_shares
from broaden.evaluation.judge import meaningful
from broaden.evaluation.rule_costs import rule_costs
from broaden.evaluation.tables import Row
from broaden.evaluation.tuning.search import Choice
from broaden.evaluation.tuning.trials import Trials
from broaden.model import ModelOrReranker
from broaden.options import Path


@dataclass(frozen=True, eq=False)
class Tuning:
    """What `tune` chose, and what that did on data which played no part in the choice.

    Attributes
    ----------
    model : Model or Reranker
        With the setting stored in it.
    settings, params : dict
        The keywords for `recommend` or `rerank`, and the predictor's parameters where they changed.
    plain, tuned : dict
        Accuracy and diversity before and after, on the untouched data of so many `users`.
    change : dict
        The change in each figure that a user has, as a share with its 95% interval.
    measure, max_loss, validation
        "ndcg" or "value", its budget, and its change on the data where the choice was made.
    learned : bool
        Whether learned relevance is in use.
    baselines, rule_costs, providers, about
        As in `Evaluation`.
    """

    model: ModelOrReranker
    settings: dict[str, Any]
    params: dict[str, Any]
    learned: bool
    max_loss: float
    measure: str
    validation: metrics.Estimate
    plain: dict[str, float]
    tuned: dict[str, float]
    change: dict[str, metrics.Estimate]
    users: int
    baselines: dict[str, float]
    about: dict[str, Any]
    rule_costs: list[Row]
    providers: list[Row]

    @property
    def never_shown(self) -> list[Row]:
        """The providers that the tuned lists do not show."""
        return never_shown(self.providers)

    @property
    def confirmed(self) -> bool:
        """Whether the untouched data agree with the budget: their interval is not wholly beyond it."""
        return self.change[self.measure].high >= -self.max_loss

    def save(self, path: Path) -> None:
        """Write the tuned model or re-ranker to a file."""
        self.model.save(path)


def confirm(trials: Trials, choice: Choice, plain: Settings, measure: str) -> dict[str, Any]:
    """Return the fields of `Tuning` that come from the untouched data."""
    given = trials.to_confirm({})
    tuned = (trials.to_confirm(choice.variant) if choice.variant else given).learning(choice.learned)
    both = given.lists(plain), tuned.lists(choice.settings)
    judge, sides, per_user = trials.judge.beside(both[0]), [], []
    data, counts = (
        replace(given.fitted.data, catalogue=trials.catalogue),
        [given.counts(lists) for lists in both],
    )
    for lists, shown in zip(both, counts, strict=True):
        figures = {
            measure: given.accuracy(lists),
            **judge.measure(lists, given.relevant),
            "ild": given.ild(lists),
        }
        means = {name: metrics.bootstrap(values).value for name, values in figures.items()}
        sides.append(means | exposure_figures(data, shown, plain.reach_by))
        per_user.append(figures)
    simple = {}
    for name, baseline in baselines(given.fitted.data).items() if data.has_interactions else ():
        lists = baseline.lists(
            given.requests.histories, n=plain.n, repeats=given.fitted.defaults.get("repeats")
        ).items
        simple[name] = metrics.bootstrap(given.accuracy(lists)).value
    change = {name: metrics.compare(one, per_user[1][name]).change for name, one in per_user[0].items()}
    return {
        "plain": sides[0],
        "tuned": sides[1],
        "change": meaningful(change, sides[0]),
        "users": len(given.users),
        "baselines": simple,
        "about": {"held_out_as": trials.held_out_as, **judge.about},
        "rule_costs": rule_costs(choice.settings, tuned.accuracies),
        "providers": provider_shares(data, plain.reach_by, counts[1], plain=counts[0])
        if plain.reach_by
        else [],
    }
