"""`tune`: makes the choice that `evaluate` recommends, fits to all the data, and stores the setting."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, Unpack

import numpy as np

from broaden import metrics
from broaden._numeric.compute import parallel
from broaden._numeric.progress import notes, track
from broaden._numeric.top_k import discounts, top
from broaden.data.frames import kind_of
from broaden.data.ids import Ids
from broaden.data.user_items import UserItems
from broaden.errors import InputError, choose
from broaden.evaluation.choice import FAVOURS, chosen, is_within, share_of
from broaden.evaluation.experiment import Experiment
from broaden.evaluation.judge import never_shown
from broaden.evaluation.measures import METRICS
from broaden.evaluation.recommendation import Outcome, Recommendation
from broaden.evaluation.study import FEWEST_USERS, Study, model_in
from broaden.evaluation.tables import Row
from broaden.evaluation.tally import accuracy_of, change_of, errors_of, figures
from broaden.io.rules import id_list
from broaden.model import ModelOrReranker, public
from broaden.options import ItemValues, Path, Table, TuneOptions
from broaden.pipeline.calibration import pool_depth
from broaden.pipeline.fitted import Fitted
from broaden.pipeline.relevance import without_scale
from broaden.pipeline.run import kept_candidates
from broaden.pipeline.signals import Example, Learned, Ranked
from broaden.predictors.next.predictor import Next
from broaden.reranking import Ranker

__all__ = ["Tuning", "tune"]

_CLEAR_GAIN = 0.01  # a split has less data than the final model, so smaller gains do not survive the refit


def tune(
    source: Table | Ranker,
    max_loss: float | str = 0.02,
    *,
    predictor: str | None = None,
    favour: str = "both",
    held_out: Table | None = None,
    history: Table | None = None,
    subtopics: Table | None = None,
    items: Table | None = None,
    vectors: Table | None = None,
    value: ItemValues | None = None,
    n: int | None = None,
    method: str | None = None,
    reach_method: str | None = None,
    split: str | None = None,
    seed: int = 0,
    **options: Unpack[TuneOptions],
) -> "Tuning":
    """Store the setting that `evaluate` recommends: the most diversity within a budget of accuracy.

    Parameters
    ----------
    source : path, table or Model
        Interactions or a model. With `held_out` it may also be another ranker's candidates.
    max_loss : float or str
        The share of the accuracy to give up: 0.02 or "2%".
    favour : str
        "variety", "reach" or "both".
    held_out : path or table, optional
        What users went on to do. Without it, interactions are held out and the model is fitted again.
    history : path or table, optional
        For candidates: what their users did before.
    subtopics : path or table, optional
        For queries: which items serve which subtopics, as for `audit`. The budget then counts α-nDCG.
    value : str or mapping, optional
        An item column, or each item's value. The budget then counts held-out value in place of nDCG.
    n, method, reach_method : optional
        Stored along with the dials.
    split : str, optional
        How to hold interactions out: "time", "leave-last-out" or "random". By default by time, if any.
    predictor, items, vectors, seed, **options
        As for `fit` or `fit_reranker`. Rules, such as `caps` and `floors`, hold throughout and are stored.

    Returns
    -------
    Tuning
        The setting, its figures on untouched data, and the `model` that stores it.

    Examples
    --------
    >>> tuning = broaden.tune("ratings.csv", "2%", favour="reach", n=10)
    >>> len(tuning.model.recommend(1))
    10
    """
    budget, _ = share_of(max_loss), choose("favour", favour, FAVOURS)
    asked = {
        "predictor": predictor,
        "history": history,
        "items": items,
        "vectors": vectors,
        "n": n,
        **options,
    }
    frame = kind_of(source)
    if (model := model_in(source)) is not None:  # a rule that is given replaces the stored one
        kept = {name: one for name, one in model.defaults.items() if asked.get(name) is None}
        source, frame = public(replace(model, defaults=kept)), model.frame
    study = Study(source, asked, held_out=held_out, subtopics=subtopics, value=value, split=split, seed=seed)
    if study.users < FEWEST_USERS:
        raise InputError(
            f"tuning needs {FEWEST_USERS} or more users with a liked held-out item, and has {study.users}"
        )
    methods = {"variety": method or study.methods["variety"], "reach": reach_method or study.methods["reach"]}
    choice = chosen(study, budget, favour, methods)
    outcome, params, learned = _improved(study, Outcome(study, choice))
    advice = outcome.recommendation
    settings = {"n": outcome.about["n"], "variety": 0.0, "reach": 0.0} | outcome.dials
    settings |= {"method": methods["variety"], "reach_method": methods["reach"]}
    fitted = outcome.test.model
    if not study.is_given:
        fitted = _with_learned(study, study.ranker(study.data, study.repeats, **params), learned)
    known = (study.data if study.candidates is None else study.candidates).items
    rules = _storable(study.rules, known) | ({"reach_by": study.reach_by} if study.reach_by else {})
    confirmed = advice.recommended | {"near_duplicate_from": outcome.about["near_duplicate_from"]}
    worth = value if value is None or isinstance(value, str) else _pairs(value)
    tuned = replace(
        fitted,
        defaults=fitted.defaults | rules | settings,
        recipe=fitted.recipe
        | {"tuning": {"max_loss": budget, "favour": favour, "value": worth, "split": split, "seed": seed}},
        frame=frame,
        confirmed={name: float(figure) for name, figure in confirmed.items() if np.isfinite(figure)},
    )
    return Tuning(
        model=public(tuned),
        settings=settings,
        params=params,
        learned=tuned.calibration.learned is not None,
        max_loss=budget,
        measure=study.accuracy,
        validation=outcome.validation,
        plain=advice.plain,
        tuned=advice.recommended,
        change=advice.change,
        users=advice.users,
        baselines={row["predictor"]: row["accuracy"] for row in outcome.baselines()},
        about=outcome.about,
        rule_costs=outcome.rule_costs(),
        providers=outcome.providers,
        recommendation=advice,
    )


@dataclass(frozen=True, eq=False)
class Tuning:
    """What `tune` chose, and what that did on test data, on which it was not chosen.

    Attributes
    ----------
    model : Model or Reranker
        With the setting stored in it.
    settings, params : dict
        The keywords for `recommend` or `rerank`, and the predictor's parameters where they changed.
    plain, tuned : dict
        Accuracy and diversity before and after, on the test data of so many `users`.
    change : dict
        The change in each figure, as a share with its 95% interval.
    measure, max_loss, validation
        "ndcg" or "value", its budget, and its change on the data where the choice was made.
    learned : bool
        Whether learned relevance is in use.
    recommendation, baselines, rule_costs, providers, about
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
    recommendation: Recommendation

    @property
    def never_shown(self) -> list[Row]:
        """The providers that the tuned lists do not show."""
        return never_shown(self.providers)

    @property
    def confirmed(self) -> bool:
        """Whether the test data agree with the budget: their interval is not wholly beyond it."""
        return self.change[self.measure].high >= -self.max_loss

    def save(self, path: Path) -> None:
        """Write the tuned model or re-ranker to a file."""
        self.model.save(path)


def _improved(study: Study, outcome: Outcome) -> tuple[Outcome, Row, Learned | None]:
    """Return the outcome with the other parameter or the learned relevance that gains most, if any."""
    gains = list(_tried(study, outcome)) if outcome.dials else []
    gain, params, learned = max(gains, key=itemgetter(0), default=(0.0, {}, None))
    if gain > _CLEAR_GAIN:
        test = study.experiment(study.test.split, **params) if params else study.test
        improved = Outcome(
            study, outcome.choice, replace(test, model=_with_learned(study, test.model, learned))
        )
        if improved.dials == outcome.dials:
            return improved, params, learned
    return outcome, {}, None


def _tried(study: Study, outcome: Outcome) -> Iterator[tuple[float, Row, Learned | None]]:
    """Yield the gain on validation data of other values of the main parameter, and of learned relevance."""
    given, predictor = outcome.choice.experiments[0], study.test.model.predictor
    alternatives = [] if predictor is None or study.is_given else predictor.alternatives()
    plain = [study.settings({}, given.model)]
    before = given.measure(plain, study.judge, ()) if alternatives else []
    for params in track(alternatives, "Trying the predictor", len(alternatives)):
        other = study.experiment(given.split, **params)
        accuracy = accuracy_of(study.judge, before + other.measure(plain, study.judge, ()))
        if change_of(accuracy)[1, 0] > 0:  # else the budget is spent
            yield _gain(study, outcome, given, other.model), params, None
    if not isinstance(predictor, Next):  # which learns from more signals than these
        rows = np.arange(len(given.split.seen))
        training, validation = (replace(given, split=given.split.take(rows[half::2])) for half in (0, 1))
        if learned := _learned(study, training):
            yield _gain(study, outcome, validation, _with_learned(study, given.model, learned)), {}, learned


def _gain(study: Study, outcome: Outcome, given: Experiment, other: Fitted) -> float:
    """Return what another ranker adds to all that the dials seek, or else surely adds to accuracy."""
    # A dial at its end has given all that it can, and only accuracy is left to gain.
    sought = [outcome.choice.goals[dial] for dial, turn in outcome.dials.items() if 0 < turn < 1]
    settings = [study.settings(dials, given.model) for dials in ({}, outcome.keywords)]
    tallies = given.measure(settings, study.judge, sought)
    tallies += replace(given, model=other).measure(settings[1:], study.judge, sought)
    found = figures(study.judge, tallies, names=sought)
    least = min((METRICS[name].sign * change_of(found[name][1:])[1, 0] for name in sought), default=0.0)
    if least < -_CLEAR_GAIN or not is_within(-change_of(found["accuracy"])[2:], outcome.choice.budget)[0]:
        return 0.0
    accuracy = change_of(found["accuracy"][1:])
    return float(max(least, accuracy[1, 0] - errors_of(accuracy)[1]))


def _learned(study: Study, training: Experiment) -> Learned | None:
    """Learn what each candidate would have added to its user's accuracy."""
    calibration, (source, requests, plan) = (
        training.model.calibration,
        training.call(study.settings({}, training.model)),
    )
    pools = kept_candidates(
        source, requests, replace(plan, depth=min(pool_depth(calibration.own_scores), len(plan.items)))
    )
    ideals, popularity = np.cumsum(discounts(plan.n)), calibration.popularity.get()

    def example(span: tuple[int, int]) -> Example:
        histories, relevant = requests.histories.span(*span), training.split.relevant.take(np.arange(*span))
        best = top(pools.score(histories, span[0]), 2**31)
        worth = metrics.Hits.of(best.items, relevant).found
        if study.value is None:
            worth = worth / ideals[np.clip(relevant.sizes, 1, plan.n) - 1, None]
        else:
            worth = worth * np.nan_to_num(study.judge.values)[best.items]
        read = best if calibration.own_scores else without_scale(best)
        return Ranked(best.items, read, histories, popularity), worth.astype(np.float32)

    examples, spread = parallel(example, pools.blocks(requests.histories)), calibration.score_spread.get()
    if not spread or not any(worth.any() for _, worth in examples):
        return None
    return Learned.fit(examples, spread if calibration.own_scores else 0.0)


def _with_learned(study: Study, model: Fitted, learned: Learned | None) -> Fitted:
    if learned is None:
        return model
    alike = model.calibration.similarity
    if study.candidates is not None:
        return Fitted.of_candidates(study.candidates, alike, model.defaults, learned)
    return Fitted.of_predictor(
        model.own_predictor, alike, model.defaults, learned=learned, recipe=model.recipe
    )


def _pairs(values: Mapping[Any, float]) -> list[list[Any]]:
    """Return each item's value in a form that a model file can hold."""
    return [[str(item), float(value)] for item, value in values.items()]


def _storable(settings: dict[str, Any], items: Ids) -> dict[str, Any]:
    """Return the settings as plain values, without the rules for each user, which belong to one batch."""
    plain = {}
    for name, value in settings.items():
        if name in ("allow", "exclude") and UserItems in map(type, value):
            notes.warning("Each user's own %s was measured, but is not stored; pass it with each call.", name)
            if not (value := [item for item in value if not isinstance(item, UserItems)]):
                continue
        if name in ("allow", "exclude", "pin") or isinstance(value, set):
            value = id_list(value, known=items)
        plain[name] = dict(value) if isinstance(value, Mapping) else value
    return plain
