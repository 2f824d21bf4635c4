"""The gauges that tell when to refit. They are read from the store, so every worker gives the same."""

import math
from collections.abc import Iterator

import numpy as np
import orjson

from broaden import metrics
from broaden.data.events import folded, weighed
from broaden.evaluation.measures import measured
from broaden.evaluation.splits import Split
from broaden.service.deployment import Deployment
from broaden.service.telemetry import Reading
from broaden.store import impressions
from broaden.store.database import StoreError
from broaden.store.store import Store

_EVENTS = 2000
_USERS = 500
_THEIR_EVENTS = 10_000
_LISTS = 100
_FEWEST = 30  # users or lists; a drift from fewer is noise
_OF_LISTS = "sameness", "near_duplicates", "barely_known"


def readings(deployment: Deployment, store: Store, now: float) -> Iterator[Reading]:
    """Yield each gauge that can be measured."""
    trend, tuned = deployment.data.trend, deployment.fitted.confirmed
    yield Reading("model_age_seconds", max(now - deployment.written, 0))
    if trend is not None and not deployment.data.is_ordered:
        yield Reading("data_age_seconds", max(now - trend.now, 0))
    yield from (Reading("tuned", tuned[name], name) for name in ("ndcg", *_OF_LISTS) if name in tuned)
    try:
        yield from _from_store(deployment, store, now)
    except StoreError:
        yield Reading("store_up", 0)
    else:
        yield Reading("store_up", 1)


def _from_store(deployment: Deployment, store: Store, now: float) -> Iterator[Reading]:
    data, tuned = deployment.data, deployment.fitted.confirmed
    events = [
        row for row in impressions.latest_events(store, _EVENTS) if not store.covers(data.absorbed, row)
    ]
    users, items = [row.user_id for row in events], [row.item_id for row in events]
    yield Reading("recent_events", len(events))
    for name, ids, given in (("user", data.users, users), ("item", data.items, items)):
        yield Reading(f"unknown_{name}_share", float(np.mean(ids.positions(given) < 0)) if events else 0.0)
    route = "recommendations" if deployment.is_model else "rerank"
    horizon = math.inf if data.trend is None or data.is_ordered else data.trend.clock.horizon
    active, since = list(dict.fromkeys(users))[:_USERS], max(deployment.written, now - horizon)
    live = _accuracy(deployment, store, route, active, since) | _variety(deployment, store, route)
    for name, values in live.items():
        yield Reading("live_sample", len(values := values[~np.isnan(values)]), name)
        if len(values):
            yield Reading("live", mean := float(np.mean(values)), name)
        if len(values) >= _FEWEST and name in tuned:
            yield Reading("drift", mean - tuned[name], name)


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
    unknown: dict[str, int] = {}
    items = _codes(deployment, [row.item_id for row in events], unknown)
    lists = _coded(deployment, [row.items for row in shown.values()], unknown)
    places = {user: place for place, user in enumerate(shown)}
    rows = np.array([places[row.user_id] for row in events], np.int32)
    ratings, kinds = np.array([row.rating for row in events], np.float32), [row.event for row in events]
    weights = weighed(rows, items, feedback, ratings, (kinds, np.arange(len(kinds))))
    later = folded(weights, len(shown), len(data.items) + len(unknown))
    seen, repeats = data.histories.take(data.users.positions(shown)), deployment.fitted.settings({}).repeats
    hits = metrics.Hits.of(lists, Split(data, later, seen, repeats=bool(repeats), moment=since).relevant)
    return {"ndcg": hits.ndcg(), "hit_rate": hits.hit_rate()}


def _variety(deployment: Deployment, store: Store, route: str) -> dict[str, np.ndarray]:
    latest = impressions.latest_lists(store, route, deployment.written, _LISTS)
    lists, tuned = _coded(deployment, [row.items for row in latest], {}), deployment.fitted.confirmed
    return measured(deployment.measures.judge, lists, _OF_LISTS, tuned.get("near_duplicate_from"))


def _coded(deployment: Deployment, logged: list[str], unknown: dict[str, int]) -> np.ndarray:
    """Return logged lists in item codes, cut or padded to the length that the model was tuned for."""
    lists = np.full((len(logged), deployment.fitted.settings({}).n), -1, np.int32)
    for row, text in zip(lists, logged, strict=True):
        items = orjson.loads(text)[: len(row)]
        row[: len(items)] = _codes(deployment, list(map(str, items)), unknown)
    return lists


def _codes(deployment: Deployment, items: list[str], unknown: dict[str, int]) -> np.ndarray:
    """Return item codes. `unknown` numbers those that the model lacks, which the live trend may list."""
    known = deployment.data.items
    codes = known.positions(items).astype(np.int32)
    for place in np.flatnonzero(codes < 0):
        codes[place] = unknown.setdefault(items[place], len(known) + len(unknown))
    return codes
