"""Turns requests into calls of the pipeline, and its rows into replies."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from broaden.data.candidates import OutsideScores
from broaden.data.histories import Histories
from broaden.data.ids import Ids
from broaden.data.settings import Settings
from broaden.errors import InputError
from broaden.pipeline.fitted import Call
from broaden.pipeline.mask import Mask
from broaden.pipeline.own_vectors import covering
from broaden.pipeline.plan import Plan
from broaden.pipeline.requests import Requests
from broaden.pipeline.results import Rows, result_rows, titles
from broaden.pipeline.select import SOURCES
from broaden.service.deployment import Deployment
from broaden.service.labels import Labels
from broaden.service.messages import (
    MAX_LARGE_BODY,
    RerankRequest,
    Viewer,
)
from broaden.service.visitors import Visitor
from broaden.store.schema import DIALS

Json = dict[str, Any]
_SOMEONE = Ids.of(np.zeros(1, np.int64))[0]


class Answer(NamedTuple):
    reply: Json
    codes: np.ndarray
    settings: Settings
    route: str


def dials_of(settings: Settings) -> Json:
    return {name: getattr(settings, name) for name in DIALS}


def _answers(deployment: Deployment, call: Call, route: str) -> list[Answer]:
    # The limits on a batch and on a list keep the rows to one piece.
    (rows,), plan = result_rows(*call), call.plan
    listed, dials = _listed(deployment.labels, rows, plan), dials_of(plan.settings)
    bounds = np.searchsorted(rows.requests, np.arange(len(call.requests) + 1)).tolist()
    found = []
    for request, (start, stop) in enumerate(pairwise(bounds)):
        reply: Json = {"items": listed[start:stop], "dials": dials}
        unmet = [note.format("the list") for note, whose in rows.shortfalls.items() if request in whose]
        if notes := plan.rules.notes + unmet:
            reply["notes"] = notes
        codes = rows.items[start:stop]
        if plan.settings.explain:
            (figures,) = deployment.measures([codes])
            reply["measures"] = figures | {"judged_by": deployment.judge.likeness.judged_by}
        found.append(Answer(reply, codes, plan.settings, route))
    return found


def _listed(labels: Labels, rows: Rows, plan: Plan) -> list[Json]:
    listed = labels.named(rows.items.tolist(), items := plan.items)
    columns = rows.ranks.tolist(), rows.scores.tolist(), rows.fallback.tolist()
    for row, rank, score, fallback in zip(listed, *columns, strict=True):
        row["rank"], row["score"], row["fallback"] = rank, score, fallback
    if plan.rules.variants is not None and items.aliases is not None:
        variants = items.aliases.plain(plan.rules.variants[rows.listings])
        own_titles = titles(rows, plan).to_pylist() if plan.catalogue.title_column else [None] * len(listed)
        for row, variant, title in zip(listed, variants, own_titles, strict=True):
            row |= {name: own for name, own in (("item", variant), ("title", title)) if own is not None}
    if rows.because is not None:
        for row, code, source, own in zip(listed, rows.items, rows.sources, rows.because, strict=True):
            row["source"], row["groups"] = SOURCES[source], labels.groups(code)
            row["because"] = labels.named(own[own >= 0].tolist(), items)
            row["popularity"] = labels.popularity(code)
    return listed


class NotFound(InputError):
    pass


def planned(deployment: Deployment, asked: Viewer, options: Json, visitor: Visitor) -> Call:
    """Return the call of the pipeline for one recommendation."""
    source, plan = deployment.plan(options, visitor.fades)
    return Call(source, Requests(_history(deployment, asked, visitor).among(len(plan.items))), plan)


def recommend(deployment: Deployment, calls: list[Call]) -> list[Answer]:
    """Answer each call. Those that share a plan, and whose histories have the same columns, run as one."""
    groups, histories = defaultdict(list), [call.requests.histories for call in calls]
    for place, (call, own) in enumerate(zip(calls, histories, strict=True)):
        groups[call.plan, own.ratings is None, own.times is None, own.recurrence is None].append(place)
    found: dict[int, Answer] = {}
    for places in groups.values():
        call = calls[places[0]]._replace(requests=Requests(_stacked([histories[place] for place in places])))
        found.update(zip(places, _answers(deployment, call, "recommendations"), strict=True))
    return [found[place] for place in range(len(calls))]


def _stacked(rows: list[Histories]) -> Histories:
    first = rows[0]
    if len(rows) == 1:
        return first
    columns: Json = {
        name: np.concatenate(list(map(attrgetter(name), rows)))
        for name in ("items", "weights", "ratings", "times", "users", "recurrence")
        if getattr(first, name) is not None
    }
    return replace(first, offsets=np.cumsum([0, *(len(row.items) for row in rows)]), parts=None, **columns)


def similar(deployment: Deployment, item: str, asked: Viewer, options: Json, visitor: Visitor) -> Answer:
    model, codes = deployment.model, deployment.data.items.positions([item])
    if codes[0] < 0:
        raise NotFound(f"there is no item {item!r}")
    history = _history(deployment, asked, visitor).among(len(deployment.data.items))
    had = Mask.seen(history, bool(options.get("repeats"))).items if len(history.items) else None
    return _answers(
        deployment,
        model.similar(codes, model.settings(options), deployment.live(), had),
        "similar",
    )[0]


def rerank(deployment: Deployment, asked: RerankRequest, options: Json, visitor: Visitor) -> Answer:
    read, excluded = _candidates(deployment.data.items, asked, options.get("pin", ())), None
    if not options.get("repeats") and (fresh := [*visitor.touched, *(asked.history or ())]):
        # The outside ranker cannot know of these yet.
        excluded = read.items.positions(fresh)[None]
    live = deployment.live(read.items)
    if deployment.is_model:  # its exposure is that of its own scores
        live = live._replace(exposure=None)
    settings = deployment.fitted.rerank_settings(options | {"fade": visitor.fades})
    if read.vectors is not None:
        settings = covering(settings, options, {} if deployment.is_model else deployment.fitted.defaults)
    requests = Requests(
        _history(deployment, asked, visitor).among(len(deployment.data.items)), excluded=excluded
    )
    return _answers(deployment, deployment.fitted.rerank(read, settings, requests, live), "rerank")[0]


def _history(deployment: Deployment, asked: Viewer, visitor: Visitor) -> Histories:
    if not asked.history:
        return visitor.history
    return deployment.visitors.extended(visitor.history, [{"item": item} for item in asked.history])


def _candidates(items: Ids, asked: RerankRequest, pins: Sequence[str]) -> OutsideScores:
    ids = [candidate["item"] for candidate in asked.candidates]
    if len(set(ids)) < len(ids):
        firsts: dict[str, int] = {}
        place = next(place for place, item in enumerate(ids) if firsts.setdefault(item, place) != place)
        raise InputError(f"candidates.{place}: item {ids[place]!r} is a candidate twice")
    wanted = [*ids, *pins]  # a pin need not be a candidate
    codes = items.positions(wanted)
    if unknown := [wanted[place] for place in np.flatnonzero(codes < 0)]:
        items = items.extended(unknown)
        codes[codes < 0] = items.positions(unknown)
    scores = np.array([candidate["score"] for candidate in asked.candidates], float)
    variants = None if items.aliases is None else items.aliases.positions(ids)
    return OutsideScores(
        _SOMEONE, items, np.array([0, len(ids)]), codes[: len(ids)], scores, variants, _vectors(asked)
    )


def _vectors(asked: RerankRequest) -> np.ndarray | None:
    """Return the candidates' own vectors, with zeros for any that has none; or None if none has."""
    given = {place: vector for place, each in enumerate(asked.candidates) if (vector := each.get("vector"))}
    if not given:
        return None
    width = len(next(iter(given.values())))
    if len(asked.candidates) * width > MAX_LARGE_BODY // 2:
        raise InputError(f"candidates: more than {MAX_LARGE_BODY // 2:,} numbers in their vectors")
    vectors = np.zeros((len(asked.candidates), width), np.float32)
    for place, vector in given.items():
        if len(vector) != width:
            raise InputError(f"candidates.{place}.vector: {len(vector)} numbers where the first has {width}")
        vectors[place] = vector
    return vectors
