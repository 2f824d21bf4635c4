"""Runs a call of the pipeline, and turns its result rows into each request's reply."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from broaden.data.settings import Settings
from broaden.pipeline.fitted import Call
from broaden.pipeline.plan import Plan
from broaden.pipeline.results import Rows, result_rows, titles
from broaden.pipeline.select import SOURCES
from broaden.service.deployment import Deployment
from broaden.service.labels import Labels
from broaden.store.schema import DIALS

Json = dict[str, Any]


class Answer(NamedTuple):
    reply: Json
    codes: np.ndarray
    settings: Settings
    fell_back: bool


def dials_of(settings: Settings) -> Json:
    return {name: getattr(settings, name) for name in DIALS}


def answers(deployment: Deployment, call: Call) -> list[Answer]:
    # The limits on a batch and on a list keep the rows to one piece.
    (rows,), plan = result_rows(*call), call.plan
    listed, dials = _listed(deployment.labels, rows, plan), dials_of(plan.settings)
    bounds = np.searchsorted(rows.requests, np.arange(len(call.requests) + 1)).tolist()
    fell_back, found = set(rows.requests[rows.fallback].tolist()), []
    for request, (start, stop) in enumerate(pairwise(bounds)):
        reply: Json = {"items": listed[start:stop], "dials": dials}
        unmet = [note.format("the list") for note, whose in rows.shortfalls.items() if request in whose]
        if notes := plan.rules.notes + unmet:
            reply["notes"] = notes
        codes = rows.items[start:stop]
        if plan.settings.explain:
            reply["measures"] = deployment.measures.of(codes) | {"judged_by": deployment.measures.judged_by}
        found.append(Answer(reply, codes, plan.settings, request in fell_back))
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
