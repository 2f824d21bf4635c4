"""`evaluate`: recommends a setting, and measures every method along its dial beside it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date
from itertools import chain
from numbers import Integral, Real
from operator import add
from typing import Any, Generic, Unpack

import numpy as np

from broaden import metrics
from broaden.data.frames import kind_of
from broaden.errors import InputError, check_number, choose
from broaden.evaluation.choice import FAVOURS, chosen, share_of
from broaden.evaluation.commands import Origin
from broaden.evaluation.experiment import PROTOCOLS
from broaden.evaluation.judge import never_shown
from broaden.evaluation.recommendation import Outcome
from broaden.evaluation.study import USERS, Study
from broaden.evaluation.sweep import Sweep, dial_values, methods_to_sweep, steps_to_sweep
from broaden.evaluation.tables import Row, table_of_rows, table_of_users
from broaden.evaluation.tally import Tally, figures
from broaden.metrics.slots import ratio
from broaden.options import EvaluateOptions, Frame, ItemValues, Path, PlainTable, Table
from broaden.reranking import Ranker

__all__ = ["Evaluation", "evaluate"]

MOST_FOLDS = 100


def evaluate(
    interactions: Frame | PlainTable | Ranker,
    predictor: str | None = None,
    *,
    items: Table | None = None,
    vectors: Table | None = None,
    methods: str | Iterable[str] | None = None,
    reach_methods: str | Iterable[str] | None = None,
    steps: int | Sequence[float] | None = None,
    split: str | None = None,
    held_out: float | Table | None = None,
    history: Table | None = None,
    subtopics: Table | None = None,
    folds: int = 5,
    protocol: str = "full",
    users: int | None = USERS,
    value: ItemValues | None = None,
    max_loss: float | str = 0.02,
    favour: str = "both",
    full: bool = False,
    seed: int = 0,
    **options: Unpack[EvaluateOptions],
) -> "Evaluation[Frame]":
    """Measure what each dial buys and costs on held-out interactions, and recommend the setting of `tune`.

    Parameters
    ----------
    interactions : path or table
        A log. Beside a table in `held_out`, it may also be another ranker's candidates, or a model.
    predictor, items, vectors, seed
        As for `fit`.
    methods, reach_methods : str or list of str, optional
        What to sweep; "all" for every one. The first of each may be recommended, and the rest are compared.
    steps : int or list of float, optional
        So many even steps, or the dial values themselves. The recommendation then keeps to them.
    split, folds
        How to hold interactions out (by default by time, where there are times), and the folds of "k-fold".
    held_out : float, path or table, optional
        The share to hold out. Or what users went on to do, or graded judgements such as TREC qrels.
    history : path or table, optional
        For candidates: what their users did before.
    subtopics : path or table, optional
        For queries: which items serve which subtopics, as for `audit`. Accuracy is then α-nDCG.
    protocol : str
        "full", or the papers' "sampled" or "held-out".
    users : int or None
        At most so many are measured; None takes everyone.
    value : str or mapping, optional
        A column of the items or the log, or each item's value. Accuracy is then held-out value.
    max_loss, favour
        The accuracy that the recommended setting may cost, and "variety", "reach" or "both", as for `tune`.
    full : bool
        Add the slower and rarer metrics.
    **options
        Those of `fit`, and list settings such as `n`, `pool` and the rules, which hold at every step.
        With `reach_by`, an item column such as "seller", `reach` evens out those providers.

    Returns
    -------
    Evaluation
        The `recommendation`, the trade-off `table`, every setting's metrics in `sweep`, `rule_costs`,
        `providers`, and an HTML `report`.

    Examples
    --------
    >>> result = broaden.evaluate("ratings.csv", methods="mmr", steps=[0.3])
    >>> result.sweep["method"].to_pylist()
    ['plain', 'mmr']
    """
    usual, budget = choose("protocol", protocol, PROTOCOLS).held_out, share_of(max_loss)
    choose("favour", favour, FAVOURS)
    check_number("users", users, Integral, 1, math.inf)
    check_number("folds", folds, Integral, 2, MOST_FOLDS)
    share, later = (float(held_out), None) if isinstance(held_out, Real) else (usual, held_out)
    check_number("held_out", share, Real, -math.inf, math.inf)
    if value is not None and protocol != "full":
        raise InputError("value counts hits in the whole catalogue, so it needs the full protocol")
    dials = None if steps is None else dial_values(steps)
    study = Study(
        interactions,
        {"predictor": predictor, "history": history, "items": items, "vectors": vectors, **options},
        held_out=later,
        subtopics=subtopics,
        value=value,
        split=split,
        seed=seed,
        share=share,
        folds=folds,
        protocol=protocol,
        users=users,
        full=full,
    )
    if study.model is not None and not study.is_given:
        raise InputError("a fitted model needs held-out interactions; or evaluate the log that it came from")
    swept = methods_to_sweep(study, favour, methods, reach_methods)
    choice = chosen(study, budget, favour, {dial: names[0] for dial, names in swept.items()}, dials)
    choice.experiments.clear()  # only `tune` needs their rankers again
    outcome = Outcome(study, choice)
    keywords = steps_to_sweep(swept, dials, study.reach_by, outcome.keywords)
    return Evaluation(outcome, keywords, Origin.of(interactions, study), favour, kind_of(interactions))


class Evaluation(Generic[Frame]):
    """The result of `evaluate`. Tables are of the kind that went in.

    Attributes
    ----------
    recommendation
        The setting to ship: its `settings`, `command` and `code`, and its `plain` and `recommended` figures.
    rule_costs : list of dict
        What each rule does to accuracy.
    providers : list of dict
        With `reach_by`, each provider's share of the slots, by what the recommended setting adds to it.
    baselines, rating_accuracy
        The accuracy of the simplest recommenders, and a rating predictor's errors.
    about : dict
        What was held out, and what the figures were judged by.
    """

    def __init__(self, outcome: Outcome, keywords: list[Row], origin: Origin, favour: str, kind: str) -> None:
        study, level = outcome.study, outcome.about["near_duplicate_from"]
        self._outcome, self._kind = outcome, kind
        folds: list[list[Tally]] = []
        splits, errors, settings = [], [], list(map(study.settings, keywords))
        for experiment in chain([study.test], study.others()):
            judge = study.judge if study.is_given or not folds else study.judge_of(experiment.split)
            folds.append(experiment.measure(settings, judge, None, level))
            splits.append(experiment.split)
            errors.append(experiment.rating_errors())
        self._per_user = [
            (split.ids, [one.per_user for one in fold]) for split, fold in zip(splits, folds, strict=True)
        ]
        self._users = splits[0].ids
        for split in splits[1:]:
            self._users = self._users.joined(split.ids)[0]
        self._tested = self._sweep = Sweep(keywords, figures(study.judge, folds[0]))
        whole = [list(map(add, *folds))] if study.is_given and len(folds) > 1 else folds
        if len(folds) > 1:
            self._sweep = Sweep(keywords, figures(study.judge, *whole))
        plain, after = (whole[0][k].exposure.shown for k in (0, keywords.index(outcome.keywords)))
        self.providers = study.judge.provider_shares(after, "plain", plain)
        others = [replace(study.test, split=split) for split in splits[1:]]
        advice = outcome.recommendation
        to_ship = advice.settings | ({"seed": study.seed} if study.seed else {})
        self.recommendation = replace(
            advice, settings=to_ship, command=origin.command(to_ship), code=origin.code(to_ship)
        )
        self.rule_costs = outcome.rule_costs(*others if study.is_given else ())
        self.baselines = outcome.baselines(*others)
        self.rating_accuracy = {
            name: float(np.mean([one[name] for one in errors if one])) for name in errors[0]
        }
        self.about: dict[str, Any] = {"input": origin.name, "date": date.today().isoformat(), **outcome.about}
        self.about |= {"favour": favour, "users": len(self._users)}

    @property
    def table(self) -> Frame:
        """For each method, diversity at 0, 1, 2, 5 and 10% loss of accuracy."""
        beside = {"plain_accuracy": self._sweep.points[0]["accuracy"]}
        beside |= {f"{row['predictor']}_accuracy": row["accuracy"] for row in self.baselines}
        beside |= {"judged_by": self.about["judged_by"]}
        return table_of_rows(
            [row | beside for row in self._sweep.at_losses(self.about["max_loss"])], self._kind
        )

    @property
    def sweep(self) -> Frame:
        """Every metric at every setting, with the `verdict` on each."""
        verdicts = map(self._outcome.verdict, self._tested.points)
        rows = [
            point | {"recommended": int(verdict == "recommended"), "verdict": verdict}
            for point, verdict in zip(self._sweep.points, verdicts, strict=True)
        ]
        return table_of_rows(rows, self._kind)

    def per_user(self, method: str = "plain", at: float = 0) -> Frame:
        """Each user's metrics with `method` at the dial value `at`."""
        return table_of_users(self._users.values, self._values(method, at), self._kind)

    def _values(self, method: str, at: float) -> dict[str, np.ndarray]:
        """Return each user's metrics, with their folds averaged."""
        setting, found = self._sweep.setting(method, at), {}
        rows = np.concatenate([self._users.encode(ids.values) for ids, _ in self._per_user])
        for name in self._per_user[0][1][setting]:
            values = np.concatenate([fold[setting][name] for _, fold in self._per_user])
            found[name] = ratio(
                np.bincount(rows, np.nan_to_num(values)), np.bincount(rows, ~np.isnan(values))
            )
        return found

    def compare(
        self, method: str, at: float, metric: str = "ild", against: tuple[str, float] = ("plain", 0)
    ) -> metrics.Comparison:
        """Compare `method` at the dial value `at` with `against`, another such pair, on the same users.

        The result has the `difference` and `change` in `metric` with their intervals, and a `p_value`.
        """
        before, after = (choose("metric", metric, self._values(*one)) for one in (against, (method, at)))
        return metrics.compare(before, after)

    @property
    def never_shown(self) -> list[Row]:
        """The providers that the recommended setting's lists do not show."""
        return never_shown(self.providers)

    def report(self, path: Path) -> None:
        """Write one HTML page that works offline."""
        from broaden.evaluation.report import write_report  # Matplotlib is slow to import

        outcome, tested = self._outcome, self._tested
        baselines = self.baselines if tested is self._sweep else outcome.baselines()  # on the test's users
        write_report(outcome, tested, path, advice=self.recommendation, baselines=baselines, result=self)
