"""Turns HTTP requests into calls of the pipeline."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from broaden.data.candidates import OutsideScores
from broaden.data.extended_ids import ExtendedIds
from broaden.data.histories import Histories
from broaden.data.ids import Ids
from broaden.errors import InputError
from broaden.pipeline.fitted import Call
from broaden.pipeline.own_vectors import covering
from broaden.pipeline.plan import Plan
from broaden.pipeline.requests import Requests
from broaden.pipeline.sources import Source
from broaden.service.answers import Answer, Json, answers
from broaden.service.deployment import Deployment
from broaden.service.messages import (
    MAX_LARGE_BODY,
    PersonalRequest,
    RerankRequest,
    SimilarRequest,
)
from broaden.service.visitors import Visitor

_SOMEONE = Ids.of(np.zeros(1, np.int64))[0]


class NotFound(InputError):
    pass


class PlannedRequest(NamedTuple):
    """What the pipeline needs of a request for a recommendation."""

    source: Source
    plan: Plan
    history: Histories

    @classmethod
    def of(
        cls, deployment: Deployment, asked: PersonalRequest, options: Json, visitor: Visitor
    ) -> "PlannedRequest":
        source, plan = deployment.plan(options, visitor.fades)
        return cls(source, plan, _history(deployment, asked, visitor).among(len(plan.items)))


def recommend(deployment: Deployment, planned: list[PlannedRequest]) -> list[Answer]:
    """Answer each request. Those that share a plan, and whose histories have the same columns, run as one."""
    groups = defaultdict(list)
    for place, (_, plan, history) in enumerate(planned):
        groups[plan, history.ratings is None, history.times is None, history.recurrence is None].append(place)
    found: dict[int, Answer] = {}
    for (plan, *_), places in groups.items():
        requests = Requests(_stacked([planned[place].history for place in places]))
        call = Call(planned[places[0]].source, requests, plan)
        found.update(zip(places, answers(deployment, call), strict=True))
    return [found[place] for place in range(len(planned))]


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


def similar(deployment: Deployment, asked: SimilarRequest) -> Answer:
    codes = deployment.data.items.positions([asked.item])
    if codes[0] < 0:
        raise NotFound(f"there is no item {asked.item!r}")
    settings = deployment.model.settings(asked.options)
    return answers(deployment, deployment.model.similar(codes, settings, deployment.live()))[0]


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
    return answers(deployment, deployment.fitted.rerank(read, settings, requests, live))[0]


def _history(deployment: Deployment, asked: PersonalRequest, visitor: Visitor) -> Histories:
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
        items = ExtendedIds.after(items, unknown)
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
