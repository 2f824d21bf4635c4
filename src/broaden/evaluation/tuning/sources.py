"""Builds the trials for our own predictors, and for outside candidates."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from broaden._numeric.progress import notes
from broaden.data.dataset import Dataset
from broaden.errors import InputError, choose
from broaden.evaluation.judge import Judge
from broaden.evaluation.protocols import Holdout
from broaden.evaluation.splits import Split, k_fold, leave_last_out, random_split, time_split, usual_split
from broaden.evaluation.tuning.trials import Calibrate, Trial, Trials
from broaden.pipeline.calibrate import scored_once
from broaden.pipeline.fitted import Fitted
from broaden.pipeline.requests import Requests
from broaden.pipeline.sampling import predictor_sample
from broaden.pipeline.sources import PredictorScores
from broaden.predictors import fit_predictor
from broaden.similarity.items import ItemSimilarity

_CASES = 12_000  # users, over all of a stage's folds; more would hardly narrow the intervals
_RANDOM_CASES = 5000  # each further random fold costs a fit, and has the same users again
_FEWEST_USERS = 30
_MOST_PERIODS = 3  # on which the choice is made

Stages = tuple[list[Split], list[Split], Split]  # to learn from, to choose on, and to confirm on


def refitted(
    model: Fitted,
    similarity: ItemSimilarity,
    variant: dict[str, Any],
    defaults: dict[str, Any],
    is_trial: bool = False,
) -> Calibrate:
    """Fit the model's recipe, with the variant's parameters, to the data of `similarity`."""
    recipe = {"name": model.recipe.get("name"), "params": model.recipe.get("params", {}) | variant}
    predictor = model.own_predictor
    if similarity.data is not model.data or variant:
        predictor = fit_predictor(similarity.data, recipe["name"], similarity.seed, **recipe["params"])
    sample = predictor_sample(predictor, similarity.data.users, similarity.data.histories)
    if is_trial:
        sample = scored_once(sample, defaults.get("repeats"))
    return lambda learned: Fitted.of_predictor(
        predictor, similarity, defaults, sample=sample, learned=learned, recipe=recipe, frame=model.frame
    )


def _random_stages(data: Dataset, seed: int, repeats: bool) -> Stages:
    test = random_split(data, 0.15, seed)
    folds = k_fold(test.train, 7, seed + 1)
    wanted = -(-_RANDOM_CASES // len(folds[0].users()))
    return folds[: min(wanted, 2)], folds[2 : 2 + wanted], test


def _backwards(data: Dataset, latest: Callable[[Dataset], Split]) -> Stages:
    """Hold out the latest part, again and again. The last in time confirms, and the first teaches."""
    parts = [latest(data)]
    while len(parts) < _MOST_PERIODS + 2 and sum(map(len, parts[1:-1])) < _CASES:
        try:
            part = latest(parts[-1].train)
        except InputError:  # what is left has no usable times
            break
        if len(part) < _FEWEST_USERS:
            break
        parts.append(part)
    _require_users(len(parts[0]) if len(parts) > 1 else 0)
    return (parts[-1:], parts[1:-1], parts[0]) if len(parts) > 2 else ([], parts[1:], parts[0])


_STAGES: dict[str, Callable[[Dataset, int, bool], Stages]] = {
    "random": _random_stages,
    "time": lambda data, seed, repeats: _backwards(data, lambda rest: time_split(rest, None, repeats)),
    "leave-last-out": lambda data, seed, repeats: _backwards(data, lambda rest: leave_last_out(rest, seed)),
}


def _stages(data: Dataset, split: str | None, seed: int, repeats: bool) -> Stages:
    kind = usual_split(data) if split is None else split
    try:
        stages = choose("split", kind, _STAGES)(data, seed, repeats)
        _require_users(len(stages[2]))
    except InputError:
        if split is not None or kind == "random":
            raise
        notes.warning(
            "Too few users come back to tune on the future, so interactions are held out at random."
        )
        return _stages(data, "random", seed, repeats)
    return stages


def from_splits(
    model: Fitted, split: str | None, values: np.ndarray | None, measured: dict[str, Any], seed: int
) -> Trials:
    """Hold interactions out and fit again, trying other values of the predictor's main parameter."""
    if not model.recipe:
        raise InputError("this model cannot be fitted again from what it holds; give held-out interactions")
    learning, choosing, test = _stages(model.data, split, seed, bool(measured["repeats"]))
    unlearned = replace(model.calibration.similarity, given_space=None, given_clusters=None)
    similarities = {part: replace(unlearned, data=part.train) for part in (*learning, *choosing, test)}

    def trial(part: Split, variant: dict[str, Any]) -> Trial:
        calibrate, users = (
            refitted(model, similarities[part], variant, measured | {"repeats": part.repeats or None}, True),
            part.users(_CASES, seed),
        )
        source, histories = PredictorScores(calibrate(None).own_predictor), part.seen.take(users)
        requests = Requests(histories, part.train.users.take(users))
        return Trial.of(calibrate, source, requests, part.relevant.take(users), users, values)

    return Trials(
        model.own_predictor.alternatives(),
        lambda variant: [trial(part, variant) for part in learning],
        len(choosing),
        lambda variant, fold: trial(choosing[fold], variant),
        lambda variant: trial(test, variant),
        Judge.of(replace(test.train, catalogue=model.data.catalogue)),
        model.data.catalogue,
        test.description,
    )


def from_held_out(calibrate: Calibrate, given: Split, values: np.ndarray | None, seed: int) -> Trials:
    """Share the users with held-out items among the stages. The ranker stays as it is."""
    fitted, data = calibrate(None), given.train
    _require_users(len(given))
    users = np.random.default_rng(seed).permutation(given.users())[: 3 * _CASES]

    def trial(rows: np.ndarray) -> Trial:
        test = Holdout.of(fitted, given, rows)
        return Trial.of(
            calibrate,
            test.source(fitted.settings({})),
            test.requests,
            test.relevant,
            rows,
            values,
            given.graded,
        )

    learning, choosing, test = map(trial, np.split(users, [len(users) * 3 // 10, len(users) * 3 // 4]))
    return Trials(
        [],
        lambda _: [learning],
        1,
        lambda _, fold: choosing,
        lambda _: test,
        Judge.of(data),
        data.catalogue,
        "a quarter of the held-out users",
    )


def _require_users(count: int) -> None:
    if count < _FEWEST_USERS:
        raise InputError(
            f"tuning needs {_FEWEST_USERS} or more users with a liked held-out item, and has {count}"
        )
