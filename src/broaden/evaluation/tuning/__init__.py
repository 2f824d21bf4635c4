"""`tune`: chooses the dials for a budget of accuracy, and confirms the choice on untouched data."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from broaden._numeric.progress import notes
from broaden.data.frames import kind_of
from broaden.data.reading import split_options
from broaden.data.settings import Settings
from broaden.data.user_items import UserItems
from broaden.errors import choose
from broaden.evaluation.budget import share_of
from broaden.evaluation.splits import given_split
from broaden.evaluation.subject import read_subject
from broaden.evaluation.tuning.result import Tuning, confirm
from broaden.evaluation.tuning.search import RAYS, Search
from broaden.evaluation.tuning.sources import from_held_out, from_splits, refitted
from broaden.evaluation.tuning.trials import Calibrate
from broaden.evaluation.values import item_values
from broaden.io.judgements import read_held_out
from broaden.io.rules import id_list, with_rules_read
from broaden.model import public
from broaden.options import ItemValues, RuleOptions, Table, TuneOptions
from broaden.pipeline.fitted import Fitted
from broaden.pipeline.fitting import fit_model
from broaden.reranking import Ranker

__all__ = ["Tuning", "tune"]


def tune(
    source: Table | Ranker,
    max_loss: float | str = 0.02,
    *,
    predictor: str | None = None,
    favour: str = "both",
    held_out: Table | None = None,
    history: Table | None = None,
    items: Table | None = None,
    vectors: Table | None = None,
    value: ItemValues | None = None,
    n: int | None = None,
    method: str | None = None,
    reach_method: str | None = None,
    split: str | None = None,
    seed: int = 0,
    **options: Unpack[TuneOptions],
) -> Tuning:
    """Find the setting with the most diversity within a budget of accuracy.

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
    budget, _ = share_of(max_loss), choose("favour", favour, RAYS)
    reading, rest = split_options(with_rules_read(options))
    rules = {
        name: given for name in RuleOptions.__annotations__ if (given := rest.pop(name, None)) is not None
    }
    tables = {"history": history, "items": items, "vectors": vectors}
    fitting = {name: given for name, given in {"predictor": predictor, **rest}.items() if given is not None}
    tables = {name: given for name, given in tables.items() if given is not None}
    subject = read_subject(source, held_out, value, reading, seed, fitting | tables)
    model, candidates = subject.model, subject.candidates
    if model is None and candidates is None:
        model = fit_model(subject.data, seed=seed, frame=kind_of(source), **fitting)
    stored = {"repeats": rest.get("repeats")} if model is None else model.defaults
    stored = stored | rules
    asked = {"n": n, "method": method, "reach_method": reach_method, "seed": seed}
    plain = Settings.of(asked, stored | {"variety": 0, "reach": 0})
    measured = stored | {"n": plain.n, "repeats": plain.repeats, "variety": 0, "reach": 0}
    similarity = subject.similarity if model is None else model.calibration.similarity
    assert similarity is not None

    def ranker(variant: dict[str, Any], defaults: dict[str, Any]) -> Calibrate:
        if model is not None:
            return refitted(model, similarity, variant, defaults)
        assert candidates is not None
        return partial(Fitted.of_candidates, candidates, similarity, defaults, order_only=True)

    if similarity.is_blank and favour == "both":
        notes.info("With no history, items or vectors, only reach can be tuned.")
        favour = "reach"
    values = None if subject.value is None else item_values(subject.data, subject.value)
    if model is not None and held_out is None:
        trials = from_splits(model, split, values, measured, seed)
    else:
        given = given_split(subject.data, read_held_out(held_out, subject.data, reading), candidates)
        trials = from_held_out(ranker({}, measured), given, values, seed)

    choice = Search(trials, plain, budget, favour).best()
    names = "n", "variety", "reach", "method", "reach_method"
    settings = {name: getattr(choice.settings, name) for name in names}
    measure = "ndcg" if value is None else "value"
    confirmed = confirm(trials, choice, plain, measure)
    figures = confirmed["tuned"] | {"near_duplicate_from": confirmed["about"]["near_duplicate_from"]}
    figures = {name: float(figure) for name, figure in figures.items() if np.isfinite(figure)}
    tuned = ranker(choice.variant, _storable(stored) | settings)(choice.learned)
    result = Tuning(
        public(replace(tuned, confirmed=figures)), settings, choice.variant, bool(choice.learned), budget,
        measure, choice.accuracy, **confirmed,
    )  # fmt: skip
    if not result.confirmed:
        notes.warning("The untouched data lost more than the budget; tune again with a smaller one.")
    return result


def _storable(settings: dict[str, Any]) -> dict[str, Any]:
    """Return the settings as plain values, without the rules for each user, which belong to one batch."""
    plain = {}
    for name, value in settings.items():
        if name in ("allow", "exclude") and UserItems in map(type, value):
            notes.warning("Each user's own %s was measured, but is not stored; pass it with each call.", name)
            if not (value := [item for item in value if not isinstance(item, UserItems)]):
                continue
        value = id_list(value) if name == "pin" or isinstance(value, set) else value
        plain[name] = dict(value) if isinstance(value, Mapping) else value
    return plain
