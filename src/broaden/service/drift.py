"""The gauges that tell when to refit. They are read from the store, so every worker gives the same."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson

from broaden import metrics
from broaden.data.feedback import Feedback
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
    # With no content, the service and `tune` tell what is alike in different ways.
    unlike = () if deployment.measures.by_content else ("sameness", "near_duplicates")
    for name, values in live.items():
        yield Reading("live_sample", len(values), name)
        if len(values):
            yield Reading("live", mean := float(np.mean(values)), name)
        if len(values) >= _FEWEST and name in tuned and name not in unlike:
            yield Reading("drift", mean - tuned[name], name)


def _accuracy(
    deployment: Deployment, store: Store, route: str, users: list[str], since: float
) -> dict[str, Any]:
    """Score each user's first list by what they liked after it, as `tune` scores a list by the future."""
    shown = {row.user_id: row for row in impressions.first_lists(store, route, users, since)}
    events = impressions.events_since(store, list(shown), since, _THEIR_EVENTS)
    events = [row for row in events if row.time >= shown[row.user_id].time]
    unknown: dict[str, int] = {}
    codes = _codes(deployment, [row.item_id for row in events], unknown).tolist()
    liked: dict[str, set[int]] = defaultdict(set)
    for row, item in zip(events, codes, strict=True):
        if (verdict := _verdict(deployment.data.feedback, row.event, row.rating)) > 0:
            liked[row.user_id].add(item)
        elif verdict < 0:
            liked[row.user_id].discard(item)
    if not (judged := [user for user, items in liked.items() if items]):
        return {"ndcg": [], "hit_rate": []}
    listed = _coded(deployment, [shown[user].items for user in judged], unknown)
    lists = np.full((len(judged), max(1, *map(len, listed))), -1, np.int32)
    found = np.zeros(lists.shape, bool)
    for place, (user, own) in enumerate(zip(judged, listed, strict=True)):
        lists[place, : len(own)] = own
        found[place, : len(own)] = [code in liked[user] for code in own.tolist()]
    hits = metrics.Hits(lists, found, np.array([len(liked[user]) for user in judged]))
    return {"ndcg": hits.ndcg(), "hit_rate": hits.hit_rate()}


def _verdict(feedback: Feedback, event: str | None, rating: float | None) -> float:
    """Return a positive number for a hit, a negative one for its opposite, and otherwise 0."""
    if rating is not None:
        return 1 if rating >= feedback.like_from else -1
    if event is not None and not feedback.knows(event):
        return 0
    amounts, verdicts = feedback.event_effects([event])
    return float(amounts[0] if math.isnan(verdicts[0]) else verdicts[0])


def _variety(deployment: Deployment, store: Store, route: str) -> dict[str, Any]:
    latest = impressions.latest_lists(store, route, deployment.written, _LISTS)
    near = deployment.fitted.confirmed.get("near_duplicate_from") if deployment.measures.by_content else None
    lists = _coded(deployment, [row.items for row in latest], {})
    measured = [deployment.measures.of(codes[codes < len(deployment.data.items)], near) for codes in lists]
    return {name: [one[name] for one in measured if one[name] is not None] for name in _OF_LISTS}


def _coded(deployment: Deployment, logged: list[str], unknown: dict[str, int]) -> list[np.ndarray]:
    """Return logged lists in item codes, cut to the length that the model was tuned for."""
    n = deployment.fitted.settings({}).n
    lists = [orjson.loads(items)[:n] for items in logged]
    codes = _codes(deployment, [str(item) for items in lists for item in items], unknown)
    return np.split(codes, np.cumsum([len(items) for items in lists]))[:-1] if lists else []


def _codes(deployment: Deployment, items: list[str], unknown: dict[str, int]) -> np.ndarray:
    """Return item codes. `unknown` numbers those that the model lacks, which the live trend may list."""
    known = deployment.data.items
    codes = known.positions(items).astype(np.int32)
    for place in np.flatnonzero(codes < 0):
        codes[place] = unknown.setdefault(items[place], len(known) + len(unknown))
    return codes
