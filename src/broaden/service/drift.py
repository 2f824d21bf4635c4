"""The gauges that tell when to refit. They are read from the store, so every worker gives the same."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import orjson

from broaden import metrics
from broaden.data.events import folded, weighed
from broaden.data.ids import Ids
from broaden.evaluation.measures import measured
from broaden.evaluation.splits import Split
from broaden.service.deployment import Deployment
from broaden.service.measures import padded
from broaden.service.telemetry import GaugeValue
from broaden.store import impressions
from broaden.store.database import StoreError
from broaden.store.store import Store

_EVENTS = 2000
_USERS = 500
_THEIR_EVENTS = 10_000
_LISTS = 100
_FEWEST = 30  # users or lists; a drift from fewer is noise
_OF_LISTS = "sameness", "near_duplicates", "barely_known"


def readings(deployment: Deployment, store: Store, now: float) -> Iterator[GaugeValue]:
    """Yield each gauge that can be measured."""
    trend, tuned = deployment.data.trend, deployment.fitted.confirmed
    yield GaugeValue("model_age_seconds", max(now - deployment.written, 0))
    if trend is not None and not deployment.data.is_ordered:
        yield GaugeValue("data_age_seconds", max(now - trend.now, 0))
    yield from (GaugeValue("tuned", tuned[name], name) for name in ("ndcg", *_OF_LISTS) if name in tuned)
    try:
        yield from _from_store(deployment, store, now)
    except StoreError:
        yield GaugeValue("store_up", 0)
    else:
        yield GaugeValue("store_up", 1)


def _from_store(deployment: Deployment, store: Store, now: float) -> Iterator[GaugeValue]:
    data, tuned = deployment.data, deployment.fitted.confirmed
    events = [
        row for row in impressions.latest_events(store, _EVENTS) if not store.covers(data.absorbed, row)
    ]
    users, items = [row.user_id for row in events], [row.item_id for row in events]
    yield GaugeValue("recent_events", len(events))
    for name, ids, given in (("user", data.users, users), ("item", data.items, items)):
        yield GaugeValue(f"unknown_{name}_share", float(np.mean(ids.positions(given) < 0)) if events else 0.0)
    route = "recommendations" if deployment.is_model else "rerank"
    horizon = math.inf if data.trend is None or data.is_ordered else data.trend.clock.horizon
    active, since = list(dict.fromkeys(users))[:_USERS], max(deployment.written, now - horizon)
    latest = _coded(
        deployment, impressions.latest_lists(store, route, deployment.written, _LISTS), data.items
    )
    live = measured(deployment.judge, latest, _OF_LISTS, tuned.get("near_duplicate_from"))
    for name, values in (_accuracy(deployment, store, route, active, since) | live).items():
        yield GaugeValue("live_sample", len(values := values[~np.isnan(values)]), name)
        if len(values):
            yield GaugeValue("live", mean := float(np.mean(values)), name)
        if len(values) >= _FEWEST and name in tuned:
            yield GaugeValue("drift", mean - tuned[name], name)


def _accuracy(
    deployment: Deployment, store: Store, route: str, users: list[str], since: float
) -> dict[str, np.ndarray]:
    """Score each user's first list by what they did after it, as `tune` scores a list by the future."""
    data, feedback = deployment.data, deployment.data.feedback
    shown = {row.user_id: row for row in impressions.first_lists(store, route, users, since)}
    events = [
        row
        for row in impressions.events_since(store, list(shown), since, _THEIR_EVENTS)
        if row.time >= shown[row.user_id].time and (row.event is None or feedback.knows(row.event))
    ]
    taken = [row.item_id for row in events]
    items = data.items.extended(taken)  # the live trend may list items that the model lacks
    places = {user: place for place, user in enumerate(shown)}
    rows = np.array([places[row.user_id] for row in events], np.int32)
    ratings, kinds = np.array([row.rating for row in events], np.float32), [row.event for row in events]
    weights = weighed(rows, items.positions(taken), feedback, ratings, (kinds, np.arange(len(kinds))))
    lists, later = _coded(deployment, shown.values(), items), folded(weights, len(shown), len(items))
    seen, repeats = data.histories.take(data.users.positions(shown)), deployment.fitted.settings({}).repeats
    hits = metrics.Hits.of(lists, Split(data, later, seen, repeats=bool(repeats), moment=since).relevant)
    return {"ndcg": hits.ndcg(), "hit_rate": hits.hit_rate()}


def _coded(deployment: Deployment, logged: Iterable[Any], items: Ids) -> np.ndarray:
    """Return logged lists in the codes of `items`, at the length that the model was tuned for."""
    return padded(
        [items.positions(orjson.loads(row.items)) for row in logged], deployment.fitted.settings({}).n
    )
