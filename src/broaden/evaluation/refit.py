"""`Model.refit`: fits to new data by the choices that a model stores, and refuses a worse model."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa

from broaden import metrics
from broaden._numeric.progress import notes
from broaden.data.changes import with_changes
from broaden.data.dataset import Dataset
from broaden.data.reading import Reading, option, split_options
from broaden.errors import InputError
from broaden.evaluation.study import FEWEST_USERS, Study, located
from broaden.evaluation.tally import accuracy_of, change_of
from broaden.evaluation.tuning import tune
from broaden.io.interactions import read_dataset
from broaden.io.named import named_source
from broaden.io.tables import open_sheet
from broaden.model import public
from broaden.pipeline.fitted import Fitted, fit_model
from broaden.similarity.sources import default_source
from broaden.store import is_store

_STUMP = 0.5  # of what the old data had
_PLAINLY = 0.1  # of trending's accuracy, by which the whole interval must fall short
_BUDGET = "max_loss", "favour", "value", "split"


def refitted(
    old: Fitted, interactions: Any, items: Any, vectors: Any, force: bool, options: Mapping[str, Any]
) -> Fitted:
    """Return the new model. Each of `options` that is not None replaces the stored choice."""
    given = {name: one for name, one in options.items() if one is not None}
    budget = old.recipe.get("tuning", {}) | {name: given.pop(name) for name in _BUDGET if name in given}
    reading, fitting = split_options(_reading(old.data) | _fitting(old, given.get("predictor")) | given)
    data = _read(old.data, interactions, items, vectors, reading)
    if not force:
        _refuse(next(_losses(old.data, data, reading), None))
        _refuse(_setback(old, data, fitting))
    settings = old.defaults | {"repeats": fitting.pop("repeats")}
    settings = {name: one for name, one in settings.items() if one is not None}
    if not budget:
        if "variety" in settings:
            notes.warning(
                "The file predates stored budgets, so its dials are kept and not tuned. Give %s once, "
                "with any --favour or --value.",
                option("max_loss"),
            )
        new = replace(fit_model(data, repeats=settings.get("repeats"), **fitting), defaults=settings)
        new.planned({})  # a stored rule may name a column that is gone
        return replace(new, frame=old.frame)
    value = budget.get("value")
    worth = located(dict(value) if isinstance(value, list) else value, data, reading, interactions)
    rules = {name: one for name, one in settings.items() if name not in ("variety", "reach")}
    new = tune(data, **fitting | rules | budget | {"value": worth}).model._fitted
    if isinstance(value, str):  # so that the next refit reads the column again
        new.recipe["tuning"]["value"] = value
    return replace(new, frame=old.frame)


def _reading(old: Dataset) -> dict[str, Any]:
    """Return the options that the data were read with; for a file that lacks them, those that it shows."""
    if old.columns or old.reading:
        return old.reading
    feedback, catalogue = old.feedback, old.catalogue
    shown = Reading(
        time_column=None if old.trend else "none",
        title_column=catalogue.title_column,
        category_column=catalogue.category_column,
        event_weights=feedback.event_weights or None,
        like_from=feedback.like_from if feedback.scale else None,
        unrated=feedback.unrated,
        half_life=feedback.half_life and f"{feedback.half_life:f}s",
        ordered=old.is_ordered,
        variants=catalogue.variant_column,
    ).stored()
    notes.warning(
        "The file predates stored reading options, and shows only these: %s. If it was fitted with other "
        "--...-column options or a --date-format, give them once.",
        ", ".join(f"{name}={value}" for name, value in shown.items()) or "none",
    )
    return shown


def _fitting(old: Fitted, predictor: str | None) -> dict[str, Any]:
    """Return the keywords that the model was fitted with. Another `predictor` drops its parameters."""
    alike, name = old.calibration.similarity, old.recipe.get("name", old.own_predictor.name)
    return {
        "predictor": name,
        "similarity": None if alike.source == default_source(old.data) else alike.source,
        "clusters": alike.cluster_count,
        "seed": alike.seed,
        "repeats": old.defaults.get("repeats"),
        **(old.recipe.get("params", {}) if predictor in (None, name) else {}),
    }


def _read(old: Dataset, interactions: Any, items: Any, vectors: Any, reading: Reading) -> Dataset:
    """Read the new data. An item table or vectors that are not given again stay as the model has them."""
    old = with_changes(old, old.overridden, lambda *_: None)  # what was put comes from the store alone
    table = (old.catalogue.variants or old.catalogue).table
    if items is None and not _describes(interactions, reading, table.column_names):
        notes.info("Keeping the model's item table; %s gives a newer one.", option("items"))
        filled = np.any([column.is_valid().to_numpy() for column in table.columns], axis=0)
        ids = (old.items.aliases or old.items).values
        items = table.add_column(0, "item", ids).filter(filled)
    data = read_dataset(interactions, items, vectors, reading)
    if data.catalogue.vectors is not None or (matrix := old.catalogue.vectors) is None:
        return data
    notes.info("Keeping the model's item vectors; %s gives newer ones.", option("vectors"))
    column = pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])
    return read_dataset(data, vectors=pa.table({"item": old.items.values, "vector": column}))


def _describes(interactions: Any, reading: Reading, columns: list[str]) -> bool:
    """Tell whether the interactions bring these item columns themselves."""
    if not columns or is_store(interactions):
        return not columns
    if isinstance(interactions, Dataset):
        return bool(interactions.catalogue.table.schema)
    source, own_items = named_source(interactions)
    return own_items is not None or {*columns} <= {*open_sheet(source, "interactions", reading).names}


def _refuse(cause: str | None) -> None:
    if cause:
        raise InputError(f"not refitted: {cause}. If that is as it should be, insist with {option('force')}")


def _losses(old: Dataset, new: Dataset, reading: Reading) -> Iterator[str]:
    """Yield each way in which the new data are a stump of the old."""
    since = old.trend.now - old.trend.clock.horizon if old.trend and new.trend else None
    before, after = _sizes(old, since), _sizes(new, since)
    for name in before:
        if after[name] < _STUMP * before[name]:
            yield f"the new data have {after[name]:,} {name}, and the model had {before[name]:,}"
    for role in ("time", "rating", "event", "quantity"):
        if role in old.columns and role not in new.columns and reading.column(role) is None:
            yield f"the new data have no {role} column, and the model read {old.columns[role]!r}"


def _sizes(data: Dataset, since: float | None) -> dict[str, int]:
    taken, columns = data.total("likers") > 0, data.catalogue.table.columns
    described = np.any([column.is_valid().to_numpy() for column in columns], axis=0)
    sizes = {
        "interactions": int(data.total("seen").sum()),
        "users": data.n_users,
        "liked items": int(taken.sum()),
        "liked items with a row in the item table": int((taken & described).sum()),
    }
    if since is not None:  # an export that was cut short, even if events carry it on to today
        times, start = data.histories.times, datetime.fromtimestamp(since, UTC)
        sizes[f"interactions since {start:%Y-%m-%d %H:%M}"] = (
            0 if times is None else int((times > since).sum())
        )
    return sizes


def _setback(old: Fitted, data: Dataset, fitting: Mapping[str, Any]) -> str | None:
    """Say so if the new model is plainly worse than trending, and the old one was not on its own data."""
    if data.trend and fitting["predictor"] is None:  # the default falls back on trending by itself
        return None
    loss = _behind_trending(data, {**fitting, "repeats": bool(fitting["repeats"])})
    if loss is None or _behind_trending(public(old), {}) is not None:
        return None
    rival = "trending" if data.trend else "popular"
    return f"on held-out interactions the new model is {loss:.0%} less accurate than {rival} items"


def _behind_trending(source: Any, options: Mapping[str, Any]) -> float | None:
    """Return the share of the fallback's accuracy that the plain lists lose, if that loss is plain."""
    try:
        study = Study(source, options)
    except InputError:  # too little to judge by
        return None
    if study.users < FEWEST_USERS:
        return None
    baselines, plain = study.test.baselines(False), [study.settings({})]
    rivals = baselines.get("trending", baselines["popular"]), study.test
    both = [tally for rival in rivals for tally in rival.measure(plain, study.judge, ())]
    change = metrics.Estimate.of(change_of(accuracy_of(study.judge, both))[1])
    return -change.value if change.high < -_PLAINLY else None
